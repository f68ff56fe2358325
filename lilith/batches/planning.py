"""Planning a batch: which trials it keeps and which it runs, and what that is likely to cost.

Answers to different questions, or under different options, never mix in a folder unnoticed.
"""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, takewhile
from statistics import fmean
from typing import Any

from lilith.batches.batch import Batch, has_options_of
from lilith.batches.folder import (
    BatchFolder,
    Manifest,
    RunSummary,
    Trial,
    TrialKey,
    is_batch,
    option_differences,
    writing,
)
from lilith.batches.questions import QuestionSet, Task, brief_list
from lilith.core.errors import UsageError
from lilith.core.journal import NAME, read_header
from lilith.core.records import Header
from lilith.core.scope import digest
from lilith.core.usage import Usage
from lilith.providers import prices
from lilith.settings import Settings

_REMEDY = "Choose another folder with --out, or redo the selection with --force."

# Until the batch has runs of its own to go by, a question is taken to be like this.
USUAL_CALLS = 15
FIRST_TOKENS = 3500
RESULT_TOKENS = 2000
REPLY_TOKENS = 400
CONTEXT_TOKENS = 160_000  # where compaction holds the prompt
ENOUGH_RUNS = 3


StoredTrials = dict[TrialKey, Trial | None]  # None for one that is damaged or missing


def read_stored(folder: BatchFolder, source: Sequence[Task]) -> StoredTrials:
    """Read every trial that the folder holds.

    Trials are written before the manifest, so the folder may hold some that it does not list.
    Raises a UsageError if the folder is no batch, and has a file that a batch would replace.
    """
    keys = folder.manifest().keys if is_batch(folder.path) else []
    for task in source:
        epochs = (TrialKey(task.task_id, epoch) for epoch in count(1))
        keys += takewhile(lambda key: os.path.exists(folder.trial_file(key)), epochs)
    stored = {key: folder.trial(key) for key in dict.fromkeys(keys)}
    for key, trial in stored.items():
        if not (trial or is_batch(folder.path) or folder.runs(key).exists()):
            raise UsageError(
                f"{folder.path} is not a batch, and a batch would replace "
                f"{folder.trial_file(key)}. Choose another folder with --out."
            )
    return stored


def earlier_options(
    folder: BatchFolder, stored: StoredTrials, chosen: Sequence[Task]
) -> dict[str, Any]:
    """Return the options with which the selection, or else the rest of the batch, has run."""
    ids = {task.task_id for task in chosen}
    selected = {key: trial for key, trial in stored.items() if key.task_id in ids}
    for trials in (selected, stored):
        if options := _own_options(folder, trials):
            return options
        for key, trial in trials.items():
            if not trial and (headers := _headers(folder, key)):
                return headers[-1].options
    return {}


def _own_options(folder: BatchFolder, stored: StoredTrials) -> dict[str, Any]:
    """Return the options that the trials had before --force gave some of them others.

    They are those of the paid trial that began first, or {} if none was paid for.
    Where every paid trial was redone, only the unpaid ones still have them.
    """
    trials = [trial for trial in stored.values() if trial]
    paid = [trial for trial in trials if trial.standing.paid]
    if not paid:
        return {}
    if not all(_was_redone(folder, trial) for trial in paid):
        trials = paid
    if all(trial.options == trials[0].options for trial in trials):
        return trials[0].options
    return min(trials, key=lambda trial: _start_time(folder, trial)).options


def _was_redone(folder: BatchFolder, trial: Trial) -> bool:
    """Return whether the trial took the place of one that had run."""
    on_disk = {journal.parent.name for journal in folder.runs(trial.key).glob(f"*/{NAME}")}
    return bool(trial.replaces or on_disk - {run.run_id for run in trial.runs})


def _start_time(folder: BatchFolder, trial: Trial) -> float:
    """Return when the trial's first run began. With no run, a redo is last and any other first."""
    if not trial.runs:
        return math.inf if trial.replaces else 0.0
    first = trial.runs[0]
    times = {header.run_id: header.time for header in _headers(folder, trial.key)}
    return times.get(first.run_id, first.ended)


@dataclass(frozen=True)
class BatchPlan:
    """The trials that the folder will hold for one command. Nothing is written until `save`."""

    folder: BatchFolder
    stored: StoredTrials
    manifest: Manifest
    trials: dict[TrialKey, Trial]  # all that the batch has, which the runner keeps up to date
    chosen: list[TrialKey]  # those of the selection, an epoch at a time
    kept: set[TrialKey]  # those of the selection that keep an answer from other options

    @property
    def due(self) -> list[TrialKey]:
        """Return the selected trials that the command has yet to get an answer for."""
        unanswered = (key for key in self.chosen if not self.trials[key].answered)
        return [key for key in unanswered if key not in self.kept]

    @property
    def selected(self) -> list[Trial]:
        """Return the selected trials, each kept one as the trial whose answer stands."""
        trials = (self.trials[key] for key in self.chosen)
        return [trial.standing if trial.key in self.kept else trial for trial in trials]

    def save(self) -> None:
        """Write the trials and the manifest. The caller must hold the folder's lock."""
        for key, trial in self.trials.items():
            if key in self.stored and not self.stored[key]:
                file = self.folder.trial_file(key)
                with writing(file), suppress(FileNotFoundError):
                    file.replace(file.with_suffix(".damaged"))
            if trial != self.stored.get(key):
                self.folder.save(trial)
        self.folder.save(self.manifest)
        selected = set(self.manifest.selected)
        for key in self.stored.keys() - set(self.manifest.keys):
            if key.task_id in selected:  # an epoch that was called off
                file = self.folder.trial_file(key)
                with writing(file):
                    file.unlink(missing_ok=True)


def plan_batch(
    folder: BatchFolder,
    batch: Batch,
    stored: StoredTrials,
    questions: QuestionSet,
    blanks: Sequence[Trial],
    say: Callable[[str], None],
) -> BatchPlan:
    """Decide which stored trials are kept, rebuilt or run again.

    `blanks` has a trial with no run for each selected task.
    """
    source = questions.tasks
    tasks = {task.task_id: task for task in source}
    selection = {trial.task_id: trial for trial in blanks}
    epochs = _epoch_counts(batch, stored, source, selection)
    kept: set[TrialKey] = set()
    if not batch.force:
        _refuse_other_questions(folder, stored, selection, tasks)
        kept = _answers_to_keep(folder, stored, selection)
    if kept:
        names = brief_list([str(key) for key in stored if key in kept])
        say(f"Kept as --force left them, with other options: {names}.")
    command = digest([blanks[0].options, [[t.task_id, t.digest] for t in blanks]])
    manifest = Manifest(
        split=questions.split,
        levels={task.task_id: task.level for task in source},
        selected=tuple(epochs),
        epochs={task_id: number for task_id, number in epochs.items() if number > 1},
        forcing=command if batch.force else None,
    )
    # A forced command that was cut off goes on, and does not begin again.
    redo = batch.force
    if redo and is_batch(folder.path):
        redo = folder.manifest().forcing != command
    trials = {}
    for key in manifest.keys:
        old = stored.get(key)
        blank = selection.get(key.task_id)
        new = replace(blank, epoch=key.epoch) if blank and key not in kept else None
        if key in stored and not old:
            say(f"The record {folder.trial_file(key)} is damaged or missing.")
            old = new and _rebuilt(folder, new, say)
        if trial := _trial_to_keep(old, new, redo):
            trials[key] = _relabelled(trial, tasks[key.task_id])
    chosen = sorted((key for key in trials if key.task_id in selection), key=lambda key: key.epoch)
    return BatchPlan(folder, stored, manifest, trials, chosen, kept)


def _epoch_counts(
    batch: Batch, stored: StoredTrials, source: Sequence[Task], selection: dict[str, Trial]
) -> dict[str, int]:
    """Return how many epochs each task has. Only --force takes away one that was paid for."""
    epochs = dict.fromkeys(selection, batch.epochs or 1)
    for key, trial in stored.items():
        is_asked_anew = batch.epochs and key.task_id in selection
        is_paid = not trial or trial.standing.paid
        is_protected = is_paid and not batch.force
        if is_protected or not is_asked_anew:
            epochs[key.task_id] = max(key.epoch, epochs.get(key.task_id, 1))
    return {task.task_id: epochs[task.task_id] for task in source if task.task_id in epochs}


def _rebuilt(folder: BatchFolder, blank: Trial, say: Callable[[str], None]) -> Trial:
    """Rebuild a damaged trial from the last journal with the same question and options."""
    fitting = [
        header.run_id
        for header in _headers(folder, blank.key)
        if header.question == blank.question and has_options_of(header.options, blank)
    ]
    if not fitting:
        say(f"Task {blank.key} has no journal that fits, and starts anew.")
        return blank
    say(f"The record of task {blank.key} was made again from its journal.")
    return folder.caught_up(replace(blank, runs=(RunSummary(run_id=fitting[-1]),)))


def _headers(folder: BatchFolder, key: TrialKey) -> list[Header]:
    """Return the headers of the trial's readable journals, the oldest first."""
    headers = []
    for journal in folder.runs(key).glob(f"*/{NAME}"):
        with suppress(UsageError, OSError):
            headers.append(replace(read_header(journal), run_id=journal.parent.name))
    return sorted(headers, key=lambda header: header.time)


def _trial_to_keep(old: Trial | None, new: Trial | None, redo: bool) -> Trial | None:
    """Return the stored trial, or the new one if forced or if the question or options differ.

    An old answer stands until the new trial has one.
    """
    if not (old and new):
        return old or new
    if redo or old.digest != new.digest or option_differences(old.options, new.options):
        return replace(new, replaces=old.standing if old.standing.answered else None)
    return old


def _relabelled(trial: Trial, task: Task) -> Trial:
    """Return the trial with the task's present gold answer, level and other columns.

    A correction to those needs no new run, as the model saw none of them.
    """
    if trial.question != task.question:
        return trial
    replaces = trial.replaces and _relabelled(trial.replaces, task)
    return replace(trial, gold=task.gold, level=task.level, columns=task.columns, replaces=replaces)


def _refuse_other_questions(
    folder: BatchFolder, stored: StoredTrials, selection: dict[str, Trial], tasks: dict[str, Task]
) -> None:
    """Raise a UsageError if the folder holds paid trials of other questions."""
    paid = [trial for trial in stored.values() if trial and trial.standing.paid]
    gone = dict.fromkeys(trial.task_id for trial in paid if trial.task_id not in tasks)
    if gone:
        raise UsageError(
            f"{folder.path} holds tasks that are not among these questions "
            f"({brief_list([*gone])}): a question with no task_id gets a new id when it is "
            "changed. Choose another folder with --out, or drop them from the score and redo the "
            "selection with --force."
        )
    again = [trial for trial in paid if trial.task_id in selection]
    changed = dict.fromkeys(t.task_id for t in again if t.digest != selection[t.task_id].digest)
    if changed:
        raise UsageError(
            f"The question or its attachment has changed since {folder.path} ran it: "
            f"{brief_list([*changed])}. {_REMEDY}"
        )


def _answers_to_keep(
    folder: BatchFolder, stored: StoredTrials, selection: dict[str, Trial]
) -> set[TrialKey]:
    """Return the selected trials that were redone with other options, and have an answer.

    The batch's own options leave those as they are.
    Any other options raise a UsageError if they would replace paid trials, or mix with them.
    A trial that cost nothing, such as one with a misspelt model, may be replaced freely.
    """
    paid = [trial for trial in stored.values() if trial and trial.standing.paid]
    options = next(iter(selection.values())).options
    others = [trial for trial in paid if option_differences(trial.options, options)]
    if others and not option_differences(_own_options(folder, stored), options):
        return {t.key for t in others if t.task_id in selection and t.standing.answered}
    # Options that --force has brought into the batch may go on, with the tasks that have them.
    clash = others
    if len(others) < len(paid):
        clash = [trial for trial in others if trial.task_id in selection]
    if clash:
        changes = option_differences(clash[0].options, options).items()
        said = "; ".join(f"{name} was {old!r}, and is {new!r}" for name, (old, new) in changes)
        raise UsageError(f"{folder.path} was run with other options: {said}. {_REMEDY}")
    return set()


# The forecast of the cost.


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """What a batch is likely to cost. Dollars are None where the model's price is unknown."""

    model: str
    total: int  # the selected trials
    due: int  # those that have no answer yet
    max_tool_calls: int
    spent_usd: float  # by earlier commands
    likely_usd: float | None  # for those that are due
    most_usd: float | None  # if each of them uses all its calls
    measured_runs: int  # on which `likely_usd` rests; 0 where it rests on the usual question
    max_cost: float | None
    max_task_cost: float | None

    def __str__(self) -> str:
        start = f"Runs: {self.total} on {self.model}, {self.total - self.due} finished before."
        if not self.due:
            return start
        room = f"Each may make {self.max_tool_calls} tool calls."
        return f"{start} {room}\n{self._cost()}\n{self._caps()}"

    def _cost(self) -> str:
        if self.likely_usd is None:
            return "The cost is unknown, as the model has no price here."
        basis = f"at {min(USUAL_CALLS, self.max_tool_calls)} calls a question"
        if self.measured_runs:
            basis = f"going by {self.measured_runs} finished runs"
        likely = (
            f"Estimated cost of the {self.due} to do: {_rough_dollars(self.likely_usd)} {basis}"
        )
        if self.most_usd is None or self.most_usd <= self.likely_usd:
            return f"{likely}."
        return f"{likely}, and {_rough_dollars(self.most_usd)} if each uses all it may."

    def _caps(self) -> str:
        caps = []
        if self.max_cost:
            caps.append(
                f"${self.max_cost:g} for the batch ({_rough_dollars(self.spent_usd)} is spent)"
            )
        if self.max_task_cost:
            caps.append(f"${self.max_task_cost:g} for a question")
        if caps:
            return f"Cost cap: {' and '.join(caps)}."
        return "There is no cost cap: --max-cost caps the batch, and --max-task-cost a question."


def forecast(plan: BatchPlan, settings: Settings, max_cost: float | None) -> Forecast:
    """Estimate the cost of the trials that are due, from finished runs if there are enough."""
    chosen = plan.selected
    everything = plan.trials.values()
    options = settings.options
    due = len(plan.due)
    costs = [trial.runs[-1].cost_usd for trial in everything if trial.answered]
    measured = [cost for cost in costs if cost is not None]
    likely = _run_cost(min(USUAL_CALLS, options.max_tool_calls), settings)
    runs_needed = 1 if likely is None else ENOUGH_RUNS
    if len(measured) >= runs_needed:
        likely = fmean(measured)
    else:
        measured = []
    most = _run_cost(options.max_tool_calls, settings)
    return Forecast(
        model=str(options.model),
        total=len(chosen),
        due=due,
        max_tool_calls=options.max_tool_calls,
        spent_usd=sum(trial.known_usd for trial in everything),
        likely_usd=likely and likely * due,
        most_usd=most and most * due,
        measured_runs=len(measured),
        max_cost=max_cost,
        max_task_cost=options.max_cost,
    )


def _run_cost(calls: int, settings: Settings) -> float | None:
    """Estimate the cost of a run with so many tool calls, or return None with no price.

    Each turn makes one call, and reads the turns before it from the provider's cache.
    """
    options = settings.options
    total = 0.0
    cached = 0
    for turn in range(calls + 1):
        prompt = FIRST_TOKENS + turn * (RESULT_TOKENS + REPLY_TOKENS)
        prompt = min(prompt, CONTEXT_TOKENS)
        cached = min(cached, prompt - RESULT_TOKENS - REPLY_TOKENS)
        usage = Usage(input_tokens=prompt, cached_tokens=cached, output_tokens=REPLY_TOKENS)
        cost = prices.cost_of(str(options.model), usage, settings)
        if cost is None:
            return None
        total += cost
        cached = prompt
    attempts = max(options.votes, len(options.vote_models))
    return min(total * attempts, options.max_cost or float("inf"))


def _rough_dollars(usd: float) -> str:
    return f"${usd:,.0f}" if usd >= 20 else f"${usd:.2f}"
