"""A chat's state, and one turn of it."""

import asyncio
import secrets
import sys
from pathlib import Path

from lilith.api import attachments, entry, runs
from lilith.api.opening import settled
from lilith.api.result import Result, result_of
from lilith.api.setup import Question, Setup
from lilith.cli.memory import show_learnt
from lilith.cli.progress import show_sources, watching
from lilith.cli.terminal import note, out
from lilith.core.journal import Journal
from lilith.core.records import Event, Header, Progress, Record, Step
from lilith.core.resources import Resources
from lilith.core.usage import Charge, Ledger, Usage, dollars
from lilith.memory import pending, threads
from lilith.memory.location import own_memory
from lilith.providers.registry import Models
from lilith.settings import Settings
from lilith.strategies.job import Approver

MAX_NAMED_FILES = 5


class Conversation:
    def __init__(self, settings: Settings, runner: asyncio.Runner, approver: Approver | None):
        self.settings = settings
        self.ledger = Ledger()  # since the chat was opened
        self.files: list[Path] = []  # for the next question
        self.thread = ""
        self.journal = runs.new_journal(settings.home / "runs")  # the next question's
        self._parent: Path | None = None
        self._runner = runner  # one loop for every turn, so that clients keep their connections
        self._approver = approver  # in place of the terminal's
        self._resources = Resources()
        self.change()

    def change(self, **options: object) -> None:
        """Set options for the questions to come, or raise if they cannot work."""
        settings = self.settings.with_options(**options)
        settled(Setup(settings))
        self.model = Models(settings).main().name
        self.settings = settings

    def open(self, thread: str | None, parent: Path | None = None) -> Path | None:
        """Turn to a thread, by default a new one. Returns the journal that it goes on from."""
        name = thread or secrets.token_hex(4)
        latest = threads.latest_run(self.settings.home, name)
        self.close()
        self.thread, self._parent, self.files = name, parent, []
        return latest or parent

    def close(self) -> None:
        self._resources.close()

    def attach(self, paths: list[Path]) -> None:
        attachments.gather(paths)  # a wrong path is refused here, and does not cost a question
        self.files = list(dict.fromkeys([*self.files, *paths]))

    def ask(self, text: str) -> None:
        """One turn. After Ctrl-C the thread stands as far as the turn came."""
        journal, files = self.journal, self.files or None
        self.journal, self.files = runs.new_journal(self.settings.home / "runs"), []
        question = Question(text, files, thread=self.thread, parent=self._parent, journal=journal)

        def keep_track(news: Record | Progress) -> None:
            if isinstance(news, Step | Event) and news.charge:
                self.ledger.add(news.charge)
            elif isinstance(news, Header) and self.settings.options.memory:
                pending.note(own_memory(self.settings.home), journal)

        try:
            with watching() as (listener, approver):
                setup = Setup(
                    self.settings,
                    approver=self._approver or approver,
                    listeners=[listener, keep_track],
                    resources=self._resources,
                )
                result = self._runner.run(entry.start(question, setup))
        except KeyboardInterrupt:
            if journal.exists():
                self._show(result_of(Journal.read(journal)))
            raise
        self._show(result)

    def reflect(self, *, leaving: bool = False) -> None:
        if leaving and not pending.chores(own_memory(self.settings.home)):
            return
        from lilith.api import remembering

        note("Updating memory. Ctrl-C leaves it for later.", dim=True)
        seconds = remembering.EXIT_SECONDS if leaving else None
        learnt = self._runner.run(remembering.reflect(self.settings, seconds))
        self.ledger.add(Charge("the cheap model", Usage(), learnt.cost_usd))
        show_learnt(learnt)

    def _show(self, result: Result) -> None:
        if result.answer:
            _print_answer(result.answer)
        show_sources(result)
        if result.status == "failed":
            note(f"Error: {result.error}", fg="red")
        elif result.status == "awaiting_approval":
            note(f"The plan waits: `lilith approve {result.run_id}` would run it.", fg="yellow")
        elif result.status == "interrupted":
            note("Stopped. The thread can go on from here.", fg="yellow")
        elif result.error:
            note(result.error, fg="yellow")
        if result.files:
            names = [str(path.relative_to(result._workspace)) for path in result.files]
            more = ", …" * (len(names) > MAX_NAMED_FILES)
            note(
                f"Made {', '.join(names[:MAX_NAMED_FILES])}{more} in {result._workspace}", dim=True
            )
        cost = f"{dollars(result.cost_usd)} · this chat {dollars(self.ledger.cost_usd)}"
        note(f"run {result.run_id} · {result.status} · {cost}\n", dim=True)


def _print_answer(answer: str) -> None:
    if not sys.stdout.isatty():
        out(answer)
        return
    from rich.console import Console
    from rich.segment import SegmentLines

    from lilith.cli.markdown import render

    console = Console()
    console.print(SegmentLines([[], *render(console, answer), []], new_lines=True))
