"""Seeing one run through: its progress, its result and its exit code."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import typer

from lilith.api.result import Result, result_of
from lilith.api.setup import Setup
from lilith.cli.progress import show_summary, watching
from lilith.cli.terminal import expected_failures, note, out, out_json
from lilith.core.copying import copy_out
from lilith.core.journal import Journal
from lilith.core.workspace import Workspace

EXIT_CODES = {
    "answered": 0,
    "unverified": 0,
    "failed": 1,
    "limit": 3,
    "awaiting_approval": 4,
    "interrupted": 130,
}
DIVERGED = 5


def see_through(
    go: Callable[[Setup], Coroutine[Any, Any, Result]],
    setup: Setup,
    journal: Path,
    as_json: bool,
    save: Path | None = None,
) -> NoReturn:
    try:
        with watching() as (listener, approver):
            result = asyncio.run(go(replace(setup, listeners=[listener], approver=approver)))
    except KeyboardInterrupt:
        if not journal.exists():
            raise typer.Exit(EXIT_CODES["interrupted"]) from None
        result = result_of(Journal.read(journal))
    if as_json:
        out_json(result.to_dict())
    elif result.answer:
        _show_answer(result.answer)
    show_summary(result)
    _offer_files(result, save)
    raise typer.Exit(DIVERGED if result._cause == "diverged" else EXIT_CODES[result.status])


def _show_answer(answer: str) -> None:
    """Rendered for a person, and exactly as it was written for a program."""
    if not sys.stdout.isatty():
        out(answer)
        return
    from rich.console import Console
    from rich.segment import SegmentLines

    from lilith.cli.markdown import render

    console = Console()
    console.print(SegmentLines(render(console, answer), new_lines=True))


def _offer_files(result: Result, save: Path | None) -> None:
    paths = [str(path.relative_to(result._workspace)) for path in result.files]
    if save:
        with expected_failures():
            copies = copy_out(Workspace(result._workspace), paths, save)
        note("\n".join(f"Saved {copy}" for copy in copies) or "The run made no file to save.")
    elif paths:
        more = f" and {len(paths) - 5} more" * (len(paths) > 5)
        note(f"Made {', '.join(paths[:5])}{more}, in {result._workspace}", dim=True)
