"""Asking a person about a plan. Silence never approves."""

from lilith.core.errors import HaltError
from lilith.core.journal import Journal
from lilith.strategies.job import Approver, Decision, Job, Plan


async def decide(job: Job, plan: Plan) -> Decision:
    scope = job.agent.scope.next("approval")

    async def ask() -> Decision:
        waiting = f"The plan waits for approval:\n{plan}"
        try:
            decision = await job.approver(scope.key, plan) if job.approver else None
        except TimeoutError:
            decision, waiting = None, f"No reply came in time. {waiting}"
        scope.event("resume")  # the wait does not count against the time cap
        if decision is None:
            raise HaltError(waiting, "approval")
        return decision

    return await scope.step("approval", Decision, ask, asked=plan.steps)


def waiting_requests(journal: Journal) -> set[str]:
    asked = {event.key for event in journal.events if event.cause == "approval"}
    return asked - journal.steps.keys()


def answer_waiting(journal: Journal, decision: Decision) -> Approver:
    """Gives the decision to the plans that a person has been shown, and to no later one."""
    waiting = waiting_requests(journal)

    async def approver(key: str, plan: Plan) -> Decision | None:
        return decision if key in waiting else None

    return approver
