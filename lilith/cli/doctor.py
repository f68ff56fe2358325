"""`lilith doctor`."""

from typing import Annotated

import typer

from lilith.cli import options as o
from lilith.cli.terminal import harmless, out

MARKS = {"fine": ("✓", "green"), "note": ("·", None), "problem": ("✗", "red")}


def doctor(
    model: o.Model = None,
    call: Annotated[
        bool, typer.Option("--call", help="Also make one small, paid call to the main model.")
    ] = False,
) -> None:
    """Check the models, keys, search, sandbox, extras and data folder."""
    from lilith.cli.checkup import examine

    problems = 0
    for title, findings in examine(model, call):
        typer.secho(title, bold=True)
        width = max(len(finding.name) for finding in findings)
        for finding in findings:
            mark, colour = MARKS[finding.state]
            text = harmless(f"{finding.name:{width}}  {finding.text}")
            typer.echo(f"  {typer.style(mark, fg=colour)} {text}")
            problems += finding.state == "problem"
        out("")
    out(f"{problems} problem{'s' * (problems > 1)} found." if problems else "No problem found.")
    raise typer.Exit(1 if problems else 0)
