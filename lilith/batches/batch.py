"""What a caller asks of a batch, beyond the agent that answers its questions."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lilith.batches.folder import MAX_EPOCHS
from lilith.batches.questions import Task, folder_name
from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.scope import digest
from lilith.gaia.dataset import SPLITS, Data
from lilith.run.question import PathLike

CONCURRENCY = 4
MAX_CONCURRENCY = 256
GAIA_YEAR = "2023"
GAIA_FILES = ("metadata.parquet", "metadata.jsonl")


@dataclass(frozen=True, kw_only=True)
class Batch:
    data: Data = None
    split: str = "validation"
    level: int | None = None
    limit: int | None = None
    task_ids: Sequence[str] = ()
    epochs: int | None = None  # None leaves each task those that it has, and gives a new one 1
    out: PathLike | None = None
    force: bool = False
    dry_run: bool = False  # forecast the cost, and neither run nor write anything
    leak_filter: bool = True
    concurrency: int = CONCURRENCY
    cluster: str | None = None
    max_cost: float | None = None  # of the whole batch; a question's cap is among its options
    memory: Path | None = None
    auto: bool = False  # choose each question's mode by its level

    def __post_init__(self) -> None:
        if not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise UsageError(f"--concurrency must be between 1 and {MAX_CONCURRENCY}.")
        if self.epochs is not None and self.epochs not in range(1, MAX_EPOCHS + 1):
            raise UsageError(f"--epochs must be a whole number between 1 and {MAX_EPOCHS}.")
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

    @property
    def question_files(self) -> list[Path]:
        """The question file, or each form in which a folder has the split. Rows have none."""
        if not isinstance(self.data, str | os.PathLike):
            return []
        path = Path(os.path.abspath(expanded(self.data)))
        if not path.is_dir():
            return [path]
        for place in (path / GAIA_YEAR / self.split, path / self.split, path):
            if any((place / name).is_file() for name in GAIA_FILES):
                return sorted(place.glob("metadata.*"))
        return []

    @property
    def is_public(self) -> bool:
        """Whether the data is one of GAIA's own splits, whose attachments are published."""
        own = {(GAIA_YEAR, split, name) for split in SPLITS for name in GAIA_FILES}
        return self.data is None or any(file.parts[-3:] in own for file in self.question_files)

    def default_folder(self, tasks: Sequence[Task]) -> Path:
        if self.gaia_split:
            name = f"gaia-{self.gaia_split}"
        elif isinstance(self.data, str | os.PathLike):
            file = Path(os.path.relpath(expanded(self.data)))
            name = f"{folder_name(file.stem.lower())}-{digest(str(file))[:6]}"
        else:
            name = f"rows-{digest([[task.task_id, task.question] for task in tasks])[:6]}"
        return Path("batches", name)
