"""`lilith.table`: finding the cells that are missing, and having the batch runner fill them."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lilith.agent import Agent
from lilith.batches.batch import CONCURRENCY, TASK_SECONDS, Pace, refuse_unfit, shaping_options
from lilith.batches.folder import BatchFolder, Trial
from lilith.batches.runner import Attempt, BatchWatcher, Runner, Workers
from lilith.cells.columns import Column, checked_columns, parse_column
from lilith.core import lending
from lilith.core.concurrency import block_on, in_thread
from lilith.core.errors import UsageError
from lilith.core.model import Model
from lilith.core.provenance import VISION_TOOL
from lilith.core.scope import digest
from lilith.providers.registry import Models
from lilith.report.crops import SourceFile
from lilith.report.output_file import Inputs
from lilith.run.lifecycle import Run
from lilith.run.question import PathLike, Question
from lilith.tables.column_file import read_columns
from lilith.tables.documents import Document, find_documents
from lilith.tables.forecast import Forecast, forecast
from lilith.tables.records import Row
from lilith.tables.result import Table
from lilith.tables.rows import CellStore, columns_of

ROW_TOOLS = ("read_file", "search_files")

Columns = Mapping[str, str] | Iterable[str] | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class TableRequest:
    """Which documents to ask, for which columns, and within which limits."""

    folder: PathLike
    columns: tuple[Column, ...]
    files: str | None = None  # a glob
    column_file: Path | None = None  # which is no document, even if it lies in the folder
    pace: Pace


class TableWatcher(BatchWatcher):
    """Receives a table's progress. These methods do nothing, but for warning of a message."""

    def say(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)

    def indexing(self, bar: str) -> None:
        """Show a progress bar while the documents are read, and an empty line at its end."""

    def estimate(self, forecast: Forecast) -> None:
        """Show the likely cost, before any call is made."""


def table(
    folder: PathLike,
    columns: Columns,
    *,
    agent: Agent | None = None,
    files: str | None = None,
    max_cost: float | None = None,
    concurrency: int = CONCURRENCY,
    cluster: str | None = None,
) -> Table:
    """Ask the same questions of every document in a folder, and audit each cell.

    Only cells that no earlier call has answered are paid for.

    Args:
        columns: Questions by `NAME` or `NAME (TYPE)`, lines such as `--ask` takes, or the Path
            of a file such as `--questions` takes.
        agent: Gives the model, instructions, guards and filters. Its tools are not offered.
        files: A glob that chooses the documents, such as "*.pdf".
        max_cost: The most dollars that this call may spend.
    """
    pace = Pace(concurrency=concurrency, cluster=cluster, max_cost=max_cost)
    column_file = Path(columns) if isinstance(columns, os.PathLike) else None
    request = TableRequest(
        folder=folder, columns=_read(columns), files=files, column_file=column_file, pace=pace
    )
    return block_on(run_table(request, Run.of(agent or Agent()), TableWatcher()))


def _read(columns: Columns) -> tuple[Column, ...]:
    if isinstance(columns, os.PathLike):
        return checked_columns(read_columns(Path(columns)))
    if isinstance(columns, Mapping):
        columns = [f"{name}: {question}" for name, question in columns.items()]
    return checked_columns(map(parse_column, [columns] if isinstance(columns, str) else columns))


async def run_table(request: TableRequest, run: Run, watcher: TableWatcher) -> Table:
    """Fill in a table, or go on with it. Wrong usage is raised before any call to a model."""
    (source,) = lending.check_folders([request.folder])
    home = run.settings.home
    folder = BatchFolder(home / "tables" / digest(os.path.realpath(source)))
    pace = request.pace
    inputs = Inputs((request.column_file,) if request.column_file else ())
    notes: list[str] = []
    async with AsyncExitStack() as stack:
        workers = Workers(pace, stack)
        run = await workers.with_model(_for_rows(run, pace), watcher.say)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lilith-")))
        documents = await find_documents(
            source, request.files, home, scratch, watcher.indexing, notes
        )
        documents = [each for each in documents if each.problem or not inputs.include(each.path)]
        if not pace.dry_run:
            folder.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _lock(folder, source, stack)
        store = CellStore(folder, shaping_options(run))
        due = await in_thread(partial(_due, store, documents, request.columns))
        work = [(document.chars, len(columns_of(trial))) for document, trial in due.items()]
        watcher.estimate(forecast(work, len(documents), run.settings, pace.max_cost))
        cost_usd: float | None = 0.0
        if due and not pace.dry_run:
            store.save_manifest()
            stack.callback(store.save_manifest)
            attempt = await workers.start(run, folder.scratch)
            cost_usd, stopped = await _run_trials(due, folder, pace, run, attempt, watcher)
            if stopped:
                notes.append(f"The table is not finished. {stopped}")
        row_of = partial(_row, store, request.columns, due, run)
        rows = await in_thread(lambda: [row_of(document) for document in documents])
    return Table(request.columns, rows, cost_usd, tuple(notes), inputs | Inputs((source,)))


def _for_rows(run: Run, pace: Pace) -> Run:
    """Return the run with the options of a row, which can reach nothing but its document."""
    refuse_unfit(run)
    own_model = run.agent.model if isinstance(run.agent.model, Model) else None
    can_look = not pace.is_remote and Models(run.settings, own_model).vision()
    settings = run.settings.with_options(
        builtin_tools=(*ROW_TOOLS, VISION_TOOL) if can_look else ROW_TOOLS,
        web="off",
        docs=(),
        memory=False,
        mode="react",
        votes=1,
        vote_models=(),
        critic=False,
        caveman="off",
        mcp_config=None,
        system_prompt=None,
        max_time=run.settings.options.max_time or TASK_SECONDS,
    )
    return replace(run, agent=run.agent.replace(tools=(), output_type=None), settings=settings)


def _lock(folder: BatchFolder, source: Path, stack: AsyncExitStack) -> None:
    try:
        stack.enter_context(folder.locked())
    except UsageError:
        raise UsageError(
            f"Another process is filling in a table of {source}. Wait for it to end, or stop it."
        ) from None


def _due(
    store: CellStore, documents: Sequence[Document], columns: Sequence[Column]
) -> dict[Document, Trial]:
    """Return a trial for each readable document that lacks a cell. It asks only for those."""
    due = {}
    for document in documents:
        stored = store.cells(document, columns)
        missing = [column for column in columns if column.name not in stored]
        if missing and not document.problem:
            due[document] = store.trial_for(document, missing)
    return due


async def _run_trials(
    due: Mapping[Document, Trial],
    folder: BatchFolder,
    pace: Pace,
    run: Run,
    attempt: Attempt,
    watcher: TableWatcher,
) -> tuple[float | None, str | None]:
    """Have the batch runner store the trials' runs. Return their cost, and why it stopped early."""
    ask = partial(_ask, {trial.task_id: document for document, trial in due.items()})
    trials = {trial.key: trial for trial in due.values()}
    runner = Runner(folder, pace, run, trials, ask, attempt, watcher)
    stopped = await runner.work_through(list(trials.values()), list(trials))
    return None if runner.spending.unpriced else runner.spending.usd, stopped


def _ask(documents: Mapping[str, Document], run: Run, trial: Trial) -> tuple[Run, Question]:
    """Return the run and the question of a trial, with its one document attached."""
    document = documents[trial.task_id]
    settings = run.settings.with_options(columns=tuple(trial.columns["asked"]))
    return replace(run, settings=settings), Question(trial.question, {document.name: document.path})


def _row(
    store: CellStore,
    columns: Sequence[Column],
    due: Mapping[Document, Trial],
    run: Run,
    document: Document,
) -> Row:
    """Return a document's row as it now stands, with the cause if a cell is missing."""
    if document.problem:
        return Row(document.name, document.path, {}, document.problem)
    cells = store.cells(document, columns)
    missing = [column.name for column in columns if column.name not in cells]
    error = _why_missing(missing, store.as_stored(due.get(document))) if missing else None
    # A crop would show what a filter takes out.
    file = None if run.agent.filters else SourceFile(document.name, document.path, document.digest)
    return Row(document.name, document.path, cells, error, file)


def _why_missing(names: Sequence[str], trial: Trial | None) -> str:
    if not trial or not trial.runs:
        return "It has not been asked yet."
    if trial.answered:
        return f"The model's reply has no line for {', '.join(names)}."
    return trial.runs[-1].error or "Its run was stopped."
