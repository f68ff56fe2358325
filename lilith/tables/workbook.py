"""A table as an Excel workbook: the grid, each cell's evidence, and the columns' questions.

Rows go to disk as they are written. No text is ever written as a formula.
"""

import io
import math
import os
import sys
import tempfile
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote

import xlsxwriter

from lilith.report.html_tree import fit_for_xml
from lilith.report.plain_text import SIGNS
from lilith.report.templating import line
from lilith.tables.labels import DOUBTFUL, NO_CELL, VERDICTS, Headings, shown_text
from lilith.tables.records import Cell, Row, TableData

# Excel's limits
MAX_CELL_UNITS = 32_000  # of UTF-16
MAX_DIGITS = 15
MAX_LINK_CHARS = 2000
MAX_NUMBER_FORMATS = 190
FIRST_DAY = date(1900, 3, 1)  # spreadsheets disagree about earlier days, or have none

MAX_UNIT_CHARS = 30
MAX_COMMENT_PART_CHARS = 600  # the sheet of evidence has the rest
MIN_WIDTH = 12
MAX_WIDTH = 48
MAX_ROW_LINES = 8
LINE_POINTS = 15

Style = dict[str, Any]

HEAD: Style = {"bold": True, "bg_color": "#EFECE6", "bottom": 1}
LINK: Style = {"font_color": "#1F4FB0", "underline": 1}
ERROR: Style = {"font_color": "#B02A30", "bold": True}
STYLES: dict[str, Style] = {
    "ok": {},
    "untraced": {"bg_color": "#FFF2CC", "italic": True, "border": 3},  # dashed
    "failed": {"bg_color": "#FADBDB", "bold": True, "border": 2},  # thick
    "not_stated": {"font_color": "#66626B", "italic": True},
}
EVIDENCE_WIDTHS = {"Column": 20, "Answer": 28, "Verdict": 14, "Why": 48, "Quote": 64, "Page": 8}
LEGEND = (
    ("ok", "The quote stands in the document and bears the value out. It may still be misread."),
    ("untraced", "The value could not be traced to the document. Check it."),
    ("failed", "The value or its quote failed its check. Check it."),
    ("not_stated", "The model found no answer in as much of the document as it saw."),
)


def to_workbook(table: TableData, folder: Path) -> bytes:
    """Return a table's workbook. Its links lead to the documents from `folder`."""
    file = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="lilith-") as scratch:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": scratch})
        styles = _Styles(book)
        _write_grid(_Sheet(book, "Table", styles), table, folder)
        _write_evidence(_Sheet(book, "Evidence", styles), table)
        _write_columns(_Sheet(book, "Columns", styles), table)
        book.close()
    return file.getvalue()


class _Styles:
    """A workbook's cell formats, each made once."""

    def __init__(self, book: Any) -> None:
        self._book = book
        self._formats: dict[frozenset[tuple[str, Any]], Any] = {}
        self._number_formats: set[str] = set()

    def get(self, style: Style) -> Any:
        key = frozenset(style.items())
        if key not in self._formats:
            self._formats[key] = self._book.add_format({"valign": "top"} | style)
        return self._formats[key]

    def admit(self, number_format: str) -> bool:
        """Count a number format as used, or return False if the workbook has no room for it."""
        if len(self._number_formats) < MAX_NUMBER_FORMATS:
            self._number_formats.add(number_format)
        return number_format in self._number_formats


class _Sheet:
    """A sheet that is written row by row."""

    def __init__(self, book: Any, name: str, styles: _Styles) -> None:
        self.cells = book.add_worksheet(name)
        self.styles = styles
        self.row = 0
        self._widths: Sequence[int] = ()
        self._lines: dict[int, int] = {}  # of each row that needs more than one

    def head(self, names: Sequence[str], widths: Sequence[int]) -> None:
        """Write the frozen first row, and set the columns' widths."""
        self._widths = widths
        self.cells.freeze_panes(1, 1)
        self.cells.repeat_rows(0)
        for column, (name, width) in enumerate(zip(names, widths, strict=True)):
            self.cells.set_column(column, column, width)
            self.text(column, name, HEAD)

    def append(self, values: Sequence[str | int | None], style: Style) -> None:
        """Write a new row of plain values."""
        self.row += 1
        for column, value in enumerate(values):
            if isinstance(value, int):
                self.cells.write_number(self.row, column, value, self.styles.get({}))
            elif value:
                self.text(column, value, style)

    def text(self, column: int, text: str, style: Style) -> None:
        """Write a text that stays one, also when the cell is edited."""
        text = _fitted(text)
        self._make_room(column, text)
        cell_format = self.styles.get({"text_wrap": True, "quote_prefix": True} | style)
        if text.startswith("<r>"):  # which XlsxWriter would take for its own markup
            self.cells.write_rich_string(self.row, column, "<", "r", text[2:], cell_format)
        else:
            self.cells.write_string(self.row, column, text, cell_format)

    def _make_room(self, column: int, text: str) -> None:
        """Make the row high enough for a wrapped text, which LibreOffice may not do itself."""
        lines = min(math.ceil(len(text) / (self._widths[column] - 4)), MAX_ROW_LINES)
        if lines > self._lines.get(self.row, 1):
            self._lines[self.row] = lines
            self.cells.set_row(self.row, LINE_POINTS * lines)

    def comment(self, column: int, parts: Sequence[str]) -> None:
        """Attach a comment with a paragraph for each part, in a box that holds them."""
        paragraphs = [fit_for_xml(line(part, MAX_COMMENT_PART_CHARS)) for part in parts if part]
        lines = sum(len(paragraph) // 50 + 2 for paragraph in paragraphs)
        options = {"author": "Lilith", "width": 380, "height": 17 * lines, "font_size": 9}
        self.cells.write_comment(self.row, column, "\n\n".join(paragraphs), options)


def _write_grid(sheet: _Sheet, table: TableData, folder: Path) -> None:
    """Write a row for each document, with its doubts and its error where the table has any."""
    headings = Headings(table.columns)
    names = [headings.unused("Document"), *(column.name for column in table.columns)]
    widths = [_document_width(table)]
    for column in table.columns:
        cells = filter(None, (row.cells.get(column.name) for row in table.rows))
        widths.append(_width([column.name, *map(_widest_text, cells)]))
    if any(map(_doubts, table.rows)):
        names.append(headings.unused("To check"))
        widths.append(_width([_doubts(row) for row in table.rows]))
    if any(row.error for row in table.rows):
        names.append(headings.unused("Error"))
        widths.append(MAX_WIDTH)
    sheet.head(names, widths)
    for place, column in enumerate(table.columns, 1):
        sheet.comment(place, [column.question])
    for row in table.rows:
        sheet.row += 1
        _write_document(sheet, row, folder)
        for place, column in enumerate(table.columns, 1):
            if cell := row.cells.get(column.name):
                _write_value(sheet, place, cell)
                sheet.comment(place, _comment(cell))
            else:
                sheet.text(place, NO_CELL, ERROR)
        if doubts := _doubts(row):
            sheet.text(len(table.columns) + 1, doubts, {})
        if row.error:
            sheet.text(len(names) - 1, row.error, ERROR)
    sheet.cells.autofilter(0, 0, sheet.row, len(names) - 1)


def _write_document(sheet: _Sheet, row: Row, folder: Path) -> None:
    """Write a document's name, as a link to it."""
    address = _address(row.path, folder)
    if len(address) > MAX_LINK_CHARS:
        sheet.text(0, row.document, {})
        return
    sheet.cells.write_url(sheet.row, 0, address, string=" ")
    sheet.text(0, row.document, LINK)


def _address(path: Path, folder: Path) -> str:
    """Return a file's address in XlsxWriter's form, from a folder."""
    relative = os.path.relpath(os.path.realpath(path), os.path.realpath(folder))
    return f"external:{quote(os.fsencode(Path(relative).as_posix()))}"


def _write_value(sheet: _Sheet, column: int, cell: Cell) -> None:
    """Write a cell as a real value if a spreadsheet can hold it, and else as text.

    A doubt's sign is part of the format, so that the value can still be summed and sorted.
    """
    value = cell.value
    style = STYLES[cell.verdict]
    mark = f"{SIGNS[cell.verdict]} " if cell.verdict in DOUBTFUL else ""
    sign = _literal(mark) if mark else ""
    if isinstance(value, bool):  # without its format, LibreOffice shows 1 or 0
        yes, no = _literal(f"{mark}TRUE"), _literal(f"{mark}FALSE")
        style = style | {"num_format": f"{yes};{yes};{no}", "align": "center"}
        sheet.cells.write_boolean(sheet.row, column, value, sheet.styles.get(style))
    elif isinstance(value, date) and value >= FIRST_DAY:
        cell_format = sheet.styles.get(style | {"num_format": f"{sign}yyyy\\-mm\\-dd"})
        sheet.cells.write_datetime(sheet.row, column, value, cell_format)
    elif isinstance(value, int | float) and _is_exact(value):
        number_format = _number_format(value, cell.unit[:MAX_UNIT_CHARS], sign)
        if not sheet.styles.admit(number_format):
            number_format = f"{sign}General"
        cell_format = sheet.styles.get(style | {"num_format": number_format})
        sheet.cells.write_number(sheet.row, column, value, cell_format)
    else:
        text = str(value) if isinstance(value, str | date) else shown_text(cell)
        sheet.text(column, text, style | {"num_format": f"{sign}@"} if sign else style)


def _is_exact(number: int | float) -> bool:
    """Return whether a spreadsheet keeps a number without changing it."""
    if not abs(number) <= sys.float_info.max:
        return False
    return isinstance(number, float) or len(str(abs(number)).rstrip("0")) <= MAX_DIGITS


def _number_format(number: int | float, unit: str, sign: str) -> str:
    """Return the format that shows a number with all its decimals, and its unit."""
    decimals = max(0, -int(Decimal(str(number)).normalize().as_tuple().exponent))
    is_currency_sign = bool(unit) and not unit[-1].isalnum() and unit != "%"
    if decimals and is_currency_sign:
        decimals = max(decimals, 2)
    digits = "#,##0" if unit or abs(number) >= 10_000 else "0"  # a year has no separator
    if decimals:
        digits += "." + "0" * decimals
    if decimals > MAX_DIGITS or abs(number) >= 10**MAX_DIGITS:
        digits = "0.0#############E+00"
    if is_currency_sign:
        digits = _literal(unit) + digits
    elif unit:
        digits += _literal(unit if unit == "%" else f" {unit}")
    positive = f"{sign}{digits}".replace('""', "")  # two quoted parts in a row become one
    return f"{positive};{sign}-{digits}"


def _literal(text: str) -> str:
    """Return a text as a part of a number format in which no character has a meaning."""
    plain = "".join(filter(str.isprintable, text)).replace('"', "″").replace("\\", "/")
    return f'"{plain}"'


def _comment(cell: Cell) -> list[str]:
    """Return the paragraphs of a cell's comment: its quote and page, and its verdict."""
    if cell.verdict == "not_stated":
        return [cell.why]
    parts = []
    if cell.quote:
        parts.append(f"“{cell.quote}”")
    if cell.page:
        parts.append(f"Page {cell.page}")
    parts.append(f"{SIGNS[cell.verdict]} {VERDICTS[cell.verdict]}. {cell.why}")
    if not isinstance(cell.value, str):
        parts.append(f"Answer: {cell.text}")
    return parts


def _doubts(row: Row) -> str:
    """Return the names of a row's doubtful cells, each after its sign."""
    doubtful = [(name, cell) for name, cell in row.cells.items() if cell.verdict in DOUBTFUL]
    return ", ".join(f"{SIGNS[cell.verdict]} {name}" for name, cell in doubtful)


def _write_evidence(sheet: _Sheet, table: TableData) -> None:
    """Write a row for each cell, and for each that an error left out."""
    names = ["Document", *EVIDENCE_WIDTHS, "Run"]
    sheet.head(names, [_document_width(table), *EVIDENCE_WIDTHS.values(), 18])
    for row in table.rows:
        for column in table.columns:
            facts: list[str | int | None] = [None, "Error", row.error]
            if cell := row.cells.get(column.name):
                verdict = VERDICTS[cell.verdict]
                facts = [cell.text, verdict, cell.why, cell.quote, cell.page, cell.run_id]
            sheet.append([row.document, column.name, *facts], {})
    sheet.cells.autofilter(0, 0, sheet.row, len(names) - 1)


def _write_columns(sheet: _Sheet, table: TableData) -> None:
    """Write each column's question, then what the marks mean, and the table's warnings."""
    sheet.head(["Column", "Question", "Type"], [24, 90, 24])
    for column in table.columns:
        sheet.append([column.name, column.question, "|".join(column.choices) or column.kind], {})
    sheet.row += 1
    sheet.append(["Mark", "Meaning"], HEAD)
    for verdict, meaning in LEGEND:
        sign = f"{SIGNS[verdict]} " if verdict in DOUBTFUL else ""
        sheet.append([sign + VERDICTS[verdict]], STYLES[verdict])
        sheet.text(1, meaning, {})
    sheet.append([NO_CELL], ERROR)
    sheet.text(1, "There is no answer. The row's error gives the cause.", {})
    sheet.row += 1
    for warning in table.warnings:
        sheet.append(["Warning", warning], {})


def _widest_text(cell: Cell) -> str:
    """Return about the longest text that a cell may show, since a cut number shows as ####."""
    if isinstance(cell.value, int | float) and _is_exact(cell.value):
        return f"? {cell.value:,}.00 {cell.unit}"
    if isinstance(cell.value, date):
        return f"? {cell.value}"
    return shown_text(cell)


def _document_width(table: TableData) -> int:
    return _width([row.document for row in table.rows])


def _width(texts: Sequence[str]) -> int:
    """Return a column's width in characters, with room for the filter's button."""
    longest = max(map(len, texts), default=0)
    return min(max(longest + 4, MIN_WIDTH), MAX_WIDTH)


def _fitted(text: str) -> str:
    """Return a text without what XML forbids, and cut to the length that a cell holds."""
    text = fit_for_xml(text)
    units = text.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL_UNITS:
        return text
    return units[: 2 * MAX_CELL_UNITS].decode("utf-16-le", errors="ignore") + "…"
