"""Learning how a document writes numbers and dates: its decimal mark, and day or month first."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from lilith.audit.figure_words import CURRENCY, SCALE_WORD
from lilith.audit.text import folded

_SAMPLES = 20
_SAMPLE_CHARS = 5000
_MAJORITY = 3  # how many times the evidence for a style must outweigh that against it
_SURE = 3  # the weight of a number that cannot be a section's number or a list, such as 3.1 or 1,2
_MARKED_NUMBER = re.compile(
    rf"""(?:(?P<currency>{CURRENCY})[ ]?|(?<![^\s|;(-]))
    (?P<number>\d++(?:[.,]\d++)++)(?!,\S)
    (?P<unit>[ ]?(?:%|[$€£]|(?i:eur|{SCALE_WORD})))?""",
    re.X,
)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*+(?:(?!\1)[.,]\d++)?")
_NUMERIC_DATE = re.compile(r"(?<![\d/-])([0-3]?\d)[/-]([0-3]?\d)[/-](?:\d{4}|\d\d)(?![\d/-])")
# A whole number, and not a stretch of a list or of a line of CSV.
_COMMA_STYLE_NUMBER = re.compile(
    r"(?<![\d.,])(?:[1-9]\d{0,2}(?:\.\d{3})++(?:,\d++)?|\d++,\d++)(?![.,]?\d)"
)
_RAISED_POINT = re.compile(r"(?<=\d)·(?=\d)")
_SWAPPED_MARKS = str.maketrans(".,", ",.")


@dataclass(frozen=True)
class NumberStyle:
    """How a document writes its numbers and dates. A field is empty where that is not known."""

    decimal_mark: Literal["", ".", ","] = ""
    first_in_date: Literal["", "day", "month"] = ""  # in a date such as 03/04/2026


UNKNOWN_STYLE = NumberStyle()


def number_style(text: str) -> NumberStyle:
    """Learn how a document writes numbers and dates, from those that have only one reading.

    A long document is sampled evenly. Where the evidence is slight or mixed, nothing is concluded.
    """
    sample = folded(_sample(text))
    votes: Counter[str] = Counter()
    for found in _MARKED_NUMBER.finditer(sample):
        mark, weight = _decimal_mark_shown(found)
        votes[mark] += weight
    for first, second in _NUMERIC_DATE.findall(sample):
        if int(second) <= 12 < int(first):
            votes["day"] += _SURE
        elif int(first) <= 12 < int(second):
            votes["month"] += _SURE

    def prevails(choice: str, other: str) -> bool:
        return votes[choice] >= max(_SURE, _MAJORITY * votes[other])

    style = UNKNOWN_STYLE
    if prevails(".", ","):
        style = replace(style, decimal_mark=".")
    elif prevails(",", "."):
        style = replace(style, decimal_mark=",")
    if prevails("day", "month"):
        style = replace(style, first_in_date="day")
    elif prevails("month", "day"):
        style = replace(style, first_in_date="month")
    return style


def _sample(text: str) -> str:
    """Return a short text whole, and evenly spaced stretches of a long one, cutting no number."""
    if len(text) <= _SAMPLES * _SAMPLE_CHARS:
        return text
    stretches = []
    for start in range(0, len(text), len(text) // _SAMPLES):
        stretches.append(text[start : start + _SAMPLE_CHARS].strip("0123456789.,/"))
    return "\n".join(stretches)


def _decimal_mark_shown(found: re.Match[str]) -> tuple[str, int]:
    """Return the decimal mark that a match of _MARKED_NUMBER shows, and its weight as evidence."""
    number = found["number"]
    marks = [mark for mark in number if mark in ".,"]
    if grouped := _GROUPED.fullmatch(number):
        weight = _SURE if len(marks) > 1 else 0
        return grouped[1].translate(_SWAPPED_MARKS), weight
    if len(marks) > 1:  # a date, a version or a list
        return "", 0
    if found["currency"] or found["unit"]:
        return marks[0], _SURE
    text = found.string
    start, end = found.span()
    if not text[start - 1 : start].strip("\n") and not text[end : end + 1].strip("\r\n"):
        return "", 0  # alone on its line, it may be two fields of CSV
    return marks[0], 1


def with_decimal_points(text: str, style: NumberStyle) -> str:
    """Rewrite 0·72 as 0.72, and 7.480,50 as 7,480.50 if the style has a decimal comma.

    Offsets do not change.
    """
    if "·" in text:
        text = _RAISED_POINT.sub(".", text)
    if style.decimal_mark != ",":
        return text
    return _COMMA_STYLE_NUMBER.sub(lambda found: found[0].translate(_SWAPPED_MARKS), text)
