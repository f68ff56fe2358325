"""Tracing each figure of an answer to a passage, the question, code or a sum."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from lilith.answers.audit import vocabulary as words
from lilith.answers.audit.agreement import Setting, agreed_value
from lilith.answers.audit.cited import Site
from lilith.answers.audit.computed import Computed
from lilith.answers.audit.derived import Term, counterparts, may_rest_on_quote, working
from lilith.answers.audit.evidence import Evidence, Reading, only_in_own
from lilith.answers.audit.figures import Figure, given_figures, spoken_shares
from lilith.answers.audit.misses import is_aside, missed, undated
from lilith.answers.audit.pool import Pool
from lilith.answers.audit.stated import Stated, prefer_exact, with_whole_dates
from lilith.answers.audit.statements import Statement
from lilith.answers.audit.sums import MAX_TERMS, Sum, read_sums
from lilith.core.evidence import Finding


class Tracer:
    def __init__(
        self,
        statements: Sequence[tuple[Statement, Setting]],
        sites: Mapping[int, Sequence[Site]],
        evidence: Evidence,
    ) -> None:
        self._sites, self._computed = sites, Computed(evidence)
        self._asked = Pool((None, figure) for figure in given_figures(evidence.question))
        self._own = Pool((own, f) for own in evidence.own for f in given_figures(own.text.text))
        self._this_year = evidence.year
        self._statements = [statement for statement, _ in statements]
        self._sums = {s.start: list(read_sums(s)) for s in self._statements}
        self._shares = {s.start: list(spoken_shares(s.text)) for s in self._statements}
        self._claims = {
            statement.start: [Stated(figure, statement, setting) for figure in statement.figures]
            for statement, setting in statements
        }

    def findings(self) -> list[Finding]:
        for statement in self._statements:
            self._check_sums(statement)
            # What a sum in the text gives is traced to that, and not to a chance match.
            self._look_up([c for c in self._open(statement) if not self._sum_giving(c)])
        self._infer()
        for statement in self._statements:
            self._look_up([c for c in self._open(statement) if self._sum_giving(c)])
        self._infer()
        for statement in self._statements:
            for claim in self._open(statement):
                self._give_up(claim)
        prefer_exact([claim for claims in self._claims.values() for claim in claims])
        return [found for claims in self._claims.values() for found in with_whole_dates(claims)]

    def _open(self, statement: Statement) -> list[Stated]:
        return [claim for claim in self._claims[statement.start] if not claim.finding]

    def _sites_of(self, statement: Statement) -> list[Site]:
        numbers = statement.numbers or statement.lent or (self._sites if statement.titles else ())
        return [site for number in numbers for site in self._sites.get(number, ())]

    def _sum_giving(self, claim: Stated) -> Sum | None:
        sums = (
            each for each in self._sums[claim.statement.start] if claim.figure not in each.terms
        )
        return next((each for each in sums if each.gives(claim.figure, on_the_way=True)), None)

    def _check_sums(self, statement: Statement) -> None:
        """A wrong sum fails, wherever else its result may stand. Its constants are no figures."""
        sums, claims = self._sums[statement.start], self._claims[statement.start]
        constants = {term for each in sums for term in each.constants}
        claims[:] = [claim for claim in claims if claim.figure not in constants]
        wrong = {each.result: each for each in sums if each.result and not each.gives(each.result)}
        for claim in claims:
            if (written := wrong.get(claim.figure)) and not self._in_output(claim):
                why = f"The sum is wrong: {written.text} comes to {written.true_result()}."
                claim.refuse(why, fails=bool(statement.numbers))

    def _look_up(self, claims: Sequence[Stated]) -> None:
        for claim in claims:
            if not (self._in_passage(claim) or self._in_share(claim) or self._in_question(claim)):
                self._in_output(claim)

    def _infer(self) -> None:
        """Trace the figures that repeat traced ones, or follow from them."""
        everything = (claim for claims in self._claims.values() for claim in claims)
        traced = Pool((claim, claim.unrounded) for claim in everything if claim.traced)
        for at, statement in enumerate(self._statements):
            self._trace_repetitions(statement, traced)
            if len(statement.figures) <= MAX_TERMS:
                for claim in self._open(statement):
                    self._as_worked_out(claim, at)

    def _in_passage(self, claim: Stated) -> bool:
        figure, sites = claim.figure, self._sites_of(claim.statement)
        found = [(f, s) for s in sites if (f := s.find(figure, claim.statement, claim.setting))]
        if found:
            best, site = min(found, key=lambda pair: pair[0].piece.distance)
            claim.exact = best.exact
            claim.settle(f"It stands beside quote [{site.number}].", site.number, site.shown(best))
            return True
        for site in sites if figure.is_date else ():
            if any(agreed_value(figure, given) is not None for given in site.frame):
                claim.settle(f"It stands in a title or heading of [{site.number}].", site.number)
                return True
        return False

    def _in_share(self, claim: Stated) -> bool:
        """Neither number of "six in ten" stands in a source that says 62%."""
        shares = self._shares[claim.statement.start]
        for share in (each for each in shares if each.start <= claim.figure.start < each.end):
            for site in self._sites_of(claim.statement):
                if found := site.share_near(share):
                    why = f"It rounds a percentage in quote [{site.number}]."
                    claim.settle(why, site.number, site.shown(found))
        return claim.traced

    def _in_question(self, claim: Stated) -> bool:
        if any(
            agreed_value(claim.figure, given, claim.setting) is not None
            for _, given in self._asked.like(claim.figure)
        ):
            claim.settle("It stands in the question.")
        return claim.traced

    def _in_output(self, claim: Stated) -> bool:
        if line := self._computed.line_with(claim.figure, claim.setting):
            claim.settle("Code that ran gave it.", passage=line)
        return claim.traced

    def _trace_repetitions(self, statement: Statement, traced: Pool[Stated]) -> None:
        """Under a marker, a repeated figure may only stand beside one that the marker supports."""
        supported = any(c.traced and not c.figure.is_date for c in self._claims[statement.start])
        for claim in self._open(statement):
            if supported or claim.figure.is_date or not statement.numbers:
                self._as_repeated(claim, traced)

    def _as_repeated(self, claim: Stated, traced: Pool[Stated]) -> None:
        for other, given in traced.like(claim.figure):
            exact = agreed_value(claim.figure, given, claim.setting, other.setting)
            if exact is not None and other.finding and _same_thing(claim.figure, other.figure):
                claim.exact = exact
                claim.settle(other.finding.why, other.finding.citation, other.finding.passage)
                return

    def _as_worked_out(self, claim: Stated, at: int) -> None:
        if written := self._sum_giving(claim):
            own = self._claims[claim.statement.start]
            if all(other.traced for other in own if other.figure in written.terms):
                claim.settle("It is worked out in the text.", passage=written.text)
            return
        if claim.figure.kind == "day":
            return
        for terms, is_own in self._groups(claim, at):
            if text := working(claim.figure, claim.statement, terms, is_own):
                claim.settle("It follows from traced figures.", passage=text)
                return

    def _groups(self, claim: Stated, at: int) -> Iterator[tuple[list[Term], bool]]:
        """The sets of figures from which one may follow, and whether they stand right with it."""
        statement = claim.statement
        own = self._claims[statement.start]
        column = [
            other
            for row in statement.above[1:]
            for other in self._claims[row.start]
            if other.column == claim.column
        ]
        beside = [self._claims[s.start] for s in self._statements[max(0, at - 1) : at + 2]]
        shares = [other for other in own if other.figure.kind == "percent"]
        summed = [[c for c in own if c.figure in s.terms] for s in self._sums[statement.start]]
        groups = [(claims, True) for claims in (own, column, shares, *summed)]
        groups += [(claims, False) for claims in beside]
        for claims, is_own in [*groups, ([*beside[0], *own], False)]:
            traced = [other for other in dict.fromkeys(claims) if other.traced]
            yield [(other.figure, other.text) for other in traced], is_own
            yield [(other.unrounded, other.text) for other in traced], is_own
        if words.AGO.search(statement.text):
            today = Figure(0, 0, (Decimal(self._this_year),), "year")
            yield [(today, ""), *((c.figure, c.text) for c in own if c.traced)], True
        for terms in self._completed_by_sources(claim):
            yield terms, False

    def _completed_by_sources(self, claim: Stated) -> Iterator[list[Term]]:
        """The sets of figures for which the text leaves a term or a scale to its sources."""
        statement, sites = claim.statement, self._sites_of(claim.statement)
        traced = [other for other in self._claims[statement.start] if other.traced]
        for power in {power for site in sites for power in site.powers if claim.figure.scaled}:
            yield [(other.figure.at_scale(power), other.text) for other in traced]
        is_share = claim.figure.kind == "percent" and bool(words.SHARE.search(statement.text))
        yield from counterparts(traced, sites, every=is_share)
        if may_rest_on_quote(claim.figure, statement):
            yield from (site.quoted_terms(power) for site in sites for power in (0, *site.powers))

    def _briefing_with(self, claim: Stated) -> Reading | None:
        for briefing, given in self._own.like(claim.figure):
            if agreed_value(claim.figure, given, claim.setting) is not None:
                return briefing
        return None

    def _give_up(self, claim: Stated) -> None:
        figure, statement = claim.figure, claim.statement
        sites = self._sites_of(statement)
        if is_aside(figure, statement, sites):
            return
        if (resting := self._sum_giving(claim)) and resting.result == figure:
            claim.refuse(f"It rests on {resting.text}, which was not traced.", fails=False)
        elif not sites and (briefing := self._briefing_with(claim)):
            claim.refuse(only_in_own(briefing), fails=bool(statement.numbers))
        elif not statement.numbers and not (statement.lent and sites):
            claim.refuse("No source is cited for it.", fails=False)
        elif figure.is_date and undated(figure, statement, sites):
            claim.refuse("It stands in the source, but not beside the quote.", fails=False)
        else:
            claim.refuse(missed(figure, statement, sites), fails=bool(statement.numbers))


def settings_of(statements: Sequence[Statement]) -> list[tuple[Statement, Setting]]:
    """A table's head, or the line above it, may give the scale of its rows."""
    settings, lead = [], ""
    for statement in statements:
        heads = [lead, *(row.text for row in statement.above[:1])] if statement.row else []
        text = "\n".join([*heads, statement.text])
        percent = bool(statement.row and re.search("%|per ?cent", text, re.I))
        falls = words.speaks_of_a_fall("\n".join([*heads[1:], statement.text]))
        settings.append((statement, Setting(falls, tuple(words.declared_powers(text)), percent)))
        lead = lead if statement.row else statement.text
    return settings


def _same_thing(figure: Figure, other: Figure) -> bool:
    """A small number recurs by chance."""
    return figure.value > 20 or not (figure.noun and other.noun) or figure.noun == other.noun
