"""Batches of GAIA questions, and their scores."""

from importlib import import_module
from typing import TYPE_CHECKING

from lilith.gaia.exact_match import is_correct

__all__ = ["is_correct", "load", "run", "run_async"]

if TYPE_CHECKING:
    from lilith.gaia.library import load, run, run_async
else:

    def __getattr__(name: str) -> object:
        if name in __all__:  # imported on first use, so that the scorer alone is quick to import
            return getattr(import_module("lilith.gaia.library"), name)
        raise AttributeError(f"module 'lilith.gaia' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
