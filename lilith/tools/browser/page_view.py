"""Telling the model what the browser shows: a page's text, a picture of it, or what changed."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import groupby

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.tool import Output, Source
from lilith.tools.browser import chromium, points
from lilith.tools.browser.controls import (
    Control,
    PageSnapshot,
    list_controls,
    matching_controls,
    visible_text,
)
from lilith.tools.browser.session import BrowserSession
from lilith.tools.http.address_guard import parse_url
from lilith.tools.loading import as_image, in_worker
from lilith.tools.services import Ctx
from lilith.tools.web.page_view import (
    PageCopy,
    live_copy,
    safe_name,
    save_download,
    show_page,
    text_copy,
    withheld,
)

MAX_KEPT_CHARS = 200  # of unchanged text between two changes, which may be what they refer to
MAX_GONE_CHARS = 300
SAME = "[…]"

CONTROLS_SHARE = 0.2  # of a result's room
CHANGES_SHARE = 0.5
MANY_LINKS = 5


def changes(before: str, after: str, room: int) -> str:
    """Describe the passages that are new, or else those that went. Return "" for no change.

    A table or a list is one passage, so a changed one is given whole: rows that it shares with the
    last page of results still count.
    """
    if before == after:
        return ""
    old = _passages(before)
    new = _passages(after)
    gone = list((Counter(old) - Counter(new)).elements())
    if not Counter(new) - Counter(old):
        if gone:
            return f"Nothing is new. This went away: {_cut(' / '.join(gone), MAX_GONE_CHARS)}"
        old = []  # only the order has changed, and all of it shows that
    fresh = _fresh(old, new, gone)
    text = "\n\n".join(fresh)
    if len(text) <= room:
        return text
    shown = text[:room].rpartition("\n")[0] or text[:room]
    offset = _place_in(after, shown)
    return f"{shown}\n[There is more. Read on with browse, at this URL and offset={offset}.]"


async def page_text(
    ctx: Ctx, session: BrowserSession, now: PageSnapshot, offset: int, query: str
) -> Output:
    """Return the page's text and controls.

    The text is what fetch_url would give or, once the page has been operated, all that is visible.
    """
    copy = _copy(ctx, session, now)
    seen = await _text(now)
    room = int(ctx.services.page_chars * (1 - CONTROLS_SHARE))
    controls = _controls_part(ctx, now, query) if not offset else ""
    output = None
    if not session.has_acted:
        try:
            output = await show_page(ctx, copy, offset, query, room)
        except ToolError:
            # A page that is only a form looks like a wall, but it can be operated.
            if not controls or await _is_bot_check(now):
                raise
    if output is None:
        all_of_it = text_copy(seen or "[The page shows no text.]", copy.names, copy.note)
        output = await show_page(ctx, all_of_it, offset, query, room)
    text = "\n\n".join(filter(None, [output.text, controls]))
    return replace(output, text=text, sources=(*output.sources, *_sources(session, copy, seen)))


async def page_changes(
    ctx: Ctx, session: BrowserSession, before: PageSnapshot, now: PageSnapshot
) -> Output:
    """Return what an action changed: the address, the text and the controls."""
    copy = _copy(ctx, session, now)
    seen = await _text(now)
    room = int(ctx.services.page_chars * CHANGES_SHARE)
    earlier = await _text(before)
    known = set(map(str, before.controls))
    controls = [control for control in now.controls if str(control) not in known]
    is_told_by_controls = controls and _without_choices(earlier) == _without_choices(seen)
    news = ""
    if not is_told_by_controls:
        news = await _news(ctx, earlier, seen, room)
    parts = [f"{'Still at' if now.url == before.url else 'Now at'} {now.url}"]
    status = await session.status()
    if status >= 400:
        parts.append(f"[It answered HTTP {status}.]")
    if copy.note:
        parts.append(f"[{copy.note}]")
    if news:
        parts.append(f"What changed:\n{news}")
    if controls:
        parts.append(f"New or changed controls:\n{_new_controls(ctx, controls, news)}")
    if not (news or controls):
        parts.append("Nothing on the page changed.")
    return Output("\n".join(parts), sources=_sources(session, copy, seen))


async def page_picture(ctx: Ctx, session: BrowserSession, now: PageSnapshot, top: int) -> Output:
    """Save a screenshot that starts `top` pixels down, and show it if the model sees images."""
    page = session.page
    copy = _copy(ctx, session, now)
    if refusal := await withheld(ctx, copy):
        return refusal
    height = int(await page.evaluate("document.documentElement.scrollHeight"))
    if not 0 <= top < max(height, 1):
        raise ToolError(f"offset {top} is outside the page, which is {height} pixels high.")
    await session.scroll_to(top)
    png = await page.screenshot()
    session.pictured = await session.load_time()
    path = await save_download(
        ctx.workspace, safe_name(f"{parse_url(copy.page.url).host}.png", ""), png
    )
    lines = [f"A screenshot of {copy.page.url} is saved as {path}."]
    bottom = top + chromium.HEIGHT
    if bottom < height:
        lines.append(f"The page is {height} pixels high. Go on with offset={bottom}.")
    if copy.note:
        lines.append(f"[{copy.note}]")
    images = []
    if ctx.services.sees_images:
        images.append(await as_image(path, png))
        if "browser_action" in ctx.log.effects:
            lines.append(points.ADVICE)
    else:
        lines.append("Ask inspect_visual_content about it.")
    text = "\n".join(filter(None, [*lines, _controls_part(ctx, now, "")]))
    return Output(text, sources=_sources(session, copy, await _text(now)), images=tuple(images))


def _passages(text: str) -> list[str]:
    return [passage for passage in text.split("\n\n") if passage]


def _fresh(old: list[str], new: list[str], gone: list[str]) -> list[str]:
    """Return the new passages, with short unchanged text between them kept and the rest elided."""
    unmatched = Counter(old)

    def is_new(passage: str) -> bool:
        unmatched[passage] -= 1
        return unmatched[passage] < 0

    runs = [(is_changed, list(run)) for is_changed, run in groupby(new, key=is_new)]
    long_gone = {p.partition("\n")[0]: p for p in gone if len(p) > MAX_KEPT_CHARS}
    fresh = []
    for place, (is_changed, run) in enumerate(runs):
        if is_changed:
            fresh += [_added(long_gone.get(p.partition("\n")[0]), p) for p in run]
        elif 0 < place < len(runs) - 1:
            fresh += run if sum(map(len, run)) <= MAX_KEPT_CHARS else [SAME]
    return fresh


def _added(earlier: str | None, passage: str) -> str:
    """Return a passage, or only its first and new lines if it is a table or list that grew."""
    if not earlier or not passage.startswith(f"{earlier}\n"):
        return passage
    first = passage.partition("\n")[0]
    return f"{first}\n{SAME}{passage.removeprefix(earlier)}"


def _place_in(text: str, shown: str) -> int:
    """Return the offset at which the last part of `shown` ends in the text that it came from."""
    place = 0
    for part in filter(None, map(str.strip, shown.split(SAME))):
        found = text.find(part, place)
        if found >= 0:
            place = found + len(part)
    return place


def _cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[:most]}…"


async def _news(ctx: Ctx, earlier: str, seen: str, room: int) -> str:
    """Return what has changed between two texts of a page, as the user's filters leave them."""
    earlier = await ctx.filter.apply(earlier)
    seen = await ctx.filter.apply(seen)
    news = await in_thread(partial(changes, earlier, seen, room))
    ctx.filter.exempt(news)
    return news


def _without_choices(text: str) -> str:
    """Return a page's text without the marks of selected options and ticked boxes."""
    from lilith.documents.html.markdown import SELECTED, TICKED, UNTICKED

    return text.replace(SELECTED, "").replace(TICKED, UNTICKED)


def _new_controls(ctx: Ctx, controls: list[Control], news: str) -> str:
    """List new controls, leaving out a table's row links if the text already shows many."""
    in_rows = {c.number for c in controls if c.near and c.href and f"]({c.href})" in news}
    if len(in_rows) < MANY_LINKS:
        return list_controls(controls, _controls_room(ctx))
    others = list_controls([c for c in controls if c.number not in in_rows], _controls_room(ctx))
    return f"{others}\n[{len(in_rows)} links stand in the text above. browse opens one.]".lstrip()


def _copy(ctx: Ctx, session: BrowserSession, now: PageSnapshot) -> PageCopy:
    """Return the snapshot as a page copy, with notes on dialogs and on what failed to load."""
    # A page that a script wrote has no address but that of the page that was opened.
    page = now.page if now.url.startswith("http") else replace(now.page, url=session.asked)
    copy = live_copy(page.url if session.has_acted else session.asked, page, ctx.services.as_of)
    notes = [copy.note, *session.activity.dialogs, *session.losses()]
    return replace(copy, note=" | ".join(filter(None, notes)))


async def _is_bot_check(snapshot: PageSnapshot) -> bool:
    from lilith.documents.html.page import wall

    return await in_worker(snapshot.url, wall, snapshot.html) == "bot"


async def _text(snapshot: PageSnapshot) -> str:
    """Return a snapshot's visible text, converting it only once."""
    if snapshot.text is None:
        snapshot.text = await in_worker(snapshot.url, visible_text, snapshot.html, snapshot.url)
    return snapshot.text


def _sources(session: BrowserSession, copy: PageCopy, seen: str) -> tuple[Source, ...]:
    text = "\n\n".join([seen, *session.activity.dialogs])
    return tuple(Source(name, text) for name in dict.fromkeys(copy.names))


def _controls_part(ctx: Ctx, now: PageSnapshot, query: str) -> str:
    """Return the list of controls for a result, or "" if browser_action is not offered."""
    controls = matching_controls(now.controls, query) if query.strip() else now.controls
    if not controls or "browser_action" not in ctx.log.effects:
        return ""
    return f"Controls, for browser_action:\n{list_controls(controls, _controls_room(ctx))}"


def _controls_room(ctx: Ctx) -> int:
    return int(ctx.services.page_chars * CONTROLS_SHARE)
