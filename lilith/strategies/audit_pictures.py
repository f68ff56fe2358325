"""Finding in the journals what a model saw in pictures, which is no text of a source."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lilith.audit.evidence import Sighting, matching_names
from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.file_versions import holding_file
from lilith.core.journal import Journal
from lilith.core.messages import undelimit
from lilith.core.provenance import CODE_TOOL, VISION_TOOL
from lilith.core.tool_dispatch import ToolStep
from lilith.core.urls import is_web
from lilith.core.workspace import Workspace
from lilith.documents.document import UnreadableError
from lilith.documents.file_types import binary_kind
from lilith.documents.images import is_image

HEAD_BYTES = 64  # which tell an image from other files
NAMING_ARGUMENTS = ("path", "source", "url", "video")

# As Lilith's own tools word their results.
_SAVED_PICTURE = re.compile(r" is saved as (\S+\.png)")
_SHOWN_PAGES = re.compile(r"\s*Page (\d+(?:, \d+)*) of |.*, page (\d+)\b.*, shown here\.")


def sightings_in(journal: Journal, done: ToolStep) -> Iterator[Sighting]:
    """Yield a vision model's answer to a call, or the pictures that it showed the main model."""
    arguments = done.call.arguments
    if done.call.name == VISION_TOOL:
        for name, said in zip(done.sources, done.source_texts(journal.blobs), strict=False):
            yield Sighting(name, said=said or "", asked=str(arguments.get("question", "")))
    if not done.result.images or done.call.name == CODE_TOOL:  # code can draw anything
        return
    if done.private:
        yield Sighting(done.call.name, is_from_tool=True)
        return
    text = undelimit(done.result.text)
    shown = _SHOWN_PAGES.match(text)
    pages = tuple(map(int, (shown[1] or shown[2]).split(", "))) if shown else ()
    names = [str(arguments[key]) for key in NAMING_ARGUMENTS if arguments.get(key)]
    for name in [*names, *_SAVED_PICTURE.findall(text)]:
        if name not in done.sources:  # a web page is cited by its text, even after a screenshot
            yield Sighting(name, pages=pages)


async def cited_sightings(
    workspace: Workspace, runs: Sequence[Journal], found: Sequence[Sighting], cited: Sequence[str]
) -> list[Sighting]:
    """Return the sightings that can be cited, with those of the attached pictures.

    A picture that the model made is no source. A page with nothing but text is cited by that text.
    """
    attached = [path for run in runs if run.header.sees_images for path in run.header.files]
    names = [*attached, *(sighting.name for sighting in found)]
    wanted = {name for source in cited for name in matching_names(source, names)}
    kept = []
    for path in wanted.intersection(attached):
        if await in_thread(partial(_is_attached_image, workspace, path)):
            kept.append(Sighting(path))
    for sighting in dict.fromkeys(found):
        if sighting.said or sighting.is_from_tool or is_web(sighting.name):
            kept.append(sighting)
        elif sighting.name in wanted:
            kept += await _of_file(workspace, sighting)
    return kept


def _is_attached_image(workspace: Workspace, path: str) -> bool:
    with suppress(ToolError), workspace.open(path) as file:
        return is_image(file.read(HEAD_BYTES)) and workspace.is_received(path)
    return False


async def _of_file(workspace: Workspace, sighting: Sighting) -> list[Sighting]:
    """Return the sighting of a file, cut to the pages that show more than text, or nothing."""
    from lilith.documents import worker

    try:
        path = holding_file(workspace, sighting.name)
        if not await in_thread(partial(workspace.is_received, path)):
            return []
        if not sighting.pages:
            return [sighting]
        data = await in_thread(partial(workspace.read, sighting.name))
        pages = await worker.run(partial(pages_with_graphics, data, sighting.pages))
    except (ToolError, UnreadableError, OSError):
        return []
    return [replace(sighting, pages=pages)] if pages else []


def pages_with_graphics(data: bytes, pages: tuple[int, ...]) -> tuple[int, ...]:
    """Return those of a file's pages that hold a picture or a drawing. Call it in a worker."""
    import pypdfium2

    if binary_kind(data) != "pdf":  # a picture, or an Office file whose pages were drawn
        return pages
    drawn = []
    try:
        document = pypdfium2.PdfDocument(data)
        for number in pages:
            page = document[number - 1]
            kinds = {item.type for item in page.get_objects()}
            has_annotations = pypdfium2.raw.FPDFPage_GetAnnotCount(page) > 0
            if has_annotations or kinds - {pypdfium2.raw.FPDF_PAGEOBJ_TEXT}:
                drawn.append(number)
    except pypdfium2.PdfiumError as error:
        raise UnreadableError("its pages cannot be opened") from error
    return tuple(drawn)
