"""Read OpenDocument text (odt) and presentations (odp)."""

import math
import re
from collections.abc import Iterator
from itertools import repeat, takewhile

from lilith.documents.document import LOCKED, Document, UnreadableError
from lilith.documents.office.blocks import (
    Marks,
    Paragraph,
    byline,
    join_blocks,
    markdown_table,
    numeral,
    quote_excerpt,
    superscript,
)
from lilith.documents.office.slide_order import Area, enclosing, in_reading_order
from lilith.documents.structure import slide_mark
from lilith.documents.tables import MERGED_ABOVE, MERGED_LEFT
from lilith.documents.zip_package import Element, Package, attribute, find, find_all, tag, text_of

MAX_REPEATS = 100  # of a space, a cell or a row; a file can ask for millions
CHARACTERS = {"tab": "\t", "line-break": "\n"}
RAISED = re.compile("super|[1-9]")  # or a percentage above the line
LENGTH = re.compile(r"(-?\d+(?:\.\d*)?)(cm|mm|in|pt)")
TRANSLATION = re.compile(r"translate\s*\(([^\s,)]+)[\s,]+([^\s,)]+)")  # places a turned shape
CENTIMETRES = {"cm": 1, "mm": 0.1, "in": 2.54, "pt": 2.54 / 72}
ROW_GROUPS = ("table-header-rows", "table-rows", "table-row-group")
ANCHORED_BLOCKS = ("annotation", "frame", "custom-shape", "g", "change")


def read_odf(package: Package) -> Document:
    """Return an OpenDocument file's headers, footers and body as text."""
    if find(package.xml("META-INF/manifest.xml"), ".//encryption-data") is not None:
        raise UnreadableError(LOCKED)
    content = package.xml("content.xml")
    styles = package.xml("styles.xml")
    reader = _OdfReader(package, content, styles)
    margins = []
    for margin in find_all(styles, "master-styles/master-page/*"):
        if not tag(margin).startswith(("header", "footer")):
            continue
        text = reader.read(margin)
        if text:
            margins.append(f"[{tag(margin).capitalize()}: {text}]")
    return Document(
        join_blocks([*dict.fromkeys(margins), reader.read(find(content, "body"))], "\n\n")
    )


class _OdfReader:
    """Turns one file's elements into text, keeping count of its slides and list items."""

    def __init__(self, package: Package, *roots: Element) -> None:
        self.package = package
        self.styles: dict[str, Element] = {}
        self.changes: dict[str, Element] = {}
        for root in roots:
            for style in find_all(root, "*/style") + find_all(root, "*/list-style"):
                self.styles[attribute(style, "name")] = style
            for change in find_all(root, ".//changed-region"):
                self.changes[attribute(change, "id")] = change
        self.counts: dict[tuple[str, int], int] = {}  # by a list's style and level
        self.slides = 0

    def read(self, parent: Element) -> str:
        """Return the text of an element's children, each on a new line."""
        return join_blocks([self._block(node) for node in find_all(parent, "*")]).strip("\n")

    def _block(self, node: Element) -> str:
        match tag(node):
            case "p":
                return self._paragraph(node, "")
            case "h":
                rank = min(int(attribute(node, "outline-level", "1")), 6)
                return self._paragraph(node, f"\n{'#' * rank} ")
            case "list":
                return self._list(node, "", 1)
            case "table":
                return markdown_table([self._row(row) for row in _rows(node)])
            case "page":
                self.slides += 1
                style = self.styles.get(attribute(node, "style-name"))
                hidden = attribute(find(style, "drawing-page-properties"), "visibility") == "hidden"
                return f"\n{slide_mark(self.slides, hidden=hidden)}\n{self._shapes(node)}"
            case "g":
                return self._shapes(node)
            case "notes":
                text = self.read(node)
                return f"[Speaker notes: {text}]" if text else ""
            case "annotation":
                return f"[Comment{_signature(node)}: {self.read(node)}]"
            case "tracked-changes":  # each is described where it was made
                return ""
            case "change":
                return self._deleted(node)
            case "image":
                self.package.note_picture(attribute(node, "href"), _shown_length(node.getparent()))
                return f"[Picture {attribute(node, 'href')}]"
            case "object" | "object-ole":
                return f"[Embedded file {attribute(node, 'href')}, not read]"
            case "title" | "desc" if text_of(node):
                return f"[Description: {text_of(node)}]"
        return self.read(node)

    def _shapes(self, parent: Element) -> str:
        """Return the text of a slide or a group: the title, then the rest as they stand."""
        titles, others = [], []
        for node in find_all(parent, "*"):
            if attribute(node, "class") == "title":
                titles.append(self._block(node))
            else:
                others.append((_area(node), self._block(node)))
        return join_blocks(titles + in_reading_order(others)).strip("\n")

    def _paragraph(self, node: Element, prefix: str) -> str:
        paragraph = Paragraph()
        style = find(self.styles.get(attribute(node, "style-name")), "text-properties")
        self._inline(node, paragraph, () if prefix else _marks(style))
        return paragraph.write(prefix)

    def _inline(self, parent: Element, paragraph: Paragraph, marks: Marks) -> None:
        """Add an element's text, links and notes to the paragraph."""
        paragraph.add(parent.text, marks)
        for node in parent:
            name = tag(node)
            if name == "s":
                paragraph.add(" " * min(int(attribute(node, "c", "1")), MAX_REPEATS), marks)
            elif name in CHARACTERS:
                paragraph.add(CHARACTERS[name], marks)
            elif name == "note":
                label = f"[{attribute(node, 'note-class')} {text_of(find(node, 'note-citation'))}]"
                paragraph.add(label)
                paragraph.after.append(f"{label} {self.read(find(node, 'note-body'))}")
            elif name == "change-start":
                paragraph.notes += self._inserted(node)
            elif name in ANCHORED_BLOCKS:
                paragraph.after.append(self._block(node))
            elif name == "a":
                self._inline(node, paragraph, (*marks, f"link to <{attribute(node, 'href')}>"))
            elif name not in ("", "page-number"):  # which holds only a placeholder
                style = find(self.styles.get(attribute(node, "style-name")), "text-properties")
                is_raised = RAISED.match(attribute(style, "text-position"))
                if is_raised and find(node, ".//note") is None:
                    paragraph.add(superscript(text_of(node)), marks)
                else:
                    self._inline(node, paragraph, tuple(dict.fromkeys(marks + _marks(style))))
            paragraph.add(node.tail, marks)

    def _deleted(self, marker: Element) -> str:
        """Describe the tracked deletion that a marker stands for."""
        deletion = find(self.changes.get(attribute(marker, "change-id")), "deletion")
        text = self.read(deletion)
        return text and f"[Deleted{_signature(find(deletion, 'change-info'))}: {text}]"

    def _inserted(self, marker: Element) -> list[str]:
        """Return a note on the tracked insertion that starts at a marker, if it is one."""
        about = find(self.changes.get(attribute(marker, "change-id")), "insertion/change-info")
        if about is None:
            return []
        following = takewhile(lambda node: tag(node) != "change-end", marker.itersiblings())
        pieces = ("".join(node.itertext()) + (node.tail or "") for node in following)
        text = (marker.tail or "") + "".join(pieces)
        return [f"inserted{_signature(about)}: {quote_excerpt(text)}"]

    def _list(self, node: Element, style: str, level: int) -> str:
        """Return a list's items with their bullets or numbers. `style` is the outer list's."""
        style = attribute(node, "style-name", style)
        levels = find_all(self.styles.get(style), "list-level-style-number")
        level_style = next((one for one in levels if attribute(one, "level") == str(level)), None)
        continued = attribute(node, "continue-numbering") == "true" or attribute(
            node, "continue-list"
        )
        if not continued or (style, level) not in self.counts:
            self.counts[style, level] = int(attribute(level_style, "start-value", "1")) - 1
        lines = []
        for item in node:
            label = ""
            only_nests = len(item) > 0 and tag(item[0]) == "list"
            if tag(item) == "list-item" and not only_nests:
                number = int(attribute(item, "start-value", str(self.counts[style, level] + 1)))
                self.counts[style, level] = number
                label = "  " * (level - 1) + _label(level_style, number)
            for child in item:
                if tag(child) == "list":
                    text = self._list(child, style, level + 1)
                else:
                    text = self._block(child)
                if text:
                    lines.append(label + text.lstrip("\n"))
                label = ""
        return join_blocks(lines)

    def _row(self, row: Element) -> list[str]:
        """Return a table row's texts, one for each column."""
        cells: list[str] = []
        spanned = 0
        for cell in row:
            if tag(cell) == "table-cell":
                spanned = len(cells) + int(attribute(cell, "number-columns-spanned", "1"))
                text = self.read(cell)
            else:
                text = MERGED_LEFT if len(cells) < spanned else MERGED_ABOVE
            cells += [text] * min(int(attribute(cell, "number-columns-repeated", "1")), MAX_REPEATS)
        return cells


def _rows(parent: Element) -> Iterator[Element]:
    """Yield a table's rows, repeating those with text as often as the file says, up to a limit."""
    for node in parent:
        if tag(node) == "table-row":
            times = int(attribute(node, "number-rows-repeated", "1"))
            yield from repeat(node, min(times, MAX_REPEATS) if text_of(node) else 1)
        elif tag(node) in ROW_GROUPS:
            yield from _rows(node)


def _shown_length(frame: Element) -> float:
    """Return a frame's longer side in centimetres, or infinity if it is not known."""
    sides = [_centimetres(attribute(frame, name)) for name in ("width", "height")]
    return max(math.inf if side is None else side for side in sides)


def _centimetres(text: str) -> float | None:
    """Return a length such as "2in" in centimetres, or None if it is no length."""
    length = LENGTH.fullmatch(text)
    return float(length[1]) * CENTIMETRES[length[2]] if length else None


def _area(shape: Element) -> Area | None:
    """Return where a shape or a group stands, or None if it does not say."""
    if tag(shape) in ("g", "a"):
        return enclosing([area for area in map(_area, find_all(shape, "*")) if area])
    corner = attribute(shape, "x"), attribute(shape, "y")
    if moved := TRANSLATION.search(attribute(shape, "transform")):
        corner = moved[1], moved[2]
    left, top = map(_centimetres, corner)
    if left is None or top is None:
        return None
    width, height = (_centimetres(attribute(shape, name)) or 0 for name in ("width", "height"))
    return Area(left, top, width, height)


def _label(level_style: Element, number: int) -> str:
    """Return a list item's number as its level's style writes it, or a bullet."""
    style = attribute(level_style, "num-format")
    if not style:
        return "- "
    written = numeral(number, style if style in ("a", "A", "i", "I") else "1")
    return f"{attribute(level_style, 'num-prefix')}{written}{attribute(level_style, 'num-suffix')} "


def _signature(node: Element) -> str:
    """Return who made a comment or a change, and when."""
    return byline(text_of(find(node, "creator")), text_of(find(node, "date")))


def _marks(style: Element) -> Marks:
    """Return a text style's formatting in words."""
    colour = attribute(style, "color")
    fill = attribute(style, "background-color")
    applies = {
        "hidden": attribute(style, "display") == "none",
        "bold": attribute(style, "font-weight") == "bold",
        "italic": attribute(style, "font-style") == "italic",
        "underlined": attribute(style, "text-underline-style", "none") != "none",
        "struck out": attribute(style, "text-line-through-style", "none") != "none",
        f"highlighted {fill}": fill not in ("", "transparent", "#ffffff"),
        f"colour {colour}": colour not in ("", "#000000"),
    }
    return tuple(mark for mark in applies if applies[mark])
