"""The sentences and tables around a quote in its source, and the values that they give."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from lilith.audit.comparison import Units
from lilith.audit.evidence import Reading
from lilith.audit.figure_words import declared_powers
from lilith.audit.figures import Figure, dates_in
from lilith.audit.quotes import Match
from lilith.audit.text import Span, blanked, excerpt, is_row, keywords, sentences
from lilith.audit.values import (
    SCALE_REACH_CHARS,
    SHOWN_CHARS,
    SourceValue,
    TableValues,
    ValueSet,
    declares_percent,
    prose_values,
    show_row,
)
from lilith.documents.structure import NOTICE
from lilith.documents.tables import Table, TableRow

NEAR_CHARS = 600
PARAGRAPH_CHARS = 1500  # within the quote's own paragraph
SECTION_CHARS = 4000  # within which a table beside the quote's own is a part of it
TITLE_CHARS = 300

# A page's end, unlike any other heading, may fall in the middle of a passage.
_HEADING = re.compile(r"^#{1,6} (?!Page \d)", re.M)


@dataclass(frozen=True)
class Sentence:
    """A sentence or a line of a source that is in no table."""

    text: str
    start: int
    distance: int  # from the quote, in characters; 0 if it holds a part of the quote

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class QuoteLocation:
    """One place where a quote stands, with what stands around it."""

    def __init__(
        self,
        reading: Reading,
        match: Match,
        number: int | None = None,
        others: Sequence[Reading] = (),
    ) -> None:
        """`others` are all that was read of the same source."""
        self.others = others
        holder = reading.text.holding(match)
        self.reading = reading if holder is reading.text else replace(reading, text=holder)
        self.match = match
        self.number = number

    @cached_property
    def values(self) -> ValueSet:
        """Return the values of the sentences near the quote, and of the tables that it is by."""
        units = self._prose_units()
        prose: list[SourceValue] = []
        for sentence in sorted(self._sentences, key=lambda sentence: sentence.distance):
            span = sentence.start, sentence.end
            is_quoted = not sentence.distance
            prose += prose_values(self.reading, span, self.number, is_quoted=is_quoted, units=units)
        quoted = self.match.start, self.match.end
        tables = [TableValues(self.reading, table, self.number, quoted) for table in self.tables]
        return ValueSet(prose, tables)

    @cached_property
    def dates_above(self) -> list[tuple[str, Figure]]:
        """Return the dates in the source's name, its title and the headings, each with its line."""
        text = self.reading.text.text
        heading = text.rfind("\n#", 0, self.match.start) + 1
        openings = [excerpt(text, (start, start), TITLE_CHARS) for start in (0, heading)]
        lines = [self.reading.name.replace("_", " ").replace("/", " ")]
        lines += [opening.partition(". ")[0] for opening in openings]
        lines += [line for table in self.tables for line in table.caption.split("\n")]
        style = self.reading.text.number_style
        return [(line, date) for line in lines for date in dates_in(line, style)]

    def passage(self) -> str:
        """Return the quote's sentences and their neighbours, or its rows under their headings."""
        rows = self._shown_rows(reach=0)
        if rows:
            return "\n".join(rows)
        quoted = [sentence for sentence in self._sentences if not sentence.distance]
        if not quoted:
            return excerpt(self.match.text, (self.match.start, self.match.end), 0)
        first = self._sentences.index(quoted[0])
        last = self._sentences.index(quoted[-1])
        shown = self._sentences[max(0, first - 1) : last + 2]
        kept = [each for each in shown if not each.distance or self._adjoins(each, quoted)]
        return " ".join(map(self._shown, kept))

    @cached_property
    def wide_passage(self) -> str:
        """Return all sentences and rows near the quote, for a model to judge a claim by."""
        near = [each for each in self._sentences if each.distance <= NEAR_CHARS]
        before = [self._shown(each) for each in near if each.start < self.match.end]
        after = [self._shown(each) for each in near if each.start >= self.match.end]
        return "\n".join([*before, *self._shown_rows(NEAR_CHARS), *after])

    def _distance(self, start: int, end: int) -> int:
        return max(self.match.start - end + 1, start - self.match.end + 1, 0)

    @cached_property
    def _section(self) -> Span:
        """Return the span between the headings around the quote, up to SECTION_CHARS each way."""
        text = self.match.text
        start = max(0, self.match.start - SECTION_CHARS)
        end = min(len(text), self.match.end + SECTION_CHARS)
        for heading in _HEADING.finditer(text, start, self.match.start):
            start = heading.start()
        if start and text[start - 1] != "\n":  # half a row or a number would mislead
            edges = (text.find(mark, start, self.match.start) + 1 for mark in "\n ")
            start = next(filter(None, edges), start)
        if below := _HEADING.search(text, self.match.end, end):
            return start, below.start()
        if end < len(text):
            end = max(text.rfind(" ", self.match.end, end), self.match.end)
        return start, end

    @cached_property
    def tables(self) -> list[Table]:
        """Return the tables of the quote's section, the nearest first, if one is near the quote."""
        tables = self.reading.text.structure.tables_between(*self._section)
        tables.sort(key=lambda table: self._distance(table.start, table.end))
        if tables and self._distance(tables[0].start, tables[0].end) <= NEAR_CHARS:
            return tables
        return []

    @cached_property
    def _sentences(self) -> list[Sentence]:
        """Return the sentences near the quote, in order."""
        start, end = self._section
        text = blanked(NOTICE, self.match.text[start:end])
        found = []
        for first, last in sentences(text):
            distance = self._distance(start + first, start + last)
            sentence = Sentence(text[first:last], start + first, distance)
            is_in_table = self.reading.text.structure.table_at(sentence.start)
            if self._is_near(sentence) and not is_in_table:
                found.append(sentence)
        return found

    def _is_near(self, sentence: Sentence) -> bool:
        text = self.match.text
        between = text[sentence.end : self.match.start] or text[self.match.end : sentence.start]
        return sentence.distance <= (NEAR_CHARS if "\n" in between else PARAGRAPH_CHARS)

    def _prose_units(self) -> Units:
        """Return what a line such as "in millions" may add to the numbers that are in no table."""
        near = "\n".join(sentence.text for sentence in self._sentences)
        above = self.match.text[max(0, self.match.start - SCALE_REACH_CHARS) : self.match.start]
        powers = declared_powers(near) or declared_powers(above)[-2:]
        elsewhere = [power for each in self.others for power in each.text.declared_powers]
        possible = tuple(dict.fromkeys([0, *(powers or elsewhere)]))
        return Units(possible, declares_percent(near), is_guessed=bool(elsewhere and not powers))

    def _shown_rows(self, reach: int) -> list[str]:
        """Return the rows within reach of the quote, each table's under its headings."""
        lines = []
        for table in sorted(self.tables, key=lambda table: table.start):
            rows = [row for row in table.rows if self._distance(row.start, row.end) <= reach]
            if self._distance(table.start, table.end) <= reach:
                lines += [self._shown_row(row) for row in [*table.headings, *rows]]
        return lines

    def _shown_row(self, row: TableRow) -> str:
        before_quote = [cell for cell in row.cells if cell.start <= self.match.start < row.end]
        return show_row(row, before_quote[-1] if before_quote else None).strip("| ")

    def _shown(self, sentence: Sentence) -> str:
        """Return a sentence on one line. A long one is cut to around the quote."""
        start, end = (
            min(max(offset - sentence.start, 0), len(sentence.text))
            for offset in (self.match.start, self.match.end)
        )
        line = excerpt(sentence.text.replace("\t", "|"), (start, end), SHOWN_CHARS)
        if is_row(sentence.text):
            return " | ".join(cell.strip() for cell in line.split("|")).strip("| ")
        return line.lstrip("# ")

    def _adjoins(self, sentence: Sentence, quoted: list[Sentence]) -> bool:
        """Return whether a sentence is a short one in the quote's paragraph."""
        text = self.match.text
        gap = text[sentence.end : quoted[0].start] or text[quoted[-1].end : sentence.start]
        is_prose = not is_row(sentence.text) and not sentence.text.startswith("#")
        return is_prose and len(sentence.text) <= SHOWN_CHARS and "\n\n" not in gap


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
