"""Reading, listing and saving workspace files, for all the tools that take a path."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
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
from lilith.documents.document import UnreadableError, counted

T = TypeVar("T")


async def load(workspace: Workspace, path: str) -> bytes:
    """Return the bytes of a workspace file, or of a member of an archive there."""
    file, member = split_path(workspace, path)
    data = await in_thread(partial(workspace.read, file))
    if member:
        return await in_worker(path, worker.extract, data, member)
    return data


async def is_received(workspace: Workspace, path: str) -> bool:
    """Return whether a file, or the archive that holds it, came from outside the model."""
    return await in_thread(lambda: workspace.is_received(split_path(workspace, path)[0]))


def split_path(workspace: Workspace, path: str) -> tuple[str, str]:
    """Split a path such as a.zip/b.txt into the file and the member inside it, if any."""
    if not workspace.resolve(path).exists():
        for parent in PurePosixPath(path).parents:
            if workspace.resolve(str(parent)).is_file():
                return str(parent), str(PurePosixPath(path).relative_to(parent))
    return path, ""


@contextmanager
def naming_unreadable(name: str) -> Iterator[None]:
    """Turn an UnreadableError in the block into a ToolError that names the file."""
    try:
        yield
    except UnreadableError as error:
        raise ToolError(f"Cannot read {name}: {str(error).rstrip('.')}.") from error


async def in_worker(name: str, function: Callable[..., T], *args: object) -> T:
    """Run a function in a worker process. If the file `name` is unreadable, raise ToolError."""
    with naming_unreadable(name):
        return await worker.run(function, *args)


async def as_image(name: str, data: bytes) -> Image:
    """Convert a picture's bytes to an image that a model accepts."""
    return Image(*await in_worker(name, images.prepare, data))


def sizes_of(pictures: Iterable[Image]) -> str:
    """Return the sizes at which pictures are shown, such as "2000x1500 px". Crops count in them."""
    sizes = ["{}x{}".format(*images.dimensions(picture.data)) for picture in pictures]
    if len(set(sizes)) == 1:
        del sizes[1:]
    return f"{', '.join(sizes)} px"


async def save_generated(
    workspace: Workspace, folder: str, name: str, data: bytes, *, received: bool
) -> str:
    """Save a file that a tool made, and return its path.

    The name includes a hash of the content, so a read-only tool never overwrites another file.
    """

    def write() -> str:
        stem, _, suffix = re.sub(r"[^\w.-]+", "-", name).rpartition(".")
        path = f"{folder}/{stem[-50:]}-{hashlib.sha256(data).hexdigest()[:6]}.{suffix}"
        workspace.write(path, data)
        if received:
            workspace.receive(path, "downloaded")
        return path

    return await in_thread(write)


def is_folder(workspace: Workspace, path: str) -> bool:
    return os.path.isdir(workspace.resolve(path))


def files_under(workspace: Workspace, path: str) -> tuple[str, Contents]:
    """Return the folder prefix of the files at or below `path`, and those files."""
    name = workspace.canonical(path)
    if is_folder(workspace, path):
        folder = "" if name == "." else f"{name}/"
        return folder, workspace.contents(folder)
    with workspace.open(path) as file:
        return name[: name.rfind("/") + 1], Contents({name: os.fstat(file.fileno())}, {})


def list_folder(workspace: Workspace, path: str) -> str:
    """Return a folder's subfolders with their file counts, then its files with their sizes."""
    folder, found = files_under(workspace, path)
    subfolders: Counter[str] = Counter()
    files = []
    for file, stat in found.files.items():
        name, slash, _ = file.removeprefix(folder).partition("/")
        if slash:
            subfolders[name] += 1
        else:
            files.append(f"{folder}{name} ({counted(stat.st_size, 'byte')})")
    lines = [f"{folder}{name}/ ({counted(size, 'file')})" for name, size in subfolders.items()]
    lines += files
    return with_left_out(lines or ["There are no files."], found.left_out)


def with_left_out(lines: list[str], left_out: dict[str, str]) -> str:
    """Return a list of files as text, with notes on the files that were left out.

    The notes come first, because a long list would push them off the page.
    """
    return "\n".join([*(f"[{note}]" for note in lending.left_out_lines(left_out)), *lines])
