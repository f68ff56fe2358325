"""The browser's two tools, and what the model is told when their page is lost."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

import anyio
from pydantic import BeforeValidator

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.guards import CallLog, normal_url
from lilith.core.messages import Message
from lilith.core.tool import Output, Resources, tool
from lilith.documents.document import MAX_FILE_BYTES
from lilith.tools.browser.actions import Action, perform
from lilith.tools.browser.controls import Snapshot
from lilith.tools.browser.page_view import page_changes, page_picture, page_text
from lilith.tools.browser.session import Session
from lilith.tools.http.address_guard import check_address, parse_url
from lilith.tools.http.fetch import ELSEWHERE, Fetched, StatusError
from lilith.tools.services import Ctx
from lilith.tools.web.page_view import Copy, explained, safe_name, save, withheld

if TYPE_CHECKING:
    from playwright.async_api import Download


# MERGED downloads: Moving what the browser has downloaded into the workspace.

WAIT_SECONDS = 30.0
MAX_DOWNLOADS = 10  # in one call


async def saved_downloads(ctx: Ctx, session: Session) -> list[Output]:
    """What to say of each. One that takes long is left to go on, and a later call saves it."""
    waiting, said = session.activity.downloads, []
    while len(waiting) > MAX_DOWNLOADS:
        await waiting.pop().cancel()
    deadline = anyio.current_time() + WAIT_SECONDS
    for download in list(waiting):
        with anyio.CancelScope(deadline=deadline) as wait:
            failure = await download.failure()
        name = safe_name(download.suggested_filename, "")
        if wait.cancelled_caught:
            said.append(Output(f"{name} is still being downloaded."))
            continue
        waiting.remove(download)
        if failure:
            said.append(Output(f"The download of {name} failed ({failure})."))
        else:
            said.append(await _save(ctx, download, name, session.page.url))
            await download.delete()
    return said


async def _save(ctx: Ctx, download: "Download", name: str, page_url: str) -> Output:
    file = await download.path()
    if await in_thread(lambda: file.stat().st_size) > MAX_FILE_BYTES:
        return Output(f"{name} is over the limit of {MAX_FILE_BYTES >> 20} MB, and was not saved.")
    data = await in_thread(file.read_bytes)
    # A file that a script made has no address but its page's.
    url = download.url if download.url.startswith("http") else page_url
    fetched = Fetched(url, "", data, f'attachment; filename="{name}"')
    if refusal := await withheld(ctx, Copy(fetched, (url,))):
        return refusal
    path = await save(ctx.workspace, name, data)
    return Output(f"Downloaded to the workspace as {path} ({len(data):,} bytes). Use read_file.")


# MERGED tools: The browser's two tools, and what the model is told when their page is lost.

TIMEOUT = 300  # a call may wait for other agents' browsers
PAGE_LOST = (
    "The browser was closed: its page was lost, with its cookies and all that was typed. To go on "
    "there, call browse and, in the same turn, browser_action with all of the form's fields. Do "
    "not repeat an action that has already taken effect."
)
REOPENED = "The page had been lost, so it was opened afresh."

# The schema asks for text, but a number is taken too.
Text = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]


@tool(read_only=True, timeout=TIMEOUT)
async def browse(
    ctx: Ctx, url: str, screenshot: bool = False, offset: int = 0, query: str = ""
) -> Output:
    """Open a page in a real browser, and list its controls. Slow: for JavaScript and forms. \
With offset, query or screenshot, the open page is read as it stands."""
    session, url = _session(ctx), str(parse_url(url))
    async with session.call():
        if session.is_at(url) and (screenshot or offset or query.strip()):
            session.begin()
        elif not await _open(ctx, session, url):
            return _joined(await saved_downloads(ctx, session))
        now = session.shown = await _loaded(session)
        if screenshot:
            return await page_picture(ctx, session, now, offset)
        return await page_text(ctx, session, now, offset, query)


@tool(timeout=TIMEOUT)
async def browser_action(
    ctx: Ctx,
    action: Action,
    target: Text = "",
    text: Text = "",
    fields: dict[str, Text] | None = None,
) -> Output:
    """Act on the page that browse opened, and see what changed. Downloads go to the workspace.

    Args:
        target: A control's label or [number].
        text: To type (a final newline presses Enter), or the option to select.
        fields: A whole form, filled before the action: each label's text, option, or on/off.
    """
    session = _session(ctx)
    async with session.call():
        last_shown = session.shown
        before = await _page_meant(ctx, session)
        # `text` also answers a dialog, unless it names an option or a direction.
        answer = "" if action in ("select", "scroll") else text
        session.begin(answer=answer, keep_waiting=action == "wait")
        try:
            done = await perform(session, action, target, text, fields or {})
            session.has_acted = session.numbers_hold = True
            await session.settle()
        finally:
            session.activity.answer = None
        if before is not last_shown:
            done = f"{REOPENED} {done}"
        downloads = await saved_downloads(ctx, session)
        now = session.shown = await session.snapshot()
        return _joined([Output(done), *downloads, await page_changes(ctx, session, before, now)])


def page_reminder(resources: Resources) -> Callable[[Sequence[Message]], str | None]:
    """Tells the model, once, that the page that it used in its history is gone."""
    asked = False

    def remind(history: Sequence[Message]) -> str | None:
        nonlocal asked
        if asked:
            return None
        asked = True  # any later page is opened in this process
        used = {result.name for message in history for result in message.results}
        names = {browse.spec.name, browser_action.spec.name}
        return PAGE_LOST if used & names and Session not in resources else None

    return remind


def _session(ctx: Ctx) -> Session:
    return ctx.services.own.get(Session, partial(Session, ctx.services.settings))


async def _open(ctx: Ctx, session: Session, url: str) -> bool:
    await check_address(ctx.services.settings, url)
    return await session.open(url)


async def _loaded(session: Session) -> Snapshot:
    snapshot = await session.snapshot()
    if (status := await session.status()) >= 400:
        session.shown = snapshot  # the way back is still open
        raise await explained(StatusError(status, snapshot.page), ELSEWHERE)
    return snapshot


async def _page_meant(ctx: Ctx, session: Session) -> Snapshot:
    """The page that the model takes to be open.

    Its last `browse` may not have run here: it was answered from the journal, as after an
    approval, or as a duplicate. That is only a read, so it is made now. An action never is.
    """
    url, was_run = _last_browse(ctx.log)
    is_open = session.shown and (was_run or session.is_at(url))
    if url and not is_open and await _open(ctx, session, url):
        session.numbers_hold = bool(session.numbers)
        session.shown = await _loaded(session)
    if session.shown:
        return session.shown
    has_browsed = any(past.call.name == browse.spec.name for past in ctx.log.calls)
    advice = PAGE_LOST if has_browsed else "No page is open. Open one with browse."
    raise ToolError(f"Nothing was done. {advice}")


def _last_browse(log: CallLog) -> tuple[str, bool]:
    """Its URL and whether it was run, unless the page has been operated since."""
    last = ("", False)
    opened: list[str] = []
    for past in log.calls:
        if past.fate == "pending":  # this very call, and those after it
            break
        if past.call.name == browser_action.spec.name and past.ran:
            last = ("", False)
        elif past.call.name == browse.spec.name and past.fate == "ok":
            opened.append(str(parse_url(past.call.arguments["url"])))
            last = (opened[-1], True)
        elif past.call.name == browse.spec.name and past.fate == "reused":
            # The web guard has not seen this spelling, so the one that it has seen is opened.
            meant = normal_url(str(parse_url(past.call.arguments["url"])))
            last = next(((url, False) for url in opened if normal_url(url) == meant), last)
    return last


def _joined(outputs: Sequence[Output]) -> Output:
    sources = tuple(source for output in outputs for source in output.sources)
    return Output("\n".join(output.text for output in outputs), sources=sources)


# MERGED browser: A real browser for each agent: `browse` opens a page, and `browser_action` operates it.

__all__ = ["browse", "browser_action", "page_reminder"]
