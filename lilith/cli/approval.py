"""What a person's reply to a plan means."""

from lilith.strategies.job import Decision

QUESTION = "Approve? y, n to stop, or say what to change: "


def decision_in(reply: str) -> Decision | None:
    """None leaves the plan waiting."""
    word = reply.strip().lower().rstrip(".!")
    if word in ("", "n", "no", "exit", "quit"):
        return None
    return Decision(True) if word in ("y", "yes", "approve") else Decision(False, reply.strip())
