"""The figures that an answer states, each with what its sentence or its table says of it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal

from lilith.audit.comparison import PLAIN, Units
from lilith.audit.descriptions import Description, describe, describe_cell
from lilith.audit.figure_words import currencies_in, declared_powers
from lilith.audit.figures import Figure
from lilith.audit.statements import Statement
from lilith.audit.text import digits_of
from lilith.audit.values import SourceValue, declares_percent
from lilith.core.records import Finding, Grade


@dataclass(eq=False)
class StatedFigure:
    """One figure of an answer, and what has been found out about it."""

    figure: Figure
    statement: Statement
    numbers: tuple[int, ...]  # of the sources that it cites
    units: Units = PLAIN
    row_label: str = ""  # these two are set in the answer's own tables
    heading: str = ""
    setting: tuple[str, ...] = ()  # the lines that lead into its table or list
    description: Description = field(default_factory=Description)
    finding: Finding | None = None
    exact: Decimal | None = None  # what it was rounded from
    amounts: list[Decimal] = field(default_factory=list)  # its size at each scale it may have
    basis: list[SourceValue] = field(default_factory=list)  # the values that it rests on
    value: SourceValue | None = None  # the one that it gives, unless it was worked out
    is_level: bool = True  # or else it was found to be a change, or a part of a name

    @property
    def text(self) -> str:
        return self.statement.spelling(self.figure)

    @property
    def start(self) -> int:
        """Return its offset in the answer."""
        return self.statement.start + self.figure.start

    @property
    def digits(self) -> int:
        """Return how many digits it is written with, counting the zeros at its end."""
        return len(digits_of(self.text).lstrip("0"))

    @property
    def column(self) -> int:
        return self.statement.text.count("|", 0, self.figure.start)

    @property
    def unrounded(self) -> Figure:
        return replace(self.figure, values=(self.exact,)) if self.exact else self.figure

    @property
    def is_traced(self) -> bool:
        return self.finding is not None and self.finding.verdict == "ok"

    @property
    def is_negative(self) -> bool:
        """Return whether it has a minus, or the brackets that a table puts for one."""
        is_alone = self.statement.row and not self.description.text.strip("()%$€£ ")
        return self.figure.sign == "-" or (self.figure.sign == "(" and is_alone)

    @property
    def direction(self) -> int:
        """Return whether it is the size of a rise or of a fall, or 0. Its sign counts most."""
        if self.description.role in ("from", "to") or self.description.is_baseline:
            return 0
        if self.is_negative:
            return -1 if self.description.is_change else 0
        before = self.statement.text[: self.figure.start]
        is_added = before[-3:-1].rstrip().endswith(tuple("0123456789%)"))  # as in "5 +3"
        if before.endswith("+") and not is_added and not before[-2:-1].isalpha():
            return 1
        return self.description.direction

    @property
    def verdict_if_unsupported(self) -> Grade:
        """Return the verdict on it if nothing supports it. It fails if it claims a source."""
        return "failed" if self.numbers else "untraced"

    @property
    def wording(self) -> str:
        """Return the words that may tell its sign."""
        return " ".join([*self.description.context[:1], self.description.text])

    def graded(self, verdict: Grade, why: str, value: SourceValue | None = None) -> Finding:
        """Return a finding about it, which shows a source's value if one is given."""
        finding = Finding("figure", self.text, verdict, why, self.start)
        if not value:
            return finding
        return replace(
            finding,
            citation=value.number,
            passage=value.passage,
            source=value.reading.name,
            page=value.reading.text.structure.page_at(value.offset),
            label=value.label,
            value=value.written,
        )


def stated_figures(statements: Sequence[Statement]) -> Iterator[list[StatedFigure]]:
    """Yield the described figures of each statement."""
    notes = [statement.text for statement in statements if not statement.figures]
    general_powers = declared_powers("\n".join(notes))[-1:]  # as in "All amounts are in millions."
    for statement in statements:
        if statement.row:
            stated = [_cell(figure, statement) for figure in statement.figures]
        else:
            powers = [
                0,
                *declared_powers("\n".join([statement.text, *statement.setting])),
                *general_powers,
            ]
            units = Units(tuple(dict.fromkeys(powers)))
            numbers = statement.numbers or statement.lent
            stated = [StatedFigure(each, statement, numbers, units) for each in statement.figures]
        for each in stated:
            if each.units.powers == (0,):
                each.units = replace(each.units, powers=(0, *general_powers))
        describe_figures(stated)
        yield stated


def describe_figures(stated: Sequence[StatedFigure], names: Collection[StatedFigure] = ()) -> None:
    """Set the descriptions of one statement's figures.

    Those among `names`, such as the 4 of "Ward 4", count as words that describe the others.
    """
    by_cell: dict[int, list[StatedFigure]] = {}
    for each in stated:
        if each not in names:
            by_cell.setdefault(each.column, []).append(each)
    for column, figures in by_cell.items():
        statement = figures[0].statement
        cells = statement.text.split("|")
        text = (" " * len("|".join([*cells[:column], ""])) + cells[column]) if cells else ""
        setting = () if statement.row else statement.setting
        described = describe(text, [each.figure for each in figures], setting=setting)
        for each in figures:
            own = described.get(each.figure, Description())
            if each.figure in described and (each.heading or each.row_label):
                own = describe_cell(own, each.row_label, each.heading, each.setting)
            each.description = own


def _cell(figure: Figure, row: Statement) -> StatedFigure:
    """Return a figure of the answer's own table, with the labels of its row and its column."""
    stated = StatedFigure(figure, row, row.numbers or row.lent)
    if not row.above:
        return stated
    head = row.above[0]
    cells = row.text.split("|")
    headings = head.text.split("|")
    first = 0 if cells[0].strip() else 1
    column = stated.column
    labels = [
        cell
        for at, cell in enumerate(cells)
        if at != column and (at == first or (at < column and not _has_amount(row, at)))
    ]
    stated.row_label = " , ".join(labels)
    stated.heading = headings[column] if column < len(headings) else ""
    corner = headings[first] if first < len(headings) else ""
    stated.setting = corner, *row.setting
    own = _numbers_in(row, column)
    shared = (*row.numbers, *_numbers_in(head, column))
    stated.numbers = own or tuple(dict.fromkeys(shared)) or row.lent
    stated.units = _units([stated.row_label, stated.heading], list(stated.setting))
    return stated


def _has_amount(row: Statement, column: int) -> bool:
    amounts = [figure for figure in row.figures if not figure.is_date]
    return any(row.text.count("|", 0, figure.start) == column for figure in amounts)


def _numbers_in(row: Statement, column: int) -> tuple[int, ...]:
    """Return the numbers of the markers in one cell of a row."""
    numbers: list[int] = []
    for marker in row.markers:
        if row.written.count("|", 0, marker.start - row.start) == column:
            numbers += marker.numbers
    return tuple(numbers)


def _units(labels: list[str], captions: list[str]) -> Units:
    """Return the scale and the currency that the nearest label or caption declares."""
    texts = [*labels, *captions]
    powers = next(filter(None, map(declared_powers, texts)), [0])
    currencies = next(filter(None, map(currencies_in, texts)), set())
    is_percent = any(map(declares_percent, labels))
    return Units(
        tuple(dict.fromkeys(powers)),
        percent=is_percent or any(map(declares_percent, captions)),
        currency=min(currencies) if len(currencies) == 1 and not is_percent else "",
    )
