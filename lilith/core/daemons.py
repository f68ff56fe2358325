"""Threads that are reused, unlimited in number, and cannot keep the process alive.

Those of anyio and concurrent.futures are joined at exit, where a hung tool would block for good.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread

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
