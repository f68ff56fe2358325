"""Comparing two figures, allowing for rounding, scale and units."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Generic, TypeVar

from lilith.audit import figures as words
from lilith.audit.figures import MEASURES, Figure

MAX_ROUNDING = Decimal("0.2")  # "about 100" does not stand for 149


@dataclass(frozen=True)
class FigureContext:
    """What the text around a figure adds to it."""

    falls: bool = False  # it speaks of a loss or a fall, so a figure may go without its minus
    powers: tuple[int, ...] = ()  # of ten, that a heading such as "in millions" declares
    percent: bool = False  # a heading may make a bare number a percentage


PLAIN = FigureContext()
UNSIGNED = FigureContext(falls=True)
COMPUTED = FigureContext(falls=True, powers=(3, 6, 9), percent=True)


def agreed_value(
    stated: Figure, given: Figure, stated_in: FigureContext = PLAIN, given_in: FigureContext = PLAIN
) -> Decimal | None:
    """The exact value that `stated` stands for, if `given` supplies one."""
    if not _signs_agree(stated, given, stated_in, given_in):
        return None
    if "day" in (stated.kind, given.kind):
        shared = set(stated.values) & set(given.values)
        return min(shared) if shared and stated.kind == given.kind else None
    if given.kind == "year" or (stated.kind == "year" and not stated.hedge):
        shared = set(stated.values) & set(given.values)
        return min(shared) if shared and "percent" not in (stated.kind, given.kind) else None
    powers = (0,) if stated.scaled or stated.kind == "percent" else (0, *stated_in.powers)
    for exact in _dressed(given, stated, stated_in, given_in):
        for power in powers:
            if covers(stated, exact.scaleb(-power)):
                return exact.scaleb(-power)
    return None


def covers(stated: Figure, exact: Decimal) -> bool:
    """Whether `exact` would be written as `stated`, with the rounding that it shows."""
    return any(low <= exact <= high for low, high in bounds(stated))


def bounds(stated: Figure) -> Iterator[tuple[Decimal, Decimal]]:
    """For each reading, the least and the greatest value that it may stand for."""
    for value in stated.values:
        digit = Decimal(1).scaleb(_exponent(value))
        step = _rounding(stated, value, digit)
        sides = {"over": (digit / 2, step), "under": (step, digit / 2)}
        below, above = sides.get(stated.hedge, (step / 2, step / 2))
        yield value - below, value + above


def precision(figure: Figure) -> int:
    """How many digits a figure commits itself to."""
    value = figure.value.normalize() if figure.whole else figure.value
    return len(value.as_tuple().digits)


def _exponent(value: Decimal) -> int:
    return int(value.as_tuple().exponent)


def _rounding(stated: Figure, value: Decimal, digit: Decimal) -> Decimal:
    """The step to which a figure may have been rounded."""
    if not stated.whole or not value:
        return digit
    step = Decimal(1).scaleb(_exponent(value.normalize()))
    if stated.hedge:
        step *= 5 if value / step % 10 == 5 and value > 5 * step else 1
        return max(digit, min(step, 2 * MAX_ROUNDING * value))
    if value < 10 * step:
        step /= 10
    plainly_round = step >= 100 * digit or stated.scaled
    return max(step, digit) if plainly_round else digit


def _dressed(
    given: Figure, stated: Figure, stated_in: FigureContext, given_in: FigureContext
) -> Iterator[Decimal]:
    """The given figure in the stated one's terms."""
    bare = not (given.scaled or given.noun) or (bool(given.unit) and not given.scaled)
    for value in given.values:
        if stated.kind == given.kind == "percent":
            yield value
        elif stated.kind == "percent":
            if bare and not given.unit:
                yield from [value] if given_in.percent else []
                yield from [] if given.whole else [value.scaleb(2)]
        elif given.kind == "percent":
            if not (stated.unit or stated.scaled):
                yield from [value] if stated_in.percent or stated.noun in ("", "points") else []
                yield from [] if stated.whole else [value.scaleb(-2)]
        elif (factor := _conversion(given.unit, stated.unit)) is not None:
            powers = (0, *given_in.powers) if bare else (0,)
            yield from (value.scaleb(power) * factor for power in powers)


def _conversion(given: str, stated: str) -> Decimal | None:
    """None where two units cannot mean the same, as with dollars and euros."""
    if not given or not stated or given == stated:
        return Decimal(1)
    source, target = words.MEASURES.get(given), words.MEASURES.get(stated)
    if source and target:
        return source[1] / target[1] if source[0] == target[0] else None
    return Decimal(1) if source or target else None  # the m of 5m is no metre beside a $


def _signs_agree(
    stated: Figure, given: Figure, stated_in: FigureContext, given_in: FigureContext
) -> bool:
    """A minus on one side needs a minus, brackets or a word such as "loss" on the other."""
    for figure, other, setting in ((stated, given, given_in), (given, stated, stated_in)):
        if figure.sign == "-" and not other.sign:
            return setting.falls
    return True


# Looking up the figures that could agree with a stated one

T = TypeVar("T")
SLACK = 1e-9  # for the rounding of floats


class FigureIndex(Generic[T]):
    """Sorted by their leading digits, which no scale or percentage changes."""

    def __init__(self, entries: Iterable[tuple[T, Figure]]) -> None:
        self.entries = list(entries)
        figures = [figure for _, figure in self.entries]
        self._measured = [at for at, figure in enumerate(figures) if figure.unit in MEASURES]
        self._sorted = sorted(
            (_magnitude(value) % 1, at)
            for at, figure in enumerate(figures)
            for value in figure.values
        )

    def like(self, stated: Figure) -> list[tuple[T, Figure]]:
        """In the order in which they were given."""
        places = set(self._measured if stated.unit in MEASURES else ())
        for low, high in bounds(stated):
            if low <= 0:
                return self.entries
            first, last = _magnitude(low) - SLACK, _magnitude(high) + SLACK
            for decade in range(math.floor(first), math.floor(last) + 1):
                start = bisect_left(self._sorted, (first - decade, 0))
                stop = bisect_right(self._sorted, (last - decade, 0))
                places.update(at for _, at in self._sorted[start:stop])
        return [self.entries[at] for at in sorted(places)]


def _magnitude(value: Decimal) -> float:
    return math.log10(value) if value > 0 else 0.0
