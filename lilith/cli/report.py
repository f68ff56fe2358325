"""`lilith report`."""

from pathlib import Path
from typing import Annotated

import typer

from lilith.cli.terminal import expected_failures, out, read_settings


def report(run: str, output: Annotated[Path, typer.Option("-o", "--output")]) -> None:
    """Write a run as one HTML file."""
    from lilith.api import runs
    from lilith.core.journal import Journal
    from lilith.report.html import run_report

    with expected_failures():
        output.write_text(run_report(Journal.read(runs.find(read_settings().home, run))), "utf-8")
    out(str(output))
