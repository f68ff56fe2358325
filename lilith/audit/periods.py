"""The periods that a text names, such as 2024, Q3, March or week 12, and how they compare."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from lilith.audit.dates import TIME_OF_DAY
from lilith.audit.figures import dates_in
from lilith.audit.number_style import UNKNOWN_STYLE, NumberStyle
from lilith.audit.text import MONTHS, Span

FIRST_YEAR = 1800  # a smaller number of four digits is more often a count

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")
_NAMED = re.compile(
    rf"""\b(?:
        (?P<month>Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?
          |Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)
      | (?P<letter>[QH])(?P<part>[1-4])
      | (?i:(?P<ordinal>{"|".join(_ORDINALS)})[ -](?P<share>quarter|half|year|month|week))
      | (?i:(?P<unit>day|week|month|year)[ ](?P<count>\d{{1,3}})(?![.,]?\d|[ ]?%))
    )\b""",
    re.X,
)
_SPACED_YEAR = re.compile(r"\b[12](?: \d){3}\b")
_MONTHS_IN = {"month": 1, "quarter": 3, "half": 6}


@dataclass(frozen=True, order=True)
class Period:
    """A year, a part of one, or a numbered stage such as week 12."""

    unit: str  # year, half, quarter, month, day, or a stage's, such as "numbered week"
    number: int  # the 31st of December is the day 1231
    written: str = field(default="", compare=False)
    span: Span = field(default=(0, 0), compare=False)


Periods = frozenset[Period]


def find_periods(text: str, style: NumberStyle = UNKNOWN_STYLE) -> list[Period]:
    """Return the periods that a text names, in order. A day also names its month."""
    periods = []
    for date in dates_in(text, style):
        span = date.start, date.end
        written = text[date.start : date.end]
        if date.kind == "year" and date.value < FIRST_YEAR:
            continue
        if date.kind == "year":
            periods.append(Period("year", int(date.value), str(date.value), span))
        elif date.value < TIME_OF_DAY:
            periods += [Period("day", int(day), written, span) for day in date.values]
            periods += [Period("month", int(day) // 100, "", span) for day in date.values]
    taken = {at for period in periods for at in range(*period.span)}
    periods += [_named(found) for found in _NAMED.finditer(text) if found.start() not in taken]
    return sorted(periods, key=lambda period: period.span)


def _named(found: re.Match[str]) -> Period:
    if found["month"]:
        unit, number = "month", MONTHS[found["month"].lower()]
    elif found["letter"]:
        unit, number = {"Q": "quarter", "H": "half"}[found["letter"]], int(found["part"])
    elif found["ordinal"]:
        unit, number = found["share"].lower(), _ORDINALS.index(found["ordinal"].lower()) + 1
        if unit not in ("quarter", "half"):
            unit = f"numbered {unit}"
    else:
        unit, number = f"numbered {found['unit'].lower()}", int(found["count"])
    return Period(unit, number, found[0], found.span())


@lru_cache(maxsize=1 << 12)
def periods_in(label: str, style: NumberStyle = UNKNOWN_STYLE) -> Periods:
    """Return the periods that a heading or a row's label names."""
    label = _SPACED_YEAR.sub(lambda found: found[0].replace(" ", ""), label)
    return frozenset(find_periods(label, style))


def masked(text: str, spans: Iterable[Span], mask: str = " ") -> str:
    """Return a text with each character of the spans replaced, so that offsets do not change."""
    characters = list(text)
    for start, end in spans:
        characters[start:end] = mask * (end - start)
    return "".join(characters)


def completed(own: Periods, *others: Periods) -> Periods:
    """Add to some periods those of other units, as a year above completes a row's "Q3"."""
    for other in others:
        units = {period.unit for period in own}
        own |= {period for period in other if period.unit not in units}
    return own


def clash(first: Periods, second: Periods) -> bool:
    """Return whether two datings differ in a unit that both give."""
    units = {period.unit for period in first} & {period.unit for period in second}
    return bool(units - {period.unit for period in first & second})


def meet(first: Periods, second: Periods) -> bool:
    """Return whether two datings have a period in common, and differ in none."""
    return bool(first & second) and not clash(first, second)


def is_span(periods: Periods) -> bool:
    """Return whether several periods of one unit are named, as in "from 2021 to 2024"."""
    return len({period.unit for period in periods}) < len(periods)


def latest(periods: Periods) -> Periods:
    """Return the last period of each unit."""
    return frozenset({period.unit: period for period in sorted(periods)}.values())


def year_before(periods: Periods) -> Periods:
    years = {period for period in periods if period.unit == "year"}
    earlier = {Period("year", year.number - 1, str(year.number - 1)) for year in years}
    return frozenset(earlier | {period for period in periods - years if period.unit != "day"})


def chronology(periods: Periods) -> tuple[int, int, int]:
    """Return a key that puts datings in order: the year, its last month, and the day or stage."""
    years = [period.number for period in periods if period.unit == "year"]
    months = [each.number * _MONTHS_IN[each.unit] for each in periods if each.unit in _MONTHS_IN]
    rest = [each.number for each in periods if each.unit != "year" and each.unit not in _MONTHS_IN]
    return max(years, default=0), max(months, default=0), max(rest, default=0)


def in_words(periods: Periods) -> str:
    """Return a dating as it was written, the smallest unit first."""
    ordered = sorted(periods, key=lambda period: (period.unit == "year", period))
    return ", ".join(dict.fromkeys(period.written for period in ordered if period.written))
