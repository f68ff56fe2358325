"""`lilith runs`."""

from datetime import datetime
from itertools import islice
from typing import Annotated

import typer

from lilith.cli import options as o
from lilith.cli.terminal import expected_failures, note, one_line, out, out_json, read_settings
from lilith.core.errors import UsageError
from lilith.core.usage import dollars

app = typer.Typer(help="List, show and prune runs.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_runs(
    limit: Annotated[int, typer.Option(min=0, help="How many; 0 for all.")] = 20,
    search: Annotated[
        str, typer.Option(metavar="TEXT", help="Only those whose question or answer has its words.")
    ] = "",
    as_json: o.Json = False,
) -> None:
    """List the latest runs."""
    from lilith.api import runs
    from lilith.api.result import result_of
    from lilith.core.journal import Journal

    with expected_failures():
        paths = runs.journals(read_settings().home)
    rows = []
    for path in islice(runs.search(paths, search) if search else paths, limit or None):
        try:
            journal = Journal.read(path)
        except UsageError as error:
            note(str(error), fg="yellow")
            continue
        result, header = result_of(journal), journal.header
        running = result.status == "running"
        rows.append({"question": header.question, "running": running, **result.to_dict()})
        if not as_json:
            when = datetime.fromtimestamp(header.time).strftime("%Y-%m-%d %H:%M")
            cost = "?" if result.cost_usd is None else dollars(result.cost_usd)
            question = one_line(header.question, 60)
            out(f"{result.run_id}  {when}  {result.status:<11} {cost:>8}  {question}")
    if as_json:
        out_json(rows)
    elif len(paths) > len(rows) or not paths:
        note(f"{len(rows)} of {len(paths)} runs.", dim=True)


@app.command()
def show(run: o.Run, as_json: o.Json = False) -> None:
    """Print a run's steps, its answer and its cost."""
    from lilith.api import runs
    from lilith.api.result import result_of
    from lilith.cli.summary import show_summary
    from lilith.core.journal import Journal
    from lilith.report.trace import trace

    with expected_failures(as_json):
        journal = Journal.read(runs.find(read_settings().home, run))
        result = result_of(journal)
        if as_json:
            out_json(result.to_dict())
        else:
            out(trace(journal))
            show_summary(result)


@app.command()
def prune(
    older_than: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="Idle at least this long.")
    ] = 30,
    threads: Annotated[
        bool, typer.Option("--threads", help="Delete idle conversations too.")
    ] = False,
    indexes: Annotated[
        bool, typer.Option("--indexes", help="Delete the search indexes too. They are rebuilt.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would go.")] = False,
) -> None:
    """Delete old runs, the web app's too, and the indexes of folders that are gone."""
    from lilith.api import runs
    from lilith.api.indexing import clear_index, prune_indexes

    with expected_failures():
        home = read_settings().home
        ids = list(runs.prune(home, older_than, with_threads=threads, dry_run=dry_run))
        orphans = prune_indexes(home, dry_run=dry_run)
        if indexes and not dry_run:
            note(f"Freed {clear_index(home, None) / 1e6:,.1f} MB of indexes.")
    for run_id in ids:
        out(run_id)
    also = f", and the indexes of {orphans} folder(s) that are gone" if orphans else ""
    note(f"{'Would delete' if dry_run else 'Deleted'} {len(ids)} run(s){also}.")
