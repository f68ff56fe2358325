"""The files that a path stands for, the run's own and lent ones alike."""

import os
from collections import Counter

from lilith.core import omissions
from lilith.core.workspace import Contents, Workspace


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def is_folder(workspace: Workspace, path: str) -> bool:
    return os.path.isdir(workspace.resolve(path))


def under(workspace: Workspace, path: str) -> tuple[str, Contents]:
    """The files at or below `path`, and the folder's name with which all of theirs begin."""
    name = workspace.canonical(path)
    if is_folder(workspace, path):
        folder = "" if name == "." else f"{name}/"
        return folder, workspace.contents(folder)
    with workspace.open(path) as file:
        return name[: name.rfind("/") + 1], Contents({name: os.fstat(file.fileno())}, {})


def listing(workspace: Workspace, path: str) -> str:
    folder, found = under(workspace, path)
    names = {file.removeprefix(folder): stat for file, stat in found.files.items()}
    inner = Counter(name.partition("/")[0] for name in names if "/" in name)
    lines = [f"{folder}{name}/ ({count(files, 'file')})" for name, files in inner.items()]
    lines += [
        f"{folder}{name} ({count(stat.st_size, 'byte')})"
        for name, stat in names.items()
        if "/" not in name
    ]
    return with_left_out(lines or ["There are no files."], found.left_out)


def with_left_out(lines: list[str], left_out: dict[str, str]) -> str:
    """Return a list of files as text, after the notes, which a long list would push off a page."""
    return "\n".join([*(f"[{note}]" for note in omissions.summary(left_out)), *lines])
