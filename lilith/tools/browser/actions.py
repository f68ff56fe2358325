"""What can be done to a page."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

import anyio

from lilith.core.errors import ToolError
from lilith.tools.browser.controls import FORMATS, FRAME_SECONDS, Control, find, plain, some_of

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle

    from lilith.tools.browser.session import Session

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


async def perform(
    session: "Session", action: Action, target: str, text: str, fields: Mapping[str, str]
) -> str:
    """Fill the fields, then act, and say what was done. A half-filled form is never sent."""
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
            done.append(await _act(session, action, target, text))
    except ToolError as error:
        if not fields:
            raise
        stop = "The next step failed" if done else "The first field failed"
        raise ToolError(" ".join([*done, f"{stop}, so the call stopped there. {error}"])) from error
    return " ".join(done)


async def _fill(session: "Session", label: str, value: str) -> str:
    control, element = await _usable(session, "fill", label)
    if control.kind in LIST_KINDS:
        return await _select(session, control, element, value)
    if control.kind in BOX_KINDS:
        return await _tick(control, element, value)
    return await _type(control, element, value)


async def _act(session: "Session", action: Action, target: str, text: str) -> str:
    if action == "wait":
        return "Waited."
    if action == "back":
        await session.back()
        return "Went back."
    if action == "scroll":
        return await _scroll(session, target, text)
    control, element = await _usable(session, action, target)
    if action == "type":
        return await _type(control, element, text)
    if action == "select":
        return await _select(session, control, element, text)
    await _click(control, element)
    return f'Clicked "{control.label}".'


async def _usable(session: "Session", use: Use, target: str) -> tuple[Control, "ElementHandle"]:
    control, element = await _locate(session, use, target)
    if control.is_disabled:
        raise ToolError(f"Nothing was done: {control} cannot be used now.")
    return control, element


async def _locate(session: "Session", use: Use, target: str) -> tuple[Control, "ElementHandle"]:
    snapshot = await session.snapshot()
    controls = snapshot.controls
    # A search box and its button often have the same label. The use tells which is meant.
    if any(plain(c.label) == plain(target) and _suits(c, use) for c in controls):
        controls = [c for c in controls if plain(c.label) != plain(target) or _suits(c, use)]
    control = find(controls, target, numbers_hold=session.numbers_hold)
    return control, await snapshot.element(control)


def _suits(control: Control, use: Use) -> bool:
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
    if plain(value) not in (*ON, *OFF, plain(control.label)):
        raise ToolError(f'Nothing was done: {control} takes "on" or "off".')
    is_wanted = plain(value) not in OFF or plain(value) == plain(control.label)
    if control.is_on and not is_wanted and "radio" in control.kind:
        raise ToolError(f"Nothing was done: {control} goes off when another is turned on.")
    if control.is_on != is_wanted:
        await _click(control, element)
    return f'Turned "{control.label}" {"on" if is_wanted else "off"}.'


async def _type(control: Control, element: "ElementHandle", text: str) -> str:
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


async def _select(session: "Session", control: Control, element: "ElementHandle", text: str) -> str:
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
    """The place of the option that each line names: by its whole label, or a part only it has."""
    labels, places = [plain(option) for option in control.options], []
    for wanted in map(plain, text.strip().split("\n")):
        partly = [place for place, label in enumerate(labels) if wanted in label]
        if wanted not in labels and len(partly) != 1:
            options = [control.options[place] for place in partly] or control.options
            raise ToolError(
                f'Nothing was done: give in `text` one option of "{control.label}": '
                f"{some_of(options, MAX_NAMED_OPTIONS)}"
            )
        places.append(labels.index(wanted) if wanted in labels else partly[0])
    return places


async def _scroll(session: "Session", target: str, text: str) -> str:
    from playwright.async_api import Error

    if plain(target) not in ("", "page", "up", "down", "top", "bottom"):
        control, element = await _locate(session, "scroll", target)
        await element.scroll_into_view_if_needed(timeout=CONTROL_MS)
        return f'Scrolled to "{control.label}".'
    is_up = bool({plain(target), plain(text)} & {"up", "top"})
    for frame in session.page.frames:
        with suppress(Error), anyio.move_on_after(FRAME_SECONDS):
            await frame.evaluate(SCROLL, -1 if is_up else 1)
    return "Scrolled up." if is_up else "Scrolled down."
