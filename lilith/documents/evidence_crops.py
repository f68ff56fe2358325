"""Drawing the crops of evidence: the parts of PDFs and pictures that a text rests on."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import anyio

from lilith.core.concurrency import in_thread
from lilith.core.records import Citation, Crop, Finding, evidence_key

if TYPE_CHECKING:
    from lilith.documents.page_search import Wanted

MAX_CROPS = 24
MAX_PAGES = 40  # that are searched
MAX_SECONDS = 60.0
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".gif", ".webp", ".heic", ".bmp")

_YEAR = re.compile(r"(?:19|20)\d\d")

log = logging.getLogger(__name__)

Evidence = Citation | Finding

FileOf = Callable[[str], tuple[str, bytes]]
"""Gives the path and bytes of the file that is or holds a source, or raises. It may block."""


def read_figures(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yield the findings and terms that show a value as a source has it, but for years."""
    for finding in findings:
        if finding.terms:
            yield from read_figures(finding.terms)
        elif finding.value and not finding.code and not _YEAR.fullmatch(finding.text):
            yield finding


def by_page(named: Iterable[tuple[str, Evidence]]) -> dict[tuple[str, int], list[Evidence]]:
    """Group evidence by its source's name and its page. Leave out what is on no page."""
    pages: dict[tuple[str, int], list[Evidence]] = defaultdict(list)
    for name, evidence in named:
        if evidence.page or name.lower().endswith(PICTURE_SUFFIXES):
            pages[name, evidence.page or 1].append(evidence)
    return pages


async def crops_of_pages(
    pages: Mapping[tuple[str, int], Sequence[Evidence]],
    file_of: FileOf,
    store: Callable[[bytes], str],
    redact: Callable[[str], str],
    seconds: float = MAX_SECONDS,
) -> tuple[Crop, ...]:
    """Draw and store the crops of these pages. What cannot be drawn in time has none.

    `store` keeps a picture and gives its name. A crop whose words `redact` changes is dropped.
    """
    crops: list[Crop] = []
    with anyio.move_on_after(min(seconds, MAX_SECONDS)):
        for (name, page), evidence in list(pages.items())[:MAX_PAGES]:
            if len(crops) >= MAX_CROPS:
                break
            try:
                crops += await _crops_of_page(name, page, evidence, file_of, store, redact)
            except Exception as error:  # the text stands without its pictures
                log.info("No crop of %s: %s", name, error)
    return tuple(crops[:MAX_CROPS])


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
    name: str,
    page: int,
    evidence: Sequence[Evidence],
    file_of: FileOf,
    store: Callable[[bytes], str],
    redact: Callable[[str], str],
) -> list[Crop]:
    """Draw and store the crops of one page. Raise if its file cannot be read."""
    from lilith.documents import file_types, images, worker
    from lilith.documents.crops import draw_crops

    path, data = await in_thread(partial(file_of, name))
    digest = await in_thread(lambda: hashlib.sha256(data).hexdigest())
    if member := name.removeprefix(path).lstrip("/"):
        data = await worker.run(worker.extract, data, member)
    if file_types.binary_kind(data) != "pdf" and not images.is_image(data):
        return []
    is_recognised = any(isinstance(each, Citation) and each.recognised_by for each in evidence)
    wanted = [_wanted(each) for each in evidence]
    crops = []
    for drawn in await worker.run(draw_crops, data, page, wanted, is_recognised):
        if redact(drawn.text) != drawn.text:  # it shows one of the keys
            continue
        crops.append(
            Crop(
                evidence=tuple(dict.fromkeys(evidence_key(evidence[at]) for at in drawn.wanted)),
                blob=await in_thread(partial(store, drawn.image.data)),
                file=path,
                member=member,
                digest=digest,
                page=page,
                turn=drawn.turn,
                marks=drawn.marks,
            )
        )
    return crops
