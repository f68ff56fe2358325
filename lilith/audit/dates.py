"""Reading dates and times of day, in the spellings of several languages."""

import re
from collections.abc import Iterator
from typing import Literal

from lilith.audit.number_style import NumberStyle
from lilith.audit.text import MONTHS, Span

# "5 may be" and "300 march on" are no dates.
_NAME = "|".join(sorted(MONTHS.keys() - {"may", "march"}, key=len, reverse=True))
_MONTH = rf"\b(?:{_NAME}|(?-i:May|March|MAY|MARCH))\b"
_ANY_MONTH = rf"(?:{_NAME}|may|march)"  # between a day and a year, where it can be nothing else
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
YEAR = r"(?:1\d|20)\d\d"
DOTTED_DATE = rf"{_DAY}\.{_DAY}\.{YEAR}(?!\.?\d)"  # in any other order, it may be a version

DATE = re.compile(
    rf"""(?=\d|\b\w)  # for speed: each form below starts at a digit or a word
    (?<![\d.,/:$€£])(?:
        (?P<iso_year>{YEAR})(?:[-/年]|(?P<dot>\.))
        (?P<iso>(?:1[0-2]|0?[1-9]|{_ANY_MONTH})(?(dot)\.|[-/月]){_DAY})(?!\d)日?T?
      | (?P<either>{_DAY}(?P<mark>[-/.]){_DAY})(?P=mark)
        (?P<last_year>{YEAR}|(?<=/)\d\d|(?<=\d\d[-.]\d\d[-.])\d\d(?![-.]\d))(?!\d)
      | (?P<joined>{_DAY}[-/.]?{_ANY_MONTH}|\b(?=\w++[-/.]\d){_ANY_MONTH}[-/.]{_DAY}(?!\d))
        [-/.]?(?P<joined_year>{YEAR}|\d\d)(?!\w|-{_MONTH})
      | (?:(?P<from_day>{_DAY})(?:-|[ ](?:to|and)[ ])(?=\d))?
        (?P<named>{_DAY}(?:st|nd|rd|th|er|\.)?[ -](?:(?:day[ ])?of[ ]|de[ ])?{_MONTH}
          | (?:{_MONTH}|\b(?:may|march))\.?[ ]{_DAY}(?:st|nd|rd|th)?(?!\w|[.:]\d|,\d{{3}}\b|[ ]?%))
        (?:(?<=\d)-(?P<to_day>{_DAY})(?![\w%]|[.:]\d|[ ]{_MONTH}))?(?:,(?=\d{{4}}))?
        (?:,?[ ]'(?P<short_year>\d\d)(?!\w))?
      | (?P<from_year>{YEAR})[-/](?P<to_year>\d\d)(?![\w%]|[.,/-]\d)
      | \b[FC]Y[ ]?'?(?P<fiscal>\d\d)(?!\d)
      | (?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?!\d)
    )""",
    re.X | re.I,
)

FIRST_SHORT_YEAR = 69  # as in POSIX, "69" is more likely 1969, and "68" 2068
TIME_OF_DAY = 10_000  # keeps 12:31 apart from the 31st of December

DatePart = tuple[Literal["amount", "year", "day"], Span, list[int]]


def read_date(found: re.Match[str], style: NumberStyle) -> Iterator[DatePart]:
    """Yield the parts of a date or time, each with its possible values.

    They are separate because a table may give the day and the year apart. The 31st of December is
    the day 1231.
    """
    for group in ("iso_year", "last_year", "joined_year", "short_year", "from_year", "fiscal"):
        if year := found[group]:
            span = found.span() if found["fiscal"] else found.span(group)
            yield "year", span, _possible_years(year)
    if found["to_year"]:
        first = int(found["from_year"])
        years_on = (int(found["to_year"]) - first) % 100
        if years_on < 50 or int(found["to_year"]) > 12:  # or else it is a month
            yield "year", found.span("to_year"), [first + years_on]
    for group in ("iso", "joined", "named"):
        if found[group]:
            yield "day", found.span(group), [_day(found[group])]
    if found["either"]:
        yield "day", found.span("either"), _possible_days(found["either"], style)
    for end in ("from_day", "to_day"):  # "3-9 June" and "June 3-9" name their month once
        if found[end]:
            month = _day(found["named"]) // 100
            yield "day", found.span(end), [100 * month + int(found[end])]
    if found["hour"]:
        hour, minute = int(found["hour"]), int(found["minute"])
        hours = [hour, hour % 12 or 12]
        if minute:
            yield "day", found.span(), [TIME_OF_DAY + 100 * each + minute for each in hours]
        else:  # 9:00 is 9 am
            yield "amount", found.span(), hours
        if second := int(found["second"] or 0):  # a part of its own, since a writer may drop it
            yield "day", found.span("second"), [100 * (TIME_OF_DAY + minute) + second]


def _possible_years(text: str) -> list[int]:
    """Return each year that "2017" or "17" may mean, the likelier first."""
    year = int(text)
    if len(text) == 4:
        return [year]
    return [1900 + year, 2000 + year] if year >= FIRST_SHORT_YEAR else [2000 + year, 1900 + year]


def _numbers_in(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def _day(text: str) -> int:
    """Return a day such as "3 April" or "04-03" (month first) as 100 * month + day."""
    numbers = _numbers_in(text)
    if len(numbers) == 1:
        names = re.findall(r"[^\W\d]+", text.lower())
        return 100 * next((MONTHS[name] for name in names if name in MONTHS), 0) + numbers[0]
    month, day = numbers
    return 100 * month + day


def _possible_days(text: str, style: NumberStyle) -> list[int]:
    """Return each day that "03/04" or "03.04" may mean. A date with dots has its day first."""
    first, second = _numbers_in(text)
    day_first = 100 * second + first
    month_first = 100 * first + second
    if first > 12:
        return [day_first]
    if second > 12:
        return [month_first]
    if "." in text or style.first_in_date == "day":
        return [day_first]
    if style.first_in_date == "month":
        return [month_first]
    return [month_first, day_first]
