"""Writing files so that a crash or a full disk damages nothing, and storing a journal's blobs."""

import hashlib
import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, SerializationInfo, ValidationInfo

from lilith.core.errors import StorageError


@contextmanager
def storing(path: Path) -> Iterator[None]:
    """Turn an OSError in the block into a StorageError that names `path` and the remedy."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror or error}. Free some space there, or choose a "
            "writable folder (LILITH_HOME for runs). What was written before is kept."
        ) from error


def write_atomically(path: Path, data: bytes, *, keep_mode: bool = False) -> None:
    """Replace or make a file in one step. With `keep_mode`, a private file stays private."""
    part = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}.part")
    try:
        if keep_mode and path.exists():
            part.touch(mode=0o600)
        part.write_bytes(data)
        if keep_mode and path.exists():
            shutil.copymode(path, part)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def expanded(path: str | os.PathLike[str]) -> Path:
    """Return the path with `~` expanded.

    As in a shell, `~name` of an unknown user stays as it is, where `Path.expanduser` would raise.
    """
    return Path(os.path.expanduser(path))


class Blobs:
    """Images and whole source texts, kept beside the journal in files named by their hash."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, data: bytes) -> str:
        """Store the bytes, unless they are there already, and return their name."""
        name = hashlib.sha256(data).hexdigest()
        path = self.folder / name
        if not path.exists():
            with storing(path):
                self.folder.mkdir(exist_ok=True)
                write_atomically(path, data)
        return name

    def get(self, name: str) -> bytes:
        """Return a blob, or no bytes if it is missing, so that a journal copied alone opens."""
        path = self.folder / name
        if re.fullmatch("[0-9a-f]{64}", name) and path.exists():
            return path.read_bytes()
        return b""


def _store(data: bytes, info: SerializationInfo) -> str:
    assert isinstance(info.context, Blobs)
    return info.context.put(data)


def _load(value: object, info: ValidationInfo) -> object:
    if isinstance(value, str) and isinstance(info.context, Blobs):
        return info.context.get(value)
    return value


Blob = Annotated[bytes, PlainSerializer(_store, when_used="json"), BeforeValidator(_load)]
"""Bytes that the journal writes as the name of their file."""
