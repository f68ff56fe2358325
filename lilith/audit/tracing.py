"""Tracing each figure of an answer to a source's value, a written sum, code or the question."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property

from lilith.audit.asides import is_own_count
from lilith.audit.changes import Change, changes_meant, quoted_changes, wrong_direction
from lilith.audit.code_results import CodeResults
from lilith.audit.comparison import (
    ANY_SCALE,
    MAX_SMALL_COUNT,
    PLAIN,
    TELLING_DIGITS,
    FigureIndex,
    agreed_value,
    precision,
)
from lilith.audit.contradictions import MISNAMED, is_plainly_misnamed, overlap
from lilith.audit.descriptions import naming, naming_words, says_year_before
from lilith.audit.evidence import Evidence
from lilith.audit.explanations import Explainer
from lilith.audit.figures import Figure, given_figures, spoken_shares
from lilith.audit.lookup import Candidate, Lookup, is_firm
from lilith.audit.periods import chronology, clash, is_span, meet, year_before
from lilith.audit.quotes import negation_in
from lilith.audit.stated import StatedFigure, describe_figures, stated_figures
from lilith.audit.statements import Statement
from lilith.audit.subjects import Subjects
from lilith.audit.surroundings import QuoteLocation
from lilith.audit.values import SourceValue
from lilith.audit.working import Working, misused_term
from lilith.core.records import Finding

MAX_ROUNDS = 8  # in which figures are traced to others that were traced in the round before
MAX_SHARE_POINTS = Decimal(5)  # by which "six in ten" may differ from a percentage
MAX_RECURRING = 20  # a count up to this recurs by chance

NO_SCALE = "The digits agree, but the run did not read the heading that gives their scale."


class Tracer:
    """Traces the figures of one answer.

    Figures are first looked up in the sources. The rest are then tried, round by round, as
    results of sums, repetitions, changes, outputs of code and figures of the question.
    """

    def __init__(
        self,
        stated: Sequence[Sequence[StatedFigure]],
        working_lines: Sequence[Statement],
        locations: Mapping[int, Sequence[QuoteLocation]],
        seen: Sequence[int | None],
        evidence: Evidence,
        subjects: Subjects,
        *,
        cites: bool = True,
    ) -> None:
        """`stated` holds the figures of each statement.

        `seen` are the numbers of the citations that give what a model saw in a picture.
        If the text `cites` nothing, the locations were found for it, and it fails only where one
        of them contradicts it.
        """
        self._cites = cites
        self._any_quote = tuple(locations) if cites else ()
        self._locations = locations
        self._evidence = evidence
        self._subjects = subjects
        self._code = CodeResults(evidence)
        self._lookups: dict[tuple[int, ...], Lookup] = {}
        lines = list(filter(None, stated_figures(working_lines)))
        self._answer = list(filter(None, stated))
        self._groups = {group[0].statement: group for group in [*lines, *self._answer]}
        self._following = {each.previous: [each] for each in self._groups}
        self._working = Working(lines, self._answer)
        self._explainer = Explainer(
            self._working, self._code, evidence, subjects, seen, cites=cites
        )
        self._stated: FigureIndex[StatedFigure] = FigureIndex([])
        self._no_figures = set(self._working.constants)
        self._loose: dict[StatedFigure, Candidate] = {}  # each counts if nothing firmer is found
        self._objections: dict[StatedFigure, Finding] = {}  # each stands unless it is traced

    def findings(self) -> list[Finding]:
        """Return a finding for each figure of the answer."""
        for group in self._groups.values():
            self._look_up(group)
        for _ in range(MAX_ROUNDS):
            if not self._derive() and not self._settle_loose_matches():
                break
        for group in self._answer:
            for stated in self._open(group):
                stated.finding = self._as_corrected(stated) or self._explainer.explain(
                    stated, self._cited(stated), self._changes(stated), self._objections.get(stated)
                )
            for stated in filter(_has_guessed_scale, group):
                stated.finding = stated.graded("untraced", NO_SCALE, stated.basis[0])
            for stated, change in list(wrong_direction(group, self._cited(group[0]))):
                why = f"The direction is wrong. {change}"
                stated.finding = change.finding(stated, "failed", why)
        return [finding for group in self._answer for finding in _with_whole_dates(group)]

    def _open(self, group: Sequence[StatedFigure]) -> list[StatedFigure]:
        return [each for each in group if not each.finding and each not in self._no_figures]

    def _cited(self, stated: StatedFigure) -> Lookup:
        """Return the values around a figure's quotes. A heading or a sum may rest on any quote."""
        leads_in = stated.statement.titles or stated.statement.text.rstrip(" *").endswith(":")
        is_in_heading = leads_in and not stated.numbers
        if stated in self._working.terms or is_in_heading:
            return self._lookup(tuple(dict.fromkeys([*stated.numbers, *self._any_quote])))
        return self._lookup(stated.numbers or stated.statement.next_numbers)

    def _lookup(self, numbers: tuple[int, ...]) -> Lookup:
        if numbers not in self._lookups:
            cited = [each for number in numbers for each in self._locations.get(number, ())]
            self._lookups[numbers] = Lookup(cited, self._subjects)
        return self._lookups[numbers]

    def _object(self, stated: StatedFigure, why: str, value: SourceValue) -> None:
        """Note what contradicts a figure, with the value that its name really has."""
        said = stated.description
        meant = self._cited(stated).meant(stated)
        is_other = meant and meant.figure.value != value.figure.value
        is_plain = is_other and is_plainly_misnamed(said, value, self._cited(stated).named(said))
        if why.endswith(MISNAMED) and not is_plain:
            doubt = f"{value.named}, but the answer may mean something else."
            self._objections.setdefault(stated, stated.graded("untraced", doubt, value))
            return
        periods = said.periods
        same_row = [each for each in value.siblings if each.series == value.series]
        dated = [each for each in same_row if each is not value and meet(periods, each.periods)]
        if dated and not (meant and meant.table and overlap(stated.description.words, meant.row)):
            meant = dated[0]
        if meant and meant.figure.value != value.figure.value:
            why += f" {meant.given}"
        self._objections.setdefault(stated, stated.graded("failed", why, value))

    # Figures that a source gives

    def _look_up(self, group: Sequence[StatedFigure]) -> None:
        """Trace the figures of one statement that stand in its sources."""
        working = self._working
        plain = [
            each for each in group if each not in working.terms and each not in working.in_lines
        ]
        for stated in plain:
            if not stated.figure.spelled and self._subjects.is_name(stated.text):
                self._no_figures.add(stated)
            elif name := self._cited(stated).in_a_name(stated):
                _give(stated, name)
            elif is_own_count(stated, self._cited(stated)):
                self._no_figures.add(stated)
        describe_figures(group, set(plain) - set(self._open(plain)))
        self._as_calendar_years(group)
        agreeing = {each: self._cited(each).agreeing(each) for each in self._open(plain)}
        claims = Counter(id(each.value) for found in agreeing.values() for each in found)
        for stated in self._open(group):
            if stated in working.terms:
                self._as_term(stated)
            elif stated in agreeing and not working.own_sum(stated):
                own = Counter(id(each.value) for each in agreeing[stated])
                self._in_sources(stated, claims - own)

    def _as_calendar_years(self, group: Sequence[StatedFigure]) -> None:
        """Date quarters as their tables do, where a business year is named for the one it ends in.

        That shows where the answer's last year is named in the source, but heads no column yet.
        """
        for stated in group:
            said = stated.description
            if all(period.unit != "quarter" for period in said.periods):
                continue
            cells = [value for value in self._cited(stated).near if value.column_periods]
            last_column = max((chronology(value.periods)[0] for value in cells), default=0)
            is_ahead = self._last_year == last_column + 1
            if is_ahead and any(
                str(self._last_year) in each.reading.text.raw for each in cells[:1]
            ):
                stated.description = replace(
                    said,
                    periods=year_before(said.periods),
                    base_periods=year_before(said.base_periods),
                )

    @cached_property
    def _last_year(self) -> int:
        """Return the last year of which the answer names a quarter."""
        datings = [each.description.periods for group in self._answer for each in group]
        quarters = [each for each in datings if any(period.unit == "quarter" for period in each)]
        return max((chronology(each)[0] for each in quarters), default=0)

    def _as_term(self, term: StatedFigure) -> None:
        """Trace a sum's term by its digits. What it is called is judged with the sum's result."""
        term.units = ANY_SCALE
        found = self._cited(term).agreeing(term)
        figure = term.figure
        is_count = figure.kind == "amount" and figure.whole and not figure.unit
        if is_count and figure.value <= MAX_SMALL_COUNT:
            found = [each for each in found if each.value.is_quoted]
        exact = [each for each in found if each.exact == term.figure.value]
        if not exact and not (found and precision(term.figure) > 1):
            return
        best = (exact or found)[0]
        if self._evidence.cells and not best.value.is_quoted:
            self._loose[term] = best
        else:
            _give(term, best)

    def _in_sources(self, stated: StatedFigure, claimed: Collection[int]) -> None:
        self._date_by_neighbour(stated)
        found = self._cited(stated).find(stated, claimed)
        if found and found.objection:
            if stated.numbers or stated.statement.titles:
                self._object(stated, found.objection, found.value)
        elif found and is_firm(stated, found):
            _give(stated, found)
        elif found:
            self._loose[stated] = found
        elif stated.figure.is_date:
            self._in_title(stated)
        else:
            self._as_spoken_share(stated)

    def _date_by_neighbour(self, stated: StatedFigure) -> None:
        """Give "a year earlier" its year, where only the source dates the figure before it."""
        said = stated.description
        if said.periods or not said.is_baseline or not says_year_before(said.text):
            return
        earlier = [each for each in self._groups[stated.statement] if each.start < stated.start]
        for other in [each for each in earlier if not each.figure.is_date][-1:]:
            value = self._loose[other].value if other in self._loose else other.value
            if value and not is_span(value.periods):
                years = frozenset(period for period in value.periods if period.unit == "year")
                stated.description = replace(said, periods=year_before(years))

    def _in_title(self, stated: StatedFigure) -> None:
        for location in self._cited(stated).locations:
            for line, date in location.dates_above:
                if agreed_value(stated.figure, PLAIN, date, PLAIN) is not None:
                    why = f"It stands in a title or heading of {location.reading.name}."
                    stated.finding = replace(
                        stated.graded("ok", why),
                        citation=location.number,
                        passage=line,
                        source=location.reading.name,
                    )
                    return

    def _as_spoken_share(self, stated: StatedFigure) -> None:
        """Trace the numbers of "six in ten", neither of which stands in a source that says 62%."""
        for share in spoken_shares(stated.statement.text):
            if not share.start <= stated.figure.start < share.end:
                continue
            for value in self._cited(stated).near:
                gap = abs(value.figure.value - share.value)
                is_close = gap < min(share.value / 10, MAX_SHARE_POINTS)
                is_stated = any(
                    each.value == value.figure.value for each in stated.statement.figures
                )
                if value.figure.kind == "percent" and is_close and (value.is_quoted or is_stated):
                    why = f"It rounds a percentage {value.place}."
                    stated.finding = stated.graded("ok", why, value)

    # Figures that follow from others

    def _derive(self) -> bool:
        """Try each open figure once more. Return whether any was traced."""
        figures = [stated for group in self._groups.values() for stated in group]
        self._stated = FigureIndex((each, each.unrounded) for each in figures)
        has_progress = False
        for stated in self._open(figures):
            if stated in self._working.results:
                ways = [self._by_sum, self._in_output]
            elif self._working.own_sum(stated):
                ways = [self._by_sum, self._as_change, self._as_repeated, self._in_output]
            elif stated in self._loose and self._loose[stated].value.is_quoted:
                ways = [self._as_change, self._in_output]  # what stands elsewhere is no closer
            else:
                ways = [self._as_change, self._in_output, self._by_sum, self._as_repeated]
            for way in ways:
                if not stated.finding:
                    way(stated)
            has_progress |= stated.is_traced
        return has_progress

    def _settle_loose_matches(self) -> bool:
        """Trace what is left to a loosely named value or the question. Return whether any was."""
        left = self._open([each for group in self._groups.values() for each in group])
        # A change waits, since it may yet follow from the levels that are settled now.
        levels = [
            each
            for each in left
            if each in self._loose and not each.direction and each.description.role != "by"
        ]
        has_progress = False
        for stated in levels or left:
            if stated in self._loose and not self._is_reversed_change(stated):
                _give(stated, self._loose[stated])
            elif stated not in self._working.results:
                self._in_question(stated)
            has_progress |= stated.is_traced
        return has_progress

    def _by_sum(self, stated: StatedFigure) -> None:
        is_named = stated not in self._working.in_lines and stated not in self._working.terms
        for written, exact in self._working.giving(stated):
            if written.untraced_terms:
                continue
            cited = self._cited(written.terms[0])
            if is_named and (misuse := misused_term(stated, written, cited, self._subjects)):
                self._objections[stated] = misuse
                continue
            finding = stated.graded("ok", "It is worked out from traced figures.")
            stated.finding = replace(finding, passage=written.text, terms=written.term_findings)
            stated.exact = exact
            stated.amounts = written.amounts()
            stated.basis = written.basis
            return

    def _is_reversed_change(self, stated: StatedFigure) -> bool:
        changes = (change for change in self._changes(stated) if change.is_ordered)
        return any(change.gives(stated) and change.goes_against(stated) for change in changes)

    def _as_repeated(self, stated: StatedFigure) -> None:
        """Trace a figure that repeats a traced one, and says nothing else of it.

        Under a marker, it must stand beside a figure that the marker supports.
        """
        group = self._groups[stated.statement]
        is_supported = any(each.is_traced and not each.figure.is_date for each in group)
        is_term = stated in self._working.terms
        may_rest_elsewhere = is_supported or is_term or stated.figure.is_date
        for other in self._stated.like(stated.figure):
            is_cited = other.value and other.value.number in stated.numbers
            if stated.statement.numbers and not (may_rest_elsewhere or is_cited):
                continue
            is_working = other in self._working.in_lines and not other.value
            if not other.finding or not other.is_traced or is_working:
                continue
            exact = _repeated_value(stated, other)
            if exact is not None and (is_term or self._says_the_same(stated, other)):
                stated.finding = replace(other.finding, text=stated.text, start=stated.start)
                stated.exact = exact
                stated.amounts = other.amounts
                stated.basis = other.basis
                stated.value = other.value
                return

    def _says_the_same(self, stated: StatedFigure, other: StatedFigure) -> bool:
        """Return whether a figure has the name, period and direction of a traced one."""
        said = stated.description
        is_rough = precision(stated.figure) < TELLING_DIGITS and not stated.figure.is_date
        is_named = (
            said.has_own_name or stated.direction
        ) and other.statement is not stated.statement
        is_unrelated = is_named and not naming(said.words & other.description.words)
        if is_rough and is_unrelated and other not in self._working.terms:
            return False
        if other.value:
            objection = self._cited(other).objection(stated, other.value, ())
            if objection and precision(stated.figure) > 1:
                self._object(stated, objection, other.value)
            return not objection
        if stated in self._objections:
            return False
        if stated.direction * other.direction < 0 or clash(said.periods, other.description.periods):
            return False
        return not self._subjects.mismatch_of_all(said, other.basis)

    def _neighbours(self, stated: StatedFigure) -> list[StatedFigure]:
        """Return the traced amounts of a figure's statement, its column, or the sentence before."""
        statement = stated.statement
        above = [each for row in statement.above for each in self._groups.get(row, ())]
        column = [each for each in above if each.column == stated.column]
        before = self._groups.get(statement.previous or statement, [])
        for figures in (self._groups[statement], column, before):
            traced = [each for each in figures if each.is_traced and not each.figure.is_date]
            levels = [each for each in traced if each.is_level]
            if levels:
                return sorted(levels, key=lambda each: abs(each.start - stated.start))
        return []

    def _changes(self, stated: StatedFigure) -> Iterator[Change]:
        """Yield the changes that a figure may give, if it is stated as one."""
        said = stated.description
        is_rival_change = said.is_change and stated.figure.kind == "percent"  # "9% against 7%"
        if (
            stated.figure.is_date
            or said.role in ("from", "to")
            or (said.is_baseline and not is_rival_change)
        ):
            return
        neighbours = self._neighbours(stated)
        is_compared = said.base_periods or any(each.description.is_baseline for each in neighbours)
        # Whatever the verb, so many digits of a percentage do not match a change by chance.
        is_telling = stated.figure.kind == "percent" and precision(stated.figure) >= TELLING_DIGITS
        is_term = stated in self._working.terms
        is_moved = said.is_change or stated.direction or stated.figure.sign == "-"
        if is_moved or is_compared or is_telling or is_term:
            cited = self._lookup(stated.numbers or self._any_quote)
            yield from changes_meant(stated, neighbours, cited, self._subjects)
        elif stated.digits > 1 and not self._names_a_level(stated):
            yield from quoted_changes(stated, self._cited(stated), self._subjects)

    def _names_a_level(self, stated: StatedFigure) -> bool:
        """Return whether a figure has the name of a value that its sentence does not give."""
        cited = self._cited(stated)
        given = [each.value for each in self._groups[stated.statement]]
        return cited.gives_another(stated) and cited.meant(stated) not in given

    def _follow_parallel_change(self, stated: StatedFigure) -> None:
        """Describe the 9% of "A rose 12%, against 9% at B" as a rise too."""
        said = stated.description
        before = said.context[0].rpartition(" , ")[0] if said.context else ""
        if stated.figure.kind != "percent" or said.role or said.direction or naming_words(before):
            return
        for other in self._groups[stated.statement]:
            is_change = other.is_traced and not other.is_level and other.figure.kind == "percent"
            if is_change and other.start < stated.start:
                direction = other.description.direction
                context = said.context if said.has_own_name else ()  # it is another subject's
                stated.description = replace(
                    said, direction=direction, is_change=True, is_baseline=False, context=context
                )

    def _as_change(self, stated: StatedFigure) -> None:
        self._follow_parallel_change(stated)
        for change in self._changes(stated):
            for signed in change.readings(stated):
                exact = signed.gives(stated)
                if exact is None or signed.goes_against(stated):
                    continue
                why = f"It is the change {change.working}."
                stated.finding = change.finding(stated, "ok", why)
                stated.exact = exact
                stated.amounts = [
                    exact if stated.figure.kind == "percent" else abs(change.difference)
                ]
                stated.basis = [change.earlier, change.later]
                stated.is_level = False
                return

    def _in_output(self, stated: StatedFigure) -> None:
        is_misnamed = stated in self._objections and precision(stated.figure) >= TELLING_DIGITS
        if is_misnamed or not self._evidence.cells:
            return
        is_term = stated in self._working.terms
        is_disputed = not is_term and self._cited(stated).gives_another(stated)
        printed = self._code.find(stated, is_disputed=is_disputed)
        if not printed:
            return
        finding = replace(
            stated.graded("ok", printed.objection or "Code that ran gave it."),
            passage=printed.value.passage,
            value=printed.value.written,
            code=printed.run.code,
            files=printed.run.files,
        )
        if printed.objection:
            self._objections.setdefault(
                stated, replace(finding, verdict=stated.verdict_if_unsupported)
            )
        else:
            stated.finding = finding
            stated.exact = printed.exact

    def _as_corrected(self, stated: StatedFigure) -> Finding | None:
        """Trace a wrong figure to the text that has it, if the answer sets the right one by it."""
        meant = self._cited(stated).meant(stated)
        if not meant or not self._cites or stated.digits < 2:
            return None
        following = self._following.get(stated.statement, [])
        beside = [each for line in [stated.statement, *following] for each in self._groups[line]]
        if not any(each.is_traced and each.value is meant for each in beside):
            return None
        for reading in self._evidence.readings:
            matches = [] if reading.name == meant.reading.name else reading.text.find(stated.text)
            if matches:
                why = f"It stands in {reading.name}, and the answer corrects it."
                passage = QuoteLocation(reading, matches[0]).passage()
                return replace(stated.graded("ok", why), passage=passage, source=reading.name)
        return None

    @cached_property
    def _asked(self) -> FigureIndex[Figure]:
        return FigureIndex((each, each) for each in given_figures(self._evidence.question))

    def _in_question(self, stated: StatedFigure) -> None:
        """Trace a figure to the user's words, unless it is given as a source's, which differs."""
        asked = self._asked.like(stated.figure)
        if all(agreed_value(stated.figure, stated.units, each, PLAIN) is None for each in asked):
            return
        said = stated.description
        is_asserted = stated.numbers and not said.is_baseline and not negation_in(said.text)
        is_amount = not stated.figure.is_date and stated not in self._working.terms
        is_disputed = stated in self._objections or self._cited(stated).is_named_otherwise(stated)
        if not (is_asserted and is_amount and is_disputed):
            or_today = ", or is today's date" if stated.figure.is_date else ""
            stated.finding = stated.graded("ok", f"It stands in the question{or_today}.")


def _has_guessed_scale(stated: StatedFigure) -> bool:
    """Return whether a figure was traced at a scale that nothing in the run's reading declares."""
    if not stated.is_traced or not stated.figure.scaled or not stated.exact:
        return False
    written = [value.figure.value for value in stated.basis if value.lacks_scale]
    return bool(written) and stated.exact > 10 * sum(written)


def _give(stated: StatedFigure, found: Candidate) -> None:
    """Trace a figure to a source's value."""
    value = found.value
    stated.finding = stated.graded("ok", f"It stands {value.place}.", value)
    stated.exact = found.exact
    stated.amounts = value.amounts
    stated.basis = [value]
    stated.value = value
    stated.is_level = not value.name


def _repeated_value(stated: StatedFigure, other: StatedFigure) -> Decimal | None:
    """Return the exact value that a figure stands for, if it repeats another."""
    nouns = {stated.figure.noun, other.figure.noun} - {""}
    if stated.figure.value <= MAX_RECURRING and len(nouns) > 1:
        return None
    if other.value:
        return agreed_value(stated.figure, stated.units, other.value.figure, other.value.units)
    return agreed_value(stated.figure, stated.units, other.unrounded, other.units)


def _with_whole_dates(group: Sequence[StatedFigure]) -> list[Finding]:
    """Return the figures' findings, with one for a date whose day and year fared alike."""
    findings: list[Finding] = []
    half: StatedFigure | None = None
    for stated in group:
        finding = stated.finding
        if not finding:
            continue
        if half and _are_one_date(half, stated) and findings[-1].verdict == finding.verdict:
            of_day = finding if stated.figure.kind == "day" else findings[-1]
            text = stated.statement.written[half.figure.start : stated.figure.end]
            findings[-1] = replace(of_day, text=text, start=half.start)
            half = None
        else:
            findings.append(finding)
            half = stated
    return findings


def _are_one_date(first: StatedFigure, second: StatedFigure) -> bool:
    kinds = {first.figure.kind, second.figure.kind}
    return kinds == {"day", "year"} and second.figure.start - first.figure.end <= 2
