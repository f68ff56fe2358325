"""A PDF's pages as marked text or as pictures."""

import ctypes
import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import pypdfium2
from pypdfium2 import raw

from lilith.documents.document import LOCKED, Document, UnreadableError
from lilith.documents.pdf.annotations import describe_annotations
from lilith.documents.pdf.fragments import LINE_END_HYPHEN, read_fragments
from lilith.documents.pdf.layout import lay_out

MAX_PAGES = 10_000
RENDER_PIXELS = 2000  # on the longer side
MIN_PICTURE_PIXELS = 32  # anything narrower is a rule or a bullet
TO_SEE = 'see it with inspect_pdf(pages="{}", render=true) or inspect_visual_content'
BROKEN_WORD = re.compile(rf"\b(\w+){LINE_END_HYPHEN}[\n ](\w+)")


def read_pdf(data: bytes, pages: str = "") -> Document:
    """The whole file, or the pages of a range such as "3-5,9"."""
    with _opened(data) as pdf:
        parts = [] if pages else [_front_matter(pdf)]
        parts += [_page_text(pdf, number) for number in _numbers(pages or "1-", len(pdf))]
    return Document(_mend_hyphens("\n\n".join(parts)))


def page_numbers(data: bytes, pages: str) -> list[int]:
    with _opened(data) as pdf:
        return _numbers(pages, len(pdf))


def render_page(data: bytes, page: int) -> bytes:
    """A page, counted from 1, as a PNG."""
    with _opened(data) as pdf:
        _require_page(page, len(pdf))
        sheet = pdf[page - 1]
        picture = io.BytesIO()
        sheet.render(scale=RENDER_PIXELS / max(sheet.get_size())).to_pil().save(picture, "PNG")
    return picture.getvalue()


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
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


def _numbers(pages: str, count: int) -> list[int]:
    numbers: dict[int, None] = {}
    for part in pages.replace(" ", "").strip(",").split(","):
        if not (found := re.fullmatch(r"(\d{1,9})([-–](\d{0,9}))?", part)):
            raise UnreadableError(f'{pages!r} is not a range of pages such as "3-5,9"')
        first = int(found[1])
        last = int(found[3] or count) if found[2] else first
        _require_page(first, count)
        if last < first:
            raise UnreadableError(f"the range {part} runs backwards")
        numbers.update(dict.fromkeys(range(first, min(last, count) + 1)))
    return list(numbers)


def _require_page(number: int, count: int) -> None:
    if not 1 <= number <= count:
        raise UnreadableError(f"it has no page {number}: its pages are 1 to {count}")


def _front_matter(pdf: Any) -> str:
    lines = [f"PDF, {len(pdf)} page{'s' * (len(pdf) != 1)}. Tabs separate the cells of a row."]
    for key in ("Title", "Author", "Subject", "Keywords"):
        if stated := pdf.get_metadata_value(key).strip():
            lines.append(f"{key}: {stated}")
    for index in range(pdf.count_attachments()):
        lines.append(f"Attached file, not read: {pdf.get_attachment(index).get_name()}")
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        lines.append("This is a dynamic XFA form, whose fields are not read.")
    return "\n".join(lines)


def _page_text(pdf: Any, number: int) -> str:
    label = pdf.get_page_label(number - 1)
    printed = f", numbered {label}" if label not in ("", str(number)) else ""
    mark = f"## Page {number}{printed}"
    try:
        with closing(pdf[number - 1]) as page, closing(page.get_textpage()) as characters:
            directions = read_fragments(characters)
            text = "\n\n".join(map(lay_out, directions.values()))
            notes = describe_annotations(page, characters, directions.get(0, []))
            return "\n".join(filter(None, [mark, text, _unseen(page, number, text), *notes]))
    except pypdfium2.PdfiumError:
        return f"{mark}\n[This page is damaged and could not be read.]"


def _unseen(page: Any, number: int, text: str) -> str:
    """What the page shows that its text does not."""
    count = raw.FPDFPage_CountObjects(page.raw)
    if not count:
        return "[Blank page.]"
    if not text:
        return f"[This page has no text layer (a scan or a drawing): {TO_SEE.format(number)}.]"
    pictures = sum(_pictures(raw.FPDFPage_GetObject(page.raw, index)) for index in range(count))
    if pictures:
        return f"[This page has {pictures} picture{'s' * (pictures > 1)}: {TO_SEE.format(number)}.]"
    return ""


def _pictures(item: Any) -> int:
    kind = raw.FPDFPageObj_GetType(item)
    if kind == raw.FPDF_PAGEOBJ_FORM:
        inner = range(raw.FPDFFormObj_CountObjects(item))
        return sum(_pictures(raw.FPDFFormObj_GetObject(item, index)) for index in inner)
    if kind == raw.FPDF_PAGEOBJ_IMAGE:
        width, height = ctypes.c_uint(), ctypes.c_uint()
        raw.FPDFImageObj_GetImagePixelSize(item, width, height)
        return int(min(width.value, height.value) >= MIN_PICTURE_PIXELS)
    return 0


def _mend_hyphens(text: str) -> str:
    """Join words broken at a line's end. The rest of the document says which keep a hyphen."""
    if LINE_END_HYPHEN not in text:
        return text
    words = {word.strip('.,;:!?()[]"“”') for word in set(BROKEN_WORD.sub("", text).lower().split())}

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
        return broken[1] + "-" * compound + broken[2]

    return BROKEN_WORD.sub(mend, text).replace(LINE_END_HYPHEN, "-")
