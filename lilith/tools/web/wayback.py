"""The Wayback Machine tool."""

from functools import partial

from lilith.core.errors import ToolError
from lilith.core.tool import Output, tool
from lilith.tools.dates import Period, period
from lilith.tools.http.address_guard import parse_url
from lilith.tools.services import Ctx
from lilith.tools.web import archive
from lilith.tools.web.page_view import Copy, remembered, show, text_copy

MAX_LISTED = 1000
MAX_TRIED = 3
READABLE = "statuscode:(200|-)"


@tool(read_only=True, timeout=180)
async def wayback(
    ctx: Ctx,
    url: str,
    date: str = "",
    captures: bool = False,
    since: str = "",
    offset: int = 0,
    query: str = "",
) -> Output:
    """Read a URL's last archived copy up to date (YYYY[-MM[-DD]]), or list its captures."""
    stamp, original = archive.unwrap(str(parse_url(url)))
    original = original.partition("#")[0]
    when = period(since, date or stamp, ctx.services.as_of)
    get = _list if captures or original.endswith("*") else _read
    copy = await remembered(ctx, (get, original, when), partial(get, ctx, original, when))
    return await show(ctx, copy, offset, query, past_wall="Try an earlier date, or another source.")


async def _read(ctx: Ctx, url: str, when: Period) -> Copy:
    found, _ = await archive.captures(ctx, url, when, filter=READABLE, limit=f"-{MAX_TRIED}")
    if not found:
        raise ToolError(await _nothing(ctx, url, when))
    for capture in sorted(found, key=lambda capture: capture.time, reverse=True)[:MAX_TRIED]:
        if not (replayed := await archive.replay(ctx, capture)):
            continue
        served, page = replayed
        if not when.end or served.time <= when.end:
            note = f"The capture of {served.time} UTC. Cite {served.url()}"
            return Copy(page, (served.url("id_"), served.url()), note)
    raise ToolError(
        f"The last captures of {url} {when} cannot be served, or lead to later ones. "
        "List the captures and give another date."
    )


async def _nothing(ctx: Ctx, url: str, when: Period) -> str:
    ever = Period(None, None)
    if when != ever:
        for first in (await archive.captures(ctx, url, ever, filter=READABLE, limit="1"))[0]:
            return f"There is no capture of {url} {when}. The first is from {first.time}."
    return f"There is no readable capture of {url}. End a URL with * to list those below it."


async def _list(ctx: Ctx, url: str, when: Period) -> Copy:
    below = url.endswith("*")
    collapse, which = ("urlkey", "URL") if below else ("timestamp:8", "day")
    found, more = await archive.captures(
        ctx, url, when, collapse=collapse, limit=str(MAX_LISTED), showResumeKey="true"
    )
    lines = [f"{len(found)} captures {when} (UTC), counting only the first of each {which}."]
    if more:
        lines.append(f"There are more: give {'a longer URL' if below else 'a later since'}.")
    if found:
        lines += ["To read one, give its time as date.", "", "time | status | type | content | URL"]
        lines += (
            f"{c.time} | {c.status} | {c.media_type} | {c.digest[:6]} | {c.original}" for c in found
        )
    name = f"{archive.SITE}/web/*/{url}"
    return text_copy("\n".join(lines), (name,), f"Cite {name}")
