"""Seeing one cell through: its output, its calls to tools, and its limits."""

import secrets
from collections.abc import Awaitable, Callable, Sequence

import anyio
from anyio.abc import TaskGroup

from lilith.core.errors import ToolError
from lilith.sandbox.link import Link, Printed
from lilith.sandbox.protocol import Call, Done, ProtocolError

MAX_OUTPUT_BYTES = 16 << 20
MAX_CALLS = 1000
MAX_PARALLEL_CALLS = 8
GRACE_SECONDS = 1.5
TICK_SECONDS = 0.05

Serve = Callable[[Call], Awaitable[str]]


class Cell:
    """After `run`, `done` is None if the kernel is of no more use."""

    def __init__(self, link: Link, seconds: float, serve: Serve) -> None:
        self.printed = Printed()
        self.done: Done | None = None
        self.stopped = ""  # why the host stopped the cell
        self._link, self._seconds, self._serve = link, seconds, serve
        self._calls = self._serving = 0
        self._slots, self._sending = anyio.Semaphore(MAX_PARALLEL_CALLS), anyio.Lock()

    async def run(self, code: str, expected: Sequence[str]) -> None:
        # Output and messages travel apart, so the kernel marks where the cell's output ends.
        marker, collected = secrets.token_hex(16), anyio.Event()

        async def collect() -> None:
            await self._link.collect(self.printed, marker.encode())
            collected.set()

        try:
            async with anyio.create_task_group() as group:
                group.start_soon(collect)
                group.start_soon(self._watch, group.cancel_scope)
                self._link.post(code=code, marker=marker, expected=expected)
                await self._link.flush()
                done = await self._listen(group, marker)
                await collected.wait()
                self.done = done
                group.cancel_scope.cancel()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__

    async def _listen(self, group: TaskGroup, marker: str) -> Done | None:
        try:
            while isinstance(message := await self._link.receive(), Call):
                await self._slots.acquire()
                group.start_soon(self._answer, message)
            if message is None or (isinstance(message, Done) and message.marker == marker):
                return message
            raise ProtocolError("a message out of turn")  # or each later cell would be one behind
        except ProtocolError as error:
            self.stopped = f"The cell sent {error} on the kernel's channel."
            self._link.process.terminate()  # which ends the output
            return None

    async def _answer(self, call: Call) -> None:
        reply = {"error": "The cell ended before the tool answered."}
        try:
            reply = {"text": await self._call(call)}
        except ToolError as error:
            reply = {"error": str(error)}
        finally:
            # Also when cancelled, or a thread that outlasts the cell would wait for ever.
            self._link.post(id=call.id, **reply)
        async with self._sending:
            await self._link.flush()
        self._slots.release()

    async def _call(self, call: Call) -> str:
        self._calls += 1
        if self._calls > MAX_CALLS:
            raise ToolError(f"One cell may make {MAX_CALLS} tool calls. Go on in another.")
        self._serving += 1
        try:
            return await self._serve(call)
        finally:
            self._serving -= 1

    async def _watch(self, scope: anyio.CancelScope) -> None:
        """Interrupt a cell that passes a limit, and give up on it if that does not help."""
        spent = 0.0
        while spent < self._seconds and self.printed.size <= MAX_OUTPUT_BYTES:
            before = anyio.current_time()
            await anyio.sleep(TICK_SECONDS)
            spent += 0 if self._serving else anyio.current_time() - before
        self.stopped = (
            f"The cell timed out after {self._seconds:g} s. Do less at once, or raise timeout."
            if spent >= self._seconds
            else f"The cell was stopped for printing over {MAX_OUTPUT_BYTES >> 20} MB."
        )
        self._link.interrupt()
        await anyio.sleep(GRACE_SECONDS)
        scope.cancel()
