"""The places of a PDF page's characters, and the reading order of right-to-left lines.

A PDF only says where each glyph stands, and PDFium's guess at the order of Hebrew or Arabic differs
with the program that made the file. So these lines are rebuilt from the places: sorted from left to
right, and then put through the Unicode bidirectional algorithm backwards, for which there is no
library.
"""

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

CELL_GAP = 0.75  # of a line's height: a wider space separates cells
RECT = struct.Struct("4f")
MIN_SLANT = 0.1  # of a quarter turn; a crooked scan is tilted less
FIRST_CJK = "\u2e80"

Box = tuple[float, float, float, float]  # left, top, right, bottom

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
class Fragment:
    """An unbroken stretch of text on one line, with its place.

    Places are as the text's reader sees them: x grows along the line and y down the page.
    """

    text: str
    left: float
    right: float
    y: float  # the middle of the line
    height: float
    # Where it could be split: a count of words, and the left edge of the word after them.
    seams: list[tuple[int, float]] = field(default_factory=list)

    def overlap(self, other: "Fragment") -> float:
        """Return the width that the two share, or the gap between them as a negative number."""
        return min(self.right, other.right) - max(self.left, other.left)


Row = list[Fragment]  # at one height, from left to right


class GlyphLocator:
    """Looks up characters' boxes, turned so that the current line runs left to right."""

    def __init__(self, characters: Any) -> None:
        self.handle = characters.raw
        self.turns = 0  # quarter turns of the current line
        self.seems_slanted = False  # true also of letters that are sheared to look italic
        self.rect = raw.FS_RECTF()
        self.pointer = ctypes.byref(self.rect)

    def turn_to(self, index: int) -> None:
        """Take the line's direction from the angle of one character."""
        quarters = raw.FPDFText_GetCharAngle(self.handle, index) / math.tau * 4
        self.turns = round(quarters) % 4
        self.seems_slanted = abs(quarters - round(quarters)) > MIN_SLANT

    def is_slanted(self, index: int) -> bool:
        """Return whether a character's baseline is parallel to no edge of the page."""
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(self.handle, index, matrix)
        quarters = math.atan2(matrix.b, matrix.a) / math.tau * 4
        return abs(quarters - round(quarters)) > MIN_SLANT

    def lightness(self, index: int) -> float:
        """Return how light a character looks on white paper, from 0 for black to 1 for white."""
        get_colour = raw.FPDFText_GetFillColor
        if self.render_mode(index) == raw.FPDF_TEXTRENDERMODE_STROKE:
            get_colour = raw.FPDFText_GetStrokeColor
        return lightness(get_colour, self.handle, index)

    def render_mode(self, index: int) -> int:
        """Return whether a character is filled, outlined or invisible, as PDFium's constant."""
        item = raw.FPDFText_GetTextObject(self.handle, index)
        return int(raw.FPDFTextObj_GetTextRenderMode(item))

    def turn_to_word(self, word: re.Match[str]) -> None:
        """Take the line's direction from its first word, which may be written downwards."""
        self.turn_to(word.start())
        if word[0] >= FIRST_CJK:  # upright characters may be written downwards
            first, last = self.box(word.start()), self.box(word.end() - 1)
            if last[1] - first[1] > (first[3] - first[1]) / 2 > abs(last[0] - first[0]):
                self.turns = (self.turns + 1) % 4

    def drawn_at_once(self, start: int, count: int) -> bool:
        """Return whether a range of characters was drawn as one piece of text."""
        return bool(raw.FPDFText_CountRects(self.handle, start, count) == 1)

    def box(self, index: int) -> Box:
        """Return a character's box, turned to the direction of the line."""
        raw.FPDFText_GetLooseCharBox(self.handle, index, self.pointer)
        left, top, right, bottom = RECT.unpack(self.rect)
        if not self.turns:
            return left, -top, right, -bottom
        return turned((left, -top, right, -bottom), self.turns)


def turned(box: Box, turns: int) -> Box:
    """Return an upright box as the reader of text with this many quarter turns sees it."""
    left, top, right, bottom = box
    if turns == 1:
        return top, -right, bottom, -left
    if turns == 2:
        return -right, -bottom, -left, -top
    if turns == 3:
        return -bottom, left, -top, right
    return box


def lightness(get_colour: Any, *subject: Any) -> float:
    """Return how light the colour that a PDFium function gives looks on white, from 0 to 1."""
    red, green, blue, alpha = (ctypes.c_uint() for _ in range(4))
    if not get_colour(*subject, red, green, blue, alpha):
        return 0.0
    grey = (0.3 * red.value + 0.59 * green.value + 0.11 * blue.value) / 255
    return 1 - (1 - grey) * alpha.value / 255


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
    """Return whether any character is of a right-to-left script."""
    return not text.isascii() and _RIGHT_TO_LEFT.search(text) is not None


def is_mostly_right_to_left(text: str) -> bool:
    """Return whether over half of the letters are of a right-to-left script."""
    if not has_right_to_left(text):
        return False
    return 2 * len(_RIGHT_TO_LEFT.findall(text)) > len(_LETTER.findall(text))


def read_bidi_lines(
    characters: Iterable[tuple[str, Box]], leftward_page: bool
) -> Iterator[Fragment]:
    """Yield the fragments of lines with right-to-left text, each in reading order.

    `leftward_page` says that the page as a whole is read from the right.
    """
    for line in _lines(_glyphs(characters)):
        tallest = max(line, key=lambda glyph: glyph.height)
        y = (tallest.top + tallest.bottom) / 2
        height = max(tallest.height, 1.0)
        fragments = []
        for cell in _cells(_attach_marks(line), height):
            text = _in_reading_order(_texts_with_spaces(cell, height), leftward_page)
            fragments.append(Fragment(text, cell[0].left, cell[-1].right, y, height))
        if leftward_page:
            fragments.reverse()
        yield from fragments


def _glyphs(characters: Iterable[tuple[str, Box]]) -> list[_Glyph]:
    """Group characters into glyphs, joining the letters of a ligature, which share one box.

    A space of no width is only PDFium's guess, and is dropped.
    """
    glyphs: list[_Glyph] = []
    last = None
    for letter, box in characters:
        if letter.isspace() and box[2] - box[0] < 0.5:
            continue
        in_ligature = box == last and letter.isalpha() and glyphs[-1].text.isalpha()
        if not in_ligature:
            glyphs.append(_Glyph(" " if letter.isspace() else letter, *box))
        elif has_right_to_left(letter) and not _LAM_ALEF.fullmatch(glyphs[-1].text + letter):
            # PDFium reverses such a ligature's letters, unless it has spelled them out itself.
            glyphs[-1].text = letter + glyphs[-1].text
        else:
            glyphs[-1].text += letter
        last = box
    return glyphs


def _lines(glyphs: list[_Glyph]) -> list[list[_Glyph]]:
    """Group glyphs into lines by height, since PDFium breaks a line at a raised vowel mark."""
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
    """Return whether two glyphs overlap vertically by half the smaller one's height."""
    shared = min(one.bottom, other.bottom) - max(one.top, other.top)
    return shared >= min(one.height, other.height) / 2


def _is_mark(glyph: _Glyph) -> bool:
    """Return whether a glyph is a combining mark, such as a vowel sign."""
    return unicodedata.category(glyph.text[0]) == "Mn"


def _attach_marks(line: list[_Glyph]) -> list[_Glyph]:
    """Sort glyphs from left to right, joining each mark to the letter under or right of it."""
    letters = sorted((glyph for glyph in line if not _is_mark(glyph)), key=lambda g: g.middle)
    bases = [glyph for glyph in letters if glyph.text != " "]
    if not bases:
        return letters
    for mark in filter(_is_mark, line):
        place = bisect_left(bases, mark.middle, key=lambda glyph: glyph.right)
        base = bases[min(place, len(bases) - 1)]
        base.text += mark.text
        base.left = min(base.left, mark.left)
    return letters


def _cells(line: list[_Glyph], height: float) -> list[list[_Glyph]]:
    """Split a line at its wide gaps, dropping the spaces at the ends of each piece."""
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


def _texts_with_spaces(cell: list[_Glyph], height: float) -> list[str]:
    """Return the glyphs' texts, with a space added at each gap between words."""
    texts = [cell[0].text]
    edge = cell[0].right
    for glyph in cell[1:]:
        if glyph.left - edge > WORD_GAP * height and " " not in (texts[-1], glyph.text):
            texts.append(" ")
        texts.append(glyph.text)
        edge = max(edge, glyph.right)
    return texts


def _in_reading_order(shown: list[str], leftward_page: bool) -> str:
    """Return the text of glyphs that are given from left to right, in reading order."""
    kinds = "".join(map(_kind, shown))
    letters = re.sub("[^RAL]", "", kinds)
    ends_leftward = letters[:1] + letters[-1:] != "LL"
    mostly_leftward = 2 * letters.count("L") < len(letters)
    follows_page = leftward_page and ends_leftward and bool(letters)
    if mostly_leftward or follows_page:
        order = _read_from_right(shown, kinds)
    else:
        order = list(shown)
        for run in _LEFTWARD.finditer(kinds):
            order[run.start() : run.end()] = _read_from_right(
                shown[run.start() : run.end()], run[0]
            )
    text = _JOINED_FORMS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), "".join(order))
    return _orient_brackets(text)


def _kind(glyph: str) -> str:
    """Return the letter that stands for a glyph's bidirectional class in the patterns above."""
    return "(" if glyph in _BRACKETS else _KINDS.get(unicodedata.bidirectional(glyph[0]), " ")


def _read_from_right(shown: list[str], kinds: str) -> list[str]:
    """Reverse the glyphs, except within numbers and Latin phrases."""
    order = list(shown)
    rightward = _RIGHTWARD_IN_ARABIC if "A" in kinds else _RIGHTWARD_IN_HEBREW
    for run in rightward.finditer(kinds):
        order[run.start() : run.end()] = reversed(shown[run.start() : run.end()])
    return order[::-1]


def _orient_brackets(text: str) -> str:
    """Make each bracket an opening or a closing one, according to its neighbours.

    A file may name a mirrored bracket by its shape or by its meaning.
    """
    oriented = list(text)
    depth = 0
    for place, character in enumerate(text):
        if character not in _BRACKETS:
            continue
        opening, closing = tuple(_BRACKETS[character])
        follows_word = bool(text[place - 1 : place].strip())
        leads_word = bool(text[place + 1 : place + 2].strip(" .,;:!?،؛؟"))
        opens = leads_word if leads_word != follows_word else depth == 0
        if opens:
            oriented[place] = opening
            depth += 1
        else:
            oriented[place] = closing
            depth = max(depth - 1, 0)
    return "".join(oriented)
