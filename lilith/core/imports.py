"""Importing large packages quickly."""

import gc
from importlib import import_module
from types import ModuleType


def import_quickly(name: str) -> ModuleType:
    """An import makes many objects and no garbage, so collecting meanwhile only costs time."""
    if not gc.isenabled():  # whoever paused it, perhaps another thread, starts it again
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.enable()
