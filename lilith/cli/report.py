"""`lilith report`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lilith.cli import options as o
from lilith.cli.gaia import Scorer, scored
from lilith.cli.terminal import expected_failures, note, out, read_settings
from lilith.core.errors import UsageError
from lilith.core.files import expanded

if TYPE_CHECKING:
    from lilith.report.destination import Destination, Inputs


def report(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="RUN_OR_BATCH",
            help="A run's id, a unique prefix of it, `last`, a journal's path or a batch's folder.",
        ),
    ] = "last",
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            "--out",
            metavar="FILE",
            help="A .md or .docx file gets the briefing. By default lilith-NAME.html.",
        ),
    ] = None,
    as_briefing: Annotated[
        bool, typer.Option("--briefing", help="Write the briefing, also to a .html file.")
    ] = False,
    force: o.Force = False,
    scorer: Scorer = "exact",
) -> None:
    """Write a run or a batch as one HTML file that works offline, or a run's briefing."""
    from lilith.gaia.score import is_batch
    from lilith.report.briefing import DOCUMENTS

    with expected_failures():
        suffix = output.suffix.lower() if output else ".html"
        if suffix in (".jsonl", ".json"):
            raise UsageError(f"A report is no JSON, as {output} would say. Name a .html file.")
        as_briefing = as_briefing or suffix in DOCUMENTS
        if not is_batch(subject):
            if scorer != "exact":
                raise UsageError("--scorer scores a batch, and this is one run.")
            destination, written = _write_run(subject, output, as_briefing, force)
        elif as_briefing:
            raise UsageError("A briefing is of one run, and this is a batch. Name a .html file.")
        else:
            destination, written = _write_batch(subject, output, scorer, force)
    if warning := destination.diverted(written):
        note(f"Warning: {warning}", fg="yellow")
    out(str(written))


def _write_run(
    run: str, output: Path | None, as_briefing: bool, force: bool
) -> tuple["Destination", Path]:
    """Write a run's report or briefing. Return where it should go, and where it went."""
    from lilith.api import runs
    from lilith.api.reads import read_by_run
    from lilith.core.journal import Journal
    from lilith.report.briefing import check_output, write_briefing
    from lilith.report.html import run_report

    journal = Journal.read(runs.find(read_settings().home, run))
    output = output or Path(f"lilith-{journal.path.parent.name}.html")
    inputs = read_by_run(journal.path)
    if as_briefing:
        destination = check_output(output, inputs=inputs, force=force)
        return destination, write_briefing(journal, destination)
    destination = _claim_page(output, inputs, force)
    return destination, destination.write(run_report(journal).encode())


def _write_batch(
    batch: str, output: Path | None, scorer: str, force: bool
) -> tuple["Destination", Path]:
    """Write a batch's report. The path is checked first, since a judge is paid for."""
    from lilith.api.reads import read_by_run
    from lilith.gaia.score import score_batch
    from lilith.report.destination import NO_INPUTS
    from lilith.report.html import batch_report

    output = output or Path(f"lilith-{expanded(batch).resolve().name}.html")
    inputs = NO_INPUTS
    if force:  # otherwise no input can be replaced, and the journals need not be read
        for journal in filter(None, (task.journal for task in score_batch(batch).tasks)):
            with suppress(UsageError):  # a damaged one, which the report names
                inputs |= read_by_run(journal)
    destination = _claim_page(output, inputs, force)
    return destination, destination.write(batch_report(scored(batch, scorer).to_dict()).encode())


def _claim_page(path: Path, inputs: "Inputs", force: bool) -> "Destination":
    """Return where a report may go. It may have any name, but only .html files can be forced."""
    from lilith.report.destination import Destination

    is_page = path.suffix.lower() in (".html", ".htm")
    return Destination.claim(path, "report", inputs, force=force if is_page else None)
