"""`lilith table`: the same questions of every document in a folder."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from lilith.cli import flags
from lilith.cli.terminal import exit_on_error, prepare_run


@flags.with_flags("model", "effort", "instructions", "strict")
def table(
    folder: Annotated[str, typer.Argument(help="Each document in it gets a row.")],
    options: dict[str, Any],
    asked: Annotated[
        list[str] | None,
        Option(
            "--ask",
            metavar='"NAME (TYPE): QUESTION"',
            help="A column; may be repeated. TYPE is text, number, date, yes/no or a|b|c.",
        ),
    ] = None,
    questions: Annotated[
        Path | None, Option(metavar="FILE", help="Columns from a CSV, workbook or text file.")
    ] = None,
    files: Annotated[str | None, Option(metavar="GLOB", help="Only these documents.")] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Write .xlsx, .csv or .html.")
    ] = None,
    force: flags.Force = False,
    dry_run: flags.DryRun = False,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="The most that this command may spend.")
    ] = None,
    concurrency: flags.Concurrency = None,
    cluster: flags.Cluster = None,
    as_json: flags.Json = False,
) -> None:
    """Ask the same questions of every document. Only new cells are paid for."""
    from lilith.batches.batch import CONCURRENCY, Pace
    from lilith.cells.columns import checked_columns, parse_column
    from lilith.cli.table_output import run_table_and_exit
    from lilith.report.output_file import Inputs
    from lilith.tables.column_file import read_columns
    from lilith.tables.output import claim_output
    from lilith.tables.running import TableRequest

    with exit_on_error(as_json):
        from_file = read_columns(questions) if questions else []
        columns = checked_columns([*from_file, *map(parse_column, asked or ())])
        pace = Pace(
            concurrency=CONCURRENCY if concurrency is None else concurrency,
            cluster=cluster,
            max_cost=max_cost,
            dry_run=dry_run,
        )
        inputs = Inputs((Path(folder), *filter(None, [questions])))
        destination = claim_output(output, inputs, force=force) if output else None
        request = TableRequest(
            folder=folder, columns=columns, files=files, column_file=questions, pace=pace
        )
        run_table_and_exit(request, prepare_run(**options), destination, as_json)
