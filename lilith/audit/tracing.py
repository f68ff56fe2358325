"""Tracing each figure of an answer to a source's value, a written sum, code or the question."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property

from lilith.audit.asides import is_aside, is_own_count, stands_in
from lilith.audit.changes import Change, changes_meant, wrong_direction
from lilith.audit.code_results import CodeResults
from lilith.audit.comparison import (
    ANY_SCALE,
    PLAIN,
    FigureIndex,
    agreed_value,
    is_slip,
    precision,
    respelt,
)
from lilith.audit.contradictions import Subjects, contradiction, names_other_period
from lilith.audit.evidence import Evidence, Reading, only_in_own
from lilith.audit.figures import given_figures, spoken_shares
from lilith.audit.lookup import Candidate, Lookup
from lilith.audit.quotes import negation_in
from lilith.audit.stated import StatedFigure, describe_figures, stated_figures
from lilith.audit.statements import Statement
from lilith.audit.sums import MAX_TERMS, Sum, read_sums
from lilith.audit.surroundings import QuoteLocation
from lilith.audit.values import SourceValue
from lilith.core.records import Finding

MAX_ROUNDS = 4  # in which figures are traced to others that were traced in the round before
MAX_SHARE_POINTS = Decimal(5)  # by which "six in ten" may differ from a percentage
TELLING_DIGITS = 3  # so many do not match by chance

ASK_FOR_WORKING = "If it was worked out, add the sum among the sources as a `[=]` line."
SEEN = "A model saw it in a picture, which is no text to check it against."


class Tracer:
    """Traces the figures of one answer."""

    def __init__(
        self,
        statements: Sequence[Statement],
        working: Sequence[Statement],
        locations: Mapping[int, Sequence[QuoteLocation]],
        seen: Sequence[int],
        evidence: Evidence,
    ) -> None:
        """`working` are the `[=]` lines, and `seen` the numbers of citations of pictures."""
        self._locations = locations
        self._seen = seen
        self._evidence = evidence
        self._subjects = Subjects(evidence, "\n".join(each.written for each in statements))
        self._code = CodeResults(evidence)
        self._lookups: dict[tuple[int, ...], Lookup] = {}
        self._answer = list(stated_figures(statements))
        self._groups = [*stated_figures(working), *self._answer]
        self._working = {each for group in self._groups[: len(working)] for each in group}
        self._by_statement = {id(group[0].statement): group for group in self._groups if group}
        self._sums = {
            key: list(read_sums(group[0].statement, group))
            for key, group in self._by_statement.items()
        }
        self._all_sums = [each for sums in self._sums.values() for each in sums]
        self._terms = {term for each in self._all_sums for term in each.terms}
        self._constants = {term for each in self._all_sums for term in each.constants}
        self._asides: set[StatedFigure] = set()
        self._objections: dict[StatedFigure, Finding] = {}  # which stand unless it is traced

    def findings(self) -> list[Finding]:
        """Return a finding for each figure of the answer."""
        for group in self._groups:
            self._look_up(group)
        for _ in range(MAX_ROUNDS):
            if not self._derive():
                break
        for group in self._answer:
            for stated in self._open(group):
                if not self._is_term_only(stated):
                    stated.finding = self._explain(stated)
            for stated, change in wrong_direction(group, self._cited(group[0]) if group else None):
                stated.finding = _finding(stated, "failed", f"The direction is wrong. {change}")
                stated.finding = _with_value(stated.finding, change.later)
        return [finding for group in self._answer for finding in _with_whole_dates(group)]

    def _open(self, group: Sequence[StatedFigure]) -> list[StatedFigure]:
        return [each for each in group if not each.finding and each not in self._asides]

    def _is_term_only(self, stated: StatedFigure) -> bool:
        return stated in self._constants

    def _cited(self, stated: StatedFigure) -> Lookup:
        """Return the values around a figure's quotes. A heading or a sum may rest on any quote."""
        numbers = stated.numbers
        if stated in self._terms or (not numbers and stated.statement.titles):
            numbers = tuple(dict.fromkeys([*numbers, *self._locations]))
        if numbers not in self._lookups:
            cited = [each for number in numbers for each in self._locations.get(number, ())]
            self._lookups[numbers] = Lookup(cited, self._subjects)
        return self._lookups[numbers]

    # Figures that a source gives

    def _look_up(self, group: Sequence[StatedFigure]) -> None:
        """Trace the figures of one statement that stand in its sources."""
        plain = [each for each in group if each not in self._terms and each not in self._working]
        names = {each: name for each in plain if (name := self._cited(each).in_a_name(each))}
        for stated, name in names.items():
            _give(stated, name, f"It stands in a label beside quote [{name.value.number}].")
        self._asides.update(e for e in self._open(plain) if is_own_count(e, self._cited(e)))
        describe_figures(group, {*names, *self._asides.intersection(group)})
        agreeing = {each: self._cited(each).agreeing(each) for each in self._open(plain)}
        for stated in self._open(group):
            if stated in self._terms:
                self._as_term(stated)
            elif stated in agreeing and not self._own_sum_giving(stated):
                others = [
                    found for each in agreeing if each is not stated for found in agreeing[each]
                ]
                self._in_sources(stated, {id(found.value) for found in others})

    def _as_term(self, term: StatedFigure) -> None:
        """Trace a sum's term by its digits. What it is called is judged with the sum's result."""
        if term in self._constants:
            return
        term.units = ANY_SCALE
        found = self._cited(term).agreeing(term)
        found.sort(key=lambda each: each.exact != term.figure.value)
        for candidate in found:
            if candidate.exact == term.figure.value or precision(term.figure) > 1:
                _give(term, candidate, f"It stands beside quote [{candidate.value.number}].")
                return

    def _in_sources(self, stated: StatedFigure, claimed: set[int]) -> None:
        cited = self._cited(stated)
        found = cited.find(stated, claimed)
        if found and not found.objection:
            _give(stated, found, f"It stands beside quote [{found.value.number}].")
        elif found:
            self._object(stated, found.objection, found.value)
        elif stated.figure.is_date:
            for location in cited.locations:
                dates = location.dates_above
                if any(agreed_value(stated.figure, PLAIN, each, PLAIN) for each in dates):
                    why = f"It stands in a title or heading of [{location.number}]."
                    finding = _finding(stated, "ok", why)
                    source = location.reading.name
                    stated.finding = replace(finding, citation=location.number, source=source)
                    return
        else:
            self._as_spoken_share(stated)

    def _as_spoken_share(self, stated: StatedFigure) -> None:
        """Trace the numbers of "six in ten", neither of which stands in a source that says 62%."""
        for share in spoken_shares(stated.statement.text):
            if not share.start <= stated.figure.start < share.end:
                continue
            for value in self._cited(stated).near:
                gap = abs(value.figure.value - share.value)
                is_close = gap < min(share.value / 10, MAX_SHARE_POINTS)
                if value.figure.kind == "percent" and value.is_quoted and is_close:
                    why = f"It rounds a percentage in quote [{value.number}]."
                    stated.finding = _with_value(_finding(stated, "ok", why), value)

    def _object(self, stated: StatedFigure, why: str, value: SourceValue) -> None:
        """Note what contradicts a figure, with the value that its name really has."""
        meant = self._cited(stated).meant(stated)
        if meant and meant is not value and meant.figure.value != value.figure.value:
            why += f" {_gives(meant)}"
        self._objections.setdefault(stated, _with_value(_finding(stated, "failed", why), value))

    # Figures that follow from others

    def _derive(self) -> bool:
        """Try each open figure once more. Return whether any was traced."""
        entries = []
        for stated in (each for group in self._groups for each in group):
            exact = [stated.exact] if stated.exact else []
            entries.append((stated, replace(stated.figure, values=(*stated.figure.values, *exact))))
        everything = FigureIndex(entries)
        has_progress = False
        for group in self._groups:
            for stated in self._open(group):
                if stated in self._constants:
                    continue
                self._by_sum(stated)
                if not stated.finding and not self._is_result(stated):
                    self._as_repeated(stated, everything.like(stated.figure))
                if not stated.finding and not self._is_result(stated):
                    self._as_change(stated)
                if not stated.finding:
                    self._in_output(stated)
                if not stated.finding and not self._is_result(stated):
                    self._in_question(stated)
                has_progress |= stated.is_traced
        return has_progress

    def _own_sum_giving(self, stated: StatedFigure) -> Sum | None:
        """Return the sum in a figure's own statement that comes to it, or that it should."""
        for each in self._sums[id(stated.statement)]:
            if stated is each.result:
                return each
            is_step = stated not in each.terms and not stated.figure.is_date
            if is_step and each.gives(stated, on_the_way=True) is not None:
                return each
        return None

    def _is_result(self, stated: StatedFigure) -> bool:
        return any(stated is each.result for each in self._sums[id(stated.statement)])

    @cached_property
    def _sum_index(self) -> FigureIndex[Sum]:
        return FigureIndex((each, figure) for each in self._all_sums for figure in each.outcomes())

    def _sums_giving(self, stated: StatedFigure) -> Iterator[tuple[Sum, Decimal]]:
        """Yield the written sums that come to a figure, each with its exact value."""
        own = self._own_sum_giving(stated)
        others = [] if self._is_result(stated) else self._sum_index.like(stated.figure)
        for each in dict.fromkeys(filter(None, [own, *others])):
            is_step = each is own and stated is not each.result
            exact = each.gives(stated, on_the_way=is_step)
            is_count = stated.figure.kind != "year" or each.has_years
            if exact is not None and stated not in each.terms and is_count:
                yield each, exact

    def _by_sum(self, stated: StatedFigure) -> None:
        for written, exact in self._sums_giving(stated):
            if written.untraced_terms:
                continue
            if self._misuses_terms(stated, written):
                continue
            why = f"It is worked out: {written.text}."
            stated.finding = replace(_finding(stated, "ok", why), passage=written.passage)
            stated.exact = exact
            stated.amounts = written.amounts()
            stated.basis = written.basis
            return

    def _misuses_terms(self, stated: StatedFigure, written: Sum) -> bool:
        """Note an objection if a sum's terms are not of the period or subject that it is given."""
        if stated in self._working or stated in self._terms:
            return False
        said = stated.description
        basis = written.basis
        cited = self._cited(written.terms[0])
        if len(basis) == 1 and written.is_conversion:
            if objection := contradiction(stated, basis[0], cited.named(said), ()):
                self._object(stated, objection, basis[0])
                return True
        for value in basis:
            same_row = [each for each in basis if each.series == value.series]
            has_the_period = any(said.years & each.years for each in value.siblings)
            if has_the_period and all(names_other_period(said, each, ()) for each in same_row):
                why = f'Its working uses {value.shown}, which is "{value.label}".'
                self._object(stated, why, value)
                return True
        mismatches = [self._subjects.mismatch(said, value) for value in basis]
        if mismatches and all(mismatches):
            self._object(stated, f"Its working is for another subject: {mismatches[0]}", basis[0])
            return True
        for change in written.as_change():
            is_sized = written.result is None or stated.figure.kind == written.result.figure.kind
            if is_sized and change.goes_against(stated):
                self._object(stated, f"The direction is wrong. {change}", change.later)
                return True
        return False

    def _as_repeated(self, stated: StatedFigure, alike: Sequence[StatedFigure]) -> None:
        """Trace a figure that repeats a traced one, and says nothing else of it."""
        group = self._by_statement[id(stated.statement)]
        is_supported = any(each.is_traced and not each.figure.is_date for each in group)
        may_rest_elsewhere = stated.figure.is_date or stated in self._terms or is_supported
        if stated.statement.numbers and not may_rest_elsewhere:
            return
        for other in alike:
            if not other.finding or not other.is_traced or other in self._working:
                continue
            given = replace(other.figure, values=(other.exact or other.figure.value,))
            exact = agreed_value(stated.figure, stated.units, given, other.units)
            if exact is None and other.value:
                exact = agreed_value(
                    stated.figure, stated.units, other.value.figure, other.value.units
                )
            if exact is None or not _is_same_thing(stated, other):
                continue
            if other.value and stated not in self._terms:
                if objection := self._cited(other).objection(stated, other.value, ()):
                    if precision(stated.figure) > 1:
                        self._object(stated, objection, other.value)
                    continue
            elif stated not in self._terms and not self._fits_result(stated, other):
                continue
            stated.finding = replace(other.finding, text=stated.text, start=stated.start)
            stated.exact = exact
            stated.amounts = other.amounts
            stated.basis = other.basis
            stated.value = other.value
            return

    def _fits_result(self, stated: StatedFigure, result: StatedFigure) -> bool:
        """Return whether a figure has the direction, period and subject of a worked-out one."""
        said = stated.description
        years = result.description.years
        if stated.direction * result.direction < 0 or (
            said.years and years and not said.years & years
        ):
            return False
        mismatches = [self._subjects.mismatch(said, value) for value in result.basis]
        return not (mismatches and all(mismatches))

    def _neighbours(self, stated: StatedFigure) -> list[StatedFigure]:
        """Return the traced amounts of a figure's sentence, or of its row or else its column."""
        statement = stated.statement
        own = self._by_statement[id(statement)]
        above = [each for row in statement.above for each in self._by_statement.get(id(row), ())]
        column = [each for each in above if each.column == stated.column]
        before = self._by_statement.get(id(statement.previous), [])
        for figures in (own, column, before):
            traced = [each for each in figures if each.is_traced and not each.figure.is_date]
            levels = [each for each in traced if each.value or not each.description.is_change]
            if levels:
                levels.sort(key=lambda each: abs(each.start - stated.start))
                return levels[:MAX_TERMS]
        return []

    def _changes(self, stated: StatedFigure) -> Iterator[Change]:
        """Yield the changes that a figure may give, if it is stated as one."""
        said = stated.description
        is_a_level = said.is_baseline or said.role == "to" or stated in self._terms
        if stated.figure.is_date or is_a_level:
            return
        neighbours = self._neighbours(stated)
        is_compared = said.base_years or any(each.description.is_baseline for each in neighbours)
        if said.is_change or stated.direction or is_compared:
            yield from changes_meant(stated, neighbours, self._cited(stated), self._subjects)

    def _as_change(self, stated: StatedFigure) -> None:
        for change in self._changes(stated):
            for signed in (change, replace(change, keeps_signs=True)):
                exact = signed.gives(stated)
                if exact is not None and not signed.goes_against(stated):
                    why = f"It is the change {change.working}."
                    stated.finding = _with_value(_finding(stated, "ok", why), change.later)
                    stated.finding = replace(stated.finding, passage=change.passage)
                    stated.exact = exact
                    stated.amounts = [
                        exact if stated.figure.kind == "percent" else abs(change.difference)
                    ]
                    stated.basis = [change.earlier, change.later]
                    return

    def _in_output(self, stated: StatedFigure) -> None:
        is_misnamed = stated in self._objections and precision(stated.figure) >= TELLING_DIGITS
        if is_misnamed or not self._evidence.cells:
            return
        is_disputed = self._cited(stated).meant(stated) is not None and stated not in self._terms
        printed = self._code.find(stated, is_disputed=is_disputed)
        if printed:
            finding = _finding(stated, "ok", printed.objection or "Code that ran gave it.")
            run = printed.run
            finding = replace(
                finding, passage=printed.value.passage, code=run.code, files=run.files
            )
            if printed.objection:
                verdict = "failed" if stated.numbers else "untraced"
                self._objections.setdefault(stated, replace(finding, verdict=verdict))
            else:
                stated.finding = finding
                stated.exact = printed.exact

    @cached_property
    def _asked(self) -> FigureIndex:
        return FigureIndex((each, each) for each in given_figures(self._evidence.question))

    def _in_question(self, stated: StatedFigure) -> None:
        """Trace a figure to the user's words, unless it is given as a source's against that."""
        asked = self._asked.like(stated.figure)
        if all(agreed_value(stated.figure, stated.units, each, PLAIN) is None for each in asked):
            return
        if stated.numbers and stated not in self._terms and not stated.figure.is_date:
            is_against_source = stated in self._objections or (
                self._cited(stated).is_named_otherwise(stated)
                and not stated.description.is_baseline
            )
            if is_against_source and not negation_in(stated.description.text):
                return
        stated.finding = _finding(stated, "ok", "It stands in the question.")

    # Figures that were not traced

    def _explain(self, stated: StatedFigure) -> Finding | None:
        """Return why a figure was not traced, or None if it claims nothing."""
        cited = self._cited(stated)
        if wrong := self._wrong_sum(stated):
            return wrong
        if stated not in self._terms and is_aside(stated, cited):
            return None
        if set(stated.numbers) & set(self._seen):
            return _finding(stated, "untraced", SEEN)
        verdict = "failed" if stated.numbers else "untraced"
        for written, _ in self._sums_giving(stated):
            if terms := written.untraced_terms:
                why = f"It rests on {written.text}, in which {terms[0].text} was not traced."
                is_reported = terms[0].statement is stated.statement  # as a figure of its own
                return _finding(stated, "untraced" if is_reported else verdict, why)
        change = next(self._changes(stated), None)
        if change and (stated not in self._objections or change.gives(stated)):
            why = f"{change}" if change.gives(stated) else f"{change} {ASK_FOR_WORKING}"
            if change.gives(stated) or stated.numbers:
                finding = _with_value(_finding(stated, "failed", why), change.later)
                return replace(finding, passage=change.passage)
        if stated in self._objections:
            return self._objections[stated]
        if not cited.locations and (briefing := self._briefing_with(stated)):
            return _finding(stated, verdict, only_in_own(briefing))
        if not stated.numbers or not (stated.statement.numbers or cited.locations):
            return _finding(stated, "untraced", "No source is cited for it.")
        return _not_found(stated, cited)

    def _wrong_sum(self, stated: StatedFigure) -> Finding | None:
        """Return a failure if a figure is, or repeats, the result of a sum that does not give it."""
        for each in self._all_sums:
            result = each.result
            is_repeated = result in self._working and result and result.text == stated.text
            if result and (stated is result or is_repeated) and each.gives(result) is None:
                values = each.values_for(result) or [Decimal(0)]
                nearest = min(values, key=lambda value: abs(abs(value) - result.figure.value))
                right = respelt(result.figure, result.text.lstrip("-−–"), abs(nearest))
                why = f"The sum is wrong: {each.text} comes to {'−' * (nearest < 0)}{right}."
                return _finding(stated, "failed", why)
        return None

    def _briefing_with(self, stated: StatedFigure) -> Reading | None:
        for briefing in self._evidence.own:
            for given in given_figures(briefing.text.text):
                if agreed_value(stated.figure, stated.units, given, PLAIN) is not None:
                    return briefing
        return None


def _finding(stated: StatedFigure, verdict: str, why: str) -> Finding:
    return Finding("figure", stated.text, verdict, why, stated.start)


def _with_value(finding: Finding, value: SourceValue) -> Finding:
    """Return a finding that shows a source's value."""
    return replace(
        finding,
        citation=value.number,
        passage=value.passage,
        source=value.reading.name,
        page=value.reading.text.structure.page_at(value.offset),
        label=value.label,
    )


def _give(stated: StatedFigure, found: Candidate, why: str) -> None:
    """Trace a figure to a source's value."""
    stated.finding = _with_value(_finding(stated, "ok", why), found.value)
    stated.exact = found.exact
    stated.amounts = found.value.amounts
    stated.basis = [found.value]
    stated.value = found.value


def _gives(value: SourceValue) -> str:
    if value.table:
        return f'"{value.label}" is {value.shown}.'
    return f'Nearest is {value.shown}, in: "{value.passage}"'


def _is_same_thing(stated: StatedFigure, other: StatedFigure) -> bool:
    """Return whether two equal figures count the same. A small number recurs by chance."""
    nouns = {stated.figure.noun, other.figure.noun}
    return stated.figure.value > 20 or "" in nouns or len(nouns) == 1


def _not_found(stated: StatedFigure, cited: Lookup) -> Finding:
    """Return the failure of a cited figure that stands nowhere near its quotes."""
    markers = "".join(f"[{number}]" for number in stated.numbers)
    if not cited.locations:
        return _finding(stated, "failed", f"It rests on {markers}, which has no verified quote.")
    figure = stated.figure
    number = re.search(r"\d[\d,.]*\d", stated.text)
    is_elsewhere = number and any(stands_in(number[0], each) for each in cited.locations)
    if figure.is_date:
        has_own = any(each.is_quoted and each.figure.kind == figure.kind for each in cited.near)
        if any(stands_in(stated.text, each) for each in cited.locations) and not has_own:
            return _finding(stated, "untraced", "It stands in the source, but not by the quote.")
    sentences = [f"Nothing beside quote {markers} gives it."]
    meant = cited.meant(stated)
    if meant:
        sentences.append(_gives(meant))
    exact = meant and min(meant.amounts, key=lambda amount: abs(amount - figure.value))
    if exact and not figure.is_date and is_slip(figure, exact):
        sentences.append(f"That is {respelt(figure, stated.text, exact)}.")
    elif is_elsewhere and not any(number and number[0] in each.written for each in cited.near):
        sentences.append("It stands elsewhere in that source: quote that place.")
    elif not figure.is_date:
        sentences.append(ASK_FOR_WORKING)
    finding = _finding(stated, "failed", " ".join(sentences))
    return _with_value(finding, meant) if meant else finding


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
