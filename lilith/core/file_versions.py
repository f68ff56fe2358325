"""Telling whether a lent file is still as it was when a run read it.

Lent files are read where they lie, so the user may edit them during a run or between its turns.
"""

import hashlib
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePosixPath

from lilith.core.errors import ToolError
from lilith.core.lending import stamp
from lilith.core.workspace import Workspace

MAX_HASHED_BYTES = 64 << 20  # a larger file is known by its size and times
REMEMBERED_FILES = 4096
UNKNOWN = "unknown"  # the version of a file that changed while it was read. It equals no other.


def versions_read(workspace: Workspace, names: Iterable[str], started: float) -> dict[str, str]:
    """Return the version of each lent file among the names that a call read. This blocks.

    `started` is the time at which the call began.
    """
    versions = {}
    for name in filter(workspace.lender, dict.fromkeys(names)):
        with suppress(ToolError, OSError):
            version, changed_at = _state(workspace, name)
            versions[name] = UNKNOWN if started < changed_at <= time.time() else version
    return versions


def has_changed(workspace: Workspace, name: str, versions: Mapping[str, str], when: float) -> bool:
    """Return whether a source that a call read is a lent file that has since changed or gone.

    A journal before format 3 has no `versions`, so there the call's time, `when`, decides.
    """
    if name not in versions and not workspace.lender(name):
        return False
    try:
        version, changed_at = _state(workspace, name)
    except (ToolError, OSError):
        return True
    if name in versions:
        return version != versions[name]
    return changed_at > when


def holding_file(workspace: Workspace, name: str) -> str:
    """Return the path of the file that is or holds a source. Raise ToolError if there is none."""
    path = PurePosixPath(name)
    while path.name and not workspace.resolve(str(path)).is_file():  # a member of an archive
        path = path.parent
    if not path.name:
        raise ToolError(f"There is no file {name!r}.")
    return str(path)


def _state(workspace: Workspace, name: str) -> tuple[str, float]:
    """Return the version of the file that is or holds a source, and when it last changed."""
    place = workspace.resolve(holding_file(workspace, name))
    status = place.stat()
    if status.st_size > MAX_HASHED_BYTES:
        return stamp(status), status.st_ctime
    return _digest(str(place), stamp(status)), status.st_ctime


@lru_cache(maxsize=REMEMBERED_FILES)
def _digest(place: str, file_stamp: str) -> str:
    """Return a short hash of a file. `file_stamp` makes the cache miss once it has changed."""
    # A pipe or a link may have taken the file's place just now.
    with open(os.open(place, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
        return hashlib.sha256(file.read(MAX_HASHED_BYTES) or b"").hexdigest()[:16]
