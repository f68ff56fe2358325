"""Running a batch, from its questions to its folder."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial

from lilith.api.creation import own_workspace
from lilith.api.inputs import Question
from lilith.api.run import Run
from lilith.core import omissions
from lilith.core.concurrency import in_thread
from lilith.core.extras import require
from lilith.core.omissions import Withheld
from lilith.core.records import Outcome
from lilith.gaia import answer_keys
from lilith.gaia.admission import Admission, admit, earlier_options, read_stored
from lilith.gaia.attempt import Spending, attempt, model_name
from lilith.gaia.batch import Batch
from lilith.gaia.dataset import load_tasks
from lilith.gaia.folder import Folder
from lilith.gaia.forecast import Forecast, forecast
from lilith.gaia.options import blank_trial, for_batch, recorded_options, with_room
from lilith.gaia.questions import Task, select
from lilith.gaia.runner import Runner, Watcher
from lilith.gaia.trials import Trial


@dataclass(frozen=True)
class Ending:
    folder: Folder
    forecast: Forecast
    selected: list[Trial]
    stopped: str | None = None  # why, if not every trial was tried


async def run_batch(batch: Batch, run: Run, watcher: Watcher) -> Ending:
    """Each question gets a copy of `run`. Wrong usage is raised before any call to a model."""
    run = for_batch(batch, run)
    source = await in_thread(partial(load_tasks, batch.data, batch.split, run.settings.hf_token))
    chosen = select(source, batch.level, batch.limit, batch.task_ids)
    folder = Folder(batch.out or run.settings.batch_dir or batch.default_folder(source))
    withheld = await _answer_keys(batch, run, folder, source, watcher)
    if batch.cluster:
        require("cluster", "--cluster")
        from lilith.gaia import cluster
    async with AsyncExitStack() as stack:
        if batch.is_remote:
            workers = await stack.enter_async_context(cluster.connect(batch, watcher.say))
        model = await workers.model_name(run) if batch.is_remote else model_name(run)
        run = replace(run, settings=run.settings.with_options(model=model))
        if not batch.dry_run:
            _prepare_web_cache(run)
            stack.enter_context(folder.locked())
        run, admission = _admit(batch, run, folder, source, chosen, watcher)
        watcher.expect(folder, expected := forecast(admission, run.settings, batch.max_cost))
        if batch.dry_run:
            return Ending(folder, expected, admission.selected)
        admission.save()
        if batch.cluster and not batch.is_remote:  # only now, as it writes in the folder
            local = cluster.start(batch, folder.scratch, run.agent.env_file)
            workers = await stack.enter_async_context(local)
        where = partial(_attempt, workers.attempt if batch.cluster else attempt, batch, withheld)
        tasks = {task.task_id: task for task in chosen}
        runner = Runner(folder, batch, run, tasks, admission.trials, where, watcher)
        stopped = await runner.work_through(admission.chosen)
        if batch.force and not stopped:
            folder.save(replace(folder.manifest(), forcing=None))
    return Ending(folder, expected, admission.selected, stopped)


async def _answer_keys(
    batch: Batch, run: Run, folder: Folder, source: Sequence[Task], watcher: Watcher
) -> Withheld:
    """Return what the lent folders must not give to the model, and name it to the user."""
    docs = run.settings.options.docs
    if not docs:
        return Withheld()
    withheld, names = await in_thread(partial(answer_keys.find, batch, folder, source, docs))
    if names:
        watcher.say(f"Not lent, as questions or answers are there: {omissions.some(names, 5)}.")
    return withheld


async def _attempt(
    where: Callable[[Run, Question, Spending], Awaitable[Outcome]],
    batch: Batch,
    withheld: Withheld,
    run: Run,
    question: Question,
    spending: Spending,
) -> Outcome:
    """Run a question. What is withheld is stored with its run, so that any resume keeps to it."""
    assert question.journal, "a batch says where each journal goes"
    own_workspace(question.journal).withhold(withheld)
    return await where(run, replace(question, public_files=batch.is_public), spending)


def _admit(
    batch: Batch,
    run: Run,
    folder: Folder,
    source: Sequence[Task],
    chosen: Sequence[Task],
    watcher: Watcher,
) -> tuple[Run, Admission]:
    """The run with the folder's budgets, and what the command makes of the folder."""
    stored = read_stored(folder, source)
    run = replace(run, settings=with_room(run.settings, earlier_options(folder, stored, chosen)))
    options = recorded_options(batch, run)
    blanks = [blank_trial(task, options) for task in chosen]
    return run, admit(folder, batch, stored, source, blanks, watcher.say)


def _prepare_web_cache(run: Run) -> None:
    if folder := run.settings.options.web_cache:
        from lilith.tools.http.cache import open_cache

        open_cache(folder)
