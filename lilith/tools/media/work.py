"""What the media tools share: slow work that ends with its call, and the files that they make."""

import hashlib
import re
import threading
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath
from typing import TypeVar

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.workspace import Workspace
from lilith.documents import worker
from lilith.documents.document import UnreadableError

T = TypeVar("T")


async def decode(name: str, function: Callable[..., T], *args: object) -> T:
    try:
        return await worker.run(function, *args)
    except UnreadableError as error:
        raise ToolError(f"Cannot use {name}: {error}.") from error


async def stoppable(function: Callable[[threading.Event], T]) -> T:
    """Run in a thread, which cannot be killed: the event tells it that nobody waits any more."""
    abandoned = threading.Event()
    try:
        return await in_thread(partial(function, abandoned))
    finally:
        abandoned.set()


async def is_received(workspace: Workspace, path: str) -> bool:
    """Whether a file, or the archive that holds it, came from outside the model."""
    places = map(str, (path, *PurePosixPath(path).parents))
    file = next((place for place in places if workspace.resolve(place).is_file()), path)
    return await in_thread(partial(workspace.is_received, file))


def save(workspace: Workspace, folder: str, name: str, data: bytes, *, received: bool) -> str:
    """Named by its content too, so that a read-only tool replaces nobody's file. This blocks."""
    stem, _, suffix = re.sub(r"[^\w.-]+", "-", name).rpartition(".")
    path = f"{folder}/{stem[-50:]}-{hashlib.sha256(data).hexdigest()[:6]}.{suffix}"
    workspace.write(path, data)
    if received:
        workspace.receive(path, "downloaded")
    return path
