"""Entering tasks in a batch folder, so that answers to different things never mix unnoticed."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path
from statistics import fmean
from typing import Any

from lilith.batches.batch import Batch
from lilith.batches.folder import (
    Folder,
    Key,
    Manifest,
    RunSummary,
    Trial,
    differences,
    is_batch,
    writing,
)
from lilith.batches.questions import Attachment, Embedded, Task, some
from lilith.batches.score import score_batch
from lilith.batches.scorers import name_of
from lilith.core.errors import StorageError, UsageError
from lilith.core.files import expanded
from lilith.core.journal import NAME, read_header
from lilith.core.records import Header
from lilith.core.scope import digest
from lilith.core.usage import Usage
from lilith.memory.store import Memory
from lilith.providers import prices
from lilith.run import memory
from lilith.run.lifecycle import Run
from lilith.settings import Settings
from lilith.settings.options import room_for

# MERGED lessons: Lessons from a scored batch, and lending them to another.

_SQLITE = b"SQLite format 3\0"


async def learn_from(batch: Path, file: Path, settings: Settings) -> memory.Learnt:
    """A task that the provider or the disk failed teaches nothing, and is left out."""
    _require_memory_or_nothing(file)
    score = score_batch(batch)
    cases = [
        memory.Case(task.journal, task.task_id, bool(task.correct), task.gold)
        for task in score.tasks
        if task.journal and task.gold is not None
        if task.status != "interrupted"
        and task.cause not in ("outage", "quota", "account", "storage")
    ]
    if not cases:
        raise UsageError(
            f"{score.folder} has no finished task with a gold answer, so there is nothing to learn "
            "from. Use a batch of the validation split, or of questions with answers."
        )
    return await memory.learn(settings, file, cases)


def _require_memory_or_nothing(file: Path) -> None:
    """SQLite takes a file of one byte for an empty database, and would write over it."""
    with suppress(OSError), file.open("rb") as old:
        if old.read(len(_SQLITE)) not in (b"", _SQLITE):
            raise UsageError(
                f"{file} exists, and is not a memory. It was left as it is: name another file."
            )


def check_lent(file: Path) -> None:
    if not file.is_file():
        raise UsageError(f"There is no memory file {file}. `lilith gaia learn DIR` makes one.")
    try:
        Memory(file).get_recent_episodes(1)
    except StorageError as error:
        raise UsageError(str(error)) from error


# MERGED options: The options with which a batch runs its questions, and how its folder records them.

TOOL_CALLS = 150
TASK_SECONDS = 1800.0
PLANNED_LEVELS = (2, 3)

# A journal's header has these in another form than a trial does.
_REWRITTEN = ("mode", "memory", "builtin_tools", "mcp_config", "docs", "web_cache")


def for_batch(batch: Batch, run: Run) -> Run:
    """With the options that every question of a batch has."""
    _refuse_unfit(run)
    if batch.memory:
        check_lent(batch.memory)
    options = run.settings.options
    settings = run.settings.with_options(
        short_answer=True,
        withhold_leaks=batch.leak_filter,
        memory=batch.memory is not None,
        web_cache=options.web_cache and expanded(options.web_cache).absolute(),
        max_time=options.max_time or TASK_SECONDS,
    )
    return replace(run, settings=settings, lent_memory=batch.memory)


def _refuse_unfit(run: Run) -> None:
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


def with_room(settings: Settings, earlier: Mapping[str, Any]) -> Settings:
    """With the budgets that the user has not set: the folder's own, or those of a new batch."""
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
    """What `--mode auto` chooses."""
    return "plan" if level in PLANNED_LEVELS else "react"


def recorded_options(batch: Batch, run: Run) -> dict[str, Any]:
    """All that shapes an answer. A file is known by its name or content, so that it may move."""
    options, agent = run.settings.options, run.agent
    return options.model_dump(mode="json") | {
        "mode": "auto" if batch.auto else options.mode,
        "memory": batch.memory and f"sha256:{_file_digest(batch.memory)}",
        "mcp_config": options.mcp_config and options.mcp_config.name,
        "docs": [folder.resolve().name for folder in options.docs],
        "web_cache": options.web_cache and options.web_cache.resolve().name,
        "tools": sorted(tool.spec.name for tool in agent.tools),
        "guards": [name_of(guard) for guard in agent.guards],
        "filters": [name_of(function) for function in agent.filters],
    }


def is_run_with(journalled: dict[str, Any], trial: Trial) -> bool:
    """Whether the options in a journal's header are the trial's."""
    mode = trial.options["mode"]
    has_mode = journalled.get("mode") == (mode_for(trial.level) if mode == "auto" else mode)
    votes = max(trial.options["votes"], len(trial.options["vote_models"]))
    changed = differences(journalled, trial.options | {"votes": votes})
    return has_mode and changed.keys() <= set(_REWRITTEN)


def blank_trial(task: Task, options: dict[str, Any]) -> Trial:
    attached = [part for file in task.attachments for part in (file.name, _file_digest(file))]
    return Trial(
        task_id=task.task_id,
        question=task.question,
        level=task.level,
        gold=task.gold,
        digest=digest([task.question, attached or None]),
        options=options,
    )


def _file_digest(file: Attachment) -> str:
    if isinstance(file, Embedded):
        return hashlib.sha256(file.data).hexdigest()[:16]
    try:
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()[:16]
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Check the path.") from error


# MERGED admission: Entering tasks in a batch folder, so that answers to different things never mix unnoticed.

_WAYS_OUT = "Choose another folder with --out, or redo the selection with --force."

Stored = dict[Key, Trial | None]  # None for one that is damaged or missing


def read_stored(folder: Folder, source: Sequence[Task]) -> Stored:
    """Trials are written before the manifest, so the folder may hold some that it does not list."""
    keys = folder.manifest().keys if is_batch(folder.path) else []
    for task in source:
        epochs = (Key(task.task_id, epoch) for epoch in count(1))
        keys += takewhile(lambda key: os.path.exists(folder.trial_file(key)), epochs)
    stored = {key: folder.trial(key) for key in dict.fromkeys(keys)}
    for key, trial in stored.items():
        if not (trial or is_batch(folder.path) or folder.runs(key).exists()):
            raise UsageError(
                f"{folder.path} is not a batch, and a batch would replace "
                f"{folder.trial_file(key)}. Choose another folder with --out."
            )
    return stored


def earlier_options(folder: Folder, stored: Stored, chosen: Sequence[Task]) -> dict[str, Any]:
    """Those with which the selection, or else the rest of the batch, has run so far."""
    ids = {task.task_id for task in chosen}
    for key in sorted(stored, key=lambda key: key.task_id not in ids):
        if trial := stored[key]:
            if trial.standing.paid:
                return trial.options
        elif headers := _headers(folder, key):
            return headers[-1].options
    return {}


@dataclass(frozen=True)
class Admission:
    """What one command makes of the folder. Nothing is written until `save`."""

    folder: Folder
    stored: Stored
    manifest: Manifest
    trials: dict[Key, Trial]  # all that the batch has, which the runner keeps up to date
    chosen: list[Key]  # those of the selection, an epoch at a time

    @property
    def selected(self) -> list[Trial]:
        return [self.trials[key] for key in self.chosen]

    def save(self) -> None:
        """The caller holds the folder's lock."""
        for key, trial in self.trials.items():
            if key in self.stored and not self.stored[key]:
                with writing(file := self.folder.trial_file(key)), suppress(FileNotFoundError):
                    file.replace(file.with_suffix(".damaged"))
            if trial != self.stored.get(key):
                self.folder.save(trial)
        self.folder.save(self.manifest)
        selected = set(self.manifest.selected)
        for key in self.stored.keys() - set(self.manifest.keys):
            if key.task_id in selected:  # an epoch that was called off
                with writing(file := self.folder.trial_file(key)):
                    file.unlink(missing_ok=True)


def admit(
    folder: Folder,
    batch: Batch,
    stored: Stored,
    source: Sequence[Task],
    blanks: Sequence[Trial],
    say: Callable[[str], None],
) -> Admission:
    """`blanks` has a trial with no run for each selected task."""
    tasks, selection = {t.task_id: t for t in source}, {t.task_id: t for t in blanks}
    epochs = _epochs(batch, stored, source, selection)
    if not batch.force:
        _refuse_mixing(folder, stored, selection, tasks)
    command = digest([blanks[0].options, [[t.task_id, t.digest] for t in blanks]])
    manifest = Manifest(
        split=batch.gaia_split,
        levels={task.task_id: task.level for task in source},
        selected=tuple(epochs),
        epochs={task_id: number for task_id, number in epochs.items() if number > 1},
        forcing=command if batch.force else None,
    )
    # A forced command that was cut off goes on, and does not begin again.
    redo = batch.force and not (is_batch(folder.path) and folder.manifest().forcing == command)
    trials = {}
    for key in manifest.keys:
        old, blank = stored.get(key), selection.get(key.task_id)
        new = blank and replace(blank, epoch=key.epoch)
        if key in stored and not old:
            say(f"The record {folder.trial_file(key)} is damaged or missing.")
            old = new and _mended(folder, new, say)
        if trial := _merged(old, new, redo):
            trials[key] = _relabelled(trial, tasks[key.task_id])
    chosen = sorted((key for key in trials if key.task_id in selection), key=lambda key: key.epoch)
    return Admission(folder, stored, manifest, trials, chosen)


def _epochs(
    batch: Batch, stored: Stored, source: Sequence[Task], selection: dict[str, Trial]
) -> dict[str, int]:
    """How many each task of the batch has. Only --force takes away one that was paid for."""
    epochs = dict.fromkeys(selection, batch.epochs or 1)
    for key, trial in stored.items():
        is_asked_anew = batch.epochs and key.task_id in selection
        is_paid = not trial or trial.standing.paid
        if not is_asked_anew or (is_paid and not batch.force):
            epochs[key.task_id] = max(key.epoch, epochs.get(key.task_id, 1))
    return {task.task_id: epochs[task.task_id] for task in source if task.task_id in epochs}


def _mended(folder: Folder, blank: Trial, say: Callable[[str], None]) -> Trial:
    """A damaged trial, made again from the last journal of the same question and options."""
    fitting = [
        header.run_id
        for header in _headers(folder, blank.key)
        if header.question == blank.question and is_run_with(header.options, blank)
    ]
    if not fitting:
        say(f"Task {blank.key} has no journal that fits, and starts anew.")
        return blank
    say(f"The record of task {blank.key} was made again from its journal.")
    return folder.caught_up(replace(blank, runs=(RunSummary(run_id=fitting[-1]),)))


def _headers(folder: Folder, key: Key) -> list[Header]:
    """Of the trial's journals that can be read, the oldest first."""
    headers = []
    for journal in folder.runs(key).glob(f"*/{NAME}"):
        with suppress(UsageError, OSError):
            headers.append(replace(read_header(journal), run_id=journal.parent.name))
    return sorted(headers, key=lambda header: header.time)


def _merged(old: Trial | None, new: Trial | None, redo: bool) -> Trial | None:
    if not (old and new):
        return old or new
    if redo or old.digest != new.digest or differences(old.options, new.options):
        return replace(new, replaces=old.standing if old.standing.answered else None)
    return old


def _relabelled(trial: Trial, task: Task) -> Trial:
    """A corrected gold answer, level or other column needs no new run, as the model saw none."""
    if trial.question != task.question:
        return trial
    replaces = trial.replaces and _relabelled(trial.replaces, task)
    return replace(trial, gold=task.gold, level=task.level, columns=task.columns, replaces=replaces)


def _refuse_mixing(
    folder: Folder, stored: Stored, selection: dict[str, Trial], tasks: dict[str, Task]
) -> None:
    """What has cost nothing, such as a try with a misspelt model, binds to nothing."""
    paid = [trial for trial in stored.values() if trial and trial.standing.paid]
    if gone := {trial.task_id: None for trial in paid if trial.task_id not in tasks}:
        raise UsageError(
            f"{folder.path} holds tasks that are not among these questions ({some([*gone])}): a "
            "question with no task_id gets a new id when it is changed. Choose another folder "
            "with --out, or drop them from the score and redo the selection with --force."
        )
    again = [trial for trial in paid if trial.task_id in selection]
    if changed := {t.task_id: None for t in again if t.digest != selection[t.task_id].digest}:
        raise UsageError(
            f"The question or its attachment has changed since {folder.path} ran it: "
            f"{some([*changed])}. {_WAYS_OUT}"
        )
    options = next(iter(selection.values())).options
    others = [trial for trial in paid if differences(trial.options, options)]
    # Options that --force has brought into the batch may go on, with the tasks that have them.
    clash = others if len(others) == len(paid) else [t for t in others if t.task_id in selection]
    if clash:
        changes = differences(clash[0].options, options).items()
        said = "; ".join(f"{name} was {old!r}, and is {new!r}" for name, (old, new) in changes)
        raise UsageError(f"{folder.path} was run with other options: {said}. {_WAYS_OUT}")


# MERGED forecast: What a batch is likely to cost, worked out before its first call.

# Until the batch has runs of its own to go by, a question is taken to be like this.
USUAL_CALLS = 15
FIRST_TOKENS = 3500
RESULT_TOKENS = 2000
REPLY_TOKENS = 400
CONTEXT_TOKENS = 160_000  # where compaction holds the prompt
ENOUGH_RUNS = 3


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """Dollars are None where the model's price is unknown."""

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
        likely = f"Estimated cost of the {self.due} to do: {_about(self.likely_usd)} {basis}"
        if self.most_usd is None or self.most_usd <= self.likely_usd:
            return f"{likely}."
        return f"{likely}, and {_about(self.most_usd)} if each uses all it may."

    def _caps(self) -> str:
        caps = []
        if self.max_cost:
            caps.append(f"${self.max_cost:g} for the batch ({_about(self.spent_usd)} is spent)")
        if self.max_task_cost:
            caps.append(f"${self.max_task_cost:g} for a question")
        if caps:
            return f"Cost cap: {' and '.join(caps)}."
        return "There is no cost cap: --max-cost caps the batch, and --max-task-cost a question."


def forecast(admission: Admission, settings: Settings, max_cost: float | None) -> Forecast:
    chosen, everything, options = admission.selected, admission.trials.values(), settings.options
    due = sum(not trial.answered for trial in chosen)
    costs = [trial.runs[-1].cost_usd for trial in everything if trial.answered]
    measured = [cost for cost in costs if cost is not None]
    likely = _run_cost(min(USUAL_CALLS, options.max_tool_calls), settings)
    if measured and (len(measured) >= ENOUGH_RUNS or likely is None):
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
    """Each turn makes one call, and reads the turns before it from the provider's cache."""
    options, total, cached = settings.options, 0.0, 0
    for turn in range(calls + 1):
        prompt = FIRST_TOKENS + turn * (RESULT_TOKENS + REPLY_TOKENS)
        prompt = min(prompt, CONTEXT_TOKENS)
        cached = min(cached, prompt - RESULT_TOKENS - REPLY_TOKENS)
        usage = Usage(input_tokens=prompt, cached_tokens=cached, output_tokens=REPLY_TOKENS)
        cost = prices.cost_of(str(options.model), usage, settings)
        if cost is None:
            return None
        total, cached = total + cost, prompt
    attempts = max(options.votes, len(options.vote_models))
    return min(total * attempts, options.max_cost or float("inf"))


def _about(usd: float) -> str:
    return f"${usd:,.0f}" if usd >= 20 else f"${usd:.2f}"
