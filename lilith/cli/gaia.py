"""The `lilith gaia` commands: run, score, compare, submission and learn."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from lilith.cli import flags
from lilith.cli.terminal import (
    exit_on_error,
    note,
    prepare_run,
    print_json,
    print_result,
    read_settings,
    warn,
)
from lilith.core.errors import UsageError
from lilith.core.files import expanded

if TYPE_CHECKING:
    from lilith.batches.score import Score


app = typer.Typer(
    help="Run, score and submit batches of questions.", rich_markup_mode=None, no_args_is_help=True
)

Folder = Annotated[Path, Argument(metavar="DIR", help="A batch's folder.")]
Data = Annotated[
    Path | None,
    Option(metavar="PATH", help="A copy of GAIA or a question file. Default: GAIA from the hub."),
]
Split = Annotated[str, Option(metavar="validation|test", help="GAIA's split.")]
Level = Annotated[int | None, Option(metavar="N", help="Only this level.")]
Limit = Annotated[int | None, Option(metavar="N", help="Only the first N tasks; -1 for all.")]
TaskIds = Annotated[
    list[str] | None, Option("--task-id", metavar="ID", help="Only this task; may be repeated.")
]
Out = Annotated[
    Path | None,
    Option("--out", metavar="DIR", help="Default: a folder under batches/."),
]
Force = Annotated[bool, Option("--force", help="Redo the selection, also with other options.")]
BatchCost = Annotated[float | None, Option("--max-cost", metavar="USD", help="Cap the batch.")]
TaskCost = Annotated[float | None, Option("--max-task-cost", metavar="USD", help="Cap a question.")]
TaskTime = Annotated[float | None, Option(metavar="SECONDS", help="For a question. Default: 1800.")]
Lent = Annotated[
    Path | None, Option("--memory", metavar="FILE", help="Lend the lessons of `gaia learn`.")
]
Mode = Annotated[
    str | None, Option(metavar="react|plan|team|auto", help="auto plans for levels 2 and 3.")
]
Epochs = Annotated[int | None, Option(metavar="K", help="Run each question K times.")]
NoLeakFilter = Annotated[
    bool, Option("--no-leak-filter", help="Let the model read pages that repeat a question.")
]
Scorer = Annotated[
    str, Option("--scorer", metavar="exact|judge|FILE.py:FUNCTION", help="What counts as right.")
]
By = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Break the score down; may be repeated.")
]


@app.command()
@flags.with_flags()
def run(
    options: dict[str, Any],
    data: Data = None,
    split: Split = "validation",
    level: Level = None,
    limit: Limit = None,
    task_ids: TaskIds = None,
    folder: Out = None,
    force: Force = False,
    dry_run: flags.DryRun = False,
    epochs: Epochs = None,
    no_leak_filter: NoLeakFilter = False,
    concurrency: flags.Concurrency = None,
    cluster: flags.Cluster = None,
    batch_cost: BatchCost = None,
    max_cost: TaskCost = None,
    max_time: TaskTime = None,
    lent: Lent = None,
    mode: Mode = None,
    as_json: flags.Json = False,
) -> None:
    """Run a split of GAIA or a question file. The same command again goes on where it was."""
    from lilith.batches.batch import CONCURRENCY, Batch
    from lilith.cli.batch_output import run_batch_and_exit
    from lilith.gaia import question_source

    with exit_on_error(as_json):
        if lent and "memory" in options:
            raise UsageError("--memory and --no-memory contradict each other. Give one of them.")
        batch = Batch(
            source=question_source(data, split.lower()),
            level=level,
            limit=limit,
            task_ids=task_ids or (),
            out=folder,
            force=force,
            dry_run=dry_run,
            epochs=epochs,
            leak_filter=not no_leak_filter,
            concurrency=CONCURRENCY if concurrency is None else concurrency,
            cluster=cluster,
            max_cost=batch_cost,
            memory=lent and expanded(lent).absolute(),
            auto=str(mode).lower() == "auto",
        )
        mode = None if batch.auto else mode
        prepared = prepare_run(**options, mode=mode, max_cost=max_cost, max_time=max_time)
        run_batch_and_exit(batch, prepared, as_json)


@app.command()
def score(
    batch: Folder,
    scorer: Scorer = "exact",
    by: By = None,
    csv: Annotated[
        Path | None, Option("--csv", metavar="FILE", dir_okay=False, help="Export every row.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Show a batch's score, tokens, cost and time, and why it missed."""
    from lilith.batches.score import claim_export, write_csv
    from lilith.cli.batch_output import show_tasks, show_totals

    with exit_on_error(as_json):
        export = claim_export(csv) if csv else None  # before a judge is paid
        found = score_folder(batch, scorer, by or ())
        if export:
            written = write_csv([task.to_dict() for task in found.tasks], export)
            if warning := export.diverted(written):
                warn(warning)
            note(f"Wrote {found.total} rows to {written}.")
    if as_json:
        print_json(found.to_dict())
    else:
        show_tasks(found)
        show_totals(found, by or ())
    for warning in found.warnings:
        warn(warning)


@app.command()
def compare(
    a: Annotated[Path, Argument(metavar="DIR_A")],
    b: Annotated[Path, Argument(metavar="DIR_B")],
    scorer: Scorer = "exact",
    as_json: flags.Json = False,
) -> None:
    """Pair two batches question by question, and test the difference."""
    from lilith.batches.compare import compare
    from lilith.cli.batch_output import show_comparison

    with exit_on_error(as_json):
        found = compare(score_folder(a, scorer), score_folder(b, scorer))
    if as_json:
        print_json(found.to_dict())
    else:
        show_comparison(found)
    for warning in found.warnings:
        warn(warning)


@app.command()
def submission(
    batch: Folder,
    file: Annotated[Path, Option("--out", "-o", metavar="FILE", dir_okay=False)] = Path(
        "submission.jsonl"
    ),
    pad_missing: Annotated[
        bool, Option("--pad-missing", help="Give tasks with no answer an empty one.")
    ] = False,
) -> None:
    """Write the leaderboard's JSONL file."""
    from lilith.gaia import write_submission

    with exit_on_error():
        rows, empty = write_submission(batch, file, pad_missing, warn)
    note(f"Wrote {rows} rows, {empty} of them with an empty answer.")
    print_result(str(file))


@app.command()
def learn(
    batch: Folder,
    file: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Default: DIR/memory.sqlite.")
    ] = None,
    model: flags.Model = None,
) -> None:
    """Distil lessons from a scored batch into a memory file, for `gaia run --memory`."""
    import asyncio

    from lilith.batches.batch import learn_from_batch
    from lilith.core.usage import dollars

    file = expanded(file or batch / "memory.sqlite")
    with exit_on_error():
        learnt = asyncio.run(learn_from_batch(batch, file, read_settings(model=model)))
    note(f"Kept {len(learnt.added)} new lessons ({dollars(learnt.cost_usd)}).")
    print_result(str(file))
    if learnt.errors:
        note(f"Error: Not every task was studied. {' '.join(learnt.errors)}", fg="red")
        raise typer.Exit(1)


def score_folder(folder: str | Path, scorer: str, by: Sequence[str] = ()) -> "Score":
    """Score a batch's folder with the scorer that `--scorer` names."""
    from lilith.batches.score import choose_scorer, score_batch

    with redirect_stdout(sys.stderr):  # what a user's scorer prints is no part of the result
        return score_batch(folder, choose_scorer(scorer, read_settings), by)
