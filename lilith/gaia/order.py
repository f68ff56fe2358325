"""What a caller asks of a batch, and the folder, options and settings that follow from it."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lilith.api.attachments import PathLike
from lilith.api.opening import settled
from lilith.api.setup import Setup
from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.scope import digest
from lilith.gaia.dataset import SPLITS, Data
from lilith.gaia.questions import Task, folder_name

CONCURRENCY = 4
MAX_CONCURRENCY = 256
TASK_SECONDS = 1800.0
PLANNED_LEVELS = (2, 3)


@dataclass(frozen=True, kw_only=True)
class Order:
    data: Data = None
    split: str = "validation"
    level: int | None = None
    limit: int | None = None
    task_ids: Sequence[str] = ()
    out: PathLike | None = None
    force: bool = False
    concurrency: int = CONCURRENCY
    cluster: str | None = None
    max_cost: float | None = None  # of the whole batch; a question's cap is among its options
    memory: Path | None = None
    auto: bool = False  # choose each question's mode by its level
    env_file: PathLike | None = None  # for the workers of a local cluster

    def __post_init__(self) -> None:
        if not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise UsageError(f"--concurrency must be between 1 and {MAX_CONCURRENCY}.")
        if self.max_cost is not None and not self.max_cost > 0:
            raise UsageError("--max-cost must be more than 0. Leave it out for no cap.")

    @property
    def is_remote(self) -> bool:
        return bool(self.cluster) and str(self.cluster).lower() != "local"

    @property
    def gaia_split(self) -> str | None:
        """None for questions of the user's own."""
        if not isinstance(self.data, str | os.PathLike):
            return self.split if self.data is None else None
        path = Path(os.path.abspath(expanded(self.data)))
        if path.is_dir():
            return self.split
        return path.parent.name if path.stem == "metadata" and path.parent.name in SPLITS else None

    def default_folder(self, tasks: Sequence[Task]) -> Path:
        if self.gaia_split:
            name = f"gaia-{self.gaia_split}"
        elif isinstance(self.data, str | os.PathLike):
            file = Path(os.path.relpath(expanded(self.data)))
            name = f"{folder_name(file.stem.lower())}-{digest(str(file))[:6]}"
        else:
            name = f"rows-{digest([[task.task_id, task.question] for task in tasks])[:6]}"
        return Path("batches", name)


def for_batch(order: Order, setup: Setup) -> Setup:
    """With the options that every question of a batch has."""
    options = setup.settings.options
    if options.review_plan:
        raise UsageError(
            "A batch runs unattended, so nobody could review its plans. "
            "Use --mode plan without --review-plan."
        )
    if options.remember:
        raise UsageError(
            "A batch keeps nothing in your memory. Leave out --remember, and run "
            "`lilith gaia learn` on the batch afterwards."
        )
    settings = setup.settings.with_options(
        short_answer=True,
        withhold_leaks=True,
        memory=order.memory is not None,
        max_time=options.max_time or TASK_SECONDS,
    )
    return replace(setup, settings=settings, lent_memory=order.memory)


def for_task(order: Order, setup: Setup, task: Task) -> Setup:
    settings = setup.settings
    if order.auto:
        settings = settings.with_options(mode="plan" if task.level in PLANNED_LEVELS else "react")
    return settled(replace(setup, settings=settings, task_id=task.task_id))


def recorded_options(order: Order, setup: Setup) -> dict[str, Any]:
    """All that shapes an answer. A file is known by its content, so that it may move."""
    options = setup.settings.options
    return options.model_dump(mode="json") | {
        "mode": "auto" if order.auto else options.mode,
        "memory": order.memory and f"sha256:{file_digest(order.memory)}",
        "mcp_config": options.mcp_config and options.mcp_config.name,
        "tools": sorted(tool.spec.name for tool in setup.tools),
    }


def task_digest(task: Task) -> str:
    attached = task.attachment and [task.attachment.name, file_digest(task.attachment)]
    return digest([task.question, attached])


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
