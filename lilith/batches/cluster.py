"""Running a batch's questions on Dask workers, with no disk and no key in common.

A worker and the batch's process take turns. The worker announces itself, and gets an Assignment:
the question, the attachments, the memory and the run so far. After each step it sends a
WorkerReport. The reply is None if it is to stop, and else says which of its model calls may go
ahead under the cost cap.

Dask calls `_work` again if its worker is lost, so each such call has its own queue for replies.
"""

import asyncio
import concurrent.futures
import logging
import math
import os
import secrets
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from distributed import Client, LocalCluster, Queue, get_client, get_worker

from lilith.batches.attempt import Spending, StoppedError, attempt, model_name
from lilith.batches.batch import Pace
from lilith.batches.folder import writing
from lilith.core.budget import CallEstimate
from lilith.core.concurrency import in_thread
from lilith.core.errors import StorageError, ToolError, UsageError
from lilith.core.journal import NAME
from lilith.core.lending import Withheld
from lilith.core.records import Outcome, Progress, Record
from lilith.core.workspace import MAX_READ_BYTES, Workspace
from lilith.run import question as attachments
from lilith.run.lifecycle import Run, own_workspace
from lilith.run.question import PathLike, Question
from lilith.settings import Settings, load_settings

REPORT_SECONDS = 1.0  # at the latest, so that a call to stop arrives soon
SILENCE_SECONDS = 60.0  # after which the batch's process is taken for dead, and spending ends

CONNECT_SECONDS = 10
STOP_SECONDS = 5  # for a worker that is told to stop to send its last lines
VERDICT_SECONDS = 0.3  # for which a reply is put off while the worker's calls must wait


class RunChanges(TypedDict):
    """The new lines of a run's journal, and the files that changed with them."""

    offset: int  # in the journal, where `lines` belong
    lines: bytes
    files: dict[str, bytes | None]  # None for one that is gone


class Mirror:
    """Keeps a copy of a run's folder on another machine, by sending what has changed.

    Sandboxed code writes in this folder, so it is read and written as a Workspace.
    """

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._folder = Workspace(journal.parent)
        self._offset = 0
        self._sent: dict[str, tuple[int, int]] = {}

    def changes(self) -> RunChanges:
        """Return what is new since the last call.

        The journal is read first, so that every file it names is sent with it.
        """
        offset = self._offset
        lines = b""
        with suppress(FileNotFoundError), self._journal.open("rb") as file:
            file.seek(offset)
            lines = file.read()
        lines = lines[: lines.rfind(b"\n") + 1]
        self._offset += len(lines)
        return RunChanges(offset=offset, lines=lines, files=self._changed_files() if lines else {})

    def apply(self, changes: RunChanges) -> None:
        """Write the other side's changes into this copy."""
        if not changes["lines"]:
            return
        with writing(self._journal):
            self._folder.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder.root / "workspace").mkdir(exist_ok=True)
            try:
                for path, data in changes["files"].items():
                    if data is None:
                        self._folder.resolve(path).unlink(missing_ok=True)
                    else:
                        self._folder.write(path, data)
            except ToolError as error:
                raise StorageError(f"Cannot write in {self._folder.root}: {error}") from error
            with self._journal.open("ab") as file:
                file.truncate(changes["offset"])
                file.write(changes["lines"])
        self._offset = changes["offset"] + len(changes["lines"])
        self._sent = self._stamps()

    def _changed_files(self) -> dict[str, bytes | None]:
        stamps = self._stamps()
        files: dict[str, bytes | None] = dict.fromkeys(self._sent.keys() - stamps.keys())
        for path, stamp in stamps.items():
            if self._sent.get(path) == stamp:
                continue
            with suppress(ToolError):  # too large to travel, or just deleted
                files[path] = self._folder.read(path)
        self._sent = stamps
        return files

    def _stamps(self) -> dict[str, tuple[int, int]]:
        """Return the size and modification time of each file but the journal."""
        stamps = {}
        for path, status in self._folder.stats().items():
            if path != NAME and path.isprintable():  # a name that is not valid text cannot be sent
                stamps[path] = (status.st_size, status.st_mtime_ns)
        return stamps


# The worker's side.


class Assignment(TypedDict):
    """All that a worker needs to start or resume one question."""

    question: str
    public_files: bool
    withheld: str  # from the lent folders, as JSON
    run_id: str
    files: dict[str, bytes]
    memory: bytes | None
    run: RunChanges
    cap: float  # the whole batch's


class WorkerReport(TypedDict):
    """What has happened on a worker since its last report."""

    run: RunChanges
    usd: float  # spent since the last report
    unpriced: str | None
    asked: dict[str, list[Any]]  # the fields of each Call that has begun to wait, by its key
    ended: dict[str, float | None]  # what was paid for each call that has ended, by its key
    last: bool


Exchange = Callable[[WorkerReport | None], Awaitable[Any]]


class _RemoteSpending(Spending):
    """Counts one question's spending, and asks the batch's process before each call."""

    def __init__(self, cap: float, news: asyncio.Event) -> None:
        super().__init__(cap)
        self.waiting: dict[str, asyncio.Future[bool]] = {}
        self._asked: dict[str, list[Any]] = {}
        self._ended: dict[str, float | None] = {}
        self._reported_usd = 0.0
        self._news = news

    async def admit(self, key: str, call: CallEstimate) -> bool:
        self._asked[key] = list(call)
        self.waiting[key] = asyncio.get_running_loop().create_future()
        self._news.set()
        try:
            return await self.waiting[key]
        finally:
            del self.waiting[key]

    def release(self, key: str, paid_usd: float | None = None) -> None:
        self._ended[key] = paid_usd
        self._news.set()

    def report(self, changes: RunChanges, last: bool) -> WorkerReport:
        """Return a report of what has happened since the one before."""
        report = WorkerReport(
            run=changes,
            usd=self.usd - self._reported_usd,
            unpriced=self.unpriced,
            asked=self._asked,
            ended=self._ended,
            last=last,
        )
        self._reported_usd = self.usd
        self._asked = {}
        self._ended = {}
        return report

    def decide(self, verdicts: dict[str, bool]) -> None:
        """Tell waiting calls whether they may go."""
        for key, may_go in verdicts.items():
            waiting = self.waiting.get(key)
            if waiting and not waiting.done():
                waiting.set_result(may_go)


@asynccontextmanager
async def _open_queue(name: str, client: Client) -> AsyncIterator[Any]:
    queue: Any = await Queue(name, client)  # type: ignore[no-untyped-call]
    try:
        yield queue
    finally:
        for _ in range(2):  # making a queue and awaiting it each take a reference
            queue.close()


def _worker_model_name(run: Run, env_file: PathLike | None) -> str:
    """Return the model that this worker would use, or raise a UsageError that names the worker."""
    try:
        return model_name(_with_own_keys(run, env_file))
    except UsageError as error:
        where = f"The worker {get_worker().address} uses the settings of its own environment."
        raise UsageError(f"{where} There: {error}") from None


async def _work(channel: str, run: Run, env_file: PathLike | None) -> Outcome:
    """Run one question on a worker, in a temporary folder. This is the task that Dask runs."""
    name = f"{channel}/{secrets.token_hex(6)}"
    client = get_client()
    async with _open_queue(channel, client) as reports, _open_queue(name, client) as replies:

        async def exchange(report: WorkerReport | None) -> Any:
            await reports.put((name, report))
            return await replies.get(timeout=SILENCE_SECONDS)

        assignment: Assignment = await exchange(None)
        with tempfile.TemporaryDirectory(dir=get_worker().local_directory) as folder:
            run = _with_own_keys(run, env_file)
            if assignment["memory"]:
                memory = Path(folder, "memory.sqlite")
                memory.write_bytes(assignment["memory"])
                run = replace(run, lent_memory=memory)
            return await _run_and_report(
                run, assignment, Path(folder, assignment["run_id"], NAME), exchange
            )


def _with_own_keys(run: Run, env_file: PathLike | None) -> Run:
    """Return the run with the worker's own settings and keys, and the batch's options."""
    batch = {"options": run.settings.options, "max_retries": run.settings.max_retries}
    return replace(run, settings=load_settings(env_file).model_copy(update=batch))


async def _run_and_report(
    run: Run, assignment: Assignment, journal: Path, exchange: Exchange
) -> Outcome:
    """Run the question, and report to the batch's process until it ends or is told to stop."""
    question = Question(
        assignment["question"],
        assignment["files"],
        public_files=assignment["public_files"],
        journal=journal,
    )
    mirror = Mirror(journal)
    grown = asyncio.Event()  # set when there is something to report
    spending = _RemoteSpending(assignment["cap"], grown)
    await in_thread(partial(mirror.apply, assignment["run"]))
    own_workspace(journal).withhold(Withheld.from_json(assignment["withheld"]))

    def listen(news: Record | Progress) -> None:
        if not isinstance(news, Progress):
            grown.set()

    running = asyncio.create_task(attempt(replace(run, listeners=[listen]), question, spending))
    running.add_done_callback(lambda _: grown.set())
    last = False
    try:
        while not last:
            if not spending.waiting:  # else ask again at once: the other side sets the pace
                with suppress(TimeoutError):
                    await asyncio.wait_for(grown.wait(), REPORT_SECONDS)
            grown.clear()
            last = running.done()
            changes = await in_thread(mirror.changes)
            verdicts = await exchange(spending.report(changes, last))
            if verdicts is not None:
                spending.decide(verdicts)
            elif not running.cancelling():
                running.cancel()
    finally:
        running.cancel()
        await asyncio.wait([running])
    return Outcome("interrupted") if running.cancelled() else running.result()


# The side of the batch's process.


@asynccontextmanager
async def connect(pace: Pace, say: Callable[[str], None]) -> AsyncIterator["Cluster"]:
    """Connect to the Dask scheduler that the batch names."""
    async with _client(pace.cluster) as client:
        if not await client.nthreads():
            say(f"The cluster at {pace.cluster} has no worker yet. Waiting for one.")
        yield Cluster(client, None)


@asynccontextmanager
async def start(pace: Pace, scratch: Path, env_file: PathLike | None) -> AsyncIterator["Cluster"]:
    """Start workers on this machine, and stop them on leaving."""
    workers = min(pace.concurrency, os.cpu_count() or 1)
    local: Any = LocalCluster(  # type: ignore[no-untyped-call]
        n_workers=workers,
        threads_per_worker=math.ceil(pace.concurrency / workers),  # a slot for one question each
        memory_limit=0,
        local_directory=str(scratch),
        preload=["import os; os.setpgrp()"],  # Ctrl-C is for this process, which ends them
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "local_directory": str(scratch)},
        silence_logs=logging.CRITICAL,
        asynchronous=True,
    )
    async with local, _client(local) as client:
        yield Cluster(client, env_file)


@asynccontextmanager
async def _client(address: Any) -> AsyncIterator[Any]:
    """Open a Dask client, or raise a UsageError if the scheduler cannot be reached."""
    client: Any = Client(  # type: ignore[no-untyped-call]
        address, asynchronous=True, set_as_default=False, timeout=CONNECT_SECONDS
    )
    async with AsyncExitStack() as stack:
        stack.push_async_callback(client.close)  # also if it never connects
        try:
            await client
        except (OSError, ValueError) as error:
            raise UsageError(
                f"Cannot reach a Dask scheduler at {address}: {error}. "
                "Check the address (such as tcp://HOST:8786), or use --cluster local."
            ) from error
        yield client


@dataclass(frozen=True)
class Cluster:
    """Sends questions to the workers of a Dask cluster."""

    client: Any
    env_file: PathLike | None

    async def model_name(self, run: Run) -> str:
        """Ask a worker which model it would use, as only the workers have the keys."""
        return str(await self._submit(_worker_model_name, run))

    async def attempt(self, run: Run, question: Question, spending: Spending) -> Outcome:
        """Run a question on a worker, keeping a copy of its journal and files here."""
        files = (file for _, file in attachments.gather(question.files))
        if any(isinstance(file, Path) and file.stat().st_size > MAX_READ_BYTES for file in files):
            size = f"over {MAX_READ_BYTES >> 20} MB"
            return Outcome("failed", error=f"The attachment is {size}. Run it without --cluster.")
        link = _WorkerLink(self.client, run, question, spending)
        future = self._submit(partial(_work, link.channel), run)
        listening = asyncio.create_task(link.listen())
        ending = asyncio.ensure_future(future.result())
        try:
            await asyncio.wait([listening, ending], return_when=asyncio.FIRST_COMPLETED)
            if listening.done():
                listening.result()  # raises what went wrong on this side
            outcome: Outcome = await ending
            return outcome
        except (OSError, concurrent.futures.CancelledError) as error:
            raise StoppedError(f"The connection to the cluster was lost: {error}") from error
        finally:
            link.stopping = True
            if link.worker and not (listening.done() or ending.done()):
                await asyncio.wait([ending], timeout=STOP_SECONDS)
            listening.cancel()
            ending.cancel()
            link.release_all()
            await asyncio.gather(listening, ending, return_exceptions=True)
            future.release()

    def _submit(self, function: Callable[..., Any], run: Run) -> Any:
        """Send a function and the run to a worker, without this machine's keys."""
        settings = Settings(options=run.settings.options, max_retries=run.settings.max_retries)
        keyless = replace(run, settings=settings, listeners=(), lent_memory=None)
        key = f"lilith-{secrets.token_hex(8)}"
        try:
            return self.client.submit(function, keyless, self.env_file, key=key)
        except TypeError as error:
            raise UsageError(
                f"A tool, guard or model cannot be sent to the workers: {error.__cause__}. "
                "Open its connections and locks inside the function, or run without a cluster."
            ) from error


class _WorkerLink:
    """Answers the reports of the worker that runs one question."""

    def __init__(self, client: Any, run: Run, question: Question, spending: Spending) -> None:
        self.channel = f"lilith-{secrets.token_hex(8)}"
        self.worker: str | None = None  # the last to announce itself: any other has been given up
        self.stopping = False
        assert question.journal, "a batch says where each journal goes"
        self._client = client
        self._run = run
        self._spending = spending
        self._question = question
        self._journal = question.journal
        self._waiting: dict[str, asyncio.Task[bool]] = {}  # calls whose verdict is not sent yet
        self._calls: set[str] = set()  # the keys of those, and of the calls under way

    async def listen(self) -> None:
        """Reply to each report, until the current worker sends its last."""
        async with _open_queue(self.channel, self._client) as reports:
            while True:
                sender, report = await reports.get()
                async with _open_queue(sender, self._client) as replies:
                    await replies.put(await self._reply(sender, report))
                if report and report["last"] and sender == self.worker:
                    return

    async def _reply(self, sender: str, report: WorkerReport | None) -> object:
        """Take in a report, and return the reply. A worker announces itself with None."""
        if report is None:
            self.worker = sender
            self.release_all()
            return await in_thread(self._assignment)
        self._spending.usd += report["usd"]
        self._spending.unpriced = report["unpriced"] or self._spending.unpriced
        if sender != self.worker:
            return None
        for key, fields in report["asked"].items():
            self._calls.add(key)
            self._waiting[key] = asyncio.create_task(
                self._spending.admit(key, CallEstimate(*fields))
            )
        for key, paid_usd in report["ended"].items():
            self._release(key, paid_usd)
        Mirror(self._journal).apply(report["run"])
        verdicts = await self._verdicts()
        return None if self.stopping else verdicts

    async def _verdicts(self) -> dict[str, bool]:
        """Return whether each call that need wait no longer may go, by its key."""
        if self._waiting:
            await asyncio.wait(
                self._waiting.values(), timeout=VERDICT_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
        decided = [key for key, admission in self._waiting.items() if admission.done()]
        return {key: self._waiting.pop(key).result() for key in decided}

    def release_all(self) -> None:
        """Free what is set aside for the calls of a worker that has ended or was lost."""
        for key in list(self._calls):
            self._release(key, None)

    def _release(self, key: str, paid_usd: float | None) -> None:
        self._calls.discard(key)
        if admission := self._waiting.pop(key, None):
            admission.cancel()
        self._spending.release(key, paid_usd)

    def _assignment(self) -> Assignment:
        memory = self._run.lent_memory
        files = {}
        for name, file in attachments.gather(self._question.files):
            files[name] = file.read_bytes() if isinstance(file, Path) else file
        return Assignment(
            question=self._question.text,
            public_files=self._question.public_files,
            withheld=own_workspace(self._journal).withheld.to_json(),
            run_id=self._journal.parent.name,
            files=files,
            memory=memory.read_bytes() if memory else None,
            run=Mirror(self._journal).changes(),
            cap=self._spending.cap,
        )
