"""Parsers run in other processes, where a slow one stalls nothing and can be killed.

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

# MERGED worker: Parsers run in other processes, where a slow one stalls nothing and can be killed.
#
# The processes are plain interpreters: `multiprocessing` and `anyio.to_process` would import the
# user's `__main__` again, and so run an unguarded script twice.

TIMEOUT_SECONDS = 90.0
MAX_WORKERS = max(4, os.cpu_count() or 1)
START = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from lilith.documents.worker_process import serve; serve()"
)

T = TypeVar("T")


class OvertimeError(ParserError):
    """The parser ran out of time, on a slow file or a busy machine."""


class Worker:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-c", START, *map(os.path.abspath, sys.path)],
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
        self.process.kill()
        with contextlib.suppress(OSError), self.process:  # closes the pipes and waits
            pass


class Pool:
    """Shared by every thread and event loop of the process, so it holds nothing of a loop's."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.places = threading.BoundedSemaphore(MAX_WORKERS)
        self.idle: list[Worker] = []

    def take(self) -> Worker:
        with contextlib.suppress(IndexError):
            while (worker := self.idle.pop()).process.poll() is not None:
                worker.stop()
            return worker
        return Worker()

    def close(self) -> None:
        while self.idle:
            self.idle.pop().stop()


pool = Pool()
atexit.register(pool.close)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=pool.reset)


async def run(function: Callable[..., T], *args: object, timeout: float | None = None) -> T:
    """Call a module-level function in a worker. Any failure there is an `UnreadableError`."""
    seconds = timeout or TIMEOUT_SECONDS
    while not pool.places.acquire(blocking=False):
        await anyio.sleep(0.01)
    try:
        result, failure = await _exchange(pool.take(), (function, args, seconds), seconds)
    except TimeoutError:
        raise OvertimeError(f"reading it took over {seconds:g} seconds") from None
    except OSError as error:
        raise ParserError(f"its parser could not start: {error.strerror}") from error
    finally:
        pool.places.release()
    if failure is not None:
        raise failure
    return cast(T, result)


async def _exchange(
    worker: Worker, job: object, seconds: float
) -> tuple[Any, UnreadableError | None]:
    try:
        with anyio.fail_after(seconds):
            reply = await anyio.to_thread.run_sync(worker.exchange, job, abandon_on_cancel=True)
    except BaseException:
        worker.stop()
        raise
    pool.idle.append(worker)
    return reply


# MERGED jobs: Work to hand to `worker.run`. Only the worker pays for importing the libraries behind it.


def read_pages(data: bytes, pages: str) -> Document:
    from lilith.documents.pdf.reader import read_pdf

    return read_pdf(data, pages)


def render_pages(data: bytes, pages: str, most: int) -> dict[int, bytes]:
    from lilith.documents.pdf.reader import page_numbers, render_page

    if len(numbers := page_numbers(data, pages or "1")) > most:
        raise UnreadableError(f"at most {most} pages can be rendered at once")
    return {number: render_page(data, number) for number in numbers}


def extract(data: bytes, path: str) -> bytes:
    from lilith.documents import archives

    return archives.extract(data, path)
