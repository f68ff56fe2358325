"""Noticing what cells do: the files that they read, and libraries that need adapting."""

import ctypes
import mmap
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

# MERGED hooks: Noticing what cells do: the files that they read, and libraries that need adapting.

MAX_OPENED = 200
FIGURES = "lilith.sandbox.guest.figures"


def watch_reads(workspace: str) -> set[str]:
    """A set that gains each workspace file that is opened for reading."""
    opened: set[str] = set()

    def hear(event: str, args: tuple[Any, ...]) -> None:
        reads = (event == "open" and not args[2] & os.O_WRONLY) or event == "sqlite3.connect"
        if reads and len(opened) < MAX_OPENED:
            with suppress(OSError, TypeError):  # a descriptor instead of a path
                path = os.path.abspath(os.fsdecode(args[0]))
                if path.startswith(f"{workspace}/") and os.path.isfile(path):
                    opened.add(path.removeprefix(f"{workspace}/"))

    sys.addaudithook(hear)
    return opened


class _Adapter:
    """An import finder that finds nothing, but acts just before a library loads."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "matplotlib.pyplot":
            sys.modules["matplotlib"].use(f"module://{FIGURES}")
        elif name == "multiprocessing.synchronize" and sys.platform == "linux":
            install()


def watch_imports() -> None:
    sys.meta_path.insert(0, _Adapter())


def save_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        from lilith.sandbox.guest.figures import save_all

        save_all(pyplot)


# MERGED semaphores: Locks for forked `multiprocessing` workers, without /dev/shm, which other programs share.

_multiprocessing = import_module("_multiprocessing")
Named = _multiprocessing.SemLock
_alive: list[object] = []  # the C library can close only a semaphore that has a name


class Unnamed:
    SEM_VALUE_MAX = Named.SEM_VALUE_MAX

    def __new__(cls, kind: int, value: int, maxvalue: int, name: str, forked: bool) -> Any:
        if not forked:
            raise OSError("Only the fork start method of multiprocessing works in the sandbox.")
        memory = ctypes.c_char.from_buffer(mmap.mmap(-1, mmap.PAGESIZE))
        ctypes.CDLL(None).sem_init(ctypes.byref(memory), 1, value)
        lock = Named._rebuild(ctypes.addressof(memory), kind, maxvalue, None)
        _alive.append((memory, lock))
        return lock


def install() -> None:
    from multiprocessing.heap import Arena

    vars(_multiprocessing)["SemLock"] = Unnamed
    Arena._dir_candidates = []  # type: ignore[attr-defined]
