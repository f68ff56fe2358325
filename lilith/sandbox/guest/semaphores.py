"""Locks for forked `multiprocessing` workers, without /dev/shm, which other programs share."""

import ctypes
import mmap
from importlib import import_module
from typing import Any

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
