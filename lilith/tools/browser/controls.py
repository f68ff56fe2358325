"""Snapshots of a page and its controls: numbering them, listing them and finding one."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, cast

import anyio

from lilith.core.errors import ToolError
from lilith.tools.http.client import ELSEWHERE, MAX_BYTES, Fetched

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame, JSHandle


MAX_OPTIONS = 12
MAX_CANDIDATES = 10
# These kinds of field take one spelling only, whichever they show to a person.
FORMATS = {
    "date": "2020-12-31",
    "datetime-local": "2020-12-31T23:59",
    "month": "2020-12",
    "week": "2020-W53",
    "time": "23:59",
    "number": "1234.5",
}

_PAGER = re.compile(r"\d{1,3}|\W+|.*\b(?:next|previous|prev|more|older|newer|last)\b.{0,12}", re.I)
_NUMBERED = re.compile(r"(?P<bracket>[\[#])?(?P<number>\d{1,9})[\].]?(?: +(?P<words>.+))?")

MAX_FRAMES = 10  # in one frame
MAX_DEPTH = 3
FRAME_SECONDS = 5.0  # a frame that has not begun to load never answers
# The page keeps the elements for as long as it lasts, but need not keep the markup.
TAKE_FACTS = "found => { const { facts } = found; delete found.facts; return facts }"


@dataclass
class Control:
    """A link, button or field of a page, as it is described to the model."""

    kind: str
    label: str
    value: str = ""
    is_on: bool = False  # checked, selected or unfolded
    is_disabled: bool = False
    is_needed: bool = False  # its form requires a value, and it has none
    complaint: str = ""  # why its form refuses its value
    options: list[str] = field(default_factory=list)
    href: str = ""
    near: str = ""  # the words around it, where others have the same label
    in_dialog: bool = False
    in_margin: bool = False
    number: int = 0

    def __str__(self) -> str:
        parts = [f'[{self.number}] {self.kind} "{self.label}"']
        if self.value:
            parts.append(f'= "{self.value}"')
        elif self.kind in FORMATS:
            parts.append(f"(like {FORMATS[self.kind]})")
        if self.is_on or self.kind == "checkbox":
            parts.append("(on)" if self.is_on else "(off)")
        if self.is_disabled:
            parts.append("(disabled)")
        if self.complaint:
            parts.append(f"(refused: {self.complaint})")
        elif self.is_needed:
            parts.append("(required)")
        if self.options:
            parts.append(f"of {some_of(self.options)}")
        if self.near:
            parts.append(f"in: {self.near}")
        return " ".join(parts)


class ControlNumbers(dict[Hashable, int]):
    """The number of each control seen so far, by its kind, label and surrounding words.

    A control keeps its number when the page is drawn again. A number that the model took from
    another page finds nothing, rather than the wrong control.
    """

    def give(self, controls: Sequence[Control]) -> None:
        """Set each control's number, reusing the one that it had before."""
        seen: Counter[Hashable] = Counter()
        for control in controls:
            identity = (control.kind, control.label, control.near)
            seen[identity] += 1
            control.number = self.setdefault((identity, seen[identity]), len(self) + 1)


@dataclass
class PageSnapshot:
    """A page's markup and controls at one moment, including those of its frames."""

    url: str
    html: str
    controls: list[Control] = field(default_factory=list)
    places: list[tuple["JSHandle", int]] = field(default_factory=list)  # of each control's element
    text: str | None = None  # what it shows, once that has been worked out

    @property
    def page(self) -> Fetched:
        return Fetched(self.url, "text/html; charset=utf-8", self.html.encode(errors="replace"))

    async def element(self, control: Control) -> "ElementHandle":
        """Return the live element of one of the snapshot's controls."""
        found, place = self.places[self.controls.index(control)]
        handle = await found.evaluate_handle("(found, place) => found.elements[place]", place)
        return cast("ElementHandle", handle)


def some_of(options: Sequence[str], most: int = MAX_OPTIONS) -> str:
    """Join the first few options, and say how many more there are."""
    rest = [f"and {len(options) - most} more"] if len(options) > most else []
    return " | ".join([*options[:most], *rest])


def list_controls(controls: Sequence[Control], room: int) -> str:
    """List the controls that fit in `room` characters, preferring buttons and fields to links."""
    listed = []
    left = room
    for control in sorted(controls, key=_rank):
        left -= len(str(control)) + 1
        if left < 0:
            break
        listed.append(control)
    lines = [str(control) for control in sorted(listed, key=lambda control: control.number)]
    if unlisted := len(controls) - len(listed):
        lines.append(f"[{unlisted} more. Name one by its label, or find it with browse's query.]")
    return "\n".join(lines)


def matching_controls(controls: Sequence[Control], query: str) -> list[Control]:
    """Return the controls that have the most of the query's words."""
    words = normal_label(query).split()
    hits = []
    for control in controls:
        text = normal_label(f"{control.label} {control.near} {' '.join(control.options)}")
        hits.append(sum(word in text for word in words))
    most = max([1, *hits])
    return [control for control, count in zip(controls, hits, strict=True) if count == most]


def find_control(controls: Sequence[Control], target: str, *, numbers_hold: bool = True) -> Control:
    """Return the one control that `target` names by label, number or both, or raise ToolError.

    `numbers_hold` is false where the model's numbers come from an earlier load of the page.
    """
    wanted = normal_label(target)
    if not wanted:
        raise ToolError("Say in `target` which control to use, by its label or its number.")
    found = [control for control in controls if normal_label(control.label) == wanted]
    numbered = _NUMBERED.fullmatch(target.strip())
    if numbered:
        number = int(numbered["number"])
        words = normal_label(numbered["words"] or "")
        if numbered["bracket"]:  # without one, "2" may also be the label of a link to page 2
            found = []
        if not (words or numbers_hold or found):
            raise ToolError(
                "Nothing was done: the page had to be opened again, so its numbers may have "
                f'changed. Give the number with its label, as in "[{number}] Search".'
            )
        for control in controls:
            fits = control.number == number and words in normal_label(str(control))
            if fits and control not in found:
                found.append(control)
    elif not found:  # a label's first words will do, but "Order" must not click "Cancel order"
        found = [
            control for control in controls if normal_label(control.label).startswith(f"{wanted} ")
        ]
    if not found:
        raise _missing(controls, target)
    return _only(found, target)


def normal_label(words: str) -> str:
    """Normalise a label for comparison: its case, spaces and surrounding punctuation."""
    return " ".join(words.casefold().split()).strip("\"':* ")


async def snapshot_of(frame: "Frame", depth: int = 0) -> PageSnapshot:
    """Take a snapshot of a frame and of the frames inside it."""
    from playwright.async_api import Error

    found = await frame.evaluate_handle(_script())
    if await found.evaluate("found => found.facts.length") > MAX_BYTES:
        raise ToolError(f"{frame.url} grows past the limit of {MAX_BYTES >> 20} MB. {ELSEWHERE}")
    facts = json.loads(await found.evaluate(TAKE_FACTS))
    controls = [Control(**described) for described in facts["controls"]]
    places = [(found, index) for index in range(len(controls))]
    whole = PageSnapshot(frame.url, facts["html"], controls, places)
    inner_frames = min(facts["frames"], MAX_FRAMES) if depth < MAX_DEPTH else 0
    for place in range(inner_frames):
        with suppress(Error), anyio.move_on_after(FRAME_SECONDS):
            holder = await found.evaluate_handle("(found, place) => found.frames[place]", place)
            child = await cast("ElementHandle", holder).content_frame()
            if child and child.url and not is_error_page(child.url):
                part = await snapshot_of(child, depth + 1)
                whole.html = whole.html.replace(f"<!--frame {place}-->", f"<div>{part.html}</div>")
                whole.controls += part.controls
                whole.places += part.places
    if depth:  # a mark left here would be taken for one of the outer frame's
        whole.html = whole.html.replace("<!--frame ", "<!--")
    return whole


def is_error_page(url: str) -> bool:
    return url.startswith("chrome-error:")


def visible_text(html: str, url: str) -> str:
    """Return all that a person would see on a page, as Markdown. Call it in a worker."""
    from lilith.documents.html.markdown import html_to_markdown
    from lilith.documents.html.tree import parse, remove

    tree = parse(html)
    if tree.body:
        remove(tree.body, "[data-unseen]")
    return html_to_markdown(tree.html or "", url)


def _rank(control: Control) -> tuple[bool, ...]:
    """Return a sort key that puts the controls most worth listing first."""
    is_pager = bool(_PAGER.fullmatch(control.label))
    is_plain_link = control.kind == "link" and not is_pager
    is_repeated = bool(control.near) and not is_pager
    return not control.in_dialog, is_plain_link, is_repeated, control.in_margin and not is_pager


def _only(found: list[Control], target: str) -> Control:
    """Return the one candidate, preferring enabled ones and dialogs. Raise ToolError if unclear."""
    found = [control for control in found if not control.is_disabled] or found
    found = [control for control in found if control.in_dialog] or found
    if len(found) == 1 or all(c.href and c.href == found[0].href for c in found):
        return found[0]
    lines = "\n".join(map(str, found[:MAX_CANDIDATES]))
    raise ToolError(
        f"Nothing was done: {len(found)} controls fit {target!r}. Give one's number in brackets, "
        f'as in "[{found[0].number}] {found[0].label}".\n{lines}'
    )


def _missing(controls: Sequence[Control], target: str) -> ToolError:
    """Return the error for a control that is not there, listing those with similar labels."""
    wanted = normal_label(target)
    alike = get_close_matches(wanted, {normal_label(control.label) for control in controls})
    close = []
    for control in controls:
        label = normal_label(control.label)
        if label in alike or wanted in label:
            close.append(control)
    known = list_controls(close or controls, room=1000) or "no controls"
    return ToolError(f"Nothing was done: the page has no control {target!r}. It has:\n{known}")


@cache
def _script() -> str:
    return files(__package__).joinpath("snapshot.js").read_text(encoding="utf-8")
