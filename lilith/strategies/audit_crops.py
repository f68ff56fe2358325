"""Making the crops of an answer's evidence: which files and pages a run may show."""

import re
from collections.abc import Sequence
from functools import partial

from lilith.core.errors import ToolError
from lilith.core.file_versions import holding_file
from lilith.core.records import Citation, Crop, Finding
from lilith.core.scope import Scope
from lilith.core.urls import is_web
from lilith.documents.evidence_crops import Evidence, by_page, crops_of_pages, read_figures
from lilith.strategies.job import Job

MIN_SECONDS = 5.0  # which a run at its time cap still gets

_PAGE_IN_PLACE = re.compile(r"(?:^|, )pages? \d.*")


async def make_crops(
    scope: Scope, job: Job, citations: Sequence[Citation], findings: Sequence[Finding]
) -> tuple[Crop, ...]:
    """Draw and store the crops of a final answer. What cannot be drawn in time has none.

    Call it inside a check step, so that a replay needs none of the files.
    """
    if not (citations or findings) or not _may_crop(job):
        return ()
    return await crops_of_pages(
        _by_page(job, citations, findings),
        partial(_received_file, job),
        scope.journal.blobs.put,
        scope.recorder.writer.redact,
        max(MIN_SECONDS, job.loop.budget.seconds_left(scope)),
    )


def _may_crop(job: Job) -> bool:
    """Return whether the answer is shown with its evidence, and no filter hides any of a page."""
    if job.options.short_answer or job.loop.scope.key:  # a batch's, a vote's or a sub-agent's
        return False
    if job.options.columns:  # a table's are drawn only for a file that shows them
        return False
    runs = [*job.earlier, job.loop.scope.journal]
    was_filtered = any("filters" in run.header.given for run in runs)
    return not (was_filtered or job.loop.dispatcher.filters or job.options.withhold_leaks)


def _by_page(
    job: Job, citations: Sequence[Citation], findings: Sequence[Finding]
) -> dict[tuple[str, int], list[Evidence]]:
    """Return the evidence that may be on a page, by its file and that page."""
    read, from_outside = _names_read(job)
    named: list[tuple[str, Evidence]] = []
    for citation in citations:
        if citation.verdict != "failed":
            named.append((_cited_file(citation, read), citation))
    named += [(finding.source, finding) for finding in read_figures(findings)]
    return by_page((name, each) for name, each in named if name and name not in from_outside)


def _names_read(job: Job) -> tuple[list[str], set[str]]:
    """Return the names of what the thread read, and those that a user's or an MCP tool gave."""
    read: list[str] = []
    from_outside: set[str] = set()
    for run in [*job.earlier, job.loop.scope.journal]:
        read += run.header.files
        for step in list(run.steps.values()):
            if step.kind != "tool":
                continue
            if step.value.get("private"):
                from_outside.update(step.value.get("sources", ()))
            else:
                read += step.value.get("sources", ())
    return read, from_outside


def _cited_file(citation: Citation, read: Sequence[str]) -> str:
    """Return the path of the file that a citation means, or "" if it may mean several."""
    from lilith.audit.evidence import matching_names

    # A place opens with the file's whole name where the model gave a shorter one.
    in_place = _PAGE_IN_PLACE.sub("", citation.place)
    if in_place and matching_names(citation.source, [in_place]):
        return in_place
    names = matching_names(citation.source, read) or [citation.source]
    return names[0] if len(names) == 1 else ""


def _received_file(job: Job, name: str) -> tuple[str, bytes]:
    """Return the path and bytes of the file that is or holds a source.

    Raises ToolError if the model or its code wrote it.
    """
    if is_web(name):
        return name, job.fetched(name)
    workspace = job.loop.dispatcher.workspace
    path = holding_file(workspace, name)
    if not workspace.is_received(path):
        raise ToolError(f"{path} is no source.")
    return path, workspace.read(path)
