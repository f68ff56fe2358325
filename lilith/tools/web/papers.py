"""The tools that search for papers and look them up, at arXiv and at Crossref."""

import html
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import accumulate
from typing import Any, Literal
from urllib.parse import quote, unquote

from lilith.core.errors import ServiceError, ToolError
from lilith.core.files import Blob
from lilith.core.tool import Output, Source, tool
from lilith.documents.document import UnreadableError
from lilith.tools.dates import Period, period
from lilith.tools.http.cache import cached
from lilith.tools.http.client import Service, request
from lilith.tools.services import Ctx
from lilith.tools.web.crossref import fetch_works, filter_text, find_journal, get_message, read_issn

ARXIV_API = "https://export.arxiv.org/api/query"
# Its edge answers 406 both when it limits the rate and when a request has no Accept header.
ARXIV = Service("arXiv", interval=3, concurrency=1, pause=3, throttles=(429, 406))
MAX_TERMS = 30
ARXIV_ORDERS = {
    "relevance": {"sortBy": "relevance", "sortOrder": "descending"},
    "newest": {"sortBy": "submittedDate", "sortOrder": "descending"},
    "oldest": {"sortBy": "submittedDate", "sortOrder": "ascending"},
}
_ID = re.compile(
    r"(?:(?:https?://)?(?:\w+\.)?arxiv\.org/(?:abs|pdf|html)/|arxiv:|"
    r"(?:https?://doi\.org/)?10\.48550/arxiv\.)?"
    r"(\d{4}\.\d{4,5}(?:v\d+)?|[a-z-]+(?:\.[a-z]{2})?/\d{7}(?:v\d+)?)(?:\.pdf)?/?(?:[?#].*)?",
    re.IGNORECASE,
)
_CATEGORY = re.compile(r"([a-z-]+)(?:\.([a-z-]+|\*))?")
_FIELD = re.compile(r"\b(?:ti|au|abs|all|cat):")
# arXiv does not index these, so no paper would match one.
_STOP_WORDS = re.compile(
    "a|an|and|andnot|are|as|at|be|but|by|for|if|in|into|is|it|no|not|of|on|or|such|that|the|"
    "their|then|there|these|they|this|to|was|will|with",
    re.IGNORECASE,
)

EXACT = "The total is exact, and includes editorials and news."
RESEARCH_ALONE = "For a Nature journal's research alone, call count_journal_articles."
CROSSREF_ORDERS = {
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

PAGE_SIZE = 10
MAX_OFFSET = 9_990  # neither service pages further
FRAME_CHARS = 300  # for a heading and a footer
BRIEF_AUTHORS = 8
BRIEF_ABSTRACT_CHARS = 400


@tool(read_only=True)
async def arxiv_search(
    ctx: Ctx,
    query: str = "",
    author: str = "",
    category: str = "",
    since: str = "",
    until: str = "",
    sort: Literal["relevance", "newest", "oldest"] = "relevance",
    offset: int = 0,
) -> Output:
    """Search arXiv, or look up ids. category is like cs.AI; dates are YYYY[-MM[-DD]]."""
    if ids := _arxiv_ids(query):
        return await _look_up_arxiv(ctx, ids)
    _require_offset(offset)
    terms = _terms(query)
    limits = _limits(author, category)
    if not (terms or limits or since or until):
        raise ToolError("Give a query, an author, a category or dates.")
    limits += _submitted(period(since, until, ctx.services.as_of))
    params = {"start": offset, "max_results": PAGE_SIZE, **ARXIV_ORDERS[sort]}
    search = " AND ".join(terms + limits)
    note = ""
    total, entries = await _feed(ctx, {"search_query": search, **params})
    if not total and len(terms) > 1:
        search = " AND ".join([f"({' OR '.join(terms)})", *limits])
        note = "No paper has all of the words, so any of them was accepted. "
        total, entries = await _feed(ctx, {"search_query": search, **params})
    papers = [_arxiv_paper(entry, ctx.services.as_of, full=False) for entry in entries]
    heading = f"{note}arXiv, by {sort}: {search}"
    return _results_page(heading, papers, total, offset, ctx.services.page_chars)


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
        return await _look_up_doi(ctx, doi.rstrip(".,;"))
    _require_offset(offset)
    if not (query.strip() or author.strip() or journal.strip() or filters):
        raise ToolError("Give a query, an author, a journal or filters.")
    named = {name.strip().lower().replace("_", "-"): v for name, v in (filters or {}).items()}
    # A second filter of these names would widen the range, past the run's date.
    since = str(named.pop("from-pub-date", since))
    until = str(named.pop("until-pub-date", until))
    issns = await _issns(ctx, journal, counting=not (query.strip() or author.strip()))
    pairs = _pairs(named) + [("issn", issn) for issn in issns]
    limits = filter_text(pairs, period(since, until, ctx.services.as_of))
    words = {
        "query.bibliographic": query.strip(),
        "query.author": author.strip(),
        "query.container-title": "" if issns else journal.strip(),
    }
    page = {"rows": PAGE_SIZE, "offset": offset, **CROSSREF_ORDERS[sort]}
    total, works = await fetch_works(ctx, {**words, "filter": limits, **page})
    heading = f"Crossref, by {sort}."
    if limits:
        heading = f"Crossref, by {sort}, with the filter {limits}."
    if any(words.values()):
        heading += " Words and names match loosely, so the total is no count of anything."
    elif issns:
        heading += f" {EXACT}"
        if "count_journal_articles" in ctx.log.effects:
            heading += f" {RESEARCH_ALONE}"
    papers = [_crossref_paper(work, full=False) for work in works]
    return _results_page(heading, papers, total, offset, ctx.services.page_chars)


def _arxiv_ids(query: str) -> list[str]:
    """Return the arXiv ids in a query, or [] if it holds anything else."""
    words = re.sub(r"(?i)\barxiv(?::\s*|\s+)|[,;]", " ", query).split()
    ids = []
    for word in words:
        match = _ID.fullmatch(word)
        if not match:
            return []
        ids.append(match[1])
    return ids


def _phrase(field: str, text: str) -> str:
    """Return an arXiv search term for a field. It keeps only words: the syntax has no escapes."""
    words = " ".join(re.findall(r"\w+(?:['.-]\w+)*", text))
    return f'{field}:"{words}"' if words else ""


def _terms(query: str) -> list[str]:
    """Return an arXiv search term for each word or quoted phrase, without stop words."""
    parts = re.findall(r'["“][^"“”]+["”]|\w+(?:[\'.-]\w+)*', _FIELD.sub(" ", query))
    terms = dict.fromkeys(_phrase("all", part) for part in parts if not _STOP_WORDS.fullmatch(part))
    if len(terms) > MAX_TERMS:
        raise ToolError(f"The query has over {MAX_TERMS} words. Keep the telling ones.")
    return list(filter(None, terms))


def _limits(author: str, category: str) -> list[str]:
    """Return the arXiv search terms for authors and categories."""
    names = (_phrase("au", name) for name in re.split(r"[,;&]|\band\b", author))
    categories = [_category(name) for name in re.findall(r"[^\s,;]+", category)]
    limits = list(filter(None, names))
    if categories:
        limits.append(f"({' OR '.join(categories)})")
    return limits


def _category(name: str) -> str:
    """Return the arXiv search term for a category or a whole archive, or raise ToolError."""
    found = _CATEGORY.fullmatch(name.lower())
    if not found:
        raise ToolError(f"{name!r} is no arXiv category. They look like cs.AI, hep-th or math.")
    archive, subject = found.groups("*")
    if subject == "*":
        return f"cat:{archive} OR cat:{archive}.*"
    return f"cat:{archive}.{subject.upper() if len(subject) == 2 else subject}"


def _submitted(days: Period) -> list[str]:
    """Return the arXiv search term for a period, or [] if it is open at both ends."""
    if not (days.start or days.end):
        return []
    first = days.start or date(1900, 1, 1)
    last = days.end or date(2100, 1, 1)
    return [f"submittedDate:[{first:%Y%m%d}0000 TO {last:%Y%m%d}2359]"]


async def _look_up_arxiv(ctx: Ctx, ids: list[str]) -> Output:
    """Return the full arXiv records of some ids, without those published after the run's date."""
    if len(ids) > PAGE_SIZE:
        raise ToolError(f"Give at most {PAGE_SIZE} ids at once.")
    _, entries = await _feed(ctx, {"id_list": ",".join(ids), "max_results": len(ids)})
    as_of = ctx.services.as_of
    papers = []
    for entry in entries:
        if not as_of or _child_text(entry, "published")[:10] <= str(as_of):
            papers.append(_arxiv_paper(entry, as_of, full=True))
    when = f" as of {as_of}" if as_of else ""
    if not papers:
        raise ToolError(f"arXiv has no paper {', '.join(ids)}{when}.")
    return _papers_output(f"arXiv has {len(papers)} of the {len(ids)} asked for{when}.", papers)


@dataclass(frozen=True)
class _Feed:
    """An Atom feed from arXiv, as the web cache stores it."""

    xml: Blob

    def parse(self) -> tuple[int, list[Any]]:
        """Return the number of results, and this page's entries."""
        from lilith.documents import zip_package

        feed = zip_package.parse(self.xml)
        entries = [entry for entry in feed.findall("{*}entry") if _child_text(entry, "title")]
        return int(_child_text(feed, "totalResults")), entries


async def _feed(ctx: Ctx, params: dict[str, Any]) -> tuple[int, list[Any]]:
    return (
        await cached(ctx, ("arxiv", params), _Feed, partial(_request_feed, ctx, params))
    ).parse()


async def _request_feed(ctx: Ctx, params: dict[str, Any]) -> _Feed:
    """Request a feed from arXiv, trying once more if it comes empty by mistake."""
    for _ in range(2):  # now and then a page that should have entries comes empty
        response = await request(ctx, ARXIV, "GET", ARXIV_API, params=params)
        feed = _Feed(response.content)
        try:
            total, entries = feed.parse()
        except (UnreadableError, ValueError) as error:
            raise ServiceError(f"arXiv sent no feed (HTTP {response.status_code}).") from error
        if entries and "/api/errors" in _child_text(entries[0], "id"):
            raise ToolError(f"arXiv refused the search: {_child_text(entries[0], 'summary')}.")
        if entries or total <= params.get("start", total):
            return feed
    raise ServiceError(f"arXiv reports {total:,} results but sent none. Try again later.")


def _child_text(element: Any, name: str) -> str:
    return " ".join(element.findtext("{*}" + name, "").split())


def _arxiv_paper(entry: Any, as_of: date | None, *, full: bool) -> Source:
    """Return an arXiv entry as a source, in full or in brief."""
    url = _child_text(entry, "id").replace("http://", "https://")
    submitted = _child_text(entry, "published")[:10]
    revised = _child_text(entry, "updated")[:10]
    if as_of and revised > str(as_of):
        revised += f", after {as_of}: this version is too late, so look up an earlier one (v1)"
    categories = entry.findall("{*}primary_category") + entry.findall("{*}category")
    authors = [_child_text(author, "name") for author in entry.findall("{*}author")]
    facts = {
        "Authors": _author_list(authors, full=full),
        "Submitted": submitted,
        "Revised": "" if revised == submitted else revised,
        "Categories": ", ".join(dict.fromkeys(each.get("term", "") for each in categories)),
        "Comment": _child_text(entry, "comment"),
        "Journal": _child_text(entry, "journal_ref"),
        "DOI": _child_text(entry, "doi"),
        "PDF": url.replace("/abs/", "/pdf/"),
        "Abstract": _abstract(_child_text(entry, "summary"), full=full),
    }
    return _paper_source(url, _child_text(entry, "title"), facts)


async def _issns(ctx: Ctx, journal: str, *, counting: bool) -> Sequence[str]:
    """Return a journal's ISSNs, or [] if its title is to be matched loosely.

    A title is looked up only for a count, which must be exact.
    """
    if issn := read_issn(journal):
        return [issn]
    if counting and journal.strip():
        with suppress(ToolError):
            return (await find_journal(ctx, journal)).issns
    return []


def _pairs(filters: dict[str, Any]) -> list[tuple[str, str]]:
    """Return filters as Crossref's pairs of name and value, one for each item of a list."""
    pairs = []
    for name, given in filters.items():
        values = given if isinstance(given, list) else [given]
        for value in values:
            text = str(value).lower() if isinstance(value, bool) else str(value).strip()
            pairs.append((name, text))
    return pairs


async def _look_up_doi(ctx: Ctx, doi: str) -> Output:
    """Return a DOI's full Crossref record with its references, or raise ToolError."""
    work = await get_message(ctx, f"/works/{quote(doi, safe='')}", {})
    if "DOI" not in work:
        raise ToolError(
            f"Crossref has no DOI {doi}. Another agency may: try fetch_url on https://doi.org/{doi}"
        )
    heading = ""
    if as_of := ctx.services.as_of:
        if _date(work.get("issued")) > str(as_of):
            raise ToolError(f"{doi} was published after {as_of}, the date of this run.")
        heading = "[Not dated: this is today's record, with today's citations and corrections.]"
    paper = _crossref_paper(work, full=True)
    lines = [paper.text or ""]
    for number, reference in enumerate(work.get("reference") or [], 1):
        lines.append(f"{number}. {_reference(reference)}")
    return _papers_output(heading, [Source(paper.name, "\n".join(lines))])


def _crossref_paper(work: Work, *, full: bool) -> Source:
    """Return a Crossref work as a source, in full or in brief."""
    place = [f"{part} {work[part]}" for part in ("volume", "issue", "page") if work.get(part)]
    facts = {
        "Authors": _author_list(_names(work.get("author")), full=full),
        "In": ", ".join(filter(None, [_joined_field(work, "container-title"), *place])),
        "Published": _date(work.get("issued")) or "no date given",
        "Type": work.get("type", ""),
        "Citations today": str(work.get("is-referenced-by-count", "")),
        "Updated by": "; ".join(
            f"{update.get('label', '')} {_date(update.get('updated'))} {update.get('DOI', '')}"
            for update in work.get("updated-by") or []
        ),
        "Abstract": _abstract(_plain(work.get("abstract") or ""), full=full),
    }
    title = ": ".join(filter(None, [_joined_field(work, "title"), _joined_field(work, "subtitle")]))
    url = f"https://doi.org/{quote(work.get('DOI', ''), safe='/():;')}"
    if full:
        facts |= _details(work)
    return _paper_source(url, title or "(no title)", facts)


def _details(work: Work) -> dict[str, str]:
    """Return the facts of a Crossref work that only a full record shows."""
    affiliations = []
    for author in work.get("author") or []:
        for place in author.get("affiliation") or []:
            if place.get("name"):
                affiliations.append(f"{_names([author])[0]}: {_plain(place['name'])}")
    return {
        "Affiliations": "; ".join(affiliations),
        "Editors": "; ".join(_names(work.get("editor"))),
        "Publisher": _plain(work.get("publisher", "")),
        "Online": _date(work.get("published-online")),
        "In print": _date(work.get("published-print")),
        "ISSN": _joined_field(work, "ISSN"),
        "ISBN": _joined_field(work, "ISBN"),
        "Funders": "; ".join(_names(work.get("funder"))),
        "References": str(work.get("references-count") or ""),
    }


def _names(people: list[Work] | None) -> list[str]:
    parts = ("given", "family", "suffix", "name")
    names = []
    for person in people or []:
        names.append(_plain(" ".join(person.get(part) or "" for part in parts)))
    return names


def _reference(reference: Work) -> str:
    parts = ("author", "year", "article-title", "volume-title", "journal-title", "volume")
    stated = reference.get("unstructured") or ", ".join(filter(None, map(reference.get, parts)))
    return _plain(f"{stated} {reference.get('DOI', '')}")


def _date(stated: Work | None) -> str:
    """Return a Crossref date as precisely as it was deposited, or "" for an unknown one."""
    parts = ((stated or {}).get("date-parts") or [[]])[0]
    return "-".join(f"{int(part):02}" for part in parts if part)


def _joined_field(work: Work, name: str) -> str:
    return _plain("; ".join(work.get(name) or []))


def _plain(text: str) -> str:
    """Remove the JATS or HTML markup with which publishers deposit titles and abstracts."""
    text = re.sub(r"<(?:jats:)?sup>", "^", _BLOCK_TAG.sub(" ", text))
    return " ".join(html.unescape(_TAG.sub("", text)).split())


def _require_offset(offset: int) -> None:
    """Raise ToolError if an offset is outside what the services can page to."""
    if not 0 <= offset <= MAX_OFFSET:
        raise ToolError(f"offset must be from 0 to {MAX_OFFSET}. Narrow the search instead.")


def _paper_source(url: str, title: str, facts: dict[str, str]) -> Source:
    """Return a paper's title, URL and non-empty facts as a source, one to a line."""
    lines = [title, url, *(f"{name}: {fact}" for name, fact in facts.items() if fact)]
    return Source(url, "\n".join(" ".join(line.split()) for line in lines))


def _author_list(names: Sequence[str], *, full: bool) -> str:
    """Join authors' names, giving only the first few unless `full` is set."""
    if full or len(names) <= BRIEF_AUTHORS:
        return "; ".join(names)
    return f"{'; '.join(names[:BRIEF_AUTHORS])}; and {len(names) - BRIEF_AUTHORS} more"


def _abstract(text: str, *, full: bool) -> str:
    """Return an abstract, cut at a word unless `full` is set."""
    if full or len(text) <= BRIEF_ABSTRACT_CHARS:
        return text
    return f"{text[:BRIEF_ABSTRACT_CHARS].rsplit(' ', 1)[0]} […]"


def _results_page(
    heading: str, papers: Sequence[Source], total: int, offset: int, room: int
) -> Output:
    """Return the papers that fit in `room` characters, and the offset of the rest."""
    sizes = accumulate(len(paper.text or "") for paper in papers)
    papers = papers[: max(sum(size <= room - FRAME_CHARS for size in sizes), 1)]
    end = offset + len(papers)
    if not papers:
        advice = "The offset is past the last." if total else "Try fewer words or filters."
        return Output(f"{heading}\n{total:,} results. {advice}")
    more = f" Go on with offset={end}." if end < total else ""
    footer = f"[Results {offset + 1} to {end} of {total:,}.{more} Look up an id for all of it.]"
    return _papers_output(heading, papers, footer)


def _papers_output(heading: str, papers: Sequence[Source], footer: str = "") -> Output:
    """Join a heading, papers and a footer into one result, with each paper as a source."""
    blocks = [heading, *(paper.text for paper in papers), footer]
    return Output("\n\n".join(filter(None, blocks)), sources=tuple(papers))
