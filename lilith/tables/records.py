"""A table's cells and rows, as plain records from which its outputs are written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal

from lilith.cells.columns import Column
from lilith.cells.values import Value
from lilith.core.records import Citation
from lilith.report.crops import SourceFile

Verdict = Literal["ok", "untraced", "failed", "not_stated"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Cell:
    """One document's answer to one column."""

    value: Value | None  # None if it is not stated, or is not of the column's type
    unit: str = ""  # of a number: a currency's sign, % or a word
    text: str  # as the model wrote it
    verdict: Verdict
    why: str
    quote: str | None = None
    page: int | None = None  # the first is 1
    seen: float  # the share of the document that the model was shown, at most
    run_id: str
    journal: str  # its path
    _citation: Citation | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the cell as `--json` prints it, with a date as ISO text."""
        return {
            "value": self.value.isoformat() if isinstance(self.value, date) else self.value,
            "unit": self.unit,
            "text": self.text,
            "verdict": self.verdict,
            "why": self.why,
            "quote": self.quote,
            "page": self.page,
            "seen": self.seen,
            "run_id": self.run_id,
            "journal": self.journal,
        }


@dataclass(frozen=True, slots=True)
class Row:
    """One document's cells, by their columns' names. With an `error`, some or all are missing."""

    document: str  # as under `docs`, such as leases/depot.pdf
    path: Path
    cells: Mapping[str, Cell]
    error: str | None = None
    _file: SourceFile | None = field(default=None, repr=False, compare=False)  # for its crops


@dataclass(frozen=True)
class TableData:
    """What a table holds. `Table` adds the ways to save and show it."""

    columns: tuple[Column, ...]
    rows: list[Row] = field(repr=False)
    cost_usd: float | None = 0.0  # of the work that was new; None where a price is unknown
    warnings: tuple[str, ...] = ()
