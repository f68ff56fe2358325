"""Turning an xlsx worksheet's scanned cells into values, looks and formulas."""

from collections.abc import Iterable
from functools import cache
from itertools import compress

from lilith.documents.sheets.formulas import Formula
from lilith.documents.sheets.looks import Look
from lilith.documents.sheets.model import HIDDEN, WITHIN_CELLS, Sheet, as_default
from lilith.documents.sheets.numbers import formatter
from lilith.documents.sheets.ranges import address, whole_rows
from lilith.documents.sheets.xlsx_scan import Cells, Rows, attributes
from lilith.documents.sheets.xlsx_strings import SharedStrings, unescape, unescaped
from lilith.documents.sheets.xlsx_styles import Styles

UNCALCULATED = "formula with no saved result"
REMEMBERED_NUMBERS = 8192

FormulaCell = tuple[int, int, str, str | None]  # row, column, the formula's XML, its saved result


class CellReader:
    """What all the sheets of a workbook share: styles, strings and the date system."""

    def __init__(self, styles: Styles, strings: bytes, from_1904: bool) -> None:
        self._styles, self._strings = styles, SharedStrings(strings, styles)
        self._numbers = cache(lambda column, code: _Numbers(code, from_1904))

    def fill(self, sheet: Sheet, scanned: Iterable[Rows | Cells]) -> None:
        formulas: list[FormulaCell] = []
        marked: list[tuple[int, Look]] = []
        partly_styled: list[tuple[int, int, str]] = []
        for found in scanned:
            if isinstance(found, Cells):
                self._add_cells(sheet, found)
                formulas += _formula_cells(found)
                partly_styled += self._partly_styled(found)
            elif any((looks := {k: self._row_look(k) for k in set(found.kinds)}).values()):
                marked += zip(found.numbers, map(looks.__getitem__, found.kinds), strict=True)
        for row, look in marked:
            sheet.mark_area(look, whole_rows(row, row))
        for row, column, runs in sorted(partly_styled):
            sheet.notes[WITHIN_CELLS].append(f"{address(row, column)}: {runs}")
        _add_formulas(sheet, formulas)

    def _row_look(self, written: str) -> Look:
        kind = attributes(written)
        styled = kind.get("customFormat") in ("1", "true")
        look = as_default(self._styles.look(kind.get("s", ""))) if styled else ()
        return look + (HIDDEN,) * (kind.get("hidden") in ("1", "true"))

    def _add_cells(self, sheet: Sheet, cells: Cells) -> None:
        kind, column = attributes(cells.kind), cells.column
        style, form = kind.get("s", "0"), kind.get("t", "n")
        sheet.mark(self._styles.look(style), column, cells.rows)
        raw = list(filter(None, cells.values))
        rows = cells.rows if len(raw) == len(cells.rows) else [*compress(cells.rows, cells.values)]
        if form == "n":
            sheet.columns[column].extend(
                rows, *self._numbers(column, self._styles.code(style)).read(raw)
            )
        else:
            sheet.columns[column].extend(rows, texts := self._texts(form, raw), texts)

    def _partly_styled(self, cells: Cells) -> list[tuple[int, int, str]]:
        if not (styled := self._strings.partly_styled) or attributes(cells.kind).get("t") != "s":
            return []
        found = zip(cells.rows, cells.values, strict=True)
        return [(row, cells.column, styled[index]) for row, index in found if index in styled]

    def _texts(self, form: str, raw: list[str]) -> list[str]:
        match form:
            case "s":
                return list(map(self._strings.texts.__getitem__, map(int, raw)))
            case "b":
                return ["TRUE" if flag in ("1", "true") else "FALSE" for flag in raw]
            case "d":
                return [iso.removesuffix("T00:00:00").replace("T", " ") for iso in raw]
        return unescaped(raw)


class _Numbers:
    """Reads the numbers of one column in one format. Few distinct ones, as dates, are kept."""

    def __init__(self, code: str, from_1904: bool) -> None:
        self._show, self._general = formatter(code, from_1904), code in ("", "General")
        self._shown: dict[str, str] = {}
        self._exact: dict[str, str] = {}

    def read(self, raw: list[str]) -> tuple[list[str], list[str]]:
        if self._general and "".join(raw).isdigit():
            return raw, raw
        if len(self._shown) > REMEMBERED_NUMBERS:
            return self._convert(raw)
        if new := list(set(raw).difference(self._shown)):
            shown, exact = self._convert(new)
            self._shown.update(zip(new, shown, strict=True))
            self._exact.update(zip(new, exact, strict=True))
        return list(map(self._shown.__getitem__, raw)), list(map(self._exact.__getitem__, raw))

    def _convert(self, raw: list[str]) -> tuple[list[str], list[str]]:
        try:
            shown, exact = self._show(list(map(float, raw)))
        except ValueError:  # some programs leave the type off their text
            return self._convert_mixed(raw)
        if self._general:  # a long whole number keeps all its digits
            shown = exact = [a if a.isdigit() else b for a, b in zip(raw, shown, strict=True)]
        return shown, exact

    def _convert_mixed(self, raw: list[str]) -> tuple[list[str], list[str]]:
        numbers = list(filter(_is_number, raw))
        shown, exact = (dict(zip(numbers, texts, strict=True)) for texts in self._convert(numbers))
        texts = unescaped(raw)
        return list(map(shown.get, raw, texts)), list(map(exact.get, raw, texts))


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _formula_cells(cells: Cells) -> list[FormulaCell]:
    if not any(cells.formulas):
        return []
    empty = "" if attributes(cells.kind).get("t") == "str" else None
    found = zip(cells.rows, cells.formulas, cells.values, strict=True)
    return [(row, cells.column, xml, value or empty) for row, xml, value in found if xml]


def _add_formulas(sheet: Sheet, cells: list[FormulaCell]) -> None:
    if {result for *_, result in cells} == {"0"}:  # as libraries write them
        sheet.notes["Caution"].append("Every formula reads 0, so perhaps none was calculated.")
    shared: dict[str, Formula] = {}
    # In reading order, but a copy with no text of its own needs its original first.
    cells.sort(key=lambda cell: (cell[2].endswith(("/>", "></f>")), cell[:2]))
    for row, column, xml, result in cells:
        written, _, source = xml.removesuffix("</f>").partition(">")
        kind = attributes(written)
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
                sheet.columns[column].add(row, text, "")
