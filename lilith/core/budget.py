"""How much an agent may spend. Calls and turns are its own; dollars and time are the run's."""

from dataclasses import dataclass

from lilith.core.guards import CallLog
from lilith.core.scope import Scope


@dataclass(frozen=True)
class Budget:
    max_tool_calls: int = 25
    warn_tool_calls: int = 15
    max_turns: int = 50
    max_cost: float | None = None
    max_time: float | None = None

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
        if self.max_cost is not None and scope.journal.ledger.known_usd >= self.max_cost:
            return f"the cost cap of ${self.max_cost:g}"
        if self.seconds_left(scope) <= 0:
            return f"the time cap of {self.max_time:g} s"
        return None

    def warning(self, log: CallLog) -> str | None:
        """Given in the one turn that follows the call which crossed the line."""
        before = sum(past.ran for past in log.calls if past.turn < log.turn - 1)
        if before < self.warn_tool_calls <= log.used:
            return (
                f"Budget warning: you have used {log.used} of {self.max_tool_calls} tool calls. "
                "Spend the rest on what the answer still lacks, then answer."
            )
        return None
