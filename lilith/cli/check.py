"""`lilith check`: a text or a stored answer against its sources."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lilith.cli import flags
from lilith.cli.terminal import (
    draw_progress,
    exit_on_error,
    note,
    print_json,
    print_result,
    read_settings,
    strip_controls,
    warn,
)
from lilith.core.errors import UsageError
from lilith.core.files import expanded

if TYPE_CHECKING:
    from lilith.checked import Checked
    from lilith.settings import Settings


@flags.with_flags("docs", "model", "max_cost")
def check(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="FILE_OR_RUN",
            help="A file, - for standard input, or a run to hold against its files of today.",
        ),
    ],
    options: dict[str, Any],
    files: flags.Files = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write the text with its findings."),
    ] = None,
    force: flags.Force = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Have the cheap model judge each remaining claim.")
    ] = False,
    fetch: Annotated[
        bool, typer.Option("--fetch", help="For a run, read its web sources again too.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Check a text's figures and quotations against documents, with no key."""
    import asyncio

    from lilith.checking.stale import check_run
    from lilith.report.checked_text import check_destination
    from lilith.report.output_file import Inputs

    with exit_on_error(as_json):
        if output:  # before a folder is indexed, which may take long
            original = Path(subject) if os.path.isfile(expanded(subject)) else None
            sources = Inputs((*map(Path, options.get("docs", ())), *(files or ())))
            check_destination(output, original, force=force, inputs=sources)
        settings = read_settings(**options)
        journal = None if subject == "-" else _journal(subject, settings.home)
        if journal and (files or strict or "docs" in options):
            raise UsageError("A run has its own sources, and takes no --docs, -f or --strict.")
        if fetch and not journal:
            raise UsageError("--fetch reads a run's web sources again, and this is no run.")
        try:
            if journal:
                checked = asyncio.run(check_run(journal, settings, fetch=fetch))
            else:
                checked = _check_text(subject, settings, files, strict)
        except KeyboardInterrupt:
            note("\nStopped. What was indexed is kept.")
            raise typer.Exit(130) from None
    deliver(checked, output, force, as_json)
    raise typer.Exit(int(any(finding.verdict == "failed" for finding in checked.audit)))


def deliver(checked: "Checked", output: Path | None, force: bool, as_json: bool) -> None:
    """Write a check's output file, if there is one, and print its problems."""
    from lilith.checking.listing import problem_lines, summary_line

    with exit_on_error(as_json):
        written = checked.save(output, force=force) if output else None
    for warning in checked.warnings:
        warn(warning)
    if written:
        note(f"Wrote {written}")
    if as_json:
        print_json(checked.to_dict())
    else:
        print_result(strip_controls("\n".join([*problem_lines(checked), summary_line(checked)])))


def _check_text(
    subject: str, settings: "Settings", files: list[Path] | None, strict: bool
) -> "Checked":
    """Check the file that the subject names, or standard input."""
    import asyncio

    from lilith.checking.text import check_against
    from lilith.cli.running import read_stdin
    from lilith.providers.registry import Models

    judge = Models(settings).tier("cheap") if strict else None
    memo = read_stdin() if subject == "-" else Path(subject)
    checked = asyncio.run(check_against(memo, settings, files, draw_progress, judge))
    return replace(checked, name="stdin") if subject == "-" else checked


def _journal(subject: str, home: Path) -> Path | None:
    """Return the journal that the subject names, or None for any other file.

    Raises a UsageError if it names neither.
    """
    from lilith.core.journal import NAME
    from lilith.run import storage

    path = expanded(subject)
    if os.path.isfile(path) and path.name != NAME:
        return None
    try:
        return storage.find(home, subject)
    except UsageError as error:
        raise UsageError(f"{subject!r} is no file to check. {error}") from error
