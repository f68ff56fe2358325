"""Read an Excel workbook in the binary format of 1997 to 2003 (xls).

xlrd reads the cells. Formulas, text boxes and drawn objects, which it skips, are read here from the
file's records.
"""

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
    check_size,
    default_look,
    fill_look,
    font_look,
    pattern_look,
    refusing_damage,
    styled_runs,
    whole_columns,
    whole_rows,
)

# The types of record that are read here.
FORMULA = 0x06
END = 0x0A
CONTINUE = 0x3C
OBJECT = 0x5D
SHEET = 0x85
CONDITIONAL_FORMAT = 0x1B0
TEXT = 0x1B6
ARRAY = 0x221
SHARED = 0x4BC
START = 0x809
CHART_TEXT = 0x100D
WANTED = {FORMULA, CONTINUE, OBJECT, SHEET, CONDITIONAL_FORMAT, TEXT, ARRAY, SHARED, CHART_TEXT}
BIFF8 = 80  # earlier versions lay their records out differently
COMMENT = 25  # a type of object
WORKSHEET = 0  # a type of sheet
OBJECTS = {5: "chart", 8: "picture"}
QUOTED_OR_WHOLE_NUMBER = re.compile(r'("[^"]*")|(?<=\d)\.0(?!\d)')

BiffRecord = tuple[int, bytes]  # its type and its body

Book = Any  # xlrd ships no types
FIRST_SYSTEM_COLOUR = 64  # from here on an index means "automatic"


def read_xls(data: bytes) -> Document:
    """Return a workbook's sheets as a document, or raise UnreadableError."""
    with refusing_damage(xlrd.XLRDError, CompDocError, AssertionError, AttributeError, TypeError):
        book = _open(data)
        looks = [_look(book, style) for style in book.xf_list]
        sheets = []
        cells = 0
        for index in range(book.nsheets):
            source = book.sheet_by_index(index)
            cells += sum(map(source.row_len, range(source.nrows)))
            check_size(cells)
            sheet = _sheet(book, source, looks)
            sheets.append(sheet)
            book.unload_sheet(index)
            _add_records(sheet, book, index)
        remarks = [*_other_sheets(book), UNREAD_SETTINGS, UNSHOWN_STYLING]
    return render(sheets, remarks)


def _add_records(sheet: Sheet, book: Book, index: int) -> None:
    """Add the formulas and drawings of the worksheet at `index`, which xlrd skips."""
    if book.biff_version < BIFF8:
        sheet.notes["Not shown"].append("Formulas and drawings, in a file older than Excel 97.")
        return
    worksheets = [entry for entry in _sheet_entries(book) if entry[5] == WORKSHEET]
    start = book.base + int.from_bytes(worksheets[index][:4], "little")
    records = list(_records(book.mem, start))
    _add_formulas(sheet, book, records)
    _add_drawings(sheet, records)


def _other_sheets(book: Book) -> list[str]:
    """Return remarks on the chart and macro sheets, which xlrd does not list."""
    if book.biff_version < BIFF8:
        return []
    return [
        f'Not shown: the chart or macro sheet "{_string(entry[7:])}".'
        for entry in _sheet_entries(book)
        if entry[5] != WORKSHEET
    ]


def _sheet_entries(book: Book) -> list[bytes]:
    """Return each sheet's entry: where its records start, its visibility, kind and name."""
    return [body for kind, body in _records(book.mem, book.base) if kind == SHEET]


def _records(memory: bytes, offset: int) -> Iterator[BiffRecord]:
    """Yield the wanted records of one stream, with those of the charts embedded in it."""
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
    """Decode text that follows a byte which says how wide its characters are."""
    return body[1:].decode("utf-16-le" if body[0] & 1 else "latin-1", "replace")


def _add_formulas(sheet: Sheet, book: Book, records: list[BiffRecord]) -> None:
    shared: dict[bytes, Formula] = {}
    row = column = 0
    pointer = b""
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


def _decompile(book: Book, code: bytes, kind: int, row: int, column: int) -> str:
    """Return a compiled formula as text, or words saying that it could not be decoded."""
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
    """Note a sheet's text boxes and chart labels, and count the objects that are not read."""
    unread: Counter[str] = Counter()
    owner = 0  # the type of the last object, to which a text record belongs
    text = ""
    length = 0
    for kind, body in records:
        if kind == OBJECT:
            owner = int.from_bytes(body[4:6], "little")
            if owner in OBJECTS:
                unread[OBJECTS[owner]] += 1
        elif kind == CONDITIONAL_FORMAT:
            unread["conditional format"] += 1
        elif kind == CHART_TEXT:
            sheet.notes["Drawings"].append(f"Chart label: {_string(body[3:])}")
        elif kind == TEXT and owner != COMMENT:
            text = ""
            length = int.from_bytes(body[10:12], "little")
        elif kind == CONTINUE and len(text) < length:
            text += _string(body)
            if len(text) >= length:
                sheet.notes["Drawings"].append(f"Text box: {text}")
    sheet.notes["Not shown"] += [f"{kind} × {count}" for kind, count in unread.items()]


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
    """Convert one of xlrd's sheets, formatting the cells of one column and style together."""
    sheet = Sheet(source.name, hidden=bool(source.visibility))
    groups = defaultdict(list)
    for row in range(source.nrows):
        cells = zip(source.row_types(row), source.row_values(row), strict=True)
        for column, (kind, value) in enumerate(cells):
            if kind != xlrd.XL_CELL_EMPTY:
                groups[column + 1, source.cell_xf_index(row, column), kind].append((row + 1, value))
    for (column, style, kind), values in groups.items():
        rows = [row for row, _ in values]
        stored = [value for _, value in values]
        known = style < len(looks)
        if known:
            sheet.mark(looks[style], column, rows)
        if kind in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            code = _format_code(book, style) if known else ""
            shown, exact = formatter(code, bool(book.datemode))(stored)
        else:
            shown = exact = [_text(kind, value) for value in stored]
        sheet.columns[column].extend(rows, shown, exact)
    _add_layout(sheet, source, looks)
    _add_notes(sheet, source)
    _add_runs(sheet, book, source)
    return sheet


def _format_code(book: Book, style: int) -> str:
    key = book.xf_list[style].format_key
    return getattr(book.format_map.get(key), "format_str", None) or BUILT_IN.get(key, "")


def _text(kind: int, value: Any) -> str:
    if kind == xlrd.XL_CELL_BOOLEAN:
        value = "TRUE" if value else "FALSE"
    elif kind == xlrd.XL_CELL_ERROR:
        value = xlrd.error_text_from_code.get(value, "#ERROR")
    return str(value).rstrip()


def _add_layout(sheet: Sheet, source: Any, looks: list[Look]) -> None:
    """Record the fills of whole rows and columns, hidden ones, and merged cells."""
    lines = [(whole_rows(n + 1, n + 1), line) for n, line in source.rowinfo_map.items()]
    lines += [(whole_columns(n + 1, n + 1), line) for n, line in source.colinfo_map.items()]
    for area, line in lines:
        if 0 <= line.xf_index < len(looks):
            sheet.mark_area(default_look(looks[line.xf_index]), area)
        if line.hidden:
            sheet.mark_area((HIDDEN,), area)
    for top, bottom, left, right in source.merged_cells:
        sheet.merged.append(Area(top + 1, left + 1, bottom, right))


def _add_notes(sheet: Sheet, source: Any) -> None:
    """Add a sheet's comments and hyperlinks to its notes."""
    for (row, column), note in sorted(source.cell_note_map.items()):
        sheet.comment(address(row + 1, column + 1), note.author.strip(), note.text)
    for link in source.hyperlink_list:
        area = Area(link.frowx + 1, link.fcolx + 1, link.lrowx + 1, link.lcolx + 1)
        target = link.url_or_path or ""
        if isinstance(target, bytes):
            target = target.decode("cp1252", "replace")
        anchor = f"#{link.textmark}" if link.textmark else ""
        sheet.notes["Links"].append(f"{area}: {target}{anchor}")


def _add_runs(sheet: Sheet, book: Book, source: Any) -> None:
    """Note the pieces of cells' texts that have formatting of their own."""
    for (row, column), runs in sorted(source.rich_text_runlist_map.items()):
        text = source.cell_value(row, column)
        pieces = []
        for (start, font), (end, _) in pairwise([*runs, (len(text), 0)]):
            pieces.append((text[start:end], _font(book, font)))
        styled = styled_runs(pieces)
        if styled:
            sheet.notes[WITHIN_CELLS].append(f"{address(row + 1, column + 1)}: {styled}")


def _look(book: Book, style: Any) -> Look:
    """Return a style's fill and font in words."""
    fill = style.background
    front = _hex_colour(book, fill.pattern_colour_index)
    if fill.fill_pattern > 1:
        pattern = dict(enumerate(PATTERNS, 2)).get(fill.fill_pattern, "")
        look = pattern_look(pattern, front, _hex_colour(book, fill.background_colour_index))
    else:
        look = fill_look(front) if fill.fill_pattern else ()
    return look + _font(book, style.font_index)


def _font(book: Book, index: int) -> Look:
    if index >= len(book.font_list):
        return ()
    font = book.font_list[index]
    return font_look(
        _hex_colour(book, font.colour_index),
        bold=font.weight >= 600,
        italic=bool(font.italic),
        underline=bool(font.underline_type),
        strike=bool(font.struck_out),
    )


def _hex_colour(book: Book, index: int) -> str:
    """Return a palette's colour as six hex digits, or "" for the automatic colour."""
    if index >= FIRST_SYSTEM_COLOUR:
        return ""
    rgb = book.colour_map.get(index)
    return bytes(rgb).hex() if rgb else ""
