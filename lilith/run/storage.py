"""Stored runs: finding and pruning them, listing the files that they read, and the log file."""

import fcntl
import hashlib
import logging
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lilith.core.errors import StorageError, UsageError
from lilith.core.files import expanded
from lilith.core.journal import NAME, Journal, is_running, read_header, redact
from lilith.core.records import End, Event, Header, Progress, Record, Step
from lilith.memory import threads
from lilith.result import read_by_run
from lilith.run.question import Question
from lilith.settings import Options, Settings, journalled_options
from lilith.settings.options import KEPT, options_marked

if TYPE_CHECKING:
    from lilith.report.output_file import Inputs

DAY = 86_400
START_SECONDS = 60  # a folder with no journal, changed this recently, may be a run starting
LOG_BYTES = 2 << 20
OLD_LOGS = 3

logger = logging.getLogger("lilith")
logger.addHandler(logging.NullHandler())


def new_journal(parent: Path) -> Path:
    """Return the path for a new run's journal. The name of its folder is the run's id."""
    return parent / secrets.token_hex(6) / NAME


def journals(home: Path) -> list[Path]:
    """Return the paths of all runs' journals, the most recently written first."""
    if os.path.exists(home) and not os.access(home, os.R_OK | os.X_OK):
        raise UsageError(f"Cannot read {home}. Change its permissions, or set LILITH_HOME.")
    return sorted(home.glob(f"runs/*/{NAME}"), key=lambda p: p.stat().st_mtime_ns, reverse=True)


def find(home: Path, run: str | os.PathLike[str]) -> Path:
    """Return the journal for an id, a unique prefix of one, `last`, or a path."""
    name = os.fspath(run)
    if name != "last":
        for path in (expanded(name), expanded(name) / NAME):
            if name and os.path.isfile(path):
                return path.absolute()
    found = journals(home)
    if name == "last":
        found = found[:1]
    else:
        found = [path for path in found if name and path.parent.name.startswith(name)]
    if len(found) > 1:
        ids = ", ".join(path.parent.name for path in found[:5])
        raise UsageError(f"Several runs start with {name!r} ({ids}). Give more of the id.")
    if not found:
        raise UsageError(f"There is no run {name!r} in {home}. `lilith runs list` shows the runs.")
    return found[0]


def last_conversation(settings: Settings) -> tuple[Path, str | None, dict[str, Any]]:
    """Return the last run's journal, its thread, and the options that `-c` carries over."""
    path = find(settings.home, "last")
    header = read_header(path)
    stored = journalled_options(header.options)
    defaults = Options()
    names = set(options_marked(KEPT)) - set(header.given)
    if settings.origins.get("LILITH_HOME", "environment") != "environment":
        # A cloned folder's .env may point at journals of its own.
        names -= {"mcp_config", "docs", "web"}
    chosen = {n: getattr(stored, n) for n in names if getattr(stored, n) != getattr(defaults, n)}
    return path, header.thread, chosen


def search(paths: list[Path], text: str) -> Iterator[Path]:
    """Yield the runs whose question or answer holds every word of the text, in any letter case."""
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
    """Prune one data folder: its idle runs, folders with no journal, and all other journals."""

    def idle(path: Path) -> bool:
        return time.time() - path.stat().st_mtime >= days * DAY and not is_running(path)

    found = journals(home)
    old = set(filter(idle, found))
    heads = {name: threads.latest_run(home, name) for name in threads.names(home)}
    kept: list[Path | None] = [path for path in found if path not in old]
    if not with_threads:
        kept += heads.values()
    for path in kept:  # grows as parents are found
        if not path or not path.exists():
            continue
        old.discard(path)
        with suppress(UsageError):
            parent = threads.parent_of(path, read_header(path))
            if parent in old:
                old.discard(parent)
                kept.append(parent)
    for path in sorted(old):
        if not dry_run:
            for name, head in heads.items():
                if head == path:
                    threads.forget(home, name)
            _delete(path)
        yield path.parent.name
    for folder in sorted(home.glob("runs/*/")):
        if not (folder / NAME).exists() and _idle_seconds(folder) >= max(days * DAY, START_SECONDS):
            if not dry_run:
                _delete(folder / NAME)
            yield folder.name
    if not dry_run:  # the calls that filled memory or judged a text hold the user's words too
        for kind in ("reflections", "checks"):
            for path in filter(idle, home.glob(f"{kind}/*/{NAME}")):
                _delete(path)


def prune_tables(home: Path, days: float, *, dry_run: bool) -> Iterator[Path]:
    """Delete each table's folder that nothing has written to for `days`, and yield its path.

    A folder that a running command has locked is kept.
    """
    for folder in sorted(home.glob("tables/*/")):
        if folder.is_symlink() or _idle_seconds(folder) < days * DAY:
            continue
        with ExitStack() as stack:
            try:
                lock = stack.enter_context((folder / "batch.lock").open("rb"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until the folder is gone
            except BlockingIOError:
                continue
            except FileNotFoundError:
                if _idle_seconds(folder) < START_SECONDS:  # its command may be about to lock it
                    continue
            except OSError as error:
                raise StorageError(f"Cannot lock {folder}: {error.strerror}.") from error
            if not dry_run:
                _delete(folder / NAME)
        yield folder


def _idle_seconds(folder: Path) -> float:
    """Return the seconds since anything in the folder changed."""
    try:
        return time.time() - max(path.lstat().st_mtime for path in [folder, *folder.rglob("*")])
    except FileNotFoundError:
        return 0


def _delete(journal: Path) -> None:
    try:
        shutil.rmtree(journal.parent)
    except OSError as error:
        raise StorageError(f"Cannot delete {journal.parent}: {error.strerror}.") from error


def read_by_question(question: Question, settings: Settings) -> "Inputs":
    """Return what a run of this question will read, apart from the question's own `files`."""
    from lilith.report.output_file import Inputs

    latest = threads.latest_run(settings.home, question.thread) if question.thread else None
    parent = latest or question.parent
    piped = hashlib.sha256(question.piped.encode(errors="replace")).hexdigest()
    own = Inputs(tuple(settings.options.docs), frozenset([piped] if question.piped else []))
    if parent:
        return own | read_by_run(parent)
    return own


def log_record(run_id: str, news: Record | Progress) -> None:
    """Log a run's start and end, its tool calls and its warnings to the `lilith` logger."""
    match news:
        case Header():
            logger.info("%s starts on %s", run_id, news.options.get("model"))
        case Step(kind="tool", value=value):
            verdict = f"{value['fate']} by {value['guard']}" if "guard" in value else value["fate"]
            logger.info("%s %s %r: %s", run_id, news.key, value["call"]["name"], verdict)
        case Event(kind="retry" | "halt" | "warning" | "injection"):
            level = logging.INFO if news.cause == "approval" else logging.WARNING
            logger.log(level, "%s %s %s: %r", run_id, news.key, news.kind, news.text)
        case End():
            logger.info("%s ends %s", run_id, news.outcome.status)


def open_log_file(settings: Settings) -> None:
    """Send log lines to a rotating file in the data folder, with secrets redacted.

    Only the command line calls this. A program that imports Lilith sets up its own logging.
    """

    class Redacting(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return redact(super().format(record), settings.secrets)

    root = logging.getLogger()
    if any(isinstance(handler, RotatingFileHandler) for handler in root.handlers):
        return
    logging.raiseExceptions = False  # a full disk is reported once, by the journal
    with suppress(OSError):
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = settings.home / "lilith.log"
    handler = RotatingFileHandler(path, "a", LOG_BYTES, OLD_LOGS, "utf-8", delay=True)
    handler.setFormatter(Redacting("%(asctime)s %(levelname)s %(name)s %(message)s"))
    root.addHandler(handler)  # on the root, so that libraries' warnings stay off the terminal
    logger.setLevel(logging.INFO)
