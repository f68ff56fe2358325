"""Slow work that ends with its call."""

import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from lilith.core.concurrency import in_thread

T = TypeVar("T")


async def stoppable(function: Callable[[threading.Event], T]) -> T:
    """Run in a thread, which cannot be killed: the event tells it that nobody waits any more."""
    abandoned = threading.Event()
    try:
        return await in_thread(partial(function, abandoned))
    finally:
        abandoned.set()
