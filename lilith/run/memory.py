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
from lilith.memory.extraction import Experience, PendingExtraction
from lilith.memory.store import Memory, MemoryEntry, own_memory
from lilith.providers.registry import Models
from lilith.run import storage
from lilith.settings import Settings
from lilith.strategies.job import Job

if TYPE_CHECKING:
    from lilith.memory.recall import MemoryReader, Recall


SEARCH_MEMORY = "search_memory"
T = TypeVar("T")
Extraction = Callable[[], Awaitable[None]]

EXIT_SECONDS = 20.0  # for extraction that a person has not asked to wait for
MESSAGES_PER_CALL = 20
CALLS_AT_ONCE = 4
UNFINISHED = "Not everything was remembered. {} `lilith memory reflect` tries again."


@dataclass(frozen=True)
class RunMemory:
    """The memory that a run reads, and the one that it writes. Either may be absent."""

    reader: "MemoryReader | None" = None
    store: Path | None = None  # the file to remember in

    @classmethod
    def of(cls, settings: Settings, lent: Path | None, task_id: str | None) -> "RunMemory":
        """Choose a run's memory: the file lent to a batch, the user's own, or none."""
        if not settings.options.memory:
            return cls()
        is_batch = lent or task_id is not None  # a batch never meets the user's own memory
        own = None if is_batch else own_memory(settings.home)
        path = lent or own
        store = own if settings.options.remember else None
        if not path or not os.path.exists(path):
            return cls(None, store)
        from lilith.memory.recall import MemoryReader

        return cls(MemoryReader(path, task_id), store)

    async def recall(self, job: Job) -> "Recall | None":
        """Return the memories that bear on the question, or None if the run has no memory.

        Only a new run searches, so that a memory that appears later does not change a resume.
        """
        scope = job.loop.scope.child("recall")
        reader = self.reader
        is_new = not scope.journal.steps
        if is_new and self.store:
            extraction.queue_extraction(self.store, scope.journal.path)
        can_recall = is_new and reader
        if not (scope.is_recorded or can_recall):
            return None
        from lilith.memory.recall import Recall

        async def look() -> Recall:
            assert reader
            seen = "\n".join(message.text for message in job.loop.history.messages)
            planning = job.options.mode == "plan"
            return await reader.recall(scope, job.question, seen, planning=planning)

        return await scope.step("recall", Recall, look, asked=job.question)

    async def remember(self, scope: Scope, outcome: Outcome, models: Models) -> None:
        """Store facts and a lesson from the run that is ending, if it was asked to remember."""
        if not self.store or outcome.status == "awaiting_approval":
            return

        place = scope.child(f"remember.{outcome.status}")  # a failed run may yet end well
        act = partial(_extract_from_run, place, outcome, models, self.store)
        await place.step("remember", tuple[str, ...], act)


@dataclass(frozen=True)
class Case:
    """A scored task of a batch."""

    journal: Path
    task_id: str
    correct: bool
    gold: str


@dataclass
class Learnt:
    """What an extraction added to memory, what it cost, and what went wrong."""

    added: list[MemoryEntry] = field(default_factory=list)
    cost_usd: float | None = 0.0  # None where a price is unknown
    errors: list[str] = field(default_factory=list)  # why some of the work was left undone


class BadReplyError(LilithError):
    """The model did not reply in the form that it was asked for."""


class MemoryExtractor:
    """Has a model turn runs into facts and lessons, and stores them in one memory.

    A job that fails is noted in `learnt`, and stops no other.
    """

    def __init__(self, model: Model, memory: Path) -> None:
        self.model = model
        self.memory = Memory(memory)
        self.learnt = Learnt()
        self._slots = anyio.Semaphore(CALLS_AT_ONCE)
        self._halted = False

    async def extract_facts(
        self, scope: Scope, said: Sequence[Header], chores: Sequence[PendingExtraction]
    ) -> None:
        """Store the facts that the user stated in these runs' questions."""
        with self._noting_errors(chores):
            shown = await in_thread(partial(extraction.related_facts, self.memory, said))
            material = extraction.facts_material(said, shown)
            reply = await self._ask(scope, extraction.FACTS_PROMPT, material, extraction.Proposals)
            await self._keep(partial(extraction.store_facts, self.memory, reply, said, shown))

    async def extract_episode(
        self, scope: Scope, run: Experience, chores: Sequence[PendingExtraction] = ()
    ) -> None:
        """Store a lesson from a run, unless the run was trivial."""
        with self._noting_errors(chores):
            if not run.is_trivial:
                material = await in_thread(partial(extraction.lesson_material, run))
                reply = await self._ask(
                    scope, extraction.LESSON_PROMPT, material, extraction.Lesson
                )
                await self._keep(partial(extraction.store_lesson, self.memory, reply, run))

    async def run_within(self, seconds: float | None, jobs: Sequence[Extraction]) -> None:
        """Run the jobs together, and cancel those that are unfinished after `seconds`."""
        with anyio.move_on_after(seconds) as limit:
            await together(jobs)
        if limit.cancelled_caught:
            self.note_error(f"It took over {seconds:g} s.")

    def note_error(self, text: str) -> None:
        if text not in self.learnt.errors:
            self.learnt.errors.append(text)

    async def _keep(self, keep: Callable[[], list[MemoryEntry]]) -> None:
        self.learnt.added.extend(await in_thread(keep))

    async def _ask(self, scope: Scope, prompt: str, material: str, shape: type[T]) -> T:
        """Ask the model, and parse its JSON reply as `shape`."""
        async with self._slots:
            if self._halted:
                raise HaltError(self.learnt.errors[-1])
            reply = await consult(scope, self.model, prompt, Message.user(material))
        try:
            return parse_json(TypeAdapter(shape), reply)
        except ValidationError as error:
            raise BadReplyError(f"{self.model.name} did not reply in JSON as asked.") from error

    @contextmanager
    def _noting_errors(self, chores: Sequence[PendingExtraction]) -> Iterator[None]:
        """Mark the pending extractions as done if the block succeeds, or else note its error."""
        try:
            yield
            for chore in chores:
                chore.finish()
        except LilithError as error:
            self.note_error(str(error))
            if isinstance(error, HaltError) and error.cause in ("outage", "quota", "account"):
                self._halted = True
            if isinstance(error, BadReplyError):
                for chore in chores:
                    chore.count_bad_reply()


async def _extract_from_run(
    scope: Scope, outcome: Outcome, models: Models, memory: Path
) -> tuple[str, ...]:
    """Extract from the run that is ending, as part of it. Returns the ids of the new entries."""
    journal = scope.journal
    run = Experience(journal, outcome)
    fact = PendingExtraction(memory, "fact", journal.path)
    episode = PendingExtraction(memory, "episode", journal.path)
    cap = journal.header.options.get("max_cost")
    try:
        episode.save()  # again at a resume, which may change the outcome but not the user's words
        if cap is not None and journal.ledger.known_usd >= cap:
            raise UsageError("The cost cap is spent.")
        extractor = MemoryExtractor(models.tier("cheap"), memory)
        jobs: list[Extraction] = [
            partial(extractor.extract_episode, scope.child("episode"), run, [episode])
        ]
        if fact.file.exists():
            jobs.append(
                partial(extractor.extract_facts, scope.child("facts"), [journal.header], [fact])
            )
        await extractor.run_within(EXIT_SECONDS, jobs)
        learnt = extractor.learnt
    except LilithError as error:
        learnt = Learnt(errors=[str(error)])
    if learnt.errors:
        scope.warn(UNFINISHED.format(" ".join(learnt.errors)))
    return tuple(entry.id for entry in learnt.added)


async def reflect(settings: Settings, seconds: float | None = None) -> Learnt:
    """Do the pending extractions. Those that fail, or run out of time, stay pending."""
    memory = own_memory(settings.home)
    due = await in_thread(partial(_pending, memory))
    said = [(chore, run.journal.header) for chore, run in due if chore.kind == "fact"]
    if not due:
        return Learnt()
    extractor = MemoryExtractor(Models(settings).tier("cheap"), memory)
    with _extraction_journal(
        storage.new_journal(settings.home / "reflections"), settings, extractor
    ) as scope:

        async def all_facts() -> None:  # in order, so that a later one can replace an earlier
            for start in range(0, len(said), MESSAGES_PER_CALL):
                chores, headers = zip(*said[start : start + MESSAGES_PER_CALL], strict=True)
                await extractor.extract_facts(scope.next("facts"), headers, chores)

        lessons = [
            partial(extractor.extract_episode, scope.next("episode"), run, [chore])
            for chore, run in due
            if chore.kind == "episode"
        ]
        await extractor.run_within(seconds, [all_facts, *lessons])
    return extractor.learnt


async def learn(settings: Settings, memory_file: Path, cases: Sequence[Case]) -> Learnt:
    """Distil at most one lesson from each case. Its journal lies beside the file, and is reused."""
    extractor = MemoryExtractor(Models(settings).tier("cheap"), memory_file)
    await in_thread(extractor.memory.create)
    reading = anyio.Semaphore(CALLS_AT_ONCE)  # so that few journals are held at once
    with _extraction_journal(
        memory_file.with_suffix(".learning") / NAME, settings, extractor
    ) as scope:

        async def study(case: Case) -> None:
            async with reading:
                try:
                    run = await in_thread(partial(_experience, case.journal))
                except UsageError as error:
                    extractor.note_error(str(error))
                    return
                run = replace(run, correct=case.correct, gold=case.gold, task_id=case.task_id)
                key = digest([case.task_id, run.journal.header.run_id, run.outcome])
                await extractor.extract_episode(scope.child(f"lesson.{key}"), run)

        distinct = {case.task_id: case for case in cases}.values()
        await together(partial(study, case) for case in distinct)
    return extractor.learnt


def _experience(path: Path) -> Experience:
    journal = Journal.read(path)
    return Experience(journal, journal.outcome or Outcome("interrupted"))


def _pending(memory: Path) -> list[tuple[PendingExtraction, Experience]]:
    """Return the pending extractions whose runs have stopped, the oldest first."""
    due = []
    for chore in extraction.pending_extractions(memory):
        if is_running(chore.journal):
            continue
        try:
            due.append((chore, _experience(chore.journal)))
        except UsageError:  # pruned, or damaged
            chore.finish()
    return sorted(due, key=lambda pair: pair[1].journal.header.time)


@contextmanager
def _extraction_journal(
    path: Path, settings: Settings, extractor: MemoryExtractor
) -> Iterator[Scope]:
    """Yield a scope that journals model calls made outside any run, and record their cost."""
    with storing(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    header = Header(
        run_id=path.parent.name,
        time=time.time(),
        date=str(date.today()),
        question="Extract memories.",
        options={"model": extractor.model.name},
        system="",
        tools=(),
    )
    if path.exists() and path.stat().st_size:
        journal = JournalWriter.reopen(path, settings.secrets)
    else:
        journal = JournalWriter.create(path, header, settings.secrets)
    with closing(journal):
        ledger = journal.ledger = Ledger()
        recorder = Recorder(journal)
        yield Scope(recorder)
        errors = " ".join(extractor.learnt.errors)
        recorder.finish(Outcome("failed", error=errors) if errors else Outcome("answered"))
    extractor.learnt.cost_usd = ledger.cost_usd
