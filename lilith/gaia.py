"""Batches of GAIA questions: running them, loading their scores and writing a submission.

The batch runner is `lilith.batches`. This module adds what is GAIA's own.
Each function imports what it needs, so that `is_correct` alone is quick to import.
"""

from __future__ import annotations

import json
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from lilith.batches.exact_match import is_correct
from lilith.core.errors import UsageError

if TYPE_CHECKING:
    from lilith.agent import Agent
    from lilith.batches.batch import Batch, QuestionSource
    from lilith.batches.questions import QuestionData, QuestionSet
    from lilith.batches.score import TrialScore
    from lilith.batches.scorers import RowScorer, Scorer
    from lilith.core.guards import Guard
    from lilith.core.model import Model
    from lilith.core.tool import Filter, Tool
    from lilith.run.question import PathLike
    from lilith.settings.options import OptionKeywords

    class BatchAgentKeywords(OptionKeywords, total=False):
        """The keywords of an Agent that a batch takes. Its `mode` may also be "auto"."""

        model: str | Model | None
        tools: Iterable[Tool | Callable[..., Any]]
        guards: Iterable[Guard]
        filters: Iterable[Filter]
        output_type: Any
        env_file: PathLike | None
        max_time: float | None
        mode: Literal["react", "plan", "team", "auto"] | None  # type: ignore[misc]

    class BatchKeywords(BatchAgentKeywords, total=False):
        """The keywords of `run`: an agent's, and those that `run_async` names."""

        agent: Agent | None
        split: str
        level: int | None
        limit: int | None
        task_ids: Sequence[str] | None
        epochs: int | None
        out: PathLike | None
        force: bool
        concurrency: int | None
        cluster: str | None
        max_cost: float | None
        max_task_cost: float | None
        memory: PathLike | bool | None
        leak_filter: bool
        scorer: str | RowScorer | Model


__all__ = ["is_correct", "load", "run", "run_async"]

REPOSITORY = "gaia-benchmark/GAIA"
YEAR = "2023"
SPLITS = ("validation", "test")
METADATA_FILES = ("metadata.parquet", "metadata.jsonl")
TEST_ROWS = {1: 93, 2: 159, 3: 49}  # by level

# No real question, yet one of the 301 rows that a submission needs.
_PLACEHOLDER = {"0-0-0-0-0": "This row is a placeholder."}
_TERMS = f"accept the terms at https://huggingface.co/datasets/{REPOSITORY}"
_TOKEN = "create a read token at https://huggingface.co/settings/tokens and set HF_TOKEN to it"
_LOCAL = "Or name a local copy with --data."

Row = dict[str, Any]


def __dir__() -> list[str]:
    return __all__


def run(data: QuestionData | None = None, **keywords: Unpack[BatchKeywords]) -> list[Row]:
    """Run a batch, or go on with it, and return a row for each selected task and epoch.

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
    from lilith.core.concurrency import block_on

    return block_on(run_async(data, **keywords))


async def run_async(
    data: QuestionData | None = None,
    *,
    agent: Agent | None = None,
    split: str = "validation",
    level: int | None = None,
    limit: int | None = None,
    task_ids: Sequence[str] | None = None,
    epochs: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    concurrency: int | None = None,
    cluster: str | None = None,
    max_cost: float | None = None,
    max_task_cost: float | None = None,
    memory: PathLike | bool | None = None,
    leak_filter: bool = True,
    scorer: str | RowScorer | Model = "exact",
    **keywords: Unpack[BatchAgentKeywords],
) -> list[Row]:
    """Do as `run` does, on the running event loop."""
    from lilith.agent import Agent
    from lilith.batches.batch import CONCURRENCY, Batch
    from lilith.core.files import expanded

    if memory is True:
        raise UsageError("In a batch, memory is the path of a file that `lilith gaia learn` made.")
    if isinstance(task_ids, str):
        task_ids = [task_ids]
    batch = Batch(
        source=question_source(data, split),
        level=level,
        limit=limit,
        task_ids=task_ids or (),
        epochs=epochs,
        out=out,
        force=force,
        concurrency=CONCURRENCY if concurrency is None else concurrency,
        cluster=cluster,
        max_cost=max_cost,
        memory=expanded(memory).absolute() if memory else None,
        leak_filter=leak_filter,
        auto=keywords.get("mode") == "auto",
    )
    overrides: dict[str, Any] = dict(keywords)
    if batch.auto:
        overrides["mode"] = None
    if max_task_cost is not None:
        overrides["max_cost"] = max_task_cost
    return await _rows_of(batch, (agent or Agent()).replace(**overrides), scorer)


def load(
    folder: PathLike, scorer: str | RowScorer | Model = "exact", env_file: PathLike | None = None
) -> list[Row]:
    """Return a row for each task and epoch of a batch, ready for pandas.

    Args:
        scorer: `exact`, `judge`, `FILE.py:FUNCTION`, a function of a row, or a model to judge.
        env_file: A `.env` with the judge's key.
    """
    from lilith.batches.score import choose_scorer
    from lilith.settings import load_settings

    return _rows(folder, choose_scorer(scorer, lambda: load_settings(env_file)))


async def _rows_of(batch: Batch, agent: Agent, scorer: str | RowScorer | Model) -> list[Row]:
    """Run the batch, and return the scored rows of its selected tasks."""
    from lilith.batches.runner import BatchWatcher, run_batch
    from lilith.batches.score import choose_scorer
    from lilith.core.concurrency import in_thread
    from lilith.run.lifecycle import Run

    class WarningWatcher(BatchWatcher):
        def say(self, text: str) -> None:
            warnings.warn(text, stacklevel=1)

    run = Run.of(agent)
    watcher = WarningWatcher()
    chosen = choose_scorer(scorer, lambda: run.settings)  # first, so a wrong name costs nothing
    result = await run_batch(batch, run, watcher)
    if result.stopped:
        watcher.say(f"The batch in {result.folder.path} stopped. {result.stopped}")
    selected = {trial.task_id for trial in result.selected}
    rows = await in_thread(lambda: _rows(result.folder.path, chosen))
    return [row for row in rows if row["task_id"] in selected]


def _rows(folder: PathLike, scorer: Scorer) -> list[Row]:
    """Score the batch and return its rows. A model-judged score also issues its warnings."""
    from lilith.batches.score import score_batch

    score = score_batch(folder, scorer)
    if score.judge:
        for warning in score.warnings:
            warnings.warn(warning, stacklevel=3)
    return [task.to_dict() for task in score.tasks]


# Finding the questions: on the Hugging Face hub, in a copy of GAIA, in one file or in rows.


def question_source(data: QuestionData | None, split: str) -> QuestionSource:
    """Return the function with which a batch loads these questions."""
    return lambda settings: load_questions(data, split, settings.hf_token)


def load_questions(
    data: QuestionData | None = None, split: str = "validation", token: str | None = None
) -> QuestionSet:
    """Return the tasks of a file, of rows, or of a split of GAIA, which is downloaded if None."""
    from lilith.batches.questions import ReadingRules, read_questions
    from lilith.core.files import expanded

    if split not in SPLITS:
        raise UsageError(f"Unknown split {split!r}. Choose validation or test.")
    if data is None:
        return replace(_read_split(Path(_download(split, token)), split), is_public=True)
    if not isinstance(data, str | os.PathLike):
        return read_questions(data, ReadingRules(default_questions=_PLACEHOLDER))
    path = expanded(data)
    if os.path.isdir(path):
        return _read_split(path, split)
    questions = _read_file(path)
    parent = Path(os.path.abspath(path)).parent.name
    if path.stem == "metadata" and parent in SPLITS:
        return replace(questions, split=parent, name=f"gaia-{parent}")
    return questions


def _is_published(file: Path) -> bool:
    """Return whether a question file is one of GAIA's own, whose attachments are public."""
    parts = Path(os.path.abspath(file)).parts[-3:]
    return parts in set(product([YEAR], SPLITS, METADATA_FILES))


def _read_split(folder: Path, split: str) -> QuestionSet:
    """Read one split from a copy of GAIA."""
    file = _metadata_file(folder, split)
    # A copy may hold the split in several formats, each with the gold answers.
    formats = sorted(Path(os.path.abspath(file)).parent.glob("metadata.*"))
    return replace(_read_file(file), files=formats, split=split, name=f"gaia-{split}")


def _read_file(file: Path) -> QuestionSet:
    """Read a question file, which may be GAIA's own or lie in the hub's cache."""
    from lilith.batches.questions import ReadingRules, read_questions

    rules = ReadingRules(
        verbatim_gold=file.stem == "metadata",  # GAIA's answers stay as the leaderboard has them
        linked_folders=_hub_stores(file),
        default_questions=_PLACEHOLDER,
    )
    return replace(read_questions(file, rules), is_public=_is_published(file))


def _metadata_file(folder: Path, split: str) -> Path:
    """Return the split's question file. The folder may be GAIA's root, its year or the split."""
    places = [folder / YEAR / split, folder / split]
    if folder.resolve().name not in set(SPLITS) - {split}:
        places.append(folder)
    for place in places:
        for name in METADATA_FILES:
            if (place / name).is_file():
                return place / name
    raise UsageError(
        f"{folder} does not hold GAIA's {split} split ({YEAR}/{split}/metadata.parquet). "
        "Check --split, or name a question file with --data."
    )


def _hub_stores(file: Path) -> list[Path]:
    """Return the folders in which the files beside this one really lie, if it is in the cache.

    The hub's cache links CACHE/REPOSITORY/snapshots/... to REPOSITORY/blobs, and from there the
    files that Xet holds to CACHE/blobs. One split may have files of both kinds.
    """
    for parent in Path(os.path.realpath(file.parent)).parents:
        if parent.name == "snapshots" and parent.parent.name.startswith("datasets--"):
            return [(owner / "blobs").resolve() for owner in parent.parents[:2]]
    return []


def _download(split: str, token: str | None) -> str:
    """Download a split into the hub's cache, and return the folder of GAIA's root."""
    import huggingface_hub

    token = token or huggingface_hub.get_token()
    if not token:
        raise UsageError(f"GAIA is gated: {_TERMS}, then {_TOKEN}. {_LOCAL}")
    try:
        return huggingface_hub.snapshot_download(
            REPOSITORY, repo_type="dataset", allow_patterns=f"{YEAR}/{split}/*", token=token
        )
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        raise UsageError(f"{_remedy(error)} {_LOCAL}") from error


def _remedy(error: Exception) -> str:
    """Return a message that says why the download failed, and what to do."""
    # The client wraps some refusals in an error about its cache.
    responses = [getattr(cause, "response", None) for cause in (error, error.__cause__)]
    statuses = {response.status_code for response in responses if response is not None}
    if 401 in statuses:
        return f"Hugging Face refused the token: {_TOKEN}."
    if statuses & {403, 404}:
        return (
            f"The token has no access to GAIA: with its account, {_TERMS}. "
            "A fine-grained token also needs read access to public gated repositories."
        )
    return f"GAIA could not be downloaded ({error}). Check the connection and run again."


# The leaderboard's file.


def write_submission(
    batch: Path, out: Path, pad_missing: bool, say: Callable[[str], None]
) -> tuple[int, int]:
    """Write the leaderboard's JSONL file, with a row for each task of the split or file.

    Returns the number of rows, and how many of them have no answer.
    """
    from lilith.batches.folder import BatchFolder
    from lilith.batches.questions import brief_list
    from lilith.batches.score import score_batch
    from lilith.report.output_file import Destination

    destination = Destination.claim(out, "submission")
    manifest = BatchFolder(batch).manifest()
    score = score_batch(batch)
    if manifest.split == "test":
        _require_whole_test_split(manifest.levels)
    # Of several epochs the first with an answer counts, so that the gold answers choose nothing.
    answered = {task.task_id: task for task in reversed(score.tasks) if task.answer}
    missing = [task_id for task_id in manifest.levels if task_id not in answered]
    if missing and not pad_missing:
        raise UsageError(
            f"{len(missing)} of {len(manifest.levels)} tasks have no answer: "
            f"{brief_list(missing)}. Run them, or give them empty answers with --pad-missing."
        )
    for warning in score.warnings:
        say(warning)
    lines = []
    for task_id in manifest.levels:
        row = {"task_id": task_id, "model_answer": "", "reasoning_trace": ""}
        if task := answered.get(task_id):
            row.update(model_answer=task.answer, reasoning_trace=_trace(task, say))
        lines.append(f"{json.dumps(row)}\n")
    written = destination.write("".join(lines).encode())
    if warning := destination.diverted(written):
        say(warning)
    return len(manifest.levels), len(missing)


def _require_whole_test_split(levels: dict[str, int | None]) -> None:
    """Raise a UsageError unless each level has as many rows as the leaderboard expects."""
    counts = Counter(levels.values())
    if counts != TEST_ROWS:
        needed = ", ".join(map(str, TEST_ROWS.values()))
        found = ", ".join(str(counts[level]) for level in TEST_ROWS)
        raise UsageError(
            f"The leaderboard needs the test split's {sum(TEST_ROWS.values())} rows "
            f"({needed} by level), and the batch's copy "
            f"had {len(levels)} ({found}). "
            "Run the batch again on a whole copy of GAIA: its answers are kept."
        )


def _trace(task: TrialScore, say: Callable[[str], None]) -> str:
    """Return a task's run as plain text, or warn and return "" if its journal cannot be read."""
    from lilith.core.journal import Journal
    from lilith.report.plain_text import trace

    try:
        if task.journal:
            return trace(Journal.read(task.journal))
    except UsageError as error:
        say(str(error))
    say(f"Task {task.task_id} has no journal that can be read, so its trace is empty.")
    return ""
