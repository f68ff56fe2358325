"""A PDF page's words, gathered into unbroken stretches of a line with their places."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pypdfium2 import raw

LINE_END_HYPHEN = "\ufffe"  # PDFium's mark; no line break follows it
CELL_GAP = 0.75  # of a line's height: a wider space separates cells
LETTER_WIDTH = 0.45  # likewise
LINE = re.compile(rf"[^\r\n{LINE_END_HYPHEN}]+{LINE_END_HYPHEN}?")
WORD = re.compile(r"[^ \t\xa0]+")
LIGATURES = {0xFB00 + n: pair for n, pair in enumerate(["ff", "fi", "fl", "ffi", "ffl"])}
SPELLING = {**dict.fromkeys(range(32), "\ufffd"), **LIGATURES, 0xAD: "-"}

Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(slots=True)
class Fragment:
    """Places are as the text's reader sees them: x grows along the line and y down the page."""

    text: str
    left: float
    right: float
    y: float  # the middle of the line
    height: float


def read_fragments(characters: Any) -> dict[int, list[Fragment]]:
    """The fragments in the order drawn, by the quarter turns of their text, commonest first."""
    text, glyphs = _text(characters), Glyphs(characters)
    directions: dict[int, list[Fragment]] = {}
    for line in LINE.finditer(text):
        if matches := list(WORD.finditer(text, *line.span())):
            glyphs.face(*matches[0].span())
            fragments = directions.setdefault(glyphs.turns, [])
            for match in matches:
                for word in _words(match, glyphs):
                    _add(fragments, word, spaced=match is not matches[0])
    for fragments in directions.values():
        for fragment in fragments:
            if not (fragment.text.isascii() and fragment.text.isprintable()):
                paired = fragment.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
                fragment.text = paired.translate(SPELLING)
    return dict(sorted(directions.items(), key=lambda item: -len(item[1])))


class Glyphs:
    """Looks up characters' boxes, turned so that the current line runs left to right."""

    def __init__(self, characters: Any) -> None:
        self.handle, self.rect, self.turns = characters.raw, raw.FS_RECTF(), 0

    def face(self, start: int, end: int) -> None:
        self.turns = round(raw.FPDFText_GetCharAngle(self.handle, start) / math.tau * 4) % 4
        first, last = self.box(start), self.box(end - 1)
        if last[1] - first[1] > 2 * (first[3] - first[1]):  # upright letters written downwards
            self.turns = (self.turns + 1) % 4

    def box(self, index: int) -> Box:
        rect = self.rect
        raw.FPDFText_GetLooseCharBox(self.handle, index, rect)
        left, top, right, bottom = rect.left, -rect.top, rect.right, -rect.bottom
        for _ in range(self.turns):
            left, top, right, bottom = top, -right, bottom, -left
        return left, top, right, bottom


def _text(characters: Any) -> str:
    """One character for each of PDFium's indexes, which its own text does not always give."""
    text, count = str(characters.get_text_range()), characters.count_chars()
    if len(text) == count:
        return text
    codes = (raw.FPDFText_GetUnicode(characters.raw, index) for index in range(count))
    return "".join(LINE_END_HYPHEN if code == 2 else chr(min(code, 0x10FFFF)) for code in codes)


def _words(match: re.Match[str], glyphs: Glyphs) -> Iterator[Fragment]:
    """Only a word's ends are looked up, unless it is odd: a call for each letter is too slow."""
    text, start = match[0], match.start()
    first, last = glyphs.box(start), glyphs.box(match.end() - 1)
    height = max(first[3] - first[1], last[3] - last[1], 1.0)
    stretched = last[0] - first[2] > ((len(text) - 2) * LETTER_WIDTH + CELL_GAP) * height
    raised = text[-1].isdigit() and first[3] - last[3] > height / 4
    if not (stretched or raised):
        yield _fragment(text, first, last)
        return
    word = text[0]
    for index, letter in enumerate(text[1:], start + 1):
        before, box = glyphs.box(index - 1), glyphs.box(index)
        if box[0] - before[2] > CELL_GAP * height:  # PDFium can miss the space between two cells
            yield _fragment(word, first, before)
            word, first = "", box
        elif word[-1].isdigit() and before[3] - box[3] > height / 4:
            word += "^"  # or a power or a footnote's mark would be one more digit of the number
        word += letter
    yield _fragment(word, first, last)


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
            elif previous.text[-1].isdigit() and previous.y - word.y > height / 5:
                previous.text += "^"
            previous.text += word.text
            previous.left = min(previous.left, word.left)
            previous.right = max(previous.right, word.right)
            if word.height > 1.2 * previous.height:  # it began with a footnote's mark
                previous.y, previous.height = word.y, word.height
            return
    fragments.append(word)
