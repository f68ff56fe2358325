"""The checks that cost nothing, and the choice of checks for a job."""

import json

from pydantic import ValidationError

from lilith.core.dispatch import ToolStep
from lilith.core.model import parse_json
from lilith.core.records import Outcome
from lilith.core.scope import Scope
from lilith.core.tool import problems
from lilith.strategies.audit_check import failures
from lilith.strategies.critic import criticise
from lilith.strategies.job import Job, Solver
from lilith.strategies.plan import FAILED
from lilith.strategies.review import CITED, SHORT, Check, Draft

# MERGED checks: The checks that cost nothing, and the choice of checks for a job.

MAX_LISTED = 20


def checks_for(job: Job) -> list[Check]:
    options = job.options
    offered = [
        (options.check_citations or options.strict, CITATIONS),
        (options.short_answer, Check(SHORT, 1, _short_form)),
        (options.short_answer, Check("shape", 1, _shape)),
        (job.output is not None, Check("output type", 2, _typed)),
        (options.mode == "plan", Check("plan", 0, _plan_given_up)),
        (options.critic, Check("critic", 2, criticise, costly=True)),
    ]
    return [check for wanted, check in offered if wanted]


async def _cited(scope: Scope, job: Job, draft: Draft) -> str | None:
    quotes, findings = failures(job, draft.citations, draft.audit)
    lines = [f'Quote [{c.number}] {c.source} "{c.quote[:200]}": {c.why}' for c in quotes]
    lines += [f'The {found.kind} "{found.text[:200]}": {found.why}' for found in findings]
    lines = list(dict.fromkeys(lines))
    if len(lines) > MAX_LISTED:
        lines[MAX_LISTED:] = [f"And {len(lines) - MAX_LISTED} more."]
    return (
        "\n  ".join(["Not everything was found in what this run read.", *lines]) if lines else None
    )


CITATIONS = Check(CITED, 1, _cited)


async def _short_form(scope: Scope, job: Job, draft: Draft) -> str | None:
    return None if draft.has_short_form else "The reply has no line `FINAL ANSWER: ...`."


async def _shape(scope: Scope, job: Job, draft: Draft) -> str | None:
    from lilith.short_answers.shape import shape_complaint

    if not draft.has_short_form:
        return None
    return shape_complaint(job.question, draft.answer, job.expected_shape)


async def _plan_given_up(scope: Scope, job: Job, draft: Draft) -> str | None:
    """In a retry, when the plan itself has ended."""
    return "The agent reports that its plan failed." if FAILED.search(draft.reply) else None


async def _typed(scope: Scope, job: Job, draft: Draft) -> str | None:
    assert job.output
    try:
        parse_json(job.output, draft.answer)
    except ValidationError as error:
        return f"The answer must be JSON that fits the schema: {problems(error)}."
    return None


# MERGED nudge: One reminder for a model that answers without a look at the files that it was given.

NUDGE = (
    "You answered without opening {}. You can read it: call a tool on it, such as read_file "
    "with a query, and then answer. If the part shown above was enough, answer again and quote it."
)
UNRUN_CODE = (
    "Nobody runs the code in your reply. Call the tool run_python with it as `code`, and answer "
    "from what it prints."
)


def nudge(solver: Solver) -> Solver:
    async def nudged(job: Job) -> Outcome:
        outcome, loop = await solver(job), job.loop
        if outcome.status != "answered" or not loop.dispatcher.specs:
            return outcome

        async def look() -> tuple[str, ...]:
            return _ignored(job, outcome.reply)

        if not (paths := await loop.scope.child("nudge").step("nudge", tuple[str, ...], look)):
            return outcome
        if "```python" in outcome.reply and "run_python" in loop.dispatcher.tools:
            await loop.tell(UNRUN_CODE)
        else:
            await loop.tell(NUDGE.format(json.dumps(paths, ensure_ascii=False)))
        return await loop.run()

    return nudged


def _ignored(job: Job, reply: str) -> tuple[str, ...]:
    """The attachments, if none of them was shown whole, cited, or met by any call."""
    from lilith.audit.source_lines import source_key, split_sources

    scope = job.loop.scope
    journal, prefix = scope.journal, f"{scope.key}/" if scope.key else ""
    cited = {source_key(quote.source) for quote in split_sources(reply)[1]}
    calls = [
        journal.value(step, ToolStep)
        for key, step in journal.steps.items()
        if step.kind == "tool" and key.startswith(f"{prefix}turn.")
    ]
    met = "\n".join(f"{c.call.arguments} {c.sources}" for c in calls if c.fate != "denied")
    names = [path for path in journal.header.files if path != journal.header.piped]
    if any(source_key(path) in cited or path.rpartition("/")[2] in met for path in names):
        return ()
    for opening in job.openings.values():
        texts, room = opening.source_texts(journal.blobs), opening.call.arguments["max_chars"]
        # An overview of a table is short too, but its file stands beside it with no text.
        if texts and all(text is not None and len(text) <= room for text in texts):
            return ()
    return tuple(job.openings)
