"""Finding a quote or a table's cell among the words of a page, with what must be shown around it.

Only letters and digits are compared, since the readers change spaces, hyphens and quotation marks.
Words that cannot be told from others like them are not found: a wrong mark is worse than none.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import median

from lilith.documents.images import Box
from lilith.documents.printed_page import Word, union

# These are in heights of a line.
PHRASE_GAP = 0.9  # a wider space parts columns and cells
CONTEXT = 0.7  # lines within this distance of a mark are shown with it

GUTTER = 0.45  # of the text's width: a second column starts to the right of it
MAX_OMITTED_CHARS = 1500  # by one ellipsis
MAX_MATCHES = 200
NEIGHBOURS = 5  # the words on each side of a figure, by which it is found if its sentence is not

_ELLIPSIS = re.compile(r"…|\.{3}|\[[^\]]*\]")
_NOT_COMPARED = re.compile(r"(?<!\d)[.,]|[.,](?!\d)|[^\w.,]|_")

Match = tuple[Word, ...]


@dataclass(frozen=True)
class Wanted:
    """Words to be marked on a page."""

    words: str  # a quote, a sentence, or a row with bars between its cells
    value: str = ""  # the figure among them that is marked. Without one, they all are.
    headings: tuple[str, ...] = ()  # lines that stand above them, such as a table's scale
    labels: tuple[str, ...] = ()  # what the value's row and column are called
    contradicts: bool = False


@dataclass(frozen=True)
class Spot:
    """Where wanted words stand."""

    marks: tuple[Box, ...]
    shown: tuple[Box, ...]  # their lines, and their headings
    is_value: bool
    lacks_headings: bool  # they may stand on an earlier page
    line_height: float


def _key(text: str) -> str:
    """Return a text's letters and digits, with a point for each separator inside a number."""
    return "".join(_parts(text))


def _parts(text: str) -> list[str]:
    """Return the words and numbers that make up a text's key."""
    plain = unicodedata.normalize("NFKD", text).casefold()
    return [part.replace(",", ".") for part in _NOT_COMPARED.split(plain)]


def _box(words: Iterable[Word]) -> Box:
    return union([word.box for word in words])


def _middle(box: Box) -> float:
    return (box[1] + box[3]) / 2


def overlaps(one: Box, other: Box) -> bool:
    """Return whether two boxes share any area."""
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


class _WordOrder:
    """Words in one order of reading, as a text that can be searched."""

    def __init__(self, words: Iterable[Word]) -> None:
        self._words = [word for word in words if _key(word.text)]
        keys = [_key(word.text) for word in self._words]
        self._text = "".join(keys)
        parts = (part for word in self._words for part in _parts(word.text))
        self._starts = {0, *accumulate(map(len, parts))}
        self._owners = [place for place, key in enumerate(keys) for _ in key]

    def find(self, text: str) -> list[Match]:
        """Return each place where a text stands. An ellipsis in it may stand for some words."""
        whole = [_key(text)]
        pieces = list(filter(None, map(_key, _ELLIPSIS.split(text))))
        if not pieces:
            return []
        return self._find_pieces(whole) or self._find_pieces(pieces)

    def _find_pieces(self, pieces: Sequence[str]) -> list[Match]:
        matches: list[Match] = []
        start = self._next(pieces[0], 0, len(self._text))
        while start is not None and len(matches) < MAX_MATCHES:
            spans = [(start, start + len(pieces[0]))]
            for piece in pieces[1:]:
                after = spans[-1][1]
                found = self._next(piece, after, after + MAX_OMITTED_CHARS + len(piece))
                if found is None:
                    break
                spans.append((found, found + len(piece)))
            else:
                owners = [owner for left, right in spans for owner in self._owners[left:right]]
                matches.append(tuple(self._words[owner] for owner in dict.fromkeys(owners)))
            start = self._next(pieces[0], start + 1, len(self._text))
        return matches

    def _next(self, key: str, start: int, end: int) -> int | None:
        """Return where a key next stands without being a part of a longer number."""
        while (start := self._text.find(key, start, end)) >= 0:
            if not self._splits_a_number(start) and not self._splits_a_number(start + len(key)):
                return start
            start += 1
        return None

    def _splits_a_number(self, place: int) -> bool:
        if place in self._starts:
            return False
        return self._text[place - 1 : place + 1].replace(".", "").isdigit()


class PageSearch:
    """The words of one page, in which quotes and cells are looked for."""

    def __init__(self, words: Sequence[Word]) -> None:
        self._words = words
        self._lines = _lines(words)
        self._phrases = [phrase for line in self._lines for phrase in _phrases(line)]
        # The file's order follows columns and wrapped cells. The lines' order follows a table
        # that was drawn a column at a time. The last follows two columns that OCR read across.
        by_line = [word for line in self._lines for word in line]
        left, _, right, _ = _box(words) if words else (0, 0, 0, 0)
        gutter = left + GUTTER * (right - left)
        by_column = sorted(self._phrases, key=lambda phrase: phrase[0].box[0] > gutter)
        self._orders = [
            _WordOrder(words),
            _WordOrder(by_line),
            _WordOrder(word for phrase in by_column for word in phrase),
        ]

    def locate(self, wanted: Wanted) -> Spot | None:
        """Return where the wanted words stand, or None if they are not found in just one place."""
        matches = self._find(wanted.words) or self._find(_around_value(wanted))
        match = self._choose(matches, wanted)
        if not match:
            return None
        height = median(word.box[3] - word.box[1] for word in match)
        headings = self._headings(wanted.headings, _box(match))
        cell = self._cell(match, wanted, headings)
        marks = [_box(phrase) for line in _lines(cell or match) for phrase in _phrases(line)]
        shown = []
        for line in _lines(match):
            left, top, right, bottom = _box(line)
            reach = CONTEXT * height
            shown.append(self._whole((left, top - reach, right, bottom + reach)))
        above = [*headings, *self._section(headings, _box(match))]
        shown += [self._whole(_box(heading), is_line=True) for heading in above]
        lacks_headings = bool(wanted.headings) and not headings
        return Spot(tuple(marks), tuple(shown), bool(cell), lacks_headings, height)

    def last_headings(self, lines: Sequence[str]) -> list[Box]:
        """Return the boxes of the headings of a table that runs on to a later page."""
        below_all = (0, math.inf, 0, math.inf)
        if not self._headings(lines[-1:], below_all):
            return []
        found = self._headings(lines, below_all)
        return [self._whole(_box(heading), is_line=True) for heading in found]

    def _find(self, text: str) -> list[Match]:
        """Return the places of a text in the first order of reading that has it."""
        return next(filter(None, (order.find(text) for order in self._orders)), [])

    def _choose(self, matches: Sequence[Match], wanted: Wanted) -> Match | None:
        """Return the one match that is meant, telling equal rows apart by their headings."""
        if len(matches) > 1:
            matches = [match for match in matches if _is_whole(match, wanted.words)] or matches
        if len(matches) > 1 and wanted.headings:
            matches = self._first_under(wanted.headings[-1], matches)
        return matches[0] if len(matches) == 1 else None

    def _first_under(self, heading: str, matches: Sequence[Match]) -> list[Match]:
        """Return the first match below each place where a heading stands."""
        firsts = []
        for place in self._find(heading):
            below = [match for match in matches if _middle(_box(match)) > _box(place)[3]]
            firsts += sorted(below, key=lambda match: _box(match)[1])[:1]
        return list(dict.fromkeys(firsts))

    def _nearest_above(self, text: str, row: Box) -> Match | None:
        above = []
        for match in self._find(text):
            box = _box(match)
            if _middle(box) < row[1] and _is_whole(match, text):
                above.append(match)
        return max(above, key=lambda match: _box(match)[3], default=None)

    def _headings(self, lines: Sequence[str], row: Box) -> list[Match]:
        """Return the nearest place above a row of each heading line, or else of all its cells."""
        found = []
        for line in lines:
            if whole := self._nearest_above(line, row):
                found.append(whole)
                continue
            cells = [self._nearest_above(cell, row) for cell in line.split("|") if _key(cell)]
            if all(cells):
                found += filter(None, cells)
        return found

    def _section(self, headings: Sequence[Match], row: Box) -> list[Match]:
        """Return the title of a row's section, such as "Sales:", if another row has its name."""
        if not headings:
            return []
        names = [(_phrases(line), _middle(_box(line))) for line in self._lines]
        own = [_key(_text(cells[0])) for cells, middle in names if row[1] < middle < row[3]]
        if not own or sum(_key(_text(cells[0])) == own[0] for cells, _ in names) < 2:
            return []
        top = max(_box(heading)[3] for heading in headings)
        titles = [cells[0] for cells, middle in names if len(cells) == 1 and top < middle < row[1]]
        return [tuple(title) for title in titles[-1:]]

    def _cell(self, match: Match, wanted: Wanted, headings: Sequence[Match]) -> Match | None:
        """Return the value's words, or None if the row has it twice and no heading tells which."""
        cells = _WordOrder(match).find(wanted.value)
        cells = [cell for cell in cells if _is_whole(cell, wanted.value)] or cells
        if len(cells) > 1:
            heading_words = _WordOrder(word for heading in headings for word in heading)
            for label in wanted.labels:
                columns = [_box(place) for place in heading_words.find(label)]
                cells = [cell for cell in cells if _is_under(_box(cell), columns)] or cells
        return cells[0] if len(cells) == 1 else None

    def _whole(self, box: Box, *, is_line: bool = False) -> Box:
        """Return the box around the phrases that a box touches, so that none is cut."""
        if is_line:  # the boxes of close lines overlap
            margin = min(box[3] - box[1], 12) / 3
            box = box[0], box[1] + margin, box[2], box[3] - margin
        boxes = map(_box, self._phrases)
        return union([phrase for phrase in boxes if overlaps(phrase, box)] or [box])


def _text(words: Iterable[Word]) -> str:
    return " ".join(word.text for word in words)


def _is_whole(match: Match, text: str) -> bool:
    """Return whether a match is made of whole words."""
    return _key(_text(match)) == _key(text)


def _is_under(cell: Box, columns: Sequence[Box]) -> bool:
    """Return whether a cell stands under one of these headings, or within a line's height of it."""
    slack = cell[3] - cell[1]
    return any(cell[0] - slack < column[2] and column[0] < cell[2] + slack for column in columns)


def _around_value(wanted: Wanted) -> str:
    """Return a figure with its neighbours in a sentence, which may run on to another page."""
    if not wanted.value or "|" in wanted.words or wanted.words.count(wanted.value) != 1:
        return ""
    words = wanted.words.split()
    place = len(f"{wanted.words.partition(wanted.value)[0]}.".split()) - 1
    return " ".join(words[max(0, place - NEIGHBOURS) : place + NEIGHBOURS + 1])


def _lines(words: Iterable[Word]) -> list[list[Word]]:
    """Return words as lines from top to bottom, each from left to right."""
    lines: list[list[Word]] = []
    for word in sorted(words, key=lambda word: _middle(word.box)):
        height = word.box[3] - word.box[1]
        if lines and _middle(word.box) - _middle(lines[-1][0].box) < height / 2:
            lines[-1].append(word)
        else:
            lines.append([word])
    return [sorted(line, key=lambda word: word.box[0]) for line in lines]


def _phrases(line: Sequence[Word]) -> list[list[Word]]:
    """Split a line at its wide gaps."""
    phrases: list[list[Word]] = []
    for word in line:
        widest = PHRASE_GAP * (word.box[3] - word.box[1])
        if phrases and word.box[0] - phrases[-1][-1].box[2] < widest:
            phrases[-1].append(word)
        else:
            phrases.append([word])
    return phrases
