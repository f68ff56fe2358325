"""Auditing a reply, and deciding which of the findings fail it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from lilith.core.concurrency import in_thread
from lilith.core.evidence import Citation, Finding
from lilith.core.scope import Scope
from lilith.strategies.claims import judge_claims
from lilith.strategies.job import Job

if TYPE_CHECKING:
    from lilith.answers.citations import Quote


async def audited(
    scope: Scope, job: Job, answer: str, quotes: Sequence["Quote"], *, may_consult: bool
) -> tuple[tuple[Citation, ...], tuple[Finding, ...]]:
    """For the action of a check step, so that a replay needs none of the files that it reads."""
    from lilith.answers.audit.answer import audit
    from lilith.strategies.gathering import gather
    from lilith.strategies.own_writing import without_own_writing

    prose = "" if job.output else answer  # typed output is data, and has no sentences
    evidence = await gather(job, [quote.source for quote in quotes])
    evidence = await without_own_writing(job, evidence)
    found = await in_thread(partial(audit, prose, quotes, evidence))
    findings = found.findings
    if job.options.system_prompt is not None and not quotes and not job.options.strict:
        # Nothing asked this agent for sources, so it is not held to them.
        findings = tuple(
            replace(f, verdict="untraced") if f.verdict != "ok" else f for f in findings
        )
    if job.options.strict and may_consult and not any(failures(job, found.citations, findings)):
        findings += tuple(await judge_claims(scope, job, found.claims))
    return found.citations, findings


def failures(
    job: Job, citations: Sequence[Citation], findings: Sequence[Finding]
) -> tuple[list[Citation], list[Finding]]:
    """What sends an answer back.

    A short answer is not put at risk for the prose above it, and a run of journal format 1 keeps
    the rule under which it began: only a quote that is not there fails them.
    """
    strict = job.options.strict
    if not strict and (job.options.short_answer or job.loop.scope.journal.header.format == 1):
        return [citation for citation in citations if citation.fault in ("unread", "missing")], []
    failing = ("failed", "untraced") if strict else ("failed",)
    return (
        [citation for citation in citations if not citation.verified],
        [finding for finding in findings if finding.verdict in failing],
    )
