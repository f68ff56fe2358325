"""The wikipedia tool: searching, reading an article as of a date, and listing its revisions."""

import html
import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

from lilith.core.errors import ServiceError, ToolError
from lilith.core.tool import Output, tool
from lilith.tools.dates import Period, period
from lilith.tools.http.address_guard import parse_url
from lilith.tools.http.cache import cached
from lilith.tools.http.client import ASK_FOR_CONTACT, Fetched, Service, request
from lilith.tools.services import Ctx
from lilith.tools.web.page_view import PageCopy, remembered, show_page, text_copy
from lilith.tools.web.search import SearchHit, list_hits, unmarked

WIKIPEDIA = Service("Wikipedia", interval=0.3, concurrency=3, pause=5)
# A client with no contact has a small allowance for each minute, so the next is worth waiting for.
WIKIPEDIA_WITHOUT_CONTACT = replace(WIKIPEDIA, patience=60, remedy=ASK_FOR_CONTACT)
HITS = 10
MAX_TITLE_CHARS = 300
MAX_REVISIONS = 10_000

Json = dict[str, Any]

_LANGUAGE = r"(?!www\b)(?:[a-z]{2,3}(?:-[a-z]{1,10}){0,2}|simple)"
_HOST = re.compile(rf"({_LANGUAGE})(?:\.m)?\.wikipedia\.org")
_REDIRECT = re.compile(r"\s*#\w+[\s:]*\[\[")  # the keyword differs by language
_OUTAGES = ("ratelimited", "maxlag", "readonly", "internal_api_error")


@dataclass(frozen=True)
class Article:
    """An article's title in one language's Wikipedia."""

    language: str
    title: str

    @property
    def url(self) -> str:
        path = quote(self.title.replace(" ", "_"), safe="/:(),'!*;@$")
        return f"{_site_url(self.language)}/wiki/{path}"


@tool(read_only=True, timeout=180)
async def wikipedia(
    ctx: Ctx,
    title: str = "",
    query: str = "",
    date: str = "",
    history: bool = False,
    since: str = "",
    lang: str = "en",
    offset: int = 0,
) -> Output:
    """Search (query), read an article (title) as of date (YYYY[-MM[-DD]]), or list its edits."""
    lang = lang.strip().lower() or "en"
    when = period(since, date, ctx.services.as_of)
    if not title.strip():
        return await _search(ctx, lang, query, when)
    if since.strip() and not history:
        raise ToolError("since goes with history. To read an old version, give date.")
    article = _article(title.strip(), lang)
    if history:
        get = partial(_history, ctx, article, when)
    else:
        get = partial(read_article, ctx, article, when.end)
    return await show_page(ctx, await remembered(ctx, (article, when, history), get), offset, query)


def article_at(url: str) -> Article | None:
    """Return the article whose current text a URL shows, or None for any other URL."""
    parts = urlsplit(url)
    params = parse_qs(parts.query)
    host = _HOST.fullmatch(parts.netloc)
    if not host or params.keys() & {"oldid", "diff", "action"}:
        return None
    title = ""
    if parts.path.startswith("/wiki/"):
        title = unquote(parts.path.removeprefix("/wiki/"))
    elif parts.path == "/w/index.php":
        title = params.get("title", [""])[0]
    if title and not title.startswith("Special:"):
        return Article(host[1], title)
    return None


async def read_article(ctx: Ctx, asked: Article, moment: datetime | None) -> PageCopy:
    """Return an article's last revision up to `moment`, rendered as HTML."""
    article, revision = await _revision_at(ctx, asked, moment)
    wanted = {"oldid": revision["revid"], "prop": "text|categorieshtml", "disableeditsection": 1}
    parsed = (await _call(ctx, article.language, action="parse", **wanted))["parse"]
    body = parsed["text"] + parsed.get("categorieshtml", "")
    markup = f"<!doctype html><title>{html.escape(article.title)}</title><body>{body}"
    page = Fetched(article.url, "text/html; charset=utf-8", markup.encode())
    permalink = f"{_site_url(article.language)}/w/index.php?oldid={revision['revid']}"
    note = f"{article.url} as saved at {revision['timestamp']}"
    if moment:
        note += f", its last revision up to {moment}. Templates are today's. Cite {permalink}"
    return PageCopy(page, (article.url, asked.url, permalink), note)


def _site_url(language: str) -> str:
    """Return the base URL of a language's Wikipedia, or raise ToolError for a bad code."""
    if not re.fullmatch(_LANGUAGE, language):
        raise ToolError(f"{language[:40]!r} is no Wikipedia language code, such as en or de.")
    return f"https://{language}.wikipedia.org"


async def _search_articles(ctx: Ctx, language: str, query: str) -> list[SearchHit]:
    """Return the articles that match a query, best first."""
    wanted = {"gsrsearch": query, "gsrlimit": HITS, "gsrprop": "snippet", "prop": "description"}
    reply = await _call(ctx, language, action="query", generator="search", **wanted)
    hits = []
    for page in sorted(_pages(reply), key=lambda page: page["index"]):
        snippet = unmarked(page.get("snippet") or page.get("description", ""))
        hits.append(SearchHit(page["title"], Article(language, page["title"]).url, snippet))
    return hits


async def _fetch_revisions(
    ctx: Ctx, asked: Article, period: Period
) -> tuple[Article, list[Json], bool]:
    """Return the article, its revisions in a period, oldest first, and whether that is all."""
    wanted = {
        "rvprop": "ids|timestamp|user|size|flags|comment|tags",
        "rvlimit": "max",
        "rvdir": "newer",
        "rvstart": period.start,
        "rvend": period.end,
    }
    found: list[Json] = []
    while True:
        article, reply = await _query_revisions(ctx, asked, redirects=1, **wanted)
        batch = _pages(reply)[0].get("revisions", [])
        found += batch
        if "continue" not in reply or not batch or len(found) >= MAX_REVISIONS:
            return article, found, "continue" not in reply
        wanted |= reply["continue"]


async def _revision_at(ctx: Ctx, asked: Article, moment: datetime | None) -> tuple[Article, Json]:
    """Return the article and its last revision up to `moment`.

    A title that redirects today is followed only if it was no article of its own then.
    """
    last = {"rvlimit": 1, "rvdir": "older", "rvstart": moment}
    article, reply = await _query_revisions(ctx, asked, rvprop="ids|timestamp", redirects=1, **last)
    if moment and reply["query"].get("redirects"):  # today's redirect may have been an article
        wanted = {"rvprop": "ids|timestamp|content", "rvslots": "main"}
        former, own = await _query_revisions(ctx, asked, **wanted, **last)
        for revision in _pages(own)[0].get("revisions", []):
            if not _REDIRECT.match(revision["slots"]["main"].get("content", "")):
                return former, revision
    found = _pages(reply)[0].get("revisions")
    if not found:
        raise ToolError(
            f"{article.title!r} has no revision up to {moment}: it was written later. "
            "Look for an article that covered the subject then."
        )
    return article, found[0]


async def _query_revisions(ctx: Ctx, asked: Article, **params: Any) -> tuple[Article, Json]:
    """Return the article under its proper title, and the reply with its revisions."""
    # To the API, these characters separate titles.
    if len(asked.title) > MAX_TITLE_CHARS or re.search(r"[|\x1f]", asked.title):
        raise ToolError("That is not a possible title. Give one article's title.")
    reply = await _call(
        ctx, asked.language, action="query", prop="revisions", titles=asked.title, **params
    )
    pages = _pages(reply)
    if not pages or pages[0].keys() & {"missing", "invalid", "special"}:
        raise ToolError(
            f"{_site_url(asked.language)} has no article {asked.title!r}. "
            "Titles are case-sensitive: search with query alone."
        )
    return Article(asked.language, pages[0]["title"]), reply


def _pages(reply: Json) -> list[Json]:
    pages = reply.get("query", {}).get("pages", [])
    return list(pages.values() if isinstance(pages, dict) else pages)  # format version 1 or 2


async def _call(ctx: Ctx, language: str, **wanted: Any) -> Json:
    """Call the MediaWiki API through the web cache, leaving out parameters that are None."""
    params = {}
    for name, value in {**wanted, "format": "json", "formatversion": 2}.items():
        if isinstance(value, datetime):
            params[name] = f"{value.isoformat()}Z"
        elif value is not None:
            params[name] = value
    ask = partial(_ask, ctx, language, params)
    return await cached(ctx, ("wikipedia", language, params), Json, ask)


async def _ask(ctx: Ctx, language: str, params: Json) -> Json:
    """Send one request. Raise ServiceError for an outage, and ToolError for a refusal."""
    service = WIKIPEDIA if ctx.services.settings.contact_email else WIKIPEDIA_WITHOUT_CONTACT
    response = await request(ctx, service, "GET", f"{_site_url(language)}/w/api.php", params=params)
    if response.is_redirect or response.status_code == 404:
        raise ToolError(f"There is no Wikipedia at {_site_url(language)}. Check the language code.")
    try:
        reply: Json = response.json() if response.is_success else {}
    except ValueError:
        reply = {}
    if not reply:
        raise ServiceError(f"Wikipedia sent no usable reply (HTTP {response.status_code}).")
    if error := reply.get("error"):
        kind = ServiceError if error.get("code", "").startswith(_OUTAGES) else ToolError
        raise kind(f"Wikipedia refused the request: {error.get('info')}")
    return reply


def _article(title: str, lang: str) -> Article:
    """Return the article that a title or a Wikipedia URL names."""
    if not title.lower().startswith(("http://", "https://")):
        return Article(lang, title)
    article = article_at(str(parse_url(title)))
    if not article:
        raise ToolError("That URL is not of a Wikipedia article. Give a title, or use fetch_url.")
    return article


async def _search(ctx: Ctx, lang: str, query: str, when: Period) -> Output:
    if not query.strip():
        raise ToolError("Give a title to read, or a query to search for.")
    hits = await _search_articles(ctx, lang, query)
    if not hits:
        return Output("No article matches. Try fewer or other words, or another lang.")
    caveat = ", from today's text, which could not be dated" if when.end else ""
    return list_hits(f"Articles{caveat}. Read one by its title:", hits, ctx.services.page_chars)


async def _history(ctx: Ctx, asked: Article, when: Period) -> PageCopy:
    """Return an article's revisions in a period as a table, after some totals."""
    article, revisions, complete = await _fetch_revisions(ctx, asked, when)
    count = f"{len(revisions)}" if complete else f"More than {len(revisions)}"
    lines = [f"{count} revisions of {article.title}, {when} (UTC)."]
    if not complete:
        lines.append("The figures below cover only the oldest. For the rest, give a later since.")
    if revisions:
        lines += [*_figures(revisions), "", "time | id | editor | bytes | summary | tags"]
        lines += map(_row, revisions)
    url = f"{article.url}?action=history"
    return text_copy("\n".join(lines), (url, article.url), f"Cite {url}")


def _figures(revisions: list[Json]) -> list[str]:
    """Return lines that count revisions by month or year and by editor."""
    first = revisions[0]["timestamp"]
    last = revisions[-1]["timestamp"]
    unit, width = ("month", 7) if first[:4] == last[:4] else ("year", 4)
    spread = Counter(revision["timestamp"][:width] for revision in revisions)
    editors = Counter(revision["user"] for revision in revisions if revision.get("user"))
    busiest = ", ".join(f"{name} ({edits})" for name, edits in editors.most_common(5))
    return [
        f"First: {first}. Last: {last}. A page's creation counts as a revision.",
        f"By {unit}: {', '.join(f'{span}: {edits}' for span, edits in spread.items())}.",
        f"{len(editors)} editors. Most edits: {busiest}.",
        "To read a revision, give its time as date.",
    ]


def _row(revision: Json) -> str:
    marks = {"created": revision.get("parentid") == 0, "minor": revision.get("minor")}
    tags = [*(mark for mark, applies in marks.items() if applies), *revision.get("tags", [])]
    cells = [revision.get(name, "(hidden)") for name in ("timestamp", "revid", "user", "size")]
    summary = " ".join(revision.get("comment", "(hidden)").split())
    return " | ".join(map(str, [*cells, summary, ", ".join(tags)])).rstrip(" |")
