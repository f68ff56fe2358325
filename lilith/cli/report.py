"""`lilith report`."""

from pathlib import Path
from typing import Annotated

import typer

from lilith.cli.terminal import expected_failures, out, read_settings
from lilith.core.errors import UsageError
from lilith.core.files import expanded, write_atomically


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
            "-o", "--output", "--out", metavar="FILE", help="By default lilith-NAME.html."
        ),
    ] = None,
) -> None:
    """Write a run or a batch as one HTML file that works offline."""
    with expected_failures():
        if output and output.suffix.lower() in (".jsonl", ".json"):
            raise UsageError(f"A report is HTML, and would replace {output}. Name a .html file.")
        name, page = _page(subject)
        output = expanded(output or f"lilith-{name}.html")
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
            if output.is_file():  # a full disk must not cost the older report
                write_atomically(output.resolve(), page.encode())
            else:  # which may be a device or a pipe
                output.write_bytes(page.encode())
        except OSError as error:
            raise UsageError(
                f"Cannot write {output}: {error.strerror}. Name another file with -o."
            ) from error
    out(str(output))


def _page(subject: str) -> tuple[str, str]:
    """The subject's name, and its report."""
    from lilith.api import runs
    from lilith.core.journal import Journal
    from lilith.gaia.score import is_batch, score_batch
    from lilith.report.html import batch_report, run_report

    if is_batch(subject):
        score = score_batch(subject)
        return score.folder.resolve().name, batch_report(score.to_dict())
    path = runs.find(read_settings().home, subject)
    return path.parent.name, run_report(Journal.read(path))
