"""The wayback tool: listing and reading a URL's captures in the Wayback Machine."""

import re
from contextlib import suppress
from datetime import datetime
from functools import partial

from lilith.core.errors import ServiceError, ToolError
from lilith.core.tool import Output, tool
from lilith.tools.dates import Period, period
from lilith.tools.http.address_guard import parse_url
from lilith.tools.http.cache import cached
from lilith.tools.http.client import Fetched, Service, request
from lilith.tools.services import Ctx
from lilith.tools.web.page_view import (
    ARCHIVE_SITE,
    ARCHIVE_STAMP,
    Capture,
    PageCopy,
    capture_at,
    remembered,
    show_page,
    split_archive_url,
    text_copy,
)

MAX_LISTED = 1000
MAX_TRIED = 3
READABLE = "statuscode:(200|-)"

INDEX = Service("The Wayback Machine's index", interval=2.6, concurrency=2, pause=60, timeout=60)
REPLAY = Service("The Wayback Machine", interval=0.5, concurrency=3, pause=60, timeout=45)
_ROW = re.compile(r"^\S+ (\d{14}) (\S+) (\S+) (\S+) (\S+) \S+$", re.MULTILINE)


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
    stamp, original = split_archive_url(str(parse_url(url)))
    original = original.partition("#")[0]
    when = period(since, date or stamp, ctx.services.as_of)
    get = _list if captures or original.endswith("*") else _read
    copy = await remembered(ctx, (get, original, when), partial(get, ctx, original, when))
    return await show_page(
        ctx, copy, offset, query, past_wall="Try an earlier date, or another source."
    )


async def _read(ctx: Ctx, url: str, when: Period) -> PageCopy:
    """Return the last capture in the period that the archive can serve."""
    found, _ = await _find_captures(ctx, url, when, filter=READABLE, limit=f"-{MAX_TRIED}")
    if not found:
        raise ToolError(await _nothing(ctx, url, when))
    for capture in sorted(found, key=lambda capture: capture.time, reverse=True)[:MAX_TRIED]:
        replayed = await _replay(ctx, capture)
        if not replayed:
            continue
        served, page = replayed
        if not when.end or served.time <= when.end:
            note = f"The capture of {served.time} UTC. Cite {served.url()}"
            return PageCopy(page, (served.url("id_"), served.url()), note)
    raise ToolError(
        f"The last captures of {url} {when} cannot be served, or lead to later ones. "
        "List the captures and give another date."
    )


async def _nothing(ctx: Ctx, url: str, when: Period) -> str:
    """Return the message for a period with no capture, naming the first capture if there is one."""
    ever = Period(None, None)
    if when != ever:
        for first in (await _find_captures(ctx, url, ever, filter=READABLE, limit="1"))[0]:
            return f"There is no capture of {url} {when}. The first is from {first.time}."
    return f"There is no readable capture of {url}. End a URL with * to list those below it."


async def _list(ctx: Ctx, url: str, when: Period) -> PageCopy:
    """Return a table of a URL's captures, or of the URLs below one that ends with `*`."""
    below = url.endswith("*")
    collapse, which = ("urlkey", "URL") if below else ("timestamp:8", "day")
    found, more = await _find_captures(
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
    name = f"{ARCHIVE_SITE}/web/*/{url}"
    return text_copy("\n".join(lines), (name,), f"Cite {name}")


async def _find_captures(
    ctx: Ctx, url: str, when: Period, **options: str
) -> tuple[list[Capture], bool]:
    """Return a URL's captures in a period, oldest first, and whether the index has more."""
    params = {"url": url}
    if when.start:
        params["from"] = when.start.strftime(ARCHIVE_STAMP)
    if when.end:
        params["to"] = when.end.strftime(ARCHIVE_STAMP)
    look_up = partial(_look_up, ctx, params | options)
    asked = ("captures", params | options)
    return await cached(ctx, asked, tuple[list[Capture], bool], look_up, is_empty=_lists_none)


def _lists_none(reply: tuple[list[Capture], bool]) -> bool:
    return not reply[0]


async def _look_up(ctx: Ctx, params: dict[str, str]) -> tuple[list[Capture], bool]:
    """Query the archive's index, and return its captures and whether there are more."""
    response = await request(ctx, INDEX, "GET", f"{ARCHIVE_SITE}/cdx/search/cdx", params=params)
    if response.status_code == 403:
        raise ToolError(
            f"{params['url']} is excluded from the Wayback Machine. Try another source."
        )
    if not response.is_success:
        raise ToolError(f"{INDEX.name} answered HTTP {response.status_code}. Check the URL.")
    table, _, resume_key = response.text.strip().partition("\n\n")
    rows = dict.fromkeys(_ROW.findall(table))  # the index repeats rows
    if table and not rows:
        raise ServiceError(f"{INDEX.name} sent no list of captures. Try later.")
    found = []
    for stamp, *rest in rows:
        with suppress(ValueError):  # a few old stamps name no real day
            found.append(Capture(datetime.strptime(stamp, ARCHIVE_STAMP), *rest))
    return found, bool(resume_key)


async def _replay(ctx: Ctx, capture: Capture) -> tuple[Capture, Fetched] | None:
    """Return the capture that the archive serves, which may be another, and its page, or None."""
    url = capture.url("id_")
    try:
        return await cached(
            ctx,
            ("capture", url),
            tuple[Capture, Fetched],
            partial(_load, ctx, url),
            is_empty=lambda reply: reply[1].is_empty(),
        )
    except _NotServedError:
        return None


class _NotServedError(Exception):
    """The index lists a capture that the archive cannot play."""


async def _load(ctx: Ctx, url: str) -> tuple[Capture, Fetched]:
    response = await request(ctx, REPLAY, "GET", url)
    served = capture_at(str(response.url))
    if not (response.is_success and served):
        raise _NotServedError
    content_type = response.headers.get("content-type", "")
    return served, Fetched(served.original, content_type, response.content)
