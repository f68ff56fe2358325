"""Checking each cited quote against its source."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from lilith.audit.evidence import Evidence, Reading, Sighting, matching_names
from lilith.audit.quote_places import link_to, place_of
from lilith.audit.quotes import MAX_MATCHES, Match, Searchable, is_slight
from lilith.audit.source_lines import Quote, source_key
from lilith.audit.surroundings import QuoteLocation, nearest_words
from lilith.audit.text import tokens
from lilith.core.records import Citation, Fault
from lilith.core.urls import is_web

COPIED_SHARE = 0.6  # of a quote's words, in order, which make it an altered copy of a passage
MIN_COPIED_WORDS = 3
SEEN = "A model saw this in a picture, so it cannot be checked against the source's own words."


def cite(
    quote: Quote, number: int, evidence: Evidence, support: Callable[[QuoteLocation], int]
) -> tuple[Citation, QuoteLocation | None]:
    """Check one quote against its source. Return its citation, and its location if it is found.

    A quote that stands in several places is taken on the page that its source line names, and
    among those where its `support` is greatest.
    """

    def failed(fault: Fault, why: str) -> tuple[Citation, None]:
        return Citation(quote.source, quote.quote, False, "", number, fault=fault, why=why), None

    readings = evidence.named(quote.source)
    if not readings and matching_names(quote.source, [reading.name for reading in evidence.own]):
        return failed("unread", "Lilith wrote that file, so it is no source. Cite the original.")
    locations = []
    for reading in readings:
        for match in reading.text.find(quote.quote):
            locations.append(QuoteLocation(reading, match, number, readings))
    if not locations:
        return failed(*_why_not_found(quote, readings, evidence))
    first = locations[0].match
    locations = [location for location in locations if location.match.is_fair]
    if not locations:
        return failed("scattered", unfair_ellipsis(first))
    if is_slight(quote.quote, locations[0].match):
        return failed("slight", "The quote is too slight to show anything.")
    if quote.page:
        locations = _on_page(quote, locations) or locations
    location = locations[0]
    if len(locations) > 1:
        location = max(_one_for_each_table(locations[:MAX_MATCHES]), key=support)
    return _verified(quote, location), location


def _one_for_each_table(locations: Sequence[QuoteLocation]) -> list[QuoteLocation]:
    """Leave out a table's later copies of a row, which support the same figures as its first."""
    distinct: dict[object, QuoteLocation] = {}
    for location in locations:
        table = location.reading.text.structure.table_at(location.match.start)
        distinct.setdefault(table or location, location)
    return list(distinct.values())


def unfair_ellipsis(match: Match) -> str:
    """Return why a quote's ellipsis misleads: it joins distant words or drops a negation."""
    if match.scattered:
        return "Its ellipsis joins words that stand far apart."
    return f'Its ellipsis leaves out a negation, "{match.dropped_negation}". Quote that too.'


def _on_page(quote: Quote, locations: Sequence[QuoteLocation]) -> list[QuoteLocation]:
    """Return the quote's locations on the page that its source line names.

    The page is the file's own count or, failing that, the number that is printed on it.
    """
    counted = []
    printed = []
    for location in locations:
        page = location.reading.text.structure.page_span_at(location.match.start)
        if page and page.number == quote.page:
            counted.append(location)
        elif page and page.printed == str(quote.page):
            printed.append(location)
    if counted or printed or len(locations) < MAX_MATCHES:
        return counted or printed
    return _search_page(quote, locations[0])


def _search_page(quote: Quote, first: QuoteLocation) -> list[QuoteLocation]:
    """Return the locations on the named page, for a quote whose first matches all lie before it."""
    whole = first.reading.text
    locations = []
    for page in whole.structure.pages:
        if page.number != quote.page:
            continue
        for match in Searchable(whole.text[page.start : page.end]).find(quote.quote):
            is_same_text = whole.text.startswith(match.text, page.start)
            if match.is_fair and is_same_text:
                spans = tuple((start + page.start, end + page.start) for start, end in match.spans)
                placed = replace(match, text=whole.text, spans=spans)
                locations.append(QuoteLocation(first.reading, placed, first.number, first.others))
    return locations


def _why_not_found(
    quote: Quote, readings: Sequence[Reading], evidence: Evidence
) -> tuple[Fault, str]:
    """Return the fault of a quote that stands in no text of its source, and that in words."""
    names = matching_names(quote.source, [sighting.name for sighting in evidence.sightings])
    sightings = [sighting for sighting in evidence.sightings if sighting.name in names]
    is_seen = any(_may_show(sighting, quote) for sighting in sightings)
    if is_seen and not any(_is_altered_copy(quote, reading) for reading in readings):
        return "seen", SEEN
    if matching_names(quote.source, evidence.changed):
        if not readings:
            return "changed", "The file has changed or gone since it was read. Read it again."
        why = "The file has changed since it was read, and these words do not stand in it now."
        return "changed", why + _nearest(quote, readings[0].text.text)
    if not readings and not sightings:
        return "unread", f"This run read no such source.{_elsewhere(quote, evidence)}"
    if not quote.quote:
        return "missing", "It comes with no quote."
    if readings:
        hint = _elsewhere(quote, evidence) or _nearest(quote, readings[0].text.text)
        return "missing", f"These words do not stand in the source.{hint}"
    hint = _nearest(quote, sightings[0].said)
    return "missing", f"No model saw these words in that source.{hint}"


def _may_show(sighting: Sighting, quote: Quote) -> bool:
    """Return whether a quote may be what was seen in a picture.

    A vision model must have said it, and not merely have repeated it from the question.
    """
    if sighting.said:
        is_said = any(match.is_fair for match in Searchable(sighting.said).find(quote.quote))
        return is_said and not Searchable(sighting.asked).find(quote.quote)
    if quote.page and sighting.pages:
        return quote.page in sighting.pages
    return True


def _is_altered_copy(quote: Quote, reading: Reading) -> bool:
    """Return whether a quote is mostly a passage of the text, and so must match that text.

    Text from OCR or speech does not count, since the model may have read the picture better.
    """
    nearest = nearest_words(quote.quote, reading.text.text)
    places = reading.text.find(nearest)
    if reading.is_speech or any(reading.text.structure.recognised_by(at.start) for at in places):
        return False
    words = tokens(quote.quote)
    blocks = SequenceMatcher(None, words, tokens(nearest), autojunk=False).get_matching_blocks()
    copied = sum(block.size for block in blocks)
    return copied >= max(MIN_COPIED_WORDS, COPIED_SHARE * len(words))


def _verified(quote: Quote, location: QuoteLocation) -> Citation:
    """Return the citation of a quote that was found, with its passage, place and link."""
    name = location.reading.name
    place = place_of(location.match, name)
    recognised_by = location.reading.text.structure.recognised_by(location.match.start)
    if location.reading.is_speech:
        recognised_by = "speech"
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
        passage=location.passage(),
        number=location.number,
        page=place.page,
        place=", ".join(filter(None, [member, place.words])),
        link=link,
        read_on=read_on,
        recognised_by=recognised_by,
    )


def _nearest(quote: Quote, text: str) -> str:
    """Return a sentence that gives the words of a text that come nearest to a quote, or ""."""
    nearest = nearest_words(quote.quote, text)
    return f' Nearest is: "{nearest}"' if nearest else ""


def _elsewhere(quote: Quote, evidence: Evidence) -> str:
    """Return a sentence that names another source that holds the quote, or ""."""
    for reading in evidence.readings:
        matches = reading.text.find(quote.quote)
        if matches and matches[0].is_fair and not is_slight(quote.quote, matches[0]):
            return f" The quote stands in {reading.name}."
    for sighting in evidence.sightings:
        if sighting.said and _may_show(sighting, quote):
            return f" A vision model said it of {sighting.name}."
    return ""
