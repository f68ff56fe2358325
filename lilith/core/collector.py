"""Keeping the garbage collector from work that finds nothing."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

OBJECTS_PER_RUN = 1000  # about what a run holds while it waits for a reply


def import_quickly(name: str) -> ModuleType:
    """An import makes many objects and no garbage, so collecting meanwhile only costs time."""
    if not gc.isenabled():  # whoever paused it, perhaps another thread, starts it again
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.enable()


class _Threshold:
    """The number of new objects that starts a collection. A program's own choice is kept."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a collection may end an abandoned run in mid-change
        self._runs = self._own = self._raised = 0

    def count(self, change: int) -> None:
        with self._lock:
            self._runs += change
            if (current := gc.get_threshold()[0]) != self._raised:
                self._own = current
            self._raised = self._own and self._own + OBJECTS_PER_RUN * max(self._runs - 1, 0)
            gc.set_threshold(self._raised)


_threshold = _Threshold()


@contextmanager
def room_for_a_run() -> Iterator[None]:
    """Runs that wait together hold many objects, which each collection would walk in vain."""
    _threshold.count(1)
    try:
        yield
    finally:
        _threshold.count(-1)
