"""`lilith index`."""

import sys
from typing import Annotated

import typer

from lilith.cli import options as o
from lilith.cli.terminal import expected_failures, note, one_line, out, out_json, read_settings
from lilith.core.errors import UsageError

MAX_NAMED = 20  # of the entries that are left out for one reason


def index(
    folder: Annotated[str | None, typer.Argument(help="A folder to lend with --docs.")] = None,
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete its index instead; with no folder, every one.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Read a folder ahead of the first question."""
    import asyncio

    from lilith.api.indexing import clear_index, index_folder
    from lilith.core import omissions

    with expected_failures(as_json):
        home = read_settings().home
        if clear:
            freed = clear_index(home, folder)
            out_json({"freed_bytes": freed}) if as_json else out(f"Freed {freed / 1e6:,.1f} MB.")
            return
        if folder is None:
            raise UsageError("Name the folder to read: lilith index FOLDER.")
        try:
            report = asyncio.run(index_folder(home, folder, _draw))
        except KeyboardInterrupt:
            note("\nStopped. What was read is kept, and the same command goes on.")
            raise typer.Exit(130) from None
    reasons = report.problems | {path: f"it is {why}" for path, why in report.left_out.items()}
    if as_json:
        unreadable = [{"path": path, "reason": why} for path, why in sorted(reasons.items())]
        counts = {"files": report.files, "read": report.read}
        out_json({**counts, "unreadable": unreadable, "hidden": sorted(report.hidden)})
        return
    for path, why in report.problems.items():
        note(f"Not read in full: {path}: {why}.", fg="yellow")
    for line in omissions.summary(report.left_out, MAX_NAMED):
        note(line, fg="yellow")
    if report.hidden:
        note(f"Hidden, and so not lent: {omissions.some(report.hidden, 3)}.", dim=True)
    if len(report.left_out) > MAX_NAMED:
        note("--json names them all.", dim=True)
    out(f"Files: {report.files:,}. Read now: {report.read:,}. Unreadable: {len(reasons):,}.")


def _draw(line: str) -> None:
    """Redraw the terminal's last line. An empty one wipes it."""
    if sys.stderr.isatty():
        typer.echo(f"\r{one_line(line, 79)}\x1b[K", err=True, nl=False)
