"""The tools that read a URL (fetch_url) and save it (download)."""

from dataclasses import replace
from functools import partial
from typing import Any

from lilith.core.errors import ServiceError, ToolError, install_hint, installed
from lilith.core.tool import Output, tool
from lilith.documents.document import MAX_FILE_BYTES
from lilith.tools.browser import chromium
from lilith.tools.dates import period
from lilith.tools.http.address_guard import parse_url
from lilith.tools.http.client import ELSEWHERE, StatusError, fetch
from lilith.tools.reading import DocumentView
from lilith.tools.services import Ctx
from lilith.tools.web import wikipedia
from lilith.tools.web.page_view import (
    PageCopy,
    explain_status,
    live_copy,
    remembered,
    safe_name,
    save_download,
    show_page,
    show_pages,
    withheld,
)

DOWNLOAD_SECONDS = 240.0


@tool(read_only=True)
async def fetch_url(
    ctx: Ctx,
    url: str,
    offset: int = 0,
    max_chars: int | None = None,
    query: str = "",
    headers: dict[str, str] | None = None,
    pages: str | int = "",
) -> Output:
    """Read a web page or document. query returns only the passages that match it.

    Args:
        pages: Of a PDF, such as "3-5,9".
    """
    key = ("fetch", url.strip(), *sorted((headers or {}).items()))
    copy = await remembered(ctx, key, partial(_page, ctx, url, headers))
    if pages:
        view = DocumentView(offset, max_chars, query, ctx.services.page_chars)
        return await show_pages(ctx, copy, str(pages), view, _past_wall(ctx))
    return await show_page(ctx, copy, offset, query, max_chars, _past_wall(ctx))


@tool(read_only=True, timeout=DOWNLOAD_SECONDS + 60)
async def download(
    ctx: Ctx, url: str, name: str = "", headers: dict[str, str] | None = None
) -> Output:
    """Save a URL as a workspace file."""
    copy = await _live(ctx, url, headers, max_bytes=MAX_FILE_BYTES, seconds=DOWNLOAD_SECONDS)
    if refusal := await withheld(ctx, copy):
        return refusal
    page = copy.page
    path = await save_download(
        ctx.workspace, safe_name(name or page.name, page.content_type), page.data
    )
    kind = page.content_type.partition(";")[0][:100] or "no stated type"
    notes = [copy.note] if copy.note else []
    if "html" in kind and not path.endswith(("html", "htm")):
        notes.append("The site calls this a web page, so it may not be the file that you wanted.")
    saved = f"Saved as {path} ({len(page.data):,} bytes, {kind})."
    return Output("\n".join([saved, *(f"[{note}]" for note in notes)]))


async def _page(ctx: Ctx, url: str, headers: dict[str, str] | None) -> PageCopy:
    """Fetch a page. In a run with a date, a Wikipedia article is read as it stood then."""
    as_of = ctx.services.as_of
    url = str(parse_url(url))
    article = as_of and wikipedia.article_at(url)
    if not article:
        return await _live(ctx, url, headers)
    try:
        copy = await wikipedia.read_article(ctx, article, period("", "", as_of).end)
    except ServiceError as error:  # one site's outage must not trip this tool's circuit breaker
        raise ToolError(str(error)) from error
    return replace(copy, names=(*copy.names, url))


async def _live(ctx: Ctx, url: str, headers: dict[str, str] | None, **limits: Any) -> PageCopy:
    """Fetch today's version of a page, or raise a ToolError that explains an error status."""
    try:
        return live_copy(url, await fetch(ctx, url, headers=headers, **limits), ctx.services.as_of)
    except StatusError as error:
        raise await explain_status(error, _past_wall(ctx)) from error


def _past_wall(ctx: Ctx) -> str:
    """Return advice for a page behind a script or bot check, given what is installed."""
    if not installed("browser"):
        return f"{ELSEWHERE} The user can install the browse tool. {install_hint('browser')}"
    if not chromium.find(ctx.services.settings):
        return f"{ELSEWHERE} For the browse tool, the user can run `playwright install chromium`."
    return f"browse renders it in a real browser. {ELSEWHERE}"
