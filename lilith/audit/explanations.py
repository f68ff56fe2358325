"""Saying why a figure was not traced, and whether that fails it."""

from collections.abc import Collection, Iterable
from functools import cached_property

from lilith.audit.asides import is_aside, may_be_own_count, stands_in
from lilith.audit.changes import Change, unnamed_changes
from lilith.audit.citations import SEEN
from lilith.audit.code_results import CodeResults
from lilith.audit.comparison import PLAIN, FigureIndex, agreed_value, is_slip, respelt
from lilith.audit.contradictions import coverage
from lilith.audit.evidence import Evidence, Reading, only_in_own
from lilith.audit.figures import Figure, given_figures
from lilith.audit.lookup import Lookup, is_well_named, unexplained_words
from lilith.audit.periods import meet
from lilith.audit.stated import StatedFigure
from lilith.audit.subjects import Subjects
from lilith.audit.text import NUMERAL
from lilith.audit.working import Working
from lilith.core.records import Finding

NO_WORKING = "No working is written for it."


class Explainer:
    """Gives the findings of the figures that are left when all tracing is done."""

    def __init__(
        self,
        working: Working,
        code: CodeResults,
        evidence: Evidence,
        subjects: Subjects,
        seen: Collection[int | None],
        *,
        cites: bool,
    ) -> None:
        """A text that `cites` nothing fails only where a source contradicts it."""
        self._working = working
        self._code = code
        self._evidence = evidence
        self._subjects = subjects
        self._seen = seen
        self._cites = cites

    def explain(
        self,
        stated: StatedFigure,
        cited: Lookup,
        changes: Iterable[Change],
        objection: Finding | None,
    ) -> Finding | None:
        """Return why a figure was not traced, or None if it claims nothing.

        `changes` are those that its words can mean, and `objection` is what contradicts it.
        """
        if mistake := self._working.mistake(stated):
            return stated.graded("failed", mistake)
        if stated not in self._working.terms and is_aside(stated, cited):
            return None
        if set(stated.numbers) & set(self._seen):
            return stated.graded("untraced", SEEN)
        if not cited.locations and (briefing := self._briefing_with(stated)):
            return stated.graded(stated.verdict_if_unsupported, only_in_own(briefing))
        if not objection and (doubt := self._unnamed_match(stated, cited)):
            return stated.graded("untraced", doubt)
        finding = self._untraced_term(stated) or self._other_change(stated, changes, objection)
        if finding := finding or objection:
            return finding
        if not self._cites:
            return None if may_be_own_count(stated, cited) else _not_given(stated, cited)
        if not stated.statement.numbers and not (stated.numbers and cited.locations):
            return stated.graded("untraced", "No source is cited for it.")
        if stated.figure.hedge in ("over", "under") and not cited.meant(stated):
            return stated.graded("untraced", "It is a bound, and no one value gives it.")
        if may_be_own_count(stated, cited):
            return stated.graded("untraced", "The source gives no such count.")
        return _not_found(stated, cited)

    def _unnamed_match(self, stated: StatedFigure, cited: Lookup) -> str:
        """Return what may give a figure under another name, if nothing has the figure's own.

        So few digits may match by chance, which is why they neither pass it nor fail it.
        """
        if stated.figure.is_date or stated.figure.spelled or stated in self._working.terms:
            return ""
        is_moved = stated.direction or stated.description.is_change
        is_count = stated.figure.kind == "amount" and stated.figure.noun and not stated.figure.unit
        is_amount = stated.digits > 1 and not is_count
        if (is_moved or is_amount) and (change := self._fitting_change(stated, cited)):
            return f"The answer does not say that it is this change: {change}"
        if stated.digits < 2 or cited.plainly_gives_another(stated):
            return ""
        if self._code.prints(stated):
            return "Code printed these digits, but under no name that the answer gives them."
        for candidate in cited.agreeing(stated):
            value = candidate.value
            counts_else = stated.figure.noun and value.figure.noun not in ("", stated.figure.noun)
            if not (value.is_label or counts_else):
                return f"Only its digits tie it to the source: {value.named}."
        return ""

    def _fitting_change(self, stated: StatedFigure, cited: Lookup) -> Change | None:
        """Return a quoted table's change of a figure's size, unless it names another row."""
        said = stated.description
        names_a_row = cited.names_a_row(said)
        for change in unnamed_changes(stated, cited, self._subjects):
            may_be_meant = not names_a_row or coverage(said.lead, change.later.row) == 1
            is_given = change.gives(stated) is not None and not change.goes_against(stated)
            if may_be_meant and is_given:
                return change
        return None

    def _untraced_term(self, stated: StatedFigure) -> Finding | None:
        """Return a finding if a sum gives a figure, but from a term that was not traced."""
        for written, _ in self._working.giving(stated):
            for term in written.untraced_terms:
                why = f"It rests on {written.text}, in which {term.text} was not traced."
                has_own_finding = term.statement is stated.statement
                is_mild = has_own_finding or not self._cites
                return stated.graded("untraced" if is_mild else stated.verdict_if_unsupported, why)
        return None

    def _other_change(
        self, stated: StatedFigure, meant: Iterable[Change], objection: Finding | None
    ) -> Finding | None:
        """Return a failure that gives the real change, if a figure is stated as another."""
        if stated in self._working.terms:
            return None
        changes = [change for change in meant if change.is_ordered]
        for change in changes:
            if change.gives(stated) is not None and change.goes_against(stated):
                return change.finding(stated, "failed", f"The direction is wrong. {change}")
        said = stated.description
        is_plainly_a_change = stated.direction or said.role == "by" or stated.statement.row
        changes = [change for change in changes if change.later.label]
        if not self._cites:
            changes = [change for change in changes if is_well_named(said, change.later)]
        if changes and is_plainly_a_change and stated.numbers and not objection:
            return changes[0].finding(stated, "failed", f"{changes[0]} {NO_WORKING}")
        return None

    def _briefing_with(self, stated: StatedFigure) -> Reading | None:
        for briefing, given in self._in_briefings.like(stated.figure):
            if agreed_value(stated.figure, stated.units, given, PLAIN) is not None:
                return briefing
        return None

    @cached_property
    def _in_briefings(self) -> FigureIndex[tuple[Reading, Figure]]:
        own = self._evidence.own
        return FigureIndex(((each, f), f) for each in own for f in given_figures(each.text.text))


def _not_given(stated: StatedFigure, found: Lookup) -> Finding:
    """Return a failure if a source has another value under an uncited figure's name and period."""
    said = stated.description
    is_level = said.role in ("from", "to") or not said.is_change
    if is_level and not stated.figure.is_date:
        for meant in filter(None, [found.meant(stated), found.meant(stated, cells_only=True)]):
            is_undated = not said.periods and (said.is_baseline or not meant.periods)
            is_dated_alike = is_undated or meet(said.periods, meant.periods)
            is_whole = len(unexplained_words(said, meant)) <= bool(meant.table)
            if is_well_named(said, meant) and is_dated_alike and is_whole:
                why = f"The source gives another value. {meant.given}"
                return stated.graded("failed", why, meant)
    return stated.graded("untraced", "No source was found that gives it.")


def _not_found(stated: StatedFigure, cited: Lookup) -> Finding:
    """Return the failure of a cited figure that stands nowhere near its quotes."""
    markers = "".join(f"[{number}]" for number in sorted(stated.numbers))
    if not cited.locations:
        return stated.graded("failed", f"It rests on {markers}, which has no verified quote.")
    figure = stated.figure
    number = NUMERAL.search(stated.text)
    is_long = number and len(number[0]) > 1
    is_elsewhere = (
        number and is_long and any(stands_in(number[0], each) for each in cited.locations)
    )
    if figure.is_date:
        has_own = any(each.is_quoted and each.figure.kind == figure.kind for each in cited.near)
        if any(stands_in(stated.text, each) for each in cited.locations) and not has_own:
            return stated.graded("untraced", "It stands in the source, but not by the quote.")
    sentences = [f"Nothing beside quote {markers} gives it."]
    meant = cited.meant(stated)
    if meant:
        sentences.append(meant.given)
    exact = meant and min(meant.amounts, key=lambda amount: abs(amount - figure.value))
    if exact and exact != figure.value and not figure.is_date and is_slip(figure, exact):
        sentences.append(f"That is {respelt(figure, stated.text, exact)}.")
    elif is_elsewhere and not any(number and number[0] in each.written for each in cited.near):
        sentences.append("It stands elsewhere in that source: quote that place.")
    elif not figure.is_date:
        sentences.append(NO_WORKING)
    return stated.graded("failed", " ".join(sentences), meant)
