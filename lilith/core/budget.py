"""How much a loop may spend. Calls and turns are its own; dollars and time are the run's."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

from lilith.core.calls import Send, gated
from lilith.core.guards import CallLog
from lilith.core.model import Model, Reply, Request
from lilith.core.reserve import Call, Reserve, prompt_tokens
from lilith.core.scope import Scope

MEMBERS_SHARE = 0.8  # of the cost cap. The rest pays for their reports and the lead's answer.
RAISED = "The user has set new limits, so work on. {} You have made {}."

Role = Literal["lead", "attempt", "member"]  # an attempt is a vote's; a member works for a lead


@dataclass
class RunSpending:
    """What the loops of one run must know of each other to keep to its cost cap."""

    reserve: Reserve = field(default_factory=Reserve)
    closing_call_made: bool = False

    async def reserving(self, model: Model, request: Request, send: Send) -> Reply:
        """Send a call, with what it may cost set aside while it is under way."""
        key, paid_usd = object(), None
        self.reserve.hold(key, Call(model.name, prompt_tokens(request)))
        try:
            reply = await send()
            paid_usd = reply.cost_usd or 0.0
            return reply
        finally:
            self.reserve.release(key, paid_usd)


@dataclass(frozen=True)
class Budget:
    max_tool_calls: int = 25
    warn_tool_calls: int = 15
    max_turns: int = 50
    max_cost: float | None = None
    max_time: float | None = None
    role: Role = "lead"
    spending: RunSpending = field(default_factory=RunSpending)

    def seconds_left(self, scope: Scope) -> float:
        if self.max_time is None:
            return float("inf")
        return self.max_time - scope.recorder.writer.elapsed

    def spent(self, scope: Scope, log: CallLog) -> str | None:
        """The limit that has been reached. It reads shared state, so ask only inside a step."""
        if log.used >= self.max_tool_calls:
            return f"the limit of {self.max_tool_calls} tool calls"
        if log.turn > self.max_turns:
            return f"the limit of {self.max_turns} turns"
        return self.shared_spent(scope)

    def shared_spent(self, scope: Scope) -> str | None:
        if self._cost_is_over(scope, MEMBERS_SHARE if self.role == "member" else 1):
            return f"the cost cap of ${self.max_cost:g}"
        if self.seconds_left(scope) <= 0:
            return f"the time cap of {self.max_time:g} s"
        return None

    def claim_last_call(self, scope: Scope) -> bool:
        """Past the cost cap a run makes one more call, for its answer: not one for each loop."""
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
        reserve, ledger = self.spending.reserve, scope.journal.ledger
        while reserve.might_spend(self.max_cost - ledger.known_usd) and not ledger.unpriced:
            await reserve.next_release()
        with gated(scope.journal.path, self.spending.reserving):
            yield

    def warning(self, log: CallLog) -> str | None:
        """Given in the one turn that follows the call which crossed the line."""
        if log.used_before(log.turn - 1) < self.warn_tool_calls <= log.used:
            return (
                f"Budget warning: you have used {log.used} of {self.max_tool_calls} tool calls. "
                "Spend the rest on what the answer still lacks, then answer."
            )
        return None

    def raised_reminder(self, scope: Scope, log: CallLog) -> Callable[[object], str | None]:
        """Tells the model, in its next turn, that a resume has changed its limits."""
        kinds = (getattr(record, "kind", "") for record in reversed(scope.journal.records))
        is_news = next((kind for kind in kinds if kind in ("extend", "model")), "") == "extend"

        def remind(history: object) -> str | None:
            nonlocal is_news
            was_news, is_news = is_news, False
            return RAISED.format(self, log.used) if was_news else None

        return remind

    def __str__(self) -> str:
        """For the model."""
        caps = [f"{self.max_tool_calls} tool calls in all (notes and todos are free)"]
        if self.max_time is not None:
            caps.append(f"{self.max_time:g} seconds")
        return f"Your budget for this question is {' and '.join(caps)}."

    def _cost_is_over(self, scope: Scope, share: float) -> bool:
        return self.max_cost is not None and scope.journal.ledger.known_usd >= share * self.max_cost
