"""Read a PDF page's characters into fragments, as its print shows them.

Raised marks and struck-out words are marked. A watermark and the line numbers in a margin are no
part of the text, so they are taken out and named in a notice.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median
from typing import Any

from pypdfium2 import raw

from lilith.documents.pdf.glyphs import (
    CELL_GAP,
    Box,
    Fragment,
    GlyphLocator,
    has_right_to_left,
    is_mostly_right_to_left,
    read_bidi_lines,
    turned,
)
from lilith.documents.pdf.graphics import STRUCK, find_struck_runs, lines_across_text
from lilith.documents.pdf.layout import continues_sentence, group_rows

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

PRINTED = re.compile(r"\S")
DIGIT = re.compile(r"\d")
ENDS_IN_NUMBER = re.compile(r"\d[.,]?$")
STARTS_WITH_NUMBER = re.compile(r"[-−–+.,]?\d")
FOOTNOTE_NUMBERS = re.compile(r"\d{1,3}(?:,\d{1,2})*,?")
LOOSE_MARK = re.compile(r"(?:\(\w{1,2}\),? ?)+|\d{1,2}(?:, ?\d{1,2})*")
ORDINAL_ENDINGS = ("st", "nd", "rd", "th")
SMALLER = 0.85  # a raised or lowered mark is at most this share of its line's height

MIN_WATERMARK_HEIGHT = 26  # in points, of one that is not slanted
PALE = 0.55  # in lightness
WHITE = 0.99  # shows only on a dark ground, as a title does
TITLE_DEPTH = 0.25  # of the page's height
MAX_WATERMARK_CHARS = 300  # without repeats; a page with more is itself set at a slant

MIN_LINE_NUMBERS = 4
MIN_RULED_LINES = 12  # numbers that run down the margin whatever stands beside them
MARGIN_WIDTH = 71  # in points


@dataclass
class TextLayer:
    """A page's text with its places, and the notices about it."""

    # The fragments in the order drawn, by their quarter turns. The commonest direction is first.
    directions: dict[int, list[Fragment]]
    notices: list[str]
    frame: Box  # the page, turned to the first direction
    is_invisible: bool  # as the recognised text that a scanner lays over its picture is

    def depth(self, fragment: Fragment) -> float:
        """Return how far down the page a fragment of the first direction is, from 0 to 1."""
        _, top, _, bottom = self.frame
        return (fragment.y - top) / max(bottom - top, 1.0)


def read_text_layer(page: Any, characters: Any, lines: list[Box], struck: list[Box]) -> TextLayer:
    """Return a page's text layer, given its thin drawn lines and the areas marked as struck out."""
    text = _indexed_text(characters)
    glyphs = GlyphLocator(characters)
    left, bottom, right, top = page.get_bbox()
    upright = (left, -top, right, -bottom)
    notices = []
    reader = _FragmentReader(text, glyphs)
    directions = reader.read()
    if reader.may_have_watermark:
        text, watermark = _without_watermark(text, glyphs, upright)
        if watermark:
            notices.append(f'[Watermark or slanted text, kept apart: "{watermark}"]')
            directions = _FragmentReader(text, glyphs).read()
    runs = find_struck_runs(text, glyphs, lines_across_text(page, lines, directions), struck)
    if runs:
        directions = _FragmentReader(text, glyphs, runs).read()
        notices += _describe_struck(text, runs)
    turns = next(iter(directions), 0)
    frame = turned(upright, turns)
    if directions:
        directions[turns] = _attach_loose_marks(directions[turns])
        directions[turns], remarks = _without_line_numbers(directions[turns], frame)
        notices += remarks
    middle = PRINTED.search(text, len(text) // 2)
    mode = glyphs.render_mode(middle.start()) if middle else None
    return TextLayer(directions, notices, frame, mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE)


class _FragmentReader:
    """Reads a page's words and joins those that stand together into fragments."""

    def __init__(self, text: str, glyphs: GlyphLocator, struck: list[range] | None = None) -> None:
        self.text = text
        self.glyphs = glyphs
        self.struck_starts = {run[0] for run in struck or ()}
        self.struck_ends = {run[-1] for run in struck or ()}
        self.directions: dict[int, list[Fragment]] = {}
        self.may_have_watermark = False
        self.last_word = Fragment("", 0, 0, 0, 1)

    def read(self) -> dict[int, list[Fragment]]:
        """Return the fragments by their quarter turns, with the commonest direction first."""
        text, glyphs = self.text, self.glyphs
        leftward_page = is_mostly_right_to_left(text)
        for leftward, run in groupby(LINE.finditer(text), lambda line: has_right_to_left(line[0])):
            lines = list(run)
            if not leftward:
                for line in lines:
                    self._read_line(line)
                continue
            for line in lines:
                self.may_have_watermark |= _is_watermark(line.start(), glyphs)
            glyphs.turn_to(lines[0].start())
            indexes = range(lines[0].start(), lines[-1].end())
            found = read_bidi_lines(((text[n], glyphs.box(n)) for n in indexes), leftward_page)
            self.directions.setdefault(glyphs.turns, []).extend(found)
        for fragments in self.directions.values():
            for fragment in fragments:
                if not (fragment.text.isascii() and fragment.text.isprintable()):
                    fragment.text = _spelled(fragment.text)
        return dict(sorted(self.directions.items(), key=lambda item: -len(item[1])))

    def _read_line(self, line: re.Match[str]) -> None:
        """Add a left-to-right line's words to the fragments of its direction."""
        matches = list(PHRASE_OR_WORD.finditer(self.text, *line.span()))
        if not matches:
            return
        self.glyphs.turn_to_word(matches[0])
        if self.glyphs.seems_slanted:
            self.may_have_watermark |= self.glyphs.is_slanted(matches[0].start())
        fragments = self.directions.setdefault(self.glyphs.turns, [])
        spaced = False
        for match in matches:
            self._read_word(match, fragments, spaced)
            spaced = True

    def _read_word(self, match: re.Match[str], fragments: list[Fragment], spaced: bool) -> None:
        """Add a word or a plain phrase whole, or in pieces if it is unevenly set.

        Only its ends are looked up at first, because a call for each letter is too slow.
        """
        glyphs = self.glyphs
        text = match[0]
        start, end = match.span()
        first = last = glyphs.box(start)
        if end - start > 1:
            last = glyphs.box(end - 1)
        word = _fragment(text, first, last)
        height = word.height
        if height >= MIN_WATERMARK_HEIGHT:
            self.may_have_watermark |= _is_watermark(start, glyphs)
            self.may_have_watermark |= _is_watermark(end - 1, glyphs)
        stretched = last[0] - first[2] > ((len(text) - 2) * LETTER_WIDTH + CELL_GAP) * height
        is_level = (first[1] == last[1] and first[3] == last[3]) or _are_level(first, last, height)
        if not is_level:
            self.may_have_watermark |= glyphs.is_slanted(end - 1)
        whole = is_level and not stretched and not self.struck_starts
        is_phrase = match.lastgroup is not None
        may_hide_mark = not text.isalpha() and DIGIT.search(text, 1, len(text) - 1)
        if whole and (is_phrase or may_hide_mark):
            whole = glyphs.drawn_at_once(start, len(text))
        if whole:
            self._add(fragments, word, spaced)
        elif is_phrase:
            for part in WORD.finditer(self.text, start, end):
                self._read_word(part, fragments, spaced)
                spaced = True
        else:
            for piece in self._pieces(start, end, height):
                self._add(fragments, piece, spaced)
                spaced = False

    def _pieces(self, start: int, end: int, height: float) -> Iterator[Fragment]:
        """Yield a word's pieces, split at wide gaps and where letters are raised or lowered."""
        first = box = self.glyphs.box(start)
        piece = ""
        for index in range(start, end):
            before = box
            if index > start:
                box = self.glyphs.box(index)
            # PDFium can miss the space between two cells, side by side or one above the other.
            is_apart = box[0] - before[2] > CELL_GAP * height
            if is_apart or not _are_level(before, box, height):
                yield _fragment(piece, first, before)
                piece, first = "", box
            if index in self.struck_starts:
                piece += STRUCK
            piece += self.text[index]
            if index in self.struck_ends:
                piece += STRUCK
        yield _fragment(piece, first, box)

    def _add(self, fragments: list[Fragment], word: Fragment, spaced: bool) -> None:
        """Join a word to the last fragment if it is close by on the same line, or append it."""
        before, self.last_word = self.last_word, word
        if not fragments:
            fragments.append(word)
            return
        previous = fragments[-1]
        is_alike = word.y == previous.y == before.y and word.height == previous.height
        if spaced and is_alike and 0 <= word.left - previous.right < CELL_GAP * word.height:
            previous.text += " " + word.text  # Nearly every word ends here, so this is kept short.
            previous.right = word.right
            if len(previous.seams) < MAX_SEAMS:
                previous.seams.append((previous.text.count(" ") - word.text.count(" "), word.left))
            return
        height = max(word.height, previous.height)
        gap = max(word.left - previous.right, previous.left - word.right)
        if abs(word.y - previous.y) >= height / 2 or gap >= CELL_GAP * height:
            fragments.append(word)
            return
        spaced = spaced or gap > height / 8
        joint = " " if spaced else ""
        if word.y != before.y:
            joint = _joint(before, word, spaced)
        previous.text += joint
        if joint == " " and len(previous.seams) < MAX_SEAMS:
            previous.seams.append((previous.text.count(" "), word.left))
        previous.text += word.text
        previous.left = min(previous.left, word.left)
        previous.right = max(previous.right, word.right)
        if word.height > 1.2 * previous.height:  # it began with a footnote's mark
            previous.y, previous.height = word.y, word.height


def _are_level(one: Box, other: Box, height: float) -> bool:
    """Return whether two characters are of about one size and stand on one baseline."""
    return abs(one[3] - other[3]) < height / 5 and abs(one[1] - other[1]) < height / 5


def _joint(before: Fragment, word: Fragment, spaced: bool) -> str:
    """Return what to write between two neighbouring words that are set at different heights.

    Unmarked, a power, an index or a footnote's mark would read as more digits of a number. So "^"
    goes before what is raised, "_" before digits that are lowered after a number, and a space
    before a number that follows either.
    """
    rise = (before.y + before.height / 2 - word.y - word.height / 2) / before.height
    is_smaller = word.height < SMALLER * before.height
    is_larger = before.height < SMALLER * word.height
    is_raised = rise > 0.2 and word.y < before.y and not is_larger
    if spaced:
        is_mark = is_raised and is_smaller and FOOTNOTE_NUMBERS.fullmatch(word.text)
        return " ^" if is_mark else " "
    follows_number = ENDS_IN_NUMBER.search(before.text[-2:]) is not None
    is_number = STARTS_WITH_NUMBER.match(word.text) is not None
    if is_raised:
        needs_mark = is_number or (follows_number and word.text.lower() not in ORDINAL_ENDINGS)
        return "^" if needs_mark else ""
    if not (follows_number and word.text[0].isdigit()):
        return ""
    if is_smaller and rise < 0.02:
        return "_"
    return " " if is_larger or rise < -0.2 else ""


def _attach_loose_marks(fragments: list[Fragment]) -> list[Fragment]:
    """Join each raised mark that was drawn out of turn to its word, or it would be a cell."""
    marks = [f for f in fragments if len(f.text) < 10 and LOOSE_MARK.fullmatch(f.text)]
    if not marks:
        return fragments
    ordered = sorted(fragments, key=lambda fragment: fragment.y)
    levels = [fragment.y for fragment in ordered]
    attached = set()
    for mark in marks:
        first = bisect_left(levels, mark.y + mark.height / 8)
        for word in ordered[first : bisect_left(levels, mark.y + mark.height)]:
            is_next = abs(mark.left - word.right) < word.height / 2
            if is_next and mark.height < SMALLER * word.height:
                word.text += (_joint(word, mark, spaced=False) or " ") + mark.text
                word.right = max(word.right, mark.right)
                attached.add(id(mark))
                break
    return [fragment for fragment in fragments if id(fragment) not in attached]


def _spelled(text: str) -> str:
    """Return text with its surrogates paired, ligatures spelled out and control codes replaced."""
    paired = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return paired.translate(SPELLING)


def _indexed_text(characters: Any) -> str:
    """Return a page's text with exactly one character for each of PDFium's indexes."""
    text = str(characters.get_text_range())
    count = characters.count_chars()
    if len(text) == count:
        return text
    codes = (raw.FPDFText_GetUnicode(characters.raw, index) for index in range(count))
    return "".join(LINE_END_HYPHEN if code == 2 else chr(min(code, 0x10FFFF)) for code in codes)


def _fragment(text: str, first: Box, last: Box) -> Fragment:
    """Return the fragment that reaches from its first character's box to its last one's."""
    left, top, right, bottom = first
    # This runs for every word, and plain comparisons are quicker than min and max.
    if last[3] - last[1] > bottom - top:
        _, top, _, bottom = last
    if last[0] < left:
        left = last[0]
    if last[2] > right:
        right = last[2]
    return Fragment(text, left, right, (top + bottom) / 2, max(bottom - top, 1.0))


def _describe_struck(text: str, runs: list[range]) -> list[str]:
    """Return the notices for struck-out text, quoting what could not be marked in its place."""
    notices = []
    for line in LINE.finditer(text):
        if not has_right_to_left(line[0]):
            continue
        for run in runs:
            if line.start() <= run.start < line.end():
                notices.append(f'[Struck out "{_spelled(text[run.start : run.stop])}"]')
    if len(notices) < len(runs):
        notices.append(f"[Text between {STRUCK} and {STRUCK} is struck out on this page.]")
    return notices


# Watermarks


def _is_watermark(index: int, glyphs: GlyphLocator) -> bool:
    """Return whether a character is slanted, or large and pale."""
    if glyphs.is_slanted(index):
        return True
    left, top, right, bottom = glyphs.box(index)
    is_large = max(bottom - top, right - left) >= MIN_WATERMARK_HEIGHT
    return is_large and PALE <= glyphs.lightness(index) < WHITE


def _without_watermark(text: str, glyphs: GlyphLocator, frame: Box) -> tuple[str, str]:
    """Return a page's text with line breaks in place of its watermark, and the watermark."""
    glyphs.turns = 0
    printed = [index for index, letter in enumerate(text) if not letter.isspace()]
    marked = {index for index in printed if _is_watermark(index, glyphs)}
    others = [index for index in printed if index not in marked]
    if not _is_pale_stamp(marked, others, glyphs, frame):
        marked = set(filter(glyphs.is_slanted, marked))
    kept = list(text)
    taken = [" "] * len(text)
    for index in marked:
        kept[index], taken[index] = "\n", text[index]
    phrases = re.split(" {2,}", "".join(taken).strip())
    if any(len(phrase) > 1 for phrase in phrases):
        watermark = " ".join(dict.fromkeys(phrases))
    else:  # PDFium has put each letter on a line of its own.
        watermark = "".join(phrases)
    if len(watermark) > MAX_WATERMARK_CHARS and len(marked) > len(others):
        return text, ""
    return "".join(kept), _spelled(watermark.replace(LINE_END_HYPHEN, "-"))


def _is_pale_stamp(marked: set[int], others: list[int], glyphs: GlyphLocator, frame: Box) -> bool:
    """Return whether large pale letters lie across a page, and are not its title.

    They are no stamp where all the print is pale, as on a dark slide.
    """
    sample = others[:: len(others) // 20 + 1]
    if not sample or median(map(glyphs.lightness, sample)) >= PALE:
        return False
    title_end = frame[1] + TITLE_DEPTH * (frame[3] - frame[1])
    boxes = [glyphs.box(index) for index in marked]
    if any(bottom > title_end for _, _, _, bottom in boxes):
        return True
    for index in others:
        left, top, right, bottom = glyphs.box(index)
        x, y = (left + right) / 2, (top + bottom) / 2
        if y < title_end and any(b[0] < x < b[2] and b[1] < y < b[3] for b in boxes):
            return True
    return False


# Line numbers


def _without_line_numbers(
    fragments: list[Fragment], frame: Box
) -> tuple[list[Fragment], list[str]]:
    """Return the fragments without the line numbers in either margin, and a notice of those."""
    numbers = [f for f in fragments if len(f.text) < 6 and f.text.isdecimal()]
    if len(numbers) < MIN_LINE_NUMBERS:
        return fragments, []
    notices = []
    for outermost in (min(numbers, key=lambda f: f.left), max(numbers, key=lambda f: f.right)):
        column = [f for f in numbers if f.overlap(outermost) > -f.height / 2]
        run = _longest_count(sorted(column, key=lambda f: f.y))
        if len(run) < MIN_LINE_NUMBERS:
            continue
        taken = set(map(id, run))
        rest = [fragment for fragment in fragments if id(fragment) not in taken]
        if len(rest) < len(fragments) and _are_line_numbers(run, rest, frame):
            fragments = rest
            first, last = run[0].text, run[-1].text
            notices.append(f"[The margin's line numbers, {first} to {last}, are left out.]")
    return fragments, notices


def _longest_count(column: list[Fragment]) -> list[Fragment]:
    """Return the longest stretch of numbers that counts up in ones, fives or tens."""
    longest: list[Fragment] = []
    for step, pairs in groupby(pairwise(column), lambda p: int(p[1].text) - int(p[0].text)):
        stretch = list(pairs)
        if step in (1, 5, 10) and len(stretch) >= len(longest):
            longest = [stretch[0][0], *(below for _, below in stretch)]
    return longest


def _are_line_numbers(run: list[Fragment], rest: list[Fragment], frame: Box) -> bool:
    """Return whether a column of rising numbers counts lines, not a list's items or a table's rows.

    It must stand outside all the text, under no heading. Then either sentences run on from one
    number to the next, or the numbers are ruled evenly down the page's margin.
    """
    height = run[0].height
    left = min(number.left for number in run)
    right = max(number.right for number in run)
    beside = [f for f in rest if run[0].y - 2.5 * height < f.y < run[-1].y + height]
    is_outside = all(f.left > right for f in beside) or all(f.right < left for f in beside)
    if not beside or not is_outside:
        return False
    rows = group_rows([f for f in beside if f.y > run[0].y - height / 2])
    steps = [below.y - above.y for above, below in pairwise(run)]
    is_ruled = len(run) >= MIN_RULED_LINES and max(steps) - min(steps) < height / 4
    # A note or a list's item may wrap, but the line that has its number starts a sentence.
    counted = [row for row in rows if _is_numbered(row[0], run)]
    running = sum(all(map(continues_sentence, row)) for row in counted)
    if running >= max(2, len(counted) / 4):
        return True
    if not is_ruled or run[0].text != "1":
        return False
    in_margin = right < frame[0] + MARGIN_WIDTH and all(f.left > right for f in rest)
    has_blank_lines = len(rows) < len(run) - 1
    is_under_headings = len(beside) - sum(map(len, rows)) > 1
    return not is_under_headings and (in_margin or has_blank_lines)


def _is_numbered(line: Fragment, numbers: list[Fragment]) -> bool:
    """Return whether one of the numbers, which are sorted downwards, is level with a line."""
    place = bisect_left(numbers, line.y - line.height / 2, key=lambda number: number.y)
    return place < len(numbers) and numbers[place].y < line.y + line.height / 2
