"""Running parsers in other processes, where a slow one stalls nothing and can be killed.

The processes are plain interpreters: `multiprocessing` and `anyio.to_process` would import the
user's `__main__` again, and so run an unguarded script twice.
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import anyio
import anyio.to_thread

from lilith.documents.document import Document, UnreadableError
from lilith.documents.worker_process import ParserError

TIMEOUT_SECONDS = 90.0
MAX_WORKERS = max(4, os.cpu_count() or 1)
START_SCRIPT = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from lilith.documents.worker_process import serve; serve()"
)

T = TypeVar("T")


class OvertimeError(ParserError):
    """The parser ran out of time, on a slow file or a busy machine."""


class _ParserProcess:
    """One child process, which runs one job at a time."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-c", START_SCRIPT, *map(os.path.abspath, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )

    def exchange(self, job: object) -> tuple[Any, UnreadableError | None]:
        """Send a job and wait for its result or the cause of its failure."""
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump(job, self.process.stdin)
            self.process.stdin.flush()
            return cast(tuple[Any, UnreadableError | None], pickle.load(self.process.stdout))
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise ParserError("its parser crashed or was killed") from error

    def stop(self) -> None:
        """Kill the process and wait for it to end."""
        self.process.kill()
        with contextlib.suppress(OSError), self.process:  # closes the pipes and waits
            pass


class _ParserPool:
    """The idle parser processes, and a limit on how many work at once.

    Every thread and event loop shares the pool, so it holds nothing that belongs to one loop.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all processes, as a forked child must: they belong to its parent."""
        self.slots = threading.BoundedSemaphore(MAX_WORKERS)
        self.idle: list[_ParserProcess] = []

    def take(self) -> _ParserProcess:
        """Return an idle process that is still alive, or else start one."""
        while True:
            try:
                worker = self.idle.pop()
            except IndexError:
                return _ParserProcess()
            if worker.process.poll() is None:
                return worker
            worker.stop()

    def close(self) -> None:
        """Stop the idle processes."""
        while self.idle:
            self.idle.pop().stop()


pool = _ParserPool()
atexit.register(pool.close)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=pool.reset)


async def run(function: Callable[..., T], *args: object, timeout: float | None = None) -> T:
    """Call a module-level function in a worker. Any failure there is an `UnreadableError`."""
    seconds = timeout or TIMEOUT_SECONDS
    while not pool.slots.acquire(blocking=False):
        await anyio.sleep(0.01)
    try:
        result, failure = await _exchange(pool.take(), (function, args, seconds), seconds)
    except TimeoutError:
        raise OvertimeError(f"reading it took over {seconds:g} seconds") from None
    except OSError as error:
        raise ParserError(f"its parser could not start: {error.strerror}") from error
    finally:
        pool.slots.release()
    if failure is not None:
        raise failure
    return cast(T, result)


async def _exchange(
    worker: _ParserProcess, job: object, seconds: float
) -> tuple[Any, UnreadableError | None]:
    """Run a job and put the process back in the pool. Kill it on a timeout or cancellation."""
    try:
        with anyio.fail_after(seconds):
            reply = await anyio.to_thread.run_sync(worker.exchange, job, abandon_on_cancel=True)
    except BaseException:
        worker.stop()
        raise
    pool.idle.append(worker)
    return reply


# Jobs to pass to `run`. They import late, so that only the worker loads their libraries.


def read_pages(data: bytes, pages: str) -> Document:
    """Return the text of some pages of a PDF, such as "1-3,7"."""
    from lilith.documents.pdf.reader import read_pdf

    return read_pdf(data, pages)


def render_pages(data: bytes, pages: str, most: int) -> dict[int, bytes]:
    """Return pictures of a PDF's pages by number. Raise UnreadableError for over `most`."""
    from lilith.documents.pdf.reader import page_numbers, render_page

    numbers = page_numbers(data, pages or "1")
    if len(numbers) > most:
        raise UnreadableError(f"at most {most} pages can be rendered at once")
    return {number: render_page(data, number) for number in numbers}


def extract(data: bytes, path: str) -> bytes:
    """Return the bytes of the file at `path` in an archive or a mail."""
    from lilith.documents import formats

    return formats.extract(data, path)
