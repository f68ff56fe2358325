"""The words that a table's outputs share: the names of verdicts, and of the columns they add."""

from collections.abc import Sequence
from itertools import count

from lilith.cells.columns import Column
from lilith.tables.records import Cell

VERDICTS = {"ok": "OK", "untraced": "Untraced", "failed": "Failed", "not_stated": "Not stated"}
DOUBTFUL = ("untraced", "failed")
NO_CELL = "(error)"


class Headings:
    """Names the columns that an output adds, so that none has the name of a user's column."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._taken = {column.name.casefold() for column in columns}

    def unused(self, wanted: str) -> str:
        """Return the wanted name, with a number after it if it is taken."""
        name = wanted
        numbers = count(2)
        while name.casefold() in self._taken:
            name = f"{wanted} {next(numbers)}"
        self._taken.add(name.casefold())
        return name


def shown_text(cell: Cell) -> str:
    """Return a cell as the model wrote it, or "not stated" with the share that it saw."""
    if cell.verdict != "not_stated":
        return cell.text
    if cell.seen >= 1:
        return "not stated"
    return f"not stated (saw {max(cell.seen, 0.01):.0%})"
