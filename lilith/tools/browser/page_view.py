"""Telling the model what the browser shows: a page's text, a picture of it, or what changed."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import groupby

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.tool import Output, Source
from lilith.tools.browser import chromium
from lilith.tools.browser.controls import Control, Snapshot, listing, matching, visible_text
from lilith.tools.browser.session import Session
from lilith.tools.http.address_guard import parse_url
from lilith.tools.loading import as_image, in_worker
from lilith.tools.services import Ctx
from lilith.tools.web.page_view import Copy, live_copy, safe_name, save, show, text_copy, withheld

# MERGED changes: What is new in a page's text, in few words.

MAX_KEPT_CHARS = 200  # of unchanged text between two changes, which may be what they refer to
MAX_GONE_CHARS = 300
SAME = "[…]"


def changes(before: str, after: str, room: int) -> str:
    """The passages that are new, or else those that went; empty if the text is the same.

    A table or a list is one passage, so a changed one is given whole: rows that it shares with
    the last page of results still count.
    """
    if before == after:
        return ""
    old, new = _passages(before), _passages(after)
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


def _passages(text: str) -> list[str]:
    return [passage for passage in text.split("\n\n") if passage]


def _fresh(old: list[str], new: list[str], gone: list[str]) -> list[str]:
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
    """Of a table or a list that has only grown, its first line and the new ones."""
    if not earlier or not passage.startswith(f"{earlier}\n"):
        return passage
    first = passage.partition("\n")[0]
    return f"{first}\n{SAME}{passage.removeprefix(earlier)}"


def _place_in(text: str, shown: str) -> int:
    """Where the last part of `shown` ends in the text that it was taken from."""
    place = 0
    for part in filter(None, map(str.strip, shown.split(SAME))):
        if (found := text.find(part, place)) >= 0:
            place = found + len(part)
    return place


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


# MERGED showing: Telling the model what the browser shows: a page's text, a picture of it, or what changed.

CONTROLS_SHARE = 0.2  # of a result's room
CHANGES_SHARE = 0.5
MANY_LINKS = 5


async def page_text(ctx: Ctx, session: Session, now: Snapshot, offset: int, query: str) -> Output:
    """The page as fetch_url would give it, or all that it shows once it has been operated."""
    copy, seen = _copy(ctx, session, now), await _text(now)
    room = int(ctx.services.page_chars * (1 - CONTROLS_SHARE))
    controls = _controls_part(ctx, now, query) if not offset else ""
    output = None
    if not session.has_acted:
        try:
            output = await show(ctx, copy, offset, query, room)
        except ToolError:
            # A page that is only a form looks like a wall, but it can be operated.
            if not controls or await _is_bot_check(now):
                raise
    if output is None:
        all_of_it = text_copy(seen or "[The page shows no text.]", copy.names, copy.note)
        output = await show(ctx, all_of_it, offset, query, room)
    text = "\n\n".join(filter(None, [output.text, controls]))
    return replace(output, text=text, sources=(*output.sources, *_sources(session, copy, seen)))


async def page_changes(ctx: Ctx, session: Session, before: Snapshot, now: Snapshot) -> Output:
    copy, seen = _copy(ctx, session, now), await _text(now)
    room = int(ctx.services.page_chars * CHANGES_SHARE)
    earlier = await _text(before)
    known = set(map(str, before.controls))
    controls = [control for control in now.controls if str(control) not in known]
    is_told_by_controls = controls and _without_choices(earlier) == _without_choices(seen)
    news = "" if is_told_by_controls else await _news(ctx, earlier, seen, room)
    parts = [f"{'Still at' if now.url == before.url else 'Now at'} {now.url}"]
    if (status := await session.status()) >= 400:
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


async def page_picture(ctx: Ctx, session: Session, now: Snapshot, top: int) -> Output:
    page, copy = session.page, _copy(ctx, session, now)
    if refusal := await withheld(ctx, copy):
        return refusal
    height = int(await page.evaluate("document.documentElement.scrollHeight"))
    if not 0 <= top < max(height, 1):
        raise ToolError(f"offset {top} is outside the page, which is {height} pixels high.")
    await page.evaluate("top => scrollTo({top, behavior: 'instant'})", top)
    png = await page.screenshot()
    path = await save(ctx.workspace, safe_name(f"{parse_url(copy.page.url).host}.png", ""), png)
    lines = [f"A screenshot of {copy.page.url} is saved as {path}."]
    if (bottom := top + chromium.HEIGHT) < height:
        lines.append(f"The page is {height} pixels high. Go on with offset={bottom}.")
    if copy.note:
        lines.append(f"[{copy.note}]")
    if not ctx.services.sees_images:
        lines.append("Ask inspect_visual_content about it.")
    images = (await as_image(path, png),) if ctx.services.sees_images else ()
    text = "\n".join(filter(None, [*lines, _controls_part(ctx, now, "")]))
    return Output(text, sources=_sources(session, copy, await _text(now)), images=images)


async def _news(ctx: Ctx, earlier: str, seen: str, room: int) -> str:
    """Return what has changed between two texts of a page, as the user's filters leave them."""
    earlier, seen = await ctx.filter.apply(earlier), await ctx.filter.apply(seen)
    news = await in_thread(partial(changes, earlier, seen, room))
    ctx.filter.exempt(news)
    return news


def _without_choices(text: str) -> str:
    from lilith.documents.html.markdown import SELECTED, TICKED, UNTICKED

    return text.replace(SELECTED, "").replace(TICKED, UNTICKED)


def _new_controls(ctx: Ctx, controls: list[Control], news: str) -> str:
    """A link in every row of a table would repeat the table, which shows its URL already."""
    in_rows = {c.number for c in controls if c.near and c.href and f"]({c.href})" in news}
    if len(in_rows) < MANY_LINKS:
        return listing(controls, _controls_room(ctx))
    others = listing([c for c in controls if c.number not in in_rows], _controls_room(ctx))
    return f"{others}\n[{len(in_rows)} links stand in the text above. browse opens one.]".lstrip()


def _copy(ctx: Ctx, session: Session, now: Snapshot) -> Copy:
    # A page that a script wrote has no address but that of the page that was opened.
    page = now.page if now.url.startswith("http") else replace(now.page, url=session.asked)
    copy = live_copy(page.url if session.has_acted else session.asked, page, ctx.services.as_of)
    notes = [copy.note, *session.activity.dialogs, *session.losses()]
    return replace(copy, note=" | ".join(filter(None, notes)))


async def _is_bot_check(snapshot: Snapshot) -> bool:
    from lilith.documents.html.page import wall

    return await in_worker(snapshot.url, wall, snapshot.html) == "bot"


async def _text(snapshot: Snapshot) -> str:
    if snapshot.text is None:
        snapshot.text = await in_worker(snapshot.url, visible_text, snapshot.html, snapshot.url)
    return snapshot.text


def _sources(session: Session, copy: Copy, seen: str) -> tuple[Source, ...]:
    text = "\n\n".join([seen, *session.activity.dialogs])
    return tuple(Source(name, text) for name in dict.fromkeys(copy.names))


def _controls_part(ctx: Ctx, now: Snapshot, query: str) -> str:
    controls = matching(now.controls, query) if query.strip() else now.controls
    if not controls or "browser_action" not in ctx.log.effects:
        return ""
    return f"Controls, for browser_action:\n{listing(controls, _controls_room(ctx))}"


def _controls_room(ctx: Ctx) -> int:
    return int(ctx.services.page_chars * CONTROLS_SHARE)
