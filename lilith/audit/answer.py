"""The audit of one answer, from its quotes to its findings."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from urllib.parse import unquote

from lilith.audit.citations import Site, Surroundings, cite, nearest_words, unfair_ellipsis
from lilith.audit.evidence import Evidence, only_in_own
from lilith.audit.quotes import Searchable, negation_in
from lilith.audit.source_lines import Quote, source_key
from lilith.audit.statements import (
    MARKER,
    Statement,
    read_statements,
    without_code,
)
from lilith.audit.text import UNSPACED, Span, blanked
from lilith.audit.tracing import Tracer, settings_of
from lilith.core.records import Citation, Finding
from lilith.core.urls import LINK_TARGET, URL, is_web, linked_path

# MERGED quotations: Words that the body of an answer puts in quotation marks.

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


def audit_quotations(
    answer: str,
    statements: Sequence[Statement],
    sites: Mapping[int, Sequence[Site]],
    evidence: Evidence,
) -> Iterator[Finding]:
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
        if len(_WORD.findall(prose[start:end])) < (2 if ascribed and numbers else MIN_WORDS):
            continue
        text = answer[start:end]
        words = re.sub(r"\[(\w)\]", r"\1", _INSERTION.sub(_as_ellipsis, blanked(MARKER, text)))
        cited = [site for number in numbers or sites for site in sites.get(number, ())]
        if found := _found(text, words, start, cited, evidence):
            yield found
        elif not question.find(words) and not _MENTIONED.search(before):
            # A block that is credited to nobody may be the writer's own remark.
            claimed = (sites and not is_block) or (ascribed and evidence.readings)
            why = _missing(words, cited, evidence)
            yield Finding(
                "quotation", text, "failed" if numbers or claimed else "untraced", why, start
            )


def _credited(above: Sequence[Statement], below: Sequence[Statement]) -> list[int]:
    """The markers of a block quote's "She wrote [1]:" above it, or "— Dale [1]" below it."""
    credits = [line for line in above if line.text.rstrip().endswith(":")]
    credits += [line for line in below if line.text.lstrip("> ").startswith(("—", "–"))]
    return [number for line in credits for number in line.numbers]


def _as_ellipsis(insertion: re.Match[str]) -> str:
    """Return what to seek for a writer's insertion. An inserted "[not]" must be in the source."""
    return insertion[0] if negation_in(insertion[0]) else "…"


def _missing(words: str, cited: Sequence[Site], evidence: Evidence) -> str:
    if briefing := evidence.own_with(words):
        return only_in_own(briefing)
    matches = (match for reading in evidence.readings for match in reading.text.find(words))
    if close := next((match for match in matches if not match.scattered), None):
        return unfair_ellipsis(close)
    why = "It stands in nothing that the run read."
    nearest = nearest_words(words, cited[0].match.text) if cited else ""
    return f'{why} Nearest is: "{nearest}"' if nearest else why


def _trimmed(prose: str, span: Span) -> Span:
    """Without the markers and the punctuation that a writer puts inside the marks."""
    text = blanked(MARKER, prose[span[0] : span[1]])
    return span[0] + len(text) - len(text.lstrip(" *_")), span[0] + len(text.rstrip(" ,.;:*_"))


def _found(
    text: str, words: str, start: int, cited: Sequence[Site], evidence: Evidence
) -> Finding | None:
    numbers = {site.reading: site.number for site in reversed(cited)}
    for reading in dict.fromkeys([*reversed(numbers), *evidence.readings]):
        matches = reading.text.find(words)
        if matches and matches[0].is_fair:
            why, passage = f"It stands in {reading.name}.", Surroundings(matches[0]).passage()
            return Finding("quotation", text, "ok", why, start, numbers.get(reading), passage)
    return None


# MERGED links: Whether the run met the addresses that an answer gives.

MAX_COMPARED = 200
RESPELT = "The run did not meet this address word for word, so it is not a live link."

# The addresses of one paper differ, and a listing may give its identifier alone.
_PAPER = re.compile(r"^(?:dx\.)?doi\.org/(10\..+)|^arxiv\.org/(?:abs|pdf|html)/(\d{4}\.\d{4,5})")
_VIDEO_TIME = re.compile(r"[?&]t=\d+s$")  # which `link_to` adds
_FILE = re.compile(r"[^:#?]+\.\w{1,5}")


def audit_links(answer: str, evidence: Evidence) -> Iterator[Finding]:
    prose, met = without_code(answer), _Met(evidence)
    for found in URL.finditer(prose):
        url = _links_trimmed(found[0])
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


def withhold_unmet_links(
    citations: Sequence[Citation], findings: Sequence[Finding], has_met: Callable[[str], bool]
) -> tuple[tuple[Citation, ...], tuple[Finding, ...]]:
    """Take the tick and the link from each address that the run did not meet word for word.

    Another spelling of a known page is no mistake, so it fails nothing. But it could carry private
    text to the site, and a reader's click would send it.
    """

    def of_citation(citation: Citation) -> Citation:
        page = citation.link.partition("#")[0]
        if citation.link and not (has_met(page) or has_met(_VIDEO_TIME.sub("", page))):
            return replace(citation, link="")
        return citation

    def of_finding(finding: Finding) -> Finding:
        if (finding.kind, finding.verdict) == ("link", "ok") and not has_met(finding.text):
            return replace(finding, verdict="untraced", why=RESPELT)
        return finding

    return tuple(map(of_citation, citations)), tuple(map(of_finding, findings))


def _links_trimmed(url: str) -> str:
    return url.rstrip(".,;:!?*_'’»")


class _Met:
    """The addresses that were read, or that stand in what was read or asked."""

    def __init__(self, evidence: Evidence) -> None:
        names = [reading.name for reading in evidence.readings if is_web(reading.name)]
        names += evidence.visited
        self._names = {source_key(name): name for name in names}
        self._texts = [evidence.question, *names, *(each.text.raw for each in evidence.readings)]

    @cached_property
    def _mentioned(self) -> dict[str, str]:
        urls = {_links_trimmed(url) for text in self._texts for url in URL.findall(text)}
        return {source_key(url): url for url in sorted(urls)} | self._names

    def has(self, url: str) -> bool:
        key = source_key(url)
        if key in self._names or key in self._mentioned:
            return True
        if "/" not in key and any(other.startswith(f"{key}/") for other in self._mentioned):
            return True  # the front page of a site that was met
        paper = _PAPER.match(unquote(key))
        bare = re.escape(paper[1] or paper[2]) + r"(?!\d)" if paper else None
        pattern = re.compile(bare or rf"(?<![\w./-]){re.escape(key)}(?![\w/-]|\.\w)", re.I)
        return any(pattern.search(text) for text in self._texts)

    def like(self, url: str) -> list[str]:
        key = source_key(url)
        host = key.partition("/")[0]
        same_site = [other for other in self._mentioned if other.partition("/")[0] == host]
        return [self._mentioned[k] for k in get_close_matches(key, same_site[:MAX_COMPARED], 1)]


# MERGED answer: The audit of one answer, from its quotes to its findings.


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
    citations: tuple[Citation, ...] = ()
    findings: tuple[Finding, ...] = ()
    claims: tuple[Claim, ...] = ()


def audit(answer: str, quotes: Sequence[Quote], evidence: Evidence) -> Audit:
    """`answer` is the reply without the source lines, which gave the `quotes`."""
    numbers = [quote.number or place for place, quote in enumerate(quotes, 1)]
    statements = read_statements(answer, numbers)
    settings = settings_of(statements)
    citations: list[Citation] = []
    sites: dict[int, list[Site]] = defaultdict(list)
    for quote, number in zip(quotes, numbers, strict=True):
        resting = [pair for pair in settings if number in (pair[0].numbers or pair[0].lent)]
        citation, site = cite(quote, number, evidence, resting)
        citations.append(citation)
        sites[number] += [site] if site else []
    quotations = list(audit_quotations(answer, statements, sites, evidence))
    figures = Tracer(settings, sites, evidence).findings()
    findings = [
        *quotations,
        *(_within(figure, quotations) for figure in figures),
        *audit_links(answer, evidence),
        *_markers(answer, statements, numbers),
    ]
    findings.sort(key=lambda finding: finding.start or 0)
    return Audit(tuple(citations), tuple(findings), tuple(_claims(statements, sites)))


def _within(figure: Finding, quotations: Sequence[Finding]) -> Finding:
    """A figure inside a true quotation stands where that does."""
    for quotation in quotations if figure.verdict != "ok" else ():
        offset = (figure.start or 0) - (quotation.start or 0)
        if quotation.verdict == "ok" and 0 <= offset < len(quotation.text):
            return replace(quotation, kind="figure", text=figure.text, start=figure.start)
    return figure


def _markers(
    answer: str, statements: Sequence[Statement], known: Collection[int]
) -> Iterator[Finding]:
    for marker in (marker for statement in statements for marker in statement.markers):
        if missing := [f"[{number}]" for number in marker.numbers if number not in known]:
            why = f"No source is listed as {', '.join(missing)}."
            yield Finding("marker", answer[marker.start : marker.end], "failed", why, marker.start)


def _claims(statements: Sequence[Statement], sites: dict[int, list[Site]]) -> Iterator[Claim]:
    for before, statement in zip([None, *statements], statements, strict=False):
        if own := [site for number in statement.numbers for site in sites.get(number, ())]:
            context = statement.above[0] if statement.above else before
            passages = (f"From {site.reading.name}:\n{site.wide_passage()}" for site in own)
            yield Claim(
                statement.written,
                statement.start,
                context.written if context else "",
                own[0].number,
                "\n\n".join(passages),
            )
