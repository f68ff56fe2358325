"""Noticing what cells do: the files that they read, and libraries that need adapting."""

import os
import sys
from contextlib import suppress
from typing import Any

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
            from lilith.sandbox.guest.semaphores import install

            install()


def watch_imports() -> None:
    sys.meta_path.insert(0, _Adapter())


def save_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        from lilith.sandbox.guest.figures import save_all

        save_all(pyplot)
