"""Checking an answer, and sending it back to the model a bounded number of times."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from lilith.core.concurrency import in_thread
from lilith.core.errors import HaltError
from lilith.core.provenance import Provenance
from lilith.core.records import Citation, Crop, Finding, Outcome
from lilith.core.scope import Scope
from lilith.strategies.audit_check import audited, failures
from lilith.strategies.audit_crops import make_crops
from lilith.strategies.job import PERMANENT_CAUSES, Job, Solver

RETRY = (
    "Your answer did not pass its checks.\n{}\nYou may use tools again. Then reply anew, in full."
)
MEND_QUOTES = "Quote a sentence or row word for word, from something that you read."
MEND_BODY = (
    "Where a source gives another value, correct the figure or what you call it. Give a figure "
    "that you read the marker of a quote from its table or its sentence. For a figure that you "
    "worked out, add its working among the sources, one sum a line, from numbers that you read: "
    "`[=] 612 / 4,812 = 12.7%`. Leave out what you cannot support."
)
ASK_SHORT = "Your reply has no short answer. Reply with just the line `FINAL ANSWER: ...`."
MAY_GO_ON = " If you do not have the answer yet, go on: you may still call tools."
SHORT = "short answer"
CITED = "citation"
SHORT_ANSWER_FOLLOWS = "\n\n[Asked for a short answer:]\n"


@dataclass(frozen=True)
class Draft:
    """A reply as the checks see it: its answer, its checked quotes and its audit."""

    reply: str
    answer: str
    citations: tuple[Citation, ...] = ()
    audit: tuple[Finding, ...] = ()
    has_short_form: bool = False


@dataclass(frozen=True)
class Check:
    """A test of a draft. `complaint` returns what is wrong with it, or None."""

    name: str
    retries: int
    complaint: Callable[[Scope, Job, Draft], Awaitable[str | None]]
    costly: bool = False  # it calls a model, so it is skipped if another check asks a retry


@dataclass(frozen=True)
class CheckRound:
    """One round of checks, as journalled."""

    answer: str
    citations: tuple[Citation, ...] = ()
    complaints: dict[str, str] = field(default_factory=dict)
    retry: bool = False
    audit: tuple[Finding, ...] = ()
    only_form: bool = False  # of all the complaints, only that of the short answer has a retry left
    crops: tuple[Crop, ...] | None = None  # only the last round has any


def review(solver: Solver, checks: Sequence[Check]) -> Solver:
    """Wrap a solver so that its answer is checked, and retried while a failed check allows it.

    An answer that still fails is kept, with the status "unverified".
    """

    async def reviewed(job: Job) -> Outcome:
        outcome = await solver(job)
        spent: Counter[str] = Counter()
        while outcome.status != "failed":
            scope = job.loop.scope.next("check")
            run_checks = partial(_run_checks, scope, job, outcome, checks, spent)
            verdict = await scope.step("check", CheckRound, run_checks, asked=outcome.reply)
            if not verdict.retry:
                return _concluded(outcome, verdict)
            # A weak model that is told of several faults mends one, so the form is asked for alone.
            if not verdict.only_form:
                spent.update(verdict.complaints.keys() - {SHORT})
            calls = len(job.loop.dispatcher.log.calls)
            try:
                outcome = await _try_again(job, outcome, verdict)
            except HaltError as halt:
                if halt.cause not in PERMANENT_CAUSES:
                    raise
                kept = _concluded(outcome, verdict)
                return replace(kept, error=f"{kept.error} The retry failed: {halt}")
            went_on = len(job.loop.dispatcher.log.calls) > calls
            if verdict.only_form and not went_on:
                spent[SHORT] += 1
        return outcome

    return reviewed


async def _run_checks(
    scope: Scope, job: Job, outcome: Outcome, checks: Sequence[Check], spent: Counter[str]
) -> CheckRound:
    """Run the checks on a reply, and decide on a retry. `spent` counts each check's retries."""
    stopped = outcome.status == "limit"
    draft = await _read_draft(scope, job, outcome.reply, stopped)
    complaints: dict[str, str] = {}
    retried: list[str] = []
    for check in checks:
        if check.costly and (retried or stopped):
            continue
        if complaint := await check.complaint(scope, job, draft):
            complaints[check.name] = complaint
            if spent[check.name] < check.retries:
                retried.append(check.name)
    affordable = not stopped and not job.loop.budget.shared_spent(scope)
    retry = bool(retried) and affordable
    only_form = retried == [SHORT]
    verdict = CheckRound(draft.answer, draft.citations, complaints, retry, draft.audit, only_form)
    if retry:
        return verdict
    return replace(
        verdict, crops=await make_crops(scope, job, draft.citations, draft.audit) or None
    )


async def _read_draft(scope: Scope, job: Job, reply: str, stopped: bool) -> Draft:
    """Audit a reply and take its answer out of it. A run that has stopped asks no model."""
    from lilith.audit.answer import withhold_unmet_links
    from lilith.audit.source_lines import split_sources, split_working

    if job.options.columns:
        from lilith.cells.own_quotes import with_source_lines

        reply = with_source_lines(reply, job.columns, *scope.journal.header.files)
    text, quotes = split_sources(reply)
    if SHORT_ANSWER_FOLLOWS in reply:  # the reasoning is in the first part, unless work went on
        first, *later = (split_sources(part)[0] for part in reply.split(SHORT_ANSWER_FOLLOWS))
        text = later[-1] if "\n" in later[-1] else first
    working = split_working(reply)[1]
    citations, findings = await audited(scope, job, text, quotes, working, may_consult=not stopped)
    has_met = Provenance([*job.earlier, scope.journal]).has_met
    if citations or findings:
        withhold = partial(withhold_unmet_links, citations, findings, has_met)
        citations, findings = await in_thread(withhold)
    draft = Draft(reply, text or reply, citations, findings)
    if job.options.short_answer:
        from lilith.short_answers.extraction import short_answer, stated_count

        # Asked for the short form alone, a model may leave out the marker, or keep its sentence.
        last = reply.rpartition(SHORT_ANSWER_FOLLOWS)[2]
        short = short_answer(job.question, reply) or short_answer(job.question, last)
        if not short and SHORT_ANSWER_FOLLOWS in reply:
            short = stated_count(job.question, last)
        if short:
            unplaced = tuple(replace(finding, start=None) for finding in findings)
            return replace(draft, answer=short, audit=unplaced, has_short_form=True)
    return draft


async def _try_again(job: Job, before: Outcome, verdict: CheckRound) -> Outcome:
    """Tell the model what the checks found, and return the outcome of its next try."""
    only_form = verdict.only_form or verdict.complaints.keys() == {SHORT}  # as format 1 has it
    complaints = "\n".join(f"- {complaint}" for complaint in verdict.complaints.values())
    quotes, findings = failures(job, verdict.citations, verdict.audit)
    if CITED in verdict.complaints:
        if quotes:
            complaints += f"\n{MEND_QUOTES}"
        if findings:
            complaints += f"\n{MEND_BODY}"
    if any(quote.fault == "changed" for quote in quotes):  # so a second read is no duplicate
        log = job.loop.dispatcher.log
        log.visible_from = len(log.calls)
    ask_short = ASK_SHORT + MAY_GO_ON if job.loop.dispatcher.specs else ASK_SHORT
    await job.loop.tell(ask_short if only_form else RETRY.format(complaints))
    after = await job.loop.run()
    if only_form:  # the first reply keeps the reasoning and the sources
        after = replace(after, reply=before.reply + SHORT_ANSWER_FOLLOWS + after.reply)
    if before.status == "unverified" and after.status == "answered":
        return replace(after, status="unverified", error=before.error)
    return after


def _concluded(outcome: Outcome, verdict: CheckRound) -> Outcome:
    """Return the outcome with the checked answer, marked unverified if a check failed."""
    outcome = replace(
        outcome, answer=verdict.answer, citations=verdict.citations, audit=verdict.audit
    )
    if not verdict.complaints or outcome.status == "limit":
        return outcome
    reasons = [f"The {name} check failed: {why}" for name, why in verdict.complaints.items()]
    return replace(
        outcome, status="unverified", error=" ".join(filter(None, [outcome.error, *reasons]))
    )
