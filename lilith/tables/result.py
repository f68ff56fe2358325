"""`Table`, the result of asking the same questions of every document, with its rows and cells."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lilith.report.output_file import NO_INPUTS, Inputs
from lilith.tables.records import TableData


@dataclass(frozen=True)
class Table(TableData):
    """A row for each document, and a cell for each of its columns."""

    _inputs: Inputs = field(default=NO_INPUTS, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the table as the JSON object that `--json` prints."""
        rows = []
        for row in self.rows:
            cells = {name: cell.to_dict() for name, cell in row.cells.items()}
            rows.append({"document": row.document, "error": row.error, "cells": cells})
        return {"cost_usd": self.cost_usd, "warnings": list(self.warnings), "rows": rows}

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Write the table as a .xlsx, .csv or .html file, and return where it went.

        It replaces only an empty file or an unchanged earlier table, and else raises a UsageError.
        With `force` it replaces any file but one of the documents.
        """
        from lilith.tables.output import claim_output, write_table

        return write_table(self, claim_output(Path(path), self._inputs, force=force))

    def to_pandas(self) -> Any:
        """Return a DataFrame by document: each column's values, then the verdicts and errors."""
        from lilith.tables.output import data_frame

        return data_frame(self)

    def _repr_html_(self) -> str:
        """Render the grid for a notebook."""
        from lilith.tables.grid import notebook_grid

        return notebook_grid(self)
