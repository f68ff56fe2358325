"""Working through a batch's tasks, several at a time."""

import asyncio
import logging
import shutil
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from lilith.api import runs
from lilith.api.setup import Setup
from lilith.core.errors import LilithError, NewerFormatError, StorageError, UsageError
from lilith.core.journal import Journal
from lilith.core.records import Outcome
from lilith.gaia.folder import Folder, writing
from lilith.gaia.job import Job, Purse, StoppedError
from lilith.gaia.order import Order, for_task
from lilith.gaia.outage import Outage
from lilith.gaia.questions import Task
from lilith.gaia.records import Record, Run

logger = logging.getLogger(__name__)


class Watcher:
    """Is told how a batch is going."""

    def say(self, text: str) -> None:
        """Something that the user must know."""

    def begin(self, folder: Folder, records: Sequence[Record], purse: Purse) -> None:
        """The selected tasks, as they stand before any is run."""

    def ended(self, record: Record) -> None:
        """A task's run has ended, well or not."""


@dataclass
class Runner:
    folder: Folder
    order: Order
    setup: Setup
    records: dict[str, Record]
    attempt: Callable[[Job, Purse], Awaitable[Outcome]]
    watcher: Watcher

    def __post_init__(self) -> None:
        self.purse = Purse(spent=sum(record.known_usd for record in self.records.values()))
        self.purse.cap = self.order.max_cost or self.purse.cap
        self.outage = Outage(patient=self.setup.settings.max_retries > 0)
        self.queue: deque[Task] = deque()
        self.warned_of_price = False

    async def run(self, tasks: Sequence[Task]) -> str | None:
        """Why the batch stopped before it had tried every task, if it did."""
        self.watcher.begin(self.folder, [self.records[task.task_id] for task in tasks], self.purse)
        self.queue.extend(task for task in tasks if not self.records[task.task_id].answered)
        try:
            await self._drain()
            while self.outage.is_on and not self.purse.is_empty:
                self.queue.extend(self.outage.victims)
                if not await self.outage.wait(self.watcher.say):
                    return self.outage.verdict
                await self._drain()
        except (StoppedError, StorageError) as stop:
            return str(stop)
        if self.purse.is_empty and not all(self.records[task.task_id].answered for task in tasks):
            return (
                f"It has reached its cost cap of ${self.purse.cap:g}. "
                "Run it again with a higher --max-cost to go on."
            )
        return None

    async def _drain(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self.order.concurrency):
                    group.create_task(self._work())
        except* LilithError as errors:
            raise errors.exceptions[0] from None

    async def _work(self) -> None:
        while self.queue and not (self.outage.is_on or self.purse.is_empty):
            task = self.queue.popleft()
            run = await self._run_task(task)
            if run.cause in ("account", "storage"):
                raise StoppedError(run.error)
            self.outage.note(task, run)
            if self.order.max_cost and self.purse.unpriced and not self.warned_of_price:
                self.warned_of_price = True
                self.watcher.say(
                    f"--max-cost cannot be enforced: the price of {self.purse.unpriced} is unknown."
                )

    async def _run_task(self, task: Task) -> Run:
        record, outcome = self._with_open_run(self.records[task.task_id]), None
        self.folder.save(record)
        setup = for_task(self.order, self.setup, task)
        try:
            job = Job(task.question, task.attachment, self.folder.journal(record), setup)
            outcome = await self.attempt(job, self.purse)
        except LilithError:
            raise
        except Exception as error:  # a fault that one question meets must not end the night's work
            logger.exception("Task %s crashed", task.task_id)
            outcome = Outcome("failed", error=f"The run crashed: {type(error).__name__}: {error}")
        finally:
            record = self.records[task.task_id] = self.folder.caught_up(record, outcome)
            self.folder.save(record)
        self.watcher.ended(record)
        return record.runs[-1]

    def _with_open_run(self, record: Record) -> Record:
        """The record with a last run that can be resumed, or that has yet to start."""
        if record.runs and record.runs[-1].resumable and self._make_resumable(record):
            reopened = replace(record.runs[-1], status="interrupted", cause=None, error=None)
            return replace(record, runs=(*record.runs[:-1], reopened))
        run_id = runs.new_journal(self.folder.runs(record.task_id)).parent.name
        return replace(record, runs=(*record.runs, Run(run_id=run_id)))

    def _make_resumable(self, record: Record) -> bool:
        """Clear away what a killed process left half written. False if the journal is damaged."""
        journal = self.folder.journal(record)
        with writing(journal.parent):
            if not journal.exists() or not journal.stat().st_size:
                shutil.rmtree(journal.parent, ignore_errors=True)
                return True
            for part in journal.parent.rglob(".*.part"):
                part.unlink()
        try:
            Journal.read(journal)
        except NewerFormatError:
            raise  # an upgrade can resume it, so it is not paid for again
        except UsageError as error:
            self.watcher.say(f"{error} Task {record.task_id} starts anew.")
            return False
        return True
