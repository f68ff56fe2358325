"""A table as HTML: a page that sorts, filters and shows crops, and a plain grid for a notebook."""

import base64
import hashlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date

from lilith.core.concurrency import block_on
from lilith.core.records import Citation, evidence_key
from lilith.documents.evidence_crops import PICTURE_SUFFIXES, Evidence, by_page
from lilith.report.answer import Pictures
from lilith.report.crops import SourceFile, draw_pages
from lilith.report.plain_text import SIGNS
from lilith.report.templating import render
from lilith.tables.labels import NO_CELL, VERDICTS, shown_text
from lilith.tables.records import Cell, Row, TableData

NOTEBOOK_ROWS = 50
MAX_CROP_SECONDS = 120.0  # for the whole table

_WORDS = {"signs": SIGNS, "verdicts": VERDICTS, "no_cell": NO_CELL, "shown_text": shown_text}


def to_html(table: TableData) -> str:
    """Return the table as one self-contained page. This draws its crops, and blocks."""
    crops = _Crops()
    block_on(crops.draw(table.rows))
    script = render("grid.js")
    return render(
        "grid.html",
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        table=table,
        name=table.rows[0].document.partition("/")[0] if table.rows else "Table",
        counts=Counter(cell.verdict for row in table.rows for cell in row.cells.values()),
        crops=crops,
        sort_value=_sort_value,
        **_WORDS,
    )


def notebook_grid(table: TableData) -> str:
    """Return the table's first rows as HTML that needs no script. A cell unfolds to its quote."""
    return render("notebook_grid.html", table=table, rows=table.rows[:NOTEBOOK_ROWS], **_WORDS)


class _Crops:
    """The crops of a table's quotes, as many as there is room and time for."""

    def __init__(self) -> None:
        self.addresses: dict[str, int] = {}  # each picture's data URL, with its number
        self.is_full = False
        self.missing = 0  # cells that quote a page and have no crop
        self._numbers: dict[tuple[str, str], int] = {}  # by document and `evidence_key`
        self._pictures = Pictures()

    def number(self, row: Row, cell: Cell) -> int | None:
        """Return the number of a cell's crop, if it has one."""
        if not cell._citation:
            return None
        return self._numbers.get((row.document, evidence_key(cell._citation)))

    async def draw(self, rows: Sequence[Row]) -> None:
        """Draw the rows' crops in order, and count those that are left out."""
        deadline = time.monotonic() + MAX_CROP_SECONDS
        for row in rows:
            if not row._file:
                continue
            for place, quotes in by_page(_quotes(row)).items():
                if not self.is_full:
                    await self._draw_page(row._file, row.document, place, quotes)
                self.is_full |= time.monotonic() > deadline
                keys = [(row.document, evidence_key(quote)) for quote in quotes]
                self.missing += sum(key not in self._numbers for key in keys)

    async def _draw_page(
        self, file: SourceFile, document: str, place: tuple[str, int], quotes: Sequence[Evidence]
    ) -> None:
        """Keep the crops of one page. Quotes that share a crop share its picture."""
        images = await draw_pages({place: quotes}, {place[0]: file})
        distinct = dict.fromkeys(images.values())
        addresses = {image: self._pictures.address(image) for image in distinct}
        for key, image in images.items():
            if address := addresses[image]:
                number = self.addresses.setdefault(address, len(self.addresses))
                self._numbers[document, key] = number
            else:
                self.is_full = True


def _quotes(row: Row) -> Iterator[tuple[str, Citation]]:
    """Yield a row's quotes that may be found in a PDF or a picture, each with that file's name."""
    for cell in row.cells.values():
        citation = cell._citation
        if not citation or citation.verdict == "failed":
            continue
        is_in_archive = citation.source.startswith(f"{row.document}/")
        name = citation.source if is_in_archive else row.document
        if name.lower().endswith((".pdf", *PICTURE_SUFFIXES)):
            yield name, citation


def _sort_value(cell: Cell) -> int | float | None:
    """Return the number by which a cell sorts, or None if it has no value or sorts as text."""
    if isinstance(cell.value, date):
        return cell.value.toordinal()
    if isinstance(cell.value, bool):
        return int(cell.value)
    return None if isinstance(cell.value, str) else cell.value
