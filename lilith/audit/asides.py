"""Numbers that claim nothing: the writer's own counts, and those that are a part of a name."""

import re
from itertools import pairwise, takewhile

from lilith.audit.comparison import MAX_SMALL_COUNT, PLAIN, agreed_value
from lilith.audit.descriptions import words_of
from lilith.audit.figure_words import MEASURES
from lilith.audit.figures import spoken_shares
from lilith.audit.lookup import Lookup
from lilith.audit.stated import StatedFigure
from lilith.audit.sums import is_constant
from lilith.audit.surroundings import QuoteLocation

_COUNTABLE = ("", "day", "week", "month", "yr")
_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w&]*+ $")
_IS = re.compile(r"(?: ?[^\W\d]+)? ?(?:[=≈]|is|equals|is equal to) ?")  # after a number's unit
_FACTOR = re.compile(r"(?:[^\W\d]\)? [*/×÷]|\b(?:multipl|divid)[\w ]*? by) $", re.I)


def _is_in_share(stated: StatedFigure) -> bool:
    """Return whether a number is a part of a phrase such as "six in ten"."""
    shares = spoken_shares(stated.statement.text)
    return any(share.start <= stated.figure.start < share.end for share in shares)


def _is_small_count(stated: StatedFigure) -> bool:
    figure = stated.figure
    if _is_in_share(stated):
        return False
    is_plain = figure.kind == "amount" and figure.whole and not figure.scaled
    return is_plain and figure.value <= MAX_SMALL_COUNT and figure.unit in _COUNTABLE


def is_own_count(stated: StatedFigure, cited: Lookup) -> bool:
    """Return whether a number counts what the answer names, as in "the two firms".

    It does unless the source counts such things, or a quoted sentence has that very number.
    """
    figure = stated.figure
    if not _is_small_count(stated) or stated.direction or _source_counts(stated, cited):
        return False
    if not figure.spelled:
        return figure.value == len(stated.numbers) and bool(figure.noun) and figure.value > 1
    if figure.unit or not figure.noun:
        return not figure.unit
    quoted = [each for each in cited.near if each.is_quoted and not each.table]
    counts = [each for each in quoted if each.figure.value <= MAX_SMALL_COUNT]
    return not any(
        each.figure.value == figure.value or each.row.words & _counted(stated) for each in counts
    )


def is_aside(stated: StatedFigure, cited: Lookup) -> bool:
    """Return whether a number that no source gives is the writer's count, or part of a name."""
    figure = stated.figure
    text = stated.statement.text
    if is_constant(figure) and _FACTOR.search(text, max(0, figure.start - 40), figure.start):
        return True  # as in "margin = income / sales × 100"
    if _defines_a_unit(stated):
        return True
    name = _NAME.search(text[max(0, figure.start - 40) : figure.start])
    may_be_named = cited.locations if name and not figure.is_date else []
    if name and any(stands_in(name[0] + stated.text, location) for location in may_be_named):
        return True
    if not _is_small_count(stated) or stated.direction or _source_counts(stated, cited):
        return False
    return figure.unit == "yr" and _counts_years(stated, cited)


def _defines_a_unit(stated: StatedFigure) -> bool:
    """Return whether a number is one side of a true conversion, such as "1 km is 1,000 m"."""
    statement = stated.statement
    for left, right in pairwise(statement.figures):
        is_equation = _IS.fullmatch(statement.text, left.end, right.start)
        if stated.figure in (left, right) and is_equation and is_constant(left):
            are_measures = left.unit in MEASURES and right.unit in MEASURES
            are_scales = left.scaled and not (left.unit or right.unit)
            is_true = agreed_value(right, PLAIN, left, PLAIN) is not None
            if is_true and (are_measures or are_scales):
                return True
    return False


def _counts_years(stated: StatedFigure, cited: Lookup) -> bool:
    """Return whether a number of years is the span of its sentence's own, or of a table's."""
    count = stated.figure.value
    own = {figure.value for figure in stated.statement.figures if figure.kind == "year"}
    covered = {value.figure.value for value in cited.near if value.figure.kind == "year"}
    is_own_span = len(own) > 1 and count == max(own) - min(own)
    return is_own_span or (len(covered) > 1 and count <= len(covered))


def may_be_own_count(stated: StatedFigure, cited: Lookup) -> bool:
    """Return whether a number may be the writer's own count or share, as the source has none."""
    if _is_in_share(stated):
        quoted = [value.figure for value in cited.near if value.is_quoted]
        return not any(each.kind == "percent" for each in [*quoted, *stated.statement.figures])
    is_count = _is_small_count(stated) and stated.figure.spelled
    return is_count and not _source_counts(stated, cited)


def stands_in(text: str, location: QuoteLocation) -> bool:
    """Return whether a number, or a name that ends in one, stands anywhere in a quote's source."""
    whole = rf"{re.escape(text)}(?<![\d.,].{{{len(text)}}})(?![.,]?\d)"
    return bool(re.search(whole, location.match.text))


def _counted(stated: StatedFigure) -> frozenset[str]:
    """Return the word after a number, or the two of "twelve new kilns"."""
    first, second, *_ = [*stated.statement.text[stated.figure.end :][:60].split(), "", ""]
    is_plural = first.isalpha() and second.rstrip(".,;:").endswith("s")
    return words_of(f"{first} {second}" if is_plural else first)


def _source_counts(stated: StatedFigure, cited: Lookup) -> bool:
    """Return whether the source has its own count of what a number counts."""
    counted = _counted(stated)
    for value in cited.near:
        if value.figure.kind != "amount" or value.is_label or value.currency:
            continue
        if value.table:
            is_counted = counted in (*value.row.names, *value.column.names)
        else:
            following = takewhile(lambda word: word[0].isalpha(), value.following.split()[:2])
            is_counted = bool(counted & words_of(" ".join(following)))
        if is_counted:
            return True
    return False
