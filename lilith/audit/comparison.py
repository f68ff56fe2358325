"""Comparing two figures, allowing for rounding, scale and units."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from typing import Generic, TypeVar

from lilith.audit.figure_words import CURRENCIES, MEASURES, TEMPERATURES
from lilith.audit.figures import Figure
from lilith.audit.text import NUMERAL

T = TypeVar("T")

MAX_ROUNDING = Decimal("0.2")  # "about 100" does not stand for 149
MAX_FRACTION = 10  # a larger decimal is no share that could be given in percent
MAX_SMALL_COUNT = 12
TELLING_DIGITS = 3  # so many do not match by chance
SCALES = (3, 6, 9, 12)
SLACK = 1e-9  # for the rounding of floats

_CONVERTIBLE = {*MEASURES, *TEMPERATURES}


@dataclass(frozen=True)
class Units:
    """What a table's headings add to a bare number."""

    powers: tuple[int, ...] = (0,)  # of ten, the likeliest first: (6,) under "in millions"
    percent: bool = False  # the number may be a percentage
    currency: str = ""
    is_guessed: bool = False  # nothing that was read declares a scale for this very number


PLAIN = Units()
ANY_SCALE = Units((0, *SCALES), percent=True)


def currency_of(figure: Figure, units: Units = PLAIN) -> str:
    """Return the currency of a figure, by its own sign or else by its headings."""
    if figure.kind != "amount":
        return ""
    if figure.unit in CURRENCIES.values():
        return figure.unit
    return "" if figure.unit else units.currency


def agreed_value(
    stated: Figure, stated_in: Units, given: Figure, given_in: Units
) -> Decimal | None:
    """Return the exact value that a stated figure stands for, if the given one supplies it.

    The value is in the stated figure's own terms. Signs and currencies are not compared.
    """
    if stated.is_date or given.is_date:
        return _agreed_date(stated, given)
    if "percent" in (stated.kind, given.kind):
        values = _as_percentages(given, given_in, stated, stated_in)
    else:
        values = _as_amounts(given, given_in, stated, stated_in)
    return next((value for value in values if covers(stated, value)), None)


def covers(stated: Figure, exact: Decimal) -> bool:
    """Return whether `exact` would be written as `stated`, with the rounding that it shows."""
    return any(low <= exact <= high for low, high in _bounds(stated))


def precision(figure: Figure) -> int:
    """Return how many digits a figure commits itself to."""
    value = figure.value.normalize() if figure.whole else figure.value
    return len(value.as_tuple().digits)


def is_slip(stated: Figure, exact: Decimal) -> bool:
    """Return whether a figure of three digits or more is wrong in its last one alone."""
    return precision(stated) > 2 and abs(stated.value - exact) < 10 * _last_digit(stated.value)


def respelt(stated: Figure, written: str, exact: Decimal) -> str:
    """Return how a figure is `written`, with the digits of `exact` in place of its own."""
    number = NUMERAL.search(written)
    is_plain = number and number[0].count(".") < 2
    digits = Decimal(number[0].replace(",", "")) if number and is_plain else 0
    if not number or not digits or not stated.value:
        return f"{exact:,.6g}"
    decimals = len(number[0].partition(".")[2])
    right = (exact * digits / stated.value).scaleb(decimals).to_integral(ROUND_HALF_UP)
    return written.replace(number[0], f"{right.scaleb(-decimals):,.{decimals}f}", 1)


def _agreed_date(stated: Figure, given: Figure) -> Decimal | None:
    """Compare exactly. A year may also be an amount that only looks like one."""
    kinds = {stated.kind, given.kind}
    if len(kinds) > 1 and kinds != {"year", "amount"}:
        return None
    if stated.hedge and stated.kind != "day":  # "about 1900" may be a count
        return next((value for value in given.values if covers(stated, value)), None)
    return min(set(stated.values) & set(given.values), default=None)


def _as_percentages(
    given: Figure, given_in: Units, stated: Figure, stated_in: Units
) -> Iterator[Decimal]:
    """Yield the given figure in the stated one's terms, where either is a percentage."""
    for value in given.values:
        if stated.kind == given.kind:
            yield value
        elif stated.kind == "percent" and not (given.scaled or given.unit or given.noun):
            if given_in.percent:
                yield value
            if not given.whole and value < MAX_FRACTION and not given_in.currency:
                yield value.scaleb(2)
        elif given.kind == "percent" and not (stated.scaled or stated.unit):
            may_be_points = stated.noun == "points" or not (stated.noun or stated.spelled)
            if stated_in.percent or may_be_points:
                yield value
            if not stated.whole:
                yield value.scaleb(-2)


def _as_amounts(
    given: Figure, given_in: Units, stated: Figure, stated_in: Units
) -> Iterator[Decimal]:
    """Yield the given amount in the stated one's terms, at each scale that both allow."""
    if {given.unit, stated.unit} == set(TEMPERATURES):
        degrees = -given.value if given.sign == "-" else given.value
        degrees = degrees * 9 / 5 + 32 if given.unit == "°c" else (degrees - 32) * 5 / 9
        yield -degrees if stated.sign == "-" else degrees
        return
    factor = _conversion(given.unit, stated.unit)
    if factor is None:
        return
    has_own_scale = given.scaled or (bool(given.noun) and not given.unit)
    given_powers = (0,) if has_own_scale else given_in.powers
    stated_powers = (0,) if stated.scaled else stated_in.powers
    is_bare = not (stated.scaled or stated.unit) and stated_in.powers == (0,)
    for value in given.values:
        for given_power in given_powers:
            for stated_power in stated_powers:
                yield value.scaleb(given_power - stated_power) * factor
        if is_bare and not given.scaled:  # it claims no scale
            yield value
        elif is_bare and not stated.noun:
            yield from (value.scaleb(-power) for power in SCALES)
        elif not stated.scaled and 0 in given_powers:  # a price in the answer's table of millions
            yield value * factor


def _conversion(given: str, stated: str) -> Decimal | None:
    """Return the factor from one unit to another, or None if they measure different things."""
    source = MEASURES.get(given)
    target = MEASURES.get(stated)
    if source and target:
        return source[1] / target[1] if source[0] == target[0] else None
    return Decimal(1)


def _bounds(stated: Figure) -> Iterator[tuple[Decimal, Decimal]]:
    """Yield the least and the greatest value that a figure may stand for, in each reading."""
    for value in stated.values:
        digit = _last_digit(value)
        step = _rounding(stated, value, digit)
        sides = {"over": (digit / 2, step), "under": (step, digit / 2)}
        below, above = sides.get(stated.hedge, (step / 2, step / 2))
        yield value - below, value + above


def _last_digit(value: Decimal) -> Decimal:
    """Return what a 1 in the number's last place is worth."""
    return Decimal(1).scaleb(int(value.as_tuple().exponent))


def _rounding(stated: Figure, value: Decimal, digit: Decimal) -> Decimal:
    """Return the step to which a figure may have been rounded."""
    if not stated.whole or not value:
        return digit
    step = _last_digit(value.normalize())
    if stated.hedge:
        if value / step % 10 == 5 and value > 5 * step:
            step *= 5
        return max(digit, min(step, 2 * MAX_ROUNDING * value))
    if value < 10 * step:
        step /= 10
    is_plainly_round = step >= 100 * digit or stated.scaled
    return max(step, digit) if is_plainly_round else digit


class FigureIndex(Generic[T]):
    """Many figures, sorted by their leading digits, which no scale or percentage changes."""

    def __init__(self, entries: Iterable[tuple[T, Figure]]) -> None:
        self._items: list[T] = []
        self._measured: list[int] = []  # these may agree after a conversion of units
        self._sorted: list[tuple[float, int]] = []
        for at, (item, figure) in enumerate(entries):
            self._items.append(item)
            self._sorted += [(_magnitude(value) % 1, at) for value in figure.values]
            if figure.unit in _CONVERTIBLE:
                self._measured.append(at)
        self._sorted.sort()

    def like(self, stated: Figure) -> list[T]:
        """Return the few items whose figures could agree with a stated one, in their order."""
        places = set(self._measured if stated.unit in _CONVERTIBLE else ())
        for low, high in _bounds(stated):
            if low <= 0:
                return self._items
            first = _magnitude(low) - SLACK
            last = _magnitude(high) + SLACK
            for decade in range(math.floor(first), math.floor(last) + 1):
                start = bisect_left(self._sorted, (first - decade, 0))
                stop = bisect_right(self._sorted, (last - decade, 0))
                places.update(at for _, at in self._sorted[start:stop])
        return [self._items[at] for at in sorted(places)]


def _magnitude(value: Decimal) -> float:
    return math.log10(value) if value > 0 else 0.0
