"""The checks that an answer must pass, and the reminder to open the attached files."""

import json
from dataclasses import replace

from pydantic import ValidationError

from lilith.core.model import parse_json
from lilith.core.records import Finding, Outcome
from lilith.core.scope import Scope
from lilith.core.tool import validation_problems
from lilith.core.tool_dispatch import ToolStep
from lilith.strategies.audit_check import failures
from lilith.strategies.critic import criticise
from lilith.strategies.job import Job, Solver
from lilith.strategies.plan import FAILED
from lilith.strategies.review import CITED, SHORT, Check, Draft

MAX_LISTED = 20

NUDGE = (
    "You answered without opening {}. You can read it: call a tool on it, such as read_file "
    "with a query, and then answer. If the part shown above was enough, answer again and quote it."
)
MEND_CELLS = "Give a line for every column again, with its marker, and then the source lines."
UNRUN_CODE = (
    "Nobody runs the code in your reply. Call the tool run_python with it as `code`, and answer "
    "from what it prints."
)


def checks_for(job: Job) -> list[Check]:
    """Return the checks that the job's options ask for, in the order in which they run."""
    options = job.options
    # A right short answer is not put at risk, nor paid for twice, for the sake of its quote.
    retries = 0 if options.short_answer and not options.strict else 1
    citations = replace(CITATIONS, retries=retries)
    if options.columns:
        citations = Check("cell", 1, _cell_complaint)
    offered = [
        (options.check_citations or options.strict, citations),
        (options.short_answer, Check(SHORT, 1, _short_answer_complaint)),
        (options.short_answer, Check("shape", 1, _shape_complaint)),
        (job.output is not None, Check("output type", 2, _output_type_complaint)),
        (options.mode == "plan", Check("plan", 0, _plan_complaint)),
        (options.critic, Check("critic", 2, criticise, costly=True)),
    ]
    return [check for wanted, check in offered if wanted]


async def _citation_complaint(scope: Scope, job: Job, draft: Draft) -> str | None:
    """List the quotes and figures that were not found in what the run read, if any."""
    quotes, findings = failures(job, draft.citations, draft.audit)
    lines = [f'Quote [{c.number}] {c.source} "{c.quote[:200]}": {c.why}' for c in quotes]
    lines += [f'The {found.kind} "{found.text[:200]}": {found.why}' for found in findings]
    lines = list(dict.fromkeys(lines))
    if len(lines) > MAX_LISTED:
        lines[MAX_LISTED:] = [f"And {len(lines) - MAX_LISTED} more."]
    if not lines:
        return None
    return "\n  ".join(["Not everything was found in what this run read.", *lines])


CITATIONS = Check(CITED, 1, _citation_complaint)


async def _cell_complaint(scope: Scope, job: Job, draft: Draft) -> str | None:
    """List the cells of a table's row that have no tick, if the model can mend them."""
    from lilith.cells.verdicts import can_be_mended

    cells = [finding for finding in draft.audit if finding.kind == "claim"]
    lines = [_cell_advice(cell) for cell in cells if can_be_mended(cell)]
    return "\n- ".join([*lines, MEND_CELLS]) if lines else None


def _cell_advice(cell: Finding) -> str:
    """Say what is wrong with a cell, and name its value: a weak model else takes that back."""
    from lilith.cells.entries import plain_text

    if cell.start is None:
        return f"You gave no line for {cell.label}."
    value = plain_text(cell.text)
    if not cell.passage:
        return f'You gave "{value}" for {cell.label}. {cell.why}'
    return (
        f'For {cell.label}, the document has: "{cell.passage}" '
        f"If this bears out {value}, keep {value} and quote these words."
    )


async def _short_answer_complaint(scope: Scope, job: Job, draft: Draft) -> str | None:
    return None if draft.has_short_form else "The reply has no line `FINAL ANSWER: ...`."


async def _shape_complaint(scope: Scope, job: Job, draft: Draft) -> str | None:
    """Complain if the short answer is not of the kind that the question asks for."""
    from lilith.short_answers.shape import shape_complaint

    if not draft.has_short_form:
        return None
    return shape_complaint(job.question, draft.answer, job.expected_shape)


async def _plan_complaint(scope: Scope, job: Job, draft: Draft) -> str | None:
    """Complain if the reply says that the plan failed, as a retry after the plan's end may."""
    return "The agent reports that its plan failed." if FAILED.search(draft.reply) else None


async def _output_type_complaint(scope: Scope, job: Job, draft: Draft) -> str | None:
    """Complain if the answer is not JSON of the caller's output type."""
    assert job.output
    try:
        parse_json(job.output, draft.answer)
    except ValidationError as error:
        return f"The answer must be JSON that fits the schema: {validation_problems(error)}."
    return None


def nudge(solver: Solver) -> Solver:
    """Wrap a solver so that a model that answers without opening its files is reminded once."""

    async def nudged(job: Job) -> Outcome:
        outcome = await solver(job)
        loop = job.loop
        if outcome.status != "answered" or not loop.dispatcher.specs:
            return outcome

        async def look() -> tuple[str, ...]:
            return _unread_attachments(job, outcome.reply)

        paths = await loop.scope.child("nudge").step("nudge", tuple[str, ...], look)
        if not paths:
            return outcome
        if "```python" in outcome.reply and "run_python" in loop.dispatcher.tools:
            await loop.tell(UNRUN_CODE)
        else:
            await loop.tell(NUDGE.format(json.dumps(paths, ensure_ascii=False)))
        return await loop.run()

    return nudged


def _unread_attachments(job: Job, reply: str) -> tuple[str, ...]:
    """Return the attachments, unless one of them was shown whole, cited or used in a call."""
    from lilith.audit.source_lines import source_key, split_sources

    scope = job.loop.scope
    journal = scope.journal
    prefix = f"{scope.key}/" if scope.key else ""
    cited = {source_key(quote.source) for quote in split_sources(reply)[1]}
    calls = []
    for key, step in journal.steps.items():
        if step.kind == "tool" and key.startswith(f"{prefix}turn."):
            calls.append(journal.value(step, ToolStep))
    met = "\n".join(f"{c.call.arguments} {c.sources}" for c in calls if c.fate != "denied")
    names = [path for path in journal.header.files if path != journal.header.piped]
    if any(source_key(path) in cited or path.rpartition("/")[2] in met for path in names):
        return ()
    for opening in job.openings.values():
        texts = opening.source_texts(journal.blobs)
        room = opening.call.arguments["max_chars"]
        # An overview of a table is short too, but its file stands beside it with no text.
        if texts and all(text is not None and len(text) <= room for text in texts):
            return ()
    return tuple(job.openings)
