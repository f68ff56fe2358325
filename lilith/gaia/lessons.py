"""Lessons from a scored batch, and lending them to another."""

from pathlib import Path

from lilith.api import remembering
from lilith.core.errors import StorageError, UsageError
from lilith.gaia.score import score_batch
from lilith.memory.store import Memory
from lilith.settings import Settings


async def learn_from(batch: Path, file: Path, settings: Settings) -> remembering.Learnt:
    """A task that the provider or the disk failed teaches nothing, and is left out."""
    score = score_batch(batch)
    cases = [
        remembering.Case(task.journal, task.task_id, bool(task.correct), task.gold)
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
    return await remembering.learn(settings, file, cases)


def check_lent(file: Path) -> None:
    if not file.is_file():
        raise UsageError(f"There is no memory file {file}. `lilith gaia learn DIR` makes one.")
    try:
        Memory(file).get_recent_episodes(1)
    except StorageError as error:
        raise UsageError(str(error)) from error
