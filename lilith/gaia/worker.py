"""A question on a Dask worker, which reports to the batch's process as the journal grows.

The two take turns. The worker says hello, and gets the attachments, the memory and the run so far.
Then it sends a Report after each step, and gets None if it is to stop. Under a cost cap, a report
also asks leave for each model call, and the reply says which may go. Dask calls `work` again if its
worker is lost, so each such call has a name, and a queue for its replies.
"""

import asyncio
import secrets
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from distributed import Client, Queue, get_client, get_worker

from lilith.api.attachments import PathLike
from lilith.api.creation import own_workspace
from lilith.api.inputs import Question
from lilith.api.run import Run
from lilith.core.concurrency import in_thread
from lilith.core.errors import UsageError
from lilith.core.journal import NAME
from lilith.core.omissions import Withheld
from lilith.core.records import Outcome, Progress, Record
from lilith.core.reserve import Call
from lilith.gaia.attempt import Spending, attempt, model_name
from lilith.gaia.mirror import Changes, Mirror
from lilith.settings import load_settings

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
