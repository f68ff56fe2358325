"""Searching Crossref."""

import html
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import quote, unquote

from lilith.core.errors import ToolError
from lilith.core.tool import Output, Source, tool
from lilith.tools.dates import period
from lilith.tools.papers import crossref_client as client
from lilith.tools.papers import listing
from lilith.tools.papers.counts import find_journal
from lilith.tools.services import Ctx

EXACT = "The total is exact, and includes editorials and news."
RESEARCH_ALONE = "For a Nature journal's research alone, call count_journal_articles."
ORDERS = {
    "relevance": {},
    "newest": {"sort": "published", "order": "desc"},
    "oldest": {"sort": "published", "order": "asc"},
    "cited": {"sort": "is-referenced-by-count", "order": "desc"},
}
_DOI = re.compile(
    r"(?:(?P<link>(?:https?://)?(?:dx\.|www\.)?doi\.org/)|doi:? ?)?"
    r"(?P<doi>10\.\d{4,9}(?:/|%2F)\S+)",
    re.IGNORECASE,
)
_BLOCK_TAG = re.compile(r"</?(?:jats:)?(?:p|title|sec|br)\b[^<>]*>")
_TAG = re.compile(r"</?[A-Za-z][\w:-]*(?:\s+[\w:-]+=[^<>]*)?\s?/?>")

Work = dict[str, Any]


@tool(read_only=True)
async def crossref_search(
    ctx: Ctx,
    query: str = "",
    author: str = "",
    journal: str = "",
    since: str = "",
    until: str = "",
    filters: dict[str, Any] | None = None,
    sort: Literal["relevance", "newest", "oldest", "cited"] = "relevance",
    offset: int = 0,
) -> Output:
    """Search published papers, or look up a DOI. journal with dates alone gives an exact count."""
    if found := _DOI.fullmatch(query.strip()):
        doi = unquote(found["doi"]) if found["link"] else found["doi"]
        return await _look_up(ctx, doi.rstrip(".,;"))
    listing.require_offset(offset)
    if not (query.strip() or author.strip() or journal.strip() or filters):
        raise ToolError("Give a query, an author, a journal or filters.")
    named = {name.strip().lower().replace("_", "-"): v for name, v in (filters or {}).items()}
    # A second filter of these names would widen the range, past the run's date.
    since, until = str(named.pop("from-pub-date", since)), str(named.pop("until-pub-date", until))
    issns = await _issns(ctx, journal, counting=not (query.strip() or author.strip()))
    pairs = _pairs(named) + [("issn", issn) for issn in issns]
    limits = client.filter_text(pairs, period(since, until, ctx.services.as_of))
    words = {
        "query.bibliographic": query.strip(),
        "query.author": author.strip(),
        "query.container-title": "" if issns else journal.strip(),
    }
    page = {"rows": listing.PAGE_SIZE, "offset": offset, **ORDERS[sort]}
    total, works = await client.works(ctx, {**words, "filter": limits, **page})
    heading = f"Crossref, by {sort}" + (f", with the filter {limits}." if limits else ".")
    if any(words.values()):
        heading += " Words and names match loosely, so the total is no count of anything."
    elif issns:
        heading += f" {EXACT}"
        if "count_journal_articles" in ctx.log.effects:
            heading += f" {RESEARCH_ALONE}"
    papers = [_paper(work, full=False) for work in works]
    return listing.results(heading, papers, total, offset, ctx.services.page_chars)


async def _issns(ctx: Ctx, journal: str, *, counting: bool) -> Sequence[str]:
    """A title matches loosely, so for a count it is looked up. Where that fails, it stays loose."""
    if issn := client.read_issn(journal):
        return [issn]
    if counting and journal.strip():
        with suppress(ToolError):
            return (await find_journal(ctx, journal)).issns
    return []


def _pairs(filters: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        (name, str(value).lower() if isinstance(value, bool) else str(value).strip())
        for name, given in filters.items()
        for value in (given if isinstance(given, list) else [given])
    ]


async def _look_up(ctx: Ctx, doi: str) -> Output:
    work = await client.get(ctx, f"/works/{quote(doi, safe='')}", {})
    if "DOI" not in work:
        raise ToolError(
            f"Crossref has no DOI {doi}. Another agency may: try fetch_url on https://doi.org/{doi}"
        )
    heading = ""
    if as_of := ctx.services.as_of:
        if _date(work.get("issued")) > str(as_of):
            raise ToolError(f"{doi} was published after {as_of}, the date of this run.")
        heading = "[Not dated: this is today's record, with today's citations and corrections.]"
    paper = _paper(work, full=True)
    references = [
        f"{number}. {_reference(reference)}"
        for number, reference in enumerate(work.get("reference") or [], 1)
    ]
    return listing.together(
        heading, [Source(paper.name, "\n".join([paper.text or "", *references]))]
    )


def _paper(work: Work, *, full: bool) -> Source:
    place = [f"{part} {work[part]}" for part in ("volume", "issue", "page") if work.get(part)]
    facts = {
        "Authors": listing.author_list(_names(work.get("author")), full=full),
        "In": ", ".join(filter(None, [_joined(work, "container-title"), *place])),
        "Published": _date(work.get("issued")) or "no date given",
        "Type": work.get("type", ""),
        "Citations today": str(work.get("is-referenced-by-count", "")),
        "Updated by": "; ".join(
            f"{update.get('label', '')} {_date(update.get('updated'))} {update.get('DOI', '')}"
            for update in work.get("updated-by") or []
        ),
        "Abstract": listing.abstract(_plain(work.get("abstract") or ""), full=full),
    }
    title = ": ".join(filter(None, [_joined(work, "title"), _joined(work, "subtitle")]))
    url = f"https://doi.org/{quote(work.get('DOI', ''), safe='/():;')}"
    return listing.paper(url, title or "(no title)", facts | (_details(work) if full else {}))


def _details(work: Work) -> dict[str, str]:
    affiliations = (
        f"{_names([author])[0]}: {_plain(place['name'])}"
        for author in work.get("author") or []
        for place in author.get("affiliation") or []
        if place.get("name")
    )
    return {
        "Affiliations": "; ".join(affiliations),
        "Editors": "; ".join(_names(work.get("editor"))),
        "Publisher": _plain(work.get("publisher", "")),
        "Online": _date(work.get("published-online")),
        "In print": _date(work.get("published-print")),
        "ISSN": _joined(work, "ISSN"),
        "ISBN": _joined(work, "ISBN"),
        "Funders": "; ".join(_names(work.get("funder"))),
        "References": str(work.get("references-count") or ""),
    }


def _names(people: list[Work] | None) -> list[str]:
    parts = ("given", "family", "suffix", "name")
    return [_plain(" ".join(person.get(part) or "" for part in parts)) for person in people or []]


def _reference(reference: Work) -> str:
    parts = ("author", "year", "article-title", "volume-title", "journal-title", "volume")
    stated = reference.get("unstructured") or ", ".join(filter(None, map(reference.get, parts)))
    return _plain(f"{stated} {reference.get('DOI', '')}")


def _date(stated: Work | None) -> str:
    """As precise as it was deposited. An unknown date comes as [[null]]."""
    parts = ((stated or {}).get("date-parts") or [[]])[0]
    return "-".join(f"{int(part):02}" for part in parts if part)


def _joined(work: Work, name: str) -> str:
    return _plain("; ".join(work.get(name) or []))


def _plain(text: str) -> str:
    """Publishers deposit titles and abstracts with JATS or HTML markup."""
    text = re.sub(r"<(?:jats:)?sup>", "^", _BLOCK_TAG.sub(" ", text))
    return " ".join(html.unescape(_TAG.sub("", text)).split())
