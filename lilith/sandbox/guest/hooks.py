"""Hooks in the kernel: recording which files cells read, and adapting libraries to the sandbox."""

import ctypes
import mmap
import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from lilith.sandbox.guest import pictures
from lilith.sandbox.guest.limits import MAX_OPENED

FIGURES = "lilith.sandbox.guest.figures"

_multiprocessing = import_module("_multiprocessing")
_NamedSemaphore = _multiprocessing.SemLock
_alive: list[object] = []  # the C library can close only a semaphore that has a name


def watch_reads(workspace: str) -> set[str]:
    """Return a set that gains each workspace file that is opened for reading from now on."""
    opened: set[str] = set()

    def on_audit_event(event: str, args: tuple[Any, ...]) -> None:
        opens_to_read = event == "open" and not args[2] & os.O_WRONLY
        reads = opens_to_read or event == "sqlite3.connect"
        if reads and len(opened) < MAX_OPENED:
            with suppress(OSError, TypeError):  # a descriptor instead of a path
                path = os.path.abspath(os.fsdecode(args[0]))
                if path.startswith(f"{workspace}/") and os.path.isfile(path):
                    opened.add(path.removeprefix(f"{workspace}/"))

    sys.addaudithook(on_audit_event)
    return opened


class _ImportHook:
    """An import finder that adapts libraries as they load."""

    def find_spec(self, name: str, path: Any, *_: object) -> ModuleSpec | None:
        if name == "PIL.ImageShow" and (spec := PathFinder.find_spec(name, path)):
            spec.loader = _ViewerLoader(name, spec.origin or "")
            return spec
        if name == "matplotlib.pyplot":
            sys.modules["matplotlib"].use(f"module://{FIGURES}")
        elif name == "multiprocessing.synchronize" and sys.platform == "linux":
            _use_unnamed_semaphores()
        return None


class _ViewerLoader(SourceFileLoader):
    """Loads Pillow's list of viewers, and puts first one that shows an image to the model."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        module.register(self, order=0)

    def show(self, image: object, **_: object) -> bool:
        pictures.show(image)
        return True


def watch_imports() -> None:
    """Adapt matplotlib, Pillow and multiprocessing to the sandbox when a cell imports them."""
    sys.meta_path.insert(0, _ImportHook())


def save_figures() -> None:
    """Save and close the figures that a cell has left open."""
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        from lilith.sandbox.guest.figures import save_all

        save_all(pyplot)


class _UnnamedSemaphore:
    """A lock for forked `multiprocessing` workers that avoids /dev/shm, which others share."""

    SEM_VALUE_MAX = _NamedSemaphore.SEM_VALUE_MAX

    def __new__(cls, kind: int, value: int, maxvalue: int, name: str, forked: bool) -> Any:
        if not forked:
            raise OSError("Only the fork start method of multiprocessing works in the sandbox.")
        memory = ctypes.c_char.from_buffer(mmap.mmap(-1, mmap.PAGESIZE))
        ctypes.CDLL(None).sem_init(ctypes.byref(memory), 1, value)
        lock = _NamedSemaphore._rebuild(ctypes.addressof(memory), kind, maxvalue, None)
        _alive.append((memory, lock))
        return lock


def _use_unnamed_semaphores() -> None:
    """Make `multiprocessing` keep its locks and shared memory out of /dev/shm."""
    from multiprocessing.heap import Arena

    vars(_multiprocessing)["SemLock"] = _UnnamedSemaphore
    Arena._dir_candidates = []  # type: ignore[attr-defined]
