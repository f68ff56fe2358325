"""Bringing the indexes of lent folders and of the workspace up to date before a search."""

import hashlib
import math
import os
import sqlite3
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeVar

import anyio

from lilith.core.concurrency import in_thread, together
from lilith.core.errors import ToolError
from lilith.core.lending import LentFolder, Survey, printable
from lilith.core.lending import stamp as stamp_of
from lilith.core.workspace import Workspace
from lilith.documents import worker
from lilith.documents.document import UnreadableError
from lilith.documents.worker_process import ParserError
from lilith.index import database
from lilith.index.database import Database, IndexedFile

T = TypeVar("T")
FILE_SECONDS = database.OCR_SECONDS + 300
WAIT_SECONDS = 0.3
BAR_CHARS = 20


@dataclass
class IndexReport:
    """How an update went. Paths are as the model knows them."""

    files: int = 0
    read: int = 0
    waiting: int = 0  # not read yet, for lack of time
    problems: dict[str, str] = field(default_factory=dict)  # of the files that were tried
    left_out: dict[str, str] = field(default_factory=dict)  # what was not tried, and why
    hidden: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class IndexedFolder:
    """The files of a lent folder, or else the workspace's own, with their index."""

    workspace: Workspace
    home: Path
    lent: LentFolder | None = None

    @property
    def prefix(self) -> str:
        """Return what the model writes before the paths of these files."""
        return f"{self.lent.name}/" if self.lent else ""

    @property
    def index_folder(self) -> Path:
        """Return where the index is. A workspace's lies beside it, and is deleted with it."""
        if self.lent:
            return database.folder_for(self.home, self.lent.root)
        return self.workspace.index

    def survey(self) -> Survey:
        """List the files. Raise ToolError if a lent folder cannot be opened."""
        if not self.lent:
            return Survey({p: s for p, s in self.workspace.stats().items() if p == printable(p)})
        found = self.lent.survey()
        if found.error:  # a drive that is unplugged must not empty its index
            raise ToolError(f"The folder {self.prefix} cannot be opened: {found.error.strerror}.")
        return found

    def open(self) -> Database:
        return database.open_index(self.index_folder, self.lent.root if self.lent else None)

    def stored_text(self, path: str) -> str:
        """Return a file's text if the index has all that its reader would give, or else ""."""
        if not database.path_in(self.index_folder).exists():
            return ""
        with suppress(sqlite3.Error, ToolError):
            with self.workspace.open(path) as opened:
                stamp = stamp_of(os.fstat(opened.fileno()))
            with (
                closing(Database(database.path_in(self.index_folder))) as index,
                index.transaction(),
            ):
                file = index.file(path.removeprefix(self.prefix))
                if file and file.is_plain and file.stamp == stamp:
                    return index.text(file.id)
        return ""


async def update_and_use(
    folders: Sequence[IndexedFolder],
    use: Callable[[dict[str, Database], IndexReport], Awaitable[T]],
    show: Callable[[str], None],
    wanted: Callable[[str], bool] = lambda path: True,
    seconds: float = math.inf,
) -> T:
    """Update the wanted files, beginning none after `seconds`, and hand the indexes to `use`.

    `show` gets a progress bar as a line of text, and an empty line when the bar is finished.
    """
    deadline = time.monotonic() + seconds
    rebuilt: set[IndexedFolder] = set()
    while True:
        report = IndexReport()
        indexes: dict[str, Database] = {}
        suspects: list[IndexedFolder] = []  # whose index may be the damaged one
        try:
            with ExitStack() as stack:
                for folder in folders:
                    suspects = [folder]
                    index = await in_thread(folder.open)
                    indexes[folder.prefix] = stack.enter_context(closing(index))
                    await _Update(folder, index, report, show, wanted, deadline).run()
                suspects = list(folders)
                return await use(indexes, report)
        except (sqlite3.Error, OSError) as error:
            if not database.is_damaged_index(error) or rebuilt.issuperset(suspects):
                raise ToolError(
                    f"The index cannot be used: {getattr(error, 'strerror', None) or error}. It "
                    "needs free space in a writable LILITH_HOME."
                ) from error
            for folder in suspects:
                await in_thread(partial(database.discard, folder.index_folder))
            rebuilt.update(suspects)


@dataclass
class _Update:
    """One update of one index. Each file is stored once read, so an interruption loses little."""

    folder: IndexedFolder
    index: Database
    report: IndexReport
    show: Callable[[str], None]
    wanted: Callable[[str], bool]
    deadline: float

    async def run(self) -> None:
        """Drop the files that are gone, read those that changed, and fill in the report."""
        prefix = self.folder.prefix
        stats = await in_thread(self._searchable)
        smallest_first = sorted(stats, key=lambda path: (stats[path].st_size, path))
        stamps = {
            path: stamp_of(stats[path]) for path in smallest_first if self.wanted(prefix + path)
        }
        known = await self._known()
        if gone := known.keys() - stats.keys():
            await in_thread(partial(self.index.remove, gone))
        if stale := _stale(stamps, known):
            await self._catch_up(stale)
            known = await self._known()
            self.show("")
        await in_thread(self._scrub)
        for path, file in known.items():
            if file.problem and path in stamps:
                self.report.problems[prefix + path] = file.problem
        left = _stale(stamps, known)
        self.report.waiting += sum(prefix + path not in self.report.problems for path in left)

    def _searchable(self) -> dict[str, os.stat_result]:
        """Return the files that may have text, and report the rest."""
        found = self.folder.survey()
        prefix = self.folder.prefix
        self.report.files += sum(self.wanted(prefix + path) for path in found.files)
        self.report.hidden += [prefix + path for path in found.hidden]
        for path, reason in found.left_out.items():
            if self.wanted(prefix + path):
                self.report.left_out[prefix + path] = reason
        return {path: status for path, status in found.files.items() if path not in found.left_out}

    def _scrub(self) -> None:
        """Erase the words of deleted and changed files, unless another writer will do so."""
        if self.index.deletions():
            with database.claim(self.folder.index_folder) as is_free:
                if is_free:
                    self.index.scrub()

    async def _known(self) -> dict[str, IndexedFile]:
        return {file.path: file for file in await in_thread(self.index.files)}

    async def _catch_up(self, stale: dict[str, str]) -> None:
        """Wait while another process reads the files, and then read what it has left."""
        while time.monotonic() < self.deadline:
            with database.claim(self.folder.index_folder) as is_free:
                known = await self._known()
                left = _stale(stale, known)
                self._draw(len(stale) - len(left), len(stale))
                if is_free or not left:
                    await self._read_all(left, known)
                    return
            await anyio.sleep(WAIT_SECONDS)

    async def _read_all(self, stale: dict[str, str], known: dict[str, IndexedFile]) -> None:
        """Read the stale files on all cores, beginning none after the deadline."""
        queue = iter(stale.items())
        done = count(1)

        async def work() -> None:
            for path, stamp in queue:
                if time.monotonic() > self.deadline:
                    return
                await self._read(path, stamp, known.get(path))
                self._draw(next(done), len(stale))

        await together([work] * min(len(stale), os.cpu_count() or 1))

    def _draw(self, done: int, total: int) -> None:
        bar = ("━" * (BAR_CHARS * done // total)).ljust(BAR_CHARS, "╌")
        self.show(f"indexing {bar} {done:,}/{total:,} {self.folder.prefix}")

    async def _read(self, path: str, stamp: str, before: IndexedFile | None) -> None:
        """Read one file into the index, or record why it cannot be read."""
        prefix = self.folder.prefix
        try:
            data, digest = await in_thread(partial(self._load, prefix + path))
        except ToolError as error:  # the cause may pass, so the index does not remember it
            self.report.problems[prefix + path] = str(error).rstrip(".")
            await in_thread(partial(self.index.remove, [path]))
            return
        if before and before.digest == digest and not before.problem:
            await in_thread(partial(self.index.restamp, path, stamp))
            return
        try:
            entry = await worker.run(
                database.prepare_file, data, prefix, path, timeout=FILE_SECONDS
            )
        except UnreadableError as error:
            entry = database.PreparedFile(problem=str(error).rstrip("."))
            is_repeat = bool(before and (before.digest, before.problem) == (digest, entry.problem))
            if _deserves_retry(error, is_repeat):
                stamp = ""  # which no file has, so it stays stale
            if is_repeat:  # replacing the entry would cost a scrub
                await in_thread(partial(self.index.restamp, path, stamp))
                return
        await in_thread(partial(self.index.put, path, entry, stamp, digest))
        self.report.read += 1

    def _load(self, name: str) -> tuple[bytes, str]:
        """Return a file's bytes and their digest."""
        data = self.folder.workspace.read(name)
        return data, hashlib.sha256(data).hexdigest()


def _stale(stamps: dict[str, str], known: dict[str, IndexedFile]) -> dict[str, str]:
    """Return the stamps of the files that are new or have changed."""
    return {
        path: stamp
        for path, stamp in stamps.items()
        if path not in known or known[path].stamp != stamp
    }


def _deserves_retry(error: UnreadableError, is_repeat: bool) -> bool:
    """Return whether the failure may not be the file's fault.

    Running out of time twice is the file's, or else every search would wait for it again.
    """
    if isinstance(error, worker.OvertimeError):
        return not is_repeat
    return isinstance(error, ParserError)
