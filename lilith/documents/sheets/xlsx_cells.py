"""Turning an xlsx worksheet's scanned cells into values, looks and formulas."""

import re
from collections.abc import Callable
from html import unescape

from lilith.documents.sheets.formulas import Formula
from lilith.documents.sheets.looks import styled_runs
from lilith.documents.sheets.model import BLANK, HIDDEN, WITHIN_CELLS, Sheet, Value, as_default
from lilith.documents.sheets.numbers import formatter
from lilith.documents.sheets.parsing import stream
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
        for (name, written), raw in found.cells.items():
            self._add_cells(sheet, column_number(name), attributes(written), raw)
            raw.clear()
        for written, numbers in found.rows.items():
            kind = attributes(written)
            styled = kind.get("customFormat") in ("1", "true")
            look = as_default(self._styles.look(kind.get("s", ""))) if styled else ()
            look += (HIDDEN,) * (kind.get("hidden") in ("1", "true"))
            for row in numbers if look else ():
                sheet.mark_area(look, whole_rows(row, row))
        _add_formulas(sheet, found)

    def _add_cells(
        self, sheet: Sheet, column: int, kind: dict[str, str], raw: dict[int, str]
    ) -> None:
        style, form = kind.get("s", "0"), kind.get("t", "n")
        sheet.mark(self._styles.look(style), column, raw)
        show = self._converter(form, style)
        values = {text: show(text) if text else BLANK for text in dict.fromkeys(raw.values())}
        cells = zip(raw, map(values.__getitem__, raw.values()), strict=True)
        has_blanks = BLANK in values.values()
        sheet.columns[column].update((c for c in cells if c[1] != BLANK) if has_blanks else cells)
        if form == "s" and self._partly_styled:
            sheet.notes[WITHIN_CELLS] += [
                f"{address(row, column)}: {self._partly_styled[index]}"
                for row, index in raw.items()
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
        code = self._styles.code(style)
        show, as_written = formatter(code, self._from_1904), code in ("", "General")

        def number(text: str) -> Value:
            if as_written and text.isdigit():  # which also keeps all the digits of a long one
                return text, text
            try:
                return show(float(text))
            except ValueError:  # some programs leave the type off their text
                return _text(unescape(text))

        return number

    def _styled_runs(self, item: Element) -> str:
        runs = find_all(item, "r")
        return styled_runs((string_of(run), self._styles.font(find(run, "rPr"))) for run in runs)


def _text(text: str) -> Value:
    if "_x00" in text:
        text = ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), text)
    text = text.rstrip()  # spaces in front are often an outline's indent
    return text, text


def _add_formulas(sheet: Sheet, found: Scan) -> None:
    if {result for *_, result in found.formulas} == {"0"}:  # as libraries write them
        sheet.notes["Caution"].append("Every formula reads 0, so perhaps none was calculated.")
    shared: dict[str, Formula] = {}
    for row, name, xml, result in found.formulas:
        written, _, source = xml.removesuffix("</f>").partition(">")
        column, kind = column_number(name), attributes(written)
        text = "=" + unescape(source).replace("_xlfn.", "").replace("_xlws.", "")
        if kind.get("t") == "array":
            text = f"{{{text}}} over {kind.get('ref')}"
        if source:
            formula = sheet.formulas.add(row, column, text)
            if "si" in kind:
                shared[kind["si"]] = formula
        elif kind.get("si") in shared:
            shared[kind["si"]].cells.add(column, (row,))
        if result is None:
            sheet.mark((UNCALCULATED,), column, (row,))
            if source:
                sheet.columns[column][row] = text, ""
