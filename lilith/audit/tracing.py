"""Tracing each figure of an answer to a passage, the question, code or a sum."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import combinations, product

from lilith.audit import figures as words
from lilith.audit.comparison import FigureContext, FigureIndex, agreed_value, covers, precision
from lilith.audit.evidence import Evidence, Reading, only_in_own
from lilith.audit.figures import Figure, given_figures, spoken_shares
from lilith.audit.statements import Statement
from lilith.audit.surroundings import FoundFigure, QuoteLocation
from lilith.audit.text import keywords
from lilith.audit.working import MAX_TERMS, ComputedFigures, Sum, read_sums
from lilith.core.records import Finding


@dataclass(eq=False)
class StatedFigure:
    figure: Figure
    statement: Statement
    setting: FigureContext
    finding: Finding | None = None
    exact: Decimal | None = None  # what it was rounded from

    @property
    def text(self) -> str:
        return self.statement.spelling(self.figure)

    @property
    def traced(self) -> bool:
        return self.finding is not None and self.finding.verdict == "ok"

    @property
    def unrounded(self) -> Figure:
        return replace(self.figure, values=(self.exact,)) if self.exact else self.figure

    @property
    def column(self) -> int:
        return self.statement.text.count("|", 0, self.figure.start)

    def settle(self, why: str, citation: int | None = None, passage: str = "") -> None:
        start = self.statement.start + self.figure.start
        self.finding = Finding("figure", self.text, "ok", why, start, citation, passage)

    def refuse(self, why: str, *, fails: bool) -> None:
        start = self.statement.start + self.figure.start
        self.finding = Finding("figure", self.text, "failed" if fails else "untraced", why, start)


def prefer_exact(claims: Sequence[StatedFigure]) -> None:
    """A figure that a source gives exactly is not shown as the rounding of another one."""
    exactly = {
        (claim.figure.kind, claim.figure.value): claim.finding
        for claim in claims
        if claim.traced and claim.exact == claim.figure.value
    }
    for claim in claims:
        better = exactly.get((claim.figure.kind, claim.figure.value))
        if better and claim.exact not in (None, claim.figure.value):
            claim.settle(better.why, better.citation, better.passage)


def with_whole_dates(claims: Sequence[StatedFigure]) -> list[Finding]:
    """The findings, with one for a date whose day and year fared alike."""
    findings: list[Finding] = []
    half: StatedFigure | None = None
    for claim in claims:
        if not (finding := claim.finding):
            continue
        if (
            half
            and {half.figure.kind, claim.figure.kind} == {"day", "year"}
            and claim.figure.start - half.figure.end <= 2
            and findings[-1].verdict == finding.verdict
        ):
            day = finding if claim.figure.kind == "day" else findings[-1]
            text = claim.statement.written[half.figure.start : claim.figure.end]
            findings[-1], half = replace(day, text=text, start=findings[-1].start), None
        else:
            findings.append(finding)
            half = claim
    return findings


# Figures that follow in one step from others: "from 58 to 73, up 26%"

Term = tuple[Figure, str]  # with its spelling
Step = tuple[Decimal, str]  # a value, and how it was reached
PRECISE_DIGITS = 3
MAX_QUOTES = 4  # of one sentence, that are held against each other


def working(figure: Figure, statement: Statement, terms: Sequence[Term], own: bool) -> str | None:
    """The sum by which a figure follows from the terms, which may be its statement's `own`.

    Among many terms some sum gives any rough number, so a rough figure needs a word such as
    "total" beside it, and is held against few terms.
    """
    amounts = [term for term in terms if not term[0].is_date and term[0].value]
    sums = [*_years(figure, statement, terms), *_temperatures(figure, terms)]
    if own:
        sums += _restated(figure, statement, amounts)
    if _is_announced(figure, statement, own):
        sums += _sums(figure, statement, amounts, own)
    return next((text for value, text in sums if covers(figure, value)), None)


def may_rest_on_quote(figure: Figure, statement: Statement) -> bool:
    """Whether a figure may follow from a quote's terms that the answer does not repeat.

    "Up 13%" names its own sum, as do a span of years and a temperature. No sum is likely to give
    a precise count by chance.
    """
    is_change = words.RISING.search(statement.text) or words.FALLING.search(statement.text)
    is_precise = figure.kind == "amount" and figure.whole and precision(figure) >= PRECISE_DIGITS
    return bool(is_change) or is_precise or figure.unit in ("yr", *words.TEMPERATURES)


def _is_announced(figure: Figure, statement: Statement, own: bool) -> bool:
    if statement.row or figure.kind == "percent" or precision(figure) >= PRECISE_DIGITS:
        return True
    if own and figure.noun in ("point", "points"):
        return True
    cues = (words.RISING, words.FALLING, words.WORKING, words.AGE, words.AGO)
    return any(cue.search(statement.text) for cue in cues) or (own and figure.hedge == "about")


def _sums(figure: Figure, statement: Statement, amounts: Sequence[Term], own: bool) -> list[Step]:
    sums = [*_totals(figure, amounts)] if own or precision(figure) > PRECISE_DIGITS else []
    if len(amounts) <= 2 * precision(figure) + (2 if own else 0):
        for pair in combinations(amounts[:12], 2):
            small, large = sorted(pair, key=lambda term: term[0].value)
            if figure.kind == "percent":
                sums += _percentages(large, small, statement.text)
            else:
                sums += _amounts(large, small, figure, own)
    return sums


def _years(figure: Figure, statement: Statement, terms: Sequence[Term]) -> Iterator[Step]:
    """The time between two years, or the year at the end of such a time."""
    years = sorted([term.value for term, _ in terms if term.kind == "year"][:4])
    if figure.kind == "year":
        spans = [(term.value, text) for term, text in terms if term.unit == "yr"]
        for year, (span, text) in product(years, spans[:2]):
            yield year + span, f"{year} + {text}"
            yield year - span, f"{year} − {text}"
    elif figure.unit == "yr" or figure.noun == "years" or words.AGE.search(statement.text):
        # An age or a span may count both of its ends, or neither.
        for (early, late), ends in product(combinations(years, 2), (0, 1, -1)):
            yield late - early + ends, f"{early} to {late}"


def _temperatures(figure: Figure, terms: Sequence[Term]) -> Iterator[Step]:
    for term, text in terms:
        if {figure.unit, term.unit} == set(words.TEMPERATURES):
            given = -term.value if term.sign == "-" else term.value
            degrees = given * 9 / 5 + 32 if term.unit == "°c" else (given - 32) * 5 / 9
            if (degrees < 0) == (figure.sign == "-"):
                yield abs(degrees), f"{text} {term.unit.upper()}"


def _restated(figure: Figure, statement: Statement, amounts: Sequence[Term]) -> Iterator[Step]:
    """A ratio as a change in percent, and a price by the month as one by the year."""
    by_month_and_year = words.MONTHLY.search(statement.text) and words.YEARLY.search(statement.text)
    for term, text in amounts:
        is_ratio = term.kind == "amount" and not (term.whole or term.unit or term.scaled)
        if figure.kind == "percent" and is_ratio and words.RATIO.search(statement.text):
            yield 100 * abs(term.value - 1), f"{text} − 1" if term.value > 1 else f"1 − {text}"
        if by_month_and_year and figure.unit == term.unit and figure.unit in words.CURRENCIES:
            yield term.value * 12, f"{text} × 12"
            yield term.value / 12, f"{text} / 12"


def counterparts(
    stated: Sequence[StatedFigure], sites: Sequence[QuoteLocation], *, every: bool
) -> Iterator[list[Term]]:
    """Each stated figure with the one in its place in another quote, such as last year's row.

    A margin may state neither of its terms, and is held against `every` such pair.
    """
    values = {claim.unrounded.value for claim in stated}
    for first, second in combinations(sites[:MAX_QUOTES], 2):
        for power in (0, *first.powers):
            rows = (
                [term for term in site.quoted_terms(power) if not term[0].is_date]
                for site in (first, second)
            )
            for pair in zip(*rows, strict=False):
                if every or any(figure.value in values for figure, _ in pair):
                    yield list(pair)


def _totals(figure: Figure, amounts: Sequence[Term]) -> Iterator[Step]:
    alike = [term for term in amounts if term[0].kind == figure.kind]
    if len(alike) > 1:
        total, text = sum(term.value for term, _ in alike), " + ".join(text for _, text in alike)
        yield Decimal(total), text
        yield Decimal(total) / len(alike), f"({text}) / {len(alike)}"
    if figure.kind == "percent" and len(alike) == 1:
        yield 100 - alike[0][0].value, f"100% − {alike[0][1]}"


def _percentages(large: Term, small: Term, sentence: str) -> Iterator[Step]:
    (high, a), (low, b) = large, small
    if high.kind != low.kind:
        return
    change = high.value - low.value
    if high.kind == "percent":
        yield change, f"{a} − {b}"
    rises, falls = words.RISING.search(sentence), words.FALLING.search(sentence)
    if rises or not falls:
        yield 100 * change / low.value, f"({a} − {b}) / {b}"
    if falls or not rises:
        yield 100 * change / high.value, f"({a} − {b}) / {a}"
    yield 100 * low.value / high.value, f"{b} / {a}"
    if precision(low) > 1 and high.kind == "amount" and not (rises or falls):
        yield 100 * low.value / (high.value + low.value), f"{b} / ({a} + {b})"
        yield 100 * high.value / (high.value + low.value), f"{a} / ({a} + {b})"


def _amounts(large: Term, small: Term, figure: Figure, own: bool) -> Iterator[Step]:
    (high, a), (low, b) = large, small
    if "percent" in (high.kind, low.kind):
        if high.kind != low.kind:
            yield high.value * low.value / 100, f"{a} × {b}"
        elif figure.noun in ("point", "points"):
            yield high.value - low.value, f"{a} − {b}"
        elif own and (figure.noun == "times" or not (figure.whole or figure.noun or figure.unit)):
            yield high.value / low.value, f"{a} / {b}"
        return
    alike = not (high.noun and low.noun) or high.noun == low.noun
    if own or alike:
        yield high.value - low.value, f"{a} − {b}"
        yield high.value + low.value, f"{a} + {b}"
        if bool(high.sign) != bool(low.sign) or precision(figure) >= PRECISE_DIGITS:
            yield (high.value + low.value) / 2, f"({a} + {b}) / 2"
    if own or not figure.whole or figure.hedge:
        yield high.value / low.value, f"{a} / {b}"
        yield low.value / high.value, f"{b} / {a}"
    if own or precision(figure) >= PRECISE_DIGITS:
        yield high.value * low.value, f"{a} × {b}"


# Findings for figures that were not traced

MAX_OWN_COUNT = 10
MAX_COMPARED = 100  # of the figures around a quote, in search of the nearest

_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w&]*+ $")
_LISTING = re.compile(r"[^:(—–,]{0,60}[:(—–,](.*)")
_SEPARATOR = re.compile(r"[,;] (?:and |or )?| and | or ")


def is_aside(figure: Figure, statement: Statement, sites: Sequence[QuoteLocation]) -> bool:
    """Whether a number is part of a name in the source, or the writer's count of what it lists."""
    before = statement.text[max(0, figure.start - 40) : figure.start]
    after = statement.text[figure.end : figure.end + 400]
    if not figure.is_date and (name := _NAME.search(before)):
        phrase = name[0] + statement.spelling(figure)
        if any(_stands(phrase, site) for site in sites):
            return True
    if figure.kind != "amount" or figure.value > MAX_OWN_COUNT or not figure.whole or figure.scaled:
        return False
    if figure.noun and any(f.noun == figure.noun for site in sites for _, f in site.figures):
        return False  # the source has its own count of these
    years = {f.value for site in sites for _, f in site.figures if f.kind == "year"}
    if figure.unit == "yr" and len(years) > 1 and len(years) - figure.value in (0, 1):
        return True  # the years that a table covers
    if figure.value == len(statement.numbers) > 1 and words.DEFINITE.search(before):
        return True  # "all 3 towns", with a quote for each
    listing = _LISTING.match(after)
    if listing and figure.noun and len(_SEPARATOR.split(listing[1])) == figure.value:
        return True
    own = any(words.OWN_COUNT.match(word) for word in after.split()[:2])
    leads_a_list = after.rstrip().endswith(":")
    return figure.spelled and bool(own or leads_a_list or words.DEFINITE.search(before))


def undated(figure: Figure, statement: Statement, sites: Sequence[QuoteLocation]) -> bool:
    """Whether the source has this date elsewhere, and the quote itself gives none against it."""
    return any(
        _stands(statement.spelling(figure), site)
        and not any(f.kind == figure.kind and not piece.distance for piece, f in site.figures)
        for site in sites
    )


def missed(figure: Figure, statement: Statement, sites: Sequence[QuoteLocation]) -> str:
    """Where a figure was sought, and what stands nearest."""
    markers = "".join(f"[{number}]" for number in statement.numbers or statement.lent)
    if not sites:
        return f"It rests on {markers}, which has no verified quote."
    why = f"It does not stand beside quote {markers}."
    number = re.search(r"\d[\d,.]*\d", statement.spelling(figure))
    near = [
        (FoundFigure(f, f.value, p), site) for site in sites for p, f in site.figures[:MAX_COMPARED]
    ]
    same_digits = [p for p in near if number and number[0] in _written(p[0]).split()]
    if number and not same_digits and any(_stands(number[0], site) for site in sites):
        why += " It stands elsewhere in that source."
    alike = same_digits or [pair for pair in near if pair[0].figure.kind == figure.kind]
    if not alike:
        return why
    said = keywords(statement.text)
    found, site = min(alike, key=lambda pair: _unlikeness(figure, said, pair[0]))
    scale = "".join(f" (in {words.SCALE_NAMES[p]})" for p in site.powers if p in words.SCALE_NAMES)
    bare = found.figure.kind == "amount" and not found.figure.scaled
    return f'{why} Nearest is {_written(found)}{scale if bare else ""}, in: "{site.shown(found)}"'


def _written(found: FoundFigure) -> str:
    return found.piece.text[found.figure.start : found.figure.end]


def _unlikeness(figure: Figure, said: frozenset[str], found: FoundFigure) -> tuple[float, ...]:
    """Nearest is a count of the same thing, in the likest words, in the quote, of like size."""
    low, high = sorted([figure.value, found.exact])
    same_noun = bool(figure.noun) and figure.noun == found.figure.noun
    shared = len(said & keywords(found.piece.text))
    return not same_noun, -shared, bool(found.piece.distance), float((high + 1) / (low + 1))


def _stands(text: str, site: QuoteLocation) -> bool:
    return bool(
        re.search(rf"{re.escape(text)}(?<![\d.,].{{{len(text)}}})(?![.,]?\d)", site.match.text)
    )


# Tracing


class Tracer:
    def __init__(
        self,
        statements: Sequence[tuple[Statement, FigureContext]],
        sites: Mapping[int, Sequence[QuoteLocation]],
        evidence: Evidence,
    ) -> None:
        self._sites, self._computed = sites, ComputedFigures(evidence)
        self._asked = FigureIndex((None, figure) for figure in given_figures(evidence.question))
        self._own = FigureIndex(
            (own, f) for own in evidence.own for f in given_figures(own.text.text)
        )
        self._this_year = evidence.year
        self._statements = [statement for statement, _ in statements]
        self._sums = {s.start: list(read_sums(s)) for s in self._statements}
        self._shares = {s.start: list(spoken_shares(s.text)) for s in self._statements}
        self._claims = {
            statement.start: [
                StatedFigure(figure, statement, setting) for figure in statement.figures
            ]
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

    def _open(self, statement: Statement) -> list[StatedFigure]:
        return [claim for claim in self._claims[statement.start] if not claim.finding]

    def _sites_of(self, statement: Statement) -> list[QuoteLocation]:
        numbers = statement.numbers or statement.lent or (self._sites if statement.titles else ())
        return [site for number in numbers for site in self._sites.get(number, ())]

    def _sum_giving(self, claim: StatedFigure) -> Sum | None:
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

    def _look_up(self, claims: Sequence[StatedFigure]) -> None:
        for claim in claims:
            if not (self._in_passage(claim) or self._in_share(claim) or self._in_question(claim)):
                self._in_output(claim)

    def _infer(self) -> None:
        """Trace the figures that repeat traced ones, or follow from them."""
        everything = (claim for claims in self._claims.values() for claim in claims)
        traced = FigureIndex((claim, claim.unrounded) for claim in everything if claim.traced)
        for at, statement in enumerate(self._statements):
            self._trace_repetitions(statement, traced)
            if len(statement.figures) <= MAX_TERMS:
                for claim in self._open(statement):
                    self._as_worked_out(claim, at)

    def _in_passage(self, claim: StatedFigure) -> bool:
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

    def _in_share(self, claim: StatedFigure) -> bool:
        """Neither number of "six in ten" stands in a source that says 62%."""
        shares = self._shares[claim.statement.start]
        for share in (each for each in shares if each.start <= claim.figure.start < each.end):
            for site in self._sites_of(claim.statement):
                if found := site.share_near(share):
                    why = f"It rounds a percentage in quote [{site.number}]."
                    claim.settle(why, site.number, site.shown(found))
        return claim.traced

    def _in_question(self, claim: StatedFigure) -> bool:
        if any(
            agreed_value(claim.figure, given, claim.setting) is not None
            for _, given in self._asked.like(claim.figure)
        ):
            claim.settle("It stands in the question.")
        return claim.traced

    def _in_output(self, claim: StatedFigure) -> bool:
        if line := self._computed.line_with(claim.figure, claim.setting):
            claim.settle("Code that ran gave it.", passage=line)
        return claim.traced

    def _trace_repetitions(self, statement: Statement, traced: FigureIndex[StatedFigure]) -> None:
        """Under a marker, a repeated figure may only stand beside one that the marker supports."""
        supported = any(c.traced and not c.figure.is_date for c in self._claims[statement.start])
        for claim in self._open(statement):
            if supported or claim.figure.is_date or not statement.numbers:
                self._as_repeated(claim, traced)

    def _as_repeated(self, claim: StatedFigure, traced: FigureIndex[StatedFigure]) -> None:
        for other, given in traced.like(claim.figure):
            exact = agreed_value(claim.figure, given, claim.setting, other.setting)
            if exact is not None and other.finding and _same_thing(claim.figure, other.figure):
                claim.exact = exact
                claim.settle(other.finding.why, other.finding.citation, other.finding.passage)
                return

    def _as_worked_out(self, claim: StatedFigure, at: int) -> None:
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

    def _groups(self, claim: StatedFigure, at: int) -> Iterator[tuple[list[Term], bool]]:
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

    def _completed_by_sources(self, claim: StatedFigure) -> Iterator[list[Term]]:
        """The sets of figures for which the text leaves a term or a scale to its sources."""
        statement, sites = claim.statement, self._sites_of(claim.statement)
        traced = [other for other in self._claims[statement.start] if other.traced]
        for power in {power for site in sites for power in site.powers if claim.figure.scaled}:
            yield [(other.figure.at_scale(power), other.text) for other in traced]
        is_share = claim.figure.kind == "percent" and bool(words.SHARE.search(statement.text))
        yield from counterparts(traced, sites, every=is_share)
        if may_rest_on_quote(claim.figure, statement):
            yield from (site.quoted_terms(power) for site in sites for power in (0, *site.powers))

    def _briefing_with(self, claim: StatedFigure) -> Reading | None:
        for briefing, given in self._own.like(claim.figure):
            if agreed_value(claim.figure, given, claim.setting) is not None:
                return briefing
        return None

    def _give_up(self, claim: StatedFigure) -> None:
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


def settings_of(statements: Sequence[Statement]) -> list[tuple[Statement, FigureContext]]:
    """A table's head, or the line above it, may give the scale of its rows."""
    settings, lead = [], ""
    for statement in statements:
        heads = [lead, *(row.text for row in statement.above[:1])] if statement.row else []
        text = "\n".join([*heads, statement.text])
        percent = bool(statement.row and re.search("%|per ?cent", text, re.I))
        falls = words.speaks_of_a_fall("\n".join([*heads[1:], statement.text]))
        settings.append(
            (statement, FigureContext(falls, tuple(words.declared_powers(text)), percent))
        )
        lead = lead if statement.row else statement.text
    return settings


def _same_thing(figure: Figure, other: Figure) -> bool:
    """A small number recurs by chance."""
    return figure.value > 20 or not (figure.noun and other.noun) or figure.noun == other.noun
