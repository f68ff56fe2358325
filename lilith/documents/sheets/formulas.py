"""A sheet's formulas, with those that were filled down or across told once."""

import re
from dataclasses import dataclass, field

from lilith.documents.sheets.ranges import Region, address, column_number

QUOTED_OR_REFERENCE = re.compile(
    r""""[^"]*"|'[^']*'|(?<![\w$])(\$?)([A-Z]{1,3})(\$?)(\d{1,7})(?![\w(!])"""
)


@dataclass
class Formula:
    text: str
    origin: str  # the cell in which it reads as `text`
    cells: Region = field(default_factory=Region)

    def __str__(self) -> str:
        cells = str(self.cells)
        if cells == self.origin:
            return f"{cells}: {self.text}"
        return f"{cells}: {self.text} (as in {self.origin}, filled to the others)"


class Formulas:
    def __init__(self) -> None:
        self._by_pattern: dict[str, Formula] = {}

    def add(self, row: int, column: int, text: str) -> Formula:
        """Record a cell's formula, and return the group of its copies."""
        pattern = _relative(text, row, column)
        if not (formula := self._by_pattern.get(pattern)):
            formula = self._by_pattern[pattern] = Formula(text, address(row, column))
        formula.cells.add(column, (row,))
        return formula

    def lines(self) -> list[str]:
        return [str(formula) for formula in self._by_pattern.values()]


def _relative(text: str, row: int, column: int) -> str:
    """The formula with its references as offsets, which is the same for all its copies."""

    def offsets(match: re.Match[str]) -> str:
        fixed_column, name, fixed_row, number = match.groups()
        if name is None:
            return match[0]
        across = name if fixed_column else column_number(name) - column
        down = f"${number}" if fixed_row else int(number) - row
        return f"\0{across},{down}\0"

    return QUOTED_OR_REFERENCE.sub(offsets, text)
