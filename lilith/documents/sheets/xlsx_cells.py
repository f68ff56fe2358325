"""Turning an xlsx worksheet's scanned cells into values, looks and formulas."""

import re
from collections.abc import Callable
from html import unescape

from lilith.documents.sheets.formulas import Formula
from lilith.documents.sheets.model import HIDDEN, Sheet, Value, as_default
from lilith.documents.sheets.numbers import formatter
from lilith.documents.sheets.package import stream
from lilith.documents.sheets.ranges import address, column_number, whole_rows
from lilith.documents.sheets.xlsx_scan import Scan, attributes, string_of
from lilith.documents.sheets.xlsx_styles import Styles
from lilith.documents.xmltree import Element, find, find_all

ESCAPED_CHARACTER = re.compile("_x(00[0-9A-Fa-f]{2})_")
UNCALCULATED = "formula with no saved result"


class CellReader:
    """What all the sheets of a workbook share: styles, strings and the date system."""

    def __init__(self, styles: Styles, strings: bytes, from_1904: bool) -> None:
        self._styles, self._from_1904 = styles, from_1904
        self._strings: list[Value] = []
        self._partly_styled: dict[str, str] = {}
        for _, item in stream(strings, "si") if strings else ():
            if len(item) > 1 and (runs := self._styled_runs(item)):
                self._partly_styled[str(len(self._strings))] = runs
            self._strings.append(_text(string_of(item)))
            item.clear()

    def fill(self, sheet: Sheet, found: Scan) -> None:
        for (name, written), pairs in found.cells.items():
            rows, raw = list(map(int, pairs[::2])), pairs[1::2]
            pairs.clear()
            self._add_cells(sheet, column_number(name), attributes(written), rows, raw)
        for written, numbers in found.rows.items():
            kind = attributes(written)
            styled = kind.get("customFormat") in ("1", "true")
            look = as_default(self._styles.look(kind.get("s", ""))) if styled else ()
            look += (HIDDEN,) * (kind.get("hidden") in ("1", "true"))
            for row in map(int, numbers if look else ()):
                sheet.mark_area(look, whole_rows(row, row))
        _add_formulas(sheet, found)

    def _add_cells(
        self, sheet: Sheet, column: int, kind: dict[str, str], rows: list[int], raw: list[str]
    ) -> None:
        style, form = kind.get("s", "0"), kind.get("t", "n")
        sheet.mark(self._styles.look(style), column, rows)
        show = self._converter(form, style)
        values = {text: value for text in set(raw) if text and (value := show(text))[0]}
        cells = zip(rows, map(values.get, raw), strict=True)
        sheet.columns[column].update({row: value for row, value in cells if value})
        if form == "s" and self._partly_styled:
            sheet.notes["Formatting within cells"] += [
                f"{address(row, column)}: {self._partly_styled[index]}"
                for row, index in zip(rows, raw, strict=True)
                if index in self._partly_styled
            ]

    def _converter(self, form: str, style: str) -> Callable[[str], Value]:
        if form == "s":
            return lambda index: self._strings[int(index)]
        if form == "b":
            return lambda flag: _text("TRUE" if flag in ("1", "true") else "FALSE")
        if form == "d":
            return lambda iso: _text(iso.removesuffix("T00:00:00").replace("T", " "))
        if form != "n":
            return lambda text: _text(unescape(text))
        show = formatter(self._styles.code(style), self._from_1904)

        def number(text: str) -> Value:
            try:
                return show(float(text))
            except ValueError:  # some programs leave the type off their text
                return _text(unescape(text))

        return number

    def _styled_runs(self, item: Element) -> str:
        runs = [
            (string_of(run), self._styles.font(find(run, "rPr"))) for run in find_all(item, "r")
        ]
        return "; ".join(
            f'"{text.strip()}" {", ".join(look)}' for text, look in runs if look and text.strip()
        )


def _text(text: str) -> Value:
    if "_x00" in text:
        text = ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), text)
    text = text.rstrip()  # spaces in front are often an outline's indent
    return text, text


def _add_formulas(sheet: Sheet, found: Scan) -> None:
    shared: dict[str, Formula] = {}
    for name, number, written, source, calculated in found.formulas:
        row, column = int(number), column_number(name)
        kind = attributes(written) if written != "<f" else {}
        text = "=" + unescape(source).replace("_xlfn.", "").replace("_xlws.", "")
        if kind.get("t") == "array":
            text = f"{{{text}}} over {kind.get('ref')}"
        if source:
            formula = sheet.formulas.add(row, column, text)
            if "si" in kind:
                shared[kind["si"]] = formula
        elif kind.get("si") in shared:
            shared[kind["si"]].cells.add(column, (row,))
        if not calculated:
            sheet.mark((UNCALCULATED,), column, (row,))
            if source:
                sheet.columns[column][row] = text, ""
