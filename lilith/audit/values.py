"""The values that a source gives, each with what the source calls it.

A table's cell has the labels of its row and column, and the table's scale and currency.
A figure in prose has its clause as its label.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property, lru_cache
from weakref import WeakKeyDictionary

from lilith.audit.comparison import ANY_SCALE, PLAIN, FigureIndex, Units, currency_of
from lilith.audit.descriptions import Description, Words, describe, word_list, words_of
from lilith.audit.evidence import Reading
from lilith.audit.figure_words import SCALE_NAMES, currencies_in, declared_powers
from lilith.audit.figures import Figure, claimed_figures, given_figures
from lilith.audit.number_style import NumberStyle
from lilith.audit.periods import Period, Periods, completed, is_span, periods_in, year_before
from lilith.audit.text import NUMERAL, STRUCK_OUT, Span, blanked, digits_of, excerpt
from lilith.core.words import split_words
from lilith.documents.tables import Table, TableCell, TableRow

NEAR_ROWS = 60  # on each side of a quote. Rows further off are found by their labels or digits.
MAX_FAR_ROWS = 60
MAX_COLUMNS = 300
MAX_LABELS = 8  # cells of words that name one row
SCALE_REACH_CHARS = 20_000  # how far above a table its "in millions" may stand
SCALE_NOTE_CHARS = 400  # and how far below
SHOWN_CHARS = 300  # of a long sentence or row, on each side of a value
LABEL_CHARS = 100
TOTAL = "total"

_NO_VALUE = re.compile(rf"\[\^?\d{{1,3}}\]|{STRUCK_OUT.pattern}")
BRACKETED = re.compile(r"\([^()]*\)")
_PERCENT = re.compile(r"(?<![\d)])(?<![\d)] )(?:%|per ?cent)", re.I)
_RATES = words_of("rate share pct")
_CENTS = re.compile(r"\.\d\d\b")
_EXCEPTION = re.compile(r"\b(?:except|other than)\b(.*)", re.I)


@dataclass(frozen=True)
class Label:
    """The name of a row or a column."""

    names: tuple[Words, ...] = ()  # one for each cell or line of it; any one of them names it
    words: Words = frozenset()  # all of its own, with those in brackets
    section: Words = frozenset()  # of the label above its group of rows
    initials: Words = frozenset()  # such as "rd" for "Research and development"
    opening: tuple[str, ...] = ()  # its first words, in order


@dataclass(eq=False)
class SourceValue:
    """One figure of a source."""

    figure: Figure
    written: str
    reading: Reading
    number: int | None  # of the citation that it was reached through
    offset: int  # in the reading's text
    label: str  # for people, such as "Net income · 2023"
    passage: str
    is_quoted: bool
    units: Units = PLAIN
    table: Table | None = None
    row: Label = Label()
    column: Label = Label()
    column_number: int | None = None
    row_periods: Periods = frozenset()
    column_periods: Periods = frozenset()
    description: Description = field(default_factory=Description)  # by its sentence or its cell
    is_label: bool = False  # it is a part of a heading or of a row's name
    name: str = ""  # the text of that heading or name
    main: "SourceValue | None" = None  # the value after which it stands in brackets, in one cell
    siblings: list["SourceValue"] = field(
        default_factory=list, repr=False
    )  # of its row or sentence

    @property
    def periods(self) -> Periods:
        return completed(self.column_periods, self.row_periods)

    @property
    def lacks_scale(self) -> bool:
        return self.units.is_guessed and self.figure.kind == "amount" and not self.figure.scaled

    @property
    def following(self) -> str:
        """Return the source's next few words."""
        end = self.offset + len(self.written)
        return self.reading.text.text[end : end + LABEL_CHARS]

    @property
    def currency(self) -> str:
        return currency_of(self.figure, self.units)

    @property
    def is_percent(self) -> bool:
        return self.figure.kind == "percent" or (self.units.percent and not self.currency)

    @property
    def is_negative(self) -> bool:
        """Return whether it has a minus, or the brackets that a table puts for one."""
        is_lone_in_cell = self.table is not None and not self.description.text.strip("()% ")
        return self.figure.sign == "-" or (self.figure.sign == "(" and is_lone_in_cell)

    @property
    def amounts(self) -> list[Decimal]:
        """Return its size at each scale that it may have, the likeliest first."""
        if self.figure.scaled or self.figure.kind != "amount":
            return [self.figure.value]
        return [self.figure.value.scaleb(power) for power in self.units.powers]

    @property
    def shown(self) -> str:
        """Return the value with its scale, such as "4,812 (in millions)"."""
        written = (
            f"({self.written.replace('(', '').replace(')', '')})"
            if self.figure.sign == "("
            else self.written
        )
        scale = SCALE_NAMES.get(self.units.powers[0])
        is_bare = self.figure.kind == "amount" and not self.figure.scaled
        return f"{written} (in {scale})" if scale and is_bare else written

    @property
    def named(self) -> str:
        """Return a clause that says what the source calls the value."""
        verb = "is" if self.table else "stands in"
        return f'{self.shown} {verb} "{self.label.rstrip(".")}"'

    @property
    def given(self) -> str:
        """Return a sentence that sets the value against a wrong figure."""
        if self.table:
            return f'"{self.label}" is {self.shown}.'
        return f'Nearest is {self.shown}, in: "{self.passage}"'

    @property
    def place(self) -> str:
        """Return where it stands, such as "beside quote [2]"."""
        return f"beside quote [{self.number}]" if self.number else f"in {self.reading.name}"

    @cached_property
    def series(self) -> object:
        """Return a key that is equal for the values of one thing at different times."""
        if not self.table:
            return id(self.siblings), self.figure.kind, currency_of(self.figure)
        column = self.column.words
        if self.column_periods:  # "53 weeks (restated)" and "52 weeks" head one series
            column = frozenset(
                word for name in self.column.names for word in name if word.isalpha()
            )
        words = self.row.words | self.row.section | column
        return words, self.figure.kind == "percent", self.is_label


def declares_percent(text: str) -> bool:
    """Return whether a text has a percent sign that belongs to no number, as a heading does."""
    return bool(_PERCENT.search(text))


@lru_cache(maxsize=1 << 12)
def label_of(texts: tuple[str, ...], section: str = "") -> Label:
    """Return the label that these cells or lines make up."""
    names = []
    initials = set()
    for text in texts:
        plain = BRACKETED.sub(" ", text)
        # A total goes by the name of what it adds up.
        names.append(words_of(plain) - {TOTAL} or words_of(section) - {TOTAL} or words_of(plain))
        initials |= _initials(plain)
    words = words_of(" , ".join(texts))
    if words == {TOTAL}:
        names.append(words)
    opening = tuple(word_list(texts[0])) if texts else ()
    named = tuple(filter(None, names))
    return Label(named, words, words_of(section), frozenset(initials | _initials(section)), opening)


def _initials(text: str) -> set[str]:
    """Return the abbreviations that a name may go by, with and without its small words."""
    words = [word for word in split_words(text.casefold()) if word.isalpha()]
    spellings = {"".join(word[0] for word in words if word not in skipped) for skipped in _SMALL}
    return {spelling for spelling in spellings if len(spelling) > 1}


_SMALL = ((TOTAL,), (TOTAL, "and", "of", "the"))


def prose_values(
    reading: Reading, span: Span, number: int | None, *, is_quoted: bool, units: Units = PLAIN
) -> list[SourceValue]:
    """Return the values in one sentence of a source."""
    start, end = span
    sentence = blanked(_NO_VALUE, reading.text.text[start:end])
    values: list[SourceValue] = []
    for figure, description in _described(sentence, reading.text.number_style):
        own = figure.start, figure.end
        named = description.lead | description.trail
        values.append(
            SourceValue(
                figure,
                sentence[figure.start : figure.end],
                reading,
                number,
                start + figure.start,
                label=excerpt(sentence, own, LABEL_CHARS // 2),
                passage=excerpt(sentence, own, SHOWN_CHARS).lstrip("# "),
                is_quoted=is_quoted,
                units=units,
                row=Label((named,) if named else (), description.words),
                row_periods=description.periods,
                description=description,
                siblings=values,
            )
        )
    return values


@lru_cache(maxsize=1 << 12)  # a long table's cells repeat
def _described(text: str, style: NumberStyle) -> list[tuple[Figure, Description]]:
    """Return every figure that a text can be taken to give, with what the text says of it."""
    figures = given_figures(text, style)
    if not figures:
        return []
    by_start = {
        figure.start: description
        for figure, description in describe(text, claimed_figures(text, style), style).items()
    }
    whole = Description(text, words_of(text))
    return [(figure, by_start.get(figure.start, whole)) for figure in figures]


def _row_labels(headings: Sequence[TableRow], row: TableRow) -> list[str]:
    """Return a row's labels. A bare number takes its column's heading, as in "Lease year 2"."""
    labels = row.labels[:MAX_LABELS]
    is_numbered = labels and labels[0].isdecimal() and len(labels[0]) < 4
    if is_numbered and headings and not headings[0].cells[0].position:
        labels[0] = f"{headings[0].cells[0].text} {labels[0]}"
    return labels


class _RowIndex:
    """The places of a table's rows, by the words of their labels and by their numbers."""

    def __init__(
        self, rows: Sequence[tuple[Sequence[TableRow], TableRow]], style: NumberStyle
    ) -> None:
        """Each of the `rows` comes with the last line of headings above it."""
        self._rows = rows
        self._style = style

    @cached_property
    def by_word(self) -> dict[str | Period, set[int]]:
        places = defaultdict(set)
        for at, (headings, row) in enumerate(self._rows):
            labels = _row_labels(headings, row)
            text = " , ".join([row.section, *labels])
            words: list[str | Period] = [*word_list(text), *periods_in(text, self._style)]
            if len(self._rows) <= MAX_FAR_ROWS * 10:
                words += label_of(tuple(labels), row.section).initials
            for word in words:
                places[word].add(at)
        return places

    @cached_property
    def by_digits(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, (_, row) in enumerate(self._rows):
            for number in NUMERAL.findall(row.text):
                places[digits_of(number)].append(at)
        return places


_INDEXES: WeakKeyDictionary[Table, _RowIndex] = WeakKeyDictionary()  # shared by a table's quotes


class TableValues:
    """The values of one table and of its later pages, read a row at a time as they are needed."""

    def __init__(self, reading: Reading, table: Table, number: int | None, quoted: Span) -> None:
        self._reading = reading
        self._number = number
        self._quoted = quoted
        self._parts = _with_continuations(table, reading.text.structure.tables)
        self._rows = [(part, row) for part in self._parts for row in part.rows]
        self._values: dict[int, list[SourceValue]] = {}
        self._table = table
        self._style = reading.text.number_style
        if table not in _INDEXES:
            _INDEXES[table] = _RowIndex(
                [(part.headings[-1:], row) for part, row in self._rows], self._style
            )
        self._index = _INDEXES[table]

    @cached_property
    def near(self) -> list[SourceValue]:
        """Return the values of the headings and of the rows near the quote."""
        at = sum(row.end < self._quoted[0] for _, row in self._rows)
        places = range(max(0, at - NEAR_ROWS), min(len(self._rows), at + NEAR_ROWS))
        headings = [self._read_row(self._table, row, True) for row in self._table.headings]
        return [value for values in [*map(self._row, places), *headings] for value in values]

    def named(self, description: Description) -> list[SourceValue]:
        """Return the values of the rows that share most words with a description."""
        words: list[str | Period] = [*description.words, *description.setting, *description.periods]
        postings = sorted(filter(None, map(self._index.by_word.get, words)), key=len)
        shared: dict[int, int] = defaultdict(int)
        for places in postings:
            if len(shared) < MAX_FAR_ROWS:  # the rarest words choose the rows
                shared.update({at: shared[at] + 1 for at in places})
            else:
                shared.update({at: shared[at] + 1 for at in shared.keys() & places})
        best = sorted(shared, key=lambda at: (-shared[at], at))[:MAX_FAR_ROWS]
        return [value for at in best for value in self._row(at)]

    def holding(self, written: str) -> list[SourceValue]:
        """Return the values of the far rows in which a figure's digits stand."""
        digits = digits_of(written)
        if len(self._rows) <= NEAR_ROWS or not digits:
            return []
        places = self._index.by_digits.get(digits, [])[:MAX_FAR_ROWS]
        return [value for at in places for value in self._row(at)]

    def _row(self, at: int) -> list[SourceValue]:
        if at not in self._values:
            self._values[at] = self._read_row(*self._rows[at], False)
        return self._values[at]

    def _read_row(self, table: Table, row: TableRow, is_heading: bool) -> list[SourceValue]:
        values: list[SourceValue] = []
        labels = _row_labels(table.headings[-1:], row)
        first_amount = next((cell.position for cell in row.cells[1:] if cell.is_amount), 0)
        for cell in row.cells[:MAX_COLUMNS]:
            column = table.column_of(row, cell)
            headings = table.headings_of(column)
            others = tuple(label for label in labels if label != cell.text or not cell.position)
            label = " · ".join(filter(None, [" ".join(others), " ".join(headings)]))
            name = ""
            if is_heading:
                label = name = cell.text
                others = ()
            elif not cell.position:
                name = labels[0] if labels else cell.text
            elif cell.position < first_amount:
                name = cell.text
            row_periods = periods_in(" , ".join(others), self._style)
            above = periods_in(row.section), periods_in(_title(table))
            in_cell: list[SourceValue] = []
            for figure, description in self._cell_figures(cell):
                value = SourceValue(
                    figure,
                    cell.text[figure.start : figure.end],
                    self._reading,
                    self._number,
                    cell.start + figure.start,
                    label=excerpt(label, (0, 0), 2 * LABEL_CHARS),
                    passage=self._passage(table, row, cell),
                    is_quoted=row.start < self._quoted[1] and self._quoted[0] < row.end,
                    units=self._units(table, row, cell, headings),
                    table=self._table,
                    row=label_of(others, row.section),
                    column=label_of(tuple(headings)),
                    column_number=column,
                    row_periods=completed(row_periods, *above),
                    column_periods=_column_periods(tuple(headings), self._style),
                    description=description,
                    is_label=is_heading or cell.position == 0,
                    name=name,
                    siblings=values,
                )
                if (
                    cell.is_amount
                    and in_cell
                    and "(" in cell.text[in_cell[0].figure.end : figure.end]
                ):
                    value.main = in_cell[0]
                in_cell.append(value)
            if any(value.main for value in in_cell) and "(%)" in label:  # as in "n (%)"
                in_cell[0].units = replace(in_cell[0].units, percent=False)
            values += in_cell
        return values

    def _cell_figures(self, cell: TableCell) -> Iterator[tuple[Figure, Description]]:
        text = blanked(_NO_VALUE, cell.text)
        if not cell.is_amount:
            yield from _described(text, self._style)
            return
        for figure in given_figures(text, self._style):
            if "%" in cell.symbols and not figure.is_date:
                figure = replace(figure, kind="percent")
            elif figure.kind == "year":  # the table's cell is an amount, whatever it looks like
                figure = replace(figure, kind="amount")
            if figure.sign != "-" and text.lstrip("$€£¥₹ ").startswith("(") and figure.start < 4:
                figure = replace(figure, sign="(")
            yield figure, Description(text[: figure.start].lstrip("$€£¥₹"))

    def _passage(self, table: Table, row: TableRow, cell: TableCell) -> str:
        """Return a cell's row under its table's scale and headings."""
        lines = [*_scale_lines(table.caption), *(show_row(each) for each in table.headings)]
        if row not in table.headings:
            lines.append(show_row(row, cell))
        return "\n".join(lines)

    def _units(self, table: Table, row: TableRow, cell: TableCell, headings: list[str]) -> Units:
        """Return a cell's scale and currency, by the nearest label that declares one."""
        labels = [*row.labels[:MAX_LABELS], *reversed(headings), row.section]
        general = "\n".join([table.corner, *_scale_lines(table.caption)])
        own_powers = next(filter(None, map(_declared, labels)), ())
        signs = self._signs(table)
        column = table.column_of(row, cell)
        is_percent = any(map(_PERCENT.search, labels))
        # A row's name may be that of a currency, as "Zone EUR" is. Its unit stands in brackets.
        of_row = " ".join(BRACKETED.findall(" ".join(row.labels[:MAX_LABELS])))
        marks = [cell.symbols, of_row, *reversed(headings), row.section]
        currencies = next(filter(None, map(currencies_in, marks)), set())
        is_unsigned = self._money_columns and column not in self._money_columns and not currencies
        currencies = currencies or signs - {"%"} or currencies_in(general) or self._currencies
        is_a_rate = any(words_of(label.replace("_", " ")) & _RATES for label in labels)
        may_be_percent = column in self._percent_columns or "%" in row.text or is_a_rate
        may_be_no_money = bool(is_unsigned) or not currencies
        is_in_caption = declares_percent(f"{table.corner}\n{table.caption}") and may_be_no_money
        powers = own_powers or self._general_powers(general, " , ".join(labels), cell.text)
        return Units(
            powers,
            is_guessed=powers == ANY_SCALE.powers,
            percent=is_percent or is_in_caption or (may_be_percent and not currencies),
            currency=min(currencies) if len(currencies) == 1 and not is_percent else "",
        )

    def _general_powers(self, declaration: str, labels: str, cell: str) -> tuple[int, ...]:
        """Return the scales that a cell may have under a line such as "In millions, except ..."."""
        powers = _declared(declaration)
        if not powers:
            has_context = self._table.headings or self._distant_powers
            return (*self._distant_powers, 0) if has_context else ANY_SCALE.powers
        exception = _EXCEPTION.search(declaration)
        is_excepted = exception and words_of(exception[1]) & words_of(labels)
        if "per" in split_words(labels.casefold()):
            return (0,) if is_excepted else (0, *powers)
        if is_excepted or "/" in labels:
            return (*powers, 0)
        powers = _declared(_EXCEPTION.sub("", declaration)) or powers
        return (*powers, 0) if exception and _CENTS.search(cell) else powers

    @cached_property
    def _around(self) -> str:
        """Return the text above the table and just below it, where its units may be declared."""
        text = self._reading.text.text
        start = self._parts[0].start
        end = self._parts[-1].end
        above = text[max(0, start - SCALE_REACH_CHARS) : start]
        return f"{above}\n{text[end : end + SCALE_NOTE_CHARS]}"

    @cached_property
    def _distant_powers(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(reversed(declared_powers(self._around)[-2:])))

    @cached_property
    def _currencies(self) -> set[str]:
        return currencies_in(self._table.caption)

    def _signs(self, table: Table) -> set[str]:
        """Return the currencies whose signs stand in the table's first rows."""
        return _currency_signs("\n".join(row.text for row in table.rows[:NEAR_ROWS]))

    @cached_property
    def _money_columns(self) -> set[int | None]:
        """Return the columns in whose first rows a currency's sign stands."""
        table = self._table
        return {
            table.column_of(row, cell)
            for row in table.rows[:NEAR_ROWS]
            for cell in row.cells
            if cell.position and _currency_signs(cell.symbols + cell.text)
        }

    @cached_property
    def _percent_columns(self) -> set[int | None]:
        """Return the columns whose first value has a percent sign, which then holds for all."""
        table = self._table
        first = table.rows[0]
        marked = [cell for cell in first.cells if "%" in cell.text + cell.symbols]
        return {table.column_of(first, cell) for cell in marked} - {None}


@lru_cache(maxsize=256)
def _currency_signs(text: str) -> set[str]:
    return currencies_in("".join(re.findall(r"[$€£¥₹](?=[\s|(]*[-\d])", text)))


@lru_cache(maxsize=1 << 10)
def _declared(text: str) -> tuple[int, ...]:
    return tuple(dict.fromkeys(declared_powers(text)))


@lru_cache(maxsize=256)
def _scale_lines(caption: str) -> list[str]:
    """Return the last line above a table that declares a scale."""
    return [line for line in caption.split("\n") if _declared(line)][-1:]


@lru_cache(maxsize=1 << 10)
def _column_periods(headings: tuple[str, ...], style: NumberStyle) -> Periods:
    """Return the periods of a column's headings, of which the lowest count most.

    A business year that ends in January or February may be called by the year before.
    """
    periods = completed(frozenset(), *(periods_in(each, style) for each in reversed(headings)))
    ends_early = any(period.unit == "day" and period.number < 300 for period in periods)
    return periods | year_before(periods) if ends_early and not is_span(periods) else periods


def _title(table: Table) -> str:
    """Return the last line above a table if it is a heading, which may date the whole table."""
    line = table.caption.rpartition("\n")[2]
    return line if line.startswith("#") else ""


def _with_continuations(table: Table, tables: Sequence[Table]) -> list[Table]:
    """Return a table with its parts on earlier and later pages."""
    first = last = tables.index(table)
    while first and tables[first].continues:
        first -= 1
    while last + 1 < len(tables) and tables[last + 1].continues:
        last += 1
    return list(tables[first : last + 1])


def show_row(row: TableRow, cell: TableCell | None = None) -> str:
    """Return a row with bars between its cells. A long one is cut to its label and `cell`."""
    texts = [" ".join(f"{each.symbols}{each.text}".split()) for each in row.cells[:LABEL_CHARS]]
    if row.cells and row.cells[0].position:
        texts.insert(0, "")
    line = " | ".join(texts).strip()
    if len(line) <= 2 * SHOWN_CHARS:
        return line
    if cell is None or not cell.position:
        return excerpt(line, (0, 0), 2 * SHOWN_CHARS)
    return " | ".join([excerpt(texts[0], (0, 0), LABEL_CHARS), "…", cell.text[:SHOWN_CHARS], "…"])


class ValueSet:
    """Some sentences and tables, in which the values that bear on a figure can be looked up."""

    def __init__(self, prose: Iterable[SourceValue], tables: Iterable[TableValues]) -> None:
        self._prose = list(prose)
        self._tables = list(tables)
        self.near = [*self._prose, *(value for table in self._tables for value in table.near)]
        self._index = FigureIndex((value, value.figure) for value in self.near)

    def like(self, figure: Figure, written: str, description: Description) -> list[SourceValue]:
        """Return the values whose leading digits are those of a figure, at any distance."""
        far = [value for table in self._tables for value in table.holding(written)]
        far += [value for table in self._tables for value in table.named(description)]
        far_index = FigureIndex((value, value.figure) for value in far)
        return list(dict.fromkeys([*self._index.like(figure), *far_index.like(figure)]))

    def named(self, description: Description) -> list[SourceValue]:
        """Return the values that are quoted, or whose labels share a word with a description."""
        values = [value for table in self._tables for value in table.named(description)]
        values += [value for value in self._prose if value.row.words & description.words]
        values += [value for value in self.near if value.is_quoted]
        return list(dict.fromkeys(values))
