"""A table's outputs: where one may be written, its CSV file and its DataFrame."""

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from lilith.batches.score import write_csv_lines
from lilith.cells.columns import Column
from lilith.core.errors import UsageError
from lilith.report.output_file import Destination, Inputs
from lilith.tables.labels import Headings
from lilith.tables.records import Cell, TableData

KIND = "table"
SUFFIXES = (".xlsx", ".csv", ".html")
MAX_EXACT_INTEGER = 2**53  # that a float holds


def claim_output(path: Path, inputs: Inputs, *, force: bool | None) -> Destination:
    """Return where a table may go, or raise a UsageError if it cannot be written there."""
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"A table cannot be written as {path}. Name a .xlsx, .csv or .html file.")
    return Destination.claim(path, KIND, inputs, force=force)


def write_table(table: TableData, destination: Destination) -> Path:
    """Write a table in the format that its destination's suffix names, and return where it went."""
    match destination.path.suffix.lower():
        case ".xlsx":
            from lilith.tables.workbook import to_workbook

            return destination.write(to_workbook(table, destination.path.parent))
        case ".html":
            from lilith.tables.grid import to_html

            return destination.write(to_html(table).encode())
    return write_csv_lines(_csv_lines(table), destination)


def data_frame(table: TableData) -> Any:
    """Return a DataFrame by document: the values, the numbers' units, the verdicts and the error.

    A value that is missing or not stated is pandas's missing value.
    """
    import pandas

    headings = Headings(table.columns)
    index = pandas.Index([row.document for row in table.rows], name=headings.unused("document"))
    values, units, verdicts = {}, {}, {}
    for column in table.columns:
        cells = [row.cells.get(column.name) for row in table.rows]
        values[column.name] = _typed_array(column, _of_each(cells, "value"))
        if column.kind == "number":
            name = headings.unused(f"{column.name} unit")
            units[name] = pandas.array(_of_each(cells, "unit"), dtype="str")
        name = headings.unused(f"{column.name} verdict")
        verdicts[name] = pandas.array(_of_each(cells, "verdict"), dtype="str")
    errors = pandas.array([row.error for row in table.rows], dtype="str")
    return pandas.DataFrame(values | units | verdicts | {headings.unused("error"): errors}, index)


def _csv_lines(table: TableData) -> Iterator[list[Any]]:
    """Yield the headings and then each row: the values first, then what is known of each."""
    headings = Headings(table.columns)
    fields = [(column.name, "value") for column in table.columns]
    names = [column.name for column in table.columns]
    for column in table.columns:
        unit = ["unit"] if column.kind == "number" else []
        for field in (*unit, "text", "verdict", "why", "quote", "page"):
            fields.append((column.name, field))
            names.append(headings.unused(f"{column.name} {field}"))
    yield [headings.unused("document"), *names, headings.unused("error")]
    for row in table.rows:
        values = [getattr(row.cells.get(name), field, None) for name, field in fields]
        yield [row.document, *values, row.error]


def _of_each(cells: Sequence[Cell | None], field: str) -> list[Any]:
    """Return one field of each cell, and None for a missing cell."""
    return [getattr(cell, field) if cell else None for cell in cells]


def _typed_array(column: Column, values: Sequence[Any]) -> Any:
    """Return a column's values as an array of its type."""
    import numpy
    import pandas

    match column.kind:
        case "number":
            return _number_array(values)
        case "date":
            days = [value.isoformat() if isinstance(value, date) else "NaT" for value in values]
            return numpy.array(days, dtype="datetime64[s]")
        case "yes/no":
            return pandas.array(values, dtype="boolean")
        case "choice":
            return pandas.Categorical(values, categories=column.choices)
    return pandas.array(values, dtype="str")


def _number_array(values: Sequence[int | float | None]) -> Any:
    """Return numbers as floats, or as Python's own numbers if a float would lose a digit."""
    import numpy

    is_exact = all(abs(value) <= MAX_EXACT_INTEGER for value in values if isinstance(value, int))
    return numpy.array(values, dtype=float if is_exact else object)
