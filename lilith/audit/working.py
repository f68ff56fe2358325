"""The sums of a whole answer: which of them gives a figure, and whether it is the right sum."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property

from lilith.audit.comparison import FigureIndex, covers, currency_of, is_slip, precision, respelt
from lilith.audit.contradictions import (
    contradiction,
    is_plainly_misnamed,
    names_other_period,
    other_row,
)
from lilith.audit.lookup import Lookup
from lilith.audit.periods import meet
from lilith.audit.stated import StatedFigure
from lilith.audit.statements import Statement
from lilith.audit.subjects import Subjects
from lilith.audit.sums import Sum, read_sums
from lilith.core.records import Finding


class Working:
    """The sums that an answer writes out, in its text or as `[=]` lines among its sources."""

    def __init__(
        self, lines: Sequence[Sequence[StatedFigure]], text: Sequence[Sequence[StatedFigure]]
    ) -> None:
        """`lines` and `text` hold the figures of each `[=]` line and of each statement."""
        self.in_lines = {stated for line in lines for stated in line}
        self._by_statement: dict[Statement, list[Sum]] = {}
        for group in filter(None, [*lines, *text]):
            self._by_statement[group[0].statement] = list(read_sums(group[0].statement, group))
        self._sums = [each for sums in self._by_statement.values() for each in sums]
        self._sums_above = dict(
            zip(list(self._by_statement)[1:], self._by_statement.values(), strict=False)
        )
        self.terms = {term for each in self._sums for term in each.terms}
        self.constants = {term for each in self._sums for term in each.constants}
        self.results = {each.result: each for each in self._sums if each.result}

    def own_sum(self, stated: StatedFigure) -> Sum | None:
        """Return the sum in a figure's own statement that comes to it, or that should."""
        if stated in self.results:
            return self.results[stated]
        for each in self._by_statement[stated.statement]:
            may_be_step = stated not in each.terms and not stated.figure.is_date
            if may_be_step and each.gives(stated, on_the_way=True) is not None:
                return each
        return None

    def giving(self, stated: StatedFigure) -> Iterator[tuple[Sum, Decimal]]:
        """Yield the sums that come to a figure, each with its exact value."""
        own = self.own_sum(stated)
        others = [] if stated in self.results else self._index.like(stated.figure)
        for each in dict.fromkeys(filter(None, [own, *others])):
            is_step = stated is not each.result and (each is own or stated in self.terms)
            exact = each.gives(stated, on_the_way=is_step)
            may_be_date = each.has_years or stated is each.result
            if (
                exact is None
                or stated in each.terms
                or not (each is own or self._serves(each, stated))
            ):
                continue
            if may_be_date or not stated.figure.is_date:
                yield each, exact

    def _serves(self, written: Sum, stated: StatedFigure) -> bool:
        """Return whether a sum is working for another statement, unlike the 9/411 of a count."""
        if written.result and precision(stated.figure) < 2:  # one digit may fit by chance
            return written.result.figure.kind == stated.figure.kind
        is_working = written.result or written.terms[0] in self.in_lines
        return bool(is_working) or any(sign in stated.statement.text for sign in "=≈")

    def mistake(self, stated: StatedFigure) -> str:
        """Return what a sum really comes to, if a figure is or repeats its wrong result."""
        for result, written in self._wrong.items():
            is_repeated = result in self.in_lines and result.figure.value == stated.figure.value
            if stated is result or is_repeated:
                return _correction(written, result)
        for written in self._sums_above.get(stated.statement, []):  # whose result may follow here
            values = written.values_for(stated)
            is_off = not any(covers(stated.figure, abs(value)) for value in values)
            if is_off and any(is_slip(stated.figure, abs(value)) for value in values):
                return _correction(written, stated)
        return ""

    @cached_property
    def _index(self) -> FigureIndex[Sum]:
        return FigureIndex((each, figure) for each in self._sums for figure in each.outcomes())

    @cached_property
    def _wrong(self) -> dict[StatedFigure, Sum]:
        """Return the sums that do not give their results. Ask once their terms are traced."""
        return {result: each for result, each in self.results.items() if each.gives(result) is None}


def _correction(written: Sum, result: StatedFigure) -> str:
    """Return a sentence that gives a sum's true result, written as the wrong one is."""
    values = written.values_for(result) or [Decimal(0)]
    nearest = min(values, key=lambda value: abs(abs(value) - result.figure.value))
    right = respelt(result.figure, result.text.lstrip("-−–"), abs(nearest))
    sign = "−" if nearest < 0 else ""
    return f"The sum is wrong: {written.text} comes to {sign}{right}."


def misused_term(
    stated: StatedFigure, written: Sum, cited: Lookup, subjects: Subjects
) -> Finding | None:
    """Return a finding if a right sum is not for the period, row or subject that a figure has."""
    said = stated.description
    basis = written.basis
    if len(basis) == 1 and written.is_conversion:
        objection = contradiction(stated, basis[0], cited.named(said), ())
        return stated.graded("failed", objection, basis[0]) if objection else None
    for value in basis:
        same_row = [each for each in basis if each.series == value.series]
        periods = [each.periods for each in cited.near if each.series == value.series]
        has_the_period = any(meet(said.periods, each) for each in periods)
        if has_the_period and all(names_other_period(said, e, cited.near, ()) for e in same_row):
            return stated.graded(
                "failed", f"Its working uses another period: {value.named}.", value
            )
    currency = currency_of(stated.figure, stated.units)
    currencies = {value.currency for value in basis}
    if currency and len(currencies) == 1 and not currencies & {"", currency}:
        return stated.graded(
            "failed", f"Its working is in {basis[0].currency}, not in {currency}.", basis[0]
        )
    is_of_its_row = said.is_change or stated.figure.kind == "amount"
    rivals = [other_row(said, value, cited.named(said), ()) for value in basis if value.table]
    if is_of_its_row and rivals and all(rivals) and not set(rivals) & set(basis):
        is_plain = all(is_plainly_misnamed(said, each, cited.named(said)) for each in basis)
        why = f"Its working uses another row: {basis[0].named}."
        return stated.graded("failed" if is_plain else "untraced", why, basis[0])
    if mismatch := subjects.mismatch_of_all(said, basis):
        return stated.graded("failed", f"Its working is for another subject: {mismatch}", basis[0])
    change = written.as_change()
    if change and change.goes_against(stated):
        return stated.graded("failed", f"The direction is wrong. {change}", change.later)
    return None
