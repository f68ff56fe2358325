"""Checking each cited quote against its source."""

from collections.abc import Callable

from lilith.audit.evidence import Evidence, Reading, matching_names
from lilith.audit.quote_places import link_to, place_of
from lilith.audit.quotes import MAX_MATCHES, Match, is_slight
from lilith.audit.source_lines import Quote, source_key
from lilith.audit.surroundings import QuoteLocation, nearest_words
from lilith.core.records import Citation, Fault
from lilith.core.urls import is_web


def cite(
    quote: Quote, number: int, evidence: Evidence, support: Callable[[QuoteLocation], int]
) -> tuple[Citation, QuoteLocation | None]:
    """Check one quote against its source. Return its citation, and its location if it is found.

    A quote that stands in several places is taken where its `support` is greatest.
    """

    def failed(fault: Fault, why: str) -> tuple[Citation, None]:
        return Citation(quote.source, quote.quote, False, "", number, fault=fault, why=why), None

    readings = evidence.named(quote.source)
    if not readings and matching_names(quote.source, [reading.name for reading in evidence.own]):
        return failed("unread", "Lilith wrote that file, so it is no source. Cite the original.")
    if not readings:
        return failed("unread", f"This run read no such source.{_elsewhere(quote, evidence)}")
    if not quote.quote:
        return failed("missing", "It comes with no quote.")
    locations = []
    for reading in readings:
        for match in reading.text.find(quote.quote):
            locations.append(QuoteLocation(reading, match, number))
    if not locations:
        return failed("missing", _missing(quote, readings[0], evidence))
    first = locations[0].match
    locations = [location for location in locations if location.match.is_fair]
    if not locations:
        return failed("scattered", unfair_ellipsis(first))
    if is_slight(quote.quote, locations[0].match):
        return failed("slight", "The quote is too slight to show anything.")
    location = locations[0]
    if len(locations) > 1:
        location = max(locations[:MAX_MATCHES], key=support)
    return _verified(quote, location), location


def unfair_ellipsis(match: Match) -> str:
    """Return what is wrong with a match that is not fair."""
    if match.scattered:
        return "Its ellipsis joins words that stand far apart."
    return f'Its ellipsis leaves out a negation, "{match.dropped_negation}". Quote that too.'


def _verified(quote: Quote, location: QuoteLocation) -> Citation:
    """Return the citation of a quote that was found, with its passage, place and link."""
    name = location.reading.name
    place = place_of(location.match, name)
    member = link = read_on = ""
    if is_web(name):
        link = link_to(name, location.match, place)
        read_on = location.reading.day
    elif source_key(name) != source_key(quote.source):
        member = name
    return Citation(
        quote.source,
        quote.quote,
        verified=True,
        passage=location.around.passage(),
        number=location.number,
        page=place.page,
        place=", ".join(filter(None, [member, place.words])),
        link=link,
        read_on=read_on,
    )


def _missing(quote: Quote, reading: Reading, evidence: Evidence) -> str:
    """Explain that a quote is not in its source, naming where it is or what comes nearest."""
    why = "These words do not stand in the source."
    if elsewhere := _elsewhere(quote, evidence):
        return why + elsewhere
    nearest = nearest_words(quote.quote, reading.text.text)
    return f'{why} Nearest is: "{nearest}"' if nearest else why


def _elsewhere(quote: Quote, evidence: Evidence) -> str:
    """Return a sentence that names another source that holds the quote, or ""."""
    for reading in evidence.readings:
        matches = reading.text.find(quote.quote)
        if matches and matches[0].is_fair and not is_slight(quote.quote, matches[0]):
            return f" The quote stands in {reading.name}."
    return ""
