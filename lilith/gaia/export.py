"""Writing a batch's rows as CSV."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lilith.report.destination import Destination

MAX_CELL_CHARS = 32_000  # Excel spills a longer cell into the rows below

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-\d+(?:\.\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def claim_export(file: Path) -> Destination:
    """Return where the rows may go, or raise a UsageError if that would lose a file."""
    return Destination.claim(file, "table of scores")


def write_csv(rows: Sequence[Mapping[str, Any]], destination: Destination) -> Path:
    """Write the rows, and return where they went."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    # Without the byte-order mark, Excel does not read the file as UTF-8.
    data = text.getvalue().encode("utf-8-sig", errors="replace")
    return destination.write(data)


def _cell(value: Any) -> str:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe first."""
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    text = _CONTROL.sub("", "" if value is None else str(value))
    if len(text) > MAX_CELL_CHARS:
        text = f"{text[:MAX_CELL_CHARS]}…"
    is_number = isinstance(value, int | float) or _NUMBER.fullmatch(text)
    return f"'{text}" if _FORMULA.match(text) and not is_number else text
