"""Running a batch: several questions at a time, through outages, with the gold answers withheld."""

import asyncio
import logging
import shutil
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lilith.batches.answer_files import find_answer_files
from lilith.batches.attempt import Spending, StoppedError, attempt, model_name
from lilith.batches.batch import (
    Batch,
    Pace,
    blank_trial,
    mode_for,
    recorded_options,
    with_batch_options,
    with_budgets,
)
from lilith.batches.folder import BatchFolder, RunSummary, Trial, TrialKey, writing
from lilith.batches.planning import (
    BatchPlan,
    Forecast,
    earlier_options,
    forecast,
    plan_batch,
    read_stored,
)
from lilith.batches.questions import (
    EmbeddedFile,
    QuestionSet,
    Task,
    select,
)
from lilith.core import lending
from lilith.core.concurrency import in_thread
from lilith.core.errors import LilithError, NewerFormatError, StorageError, UsageError, require
from lilith.core.journal import Journal
from lilith.core.lending import Withheld
from lilith.core.records import Outcome
from lilith.run import storage
from lilith.run.lifecycle import Run, own_workspace
from lilith.run.question import Question

if TYPE_CHECKING:
    from lilith.batches.cluster import Cluster

logger = logging.getLogger(__name__)

Attempt = Callable[[Run, Question, Spending], Awaitable[Outcome]]

FAILURES_IN_A_ROW = 3
FIRST_WAIT_SECONDS = 15.0
LONGEST_WAIT_SECONDS = 900.0
PATIENCE_SECONDS = {"outage": 4 * 3600.0, "quota": 25 * 3600.0}  # a daily quota clears within a day


class _Outage:
    """Tells a provider's outage from a few failed questions, and waits for it to end."""

    def __init__(self, patient: bool) -> None:
        self.is_on = False
        self.failed: list[TrialKey] = []  # to be tried again after the wait
        self._patient = patient
        self._failures = 0
        self._waited = 0.0
        self._error = ""
        self._patience = 0.0

    def note(self, key: TrialKey, run: RunSummary) -> None:
        """Count a run's end: several provider failures in a row start an outage."""
        if self._patient and run.cause in PATIENCE_SECONDS:
            self.failed.append(key)
            self._failures += 1
            self._error = str(run.error)
            self._patience = PATIENCE_SECONDS[run.cause]
            self.is_on |= self._failures >= FAILURES_IN_A_ROW
        elif run.answer and not self.is_on:
            self.failed = []
            self._failures = 0
            self._waited = 0.0

    async def wait(self, say: Callable[[str], None]) -> bool:
        """Wait before the next try and return True, or return False if it is time to give up.

        Each wait is about as long as those before it together.
        """
        left = self._patience - self._waited
        if left <= 0:
            return False
        seconds = min(self._waited + FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS, left)
        say(
            f"{self._failures} tries in a row have failed: {self._error} "
            f"Waiting {seconds:.0f} s; then the batch goes on by itself."
        )
        await asyncio.sleep(seconds)
        self._waited += seconds
        self.is_on = False
        self.failed = []
        return True

    @property
    def reason_to_stop(self) -> str:
        return f"It has waited {self._waited / 3600:.1f} hours in vain: {self._error}"


# Working through the trials.


class BatchWatcher:
    """Receives a batch's progress. Subclass it to show that: these methods do nothing."""

    def say(self, text: str) -> None:
        """Show a message that the user must see."""

    def expect(self, folder: BatchFolder, forecast: Forecast) -> None:
        """Show the batch's folder and its likely cost, before any trial is written."""

    def examine(self, run: Run) -> None:
        """Show what the runs will lack on this machine, before any is paid for."""

    def begin(self, trials: Sequence[Trial], spending: Spending) -> None:
        """Show the selected trials as they stand, before any is run."""

    def ended(self, trial: Trial) -> None:
        """Show that a trial's run has ended, well or not."""


@dataclass
class Runner:
    """Runs trials, several at a time, and saves each as it ends."""

    folder: BatchFolder
    pace: Pace
    run: Run
    trials: dict[TrialKey, Trial]
    ask: Callable[[Run, Trial], tuple[Run, Question]]  # gives a trial's own run and its question
    attempt: Attempt
    watcher: BatchWatcher
    spending: Spending = field(default_factory=Spending)

    def __post_init__(self) -> None:
        self.spending.cap = self.pace.max_cost or self.spending.cap
        self.outage = _Outage(patient=self.run.settings.max_retries > 0)
        self.queue: deque[TrialKey] = deque()
        self.warned_of_price = False

    async def work_through(self, selected: Sequence[Trial], due: Sequence[TrialKey]) -> str | None:
        """Run the trials that are due. Return why the batch stopped early, or None."""
        self.watcher.begin(selected, self.spending)
        self.queue.extend(due)
        try:
            await self._drain()
            while self.outage.is_on and not self.spending.is_capped:
                self.queue.extend(self.outage.failed)
                if not await self.outage.wait(self.watcher.say):
                    return self.outage.reason_to_stop
                await self._drain()
        except (StoppedError, StorageError) as stop:
            return str(stop)
        if self.spending.is_capped and not all(self.trials[key].answered for key in due):
            return (
                f"It has reached its cost cap of ${self.spending.cap:g}. "
                "Run it again with a higher --max-cost to go on."
            )
        return None

    async def _drain(self) -> None:
        """Run queued trials until the queue is empty, an outage begins or the cap is spent."""
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self.pace.concurrency):
                    group.create_task(self._work())
        except* LilithError as errors:
            raise errors.exceptions[0] from None

    async def _work(self) -> None:
        while self.queue and not (self.outage.is_on or self.spending.is_capped):
            key = self.queue.popleft()
            ended = await self._run_trial(key)
            if ended.cause in ("account", "storage"):
                raise StoppedError(ended.error)
            self.outage.note(key, ended)
            if self.pace.max_cost and self.spending.unpriced and not self.warned_of_price:
                self.warned_of_price = True
                self.watcher.say(
                    f"--max-cost cannot be enforced: {self.spending.unpriced} has no known price."
                )

    async def _run_trial(self, key: TrialKey) -> RunSummary:
        """Run one trial, saving it before and after, and return how its run ended."""
        trial = self._with_open_run(self.trials[key])
        outcome = None
        self.folder.save(trial)
        try:
            outcome = await self._attempt(trial)
        except LilithError:
            raise
        except Exception as error:  # a fault that one question meets must not end the batch
            logger.exception("Task %s crashed", key)
            outcome = Outcome("failed", error=f"The run crashed: {type(error).__name__}: {error}")
        finally:
            trial = self.trials[key] = self.folder.caught_up(trial, outcome)
            self.folder.save(trial)
        self.watcher.ended(trial)
        return trial.runs[-1]

    async def _attempt(self, trial: Trial) -> Outcome:
        run, question = self.ask(self.run, trial)
        question = replace(question, journal=self.folder.journal(trial))
        return await self.attempt(replace(run, task_id=trial.task_id), question, self.spending)

    def _with_open_run(self, trial: Trial) -> Trial:
        """Return the trial with a last run that can be resumed, or that has yet to start."""
        if trial.runs and trial.runs[-1].resumable and self._make_resumable(trial):
            reopened = replace(trial.runs[-1], status="interrupted", cause=None, error=None)
            return replace(trial, runs=(*trial.runs[:-1], reopened))
        run_id = storage.new_journal(self.folder.runs(trial.key)).parent.name
        return replace(trial, runs=(*trial.runs, RunSummary(run_id=run_id)))

    def _make_resumable(self, trial: Trial) -> bool:
        """Clear away what a killed process half wrote. Return False if the journal is damaged."""
        journal = self.folder.journal(trial)
        with writing(journal.parent):
            if not journal.exists() or not journal.stat().st_size:
                shutil.rmtree(journal.parent, ignore_errors=True)
                return True
            for part in journal.parent.rglob(".*.part"):
                part.unlink()
        try:
            Journal.read(journal)
        except NewerFormatError:
            raise  # an upgrade can resume it, so it is not paid for again
        except UsageError as error:
            self.watcher.say(f"{error} Task {trial.key} starts anew.")
            return False
        return True


class Workers:
    """Where the runs go: this process, a cluster that is started for them, or a remote one."""

    def __init__(self, pace: Pace, stack: AsyncExitStack) -> None:
        """A cluster is left when `stack` closes."""
        if pace.cluster:
            require("cluster", "--cluster")
        self._pace = pace
        self._stack = stack
        self._remote: Cluster | None = None

    async def with_model(self, run: Run, say: Callable[[str], None]) -> Run:
        """Return the run with the name of the model that it will use. Raise if it has no key."""
        if self._pace.is_remote:
            from lilith.batches import cluster

            self._remote = await self._stack.enter_async_context(cluster.connect(self._pace, say))
        model = await self._remote.model_name(run) if self._remote else model_name(run)
        return replace(run, settings=run.settings.with_options(model=model))

    async def start(self, run: Run, scratch: Path) -> Attempt:
        """Return what runs one question. A local cluster starts now, and writes in `scratch`."""
        if self._remote:
            return self._remote.attempt
        if not self._pace.cluster:
            return attempt
        from lilith.batches import cluster

        local = cluster.start(self._pace, scratch, run.agent.env_file)
        return (await self._stack.enter_async_context(local)).attempt


# The whole batch, from its questions to its folder.


@dataclass(frozen=True)
class BatchResult:
    """The state in which a command leaves a batch."""

    folder: BatchFolder
    forecast: Forecast
    selected: list[Trial]
    stopped: str | None = None  # why, if not every trial was tried


async def run_batch(batch: Batch, run: Run, watcher: BatchWatcher) -> BatchResult:
    """Run a batch, or go on with it. Each question gets a copy of `run`.

    Wrong usage is raised before any call to a model.
    """
    run = with_batch_options(batch, run)
    source = await in_thread(partial(batch.source, run.settings))
    chosen = select(source.tasks, batch.level, batch.limit, batch.task_ids)
    folder = BatchFolder(batch.out or run.settings.batch_dir or Path("batches", source.name))
    withheld = await _withheld_answers(run, folder, source, watcher)
    async with AsyncExitStack() as stack:
        workers = Workers(batch, stack)
        run = await workers.with_model(run, watcher.say)
        if not batch.dry_run:
            _prepare_web_cache(run)
            stack.enter_context(folder.locked())
        run, plan = _plan(batch, run, folder, source, chosen, watcher)
        expected = forecast(plan, run.settings, batch.max_cost)
        watcher.expect(folder, expected)
        if plan.due and not batch.is_remote:
            watcher.examine(run)
        if batch.dry_run:
            return BatchResult(folder, expected, plan.selected)
        plan.save()
        where = await workers.start(run, folder.scratch)
        run_question = partial(_attempt, where, source.is_public, withheld)
        ask = partial(_ask, {task.task_id: task for task in chosen}, batch.auto)
        spent = Spending(usd=sum(trial.known_usd for trial in plan.trials.values()))
        runner = Runner(folder, batch, run, plan.trials, ask, run_question, watcher, spent)
        stopped = await runner.work_through(plan.selected, plan.due)
        if batch.force and not stopped:
            folder.save(replace(folder.manifest(), forcing=None))
    return BatchResult(folder, expected, plan.selected, stopped)


async def _withheld_answers(
    run: Run, folder: BatchFolder, source: QuestionSet, watcher: BatchWatcher
) -> Withheld:
    """Return what the lent folders must not give to the model, and name it to the user."""
    docs = run.settings.options.docs
    if not docs:
        return Withheld()
    withheld, names = await in_thread(partial(find_answer_files, source, folder, docs))
    if names:
        watcher.say(
            f"Not lent, as questions or answers are there: {lending.first_paths(names, 5)}."
        )
    return withheld


def _ask(tasks: dict[str, Task], is_auto: bool, run: Run, trial: Trial) -> tuple[Run, Question]:
    """Return the run and the question of a trial. With `is_auto`, its level chooses the mode."""
    task = tasks[trial.task_id]
    if is_auto:
        run = replace(run, settings=run.settings.with_options(mode=mode_for(task.level)))
    files: dict[str, bytes | Path] = {}
    for file in task.attachments:
        files[file.name] = file.data if isinstance(file, EmbeddedFile) else file
    return run, Question(task.question, files)


async def _attempt(
    where: Attempt,
    public_files: bool,
    withheld: Withheld,
    run: Run,
    question: Question,
    spending: Spending,
) -> Outcome:
    """Run a question. What is withheld is stored with its run, so that any resume keeps to it."""
    assert question.journal, "a batch says where each journal goes"
    own_workspace(question.journal).withhold(withheld)
    return await where(run, replace(question, public_files=public_files), spending)


def _plan(
    batch: Batch,
    run: Run,
    folder: BatchFolder,
    source: QuestionSet,
    chosen: Sequence[Task],
    watcher: BatchWatcher,
) -> tuple[Run, BatchPlan]:
    """Return the run with the folder's budgets, and the plan for the folder's trials."""
    stored = read_stored(folder, source.tasks)
    run = replace(run, settings=with_budgets(run.settings, earlier_options(folder, stored, chosen)))
    options = recorded_options(batch, run)
    blanks = [blank_trial(task, options) for task in chosen]
    return run, plan_batch(folder, batch, stored, source, blanks, watcher.say)


def _prepare_web_cache(run: Run) -> None:
    """Open the web cache once, so that a wrong folder is reported before any question runs."""
    if folder := run.settings.options.web_cache:
        from lilith.tools.http.cache import open_cache

        open_cache(folder)
