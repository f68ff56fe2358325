"""The Wayback Machine's index and its captures."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from lilith.core.errors import ServiceError, ToolError
from lilith.tools.dates import Period
from lilith.tools.http.cache import cached
from lilith.tools.http.fetch import Fetched
from lilith.tools.http.service import Service, request
from lilith.tools.services import Ctx

INDEX = Service("The Wayback Machine's index", interval=2.6, concurrency=2, pause=60, timeout=60)
REPLAY = Service("The Wayback Machine", interval=0.5, concurrency=3, pause=60, timeout=45)
SITE = "https://web.archive.org"

_STAMP = "%Y%m%d%H%M%S"
_ARCHIVED = re.compile(r"https?://web\.archive\.org/web/(\d{4,14}|\*)(?:[a-z]{2}_)?/(.+)")
_ROW = re.compile(r"^\S+ (\d{14}) (\S+) (\S+) (\S+) (\S+) \S+$", re.MULTILINE)


@dataclass(frozen=True)
class Capture:
    time: datetime
    original: str
    media_type: str = ""
    status: str = ""  # "-" where the content was the same as in an earlier capture
    digest: str = ""

    def url(self, flag: str = "") -> str:
        return f"{SITE}/web/{self.time:{_STAMP}}{flag}/{self.original}"


def unwrap(url: str) -> tuple[str, str]:
    """The time stamp in an archive's URL, if it is one, and the address that was archived."""
    found = _ARCHIVED.fullmatch(url)
    return (found[1].strip("*"), found[2]) if found else ("", url)


def capture_at(url: str) -> Capture | None:
    stamp, original = unwrap(url)
    with suppress(ValueError):
        return Capture(datetime.strptime(stamp, _STAMP), original) if len(stamp) == 14 else None
    return None


async def captures(ctx: Ctx, url: str, when: Period, **options: str) -> tuple[list[Capture], bool]:
    """Captures from the oldest on, and whether the index has more of them."""
    ends = {"from": when.start, "to": when.end}
    params = {"url": url, **{name: f"{end:{_STAMP}}" for name, end in ends.items() if end}}
    look_up = partial(_look_up, ctx, params | options)
    asked = ("captures", params | options)
    return await cached(ctx, asked, tuple[list[Capture], bool], look_up, is_empty=_lists_none)


def _lists_none(reply: tuple[list[Capture], bool]) -> bool:
    return not reply[0]


async def _look_up(ctx: Ctx, params: dict[str, str]) -> tuple[list[Capture], bool]:
    response = await request(ctx, INDEX, "GET", f"{SITE}/cdx/search/cdx", params=params)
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
            found.append(Capture(datetime.strptime(stamp, _STAMP), *rest))
    return found, bool(resume_key)


async def replay(ctx: Ctx, capture: Capture) -> tuple[Capture, Fetched] | None:
    """The page as it was sent, and the capture that was served, which may be another."""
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
    if not (response.is_success and (served := capture_at(str(response.url)))):
        raise _NotServedError
    content_type = response.headers.get("content-type", "")
    return served, Fetched(served.original, content_type, response.content)
