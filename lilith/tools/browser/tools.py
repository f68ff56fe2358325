"""The browser's tools: browse opens a page, and browser_action fills and operates it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import anyio
from pydantic import BeforeValidator

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.guards import CallLog
from lilith.core.messages import Message
from lilith.core.tool import Output, Resources, Source, tool
from lilith.core.urls import url_key
from lilith.documents.document import MAX_FILE_BYTES
from lilith.tools.browser.controls import (
    FORMATS,
    FRAME_SECONDS,
    Control,
    PageSnapshot,
    find_control,
    normal_label,
    some_of,
)
from lilith.tools.browser.page_view import page_changes, page_picture, page_text
from lilith.tools.browser.points import act_at, last_screenshot, point_in
from lilith.tools.browser.session import BrowserSession
from lilith.tools.http.address_guard import check_address, parse_url
from lilith.tools.http.client import ELSEWHERE, Fetched, StatusError
from lilith.tools.services import Ctx
from lilith.tools.web.page_view import PageCopy, explain_status, safe_name, save_download, withheld

if TYPE_CHECKING:
    from playwright.async_api import Download, ElementHandle


WAIT_SECONDS = 30.0
MAX_DOWNLOADS = 10  # in one call

TIMEOUT = 300  # a call may wait for other agents' browsers
PAGE_LOST = (
    "The browser was closed: its page was lost, with its cookies and all that was typed. To go on "
    "there, call browse and, in the same turn, browser_action with all of the form's fields. Do "
    "not repeat an action that has already taken effect."
)
REOPENED = "The page had been lost, so it was opened afresh."

# The schema asks for text, but a number is taken too.
Text = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]

Action = Literal["click", "type", "select", "scroll", "back", "wait"]
Use = Action | Literal["fill"]

CONTROL_MS = 8000  # for a control to become usable
MAX_NAMED_OPTIONS = 60
MAX_FIELDS = 20
PRESSED_KINDS = ("button", "link", "checkbox", "radio", "select", "tab", "option")
LIST_KINDS = ("select", "combobox")
BOX_KINDS = ("checkbox", "radio", "switch", "menuitemcheckbox", "menuitemradio")
ON = ("on", "true", "yes", "checked", "selected", "x", "1")
OFF = ("off", "false", "no", "unchecked", "0", "")

# A field for a date or a number drops what it cannot read. One for text may be emptied by a script.
MARK_TYPED = """(field, words) => {
  field.lilithTyped = true;
  return !words || field.value !== "" || /^(text|search|textarea)$/.test(field.type);
}"""

# The whole text is read wherever the window is, so scrolling only serves to make the page load
# more. It goes a screen at a time, since a long list may draw only the rows that are in view.
SCROLL = """async (direction) => {
  const scrolls = (box) => box.scrollHeight > box.clientHeight + 1
    && (box === document.scrollingElement || /auto|scroll/.test(getComputedStyle(box).overflowY));
  const inside = (root) => [...root.querySelectorAll("*")]
    .flatMap((box) => box.shadowRoot ? [box, ...inside(box.shadowRoot)] : [box]);
  const boxes = inside(document).filter(scrolls), text = document.body?.innerText;
  const places = () => boxes.map((box) => box.scrollTop).join();
  for (let step = 0, last; step < 40 && last !== places(); step++) {
    last = places();
    for (const box of boxes) box.scrollBy({top: direction * box.clientHeight, behavior: "instant"});
    await new Promise((resume) => setTimeout(resume, 60));
    if (document.body?.innerText !== text) return;
  }
}"""


@tool(read_only=True, timeout=TIMEOUT)
async def browse(
    ctx: Ctx, url: str, screenshot: bool = False, offset: int = 0, query: str = ""
) -> Output:
    """Open a page in a real browser, and list its controls. Slow: for JavaScript and forms. \
With offset, query or screenshot, the open page is read as it stands."""
    session = _session(ctx)
    url = str(parse_url(url))
    async with session.call():
        if session.is_at(url) and (screenshot or offset or query.strip()):
            session.begin()
        elif not await _open(ctx, session, url):
            return _joined(await _save_downloads(ctx, session))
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
            done = await _perform(ctx, session, action, target, text, fields or {})
            session.has_acted = session.numbers_hold = True
            await session.settle()
        finally:
            session.activity.answer = None
        if before is not last_shown:
            done = f"{REOPENED} {done}"
        downloads = await _save_downloads(ctx, session)
        now = session.shown = await session.snapshot()
        return _joined([Output(done), *downloads, await page_changes(ctx, session, before, now)])


def page_reminder(resources: Resources) -> Callable[[Sequence[Message]], str | None]:
    """Return a reminder that tells the model, once, that the page it used earlier is gone."""
    asked = False

    def remind(history: Sequence[Message]) -> str | None:
        nonlocal asked
        if asked:
            return None
        asked = True  # any later page is opened in this process
        if BrowserSession in resources:
            return None
        names = {browse.spec.name, browser_action.spec.name}
        for message in history:
            if any(result.name in names for result in message.results):
                return PAGE_LOST
        return None
        return None

    return remind


async def _save_downloads(ctx: Ctx, session: BrowserSession) -> list[Output]:
    """Save the browser's finished downloads in the workspace, and return a note on each.

    One that takes long is left running, and a later call saves it.
    """
    waiting = session.activity.downloads
    said = []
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
    """Move one download into the workspace, unless it is too large or must be withheld."""
    file = await download.path()
    if await in_thread(lambda: file.stat().st_size) > MAX_FILE_BYTES:
        return Output(f"{name} is over the limit of {MAX_FILE_BYTES >> 20} MB, and was not saved.")
    data = await in_thread(file.read_bytes)
    # A file that a script made has no address but its page's.
    url = download.url if download.url.startswith("http") else page_url
    fetched = Fetched(url, "", data, f'attachment; filename="{name}"')
    refusal = await withheld(ctx, PageCopy(fetched, (url,)))
    if refusal:
        return refusal
    path = await save_download(ctx.workspace, name, data)
    return Output(f"Downloaded to the workspace as {path} ({len(data):,} bytes). Use read_file.")


def _session(ctx: Ctx) -> BrowserSession:
    return ctx.services.own.get(BrowserSession, partial(BrowserSession, ctx.services.settings))


async def _open(ctx: Ctx, session: BrowserSession, url: str) -> bool:
    """Check a URL and open it. Return whether it is a page rather than a download."""
    await check_address(ctx.services.settings, url)
    return await session.open(url)


async def _loaded(session: BrowserSession) -> PageSnapshot:
    """Return a snapshot of the page, or raise ToolError if it came with an error status."""
    snapshot = await session.snapshot()
    status = await session.status()
    if status >= 400:
        session.shown = snapshot  # the way back is still open
        raise await explain_status(StatusError(status, snapshot.page), ELSEWHERE)
    return snapshot


async def _page_meant(ctx: Ctx, session: BrowserSession) -> PageSnapshot:
    """Return the page that the model takes to be open, opening it again if needed.

    Its last `browse` may not have run here: it was answered from the journal, as after an approval,
    or as a duplicate. That is only a read, so it is made now. An action never is.
    """
    url, was_run = _last_browse(ctx.log)
    is_open = session.shown and (was_run or session.is_at(url))
    if url and not is_open and await _open(ctx, session, url):
        session.numbers_hold = bool(session.numbers)
        session.shown = await _loaded(session)
        if _was_pictured_untouched(ctx.log, url):
            session.pictured = await session.load_time()
    if session.shown:
        return session.shown
    has_browsed = any(past.call.name == browse.spec.name for past in ctx.log.calls)
    advice = PAGE_LOST if has_browsed else "No page is open. Open one with browse."
    raise ToolError(f"Nothing was done. {advice}")


def _was_pictured_untouched(log: CallLog, url: str) -> bool:
    """Return whether the last screenshot showed this URL as it looks when it is opened afresh."""
    screenshot = last_screenshot(log)
    if not screenshot or str(parse_url(screenshot.arguments["url"])) != url:
        return False
    actions = (past for past in log.calls if past.call.name == browser_action.spec.name)
    return not any(past.ran and past.fate != "pending" for past in actions)


def _last_browse(log: CallLog) -> tuple[str, bool]:
    """Return the last browse call's URL and whether it ran, or "" if an action followed it."""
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
            meant = url_key(str(parse_url(past.call.arguments["url"])))
            last = next(((url, False) for url in opened if url_key(url) == meant), last)
    return last


def _joined(outputs: Sequence[Output]) -> Output:
    sources: tuple[Source, ...] = ()
    for output in outputs:
        sources += output.sources
    return Output("\n".join(output.text for output in outputs), sources=sources)


async def _perform(
    ctx: Ctx,
    session: BrowserSession,
    action: Action,
    target: str,
    text: str,
    fields: Mapping[str, str],
) -> str:
    """Fill the fields, then act, and return what was done. If a field fails, do not act."""
    if len(fields) > MAX_FIELDS:
        raise ToolError(f"Nothing was done: one call fills at most {MAX_FIELDS} fields.")
    done: list[str] = []
    try:
        for label, value in fields.items():
            done.append(await _fill(session, label, value))
            session.has_acted = True
            await session.settle()  # a field's choices may depend on the one before it
            session.renew_time()
        if target or not fields or action not in ("type", "select"):
            done.append(await _act(ctx, session, action, target, text))
    except ToolError as error:
        if not fields:
            raise
        stop = "The next step failed" if done else "The first field failed"
        raise ToolError(" ".join([*done, f"{stop}, so the call stopped there. {error}"])) from error
    return " ".join(done)


async def _fill(session: BrowserSession, label: str, value: str) -> str:
    """Set one field, by selecting, ticking or typing as its kind requires."""
    control, element = await _usable(session, "fill", label)
    if control.kind in LIST_KINDS:
        return await _select(session, control, element, value)
    if control.kind in BOX_KINDS:
        return await _tick(control, element, value)
    return await _type(control, element, value)


async def _act(ctx: Ctx, session: BrowserSession, action: Action, target: str, text: str) -> str:
    """Carry out one action, and return a sentence that says what was done."""
    if action == "wait":
        return "Waited."
    if action == "back":
        await session.back()
        return "Went back."
    if point := point_in(target):
        return await act_at(ctx, session, action, point, text)
    if action == "scroll":
        return await _scroll(session, target, text)
    control, element = await _usable(session, action, target)
    if action == "type":
        return await _type(control, element, text)
    if action == "select":
        return await _select(session, control, element, text)
    await _click(control, element)
    return f'Clicked "{control.label}".'


async def _usable(
    session: BrowserSession, use: Use, target: str
) -> tuple[Control, "ElementHandle"]:
    """Return the target control and its element, or raise ToolError if it is disabled."""
    control, element = await _locate(session, use, target)
    if control.is_disabled:
        raise ToolError(f"Nothing was done: {control} cannot be used now.")
    return control, element


async def _locate(
    session: BrowserSession, use: Use, target: str
) -> tuple[Control, "ElementHandle"]:
    """Return the control that `target` names on the current page, and its element."""
    snapshot = await session.snapshot()
    controls = snapshot.controls
    # A search box and its button often have the same label. The use tells which is meant.
    namesakes = [
        control for control in controls if normal_label(control.label) == normal_label(target)
    ]
    unsuited = [control for control in namesakes if not _suits(control, use)]
    if len(unsuited) < len(namesakes):
        controls = [control for control in controls if control not in unsuited]
    control = find_control(controls, target, numbers_hold=session.numbers_hold)
    return control, await snapshot.element(control)


def _suits(control: Control, use: Use) -> bool:
    """Return whether a control is of a kind that can be used in this way."""
    if use == "fill":
        return control.kind not in ("button", "link", "tab")
    if use == "select":
        return control.kind in LIST_KINDS
    return (control.kind in PRESSED_KINDS) == (use == "click")


async def _click(control: Control, element: "ElementHandle") -> None:
    from playwright.async_api import TimeoutError

    try:
        await element.click(timeout=CONTROL_MS, no_wait_after=True)
    except TimeoutError as error:
        raise ToolError(
            f"{control} could not be clicked. If a banner or a dialog covers it, close that first."
        ) from error


async def _tick(control: Control, element: "ElementHandle", value: str) -> str:
    """Turn a check box, switch or radio button on or off, as `value` says."""
    if normal_label(value) not in (*ON, *OFF, normal_label(control.label)):
        raise ToolError(f'Nothing was done: {control} takes "on" or "off".')
    is_wanted = normal_label(value) not in OFF or normal_label(value) == normal_label(control.label)
    if control.is_on and not is_wanted and "radio" in control.kind:
        raise ToolError(f"Nothing was done: {control} goes off when another is turned on.")
    if control.is_on != is_wanted:
        await _click(control, element)
    return f'Turned "{control.label}" {"on" if is_wanted else "off"}.'


async def _type(control: Control, element: "ElementHandle", text: str) -> str:
    """Type into a field, and press Enter if the text ends with a line break."""
    from playwright.async_api import Error

    if control.kind in PRESSED_KINDS:
        raise ToolError(f"Nothing was done: {control} takes no text. Use click or select.")
    # Models often send the line break escaped.
    words = text.removesuffix("\n").removesuffix("\\n")
    is_taken = False
    with suppress(Error):
        await element.fill(words, timeout=CONTROL_MS)
        is_taken = await element.evaluate(MARK_TYPED, words)
    if not is_taken:
        example = FORMATS.get(control.kind)
        advice = f"Write it like {example}." if example else "It may be read-only."
        raise ToolError(f"{control} did not take {words!r}. {advice}")
    if words == text:
        await element.press("End")  # filling presses no key, and many fields listen only for keys
        return f'Typed into "{control.label}".'
    await element.press("Enter", no_wait_after=True)
    return f'Typed into "{control.label}" and pressed Enter.'


async def _select(
    session: BrowserSession, control: Control, element: "ElementHandle", text: str
) -> str:
    """Choose an option in a native list, a box, or a list drawn by a script."""
    if control.kind == "select":
        places = _options(control, text)
        await element.select_option(index=places, timeout=CONTROL_MS)
        return f'Selected {some_of([control.options[n] for n in places])} in "{control.label}".'
    if control.kind in ("checkbox", "radio", "option"):
        if not control.is_on:
            await _click(control, element)
        return f'Selected "{control.label}".'
    await _click(control, element)  # a list drawn by a script has to be opened first
    await session.settle()
    option, entry = await _locate(session, "click", text)
    await _click(option, entry)
    return f'Selected {option.label} in "{control.label}".'


def _options(control: Control, text: str) -> list[int]:
    """Return the index of the option that each line names, by its label or a unique part of it."""
    labels = [normal_label(option) for option in control.options]
    places = []
    for wanted in map(normal_label, text.strip().split("\n")):
        partly = [place for place, label in enumerate(labels) if wanted in label]
        if wanted not in labels and len(partly) != 1:
            options = [control.options[place] for place in partly] or control.options
            raise ToolError(
                f'Nothing was done: give in `text` one option of "{control.label}": '
                f"{some_of(options, MAX_NAMED_OPTIONS)}"
            )
        places.append(labels.index(wanted) if wanted in labels else partly[0])
    return places


async def _scroll(session: BrowserSession, target: str, text: str) -> str:
    """Scroll to a control, or scroll every frame up or down to make it load more."""
    from playwright.async_api import Error

    if normal_label(target) not in ("", "page", "up", "down", "top", "bottom"):
        control, element = await _locate(session, "scroll", target)
        await element.scroll_into_view_if_needed(timeout=CONTROL_MS)
        return f'Scrolled to "{control.label}".'
    is_up = bool({normal_label(target), normal_label(text)} & {"up", "top"})
    for frame in session.page.frames:
        with suppress(Error), anyio.move_on_after(FRAME_SECONDS):
            await frame.evaluate(SCROLL, -1 if is_up else 1)
    return "Scrolled up." if is_up else "Scrolled down."
