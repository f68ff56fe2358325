"""The plan strategy: write a plan, work through its steps, then verify the result."""

import re
from dataclasses import replace

from lilith.core.approval import Plan, decide
from lilith.core.guards import CallLog, Deny
from lilith.core.loop import Loop
from lilith.core.messages import ToolCall
from lilith.core.records import Outcome
from lilith.strategies.job import Job

PLAN_TOOL = "write_todos"
MAX_REPLANS = 2
MAKE = (
    "Plan before you act. You may read and search first, but nothing can be written or run yet. "
    "Then call write_todos with a few concrete steps, and you will be led through them."
)
INSIST = "Call write_todos with your plan now. No other tool will run."
REJECTED = "The user rejected the plan, saying: {}\nWrite a new plan with write_todos."
REMAKE = (
    "The plan failed. {}\nReflect on why, then call write_todos with a new plan for what is left."
)
STEP = (
    "Step {} of {}: {}\nDo this step alone, then say briefly what came of it. "
    "If it cannot be done, begin your reply with `STEP FAILED:` and the reason."
)
VERIFY = (
    "The steps are done:\n{}\nVerify the result against the question's exact wording, with tools "
    "if need be. If it is wrong or incomplete and you cannot mend it, begin your reply with "
    "`VERIFICATION FAILED:` and the reason. Otherwise reply with your final answer, in the form "
    "that was asked for."
)
CONCLUDE = "The steps are done:\n{}\nReply with your final answer, in the form that was asked for."
# Further down only capitals count, as an answer may well quote a log's "Step failed".
FAILED = re.compile(
    r"\A\W{0,5}(?i:(STEP|VERIFICATION) FAILED)\b|^\W{0,5}(STEP|VERIFICATION) FAILED\b", re.MULTILINE
)


async def plan(job: Job) -> Outcome:
    """Answer by a plan, and plan again if it fails, up to MAX_REPLANS times."""
    brief = "\n".join(filter(None, [MAKE, job.pitfalls]))
    turns = job.options.planning_turns
    failure = None
    for _ in range(MAX_REPLANS + 1):
        made = await _approved_plan(job, brief, turns)
        if isinstance(made, Outcome):  # the model wrote no plan
            dispatcher = job.loop.dispatcher
            dispatcher.guards = [
                _deny_writes,
                *dispatcher.guards,
            ]  # a check may yet ask for a retry
            if failure and made.status != "limit":
                return failure
            return made
        outcome = await _execute(job, made) or await _conclude(job, made)
        if outcome.status != "failed":
            break
        failure = outcome
        brief = REMAKE.format(outcome.error)
        turns = job.options.reflection_turns
    return outcome


async def _approved_plan(job: Job, brief: str, turns: int) -> Plan | Outcome:
    """Return a plan, approved by the user if they review plans, or the outcome if none came."""
    while True:
        made = await _write_plan(job.loop, brief, turns)
        if isinstance(made, Outcome):
            return made
        made = await job.loop.scope.next("plan").record("plan", made, asked=made.steps)
        if not job.options.review_plan:
            return made
        decision = await decide(job.loop.scope.next("approval"), made, job.approver)
        if decision.approved:
            return made
        brief = REJECTED.format(decision.reason)


async def _write_plan(loop: Loop, brief: str, turns: int) -> Plan | Outcome:
    """Have the model write a plan within so many turns. Return the outcome if it writes none."""
    log = loop.dispatcher.log
    first_call = len(log.calls)
    last_turn = log.turn + turns

    def written() -> list[ToolCall]:
        return [
            p.call for p in log.calls[first_call:] if p.call.name == PLAN_TOOL and p.fate == "ok"
        ]

    await loop.tell(brief)
    outcome = await loop.run(
        guards=[_deny_writes], until=lambda: bool(written()) or log.turn >= last_turn
    )
    if not written() and outcome.status != "limit":
        await loop.tell(INSIST)
        outcome = await loop.run(
            turns=1, guards=[_allow_only_planning], until=lambda: bool(written())
        )
    if calls := written():
        return Plan(tuple(map(str, calls[-1].arguments["todos"])))
    if outcome.status == "limit" and outcome.cause != "phase":
        return outcome
    if not outcome.reply:
        return _failed(outcome, "The agent wrote no plan within its planning budget.")
    return _unverified(outcome, "The agent answered without writing a plan.")


async def _execute(job: Job, plan: Plan) -> Outcome | None:
    """Work through the steps. Return None if all were done, and else the outcome that ends it."""
    for number, step in enumerate(plan.steps, 1):
        await job.loop.tell(STEP.format(number, len(plan.steps), step))
        outcome = await job.loop.run(turns=job.options.execution_turns, guards=[_deny_replanning])
        if outcome.cause == "phase":
            return _failed(outcome, f"Step {number} ran out of turns: {outcome.reply}")
        if outcome.status == "limit":
            return outcome
        if FAILED.search(outcome.reply):
            return _failed(outcome, f"Step {number} could not be done: {outcome.reply}")
    return None


async def _conclude(job: Job, plan: Plan) -> Outcome:
    """Ask for the final answer, which the model first verifies if it has turns for that."""
    turns = job.options.verification_turns
    await job.loop.tell((VERIFY if turns else CONCLUDE).format(plan))
    outcome = await job.loop.run(turns=turns, guards=[_deny_replanning])
    if FAILED.search(outcome.reply):
        return _failed(outcome, f"The result did not pass verification: {outcome.reply}")
    if outcome.cause != "phase":
        return outcome
    if not outcome.reply:
        return _failed(outcome, "The steps led to no answer.")
    if turns:
        return _unverified(outcome, "Verification ran out of turns.")
    return replace(outcome, status="answered", error=None, cause=None)


def _unverified(outcome: Outcome, why: str) -> Outcome:
    return replace(outcome, status="unverified", error=why, cause=None)


def _failed(outcome: Outcome, why: str) -> Outcome:
    return replace(outcome, status="failed", answer="", error=why[:1000], cause="strategy")


def _deny_writes(call: ToolCall, log: CallLog) -> Deny | None:
    """Deny any call that writes or runs something. This guard holds until there is a plan."""
    if log.effects.get(call.name) == "write":
        return Deny("Not run: nothing is written or run before the plan stands. Call write_todos.")
    return None


def _allow_only_planning(call: ToolCall, log: CallLog) -> Deny | None:
    """Deny every call but the one that writes the plan."""
    return None if call.name == PLAN_TOOL else Deny("Not run: the planning budget is spent.")


def _deny_replanning(call: ToolCall, log: CallLog) -> Deny | None:
    """Deny a new plan while the present one is being carried out."""
    if call.name == PLAN_TOOL:
        return Deny("The plan stands. If it cannot work, reply `STEP FAILED:` with the reason.")
    return None
