"""Copies of web pages: where each came from, showing it to the model, and saving it."""

import mimetypes
import re
import threading
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from pathlib import PurePosixPath

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.tool import Output, Resources, Source
from lilith.core.workspace import Workspace
from lilith.documents import file_types, worker
from lilith.documents.document import UnreadableError
from lilith.tools.http.address_guard import parse_url
from lilith.tools.http.client import ELSEWHERE, Fetched, StatusError, fetched_text
from lilith.tools.loading import in_worker
from lilith.tools.reading import DocumentView, chosen_pages, present
from lilith.tools.services import Ctx

MAX_PAGES = 32
MAX_BYTES = 64 << 20

WALL_STATUSES = (401, 403, 429, 503)
MAX_EXCERPT_CHARS = 300

MAX_STEM_BYTES = 100
MAX_SCREENED_CHARS = 5_000_000

_naming = threading.Lock()  # downloads that run together must not find the same name free
ARCHIVE_SITE = "https://web.archive.org"

ARCHIVE_STAMP = "%Y%m%d%H%M%S"
_ARCHIVED = re.compile(r"https?://web\.archive\.org/web/(\d{4,14}|\*)(?:[a-z]{2}_)?/(.+)")


@dataclass(frozen=True)
class PageCopy:
    """A page, with what the model must know of where it came from."""

    page: Fetched
    names: tuple[str, ...]  # the URLs under which it may be cited
    note: str = ""


@dataclass(frozen=True)
class Capture:
    """One copy of a URL in the Wayback Machine."""

    time: datetime
    original: str
    media_type: str = ""
    status: str = ""  # "-" where the content was the same as in an earlier capture
    digest: str = ""

    def url(self, flag: str = "") -> str:
        """Return the capture's address. With the flag `id_`, it serves the page unaltered."""
        return f"{ARCHIVE_SITE}/web/{self.time:{ARCHIVE_STAMP}}{flag}/{self.original}"


async def remembered(ctx: Ctx, key: Hashable, get: Callable[[], Awaitable[PageCopy]]) -> PageCopy:
    """Return the recent page under `key`, or call `get`, so that paging fetches nothing again."""
    recent = ctx.services.shared.get(_RecentPages)
    copy = recent.pop(key) if key in recent else await get()
    recent[key] = copy
    while len(recent) > MAX_PAGES or sum(len(c.page.data) for c in recent.values()) > MAX_BYTES:
        del recent[next(iter(recent))]
    return copy


def recent_bytes(shared: Resources, url: str) -> bytes:
    """Return the bytes of the latest remembered page with this address, or none."""
    copies = reversed(shared.get(_RecentPages).values())
    return next((copy.page.data for copy in copies if url in copy.names), b"")


def text_copy(text: str, names: tuple[str, ...], note: str) -> PageCopy:
    """Wrap a text that a tool wrote, so that it can be paged and searched like a page."""
    page = Fetched(names[0], "text/plain; charset=utf-8", text.encode(), "inline; filename=a.txt")
    return PageCopy(page, names, note)


async def show_page(
    ctx: Ctx,
    copy: PageCopy,
    offset: int,
    query: str,
    max_chars: int | None = None,
    past_wall: str = ELSEWHERE,
) -> Output:
    """Return the part of a page that a call asks for, citable under each of its URLs.

    `past_wall` is the advice to give if a script or a bot check came in place of the page.
    """
    page = copy.page
    read = partial(present, ctx, page.data, page.name, content_type=page.content_type, url=page.url)
    try:
        output = await read(offset=offset, max_chars=max_chars, query=query)
    except ToolError as error:
        cause = error.__cause__
        if not isinstance(cause, UnreadableError):
            raise
        advice = _wall_advice(cause, past_wall) or f"download can save {copy.names[0]} as a file."
        raise ToolError(f"{error} {advice}") from error
    names = dict.fromkeys(copy.names)
    sources = []
    for source in output.sources:
        sources += [Source(name, source.text) for name in names]
    note = f"[{copy.note}]\n" if copy.note else ""
    # Code that reads data must be able to parse what it gets.
    whole = output.whole
    if whole and "html" in page.content_type:
        whole = note + whole
    return replace(output, text=note + output.text, whole=whole, sources=tuple(sources))


async def show_pages(
    ctx: Ctx, copy: PageCopy, pages: str, view: DocumentView, past_wall: str
) -> Output:
    """Return the pages or slides of a fetched document that a range such as "3-5,9" names."""
    page = copy.page
    # A scan's other pages would use up the time for OCR, but filters must see them all.
    if file_types.binary_kind(page.data) == "pdf" and not ctx.filter.is_active:
        text = (await in_worker(page.url, worker.read_pages, page.data, pages)).text
    else:
        document = await show_page(ctx, copy, 0, "", view.page_chars, past_wall)
        if not document.sources:  # a picture
            return document
        text = await in_thread(partial(chosen_pages, document.sources[0].text or "", pages))
    shown = await in_thread(partial(view.of_pages, text))
    ctx.filter.exempt(shown, text)
    note = f"[{copy.note}]\n" if copy.note else ""
    sources = tuple(Source(name, text) for name in dict.fromkeys(copy.names))
    return Output(note + shown, view.whole(shown, text), sources)


async def explain_status(error: StatusError, past_wall: str) -> ToolError:
    """Return a status error with what its page adds: a bot check, a login or an API's message."""
    page = error.page
    if "html" not in page.content_type:
        said = " ".join(page.data[:MAX_EXCERPT_CHARS].decode(errors="replace").split())
        return ToolError(f"{error} It said: {said}" if said and said.isprintable() else str(error))
    try:
        if error.status in WALL_STATUSES:
            await fetched_text(page)
    except UnreadableError as cause:
        if advice := _wall_advice(cause, past_wall):
            return ToolError(f"Cannot read {page.url} (HTTP {error.status}): {cause}. {advice}")
    return ToolError(str(error))


def live_copy(asked: str, page: Fetched, as_of: date | None) -> PageCopy:
    """Wrap a fetched page, with notes on any redirect and on how it relates to the run's date."""
    asked = str(parse_url(asked))
    moved = asked.partition("#")[0].rstrip("/") != page.url.partition("#")[0].rstrip("/")
    notes = [f"Redirected to {page.url}"] if moved else []
    if capture := capture_at(page.url):
        later = f", later than {as_of}" if as_of and capture.time.date() > as_of else ""
        notes.append(f"The capture of {capture.time} UTC{later}.")
    elif as_of and "oldid=" in page.url:
        notes.append(f"This is a fixed revision. Check that it is no later than {as_of}.")
    elif as_of:
        notes.append(f"This is today's version, and could not be dated. For {as_of}, try wayback.")
    return PageCopy(page, (page.url, asked), " | ".join(notes))


def safe_name(name: str, content_type: str) -> str:
    """Return a plain file name: not a path, not hidden, and not like a command's option."""
    last = re.split(r"[/\\]", name)[-1]
    path = PurePosixPath(re.sub(r"[^\w.-]+", "_", last).strip("._-") or "download")
    if re.fullmatch(r"\.[0-9]?[A-Za-z][A-Za-z0-9]{0,9}", path.suffix):
        stem = path.stem
        suffix = path.suffix
    else:
        media = content_type.partition(";")[0].strip()
        stem = path.name
        suffix = mimetypes.guess_extension(media) or ""
    return stem.encode()[:MAX_STEM_BYTES].decode(errors="ignore") + suffix


async def save_download(workspace: Workspace, name: str, data: bytes) -> str:
    """Save downloaded bytes under a free name in the workspace, and return the path."""

    def write() -> str:
        with _naming:
            path = workspace.free_name(name)
            workspace.write(path, data)
        workspace.receive(path, "downloaded")
        return path

    return await in_thread(write)


async def withheld(ctx: Ctx, copy: PageCopy) -> Output | None:
    """Return the result that replaces a page that the leak filter withholds, or None."""
    text = copy.page.data[:MAX_SCREENED_CHARS].decode(errors="ignore")
    if ctx.services.settings.options.withhold_leaks:  # parsing is slow, and needed only then
        with suppress(UnreadableError):
            text += "\n" + (await fetched_text(copy.page))[:MAX_SCREENED_CHARS]
    for source in (Source(name, text) for name in dict.fromkeys(copy.names)):
        if await in_thread(partial(ctx.withheld, source)):
            return Output("Nothing was saved.", sources=(source,))  # so that the run is flagged
    return None


def split_archive_url(url: str) -> tuple[str, str]:
    """Split an archive URL into its time stamp and the original URL. Others have no stamp."""
    found = _ARCHIVED.fullmatch(url)
    if found:
        return (found[1].strip("*"), found[2])
    return ("", url)


def capture_at(url: str) -> Capture | None:
    """Return the capture that an archive URL with a full time stamp names, or None."""
    stamp, original = split_archive_url(url)
    with suppress(ValueError):
        if len(stamp) == 14:
            return Capture(datetime.strptime(stamp, ARCHIVE_STAMP), original)
        return None
    return None


class _RecentPages(dict[Hashable, PageCopy]):
    """The pages that a question has fetched lately, the least recently used first."""


def _wall_advice(cause: UnreadableError, past_wall: str) -> str:
    """Return advice if a page is unreadable because of a bot check, script or login, else ""."""
    from lilith.documents.html.page import WallError

    if not isinstance(cause, WallError):
        return ""
    if cause.kind == "login":
        return ELSEWHERE
    return past_wall
