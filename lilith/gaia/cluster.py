"""Running a batch's questions on Dask workers, with no disk and no key in common."""

import asyncio
import concurrent.futures
import logging
import math
import os
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Client, LocalCluster

from lilith.api import attachments
from lilith.api.attachments import PathLike
from lilith.api.creation import own_workspace
from lilith.api.inputs import Question
from lilith.api.run import Run
from lilith.core.concurrency import in_thread
from lilith.core.errors import UsageError
from lilith.core.records import Outcome
from lilith.core.reserve import Call
from lilith.core.workspace import MAX_READ_BYTES
from lilith.gaia import worker
from lilith.gaia.attempt import Spending, StoppedError
from lilith.gaia.batch import Batch
from lilith.gaia.mirror import Mirror
from lilith.settings import Settings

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
        return str(await self._submit(worker.own_model_name, run))

    async def attempt(self, run: Run, question: Question, spending: Spending) -> Outcome:
        files = (file for _, file in attachments.gather(question.files))
        if any(isinstance(file, Path) and file.stat().st_size > MAX_READ_BYTES for file in files):
            size = f"over {MAX_READ_BYTES >> 20} MB"
            return Outcome("failed", error=f"The attachment is {size}. Run it without --cluster.")
        talk = _Conversation(self.client, run, question, spending)
        future = self._submit(partial(worker.work, talk.channel), run)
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
        async with worker.open_queue(self.channel, self._client) as reports:
            while True:
                sender, report = await reports.get()
                async with worker.open_queue(sender, self._client) as replies:
                    await replies.put(await self._reply(sender, report))
                if report and report["last"] and sender == self.worker:
                    return

    async def _reply(self, sender: str, report: worker.Report | None) -> object:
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

    def _parcel(self) -> worker.Parcel:
        files, memory = attachments.gather(self._question.files), self._run.lent_memory
        return worker.Parcel(
            question=self._question.text,
            public_files=self._question.public_files,
            withheld=own_workspace(self._journal).withheld.to_json(),
            run_id=self._journal.parent.name,
            files={name: f.read_bytes() if isinstance(f, Path) else f for name, f in files},
            memory=memory.read_bytes() if memory else None,
            run=Mirror(self._journal).changes(),
            cap=self._spending.cap,
        )
