"""Running work concurrently: task groups, threads, and clients shared within an event loop.

Blocking code runs in daemon threads of Lilith's own, which are reused and unlimited in number.
Those of anyio and concurrent.futures are joined at exit, where a hung tool would block for good.
"""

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

IDLE_SECONDS = 10

_Inbox = SimpleQueue[Callable[[], None]]
_idle: list[_Inbox] = []
os.register_at_fork(after_in_child=_idle.clear)

T = TypeVar("T")


def _submit(job: Callable[[], None]) -> None:
    """Start a job in an idle thread, or in a new one. The job must not raise."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = _Inbox()
        Thread(target=_serve, args=[inbox], name="lilith", daemon=True).start()
    inbox.put(job)


def _serve(inbox: _Inbox) -> None:
    """Run the jobs that arrive in an inbox, until none has come for IDLE_SECONDS."""
    while True:
        try:
            inbox.get(timeout=IDLE_SECONDS)()
            _idle.append(inbox)
        except Empty:
            with suppress(ValueError):  # it was taken just now, so a job is on its way
                _idle.remove(inbox)
                return


async def together(actions: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    """Run the actions concurrently, and return their results in the order given.

    The first error cancels the rest, and is raised as itself, not in a group.
    """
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
    """Run blocking code in a thread, and return its result.

    A cancelled caller goes on at once, and a hung call holds up no other.
    """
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

    _submit(partial(copy_context().run, run))
    value, error = await done
    if error is not None:
        raise error
    return cast(T, value)


class _LoopClients:
    """The clients that one event loop has opened, which are closed when it ends."""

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
            del _clients_by_loop[loop]
            await self.stack.aclose()


_clients_by_loop: dict[asyncio.AbstractEventLoop, _LoopClients] = {}


async def per_loop(key: Hashable, make: Callable[[], AbstractAsyncContextManager[T]]) -> T:
    """Return the running event loop's one client for `key`.

    It is made and entered on first use, and closed when the loop ends.
    """
    loop = asyncio.get_running_loop()
    clients = _clients_by_loop.get(loop)
    if clients is None:
        clients = _clients_by_loop[loop] = _LoopClients()
        await anext(clients.keeper)
    if key not in clients.items:
        async with clients.lock:
            if key not in clients.items:
                clients.items[key] = await clients.stack.enter_async_context(make())
    return cast(T, clients.items[key])


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from synchronous code, and return its result.

    Where an event loop is already running, as in Jupyter, it runs in a thread with its own.
    """
    if not _loop_is_running():
        return asyncio.run(coroutine)
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine, context=contextvars.copy_context())
    begun = threading.Event()
    ended = threading.Event()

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
