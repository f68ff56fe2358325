"""Keeping to a service's rate across all the runs, threads and event loops of the process."""

import math
import re
import threading
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from time import monotonic

from anyio import sleep

POLL_SECONDS = 0.02  # asyncio's own locks cannot be shared between loops


class RateLimiter:
    """Paces the requests to one service, letting them through in the order in which they came."""

    def __init__(self) -> None:
        self.stated_interval = 0.0  # what the service's last reply asked for
        self.replies = 0  # counted by callers that need to know whether others get through
        self._lock = threading.Lock()
        self._queue: deque[object] = deque()
        self._active = 0
        self._last_start = self._paused_until = float("-inf")

    def pause(self, seconds: float) -> None:
        """Hold back all requests for at least this long."""
        with self._lock:
            self._paused_until = max(self._paused_until, monotonic() + seconds)

    def pause_left(self) -> float:
        """Return the seconds until the pause ends, or zero."""
        return max(self._paused_until - monotonic(), 0)

    @asynccontextmanager
    async def turn(self, interval: float = 0, concurrency: float = math.inf) -> AsyncIterator[None]:
        """Wait until a request may start, and count it as active during the block.

        It waits for any pause, for a free place, and `interval` seconds from the last start.
        """
        ticket = object()
        with self._lock:
            self._queue.append(ticket)
        try:
            while wait := self._enter(ticket, interval, concurrency):
                await sleep(wait)
        finally:
            with self._lock:
                self._queue.remove(ticket)
        try:
            yield
        finally:
            with self._lock:
                self._active -= 1

    def _enter(self, ticket: object, interval: float, concurrency: float) -> float:
        """Let the ticket in and return zero, or return how long to wait before asking again."""
        with self._lock:
            now = monotonic()
            due = max(self._last_start + max(interval, self.stated_interval), self._paused_until)
            if now < due or self._queue[0] is not ticket or self._active >= concurrency:
                return max(due - now, POLL_SECONDS)
            self._active += 1
            self._last_start = now
            return 0


gates: dict[str, RateLimiter] = {}  # by service or endpoint; a rate binds the process, not a run


def rate_limiter_of(name: str) -> RateLimiter:
    """Return the process's one rate limiter for a service or endpoint."""
    return gates.setdefault(name, RateLimiter())


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that a reply's Retry-After headers ask a client to wait, or None."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        value = headers.get(name, "").strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]*)?", value):
            return float(value) * unit
    from email.utils import parsedate_to_datetime

    with suppress(ValueError, OverflowError):
        due = parsedate_to_datetime(headers.get("retry-after", ""))
        return max((due.replace(tzinfo=due.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
    return None
