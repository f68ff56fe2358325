"""A cell's value: finding it in a reply, reading it as its type, and seeking it in a text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from lilith.audit.comparison import ANY_SCALE, PLAIN, agreed_value, currency_of
from lilith.audit.figures import Figure, claimed_figures, dates_in, given_figures
from lilith.audit.statements import MARKER, markers_in
from lilith.audit.text import SKIPPED_WORDS, UNITS, keywords, tokens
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


def _days_and_years(text: str) -> tuple[set[Decimal], set[Decimal]]:
    """Return the days that a text names, each as 100 * month + day, and its years."""
    parts = dates_in(text)
    days = {day for part in parts if part.kind == "day" for day in part.values}
    years = {year for part in parts if part.kind == "year" for year in part.values}
    return days, years


def _signed(figure: Figure) -> int | float:
    value = -figure.value if figure.sign == "-" else figure.value
    return int(value) if value == value.to_integral() else float(value)


def has_value(text: str, written: str, column: Column) -> bool:
    """Return whether a text holds a cell's date, its number, or its figures and names.

    Of a cell in plain words, it must hold half of the words.
    """
    value = read_value(written, column)
    if column.is_judgement or value is None:
        return False
    if isinstance(value, date):
        days, years = _days_and_years(text)
        return 100 * value.month + value.day in days and value.year in years
    if column.kind == "number" and (number := number_in(written)):
        return _has_number(text, number)
    if is_plain_words(written):
        words = keywords(written)
        return 2 * len(words & keywords(text)) >= len(words)
    figures = [figure for figure in claimed_figures(written) if figure.kind != "day"]
    has_figures = all(_has_number(text, figure) for figure in figures)
    return has_figures and _names_in(written) <= set(tokens(text))


def is_plain_words(written: str) -> bool:
    """Return whether a cell has no figure and no name, and so may be the model's paraphrase."""
    return not claimed_figures(written) and not _names_in(written)


def has_alike(text: str, written: str, column: Column) -> bool:
    """Return whether a text could give a value like a cell's: a date, such a figure or a name."""
    if column.is_judgement:
        return True
    if column.kind == "date":
        return date_in(text) is not None
    if sorts := {(figure.kind, figure.unit) for figure in claimed_figures(written)}:
        return any((figure.kind, figure.unit) in sorts for figure in claimed_figures(text))
    return is_plain_words(written) or bool(_names_in(text))


def _has_number(text: str, figure: Figure) -> bool:
    return any(
        agreed_value(figure, PLAIN, given, ANY_SCALE) is not None for given in given_figures(text)
    )


def _names_in(text: str) -> set[str]:
    """Return the words of a text's names. A capital at the start of a phrase makes none."""
    words = [word for word in text.split() if word[0].isalpha()]
    names = [word for word in words if word[0].isupper() or not word[0].islower()]
    opens_a_phrase = len(words) > 1 and names[:1] == words[:1] and words[1].islower()
    spellings = tokens(" ".join(names[1:] if opens_a_phrase else names))
    return {word for word in spellings if word.isalpha() and word not in SKIPPED_WORDS}
