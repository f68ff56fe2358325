"""Clicking and scrolling at a point of the last screenshot, for maps and canvases."""

import re

from lilith.core.errors import ToolError
from lilith.core.guards import CallLog
from lilith.core.messages import ToolCall
from lilith.tools.browser.chromium import HEIGHT, WIDTH
from lilith.tools.browser.controls import normal_label
from lilith.tools.browser.session import BrowserSession
from lilith.tools.services import Ctx

ADVICE = (
    f"It is {WIDTH}x{HEIGHT} pixels. On a map or canvas, browser_action can click or scroll at a "
    'point of it, as in target="x=640,y=300".'
)
WHEEL_PIXELS = 300
WHEEL_TURNS = {"down": (0, 1), "up": (0, -1), "right": (1, 0), "left": (-1, 0)}

_NUMBER = r"\s*=\s*(-?\d+(?:\.\d+)?)"
_POINT = re.compile(rf"x{_NUMBER}[,\s]+y{_NUMBER}", re.IGNORECASE)


def point_in(target: str) -> tuple[float, float] | None:
    """Return the point that a target such as "x=640,y=300" names, or None for any other target."""
    found = _POINT.fullmatch(target.strip("() "))
    return (float(found[1]), float(found[2])) if found else None


def last_screenshot(log: CallLog) -> ToolCall | None:
    """Return the last call that showed a screenshot, or that pointed back to one."""
    for past in reversed(log.calls):
        is_screenshot = past.call.name == "browse" and past.call.arguments.get("screenshot")
        if is_screenshot and past.fate in ("ok", "reused"):
            return past.call
    return None


async def act_at(
    ctx: Ctx, session: BrowserSession, action: str, point: tuple[float, float], text: str
) -> str:
    """Click or turn the wheel at a point, and return a sentence that says what was done.

    The window is first put back where the screenshot was taken, since actions move it.
    """
    x, y = point
    direction = normal_label(text) or "down"
    screenshot = last_screenshot(ctx.log)
    if not ctx.services.sees_images:
        raise ToolError("Nothing was done: you cannot see the page, so name a control.")
    if action not in ("click", "scroll"):
        raise ToolError("Nothing was done: only click and scroll take a point.")
    if action == "scroll" and direction not in WHEEL_TURNS:
        raise ToolError(f"Nothing was done: give in `text` one of {', '.join(WHEEL_TURNS)}.")
    if not (0 <= x < WIDTH and 0 <= y < HEIGHT):
        raise ToolError(f"Nothing was done: the point is outside the {WIDTH}x{HEIGHT} screenshot.")
    if not screenshot or session.pictured != await session.load_time():
        raise ToolError("Nothing was done: first see this page, with browse and screenshot=true.")
    await session.scroll_to(int(float(screenshot.arguments.get("offset") or 0)))
    mouse = session.page.mouse
    if action == "click":
        await mouse.click(x, y)
        done = "Clicked"
    else:
        across, down = WHEEL_TURNS[direction]
        await mouse.move(x, y)
        await mouse.wheel(across * WHEEL_PIXELS, down * WHEEL_PIXELS)
        done = f"Scrolled {direction}"
    return f"{done} at x={x:g},y={y:g}. Only a new screenshot shows whether a drawing changed."
