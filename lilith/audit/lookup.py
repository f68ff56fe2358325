"""Finding the cited source's value that a figure stands for, or the one that contradicts it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from lilith.audit.comparison import (
    ANY_SCALE,
    MAX_SMALL_COUNT,
    TELLING_DIGITS,
    agreed_value,
    currency_of,
    precision,
)
from lilith.audit.contradictions import (
    contradiction,
    coverage,
    is_a_change,
    names_other_column,
    overlap,
    unit_mismatch,
)
from lilith.audit.descriptions import Description, naming_words, words_of
from lilith.audit.figure_words import MEASURES
from lilith.audit.periods import clash, meet
from lilith.audit.stated import StatedFigure
from lilith.audit.subjects import Subjects
from lilith.audit.surroundings import QuoteLocation
from lilith.audit.values import SourceValue
from lilith.core.words import split_words

CHANCE_MARGIN = 5  # an unnamed cell counts if fewer than one figure in five would match some cell
NAME_CHARS = 30  # on each side of a number, in which the rest of its name stands


@dataclass(frozen=True)
class Candidate:
    """A source's value that has a figure's digits."""

    value: SourceValue
    exact: Decimal  # in the figure's own terms
    objection: str = ""  # why it is not what the answer says


class Lookup:
    """The values around some quotes, in which figures are looked up."""

    def __init__(self, locations: Sequence[QuoteLocation], subjects: Subjects) -> None:
        self.locations = locations
        self.near = [value for location in locations for value in location.values.near]
        self._subjects = subjects
        self._named: dict[Description, list[SourceValue]] = {}

    def named(self, said: Description) -> list[SourceValue]:
        """Return the values that are quoted, or whose labels share a word with a description."""
        if said not in self._named:
            values = [value for each in self.locations for value in each.values.named(said)]
            self._named[said] = values
        return self._named[said]

    def agreeing(self, stated: StatedFigure) -> list[Candidate]:
        """Return the values that agree with a figure whatever they are called, the best first."""
        found = []
        for value in self._like(stated):
            exact = agreed_value(stated.figure, stated.units, value.figure, value.units)
            if exact is not None:
                found.append(Candidate(value, exact))
        return sorted(found, key=lambda each: _fit(stated, each), reverse=True)

    def find(self, stated: StatedFigure, claimed: Collection[int]) -> Candidate | None:
        """Return the value that a figure gives or else, with an objection, one that it misnames.

        `claimed` has the ids of the values that agree with the sentence's other figures.
        """
        disputed = None
        for candidate in self.agreeing(stated):
            value = candidate.value
            if objection := self.objection(stated, value, claimed):
                if not disputed and _is_telling(stated, value):
                    disputed = Candidate(value, candidate.exact, objection)
            elif _is_beside_claimed(value, claimed) or not self._is_chance(
                stated, candidate, disputed
            ):
                return candidate
        return disputed or self._at_another_scale(stated)

    def objection(self, stated: StatedFigure, value: SourceValue, claimed: Collection[int]) -> str:
        """Return why a value is not what the answer says that a figure is, or ""."""
        said = stated.description
        if stated.figure.kind == "year":
            return ""
        if value.is_label:
            return f"{value.named}." if names_other_column(said, value, claimed) else ""
        return (
            contradiction(stated, value, self.named(said), claimed)
            or self._subjects.mismatch(said, value)
            or unit_mismatch(stated, value)
            or _level_as_change(stated, value)
            or _bracket_as_value(stated, value, claimed)
        )

    def in_a_name(self, stated: StatedFigure) -> Candidate | None:
        """Return the label of which a figure is a part, as 4 is of the row "Ward 4"."""
        figure = stated.figure
        text = stated.statement.text
        before = _plain_words(text[max(0, figure.start - NAME_CHARS) : figure.start])[-1:]
        after = _plain_words(text[figure.end : figure.end + NAME_CHARS])[:1]
        for value in [] if figure.is_date else self._like(stated):
            if value.figure.value != figure.value:
                continue
            cell = _plain_words(value.name)
            own = _plain_words(value.written)
            if any(_holds(cell, words) for words in _around(before, own, after)):
                return Candidate(value, figure.value)
        return None

    def meant(self, stated: StatedFigure, *, cells_only: bool = False) -> SourceValue | None:
        """Return the value that has the name, the period and the kind that a figure is given."""
        said = stated.description
        alike = [value for value in self.named(said) if _is_same_kind(stated, value)]
        alike = [value for value in alike if value.table or not cells_only]
        fitting = [value for value in alike if _may_be_meant(stated, value)]
        fitting.sort(key=lambda value: _likeness(stated, value), reverse=True)
        for value in fitting:
            if not (contradiction(stated, value, (), ()) or self._subjects.mismatch(said, value)):
                return value
        return None

    def gives_another(self, stated: StatedFigure) -> bool:
        """Return whether a value has a figure's name, and so leaves no room for another."""
        value = self.meant(stated)
        return bool(value and is_well_named(stated.description, value))

    def plainly_gives_another(self, stated: StatedFigure) -> bool:
        """Return whether a value has a figure's name, with no word of that name left over."""
        value = self.meant(stated)
        said = stated.description
        return bool(value and is_well_named(said, value) and not unexplained_words(said, value))

    def names_a_row(self, said: Description) -> bool:
        """Return whether a row has a figure's name, with no word of that name left over."""
        rows = [value for value in self.named(said) if coverage(said.lead, value.row) > 0.5]
        return any(value.table and not unexplained_words(said, value) for value in rows)

    def is_named_otherwise(self, stated: StatedFigure) -> bool:
        """Return whether a table has a cell under the figure's whole name."""
        value = self.meant(stated)
        said = stated.description
        return bool(value and value.table and coverage(said.lead, value.row) == 1)

    def _like(self, stated: StatedFigure) -> Iterator[SourceValue]:
        for location in self.locations:
            yield from location.values.like(stated.figure, stated.text, stated.description)

    def _is_chance(
        self, stated: StatedFigure, candidate: Candidate, disputed: Candidate | None
    ) -> bool:
        """Return whether nothing but its digits ties a figure to a value."""
        value = candidate.value
        figure = stated.figure
        said = stated.description
        if figure.is_date:
            return False
        if value.is_label:
            is_tied = words_of(value.name) & said.words or (value.is_quoted and not said.is_change)
            return candidate.exact != figure.value or not is_tied
        if disputed and disputed.value.table and not value.table and said.periods:
            # Prose without a period does not overrule a table.
            return not meet(said.periods, value.periods)
        is_rough = precision(figure) < 2 and candidate.exact != figure.value
        if is_rough and value.column.words and not is_well_named(said, value):
            return True
        is_half_named = bool(value.table) and coverage(said.words, value.row) < 1
        if is_half_named and not value.is_quoted and not said.is_change:
            meant = self.meant(stated)
            if meant and meant.table is not value.table and self.is_named_otherwise(stated):
                return True  # another table has a row with the figure's whole name
        if value.is_quoted or _is_named(said, value):
            return False
        is_small_count = figure.whole and figure.value <= MAX_SMALL_COUNT and not figure.unit
        if is_small_count and figure.kind == "amount":
            return True
        if _is_rough_match(stated, candidate):
            return True
        if not value.table:
            return False
        if candidate.exact == figure.value and overlap(said.all_words, value.column):
            disputed = disputed if disputed and disputed.exact == figure.value else None
        if disputed or self.is_named_otherwise(stated):
            return True
        cells = sum(
            each.table is not None
            and _is_same_kind(stated, each)
            and each.figure.value.adjusted() == value.figure.value.adjusted()
            for each in self.near
        )
        digits = precision(figure) + (candidate.exact == figure.value)
        return bool(10**digits < CHANCE_MARGIN * cells)

    def _at_another_scale(self, stated: StatedFigure) -> Candidate | None:
        """Return a named or quoted value that agrees with a figure but for its scale or unit."""
        figure = stated.figure
        if figure.kind != "amount" or precision(figure) < 2:
            return None
        agreeing = [candidate.value for candidate in self.agreeing(stated)]
        for value in [each for each in self._like(stated) if each not in agreeing]:
            is_tied = value.is_quoted or _is_named(stated.description, value)
            has_digits = agreed_value(figure, stated.units, value.figure, ANY_SCALE) is not None
            has_digits |= figure.value == value.figure.value
            if is_tied and has_digits and _is_same_kind(stated, value):
                unit = (
                    " ".join(value.following.split()[:2]) if value.figure.unit in MEASURES else ""
                )
                given = f"{value.shown} {unit}".rstrip(" .,")
                return Candidate(value, figure.value, f"The source gives {given}, in other units.")
        return None


def _is_rough_match(stated: StatedFigure, candidate: Candidate) -> bool:
    """Return whether a value that is neither quoted nor named shares too little with a figure."""
    value = candidate.value
    is_level = value.table and not is_a_change(value)
    if overlap(stated.description.all_words, value.column) and not (stated.direction and is_level):
        return False
    is_whole_value = candidate.exact == stated.figure.value
    return (stated.digits if is_whole_value else precision(stated.figure)) < TELLING_DIGITS


def _is_beside_claimed(value: SourceValue, claimed: Collection[int]) -> bool:
    """Return whether another figure of the sentence gives the same row in another period."""
    others = [each for each in value.siblings if each is not value and id(each) in claimed]
    return bool(value.table) and any(each.series == value.series for each in others)


def _plain_words(text: str) -> list[str]:
    return split_words(text.casefold())


def _around(before: list[str], own: list[str], after: list[str]) -> list[list[str]]:
    """Return a number with the word before it, and with the word after it."""
    return [words for words in (before + own, own + after) if len(words) > len(own)]


def _holds(words: list[str], part: list[str]) -> bool:
    return any(words[at : at + len(part)] == part for at in range(len(words)))


def is_firm(stated: StatedFigure, candidate: Candidate) -> bool:
    """Return whether a value is so plainly the figure's that no sum or code need be tried first."""
    value = candidate.value
    if stated.figure.is_date or is_well_named(stated.description, value):
        return True
    if value.is_quoted and candidate.exact == stated.figure.value and not stated.direction:
        return True
    is_dated_alike = stated.figure.kind == "amount" and meet(
        stated.description.periods, value.periods
    )
    return value.is_quoted and (is_dated_alike or precision(stated.figure) >= TELLING_DIGITS)


def is_well_named(said: Description, value: SourceValue) -> bool:
    """Return whether a description names most of a value's clause, or its row and its column."""
    if not value.table:
        return coverage(said.words, value.row) >= 0.5
    has_column = not value.column.words or bool(overlap(said.all_words, value.column))
    has_row = coverage(said.words, value.row) > 0.5 or (
        not value.row.words and meet(said.periods, value.row_periods)
    )
    return has_row and has_column


def unexplained_words(said: Description, value: SourceValue) -> frozenset[str]:
    """Return the common words before a figure that a value's labels do not have."""
    words = " ".join([said.text, *said.context[:2]]).split()
    common = naming_words(" ".join(word for word in words if word.islower()))
    return (
        ((said.lead or said.trail) & common)
        - value.row.words
        - value.column.words
        - value.row.section
    )


def _is_named(said: Description, value: SourceValue) -> bool:
    """Return whether a description shares a word with a value's row or clause, or its column."""
    if overlap(said.words, value.row) or meet(said.periods, value.row_periods):
        return True
    return not value.row.words and bool(overlap(said.words, value.column))


def _may_be_meant(stated: StatedFigure, value: SourceValue) -> bool:
    """Return whether a value is named, or is quoted for the only amount of its sentence."""
    said = stated.description
    if not value.table:
        return bool(value.description.context)  # unlike a word such as "third"
    is_only_amount = sum(not figure.is_date for figure in stated.statement.figures) == 1
    is_quoted_for_it = value.is_quoted and (is_only_amount or overlap(said.words, value.row))
    if not is_quoted_for_it and coverage(said.words, value.row) <= 0.5:
        return False
    is_only_column = len({each.column.words for each in value.siblings if not each.name}) < 2
    return is_only_column or bool(overlap(said.all_words, value.column))


def _is_telling(stated: StatedFigure, value: SourceValue) -> bool:
    """Return whether a match is good enough to hold its label against the figure."""
    return value.is_quoted or _is_named(stated.description, value) or precision(stated.figure) > 1


def _is_same_kind(stated: StatedFigure, value: SourceValue) -> bool:
    figure = stated.figure
    if value.is_label or value.name:
        return False
    if figure.kind == "percent":
        return value.is_percent
    if figure.kind != value.figure.kind:
        return False
    return bool(value.table) or bool(currency_of(figure, stated.units)) == bool(value.currency)


def _level_as_change(stated: StatedFigure, value: SourceValue) -> str:
    """Return why "rose by" is wrong before a row's own level, or ""."""
    said = stated.description
    is_level = value.table and len(value.siblings) > 1 and value.periods and not is_a_change(value)
    if said.role == "by" and is_level and coverage(said.lead, value.row) == 1:
        return f'{value.shown} is "{value.label}" itself, not a change in it.'
    roles = {said.role, value.description.role}
    if roles == {"by", "to"} and said.direction and value.description.direction:
        return f'The source has "{value.description.role} {value.written}".'
    return ""


def _bracket_as_value(stated: StatedFigure, value: SourceValue, claimed: Collection[int]) -> str:
    """Return why the 11.4 of "57.2 (11.4)" is not what its row is called, or ""."""
    said = stated.description
    main = value.main
    if not main or stated.figure.kind == "percent" or coverage(said.words, value.row) <= 0.5:
        return ""
    in_cell = [each for each in value.siblings if each is main or each.main is main]
    in_brackets = value.row.words.difference(*value.row.names)
    if any(id(each) in claimed for each in in_cell) or said.words & in_brackets:
        return ""
    return f"{value.written} stands in brackets after {main.written}."


def _fit(stated: StatedFigure, candidate: Candidate) -> tuple[float, ...]:
    """Rank the values that agree with a figure."""
    value = candidate.value
    said = stated.description
    return (
        not value.is_label,
        not (value.lacks_scale and stated.figure.scaled),
        bool(value.table) or not clash(said.periods, value.periods),
        len(overlap(said.words, value.row)) + value.is_quoted,
        len(overlap(said.all_words, value.row)),
        candidate.exact == stated.figure.value,
        bool(meet(said.periods, value.periods)),
        value.is_quoted,
    )


def _likeness(stated: StatedFigure, value: SourceValue) -> tuple[float, ...]:
    """Rank values by how well a figure's description fits them."""
    said = stated.description
    same_noun = bool(stated.figure.noun) and stated.figure.noun == value.figure.noun
    is_named = coverage(said.lead | said.trail, value.row) > 0.5
    return (
        same_noun and not value.table and value.is_quoted,
        bool(value.table) and (is_named or value.is_quoted),
        same_noun,
        len(overlap(said.words, value.row)) if is_named or not value.table else 0,
        coverage(said.words, value.row) == 1,
        value.is_quoted,
        len(overlap(said.all_words, value.column)),
        bool(meet(said.periods, value.periods)),
        -abs(stated.figure.value.adjusted() - value.amounts[0].adjusted()),
    )
