"""CSV and TSV as people save them. Values are kept as typed."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby, islice

from pyarrow import parquet

from lilith.documents.document import Document, UnreadableError
from lilith.documents.file_types import encoding_of
from lilith.documents.sheets.render import render
from lilith.documents.sheets.sheet import MAX_CELLS, Sheet, check_size

# MERGED delimited: CSV and TSV as people save them. Values are kept as typed.

SEPARATORS = "\t;|,"  # a tie goes to the earlier, since commas also occur inside values
NO_SEPARATOR = "\0"
SAMPLE_CHARS, SAMPLE_ROWS = 200_000, 200
ROWS_AT_ONCE = 500
MAX_FIELD_CHARS = 10_000_000
MAX_REREADINGS = 10  # of the whole text, in search of the quotes that close stray ones
DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)
NUMBER_WITH_COMMA = re.compile(r"[-+(]?[$€£]?[\d.]+(?:,\d+)+(?:\.\d+)? ?[%€)]?")


def require_cells(data: bytes) -> None:
    """Refuse a table that is past the limit, a piece at a time and before it is decoded whole."""
    if len(data) <= MAX_CELLS:
        return
    encoding = encoding_of(data[:SAMPLE_CHARS])
    with io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace") as file, _long_fields():
        separator, piece = _separator_and_rows(file.read(SAMPLE_CHARS))
        cells = 0
        while piece:
            check_size(cells := cells + piece.count(separator) + piece.count("\n"))
            piece = file.read(SAMPLE_CHARS)


def read_delimited(text: str) -> Document:
    stray: list[int] = []
    with _long_fields():
        separator, text = _separator_and_rows(text)
        sheet = _sheet(_records(text, separator, stray))
    remarks = []
    if stray:
        remarks.append(
            f"Line {stray[0]} is the first with irregular quoting; stray quotes are kept as text."
        )
    if any(NUMBER_WITH_COMMA.fullmatch(value) for value in _first_values(sheet)):
        remarks.append("Numbers are as typed: some have a comma, for decimals or for thousands.")
    return render([sheet], remarks)


@contextmanager
def _long_fields() -> Iterator[None]:
    """The csv module has one limit for the whole process, so it is put back."""
    usual = csv.field_size_limit(MAX_FIELD_CHARS)
    try:
        yield
    finally:
        csv.field_size_limit(usual)


def _separator_and_rows(text: str) -> tuple[str, str]:
    """Excel lets a first line declare the separator."""
    text = text.removeprefix("\ufeff")
    if declared := DECLARATION.match(text):
        return declared[1], text[declared.end() :]
    return _separator(text[:SAMPLE_CHARS]), text


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _records(text: str, separator: str, stray: list[int]) -> Iterator[list[str]]:
    """Each row's fields. A line whose quotes break the rules is listed in `stray` and split as it
    stands, so that it cannot swallow the rows below."""
    lines, start, wasted = _lines(text), 0, 0
    while start < len(lines):
        rest, done = map(lines.__getitem__, range(start, len(lines))), 0
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for fields in reader:
                yield fields
                done = reader.line_num
            return
        except csv.Error as error:
            start += done + 1
            if (wasted := wasted + reader.line_num - done) > MAX_REREADINGS * len(lines):
                cause = f"too many quotation marks are left open, as on line {start}; close them"
                raise UnreadableError(cause) from error
        stray.append(start)
        yield _split(lines[start - 1], separator)


def _split(line: str, separator: str) -> list[str]:
    """Split at the separators outside whole quoted fields."""
    mark = re.escape(separator)
    field = rf'{mark}(?: *+"((?:[^"]|"")*+)" *+(?={mark}|$)|([^{mark}]*+))'
    found = re.findall(field, separator + line.rstrip("\r\n"))
    return [quoted.replace('""', '"') or bare for quoted, bare in found]


def _sheet(rows: Iterator[list[str]]) -> Sheet:
    sheet, numbered = Sheet(""), enumerate(rows, 1)
    while batch := list(islice(numbered, ROWS_AT_ONCE)):
        batch.sort(key=lambda row: len(row[1]))
        for _, alike in groupby(batch, key=lambda row: len(row[1])):
            numbers, records = zip(*alike, strict=True)
            for column, fields in enumerate(zip(*records, strict=True), 1):
                if any(values := list(map(str.strip, fields))):
                    sheet.columns[column].extend(numbers, values, values)
    return sheet


def _separator(sample: str) -> str:
    scores = {separator: _score(_lines(sample), separator) for separator in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else NO_SEPARATOR


def _score(lines: list[str], separator: str) -> tuple[int, int]:
    """The longest run of rows that a separator splits, and the most rows of one width."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = list(islice(filter(None, reader), SAMPLE_ROWS))
    split = [row for row in rows if len(row) > 1]
    if not split or (len(rows[0]) == 1 and _one_column(rows, split, separator)):
        return 0, 0
    runs = [len(list(run)) for wide, run in groupby(rows, lambda row: len(row) > 1) if wide]
    return max(runs), max(Counter(map(len, split)).values())


def _one_column(rows: list[list[str]], split: list[list[str]], separator: str) -> bool:
    """Whether the marks under a lone header belong to numbers, or to a few of the values."""
    if all(NUMBER_WITH_COMMA.fullmatch(separator.join(row).strip()) for row in split):
        return True
    return len(split) == 1 or len(split) * 2 < len(rows) - rows.index(split[0])


def _first_values(sheet: Sheet) -> Iterator[str]:
    for column in sheet.columns.values():
        yield from column.shown[:SAMPLE_ROWS]


# MERGED parquet: A Parquet file, read as a table.


def read_parquet(data: bytes) -> Document:
    file = parquet.ParquetFile(io.BytesIO(data))
    check_size(file.metadata.num_rows * file.metadata.num_columns)
    text = io.StringIO()
    text.write("sep=,\n")
    writer = csv.writer(text)
    writer.writerow(file.schema_arrow.names)
    for batch in file.iter_batches(use_threads=False):
        writer.writerows(zip(*(column.to_pylist() for column in batch.columns), strict=True))
    return read_delimited(text.getvalue())
