"""Copying a workspace's ordinary files. Links and pipes that code left there stay behind."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from lilith.core.files import storing
from lilith.core.workspace import Workspace


def copy_out(workspace: Workspace, paths: Iterable[str], folder: Path) -> list[Path]:
    """Copy files to a folder of the user's, under a new name where theirs is taken."""
    copies = []
    for path in paths:
        target = folder / Workspace(folder).free_name(path)
        with storing(target), workspace.open(path) as file:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as copy:
                shutil.copyfileobj(file, copy)
        copies.append(target)
    return copies


def copy_files(source: Workspace, target: Workspace) -> None:
    """Bring `target` up to date with `source`, and with what is known of its files' origins."""
    there = set(target.files())
    for path in source.files():
        with source.open(path) as file:
            data = file.read()
        if path not in there or not _holds(target, path, data):
            target.write(path, data)
    if source.receipts.exists():
        with storing(target.receipts):
            shutil.copyfile(source.receipts, target.receipts)


def _holds(workspace: Workspace, path: str, data: bytes) -> bool:
    with workspace.open(path) as file:
        return file.read() == data


def clone_workspace(source: Workspace, target: Workspace) -> None:
    """Make `target` a copy of `source`, unless an earlier process did."""
    if target.root.exists():
        return
    part = Workspace(target.root.with_name(f"{target.root.name}.part"))
    with storing(target.root):
        part.root.mkdir(exist_ok=True)
        copy_files(source, part)
        if part.receipts.exists():
            part.receipts.replace(target.receipts)
        part.root.rename(target.root)
