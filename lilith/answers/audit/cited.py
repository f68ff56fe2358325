"""The answer's source lines: whether each quote stands in its source, and what stands around it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from lilith.answers.audit import vocabulary as words
from lilith.answers.audit.agreement import Setting, agreed_value
from lilith.answers.audit.evidence import Evidence, Reading, is_web, meant
from lilith.answers.audit.figures import Figure, given_figures
from lilith.answers.audit.pool import Pool
from lilith.answers.audit.statements import Statement
from lilith.answers.citations import Quote, source_key
from lilith.answers.passages import NEAR_CHARS, Piece, Surroundings, nearest_words
from lilith.answers.places import link_to, place_of
from lilith.answers.quotes import MAX_MATCHES, Match, is_slight
from lilith.answers.words import blanked, keywords
from lilith.core.evidence import Citation, Fault

SCALE_REACH_CHARS = 20_000  # how far above a table its "in millions" may stand
SMALL_COUNT = 12
MAX_SHARE_POINTS = Decimal(5)

_FOOTNOTE = re.compile(r"\[\^?\d{1,3}\]")


@dataclass(frozen=True)
class Found:
    """A figure as it stands in a source."""

    figure: Figure
    exact: Decimal  # in the terms of the figure that was sought
    piece: Piece


class Site:
    """One place where a quote stands, and the figures around it."""

    def __init__(self, reading: Reading, match: Match, number: int) -> None:
        self.reading, self.match, self.number = reading, match, number
        self.around = Surroundings(match)

    @cached_property
    def figures(self) -> list[tuple[Piece, Figure]]:
        """The nearest first."""
        return [
            (piece, figure)
            for piece in dict.fromkeys([*self.around.pieces, *self.around.header])
            for figure in given_figures(blanked(_FOOTNOTE, piece.text))
        ]

    @cached_property
    def _pool(self) -> Pool[Piece]:
        return Pool(self.figures)

    @cached_property
    def frame(self) -> list[Figure]:
        name = re.sub(r"[_/]", " ", self.reading.name)
        return [f for f in given_figures(f"{name}\n{self.around.frame}") if f.is_date]

    @cached_property
    def powers(self) -> tuple[int, ...]:
        """The scales that are declared here, or else last above."""
        above = self.match.text[max(0, self.match.start - SCALE_REACH_CHARS) : self.match.start]
        return tuple(set(words.declared_powers(self._text) or words.declared_powers(above)[-2:]))

    @cached_property
    def _text(self) -> str:
        return "\n".join(piece.text for piece in [*self.around.head, *self.around.pieces])

    @cached_property
    def _other_currencies(self) -> set[str]:
        """Those that a table cannot be in, since it declares another and never names these."""
        if not words.declares_a_currency(self._text):
            return set()
        return set(words.CURRENCIES.values()) - words.currencies_in(self._text)

    @cached_property
    def _has_percentages(self) -> bool:
        pieces = [*self.around.head, *self.around.pieces]
        return any(re.search(r"(?<![\d)])(?<![\d)] )(?:%|per ?cent)", p.text, re.I) for p in pieces)

    def find(self, figure: Figure, statement: Statement, setting: Setting) -> Found | None:
        matches = (
            m for m in self._agreeing(figure, setting) if not _by_chance(figure, statement, m)
        )
        return next((m for m in matches if self._bears_on(m, statement, setting)), None)

    def _agreeing(self, figure: Figure, setting: Setting) -> Iterator[Found]:
        for piece, given in self._pool.like(figure):
            if piece.row and figure.unit in self._other_currencies:
                continue
            percent = self._has_percentages or (piece.row and "%" in piece.text)
            around = Setting(words.speaks_of_a_fall(piece.text), self.powers, percent)
            if (exact := agreed_value(figure, given, setting, around)) is not None:
                yield Found(given, exact, piece)

    def _bears_on(self, found: Found, statement: Statement, setting: Setting) -> bool:
        """A figure in another row does not support what is said of the quoted row alone."""
        piece, quoted = found.piece, [p for p in self.around.pieces if p.row and not p.distance]
        if not piece.row or not piece.distance or found.figure.is_date:
            return True
        said, label = keywords(statement.text), keywords(" ".join(p.text for p in quoted))
        other = keywords(piece.text)
        if said & other - label or (other and other <= said) or piece in self.around.header:
            return True
        if piece.distance > NEAR_CHARS:
            return False
        if not said & label or found.figure.kind == "percent":
            return True
        amounts = (figure for figure in statement.figures if not figure.is_date)
        return any(m.piece in quoted for f in amounts for m in self._agreeing(f, setting))

    def share_near(self, share: Figure) -> Found | None:
        """The quote's percentage for which a phrase such as "six in ten" stands."""
        for piece, given in self.figures:
            is_close = abs(given.value - share.value) < min(share.value / 10, MAX_SHARE_POINTS)
            if given.kind == "percent" and is_close and not piece.distance:
                return Found(given, given.value, piece)
        return None

    def quoted_terms(self, power: int) -> list[tuple[Figure, str]]:
        """The figures of the quoted sentence or row, at the scale of a table's head."""
        terms = {}
        for piece, figure in self.figures:
            written = piece.text[figure.start : figure.end]
            if not piece.distance and (figure.spelled or not written[0].isalpha()):
                terms[piece.start + figure.start] = figure.at_scale(power), written
        return list(terms.values())

    def shown(self, found: Found) -> str:
        return self.around.shown(found.piece, (found.figure.start, found.figure.end))

    def wide_passage(self) -> str:
        near = {piece for piece in self.around.pieces if piece.distance <= NEAR_CHARS}
        pieces = near.union(piece for piece in self.around.head if piece.row)
        return "\n".join(self.around.shown(p) for p in sorted(pieces, key=lambda p: p.start))


def _by_chance(figure: Figure, statement: Statement, found: Found) -> bool:
    """A small count in a neighbouring sentence that is about something else."""
    small = figure.kind == "amount" and figure.whole and figure.value <= SMALL_COUNT
    if not small or not figure.noun or found.piece.row or not found.piece.distance:
        return False
    return keywords(statement.text).isdisjoint(keywords(found.piece.text))


def cite(
    quote: Quote, number: int, evidence: Evidence, claims: Sequence[tuple[Statement, Setting]]
) -> tuple[Citation, Site | None]:
    """A quote that stands in several places is taken where most of its claims' figures do."""

    def failed(fault: Fault, why: str) -> tuple[Citation, None]:
        return Citation(quote.source, quote.quote, False, "", number, fault=fault, why=why), None

    def support(site: Site) -> int:
        return sum(bool(site.find(f, s, setting)) for s, setting in claims for f in s.figures)

    readings = evidence.named(quote.source)
    if not readings and meant(quote.source, [reading.name for reading in evidence.own]):
        return failed("unread", "Lilith wrote that file, so it is no source. Cite the original.")
    if not readings:
        return failed("unread", f"This run read no such source.{_elsewhere(quote, evidence)}")
    if not quote.quote:
        return failed("missing", "It comes with no quote.")
    sites = [
        Site(each, match, number) for each in readings for match in each.text.find(quote.quote)
    ]
    if not sites:
        return failed("missing", _missing(quote, readings[0], evidence))
    first = sites[0].match
    if not (sites := [site for site in sites if site.match.is_fair]):
        return failed("scattered", unfair_ellipsis(first))
    if is_slight(quote.quote, sites[0].match):
        return failed("slight", "The quote is too slight to show anything.")
    site = max(sites[:MAX_MATCHES], key=support) if len(sites) > 1 else sites[0]
    return _verified(quote, site), site


def unfair_ellipsis(match: Match) -> str:
    """Return what is wrong with a match that is not fair."""
    if match.scattered:
        return "Its ellipsis joins words that stand far apart."
    return f'Its ellipsis leaves out a negation, "{match.dropped_negation}". Quote that too.'


def _verified(quote: Quote, site: Site) -> Citation:
    name = site.reading.name
    place = place_of(site.match, name)
    member = name if not is_web(name) and source_key(name) != source_key(quote.source) else ""
    return Citation(
        quote.source,
        quote.quote,
        verified=True,
        passage=site.around.passage(),
        number=site.number,
        page=place.page,
        place=", ".join(filter(None, [member, place.words])),
        link=link_to(name, site.match, place) if is_web(name) else "",
        read_on=site.reading.day if is_web(name) else "",
    )


def _missing(quote: Quote, reading: Reading, evidence: Evidence) -> str:
    why = "These words do not stand in the source."
    if elsewhere := _elsewhere(quote, evidence):
        return why + elsewhere
    nearest = nearest_words(quote.quote, reading.text.text)
    return f'{why} Nearest is: "{nearest}"' if nearest else why


def _elsewhere(quote: Quote, evidence: Evidence) -> str:
    for reading in evidence.readings:
        matches = reading.text.find(quote.quote)
        if matches and matches[0].is_fair and not is_slight(quote.quote, matches[0]):
            return f" The quote stands in {reading.name}."
    return ""
