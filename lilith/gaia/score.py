"""A batch's score. Every selected task counts: one with no answer is wrong."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from lilith.core.errors import Cause
from lilith.core.records import Status
from lilith.core.usage import Usage
from lilith.gaia.folder import Folder, is_batch
from lilith.gaia.records import Record, Run, differences
from lilith.gaia.scorer import is_correct
from lilith.gaia.statistics import wilson_interval

__all__ = ["Score", "TaskScore", "Totals", "is_batch", "score_batch"]

DAMAGED = "Its record is damaged or missing. Run the batch's command again to mend it."


@dataclass(frozen=True, kw_only=True)
class TaskScore:
    """Tokens, cost and time include the runs that were given up on the way."""

    task_id: str
    question: str = ""
    level: int | None
    gold: str | None = None
    status: Status | Literal["pending", "damaged"]
    cause: Cause | None = None
    error: str | None = None
    raw_answer: str = ""
    answer: str = ""
    correct: bool | None  # None with no gold answer
    flagged: bool = False  # a leaked copy of the benchmark was withheld
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = 0.0  # None where a price is unknown
    seconds: float = 0.0
    run_id: str | None = None
    journal: Path | None = None

    def to_dict(self) -> dict[str, Any]:
        """A flat row."""
        row = {name: value for name, value in vars(self).items() if name != "usage"}
        return row | _tokens(self.usage) | {"journal": self.journal and str(self.journal)}


@dataclass(frozen=True, kw_only=True)
class Totals:
    total: int
    answered: int
    scored: int  # the tasks that have a gold answer
    correct: int | None  # None, like the next two, where none has
    accuracy: float | None
    interval: tuple[float, float] | None  # Wilson, 95%
    flagged: int
    usage: Usage
    cost_usd: float | None
    seconds: float  # the sum over the tasks

    def to_dict(self) -> dict[str, Any]:
        names = (name for name in Totals.__annotations__ if name != "usage")
        return {name: getattr(self, name) for name in names} | _tokens(self.usage)


@dataclass(frozen=True, kw_only=True)
class Score(Totals):
    folder: Path
    split: str | None  # None for questions that are not GAIA's
    source_total: int  # the tasks in the split or file, selected or not
    wall_seconds: float  # during which any task was running
    options: dict[str, Any]  # those of the first task; `warnings` says if others differ
    memory_used: bool
    warnings: tuple[str, ...]  # what a reader of the figure must know
    by_level: dict[int, Totals]
    tasks: tuple[TaskScore, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        plain = ("split", "source_total", "wall_seconds", "options", "memory_used", "warnings")
        return {
            **super().to_dict(),
            "folder": str(self.folder),
            **{name: getattr(self, name) for name in plain},
            "by_level": {str(level): totals.to_dict() for level, totals in self.by_level.items()},
            "tasks": [task.to_dict() for task in self.tasks],
        }


def score_batch(path: str | os.PathLike[str]) -> Score:
    """The batch as it stands, also while it is running."""
    folder = Folder(path)
    manifest = folder.manifest()
    found = {task_id: folder.record(task_id) for task_id in manifest.selected}
    records = [record.standing for record in found.values() if record]
    has_gold = any(record.gold is not None for record in records)
    tasks = tuple(
        _score_task(folder, record.standing)
        if record
        else _damaged(task_id, manifest.levels.get(task_id), has_gold)
        for task_id, record in found.items()
    )
    levels = sorted({task.level for task in tasks if task.level is not None})
    return Score(
        **vars(add_up(tasks)),
        folder=folder.path,
        split=manifest.split,
        source_total=len(manifest.levels),
        wall_seconds=_wall_seconds(run for record in records for run in record.runs),
        options=records[0].options if records else {},
        memory_used=any(record.options.get("memory") for record in records),
        warnings=tuple(_warnings(folder, tasks, records)),
        by_level={n: add_up([task for task in tasks if task.level == n]) for n in levels},
        tasks=tasks,
    )


def add_up(tasks: Sequence[TaskScore]) -> Totals:
    verdicts = [task.correct for task in tasks if task.correct is not None]
    return Totals(
        total=len(tasks),
        answered=sum(bool(task.answer) for task in tasks),
        scored=len(verdicts),
        correct=sum(verdicts) if verdicts else None,
        accuracy=sum(verdicts) / len(verdicts) if verdicts else None,
        interval=wilson_interval(sum(verdicts), len(verdicts)) if verdicts else None,
        flagged=sum(task.flagged for task in tasks),
        usage=sum((task.usage for task in tasks), Usage()),
        cost_usd=_cost([task.cost_usd for task in tasks]),
        seconds=sum(task.seconds for task in tasks),
    )


def verdict(record: Record) -> bool | None:
    if record.gold is None:
        return None
    return record.answered and is_correct(record.runs[-1].answer, record.gold)


def _score_task(folder: Folder, record: Record) -> TaskScore:
    runs = record.runs
    last = runs[-1] if runs else Run(run_id="")
    return TaskScore(
        task_id=record.task_id,
        question=record.question,
        level=record.level,
        gold=record.gold,
        status=last.status if runs else "pending",
        cause=last.cause,
        error=last.error,
        raw_answer=last.raw_answer,
        answer=last.answer if record.answered else "",
        correct=verdict(record),
        flagged=any(run.flagged for run in runs),
        usage=sum((run.usage for run in runs), Usage()),
        cost_usd=_cost([run.cost_usd for run in runs]),
        seconds=sum(run.seconds for run in runs),
        run_id=last.run_id or None,
        journal=folder.journal(record) if runs and folder.journal(record).exists() else None,
    )


def _damaged(task_id: str, level: int | None, has_gold: bool) -> TaskScore:
    correct = False if has_gold else None
    return TaskScore(task_id=task_id, level=level, status="damaged", error=DAMAGED, correct=correct)


def _warnings(folder: Folder, tasks: Sequence[TaskScore], records: list[Record]) -> Iterable[str]:
    for task in tasks:
        if task.status == "damaged":
            yield f"Task {task.task_id} ({folder.record_file(task.task_id)}): {DAMAGED}"
    if unfinished := sum(task.status in ("pending", "interrupted") for task in tasks):
        yield f"The batch is not finished: {unfinished} of {len(tasks)} tasks have yet to end."
    if mixed := {name for r in records for name in differences(records[0].options, r.options)}:
        yield f"The tasks were not all run with the same options: {', '.join(sorted(mixed))}."
    if lent := {record.options.get("memory") for record in records} - {None}:
        yield f"Memory was used: lessons were lent from {', '.join(sorted(map(str, lent)))}."
    if flagged := sum(task.flagged for task in tasks):
        yield f"A leaked copy of the benchmark was withheld in {flagged} of {len(tasks)} tasks."
    if 0 < (no_gold := sum(task.correct is None for task in tasks)) < len(tasks):
        yield f"The score leaves out {no_gold} of {len(tasks)} tasks, for lack of a gold answer."


def _wall_seconds(runs: Iterable[Run]) -> float:
    """The union of the runs' spans, a resumed run taken as if it had gone in one piece."""
    total = reached = 0.0
    for start, end in sorted((run.ended - run.seconds, run.ended) for run in runs):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total


def _cost(costs: list[float | None]) -> float | None:
    return None if None in costs else sum((cost for cost in costs if cost), 0.0)


def _tokens(usage: Usage) -> dict[str, Any]:
    return asdict(usage) | {"cache_share": usage.cache_share}
