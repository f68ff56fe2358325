"""Bringing the indexes of lent folders and of the workspace up to date before a search.

All plain text is read first. OCR is many times slower, so it follows, with a time of its own.
"""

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
    waiting_for_ocr: list[str] = field(default_factory=list)  # their plain text is searched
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
    ocr_seconds: float = math.inf,
) -> T:
    """Update the wanted files, beginning none after `seconds`, and hand the indexes to `use`.

    OCR then begins no page or picture after `ocr_seconds`, and the next update goes on from there.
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
                updates = []
                for folder in folders:
                    suspects = [folder]
                    index = await in_thread(folder.open)
                    indexes[folder.prefix] = stack.enter_context(closing(index))
                    updates.append(_Update(folder, index, report, show, wanted))
                    await updates[-1].read_plain_text(deadline)
                ocr_deadline = time.monotonic() + ocr_seconds
                for update in updates:
                    suspects = [update.folder]
                    await update.recognise(ocr_deadline)
                    await update.finish()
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
    stamps: dict[str, str] = field(default_factory=dict)  # of the wanted files, smallest first
    stored: set[str] = field(default_factory=set)  # the files that this update has read

    async def read_plain_text(self, deadline: float) -> None:
        """Drop the files that are gone, and read those that changed, without OCR."""
        stats = await in_thread(self._searchable)
        for path in sorted(stats, key=lambda path: (stats[path].st_size, path)):
            if self.wanted(self.folder.prefix + path):
                self.stamps[path] = stamp_of(stats[path])
        known = await self._known()
        if gone := known.keys() - stats.keys():
            await in_thread(partial(self.index.remove, gone))
        await self._catch_up(known, deadline, for_ocr=False)

    async def recognise(self, deadline: float) -> None:
        """Read again, with OCR, the files that wait for it."""
        await self._catch_up(await self._known(), deadline, for_ocr=True)

    async def finish(self) -> None:
        """Erase what was deleted, and fill in the report."""
        prefix = self.folder.prefix
        await in_thread(self._scrub)
        known = await self._known()
        for path, file in known.items():
            if file.problem and path in self.stamps:
                self.report.problems[prefix + path] = file.problem
        self.report.read += len(self.stored)
        left = self._pending(known, for_ocr=False)
        self.report.waiting += sum(prefix + path not in self.report.problems for path in left)
        self.report.waiting_for_ocr += [
            prefix + path for path in self._pending(known, for_ocr=True)
        ]

    def _pending(self, known: dict[str, IndexedFile], *, for_ocr: bool) -> list[str]:
        """Return the files that are new or have changed, or else those that wait for OCR."""
        current = {path for path, file in known.items() if file.stamp == self.stamps.get(path)}
        if for_ocr:
            return [path for path in self.stamps if path in current and known[path].waits_for_ocr]
        return [path for path in self.stamps if path not in current]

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

    async def _catch_up(
        self, known: dict[str, IndexedFile], deadline: float, *, for_ocr: bool
    ) -> None:
        """Wait while another process reads the pending files, and then read what it has left."""
        total = len(self._pending(known, for_ocr=for_ocr))
        if not total:
            return
        while time.monotonic() < deadline:
            with database.claim(self.folder.index_folder, for_ocr=for_ocr) as is_free:
                known = await self._known()
                left = self._pending(known, for_ocr=for_ocr)
                self._draw(max(total - len(left), 0), total, for_ocr=for_ocr)
                if is_free or not left:
                    await self._read_all(left, known, deadline, for_ocr=for_ocr)
                    break
            await anyio.sleep(WAIT_SECONDS)
        self.show("")

    async def _read_all(
        self, paths: list[str], known: dict[str, IndexedFile], deadline: float, *, for_ocr: bool
    ) -> None:
        """Read the files on all cores, beginning none after the deadline."""
        queue = iter(paths)
        done = count(1)

        async def work() -> None:
            for path in queue:
                if time.monotonic() > deadline:
                    return
                if for_ocr:
                    await self._read_with_ocr(known[path], deadline)
                else:
                    await self._read(path, self.stamps[path], known.get(path))
                self._draw(next(done), len(paths), for_ocr=for_ocr)

        await together([work] * min(len(paths), os.cpu_count() or 1))

    def _draw(self, done: int, total: int, *, for_ocr: bool) -> None:
        bar = ("━" * (BAR_CHARS * done // total)).ljust(BAR_CHARS, "╌")
        doing = "OCR" if for_ocr else "indexing"
        self.show(f"{doing} {bar} {done:,}/{total:,} {self.folder.prefix}")

    async def _read(self, path: str, stamp: str, before: IndexedFile | None) -> None:
        """Read one file's plain text into the index, or record why it cannot be read."""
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
            entry = await self._prepare(path, data, 0, {})
        except UnreadableError as error:
            entry = database.PreparedFile(problem=str(error).rstrip("."))
            is_repeat = bool(before and (before.digest, before.problem) == (digest, entry.problem))
            if _deserves_retry(error, is_repeat):
                stamp = ""  # which no file has, so it stays stale
            if is_repeat:  # replacing the entry would cost a scrub
                await in_thread(partial(self.index.restamp, path, stamp))
                return
        await in_thread(partial(self.index.put, path, entry, stamp, digest))
        self.stored.add(path)

    async def _read_with_ocr(self, file: IndexedFile, deadline: float) -> None:
        """Go on with one file's OCR until it is done or the time is up. A failure loses no text."""
        name = self.folder.prefix + file.path
        try:
            data, digest = await in_thread(partial(self._load, name))
            recognised = await in_thread(partial(self.index.recognised, digest))
            while (seconds := deadline - time.monotonic()) > 0:
                seconds = min(seconds, database.OCR_SECONDS)
                entry = await self._prepare(file.path, data, seconds, recognised)
                await in_thread(partial(self.index.put, file.path, entry, file.stamp, digest))
                self.stored.add(file.path)
                if not entry.waits_for_ocr or entry.recognised == recognised:
                    return
                recognised = entry.recognised
        except (ToolError, UnreadableError) as error:
            problem = f"OCR failed: {str(error).rstrip('.')}"
            if isinstance(error, ToolError) or _deserves_retry(error, is_repeat=True):
                self.report.problems[name] = problem
            else:
                await in_thread(partial(self.index.give_up_ocr, file.path, problem))

    async def _prepare(
        self, path: str, data: bytes, ocr_seconds: float, recognised: dict[str, str]
    ) -> database.PreparedFile:
        """Run `prepare_file` in a worker process."""
        arguments = (data, self.folder.prefix, path, ocr_seconds, recognised)
        return await worker.run(database.prepare_file, *arguments, timeout=FILE_SECONDS)

    def _load(self, name: str) -> tuple[bytes, str]:
        """Return a file's bytes and their digest."""
        data = self.folder.workspace.read(name)
        return data, hashlib.sha256(data).hexdigest()


def _deserves_retry(error: UnreadableError, is_repeat: bool) -> bool:
    """Return whether the failure may not be the file's fault.

    Running out of time twice is the file's, or else every search would wait for it again.
    """
    if isinstance(error, worker.OvertimeError):
        return not is_repeat
    return isinstance(error, ParserError)
