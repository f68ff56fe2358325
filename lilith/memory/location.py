"""Which memory file is the user's."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lilith.memory.store import Memory

NAME = "memory.sqlite"

_ephemeral: ContextVar[Path | None] = ContextVar("ephemeral_memory", default=None)


def own_memory(home: Path) -> Path:
    return _ephemeral.get() or home / NAME


@contextmanager
def ephemeral_memory() -> Iterator["Memory"]:
    """An empty memory that runs inside the block use in place of the real one. It ends with it."""
    from lilith.memory.store import Memory

    with TemporaryDirectory(prefix="lilith-") as folder:
        token = _ephemeral.set(path := Path(folder, NAME))
        try:
            yield Memory(path)
        finally:
            _ephemeral.reset(token)
