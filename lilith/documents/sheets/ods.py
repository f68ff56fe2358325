"""OpenDocument spreadsheets."""

import re
from collections.abc import Mapping

from lilith.documents.document import LOCKED, Document, UnreadableError
from lilith.documents.sheets import number_formats
from lilith.documents.sheets.number_formats import general, with_exact
from lilith.documents.sheets.render import render
from lilith.documents.sheets.sheet import (
    CONDITIONAL,
    HIDDEN,
    UNREAD_SETTINGS,
    UNSHOWN_STYLING,
    WITHIN_CELLS,
    Area,
    Look,
    Sheet,
    Value,
    address,
    check_size,
    fill_look,
    font_look,
    refusing_damage,
    stream,
    styled_runs,
    whole_columns,
    whole_rows,
)
from lilith.documents.zip_package import Element, Package, attribute, find, find_all, tag, text_of

# MERGED ods_cells: An OpenDocument cell's value, formula, comment, links and drawings.

OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
PARAGRAPH = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}p"
SPACING = {"s": " ", "tab": "\t", "line-break": "\n"}
DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
QUOTED_OR_REFERENCE = re.compile(r'"[^"]*"|\[([^][]*)\]')
SIGN = re.compile(r"[-−–(]")
NOT_A_DIGIT = re.compile(r"\D")


def paragraphs(owner: Element) -> str:
    return "\n".join([_inline(child) for child in owner if child.tag == PARAGRAPH]).rstrip()


def spans(cell: Element) -> list[tuple[str, str]]:
    """The styled pieces of a cell's text, each with its style's name."""
    return [(_inline(span), attribute(span, "style-name")) for span in find_all(cell, "p/span")]


def cell_value(shown: str, about: dict[str, str]) -> Value:
    """A value, from the cell's text and its attributes."""
    kind = about.get(OFFICE + "value-type")
    if shown.startswith(("#", "Err:")) and about.get(TABLE + "formula"):
        return shown, shown
    if kind in ("float", "currency", "percentage"):
        return _number(shown, about.get(OFFICE + "value", ""))
    if kind == "date":
        shown = about.get(OFFICE + "date-value", shown).removesuffix("T00:00:00").replace("T", " ")
    elif kind == "time" and (match := DURATION.fullmatch(about.get(OFFICE + "time-value", ""))):
        days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
        shown = match[1] + number_formats.duration(
            days + hours / 24 + minutes / 1440 + seconds / 86400
        )
    elif kind == "boolean":
        shown = about.get(OFFICE + "boolean-value", shown).upper()
    shown = shown or about.get(OFFICE + "string-value", "")
    return shown, shown


def formula_text(source: str) -> str:
    """`of:=SUM([.A1:.A3])` as `=SUM(A1:A3)`."""

    def plain(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        ends = (end.rpartition(".") for end in match[1].split(":"))
        return ":".join(f"{name.lstrip('$')}!{cell}" if name else cell for name, _, cell in ends)

    return QUOTED_OR_REFERENCE.sub(plain, "=" + source.partition("=")[2])


def add_attachments(sheet: Sheet, owner: Element, place: str, package: Package) -> None:
    """Note the comments, links and drawings in a cell, or among a sheet's loose shapes."""
    for child in owner:
        if child.tag == PARAGRAPH:
            links = (attribute(link, "href") for link in find_all(child, ".//a"))
            sheet.notes["Links"] += [f"{place}: {link}" for link in links]
        elif tag(child) == "annotation":
            sheet.comment(place, text_of(find(child, "creator")), paragraphs(child))
        elif ":drawing:" in str(child.tag):
            drawing = _drawing(child, package)
            sheet.notes["Drawings"].append(f"{place}: {drawing}" if place else drawing)


def _inline(element: Element) -> str:
    text = element.text or ""
    for child in element:
        text += (SPACING.get(tag(child)) or _inline(child)) + (child.tail or "")
    return text


def _number(shown: str, stored: str) -> Value:
    if shown == stored or not stored:
        return shown, shown
    exact = general(float(stored))
    # The display follows the file's locale, so only its sign and its digits can be compared.
    signs = len(SIGN.findall(shown))
    if signs == int(exact.startswith("-")) and _has_digits(shown, exact):
        return shown, exact
    return with_exact(shown, exact) if shown else (exact, exact)


def _has_digits(shown: str, exact: str) -> bool:
    """A display may add zeros at the end. One that drops them is in thousands or millions."""
    seen, stored = (NOT_A_DIGIT.sub("", text).lstrip("0") for text in (shown, exact))
    return bool(shown) and seen.startswith(stored) and not seen.removeprefix(stored).strip("0")


def _drawing(frame: Element, package: Package) -> str:
    label = (
        text_of(find(frame, "desc")) or text_of(find(frame, "title")) or attribute(frame, "name")
    )
    if (embedded := find(frame, ".//object")) is not None:
        folder = attribute(embedded, "href").removeprefix("./").rstrip("/")
        chart = find(package.xml(f"{folder}/content.xml"), "body/chart/chart")
        return f"Embedded object (not shown): {label}" if chart is None else _chart(chart)
    if text := "\n".join(map(_inline, find_all(frame, ".//p"))).strip():
        return f"Text box: {text}"
    return f"{'Shape' if find(frame, './/image') is None else 'Picture'} (not shown): {label}"


def _chart(chart: Element) -> str:
    titles = "; ".join(map(paragraphs, find_all(chart, ".//title")))
    lines = [f"Chart ({attribute(chart, 'class').removeprefix('chart:')}): {titles}".rstrip(": ")]
    for series in find_all(chart, ".//series"):
        lines.append(f"Series from {attribute(series, 'values-cell-range-address')}")
    for row in find_all(chart, ".//table-row"):
        lines.append(" | ".join(paragraphs(cell).replace("NaN", "") for cell in row))
    return "\n".join(lines)


# MERGED ods_styles: An OpenDocument spreadsheet's styles, with what each inherits from its parents.

MAX_ANCESTORS = 20
COLOUR = re.compile("#([0-9A-Fa-f]{6})")


class Styles:
    def __init__(self) -> None:
        self._properties: dict[str, dict[str, str]] = {}
        self._parents: dict[str, str] = {}
        self._looks: dict[str, Look] = {}

    def add(self, holder: Element) -> None:
        for style in find_all(holder, ".//style"):
            if attribute(style, "family") not in ("table", "table-cell", "text"):
                continue
            name = attribute(style, "name")
            self._parents[name] = attribute(style, "parent-style-name")
            if alias := attribute(style, "display-name"):  # conditional formats use this one
                self._parents.setdefault(alias, name)
            self._properties[name] = {
                key.rpartition("}")[2]: setting
                for group in style
                if tag(group).endswith("-properties")
                for key, setting in group.items()
            }

    def hides_table(self, name: str) -> bool:
        return self._inherited(name).get("display") == "false"

    def look(self, name: str) -> Look:
        if name not in self._looks:
            self._looks[name] = _look(self._inherited(name))
        return self._looks[name]

    def _inherited(self, name: str) -> dict[str, str]:
        properties: dict[str, str] = {}
        for _ in range(MAX_ANCESTORS):
            properties = self._properties.get(name, {}) | properties
            name = self._parents.get(name, "")
        return properties


def _look(properties: dict[str, str]) -> Look:
    return fill_look(_colour(properties.get("background-color", ""))) + font_look(
        _colour(properties.get("color", "")),
        bold=properties.get("font-weight") in ("bold", "600", "700", "800", "900"),
        italic=properties.get("font-style") in ("italic", "oblique"),
        underline=properties.get("text-underline-style", "none") != "none",
        strike=properties.get("text-line-through-style", "none") != "none",
    )


def _colour(setting: str) -> str:
    return match[1] if (match := COLOUR.fullmatch(setting)) else ""


# MERGED ods: OpenDocument spreadsheets.

PARTS = ("automatic-styles", "table-column", "table-row", "table", "named-range")
STYLE, DEFAULT_STYLE = TABLE + "style-name", TABLE + "default-cell-style-name"
COLUMNS, ROWS = TABLE + "number-columns-repeated", TABLE + "number-rows-repeated"
WIDTH, HEIGHT = TABLE + "number-columns-spanned", TABLE + "number-rows-spanned"
FORMULA = TABLE + "formula"


def read_ods(data: bytes) -> Document:
    with refusing_damage():
        package = Package(data)
        if find(package.xml("META-INF/manifest.xml"), ".//encryption-data") is not None:
            raise UnreadableError(LOCKED)
        reader = Reader(package)
        for element in stream(package.open("content.xml"), *PARTS):
            reader.take(element)
        if not reader.sheets:
            raise ValueError("it has no sheets")
    return render(reader.sheets, [UNREAD_SETTINGS, UNSHOWN_STYLING, *reader.names])


class Reader:
    """Builds sheets from the elements of content.xml, each taken as it ends."""

    def __init__(self, package: Package) -> None:
        self.sheets: list[Sheet] = []
        self.names: list[str] = []
        self._package, self._styles, self._cells = package, Styles(), 0
        self._styles.add(package.xml("styles.xml"))
        self._start_sheet()

    def take(self, element: Element) -> None:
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
        self._sheet, self._row, self._column = Sheet(""), 1, 1
        self._column_looks: list[tuple[int, int, Look]] = []

    def _end_sheet(self, table: Element) -> None:
        sheet = self._sheet
        sheet.name = table.get(TABLE + "name", "")
        sheet.hidden = self._styles.hides_table(table.get(STYLE, ""))
        for shapes in find_all(table, "shapes"):
            add_attachments(sheet, shapes, "", self._package)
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
        self._column += _count(element.attrib, COLUMNS)
        if _is_hidden(element):
            self._sheet.mark_area((HIDDEN,), whole_columns(left, self._column - 1))
        if look := self._styles.look(element.get(DEFAULT_STYLE, "")):
            self._column_looks.append((left, self._column - 1, look))

    def _add_rows(self, element: Element) -> None:
        top, left = self._row, 1
        self._row += _count(element.attrib, ROWS)
        if _is_hidden(element):
            self._sheet.mark_area((HIDDEN,), whole_rows(top, self._row - 1))
        row_style = element.get(DEFAULT_STYLE)
        for cell in element:
            about = dict(cell.items())
            area = Area(top, left, self._row - 1, left + _count(about, COLUMNS) - 1)
            if (style := about.get(STYLE, row_style)) or self._column_looks:
                self._add_look(style, area)
            self._add_contents(cell, about, area)
            left = area.right + 1

    def _add_look(self, style: str | None, area: Area) -> None:
        if style is not None:
            self._sheet.mark_area(self._styles.look(style), area)
            return
        for left, right, look in self._column_looks:
            if left <= area.right and right >= area.left:
                shared = Area(area.top, max(left, area.left), area.bottom, min(right, area.right))
                self._sheet.mark_area(look, shared)
                self._spend(1)

    def _add_contents(self, cell: Element, about: dict[str, str], area: Area) -> None:
        sheet, (top, left, bottom, right) = self._sheet, area
        if (value := cell_value(self._text(cell, area), about))[0]:
            self._spend((bottom - top + 1) * (right - left + 1))
            for column in range(left, right + 1):
                for row in range(top, bottom + 1):
                    sheet.columns[column].add(row, *value)
        if FORMULA in about:
            sheet.formulas.add(top, left, formula_text(about[FORMULA])).cells.add_area(area)
        if WIDTH in about or HEIGHT in about:
            end = top + _count(about, HEIGHT) - 1, left + _count(about, WIDTH) - 1
            if end != (top, left):
                sheet.merged.append(Area(top, left, *end))

    def _text(self, cell: Element, area: Area) -> str:
        """A cell's text. Whatever else it holds goes into the sheet's notes."""
        if not len(cell):
            return ""
        if len(cell) == 1 and (only := cell[0]).tag == PARAGRAPH and not len(only):
            return (only.text or "").rstrip()
        add_attachments(self._sheet, cell, address(area.top, area.left), self._package)
        if runs := styled_runs((text, self._styles.look(style)) for text, style in spans(cell)):
            self._sheet.notes[WITHIN_CELLS].append(f"{area}: {runs}")
        return paragraphs(cell)

    def _spend(self, cells: int) -> None:
        self._cells += cells
        check_size(self._cells)


def _count(about: Mapping[str, str], name: str) -> int:
    written = about.get(name)
    return max(int(written), 1) if written else 1


def _is_hidden(element: Element) -> bool:
    return element.get(TABLE + "visibility") in ("collapse", "filter")
