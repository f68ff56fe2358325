"""What stands around a quote in its source: sentences, table rows and their figures."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from lilith.audit.comparison import FigureContext, FigureIndex, agreed_value
from lilith.audit.evidence import Reading
from lilith.audit.figures import (
    CURRENCIES,
    Figure,
    currencies_in,
    declared_powers,
    declares_a_currency,
    given_figures,
    speaks_of_a_fall,
)
from lilith.audit.quotes import Match
from lilith.audit.statements import Statement
from lilith.audit.text import (
    NOTICE,
    Span,
    blanked,
    excerpt,
    is_row,
    keywords,
    sentences,
)

SHOWN_CHARS = 300  # on each side of a quote, at most
NEAR_CHARS = 600
PARAGRAPH_CHARS = 1500
TABLE_CHARS = 4000
HEAD_CHARS = 600

# A page's end, unlike any other heading, may fall in the middle of a passage.
_SECTION = re.compile(r"^#{1,6} (?!Page \d)", re.M)
_ROW_NUMBER = re.compile(r"^\d++ \| ", re.M)
_RULE = re.compile(r"[-|: ]*")
_DATA = re.compile(r"(?!(?:19|20)\d\d$)[-($€£ ]*+\d[\d.,/ -]*+[%)]*+")  # a year may be a title
_LETTERS = re.compile(r"^row \| [A-Z]", re.M)

SCALE_REACH_CHARS = 20_000  # how far above a table its "in millions" may stand
SMALL_COUNT = 12
MAX_SHARE_POINTS = Decimal(5)

_FOOTNOTE = re.compile(r"\[\^?\d{1,3}\]")


@dataclass(frozen=True)
class Segment:
    """A sentence or a table row."""

    text: str
    start: int  # in the source
    distance: int  # from the quote, in characters; 0 if it holds a part of the quote
    row: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Surroundings:
    """The sentences and table rows around a quote in its source."""

    def __init__(self, match: Match) -> None:
        self.match = match
        self.text = match.text
        self._block = max(self.text.rfind(mark, 0, match.start) + 1 for mark in ("\n\n", "\n#"))
        self._in_sheet = bool(_LETTERS.search(self.text, self._block, self._block + HEAD_CHARS))

    @cached_property
    def segments(self) -> list[Segment]:
        """Return the sentences near the quote and the rows of a nearby table, nearest first."""
        around = self._read(*self._section())
        by_a_table = any(segment.row and self._is_near(segment) for segment in around)
        kept = (
            segment for segment in around if self._is_near(segment) or (segment.row and by_a_table)
        )
        return sorted(kept, key=lambda segment: segment.distance)

    @cached_property
    def head(self) -> list[Segment]:
        """Return the first lines of the table, page or paragraph that holds the quote."""
        end = self.text.rfind("\n", self._block, self._block + HEAD_CHARS)
        return self._read(self._block, end)[:6]

    @cached_property
    def header(self) -> list[Segment]:
        """Return the table's row of titles. One continued from another page may have none."""
        rows = [(segment, _row_cells(segment)) for segment in self.head if segment.row]
        widest = max((len(cells) for _, cells in rows), default=0)
        for row, cells in rows:
            if 2 * len(cells) > widest:  # a narrower row is the table's title
                numbers = [cell for cell in cells if _DATA.fullmatch(cell)]
                return [row] if 4 * len(numbers) < len(cells) else []
        return []

    @property
    def frame(self) -> str:
        """Return the source's title, the heading above and the table's head, which may date it."""
        above = self.text.rfind("\n#", 0, self.match.start) + 1
        openings = (excerpt(self.text, (start, start), HEAD_CHARS // 2) for start in (0, above))
        titles = [opening.partition(". ")[0] for opening in openings]
        return "\n".join([*titles, *(segment.text for segment in self.head if segment.row)])

    def passage(self) -> str:
        """Return the quote's sentences and their neighbours, or its rows under their head."""
        segments = sorted(self.segments, key=lambda segment: segment.start)
        quoted = [segment for segment in segments if not segment.distance]
        if any(segment.row for segment in quoted):
            above = [row for row in self.header if row.start < quoted[0].start]
            return "\n".join(self.shown(row) for row in [*above, *quoted])
        if not quoted:
            return excerpt(self.text, (self.match.start, self.match.end), 0)
        first = segments.index(quoted[0])
        last = segments.index(quoted[-1])
        beside = [*segments[max(0, first - 1) : first], *segments[last + 1 : last + 2]]
        kept = [*quoted, *(segment for segment in beside if self._adjoins(segment, quoted))]
        return " ".join(map(self.shown, sorted(kept, key=lambda segment: segment.start)))

    def shown(self, segment: Segment, span: Span | None = None) -> str:
        """Return a segment on one line. A long one is cut to around `span`, or the quote."""
        start, end = span or (self.match.start - segment.start, self.match.end - segment.start)
        inside = min(max(start, 0), len(segment.text)), min(max(end, 0), len(segment.text))
        line = excerpt(_with_bars(segment.text), inside, SHOWN_CHARS)
        return re.sub(r" ?\| ?", " | ", line).strip("| ") if segment.row else line.lstrip("# ")

    def _adjoins(self, segment: Segment, quoted: list[Segment]) -> bool:
        """Return whether a segment is a short sentence in the quote's paragraph."""
        gap = self.text[segment.end : quoted[0].start] or self.text[quoted[-1].end : segment.start]
        prose = not segment.row and not segment.text.startswith("#")
        return prose and len(segment.text) <= SHOWN_CHARS and "\n\n" not in gap

    def _is_near(self, segment: Segment) -> bool:
        between = (
            self.text[segment.end : self.match.start] or self.text[self.match.end : segment.start]
        )
        return segment.distance <= (NEAR_CHARS if "\n" in between else PARAGRAPH_CHARS)

    def _section(self) -> Span:
        """Return the span between the headings around the quote, up to TABLE_CHARS each way."""
        text = self.text
        match = self.match
        start = max(0, match.start - TABLE_CHARS)
        end = min(len(text), match.end + TABLE_CHARS)
        start = max((h.start() for h in _SECTION.finditer(text, start, match.start)), default=start)
        if below := _SECTION.search(text, match.end, end):
            return start, below.start()
        if end < len(text):
            end = max(text.rfind(" ", match.end, end), match.end)
        return start, end

    def _read(self, start: int, end: int) -> list[Segment]:
        """Split a span of the source into sentences and rows."""
        if start and self.text[start - 1] != "\n":  # half a row or a number would mislead
            edges = (self.text.find(mark, start, self.match.start) + 1 for mark in "\n ")
            start = next(filter(None, edges), start)
        text = blanked(NOTICE, self.text[start:end])
        segments = []
        for first, last in sentences(text):
            number = _ROW_NUMBER.match(text, first)
            if number and self._in_sheet:
                first = number.end() - 2  # the bar stays, and shows that this is a row
            words = text[first:last]
            at = start + first
            if not _RULE.fullmatch(words):
                apart = max(self.match.start - (start + last) + 1, at - self.match.end + 1, 0)
                segments.append(Segment(words, at, apart, is_row(words)))
        return segments


def _row_cells(row: Segment) -> list[str]:
    return [cell.strip() for cell in _with_bars(row.text).split("|") if cell.strip()]


def _with_bars(text: str) -> str:
    """Turn the tabs between a PDF's cells into bars. In a row that has bars, they stay."""
    return text if " | " in text else text.replace("\t", "|")


def nearest_words(quote: str, text: str) -> str:
    """Return the sentence that shares most words with a quote, or "" if none comes near."""
    wanted = keywords(quote)
    text = blanked(NOTICE, text)
    best = ""
    most = len(wanted) / 3
    for start, end in sentences(text):
        sentence = text[start:end].casefold()
        shared = sum(word in sentence for word in wanted)
        if shared > most:
            best = text[start:end]
            most = shared
    offsets = map(best.casefold().find, wanted)
    first_shared = min((offset for offset in offsets if offset >= 0), default=0)
    at = best.rfind(" ", 0, first_shared) + 1
    return excerpt(best, (at, at), max(len(quote), SHOWN_CHARS // 2))


@dataclass(frozen=True)
class FoundFigure:
    """A figure as it stands in a source."""

    figure: Figure
    exact: Decimal  # in the terms of the figure that was sought
    piece: Segment


class QuoteLocation:
    """One place where a quote stands, and the figures around it."""

    def __init__(self, reading: Reading, match: Match, number: int) -> None:
        self.reading = reading
        self.match = match
        self.number = number
        self.around = Surroundings(match)

    @cached_property
    def figures(self) -> list[tuple[Segment, Figure]]:
        """Return the figures around the quote, each with its sentence or row, the nearest first."""
        found = []
        for segment in dict.fromkeys([*self.around.segments, *self.around.header]):
            for figure in given_figures(blanked(_FOOTNOTE, segment.text)):
                found.append((segment, figure))
        return found

    @cached_property
    def _index(self) -> FigureIndex[Segment]:
        return FigureIndex(self.figures)

    @cached_property
    def frame(self) -> list[Figure]:
        """Return the dates in the source's name, its title and the headings above the quote."""
        name = re.sub(r"[_/]", " ", self.reading.name)
        return [f for f in given_figures(f"{name}\n{self.around.frame}") if f.is_date]

    @cached_property
    def powers(self) -> tuple[int, ...]:
        """Return the scales, such as "in millions", declared here or else last above."""
        above = self.match.text[max(0, self.match.start - SCALE_REACH_CHARS) : self.match.start]
        return tuple(set(declared_powers(self._text) or declared_powers(above)[-2:]))

    @cached_property
    def _text(self) -> str:
        return "\n".join(segment.text for segment in [*self.around.head, *self.around.segments])

    @cached_property
    def _other_currencies(self) -> set[str]:
        """Return the currencies that a table is not in, since it declares another."""
        if not declares_a_currency(self._text):
            return set()
        return set(CURRENCIES.values()) - currencies_in(self._text)

    @cached_property
    def _has_percentages(self) -> bool:
        segments = [*self.around.head, *self.around.segments]
        return any(
            re.search(r"(?<![\d)])(?<![\d)] )(?:%|per ?cent)", p.text, re.I) for p in segments
        )

    def find(
        self, figure: Figure, statement: Statement, context: FigureContext
    ) -> FoundFigure | None:
        """Return a figure near the quote that supports one of a statement's figures."""
        for found in self._agreeing(figure, context):
            if _is_coincidence(figure, statement, found):
                continue
            if self._is_relevant(found, statement, context):
                return found
        return None

    def _agreeing(self, figure: Figure, context: FigureContext) -> Iterator[FoundFigure]:
        """Yield the nearby figures whose value agrees with this one."""
        for segment, given in self._index.like(figure):
            if segment.row and figure.unit in self._other_currencies:
                continue
            percent = self._has_percentages or (segment.row and "%" in segment.text)
            around = FigureContext(speaks_of_a_fall(segment.text), self.powers, percent)
            exact = agreed_value(figure, given, context, around)
            if exact is not None:
                yield FoundFigure(given, exact, segment)

    def _is_relevant(
        self, found: FoundFigure, statement: Statement, context: FigureContext
    ) -> bool:
        """Return whether a figure is in a row or sentence that the statement is about.

        A figure in another row does not support what is said of the quoted row alone.
        """
        segment = found.piece
        quoted = [each for each in self.around.segments if each.row and not each.distance]
        if not segment.row or not segment.distance or found.figure.is_date:
            return True
        said = keywords(statement.text)
        label = keywords(" ".join(row.text for row in quoted))
        other = keywords(segment.text)
        names_that_row = said & (other - label) or (other and other <= said)
        if names_that_row or segment in self.around.header:
            return True
        if segment.distance > NEAR_CHARS:
            return False
        if not said & label or found.figure.kind == "percent":
            return True
        for figure in statement.figures:  # a comparison takes one figure from the quoted row
            if figure.is_date:
                continue
            if any(each.piece in quoted for each in self._agreeing(figure, context)):
                return True
        return False

    def share_near(self, share: Figure) -> FoundFigure | None:
        """Return the quote's percentage for which a phrase such as "six in ten" stands."""
        for segment, given in self.figures:
            is_close = abs(given.value - share.value) < min(share.value / 10, MAX_SHARE_POINTS)
            if given.kind == "percent" and is_close and not segment.distance:
                return FoundFigure(given, given.value, segment)
        return None

    def quoted_terms(self, power: int) -> list[tuple[Figure, str]]:
        """Return the quoted sentence's or row's figures, scaled by `power` and as written."""
        terms = {}
        for segment, figure in self.figures:
            written = segment.text[figure.start : figure.end]
            if not segment.distance and (figure.spelled or not written[0].isalpha()):
                terms[segment.start + figure.start] = figure.at_scale(power), written
        return list(terms.values())

    def shown(self, found: FoundFigure) -> str:
        """Return the sentence or row that holds a figure, on one line."""
        return self.around.shown(found.piece, (found.figure.start, found.figure.end))

    def wide_passage(self) -> str:
        """Return all sentences and rows near the quote, for a model to judge a claim by."""
        near = {segment for segment in self.around.segments if segment.distance <= NEAR_CHARS}
        segments = near.union(segment for segment in self.around.head if segment.row)
        return "\n".join(self.around.shown(p) for p in sorted(segments, key=lambda p: p.start))


def _is_coincidence(figure: Figure, statement: Statement, found: FoundFigure) -> bool:
    """Return whether the match is a small count in a nearby sentence on another subject."""
    small = figure.kind == "amount" and figure.whole and figure.value <= SMALL_COUNT
    if not small or not figure.noun or found.piece.row or not found.piece.distance:
        return False
    return keywords(statement.text).isdisjoint(keywords(found.piece.text))
