"""Seeing one run through: its progress, its result and its exit code."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import typer

from lilith.api.agent import Agent
from lilith.api.result import Result, result_of
from lilith.api.run import Run
from lilith.cli.answer import show_answer
from lilith.cli.progress import watching
from lilith.cli.summary import save_files, show_made, show_summary
from lilith.cli.terminal import expected_failures, note, out_json
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.report.destination import NO_INPUTS, Destination, Inputs, require_writable

EXIT_CODES = {
    "answered": 0,
    "unverified": 0,
    "failed": 1,
    "limit": 3,
    "awaiting_approval": 4,
    "interrupted": 130,
}
DIVERGED = 5


@dataclass(frozen=True)
class Delivery:
    """How the user wants the result."""

    as_json: bool
    save: Path | None = None  # a folder for the files that the run made
    briefing: Destination | None = None

    @classmethod
    def checked(
        cls,
        as_json: bool,
        save: Path | None,
        briefing: Path | None,
        attached: Iterable[Path] = (),
        inputs: Inputs = NO_INPUTS,
        *,
        force: bool | None = None,
    ) -> "Delivery":
        """Return the delivery. A wrong path raises a UsageError before the run is paid for."""
        if save:
            require_writable(save, save)
        if not briefing:
            return cls(as_json, save)
        from lilith.report.briefing import check_output

        return cls(as_json, save, check_output(briefing, attached, inputs, force=force))


def see_through(
    agent: Agent,
    go: Callable[[Run], Coroutine[Any, Any, Result]],
    journal: Path,
    delivery: Delivery,
) -> NoReturn:
    try:
        with watching() as (listener, approver):
            result = asyncio.run(go(Run.of(agent, [listener], approver)))
    except KeyboardInterrupt:
        if not journal.exists():
            raise typer.Exit(EXIT_CODES["interrupted"]) from None
        result = result_of(Journal.read(journal))
    if result.answer and delivery.briefing and delivery.briefing.is_taken():
        kept = f"{delivery.briefing.path} was changed during the run, and was not replaced."
        result = replace(result, warnings=[*result.warnings, kept])
    if delivery.as_json:
        out_json(result.to_dict())
    elif result.answer:
        show_answer(result.answer)
    show_summary(result)
    with expected_failures():
        _deliver_files(result, delivery)
    raise typer.Exit(
        DIVERGED if result._cause == "diverged" else EXIT_CODES.get(result.status, 130)
    )


def _deliver_files(result: Result, delivery: Delivery) -> None:
    """Write the briefing first, so that a saved file of the same name gives way to it."""
    try:
        if delivery.briefing:
            _deliver_briefing(result, delivery.briefing)
    finally:
        if delivery.save:
            save_files(result, delivery.save)
        else:
            show_made(result)


def _deliver_briefing(result: Result, destination: Destination) -> None:
    from lilith.report.briefing import write_briefing

    if not result.answer:
        note(f"There is no answer yet, so {destination.path} was not written.", fg="yellow")
        return
    try:
        written = write_briefing(Journal.read(Path(result.journal)), destination)
    except UsageError as error:
        again = f"`lilith report {result.run_id} --briefing -o FILE` writes it at no cost."
        raise UsageError(f"{error} {again}") from error
    if warning := destination.diverted(written):
        note(f"Warning: {warning}", fg="yellow")
    note(f"Wrote {written}")
