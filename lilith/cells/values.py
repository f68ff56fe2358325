"""Reading a cell's text as its column's type: a number with its unit, a date, or a choice."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from lilith.audit.comparison import currency_of
from lilith.audit.figure_words import CURRENCIES
from lilith.audit.figures import Figure, claimed_figures, dates_in
from lilith.audit.number_style import UNKNOWN_STYLE, NumberStyle
from lilith.audit.text import SKIPPED_WORDS, tokens
from lilith.cells.columns import Column

Value = str | int | float | bool | date

MAX_DATE_GAP = 5  # characters between a day and its year, as in "2 May of 2027"

_REMARK = re.compile(r"[,;:.!(–—]| - ")  # begins after the first words of "Yes, with consent"
_SPREAD = re.compile(r"(?<=\S) ?[(±]")  # begins after the first number of "61.4 ± 9.2"
_CURRENCY_CODE = re.compile(r"(?<!\w)(?:[A-Z]{3}|[A-Z]{1,2}\$)(?= ?[-(]?\d)")
_WORD = re.compile(r"[).]?[ -]?([^\W\d_]\w*)")


def read_value(text: str, column: Column) -> Value | None:
    """Return a text as a value of the column's type, or None if it is not one."""
    match column.kind:
        case "number":
            figure = number_in(text)
            return _signed(figure, text) if figure else None
        case "date":
            return date_in(text) or date_in(text.partition("(")[0])
        case "yes/no":
            choice = _choice_in(text, ("yes", "no"), may_name_others=True)
            return choice == "yes" if choice else None
        case "choice":
            return _choice_in(text, column.choices, may_name_others=False)
    return text


def _choice_in(text: str, choices: tuple[str, ...], *, may_name_others: bool) -> str | None:
    """Return the choice that a text is, or that it opens with before a remark."""
    same = [choice for choice in choices if choice.casefold() == text.casefold()]
    same += [choice for choice in choices if tokens(choice) == tokens(text)]
    if same:
        return same[0]
    opening, *remarks = _REMARK.split(text, maxsplit=1)
    remark = set(tokens("".join(remarks)))
    if not may_name_others and any(set(tokens(choice)) <= remark for choice in choices):
        return None
    return next((choice for choice in choices if tokens(choice) == tokens(opening)), None)


def number_in(text: str) -> Figure | None:
    """Return the one number that a text gives, or None. Its spread or its share may follow it."""
    figures = [figure for figure in claimed_figures(text) if figure.kind != "day"]
    amounts = [figure for figure in figures if figure.kind != "year"] or figures
    if not amounts and tokens(text)[:1] in (["one"], ["zero"]):  # which an answer does not claim
        return number_in(text.casefold().replace("one", "  1", 1).replace("zero", "   0", 1))
    if len({figure.value for figure in amounts}) == 1:
        number = max(amounts, key=lambda figure: (bool(figure.unit), figure.start))
        follows_another = number.sign == "(" and figures[0] not in amounts  # as in "2015 (44%)"
        return None if follows_another else number
    spread = _SPREAD.search(text, amounts[0].end - 1) if amounts else None
    return number_in(text[: spread.start()]) if spread else None


def _signed(figure: Figure, text: str) -> int | float:
    """Return a number with its minus, or with the one that brackets stand for in accounts."""
    is_bracketed = figure.sign == "(" and not any(map(str.islower, text[: figure.start]))
    value = -figure.value if figure.sign == "-" or is_bracketed else figure.value
    return int(value) if value == value.to_integral() else float(value)


def unit_of(text: str) -> str:
    """Return the currency, percent sign, unit or counted noun of the number in a text, or ""."""
    figure = number_in(text)
    if not figure:
        return ""
    if figure.kind == "percent":
        return "%"
    code = currency_code(text, figure)
    if code and code.casefold() not in CURRENCIES:
        return code
    following = _WORD.match(text, figure.end)
    word = following[1] if following and following[1].casefold() not in SKIPPED_WORDS else ""
    return currency_of(figure) or CURRENCIES.get(word.casefold(), word) or figure.unit


def currency_code(text: str, figure: Figure) -> str:
    """Return the letters that name a figure's currency, such as CAD or HK$, or ""."""
    code = _CURRENCY_CODE.search(text, max(0, figure.start - len("CAD ")), figure.end)
    return code[0] if code else ""


def date_in(text: str) -> date | None:
    """Return the one whole date that a text gives, or None if it is partial or ambiguous."""
    dates = {each for readings in whole_dates(text, any_century=False) for each in readings}
    return dates.pop() if len(dates) == 1 else None


def whole_dates(
    text: str, style: NumberStyle = UNKNOWN_STYLE, *, any_century: bool = True
) -> Iterator[set[date]]:
    """Yield the readings of each date in a text. A day with no year beside it may have any.

    A year of two digits gives a date for each century, or else only for the likelier one.
    """
    parts = dates_in(text, style)
    years = [part for part in parts if part.kind == "year"]
    for day in (part for part in parts if part.kind == "day"):
        beside = [year for year in years if _gap(day, year) <= MAX_DATE_GAP]
        nearest = sorted(beside, key=lambda year: _gap(day, year))[:1]
        for year in nearest or years:
            for number in year.values if any_century else year.values[:1]:
                yield _readings(day, int(number))


def _readings(day: Figure, year: int) -> set[date]:
    """Return the dates of a year that a day such as "03/04" may mean."""
    readings = set()
    for month_and_day in day.values:
        with suppress(ValueError):
            readings.add(date(year, *divmod(int(month_and_day), 100)))
    return readings


def _gap(first: Figure, second: Figure) -> int:
    return max(first.start - second.end, second.start - first.end)
