"""A chat's state, and one turn of it."""

import asyncio
import secrets
import sys
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from lilith.api import attachments, kernels, runs
from lilith.api.agent import Agent
from lilith.api.configuration import settings_of, with_implied_options
from lilith.api.inputs import Question
from lilith.api.result import Result, result_of
from lilith.api.run import Run
from lilith.cli.answer import show_answer
from lilith.cli.memory import show_learnt
from lilith.cli.progress import watching
from lilith.cli.prompt.words import is_for_the_chat
from lilith.cli.summary import show_evidence, show_made
from lilith.cli.terminal import note
from lilith.cli.typed import TypedLines
from lilith.core.approval import Approver
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.core.records import Event, Header, Progress, Record, Step
from lilith.core.usage import Charge, Ledger, Usage, dollars
from lilith.memory import pending, threads
from lilith.memory.location import own_memory
from lilith.providers.registry import Models

NEXT = {
    "awaiting_approval": "/resume asks again here.",
    "interrupted": "Stopped. The thread can go on from here, and /resume finishes this turn.",
    "failed": "/resume tries again from here.",
    "limit": "/resume N goes on with N tool calls in all.",
}


class Conversation:
    def __init__(self, agent: Agent, runner: asyncio.Runner, approver: Approver | None):
        self.agent = agent
        self.change()
        self.ledger = Ledger()  # since the chat was opened
        self.files: list[Path] = []  # for the next question
        self.thread = ""
        self.journal = runs.new_journal(self.settings.home / "runs")  # the next question's
        self.typed_ahead: deque[str] = deque()  # lines typed during a turn, for after it
        self.draft = ""  # and the line that was unfinished when it ended
        self._parent: Path | None = None
        self._runner = runner  # one loop for every turn, so that clients keep their connections
        self._approver = approver  # in place of the terminal's

    def change(self, **options: object) -> None:
        """Set options for the questions to come, or raise if they cannot work."""
        agent = self.agent.replace(**options)
        settings = settings_of(agent)
        self.model = Models(with_implied_options(settings, agent)).main().name
        self.agent, self.settings = agent, settings

    @property
    def latest(self) -> Path | None:
        """The journal that the next question goes on from."""
        return threads.latest_run(self.settings.home, self.thread) or self._parent

    def last_turn(self) -> Journal:
        if not (latest := self.latest):
            raise UsageError("This thread has no turn yet.")
        return Journal.read(latest)

    def open(self, thread: str | None, parent: Path | None = None) -> None:
        """Turn to a thread, by default a new one."""
        name = thread or secrets.token_hex(4)
        threads.latest_run(self.settings.home, name)  # a wrong name leaves the chat as it was
        self.close()
        self.thread, self._parent, self.files = name, parent, []

    def close(self) -> None:
        kernels.release()

    def attach(self, paths: list[Path]) -> None:
        attachments.gather(paths)  # a wrong path is refused here, and does not cost a question
        self.files = list(dict.fromkeys([*self.files, *paths]))

    def ask(self, text: str) -> None:
        """One turn. After Ctrl-C the thread stands as far as the turn came."""
        journal, files = self.journal, self.files or None
        self.journal, self.files = runs.new_journal(self.settings.home / "runs"), []
        question = Question(text, files, self.thread, parent=self._parent, journal=journal)
        self._turn(lambda run: run.start(question), journal)

    def resume(self, **limits: Any) -> None:
        journal = self.last_turn().path
        self._turn(lambda run: run.resume(journal, **limits), journal)

    def reflect(self, *, leaving: bool = False) -> None:
        if leaving and not pending.chores(own_memory(self.settings.home)):
            return
        from lilith.api import remembering

        note("Updating memory. Ctrl-C leaves it for later.", dim=True)
        seconds = remembering.EXIT_SECONDS if leaving else None
        learnt = self._runner.run(remembering.reflect(self.settings, seconds))
        self.ledger.add(Charge("the cheap model", Usage(), learnt.cost_usd))
        show_learnt(learnt)

    def _turn(self, go: Callable[[Run], Coroutine[Any, Any, Result]], journal: Path) -> None:
        def keep_track(news: Record | Progress) -> None:
            if isinstance(news, Step | Event) and news.charge:
                self.ledger.add(news.charge)
            elif isinstance(news, Header) and self.settings.options.memory:
                pending.note(own_memory(self.settings.home), journal)

        def on_line(line: str) -> None:
            if is_for_the_chat(line) or not run.steer(line):
                self.typed_ahead.append(line)

        at_terminal = sys.stdin.isatty() and sys.stderr.isatty()
        typed = TypedLines(self._runner.get_loop(), on_line) if at_terminal else None
        try:
            with (
                watching(typed) as (listener, approver),
                typed.reading() if typed else nullcontext(),
            ):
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
        if advice := NEXT.get(result.status):
            note(advice, fg="yellow")
        show_made(result)
        cost = dollars(result.cost_usd, result.usage.estimated)
        total = dollars(self.ledger.cost_usd, self.ledger.usage.estimated)
        note(f"run {result.run_id} · {result.status} · {cost} · this chat {total}\n", dim=True)
