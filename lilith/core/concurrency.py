"""Running things together, and sharing clients among the runs of one event loop."""

import asyncio
import contextvars
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Hashable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar, cast

import anyio
import anyio.lowlevel

# MERGED daemons: Threads that are reused, unlimited in number, and cannot keep the process alive.
#
# Those of anyio and concurrent.futures are joined at exit, where a hung tool would block for good.

IDLE_SECONDS = 10

Inbox = SimpleQueue[Callable[[], None]]
_idle: list[Inbox] = []
os.register_at_fork(after_in_child=_idle.clear)


def submit(job: Callable[[], None]) -> None:
    """Start a job, which must not raise."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = Inbox()
        Thread(target=_serve, args=[inbox], name="lilith", daemon=True).start()
    inbox.put(job)


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            inbox.get(timeout=IDLE_SECONDS)()
            _idle.append(inbox)
        except Empty:
            with suppress(ValueError):  # it was taken just now, so a job is on its way
                _idle.remove(inbox)
                return


# MERGED concurrency: Running things together, and sharing clients among the runs of one event loop.

T = TypeVar("T")


async def together(actions: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    """Results in the order given. The first error cancels the rest, and is raised as itself."""
    pending = list(actions)
    if len(pending) == 1:
        return [await pending[0]()]
    results: dict[int, T] = {}

    async def run(place: int) -> None:
        results[place] = await pending[place]()

    try:
        async with anyio.create_task_group() as group:
            for place in range(len(pending)):
                group.start_soon(run, place)
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    return [results[place] for place in range(len(pending))]


async def in_thread(function: Callable[[], T]) -> T:
    """Run blocking code. A cancelled caller goes on at once; a hung call holds up no other."""
    await anyio.lowlevel.checkpoint_if_cancelled()
    loop = asyncio.get_running_loop()
    done = loop.create_future()  # of a pair, as a future refuses StopIteration for its error

    def finish(value: T | None, error: BaseException | None) -> None:
        if not done.cancelled():
            done.set_result((value, error))

    def run() -> None:
        value = error = None
        try:
            value = function()
        except BaseException as raised:
            error = raised
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(finish, value, error)

    submit(partial(copy_context().run, run))
    value, error = await done
    if error is not None:
        raise error
    return cast(T, value)


class _Shelf:
    def __init__(self) -> None:
        self.items: dict[Hashable, Any] = {}
        self.stack = AsyncExitStack()
        self.lock = asyncio.Lock()
        self.keeper = self._keep(asyncio.get_running_loop())

    async def _keep(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
        # A loop closes its open generators as it ends: the only shutdown hook that asyncio has.
        try:
            yield
        finally:
            del _shelves[loop]
            await self.stack.aclose()


_shelves: dict[asyncio.AbstractEventLoop, _Shelf] = {}


async def per_loop(key: Hashable, make: Callable[[], AbstractAsyncContextManager[T]]) -> T:
    """The running loop's one client for `key`: entered on first use, left when the loop ends."""
    loop = asyncio.get_running_loop()
    if not (shelf := _shelves.get(loop)):
        shelf = _shelves[loop] = _Shelf()
        await anext(shelf.keeper)
    if key not in shelf.items:
        async with shelf.lock:
            if key not in shelf.items:
                shelf.items[key] = await shelf.stack.enter_async_context(make())
    return cast(T, shelf.items[key])


# MERGED blocking: Waiting for a coroutine from plain code, even where an event loop is running, as in Jupyter.


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    if not _loop_is_running():
        return asyncio.run(coroutine)
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine, context=contextvars.copy_context())
    begun, ended = threading.Event(), threading.Event()

    def run() -> None:
        begun.set()
        # Whatever the task raises stays in it, for the caller's thread.
        with suppress(BaseException), asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.get_loop().run_until_complete(task)
        ended.set()

    try:
        threading.Thread(target=run).start()
        ended.wait()
    except KeyboardInterrupt:
        with suppress(RuntimeError):  # the loop has just closed
            loop.call_soon_threadsafe(task.cancel)
        if begun.is_set():
            ended.wait()  # so that the journal says how the run ended
        raise
    return task.result()


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
