"""Searching arXiv."""

import re
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any, Literal

from lilith.core.errors import ServiceError, ToolError
from lilith.core.files import Blob
from lilith.core.tool import Output, Source, tool
from lilith.documents.document import UnreadableError
from lilith.tools.dates import Period, period
from lilith.tools.http.cache import cached
from lilith.tools.http.service import Service, request
from lilith.tools.services import Ctx
from lilith.tools.web import paper_listing

API = "https://export.arxiv.org/api/query"
# Its edge answers 406 both when it limits the rate and when a request has no Accept header.
ARXIV = Service("arXiv", interval=3, concurrency=1, pause=3, throttles=(429, 406))
MAX_TERMS = 30
ORDERS = {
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
    if ids := _ids(query):
        return await _look_up(ctx, ids)
    paper_listing.require_offset(offset)
    terms, limits = _terms(query), _limits(author, category)
    if not (terms or limits or since or until):
        raise ToolError("Give a query, an author, a category or dates.")
    limits += _submitted(period(since, until, ctx.services.as_of))
    params = {"start": offset, "max_results": paper_listing.PAGE_SIZE, **ORDERS[sort]}
    search, note = " AND ".join(terms + limits), ""
    total, entries = await _feed(ctx, {"search_query": search, **params})
    if not total and len(terms) > 1:
        search = " AND ".join([f"({' OR '.join(terms)})", *limits])
        note = "No paper has all of the words, so any of them was accepted. "
        total, entries = await _feed(ctx, {"search_query": search, **params})
    papers = [_paper(entry, ctx.services.as_of, full=False) for entry in entries]
    heading = f"{note}arXiv, by {sort}: {search}"
    return paper_listing.results(heading, papers, total, offset, ctx.services.page_chars)


def _ids(query: str) -> list[str]:
    """Empty unless the query holds nothing but ids."""
    words = re.sub(r"(?i)\barxiv(?::\s*|\s+)|[,;]", " ", query).split()
    found = [match[1] for word in words if (match := _ID.fullmatch(word))]
    return found if len(found) == len(words) else []


def _phrase(field: str, text: str) -> str:
    """arXiv's syntax has no escapes, so only words go between the quotes."""
    words = " ".join(re.findall(r"\w+(?:['.-]\w+)*", text))
    return f'{field}:"{words}"' if words else ""


def _terms(query: str) -> list[str]:
    parts = re.findall(r'["“][^"“”]+["”]|\w+(?:[\'.-]\w+)*', _FIELD.sub(" ", query))
    terms = dict.fromkeys(_phrase("all", part) for part in parts if not _STOP_WORDS.fullmatch(part))
    if len(terms) > MAX_TERMS:
        raise ToolError(f"The query has over {MAX_TERMS} words. Keep the telling ones.")
    return list(filter(None, terms))


def _limits(author: str, category: str) -> list[str]:
    names = (_phrase("au", name) for name in re.split(r"[,;&]|\band\b", author))
    categories = [_category(name) for name in re.findall(r"[^\s,;]+", category)]
    return [*filter(None, names), *([f"({' OR '.join(categories)})"] if categories else [])]


def _category(name: str) -> str:
    if not (found := _CATEGORY.fullmatch(name.lower())):
        raise ToolError(f"{name!r} is no arXiv category. They look like cs.AI, hep-th or math.")
    archive, subject = found.groups("*")
    if subject == "*":
        return f"cat:{archive} OR cat:{archive}.*"
    return f"cat:{archive}.{subject.upper() if len(subject) == 2 else subject}"


def _submitted(days: Period) -> list[str]:
    if not (days.start or days.end):
        return []
    first, last = days.start or date(1900, 1, 1), days.end or date(2100, 1, 1)
    return [f"submittedDate:[{first:%Y%m%d}0000 TO {last:%Y%m%d}2359]"]


async def _look_up(ctx: Ctx, ids: list[str]) -> Output:
    if len(ids) > paper_listing.PAGE_SIZE:
        raise ToolError(f"Give at most {paper_listing.PAGE_SIZE} ids at once.")
    _, entries = await _feed(ctx, {"id_list": ",".join(ids), "max_results": len(ids)})
    as_of = ctx.services.as_of
    papers = [
        _paper(entry, as_of, full=True)
        for entry in entries
        if not as_of or _text(entry, "published")[:10] <= str(as_of)
    ]
    when = f" as of {as_of}" if as_of else ""
    if not papers:
        raise ToolError(f"arXiv has no paper {', '.join(ids)}{when}.")
    return paper_listing.together(
        f"arXiv has {len(papers)} of the {len(ids)} asked for{when}.", papers
    )


@dataclass(frozen=True)
class Feed:
    xml: Blob

    def parse(self) -> tuple[int, list[Any]]:
        """The number of results, and this page's entries."""
        from lilith.documents import zip_package

        feed = zip_package.parse(self.xml)
        entries = [entry for entry in feed.findall("{*}entry") if _text(entry, "title")]
        return int(_text(feed, "totalResults")), entries


async def _feed(ctx: Ctx, params: dict[str, Any]) -> tuple[int, list[Any]]:
    return (await cached(ctx, ("arxiv", params), Feed, partial(_ask, ctx, params))).parse()


async def _ask(ctx: Ctx, params: dict[str, Any]) -> Feed:
    for _ in range(2):  # now and then a page that should have entries comes empty
        response = await request(ctx, ARXIV, "GET", API, params=params)
        feed = Feed(response.content)
        try:
            total, entries = feed.parse()
        except (UnreadableError, ValueError) as error:
            raise ServiceError(f"arXiv sent no feed (HTTP {response.status_code}).") from error
        if entries and "/api/errors" in _text(entries[0], "id"):
            raise ToolError(f"arXiv refused the search: {_text(entries[0], 'summary')}.")
        if entries or total <= params.get("start", total):
            return feed
    raise ServiceError(f"arXiv reports {total:,} results but sent none. Try again later.")


def _text(element: Any, name: str) -> str:
    return " ".join(element.findtext("{*}" + name, "").split())


def _paper(entry: Any, as_of: date | None, *, full: bool) -> Source:
    url = _text(entry, "id").replace("http://", "https://")
    submitted, revised = _text(entry, "published")[:10], _text(entry, "updated")[:10]
    if as_of and revised > str(as_of):
        revised += f", after {as_of}: this version is too late, so look up an earlier one (v1)"
    categories = entry.findall("{*}primary_category") + entry.findall("{*}category")
    authors = [_text(author, "name") for author in entry.findall("{*}author")]
    facts = {
        "Authors": paper_listing.author_list(authors, full=full),
        "Submitted": submitted,
        "Revised": "" if revised == submitted else revised,
        "Categories": ", ".join(dict.fromkeys(each.get("term", "") for each in categories)),
        "Comment": _text(entry, "comment"),
        "Journal": _text(entry, "journal_ref"),
        "DOI": _text(entry, "doi"),
        "PDF": url.replace("/abs/", "/pdf/"),
        "Abstract": paper_listing.abstract(_text(entry, "summary"), full=full),
    }
    return paper_listing.paper(url, _text(entry, "title"), facts)
