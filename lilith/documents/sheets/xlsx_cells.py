"""Turn the rows of an xlsx worksheet into values, formatting and formulas."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import compress, islice

from xlrd.formatting import excel_default_palette_b8

from lilith.documents.sheets.number_formats import BUILT_IN, formatter
from lilith.documents.sheets.sheet import (
    HIDDEN,
    PATTERNS,
    WITHIN_CELLS,
    Formula,
    Look,
    Sheet,
    address,
    check_size,
    column_letters,
    default_look,
    fill_look,
    font_look,
    gradient_look,
    pattern_look,
    position,
    styled_runs,
    tinted,
    whole_rows,
)
from lilith.documents.zip_package import Element, attribute, find, find_all, tag

# The order in which cells number a theme's colours, with Office's defaults.
THEME = {
    "lt1": "FFFFFF",
    "dk1": "000000",
    "lt2": "E7E6E6",
    "dk2": "44546A",
    "accent1": "4472C4",
    "accent2": "ED7D31",
    "accent3": "A5A5A5",
    "accent4": "FFC000",
    "accent5": "5B9BD5",
    "accent6": "70AD47",
    "hlink": "0563C1",
    "folHlink": "954F72",
}
PALETTE = [bytes(rgb).hex() for rgb in excel_default_palette_b8[:8] + excel_default_palette_b8]
HEX = re.compile("[0-9A-Fa-f]{6}")

ESCAPED_CHARACTER = re.compile("_x(?![Dd][89A-Fa-f])([0-9A-Fa-f]{4})_")  # but not half of a pair

UNCALCULATED = "formula with no saved result"
ROWS_AT_ONCE = 2000
USUAL_COLUMNS = {column_letters(number): number for number in range(1, 703)}  # A to ZZ
ON = ("1", "true")

_CellKind = tuple[int, str, str]  # a column, a style and a type of value


def is_on(element: Element, name: str) -> bool:
    """Return whether a boolean attribute is true."""
    return attribute(element, name) in ON


class XlsxStyles:
    """A workbook's styles: each one's number format and formatting, with colours resolved."""

    def __init__(self, root: Element, theme: Element) -> None:
        scheme = find(theme, ".//clrScheme")
        self._theme = {}
        for index, (name, default) in enumerate(THEME.items()):
            entry = find(scheme, f"{name}/*")
            self._theme[str(index)] = attribute(entry, "lastClr") or attribute(
                entry, "val", default
            )
        own = [entry.get("rgb", "") for entry in find_all(root, "colors/indexedColors/rgbColor")]
        self._palette = {str(index): code for index, code in enumerate(own or PALETTE)}
        codes = {str(key): code for key, code in BUILT_IN.items()}
        for entry in find_all(root, "numFmts/numFmt"):
            codes[entry.get("numFmtId")] = entry.get("formatCode", "")
        fonts = _by_index([self.font(font) for font in find_all(root, "fonts/*")])
        fills = _by_index([self._fill(fill) for fill in find_all(root, "fills/*")])
        self._codes: dict[str, str] = {}
        self._looks: dict[str, Look] = {}
        for index, style in enumerate(find_all(root, "cellXfs/*")):
            key = str(index)
            self._codes[key] = codes.get(style.get("numFmtId"), "")
            fill_traits = fills.get(style.get("fillId"), ())
            font_traits = fonts.get(style.get("fontId"), ())
            self._looks[key] = fill_traits + font_traits
        self._conditional_looks = _by_index(
            [self._conditional(entry) for entry in find_all(root, "dxfs/*")]
        )

    def code(self, style: str) -> str:
        """Return a style's number format, such as `0.00%`."""
        return self._codes.get(style, "")

    def look(self, style: str) -> Look:
        """Return a style's fill and font in words."""
        return self._looks.get(style, ())

    def conditional_look(self, change: str) -> Look:
        """Return in words the formatting that a conditional rule applies."""
        return self._conditional_looks.get(change, ())

    def hex_colour(self, element: Element) -> str:
        """Return a colour as six hex digits, or "" for the automatic colour."""
        code = (
            self._theme.get(attribute(element, "theme"))
            or attribute(element, "rgb")
            or self._palette.get(attribute(element, "indexed"), "")
        )[-6:]
        if not HEX.fullmatch(code):
            return ""
        tint = float(attribute(element, "tint") or 0)
        return tinted(code, tint) if tint else code

    def font(self, font: Element) -> Look:
        """Return a font's colour and emphasis in words."""
        on = {tag(p) for p in find_all(font, "*") if p.get("val") not in ("0", "false", "none")}
        return font_look(
            self.hex_colour(find(font, "color")),
            bold="b" in on,
            italic="i" in on,
            underline="u" in on,
            strike="strike" in on,
        )

    def _fill(self, fill: Element) -> Look:
        if stops := find_all(fill, "gradientFill/stop/color"):
            return gradient_look(map(self.hex_colour, stops))
        pattern = find(fill, "patternFill")
        kind = attribute(pattern, "patternType", "none")
        front = self.hex_colour(find(pattern, "fgColor"))
        back = self.hex_colour(find(pattern, "bgColor"))
        if kind == "none":
            return ()
        if kind == "solid":
            return fill_look(front)
        return pattern_look(kind, front, back)

    def _conditional(self, change: Element) -> Look:
        """Describe the fill and font of a conditional format."""
        fill = find(change, "fill")
        font = self.font(find(change, "font"))
        pattern = find(fill, "patternFill")
        if pattern is None or pattern.get("patternType") in PATTERNS:
            return self._fill(fill) + font
        # In a conditional format a solid fill's colour is the background one.
        back = self.hex_colour(find(pattern, "bgColor"))
        front = self.hex_colour(find(pattern, "fgColor"))
        return fill_look(back or front) + font


class SharedStrings:
    """The table of texts that a workbook's cells share, read only as far as they need."""

    def __init__(self, items: Iterator[Element], styles: XlsxStyles) -> None:
        self._items = items
        self._styles = styles
        self._texts: list[str] = []
        self.partly_styled: dict[int, str] = {}

    def look_up(self, indexes: list[int]) -> list[str]:
        """Return the texts at these indexes, raising ValueError if one is missing."""
        missing = max(indexes, default=-1) + 1 - len(self._texts)
        for item in islice(self._items, max(missing, 0)):
            runs = _runs_of(item, self._styles)
            if runs:
                self.partly_styled[len(self._texts)] = runs
            self._texts.append(_cleaned(string_of(item)))
        if not all(0 <= index < len(self._texts) for index in indexes):
            raise ValueError("a cell's text is missing from the table of strings")
        return [self._texts[index] for index in indexes]


def string_of(item: Element) -> str:
    """Return a string's text, joined from its runs and without its phonetic guide."""
    if len(item) == 1 and not len(item[0]):
        return item[0].text or ""
    return "".join(piece.text or "" for piece in find_all(item, "t") + find_all(item, "r/t"))


class CellReader:
    """Fills one sheet. Cells of one kind are gathered and converted together, which is quicker."""

    def __init__(
        self, sheet: Sheet, styles: XlsxStyles, strings: SharedStrings, from_1904: bool
    ) -> None:
        self._sheet = sheet
        self._styles = styles
        self._strings = strings
        self._from_1904 = from_1904
        self._row = self._rows_read = self._cells_read = 0
        self._gathered: defaultdict[_CellKind, dict[int, str]] = defaultdict(dict)  # values by row
        self._partly_styled: list[tuple[int, int, str]] = []
        self._formulas = _FormulaReader(sheet)

    def add_row(self, element: Element) -> None:
        """Read a row's cells. A row or a cell with no address follows the one before it."""
        self._row = int(element.get("r") or self._row + 1)
        column = 0
        self._add_row_look(element)
        row_number = str(self._row)
        for cell in element.iterchildren("{*}c"):
            row = self._row
            place = cell.get("r")
            if place:
                # Looking up the letters is quicker than parsing the address.
                column = USUAL_COLUMNS.get(place.removesuffix(row_number), 0)
                if not column:
                    row, column = position(place)
            else:
                column += 1
            self._add_cell(cell, row, column)
        self._rows_read += 1
        self._cells_read += len(element)
        check_size(self._cells_read)
        if self._rows_read % ROWS_AT_ONCE == 0:
            self._convert_gathered()

    def finish(self) -> None:
        """Add what is still gathered to the sheet. Call it after the last row."""
        self._convert_gathered()
        for row, column, runs in sorted(self._partly_styled):
            self._sheet.notes[WITHIN_CELLS].append(f"{address(row, column)}: {runs}")
        self._formulas.finish()

    def _add_row_look(self, element: Element) -> None:
        if element.get("customFormat") in ON:
            look = default_look(self._styles.look(element.get("s", "")))
            self._sheet.mark_area(look, whole_rows(self._row, self._row))
        if element.get("hidden") in ON:
            self._sheet.mark_area((HIDDEN,), whole_rows(self._row, self._row))

    def _add_cell(self, cell: Element, row: int, column: int) -> None:
        value_type = cell.get("t", "n")
        value = ""
        formula = None
        for child in cell:
            match tag(child):
                case "v":
                    value = child.text or value
                case "f":
                    formula = child
                case "is":
                    value_type = "inlineStr"
                    value = string_of(child)
                    runs = _runs_of(child, self._styles)
                    if runs:
                        self._partly_styled.append((row, column, runs))
        self._gathered[column, cell.get("s", "0"), value_type][row] = value
        if formula is not None:
            has_result = value or value_type == "str"  # only a formula that gives text can give ""
            self._formulas.add(row, column, formula, value if has_result else None)

    def _convert_gathered(self) -> None:
        """Format the gathered cells, a kind at a time, and move them to the sheet."""
        for (column, style, value_type), values in self._gathered.items():
            self._sheet.mark(self._styles.look(style), column, values.keys())
            rows = list(compress(values, values.values()))
            raw = list(filter(None, values.values()))
            if value_type == "n":
                shown, exact = _numbers(raw, self._styles.code(style), self._from_1904)
            elif value_type == "s":
                shown = exact = self._shared(rows, column, list(map(int, raw)))
            else:
                shown = exact = [_text(value_type, value) for value in raw]
            self._sheet.columns[column].extend(rows, shown, exact)
        self._gathered.clear()

    def _shared(self, rows: list[int], column: int, indexes: list[int]) -> list[str]:
        """Return these cells' shared strings, noting those that are partly formatted."""
        texts = self._strings.look_up(indexes)
        styled = self._strings.partly_styled
        cells = zip(rows, indexes, strict=True)
        self._partly_styled += [(row, column, styled[n]) for row, n in cells if n in styled]
        return texts


class _FormulaReader:
    """Reads a sheet's formulas. A shared one is written out once, and its copies cite it."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._shared: dict[str, Formula] = {}
        self._copies: list[tuple[int, int, str]] = []
        self._only_zeros = True

    def add(self, row: int, column: int, element: Element, result: str | None) -> None:
        """Record a cell's formula. `result` is None if the file saved none."""
        self._only_zeros &= result == "0"
        if result is None:
            self._sheet.mark((UNCALCULATED,), column, (row,))
        if not element.text:
            self._copies.append((row, column, element.get("si")))
            return
        text = "=" + element.text.replace("_xlfn.", "").replace("_xlws.", "")
        if element.get("t") == "array":
            text = f"{{{text}}} over {element.get('ref')}"
        formula = self._sheet.formulas.add(row, column, text)
        if number := element.get("si"):
            self._shared[number] = formula
        if result is None:
            self._sheet.columns[column].add(row, text, "")

    def finish(self) -> None:
        """Add the copies to their shared formulas, and warn if every result is 0."""
        for row, column, number in self._copies:
            if number in self._shared:
                self._shared[number].cells.add(column, (row,))
        if self._only_zeros and self._sheet.formulas.lines():  # as libraries write them
            doubt = "Every formula reads 0, so perhaps none was calculated."
            self._sheet.notes["Caution"].append(doubt)


def _by_index(looks: list[Look]) -> dict[str, Look]:
    return {str(index): look for index, look in enumerate(looks)}


def _runs_of(item: Element, styles: XlsxStyles) -> str:
    """Describe the parts of a string that have formatting of their own."""
    if len(item) < 2:
        return ""
    runs = find_all(item, "r")
    return styled_runs((string_of(run), styles.font(find(run, "rPr"))) for run in runs)


def _cleaned(text: str) -> str:
    """Decode escapes such as `_x000D_`, and drop trailing spaces."""
    if "_x" in text:
        text = ESCAPED_CHARACTER.sub(lambda code: chr(int(code[1], 16)), text)
    return text.rstrip()  # spaces in front are often an outline's indent


def _text(value_type: str, value: str) -> str:
    """Return the text of a stored boolean, date, error or string."""
    if value_type == "b":
        return "TRUE" if value.strip() in ON else "FALSE"
    if value_type == "d":
        return value.strip().removesuffix("T00:00:00").replace("T", " ")
    return _cleaned(value)


def _numbers(raw: list[str], code: str, from_1904: bool) -> tuple[list[str], list[str]]:
    """Return stored numbers as they are displayed, and as code should read them."""
    try:
        shown, exact = formatter(code, from_1904)(list(map(float, raw)))
    except ValueError:  # some programs leave the type off their text
        if len(raw) == 1:
            return [_cleaned(raw[0])], [_cleaned(raw[0])]
        shown = []
        exact = []
        for value in raw:
            one_shown, one_exact = _numbers([value], code, from_1904)
            shown += one_shown
            exact += one_exact
        return shown, exact
    if code in ("", "General"):  # a long whole number keeps all its digits
        shown = exact = [
            stored if stored.isdigit() else text for stored, text in zip(raw, shown, strict=True)
        ]
    return shown, exact
