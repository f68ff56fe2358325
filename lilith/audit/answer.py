"""Auditing one answer: its citations, quotations, figures, links and markers."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, partial
from urllib.parse import unquote

from lilith.audit.citations import cite, unfair_ellipsis
from lilith.audit.evidence import Evidence, only_in_own
from lilith.audit.lookup import Lookup
from lilith.audit.quotes import Searchable, negation_in
from lilith.audit.source_lines import Quote, source_key
from lilith.audit.stated import StatedFigure, stated_figures
from lilith.audit.statements import MARKER, Statement, read_statements, without_code
from lilith.audit.subjects import Subjects
from lilith.audit.surroundings import QuoteLocation, nearest_words
from lilith.audit.text import Span, blanked
from lilith.audit.tracing import Tracer
from lilith.core.records import Citation, Finding
from lilith.core.urls import LINK_TARGET, URL, is_web, linked_path
from lilith.core.words import UNSPACED

MIN_WORDS = 3  # fewer are a term or scare quotes, unless someone is said to have used them

_QUOTED = re.compile(
    r"""(?<![\w=])"(?=\S)([^"\n]{1,2000}+)(?<=\S)"(?![A-Za-z\d])
      | “([^“”\n]{1,2000}+)” | „([^„“”\n]{1,2000}+)[“”]
      | «([^«»\n]{1,2000}+)» | 「([^「」\n]{1,2000}+)」
      | (?<![^\s(])['‘](?=[^\W\d])((?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,2000}+)(?<=\S)['’](?!\w)
      | ^[ ]{0,3}>[ ]?(?![*_]{2}|\[!|[-—–]|.*["“])(\S.*+(?:\n>[ ]?(?![-—–])\S.*+)*+)""",
    re.X | re.M,
)
_ASCRIBED = re.compile(
    r"\b(?:sa(?:id|ys?)|call(?:ed|s)|wr(?:ote|ites)|state[ds]|describe[ds]|reads|told|note[ds]"
    r"|warn(?:ed|s)|put it|according to|in the words|quote[ds])\b",
    re.I,
)
# These introduce the writer's own words: a translation, an example or a search.
_MENTIONED = re.compile(
    r"\b(?:mean(?:s|ing)?|translat\w+|literally|such as|e\.g\.|i\.e\.|example|like|search\w*|query"
    r"|try|(?:could|might|can) \w+|no mention of|whether|question|think of|(?:kind|sort) of"
    r"|in other words|in effect|if you (?:see|get))\b[^\"“.]{0,24}$",
    re.I,
)
_INSERTION = re.compile(r"\b\w++\[\w{1,3}\]|\[[^\[\]]{2,60}\]")  # "make[s]", "[the firm]"
_WORD = re.compile(rf"[{UNSPACED}]{{2}}|[^\s{UNSPACED}]*\w[^\s{UNSPACED}]*")

MAX_COMPARED = 200
MAX_WEIGHED = 8  # figures, by which one of a quote's locations is chosen
RESPELT = "The run did not meet this address word for word, so it is not a live link."

# The addresses of one paper differ, and a listing may give its identifier alone.
_PAPER = re.compile(r"^(?:dx\.)?doi\.org/(10\..+)|^arxiv\.org/(?:abs|pdf|html)/(\d{4}\.\d{4,5})")
_VIDEO_TIME = re.compile(r"[?&]t=\d+s$")  # which a citation's link adds
_FILE = re.compile(r"[^:#?]+\.\w{1,5}")


@dataclass(frozen=True)
class Claim:
    """A sentence or row with a marker, and the passages on which it rests."""

    text: str
    start: int
    context: str  # what the answer says just before it, or its table's head
    citation: int
    passages: str


@dataclass(frozen=True)
class Audit:
    """The result of auditing an answer. Its claims are left for a model to judge."""

    citations: tuple[Citation, ...] = ()
    findings: tuple[Finding, ...] = ()
    claims: tuple[Claim, ...] = ()


def audit(
    answer: str, quotes: Sequence[Quote], evidence: Evidence, working: Sequence[str] = ()
) -> Audit:
    """Check an answer against the evidence, without calling a model.

    `answer` is the reply without its source lines, which gave the `quotes`.
    """
    numbers = [quote.number or place for place, quote in enumerate(quotes, 1)]
    statements = read_statements(answer, numbers)
    groups = list(stated_figures(statements))
    stated = [each for group in groups for each in group]
    subjects = Subjects(evidence, answer)
    citations: list[Citation] = []
    locations: dict[int, list[QuoteLocation]] = defaultdict(list)
    for quote, number in zip(quotes, numbers, strict=True):
        resting = [each for each in stated if number in each.numbers]
        citation, location = cite(quote, number, evidence, partial(_support, resting, subjects))
        citations.append(citation)
        locations.setdefault(number, [])
        if location:
            locations[number].append(location)
    quotations = list(audit_quotations(answer, statements, locations, evidence))
    sums = [line for text in working for line in read_statements(text, ())[:1]]
    seen = [citation.number for citation in citations if citation.fault == "seen"]
    figures = Tracer(groups, sums, locations, seen, evidence, subjects).findings()
    findings = [
        *quotations,
        *(credit_to_quotation(figure, quotations) for figure in figures),
        *_audit_links(answer, evidence),
        *_audit_markers(answer, statements, numbers),
    ]
    findings.sort(key=lambda finding: finding.start or 0)
    return Audit(tuple(citations), tuple(findings), tuple(_claims(statements, locations)))


def _support(stated: Sequence[StatedFigure], subjects: Subjects, location: QuoteLocation) -> int:
    """Return how many of the figures stand beside one of a quote's locations."""
    cited = Lookup([location], subjects)
    found = [cited.find(each, ()) for each in stated[:MAX_WEIGHED]]
    return sum(bool(each and not each.objection) for each in found)


def withhold_unmet_links(
    citations: Sequence[Citation], findings: Sequence[Finding], has_met: Callable[[str], bool]
) -> tuple[tuple[Citation, ...], tuple[Finding, ...]]:
    """Take the tick and the link from each address that the run did not meet word for word.

    Another spelling of a known page is no mistake, so it fails nothing. But it could carry private
    text to the site, and a reader's click would send it.
    """

    def of_citation(citation: Citation) -> Citation:
        page = citation.link.partition("#")[0]
        if not citation.link or has_met(page) or has_met(_VIDEO_TIME.sub("", page)):
            return citation
        return replace(citation, link="")

    def of_finding(finding: Finding) -> Finding:
        if (finding.kind, finding.verdict) == ("link", "ok") and not has_met(finding.text):
            return replace(finding, verdict="untraced", why=RESPELT)
        return finding

    return tuple(map(of_citation, citations)), tuple(map(of_finding, findings))


def audit_quotations(
    answer: str,
    statements: Sequence[Statement],
    locations: Mapping[int, Sequence[QuoteLocation]],
    evidence: Evidence,
) -> Iterator[Finding]:
    """Yield a finding for each stretch that the answer's body puts in quotation marks."""
    prose = blanked(LINK_TARGET, without_code(answer))
    starts = [statement.start for statement in statements]
    question = Searchable(evidence.question)
    for quoted in _QUOTED.finditer(prose):
        start, end = _trimmed(prose, quoted.span(quoted.lastindex or 0))
        first, last = (max(0, bisect_right(starts, at) - 1) for at in (start, quoted.end() - 1))
        numbers = [n for statement in statements[first : last + 1] for n in statement.numbers]
        is_block = quoted[0].lstrip().startswith(">")
        if is_block and not numbers:
            numbers = _credited(
                statements[max(0, first - 1) : first], statements[last + 1 : last + 3]
            )
        before = prose[max(starts[first], quoted.start() - 80) : quoted.start()] if starts else ""
        ascribed = bool(_ASCRIBED.search(before) or _ASCRIBED.search(prose[end : end + 30]))
        fewest_words = 2 if ascribed and numbers else MIN_WORDS
        if len(_WORD.findall(prose[start:end])) < fewest_words:
            continue
        text = answer[start:end]
        words = re.sub(r"\[(\w)\]", r"\1", _INSERTION.sub(_as_ellipsis, blanked(MARKER, text)))
        cited = _locations_of(numbers or locations.keys(), locations)
        if found := _find_quotation(text, words, start, cited, evidence):
            yield found
        elif not question.find(words) and not _MENTIONED.search(before):
            # A block that is credited to nobody may be the writer's own remark.
            claimed = (locations and not is_block) or (ascribed and evidence.readings)
            why = _missing(words, cited, evidence)
            if numbers or claimed:
                yield Finding("quotation", text, "failed", why, start)
            else:
                yield Finding("quotation", text, "untraced", why, start)


def _locations_of(
    numbers: Iterable[int], locations: Mapping[int, Sequence[QuoteLocation]]
) -> list[QuoteLocation]:
    """Return where the quotes of the sources with these numbers stand."""
    return [location for number in numbers for location in locations.get(number, ())]


def _credited(above: Sequence[Statement], below: Sequence[Statement]) -> list[int]:
    """Return the numbers in a block quote's "She wrote [1]:" above, or "— Dale [1]" below."""
    credits = [line for line in above if line.text.rstrip().endswith(":")]
    credits += [line for line in below if line.text.lstrip("> ").startswith(("—", "–"))]
    return [number for line in credits for number in line.numbers]


def _as_ellipsis(insertion: re.Match[str]) -> str:
    """Return what to seek for a writer's insertion. An inserted "[not]" must be in the source."""
    return insertion[0] if negation_in(insertion[0]) else "…"


def _missing(words: str, cited: Sequence[QuoteLocation], evidence: Evidence) -> str:
    """Explain why a quotation was not accepted."""
    if briefing := evidence.own_with(words):
        return only_in_own(briefing)
    for reading in evidence.readings:
        for match in reading.text.find(words):
            if not match.scattered:
                return unfair_ellipsis(match)
    why = "It stands in nothing that the run read."
    nearest = nearest_words(words, cited[0].match.text) if cited else ""
    return f'{why} Nearest is: "{nearest}"' if nearest else why


def _trimmed(prose: str, span: Span) -> Span:
    """Return a quotation's span without the markers and punctuation at its ends."""
    text = blanked(MARKER, prose[span[0] : span[1]])
    return span[0] + len(text) - len(text.lstrip(" *_")), span[0] + len(text.rstrip(" ,.;:*_"))


def _find_quotation(
    text: str, words: str, start: int, cited: Sequence[QuoteLocation], evidence: Evidence
) -> Finding | None:
    """Return an "ok" finding if anything read holds the words, trying cited sources first."""
    numbers = {location.reading: location.number for location in reversed(cited)}
    for reading in dict.fromkeys([*reversed(numbers), *evidence.readings]):
        matches = reading.text.find(words)
        if matches and matches[0].is_fair:
            why = f"It stands in {reading.name}."
            passage = QuoteLocation(reading, matches[0]).passage()
            return Finding("quotation", text, "ok", why, start, numbers.get(reading), passage)
    return None


def _audit_links(answer: str, evidence: Evidence) -> Iterator[Finding]:
    """Yield a finding for each web address in the answer, and each link to a missing file."""
    prose = without_code(answer)
    met = _MetAddresses(evidence)
    for found in URL.finditer(prose):
        url = _trim_url(found[0])
        if met.has(url):
            yield Finding("link", url, "ok", "The run met this address.", found.start())
        else:
            nearest = "".join(f" Nearest is {other}" for other in met.like(url))
            why = f"The run never met this address.{nearest}"
            yield Finding("link", url, "failed", why, found.start())
    files = {source_key(name) for name in (*evidence.files, *(r.name for r in evidence.readings))}
    for found in LINK_TARGET.finditer(prose):
        path = linked_path(found[1].partition("#")[0])
        is_file = _FILE.fullmatch(path) and not URL.match(path)
        if is_file and source_key(path) not in files:
            yield Finding("link", found[1], "failed", "The run has no such file.", found.start(1))


def _trim_url(url: str) -> str:
    """Remove the punctuation of the sentence from the end of an address."""
    return url.rstrip(".,;:!?*_'’»")


class _MetAddresses:
    """The addresses that were read, or that stand in what was read or asked."""

    def __init__(self, evidence: Evidence) -> None:
        names = [reading.name for reading in evidence.readings if is_web(reading.name)]
        names += evidence.visited
        self._names = {source_key(name): name for name in names}
        self._texts = [evidence.question, *names, *(each.text.raw for each in evidence.readings)]

    @cached_property
    def _mentioned(self) -> dict[str, str]:
        urls = {_trim_url(url) for text in self._texts for url in URL.findall(text)}
        return {source_key(url): url for url in sorted(urls)} | self._names

    def has(self, url: str) -> bool:
        """Return whether the run met this page, under any spelling."""
        key = source_key(url)
        if key in self._names or key in self._mentioned:
            return True
        if "/" not in key and any(other.startswith(f"{key}/") for other in self._mentioned):
            return True  # the front page of a site that was met
        paper = _PAPER.match(unquote(key))
        if paper:
            pattern = re.compile(re.escape(paper[1] or paper[2]) + r"(?!\d)", re.I)
        else:
            pattern = re.compile(rf"(?<![\w./-]){re.escape(key)}(?![\w/-]|\.\w)", re.I)
        return any(pattern.search(text) for text in self._texts)

    def like(self, url: str) -> list[str]:
        """Return the most similar address that was met on the same site, if there is one."""
        key = source_key(url)
        host = key.partition("/")[0]
        same_site = [other for other in self._mentioned if other.partition("/")[0] == host]
        return [self._mentioned[k] for k in get_close_matches(key, same_site[:MAX_COMPARED], 1)]


def credit_to_quotation(figure: Finding, quotations: Sequence[Finding]) -> Finding:
    """Accept a figure that was not traced if it is inside a verified quotation."""
    if figure.verdict == "ok":
        return figure
    for quotation in quotations:
        offset = (figure.start or 0) - (quotation.start or 0)
        if quotation.verdict == "ok" and 0 <= offset < len(quotation.text):
            return replace(quotation, kind="figure", text=figure.text, start=figure.start)
    return figure


def _audit_markers(
    answer: str, statements: Sequence[Statement], known: Collection[int]
) -> Iterator[Finding]:
    """Yield a finding for each marker whose source is not listed."""
    for statement in statements:
        for marker in statement.markers:
            missing = [f"[{number}]" for number in marker.numbers if number not in known]
            if missing:
                text = answer[marker.start : marker.end]
                why = f"No source is listed as {', '.join(missing)}."
                yield Finding("marker", text, "failed", why, marker.start)


def _claims(
    statements: Sequence[Statement], locations: dict[int, list[QuoteLocation]]
) -> Iterator[Claim]:
    """Yield each statement that cites a verified quote, with the passages around it."""
    for before, statement in zip([None, *statements], statements, strict=False):
        if own := _locations_of(statement.numbers, locations):
            context = statement.above[0] if statement.above else before
            passages = (
                f"From {location.reading.name}:\n{location.wide_passage}" for location in own
            )
            yield Claim(
                statement.written,
                statement.start,
                context.written if context else "",
                next(number for number in statement.numbers if locations.get(number)),
                "\n\n".join(passages),
            )
