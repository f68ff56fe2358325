"""Dates as models and services write them. All times are UTC."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from lilith.core.errors import ToolError

_DIGITS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}
_FORMATS = (
    *("%Y %m", "%Y %m %d", "%Y %m %d %H %M", "%Y %m %d %H %M %S"),
    *("%B %Y", "%B %d %Y", "%d %B %Y", "%b %Y", "%b %d %Y", "%d %b %Y"),
    "%a %d %b %Y %H %M %S",
)
_SEPARATORS = re.compile(r"(?:[-/.,:\s]|(?<=\d)(?:T|Z|st|nd|rd|th)|UTC|GMT)+")
_SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class Period:
    """Both ends are included, and None leaves one open."""

    start: datetime | None
    end: datetime | None

    def __str__(self) -> str:
        ends = (("from", self.start), ("up to", self.end))
        return " ".join(f"{word} {moment}" for word, moment in ends if moment) or "at any time"


def period(since: str, until: str, as_of: date | None) -> Period:
    """From the start of `since` to the end of `until`, and never past the run's date."""
    start = _span(since)[0] if since.strip() else None
    ends = [_span(until)[1]] if until.strip() else []
    if as_of:
        ends.append(datetime.combine(as_of, time(23, 59, 59)))
    end = min(ends, default=None)
    if start and end and start > end:
        raise ToolError(f"since must not be later than {end.date()}.")
    return Period(start, end)


def day_of(text: str) -> date | None:
    """The day in a search engine's date; None for the likes of "3 weeks ago"."""
    with suppress(ToolError):
        return _span(text[:10] if text[:4].isdigit() else text)[1].date()
    return None


def _span(text: str) -> tuple[datetime, datetime]:
    """The first and last second of the year, month, day or moment that is named."""
    words = _SEPARATORS.sub(" ", text).strip()
    for form in [_DIGITS.get(len(words), "%Y")] if words.isdigit() else _FORMATS:
        with suppress(ValueError, OverflowError):
            start = datetime.strptime(words, form)
            return start, _last_second(start, form)
    raise ToolError(f"{text[:40]!r} is not a clear date. Write YYYY, YYYY-MM or YYYY-MM-DD.")


def _last_second(start: datetime, form: str) -> datetime:
    if "%H" in form:
        return start if "%S" in form else start.replace(second=59)
    if "%d" in form:
        return start + timedelta(days=1) - _SECOND
    if form == "%Y":
        return datetime(start.year, 12, 31, 23, 59, 59)
    return (start + timedelta(days=31)).replace(day=1) - _SECOND
