"""The folder of runs: naming, finding and pruning them."""

import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lilith.core.errors import UsageError
from lilith.core.journal import NAME, JournalWriter, read_header
from lilith.memory import threads

DAY = 86_400


def new_journal(parent: Path) -> Path:
    """Where a new run's journal goes. The name of its folder is the run's id."""
    return parent / secrets.token_hex(6) / NAME


def journals(home: Path) -> list[Path]:
    """The one last written to first."""
    return sorted(home.glob(f"runs/*/{NAME}"), key=lambda p: p.stat().st_mtime_ns, reverse=True)


def find(home: Path, run: str | os.PathLike[str]) -> Path:
    """The journal for an id, a unique prefix of one, `last`, or a path."""
    name = os.fspath(run)
    if name != "last":
        for path in (Path(name).expanduser(), Path(name).expanduser() / NAME):
            if name and os.path.isfile(path):
                return path.absolute()
    found = journals(home)
    found = (
        found[:1]
        if name == "last"
        else [p for p in found if name and p.parent.name.startswith(name)]
    )
    if len(found) > 1:
        ids = ", ".join(path.parent.name for path in found[:5])
        raise UsageError(f"Several runs start with {name!r} ({ids}). Give more of the id.")
    if not found:
        raise UsageError(f"There is no run {name!r} in {home}. `lilith runs list` shows the runs.")
    return found[0]


def last_conversation(home: Path) -> tuple[Path, str | None]:
    """The last run, and the thread that it belongs to."""
    path = find(home, "last")
    return path, read_header(path).thread


def prune(home: Path, days: float, *, with_threads: bool, dry_run: bool) -> Iterator[str]:
    """Delete the runs idle for `days`, unless a kept run continues them. Yields their ids."""
    found = journals(home)
    old = {path for path in found if time.time() - path.stat().st_mtime >= days * DAY}
    heads = {name: threads.latest_run(home, name) for name in threads.names(home)}
    kept = [*(set(found) - old), *(() if with_threads else heads.values())]
    kept += [path for path in old if _is_running(path)]
    for path in kept:  # grows as parents are found
        if path and path.exists():
            old.discard(path)
            with suppress(UsageError):
                if (parent := threads.parent_of(path, read_header(path))) in old:
                    old.discard(parent)
                    kept.append(parent)
    for path in sorted(old):
        if not dry_run:
            for name in (name for name, head in heads.items() if head == path):
                threads.forget(home, name)
            shutil.rmtree(path.parent)
        yield path.parent.name


def _is_running(path: Path) -> bool:
    try:
        JournalWriter(path, ()).close()
    except UsageError:
        return True
    return False
