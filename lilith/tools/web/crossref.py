"""Searching Crossref."""

import html
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, Literal
from urllib.parse import quote, unquote, urlencode

from lilith.core.concurrency import together
from lilith.core.errors import ServiceError, ToolError
from lilith.core.tool import Output, Source, tool
from lilith.tools.dates import Period, period
from lilith.tools.http.cache import cached
from lilith.tools.http.service import Service, request
from lilith.tools.services import Ctx
from lilith.tools.web import paper_listing

# MERGED crossref_client: Crossref's REST API: its two pools, its filters and its errors.

API = "https://api.crossref.org"
PUBLIC = Service("Crossref", interval=0.2, concurrency=1)
POLITE = Service("Crossref's polite pool", interval=0.1, concurrency=3)
_ISSN = re.compile(r"(?:[ep]-?)?(?:issn:? ?)?([0-9]{4})[-–— ]?([0-9]{3}[0-9x])", re.IGNORECASE)


async def get(ctx: Ctx, path: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """The reply's `message`; empty where there is no such thing."""

    async def exists(message: dict[str, Any]) -> bool:
        return bool(message)

    ask = partial(_ask, ctx, path, params)
    return await cached(ctx, ("crossref", path, params), dict[str, Any], ask, exists)


async def _ask(ctx: Ctx, path: str, params: Mapping[str, Any]) -> dict[str, Any]:
    email = ctx.services.settings.contact_email
    sent = {
        name: value for name, value in {**params, "mailto": email}.items() if value or value == 0
    }
    response = await request(ctx, POLITE if email else PUBLIC, "GET", API + path, params=sent)
    if response.status_code == 404:
        return {}
    try:
        message = response.json()["message"]
        if response.status_code == 400:
            problems = " ".join(problem["message"].strip() for problem in message)
            raise ToolError(f"Crossref refused the request: {problems[:2000]}")
    except (ValueError, LookupError, TypeError):
        message = None
    if not (response.is_success and isinstance(message, dict)):
        raise ServiceError(f"Crossref's reply could not be read (HTTP {response.status_code}).")
    return message


async def fetch_works(ctx: Ctx, params: Mapping[str, Any]) -> tuple[int, list[dict[str, Any]]]:
    """The number of works that match, and this page's."""
    message = await get(ctx, "/works", params)
    if not isinstance(total := message.get("total-results"), int):
        raise ServiceError("Crossref's reply has no number of results.")
    return total, message.get("items") or []


def read_issn(text: str) -> str | None:
    found = _ISSN.fullmatch(text.strip())
    return f"{found[1]}-{found[2].upper()}" if found else None


def filter_text(pairs: list[tuple[str, str]], days: Period) -> str:
    """Filters of one name are alternatives. The syntax has no way to escape a comma."""
    for name, value in pairs:
        if not re.fullmatch(r"[a-z][a-z.-]*", name) or "," in value or not value:
            raise ToolError(
                f"Crossref cannot take the filter {name!r}: {value!r}. Give one name, such as "
                "type, and a value with no comma."
            )
    ends = (("from-pub-date", days.start), ("until-pub-date", days.end))
    dates = [(name, moment.date()) for name, moment in ends if moment]
    return ",".join(f"{name}:{value}" for name, value in [*pairs, *dates])


# MERGED nature: Counting with nature.com's own search, which tells research from news and editorials.

# A visitor with no cookie is sent to idp.nature.com for one, and back.
SITE = Service("nature.com", interval=1, concurrency=1, domain="nature.com")
# The search's code for each journal, with its title and ISSNs.
JOURNALS = {
    "nature": ("Nature", "0028-0836", "1476-4687"),
    "natastron": ("Nature Astronomy", "2397-3366"),
    "nbt": ("Nature Biotechnology", "1087-0156", "1546-1696"),
    "ncb": ("Nature Cell Biology", "1465-7392", "1476-4679"),
    "nchembio": ("Nature Chemical Biology", "1552-4450", "1552-4469"),
    "nchem": ("Nature Chemistry", "1755-4330", "1755-4349"),
    "nclimate": ("Nature Climate Change", "1758-678X", "1758-6798"),
    "ncomms": ("Nature Communications", "2041-1723"),
    "natecolevol": ("Nature Ecology & Evolution", "2397-334X"),
    "nenergy": ("Nature Energy", "2058-7546"),
    "ng": ("Nature Genetics", "1061-4036", "1546-1718"),
    "ngeo": ("Nature Geoscience", "1752-0894", "1752-0908"),
    "nathumbehav": ("Nature Human Behaviour", "2397-3374"),
    "ni": ("Nature Immunology", "1529-2908", "1529-2916"),
    "natmachintell": ("Nature Machine Intelligence", "2522-5839"),
    "nmat": ("Nature Materials", "1476-1122", "1476-4660"),
    "nm": ("Nature Medicine", "1078-8956", "1546-170X"),
    "nmeth": ("Nature Methods", "1548-7091", "1548-7105"),
    "nmicrobiol": ("Nature Microbiology", "2058-5276"),
    "nnano": ("Nature Nanotechnology", "1748-3387", "1748-3395"),
    "neuro": ("Nature Neuroscience", "1097-6256", "1546-1726"),
    "nphoton": ("Nature Photonics", "1749-4885", "1749-4893"),
    "nphys": ("Nature Physics", "1745-2473", "1745-2481"),
    "nplants": ("Nature Plants", "2055-0278"),
    "natsustain": ("Nature Sustainability", "2398-9629"),
    "sdata": ("Scientific Data", "2052-4463"),
    "srep": ("Scientific Reports", "2045-2322"),
}


def search_url(code: str, first_year: int, last_year: int) -> str:
    query = {"journal": code, "article_type": "research", "date_range": f"{first_year}-{last_year}"}
    return f"https://www.nature.com/search?{urlencode(query)}"


async def count_at_nature(ctx: Ctx, url: str) -> int:
    return await cached(ctx, ("nature", url), int, partial(_count, ctx, url))


async def _count(ctx: Ctx, url: str) -> int:
    """A page without the figure is an error, never a zero: it may be a bot check or a redesign."""
    from selectolax.lexbor import LexborHTMLParser

    response = await request(ctx, SITE, "GET", url)
    label = LexborHTMLParser(response.text).css_first('[data-test="results-data"]')
    found = label and re.search(r"(\d[\d,]{0,12})\s+results?\b", label.text(separator=" "))
    if not (response.is_success and found):
        raise ServiceError(f"nature.com's page (HTTP {response.status_code}) shows no count.")
    return int(found[1].replace(",", ""))


# MERGED counts: Counting a journal's articles.

CANDIDATES = 50
CROSSREF_COUNTS = (
    "Crossref's type journal-article, which includes editorials, news, letters and corrections, "
    "by first publication (online or print), as registered today"
)
NATURE_COUNTS = "what the publisher classes as research, without news, editorials or reviews"

Figure = dict[str, Any]  # a source with its `count`, or else its `error`


@dataclass(frozen=True)
class Journal:
    title: str
    issns: Sequence[str]
    nature_code: str = ""


@tool(read_only=True)
async def count_journal_articles(ctx: Ctx, journal: str, since: str, until: str = "") -> Output:
    """Count a journal's articles in a period, from Crossref.

    Args:
        journal: Exact title or ISSN.
        since: Year, month or day. Alone, it is the whole period.
    """
    days = period(since, until or since, ctx.services.as_of)
    first, last = days.start, days.end
    if not (first and last and journal.strip()):
        raise ToolError("Give a journal and a period, such as since=2020.")
    found = await find_journal(ctx, journal)
    counters = [_crossref_figure, *([_nature_figure] if found.nature_code else [])]
    figures = await together(partial(count, ctx, found, first, last) for count in counters)
    if not (counted := [figure for figure in figures if "count" in figure]):
        raise ServiceError(" ".join(figure["error"] for figure in figures))
    report = {
        "journal": found.title,
        "issn": found.issns,
        "from": str(first.date()),
        "until": str(last.date()),
        "figures": figures,
        "note": _note(figures),
    }
    text = json.dumps(report, ensure_ascii=False, indent=1)
    # Each source holds its own figure alone, so that one cannot be cited for the other's.
    sources = (Source(each["url"], json.dumps(each, ensure_ascii=False)) for each in counted)
    return Output(text, sources=tuple(sources))


async def find_journal(ctx: Ctx, journal: str) -> Journal:
    """The one journal with exactly this title or ISSN, or a ToolError that lists those near it."""
    return _at_nature(journal) or await _at_crossref(ctx, journal.strip())


def _fold(title: str) -> str:
    words = re.findall(r"\w+", title.casefold())
    return " ".join(word for word in words if word not in ("the", "and"))


def _at_nature(journal: str) -> Journal | None:
    """Known without Crossref, so that the publisher can still be asked when Crossref is down."""
    for code, (title, *issns) in JOURNALS.items():
        if _fold(journal) == _fold(title) or read_issn(journal) in issns:
            return Journal(title, issns, code)
    return None


async def _at_crossref(ctx: Ctx, journal: str) -> Journal:
    if issn := read_issn(journal):
        if not (record := await get(ctx, f"/journals/{issn}", {})):
            raise ToolError(f"Crossref has no journal with the ISSN {issn}.")
        return Journal(record.get("title", issn), record.get("ISSN") or [issn])
    message = await get(ctx, "/journals", {"query": journal, "rows": CANDIDATES})
    near = [record for record in message.get("items") or [] if record.get("ISSN")]
    exact = [record for record in near if _fold(record.get("title", "")) == _fold(journal)]
    if len({frozenset(record["ISSN"]) for record in exact}) == 1:
        return Journal(exact[0]["title"], exact[0]["ISSN"])
    choices = (
        f"\n{record.get('title')} ({record.get('publisher')}): {', '.join(record['ISSN'])}"
        for record in (exact or near)[:10]
    )
    problem = "Several journals have" if exact else "Crossref's search found no journal with"
    raise ToolError(f"{problem} the title {journal!r}. Give its ISSN.{''.join(choices)}")


async def _crossref_figure(ctx: Ctx, journal: Journal, first: datetime, last: datetime) -> Figure:
    pairs = [*(("issn", issn) for issn in journal.issns), ("type", "journal-article")]
    limits = filter_text(pairs, Period(first, last))
    try:
        total, _ = await fetch_works(ctx, {"filter": limits, "rows": 0})
    except ToolError as error:
        return {"source": "Crossref", "error": str(error)}
    return {
        "source": "Crossref",
        "count": total,
        "counts": CROSSREF_COUNTS,
        "filter": limits,
        "url": f"{API}/works?filter={limits}&rows=0",
    }


async def _nature_figure(ctx: Ctx, journal: Journal, first: datetime, last: datetime) -> Figure:
    if (first.month, first.day, last.month, last.day) != (1, 1, 12, 31):
        return {"source": "nature.com", "error": "nature.com counts whole years only."}
    url = search_url(journal.nature_code, first.year, last.year)
    try:
        total = await count_at_nature(ctx, url)
    except ToolError as error:
        return {"source": "nature.com", "error": str(error), "url": url}
    return {"source": "nature.com", "count": total, "counts": NATURE_COUNTS, "url": url}


def _note(figures: Sequence[Figure]) -> str:
    crossref, *others = (figure.get("count") for figure in figures)
    publisher = others[0] if others else None
    if crossref is None:
        return "Crossref failed. The only figure is nature.com's, which counts fewer kinds of item."
    if publisher is None:
        doubt = "" if crossref else " Zero may only mean that these years are not registered."
        return f"The only figure is Crossref's.{doubt}"
    if crossref == publisher:
        return "The two sources agree."
    return "The sources differ. Choose by what the question counts, and say which you used."


# MERGED crossref: Searching Crossref.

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
    paper_listing.require_offset(offset)
    if not (query.strip() or author.strip() or journal.strip() or filters):
        raise ToolError("Give a query, an author, a journal or filters.")
    named = {name.strip().lower().replace("_", "-"): v for name, v in (filters or {}).items()}
    # A second filter of these names would widen the range, past the run's date.
    since, until = str(named.pop("from-pub-date", since)), str(named.pop("until-pub-date", until))
    issns = await _issns(ctx, journal, counting=not (query.strip() or author.strip()))
    pairs = _pairs(named) + [("issn", issn) for issn in issns]
    limits = filter_text(pairs, period(since, until, ctx.services.as_of))
    words = {
        "query.bibliographic": query.strip(),
        "query.author": author.strip(),
        "query.container-title": "" if issns else journal.strip(),
    }
    page = {"rows": paper_listing.PAGE_SIZE, "offset": offset, **ORDERS[sort]}
    total, works = await fetch_works(ctx, {**words, "filter": limits, **page})
    heading = f"Crossref, by {sort}" + (f", with the filter {limits}." if limits else ".")
    if any(words.values()):
        heading += " Words and names match loosely, so the total is no count of anything."
    elif issns:
        heading += f" {EXACT}"
        if "count_journal_articles" in ctx.log.effects:
            heading += f" {RESEARCH_ALONE}"
    papers = [_paper(work, full=False) for work in works]
    return paper_listing.results(heading, papers, total, offset, ctx.services.page_chars)


async def _issns(ctx: Ctx, journal: str, *, counting: bool) -> Sequence[str]:
    """A title matches loosely, so for a count it is looked up. Where that fails, it stays loose."""
    if issn := read_issn(journal):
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
    work = await get(ctx, f"/works/{quote(doi, safe='')}", {})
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
    return paper_listing.together(
        heading, [Source(paper.name, "\n".join([paper.text or "", *references]))]
    )


def _paper(work: Work, *, full: bool) -> Source:
    place = [f"{part} {work[part]}" for part in ("volume", "issue", "page") if work.get(part)]
    facts = {
        "Authors": paper_listing.author_list(_names(work.get("author")), full=full),
        "In": ", ".join(filter(None, [_joined(work, "container-title"), *place])),
        "Published": _date(work.get("issued")) or "no date given",
        "Type": work.get("type", ""),
        "Citations today": str(work.get("is-referenced-by-count", "")),
        "Updated by": "; ".join(
            f"{update.get('label', '')} {_date(update.get('updated'))} {update.get('DOI', '')}"
            for update in work.get("updated-by") or []
        ),
        "Abstract": paper_listing.abstract(_plain(work.get("abstract") or ""), full=full),
    }
    title = ": ".join(filter(None, [_joined(work, "title"), _joined(work, "subtitle")]))
    url = f"https://doi.org/{quote(work.get('DOI', ''), safe='/():;')}"
    return paper_listing.paper(url, title or "(no title)", facts | (_details(work) if full else {}))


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
