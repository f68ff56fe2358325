"""A persistent Python kernel, started on first use and replaced when it is lost."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

import anyio
from anyio.abc import TaskGroup

from lilith.core.concurrency import in_thread
from lilith.core.errors import ServiceError, ToolError
from lilith.sandbox.backends import BACKENDS, Confinement, Launch, UnavailableError, unlocated
from lilith.sandbox.channel import Call, Done, Link, Printed, ProtocolError, Ready

# MERGED cell: Seeing one cell through: its output, its calls to tools, and its limits.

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


# MERGED kernel: A persistent Python kernel, started on first use and replaced when it is lost.

START_SECONDS = 60
AUTO = ("native", "docker")
GONE = "The kernel's variables are gone; its files remain."
CHOICES = (
    "Set LILITH_SANDBOX to native (Linux with Landlock and libseccomp, or macOS), to docker (Docker"
    " or podman, with the image built from Lilith's sandbox/ folder), or to process, which does"
    " not confine the code."
)


@dataclass(frozen=True)
class CellResult:
    printed: str
    failure: str  # empty if the cell ran to its end
    opened: Sequence[str] = ()  # the workspace files that it read, by its own account
    missing: Sequence[str] = ()  # the expected modules that are not there


class Kernel:
    """Runs one cell at a time, from any event loop."""

    def __init__(self, backend: str, setup: Confinement) -> None:
        self.backend = backend  # `auto` until one has started
        self.setup = setup
        self._link: Link | None = None
        self._lost_unseen = False

    async def run(
        self, code: str, seconds: float, serve: Serve, expected: Sequence[str] = ()
    ) -> CellResult:
        """Raises ServiceError if no kernel can be started."""
        try:
            link = await self._running()
            if link.launch.before_cell:
                await in_thread(link.launch.before_cell)
            cell = Cell(link, seconds, serve)
            await cell.run(code, expected)
        except BaseException:
            self._lost_unseen |= self._link is not None
            self.close()
            raise
        if not cell.done:
            await in_thread(self.close)
        return self._outcome(cell)

    def _outcome(self, cell: Cell) -> CellResult:
        printed = self._unlocated(str(cell.printed))
        if self._lost_unseen:
            printed = f"[The kernel was restarted before this cell, with no variables.]\n{printed}"
            self._lost_unseen = False
        if not (done := cell.done):
            return CellResult(printed, f"{cell.stopped} {GONE}".strip())
        failure = self._unlocated(done.failure)
        if cell.stopped:
            failure = f"{failure.removesuffix('KeyboardInterrupt').rstrip()}\n".lstrip()
            failure += f"{cell.stopped} Variables are kept."
        return CellResult(printed, failure, done.opened, done.missing)

    def _unlocated(self, text: str) -> str:
        return unlocated(text, self.setup.workspace, self.setup.lent)

    def use(self, setup: Confinement) -> None:
        """A running kernel's confinement cannot change, so any other needs a new kernel."""
        if not (self._link and self.setup.covers(setup)):
            self._lost_unseen |= self._link is not None
            self.close()
            self.setup = setup

    async def _running(self) -> Link:
        if self._link and self._link.process.poll() is not None:
            self._lost_unseen = True
            self.close()
        if self._link:
            return self._link
        problems = []
        for name in AUTO if self.backend == "auto" else (self.backend,):
            try:
                self._link = await _start(await in_thread(partial(BACKENDS[name], self.setup)))
            except (UnavailableError, OSError) as error:
                problems.append(f"{name}: {self._unlocated(str(error))}")
            else:
                self.backend = name
                return self._link
        raise ServiceError(f"No sandbox can run Python here ({'; '.join(problems)}). {CHOICES}")

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()


async def _start(launch: Launch) -> Link:
    link, complaint = Link(launch), Printed()
    try:
        with anyio.move_on_after(START_SECONDS):
            if isinstance(await link.receive(), Ready):
                return link
            await link.collect(complaint, marker=b"\0")
        raise UnavailableError(" ".join(str(complaint).split())[-400:] or "it did not start")
    except ProtocolError as error:
        link.close()
        raise UnavailableError(f"it sent {error}") from error
    except BaseException:
        link.close()
        raise
