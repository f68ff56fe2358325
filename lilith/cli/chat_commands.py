"""The state of a terminal chat, and the slash commands that show and change it."""

import asyncio
import os
import re
import secrets
import shlex
import sys
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from lilith.cli import memory
from lilith.cli.live_view import TypedLines
from lilith.cli.memory import show_learnt
from lilith.cli.running import save_files, show_answer, show_evidence, show_made, watching
from lilith.cli.terminal import note, one_line, print_result
from lilith.core.approval import Approver
from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.journal import Journal, read_header
from lilith.core.records import Event, Header, Progress, Record, Step
from lilith.core.usage import Charge, Ledger, Usage, dollars
from lilith.memory import extraction, threads
from lilith.memory.store import own_memory
from lilith.providers.registry import Models
from lilith.report.plain_text import evidence_lines
from lilith.result import Result, result_of
from lilith.run import question as attachments
from lilith.run import runtime, storage
from lilith.run.configuration import AgentConfig, settings_of, with_implied_options
from lilith.run.lifecycle import Run
from lilith.run.question import Question
from lilith.settings import Settings
from lilith.strategies.solve import STRATEGIES

COMMAND = re.compile(r"(/[A-Za-z?]*)(\s.*)?", re.DOTALL)  # and not a path, such as /etc/hosts
EXIT_WORDS = ("exit", "quit", "/exit", "/quit")

ADVICE_BY_STATUS = {
    "awaiting_approval": "/resume asks again here.",
    "interrupted": "Stopped. The thread can go on from here, and /resume finishes this turn.",
    "failed": "/resume tries again from here.",
    "limit": "/resume N goes on with N tool calls in all.",
}

MAX_LISTED_THREADS = 20
STYLES = ("on", "off", "lite", "full", "ultra")
MODES = (*STRATEGIES, "review")
KEYS = (
    "Alt-Enter adds a line. While a turn runs, a typed line steers it, and Ctrl-C stops it.\n"
    "exit, quit or Ctrl-D leaves."
)


def is_exit_command(line: str) -> bool:
    return line.lower() in EXIT_WORDS or line.lower().startswith(("/exit ", "/quit "))


def is_command(line: str) -> bool:
    """Return whether a line is a slash command or `exit`, and so is not for the model."""
    return bool(COMMAND.fullmatch(line)) or is_exit_command(line)


class Conversation:
    """A terminal chat's agent, thread, pending attachments and cost so far."""

    def __init__(self, run: Run, runner: asyncio.Runner, approver: Approver | None):
        self._use(run.agent, run.settings)
        self.ledger = Ledger()  # since the chat was opened
        self.files: list[Path] = []  # for the next question
        self.thread = ""
        self.journal = storage.new_journal(self.settings.home / "runs")  # the next question's
        self.typed_ahead: deque[str] = deque()  # lines typed during a turn, for after it
        self.draft = ""  # and the line that was unfinished when it ended
        self._parent: Path | None = None
        self._runner = runner  # one loop for every turn, so that clients keep their connections
        self._approver = approver  # in place of the terminal's

    def change(self, **options: object) -> None:
        """Set options for the questions to come, or raise if they cannot work."""
        agent = self.agent.replace(**options)
        self._use(agent, settings_of(agent))

    def _use(self, agent: AgentConfig, settings: Settings) -> None:
        self.model = Models(with_implied_options(settings, agent)).main().name
        self.agent = agent
        self.settings = settings

    @property
    def latest(self) -> Path | None:
        """Return the journal that the next question continues, if there is one."""
        return threads.latest_run(self.settings.home, self.thread) or self._parent

    def last_turn(self) -> Journal:
        """Read the latest turn's journal, or raise a UsageError if there is none."""
        latest = self.latest
        if not latest:
            raise UsageError("This thread has no turn yet.")
        return Journal.read(latest)

    def open(self, thread: str | None, parent: Path | None = None) -> None:
        """Switch to a thread, by default a new one."""
        name = thread or secrets.token_hex(4)
        threads.latest_run(self.settings.home, name)  # a wrong name leaves the chat as it was
        self.close()
        self.thread = name
        self._parent = parent
        self.files = []

    def close(self) -> None:
        """Release the sandboxes that earlier turns kept open."""
        runtime.release()

    def attach(self, paths: list[Path]) -> None:
        """Add files to the next question."""
        attachments.gather(paths)  # a wrong path is refused here, and does not cost a question
        self.files = list(dict.fromkeys([*self.files, *paths]))

    def ask(self, text: str) -> None:
        """Ask a question and show its result. After Ctrl-C, its finished steps are kept."""
        journal = self.journal
        files = self.files or None
        self.journal = storage.new_journal(self.settings.home / "runs")
        self.files = []
        question = Question(text, files, self.thread, parent=self._parent, journal=journal)
        self._turn(lambda run: run.start(question), journal)

    def resume(self, **limits: Any) -> None:
        """Resume the last turn, with larger limits if given."""
        journal = self.last_turn().path
        self._turn(lambda run: run.resume(journal, **limits), journal)

    def reflect(self, *, leaving: bool = False) -> None:
        """Extract memories from finished turns. When `leaving`, a time limit applies."""
        if leaving and not extraction.pending_extractions(own_memory(self.settings.home)):
            return
        from lilith.run import memory as remembering

        note("Updating memory. Ctrl-C leaves it for later.", dim=True)
        seconds = remembering.EXIT_SECONDS if leaving else None
        learnt = self._runner.run(remembering.reflect(self.settings, seconds))
        self.ledger.add(Charge("the cheap model", Usage(), learnt.cost_usd))
        show_learnt(learnt)

    def _turn(self, go: Callable[[Run], Coroutine[Any, Any, Result]], journal: Path) -> None:
        """Call `go` with a new Run, pass it what the user types, and show its result."""

        def keep_track(event: Record | Progress) -> None:
            if isinstance(event, Step | Event) and event.charge:
                self.ledger.add(event.charge)
            elif isinstance(event, Header) and self.settings.options.memory:
                extraction.queue_extraction(own_memory(self.settings.home), journal)

        def on_line(line: str) -> None:
            if is_command(line) or not run.steer(line):
                self.typed_ahead.append(line)

        at_terminal = sys.stdin.isatty() and sys.stderr.isatty()
        typed = TypedLines(self._runner.get_loop(), on_line) if at_terminal else None
        try:
            with (
                watching(typed) as (listener, approver),
                typed.reading() if typed else nullcontext(),
            ):
                # The settings are read anew, so that a key corrected in .env takes effect.
                run = Run.of(self.agent, [listener, keep_track], self._approver or approver)
                run = replace(run, is_piped=self._approver is not None)
                result = self._runner.run(go(run))
        except KeyboardInterrupt:
            if journal.exists():
                self._show(result_of(Journal.read(journal)))
            raise
        finally:
            self.draft = typed.draft if typed else ""
        self._show(result)

    def _show(self, result: Result) -> None:
        if result.answer:
            show_answer(result.answer)
        show_evidence(result)
        if advice := ADVICE_BY_STATUS.get(result.status):
            note(advice, fg="yellow")
        show_made(result)
        cost = dollars(result.cost_usd, result.usage.estimated)
        total = dollars(self.ledger.cost_usd, self.ledger.usage.estimated)
        note(f"run {result.run_id} · {result.status} · {cost} · this chat {total}\n", dim=True)


@dataclass(frozen=True)
class SlashCommand:
    """A command's handler, with its help text and the choices that Tab completes."""

    run: Callable[[Conversation, str], None]
    arguments: str
    help: str
    choices: tuple[str, ...] = ()


def run_command(chat: Conversation, line: str) -> bool:
    """Run the line if it is a slash command, and return whether it was one."""
    match = COMMAND.fullmatch(line)
    if not match:
        return False
    command = COMMANDS.get(match[1].lower().replace("/?", "/help"))
    if not command:
        raise UsageError(f"There is no command {match[1]}. /help lists them.")
    command.run(chat, (match[2] or "").strip())
    return True


def open_thread(chat: Conversation, name: str | None, parent: Path | None = None) -> None:
    """Switch the chat to a thread, and print its name and its last question."""
    chat.open(name, parent)
    latest = chat.latest
    state = f"continued after: {_describe(latest, 36)}" if latest else "new"
    note(f"thread   {chat.thread} ({state})\njournal  {chat.journal}", dim=True)


def _describe(journal: Path, width: int) -> str:
    """Return a journal's question on one line."""
    with suppress(OSError, UsageError):
        return one_line(read_header(journal).question, width)
    return "a run that cannot be read"


def _choice(word: str, choices: tuple[str, ...]) -> str:
    """Return the word in lower case, or raise a UsageError if it is not one of the choices."""
    if word.lower() not in choices:
        raise UsageError(f"{one_line(word, 30)!r} is none of: {', '.join(choices)}.")
    return word.lower()


def _attach(chat: Conversation, rest: str) -> None:
    names = [rest] if rest else []
    if not os.path.exists(os.path.expanduser(rest)):
        with suppress(ValueError):
            names = shlex.split(rest)  # several, or one as a terminal quotes a dropped file
    chat.attach([Path(name) for name in names])
    note(f"With the next question: {', '.join(map(str, chat.files)) or 'no file'}")


def _caveman(chat: Conversation, rest: str) -> None:
    toggled = "on" if chat.settings.options.caveman == "off" else "off"
    style = _choice(rest or toggled, STYLES)
    chat.change(caveman="full" if style == "on" else style)
    note(f"Caveman: {chat.settings.options.caveman}")


def _cost(chat: Conversation, rest: str) -> None:
    usage = chat.ledger.usage
    tokens = f"{usage.input_tokens:,} tokens in ({usage.cache_share:.0%} cached)"
    print_result(
        f"This chat: {dollars(chat.ledger.cost_usd)} · {tokens}, {usage.output_tokens:,} out"
    )


def _help(chat: Conversation, rest: str) -> None:
    for name, command in COMMANDS.items():
        usage = f"{name} {command.arguments}"
        print_result(f"{usage:<42}{command.help}")
    print_result(KEYS)


def _memory(chat: Conversation, rest: str) -> None:
    action, _, text = " ".join(rest.split()).partition(" ")
    match _choice(action or "list", COMMANDS["/memory"].choices):
        case "list":
            memory.list_entries(chat.settings)
        case "add":
            memory.add_fact(chat.settings, text)
        case "forget":
            memory.forget_entry(chat.settings, text)
        case "reflect" if chat.settings.options.memory:
            chat.reflect()
        case _:
            raise UsageError("Memory is off in this chat.")


def _mode(chat: Conversation, rest: str) -> None:
    """Show or change the mode. `review` is the plan mode with approval, which `plan` keeps on."""
    if rest:
        mode = _choice(rest, MODES)
        if mode == "review":
            chat.change(mode="plan", review_plan=True)
        elif mode == "plan":
            chat.change(mode="plan", review_plan=chat.settings.options.review_plan)
        else:
            chat.change(mode=mode, review_plan=False)
    options = chat.settings.options
    note(f"Mode: {'plan, with your approval' if options.review_plan else options.mode}")


def _model(chat: Conversation, rest: str) -> None:
    if rest:
        chat.change(model=rest)
    note(f"Model: {chat.model}")


def _resume(chat: Conversation, rest: str) -> None:
    result = result_of(chat.last_turn())
    if result.status in ("answered", "unverified"):
        raise UsageError("The last turn has its answer, so there is nothing to resume.")
    if result.status == "limit" and not rest:
        raise UsageError(f"{result.error} Give a larger number of tool calls, as in /resume 50.")
    chat.resume(max_tool_calls=rest or None)


def _save(chat: Conversation, rest: str) -> None:
    from lilith.report.briefing import check_output, write_briefing

    journal = chat.last_turn()
    path = expanded(rest.strip("'\"") or ".")
    if path.suffix and not path.is_dir():
        write_briefing(journal, check_output(path))
        note(f"Wrote {path}")
    else:
        save_files(result_of(journal), path)


def _sources(chat: Conversation, rest: str) -> None:
    result = result_of(chat.last_turn())
    lines = evidence_lines(result.citations, result.audit)
    passages = (f"[{c.number}] {one_line(c.passage, 600)}" for c in result.citations if c.passage)
    print_result("\n".join([*lines, *passages]) or "The last answer has no sources.")


def _threads(chat: Conversation, rest: str) -> None:
    if rest:
        open_thread(chat, rest)
        return
    home = chat.settings.home
    names = threads.names(home)
    if not names:
        note("There is no thread yet.")
    for name in names[:MAX_LISTED_THREADS]:
        with suppress(UsageError, OSError):
            if latest := threads.latest_run(home, name):
                when = datetime.fromtimestamp(latest.stat().st_mtime).strftime("%Y-%m-%d %H:%M")
                mark = "*" if name == chat.thread else " "
                print_result(f"{mark} {name:<16} {when}  {_describe(latest, 42)}")


COMMANDS = {
    "/attach": SlashCommand(_attach, "PATH", "send a file with the next question"),
    "/caveman": SlashCommand(
        _caveman, f"[{'|'.join(STYLES)}]", "terse replies; alone, toggles", STYLES
    ),
    "/clear": SlashCommand(lambda chat, _: open_thread(chat, None), "", "begin a new thread"),
    "/cost": SlashCommand(_cost, "", "tokens and dollars so far"),
    "/help": SlashCommand(_help, "", "this list"),
    "/memory": SlashCommand(
        _memory,
        "list|add TEXT|forget ID|reflect",
        "facts and episodes",
        ("list", "add", "forget", "reflect"),
    ),
    "/mode": SlashCommand(
        _mode, f"[{'|'.join(MODES)}]", "review is plan, with your approval", MODES
    ),
    "/model": SlashCommand(
        _model, "[MODEL]", "show or change the model", ("cheap", "strong", "extra-strong")
    ),
    "/resume": SlashCommand(_resume, "[CALLS]", "finish the last turn, or go past its limit"),
    "/save": SlashCommand(_save, "[FILE.md|.docx|.html|FOLDER]", "the last briefing, or its files"),
    "/sources": SlashCommand(_sources, "", "the last answer's sources, with their passages"),
    "/threads": SlashCommand(_threads, "[NAME]", "list threads, or turn to one"),
}
