"""Showing a fetched page to the model, or saying why it cannot be shown."""

from dataclasses import replace
from datetime import date
from functools import partial

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.tool import Output, Source
from lilith.documents import jobs, kinds
from lilith.documents.document import UnreadableError
from lilith.tools.http.fetch import ELSEWHERE, Fetched, StatusError, text_of
from lilith.tools.http.guard import parse_url
from lilith.tools.loading import in_worker
from lilith.tools.reading import present
from lilith.tools.services import Ctx
from lilith.tools.views import View, chosen_pages
from lilith.tools.web.archive import capture_at
from lilith.tools.web.recent import Copy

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
    if kinds.binary_kind(page.data) == "pdf" and not ctx.filter.is_active:
        text = (await in_worker(page.url, jobs.read_pages, page.data, pages)).text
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
    from lilith.documents.html.walls import WallError

    if not isinstance(cause, WallError):
        return ""
    return ELSEWHERE if cause.kind == "login" else past_wall
