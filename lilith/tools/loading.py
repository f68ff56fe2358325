"""What the tools that take a file share: its bytes, work on them, and the files made from them."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath
from typing import TypeVar

from lilith.core import lending
from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.messages import Image
from lilith.core.workspace import Contents, Workspace
from lilith.documents import images, worker
from lilith.documents.document import UnreadableError

# MERGED loading: What the tools that take a file share: its bytes, work on them, and the files made from them.

T = TypeVar("T")


async def load(workspace: Workspace, path: str) -> bytes:
    """The bytes of a workspace file, or of a member of an archive there."""
    file, member = split_path(workspace, path)
    data = await in_thread(partial(workspace.read, file))
    return await in_worker(path, worker.extract, data, member) if member else data


async def is_received(workspace: Workspace, path: str) -> bool:
    """Whether a file, or the archive that holds it, came from outside the model."""
    return await in_thread(lambda: workspace.is_received(split_path(workspace, path)[0]))


def split_path(workspace: Workspace, path: str) -> tuple[str, str]:
    """The file that a path leads to, and the rest of the path inside that file."""
    if not workspace.resolve(path).exists():
        for parent in PurePosixPath(path).parents:
            if workspace.resolve(str(parent)).is_file():
                return str(parent), str(PurePosixPath(path).relative_to(parent))
    return path, ""


@contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise ToolError(f"Cannot read {name}: {str(error).rstrip('.')}.") from error


async def in_worker(name: str, function: Callable[..., T], *args: object) -> T:
    with naming(name):
        return await worker.run(function, *args)


async def as_image(name: str, data: bytes) -> Image:
    return Image(*await in_worker(name, images.prepare, data))


async def save_made(
    workspace: Workspace, folder: str, name: str, data: bytes, *, received: bool
) -> str:
    """Named by its content too, so that a read-only tool replaces nobody's file."""

    def write() -> str:
        stem, _, suffix = re.sub(r"[^\w.-]+", "-", name).rpartition(".")
        path = f"{folder}/{stem[-50:]}-{hashlib.sha256(data).hexdigest()[:6]}.{suffix}"
        workspace.write(path, data)
        if received:
            workspace.receive(path, "downloaded")
        return path

    return await in_thread(write)


# MERGED listing: The files that a path stands for, the run's own and lent ones alike.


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
    return "\n".join([*(f"[{note}]" for note in lending.summary(left_out)), *lines])
