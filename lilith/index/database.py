"""An index's tables, in SQLite with FTS5. The terms come ready, so FTS5 only parts them."""

import fcntl
import hashlib
import os
import re
import shutil
import sqlite3
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple

from lilith.core.files import write_atomically
from lilith.documents import formats, ocr
from lilith.index.passages import ENGLISH, Passage, is_row, language_of, split, terms

# MERGED entries: What the index keeps of one file. Worker processes make these, so that all cores share in it.

OCR_SECONDS = 3000
OPENING_CHARS = 1000
MAX_GAPS = 3
CAMEL_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True)
class Termed:
    """A passage with its terms, parted by spaces."""

    passage: Passage
    body: str
    titles: str
    length: int  # in terms
    rows: float  # the share of its lines that are rows of a table


@dataclass(frozen=True)
class Entry:
    passages: tuple[Termed, ...] = ()
    language: str = ENGLISH
    name: str = ""  # the terms of its path
    opening: str = ""  # the terms of its first lines, which hold its title, author and date
    problem: str = ""  # why it, or a part of it, could not be read
    is_plain: bool = False  # whether its text is all that its reader gives


def of_file(data: bytes, prefix: str, path: str) -> Entry:
    document = formats.read(data, prefix + path, ocr_seconds=OCR_SECONDS)
    return replace(
        of_text(document.text, path),
        problem="; ".join(document.gaps[:MAX_GAPS]).encode(errors="replace").decode(),
        is_plain=not (document.overview or document.tables),
    )


def of_text(text: str, path: str = "", size: int | None = None) -> Entry:
    text = text.encode(errors="replace").decode()  # SQLite takes no lone surrogate
    language = language_of(text)
    name = CAMEL_HUMP.sub(" ", path.removesuffix(PurePosixPath(path).suffix))
    return Entry(
        tuple(_termed(passage, titles, language) for passage, titles in split(text, size)),
        language,
        " ".join(terms(name, language)),
        " ".join(terms(text[:OPENING_CHARS], language)),
    )


def _termed(passage: Passage, titles: str, language: str) -> Termed:
    body, lines = terms(passage.text, language), [*filter(None, passage.text.split("\n"))]
    rows = sum(map(is_row, lines)) / max(len(lines), 1)
    return Termed(passage, " ".join(body), " ".join(terms(titles, language)), len(body), rows)


# MERGED database: An index's tables, in SQLite with FTS5. The terms come ready, so FTS5 only parts them.

BUSY_SECONDS = 60
SCHEMA = """
create table if not exists files (
    id integer primary key, path text unique, stamp text, digest text, language text,
    problem text, is_plain integer
);
create table if not exists passages (
    id integer primary key, file integer, length integer, rows real,
    start integer, page integer, member text, member_start integer, heading text, columns text,
    text text
);
create index if not exists sizes on passages (file, id, length, rows);
create virtual table if not exists passage_terms using fts5(
    body, titles, tokenize=ascii, columnsize=0
);
create virtual table if not exists file_terms using fts5(
    name, opening, tokenize=ascii, columnsize=0
);
create virtual table if not exists occurrences using fts5vocab(passage_terms, instance);
"""
PASSAGE = "start, page, member, member_start, text, heading, columns"


class File(NamedTuple):
    id: int
    path: str
    stamp: str  # changes whenever the content may have
    digest: str
    language: str
    problem: str
    is_plain: bool


class Size(NamedTuple):
    file: int
    length: int
    rows: float


class Database:
    """Its methods block. Threads take turns, and other processes see whole files only."""

    def __init__(self, path: Path | Literal[":memory:"]) -> None:
        self._lock = threading.RLock()
        self._sql = sqlite3.connect(
            path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._sql.executescript(f"pragma journal_mode=wal; pragma synchronous=normal; {SCHEMA}")
        except BaseException:
            self._sql.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._sql.close()

    @contextmanager
    def transaction(self, kind: Literal["deferred", "immediate"] = "deferred") -> Iterator[None]:
        with self._lock, self._sql:
            self._sql.execute(f"begin {kind}")
            yield

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._sql.execute(statement, values).fetchall()

    def _insert(self, table: str, **row: object) -> int:
        marks = ", ".join("?" * len(row))
        statement = f"insert into {table} ({', '.join(row)}) values ({marks})"
        return self._sql.execute(statement, list(row.values())).lastrowid or 0

    def put(self, path: str, entry: Entry, stamp: str = "", digest: str = "") -> None:
        with self.transaction("immediate"):
            self._delete(path)
            file = self._insert(
                "files",
                path=path,
                stamp=stamp,
                digest=digest,
                language=entry.language,
                problem=entry.problem,
                is_plain=entry.is_plain,
            )
            self._insert("file_terms", rowid=file, name=entry.name, opening=entry.opening)
            for termed in entry.passages:
                self._put_passage(file, termed)

    def _put_passage(self, file: int, termed: Termed) -> None:
        row = self._insert(
            "passages", file=file, length=termed.length, rows=termed.rows, **vars(termed.passage)
        )
        self._insert("passage_terms", rowid=row, body=termed.body, titles=termed.titles)

    def restamp(self, path: str, stamp: str) -> None:
        self._run("update files set stamp = ? where path = ?", stamp, path)

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            with self.transaction("immediate"):
                self._delete(path)

    def _delete(self, path: str) -> None:
        for (file,) in self._run("select id from files where path = ?", path):
            passages = "select id from passages where file = ?"
            self._run(f"delete from passage_terms where rowid in ({passages})", file)
            self._run("delete from passages where file = ?", file)
            self._run("delete from file_terms where rowid = ?", file)
            self._run("delete from files where id = ?", file)
            self._run(f"pragma user_version = {self.deletions() + 1}")

    def deletions(self) -> int:
        """Return how many files were deleted or replaced since the last `scrub`.

        The count is stored with each deletion, so that a killed process leaves it for the next.
        """
        return int(self._run("pragma user_version")[0][0])

    def scrub(self) -> None:
        """Erase what deleted rows leave on disk: in FTS5's segments, in free pages, in the log."""
        while deletions := self.deletions():
            for table in ("passage_terms", "file_terms"):
                self._run(f"insert into {table} ({table}) values ('optimize')")
            self._run("vacuum")
            is_held_by_reader = self._run("pragma wal_checkpoint(truncate)")[0][0]
            if is_held_by_reader:
                return
            with self.transaction("immediate"):
                self._run(f"pragma user_version = {self.deletions() - deletions}")

    def files(self) -> list[File]:
        return [File(*row) for row in self._run("select * from files order by path")]

    def file(self, path: str) -> File | None:
        rows = self._run("select * from files where path = ?", path)
        return File(*rows[0]) if rows else None

    def text(self, file: int) -> str:
        rows = self._run("select text from passages where file = ? order by id", file)
        return "".join(text for (text,) in rows)

    def passage(self, row: int) -> Passage:
        return Passage(*self._run(f"select {PASSAGE} from passages where id = ?", row)[0])

    def sizes(self) -> dict[int, Size]:
        rows = self._run("select id, file, length, rows from passages order by file, id")
        return {row: Size(file, length, share) for row, file, length, share in rows}

    def counts(self, term: str) -> dict[int, int]:
        """How often each passage holds a term."""
        where = "term = ? and col = 'body'"
        return dict(
            self._run(f"select doc, count(*) from occurrences where {where} group by doc", term)
        )

    def matching(
        self, column: Literal["body", "titles", "name", "opening"], query: str
    ) -> set[int]:
        """The passages or files that match a query in FTS5's syntax."""
        table = "passage_terms" if column in ("body", "titles") else "file_terms"
        rows = self._run(f"select rowid from {table} where {column} match ?", query)
        return {row for (row,) in rows}


# MERGED store: Where indexes are kept. Each is a cache: one that is damaged or out of date is made anew.

FORMAT = 2  # of the tables, the terms and the passages
SOURCE = "source"  # the file beside an index that holds the path of its lent folder
# Errors of the machine, which a new index would meet too.
NOT_DAMAGE = {
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM, sqlite3.SQLITE_BUSY),
    *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM),
}


def folder_for(home: Path, root: Path) -> Path:
    """Where the index of a lent folder is."""
    return home / "indexes" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def path_in(folder: Path) -> Path:
    return folder / f"{_edition()}.sqlite"


@cache
def _edition() -> str:
    """Changes when the same file would give other text or other terms."""
    versions = [metadata.version(name) for name in ("lilith-agent", "pystemmer")]
    return "-".join([str(FORMAT), *versions, "ocr" if ocr.is_installed() else "plain"])


def open_in(folder: Path, root: Path | None = None) -> Database:
    """Open or make the index in `folder`. `root` is the lent folder that it is of."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the documents' text
    if root and not (folder / SOURCE).exists():
        write_atomically(folder / SOURCE, os.fsencode(root))
    for earlier in folder.glob("*.sqlite*"):
        if not earlier.name.startswith(path_in(folder).name):
            earlier.unlink(missing_ok=True)
    return Database(path_in(folder))


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
    return isinstance(error, sqlite3.Error) and code & 0xFF not in NOT_DAMAGE


@contextmanager
def claim(folder: Path) -> Iterator[bool]:
    """Whether nobody else is changing this index. If so, nobody will until the block ends."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
    finally:
        os.close(handle)


def discard(folder: Path) -> int:
    """Delete an index unless it is being built, and return the bytes freed."""
    with suppress(FileNotFoundError, NotADirectoryError), claim(folder) as is_free:
        if is_free:
            size = sum(file.stat().st_size for file in folder.iterdir())
            shutil.rmtree(folder)
            return size
    return 0


def clear(home: Path) -> int:
    """Delete the indexes of all lent folders, and return the bytes freed."""
    return sum(map(discard, list(home.glob("indexes/*"))))


def orphans(home: Path) -> list[Path]:
    """Return the indexes whose folder is gone, and those too old to say which it was."""
    return [folder for folder in sorted(home.glob("indexes/*/")) if _is_orphan(folder)]


def _is_orphan(folder: Path) -> bool:
    try:
        return not stat.S_ISDIR(os.stat((folder / SOURCE).read_bytes()).st_mode)
    except OSError as error:  # a folder that is only closed to us has not vanished
        return isinstance(error, FileNotFoundError | NotADirectoryError)
