"""A persistent Python kernel, started on first use and replaced when it is lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import anyio

from lilith.core.concurrency import in_thread
from lilith.core.errors import ServiceError
from lilith.sandbox.backends import BACKENDS, Confinement, Launch, UnavailableError
from lilith.sandbox.cell import Cell, Serve
from lilith.sandbox.libraries import unlocated
from lilith.sandbox.link import Link, Printed
from lilith.sandbox.protocol import ProtocolError, Ready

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
