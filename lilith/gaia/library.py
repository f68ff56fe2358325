"""The functions that `lilith.gaia` gives."""

import warnings
from collections.abc import Sequence
from typing import Any

from lilith.agent import Agent
from lilith.batches.batch import CONCURRENCY, Batch
from lilith.batches.runner import Watcher, run_batch
from lilith.batches.score import choose_scorer, score_batch
from lilith.batches.scorers import RowScorer, Scorer
from lilith.core.concurrency import block_on, in_thread
from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.model import Model
from lilith.gaia.dataset import Data
from lilith.run.lifecycle import Run
from lilith.run.question import PathLike
from lilith.settings import load_settings

Row = dict[str, Any]


class _Warner(Watcher):
    def say(self, text: str) -> None:
        warnings.warn(text, stacklevel=1)


async def run_async(
    data: Data = None,
    *,
    agent: Agent | None = None,
    split: str = "validation",
    level: int | None = None,
    limit: int | None = None,
    task_ids: Sequence[str] | None = None,
    epochs: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    concurrency: int = CONCURRENCY,
    cluster: str | None = None,
    max_cost: float | None = None,
    max_task_cost: float | None = None,
    memory: PathLike | bool | None = None,
    leak_filter: bool = True,
    scorer: str | RowScorer | Model = "exact",
    **keywords: Any,
) -> list[Row]:
    """`run`, on the running event loop."""
    if memory is True:
        raise UsageError("In a batch, memory is the path of a file that `lilith gaia learn` made.")
    batch = Batch(
        data=data,
        split=split,
        level=level,
        limit=limit,
        task_ids=[task_ids] if isinstance(task_ids, str) else task_ids or (),
        epochs=epochs,
        out=out,
        force=force,
        concurrency=concurrency,
        cluster=cluster,
        max_cost=max_cost,
        memory=expanded(memory).absolute() if memory else None,
        leak_filter=leak_filter,
        auto=keywords.get("mode") == "auto",
    )
    if batch.auto:
        keywords["mode"] = None
    if max_task_cost is not None:
        keywords["max_cost"] = max_task_cost
    return await _rows_of(batch, (agent or Agent()).replace(**keywords), scorer)


async def _rows_of(batch: Batch, agent: Agent, scorer: str | RowScorer | Model) -> list[Row]:
    run, watcher = Run.of(agent), _Warner()
    chosen = choose_scorer(scorer, lambda: run.settings)  # so that a wrong name costs nothing
    ending = await run_batch(batch, run, watcher)
    if ending.stopped:
        watcher.say(f"The batch in {ending.folder.path} stopped. {ending.stopped}")
    selected = {trial.task_id for trial in ending.selected}
    rows = await in_thread(lambda: _rows(ending.folder.path, chosen))
    return [row for row in rows if row["task_id"] in selected]


def run(data: Data = None, **keywords: Any) -> list[Row]:
    """Run a batch, or go on with it, and give a row for each selected task and epoch.

    Args:
        data: A copy of GAIA, a question file, rows or a DataFrame. By default, GAIA from the hub.
        agent: Your own `lilith.Agent`. Any keyword of an Agent, given here, overrides its own.
        out: The batch's folder. By default one under `batches/`, named after the data.
        max_cost: Caps the whole batch in dollars, as `max_task_cost` caps one question.
        memory: A file from `lilith gaia learn`, lent to every question.
        leak_filter: False lets the model read pages that repeat a question.
        scorer: As for `load`.

    `split`, `level`, `limit`, `task_ids`, `epochs`, `force`, `concurrency` and `cluster` match the
    flags of `lilith gaia run`. A task that fails has a row too, and a batch that stops early gives
    a warning: only wrong usage raises.
    """
    return block_on(run_async(data, **keywords))


def load(
    folder: PathLike, scorer: str | RowScorer | Model = "exact", env_file: PathLike | None = None
) -> list[Row]:
    """A row for each task and epoch of a batch, ready for pandas.

    Args:
        scorer: `exact`, `judge`, `FILE.py:FUNCTION`, a function of a row, or a model to judge.
        env_file: A `.env` with the judge's key.
    """
    return _rows(folder, choose_scorer(scorer, lambda: load_settings(env_file)))


def _rows(folder: PathLike, scorer: Scorer) -> list[Row]:
    score = score_batch(folder, scorer)
    for warning in score.warnings if score.judge else ():
        warnings.warn(warning, stacklevel=3)
    return [task.to_dict() for task in score.tasks]
