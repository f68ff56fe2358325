"""A persistent Python kernel, and running one cell in it within limits on time and output."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

import anyio
from anyio.abc import TaskGroup

from lilith.core.concurrency import in_thread
from lilith.core.errors import ServiceError, ToolError
from lilith.sandbox.backends import (
    BACKENDS,
    Confinement,
    Launch,
    UnavailableError,
    without_local_paths,
)
from lilith.sandbox.channel import (
    CellDone,
    CellOutput,
    KernelCall,
    KernelChannel,
    KernelReady,
    ProtocolError,
)

MAX_OUTPUT_BYTES = 16 << 20
MAX_CALLS = 1000
MAX_PARALLEL_CALLS = 8
GRACE_SECONDS = 1.5
TICK_SECONDS = 0.05

ToolHandler = Callable[[KernelCall], Awaitable[str]]

START_SECONDS = 60
AUTO_BACKENDS = ("native", "docker")
VARIABLES_LOST = "The kernel's variables are gone; its files remain."
CHOICES = (
    "Set LILITH_SANDBOX to native (Linux with Landlock and libseccomp, or macOS), to docker (Docker"
    " or podman, with the image built from Lilith's sandbox/ folder), or to process, which does"
    " not confine the code."
)


class _CellRun:
    """One cell's run: it collects the output, answers tool calls and enforces the limits.

    After `run`, `done` is None if the kernel can no longer be used.
    """

    def __init__(self, channel: KernelChannel, seconds: float, serve: ToolHandler) -> None:
        self.printed = CellOutput()
        self.done: CellDone | None = None
        self.stopped = ""  # why the host stopped the cell
        self._channel = channel
        self._seconds = seconds
        self._serve = serve
        self._calls = 0
        self._serving = 0  # calls that a tool is working on now
        self._slots = anyio.Semaphore(MAX_PARALLEL_CALLS)
        self._sending = anyio.Lock()

    async def run(self, code: str, expected: Sequence[str]) -> None:
        """Send the code, and wait until the cell ends or is given up on."""
        # Output and messages travel apart, so the kernel marks where the cell's output ends.
        marker = secrets.token_hex(16)
        collected = anyio.Event()

        async def collect() -> None:
            await self._channel.collect(self.printed, marker.encode())
            collected.set()

        try:
            async with anyio.create_task_group() as group:
                group.start_soon(collect)
                group.start_soon(self._watch, group.cancel_scope)
                self._channel.post(code=code, marker=marker, expected=expected)
                await self._channel.flush()
                done = await self._listen(group, marker)
                await collected.wait()
                self.done = done
                group.cancel_scope.cancel()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__

    async def _listen(self, group: TaskGroup, marker: str) -> CellDone | None:
        """Start a task for each tool call. Return the cell's last message, or None if lost."""
        try:
            message = await self._channel.receive()
            while isinstance(message, KernelCall):
                await self._slots.acquire()
                group.start_soon(self._answer, message)
                message = await self._channel.receive()
            if message is None:
                return None
            if isinstance(message, CellDone) and message.marker == marker:
                return message
            raise ProtocolError("a message out of turn")  # or each later cell would be one behind
        except ProtocolError as error:
            self.stopped = f"The cell sent {error} on the kernel's channel."
            self._channel.process.terminate()  # which ends the output
            return None

    async def _answer(self, call: KernelCall) -> None:
        """Call a tool, and send its text or its error to the kernel."""
        reply = {"error": "The cell ended before the tool answered."}
        try:
            reply = {"text": await self._call(call)}
        except ToolError as error:
            reply = {"error": str(error)}
        finally:
            # Also when cancelled, or a thread that outlasts the cell would wait for ever.
            self._channel.post(id=call.id, **reply)
        async with self._sending:
            await self._channel.flush()
        self._slots.release()

    async def _call(self, call: KernelCall) -> str:
        """Return a tool's text. Raise ToolError once the cell has made `MAX_CALLS` calls."""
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
            if not self._serving:  # waiting for a tool does not count
                spent += anyio.current_time() - before
        if spent >= self._seconds:
            self.stopped = (
                f"The cell timed out after {self._seconds:g} s. Do less at once, or raise timeout."
            )
        else:
            self.stopped = f"The cell was stopped for printing over {MAX_OUTPUT_BYTES >> 20} MB."
        self._channel.interrupt()
        await anyio.sleep(GRACE_SECONDS)
        scope.cancel()


@dataclass(frozen=True)
class CellResult:
    """What a cell printed, how it failed, and what it read."""

    printed: str
    failure: str  # empty if the cell ran to its end
    opened: Sequence[str] = ()  # the workspace files that it read, by its own account
    missing: Sequence[str] = ()  # the expected modules that are not there
    pictures: int = 0  # how many it showed, by its own account


class Kernel:
    """Runs one cell at a time, from any event loop.

    Its process starts on first use, and is replaced when it is lost.
    """

    def __init__(self, backend: str, setup: Confinement) -> None:
        self.backend = backend  # `auto` until one has started
        self.setup = setup
        self._channel: KernelChannel | None = None
        self._restart_unreported = False

    async def run(
        self, code: str, seconds: float, serve: ToolHandler, expected: Sequence[str] = ()
    ) -> CellResult:
        """Run a cell for at most `seconds`. Raise ServiceError if no kernel can be started.

        `serve` answers its tool calls. Modules in `expected` that are missing are reported.
        """
        try:
            channel = await self._running()
            if channel.launch.before_cell:
                await in_thread(channel.launch.before_cell)
            cell = _CellRun(channel, seconds, serve)
            await cell.run(code, expected)
        except BaseException:
            self._restart_unreported |= self._channel is not None
            self.close()
            raise
        if not cell.done:
            await in_thread(self.close)
        return self._outcome(cell)

    def _outcome(self, cell: _CellRun) -> CellResult:
        """Return a finished cell's result, saying whether the variables were kept."""
        printed = self._without_local_paths(str(cell.printed))
        if self._restart_unreported:
            printed = f"[The kernel was restarted before this cell, with no variables.]\n{printed}"
            self._restart_unreported = False
        done = cell.done
        if not done:
            return CellResult(printed, f"{cell.stopped} {VARIABLES_LOST}".strip())
        failure = self._without_local_paths(done.failure)
        if cell.stopped:
            failure = f"{failure.removesuffix('KeyboardInterrupt').rstrip()}\n".lstrip()
            failure += f"{cell.stopped} Variables are kept."
        return CellResult(printed, failure, done.opened, done.missing, done.pictures)

    def _without_local_paths(self, text: str) -> str:
        return without_local_paths(text, self.setup.workspace, self.setup.lent)

    def use(self, setup: Confinement) -> None:
        """Run later cells under `setup`, stopping the kernel if its own confinement falls short.

        A running kernel's confinement cannot be changed.
        """
        if not (self._channel and self.setup.covers(setup)):
            self._restart_unreported |= self._channel is not None
            self.close()
            self.setup = setup

    async def _running(self) -> KernelChannel:
        """Return the channel to a live kernel, starting one with the first backend that works."""
        if self._channel and self._channel.process.poll() is not None:
            self._restart_unreported = True
            self.close()
        if self._channel:
            return self._channel
        problems = []
        names = AUTO_BACKENDS if self.backend == "auto" else (self.backend,)
        for name in names:
            try:
                launch = await in_thread(partial(BACKENDS[name], self.setup))
                self._channel = await _start(launch)
            except (UnavailableError, OSError) as error:
                problems.append(f"{name}: {self._without_local_paths(str(error))}")
            else:
                self.backend = name
                return self._channel
        raise ServiceError(f"No sandbox can run Python here ({'; '.join(problems)}). {CHOICES}")

    def close(self) -> None:
        """Stop the kernel, if it is running. The next cell starts a new one."""
        channel, self._channel = self._channel, None
        if channel:
            channel.close()


async def _start(launch: Launch) -> KernelChannel:
    """Start a kernel and wait until it is ready. Raise UnavailableError if it never is."""
    channel = KernelChannel(launch)
    error_output = CellOutput()
    try:
        with anyio.move_on_after(START_SECONDS):
            if isinstance(await channel.receive(), KernelReady):
                return channel
            await channel.collect(error_output, marker=b"\0")
        raise UnavailableError(" ".join(str(error_output).split())[-400:] or "it did not start")
    except ProtocolError as error:
        channel.close()
        raise UnavailableError(f"it sent {error}") from error
    except BaseException:
        channel.close()
        raise
