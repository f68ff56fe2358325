"""Searching the web with the first engine that finds something."""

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
from lilith.core.rate_limits import gate_of
from lilith.core.tool import Output, Source, tool
from lilith.settings import Settings
from lilith.tools.dates import day_of
from lilith.tools.http.cache import cached
from lilith.tools.http.service import Service, request
from lilith.tools.services import Ctx

if TYPE_CHECKING:
    import httpx2


# MERGED hits: Search results, as the model sees them.

MAX_TITLE_CHARS = 200
MAX_SNIPPET_CHARS = 700
MIN_SNIPPET_CHARS = 100


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str
    dated: date | None = None
    summary: str = ""  # a model's words about the page, which cannot be quoted as the page's


def listing(heading: str, hits: Sequence[Hit], room: int, undated: str = "") -> Output:
    """Each hit is a source of its own. `undated` is shown in place of a missing date.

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
        if hit.summary and (left := most - len(snippet)) >= MIN_SNIPPET_CHARS:
            block += "\n" + _line(f"Summary, not to be quoted: {hit.summary}", left)
        if sources and len(text) + len(block) > room:
            break
        text += block
        sources.append(Source(hit.url, own_words))
    return Output(text, sources=tuple(sources))


def unmarked(markup: str) -> str:
    """A snippet without the tags that highlight the query's words."""
    return html.unescape(re.sub(r"</?(?:strong|span|b|em)\b[^<>]*>", "", markup))


def _head(hit: Hit, undated: str) -> str:
    title, when = _line(hit.title, MAX_TITLE_CHARS), hit.dated or undated
    return f"{title} ({when})\n{hit.url}" if when else f"{title}\n{hit.url}"


def _line(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[:most]}…"


# MERGED native: Searching through the main model's provider, which charges for it.

# Gemini gives each page as a link of its own, which hides the address from the leak filter.
GOOGLE_LINKS = "https://vertexaisearch.cloud.google.com/grounding-api-redirect/"
GOOGLE = Service("Google's links", interval=0, concurrency=10, timeout=10, patience=0)


async def native_search(ctx: Ctx, query: str, shown: Sequence[str]) -> list[Hit]:
    """Providers have no pages of results, so they are asked for others than those `shown`."""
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


async def _hit(ctx: Ctx, page: WebPage) -> Hit:
    url = "%20".join(page.url.split())
    if url.startswith(GOOGLE_LINKS):
        with suppress(ServiceError):
            url = (await request(ctx, GOOGLE, "GET", url)).headers.get("location", url)
    return Hit(page.title, url, page.excerpt, summary=page.summary)


# MERGED engines: The search engines. Each gives its hits or raises ServiceError.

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


@dataclass(frozen=True)
class Query:
    words: str
    page: int = 1
    shown: tuple[str, ...] = ()  # the URLs of the pages before, as far as they were asked for


async def _tavily(ctx: Ctx, query: Query, key: str) -> list[Hit]:
    """Tavily has no pages, so a later one is the end of a longer list."""
    if (wanted := query.page * HITS) > TAVILY_MAX_HITS:
        return []
    body = {"query": query.words, "max_results": wanted, "search_depth": "basic"}
    if as_of := ctx.services.as_of:
        body["end_date"] = as_of.isoformat()
    url, headers = "https://api.tavily.com/search", {"authorization": f"Bearer {key}"}
    reply = await _ask(ctx, TAVILY, "POST", url, "results", headers=headers, json=body)
    return _hits(reply["results"], "url", "content", "published_date")[wanted - HITS :]


async def _brave(ctx: Ctx, query: Query, key: str) -> list[Hit]:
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


async def _serper(ctx: Ctx, query: Query, key: str) -> list[Hit]:
    body = {"q": query.words, "num": HITS, "page": query.page}
    if as_of := ctx.services.as_of:
        body["tbs"] = f"cdr:1,cd_min:01/01/1970,cd_max:{as_of:%m/%d/%Y}"
    url = "https://google.serper.dev/search"
    reply = await _ask(ctx, SERPER, "POST", url, headers={"x-api-key": key}, json=body)
    return _hits(reply.get("organic"), "link", "snippet", "date")


async def _searxng(ctx: Ctx, query: Query, base: str) -> list[Hit]:
    url = f"{base.removesuffix('/search')}/search"
    params = {"q": query.words, "format": "json", "pageno": query.page}
    reply = await _ask(ctx, SEARXNG, "GET", url, "results", params=params)
    if not reply["results"] and (silent := reply.get("unresponsive_engines")):
        raise ServiceError(f"SearXNG found nothing while engines failed: {str(silent)[:200]}.")
    return _hits(reply["results"], "url", "content", "publishedDate")


async def _native(ctx: Ctx, query: Query, _: str) -> list[Hit]:
    return await native_search(ctx, query.words, query.shown)


async def _ddgs(ctx: Ctx, query: Query, _: str) -> list[Hit]:
    async with gate_of(DDGS.name).turn(DDGS.interval, DDGS.concurrency):
        if records := await in_thread(lambda: _scrape(query)):
            return _hits(records, "href", "body", "date")
    told = "ddgs got nothing: it is rate-limited or blocked, or else the query is too narrow."
    if "native" not in ctx.services.settings.search:
        told += f" {BETTER_SEARCH}"
        ctx.scope.warn(told)
    raise ServiceError(f"{told} Try other words, or wikipedia.")


def _scrape(query: Query) -> list[dict[str, Any]]:
    """ddgs says "No results found" when it is throttled too, so all its failures give nothing."""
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
    """ddgs takes a file of certificates, but no folder."""
    path = custom_ca()
    return path if path and os.path.isfile(path) else None


async def _ask(
    ctx: Ctx, service: Service, method: str, url: str, needed: str = "", **options: Any
) -> dict[str, Any]:
    response = await request(ctx, service, method, url, **options)
    if (status := response.status_code) != 200:
        raise ServiceError(f"{service.name} answered HTTP {status}: {_cause(service, response)}.")
    try:
        reply = response.json()
    except ValueError:
        reply = None
    if not isinstance(reply, dict) or reply.get("error") or (needed and needed not in reply):
        raise ServiceError(f"{service.name} sent something other than results; it may be blocked.")
    return reply


def _cause(service: Service, response: "httpx2.Response") -> str:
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


def _hits(records: list[dict[str, Any]] | None, url: str, snippet: str, date: str) -> list[Hit]:
    """`url`, `snippet` and `date` are this engine's names for those fields."""
    return [
        Hit(
            str(record.get("title") or ""),
            "%20".join(str(record[url]).split()),
            str(record.get(snippet) or ""),
            day_of(str(record.get(date))),
        )
        for record in records or ()
        if record.get(url)
    ]


@dataclass(frozen=True)
class Engine:
    search: Callable[[Ctx, Query, str], Awaitable[list[Hit]]]  # takes the query and the setting
    setting: str = ""  # the field of Settings that it needs
    bounded: bool = False  # whether it can leave out pages after a date
    opt_in: bool = False  # whether it is used only when the user names it


ENGINES = {
    "tavily": Engine(_tavily, "tavily_api_key", bounded=True),
    "brave": Engine(_brave, "brave_api_key", bounded=True),
    "serper": Engine(_serper, "serper_api_key", bounded=True),
    "searxng": Engine(_searxng, "searxng_url"),
    "native": Engine(_native, opt_in=True),
    "ddgs": Engine(_ddgs),
}


# MERGED search: Searching the web with the first engine that finds something.

MAX_QUERY_CHARS = 400  # Tavily's and Brave's limit
MAX_PAGE = 10  # Brave's limit


@dataclass(frozen=True)
class Results:
    """What the web cache keeps of a search."""

    engine: str  # or, where there are no hits, all that were asked
    hits: tuple[Hit, ...] = ()


class Shown(dict[tuple[str, int], list[str]]):
    """The URLs that an agent was shown, by query and page."""


@tool(read_only=True, timeout=180)
async def web_search(ctx: Ctx, query: str, page: int = 1) -> Output:
    """Search the web. Read a page before relying on its snippet."""
    words = " ".join(query.split())
    if not 0 < len(words) <= MAX_QUERY_CHARS:
        raise ToolError(f"Give a query of a few keywords, at most {MAX_QUERY_CHARS} characters.")
    if not 1 <= page <= MAX_PAGE:
        raise ToolError(f"page must be from 1 to {MAX_PAGE}.")
    services, as_of, shown = ctx.services, ctx.services.as_of, ctx.services.own.get(Shown)
    earlier = tuple(url for number in range(1, page) for url in shown.get((words, number), ()))
    # Which keys are set is no part of the request, so a cache also serves a machine with none.
    request = ("search", words, page, as_of, services.settings.search)
    search = partial(_first_results, ctx, Query(words, page, earlier))
    results = await cached(ctx, request, Results, search)
    if not results.hits:
        where = (f" on page {page}" if page > 1 else "") + (f" up to {as_of}" if as_of else "")
        return Output(f"No results: {results.engine} found nothing{where}. Try other words.")
    shown[words, page] = [hit.url for hit in results.hits]
    which = f"Page {page} of the results" if page > 1 else "Results"
    heading = f"{which} from {results.engine}{_bound(ENGINES[results.engine], as_of)}:"
    return await _listed(ctx, heading, results.hits)


async def _listed(ctx: Ctx, heading: str, hits: tuple[Hit, ...]) -> Output:
    """A hit that leaks is passed on whole, for the dispatcher to withhold and to flag the run."""
    if leaks := await in_thread(partial(_leaks, ctx, hits)):
        # A model's summary of one page may draw on any other, so none of them is shown.
        leaking = {leak.name for leak in leaks}
        hits = tuple(replace(hit, summary="") for hit in hits if hit.url not in leaking)
    undated = "could not be dated" if ctx.services.as_of else ""
    shown = listing(heading, hits, ctx.services.page_chars, undated)
    text = "\n\n".join([shown.text, *(leak.text or "" for leak in leaks)])
    return Output(text, sources=shown.sources + leaks)


def search_order(settings: Settings) -> list[str]:
    ready = [
        name
        for name, engine in ENGINES.items()
        if not engine.opt_in and (not engine.setting or getattr(settings, engine.setting))
    ]
    return list(dict.fromkeys(settings.search or ready))


async def _first_results(ctx: Ctx, query: Query) -> Results:
    empty, failures = [], []
    for name in search_order(ctx.services.settings):
        try:
            if hits := await _search(ctx, ENGINES[name], query):
                return Results(name, hits)
            empty.append(name)
        except ServiceError as error:
            failures.append(str(error))
    if not empty:
        raise ServiceError(f"The search failed. {' '.join(failures)}")
    if failures:
        found = f"{', '.join(empty)} found nothing."
        raise ToolError(f"The search is incomplete: {found} {' '.join(failures)}")
    return Results(", ".join(empty))


async def _search(ctx: Ctx, engine: Engine, query: Query) -> tuple[Hit, ...]:
    setting = engine.setting and getattr(ctx.services.settings, engine.setting)
    if setting is None:
        raise ServiceError(f"{engine.setting.upper()} is not set.")
    last_day = ctx.services.as_of or date.max
    hits: dict[str, Hit] = {}
    for hit in await engine.search(ctx, query, setting):
        if (hit.dated or date.min) <= last_day:
            hits.setdefault(hit.url, hit)
    return tuple(hits.values())[:HITS]


def _leaks(ctx: Ctx, hits: tuple[Hit, ...]) -> tuple[Source, ...]:
    """The hits that must not be seen, judged before their snippets are cut to fit."""
    whole = (Source(h.url, "\n".join([h.title, h.url, h.snippet, h.summary])) for h in hits)
    return tuple(filter(ctx.withheld, whole))


def _bound(engine: Engine, as_of: date | None) -> str:
    if not as_of:
        return ""
    if engine.bounded:
        return f", asked for pages up to {as_of} (a page may have changed since)"
    return f", which cannot stop at {as_of} (results known to be later are left out)"
