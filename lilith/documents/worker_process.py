"""The main loop of a parser process: jobs come on standard input, results go to its output."""

import contextlib
import errno
import faulthandler
import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

from lilith.documents.document import UnreadableError, cause_of

MAX_MEMORY_BYTES = 4 * 2**30
GRACE_SECONDS = 2
SHORTAGES = (errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.EAGAIN)

# The function, its arguments, and its time limit in seconds.
WorkerCall = tuple[Callable[..., Any], tuple[Any, ...], float]


class ParserError(UnreadableError):
    """The parser failed, and the file may well be sound, so another try is worth making."""


def serve() -> None:
    """Run the parent's jobs one after another, until the parent ends."""
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a parser prints must not end up among the replies
    _limit_memory()
    jobs: queue.SimpleQueue[WorkerCall] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, jobs), daemon=True).start()
    while True:
        pickle.dump(_work(jobs.get()), replies)
        replies.flush()


def _listen(requests: BinaryIO, jobs: queue.SimpleQueue[WorkerCall]) -> None:
    """Queue incoming jobs, and end this process when the pipe closes, even in mid-job.

    The pipe closes however the parent ends, so no parser outlives it.
    """
    try:
        while True:
            jobs.put(pickle.load(requests))
    finally:
        os._exit(0)


def _work(job: WorkerCall) -> tuple[Any, UnreadableError | None]:
    """Run one job, and return either its result and None, or None and its error."""
    try:
        function, args, timeout = job
        # This watchdog needs neither the parent nor the interpreter's lock, which C code may hold.
        faulthandler.dump_traceback_later(timeout + GRACE_SECONDS, exit=True)
        return function(*args), None
    except Exception as error:
        return None, _failure(error)
    finally:
        faulthandler.cancel_dump_traceback_later()


def _failure(error: Exception) -> UnreadableError:
    """Return the error to report, which is a ParserError if the machine is behind it."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ImportError | MemoryError):
            return ParserError(cause_of(cause))
        if isinstance(cause, OSError) and cause.errno in SHORTAGES:
            return ParserError(f"its parser failed: {cause.strerror}")
        cause = cause.__cause__
    return error if isinstance(error, UnreadableError) else UnreadableError(cause_of(error))


def _limit_memory() -> None:
    if sys.platform == "linux":
        import resource

        with contextlib.suppress(ValueError):  # a lower limit is already in force
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
