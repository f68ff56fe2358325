"""A PDF's pages as marked text or as pictures."""

import ctypes
import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby, islice, repeat
from typing import Any

import pypdfium2
from pypdfium2 import raw

from lilith.documents import ocr
from lilith.documents.document import LOCKED, Allowance, Document, UnreadableError
from lilith.documents.pdf import glyphs as bidi
from lilith.documents.pdf.annotations import Defaults, describe_annotations, find_defaults
from lilith.documents.pdf.glyphs import CELL_GAP, Box, Fragment, Glyphs
from lilith.documents.pdf.layout import lay_out

# MERGED fragments: A PDF page's words, gathered into unbroken stretches of a line with their places.

LINE_END_HYPHEN = "\ufffe"  # PDFium's mark; no line break follows it
LETTER_WIDTH = 0.45  # of a line's height
MAX_SEAMS = 30
LINE = re.compile(rf"[^\r\n{LINE_END_HYPHEN}]+{LINE_END_HYPHEN}?")
WORD = re.compile(r"[^ \t\xa0]+")
PHRASE_OR_WORD = re.compile(
    rf"(?P<phrase>(?:[a-z]++[,.]? ){{3,}}[a-z]++[,.]?(?!\S))|{WORD.pattern}"
)
LIGATURES = {0xFB00 + n: pair for n, pair in enumerate(["ff", "fi", "fl", "ffi", "ffl"])}
SPELLING = {**dict.fromkeys(range(32), "\ufffd"), **LIGATURES, 0xAD: "-", 0xF0B7: "•"}


def read_fragments(characters: Any) -> dict[int, list[Fragment]]:
    """The fragments in the order drawn, by the quarter turns of their text, commonest first."""
    text, glyphs = _text(characters), Glyphs(characters)
    directions: dict[int, list[Fragment]] = {}
    leftward_page = bidi.is_mostly_right_to_left(text)
    for leftward, run in groupby(LINE.finditer(text), lambda line: bidi.has_right_to_left(line[0])):
        lines = list(run)
        if leftward:
            glyphs.turn_to(lines[0].start())
            indexes = range(lines[0].start(), lines[-1].end())
            found = bidi.read_lines(((text[n], glyphs.box(n)) for n in indexes), leftward_page)
            directions.setdefault(glyphs.turns, []).extend(found)
        else:
            for line in lines:
                _read_line(line, glyphs, directions)
    for fragments in directions.values():
        for fragment in fragments:
            if not (fragment.text.isascii() and fragment.text.isprintable()):
                paired = fragment.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
                fragment.text = paired.translate(SPELLING)
    return dict(sorted(directions.items(), key=lambda item: -len(item[1])))


def _read_line(line: re.Match[str], glyphs: Glyphs, directions: dict[int, list[Fragment]]) -> None:
    if matches := list(PHRASE_OR_WORD.finditer(line.string, *line.span())):
        glyphs.face(matches[0])
        fragments = directions.setdefault(glyphs.turns, [])
        spaced = False
        for match in matches:
            for word in _words(match, glyphs):
                _add(fragments, word, spaced)
                spaced = True


def _text(characters: Any) -> str:
    """One character for each of PDFium's indexes, which its own text does not always give."""
    text, count = str(characters.get_text_range()), characters.count_chars()
    if len(text) == count:
        return text
    codes = (raw.FPDFText_GetUnicode(characters.raw, index) for index in range(count))
    return "".join(LINE_END_HYPHEN if code == 2 else chr(min(code, 0x10FFFF)) for code in codes)


def _words(match: re.Match[str], glyphs: Glyphs) -> Iterator[Fragment]:
    """Only the ends of a word or a plain phrase are looked up: a call a letter is too slow."""
    text, start = match[0], match.start()
    first, last = glyphs.box(start), glyphs.box(match.end() - 1)
    height = max(first[3] - first[1], last[3] - last[1], 1.0)
    stretched = last[0] - first[2] > ((len(text) - 2) * LETTER_WIDTH + CELL_GAP) * height
    even = not stretched and abs(first[3] - last[3]) < height / 4
    if even and (not match.lastgroup or glyphs.drawn_at_once(start, len(text))):
        yield _fragment(text, first, last)
    elif match.lastgroup:
        for word in WORD.finditer(match.string, *match.span()):
            yield from _words(word, glyphs)
    else:
        yield from _letter_by_letter(text, start, glyphs, height)


def _letter_by_letter(text: str, start: int, glyphs: Glyphs, height: float) -> Iterator[Fragment]:
    first = box = glyphs.box(start)
    word = text[0]
    for index, letter in enumerate(text[1:], start + 1):
        before, box = box, glyphs.box(index)
        # PDFium can miss the space between two cells, side by side or one above the other.
        if max(box[0] - before[2], abs(box[3] - before[3])) > CELL_GAP * height:
            yield _fragment(word, first, before)
            word, first = "", box
        elif word[-1].isdigit() and before[3] - box[3] > height / 4:
            word += "^"  # Unmarked, a power or a footnote's mark would read as one more digit.
        word += letter
    yield _fragment(word, first, box)


def _fragment(text: str, first: Box, last: Box) -> Fragment:
    _, top, _, bottom = first if first[3] - first[1] >= last[3] - last[1] else last
    left, right = min(first[0], last[0]), max(first[2], last[2])
    return Fragment(text, left, right, (top + bottom) / 2, max(bottom - top, 1.0))


def _add(fragments: list[Fragment], word: Fragment, spaced: bool) -> None:
    if fragments:
        previous = fragments[-1]
        height = max(word.height, previous.height)
        gap = max(word.left - previous.right, previous.left - word.right)
        if abs(word.y - previous.y) < height / 2 and gap < CELL_GAP * height:
            if spaced or gap > height / 8:
                previous.text += " "
                if len(previous.seams) < MAX_SEAMS:
                    previous.seams.append((previous.text.count(" "), word.left))
            elif previous.text[-1].isdigit() and previous.y - word.y > height / 5:
                previous.text += "^"
            previous.text += word.text
            previous.left = min(previous.left, word.left)
            previous.right = max(previous.right, word.right)
            if word.height > 1.2 * previous.height:  # it began with a footnote's mark
                previous.y, previous.height = word.y, word.height
            return
    fragments.append(word)


# MERGED pictures: The pictures on a PDF page.

MIN_PICTURE_PIXELS = 32  # anything narrower is a rule or a bullet


def picture_shares(page: Any) -> list[float]:
    """For each picture, the share of the page that it covers."""
    width, height = page.get_size()
    count = raw.FPDFPage_CountObjects(page.raw)
    items = map(raw.FPDFPage_GetObject, repeat(page.raw), range(count))
    return [area / (width * height) for area in _areas(items)]


def _areas(items: Iterator[Any]) -> Iterator[float]:
    for item in items:
        kind = raw.FPDFPageObj_GetType(item)
        if kind == raw.FPDF_PAGEOBJ_FORM:
            count = raw.FPDFFormObj_CountObjects(item)
            inner = map(raw.FPDFFormObj_GetObject, repeat(item), range(count))
            yield from (area * _scale(item) for area in _areas(inner))
        elif kind == raw.FPDF_PAGEOBJ_IMAGE:
            width, height = ctypes.c_uint(), ctypes.c_uint()
            raw.FPDFImageObj_GetImagePixelSize(item, width, height)
            if min(width.value, height.value) >= MIN_PICTURE_PIXELS:
                yield _scale(item)  # A picture is a unit square before its matrix is applied.


def _scale(item: Any) -> float:
    """How many times larger an object's matrix makes an area."""
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(item, matrix)
    return float(abs(matrix.a * matrix.d - matrix.b * matrix.c))


# MERGED reader: A PDF's pages as marked text or as pictures.

MAX_PAGES = 10_000
RENDER_PIXELS = 2000  # on the longer side
MIN_SCANNED_SHARE = 0.5  # of a page, that a scan covers
MAX_STAMP_CHARS = 200  # a scanner or an archive may add this much text to a page's picture
BOOKMARK_LEVELS = 3
MAX_BOOKMARKS = 5000
TO_SEE = "see it with inspect_visual_content(page={})"
BROKEN_WORD = re.compile(rf"\b(\w+){LINE_END_HYPHEN}[\n ](\w+)")


def read_pdf(data: bytes, pages: str = "", allowance: Allowance | None = None) -> Document:
    """The whole file, or the pages of a range such as "3-5,9"."""
    allowance = allowance or Allowance()
    with _opened(data) as pdf:
        parts = [] if pages else [_front_matter(pdf)]
        numbers = _numbers(pages or "1-", len(pdf))
        defaults = find_defaults(data) if pdf.formenv else Defaults()
        headings = _headings(pdf)
        for number in numbers:
            content = _page_text(pdf, number, allowance, defaults)
            parts.append("\n".join([_mark(pdf, number), *headings.get(number, []), content]))
    return Document(_mend_hyphens("\n\n".join(parts)))


def page_numbers(data: bytes, pages: str) -> list[int]:
    with _opened(data) as pdf:
        return _numbers(pages, len(pdf))


def render_page(data: bytes, page: int) -> bytes:
    """A page, counted from 1, as a PNG."""
    with _opened(data) as pdf:
        _require_page(page, len(pdf))
        picture = io.BytesIO()
        _render(pdf[page - 1]).save(picture, "PNG")
    return picture.getvalue()


def _render(page: Any) -> Any:
    return page.render(scale=RENDER_PIXELS / max(page.get_size())).to_pil()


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
    lines = [f"PDF, {_counted(len(pdf), 'page')}. Tabs separate the cells of a row."]
    for key in ("Title", "Author", "Subject", "Keywords"):
        if stated := pdf.get_metadata_value(key).strip():
            lines.append(f"{key}: {stated}")
    for index in range(pdf.count_attachments()):
        lines.append(f"Attached file, not read: {pdf.get_attachment(index).get_name()}")
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        lines.append("This is a dynamic XFA form, whose fields are not read.")
    return "\n".join(lines)


def _headings(pdf: Any) -> dict[int, list[str]]:
    """The bookmarks as headings, by the number of the page that each points to."""
    headings: dict[int, list[str]] = {}
    # Given a depth to stop at, pypdfium2 logs a warning for each bookmark that has more.
    bookmarks = (mark for mark in pdf.get_toc() if mark.level < BOOKMARK_LEVELS)
    for bookmark in islice(bookmarks, MAX_BOOKMARKS):
        target, title = bookmark.get_dest(), " ".join(bookmark.get_title().split())
        if title and target and (index := target.get_index()) is not None:
            headings.setdefault(index + 1, []).append(f"{'#' * (3 + bookmark.level)} {title}")
    return headings


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _mark(pdf: Any, number: int) -> str:
    label = pdf.get_page_label(number - 1)
    printed = f", numbered {label}" if label not in ("", str(number)) else ""
    return f"## Page {number}{printed}"


def _page_text(pdf: Any, number: int, allowance: Allowance, defaults: Defaults) -> str:
    try:
        with closing(pdf[number - 1]) as page, closing(page.get_textpage()) as characters:
            directions = read_fragments(characters)
            text = "\n\n".join(map(lay_out, directions.values()))
            notes = describe_annotations(page, characters, directions.get(0, []), defaults)
            unseen = _unseen(page, number, text, allowance)
            return "\n".join(filter(None, [text, unseen, *notes]))
    except pypdfium2.PdfiumError:
        return "[This page is damaged and could not be read.]"


def _unseen(page: Any, number: int, text: str, allowance: Allowance) -> str:
    """What the page shows that its text does not."""
    if not raw.FPDFPage_CountObjects(page.raw):
        return "[Blank page.]"
    to_see = TO_SEE.format(number)
    if not text:
        remark = f"[This page has no text layer (a scan or a drawing): {to_see}.]"
    elif text.count("\ufffd") > len(text) / 3:
        remark = f"[This page's text layer is garbled: {to_see}.]"
    else:
        shares = picture_shares(page)
        remark = f"[This page has {_counted(len(shares), 'picture')}: {to_see}.]" if shares else ""
        if len(text) > MAX_STAMP_CHARS or sum(shares) < MIN_SCANNED_SHARE:
            return remark
    return f"{remark}\n{ocr.obstacle(allowance) or ocr.read(_render(page), allowance)}"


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
        return f"{broken[1]}-{broken[2]}" if compound else broken[1] + broken[2]

    return BROKEN_WORD.sub(mend, text).replace(LINE_END_HYPHEN, "-")


# MERGED pdf: PDF files. PDFium is not thread-safe: call these through `lilith.documents.worker`.

__all__ = ["page_numbers", "read_pdf", "render_page"]
