"""Searching the web with the first engine that finds something."""

from datetime import date

from lilith.core.errors import ServiceError, ToolError
from lilith.core.tool import Output, tool
from lilith.settings import Settings
from lilith.tools.services import Ctx
from lilith.tools.web.engines import ENGINES, HITS, Engine
from lilith.tools.web.hits import Hit, listing

MAX_QUERY_CHARS = 400  # Tavily's and Brave's limit


@tool(read_only=True)
async def web_search(ctx: Ctx, query: str) -> Output:
    """Search the web. Gives titles, URLs and snippets; read a page before relying on it."""
    query = " ".join(query.split())
    if not 0 < len(query) <= MAX_QUERY_CHARS:
        raise ToolError(f"Give a query of a few keywords, at most {MAX_QUERY_CHARS} characters.")
    as_of, empty, failures = ctx.services.as_of, [], []
    for name in search_order(ctx.services.settings):
        try:
            hits = await _search(ctx, ENGINES[name], query)
        except ServiceError as error:
            failures.append(str(error))
            continue
        if hits:
            heading = f"Results from {name}{_bound(ENGINES[name], as_of)}:"
            return listing(heading, hits, "could not be dated" if as_of else "")
        empty.append(name)
    if not empty:
        raise ServiceError(f"The search failed. {' '.join(failures)}")
    found = f"{', '.join(empty)} found nothing{f' up to {as_of}' if as_of else ''}."
    if failures:
        raise ToolError(f"The search is incomplete: {found} {' '.join(failures)}")
    return Output(f"No results: {found} Try fewer or other words.")


def search_order(settings: Settings) -> list[str]:
    ready = [name for name, e in ENGINES.items() if not e.setting or getattr(settings, e.setting)]
    return list(dict.fromkeys(settings.search or ready))


async def _search(ctx: Ctx, engine: Engine, query: str) -> list[Hit]:
    setting = engine.setting and getattr(ctx.services.settings, engine.setting)
    if setting is None:
        raise ServiceError(f"{engine.setting.upper()} is not set.")
    last_day = ctx.services.as_of or date.max
    hits: dict[str, Hit] = {}
    for hit in await engine.search(ctx, query, setting):
        if (hit.dated or date.min) <= last_day:
            hits.setdefault(hit.url, hit)
    return list(hits.values())[:HITS]


def _bound(engine: Engine, as_of: date | None) -> str:
    if not as_of:
        return ""
    if engine.bounded:
        return f", asked for pages up to {as_of} (a page may have changed since)"
    return f", which cannot stop at {as_of} (results known to be later are left out)"
