"""The commands for stored runs: `lilith runs list`, `show` and `prune`, and `lilith report`."""

from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lilith.cli import flags
from lilith.cli.gaia import Scorer, score_folder
from lilith.cli.terminal import (
    exit_on_error,
    note,
    one_line,
    print_json,
    print_result,
    read_settings,
)
from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.usage import dollars

if TYPE_CHECKING:
    from lilith.report.output_file import Destination, Inputs


app = typer.Typer(help="List, show and prune runs.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_runs(
    limit: Annotated[int, typer.Option(min=0, help="How many; 0 for all.")] = 20,
    search: Annotated[
        str, typer.Option(metavar="TEXT", help="Only those whose question or answer has its words.")
    ] = "",
    as_json: flags.Json = False,
) -> None:
    """List the latest runs."""
    from lilith.core.journal import Journal
    from lilith.result import result_of
    from lilith.run import storage

    with exit_on_error():
        paths = storage.journals(read_settings().home)
    rows = []
    matching = storage.search(paths, search) if search else paths
    for path in islice(matching, limit or None):
        try:
            journal = Journal.read(path)
        except UsageError as error:
            note(str(error), fg="yellow")
            continue
        result = result_of(journal)
        header = journal.header
        running = result.status == "running"
        rows.append({"question": header.question, "running": running, **result.to_dict()})
        if not as_json:
            when = datetime.fromtimestamp(header.time).strftime("%Y-%m-%d %H:%M")
            cost = "?" if result.cost_usd is None else dollars(result.cost_usd)
            question = one_line(header.question, 60)
            print_result(f"{result.run_id}  {when}  {result.status:<11} {cost:>8}  {question}")
    if as_json:
        print_json(rows)
    elif len(paths) > len(rows) or not paths:
        note(f"{len(rows)} of {len(paths)} runs.", dim=True)


@app.command()
def show(run: flags.RunName, as_json: flags.Json = False) -> None:
    """Print a run's steps, its answer and its cost."""
    from lilith.cli.running import show_summary
    from lilith.core.journal import Journal
    from lilith.report.plain_text import trace
    from lilith.result import result_of
    from lilith.run import storage

    with exit_on_error(as_json):
        journal = Journal.read(storage.find(read_settings().home, run))
        result = result_of(journal)
        if as_json:
            print_json(result.to_dict())
        else:
            print_result(trace(journal))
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
    """Delete old runs, the web app's too, old tables, and the indexes of folders that are gone."""
    from lilith.run import storage
    from lilith.run.single_tool import clear_index, prune_indexes

    with exit_on_error():
        home = read_settings().home
        ids = list(storage.prune(home, older_than, with_threads=threads, dry_run=dry_run))
        tables = list(storage.prune_tables(home, older_than, dry_run=dry_run))
        orphans = prune_indexes(home, dry_run=dry_run)
        if indexes and not dry_run:
            note(f"Freed {clear_index(home, None) / 1e6:,.1f} MB of indexes.")
    for run_id in ids:
        print_result(run_id)
    for folder in tables:
        print_result(f"tables/{folder.name}")
    deleted = f"{len(ids)} run(s)"
    if tables:
        deleted += f" and {len(tables)} table(s)"
    also = f", and the indexes of {orphans} folder(s) that are gone" if orphans else ""
    note(f"{'Would delete' if dry_run else 'Deleted'} {deleted}{also}.")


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
    template: flags.Template = None,
    force: flags.Force = False,
    scorer: Scorer = "exact",
) -> None:
    """Write a run or a batch as one HTML file that works offline, or a run's briefing."""
    from lilith.batches.folder import is_batch
    from lilith.report.briefing import DOCUMENTS, check_template

    with exit_on_error():
        suffix = output.suffix.lower() if output else ".html"
        if suffix in (".jsonl", ".json"):
            raise UsageError(f"A report is no JSON, as {output} would say. Name a .html file.")
        styled = check_template(template, output)
        as_briefing = as_briefing or suffix in DOCUMENTS
        if not is_batch(subject):
            if scorer != "exact":
                raise UsageError("--scorer scores a batch, and this is one run.")
            destination, written = _write_run(subject, output, as_briefing, force, styled)
        elif as_briefing:
            raise UsageError("A briefing is of one run, and this is a batch. Name a .html file.")
        else:
            destination, written = _write_batch(subject, output, scorer, force)
    if warning := destination.diverted(written):
        note(f"Warning: {warning}", fg="yellow")
    print_result(str(written))


def _write_run(
    run: str, output: Path | None, as_briefing: bool, force: bool, template: bytes | None
) -> tuple["Destination", Path]:
    """Write a run's report or briefing. Return where it should go, and where it went."""
    from lilith.core.journal import Journal
    from lilith.report.briefing import check_output, write_briefing
    from lilith.report.run_report import run_report
    from lilith.result import read_by_run
    from lilith.run import storage

    journal = Journal.read(storage.find(read_settings().home, run))
    output = output or Path(f"lilith-{journal.path.parent.name}.html")
    inputs = read_by_run(journal.path)
    if as_briefing:
        destination = check_output(output, inputs=inputs, force=force)
        return destination, write_briefing(journal, destination, template)
    destination = _claim_page(output, inputs, force)
    return destination, destination.write(run_report(journal).encode())


def _write_batch(
    batch: str, output: Path | None, scorer: str, force: bool
) -> tuple["Destination", Path]:
    """Write a batch's report. The path is checked first, since a judge is paid for."""
    from lilith.batches.score import score_batch
    from lilith.report.output_file import NO_INPUTS
    from lilith.report.run_report import batch_report
    from lilith.result import read_by_run

    output = output or Path(f"lilith-{expanded(batch).resolve().name}.html")
    inputs = NO_INPUTS
    if force:  # otherwise no input can be replaced, and the journals need not be read
        for journal in filter(None, (task.journal for task in score_batch(batch).tasks)):
            with suppress(UsageError):  # a damaged one, which the report names
                inputs |= read_by_run(journal)
    destination = _claim_page(output, inputs, force)
    return destination, destination.write(
        batch_report(score_folder(batch, scorer).to_dict()).encode()
    )


def _claim_page(path: Path, inputs: "Inputs", force: bool) -> "Destination":
    """Return where a report may go. It may have any name, but only .html files can be forced."""
    from lilith.report.output_file import Destination

    is_page = path.suffix.lower() in (".html", ".htm")
    return Destination.claim(path, "report", inputs, force=force if is_page else None)
