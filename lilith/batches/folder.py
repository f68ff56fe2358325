"""A batch folder: what it records, where its files lie, and reading and writing them.

docs/formats.md describes the records. A change to their fields needs a new FORMAT.
"""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter

from lilith.batches.questions import folder_name
from lilith.core.errors import Cause, StorageError, UsageError
from lilith.core.files import expanded, write_atomically
from lilith.core.journal import NAME, Journal
from lilith.core.records import FINISHED, End, Outcome, Status
from lilith.core.usage import Usage
from lilith.settings import Options
from lilith.short_answers.extraction import marked_answer

FORMAT = 2
MAX_REFUSALS = 2  # of one history; after that only a fresh start can help
MAX_EPOCHS = 1000
_DEFAULTS = Options().model_dump(mode="json")

Epoch = Annotated[int, Field(ge=1, le=MAX_EPOCHS)]

MANIFEST = "batch.json"

_UNREADABLE = (OSError, ValueError, KeyError, TypeError, RecursionError)


class TrialKey(NamedTuple):
    """Names a trial: one task in one epoch."""

    task_id: str
    epoch: int

    def __str__(self) -> str:
        return self.task_id if self.epoch == 1 else f"{self.task_id} (epoch {self.epoch})"


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The content of batch.json: which tasks the batch has, and which of them are scored."""

    format: int = FORMAT
    split: str | None  # of a benchmark; None for the user's own questions
    levels: dict[str, int | None]  # of every task in the source, by id and in its order
    selected: tuple[str, ...]  # the tasks that the score counts
    epochs: dict[str, Epoch] = field(default_factory=dict)  # of each task that has more than one
    forcing: str | None = None  # the digest of a forced command that has not reached its end

    @property
    def keys(self) -> list[TrialKey]:
        """Return the keys of the trials that the score counts."""
        keys = []
        for task_id in self.selected:
            for epoch in range(1, self.epochs.get(task_id, 1) + 1):
                keys.append(TrialKey(task_id, epoch))
        return keys


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """How one run ended and what it cost, so that scoring need not read its journal."""

    run_id: Annotated[str, Field(pattern=r"^[0-9a-f]+$")]  # it names a folder
    status: Status = "interrupted"
    cause: Cause | None = None
    error: str | None = None
    resumable: bool = True
    raw_answer: str = ""
    answer: str = ""
    flagged: bool = False
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = 0.0
    seconds: float = 0.0
    ended: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One task in one epoch, and the runs that it has had under these options."""

    task_id: str
    epoch: Epoch = 1
    question: str
    level: int | None
    gold: str | None
    columns: dict[str, Any] = field(default_factory=dict)  # the question file's other ones
    digest: str  # of the question and its attachments
    options: dict[str, Any]
    runs: tuple[RunSummary, ...] = ()  # all but the last were given up
    replaces: "Trial | None" = None  # after --force: the answer that stands until there is another

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.task_id, self.epoch)

    @property
    def answer(self) -> str:
        return self.runs[-1].answer if self.answered else ""

    @property
    def answered(self) -> bool:
        return bool(self.runs and self.runs[-1].status in FINISHED and self.runs[-1].answer)

    @property
    def standing(self) -> "Trial":
        """Return the trial that is scored: this one, or the one it replaces until it answers."""
        if self.answered:
            return self
        return self.replaces or self

    @property
    def paid(self) -> bool:
        """Return whether the trial has an answer or has used any tokens."""
        return self.answered or any(run.usage != Usage() for run in self.runs)

    @property
    def known_usd(self) -> float:
        """Return the cost of all its runs, leaving out those with no known price."""
        return sum(run.cost_usd or 0.0 for run in self.runs)


def _summarise(journal: Journal, run_id: str, outcome: Outcome | None = None) -> RunSummary:
    """Summarise a run's journal. `outcome` gives an end that the journal could not record."""
    outcome = outcome or journal.outcome or Outcome("interrupted", error="The run was cut off.")
    is_over = outcome.status in FINISHED
    if outcome.status == "limit" and not marked_answer(outcome.reply):
        outcome = _failure_if_no_reply(journal, outcome) or outcome
    causes = [end.outcome.cause for end in journal.records if isinstance(end, End)]
    was_refused = outcome.cause in ("refused", "overflow")
    keeps_refusing = was_refused and causes.count(outcome.cause) >= MAX_REFUSALS
    stuck = keeps_refusing or outcome.cause in ("strategy", "diverged")
    tool_steps = (step for step in journal.steps.values() if step.kind == "tool")
    return RunSummary(
        run_id=run_id,
        status=outcome.status,
        cause=outcome.cause,
        error=outcome.error,
        resumable=not (stuck or is_over),
        raw_answer=outcome.reply,
        answer=outcome.answer,
        flagged=any(step.value.get("withheld") for step in tool_steps),
        usage=journal.ledger.usage,
        cost_usd=journal.ledger.cost_usd,
        seconds=journal.seconds,
        ended=journal.records[-1].time,
    )


def _failure_if_no_reply(journal: Journal, outcome: Outcome) -> Outcome | None:
    """Return a failed outcome if the run's last model call got no reply, and else None.

    What the model said before the time ran out must not count as its answer.
    """
    calls = [step for step in journal.steps.values() if step.kind == "model"]
    if not calls or "reply" in calls[-1].value:
        return None
    silent = {step.key for step in calls if "reply" not in step.value}
    was_down = any(event.kind == "retry" and event.key in silent for event in journal.events)
    error = f"{outcome.error} The model did not reply in time."
    return Outcome("failed", reply=outcome.reply, error=error, cause="outage" if was_down else None)


def option_differences(a: dict[str, Any], b: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Return the options that differ, each with both values.

    A folder from an earlier release lacks the newer options, and ran as their defaults do.
    """
    a, b = _DEFAULTS | a, _DEFAULTS | b
    return {name: (a[name], b[name]) for name in a if name in b and a[name] != b[name]}


_MANIFEST = TypeAdapter(Manifest)
_TRIAL = TypeAdapter(Trial)


def is_batch(path: str | os.PathLike[str]) -> bool:
    """Return whether the folder has a batch's manifest."""
    return os.path.isfile(expanded(path) / MANIFEST)


class BatchFolder:
    """Reads and writes the files of one batch.

    Every path is derived from a task's id, so the folder can be moved. Readers take no lock.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = expanded(path).absolute()
        self.scratch = self.path / ".lilith-scratch"  # for the workers of a local cluster
        self.verdicts = self.path / "judge" / NAME

    def trial_file(self, key: TrialKey) -> Path:
        return self.path / "tasks" / f"{_file_name(key)}.json"

    def runs(self, key: TrialKey) -> Path:
        """Return the folder that holds the trial's runs."""
        return self.path / "runs" / _file_name(key)

    def journal(self, trial: Trial) -> Path:
        """Return the path of the journal of the trial's last run."""
        return self.runs(trial.key) / trial.runs[-1].run_id / NAME

    def manifest(self) -> Manifest:
        """Read the manifest. Raises a UsageError if it is missing, damaged or too new."""
        file = self.path / MANIFEST
        if not is_batch(self.path):
            raise UsageError(
                f"{self.path} is not a batch: it has no {MANIFEST}. "
                "Name the folder that `lilith gaia run` printed."
            )
        try:
            data = json.loads(file.read_bytes())
            if data["format"] > FORMAT:
                raise UsageError(
                    f"{self.path} has batch format {data['format']}, and this Lilith reads up to "
                    f"{FORMAT}. Upgrade Lilith to open it."
                )
            return _MANIFEST.validate_python(data)
        except _UNREADABLE as error:
            raise UsageError(
                f"{file} is damaged. Delete it and run the batch's command again: "
                "the answers are in other files, and are kept."
            ) from error

    def trial(self, key: TrialKey) -> Trial | None:
        """Read a trial, or return None if its file is damaged or missing."""
        try:
            trial = _TRIAL.validate_python(json.loads(self.trial_file(key).read_bytes()))
        except _UNREADABLE:
            return None
        if trial.key != key:
            return None
        # A process that was killed got further in the journal than in the trial's file.
        cut_off = trial.runs and trial.runs[-1].status == "interrupted"
        return self.caught_up(trial) if cut_off else trial

    def caught_up(self, trial: Trial, outcome: Outcome | None = None) -> Trial:
        """Return the trial with its last run brought up to date from the journal and `outcome`."""
        *earlier, run = trial.runs
        if outcome:
            run = replace(run, status=outcome.status, cause=outcome.cause, error=outcome.error)
        with suppress(UsageError):  # no journal yet, or a damaged one
            run = _summarise(Journal.read(self.journal(trial)), run.run_id, outcome)
        trial = replace(trial, runs=(*earlier, run))
        return replace(trial, replaces=None) if trial.answered else trial

    def save(self, content: Manifest | Trial) -> None:
        """Write the manifest or a trial to its file, atomically."""
        file = self.path / MANIFEST
        if isinstance(content, Trial):
            file = self.trial_file(content.key)
        with writing(file):
            write_atomically(file, f"{json.dumps(asdict(content), indent=1)}\n".encode())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the folder against other writers, and clear away what a killed process left.

        The lock ends with the process, however that ends.
        """
        with writing(self.path):
            (self.path / "tasks").mkdir(parents=True, exist_ok=True)
            lock = (self.path / "batch.lock").open("ab")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(
                    f"Another process is running the batch {self.path}. "
                    "Wait for it to end, stop it, or choose another folder with --out."
                ) from None
            with writing(self.path):
                for pattern in (f".{MANIFEST}.*.part", "tasks/.*.part"):
                    for part in self.path.glob(pattern):
                        part.unlink()
            shutil.rmtree(self.scratch, ignore_errors=True)  # a killed process left it
            try:
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)


def _file_name(key: TrialKey) -> str:
    """Return the name of a trial's file and of its folder of runs.

    No task's own name has a dot, so the later epochs of one cannot be taken for another.
    """
    name = folder_name(key.task_id)
    return name if key.epoch == 1 else f"{name}.{key.epoch}"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError into a StorageError that names the path and says what to do."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror or error}. Free some space there, or move the "
            "batch to a writable folder and name that with --out. What was written is kept."
        ) from error
