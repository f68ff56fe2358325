"""A run's use of memory: what it recalls before it starts, and stores when it ends."""

import os
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import anyio
from pydantic import TypeAdapter, ValidationError

from lilith.core.concurrency import in_thread, together
from lilith.core.errors import HaltError, LilithError, UsageError
from lilith.core.files import storing
from lilith.core.journal import NAME, Journal, JournalWriter, is_running
from lilith.core.messages import Message
from lilith.core.model import Model, parse_json
from lilith.core.model_calls import consult
from lilith.core.records import Header, Outcome
from lilith.core.scope import Recorder, Scope, digest
from lilith.core.usage import Ledger
from lilith.memory import extraction
from lilith.memory import extraction as facts
from lilith.memory.extraction import Chore, Experience
from lilith.memory.store import Entry, Memory, own_memory
from lilith.providers.registry import Models
from lilith.run import storage
from lilith.settings import Settings
from lilith.strategies.job import Job

if TYPE_CHECKING:
    from lilith.memory.recall import Reader, Recall


# MERGED recalling: A run's use of memory: what it recalls before it starts, and stores when it ends.

SEARCH_MEMORY = "search_memory"


@dataclass(frozen=True)
class RunMemory:
    reader: "Reader | None" = None
    store: Path | None = None  # the file to remember in

    @classmethod
    def of(cls, settings: Settings, lent: Path | None, task_id: str | None) -> "RunMemory":
        if not settings.options.memory:
            return cls()
        is_batch = lent or task_id is not None  # a batch never meets the user's own memory
        own = None if is_batch else own_memory(settings.home)
        path, store = lent or own, own if settings.options.remember else None
        if not path or not os.path.exists(path):
            return cls(None, store)
        from lilith.memory.recall import Reader

        return cls(Reader(path, task_id), store)

    async def recall(self, job: Job) -> "Recall | None":
        """Before the run's first step. A memory that appears later must not change a resume."""
        scope, reader = job.loop.scope.child("recall"), self.reader
        is_new = not scope.journal.steps
        if is_new and self.store:
            from lilith.memory import extraction

            extraction.note(self.store, scope.journal.path)
        if not (scope.is_recorded or (is_new and reader)):
            return None
        from lilith.memory.recall import Recall

        async def look() -> Recall:
            assert reader
            seen = "\n".join(message.text for message in job.loop.history.messages)
            planning = job.options.mode == "plan"
            return await reader.recall(scope, job.question, seen, planning=planning)

        return await scope.step("recall", Recall, look, asked=job.question)

    async def remember(self, scope: Scope, outcome: Outcome, models: Models) -> None:
        """It adds nothing to the conversation, so a replay has no need of it."""
        if not self.store or outcome.status == "awaiting_approval":
            return

        place = scope.child(f"remember.{outcome.status}")  # a failed run may yet end well
        act = partial(remember, place, outcome, models, self.store)
        await place.step("remember", tuple[str, ...], act)


# MERGED remembering: Having the cheap model turn runs into facts and episodes. Every call is journalled and priced.

T = TypeVar("T")
Extraction = Callable[[], Awaitable[None]]

EXIT_SECONDS = 20.0  # for extraction that a person has not asked to wait for
MESSAGES_A_CALL = 20
CALLS_AT_ONCE = 4
UNFINISHED = "Not everything was remembered. {} `lilith memory reflect` tries again."


@dataclass(frozen=True)
class Case:
    """A scored task of a batch."""

    journal: Path
    task_id: str
    correct: bool
    gold: str


@dataclass
class Learnt:
    added: list[Entry] = field(default_factory=list)
    cost_usd: float | None = 0.0  # None where a price is unknown
    errors: list[str] = field(default_factory=list)  # why some of the work was left undone


class BadReplyError(LilithError):
    """The model did not reply in the form that it was asked for."""


class Librarian:
    """Extracts into one memory. A job that fails is noted in `learnt`, and stops no other."""

    def __init__(self, model: Model, memory: Path) -> None:
        self.model = model
        self.memory = Memory(memory)
        self.learnt = Learnt()
        self._slots = anyio.Semaphore(CALLS_AT_ONCE)
        self._halted = False

    async def facts(self, scope: Scope, said: Sequence[Header], chores: Sequence[Chore]) -> None:
        with self._attempt(chores):
            shown = await in_thread(partial(facts.known, self.memory, said))
            material = facts.material(said, shown)
            reply = await self._ask(scope, facts.PROMPT, material, facts.Proposals)
            await self._keep(partial(facts.keep, self.memory, reply, said, shown))

    async def episode(self, scope: Scope, run: Experience, chores: Sequence[Chore] = ()) -> None:
        with self._attempt(chores):
            if not run.is_trivial:
                material = await in_thread(partial(extraction.episodes_material, run))
                reply = await self._ask(
                    scope, extraction.EPISODES_PROMPT, material, extraction.Lesson
                )
                await self._keep(partial(extraction.episodes_keep, self.memory, reply, run))

    async def within(self, seconds: float | None, jobs: Sequence[Extraction]) -> None:
        with anyio.move_on_after(seconds) as limit:
            await together(jobs)
        if limit.cancelled_caught:
            self.complain(f"It took over {seconds:g} s.")

    def complain(self, text: str) -> None:
        if text not in self.learnt.errors:
            self.learnt.errors.append(text)

    async def _keep(self, keep: Callable[[], list[Entry]]) -> None:
        self.learnt.added.extend(await in_thread(keep))

    async def _ask(self, scope: Scope, prompt: str, material: str, shape: type[T]) -> T:
        async with self._slots:
            if self._halted:
                raise HaltError(self.learnt.errors[-1])
            reply = await consult(scope, self.model, prompt, Message.user(material))
        try:
            return parse_json(TypeAdapter(shape), reply)
        except ValidationError as error:
            raise BadReplyError(f"{self.model.name} did not reply in JSON as asked.") from error

    @contextmanager
    def _attempt(self, chores: Sequence[Chore]) -> Iterator[None]:
        try:
            yield
            for chore in chores:
                chore.finish()
        except LilithError as error:
            self.complain(str(error))
            cause = error.cause if isinstance(error, HaltError) else None
            self._halted |= cause in ("outage", "quota", "account")
            if isinstance(error, BadReplyError):
                for chore in chores:
                    chore.count_bad_reply()


async def remember(scope: Scope, outcome: Outcome, models: Models, memory: Path) -> tuple[str, ...]:
    """Extract from the run that is ending, as part of it. Returns the ids of the new entries."""
    journal, run = scope.journal, Experience(scope.journal, outcome)
    fact, episode = Chore(memory, "fact", journal.path), Chore(memory, "episode", journal.path)
    cap = journal.header.options.get("max_cost")
    try:
        episode.save()  # again at a resume, which may change the outcome but not the user's words
        if cap is not None and journal.ledger.known_usd >= cap:
            raise UsageError("The cost cap is spent.")
        librarian = Librarian(models.tier("cheap"), memory)
        jobs: list[Extraction] = [
            partial(librarian.episode, scope.child("episode"), run, [episode])
        ]
        if fact.file.exists():
            jobs.append(partial(librarian.facts, scope.child("facts"), [journal.header], [fact]))
        await librarian.within(EXIT_SECONDS, jobs)
        learnt = librarian.learnt
    except LilithError as error:
        learnt = Learnt(errors=[str(error)])
    if learnt.errors:
        scope.warn(UNFINISHED.format(" ".join(learnt.errors)))
    return tuple(entry.id for entry in learnt.added)


async def reflect(settings: Settings, seconds: float | None = None) -> Learnt:
    """Do the pending extraction. What fails, or does not fit the time, stays pending."""
    memory = own_memory(settings.home)
    due = await in_thread(partial(_due, memory))
    said = [(chore, run.journal.header) for chore, run in due if chore.kind == "fact"]
    if not due:
        return Learnt()
    librarian = Librarian(Models(settings).tier("cheap"), memory)
    with _journal(storage.new_journal(settings.home / "reflections"), settings, librarian) as scope:

        async def all_facts() -> None:  # in order, so that a later one can replace an earlier
            for start in range(0, len(said), MESSAGES_A_CALL):
                chores, headers = zip(*said[start : start + MESSAGES_A_CALL], strict=True)
                await librarian.facts(scope.next("facts"), headers, chores)

        lessons = [
            partial(librarian.episode, scope.next("episode"), run, [chore])
            for chore, run in due
            if chore.kind == "episode"
        ]
        await librarian.within(seconds, [all_facts, *lessons])
    return librarian.learnt


async def learn(settings: Settings, memory_file: Path, cases: Sequence[Case]) -> Learnt:
    """Distil at most one lesson from each case. Its journal lies beside the file, and is reused."""
    librarian = Librarian(Models(settings).tier("cheap"), memory_file)
    await in_thread(librarian.memory.create)
    reading = anyio.Semaphore(CALLS_AT_ONCE)  # so that few journals are held at once
    with _journal(memory_file.with_suffix(".learning") / NAME, settings, librarian) as scope:

        async def study(case: Case) -> None:
            async with reading:
                try:
                    run = await in_thread(partial(_experience, case.journal))
                except UsageError as error:
                    librarian.complain(str(error))
                    return
                run = replace(run, correct=case.correct, gold=case.gold, task_id=case.task_id)
                key = digest([case.task_id, run.journal.header.run_id, run.outcome])
                await librarian.episode(scope.child(f"lesson.{key}"), run)

        distinct = {case.task_id: case for case in cases}.values()
        await together(partial(study, case) for case in distinct)
    return librarian.learnt


def _experience(path: Path) -> Experience:
    journal = Journal.read(path)
    return Experience(journal, journal.outcome or Outcome("interrupted"))


def _due(memory: Path) -> list[tuple[Chore, Experience]]:
    """The pending chores whose runs have stopped, the oldest first."""
    due = []
    for chore in extraction.chores(memory):
        if is_running(chore.journal):
            continue
        try:
            due.append((chore, _experience(chore.journal)))
        except UsageError:  # pruned, or damaged
            chore.finish()
    return sorted(due, key=lambda pair: pair[1].journal.header.time)


@contextmanager
def _journal(path: Path, settings: Settings, librarian: Librarian) -> Iterator[Scope]:
    """A journal that is no run's. What is spent inside the block goes on the librarian's bill."""
    with storing(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    header = Header(
        run_id=path.parent.name,
        time=time.time(),
        date=str(date.today()),
        question="Extract memories.",
        options={"model": librarian.model.name},
        system="",
        tools=(),
    )
    with closing(
        JournalWriter.reopen(path, settings.secrets)
        if path.exists() and path.stat().st_size
        else JournalWriter.create(path, header, settings.secrets)
    ) as journal:
        ledger = journal.ledger = Ledger()
        recorder = Recorder(journal)
        yield Scope(recorder)
        errors = " ".join(librarian.learnt.errors)
        recorder.finish(Outcome("failed", error=errors) if errors else Outcome("answered"))
    librarian.learnt.cost_usd = ledger.cost_usd
