"""Copying a workspace's ordinary files. Links and pipes that code left there stay behind."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lilith.core.errors import ToolError
from lilith.core.files import storing
from lilith.core.workspace import SHARED_MODE, Workspace


def copy_out(workspace: Workspace, paths: Iterable[str], folder: Path) -> list[Path]:
    """Copy files to a folder of the user's, under a new name where theirs is taken."""
    copies = []
    for path in paths:
        target = folder / Workspace(folder).free_name(path)
        with storing(target), workspace.open(path) as file:
            target.parent.mkdir(parents=True, exist_ok=True)
            copy = target.open("xb")
            try:
                with copy:
                    shutil.copyfileobj(file, copy)
            except BaseException:
                target.unlink()
                raise
        copies.append(target)
    return copies


def copy_files(source: Workspace, target: Workspace) -> None:
    """Bring `target` up to date with `source`, and with what is known of its files' origins."""
    there = set(target.files())
    for path in source.files():
        if path not in there or source.digest(path) != target.digest(path):
            _copy(source, path, target, path)
    if source.receipts.exists():
        with storing(target.receipts):
            shutil.copyfile(source.receipts, target.receipts)


def snapshot(source: Workspace, paths: Iterable[str], target: Workspace) -> None:
    """Give `target` these files as they are now. Each content is stored once, under its hash."""
    shared = _shared(source)
    with storing(target.root):
        target.root.mkdir(exist_ok=True)
        for path in paths:
            content = shared.root / source.digest(path)
            if not content.exists():
                shared.root.mkdir(exist_ok=True)
                _copy(source, path, shared, content.name)
            content.chmod(SHARED_MODE)
            try:
                target.share(path, content)
            except ToolError:  # some file systems have no hard links
                _copy(source, path, target, path)


def clone_workspace(source: Workspace, target: Workspace) -> None:
    """Give `target` the files and lent folders of `source`, unless an earlier process did.

    All the clones of a workspace share one copy of each file until they change it or run code.
    """
    if target.root.exists():
        return
    part = Workspace(target.root.with_name(f"{target.root.name}.part"))
    snapshot(source, source.files(), part)
    with storing(target.root):
        for record, copy in (
            (source.receipts, target.receipts),
            (source.loans, target.loans),
            (source.exclusions, target.exclusions),
        ):
            if record.exists():
                shutil.copyfile(record, copy)
        part.root.rename(target.root)


def shrink_clone(source: Workspace, clone: Workspace) -> None:
    """Once a clone's code has ended, share again the files that it left unchanged."""
    shutil.rmtree(clone.index, ignore_errors=True)
    for path in clone.files():
        with suppress(ToolError):
            if (content := _shared(source).root / clone.digest(path)).exists():
                clone.share(path, content)


def _shared(source: Workspace) -> Workspace:
    """Holds each content under its digest. The source keeps its own files: code may hold one."""
    return Workspace(source.root.with_name(f"{source.root.name}.shared"))


def _copy(source: Workspace, path: str, target: Workspace, name: str) -> None:
    with source.open(path) as file, target.writing(name) as copy:
        shutil.copyfileobj(file, copy)
