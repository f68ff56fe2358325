"""Showing a fetched page to the model, or saying why it cannot be shown."""

import mimetypes
import re
import threading
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import PurePosixPath

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.tool import Output, Source
from lilith.core.workspace import Workspace
from lilith.documents import file_types, worker
from lilith.documents.document import UnreadableError
from lilith.tools.http.address_guard import parse_url
from lilith.tools.http.fetch import ELSEWHERE, Fetched, StatusError, text_of
from lilith.tools.loading import in_worker
from lilith.tools.reading import View, chosen_pages, present
from lilith.tools.services import Ctx
from lilith.tools.web.archive import capture_at

# MERGED recent: What a question has fetched lately, so that paging on fetches nothing again.

MAX_PAGES = 32
MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class Copy:
    """A page, with what the model must know of where it came from."""

    page: Fetched
    names: tuple[str, ...]  # the URLs under which it may be cited
    note: str = ""


class Recent(dict[Hashable, Copy]):
    """The least recently used comes first."""


async def remembered(ctx: Ctx, key: Hashable, get: Callable[[], Awaitable[Copy]]) -> Copy:
    recent = ctx.services.shared.get(Recent)
    copy = recent.pop(key) if key in recent else await get()
    recent[key] = copy
    while len(recent) > MAX_PAGES or sum(len(c.page.data) for c in recent.values()) > MAX_BYTES:
        del recent[next(iter(recent))]
    return copy


def text_copy(text: str, names: tuple[str, ...], note: str) -> Copy:
    """A listing that a tool wrote, to be paged and searched like a page."""
    page = Fetched(names[0], "text/plain; charset=utf-8", text.encode(), "inline; filename=a.txt")
    return Copy(page, names, note)


# MERGED view: Showing a fetched page to the model, or saying why it cannot be shown.

WALL_STATUSES = (401, 403, 429, 503)
MAX_EXCERPT_CHARS = 300


async def show(
    ctx: Ctx,
    copy: Copy,
    offset: int,
    query: str,
    max_chars: int | None = None,
    past_wall: str = ELSEWHERE,
) -> Output:
    """`past_wall` is the advice to give if a script or a bot check stands in the page's place."""
    page = copy.page
    read = partial(present, ctx, page.data, page.name, content_type=page.content_type, url=page.url)
    try:
        output = await read(offset=offset, max_chars=max_chars, query=query)
    except ToolError as error:
        if not isinstance(cause := error.__cause__, UnreadableError):
            raise
        advice = _wall_advice(cause, past_wall) or f"download can save {copy.names[0]} as a file."
        raise ToolError(f"{error} {advice}") from error
    names = dict.fromkeys(copy.names)
    sources = tuple(Source(name, source.text) for source in output.sources for name in names)
    note = f"[{copy.note}]\n" if copy.note else ""
    # Code that reads data must be able to parse what it gets.
    whole = output.whole and (note if "html" in page.content_type else "") + output.whole
    return replace(output, text=note + output.text, whole=whole, sources=sources)


async def show_pages(ctx: Ctx, copy: Copy, pages: str, view: View, past_wall: str) -> Output:
    """Those pages or slides of a document that a range such as "3-5,9" names."""
    page = copy.page
    # A scan's other pages would use up the time for OCR, but filters must see them all.
    if file_types.binary_kind(page.data) == "pdf" and not ctx.filter.is_active:
        text = (await in_worker(page.url, worker.read_pages, page.data, pages)).text
    else:
        document = await show(ctx, copy, 0, "", view.page_chars, past_wall)
        if not document.sources:  # a picture
            return document
        text = await in_thread(partial(chosen_pages, document.sources[0].text or "", pages))
    shown = await in_thread(partial(view.of_pages, text))
    ctx.filter.exempt(shown, text)
    note = f"[{copy.note}]\n" if copy.note else ""
    sources = tuple(Source(name, text) for name in dict.fromkeys(copy.names))
    return Output(note + shown, view.whole(shown, text), sources)


async def explained(error: StatusError, past_wall: str) -> ToolError:
    """The error, with what its page tells: a wall, or an API's own message."""
    page = error.page
    if "html" not in page.content_type:
        said = " ".join(page.data[:MAX_EXCERPT_CHARS].decode(errors="replace").split())
        return ToolError(f"{error} It said: {said}" if said and said.isprintable() else str(error))
    try:
        if error.status in WALL_STATUSES:
            await text_of(page)
    except UnreadableError as cause:
        if advice := _wall_advice(cause, past_wall):
            return ToolError(f"Cannot read {page.url} (HTTP {error.status}): {cause}. {advice}")
    return ToolError(str(error))


def live_copy(asked: str, page: Fetched, as_of: date | None) -> Copy:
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
    return Copy(page, (page.url, asked), " | ".join(notes))


def _wall_advice(cause: UnreadableError, past_wall: str) -> str:
    from lilith.documents.html.page import WallError

    if not isinstance(cause, WallError):
        return ""
    return ELSEWHERE if cause.kind == "login" else past_wall


# MERGED saving: Putting what came from the web into the workspace.

MAX_STEM_BYTES = 100
MAX_SCREENED_CHARS = 5_000_000

_naming = threading.Lock()  # downloads that run together must not find the same name free


def safe_name(name: str, content_type: str) -> str:
    """A plain file name: not a path, not hidden, and nothing that a shell reads as an option."""
    last = re.split(r"[/\\]", name)[-1]
    path = PurePosixPath(re.sub(r"[^\w.-]+", "_", last).strip("._-") or "download")
    if re.fullmatch(r"\.[0-9]?[A-Za-z][A-Za-z0-9]{0,9}", path.suffix):
        stem, suffix = path.stem, path.suffix
    else:
        media = content_type.partition(";")[0].strip()
        stem, suffix = path.name, mimetypes.guess_extension(media) or ""
    return stem.encode()[:MAX_STEM_BYTES].decode(errors="ignore") + suffix


async def save(workspace: Workspace, name: str, data: bytes) -> str:
    """The path of the new file."""

    def write() -> str:
        with _naming:
            path = workspace.free_name(name)
            workspace.write(path, data)
        workspace.receive(path, "downloaded")
        return path

    return await in_thread(write)


async def withheld(ctx: Ctx, copy: Copy) -> Output | None:
    """The result to give in place of saving a page that must not be seen."""
    text = copy.page.data[:MAX_SCREENED_CHARS].decode(errors="ignore")
    if ctx.services.settings.options.withhold_leaks:  # parsing is slow, and needed only then
        with suppress(UnreadableError):
            text += "\n" + (await text_of(copy.page))[:MAX_SCREENED_CHARS]
    for source in (Source(name, text) for name in dict.fromkeys(copy.names)):
        if await in_thread(partial(ctx.withheld, source)):
            return Output("Nothing was saved.", sources=(source,))  # so that the run is flagged
    return None
