"""CSV and TSV as people save them. Values are kept as typed."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from lilith.documents.document import Document, UnreadableError
from lilith.documents.sheets.model import Sheet, check_size
from lilith.documents.sheets.render import render

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}  # the likelier first
SAMPLE_CHARS, SAMPLE_ROWS = 200_000, 200
MAX_FIELD_CHARS = 10_000_000
DECLARATION = re.compile(r'"?sep=([^\r\n])"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)
NUMBER_WITH_COMMA = re.compile(r"[-+(]?[$€£]?[\d.]+(?:,\d+)+(?:\.\d+)? ?[%€)]?")


def read_delimited(text: str) -> Document:
    csv.field_size_limit(MAX_FIELD_CHARS)
    text = text.removeprefix("\ufeff")
    if declared := DECLARATION.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _separator(text[:SAMPLE_CHARS])
    check_size(text.count(separator) + max(text.count("\n"), text.count("\r")))
    remarks = []
    try:
        sheet = _sheet(_rows(text, separator, strict=True))
    except csv.Error:
        sheet, remark = _with_stray_quotes(text, separator)
        remarks.append(remark)
    if any(NUMBER_WITH_COMMA.fullmatch(value) for value in _first_values(sheet)):
        remarks.append("Numbers are as typed: some have a comma, for decimals or for thousands.")
    return render([sheet], remarks)


def _rows(text: str, separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _sheet(rows: Iterator[list[str]]) -> Sheet:
    sheet = Sheet("")
    for row, fields in enumerate(rows, 1):
        for column, field in enumerate(fields, 1):
            if value := field.strip():
                sheet.columns[column][row] = value, value
    return sheet


def _with_stray_quotes(text: str, separator: str) -> tuple[Sheet, str]:
    """Read text that breaks the rules of quoting, where one open quote could swallow many rows."""
    try:
        if not re.search(f'"[^"{re.escape(separator)}\r\n ]', text) and text.count('"') % 2 == 0:
            return _sheet(_rows(text, separator)), ""  # only spaces after closing quotes
        rows = (_line(line, separator) for line in io.StringIO(text, newline=None))
        return _sheet(rows), "Its quotation marks do not pair up, so each line is read as a row."
    except csv.Error as error:
        raise UnreadableError(f"it is not a table: {error}") from error


def _line(line: str, separator: str) -> list[str]:
    try:
        return next(_rows(line, separator, strict=True))
    except csv.Error:
        return line.split(separator)


def _separator(sample: str) -> str:
    """The separator that gives the most rows of one width, or NUL for a single column."""
    scores = {separator: _score(sample, separator) for separator in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else "\0"


def _score(sample: str, separator: str) -> tuple[int, int]:
    rows = [row for row in islice(_rows(sample, separator), SAMPLE_ROWS) if row]
    split = [row for row in rows if len(row) > 1]
    if not split:
        return 0, 0
    ((width, count),) = Counter(map(len, split)).most_common(1)
    if separator == "," and len(rows[0]) == 1 and _one_column(rows, split):
        return 0, 0
    return count, width if separator != "," else 0


def _one_column(rows: list[list[str]], split: list[list[str]]) -> bool:
    """Whether the commas under a one-word header belong to numbers, or to a few of the values."""
    if all(NUMBER_WITH_COMMA.fullmatch(",".join(row).strip()) for row in split):
        return True
    below = rows[rows.index(split[0]) :]
    return len(split) * 2 < len(below)


def _first_values(sheet: Sheet) -> Iterator[str]:
    for cells in sheet.columns.values():
        yield from (shown for shown, _ in islice(cells.values(), SAMPLE_ROWS))
