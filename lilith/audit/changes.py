"""The change of one row between two periods: the one result that needs no written sum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import combinations, pairwise, permutations

from lilith.audit.comparison import covers, currency_of, precision
from lilith.audit.contradictions import (
    coverage,
    is_a_change,
    names_other_column,
    other_row,
    overlap,
    speaks_of_gain,
)
from lilith.audit.descriptions import Description, says_year_before
from lilith.audit.evidence import Reading
from lilith.audit.lookup import Lookup
from lilith.audit.periods import (
    chronology,
    clash,
    completed,
    in_words,
    is_span,
    latest,
    meet,
    year_before,
)
from lilith.audit.quotes import Searchable
from lilith.audit.stated import StatedFigure
from lilith.audit.subjects import Subjects
from lilith.audit.values import NEAR_ROWS, Label, SourceValue
from lilith.core.records import Finding, Grade

MAX_PERIODS = 40
MIN_ODDS = 15  # against a change of some unnamed row having the same digits
MAX_NEIGHBOURS = 8
MAX_SERIES = 16  # that one figure is held against


@dataclass(frozen=True)
class Change:
    """How one thing moved from one of its values to another."""

    earlier: SourceValue
    later: SourceValue
    keeps_signs: bool = False  # two negative values are compared as such, not as sizes of outflows
    is_ordered: bool = True  # or else the source does not say which is the earlier

    @property
    def difference(self) -> Decimal:
        """Return the later value less the earlier, in the likeliest scale."""
        return self._signed(self.later) - self._signed(self.earlier)

    @property
    def direction(self) -> int:
        return (self.difference > 0) - (self.difference < 0)

    @property
    def percent(self) -> Decimal | None:
        base = self.earlier.amounts[0]
        return 100 * abs(self.difference) / base if base else None

    def _signed(self, value: SourceValue) -> Decimal:
        are_sizes = self.earlier.is_negative and self.later.is_negative and not self.keeps_signs
        return -value.amounts[0] if value.is_negative and not are_sizes else value.amounts[0]

    def readings(self, stated: StatedFigure) -> list["Change"]:
        """Return the change of size and, for a result that may be a loss, the signed one."""
        has_minus = "-" in (stated.figure.sign, self.later.figure.sign)
        if has_minus or speaks_of_gain(stated.wording):
            return [self, replace(self, keeps_signs=True)]
        return [self]

    def sizes(self, stated: StatedFigure) -> Iterator[Decimal]:
        """Yield the size of the change in each way that the stated figure may give it."""
        figure = stated.figure
        size = abs(self.difference)
        may_be_percent = figure.kind == "percent" or (stated.units.percent and not figure.unit)
        if may_be_percent and self.percent is not None:
            yield self.percent
        if figure.kind == "percent":
            if self.later.is_percent:
                yield size
            return
        ours = currency_of(figure, stated.units)
        if ours and self.later.currency not in ("", ours):
            return
        as_written = size * self.later.figure.value / (self.later.amounts[0] or 1)
        for power in self.later.units.powers:
            amount = size if self.later.figure.scaled else as_written.scaleb(power)
            for own_power in (0,) if figure.scaled else stated.units.powers:
                yield amount.scaleb(-own_power)
        if not (figure.scaled or figure.unit):  # it claims no scale
            yield as_written

    def gives(self, stated: StatedFigure) -> Decimal | None:
        """Return the exact size that a figure stands for, if it gives this change's size."""
        return next((size for size in self.sizes(stated) if covers(stated.figure, size)), None)

    def goes_against(self, stated: StatedFigure) -> bool:
        """Return whether the answer gives this change the other direction."""
        is_better_gain = "improv" in stated.wording and speaks_of_gain(self.later.label)
        said = stated.direction or int(is_better_gain) - stated.is_negative
        return self.direction != 0 and said == -self.direction

    def finding(self, stated: StatedFigure, verdict: Grade, why: str) -> Finding:
        """Return a figure's finding that shows this change, with both of its values as terms."""
        terms = []
        for value in (self.earlier, self.later):
            if value.label:  # or else it was itself worked out
                term = stated.graded("ok", f"It stands {value.place}.", value)
                terms.append(replace(term, text=value.written, start=None))
        finding = stated.graded(verdict, why, self.later)
        return replace(finding, passage=self.passage, terms=tuple(terms))

    def __str__(self) -> str:
        name = self.later.label.rpartition(" · ")[0] if self.later.table else ""
        ends = [f"{_dated(value)}" for value in (self.earlier, self.later)]
        verb = ("was level", "rose", "fell")[self.direction]
        share = "" if self.percent is None else f", by {self.percent:,.2f}%"
        return f"{name or 'It'} {verb} from {ends[0]} to {ends[1]}{share}."

    @property
    def passage(self) -> str:
        """Return the passages of both values, without the lines that they share."""
        lines = f"{self.earlier.passage}\n{self.later.passage}".split("\n")
        return "\n".join(dict.fromkeys(lines))

    @property
    def working(self) -> str:
        return f"from {_dated(self.earlier)} to {_dated(self.later)}"


def _dated(value: SourceValue) -> str:
    return f"{value.shown} in {in_words(latest(value.periods))}" if value.periods else value.shown


def changes_meant(
    stated: StatedFigure, neighbours: Sequence[StatedFigure], cited: Lookup, subjects: Subjects
) -> Iterator[Change]:
    """Yield the changes that a figure's words can mean, the likeliest first.

    `neighbours` are the traced figures that the answer gives beside it.
    """
    said = stated.description
    named = cited.named(said)
    for earlier, later in _stated_pairs(neighbours[:MAX_NEIGHBOURS]):
        is_in_period = not (said.has_own_periods and said.periods and later.description.periods)
        is_in_period |= meet(said.periods, later.description.periods)
        if is_in_period and (not later.value or _fits(later.value, said, cited, subjects)):
            yield Change(as_value(earlier), as_value(later))
    quoted = [value for value in named if value.is_quoted]
    quoted.sort(key=lambda value: -len(overlap(said.words, value.row)))
    given = [each.value for each in neighbours if each.value]
    if quoted and quoted[0].table and said.has_own_name and overlap(said.words, quoted[0].row):
        given = [value for value in given if overlap(said.words, value.row)]
    by_name = sorted(named, key=lambda value: -len(overlap(said.words, value.row)))
    rows = [value for value in by_name if coverage(said.words, value.row) > 0.5]
    rows += [value for value in by_name if coverage(said.words, value.column) > 0.5]
    alike = [value for value in by_name if value.table and overlap(said.words, value.row)]
    others = [] if alike or not said.has_own_name else _few_rows(stated, cited.near)
    if any(value.is_quoted for value in alike):
        alike = []  # the answer has pointed at its row
    yield from _row_changes([*given, *rows, *quoted, *alike, *others], said, given, cited, subjects)


def quoted_changes(stated: StatedFigure, cited: Lookup, subjects: Subjects) -> Iterator[Change]:
    """Yield the changes of the table rows that are quoted for a figure."""
    said = stated.description
    quoted = [value for value in cited.near if value.is_quoted and value.table]
    quoted.sort(key=lambda value: -len(overlap(said.words, value.row)))
    return _row_changes(quoted, said, (), cited, subjects)


def unnamed_changes(stated: StatedFigure, cited: Lookup, subjects: Subjects) -> Iterator[Change]:
    """Yield the changes of the other rows of a quoted table, which a paraphrase may mean."""
    tables = {value.table for value in cited.near if value.is_quoted} - {None}
    values = [value for value in cited.near if value.table in tables]
    said = stated.description
    unnamed = replace(said, words=frozenset(), lead=frozenset(), trail=frozenset())
    if says_year_before(said.text) and not said.has_own_periods:  # the change, or only its base
        unnamed = replace(unnamed, periods=said.periods | year_before(said.periods))
    return _row_changes(values, unnamed, (), cited, subjects, most=NEAR_ROWS)


def _fits(value: SourceValue, said: Description, cited: Lookup, subjects: Subjects) -> bool:
    """Return whether a description names no other row, column or subject than a value's."""
    if other_row(said, value, cited.named(said), ()) or names_other_column(said, value, ()):
        return False
    return not subjects.mismatch(said, value)


def _row_changes(
    values: Sequence[SourceValue],
    said: Description,
    given: Sequence[SourceValue],
    cited: Lookup,
    subjects: Subjects,
    most: int = MAX_SERIES,
) -> Iterator[Change]:
    """Yield the changes in the rows of the first few values that fit a description."""
    anchors: dict[object, SourceValue] = {}
    for value in values:
        key = id(value.table), value.series
        is_amount = not value.is_label and not value.figure.is_date
        is_amount &= bool(value.column_periods) or not is_a_change(value)
        is_amount &= bool(value.table or value.description.context)
        if is_amount and key not in anchors and len(anchors) < most:
            if not _fits(value, said, cited, subjects):
                continue
            anchors[key] = value
            series = [
                each for each in _series(value, cited.near) if not subjects.mismatch(said, each)
            ]
            yield from _changes_of(value, series, said, given)


def _few_rows(stated: StatedFigure, near: Sequence[SourceValue]) -> list[SourceValue]:
    """Return the cells that a synonym may name, if they are too few to give a change by chance."""
    cells = [value for value in near if value.table and value.periods and not value.is_label]
    series = {value.series for value in cells}
    return cells if MIN_ODDS * len(series) <= 10 ** precision(stated.figure) else []


def change_between(values: Sequence[SourceValue]) -> Change | None:
    """Return the change between two values, if they are of one row and of two periods."""
    if len(values) != 2 or all(value.is_negative for value in values):
        return None
    earlier, later = sorted(values, key=_period)
    is_one_row = earlier.series == later.series if earlier.table else earlier.row == later.row
    if is_one_row and clash(earlier.periods, later.periods):
        return Change(earlier, later)
    return None


def wrong_direction(
    group: Sequence[StatedFigure], cited: Lookup
) -> Iterator[tuple[StatedFigure, Change]]:
    """Yield each figure that something is said to have risen to, though it fell, or the reverse."""
    levels = [
        each for each in group if each.is_traced and each.is_level and not each.figure.is_date
    ]
    compared = set()
    for first, second in pairwise(each for each in levels if not each.direction or each.value):
        for earlier, later in _stated_pairs([first, second]):
            is_new_thing = later is second and later.description.has_own_name
            if not earlier.description.is_baseline or (
                is_new_thing and later.description.role != "to"
            ):
                continue
            compared.add(later)
            is_moved_to = later.description.role == "to"
            direction = (later if is_moved_to else earlier).description.direction
            change = Change(as_value(earlier), as_value(later))
            has_signs = any(each.is_negative for each in (change.earlier, change.later))
            if direction and change.direction == -direction and not has_signs:
                yield later, change
    for stated in levels:
        said = stated.description
        value = stated.value
        if said.role == "to" and (begun := _change_begun_by(value, group)):
            compared.add(stated)
            yield stated, begun
        if stated in compared or said.role != "to" or not value or value.is_negative:
            continue
        changes = _changes_to(value, _series(value, cited.near))
        if said.base_periods:
            changes = [
                change for change in changes if meet(change.earlier.periods, said.base_periods)
            ]
        elif said.periods:
            changes = changes[:1]
        if changes and said.direction and all(c.direction == -said.direction for c in changes):
            yield stated, changes[0]


def _change_begun_by(value: SourceValue | None, group: Sequence[StatedFigure]) -> Change | None:
    """Return a change in a statement that starts from a cell, unless another one ends in it."""
    moves = [each.basis for each in group if each.is_traced and not each.is_level]
    changes = [Change(basis[0], basis[1]) for basis in moves if len(basis) == 2]
    if not value or not value.table or any(_is_same(value, each.later) for each in changes):
        return None
    dated = [each for each in changes if clash(each.earlier.periods, each.later.periods)]
    return next((each for each in dated if _is_same(value, each.earlier)), None)


def _series(value: SourceValue, near: Sequence[SourceValue]) -> list[SourceValue]:
    """Return the values of the same thing: in its sentence, in its table or else in another."""
    if not value.table:
        same = [each for each in value.siblings if each.series == value.series]
        return [each for each in same if each.description.context and not is_a_change(each)]
    same = [each for each in [*value.siblings, *near] if each.series == value.series]
    same = [each for each in same if not each.figure.is_date]
    own = [each for each in same if each.table is value.table and each.offset != value.offset]
    in_row = [each for each in own if each.siblings is value.siblings]  # two rows may share a name
    return (value.column_periods and in_row) or own or _row_of_periods(value) or same


def _row_of_periods(value: SourceValue) -> list[SourceValue]:
    """Return a cell's row if each of its columns is of another year, whatever else heads it."""
    cells = [each for each in value.siblings if each.figure.kind == value.figure.kind]
    cells = [each for each in cells if each.column_periods and not each.is_label]
    years = {_period(each)[0] for each in cells}
    return cells if len(years) == len(cells) > 1 else []


def _stated_pairs(figures: Sequence[StatedFigure]) -> Iterator[tuple[StatedFigure, StatedFigure]]:
    """Yield the pairs of figures that the answer gives as one thing, earlier and later."""
    for earlier, later in permutations(figures, 2):
        before = earlier.description
        after = later.description
        if earlier.figure.kind != later.figure.kind or earlier.figure.unit != later.figure.unit:
            continue
        if before.periods and after.periods and before.periods != after.periods:
            is_earlier = chronology(before.periods) < chronology(
                completed(after.periods, before.periods)
            )
        else:
            leads_up_to = (
                after.role == "to" and earlier.start < later.start and not before.is_change
            )
            is_earlier = (before.is_baseline or leads_up_to) and not after.is_baseline
        if earlier.value and later.value and earlier.value.table and later.value.table:
            is_one_thing = _are_one_row(
                earlier.value, later.value, before.is_baseline or after.role == "to"
            )
        else:
            is_one_thing = not (before.has_own_name and after.has_own_name)
            is_one_thing |= before.is_baseline or before.lead == after.lead
        if earlier.statement.row and clash(before.periods, after.periods):
            is_one_thing |= before.lead == after.lead  # its own table may draw on two reports
        if is_earlier and is_one_thing:
            yield earlier, later


def _are_one_row(earlier: SourceValue, later: SourceValue, is_baseline: bool) -> bool:
    """Return whether two cells give one thing twice, as under "Before" and "After"."""
    if earlier.series == later.series:
        return _period(earlier) != _period(later) or earlier.table is later.table
    if not is_baseline or earlier.table is not later.table:
        return False
    is_row_of_a_period = any(all(map(str.isdecimal, each.row.words)) for each in (earlier, later))
    is_same_column = earlier.column_number == later.column_number
    return earlier.siblings is later.siblings or (is_same_column and is_row_of_a_period)


def as_value(stated: StatedFigure) -> SourceValue:
    """Return the source's value that a figure gives, or the figure itself if it was worked out."""
    is_converted = stated.value and stated.value.figure.unit not in ("", stated.figure.unit)
    if stated.value and not is_converted:
        return stated.value
    figure = stated.unrounded
    reading = stated.basis[0].reading if stated.basis else Reading("", Searchable(""))
    passage = stated.finding.passage if stated.finding else ""
    value = SourceValue(figure, stated.text, reading, None, 0, "", passage, False, stated.units)
    periods = {each.periods for each in stated.basis}
    value.row_periods = periods.pop() if len(periods) == 1 else stated.description.periods
    value.row = Label(words=frozenset().union(*(each.row.words for each in stated.basis)))
    return value


def _changes_of(
    value: SourceValue,
    series: Sequence[SourceValue],
    said: Description,
    stated: Sequence[SourceValue],
) -> list[Change]:
    """Return the changes in a value's series that a description can mean, the likeliest first.

    `stated` are the values that the answer gives beside the change.
    """
    members = _in_order([value, *series])
    are_dated = all(each.periods for each in members)
    if len(members) < 2 or not are_dated or len(set(map(_period, members))) < len(members):
        return _without_periods(members, stated)
    given = [each for each in members if any(_is_same(each, other) for other in stated)]
    # "The first half" says nothing about columns that are headed by days.
    units = {period.unit for each in members for period in each.periods}
    periods = frozenset(each for each in said.periods | said.base_periods if each.unit in units)
    dated = [each for each in members if meet(each.periods, periods)]
    if not dated and not said.has_own_periods:
        periods = frozenset()
    if len(given) > 1:
        pairs = [*pairwise(given), (given[0], given[-1])]
        pairs += [(before, given[-1]) for before in _before(given[-1], members)]
    elif is_span(periods) and len(dated) > 1:
        pairs = [(dated[0], dated[-1]), *pairwise(dated)]
        if not said.has_own_periods:
            pairs += [(before, dated[0]) for before in _before(dated[0], members)]
    elif said.base_periods and dated:
        later = members[members.index(dated[-1]) + 1 :]
        pairs = [(dated[-1], each) for each in [*later[-1:], *later[:1]]]
    else:
        ends = dated if periods else given or members[-1:]
        if said.periods and not said.has_own_periods:  # another clause's period may not be its own
            ends = [*ends, *given]
        pairs = [(before, end) for end in ends for before in _before(end, members)]
        if given and given[0] is not members[-1] and not periods:
            pairs.append((given[0], members[members.index(given[0]) + 1]))
    if said.has_own_periods:
        pairs = [pair for pair in pairs if not clash(pair[1].periods, said.periods)]
    return [Change(*pair) for pair in dict.fromkeys(pairs)]


def _changes_to(value: SourceValue, series: Sequence[SourceValue]) -> list[Change]:
    """Return the changes that end in a value, the shortest first, if its periods are known."""
    members = _in_order([value, *series])
    if len({_period(each) for each in members}) < len(members) or not value.periods:
        return []
    return [Change(before, value) for before in members[: members.index(value)][::-1]]


def _without_periods(members: Sequence[SourceValue], stated: Sequence[SourceValue]) -> list[Change]:
    """Return the changes between values that no year puts in order.

    A source's "from" tells the earlier one. Otherwise the answer's direction must.
    """
    given = [each for each in members if any(_is_same(each, other) for other in stated)]
    changes = []
    for first, second in combinations(given if len(given) > 1 else members[:3], 2):
        if first.description.is_baseline == second.description.is_baseline:
            if first.table or len(given) > 1:
                pairs = [(second, first), (first, second)]
                changes += [Change(*pair, is_ordered=False) for pair in pairs]
        elif first.description.is_baseline:
            changes.append(Change(first, second))
        else:
            changes.append(Change(second, first))
    return changes


def _in_order(values: Sequence[SourceValue]) -> list[SourceValue]:
    """Return one value for each place or repeated figure, the earliest period first."""
    members: list[SourceValue] = []
    for value in values[: 10 * MAX_PERIODS]:
        if not any(_is_same(value, other) for other in members):
            members.append(value)
    if any(member.periods for member in members[1:]) and members[0].periods:
        members = [member for member in members if member.periods]
    return sorted(members[:MAX_PERIODS], key=_period)


def _is_same(value: SourceValue, other: SourceValue) -> bool:
    """Return whether two values are one cell, or one period's figure in two tables."""
    if (value.reading, value.offset) == (other.reading, other.offset):
        return True
    is_repeated = value.amounts[0] == other.amounts[0] and value.series == other.series
    return is_repeated and bool(value.periods) and _period(value) == _period(other)


def _period(value: SourceValue) -> tuple[int, int, int]:
    return chronology(value.periods)


def _before(value: SourceValue, members: Sequence[SourceValue]) -> list[SourceValue]:
    """Return the period just before a value's, and the same one a year earlier."""
    earlier = members[: members.index(value)]
    year, month, _ = _period(value)
    return [*earlier[-1:], *(each for each in earlier if _period(each)[:2] == (year - 1, month))]
