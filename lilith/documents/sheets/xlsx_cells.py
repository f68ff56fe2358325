"""Turning the rows of an xlsx worksheet into values, looks and formulas."""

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
    as_default,
    check_size,
    fill_look,
    font_look,
    gradient_look,
    letters,
    pattern_look,
    position,
    styled_runs,
    tinted,
    whole_rows,
)
from lilith.documents.zip_package import Element, attribute, find, find_all, tag

# MERGED xlsx_styles: An xlsx workbook's styles: each one's number format and look, with colours resolved.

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


def is_on(element: Element, name: str) -> bool:
    return attribute(element, name) in ("1", "true")


class Styles:
    def __init__(self, root: Element, theme: Element) -> None:
        scheme = find(theme, ".//clrScheme")
        self._theme = {
            str(index): attribute(entry, "lastClr") or attribute(entry, "val", default)
            for index, (name, default) in enumerate(THEME.items())
            for entry in [find(scheme, f"{name}/*")]
        }
        own = [entry.get("rgb", "") for entry in find_all(root, "colors/indexedColors/rgbColor")]
        self._palette = {str(index): code for index, code in enumerate(own or PALETTE)}
        codes = {str(key): code for key, code in BUILT_IN.items()}
        for entry in find_all(root, "numFmts/numFmt"):
            codes[entry.get("numFmtId")] = entry.get("formatCode", "")
        fonts = _numbered([self.font(font) for font in find_all(root, "fonts/*")])
        fills = _numbered([self._fill(fill) for fill in find_all(root, "fills/*")])
        self._codes, self._looks = {}, {}
        for index, style in enumerate(find_all(root, "cellXfs/*")):
            key = str(index)
            self._codes[key] = codes.get(style.get("numFmtId"), "")
            self._looks[key] = fills.get(style.get("fillId"), ()) + fonts.get(
                style.get("fontId"), ()
            )
        self._changes = _numbered([self._change(entry) for entry in find_all(root, "dxfs/*")])

    def code(self, style: str) -> str:
        return self._codes.get(style, "")

    def look(self, style: str) -> Look:
        return self._looks.get(style, ())

    def conditional_look(self, change: str) -> Look:
        return self._changes.get(change, ())

    def colour(self, element: Element) -> str:
        """Six hex digits, or nothing for the automatic colour."""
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
        on = {tag(p) for p in find_all(font, "*") if p.get("val") not in ("0", "false", "none")}
        return font_look(
            self.colour(find(font, "color")),
            bold="b" in on,
            italic="i" in on,
            underline="u" in on,
            strike="strike" in on,
        )

    def _fill(self, fill: Element) -> Look:
        if stops := find_all(fill, "gradientFill/stop/color"):
            return gradient_look(map(self.colour, stops))
        pattern = find(fill, "patternFill")
        kind = attribute(pattern, "patternType", "none")
        front, back = (self.colour(find(pattern, name)) for name in ("fgColor", "bgColor"))
        if kind in ("none", "solid"):
            return fill_look(front) if kind == "solid" else ()
        return pattern_look(kind, front, back)

    def _change(self, change: Element) -> Look:
        fill, font = find(change, "fill"), self.font(find(change, "font"))
        pattern = find(fill, "patternFill")
        if pattern is None or pattern.get("patternType") in PATTERNS:
            return self._fill(fill) + font
        # In a conditional format a solid fill's colour is the background one.
        back, front = (self.colour(find(pattern, name)) for name in ("bgColor", "fgColor"))
        return fill_look(back or front) + font


def _numbered(looks: list[Look]) -> dict[str, Look]:
    return {str(index): look for index, look in enumerate(looks)}


# MERGED xlsx_strings: Text as xlsx stores it: in runs, with escapes of its own, and in a table that cells share.

ESCAPED_CHARACTER = re.compile("_x(?![Dd][89A-Fa-f])([0-9A-Fa-f]{4})_")  # but not half of a pair


class SharedStrings:
    """The table is read only as far as cells have asked for."""

    def __init__(self, items: Iterator[Element], styles: Styles) -> None:
        self._items, self._styles = items, styles
        self._texts: list[str] = []
        self.partly_styled: dict[int, str] = {}

    def look_up(self, indexes: list[int]) -> list[str]:
        missing = max(indexes, default=-1) + 1 - len(self._texts)
        for item in islice(self._items, max(missing, 0)):
            if runs := runs_of(item, self._styles):
                self.partly_styled[len(self._texts)] = runs
            self._texts.append(cleaned(string_of(item)))
        if not all(0 <= index < len(self._texts) for index in indexes):
            raise ValueError("a cell's text is missing from the table of strings")
        return [self._texts[index] for index in indexes]


def string_of(item: Element) -> str:
    """A string's text, joined from its runs and without its phonetic guide."""
    if len(item) == 1 and not len(item[0]):
        return item[0].text or ""
    return "".join(piece.text or "" for piece in find_all(item, "t") + find_all(item, "r/t"))


def runs_of(item: Element, styles: Styles) -> str:
    """The parts of a string that have a look of their own."""
    if len(item) < 2:
        return ""
    runs = find_all(item, "r")
    return styled_runs((string_of(run), styles.font(find(run, "rPr"))) for run in runs)


def cleaned(text: str) -> str:
    if "_x" in text:
        text = ESCAPED_CHARACTER.sub(lambda code: chr(int(code[1], 16)), text)
    return text.rstrip()  # spaces in front are often an outline's indent


# MERGED xlsx_cells: Turning the rows of an xlsx worksheet into values, looks and formulas.

UNCALCULATED = "formula with no saved result"
ROWS_AT_ONCE = 2000
USUAL_COLUMNS = {letters(number): number for number in range(1, 703)}  # A to ZZ
ON = ("1", "true")

Kind = tuple[int, str, str]  # a column, a style and a type of value


class CellReader:
    """Fills one sheet. Cells of one kind are gathered and converted together, which is quicker."""

    def __init__(
        self, sheet: Sheet, styles: Styles, strings: SharedStrings, from_1904: bool
    ) -> None:
        self._sheet, self._styles, self._strings = sheet, styles, strings
        self._from_1904 = from_1904
        self._row = self._rows_read = self._cells_read = 0
        self._gathered: defaultdict[Kind, dict[int, str]] = defaultdict(dict)  # values by row
        self._partly_styled: list[tuple[int, int, str]] = []
        self._formulas = _Formulas(sheet)

    def add_row(self, element: Element) -> None:
        """A row or a cell that has no address follows the one before it."""
        self._row, column = int(element.get("r") or self._row + 1), 0
        self._add_row_look(element)
        row_number = str(self._row)
        for cell in element.iterchildren("{*}c"):
            row, place = self._row, cell.get("r")
            if not place:
                column += 1
            elif (name := place.removesuffix(row_number)) in USUAL_COLUMNS:
                column = USUAL_COLUMNS[name]
            else:
                row, column = position(place)
            self._add_cell(cell, row, column)
        self._rows_read += 1
        self._cells_read += len(element)
        check_size(self._cells_read)
        if self._rows_read % ROWS_AT_ONCE == 0:
            self._convert_gathered()

    def finish(self) -> None:
        self._convert_gathered()
        for row, column, runs in sorted(self._partly_styled):
            self._sheet.notes[WITHIN_CELLS].append(f"{address(row, column)}: {runs}")
        self._formulas.finish()

    def _add_row_look(self, element: Element) -> None:
        if element.get("customFormat") in ON:
            look = as_default(self._styles.look(element.get("s", "")))
            self._sheet.mark_area(look, whole_rows(self._row, self._row))
        if element.get("hidden") in ON:
            self._sheet.mark_area((HIDDEN,), whole_rows(self._row, self._row))

    def _add_cell(self, cell: Element, row: int, column: int) -> None:
        form, value, formula = cell.get("t", "n"), "", None
        for child in cell:
            match tag(child):
                case "v":
                    value = child.text or value
                case "f":
                    formula = child
                case "is":
                    form, value = "inlineStr", string_of(child)
                    if runs := runs_of(child, self._styles):
                        self._partly_styled.append((row, column, runs))
        self._gathered[column, cell.get("s", "0"), form][row] = value
        if formula is not None:  # only a formula that gives text can have an empty result
            self._formulas.add(row, column, formula, value if value or form == "str" else None)

    def _convert_gathered(self) -> None:
        for (column, style, form), values in self._gathered.items():
            self._sheet.mark(self._styles.look(style), column, values.keys())
            rows = list(compress(values, values.values()))
            raw = list(filter(None, values.values()))
            if form == "n":
                shown, exact = _numbers(raw, self._styles.code(style), self._from_1904)
            elif form == "s":
                shown = exact = self._shared(rows, column, list(map(int, raw)))
            else:
                shown = exact = [_text(form, value) for value in raw]
            self._sheet.columns[column].extend(rows, shown, exact)
        self._gathered.clear()

    def _shared(self, rows: list[int], column: int, indexes: list[int]) -> list[str]:
        texts, styled = self._strings.look_up(indexes), self._strings.partly_styled
        cells = zip(rows, indexes, strict=True)
        self._partly_styled += [(row, column, styled[n]) for row, n in cells if n in styled]
        return texts


def _text(form: str, value: str) -> str:
    if form == "b":
        return "TRUE" if value.strip() in ON else "FALSE"
    if form == "d":
        return value.strip().removesuffix("T00:00:00").replace("T", " ")
    return cleaned(value)


def _numbers(raw: list[str], code: str, from_1904: bool) -> tuple[list[str], list[str]]:
    """As displayed, and for code."""
    try:
        shown, exact = formatter(code, from_1904)(list(map(float, raw)))
    except ValueError:  # some programs leave the type off their text
        if len(raw) == 1:
            return [cleaned(raw[0])], [cleaned(raw[0])]
        each = [_numbers([value], code, from_1904) for value in raw]
        return [shown[0] for shown, _ in each], [exact[0] for _, exact in each]
    if code in ("", "General"):  # a long whole number keeps all its digits
        shown = exact = [a if a.isdigit() else b for a, b in zip(raw, shown, strict=True)]
    return shown, exact


class _Formulas:
    """A shared formula is written out in one cell, and its copies give only its number."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._shared: dict[str, Formula] = {}
        self._copies: list[tuple[int, int, str]] = []
        self._only_zeros = True

    def add(self, row: int, column: int, element: Element, result: str | None) -> None:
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
        for row, column, number in self._copies:
            if number in self._shared:
                self._shared[number].cells.add(column, (row,))
        if self._only_zeros and self._sheet.formulas.lines():  # as libraries write them
            doubt = "Every formula reads 0, so perhaps none was calculated."
            self._sheet.notes["Caution"].append(doubt)
