"""Running a batch's questions on Dask workers, with no disk and no key in common."""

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
from lilith.batches.batch import Batch
from lilith.batches.folder import writing
from lilith.core.budget import Call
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

# MERGED mirror: Keeping a copy of a run's folder on another machine, by sending what has changed.


class Changes(TypedDict):
    offset: int  # in the journal, where `lines` belong
    lines: bytes
    files: dict[str, bytes | None]  # None for one that is gone


class Mirror:
    """Sandboxed code writes in this folder, so it is read and written as a Workspace."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._folder = Workspace(journal.parent)
        self._offset = 0
        self._sent: dict[str, tuple[int, int]] = {}

    def changes(self) -> Changes:
        """What is new since the last call. The journal is read first, as it names the files."""
        offset, lines = self._offset, b""
        with suppress(FileNotFoundError), self._journal.open("rb") as file:
            file.seek(offset)
            lines = file.read()
        lines = lines[: lines.rfind(b"\n") + 1]
        self._offset += len(lines)
        return Changes(offset=offset, lines=lines, files=self._changed_files() if lines else {})

    def apply(self, changes: Changes) -> None:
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
        for path in (path for path, stamp in stamps.items() if self._sent.get(path) != stamp):
            with suppress(ToolError):  # too large to travel, or just deleted
                files[path] = self._folder.read(path)
        self._sent = stamps
        return files

    def _stamps(self) -> dict[str, tuple[int, int]]:
        stats = self._folder.stats().items()
        # A name that is not valid text cannot be sent.
        return {p: (s.st_size, s.st_mtime_ns) for p, s in stats if p != NAME and p.isprintable()}


# MERGED worker: A question on a Dask worker, which reports to the batch's process as the journal grows.
#
# The two take turns. The worker says hello, and gets the attachments, the memory and the run so far.
# Then it sends a Report after each step, and gets None if it is to stop. Under a cost cap, a report
# also asks leave for each model call, and the reply says which may go. Dask calls `work` again if its
# worker is lost, so each such call has a name, and a queue for its replies.

REPORT_SECONDS = 1.0  # at the latest, so that a call to stop arrives soon
SILENCE_SECONDS = 60.0  # after which the batch's process is taken for dead, and spending ends


class Parcel(TypedDict):
    question: str
    public_files: bool
    withheld: str  # from the lent folders, as JSON
    run_id: str
    files: dict[str, bytes]
    memory: bytes | None
    run: Changes
    cap: float  # the whole batch's


class Report(TypedDict):
    run: Changes
    usd: float  # spent since the last report
    unpriced: str | None
    asked: dict[str, list[Any]]  # the fields of each Call that has begun to wait, by its key
    ended: dict[str, float | None]  # what was paid for each call that has ended, by its key
    last: bool


Exchange = Callable[[Report | None], Awaitable[Any]]


class _RemoteSpending(Spending):
    """One question's spending. The batch's process decides which of its calls may go."""

    def __init__(self, cap: float, news: asyncio.Event) -> None:
        super().__init__(cap)
        self.waiting: dict[str, asyncio.Future[bool]] = {}
        self._asked: dict[str, list[Any]] = {}
        self._ended: dict[str, float | None] = {}
        self._reported_usd = 0.0
        self._news = news

    async def admit(self, key: str, call: Call) -> bool:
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

    def report(self, changes: Changes, last: bool) -> Report:
        """Return a report of what has happened since the one before."""
        report = Report(
            run=changes,
            usd=self.usd - self._reported_usd,
            unpriced=self.unpriced,
            asked=self._asked,
            ended=self._ended,
            last=last,
        )
        self._reported_usd, self._asked, self._ended = self.usd, {}, {}
        return report

    def decide(self, verdicts: dict[str, bool]) -> None:
        """Tell waiting calls whether they may go."""
        for key, may_go in verdicts.items():
            if (waiting := self.waiting.get(key)) and not waiting.done():
                waiting.set_result(may_go)


@asynccontextmanager
async def open_queue(name: str, client: Client) -> AsyncIterator[Any]:
    queue: Any = await Queue(name, client)  # type: ignore[no-untyped-call]
    try:
        yield queue
    finally:
        for _ in range(2):  # making a queue and awaiting it each take a reference
            queue.close()


def own_model_name(run: Run, env_file: PathLike | None) -> str:
    try:
        return model_name(_with_own_keys(run, env_file))
    except UsageError as error:
        where = f"The worker {get_worker().address} uses the settings of its own environment."
        raise UsageError(f"{where} There: {error}") from None


async def work(channel: str, run: Run, env_file: PathLike | None) -> Outcome:
    name, client = f"{channel}/{secrets.token_hex(6)}", get_client()
    async with open_queue(channel, client) as reports, open_queue(name, client) as replies:

        async def exchange(report: Report | None) -> Any:
            await reports.put((name, report))
            return await replies.get(timeout=SILENCE_SECONDS)

        parcel: Parcel = await exchange(None)
        with tempfile.TemporaryDirectory(dir=get_worker().local_directory) as folder:
            run = _with_own_keys(run, env_file)
            if parcel["memory"]:
                (memory := Path(folder, "memory.sqlite")).write_bytes(parcel["memory"])
                run = replace(run, lent_memory=memory)
            return await _see_through(run, parcel, Path(folder, parcel["run_id"], NAME), exchange)


def _with_own_keys(run: Run, env_file: PathLike | None) -> Run:
    batch = {"options": run.settings.options, "max_retries": run.settings.max_retries}
    return replace(run, settings=load_settings(env_file).model_copy(update=batch))


async def _see_through(run: Run, parcel: Parcel, journal: Path, exchange: Exchange) -> Outcome:
    question = Question(
        parcel["question"], parcel["files"], public_files=parcel["public_files"], journal=journal
    )
    mirror, grown = Mirror(journal), asyncio.Event()
    spending = _RemoteSpending(parcel["cap"], grown)
    await in_thread(partial(mirror.apply, parcel["run"]))
    own_workspace(journal).withhold(Withheld.from_json(parcel["withheld"]))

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


# MERGED cluster: Running a batch's questions on Dask workers, with no disk and no key in common.

CONNECT_SECONDS = 10
PARTING_SECONDS = 5  # for a worker that is told to stop to send its last lines
VERDICT_SECONDS = 0.3  # for which a reply is put off while the worker's calls must wait


@asynccontextmanager
async def connect(batch: Batch, say: Callable[[str], None]) -> AsyncIterator["Cluster"]:
    async with _client(batch.cluster) as client:
        if not await client.nthreads():
            say(f"The cluster at {batch.cluster} has no worker yet. Waiting for one.")
        yield Cluster(client, None)


@asynccontextmanager
async def start(batch: Batch, scratch: Path, env_file: PathLike | None) -> AsyncIterator["Cluster"]:
    """Workers on this machine."""
    workers = min(batch.concurrency, os.cpu_count() or 1)
    local: Any = LocalCluster(  # type: ignore[no-untyped-call]
        n_workers=workers,
        threads_per_worker=math.ceil(batch.concurrency / workers),  # a slot for one question each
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
    client: Any
    env_file: PathLike | None

    async def model_name(self, run: Run) -> str:
        """Which model is the default depends on the keys, and only the workers have those."""
        return str(await self._submit(own_model_name, run))

    async def attempt(self, run: Run, question: Question, spending: Spending) -> Outcome:
        files = (file for _, file in attachments.gather(question.files))
        if any(isinstance(file, Path) and file.stat().st_size > MAX_READ_BYTES for file in files):
            size = f"over {MAX_READ_BYTES >> 20} MB"
            return Outcome("failed", error=f"The attachment is {size}. Run it without --cluster.")
        talk = _Conversation(self.client, run, question, spending)
        future = self._submit(partial(work, talk.channel), run)
        listening = asyncio.create_task(talk.listen())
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
            talk.stopping = True
            if talk.worker and not (listening.done() or ending.done()):
                await asyncio.wait([ending], timeout=PARTING_SECONDS)
            listening.cancel()
            ending.cancel()
            talk.release_all()
            await asyncio.gather(listening, ending, return_exceptions=True)
            future.release()

    def _submit(self, function: Callable[..., Any], run: Run) -> Any:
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


class _Conversation:
    """This side of the exchange that `worker` describes."""

    def __init__(self, client: Any, run: Run, question: Question, spending: Spending) -> None:
        self.channel = f"lilith-{secrets.token_hex(8)}"
        self.worker: str | None = None  # the last to say hello: any other has been given up
        self.stopping = False
        assert question.journal, "a batch says where each journal goes"
        self._client, self._run, self._spending = client, run, spending
        self._question, self._journal = question, question.journal
        self._waiting: dict[str, asyncio.Task[bool]] = {}  # calls whose verdict is not sent yet
        self._calls: set[str] = set()  # the keys of those, and of the calls under way

    async def listen(self) -> None:
        async with open_queue(self.channel, self._client) as reports:
            while True:
                sender, report = await reports.get()
                async with open_queue(sender, self._client) as replies:
                    await replies.put(await self._reply(sender, report))
                if report and report["last"] and sender == self.worker:
                    return

    async def _reply(self, sender: str, report: Report | None) -> object:
        if report is None:
            self.worker = sender
            self.release_all()
            return await in_thread(self._parcel)
        self._spending.usd += report["usd"]
        self._spending.unpriced = report["unpriced"] or self._spending.unpriced
        if sender != self.worker:
            return None
        for key, fields in report["asked"].items():
            self._calls.add(key)
            self._waiting[key] = asyncio.create_task(self._spending.admit(key, Call(*fields)))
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

    def _parcel(self) -> Parcel:
        files, memory = attachments.gather(self._question.files), self._run.lent_memory
        return Parcel(
            question=self._question.text,
            public_files=self._question.public_files,
            withheld=own_workspace(self._journal).withheld.to_json(),
            run_id=self._journal.parent.name,
            files={name: f.read_bytes() if isinstance(f, Path) else f for name, f in files},
            memory=memory.read_bytes() if memory else None,
            run=Mirror(self._journal).changes(),
            cap=self._spending.cap,
        )
