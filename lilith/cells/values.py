"""Finding each column's line in a reply, and reading its value as the column's type."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from lilith.audit.comparison import currency_of
from lilith.audit.figures import Figure, claimed_figures, dates_in
from lilith.audit.statements import MARKER, markers_in
from lilith.audit.text import UNITS, tokens
from lilith.cells.columns import Column

Value = str | int | float | bool | date

_LINE = re.compile(r"^.+", re.M)
_NOT_STATED = re.compile(r"not (?:stated|specified|mentioned|found|given)\b|n/a$", re.I)


@dataclass(frozen=True)
class Entry:
    """What a reply gives for one column."""

    written: str  # all that follows the column's name
    start: int  # of that, in the answer

    @property
    def text(self) -> str:
        """Return it without its markers and emphasis."""
        return " ".join(MARKER.sub("", self.written).replace("**", "").split()).rstrip(" ,;")

    @property
    def is_not_stated(self) -> bool:
        return bool(_NOT_STATED.match(self.text.strip("`*_\"'. ")))

    def numbers(self, known: Sequence[int]) -> list[int]:
        """Return the numbers of the sources that it cites."""
        return [number for marker in markers_in(self.written, known) for number in marker.numbers]


def find_entries(answer: str, columns: Sequence[Column]) -> dict[str, Entry]:
    """Return the entry of each column that has a line, by name. Of two lines, the last counts."""
    openings = {column.name: _opening(column) for column in columns}
    longest_first = sorted(openings, key=len, reverse=True)
    entries = {}
    for line in _LINE.finditer(answer):
        for name in longest_first:
            opening = openings[name].match(line[0])
            if opening and (written := line[0][opening.end() :].rstrip(" \r|")):
                entries[name] = Entry(written, line.start() + opening.end())
                break
    return entries


def _opening(column: Column) -> re.Pattern[str]:
    """Return a pattern for the start of a column's line, as a list's item or a table's row too."""
    lead = r"[-*+•|#>`_\s]*?(?:\d{1,3}[.)] )?[*`_]*"
    own_type = r"(?:[*`_]* ?\([^()]*\))?"
    return re.compile(rf"{lead}{re.escape(column.name)}{own_type}[*`_ ]*[:：|][*`_]*\s*", re.I)


def read_value(text: str, column: Column) -> Value | None:
    """Return a text as a value of the column's type, or None if it is not one."""
    words = tokens(text)
    match column.kind:
        case "number":
            figure = number_in(text)
            return _signed(figure) if figure else None
        case "date":
            return date_in(text)
        case "yes/no":
            return {"yes": True, "no": False}.get(words[0]) if words else None
        case "choice":
            same = [choice for choice in column.choices if choice.casefold() == text.casefold()]
            alike = [choice for choice in column.choices if tokens(choice) == words]
            return next(iter(same or alike), None)
    return text


def number_in(text: str) -> Figure | None:
    """Return the one number that a text gives, or None if it has none or several."""
    figures = [figure for figure in claimed_figures(text) if figure.kind != "day"]
    amounts = [figure for figure in figures if figure.kind != "year"] or figures
    if not amounts and tokens(text)[:1] in (["one"], ["zero"]):  # which an answer does not claim
        return number_in(text.casefold().replace("one", "1", 1).replace("zero", "0", 1))
    values = {figure.value for figure in amounts}
    return (
        max(amounts, key=lambda figure: (bool(figure.unit), figure.start))
        if len(values) == 1
        else None
    )


def unit_of(text: str) -> str:
    """Return the currency, percent sign, unit or counted noun of the number in a text, or ""."""
    figure = number_in(text)
    if not figure:
        return ""
    if figure.kind == "percent":
        return "%"
    following = tokens(text[figure.end :])[:1]
    return (
        currency_of(figure) or figure.noun or figure.unit or "".join(filter(UNITS.get, following))
    )


def date_in(text: str) -> date | None:
    """Return the one whole date that a text gives, or None if it is partial or ambiguous."""
    days, years = _days_and_years(text)
    if len(days) == len(years) == 1:
        with suppress(ValueError):
            return date(int(years.pop()), *divmod(int(days.pop()), 100))
    return None


def has_date(text: str, wanted: date) -> bool:
    """Return whether a text gives a date's day, month and year, among others or not."""
    days, years = _days_and_years(text)
    return 100 * wanted.month + wanted.day in days and wanted.year in years


def _days_and_years(text: str) -> tuple[set[Decimal], set[Decimal]]:
    """Return the days that a text names, each as 100 * month + day, and its years."""
    parts = dates_in(text)
    days = {day for part in parts if part.kind == "day" for day in part.values}
    years = {year for part in parts if part.kind == "year" for year in part.values}
    return days, years


def _signed(figure: Figure) -> int | float:
    value = -figure.value if figure.sign == "-" else figure.value
    return int(value) if value == value.to_integral() else float(value)
