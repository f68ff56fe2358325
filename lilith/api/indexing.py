"""Indexing a folder with no run, as `lilith index` does."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from lilith.api import runs
from lilith.core import lending
from lilith.core.files import expanded
from lilith.core.workspace import Workspace
from lilith.index import store
from lilith.index.database import Database
from lilith.index.shelf import Report, Shelf, consult


async def index_folder(home: Path, folder: str, show: Callable[[str], None]) -> Report:
    async def reported(indexes: dict[str, Database], report: Report) -> Report:
        return report

    with tempfile.TemporaryDirectory(prefix="lilith-") as scratch:
        workspace = Workspace(Path(scratch, "workspace"))
        workspace.lend(lending.checked([folder]), private=[home])
        shelves = [Shelf(workspace, home, lent) for lent in workspace.lent.values()]
        return await consult(shelves, reported, show)


def clear_index(home: Path, folder: str | None) -> int:
    """The bytes freed. The folder itself may be gone."""
    if folder is None:
        return sum(map(store.clear, _homes(home)))
    return store.discard(store.folder_for(home, Path(os.path.realpath(expanded(folder)))))


def prune_indexes(home: Path, *, dry_run: bool) -> int:
    """Delete the indexes of folders that are gone, and return how many those are."""
    orphans = [index for place in _homes(home) for index in store.orphans(place)]
    return len(orphans) if dry_run else sum(store.discard(index) > 0 for index in orphans)


def _homes(home: Path) -> list[Path]:
    """Return the data folders that keep indexes. Most visitors only link to the shared ones."""
    return [home, *(place for place in runs.visitors(home) if not (place / "indexes").is_symlink())]
