"""A batch's score: its totals, how far they can be trusted, and its rows as CSV.

Every selected task counts: one with no answer is wrong.
"""

import csv
import io
import json
import math
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from lilith.batches import scorers
from lilith.batches.folder import BatchFolder, RunSummary, Trial, TrialKey, option_differences
from lilith.batches.misses import MISSES, Miss, why_missed
from lilith.batches.questions import brief_list, column_value, with_columns
from lilith.batches.scorers import Grading, ModelJudge, RowScorer, Scorer
from lilith.core.errors import Cause, UsageError
from lilith.core.model import Model
from lilith.core.records import Status
from lilith.core.usage import Usage
from lilith.report.output_file import Destination
from lilith.settings import Settings

# Statistics. The unit is the question, not the trial.

_Z_95 = 1.959963984540054
_PRIOR_QUESTIONS = 4  # assumed questions whose epochs agree; they widen a small sample's interval
_STEPS = 60  # a difference is counted in sixtieths, which is exact for up to six epochs

EMPTY = "(empty)"
MAX_GROUPS = 20
MAX_NAME_CHARS = 100

DAMAGED = "Its record is damaged or missing. Run the batch's command again to mend it."

MAX_CELL_CHARS = 32_000  # Excel spills a longer cell into the rows below

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-\d+(?:\.\d+)?")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def interval(verdicts: Sequence[Sequence[bool]]) -> tuple[float, float]:
    """Return the 95% interval of the mean score, from each question's verdicts.

    It is Wilson's interval for the number of independent trials that the epochs are worth: one a
    question if its epochs always agree, and more as the questions' own scores lie closer together.
    """
    scores = [fmean(of_question) for of_question in verdicts]
    mean = fmean(scores)
    questions = len(scores)
    if mean in (0, 1):
        return _wilson(mean, questions)
    spread = sum((score - mean) ** 2 for score in scores) / (mean * (1 - mean))
    worth = questions * (questions + _PRIOR_QUESTIONS) / (spread + _PRIOR_QUESTIONS)
    return _wilson(mean, min(worth, sum(map(len, verdicts))))


def _wilson(share: float, trials: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a share of successes."""
    centre = share * trials + _Z_95**2 / 2
    reach = _Z_95 * math.sqrt(trials * share * (1 - share) + _Z_95**2 / 4)
    scale = trials + _Z_95**2
    low = (centre - reach) / scale if share > 0 else 0.0
    high = (centre + reach) / scale if share < 1 else 1.0
    return low, high


def paired_p_value(differences: Sequence[float]) -> float:
    """Return the two-sided chance of so large a sum, if each difference had a random sign.

    With one epoch every difference is -1, 0 or 1, and this is McNemar's exact test.
    """
    import numpy

    rounded = [round(difference * _STEPS) for difference in differences]
    steps = list(filter(None, rounded))
    if not steps:
        return 1.0
    unit = math.gcd(*steps)
    gains = sum(step for step in steps if step > 0) // unit
    losses = -sum(step for step in steps if step < 0) // unit
    chances = numpy.zeros(min(gains, losses) + 1)  # that the gains add up to 0, 1, 2, ...
    chances[0] = 1.0
    for step in steps:
        size = abs(step) // unit
        chances[size:] += chances[:-size].copy()
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


# A trial's line in a score, and the sums over such lines.


@dataclass(frozen=True, kw_only=True)
class TrialScore:
    """One trial's answer, verdict and cost.

    Tokens, cost and time include the runs that were given up on the way.
    """

    task_id: str
    epoch: int
    question: str = ""
    level: int | None
    gold: str | None = None
    status: Status | Literal["pending", "damaged"]
    cause: Cause | None = None
    error: str | None = None
    raw_answer: str = ""
    answer: str = ""
    correct: bool | None  # None with no gold answer, or no verdict
    scorer: str
    miss: Miss | None = None
    flagged: bool = False  # a leaked copy of the benchmark was withheld
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = 0.0  # None where a price is unknown
    seconds: float = 0.0
    run_id: str | None = None
    journal: Path | None = None
    columns: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return a flat row, with the question file's other columns last."""
        row = dict(vars(self))
        del row["usage"], row["columns"]
        row |= _tokens(self.usage) | {"journal": self.journal and str(self.journal)}
        return with_columns(row, self.columns)


@dataclass(frozen=True, kw_only=True)
class Totals:
    """The counts, accuracy and cost of a group of trials."""

    questions: int
    total: int  # of trials, like the next three: a question has one in each epoch
    answered: int
    scored: int  # those that have a verdict
    correct: int | None  # None, like the next three, where none has
    accuracy: float | None  # the mean of the questions' own scores
    interval: tuple[float, float] | None  # 95%
    pass_at_k: float | None  # the share of questions that were right at least once
    flagged: int
    usage: Usage
    cost_usd: float | None
    seconds: float  # the sum over the trials

    def to_dict(self) -> dict[str, Any]:
        """Return the totals as a flat row."""
        row = {name: getattr(self, name) for name in Totals.__annotations__}
        del row["usage"]
        return row | _tokens(self.usage)


def add_up(trials: Sequence[TrialScore]) -> Totals:
    """Return the totals of the trials."""
    verdicts = list(verdicts_by_task(trials).values())
    return Totals(
        questions=len({trial.task_id for trial in trials}),
        total=len(trials),
        answered=sum(bool(trial.answer) for trial in trials),
        scored=sum(map(len, verdicts)),
        correct=sum(map(sum, verdicts)) if verdicts else None,
        accuracy=fmean(map(fmean, verdicts)) if verdicts else None,
        interval=interval(verdicts) if verdicts else None,
        pass_at_k=fmean(map(any, verdicts)) if verdicts else None,
        flagged=sum(trial.flagged for trial in trials),
        usage=sum((trial.usage for trial in trials), Usage()),
        cost_usd=_total_cost([trial.cost_usd for trial in trials]),
        seconds=sum(trial.seconds for trial in trials),
    )


def verdicts_by_task(trials: Iterable[TrialScore]) -> dict[str, list[bool]]:
    """Return the verdicts of each task's epochs, leaving out tasks that have none."""
    verdicts = defaultdict(list)
    for trial in trials:
        if trial.correct is not None:
            verdicts[trial.task_id].append(trial.correct)
    return dict(verdicts)


def _total_cost(costs: Sequence[float | None]) -> float | None:
    """Return the sum of the costs, or None if any is unknown."""
    if None in costs:
        return None
    return sum(filter(None, costs), 0.0)


def _tokens(usage: Usage) -> dict[str, Any]:
    return asdict(usage) | {"cache_share": usage.cache_share}


# The score by the values of a column.


def _require_columns(trials: Sequence[Trial], names: Sequence[str]) -> None:
    """Raise a UsageError if no trial has a value in one of the named columns."""
    for name in names:
        if any(column_value(_columns(trial), name) is not None for trial in trials):
            continue
        known = brief_list(_names_in(map(_columns, trials)))
        raise UsageError(f"No task has a value in {name!r}. The columns are: {known}.")


def _names_in(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the names of the rows' columns, in the order in which they first occur."""
    names: dict[str, Any] = {}
    for row in rows:
        names.update(row)
    return list(names)


def _break_down(tasks: Sequence[TrialScore], column: str) -> dict[str, Totals]:
    """Return the totals for each value of a column.

    Values that differ only in letter case are one group, under the first spelling.
    """
    groups = defaultdict(list)
    for task in tasks:
        groups[unicodedata.normalize("NFKC", _value(task, column)).casefold()].append(task)
    return {_value(group[0], column): add_up(group) for _, group in sorted(groups.items())}


def _grouping_columns(tasks: Sequence[TrialScore]) -> list[str]:
    """Return the columns that sort the tasks into a few groups with short names."""
    columns = []
    for name in _names_in(task.columns for task in tasks):
        values = {str(task.columns.get(name)) for task in tasks}
        if 1 < len(values) <= MAX_GROUPS and max(map(len, values)) <= MAX_NAME_CHARS:
            columns.append(name)
    return columns


def _columns(trial: Trial | TrialScore) -> dict[str, Any]:
    return {"level": trial.level, "epoch": trial.epoch, **trial.columns}


def _value(task: TrialScore, column: str) -> str:
    """Return a task's value in a column, as the name of its group."""
    value = column_value(_columns(task), column)
    if value is None or value == "":
        return EMPTY
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


# The score of a whole batch.


@dataclass(frozen=True, kw_only=True)
class Score(Totals):
    """The totals of a whole batch, with its breakdowns, warnings and trials."""

    folder: Path
    split: str | None  # of a benchmark; None for the user's own questions
    source_total: int  # the tasks in the split or file, selected or not
    epochs: int  # the most that any task has
    scorer: str
    judge: str | None  # the model, if the score is model-judged
    judge_cost_usd: float | None  # not part of `cost_usd`
    wall_seconds: float  # during which any task was running
    options: dict[str, Any]  # those of the first task; `warnings` says if others differ
    memory_used: bool
    leak_filter: bool
    warnings: tuple[str, ...]  # what a reader of the figure must know
    misses: dict[Miss, int]  # the commonest first
    by_level: dict[int, Totals]
    by_column: dict[str, dict[str, Totals]]
    tasks: tuple[TrialScore, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the score as `--json` prints it."""
        return {
            **super().to_dict(),
            **{name: getattr(self, name) for name in Score.__annotations__},
            "folder": str(self.folder),
            "miss_labels": {miss: MISSES[miss] for miss in self.misses},
            "by_level": _as_dicts(self.by_level),
            "by_column": {name: _as_dicts(groups) for name, groups in self.by_column.items()},
            "tasks": [task.to_dict() for task in self.tasks],
        }


def choose_scorer(given: str | RowScorer | Model, settings: Callable[[], Settings]) -> Scorer:
    """Return the scorer for `exact`, `judge`, FILE.py:FUNCTION, a function or a model.

    `settings` is called only for a judge, so the other scorers need none.
    """
    if given == "exact":
        return scorers.exact
    if given == "judge":
        return ModelJudge(settings())
    if isinstance(given, Model):
        return ModelJudge(settings(), given)
    if callable(given):
        return scorers.from_function(given, scorers.name_of(given))
    return scorers.from_file(str(given))


def score_batch(
    path: str | os.PathLike[str], scorer: Scorer = scorers.exact, by: Sequence[str] = ()
) -> Score:
    """Score a batch as it stands, also while it is running.

    `by` names the columns to break the score down by.
    """
    folder = BatchFolder(path)
    manifest = folder.manifest()
    found = {key: folder.trial(key) for key in manifest.keys}
    trials = [trial.standing for trial in found.values() if trial]
    _require_columns(trials, by)  # before a judge is paid
    grading = scorer(folder, trials)
    tasks = []
    for key, trial in found.items():
        if trial:
            tasks.append(_score_trial(folder, trial.standing, grading))
        else:
            tasks.append(_damaged(key, manifest.levels.get(key.task_id), grading))
    return Score(
        **vars(add_up(tasks)),
        folder=folder.path,
        split=manifest.split,
        source_total=len(manifest.levels),
        epochs=max(manifest.epochs.values(), default=1),
        scorer=grading.scorer,
        judge=grading.judge,
        judge_cost_usd=grading.cost_usd,
        wall_seconds=_wall_seconds(trials),
        options=trials[0].options if trials else {},
        memory_used=any(trial.options.get("memory") for trial in trials),
        leak_filter=_was_filtered(trials),
        warnings=(*_run_warnings(folder, tasks, trials), *_score_warnings(tasks, grading)),
        misses=dict(Counter(task.miss for task in tasks if task.miss).most_common()),
        by_level=_by_level(tasks),
        by_column={name: _break_down(tasks, name) for name in by or _grouping_columns(tasks)},
        tasks=tuple(tasks),
    )


def _by_level(tasks: Sequence[TrialScore]) -> dict[int, Totals]:
    groups = defaultdict(list)
    for task in tasks:
        if task.level is not None:
            groups[task.level].append(task)
    return {level: add_up(groups[level]) for level in sorted(groups)}


def _score_trial(folder: BatchFolder, trial: Trial, grading: Grading) -> TrialScore:
    runs = trial.runs
    correct = grading.verdicts[trial.key]
    last = runs[-1] if runs else RunSummary(run_id="")
    journal = None
    if runs and folder.journal(trial).exists():
        journal = folder.journal(trial)
    return TrialScore(
        task_id=trial.task_id,
        epoch=trial.epoch,
        question=trial.question,
        level=trial.level,
        gold=trial.gold,
        status=last.status if runs else "pending",
        cause=last.cause,
        error=last.error,
        raw_answer=last.raw_answer,
        answer=trial.answer,
        correct=correct,
        scorer=_scorer_label(grading),
        miss=why_missed(trial, journal) if correct is False else None,
        flagged=any(run.flagged for run in runs),
        usage=sum((run.usage for run in runs), Usage()),
        cost_usd=_total_cost([run.cost_usd for run in runs]),
        seconds=sum(run.seconds for run in runs),
        run_id=last.run_id or None,
        journal=journal,
        columns=trial.columns,
    )


def _damaged(key: TrialKey, level: int | None, grading: Grading) -> TrialScore:
    """Return the line of a trial that cannot be read. It is wrong if others have verdicts."""
    has_score = any(verdict is not None for verdict in grading.verdicts.values())
    return TrialScore(
        task_id=key.task_id,
        epoch=key.epoch,
        level=level,
        status="damaged",
        error=DAMAGED,
        correct=False if has_score else None,
        scorer=_scorer_label(grading),
        miss="no_answer" if has_score else None,
    )


def _scorer_label(grading: Grading) -> str:
    return f"model-judged by {grading.judge}" if grading.judge else grading.scorer


def _as_dicts(groups: dict[Any, Totals]) -> dict[str, dict[str, Any]]:
    return {str(name): totals.to_dict() for name, totals in groups.items()}


def _was_filtered(trials: Sequence[Trial]) -> bool:
    return all(trial.options.get("withhold_leaks") for trial in trials)


def _run_warnings(
    folder: BatchFolder, tasks: Sequence[TrialScore], trials: Sequence[Trial]
) -> Iterable[str]:
    """Yield a warning for each thing about the runs that a reader of the score must know."""
    for task in tasks:
        if task.status == "damaged":
            key = TrialKey(task.task_id, task.epoch)
            yield f"Task {key} ({folder.trial_file(key)}): {DAMAGED}"
    unfinished = sum(task.status in ("pending", "interrupted") for task in tasks)
    if unfinished:
        yield f"The batch is not finished: {unfinished} of {len(tasks)} runs have yet to end."
    mixed: set[str] = set()
    for trial in trials:
        mixed.update(option_differences(trials[0].options, trial.options))
    if mixed:
        yield f"The tasks were not all run with the same options: {', '.join(sorted(mixed))}."
    lent = {trial.options.get("memory") for trial in trials} - {None}
    if lent:
        yield f"Memory was used: lessons were lent from {', '.join(sorted(map(str, lent)))}."
    if not _was_filtered(trials):
        yield "The leak filter was off, so the model may have read copies of the questions."
    flagged = sum(task.flagged for task in tasks)
    if flagged:
        yield f"A leaked copy of the benchmark was withheld in {flagged} of {len(tasks)} runs."


def _score_warnings(tasks: Sequence[TrialScore], grading: Grading) -> Iterable[str]:
    """Yield the scorer's warnings, and those about uneven epochs and unscored answers."""
    yield from grading.warnings
    epochs = set(Counter(task.task_id for task in tasks).values())
    if len(epochs) > 1:
        yield f"The tasks have {min(epochs)} to {max(epochs)} epochs, and each weighs the same."
    unscored = sum(task.correct is None for task in tasks)
    if 0 < unscored < len(tasks):
        lack = "a gold answer" if grading.scorer == "exact" else "a verdict"
        yield f"The score leaves out {unscored} of {len(tasks)} answers, for lack of {lack}."


def _wall_seconds(trials: Sequence[Trial]) -> float:
    """Return for how long any run was going. A resumed run is taken to have gone in one piece."""
    spans = []
    for trial in trials:
        for run in trial.runs:
            spans.append((run.ended - run.seconds, run.ended))
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total


# Export as CSV.


def claim_export(file: Path) -> Destination:
    """Return where the rows may go, or raise a UsageError if that would lose a file."""
    return Destination.claim(file, "table of scores")


def write_csv(rows: Sequence[Mapping[str, Any]], destination: Destination) -> Path:
    """Write the rows, and return where they went."""
    names = _names_in(rows)
    lines = [[row.get(name) for name in names] for row in rows]
    return write_csv_lines([names, *lines], destination)


def write_csv_lines(lines: Iterable[Sequence[Any]], destination: Destination) -> Path:
    """Write lines of values so that a spreadsheet runs none, and return where they went."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    for line in lines:
        writer.writerow(map(_csv_cell, line))
    # Without the byte-order mark, Excel does not read the file as UTF-8.
    data = text.getvalue().encode("utf-8-sig", errors="replace")
    return destination.write(data)


def _csv_cell(value: Any) -> str:
    """Return a value as a cell's text.

    A spreadsheet would run text that starts like a formula, so that gets an apostrophe first.
    """
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    text = _CONTROL.sub("", "" if value is None else str(value))
    if len(text) > MAX_CELL_CHARS:
        text = f"{text[:MAX_CELL_CHARS]}…"
    is_number = isinstance(value, int | float) or _NUMBER.fullmatch(text)
    return f"'{text}" if _FORMULA.match(text) and not is_number else text
