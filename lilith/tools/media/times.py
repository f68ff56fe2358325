"""Times in a recording, as people write them."""

import re

from lilith.core.errors import ToolError

_NUMBER = r"\d{1,6}(?:\.\d+)?"
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]?\d(?:\.\d+)?)(?![\d:])")
_UNITS = re.compile(
    rf"(?=\d)(?:({_NUMBER}) ?h(?:ours?|rs?)?(?:,? and |,? )?)?"
    rf"(?:({_NUMBER}) ?m(?:inutes?|ins?)?(?:,? and |,? )?)?"
    # Seconds need no unit in "90" or "1m30", but "1m, 30" is two times.
    rf"(?:({_NUMBER}) ?s(?:econds?|ecs?)?|(?<![h ])({_NUMBER}))?(?<![, ])(?![\w:.])"
)
_GAP = re.compile(r"^(?:[ ,;]|and\b|t=|pt)+")
_SUBTITLE_COMMA = re.compile(r"(?<=:\d\d:\d\d),(?=\d{3}\b)")


def read_times(text: str) -> list[float]:
    """The seconds of each time in a text such as "1:05, 90; 2m30s"."""
    rest, times = _SUBTITLE_COMMA.sub(".", " ".join(text.lower().split())), []
    while rest := _GAP.sub("", rest):
        if not (found := _CLOCK.match(rest) or _UNITS.match(rest)):
            raise ToolError(f"Cannot read the time {text!r}. Write it as 1:05, 65 or 1m5s.")
        parts = zip(found.groups(), (3600, 60, 1, 1), strict=False)
        times.append(sum(float(part or 0) * unit for part, unit in parts))
        rest = rest[found.end() :]
    return times


def read_time(text: str) -> float | None:
    if len(times := read_times(text)) > 1:
        raise ToolError(f"{text!r} is several times. Give one, such as 1:05.")
    return times[0] if times else None


def clock(seconds: float) -> str:
    """Such as 0:07, 1:02:03 or 0:07.25."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    head = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{head}:{milliseconds / 1000:06.3f}".rstrip("0").rstrip(".")
