"""Where a PDF page's characters stand, and the stretches of text that they are gathered into."""

import ctypes
import math
import re
import struct
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pypdfium2 import raw

# MERGED glyphs: Where a PDF page's characters stand, and the stretches of text that they are gathered into.

CELL_GAP = 0.75  # of a line's height: a wider space separates cells
RECT = struct.Struct("4f")
FIRST_CJK = "\u2e80"

Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(slots=True)
class Fragment:
    """Places are as the text's reader sees them: x grows along the line and y down the page."""

    text: str
    left: float
    right: float
    y: float  # the middle of the line
    height: float
    # Where it could be parted: a count of words, and the left edge of the word after them.
    seams: list[tuple[int, float]] = field(default_factory=list)

    def overlap(self, other: "Fragment") -> float:
        """The width that the two share, or the gap between them as a negative number."""
        return min(self.right, other.right) - max(self.left, other.left)


Row = list[Fragment]  # at one height, from left to right


class Glyphs:
    """Looks up characters' boxes, turned so that the current line runs left to right."""

    def __init__(self, characters: Any) -> None:
        self.handle, self.turns = characters.raw, 0
        self.rect = raw.FS_RECTF()
        self.pointer = ctypes.byref(self.rect)

    def turn_to(self, index: int) -> None:
        self.turns = round(raw.FPDFText_GetCharAngle(self.handle, index) / math.tau * 4) % 4

    def face(self, word: re.Match[str]) -> None:
        self.turn_to(word.start())
        if word[0] >= FIRST_CJK:  # upright characters may be written downwards
            first, last = self.box(word.start()), self.box(word.end() - 1)
            if last[1] - first[1] > (first[3] - first[1]) / 2 > abs(last[0] - first[0]):
                self.turns = (self.turns + 1) % 4

    def drawn_at_once(self, start: int, count: int) -> bool:
        return bool(raw.FPDFText_CountRects(self.handle, start, count) == 1)

    def box(self, index: int) -> Box:
        raw.FPDFText_GetLooseCharBox(self.handle, index, self.pointer)
        left, top, right, bottom = RECT.unpack(self.rect)
        if not self.turns:
            return left, -top, right, -bottom
        if self.turns == 1:
            return -top, -right, -bottom, -left
        return (-right, bottom, -left, top) if self.turns == 2 else (bottom, left, top, right)


# MERGED bidi: Lines with Hebrew, Arabic or another right-to-left script, in the order in which they are read.
#
# A PDF only says where each glyph stands. PDFium's guess at their order differs with the program that
# made the file, so these lines are rebuilt from the places: sorted from left to right, and then put
# through the Unicode bidirectional algorithm backwards, for which there is no library.

WORD_GAP = 0.2  # of a line's height

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_LETTER = re.compile(r"[^\W\d_]")
_JOINED_FORMS = re.compile("[\ufb1d-\ufdff\ufe70-\ufefc]+")
_LAM_ALEF = re.compile("\u0644[\u0622\u0623\u0625\u0627]")
_BRACKETS = {bracket: pair for pair in ("()", "[]", "{}") for bracket in pair}

# The patterns below read a line's kinds, one letter a glyph. R and A are Hebrew and Arabic letters,
# L is any other letter, 0 a digit and ( a bracket. The signs . - and % stand for their classes.
_KINDS = {"R": "R", "AL": "A", "L": "L", "EN": "0", "AN": "0", "CS": ".", "ES": "-", "ET": "%"}
_LATIN = r"L(?:[^RA(]*(?:[L0]|\([^RA(]*\())*"
_RIGHTWARD_IN_HEBREW = re.compile(rf"{_LATIN}|%*0+(?:[.-]0+)*%*")
_RIGHTWARD_IN_ARABIC = re.compile(rf"{_LATIN}|0+(?:\.0+)*")  # which shows 15% as %15
_LEFTWARD = re.compile("[RA](?:[^L]*[RA])?")


@dataclass(slots=True)
class _Glyph:
    text: str  # several letters for a ligature, or a letter with its vowel marks
    left: float
    top: float
    right: float
    bottom: float

    @property
    def middle(self) -> float:
        return (self.left + self.right) / 2

    @property
    def height(self) -> float:
        return self.bottom - self.top


def has_right_to_left(text: str) -> bool:
    return not text.isascii() and _RIGHT_TO_LEFT.search(text) is not None


def is_mostly_right_to_left(text: str) -> bool:
    if not has_right_to_left(text):
        return False
    return 2 * len(_RIGHT_TO_LEFT.findall(text)) > len(_LETTER.findall(text))


def read_lines(characters: Iterable[tuple[str, Box]], leftward_page: bool) -> Iterator[Fragment]:
    for line in _lines(_glyphs(characters)):
        tallest = max(line, key=lambda glyph: glyph.height)
        y, height = (tallest.top + tallest.bottom) / 2, max(tallest.height, 1.0)
        cells = [
            Fragment(
                _read(_spaced(cell, height), leftward_page), cell[0].left, cell[-1].right, y, height
            )
            for cell in _cells(_with_marks(line), height)
        ]
        yield from reversed(cells) if leftward_page else cells


def _glyphs(characters: Iterable[tuple[str, Box]]) -> list[_Glyph]:
    """The letters of a ligature share one box. A space of no width is PDFium's own guess."""
    glyphs: list[_Glyph] = []
    last = None
    for letter, box in characters:
        if letter.isspace() and box[2] - box[0] < 0.5:
            continue
        if box != last or not (letter.isalpha() and glyphs[-1].text.isalpha()):
            glyphs.append(_Glyph(" " if letter.isspace() else letter, *box))
        elif has_right_to_left(letter) and not _LAM_ALEF.fullmatch(glyphs[-1].text + letter):
            # PDFium reverses such a ligature's letters, unless it has spelled them out itself.
            glyphs[-1].text = letter + glyphs[-1].text
        else:
            glyphs[-1].text += letter
        last = box
    return glyphs


def _lines(glyphs: list[_Glyph]) -> list[list[_Glyph]]:
    """PDFium's own line breaks will not do, since it adds one at a raised vowel mark."""
    lines: list[list[_Glyph]] = []
    tallest = None
    for glyph in glyphs:
        if tallest is None or not _are_level(glyph, tallest):
            lines.append([])
            tallest = glyph
        elif glyph.height > tallest.height and not _is_mark(glyph):
            tallest = glyph
        lines[-1].append(glyph)
    return lines


def _are_level(one: _Glyph, other: _Glyph) -> bool:
    shared = min(one.bottom, other.bottom) - max(one.top, other.top)
    return shared >= min(one.height, other.height) / 2


def _is_mark(glyph: _Glyph) -> bool:
    return unicodedata.category(glyph.text[0]) == "Mn"


def _with_marks(line: list[_Glyph]) -> list[_Glyph]:
    """From left to right, with each mark joined to the letter under it or next on its right."""
    letters = sorted((glyph for glyph in line if not _is_mark(glyph)), key=lambda g: g.middle)
    bases = [glyph for glyph in letters if glyph.text != " "]
    for mark in filter(_is_mark, line if bases else []):
        place = bisect_left(bases, mark.middle, key=lambda glyph: glyph.right)
        base = bases[min(place, len(bases) - 1)]
        base.text += mark.text
        base.left = min(base.left, mark.left)
    return letters


def _cells(line: list[_Glyph], height: float) -> list[list[_Glyph]]:
    """Stretches without a wide gap, and with no space at either end."""
    cells: list[list[_Glyph]] = []
    spaces: list[_Glyph] = []
    for glyph in line:
        if glyph.text == " ":
            spaces = [glyph]
            continue
        if cells and glyph.left - cells[-1][-1].right < CELL_GAP * height:
            cells[-1] += [*spaces, glyph]
        else:
            cells.append([glyph])
        spaces = []
    return cells


def _spaced(cell: list[_Glyph], height: float) -> list[str]:
    texts, edge = [cell[0].text], cell[0].right
    for glyph in cell[1:]:
        if glyph.left - edge > WORD_GAP * height and " " not in (texts[-1], glyph.text):
            texts.append(" ")
        texts.append(glyph.text)
        edge = max(edge, glyph.right)
    return texts


def _read(shown: list[str], leftward_page: bool) -> str:
    """The text of glyphs that are given from left to right."""
    kinds = "".join(map(_kind, shown))
    letters = re.sub("[^RAL]", "", kinds)
    ends_leftward = letters[:1] + letters[-1:] != "LL"
    if 2 * letters.count("L") < len(letters) or (leftward_page and ends_leftward and letters):
        order = _leftward(shown, kinds)
    else:
        order = list(shown)
        for run in _LEFTWARD.finditer(kinds):
            order[run.start() : run.end()] = _leftward(shown[run.start() : run.end()], run[0])
    text = _JOINED_FORMS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), "".join(order))
    return _face_brackets(text)


def _kind(glyph: str) -> str:
    return "(" if glyph in _BRACKETS else _KINDS.get(unicodedata.bidirectional(glyph[0]), " ")


def _leftward(shown: list[str], kinds: str) -> list[str]:
    """Read from the right, but for numbers and Latin phrases."""
    order = list(shown)
    for run in (_RIGHTWARD_IN_ARABIC if "A" in kinds else _RIGHTWARD_IN_HEBREW).finditer(kinds):
        order[run.start() : run.end()] = reversed(shown[run.start() : run.end()])
    return order[::-1]


def _face_brackets(text: str) -> str:
    """A file may name a mirrored bracket by its shape or its meaning, so its neighbours decide."""
    faced, depth = list(text), 0
    for place, character in enumerate(text):
        if pair := _BRACKETS.get(character):
            follows_word = bool(text[place - 1 : place].strip())
            leads_word = bool(text[place + 1 : place + 2].strip(" .,;:!?،؛؟"))
            opens = leads_word if leads_word != follows_word else depth == 0
            depth = depth + 1 if opens else max(depth - 1, 0)
            faced[place] = pair[0] if opens else pair[1]
    return "".join(faced)
