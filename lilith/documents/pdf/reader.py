"""Read a PDF's pages as text, or render one as a picture."""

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
from lilith.documents.pdf.annotations import FormDefaults, describe_annotations, find_defaults
from lilith.documents.pdf.glyphs import (
    CELL_GAP,
    Box,
    Fragment,
    GlyphLocator,
    has_right_to_left,
    is_mostly_right_to_left,
    read_bidi_lines,
)
from lilith.documents.pdf.layout import lay_out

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

MIN_PICTURE_PIXELS = 32  # anything narrower is a rule or a bullet

MAX_PAGES = 10_000
RENDER_PIXELS = 2000  # on the longer side
MIN_SCANNED_SHARE = 0.5  # of a page, that a scan covers
MAX_STAMP_CHARS = 200  # a scanner or an archive may add this much text to a page's picture
BOOKMARK_LEVELS = 3
MAX_BOOKMARKS = 5000
TO_SEE = "see it with inspect_visual_content(page={})"
BROKEN_WORD = re.compile(rf"\b(\w+){LINE_END_HYPHEN}[\n ](\w+)")


def read_pdf(data: bytes, pages: str = "", allowance: Allowance | None = None) -> Document:
    """Return the text of the whole file, or of a range of pages such as "3-5,9"."""
    allowance = allowance or Allowance()
    with _opened(data) as pdf:
        parts = [] if pages else [_front_matter(pdf)]
        numbers = _parse_pages(pages or "1-", len(pdf))
        defaults = find_defaults(data) if pdf.formenv else FormDefaults()
        headings = _bookmark_headings(pdf)
        for number in numbers:
            content = _page_text(pdf, number, allowance, defaults)
            lines = [_page_heading(pdf, number), *headings.get(number, []), content]
            parts.append("\n".join(lines))
    return Document(_mend_hyphens("\n\n".join(parts)))


def page_numbers(data: bytes, pages: str) -> list[int]:
    """Return the numbers of the file's pages that a range such as "3-5,9" names."""
    with _opened(data) as pdf:
        return _parse_pages(pages, len(pdf))


def render_page(data: bytes, page: int) -> bytes:
    """Return a page, counted from 1, as a PNG."""
    with _opened(data) as pdf:
        _require_page(page, len(pdf))
        picture = io.BytesIO()
        _render(pdf[page - 1]).save(picture, "PNG")
    return picture.getvalue()


def _read_fragments(characters: Any) -> dict[int, list[Fragment]]:
    """Return a page's fragments in the order drawn, grouped by their text's quarter turns.

    The direction with the most fragments comes first.
    """
    text = _indexed_text(characters)
    glyphs = GlyphLocator(characters)
    directions: dict[int, list[Fragment]] = {}
    leftward_page = is_mostly_right_to_left(text)
    for leftward, run in groupby(LINE.finditer(text), lambda line: has_right_to_left(line[0])):
        lines = list(run)
        if leftward:
            glyphs.turn_to(lines[0].start())
            indexes = range(lines[0].start(), lines[-1].end())
            found = read_bidi_lines(((text[n], glyphs.box(n)) for n in indexes), leftward_page)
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


def _read_line(
    line: re.Match[str], glyphs: GlyphLocator, directions: dict[int, list[Fragment]]
) -> None:
    """Add a left-to-right line's words to the fragments of its direction."""
    matches = list(PHRASE_OR_WORD.finditer(line.string, *line.span()))
    if not matches:
        return
    glyphs.turn_to_word(matches[0])
    fragments = directions.setdefault(glyphs.turns, [])
    spaced = False
    for match in matches:
        for word in _words(match, glyphs):
            _add_word(fragments, word, spaced)
            spaced = True


def _indexed_text(characters: Any) -> str:
    """Return a page's text with exactly one character for each of PDFium's indexes."""
    text = str(characters.get_text_range())
    count = characters.count_chars()
    if len(text) == count:
        return text
    codes = (raw.FPDFText_GetUnicode(characters.raw, index) for index in range(count))
    return "".join(LINE_END_HYPHEN if code == 2 else chr(min(code, 0x10FFFF)) for code in codes)


def _words(match: re.Match[str], glyphs: GlyphLocator) -> Iterator[Fragment]:
    """Yield a word or a plain phrase as one fragment, or in pieces if it is unevenly set.

    Only its ends are looked up at first, because a call for each letter is too slow.
    """
    text = match[0]
    start = match.start()
    first, last = glyphs.box(start), glyphs.box(match.end() - 1)
    height = max(first[3] - first[1], last[3] - last[1], 1.0)
    stretched = last[0] - first[2] > ((len(text) - 2) * LETTER_WIDTH + CELL_GAP) * height
    even = not stretched and abs(first[3] - last[3]) < height / 4
    is_phrase = match.lastgroup is not None
    if even and (not is_phrase or glyphs.drawn_at_once(start, len(text))):
        yield _fragment(text, first, last)
    elif is_phrase:
        for word in WORD.finditer(match.string, *match.span()):
            yield from _words(word, glyphs)
    else:
        yield from _letter_by_letter(text, start, glyphs, height)


def _letter_by_letter(
    text: str, start: int, glyphs: GlyphLocator, height: float
) -> Iterator[Fragment]:
    """Yield a word's pieces, splitting at wide gaps and marking superscripts with "^"."""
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
    """Return the fragment that reaches from its first character's box to its last one's."""
    _, top, _, bottom = first if first[3] - first[1] >= last[3] - last[1] else last
    left, right = min(first[0], last[0]), max(first[2], last[2])
    return Fragment(text, left, right, (top + bottom) / 2, max(bottom - top, 1.0))


def _add_word(fragments: list[Fragment], word: Fragment, spaced: bool) -> None:
    """Join a word to the last fragment if it is close by on the same line, or else append it."""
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


def _picture_shares(page: Any) -> list[float]:
    """Return the share of the page that each of its pictures covers."""
    width, height = page.get_size()
    count = raw.FPDFPage_CountObjects(page.raw)
    items = map(raw.FPDFPage_GetObject, repeat(page.raw), range(count))
    return [area / (width * height) for area in _picture_areas(items)]


def _picture_areas(items: Iterator[Any]) -> Iterator[float]:
    """Yield the area of each picture among these page objects, including nested ones."""
    for item in items:
        kind = raw.FPDFPageObj_GetType(item)
        if kind == raw.FPDF_PAGEOBJ_FORM:
            count = raw.FPDFFormObj_CountObjects(item)
            inner = map(raw.FPDFFormObj_GetObject, repeat(item), range(count))
            yield from (area * _area_scale(item) for area in _picture_areas(inner))
        elif kind == raw.FPDF_PAGEOBJ_IMAGE:
            width, height = ctypes.c_uint(), ctypes.c_uint()
            raw.FPDFImageObj_GetImagePixelSize(item, width, height)
            if min(width.value, height.value) >= MIN_PICTURE_PIXELS:
                yield _area_scale(item)  # A picture is a unit square before its matrix is applied.


def _area_scale(item: Any) -> float:
    """Return how many times larger an object's matrix makes an area."""
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(item, matrix)
    return float(abs(matrix.a * matrix.d - matrix.b * matrix.c))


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


def _page_heading(pdf: Any, number: int) -> str:
    """Return a page's heading, with its printed number where that differs."""
    label = pdf.get_page_label(number - 1)
    printed = f", numbered {label}" if label not in ("", str(number)) else ""
    return f"## Page {number}{printed}"


def _page_text(pdf: Any, number: int, allowance: Allowance, defaults: FormDefaults) -> str:
    """Return a page's text, remarks on its pictures, and its annotations."""
    try:
        with closing(pdf[number - 1]) as page, closing(page.get_textpage()) as characters:
            directions = _read_fragments(characters)
            text = "\n\n".join(map(lay_out, directions.values()))
            notes = describe_annotations(page, characters, directions.get(0, []), defaults)
            unseen = _describe_visuals(page, number, text, allowance)
            return "\n".join(filter(None, [text, unseen, *notes]))
    except pypdfium2.PdfiumError:
        return "[This page is damaged and could not be read.]"


def _describe_visuals(page: Any, number: int, text: str, allowance: Allowance) -> str:
    """Remark on what a page shows besides its text, and add OCR if it seems to be a scan."""
    if not raw.FPDFPage_CountObjects(page.raw):
        return "[Blank page.]"
    to_see = TO_SEE.format(number)
    if not text:
        remark = f"[This page has no text layer (a scan or a drawing): {to_see}.]"
    elif text.count("\ufffd") > len(text) / 3:
        remark = f"[This page's text layer is garbled: {to_see}.]"
    else:
        shares = _picture_shares(page)
        remark = ""
        if shares:
            remark = f"[This page has {_counted(len(shares), 'picture')}: {to_see}.]"
        if len(text) > MAX_STAMP_CHARS or sum(shares) < MIN_SCANNED_SHARE:
            return remark
    return f"{remark}\n{ocr.obstacle(allowance) or ocr.read(_render(page), allowance)}"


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
