"""Running a batch, from its questions to its folder."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial

from lilith.api.setup import Setup
from lilith.core.concurrency import in_thread
from lilith.core.extras import require
from lilith.gaia import job
from lilith.gaia.admission import Admission
from lilith.gaia.dataset import load_tasks
from lilith.gaia.folder import Folder
from lilith.gaia.lessons import check_lent
from lilith.gaia.order import Order, for_batch
from lilith.gaia.questions import select
from lilith.gaia.records import Record
from lilith.gaia.runner import Runner, Watcher


@dataclass(frozen=True)
class Ending:
    folder: Folder
    selected: list[Record]
    stopped: str | None  # why, if not every task was tried


async def run_batch(order: Order, setup: Setup, watcher: Watcher) -> Ending:
    """Whatever can be found wrong is raised before the first call to a model."""
    setup = for_batch(order, setup)
    if order.memory:
        check_lent(order.memory)
    source = await in_thread(partial(load_tasks, order.data, order.split, setup.settings.hf_token))
    chosen = select(source, order.level, order.limit, order.task_ids)
    folder = Folder(order.out or setup.settings.batch_dir or order.default_folder(source))
    if order.cluster:
        require("cluster", "--cluster")
        from lilith.gaia import cluster
    async with AsyncExitStack() as stack:
        if order.is_remote:
            workers = await stack.enter_async_context(cluster.connect(order, watcher.say))
        model = await workers.model_name(setup) if order.is_remote else job.model_name(setup)
        setup = replace(setup, settings=setup.settings.with_options(model=model))
        stack.enter_context(folder.locked())
        records = Admission(folder, order, setup, watcher.say).admit(source, chosen)
        if order.cluster and not order.is_remote:  # only now, as it writes in the folder
            workers = await stack.enter_async_context(cluster.start(order, folder.scratch))
        attempt = workers.attempt if order.cluster else job.attempt
        stopped = await Runner(folder, order, setup, records, attempt, watcher).run(chosen)
        if order.force and not stopped:
            folder.save(replace(folder.manifest(), forcing=None))
    return Ending(folder, [records[task.task_id] for task in chosen], stopped)
