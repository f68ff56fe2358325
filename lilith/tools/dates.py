"""Parsing dates and periods as models and web services write them. All times are UTC."""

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
    """A span of time that includes both of its ends. An end that is None is open."""

    start: datetime | None
    end: datetime | None

    def __str__(self) -> str:
        ends = (("from", self.start), ("up to", self.end))
        return " ".join(f"{word} {moment}" for word, moment in ends if moment) or "at any time"


def period(since: str, until: str, as_of: date | None) -> Period:
    """Return the period from the start of `since` to the end of `until`, cut off at `as_of`."""
    start = _span(since)[0] if since.strip() else None
    ends = []
    if until.strip():
        ends.append(_span(until)[1])
    if as_of:
        ends.append(datetime.combine(as_of, time(23, 59, 59)))
    end = min(ends, default=None)
    if start and end and start > end:
        raise ToolError(f"since must not be later than {end.date()}.")
    return Period(start, end)


def day_of(text: str) -> date | None:
    """Return the day in a search engine's date, or None for text such as "3 weeks ago"."""
    with suppress(ToolError):
        return _span(text[:10] if text[:4].isdigit() else text)[1].date()
    return None


def _span(text: str) -> tuple[datetime, datetime]:
    """Return the first and last second of the year, month, day or moment that a text names."""
    words = _SEPARATORS.sub(" ", text).strip()
    forms = [_DIGITS.get(len(words), "%Y")] if words.isdigit() else _FORMATS
    for form in forms:
        with suppress(ValueError, OverflowError):
            start = datetime.strptime(words, form)
            return start, _last_second(start, form)
    raise ToolError(f"{text[:40]!r} is not a clear date. Write YYYY, YYYY-MM or YYYY-MM-DD.")


def _last_second(start: datetime, form: str) -> datetime:
    """Return the last second of the span that begins at `start` and is as precise as `form`."""
    if "%H" in form:
        if "%S" in form:
            return start
        return start.replace(second=59)
    if "%d" in form:
        return start + timedelta(days=1) - _SECOND
    if form == "%Y":
        return datetime(start.year, 12, 31, 23, 59, 59)
    return (start + timedelta(days=31)).replace(day=1) - _SECOND
