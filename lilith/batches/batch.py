"""What a caller asks of a batch: its questions, its options and the memory that is lent to it."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lilith.batches.folder import MAX_EPOCHS, Trial, option_differences
from lilith.batches.questions import Attachment, EmbeddedFile, QuestionSet, Task
from lilith.batches.score import score_batch
from lilith.batches.scorers import name_of
from lilith.core.errors import StorageError, UsageError
from lilith.core.files import expanded
from lilith.core.scope import digest
from lilith.memory.store import Memory
from lilith.run import memory
from lilith.run.lifecycle import Run
from lilith.run.question import PathLike
from lilith.settings import Settings
from lilith.settings.options import room_for

CONCURRENCY = 4
MAX_CONCURRENCY = 256
TOOL_CALLS = 150
TASK_SECONDS = 1800.0
PLANNED_LEVELS = (2, 3)

# A journal's header has these in another form than a trial does.
_REWRITTEN = ("mode", "memory", "builtin_tools", "mcp_config", "docs", "web_cache")
_SQLITE = b"SQLite format 3\0"

# Called once, in a thread, as it may read or download for a long time.
QuestionSource = Callable[[Settings], QuestionSet]


@dataclass(frozen=True, kw_only=True)
class Pace:
    """How many runs go at a time, where, and at what cost at most."""

    concurrency: int = CONCURRENCY
    cluster: str | None = None
    max_cost: float | None = None  # of all the runs; the cap of one is among its options
    dry_run: bool = False  # forecast the cost, and run nothing

    def __post_init__(self) -> None:
        if not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise UsageError(f"--concurrency must be between 1 and {MAX_CONCURRENCY}.")
        if self.max_cost is not None and not self.max_cost > 0:
            raise UsageError("--max-cost must be more than 0. Leave it out for no cap.")

    @property
    def is_remote(self) -> bool:
        """Return whether the runs go to a cluster that Lilith does not start itself."""
        return bool(self.cluster) and str(self.cluster).lower() != "local"


@dataclass(frozen=True, kw_only=True)
class Batch(Pace):
    """Which questions to run, and where to record them."""

    source: QuestionSource
    level: int | None = None
    limit: int | None = None
    task_ids: Sequence[str] = ()
    epochs: int | None = None  # None leaves each task those that it has, and gives a new one 1
    out: PathLike | None = None
    force: bool = False
    leak_filter: bool = True
    memory: Path | None = None
    auto: bool = False  # choose each question's mode by its level

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epochs is not None and self.epochs not in range(1, MAX_EPOCHS + 1):
            raise UsageError(f"--epochs must be a whole number between 1 and {MAX_EPOCHS}.")


def with_batch_options(batch: Batch, run: Run) -> Run:
    """Return the run with the options that every question of a batch has."""
    refuse_unfit(run)
    if batch.memory:
        _check_memory_file(batch.memory)
    options = run.settings.options
    settings = run.settings.with_options(
        short_answer=True,
        withhold_leaks=batch.leak_filter,
        memory=batch.memory is not None,
        web_cache=options.web_cache and expanded(options.web_cache).absolute(),
        max_time=options.max_time or TASK_SECONDS,
    )
    return replace(run, settings=settings, lent_memory=batch.memory)


def refuse_unfit(run: Run) -> None:
    """Raise a UsageError for options that need a person, or that link the questions."""
    options = run.settings.options
    if options.review_plan or options.confirm or any(tool.confirm for tool in run.agent.tools):
        raise UsageError(
            "A batch runs unattended, so nobody could approve a plan or a call. "
            "Leave out --review-plan, --confirm and tools with confirm=True."
        )
    if options.remember:
        raise UsageError(
            "A batch keeps nothing in your memory. Leave out --remember, and run "
            "`lilith gaia learn` on the batch afterwards."
        )
    if run.agent.thread or run.agent.files is not None:
        raise UsageError(
            "Each question of a batch stands alone, so its agent can have no thread and no files. "
            "Name attachments in the file_name column, or lend a folder to all with docs."
        )


def with_budgets(settings: Settings, earlier: Mapping[str, Any]) -> Settings:
    """Fill in the budgets that the user has not set.

    They come from `earlier`, the options that the folder ran with, or are those of a new batch.
    """
    options = settings.options
    given = options.model_fields_set
    calls = earlier.get("max_tool_calls", TOOL_CALLS)
    if "max_tool_calls" in given:
        calls = options.max_tool_calls
    step_turns = max(options.execution_turns, calls // 5)  # for each step of a plan
    room = {"max_tool_calls": calls, "execution_turns": step_turns, **room_for(calls)}
    if earlier.get("max_tool_calls") == calls:
        room = {name: earlier.get(name, value) for name, value in room.items()}
    return settings.with_options(**{name: room[name] for name in room.keys() - given})


def mode_for(level: int | None) -> str:
    """Return the mode that `--mode auto` chooses for a level."""
    return "plan" if level in PLANNED_LEVELS else "react"


def recorded_options(batch: Batch, run: Run) -> dict[str, Any]:
    """Return all that shapes an answer of a batch, as a trial records it."""
    return shaping_options(run) | {
        "mode": "auto" if batch.auto else run.settings.options.mode,
        "memory": batch.memory and f"sha256:{_file_digest(batch.memory)}",
    }


def shaping_options(run: Run) -> dict[str, Any]:
    """Return a run's options and the names of its code. A file goes by its name, so it may move."""
    options, agent = run.settings.options, run.agent
    return options.model_dump(mode="json") | {
        "mcp_config": options.mcp_config and options.mcp_config.name,
        "docs": [folder.resolve().name for folder in options.docs],
        "web_cache": options.web_cache and options.web_cache.resolve().name,
        "tools": sorted(tool.spec.name for tool in agent.tools),
        "guards": [name_of(guard) for guard in agent.guards],
        "filters": [name_of(function) for function in agent.filters],
    }


def has_options_of(journalled: dict[str, Any], trial: Trial) -> bool:
    """Return whether the options in a journal's header are the trial's."""
    mode = trial.options["mode"]
    if mode == "auto":
        mode = mode_for(trial.level)
    votes = max(trial.options["votes"], len(trial.options["vote_models"]))
    changed = option_differences(journalled, trial.options | {"votes": votes})
    return journalled.get("mode") == mode and changed.keys() <= set(_REWRITTEN)


def blank_trial(task: Task, options: dict[str, Any]) -> Trial:
    """Return a trial of the task that has no run yet."""
    attached: list[str] = []
    for file in task.attachments:
        attached += [file.name, _file_digest(file)]
    return Trial(
        task_id=task.task_id,
        question=task.question,
        level=task.level,
        gold=task.gold,
        digest=digest([task.question, attached or None]),
        options=options,
    )


def _file_digest(file: Attachment) -> str:
    if isinstance(file, EmbeddedFile):
        return hashlib.sha256(file.data).hexdigest()[:16]
    try:
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()[:16]
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Check the path.") from error


# The memory file that a batch may be lent.


async def learn_from_batch(batch: Path, file: Path, settings: Settings) -> memory.Learnt:
    """Add lessons from a scored batch to a memory file, which can be lent to another batch.

    A task that the provider or the disk failed teaches nothing, and is left out.
    """
    _require_memory_or_nothing(file)
    score = score_batch(batch)
    cases = []
    for task in score.tasks:
        if not task.journal or task.gold is None or task.status == "interrupted":
            continue
        if task.cause not in ("outage", "quota", "account", "storage"):
            cases.append(memory.Case(task.journal, task.task_id, bool(task.correct), task.gold))
    if not cases:
        raise UsageError(
            f"{score.folder} has no finished task with a gold answer, so there is nothing to learn "
            "from. Use a batch of the validation split, or of questions with answers."
        )
    return await memory.learn(settings, file, cases)


def _require_memory_or_nothing(file: Path) -> None:
    """Raise a UsageError if the file has content that is not a SQLite database.

    SQLite takes a file of one byte for an empty database, and would write over it.
    """
    with suppress(OSError), file.open("rb") as old:
        if old.read(len(_SQLITE)) not in (b"", _SQLITE):
            raise UsageError(
                f"{file} exists, and is not a memory. It was left as it is: name another file."
            )


def _check_memory_file(file: Path) -> None:
    """Raise a UsageError unless the file is a memory that can be read."""
    if not file.is_file():
        raise UsageError(f"There is no memory file {file}. `lilith gaia learn DIR` makes one.")
    try:
        Memory(file).get_recent_episodes(1)
    except StorageError as error:
        raise UsageError(str(error)) from error
