"""The web_search tool: the search engines, tried in order, and the listing of their hits."""

import html
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any

from lilith.core.concurrency import in_thread, together
from lilith.core.errors import HaltError, ServiceError, ToolError, UsageError
from lilith.core.model import WebPage
from lilith.core.model_calls import search_web
from lilith.core.network import NetworkSettingError, custom_ca, proxy_for
from lilith.core.rate_limits import rate_limiter_of
from lilith.core.tool import Output, Source, tool
from lilith.settings import Settings
from lilith.tools.dates import day_of
from lilith.tools.http.cache import cached
from lilith.tools.http.client import Service, request
from lilith.tools.services import Ctx

if TYPE_CHECKING:
    import httpx2


MAX_TITLE_CHARS = 200
MAX_SNIPPET_CHARS = 700
MIN_SNIPPET_CHARS = 100

# Gemini gives each page as a link of its own, which hides the address from the leak filter.
GOOGLE_LINKS = "https://vertexaisearch.cloud.google.com/grounding-api-redirect/"
GOOGLE = Service("Google's links", interval=0, concurrency=10, timeout=10, patience=0)

HITS = 10
TAVILY_MAX_HITS = 20
BRAVE_MAX_WORDS = 50
TAVILY = Service("Tavily", interval=0.6, concurrency=8, timeout=20)
BRAVE = Service("Brave", interval=1.0, concurrency=4, timeout=20)
SERPER = Service("Serper", interval=0.2, concurrency=8, timeout=20)
SEARXNG = Service("SearXNG", interval=0.0, concurrency=8, timeout=20)
DDGS = Service("ddgs", interval=1.0, concurrency=2)

_BAD_KEY = "the key was refused"
_SPENT = "the plan's limit is reached"
_CAUSES = {401: _BAD_KEY, 402: _SPENT, 403: _BAD_KEY, 432: _SPENT, 433: _SPENT}
BETTER_SEARCH = (
    "For steadier search, the user can set a search service's key, or LILITH_SEARCH=native: the "
    "web search of Anthropic, OpenAI or Google, which uses the model's key and costs a fee."
)

MAX_QUERY_CHARS = 400  # Tavily's and Brave's limit
MAX_PAGE = 10  # Brave's limit


@dataclass(frozen=True)
class SearchHit:
    """One result of a search."""

    title: str
    url: str
    snippet: str
    dated: date | None = None
    summary: str = ""  # a model's words about the page, which cannot be quoted as the page's


def list_hits(heading: str, hits: Sequence[SearchHit], room: int, undated: str = "") -> Output:
    """Return numbered hits, each as a source. `undated` is shown in place of a missing date.

    To fit in `room` characters the snippets are cut, and then the last hits are left out.
    """
    spare = room - len(heading) - sum(len(f"\n\n10. {_head(hit, undated)}\n…") for hit in hits)
    most = min(max(spare // max(len(hits), 1), MIN_SNIPPET_CHARS), MAX_SNIPPET_CHARS)
    text = heading
    sources: list[Source] = []
    for number, hit in enumerate(hits, 1):
        snippet = _line(hit.snippet, most)
        own_words = f"{_head(hit, undated)}\n{snippet}".strip()
        block = f"\n\n{number}. {own_words}"
        left = most - len(snippet)
        if hit.summary and left >= MIN_SNIPPET_CHARS:
            block += "\n" + _line(f"Summary, not to be quoted: {hit.summary}", left)
        if sources and len(text) + len(block) > room:
            break
        text += block
        sources.append(Source(hit.url, own_words))
    return Output(text, sources=tuple(sources))


def unmarked(markup: str) -> str:
    """Return a snippet without the tags that highlight the query's words."""
    return html.unescape(re.sub(r"</?(?:strong|span|b|em)\b[^<>]*>", "", markup))


def _head(hit: SearchHit, undated: str) -> str:
    title = _line(hit.title, MAX_TITLE_CHARS)
    when = hit.dated or undated
    if when:
        return f"{title} ({when})\n{hit.url}"
    return f"{title}\n{hit.url}"


def _line(text: str, most: int) -> str:
    """Return a text on one line, cut to `most` characters."""
    line = " ".join(text.split())
    if len(line) <= most:
        return line
    return f"{line[:most]}…"


async def _native_search(ctx: Ctx, query: str, shown: Sequence[str]) -> list[SearchHit]:
    """Search through the main model's provider, which charges for it.

    Providers have no pages of results, so they are asked for other pages than those `shown`.
    """
    try:
        model = ctx.services.main_model and ctx.services.main_model()
        if not (model and model.searches_web):
            raise ServiceError("native search needs a model from Anthropic, OpenAI or Google.")
        if as_of := ctx.services.as_of:
            query += f"\nOnly pages from {as_of} or earlier count."
        if shown:
            query += f"\nFind other pages than these: {' '.join(shown)}"
        pages = await search_web(ctx.scope, model, query)
    except (HaltError, UsageError) as error:  # the next engine may still answer
        raise ServiceError(f"The native search failed: {error}") from error
    hits = await together(partial(_hit, ctx, page) for page in pages)
    return [hit for hit in hits if hit.url not in shown]


async def _hit(ctx: Ctx, page: WebPage) -> SearchHit:
    """Convert a provider's page to a hit, resolving Google's redirect link to the real URL."""
    url = "%20".join(page.url.split())
    if url.startswith(GOOGLE_LINKS):
        with suppress(ServiceError):
            url = (await request(ctx, GOOGLE, "GET", url)).headers.get("location", url)
    return SearchHit(page.title, url, page.excerpt, summary=page.summary)


@dataclass(frozen=True)
class _SearchQuery:
    """The words to search for, and which page of results is wanted."""

    words: str
    page: int = 1
    shown: tuple[str, ...] = ()  # the URLs of the pages before, as far as they were asked for


async def _tavily(ctx: Ctx, query: _SearchQuery, key: str) -> list[SearchHit]:
    """Search with Tavily. It has no pages, so a later page is the end of a longer list."""
    wanted = query.page * HITS
    if wanted > TAVILY_MAX_HITS:
        return []
    body = {"query": query.words, "max_results": wanted, "search_depth": "basic"}
    if as_of := ctx.services.as_of:
        body["end_date"] = as_of.isoformat()
    url = "https://api.tavily.com/search"
    headers = {"authorization": f"Bearer {key}"}
    reply = await _ask(ctx, TAVILY, "POST", url, "results", headers=headers, json=body)
    return _hits(reply["results"], "url", "content", "published_date")[wanted - HITS :]


async def _brave(ctx: Ctx, query: _SearchQuery, key: str) -> list[SearchHit]:
    words = " ".join(query.words.split()[:BRAVE_MAX_WORDS])
    params = {"q": words, "count": HITS, "offset": query.page - 1}
    if as_of := ctx.services.as_of:
        params["freshness"] = f"1970-01-01to{as_of}"
    url = "https://api.search.brave.com/res/v1/web/search"
    # Brave answers 422 to any other Cache-Control, which a proxy may add where there is none.
    headers = {
        "x-subscription-token": key,
        "accept": "application/json",
        "cache-control": "no-cache",
    }
    reply = await _ask(ctx, BRAVE, "GET", url, headers=headers, params=params)
    hits = _hits((reply.get("web") or {}).get("results"), "url", "description", "page_age")
    return [replace(hit, title=unmarked(hit.title), snippet=unmarked(hit.snippet)) for hit in hits]


async def _serper(ctx: Ctx, query: _SearchQuery, key: str) -> list[SearchHit]:
    body = {"q": query.words, "num": HITS, "page": query.page}
    if as_of := ctx.services.as_of:
        body["tbs"] = f"cdr:1,cd_min:01/01/1970,cd_max:{as_of:%m/%d/%Y}"
    url = "https://google.serper.dev/search"
    reply = await _ask(ctx, SERPER, "POST", url, headers={"x-api-key": key}, json=body)
    return _hits(reply.get("organic"), "link", "snippet", "date")


async def _searxng(ctx: Ctx, query: _SearchQuery, base: str) -> list[SearchHit]:
    url = f"{base.removesuffix('/search')}/search"
    params = {"q": query.words, "format": "json", "pageno": query.page}
    reply = await _ask(ctx, SEARXNG, "GET", url, "results", params=params)
    silent = reply.get("unresponsive_engines")
    if silent and not reply["results"]:
        raise ServiceError(f"SearXNG found nothing while engines failed: {str(silent)[:200]}.")
    return _hits(reply["results"], "url", "content", "publishedDate")


async def _native(ctx: Ctx, query: _SearchQuery, _: str) -> list[SearchHit]:
    return await _native_search(ctx, query.words, query.shown)


async def _ddgs(ctx: Ctx, query: _SearchQuery, _: str) -> list[SearchHit]:
    """Search with ddgs, which needs no key. Raise ServiceError if it finds nothing."""
    async with rate_limiter_of(DDGS.name).turn(DDGS.interval, DDGS.concurrency):
        records = await in_thread(lambda: _scrape(query))
        if records:
            return _hits(records, "href", "body", "date")
    told = "ddgs got nothing: it is rate-limited or blocked, or else the query is too narrow."
    if "native" not in ctx.services.settings.search:
        told += f" {BETTER_SEARCH}"
        ctx.scope.warn(told)
    raise ServiceError(f"{told} Try other words, or wikipedia.")


def _scrape(query: _SearchQuery) -> list[dict[str, Any]]:
    """Return ddgs's records, or [] on a failure: it reports throttling as "No results found"."""
    import ddgs
    from ddgs.exceptions import DDGSException

    try:
        proxy = os.environ.get("DDGS_PROXY") or proxy_for("https://duckduckgo.com")
        client = ddgs.DDGS(proxy, verify=_ca_file() or True)
        return client.text(query.words, max_results=HITS, page=query.page)
    except NetworkSettingError as error:
        raise ServiceError(str(error)) from error
    except DDGSException:
        return []


def _ca_file() -> str | None:
    """Return the user's certificates if they are in a file, since ddgs takes no folder."""
    path = custom_ca()
    if path and os.path.isfile(path):
        return path
    return None


async def _ask(
    ctx: Ctx, service: Service, method: str, url: str, needed: str = "", **options: Any
) -> dict[str, Any]:
    """Return an engine's JSON reply. Raise ServiceError if it failed or lacks the key `needed`."""
    response = await request(ctx, service, method, url, **options)
    status = response.status_code
    if status != 200:
        raise ServiceError(f"{service.name} answered HTTP {status}: {_cause(service, response)}.")
    try:
        reply = response.json()
    except ValueError:
        reply = None
    if not isinstance(reply, dict) or reply.get("error") or (needed and needed not in reply):
        raise ServiceError(f"{service.name} sent something other than results; it may be blocked.")
    return reply


def _cause(service: Service, response: "httpx2.Response") -> str:
    """Return in words why an engine answered with an error status."""
    status = response.status_code
    if service is SEARXNG and status == 403:
        return "its JSON format is switched off"
    if service is BRAVE and status == 422:  # for a bad key as well as for a bad parameter
        with suppress(ValueError, LookupError, TypeError):
            error = response.json()["error"]
            if error["code"] == "SUBSCRIPTION_TOKEN_INVALID":
                return f"{_BAD_KEY}; the user should check BRAVE_API_KEY"
            return str(error["detail"])[:200].rstrip(".")
        return "the key in BRAVE_API_KEY, or else the query, was refused"
    return _CAUSES.get(status, "the search was refused")


def _hits(
    records: list[dict[str, Any]] | None, url: str, snippet: str, date: str
) -> list[SearchHit]:
    """Convert an engine's records to hits, given its names for the URL, snippet and date fields."""
    hits = []
    for record in records or ():
        if not record.get(url):
            continue
        hit = SearchHit(
            str(record.get("title") or ""),
            "%20".join(str(record[url]).split()),
            str(record.get(snippet) or ""),
            day_of(str(record.get(date))),
        )
        hits.append(hit)
    return hits


@dataclass(frozen=True)
class SearchEngine:
    """A search engine. Its `search` returns hits or raises ServiceError."""

    search: Callable[
        [Ctx, _SearchQuery, str], Awaitable[list[SearchHit]]
    ]  # takes the query and the setting
    setting: str = ""  # the field of Settings that it needs
    bounded: bool = False  # whether it can leave out pages after a date
    opt_in: bool = False  # whether it is used only when the user names it


ENGINES = {
    "tavily": SearchEngine(_tavily, "tavily_api_key", bounded=True),
    "brave": SearchEngine(_brave, "brave_api_key", bounded=True),
    "serper": SearchEngine(_serper, "serper_api_key", bounded=True),
    "searxng": SearchEngine(_searxng, "searxng_url"),
    "native": SearchEngine(_native, opt_in=True),
    "ddgs": SearchEngine(_ddgs),
}


@dataclass(frozen=True)
class _SearchResults:
    """What the web cache keeps of a search."""

    engine: str  # or, where there are no hits, all that were asked
    hits: tuple[SearchHit, ...] = ()


class _ShownUrls(dict[tuple[str, int], list[str]]):
    """The URLs that an agent was shown, by query and page."""


@tool(read_only=True, timeout=180)
async def web_search(ctx: Ctx, query: str, page: int = 1) -> Output:
    """Search the web. Read a page before relying on its snippet."""
    words = " ".join(query.split())
    if not 0 < len(words) <= MAX_QUERY_CHARS:
        raise ToolError(f"Give a query of a few keywords, at most {MAX_QUERY_CHARS} characters.")
    if not 1 <= page <= MAX_PAGE:
        raise ToolError(f"page must be from 1 to {MAX_PAGE}.")
    services = ctx.services
    as_of = ctx.services.as_of
    shown = ctx.services.own.get(_ShownUrls)
    earlier: tuple[str, ...] = ()
    for number in range(1, page):
        earlier += tuple(shown.get((words, number), ()))
    # Which keys are set is no part of the request, so a cache also serves a machine with none.
    request = ("search", words, page, as_of, services.settings.search)
    search = partial(_first_results, ctx, _SearchQuery(words, page, earlier))
    results = await cached(ctx, request, _SearchResults, search)
    if not results.hits:
        where = ""
        if page > 1:
            where += f" on page {page}"
        if as_of:
            where += f" up to {as_of}"
        return Output(f"No results: {results.engine} found nothing{where}. Try other words.")
    shown[words, page] = [hit.url for hit in results.hits]
    which = f"Page {page} of the results" if page > 1 else "Results"
    heading = f"{which} from {results.engine}{_bound(ENGINES[results.engine], as_of)}:"
    return await _listed(ctx, heading, results.hits)


async def _listed(ctx: Ctx, heading: str, hits: tuple[SearchHit, ...]) -> Output:
    """Return the hits as a result.

    A hit that leaks is passed on whole, so that the dispatcher withholds it and flags the run.
    """
    leaks = await in_thread(partial(_leaks, ctx, hits))
    if leaks:
        # A model's summary of one page may draw on any other, so none of them is shown.
        leaking = {leak.name for leak in leaks}
        hits = tuple(replace(hit, summary="") for hit in hits if hit.url not in leaking)
    undated = "could not be dated" if ctx.services.as_of else ""
    shown = list_hits(heading, hits, ctx.services.page_chars, undated)
    text = "\n\n".join([shown.text, *(leak.text or "" for leak in leaks)])
    return Output(text, sources=shown.sources + leaks)


def search_order(settings: Settings) -> list[str]:
    """Return the engines to try: those that the user named, or else all that are set up."""
    ready = []
    for name, engine in ENGINES.items():
        is_set_up = not engine.setting or getattr(settings, engine.setting)
        if is_set_up and not engine.opt_in:
            ready.append(name)
    return list(dict.fromkeys(settings.search or ready))


async def _first_results(ctx: Ctx, query: _SearchQuery) -> _SearchResults:
    """Return the hits of the first engine that finds any. If none does and one failed, raise."""
    empty = []
    failures = []
    for name in search_order(ctx.services.settings):
        try:
            hits = await _search(ctx, ENGINES[name], query)
            if hits:
                return _SearchResults(name, hits)
            empty.append(name)
        except ServiceError as error:
            failures.append(str(error))
    if not empty:
        raise ServiceError(f"The search failed. {' '.join(failures)}")
    if failures:
        found = f"{', '.join(empty)} found nothing."
        raise ToolError(f"The search is incomplete: {found} {' '.join(failures)}")
    return _SearchResults(", ".join(empty))


async def _search(ctx: Ctx, engine: SearchEngine, query: _SearchQuery) -> tuple[SearchHit, ...]:
    """Return one engine's hits, without duplicates and those dated after the run's date."""
    setting = engine.setting and getattr(ctx.services.settings, engine.setting)
    if setting is None:
        raise ServiceError(f"{engine.setting.upper()} is not set.")
    last_day = ctx.services.as_of or date.max
    hits: dict[str, SearchHit] = {}
    for hit in await engine.search(ctx, query, setting):
        if (hit.dated or date.min) <= last_day:
            hits.setdefault(hit.url, hit)
    return tuple(hits.values())[:HITS]


def _leaks(ctx: Ctx, hits: tuple[SearchHit, ...]) -> tuple[Source, ...]:
    """Return the hits that the leak filter withholds, checked before their snippets are cut."""
    whole = (Source(h.url, "\n".join([h.title, h.url, h.snippet, h.summary])) for h in hits)
    return tuple(filter(ctx.withheld, whole))


def _bound(engine: SearchEngine, as_of: date | None) -> str:
    """Return the part of a heading that says whether the engine kept to the run's date."""
    if not as_of:
        return ""
    if engine.bounded:
        return f", asked for pages up to {as_of} (a page may have changed since)"
    return f", which cannot stop at {as_of} (results known to be later are left out)"
