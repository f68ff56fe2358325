"""Read an OpenDocument spreadsheet (ods)."""

import re
from collections.abc import Mapping

from lilith.documents.document import LOCKED, Document, UnreadableError
from lilith.documents.sheets import number_formats
from lilith.documents.sheets.number_formats import general_format, with_exact
from lilith.documents.sheets.render import render
from lilith.documents.sheets.sheet import (
    CONDITIONAL,
    HIDDEN,
    UNREAD_SETTINGS,
    UNSHOWN_STYLING,
    WITHIN_CELLS,
    Area,
    CellValue,
    Look,
    Sheet,
    address,
    check_size,
    fill_look,
    font_look,
    refusing_damage,
    stream_elements,
    styled_runs,
    whole_columns,
    whole_rows,
)
from lilith.documents.zip_package import Element, Package, attribute, find, find_all, tag, text_of

OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
PARAGRAPH = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}p"
SPACING = {"s": " ", "tab": "\t", "line-break": "\n"}
DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
QUOTED_OR_REFERENCE = re.compile(r'"[^"]*"|\[([^][]*)\]')
SIGN = re.compile(r"[-−–(]")
NOT_A_DIGIT = re.compile(r"\D")

MAX_ANCESTORS = 20
COLOUR = re.compile("#([0-9A-Fa-f]{6})")

STREAMED_TAGS = ("automatic-styles", "table-column", "table-row", "table", "named-range")
STYLE, DEFAULT_STYLE = TABLE + "style-name", TABLE + "default-cell-style-name"
COLUMNS, ROWS = TABLE + "number-columns-repeated", TABLE + "number-rows-repeated"
WIDTH, HEIGHT = TABLE + "number-columns-spanned", TABLE + "number-rows-spanned"
FORMULA = TABLE + "formula"


class _OdsStyles:
    """A spreadsheet's styles, with what each inherits from its parents."""

    def __init__(self) -> None:
        self._properties: dict[str, dict[str, str]] = {}
        self._parents: dict[str, str] = {}
        self._looks: dict[str, Look] = {}

    def add(self, holder: Element) -> None:
        """Record the table, cell and text styles within an element."""
        for style in find_all(holder, ".//style"):
            if attribute(style, "family") not in ("table", "table-cell", "text"):
                continue
            name = attribute(style, "name")
            self._parents[name] = attribute(style, "parent-style-name")
            if alias := attribute(style, "display-name"):  # conditional formats use this one
                self._parents.setdefault(alias, name)
            properties = {}
            for group in style:
                if tag(group).endswith("-properties"):
                    for key, setting in group.items():
                        properties[key.rpartition("}")[2]] = setting
            self._properties[name] = properties

    def hides_table(self, name: str) -> bool:
        return self._inherited(name).get("display") == "false"

    def look(self, name: str) -> Look:
        """Return a style's fill and font in words."""
        if name not in self._looks:
            self._looks[name] = _look(self._inherited(name))
        return self._looks[name]

    def _inherited(self, name: str) -> dict[str, str]:
        """Return a style's properties, including those of its ancestors."""
        properties: dict[str, str] = {}
        for _ in range(MAX_ANCESTORS):
            properties = self._properties.get(name, {}) | properties
            name = self._parents.get(name, "")
        return properties


def read_ods(data: bytes) -> Document:
    """Return a spreadsheet's sheets as a document, or raise UnreadableError."""
    with refusing_damage():
        package = Package(data)
        if find(package.xml("META-INF/manifest.xml"), ".//encryption-data") is not None:
            raise UnreadableError(LOCKED)
        reader = _OdsReader(package)
        for element in stream_elements(package.open("content.xml"), *STREAMED_TAGS):
            reader.take(element)
        if not reader.sheets:
            raise ValueError("it has no sheets")
    return render(reader.sheets, [UNREAD_SETTINGS, UNSHOWN_STYLING, *reader.names])


class _OdsReader:
    """Builds sheets from the elements of content.xml, each taken as it ends."""

    def __init__(self, package: Package) -> None:
        self.sheets: list[Sheet] = []
        self.names: list[str] = []
        self._package = package
        self._styles = _OdsStyles()
        self._cells = 0
        self._styles.add(package.xml("styles.xml"))
        self._start_sheet()

    def take(self, element: Element) -> None:
        """Add an element to the current sheet, and then free it."""
        match tag(element):
            case "table-row":
                self._add_rows(element)
            case "table-column":
                self._add_columns(element)
            case "table":
                self._end_sheet(element)
            case "automatic-styles":
                self._styles.add(element)
            case "named-range":
                cells = attribute(element, "cell-range-address")
                self.names.append(f"Name {attribute(element, 'name')} = {cells}")
        element.clear()

    def _start_sheet(self) -> None:
        self._sheet = Sheet("")
        self._row = 1
        self._column = 1
        self._column_looks: list[tuple[int, int, Look]] = []

    def _end_sheet(self, table: Element) -> None:
        """Finish the current sheet with its name, shapes and conditional formats."""
        sheet = self._sheet
        sheet.name = table.get(TABLE + "name", "")
        sheet.hidden = self._styles.hides_table(table.get(STYLE, ""))
        for shapes in find_all(table, "shapes"):
            _add_attachments(sheet, shapes, "", self._package)
        for rules in find_all(table, "conditional-formats/*"):
            cells = attribute(rules, "target-range-address")
            for rule in rules:
                look = ", ".join(self._styles.look(attribute(rule, "apply-style-name")))
                text = f"{cells}: {attribute(rule, 'value') or tag(rule)} → {look}".rstrip("→ ")
                sheet.notes[CONDITIONAL].append(text)
        self.sheets.append(sheet)
        self._start_sheet()

    def _add_columns(self, element: Element) -> None:
        left = self._column
        self._column += _repeat_count(element.attrib, COLUMNS)
        if _is_hidden(element):
            self._sheet.mark_area((HIDDEN,), whole_columns(left, self._column - 1))
        if look := self._styles.look(element.get(DEFAULT_STYLE, "")):
            self._column_looks.append((left, self._column - 1, look))

    def _add_rows(self, element: Element) -> None:
        top = self._row
        left = 1
        self._row += _repeat_count(element.attrib, ROWS)
        if _is_hidden(element):
            self._sheet.mark_area((HIDDEN,), whole_rows(top, self._row - 1))
        row_style = element.get(DEFAULT_STYLE)
        for cell in element:
            attributes = dict(cell.items())
            area = Area(top, left, self._row - 1, left + _repeat_count(attributes, COLUMNS) - 1)
            style = attributes.get(STYLE, row_style)
            if style or self._column_looks:
                self._add_look(style, area)
            self._add_contents(cell, attributes, area)
            left = area.right + 1

    def _add_look(self, style: str | None, area: Area) -> None:
        """Record an area's formatting: that of its style, or else of its columns."""
        if style is not None:
            self._sheet.mark_area(self._styles.look(style), area)
            return
        for left, right, look in self._column_looks:
            if left <= area.right and right >= area.left:
                shared = Area(area.top, max(left, area.left), area.bottom, min(right, area.right))
                self._sheet.mark_area(look, shared)
                self._count_cells(1)

    def _add_contents(self, cell: Element, attributes: dict[str, str], area: Area) -> None:
        """Record the value, formula and merging of a cell that is repeated over an area."""
        sheet = self._sheet
        top, left, bottom, right = area
        value = _cell_value(self._text(cell, area), attributes)
        if value[0]:
            self._count_cells((bottom - top + 1) * (right - left + 1))
            for column in range(left, right + 1):
                for row in range(top, bottom + 1):
                    sheet.columns[column].add(row, *value)
        if FORMULA in attributes:
            sheet.formulas.add(top, left, _formula_text(attributes[FORMULA])).cells.add_area(area)
        if WIDTH in attributes or HEIGHT in attributes:
            end = (
                top + _repeat_count(attributes, HEIGHT) - 1,
                left + _repeat_count(attributes, WIDTH) - 1,
            )
            if end != (top, left):
                sheet.merged.append(Area(top, left, *end))

    def _text(self, cell: Element, area: Area) -> str:
        """Return a cell's text, adding whatever else it holds to the sheet's notes."""
        if not len(cell):
            return ""
        first = cell[0]
        if len(cell) == 1 and first.tag == PARAGRAPH and not len(first):  # plain text, as most are
            return (first.text or "").rstrip()
        _add_attachments(self._sheet, cell, address(area.top, area.left), self._package)
        runs = styled_runs((text, self._styles.look(style)) for text, style in _spans(cell))
        if runs:
            self._sheet.notes[WITHIN_CELLS].append(f"{area}: {runs}")
        return _paragraphs(cell)

    def _count_cells(self, cells: int) -> None:
        """Add to the number of cells read, raising UnreadableError past the limit."""
        self._cells += cells
        check_size(self._cells)


def _paragraphs(owner: Element) -> str:
    """Return the text of an element's paragraphs, one on each line."""
    return "\n".join([_inline_text(child) for child in owner if child.tag == PARAGRAPH]).rstrip()


def _spans(cell: Element) -> list[tuple[str, str]]:
    """Return the styled pieces of a cell's text, each with its style's name."""
    return [
        (_inline_text(span), attribute(span, "style-name")) for span in find_all(cell, "p/span")
    ]


def _cell_value(shown: str, attributes: dict[str, str]) -> CellValue:
    """Return a cell's value as displayed and for code, from its text and attributes."""
    kind = attributes.get(OFFICE + "value-type")
    if shown.startswith(("#", "Err:")) and attributes.get(TABLE + "formula"):
        return shown, shown
    if kind in ("float", "currency", "percentage"):
        return _number(shown, attributes.get(OFFICE + "value", ""))
    if kind == "date":
        shown = (
            attributes.get(OFFICE + "date-value", shown).removesuffix("T00:00:00").replace("T", " ")
        )
    elif kind == "time":
        shown = _duration(attributes.get(OFFICE + "time-value", "")) or shown
    elif kind == "boolean":
        shown = attributes.get(OFFICE + "boolean-value", shown).upper()
    shown = shown or attributes.get(OFFICE + "string-value", "")
    return shown, shown


def _duration(stored: str) -> str:
    """Return an ISO duration such as `PT1H30M` as `01:30:00`, or "" if it is not one."""
    match = DURATION.fullmatch(stored)
    if not match:
        return ""
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
    return match[1] + number_formats.duration(days + hours / 24 + minutes / 1440 + seconds / 86400)


def _formula_text(source: str) -> str:
    """Rewrite a formula in Excel's notation: `of:=SUM([.A1:.A3])` as `=SUM(A1:A3)`."""

    def plain(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        ends = []
        for end in match[1].split(":"):
            sheet, _, cell = end.rpartition(".")
            ends.append(f"{sheet.lstrip('$')}!{cell}" if sheet else cell)
        return ":".join(ends)

    return QUOTED_OR_REFERENCE.sub(plain, "=" + source.partition("=")[2])


def _add_attachments(sheet: Sheet, owner: Element, place: str, package: Package) -> None:
    """Note the comments, links and drawings in a cell, or among a sheet's loose shapes."""
    for child in owner:
        if child.tag == PARAGRAPH:
            sheet.notes["Links"] += [
                f"{place}: {attribute(link, 'href')}" for link in find_all(child, ".//a")
            ]
        elif tag(child) == "annotation":
            sheet.comment(place, text_of(find(child, "creator")), _paragraphs(child))
        elif ":drawing:" in str(child.tag):
            drawing = _drawing(child, package)
            sheet.notes["Drawings"].append(f"{place}: {drawing}" if place else drawing)


def _inline_text(element: Element) -> str:
    text = element.text or ""
    for child in element:
        text += (SPACING.get(tag(child)) or _inline_text(child)) + (child.tail or "")
    return text


def _number(shown: str, stored: str) -> CellValue:
    """Return a number's display and exact value, adding the latter where the display hides it."""
    if shown == stored or not stored:
        return shown, shown
    exact = general_format(float(stored))
    # The display follows the file's locale, so only its sign and its digits can be compared.
    signs = len(SIGN.findall(shown))
    if signs == int(exact.startswith("-")) and _has_digits(shown, exact):
        return shown, exact
    if not shown:
        return exact, exact
    return with_exact(shown, exact)


def _has_digits(shown: str, exact: str) -> bool:
    """Return whether a display has all of a number's digits.

    It may add zeros at the end. One that drops them is in thousands or millions.
    """
    seen, stored = (NOT_A_DIGIT.sub("", text).lstrip("0") for text in (shown, exact))
    return bool(shown) and seen.startswith(stored) and not seen.removeprefix(stored).strip("0")


def _drawing(frame: Element, package: Package) -> str:
    """Describe a chart, an embedded object, a text box, a picture or a shape."""
    label = (
        text_of(find(frame, "desc")) or text_of(find(frame, "title")) or attribute(frame, "name")
    )
    embedded = find(frame, ".//object")
    if embedded is not None:
        folder = attribute(embedded, "href").removeprefix("./").rstrip("/")
        chart = find(package.xml(f"{folder}/content.xml"), "body/chart/chart")
        return f"Embedded object (not shown): {label}" if chart is None else _chart(chart)
    text = "\n".join(map(_inline_text, find_all(frame, ".//p"))).strip()
    if text:
        return f"Text box: {text}"
    kind = "Shape" if find(frame, ".//image") is None else "Picture"
    return f"{kind} (not shown): {label}"


def _chart(chart: Element) -> str:
    """Describe a chart by its kind, titles, sources and cached data."""
    titles = "; ".join(map(_paragraphs, find_all(chart, ".//title")))
    lines = [f"Chart ({attribute(chart, 'class').removeprefix('chart:')}): {titles}".rstrip(": ")]
    for series in find_all(chart, ".//series"):
        lines.append(f"Series from {attribute(series, 'values-cell-range-address')}")
    for row in find_all(chart, ".//table-row"):
        lines.append(" | ".join(_paragraphs(cell).replace("NaN", "") for cell in row))
    return "\n".join(lines)


def _look(properties: dict[str, str]) -> Look:
    return fill_look(_hex_colour(properties.get("background-color", ""))) + font_look(
        _hex_colour(properties.get("color", "")),
        bold=properties.get("font-weight") in ("bold", "600", "700", "800", "900"),
        italic=properties.get("font-style") in ("italic", "oblique"),
        underline=properties.get("text-underline-style", "none") != "none",
        strike=properties.get("text-line-through-style", "none") != "none",
    )


def _hex_colour(setting: str) -> str:
    """Return the six digits of a colour such as `#ff0000`, or "" for any other setting."""
    match = COLOUR.fullmatch(setting)
    return match[1] if match else ""


def _repeat_count(attributes: Mapping[str, str], name: str) -> int:
    """Return how many rows or columns an attribute repeats or spans, which is at least 1."""
    written = attributes.get(name)
    return max(int(written), 1) if written else 1


def _is_hidden(element: Element) -> bool:
    return element.get(TABLE + "visibility") in ("collapse", "filter")
