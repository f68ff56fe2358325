"""Read a PDF's pages as text, or render one as a picture."""

import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any

import pypdfium2
from pypdfium2 import raw

from lilith.documents import ocr
from lilith.documents.document import LOCKED, Allowance, Document, UnreadableError
from lilith.documents.images import Box
from lilith.documents.pdf import scans
from lilith.documents.pdf.annotations import (
    FormDefaults,
    describe_annotations,
    find_defaults,
    struck_areas,
)
from lilith.documents.pdf.continuation import PageParts, TableFollower
from lilith.documents.pdf.graphics import Graphics, find_graphics
from lilith.documents.pdf.layout import Part, arrange, lay_out, write_block
from lilith.documents.pdf.text_layer import LINE_END_HYPHEN, TextLayer, read_text_layer
from lilith.documents.structure import OCR_NOTICE, page_mark

MAX_PAGES = 10_000
RENDER_PIXELS = 2000  # on the longer side
MAX_ZOOM = 50
BOOKMARK_LEVELS = 3
MAX_BOOKMARKS = 5000
TO_SEE = "see it with inspect_visual_content(page={})"
BROKEN_WORD = re.compile(rf"\b(\w++){LINE_END_HYPHEN}[\n ](\w+)")


def read_pdf(data: bytes, pages: str = "", allowance: Allowance | None = None) -> Document:
    """Return the text of the whole file, or of a range of pages such as "3-5,9"."""
    allowance = allowance or Allowance()
    with _opened(data) as pdf:
        parts = [] if pages else [_front_matter(pdf)]
        numbers = _parse_pages(pages or "1-", len(pdf))
        defaults = find_defaults(data) if pdf.formenv else FormDefaults()
        headings = _bookmark_headings(pdf)
        tables = TableFollower(lambda number: _earlier_page(pdf, number))
        for number in numbers:
            content = _page_text(pdf, number, allowance, defaults, tables)
            mark = page_mark(number, pdf.get_page_label(number - 1))
            lines = [mark, *headings.get(number, []), content]
            parts.append("\n".join(lines))
    return Document(_mend_hyphens("\n\n".join(parts)))


def page_numbers(data: bytes, pages: str) -> list[int]:
    """Return the numbers of the file's pages that a range such as "3-5,9" names."""
    with _opened(data) as pdf:
        return _parse_pages(pages, len(pdf))


def render_page(data: bytes, page: int, region: Box | None = None) -> bytes:
    """Return a page, counted from 1, as a PNG. A `region`, in fractions, fills the picture."""
    with _opened(data) as pdf:
        _require_page(page, len(pdf))
        picture = io.BytesIO()
        drawn = _render_region(pdf[page - 1], region) if region else _render(pdf[page - 1])
        drawn.save(picture, "PNG")
    return picture.getvalue()


def _render_region(page: Any, region: Box) -> Any:
    """Draw a part of a page as large as a whole one, so that small print becomes sharp."""
    width, height = page.get_size()
    left, top, right, bottom = region
    longer = max((right - left) * width, (bottom - top) * height, max(width, height) / MAX_ZOOM)
    scale = RENDER_PIXELS / longer
    margins = left * width, (1 - bottom) * height, (1 - right) * width, top * height
    # Margins are rounded up to pixels, which could leave nothing of a thin region.
    crop = [max(0, margin - 1 / scale) for margin in margins]
    return page.render(scale=scale, crop=crop).to_pil()


def _render(page: Any) -> Any:
    return page.render(scale=RENDER_PIXELS / max(page.get_size())).to_pil()


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    """Open a PDF, raising UnreadableError if it is locked, damaged or too long."""
    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError(LOCKED) from error
        raise UnreadableError("it is not a whole PDF: it is damaged or cut short") from error
    with closing(pdf):
        if len(pdf) > MAX_PAGES:
            raise UnreadableError(f"it has {len(pdf):,} pages, and the limit is {MAX_PAGES:,}")
        pdf.init_forms()
        yield pdf


def _parse_pages(pages: str, count: int) -> list[int]:
    """Return the page numbers in a range, raising UnreadableError if it is not valid."""
    numbers: dict[int, None] = {}
    for part in pages.replace(" ", "").strip(",").split(","):
        found = re.fullmatch(r"(\d{1,9})([-–](\d{0,9}))?", part)
        if not found:
            raise UnreadableError(f'{pages!r} is not a range of pages such as "3-5,9"')
        first = int(found[1])
        last = first
        if found[2]:
            last = int(found[3] or count)  # "3-" runs to the end
        _require_page(first, count)
        if last < first:
            raise UnreadableError(f"the range {part} runs backwards")
        numbers.update(dict.fromkeys(range(first, min(last, count) + 1)))
    return list(numbers)


def _require_page(number: int, count: int) -> None:
    if not 1 <= number <= count:
        raise UnreadableError(f"it has no page {number}: its pages are 1 to {count}")


def _front_matter(pdf: Any) -> str:
    """Describe the file: its number of pages, its metadata and what in it is not read."""
    lines = [f"PDF, {_counted(len(pdf), 'page')}. Tabs separate the cells of a row."]
    for key in ("Title", "Author", "Subject", "Keywords"):
        if stated := pdf.get_metadata_value(key).strip():
            lines.append(f"{key}: {stated}")
    for index in range(pdf.count_attachments()):
        lines.append(f"Attached file, not read: {pdf.get_attachment(index).get_name()}")
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        lines.append("This is a dynamic XFA form, whose fields are not read.")
    return "\n".join(lines)


def _bookmark_headings(pdf: Any) -> dict[int, list[str]]:
    """Return the bookmarks as headings, by the number of the page that each points to."""
    headings: dict[int, list[str]] = {}
    # Given a depth to stop at, pypdfium2 logs a warning for each bookmark that has more.
    bookmarks = (mark for mark in pdf.get_toc() if mark.level < BOOKMARK_LEVELS)
    for bookmark in islice(bookmarks, MAX_BOOKMARKS):
        target = bookmark.get_dest()
        title = " ".join(bookmark.get_title().split())
        if not title or not target:
            continue
        index = target.get_index()
        if index is not None:
            headings.setdefault(index + 1, []).append(f"{'#' * (3 + bookmark.level)} {title}")
    return headings


def _counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1200 pages", with no thousands separator."""
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _page_text(
    pdf: Any, number: int, allowance: Allowance, defaults: FormDefaults, tables: TableFollower
) -> str:
    """Return a page's text, the notices about it and its pictures, and its annotations."""
    try:
        with closing(pdf[number - 1]) as page, closing(page.get_textpage()) as characters:
            graphics = find_graphics(page)
            layer = read_text_layer(page, characters, graphics.lines, struck_areas(page))
            text = _write_layer(layer, number, tables)
            notes = describe_annotations(page, characters, layer.directions.get(0, []), defaults)
            shown = _with_print(text, page, number, layer, graphics, allowance)
            return "\n".join(filter(None, [*shown, *layer.notices, *notes]))
    except pypdfium2.PdfiumError:
        return "[This page is damaged and could not be read.]"


def _earlier_page(pdf: Any, number: int) -> PageParts:
    """Return the tables and lines of a page that is read only for a table's headings."""
    try:
        with closing(pdf[number - 1]) as page, closing(page.get_textpage()) as characters:
            layer = read_text_layer(page, characters, find_graphics(page).lines, struck_areas(page))
    except pypdfium2.PdfiumError:
        return PageParts([], 0, 0)
    return _page_parts(layer, _main_blocks(layer))


def _main_blocks(layer: TextLayer) -> list[list[Part]]:
    """Return the blocks of the text that runs in a page's commonest direction."""
    fragments = next(iter(layer.directions.values()), [])
    return arrange(fragments) if fragments else []


def _page_parts(layer: TextLayer, blocks: list[list[Part]]) -> PageParts:
    _, top, _, bottom = layer.frame
    return PageParts(list(chain.from_iterable(blocks)), top, bottom)


def _write_layer(layer: TextLayer, number: int, tables: TableFollower) -> str:
    """Return a text layer in reading order, with the headings of a table that it continues."""
    blocks = _main_blocks(layer)
    preamble = tables.continuation(number, _page_parts(layer, blocks))
    texts = [write_block(block, preamble) for block in blocks]
    texts += map(lay_out, islice(layer.directions.values(), 1, None))
    return "\n\n".join(texts)


def _with_print(
    text: str, page: Any, number: int, layer: TextLayer, graphics: Graphics, allowance: Allowance
) -> list[str]:
    """Return a page's text and remarks on what else it shows, with OCR where the text fails."""
    if graphics.is_blank:
        return ["[Blank page.]"]
    to_see = TO_SEE.format(number)
    if not text:
        remark = f"[This page has no text layer (a scan or a drawing): {to_see}.]"
        return [remark, _recognise(page, allowance)]
    shares = graphics.picture_shares
    remark = f"[This page has {_counted(len(shares), 'picture')}: {to_see}.]" if shares else ""
    if doubtful := scans.garbled_words(text):
        recognised = _recognise(page, allowance)
        if OCR_NOTICE not in recognised:
            return [f"[This page's text layer seems garbled: {to_see}.]", text, remark, recognised]
        if not scans.are_printed(doubtful, recognised):
            return [f"[This page's text layer is garbled and left out: {to_see}.]", recognised]
    if not scans.seems_scanned(layer, shares):
        return [text, remark]
    return [text, remark, scans.without_repeats(_recognise(page, allowance), text)]


def _recognise(page: Any, allowance: Allowance) -> str:
    """Return what OCR reads on a page, or a remark on why it cannot. Only OCR renders the page."""
    return ocr.obstacle(allowance) or ocr.read(_render(page), allowance)


def _mend_hyphens(text: str) -> str:
    """Join the words that are broken at a line's end.

    A word keeps its hyphen if its spelling or the rest of the document suggests a compound.
    """
    if LINE_END_HYPHEN not in text:
        return text
    words = set()
    for word in set(BROKEN_WORD.sub("", text).lower().split()):
        words.add(word.strip('.,;:!?()[]"“”'))

    def mend(broken: re.Match[str]) -> str:
        head, tail = broken[1].lower(), broken[2].lower()
        if head + tail in words:
            return broken[1] + broken[2]
        compound = (
            f"{head}-{tail}" in words
            or len(head) == 1
            or text[broken.start() - 1] == "-"
            or not (broken[2][0].islower() or (broken[1] + broken[2]).isupper())
            or all(len(half) > 3 and half in words for half in (head, tail))
        )
        return f"{broken[1]}-{broken[2]}" if compound else broken[1] + broken[2]

    return BROKEN_WORD.sub(mend, text).replace(LINE_END_HYPHEN, "-")
