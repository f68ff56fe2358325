"""The team strategy: a lead hands sub-questions to concurrent agents with fresh contexts."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

from lilith.core import lending
from lilith.core.concurrency import together
from lilith.core.errors import HaltError, ToolError
from lilith.core.guards import CallLog
from lilith.core.messages import Message, ToolCall, delimit, notice
from lilith.core.model import ToolSpec
from lilith.core.records import Outcome
from lilith.core.scope import Scope
from lilith.core.tool import Context, Tool, make_tool
from lilith.strategies.checks import CITATIONS
from lilith.strategies.job import Job, react
from lilith.strategies.review import review

MAX_MEMBERS = 8  # for one question. Members cannot delegate, so the depth is one.
LEAD = (
    "You lead a team. Split the question into independent sub-questions and hand them out with "
    f"`delegate`, {MAX_MEMBERS} at most in all. Members see nothing but their sub-question and the "
    "workspace. Then weigh their findings and answer, citing the sources and quotes they give."
)
INSIST = "You have not used your team. Call `delegate` before you answer."
MEMBER = (
    "You are one member of a team, and the question above is your part. Reply with your findings, "
    "what you could not find, and your sources with exact quotes. Attached files: {}."
)
AS_OF = " Nothing that happened or was published after {} counts."


def delegate_specs() -> tuple[ToolSpec, ...]:
    """Return the `delegate` tool's spec, for the tool list that is fixed when a run starts.

    `team` supplies the tool itself.
    """
    return (_delegate_tool(None).spec,)


def _delegate_tool(job: Job | None) -> Tool:
    async def delegate(ctx: Context[Any], questions: list[str]) -> str:
        """Have team members research sub-questions at the same time. Make each self-contained."""
        assert job
        return await _delegate(job, ctx, questions)

    # Like notes, it runs in order and is never deduplicated.
    return replace(make_tool(delegate, "notes"), _is_nested=True)


async def team(job: Job) -> Outcome:
    """Answer as the lead of a team. The run fails if the lead, asked twice, delegates nothing."""
    lead = job.loop
    lead.dispatcher.tools["delegate"] = _delegate_tool(job)
    lead.dispatcher.guards = [_allow_rereads, *lead.dispatcher.guards]
    for brief in (LEAD, INSIST):
        await lead.tell(brief)
        outcome = await lead.run()
        if _member_count(lead.dispatcher.log) or outcome.status == "limit":
            return outcome
    error = "The team could not be formed: the lead handed out no sub-question."
    return replace(outcome, status="failed", answer="", error=error, cause="strategy")


def _allow_rereads(call: ToolCall, log: CallLog) -> None:
    """Let the lead repeat a read from before it delegated, as members may change the workspace."""
    places = [place for place, past in enumerate(log.calls) if past.call.name == "delegate"]
    log.visible_from = max([log.visible_from, *places])


def _member_count(log: CallLog) -> int:
    calls = [past.call for past in log.calls if past.call.name == "delegate" and past.fate == "ok"]
    return sum(len(call.arguments["questions"]) for call in calls)


async def _delegate(job: Job, ctx: Context[Any], questions: list[str]) -> str:
    """Run a member for each sub-question, all at once, and return their reports."""
    before = _member_count(ctx.log)
    if not questions or not all(map(str.strip, questions)):
        raise ToolError("Give sub-questions, none of them empty.")
    left = MAX_MEMBERS - before
    if len(questions) > left:
        raise ToolError(
            f"None was started: you gave {len(questions)} sub-questions, a team has at most "
            f"{MAX_MEMBERS} members in all, and {left} are left. Merge some, or do them yourself."
        )
    outcomes = await together(
        partial(_run_member, job, ctx.scope.next("member"), question) for question in questions
    )
    waiting = [str(outcome.error) for outcome in outcomes if outcome.cause == "approval"]
    if waiting:
        raise HaltError("\n\n".join(waiting), "approval")
    if not before and all(outcome.status == "failed" for outcome in outcomes):
        first = outcomes[0]
        raise HaltError(
            f"Every member of the team failed. {first.error}", first.cause or "strategy"
        )
    return "\n\n".join(map(_member_report, questions, outcomes))


async def _run_member(job: Job, scope: Scope, question: str) -> Outcome:
    """Answer one sub-question in a loop of its own. A halt becomes a failed outcome."""
    workspace = job.loop.dispatcher.workspace
    task = MEMBER.format(json.dumps(scope.journal.header.files[:50], ensure_ascii=False))
    if job.options.as_of:
        task += AS_OF.format(job.options.as_of)
    options = job.options.model_copy(update={"short_answer": False})
    async with job.spawn(scope, workspace, "member") as loop:
        loop.dispatcher.specs = [s for s in loop.dispatcher.specs if s.name != "delegate"]
        notes = filter(None, [task, lending.describe_folders(options.docs), str(loop.budget)])
        lines = [delimit("user_question", question), *map(notice, notes)]
        await loop.say(Message.user("\n".join(lines)))
        solver = review(react, [CITATIONS] if options.check_citations else [])
        try:
            return await solver(replace(job, question=question, loop=loop, options=options))
        except HaltError as halt:
            return Outcome("failed", error=str(halt), cause=halt.cause)


def _member_report(question: str, outcome: Outcome) -> str:
    caveat = f"\n({outcome.status}: {outcome.error})" if outcome.error else ""
    return f"## {question}\n{outcome.reply}{caveat}"
