"""The limits on a loop: its own tool calls and turns, and the whole run's dollars and time.

Dollars are set aside for model calls under way, so that parallel calls keep to the cost cap.
"""

import math
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import anyio

from lilith.core.guards import CallLog
from lilith.core.history_compaction import CHARS_PER_TOKEN, size
from lilith.core.model import Model, Reply, Request
from lilith.core.model_calls import Send, gated
from lilith.core.scope import Scope

MARGIN = 2  # a call may cost this many times what the calls before it suggest

MEMBERS_SHARE = 0.8  # of the cost cap. The rest pays for their reports and the lead's answer.
RAISED = "The user has set new limits, so work on. {} You have made {}."


class CallEstimate(NamedTuple):
    """What is known of a call's cost before it is made. The defaults are for an unknown price."""

    model: str
    prompt_tokens: int
    likely_usd: float = 0.0  # at the list price, with a long reply
    most_usd: float = math.inf  # at the list price, with the longest reply


def prompt_tokens(request: Request) -> int:
    """Return a rough count of the tokens that a request sends."""
    tools = sum(len(spec.description) + len(str(spec.parameters)) for spec in request.tools)
    characters = len(request.system) + tools + sum(map(size, request.messages))
    return characters // CHARS_PER_TOKEN + 1


class Reserve:
    """The calls under way, and what they may cost."""

    def __init__(self) -> None:
        self._held: dict[Hashable, tuple[CallEstimate, float]] = {}
        self._dearest: dict[str, tuple[float, int]] = {}  # dollars and prompt tokens, by model
        self._released: anyio.Event | None = None

    @property
    def usd(self) -> float:
        """Return what is set aside. A call's share grows if a dearer call ends in the meantime."""
        return sum(max(usd, self._estimate(call)) for call, usd in self._held.values())

    def hold(self, key: Hashable, call: CallEstimate) -> None:
        """Set aside what a call may cost, until `release` gets the same key."""
        self._held[key] = call, self._estimate(call)

    def release(self, key: Hashable, paid_usd: float | None = None) -> None:
        """Free what is held for a call, if anything. `paid_usd` is None if no reply came."""
        if key not in self._held:
            return
        call, _ = self._held.pop(key)
        if paid_usd is not None:
            paid = paid_usd, call.prompt_tokens
            self._dearest[call.model] = max(paid, self._dearest.get(call.model, paid))
        if self._released:
            self._released.set()
            self._released = None

    def might_spend(self, left_usd: float) -> bool:
        """Return whether the calls under way might use up what is left of a cap."""
        return bool(self._held) and self.usd >= left_usd

    async def next_release(self) -> None:
        """Wait until one of the calls under way has ended."""
        self._released = self._released or anyio.Event()
        await self._released.wait()

    def _estimate(self, call: CallEstimate) -> float:
        """Return the cost of the model's dearest call, scaled up for a longer prompt."""
        if call.model not in self._dearest:
            return call.most_usd
        usd, tokens = self._dearest[call.model]
        return max(call.likely_usd, MARGIN * usd * max(1, call.prompt_tokens / tokens))


Role = Literal["lead", "attempt", "member"]  # an attempt is a vote's; a member works for a lead


@dataclass
class RunSpending:
    """What the loops of one run must know of each other to keep to its cost cap."""

    reserve: Reserve = field(default_factory=Reserve)
    closing_call_made: bool = False

    async def reserving(self, model: Model, request: Request, send: Send) -> Reply:
        """Send a call, with what it may cost set aside while it is under way."""
        key = object()
        paid_usd = None
        self.reserve.hold(key, CallEstimate(model.name, prompt_tokens(request)))
        try:
            reply = await send()
            paid_usd = reply.cost_usd or 0.0
            return reply
        finally:
            self.reserve.release(key, paid_usd)


@dataclass(frozen=True)
class Budget:
    """The limits that one loop works under, and the checks against them."""

    max_tool_calls: int = 25
    warn_tool_calls: int = 15
    max_turns: int = 50
    max_cost: float | None = None
    max_time: float | None = None
    role: Role = "lead"
    spending: RunSpending = field(default_factory=RunSpending)

    def seconds_left(self, scope: Scope) -> float:
        """Return the time left under the time cap, which is infinite if there is none."""
        if self.max_time is None:
            return float("inf")
        return self.max_time - scope.recorder.writer.elapsed

    def spent(self, scope: Scope, log: CallLog) -> str | None:
        """Return the limit that has been reached, in words, or None.

        This reads state that other loops change, so call it only inside a step.
        """
        if log.used >= self.max_tool_calls:
            return f"the limit of {self.max_tool_calls} tool calls"
        if log.turn > self.max_turns:
            return f"the limit of {self.max_turns} turns"
        return self.shared_spent(scope)

    def shared_spent(self, scope: Scope) -> str | None:
        """Return the run's cost or time cap, in words, if it has been reached."""
        if self._cost_is_over(scope, MEMBERS_SHARE if self.role == "member" else 1):
            return f"the cost cap of ${self.max_cost:g}"
        if self.seconds_left(scope) <= 0:
            return f"the time cap of {self.max_time:g} s"
        return None

    def claim_last_call(self, scope: Scope) -> bool:
        """Return whether this loop may make a last model call, and note that it does.

        Past the cost cap a run makes one more call for its answer, not one for each loop.
        """
        if self.role == "lead" or not self._cost_is_over(scope, 1):
            return True
        if self.role == "member" or self.spending.closing_call_made:
            return False
        self.spending.closing_call_made = True
        return True

    @asynccontextmanager
    async def calling(self, scope: Scope) -> AsyncIterator[None]:
        """Begin a model step once the calls under way cannot spend the rest of the cost cap."""
        if self.max_cost is None:
            yield
            return
        reserve = self.spending.reserve
        ledger = scope.journal.ledger
        while reserve.might_spend(self.max_cost - ledger.known_usd) and not ledger.unpriced:
            await reserve.next_release()
        with gated(scope.journal.path, self.spending.reserving):
            yield

    def warning(self, log: CallLog) -> str | None:
        """Return a warning that tool calls are running out, in the one turn after the threshold."""
        if log.used_before(log.turn - 1) < self.warn_tool_calls <= log.used:
            return (
                f"Budget warning: you have used {log.used} of {self.max_tool_calls} tool calls. "
                "Spend the rest on what the answer still lacks, then answer."
            )
        return None

    def raised_reminder(self, scope: Scope, log: CallLog) -> Callable[[object], str | None]:
        """Return a reminder that tells the model, once, that a resume has changed its limits."""
        kinds = (getattr(record, "kind", "") for record in reversed(scope.journal.records))
        is_news = next((kind for kind in kinds if kind in ("extend", "model")), "") == "extend"

        def remind(history: object) -> str | None:
            nonlocal is_news
            if not is_news:
                return None
            is_news = False
            return RAISED.format(self, log.used)

        return remind

    def __str__(self) -> str:
        """Describe the budget to the model."""
        caps = [f"{self.max_tool_calls} tool calls in all (notes and todos are free)"]
        if self.max_time is not None:
            caps.append(f"{self.max_time:g} seconds")
        return f"Your budget for this question is {' and '.join(caps)}."

    def _cost_is_over(self, scope: Scope, share: float) -> bool:
        return self.max_cost is not None and scope.journal.ledger.known_usd >= share * self.max_cost
