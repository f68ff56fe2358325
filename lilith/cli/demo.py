"""`lilith demo`: each of the three jobs on sample files, with no key and no network."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from lilith.cli import flags
from lilith.cli.terminal import exit_on_error, note, prepare_run, read_settings
from lilith.core.errors import UsageError

if TYPE_CHECKING:
    from lilith.run.lifecycle import Run

SCRIPTED = "The model in this demo is scripted. The loop, the tools and the audit are real."


def demo(
    job: Annotated[Literal["ask", "check", "table"], typer.Argument(help="What to show.")] = "ask",
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write the result, as the job does."),
    ] = None,
    template: flags.Template = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Watch ask, check or table at work on sample files: no key, no network."""
    with exit_on_error(as_json):
        if job == "ask":
            _ask(output, template, force, as_json)
        elif template:
            raise UsageError("--template styles a briefing, which only `lilith demo ask` writes.")
        elif job == "check":
            _check(output, force, as_json)
        else:
            _table(output, force, as_json)


def _scripted_run(script: Any, docs: tuple[Path, ...] = ()) -> "Run":
    """Return a run of a scripted model, without any of the user's own options."""
    from lilith.core.model import ScriptedModel
    from lilith.settings import Options

    run = prepare_run(model=ScriptedModel(script))
    options = Options(memory=False, docs=docs)
    note(SCRIPTED)
    return replace(run, settings=run.settings.model_copy(update={"options": options}))


def _ask(output: Path | None, template: Path | None, force: bool, as_json: bool) -> None:
    from lilith.cli.running import Delivery, run_and_exit
    from lilith.run import demo, storage
    from lilith.run.question import Question

    delivery = Delivery.checked(
        as_json, None, output, [demo.FOLDER], force=force, template=template
    )
    run = _scripted_run(demo.script, (demo.FOLDER,))
    note(f"Question: {demo.QUESTION}", bold=True)
    journal = storage.new_journal(run.settings.home / "runs")
    asked = Question(demo.QUESTION, journal=journal)
    run_and_exit(run, lambda run: run.start(asked), journal, delivery)


def _check(output: Path | None, force: bool, as_json: bool) -> None:
    import asyncio

    from lilith.checking.text import check_against
    from lilith.cli.check import deliver
    from lilith.run import demo

    note(f"This invented memo is checked against a sample folder, with no model:\n\n{demo.MEMO}")
    checked = asyncio.run(check_against(demo.MEMO, read_settings(docs=[demo.FOLDER])))
    deliver(replace(checked, name="memo"), output, force, as_json)


def _table(output: Path | None, force: bool, as_json: bool) -> None:
    from lilith.batches.batch import Pace
    from lilith.cells.columns import parse_column
    from lilith.cli.table_output import run_table_and_exit
    from lilith.report.output_file import Inputs
    from lilith.run import demo
    from lilith.tables.output import claim_output
    from lilith.tables.running import TableRequest

    destination = claim_output(output, Inputs((demo.BERTHS,)), force=force) if output else None
    run = _scripted_run(demo.row_script)
    note("\n".join(demo.COLUMNS), bold=True)
    columns = tuple(map(parse_column, demo.COLUMNS))
    request = TableRequest(folder=demo.BERTHS, columns=columns, pace=Pace())
    run_table_and_exit(request, run, destination, as_json)
