"""Auditing a text that cites nothing, by finding the lines that it could have cited."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from lilith.audit.answer import audit_quotations, credit_to_quotation
from lilith.audit.comparison import (
    ANY_SCALE,
    MAX_SMALL_COUNT,
    TELLING_DIGITS,
    agreed_value,
    precision,
)
from lilith.audit.contradictions import coverage
from lilith.audit.descriptions import Words, describe, naming_words, words_of
from lilith.audit.evidence import Evidence, Reading
from lilith.audit.figures import Figure, given_figures
from lilith.audit.periods import Periods, clash, in_words, meet, periods_in
from lilith.audit.quotes import Match, Searchable
from lilith.audit.stated import StatedFigure, stated_figures
from lilith.audit.statements import Statement, read_statements
from lilith.audit.subjects import Subjects
from lilith.audit.surroundings import QuoteLocation
from lilith.audit.text import NUMERAL, Span, blanked, digits_of, sentences
from lilith.audit.tracing import Tracer
from lilith.audit.values import MAX_LABELS, Label, SourceValue, label_of
from lilith.core.records import Finding
from lilith.documents.structure import NOTICE
from lilith.documents.tables import Table

MAX_WEIGHED = 60  # lines of one source, for one figure
MAX_CHOSEN = 2  # lines with a figure's digits
MAX_LINE_CHARS = 2000
MAX_QUERY_WORDS = 24

# What Lilith's readers add about a file's formats, comments and properties is not the writer's.
_READERS_NOTE = re.compile(
    r'(?<= )\[[a-z][^\[\]":\n]*: ".*\]$|^\[(?:comment \d+ by |File properties: ).*', re.M
)
_NAME = re.compile(r"\b[A-Z][\w&]+")
_PRONOUN = re.compile(r"\b(?:its?|their|they|the (?:company|firm|group))\b", re.I)


@dataclass(frozen=True)
class Place:
    """A passage that a search found."""

    reading: Reading  # the whole document
    text: str


Search = Callable[[str], Sequence[Place]]


@dataclass(eq=False)
class _Line:
    """A source's sentence or table row."""

    reading: Reading
    span: Span
    label: Label | None = None  # of a row
    headings: str = ""  # above a row, with its section

    @property
    def text(self) -> str:
        return self.reading.text.text[slice(*self.span)][:MAX_LINE_CHARS]

    @cached_property
    def words(self) -> Words:
        if self.label:
            return self.label.words | self.label.section | self.label.initials
        return naming_words(self.text)

    @cached_property
    def figures(self) -> list[Figure]:
        return given_figures(self.text, self.reading.text.number_style)

    @cached_property
    def periods(self) -> Periods:
        return periods_in(self.headings) or periods_in(self.text)


class _FoundLine(QuoteLocation):
    """The place of a line that was found for a figure. Unlike a quote, it lends no other table."""

    @cached_property
    def tables(self) -> list[Table]:
        return list(filter(None, [self.reading.text.structure.table_at(self.match.start)]))


class _Lines:
    """The sentences and rows in a stretch of a source, by their words and their digits."""

    def __init__(self, reading: Reading, span: Span) -> None:
        self.reading = reading
        self._by_key: dict[object, list[_Line]] = defaultdict(list)
        for line in _read_lines(reading, span):
            digits = set(map(digits_of, NUMERAL.findall(line.text)))
            for key in line.words | words_of(line.headings) | digits:
                self._by_key[key].append(line)

    def sharing(self, keys: Iterable[str]) -> list[_Line]:
        """Return the lines that have most of these words or digits, the rare ones counting more."""
        weights: dict[_Line, float] = defaultdict(float)
        for key in sorted(keys):
            lines = self._by_key.get(key, [])
            for line in lines[: 10 * MAX_WEIGHED]:
                weights[line] += len(lines) ** -0.5
        return sorted(weights, key=lambda line: -weights[line])[:MAX_WEIGHED]


class _Numbers:
    """All numbers of a document by their leading digits, to find a figure under any synonym."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        numbers = NUMERAL.finditer(reading.text.text)
        self._sorted = sorted((_from_first_digit(found[0]), found.start()) for found in numbers)
        self._lines: dict[int, list[_Line]] = {}

    def lines_with(self, figure: Figure) -> list[_Line]:
        """Return the lines with a number that a figure of several digits may be rounded from."""
        if figure.is_date or precision(figure) < TELLING_DIGITS:
            return []
        digits = _from_first_digit(f"{figure.value:f}")[: precision(figure)].ljust(
            precision(figure), "0"
        )
        first = bisect_left(self._sorted, (f"{int(digits) - 1}5", 0))
        last = bisect_left(self._sorted, (f"{digits}6", 0))
        exact = bisect_left(self._sorted, (digits.rstrip("0"), 0))
        offsets = [offset for _, offset in self._sorted[min(first, exact) : last][:MAX_WEIGHED]]
        return [line for offset in sorted(offsets) for line in self._line_at(offset)]

    def _line_at(self, offset: int) -> list[_Line]:
        text = self._reading.text.text
        start = max(text.rfind("\n", 0, offset) + 1, offset - MAX_LINE_CHARS)
        if start not in self._lines:
            end = start + len(text[start : offset + MAX_LINE_CHARS].partition("\n")[0])
            self._lines[start] = list(_read_lines(self._reading, (start, end)))
        return self._lines[start]


def _from_first_digit(number: str) -> str:
    return digits_of(number).lstrip("0")


def _read_lines(reading: Reading, span: Span) -> Iterator[_Line]:
    start, end = span
    structure = reading.text.structure
    for table in structure.tables_between(start, end):
        headings = " , ".join(table.heading_lines)[:MAX_LINE_CHARS]
        for row in table.rows:
            if start < row.end and row.start < end:
                label = label_of(tuple(row.labels[:MAX_LABELS]), row.section)
                yield _Line(reading, (row.start, row.end), label, f"{headings} , {row.section}")
    for first, last in sentences(blanked(NOTICE, reading.text.text[start:end])):
        if not structure.table_at(start + first):
            yield _Line(reading, (start + first, start + last))


def check_text(text: str, evidence: Evidence, search: Search | None = None) -> tuple[Finding, ...]:
    """Return a finding for each figure and quotation of a text, without calling a model.

    The evidence's readings are looked through whole. `search` finds passages of other documents.
    """
    text = blanked(_READERS_NOTE, blanked(NOTICE, text))
    statements = read_statements(text, ())
    _set_in_context(statements)
    sources = _Sources(evidence.readings, search)
    stretches = {statement: sources.stretches_for(statement) for statement in statements}
    evidence = replace(evidence, readings=sources.readings)
    subjects = Subjects(evidence, text)
    groups = list(filter(None, stated_figures(statements)))
    numbers: dict[tuple[Reading, Span], int] = {}
    for group in groups:
        statement = group[0].statement
        lines = [
            line
            for stated in group
            for line in _choose(stated, stretches[statement], sources, subjects)
        ]
        chosen = [numbers.setdefault((line.reading, line.span), len(numbers) + 1) for line in lines]
        for stated in group:
            stated.numbers = tuple(dict.fromkeys(chosen))
    locations = {
        number: [_FoundLine(reading, Match(reading.text.text, (span,)))]
        for (reading, span), number in numbers.items()
    }
    figures = Tracer(groups, (), locations, (), evidence, subjects, cites=False).findings()
    quotations = [
        replace(finding, verdict="untraced") if finding.verdict == "failed" else finding
        for finding in audit_quotations(text, statements, {}, evidence)
    ]
    figures = [credit_to_quotation(finding, quotations) for finding in figures]
    figures = [finding for finding in figures if not _only_dates(finding, sources.readings)]
    findings = [*quotations, *_with_self_contradictions(figures, groups)]
    return tuple(sorted(findings, key=lambda finding: finding.start or 0))


def _set_in_context(statements: Sequence[Statement]) -> None:
    """Give each statement the subject, period and lines above it, in place of any markers."""
    headings: dict[int, str] = {}  # by their levels
    lead_in = subject = year = ""
    for statement in statements:
        statement.markers = []
        statement.lent = statement.next_numbers = ()
        nearest = statement.setting[0] if statement.setting else lead_in
        refers_back = bool(_PRONOUN.search(statement.text))
        year = year if statement.previous else ""
        above = [headings[level] for level in sorted(headings, reverse=True)]
        statement.setting = (nearest, subject if refers_back else "", year, *above)
        year = _year_of(statement) or year
        if not refers_back and (names := _NAME.findall(statement.text)):
            subject = " ".join(name for name in names if naming_words(name))
        if level := len(statement.text) - len(statement.text.lstrip("#")):
            headings = {each: text for each, text in headings.items() if each < level}
            headings[level] = statement.text
            lead_in = ""
        elif not statement.row:
            lead_in = statement.text if statement.text.rstrip(" *").endswith(":") else ""


def _year_of(statement: Statement) -> str:
    """Return the year of a sentence's first figure, which the next sentence may go on with."""
    datings = [said.periods for said in describe(statement.text, statement.figures).values()]
    periods = datings[0] if datings else periods_in(statement.text)
    years = [period.written for period in periods if period.unit == "year"]
    return years[0] if len(years) == 1 else ""


class _Sources:
    """The stretches of the sources in which a statement's evidence may stand."""

    def __init__(self, whole: Sequence[Reading], search: Search | None) -> None:
        self._whole = [_Lines(reading, (0, len(reading.text.text))) for reading in whole]
        self._readings = dict.fromkeys(whole)
        self._search = search
        self._numbers: dict[Reading, _Numbers] = {}
        self._found: dict[str, Sequence[Place]] = {}
        self._lines: dict[Place, _Lines | None] = {}

    @property
    def readings(self) -> list[Reading]:
        """Return the documents that were given whole, or that a search has found."""
        return list(self._readings)

    def stretches_for(self, statement: Statement) -> list[_Lines]:
        places = [place for query in _queries(statement) for place in self._places(query)]
        return [*self._whole, *filter(None, map(self._lines_of, dict.fromkeys(places)))]

    def lines_with(self, figure: Figure, stretches: Sequence[_Lines]) -> list[_Line]:
        """Return the lines with a figure's digits, anywhere in the stretches' documents."""
        lines = []
        for reading in dict.fromkeys(stretch.reading for stretch in stretches):
            if reading not in self._numbers:
                self._numbers[reading] = _Numbers(reading)
            lines += self._numbers[reading].lines_with(figure)
        return lines

    def _places(self, query: str) -> Sequence[Place]:
        if self._search and query not in self._found:
            self._found[query] = self._search(query)
        return self._found.get(query, ())

    def _lines_of(self, place: Place) -> _Lines | None:
        if place not in self._lines:
            self._readings[place.reading] = None
            passage = Searchable(place.text).text.strip()
            start = place.reading.text.text.find(passage)
            span = start, start + len(passage)
            self._lines[place] = _Lines(place.reading, span) if start >= 0 else None
        return self._lines[place]


def _queries(statement: Statement) -> Iterator[str]:
    """Yield what to search for: the statement in its setting, once for each column of a table."""
    if not statement.figures and not any(mark in statement.text for mark in '"“'):
        return
    own = [statement.text]
    if statement.above:
        cells = statement.text.split("|")
        headings = statement.above[0].text.split("|")
        columns = {statement.text.count("|", 0, figure.start) for figure in statement.figures}
        names = " ".join([*cells[:2], *headings[:2]])
        own = [
            f"{names} {headings[at]} {cells[at]}" for at in sorted(columns) if at < len(headings)
        ]
    for words in own:
        yield " ".join(" ".join([words, *statement.setting]).split()[: 2 * MAX_QUERY_WORDS])


def _choose(
    stated: StatedFigure, stretches: Sequence[_Lines], sources: _Sources, subjects: Subjects
) -> list[_Line]:
    """Return the lines that give a figure under some of its words, and the one with its name."""
    has_amounts = not all(figure.is_date for figure in stated.statement.figures)
    if stated.figure.kind == "year" and (has_amounts or stated.statement.titles):
        return []  # it only dates other figures
    said = stated.description
    sentence = naming_words(stated.statement.text) | said.words | said.setting
    sentence -= words_of(stated.text)
    keys = sentence | {digits_of(stated.text)}
    lines = [line for stretch in stretches for line in stretch.sharing(keys)]
    lines += sources.lines_with(stated.figure, stretches)
    lines = list({(line.reading, line.span): line for line in lines}.values())
    lines.sort(key=lambda line: _fit(stated, line, sentence), reverse=True)
    named = _first(1, (line for line in lines if _has_name(stated, line)), stated, subjects)
    giving = [line for line in lines if _gives(stated, line, sentence, subjects)]
    if named and named[0].label and coverage(said.lead, named[0].label) == 1:
        # A row with the figure's whole name is not overruled by a line that fits it less well.
        least = len(named[0].words & said.words)
        giving = [line for line in giving if len(line.words & sentence) >= least]
        if meet(said.periods, named[0].periods):
            giving = [line for line in giving if meet(said.periods, line.periods)]
    dated = (line for line in lines if meet(said.periods, line.periods))
    whole = (line for line in dated if line.label and coverage(said.words, line.label) == 1)
    for rival in _first(1, whole, stated, subjects):
        if any(_lacks_its_name(line, rival, said.words) for line in giving):
            giving = [line for line in giving if not _lacks_its_name(line, rival, said.words)]
            named = [rival]
    return [*_first(MAX_CHOSEN, giving, stated, subjects), *named]


def _lacks_its_name(line: _Line, rival: _Line, said: Words) -> bool:
    """Return whether a row has another word in place of the rival's, as "basic" for "diluted"."""
    if not line.label or not rival.label or coverage(said, line.label) == 1:
        return False
    return not any(name & line.words for name in rival.label.names)


def _first(
    most: int, lines: Iterable[_Line], stated: StatedFigure, subjects: Subjects
) -> list[_Line]:
    """Return the first few lines that are not from a document about another subject."""
    kept = []
    for line in lines:
        value = SourceValue(
            stated.figure, "", line.reading, None, line.span[0], "", line.text, False
        )
        if not subjects.mismatch(stated.description, value):
            kept.append(line)
        if len(kept) == most:
            break
    return kept


def _fit(stated: StatedFigure, line: _Line, sentence: Words) -> tuple[float, ...]:
    """Rank the lines that share words with a figure's sentence."""
    said = stated.description
    return (
        not (line.label and clash(said.periods, line.periods)),
        len(line.words & said.words) * (coverage(said.words, line.label) if line.label else 0.6),
        meet(said.periods, line.periods),
        len(line.words & sentence),
    )


def _has_name(stated: StatedFigure, line: _Line) -> bool:
    """Return whether a line is about what a figure is said to be, whatever value it gives."""
    said = stated.description
    if stated.figure.is_date:
        return False
    if line.label:
        is_row_of_period = not line.label.words and meet(said.periods, periods_in(line.text))
        return coverage(said.words | said.setting, line.label) > 0.5 or is_row_of_period
    if stated.figure.spelled and not stated.figure.unit:
        return any(figure.noun == stated.figure.noun for figure in line.figures)
    has_its_kind = any(figure.kind == stated.figure.kind for figure in line.figures)
    return len(line.words & said.words) > 1 and has_its_kind


def _gives(stated: StatedFigure, line: _Line, sentence: Words, subjects: Subjects) -> bool:
    """Return whether a line has a figure's digits, and something else that ties the two."""
    figure = stated.figure
    if all(agreed_value(figure, stated.units, each, ANY_SCALE) is None for each in line.figures):
        return False
    said = stated.description
    if figure.kind == "amount" and not figure.unit and figure.value <= MAX_SMALL_COUNT:
        is_counted = not figure.spelled or any(each.noun == figure.noun for each in line.figures)
        if not is_counted:
            return False
    if line.words & sentence:
        return True
    is_telling = precision(figure) >= TELLING_DIGITS and not clash(said.periods, line.periods)
    return is_telling and subjects.is_meant(said, line.reading)


def _only_dates(finding: Finding, readings: Sequence[Reading]) -> bool:
    """Return whether a finding is an untraced date that a source has, and so only dates others."""
    periods = periods_in(finding.text)
    if finding.verdict != "untraced" or not periods:
        return False
    spellings = {period.written for period in periods}
    return any(all(each in reading.text.raw for each in spellings) for reading in readings)


def _with_self_contradictions(
    findings: Sequence[Finding], groups: Sequence[Sequence[StatedFigure]]
) -> Iterator[Finding]:
    """Yield the findings, with an untraced figure failed if the text has given it otherwise."""
    by_start = {stated.start: stated for group in groups for stated in group}
    first: dict[object, StatedFigure] = {}
    for finding in findings:
        stated = by_start.get(finding.start or 0)
        said = stated.description if stated else None
        if stated and said and said.has_own_name and said.periods and not stated.figure.is_date:
            figure = stated.figure
            key = said.all_words, said.periods, said.role, figure.kind, figure.unit
            other = first.setdefault(key, stated)
            pairs = [(stated, other), (other, stated)]
            differs = all(
                agreed_value(a.figure, a.units, b.figure, b.units) is None for a, b in pairs
            )
            if (
                differs
                and other.statement is not stated.statement
                and finding.verdict == "untraced"
            ):
                why = f"The text gives {other.text} for the same thing in {in_words(said.periods)}."
                finding = replace(finding, verdict="failed", why=why)
        yield finding
