"""A PDF page's words, gathered into unbroken stretches of a line with their places."""

import math
import re
from dataclasses import dataclass
from typing import Any

from pypdfium2 import raw

LINE_END_HYPHEN = "\ufffe"  # PDFium's mark; no line break follows it
CELL_GAP = 0.75  # of a line's height: a wider space separates cells
LINE = re.compile(rf"[^\r\n{LINE_END_HYPHEN}]+{LINE_END_HYPHEN}?")
WORD = re.compile(r"\S+")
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

    def level_with(self, y: float, height: float) -> bool:
        return abs(self.y - y) < max(self.height, height) / 2


def read_fragments(characters: Any) -> dict[int, list[Fragment]]:
    """The fragments in the order drawn, by the quarter turns of their text, commonest first."""
    text, glyphs = _text(characters), Glyphs(characters)
    directions: dict[int, list[Fragment]] = {}
    for line in LINE.finditer(text):
        if words := list(WORD.finditer(text, *line.span())):
            glyphs.face(*words[0].span())
            fragments = directions.setdefault(glyphs.turns, [])
            for word in words:
                _add(fragments, word, glyphs, spaced=word is not words[0])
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


def _add(fragments: list[Fragment], word: re.Match[str], glyphs: Glyphs, spaced: bool) -> None:
    # Only a word's two ends are looked up: a call for every character would take most of the time.
    first, last = glyphs.box(word.start()), glyphs.box(word.end() - 1)
    left, right = min(first[0], last[0]), max(first[2], last[2])
    _, top, _, bottom = first if first[3] - first[1] >= last[3] - last[1] else last
    y, height = (top + bottom) / 2, max(bottom - top, 1.0)
    text = word[0]
    if first[3] - last[3] > height / 4 and text[-1].isdigit():
        text = _with_exponent(word, glyphs, first[3] - height / 4)
    if fragments and (previous := fragments[-1]).level_with(y, height):
        gap = max(left - previous.right, previous.left - right)
        if gap < CELL_GAP * max(height, previous.height):
            previous.text += " " * (spaced or gap > height / 8) + text
            previous.left, previous.right = min(previous.left, left), max(previous.right, right)
            if height > 1.2 * previous.height:  # it began with a footnote's mark
                previous.y, previous.height = y, height
            return
    fragments.append(Fragment(text, left, right, y, height))


def _with_exponent(word: re.Match[str], glyphs: Glyphs, raised: float) -> str:
    """Keep a power or a footnote's mark from becoming one more digit of the number before it."""
    split = next(n for n in range(len(word[0])) if glyphs.box(word.start() + n)[3] < raised)
    base, exponent = word[0][:split], word[0][split:]
    return f"{base}^{exponent}" if base[-1:].isdigit() else word[0]
