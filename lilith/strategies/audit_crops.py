"""Making the crops of an answer's evidence: the parts of PDFs and pictures that it rests on."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import anyio

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.file_versions import holding_file
from lilith.core.records import Citation, Crop, Finding, evidence_key
from lilith.core.scope import Scope
from lilith.core.urls import is_web
from lilith.core.workspace import Workspace
from lilith.strategies.job import Job

if TYPE_CHECKING:
    from lilith.documents.page_search import Wanted

MAX_CROPS = 24
MAX_PAGES = 40  # that are searched
MAX_SECONDS = 60.0
MIN_SECONDS = 5.0  # which a run at its time cap still gets
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".gif", ".webp", ".heic", ".bmp")

_PAGE_IN_PLACE = re.compile(r"(?:^|, )pages? \d.*")
_YEAR = re.compile(r"(?:19|20)\d\d")

log = logging.getLogger(__name__)

Evidence = Citation | Finding


async def make_crops(
    scope: Scope, job: Job, citations: Sequence[Citation], findings: Sequence[Finding]
) -> tuple[Crop, ...]:
    """Draw and store the crops of a final answer. What cannot be drawn in time has none.

    Call it inside a check step, so that a replay needs none of the files.
    """
    if not (citations or findings) or not _may_crop(job):
        return ()
    crops: list[Crop] = []
    pages = list(_by_page(job, citations, findings).items())
    seconds = min(MAX_SECONDS, max(MIN_SECONDS, job.loop.budget.seconds_left(scope)))
    with anyio.move_on_after(seconds):
        for (name, page), evidence in pages[:MAX_PAGES]:
            if len(crops) >= MAX_CROPS:
                break
            try:
                crops += await _crops_of_page(scope, job, name, page, evidence)
            except Exception as error:  # the answer stands without its pictures
                log.info("No crop of %s: %s", name, error)
    return tuple(crops[:MAX_CROPS])


def _may_crop(job: Job) -> bool:
    """Return whether the answer is shown with its evidence, and no filter hides any of a page."""
    if job.options.short_answer or job.loop.scope.key:  # a batch's, a vote's or a sub-agent's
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
    named += [(finding.source, finding) for finding in _read_figures(findings)]
    pages: dict[tuple[str, int], list[Evidence]] = defaultdict(list)
    for name, evidence in named:
        if not name or name in from_outside:
            continue
        if evidence.page or name.lower().endswith(PICTURE_SUFFIXES):
            pages[name, evidence.page or 1].append(evidence)
    return pages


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


def _read_figures(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yield the findings and terms that show a value as a source has it, but for years."""
    for finding in findings:
        if finding.terms:
            yield from _read_figures(finding.terms)
        elif finding.value and not finding.code and not _YEAR.fullmatch(finding.text):
            yield finding


def _wanted(evidence: Evidence) -> "Wanted":
    """Return what is to be found on the page. A passage's last line is the row or sentence."""
    from lilith.documents.page_search import Wanted

    *headings, row = evidence.passage.split("\n")
    if isinstance(evidence, Citation):
        if " | " not in evidence.passage:  # it is no table
            headings = []
        return Wanted(evidence.quote, headings=tuple(headings))
    labels = tuple(evidence.label.split(" · "))
    return Wanted(row, evidence.value, tuple(headings), labels, evidence.verdict == "failed")


async def _crops_of_page(
    scope: Scope, job: Job, name: str, page: int, evidence: Sequence[Evidence]
) -> list[Crop]:
    """Draw and store the crops of one page. Raise if its file cannot be read."""
    from lilith.documents import file_types, images, worker
    from lilith.documents.crops import draw_crops

    workspace = job.loop.dispatcher.workspace
    if is_web(name):
        path, data = name, job.fetched(name)
    else:
        path, data = await in_thread(partial(_received_file, workspace, name))
    digest = await in_thread(lambda: hashlib.sha256(data).hexdigest())
    if member := name.removeprefix(path).lstrip("/"):
        data = await worker.run(worker.extract, data, member)
    if file_types.binary_kind(data) != "pdf" and not images.is_image(data):
        return []
    is_recognised = any(isinstance(each, Citation) and each.recognised_by for each in evidence)
    wanted = [_wanted(each) for each in evidence]
    crops = []
    for drawn in await worker.run(draw_crops, data, page, wanted, is_recognised):
        if scope.recorder.writer.redact(drawn.text) != drawn.text:  # it shows one of the keys
            continue
        crops.append(
            Crop(
                evidence=tuple(dict.fromkeys(evidence_key(evidence[at]) for at in drawn.wanted)),
                blob=await in_thread(partial(scope.journal.blobs.put, drawn.image.data)),
                file=path,
                member=member,
                digest=digest,
                page=page,
                turn=drawn.turn,
                marks=drawn.marks,
            )
        )
    return crops


def _received_file(workspace: Workspace, name: str) -> tuple[str, bytes]:
    """Return the path and bytes of the file that is or holds a source.

    Raises ToolError if the model or its code wrote it.
    """
    path = holding_file(workspace, name)
    if not workspace.is_received(path):
        raise ToolError(f"{path} is no source.")
    return path, workspace.read(path)
