"""Whether the run met the addresses that an answer gives."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property

from lilith.answers.audit.evidence import Evidence, is_web
from lilith.answers.audit.statements import LINK_TARGET, URL, without_code
from lilith.answers.citations import linked_path, source_key
from lilith.core.evidence import Citation, Finding

MAX_COMPARED = 200
RESPELT = "The run did not meet this address word for word, so it is not a live link."

# The addresses of one paper differ, and a listing may give its identifier alone.
_PAPER = re.compile(r"^(?:dx\.)?doi\.org/(10\..+)|^arxiv\.org/(?:abs|pdf|html)/(\d{4}\.\d{4,5})")
_VIDEO_TIME = re.compile(r"[?&]t=\d+s$")  # which `link_to` adds
_FILE = re.compile(r"[^:#?]+\.\w{1,5}")


def audit_links(answer: str, evidence: Evidence) -> Iterator[Finding]:
    prose, met = without_code(answer), _Met(evidence)
    for found in URL.finditer(prose):
        url = _trimmed(found[0])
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


def _trimmed(url: str) -> str:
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
        urls = {_trimmed(url) for text in self._texts for url in URL.findall(text)}
        return {source_key(url): url for url in sorted(urls)} | self._names

    def has(self, url: str) -> bool:
        key = source_key(url)
        if key in self._names or key in self._mentioned:
            return True
        if "/" not in key and any(other.startswith(f"{key}/") for other in self._mentioned):
            return True  # the front page of a site that was met
        paper = _PAPER.match(key)
        bare = re.escape(paper[1] or paper[2]) + r"(?!\d)" if paper else None
        pattern = re.compile(bare or rf"(?<![\w./-]){re.escape(key)}(?![\w/-]|\.\w)", re.I)
        return any(pattern.search(text) for text in self._texts)

    def like(self, url: str) -> list[str]:
        key = source_key(url)
        host = key.partition("/")[0]
        same_site = [other for other in self._mentioned if other.partition("/")[0] == host]
        return [self._mentioned[k] for k in get_close_matches(key, same_site[:MAX_COMPARED], 1)]
