"""What the terminal shows of a table: its estimate, its progress and its grid."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from typing import NoReturn

import typer

from lilith.batches.folder import Trial
from lilith.cli.batch_output import GO_ON, BatchProgress, plain_table
from lilith.cli.terminal import (
    draw_progress,
    note,
    one_line,
    print_json,
    print_result,
    strip_controls,
    warn,
)
from lilith.core.usage import dollars
from lilith.report.output_file import Destination
from lilith.report.plain_text import SIGNS
from lilith.run.lifecycle import Run
from lilith.tables.forecast import Forecast
from lilith.tables.labels import DOUBTFUL, NO_CELL, shown_text
from lilith.tables.output import write_table
from lilith.tables.records import Cell
from lilith.tables.result import Table
from lilith.tables.running import TableRequest, TableWatcher, run_table

MAX_DOUBTS = 20  # whose reasons are printed; an output file has them all
CELL_CHARS = 32
DOCUMENT_CHARS = 48


class _TableProgress(BatchProgress, TableWatcher):
    """Shows a table's estimate, and a line for each row that fails, above the progress bar."""

    forecast: Forecast

    def indexing(self, bar: str) -> None:
        draw_progress(bar)

    def estimate(self, forecast: Forecast) -> None:
        self.forecast = forecast
        note(str(forecast))
        self.live.start()

    def describe(self, trial: Trial) -> str:
        name = one_line(trial.columns["document"], DOCUMENT_CHARS)
        run = trial.runs[-1]
        return name if trial.answered else f"{name} {one_line(f'{run.status}: {run.error}', 300)}"


def run_table_and_exit(
    request: TableRequest, run: Run, destination: Destination | None, as_json: bool
) -> NoReturn:
    """Fill in a table, write and print it, and exit with 1 if any row has an error."""
    progress = _TableProgress()
    try:
        table = asyncio.run(run_table(request, run, progress))
    except KeyboardInterrupt:
        note(f"Interrupted. {GO_ON}", fg="yellow")
        raise typer.Exit(130) from None
    finally:
        progress.live.stop()
    for warning in table.warnings:
        warn(warning)
    if request.pace.dry_run:
        if as_json:
            print_json(asdict(progress.forecast))
        raise typer.Exit
    written = write_table(table, destination) if destination else None
    if as_json:
        print_json(table.to_dict())
    elif not written:
        print_result(_grid(table))
        for doubt in islice(_doubts(table), MAX_DOUBTS):
            note(strip_controls(doubt))
    for row in table.rows:
        if row.error:
            note(strip_controls(f"{row.document}: {row.error}"), fg="red")
    note(_summary(table))
    if destination and written:
        if warning := destination.diverted(written):
            warn(warning)
        note(f"Wrote {written}")
    raise typer.Exit(int(any(row.error for row in table.rows)))


def _grid(table: Table) -> str:
    """Return the table as plain text, with a sign before each value."""
    names = [column.name for column in table.columns]
    lines = [["Document", *(one_line(name, CELL_CHARS) for name in names)]]
    for row in table.rows:
        cells = [_shown(row.cells.get(name)) for name in names]
        lines.append([one_line(row.document, DOCUMENT_CHARS), *cells])
    grid = plain_table(lines, left=len(lines[0]))
    return "\n".join(line.rstrip() for line in grid.split("\n"))


def _shown(cell: Cell | None) -> str:
    if not cell:
        return NO_CELL
    text = one_line(shown_text(cell), CELL_CHARS)
    return text if cell.verdict == "not_stated" else f"{SIGNS[cell.verdict]} {text}"


def _doubts(table: Table) -> Iterator[str]:
    """Yield a line for each stated cell that has no tick, with the reason."""
    for row in table.rows:
        for name, cell in row.cells.items():
            if cell.verdict in DOUBTFUL:
                yield one_line(f"{SIGNS[cell.verdict]} {row.document}, {name}: {cell.why}", 300)


def _summary(table: Table) -> str:
    """Return the count of each verdict, and what the new work cost."""
    counts = Counter(cell.verdict for row in table.rows for cell in row.cells.values())
    return (
        f"{counts['ok']:,} ok, {counts['untraced']:,} untraced, {counts['failed']:,} failed, "
        f"{counts['not_stated']:,} not stated. New work cost {dollars(table.cost_usd)}."
    )
