"""Paths that a user names, and writing so that a crash or a full disk damages nothing."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lilith.core.errors import StorageError


@contextmanager
def storing(path: Path) -> Iterator[None]:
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
    """With `~` resolved. As in a shell, `~name` of no user is a plain name, where Path raises."""
    return Path(os.path.expanduser(path))
