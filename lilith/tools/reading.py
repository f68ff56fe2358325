"""The tools that read files, and the one path from a file's bytes to what the model sees."""

import hashlib
import re
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.provenance import VISION_TOOL
from lilith.core.tool import Output, Source, tool
from lilith.core.workspace import SCRATCH, Workspace
from lilith.documents import file_types, formats, images, worker
from lilith.documents.document import Document
from lilith.documents.structure import Structure
from lilith.tools.loading import (
    as_image,
    in_worker,
    is_folder,
    is_received,
    list_folder,
    load,
    naming_unreadable,
    save_generated,
    sizes_of,
)
from lilith.tools.paging import MIN_OUTLINED_CHARS, page_of
from lilith.tools.services import Ctx

WHOLE = "[That is the whole file.]"
RANGE = re.compile(r"(\d{1,9})([-–](\d{0,9}))?")

REMEMBERED_DOCUMENTS = 4
MAX_SAVED_TABLES = 50
MAX_RENDERED_PAGES = 5
SUFFIXES_WITH_OCR = ("pdf", "pptx", "docx", "odp", "odt")
NOT_SHOWN = {
    **dict.fromkeys(("pdf", "doc", "ppt", "rtf"), "layout, fills and italics"),
    **dict.fromkeys(("pptx", "odp"), "layout, fills and theme styles"),
    **dict.fromkeys(("docx", "odt"), "page layout, typefaces and shapes"),
}


@dataclass(frozen=True)
class DocumentView:
    """The part of a document that one call asks for."""

    offset: int
    max_chars: int | None
    query: str
    page_chars: int  # the size of a page where `max_chars` does not give one

    @property
    def room(self) -> int:
        """Return how many characters may be shown."""
        if self.max_chars is None:
            return self.page_chars
        return self.max_chars

    @property
    def is_first_look(self) -> bool:
        """Return whether an overview will do: the call has no offset, query or unusual size.

        A size of a whole page or more asks for the text itself, as does a tiny one.
        """
        is_brief = self.max_chars is None or MIN_OUTLINED_CHARS <= self.max_chars < self.page_chars
        return is_brief and not self.offset and not self.query.strip()

    def of_text(self, text: str, *, by_page: bool = False) -> str:
        """Return the requested part of a text."""
        return page_of(
            text, offset=self.offset, max_chars=self.room, query=self.query, by_page=by_page
        )

    def of_pages(self, text: str) -> str:
        """Return the requested part of some chosen pages, with a note on how offsets count."""
        shown = self.of_text(text, by_page=True)
        if shown == text:
            return shown
        return f"{shown}\n[Offsets count within the pages asked for.]"

    def of(self, document: Document, *, is_file: bool) -> str:
        """Return the requested part of a document, or its overview on a first look."""
        how = f"To read from the start, pass max_chars={self.page_chars}; to find rows, pass query."
        if document.partial:
            return f"{_shortened(document.text, self.room)}\n[Only the file's opening. {how}]"
        if document.overview and self.is_first_look:
            size = f"{len(document.text):,} characters"
            return f"{_shortened(document.overview, self.room)}\n[An overview of {size}. {how}]"
        shown = self.of_text(document.text, by_page=is_file)
        if is_file and self.max_chars and shown == document.text:
            return f"{shown}\n{WHOLE}"
        return shown

    def whole(self, shown: str, text: str) -> str:
        """Return what code gets from the call: the whole text, or the passages for a query."""
        return shown if self.query.strip() else text


@tool(read_only=True)
async def read_file(
    ctx: Ctx,
    path: str,
    offset: int = 0,
    max_chars: int | None = None,
    query: str = "",
    pages: str | int = "",
) -> Output:
    """Read any file (or a.zip/member), or list a folder.

    Args:
        query: Return only the best passages.
        pages: Such as "3-5,9".
    """
    view = DocumentView(offset, max_chars, query, ctx.services.page_chars)
    if is_folder(ctx.workspace, path):
        names = await in_thread(partial(list_folder, ctx.workspace, path))
        names = await ctx.filter.apply(names)
        shown = await in_thread(partial(view.of_text, names))
        ctx.filter.exempt(shown, names)
        return Output(shown, names)
    if pages:
        text = await _pages(ctx, path, str(pages))
        shown = await in_thread(partial(view.of_pages, text))
    elif text := await _indexed_text(ctx, path):
        text = await ctx.filter.apply(text)
        shown = await in_thread(partial(view.of, Document(text), is_file=True))
    else:
        data = await load(ctx.workspace, path)
        return await present(ctx, data, path, offset=offset, max_chars=max_chars, query=query)
    if not offset:
        shown += _not_shown(ctx, file_types.suffix_of(path))
    ctx.filter.exempt(shown, text)
    return Output(shown, view.whole(shown, text), await _sources(ctx.workspace, path, "", text))


@tool(read_only=True)
async def inspect_pdf(ctx: Ctx, path: str, pages: str | int = "1", render: bool = False) -> Output:
    """Read some pages of a workspace PDF.

    Args:
        pages: Such as "3-5,9".
        render: Show them as images, for scans, figures and layout.
    """
    data = await load(ctx.workspace, path)
    if file_types.binary_kind(data) != "pdf":
        raise ToolError(f"{path} is not a PDF. Use read_file.")
    if render:
        pictures = await in_worker(path, worker.render_pages, data, str(pages), MAX_RENDERED_PAGES)
        return await _show_pages(ctx, path, pictures)
    if ctx.filter.is_active:
        text = await _pages(ctx, path, str(pages))
    else:
        text = (await in_worker(path, worker.read_pages, data, str(pages))).text
    shown = _first_pages(text, ctx.services.page_chars) + _not_shown(ctx, "pdf")
    ctx.filter.exempt(shown, text)
    return Output(shown, text, await _sources(ctx.workspace, path, "", text))


def chosen_pages(text: str, pages: str) -> str:
    """Return the pages or slides of a text that a range such as "3-5,9" names."""
    spans = {}
    for page in Structure(text).pages:
        if not page.member:
            spans[page.number] = page.start, page.end
    if not spans and pages == "1":
        return text
    if not spans:
        raise ToolError("This file has no pages. Use offset or query.")
    numbers: dict[int, None] = {}
    for part in pages.replace(" ", "").strip(",").split(","):
        found = RANGE.fullmatch(part)
        if not found:
            raise ToolError(f'{pages!r} is not a range of pages such as "3-5,9".')
        first = int(found[1])
        last = first
        if found[2]:
            last = int(found[3] or max(spans))
        if first not in spans:
            raise ToolError(f"There is no page {first}: the pages are 1 to {max(spans)}.")
        if last < first:
            raise ToolError(f"The range {part} runs backwards.")
        numbers.update(dict.fromkeys(number for number in spans if first <= number <= last))
    return "\n\n".join(text[slice(*spans[number])].rstrip() for number in numbers)


async def present(
    ctx: Ctx,
    data: bytes,
    name: str,
    *,
    content_type: str = "",
    url: str = "",
    offset: int = 0,
    max_chars: int | None = None,
    query: str = "",
) -> Output:
    """Return what the model sees of a file's bytes: an image, an overview or a page of text.

    Without `url`, `name` is the file's path in the workspace.
    """
    if ctx.services.sees_images and await in_thread(partial(images.is_image, data)):
        image = await as_image(url or name, data)
        return Output(
            f"{url or name} is an image, shown here. ({sizes_of([image])})", images=(image,)
        )
    digest = await in_thread(lambda: hashlib.sha256(data).hexdigest())
    remembered = ctx.services.shared.get(_ParsedDocuments)
    key = (digest, name, content_type, url)
    view = DocumentView(offset, max_chars, query, ctx.services.page_chars)
    document = remembered.pop(key, None) or await parse_document(
        data, name, content_type, url, opening=view.is_first_look and not ctx.filter.is_active
    )
    if not document.partial:
        remembered[key] = document
    if len(remembered) > REMEMBERED_DOCUMENTS:
        del remembered[next(iter(remembered))]
    if ctx.filter.is_active:  # an overview and saved tables would be made of unfiltered text
        document = Document(await ctx.filter.apply(document.text))
    text = await in_thread(partial(view.of, document, is_file=not url))
    if not offset and file_types.binary_kind(data):
        text += _not_shown(ctx, file_types.suffix_of(name))
    ctx.filter.exempt(text, document.text)
    if document.tables and not offset:
        text += await in_thread(partial(_save_tables, ctx.workspace, document, name, digest))
    # A long table's text is larger than its file, so a first look does not store it as well.
    is_overview = not url and document.overview and view.is_first_look
    sources = await _sources(ctx.workspace, name, url, text if is_overview else document.text)
    if is_overview and sources:
        sources += (Source(name, None),)
    return Output(text, view.whole(text, document.text), sources)


async def file_text(workspace: Workspace, path: str) -> str:
    """Return the whole text of a workspace file, or raise ToolError."""
    return (await parse_document(await load(workspace, path), path)).text


def _not_shown(ctx: Ctx, suffix: str) -> str:
    """Return a line to add on what the text of this kind of file leaves out, or ""."""
    if suffix not in NOT_SHOWN:
        return ""
    can_look = suffix in SUFFIXES_WITH_OCR and VISION_TOOL in ctx.log.effects
    advice = f" {VISION_TOOL} shows a page." if can_look else ""
    return f"\n[Not shown: {NOT_SHOWN[suffix]}.{advice}]"


def _shortened(text: str, room: int) -> str:
    """Shorten a text to the first lines of each sheet, so that every sheet is still named."""
    if len(text) <= room:
        return text
    parts = re.split(r"(?m)^(?=## )", text)
    kept = []
    for left, part in zip(range(len(parts), 0, -1), parts, strict=True):
        share = max(room // left, part.find("\n") + 1)
        if len(part) > share:
            kept.append(part[: part.rfind("\n", 0, share) + 1 or share] + "…\n")
        else:
            kept.append(part)
        room = room - len(kept[-1])
        if room <= 0:
            break
    return "".join(kept).rstrip()


class _ParsedDocuments(dict[tuple[str, ...], Document]):
    """The last documents parsed for a question, so that paging parses nothing again."""


async def _indexed_text(ctx: Ctx, path: str) -> str:
    """Return a file's text from the index, or "". The index has had time for all of its OCR."""
    if file_types.suffix_of(path) not in SUFFIXES_WITH_OCR:
        return ""
    from lilith.index.indexing import IndexedFolder

    shelf = IndexedFolder(ctx.workspace, ctx.services.settings.home, ctx.workspace.lender(path))
    return await in_thread(partial(shelf.stored_text, path))


async def _pages(ctx: Ctx, path: str, pages: str) -> str:
    """Return some pages of a file, cut from its whole text if filters must see that."""
    text = await _indexed_text(ctx, path)
    if not text:
        data = await load(ctx.workspace, path)
        if file_types.binary_kind(data) == "pdf" and not ctx.filter.is_active:
            return (await in_worker(path, worker.read_pages, data, pages)).text
        text = (await parse_document(data, path)).text
    return await in_thread(partial(chosen_pages, await ctx.filter.apply(text), pages))


async def parse_document(
    data: bytes, name: str, content_type: str = "", url: str = "", opening: bool = False
) -> Document:
    """Parse a file: in a thread if that is quick, and otherwise in a worker process."""
    with naming_unreadable(url or name):
        formats.require_size(len(data))
        read = partial(
            formats.read, data, name, content_type=content_type, url=url, opening=opening
        )
        quick = await in_thread(partial(formats.is_quick, data, name, content_type))
        return await (in_thread(read) if quick else worker.run(read))


def _save_tables(workspace: Workspace, document: Document, name: str, digest: str) -> str:
    """Save a document's tables as CSV files for run_python, and return notes that name them."""
    lines = [""]
    for number, table in enumerate(document.tables[:MAX_SAVED_TABLES], 1):
        path = f"{SCRATCH}/{_stem(name)}-{digest[:6]}-{number}.csv"
        what = f'The table "{table.name}"' if table.name else "The table"
        try:
            workspace.write(path, table.csv.encode(errors="replace"))
            lines.append(f"[{what} is saved whole for run_python, as {path}]")
        except ToolError as error:
            lines.append(f"[{what} could not be saved. {error}]")
    if len(document.tables) > MAX_SAVED_TABLES:
        lines.append(f"[{len(document.tables) - MAX_SAVED_TABLES} more tables are not saved.]")
    return "\n".join(lines)


def _stem(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", PurePosixPath(name).stem)[:40]


async def _sources(workspace: Workspace, name: str, url: str, text: str) -> tuple[Source, ...]:
    """Return the text as a source, unless the model or its code wrote the file."""
    if bool(url) or await is_received(workspace, name):
        return (Source(url or name, text),)
    return ()


def _first_pages(text: str, room: int) -> str:
    """Return as many whole pages as fit in `room` characters, and say how to get the rest."""
    if len(text) <= room:
        return text
    fitting = [page for page in Structure(text).pages[1:] if page.start <= room]
    if not fitting:
        return f"{text[:room]}\n[Cut here. For the rest, use read_file with offset or query.]"
    rest = fitting[-1]
    return f"{text[: rest.start]}[No room for more. Ask again from page {rest.number}.]"


async def _show_pages(ctx: Ctx, path: str, pictures: dict[int, bytes]) -> Output:
    """Return rendered pages as images, or save them if the model cannot see images."""
    what = f"Page {', '.join(map(str, pictures))} of {path}"
    if ctx.services.sees_images:
        shown = [await as_image(path, png) for png in pictures.values()]
        return Output(f"{what}, shown here. ({sizes_of(shown)})", images=tuple(shown))
    received = await is_received(ctx.workspace, path)
    save = partial(save_generated, ctx.workspace, SCRATCH, received=received)
    names = [await save(f"{_stem(path)}-page-{n}.png", png) for n, png in pictures.items()]
    return Output(f"{what}, saved as {', '.join(names)}. Ask inspect_visual_content.")
