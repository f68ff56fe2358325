"""The pictures of a run's evidence: the crops that it kept, and the whole pages behind them."""

import hashlib
from dataclasses import dataclass

from lilith.core.concurrency import block_on
from lilith.core.errors import ToolError
from lilith.core.journal import Journal
from lilith.core.messages import Image
from lilith.core.records import Citation, Crop, Finding, evidence_key
from lilith.documents.document import UnreadableError


@dataclass(frozen=True)
class _CheckedCrops:
    """The part of a check step that holds the crops."""

    crops: tuple[Crop, ...] = ()


def crop_of(journal: Journal, evidence: Citation | Finding) -> Image | None:
    """Return the kept crop of a citation, a finding or a finding's term, if it has one.

    Figures of one table may share a crop, and then get equal bytes.
    """
    crop = _kept(journal, evidence)
    if not crop:
        return None
    data = journal.blobs.get(crop.blob)  # a journal that was copied alone has none
    is_png = data.startswith(b"\x89PNG")
    return Image(data, "image/png" if is_png else "image/jpeg") if data else None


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
