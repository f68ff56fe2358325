"""Where indexes are kept. Each is a cache: one that is damaged or out of date is made anew."""

import fcntl
import hashlib
import os
import shutil
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from lilith.core.files import write_atomically
from lilith.documents import ocr
from lilith.index.database import Database

FORMAT = 2  # of the tables, the terms and the passages
SOURCE = "source"  # the file beside an index that holds the path of its lent folder
# Errors of the machine, which a new index would meet too.
NOT_DAMAGE = {
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM, sqlite3.SQLITE_BUSY),
    *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM),
}


def folder_for(home: Path, root: Path) -> Path:
    """Where the index of a lent folder is."""
    return home / "indexes" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def path_in(folder: Path) -> Path:
    return folder / f"{_edition()}.sqlite"


@cache
def _edition() -> str:
    """Changes when the same file would give other text or other terms."""
    versions = [metadata.version(name) for name in ("lilith-agent", "pystemmer")]
    return "-".join([str(FORMAT), *versions, "ocr" if ocr.is_installed() else "plain"])


def open_in(folder: Path, root: Path | None = None) -> Database:
    """Open or make the index in `folder`. `root` is the lent folder that it is of."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the documents' text
    if root and not (folder / SOURCE).exists():
        write_atomically(folder / SOURCE, os.fsencode(root))
    for earlier in folder.glob("*.sqlite*"):
        if not earlier.name.startswith(path_in(folder).name):
            earlier.unlink(missing_ok=True)
    return Database(path_in(folder))


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
    return isinstance(error, sqlite3.Error) and code & 0xFF not in NOT_DAMAGE


@contextmanager
def claim(folder: Path) -> Iterator[bool]:
    """Whether nobody else is changing this index. If so, nobody will until the block ends."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
    finally:
        os.close(handle)


def discard(folder: Path) -> int:
    """Delete an index unless it is being built, and return the bytes freed."""
    with suppress(FileNotFoundError, NotADirectoryError), claim(folder) as is_free:
        if is_free:
            size = sum(file.stat().st_size for file in folder.iterdir())
            shutil.rmtree(folder)
            return size
    return 0


def clear(home: Path) -> int:
    """Delete the indexes of all lent folders, and return the bytes freed."""
    return sum(map(discard, list(home.glob("indexes/*"))))


def orphans(home: Path) -> list[Path]:
    """Return the indexes whose folder is gone, and those too old to say which it was."""
    return [folder for folder in sorted(home.glob("indexes/*/")) if _is_orphan(folder)]


def _is_orphan(folder: Path) -> bool:
    try:
        return not stat.S_ISDIR(os.stat((folder / SOURCE).read_bytes()).st_mode)
    except OSError as error:  # a folder that is only closed to us has not vanished
        return isinstance(error, FileNotFoundError | NotADirectoryError)
