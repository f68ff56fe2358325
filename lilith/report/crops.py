"""The pictures of evidence: a run's kept crops and their whole pages, and those drawn later."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from lilith.core.concurrency import block_on
from lilith.core.errors import ToolError
from lilith.core.journal import Journal, redact
from lilith.core.messages import Image
from lilith.core.records import Citation, Crop, Finding, evidence_key
from lilith.documents.document import UnreadableError
from lilith.documents.evidence_crops import Evidence, by_page, crops_of_pages, read_figures


@dataclass(frozen=True)
class _CheckedCrops:
    """The part of a check step that holds the crops."""

    crops: tuple[Crop, ...] = ()


@dataclass(frozen=True)
class SourceFile:
    """The file that is or holds a source of a checked text or a table."""

    path: str  # as findings name it
    content: Path | bytes = field(repr=False)
    digest: str  # its SHA-256 when the text was checked


def crop_of(journal: Journal, evidence: Citation | Finding) -> Image | None:
    """Return the kept crop of a citation, a finding or a finding's term, if it has one.

    Figures of one table may share a crop, and then get equal bytes.
    """
    crop = _kept(journal, evidence)
    if not crop:
        return None
    data = journal.blobs.get(crop.blob)  # a journal that was copied alone has none
    return _image(data) if data else None


def whole_page(journal: Journal, evidence: Citation | Finding) -> Image | None:
    """Return the whole page with the crop's marks, if its file is unchanged. This blocks."""
    crop = _kept(journal, evidence)
    if not crop:
        return None
    try:
        data = journal.workspace.read(crop.file)
        if hashlib.sha256(data).hexdigest() != crop.digest:
            return None
        return block_on(_draw_page(crop, data))
    except (ToolError, UnreadableError, OSError):
        return None


async def draw_figures(
    audit: Sequence[Finding], files: Mapping[str, SourceFile], secrets: Sequence[str] = ()
) -> dict[str, Image]:
    """Draw the crops of a checked text's figures, and return them by `evidence_key`.

    `files` are by source. One that has changed since the check gives no crop.
    """
    pages = by_page((each.source, each) for each in read_figures(audit) if each.source in files)
    return await draw_pages(pages, files, secrets)


async def draw_pages(
    pages: Mapping[tuple[str, int], Sequence[Evidence]],
    files: Mapping[str, SourceFile],
    secrets: Sequence[str] = (),
) -> dict[str, Image]:
    """Draw the crops of evidence that `by_page` has grouped, and return them by `evidence_key`."""
    images: dict[str, Image] = {}

    def store(data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        images[digest] = _image(data)
        return digest

    crops = await crops_of_pages(
        pages, lambda name: _unchanged(files[name]), store, partial(redact, secrets=secrets)
    )
    return {key: images[crop.blob] for crop in crops for key in crop.evidence}


def _unchanged(file: SourceFile) -> tuple[str, bytes]:
    """Return a file's path and bytes, or raise a ToolError if it has changed."""
    data = file.content.read_bytes() if isinstance(file.content, Path) else file.content
    if hashlib.sha256(data).hexdigest() != file.digest:
        raise ToolError(f"{file.path} has changed since the check.")
    return file.path, data


def _image(data: bytes) -> Image:
    return Image(data, "image/png" if data.startswith(b"\x89PNG") else "image/jpeg")


def _kept(journal: Journal, evidence: Citation | Finding) -> Crop | None:
    """Return the record of the crop that marks a piece of evidence."""
    key = evidence_key(evidence)
    for step in reversed(list(journal.steps.values())):
        if step.kind == "check" and step.value.get("crops"):
            crops = journal.value(step, _CheckedCrops).crops
            return next((crop for crop in crops if key in crop.evidence), None)
    return None


async def _draw_page(crop: Crop, data: bytes) -> Image:
    from lilith.documents import worker
    from lilith.documents.crops import draw_page

    if crop.member:
        data = await worker.run(worker.extract, data, crop.member)
    return await worker.run(draw_page, data, crop.page, crop.turn, crop.marks)
