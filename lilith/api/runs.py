"""The folder of runs: naming, finding and pruning them."""

import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from lilith.core.errors import StorageError, UsageError
from lilith.core.files import expanded
from lilith.core.journal import NAME, Journal, is_running, read_header
from lilith.memory import threads
from lilith.settings import Options, Settings, journalled_options
from lilith.settings.options import KEPT, marked

DAY = 86_400
START_SECONDS = 60  # a folder with no journal that was written to since may be a run that starts


def new_journal(parent: Path) -> Path:
    """Where a new run's journal goes. The name of its folder is the run's id."""
    return parent / secrets.token_hex(6) / NAME


def journals(home: Path) -> list[Path]:
    """The one last written to first."""
    if os.path.exists(home) and not os.access(home, os.R_OK | os.X_OK):
        raise UsageError(f"Cannot read {home}. Change its permissions, or set LILITH_HOME.")
    return sorted(home.glob(f"runs/*/{NAME}"), key=lambda p: p.stat().st_mtime_ns, reverse=True)


def find(home: Path, run: str | os.PathLike[str]) -> Path:
    """The journal for an id, a unique prefix of one, `last`, or a path."""
    name = os.fspath(run)
    if name != "last":
        for path in (expanded(name), expanded(name) / NAME):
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


def last_conversation(settings: Settings) -> tuple[Path, str | None, dict[str, Any]]:
    """The last run, its thread, and the model, tools and caps that were chosen for it."""
    path = find(settings.home, "last")
    header = read_header(path)
    stored, defaults = journalled_options(header.options), Options()
    names = set(marked(KEPT)) - set(header.given)
    if settings.origins.get("LILITH_HOME", "environment") != "environment":
        # A cloned folder's .env may point at journals of its own.
        names -= {"mcp_config", "docs", "web"}
    chosen = {n: getattr(stored, n) for n in names if getattr(stored, n) != getattr(defaults, n)}
    return path, header.thread, chosen


def search(paths: list[Path], text: str) -> Iterator[Path]:
    """The runs whose question or answer holds every word of the text, in any letter case."""
    words = text.casefold().split()
    for path in paths:
        with suppress(UsageError):
            journal = Journal.read(path)
            answer = journal.outcome.answer if journal.outcome else ""
            said = f"{journal.header.question}\n{answer}".casefold()
            if all(word in said for word in words):
                yield path


def visitors(home: Path) -> list[Path]:
    """Return the data folders of the web app's visitors."""
    return [folder for folder in sorted(home.glob("visitors/*/")) if not folder.is_symlink()]


def prune(home: Path, days: float, *, with_threads: bool, dry_run: bool) -> Iterator[str]:
    """Delete the runs idle for `days`, unless a kept run continues them, and yield their ids.

    Every run of a visitor is in a chat, so their idle chats go whatever `with_threads` says.
    """
    yield from _prune(home, days, with_threads, dry_run)
    for visitor in visitors(home):
        yield from _prune(visitor, days, True, dry_run)


def _prune(home: Path, days: float, with_threads: bool, dry_run: bool) -> Iterator[str]:
    def idle(path: Path) -> bool:
        return time.time() - path.stat().st_mtime >= days * DAY and not is_running(path)

    found = journals(home)
    old = set(filter(idle, found))
    heads = {name: threads.latest_run(home, name) for name in threads.names(home)}
    kept = [*(set(found) - old), *(() if with_threads else heads.values())]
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
            _delete(path)
        yield path.parent.name
    for folder in sorted(home.glob("runs/*/")):
        if not (folder / NAME).exists() and _idle_seconds(folder) >= max(days * DAY, START_SECONDS):
            if not dry_run:
                _delete(folder / NAME)
            yield folder.name
    if not dry_run:  # the calls that filled memory, which hold the user's words too
        for path in filter(idle, home.glob(f"reflections/*/{NAME}")):
            _delete(path)


def _idle_seconds(folder: Path) -> float:
    try:
        return time.time() - max(path.lstat().st_mtime for path in [folder, *folder.rglob("*")])
    except FileNotFoundError:
        return 0


def _delete(journal: Path) -> None:
    try:
        shutil.rmtree(journal.parent)
    except OSError as error:
        raise StorageError(f"Cannot delete {journal.parent}: {error.strerror}.") from error
