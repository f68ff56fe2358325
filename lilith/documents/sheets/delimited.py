"""Read CSV, TSV and Parquet files as tables. Values are kept as typed."""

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

SEPARATORS = "\t;|,"  # a tie goes to the earlier, since commas also occur inside values
NO_SEPARATOR = "\0"
SAMPLE_CHARS, SAMPLE_ROWS = 200_000, 200
ROWS_AT_ONCE = 500
MAX_FIELD_CHARS = 10_000_000
MAX_REREADINGS = 10  # of the whole text, in search of the quotes that close stray ones
DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?:\r\n|\r|\n)', re.IGNORECASE)
NUMBER_WITH_COMMA = re.compile(r"[-+(]?[$€£]?[\d.]+(?:,\d+)+(?:\.\d+)? ?[%€)]?")


def require_cells(data: bytes) -> None:
    """Raise UnreadableError if a table has too many cells, without decoding it whole."""
    if len(data) <= MAX_CELLS:
        return
    encoding = encoding_of(data[:SAMPLE_CHARS])
    with io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace") as file, _long_fields():
        separator, piece = _separator_and_rows(file.read(SAMPLE_CHARS))
        cells = 0
        while piece:
            cells += piece.count(separator) + piece.count("\n")
            check_size(cells)
            piece = file.read(SAMPLE_CHARS)


def read_delimited(text: str) -> Document:
    """Return delimited text as a table, with remarks on stray quotes and numbers' commas."""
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


def read_parquet(data: bytes) -> Document:
    """Return a Parquet file as a table."""
    file = parquet.ParquetFile(io.BytesIO(data))
    check_size(file.metadata.num_rows * file.metadata.num_columns)
    text = io.StringIO()
    text.write("sep=,\n")
    writer = csv.writer(text)
    writer.writerow(file.schema_arrow.names)
    for batch in file.iter_batches(use_threads=False):
        writer.writerows(zip(*(column.to_pylist() for column in batch.columns), strict=True))
    return read_delimited(text.getvalue())


@contextmanager
def _long_fields() -> Iterator[None]:
    """Raise the csv module's limit on a field's length, and then restore it.

    The limit is shared by the whole process.
    """
    usual = csv.field_size_limit(MAX_FIELD_CHARS)
    try:
        yield
    finally:
        csv.field_size_limit(usual)


def _separator_and_rows(text: str) -> tuple[str, str]:
    """Return the separator, and the text without any `sep=` line that declares it."""
    text = text.removeprefix("\ufeff")
    if declared := DECLARATION.match(text):
        return declared[1], text[declared.end() :]
    return _guess_separator(text[:SAMPLE_CHARS]), text


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _records(text: str, separator: str, stray: list[int]) -> Iterator[list[str]]:
    """Yield each row's fields.

    A line whose quotes break the rules has its number added to `stray` and is split alone, so that
    an open quote does not take in the rows below.
    """
    lines = _lines(text)
    start = 0
    wasted = 0  # lines that were read in vain, and must be read again
    while start < len(lines):
        rest = map(lines.__getitem__, range(start, len(lines)))
        done = 0
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for fields in reader:
                yield fields
                done = reader.line_num
            return
        except csv.Error as error:
            start += done + 1
            wasted += reader.line_num - done
            if wasted > MAX_REREADINGS * len(lines):
                cause = f"too many quotation marks are left open, as on line {start}; close them"
                raise UnreadableError(cause) from error
        stray.append(start)
        yield _split_leniently(lines[start - 1], separator)


def _split_leniently(line: str, separator: str) -> list[str]:
    """Split at the separators outside whole quoted fields."""
    mark = re.escape(separator)
    field = rf'{mark}(?: *+"((?:[^"]|"")*+)" *+(?={mark}|$)|([^{mark}]*+))'
    found = re.findall(field, separator + line.rstrip("\r\n"))
    return [quoted.replace('""', '"') or bare for quoted, bare in found]


def _sheet(rows: Iterator[list[str]]) -> Sheet:
    """Build a sheet from rows, a batch at a time, transposing those of equal width together."""
    sheet = Sheet("")
    numbered = enumerate(rows, 1)
    while batch := list(islice(numbered, ROWS_AT_ONCE)):
        batch.sort(key=lambda row: len(row[1]))
        for _, alike in groupby(batch, key=lambda row: len(row[1])):
            numbers, records = zip(*alike, strict=True)
            for column, fields in enumerate(zip(*records, strict=True), 1):
                values = list(map(str.strip, fields))
                if any(values):
                    sheet.columns[column].extend(numbers, values, values)
    return sheet


def _guess_separator(sample: str) -> str:
    """Return the separator that splits the sample best, or NO_SEPARATOR for one column."""
    scores = {separator: _score_separator(_lines(sample), separator) for separator in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else NO_SEPARATOR


def _score_separator(lines: list[str], separator: str) -> tuple[int, int]:
    """Return the longest run of rows that a separator splits, and the most rows of one width."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = list(islice(filter(None, reader), SAMPLE_ROWS))
    split = [row for row in rows if len(row) > 1]
    if not split:
        return 0, 0
    if len(rows[0]) == 1 and _is_one_column(rows, split, separator):
        return 0, 0
    runs = [len(list(run)) for wide, run in groupby(rows, lambda row: len(row) > 1) if wide]
    return max(runs), max(Counter(map(len, split)).values())


def _is_one_column(rows: list[list[str]], split: list[list[str]], separator: str) -> bool:
    """Return whether the separators under a lone header are only part of the values.

    They are if they all stand inside numbers, or if few rows have any.
    """
    if all(NUMBER_WITH_COMMA.fullmatch(separator.join(row).strip()) for row in split):
        return True
    return len(split) == 1 or len(split) * 2 < len(rows) - rows.index(split[0])


def _first_values(sheet: Sheet) -> Iterator[str]:
    """Yield the values at the top of each column."""
    for column in sheet.columns.values():
        yield from column.shown[:SAMPLE_ROWS]
