"""The one retry policy, and the pause that a rate limit puts on a whole endpoint."""

import random
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import anyio

from lilith.core.errors import ModelError
from lilith.core.model import Reply
from lilith.core.rate_limits import Gate, gate_of
from lilith.providers.failures import RateLimitError

if TYPE_CHECKING:
    from tenacity import RetryCallState

FIRST_WAIT_SECONDS = 1.0
MAX_WAIT_SECONDS = 60.0
MAX_QUEUED_SECONDS = 900  # a request can be too large ever to pass a limit that others do


class _Policy:
    """One call's failures so far."""

    def __init__(
        self, gate: Gate, retries: int, on_retry: Callable[[ModelError, float], None]
    ) -> None:
        self.gate, self.retries, self.on_retry = gate, retries, on_retry
        self.failures = 0
        self.replies_seen = gate.replies

    def retry(self, state: "RetryCallState") -> bool:
        error = state.outcome and state.outcome.exception()
        if not isinstance(error, ModelError) or error.cause != "outage":
            return False
        self.error = error
        # While other calls get through, a rate limit is a queue, and waiting in it is no failure.
        queued = isinstance(error, RateLimitError) and self.gate.replies > self.replies_seen
        if not queued or (state.seconds_since_start or 0) >= MAX_QUEUED_SECONDS:
            self.failures += 1
        self.replies_seen = self.gate.replies
        return self.failures <= self.retries

    def wait(self, _: "RetryCallState") -> float:
        if self.error.retry_after is not None:
            return self.error.retry_after + _jitter()
        doubled = FIRST_WAIT_SECONDS * 2.0 ** min(max(self.failures - 1, 0), 20)
        return min(doubled * random.uniform(0.5, 1.5), MAX_WAIT_SECONDS)

    def before_sleep(self, state: "RetryCallState") -> None:
        if isinstance(self.error, RateLimitError):
            self.gate.pause(self.error.retry_after or state.upcoming_sleep)
        self.on_retry(self.error, state.upcoming_sleep)


def _jitter() -> float:
    return random.uniform(0, FIRST_WAIT_SECONDS / 2)


async def with_retries(
    attempt: Callable[[], Awaitable[Reply]],
    endpoint: str,
    retries: int,
    on_retry: Callable[[ModelError, float], None],
) -> Reply:
    if not retries:
        return await attempt()
    gate = gate_of(endpoint)
    policy = _Policy(gate, retries, on_retry)
    failed: list[ModelError] = []

    async def in_turn() -> Reply:
        if failed:
            raise failed.pop()
        async with gate.turn():
            reply = await attempt()
        gate.replies += 1
        return reply

    try:
        return await in_turn()
    except ModelError as error:
        failed.append(error)  # most calls succeed, so the policy is set up only after a failure
    from tenacity import AsyncRetrying

    retrying = AsyncRetrying(
        sleep=anyio.sleep, retry=policy.retry, wait=policy.wait, before_sleep=policy.before_sleep
    )
    return await retrying(in_turn)
