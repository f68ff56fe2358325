"""Excel workbooks in the binary format of 1997 to 2003."""

import io
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import xlrd
from xlrd import XLRDError, formula
from xlrd.compdoc import CompDocError

from lilith.documents.document import LOCKED, Document, UnreadableError
from lilith.documents.sheets.number_formats import BUILT_IN, formatter
from lilith.documents.sheets.render import render
from lilith.documents.sheets.sheet import (
    HIDDEN,
    PATTERNS,
    UNREAD_SETTINGS,
    UNSHOWN_STYLING,
    WITHIN_CELLS,
    Area,
    Formula,
    Look,
    Sheet,
    address,
    as_default,
    check_size,
    fill_look,
    font_look,
    pattern_look,
    refusing_damage,
    styled_runs,
    whole_columns,
    whole_rows,
)

# MERGED xls_records: What xlrd passes over in an xls file's records: formulas, text boxes and drawn objects.

FORMULA, END, CONTINUE, OBJECT, SHEET = 0x06, 0x0A, 0x3C, 0x5D, 0x85
CONDITIONAL_FORMAT, TEXT, ARRAY, SHARED = 0x1B0, 0x1B6, 0x221, 0x4BC
START, CHART_TEXT = 0x809, 0x100D
WANTED = {FORMULA, CONTINUE, OBJECT, SHEET, CONDITIONAL_FORMAT, TEXT, ARRAY, SHARED, CHART_TEXT}
BIFF8 = 80  # earlier versions lay their records out differently
COMMENT, WORKSHEET = 25, 0
OBJECTS = {5: "chart", 8: "picture"}
QUOTED_OR_WHOLE_NUMBER = re.compile(r'("[^"]*")|(?<=\d)\.0(?!\d)')

BiffRecord = tuple[int, bytes]


def add_records(sheet: Sheet, book: Any, index: int) -> None:
    if book.biff_version < BIFF8:
        sheet.notes["Not shown"].append("Formulas and drawings, in a file older than Excel 97.")
        return
    worksheets = [entry for entry in _sheet_entries(book) if entry[5] == WORKSHEET]
    start = book.base + int.from_bytes(worksheets[index][:4], "little")
    records = list(_records(book.mem, start))
    _add_formulas(sheet, book, records)
    _add_drawings(sheet, records)


def other_sheets(book: Any) -> list[str]:
    """Remarks on the chart and macro sheets, which xlrd does not list."""
    if book.biff_version < BIFF8:
        return []
    return [
        f'Not shown: the chart or macro sheet "{_string(entry[7:])}".'
        for entry in _sheet_entries(book)
        if entry[5] != WORKSHEET
    ]


def _sheet_entries(book: Any) -> list[bytes]:
    """Each gives where a sheet's records start, its visibility, its kind and its name."""
    return [body for kind, body in _records(book.mem, book.base) if kind == SHEET]


def _records(memory: bytes, offset: int) -> Iterator[BiffRecord]:
    """The records of one stream, with those of the charts embedded in it."""
    depth = 0
    while offset + 4 <= len(memory):
        kind, size = struct.unpack_from("<HH", memory, offset)
        if kind in WANTED:
            yield kind, memory[offset + 4 : offset + 4 + size]
        depth += (kind == START) - (kind == END)
        if not depth:
            return
        offset += 4 + size


def _string(body: bytes) -> str:
    """Text after a byte that says how wide its characters are."""
    return body[1:].decode("utf-16-le" if body[0] & 1 else "latin-1", "replace")


def _add_formulas(sheet: Sheet, book: Any, records: list[BiffRecord]) -> None:
    shared: dict[bytes, Formula] = {}
    row, column, pointer = 0, 0, b""
    for kind, body in records:
        if kind == FORMULA:
            row, column = struct.unpack_from("<HH", body)
            pointer = body[22:27]
            if not pointer.startswith(b"\x01"):  # which points to a shared or array formula
                text = _decompile(book, body[20:], formula.FMLA_TYPE_CELL, row, column)
                sheet.formulas.add(row + 1, column + 1, text)
            elif pointer in shared:
                shared[pointer].cells.add(column + 1, (row + 1,))
        elif kind == SHARED:  # it follows the first cell that uses it
            text = _decompile(book, body[8:], formula.FMLA_TYPE_SHARED, row, column)
            shared[pointer] = sheet.formulas.add(row + 1, column + 1, text)
        elif kind == ARRAY:
            text = _decompile(book, body[12:], formula.FMLA_TYPE_ARRAY, row, column)
            shared[pointer] = sheet.formulas.add(row + 1, column + 1, f"{{{text}}}")


def _decompile(book: Any, code: bytes, kind: int, row: int, column: int) -> str:
    size = int.from_bytes(code[:2], "little")
    try:
        text = formula.decompile_formula(book, code[2:], size, kind, row, column)
    except (
        formula.FormulaError,
        XLRDError,
        AssertionError,
        AttributeError,
        LookupError,
        TypeError,
    ):
        text = None
    if not text:
        return "a formula that could not be decoded"
    return "=" + QUOTED_OR_WHOLE_NUMBER.sub(lambda match: match[1] or "", text)


def _add_drawings(sheet: Sheet, records: list[BiffRecord]) -> None:
    unread: Counter[str] = Counter()
    owner, text, length = 0, "", 0
    for kind, body in records:
        if kind == OBJECT:
            owner = int.from_bytes(body[4:6], "little")
            unread.update([OBJECTS[owner]] if owner in OBJECTS else [])
        elif kind == CONDITIONAL_FORMAT:
            unread["conditional format"] += 1
        elif kind == CHART_TEXT:
            sheet.notes["Drawings"].append(f"Chart label: {_string(body[3:])}")
        elif kind == TEXT and owner != COMMENT:
            text, length = "", int.from_bytes(body[10:12], "little")
        elif kind == CONTINUE and len(text) < length:
            text += _string(body)
            if len(text) >= length:
                sheet.notes["Drawings"].append(f"Text box: {text}")
    sheet.notes["Not shown"] += [f"{kind} × {count}" for kind, count in unread.items()]


# MERGED xls: Excel workbooks in the binary format of 1997 to 2003.

Book = Any  # xlrd ships no types
FIRST_SYSTEM_COLOUR = 64  # from here on an index means "automatic"


def read_xls(data: bytes) -> Document:
    with refusing_damage(xlrd.XLRDError, CompDocError, AssertionError, AttributeError, TypeError):
        book = _open(data)
        looks = [_look(book, style) for style in book.xf_list]
        sheets, cells = [], 0
        for index in range(book.nsheets):
            source = book.sheet_by_index(index)
            check_size(cells := cells + sum(map(source.row_len, range(source.nrows))))
            sheets.append(sheet := _sheet(book, source, looks))
            book.unload_sheet(index)
            add_records(sheet, book, index)
        remarks = [*other_sheets(book), UNREAD_SETTINGS, UNSHOWN_STYLING]
    return render(sheets, remarks)


def _open(data: bytes) -> Book:
    if not data:
        raise UnreadableError("it is empty")
    try:
        return xlrd.open_workbook(
            file_contents=data,
            formatting_info=True,
            ragged_rows=True,
            on_demand=True,  # which keeps the records in memory
            logfile=io.StringIO(),
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise UnreadableError(LOCKED) from error
        raise


def _sheet(book: Book, source: Any, looks: list[Look]) -> Sheet:
    sheet = Sheet(source.name, hidden=bool(source.visibility))
    groups = defaultdict(list)
    for row in range(source.nrows):
        cells = zip(source.row_types(row), source.row_values(row), strict=True)
        for column, (kind, value) in enumerate(cells):
            if kind != xlrd.XL_CELL_EMPTY:
                groups[column + 1, source.cell_xf_index(row, column), kind].append((row + 1, value))
    for (column, style, kind), values in groups.items():
        known = style < len(looks)
        rows, stored = [row for row, _ in values], [value for _, value in values]
        sheet.mark(looks[style] if known else (), column, rows)
        if kind in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            show = formatter(_code(book, style) if known else "", bool(book.datemode))
            sheet.columns[column].extend(rows, *show(stored))
        else:
            sheet.columns[column].extend(rows, texts := [_text(kind, v) for v in stored], texts)
    _add_layout(sheet, source, looks)
    _add_notes(sheet, source)
    _add_runs(sheet, book, source)
    return sheet


def _code(book: Book, style: int) -> str:
    key = book.xf_list[style].format_key
    return getattr(book.format_map.get(key), "format_str", None) or BUILT_IN.get(key, "")


def _text(kind: int, value: Any) -> str:
    if kind == xlrd.XL_CELL_BOOLEAN:
        value = "TRUE" if value else "FALSE"
    elif kind == xlrd.XL_CELL_ERROR:
        value = xlrd.error_text_from_code.get(value, "#ERROR")
    return str(value).rstrip()


def _add_layout(sheet: Sheet, source: Any, looks: list[Look]) -> None:
    lines = [(whole_rows(n + 1, n + 1), line) for n, line in source.rowinfo_map.items()]
    lines += [(whole_columns(n + 1, n + 1), line) for n, line in source.colinfo_map.items()]
    for area, line in lines:
        look = as_default(looks[line.xf_index]) if 0 <= line.xf_index < len(looks) else ()
        sheet.mark_area((*look, HIDDEN) if line.hidden else look, area)
    for top, bottom, left, right in source.merged_cells:
        sheet.merged.append(Area(top + 1, left + 1, bottom, right))


def _add_notes(sheet: Sheet, source: Any) -> None:
    for (row, column), note in sorted(source.cell_note_map.items()):
        sheet.comment(address(row + 1, column + 1), note.author.strip(), note.text)
    for link in source.hyperlink_list:
        area = Area(link.frowx + 1, link.fcolx + 1, link.lrowx + 1, link.lcolx + 1)
        target = link.url_or_path or ""
        target = target.decode("cp1252", "replace") if isinstance(target, bytes) else target
        anchor = f"#{link.textmark}" if link.textmark else ""
        sheet.notes["Links"].append(f"{area}: {target}{anchor}")


def _add_runs(sheet: Sheet, book: Book, source: Any) -> None:
    for (row, column), runs in sorted(source.rich_text_runlist_map.items()):
        text = source.cell_value(row, column)
        spans = pairwise([*runs, (len(text), 0)])
        if styled := styled_runs((text[a:b], _font(book, font)) for (a, font), (b, _) in spans):
            sheet.notes[WITHIN_CELLS].append(f"{address(row + 1, column + 1)}: {styled}")


def _look(book: Book, style: Any) -> Look:
    fill = style.background
    front = _colour(book, fill.pattern_colour_index)
    if fill.fill_pattern > 1:
        pattern = dict(enumerate(PATTERNS, 2)).get(fill.fill_pattern, "")
        look = pattern_look(pattern, front, _colour(book, fill.background_colour_index))
    else:
        look = fill_look(front) if fill.fill_pattern else ()
    return look + _font(book, style.font_index)


def _font(book: Book, index: int) -> Look:
    if index >= len(book.font_list):
        return ()
    font = book.font_list[index]
    return font_look(
        _colour(book, font.colour_index),
        bold=font.weight >= 600,
        italic=bool(font.italic),
        underline=bool(font.underline_type),
        strike=bool(font.struck_out),
    )


def _colour(book: Book, index: int) -> str:
    rgb = book.colour_map.get(index) if index < FIRST_SYSTEM_COLOUR else None
    return bytes(rgb).hex() if rgb else ""
