"""The search index on disk: what it keeps of a file, its SQLite tables, and its folder.

An index is a cache, so one that is damaged or out of date is built again. Terms are stemmed before
they are stored, so FTS5 only splits them at spaces.
"""

import fcntl
import hashlib
import json
import math
import os
import re
import shutil
import sqlite3
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple

from lilith.core.files import write_atomically
from lilith.documents import formats, ocr
from lilith.documents.document import Allowance
from lilith.documents.structure import is_row
from lilith.index.passages import ENGLISH, Passage, language_of, split_passages, terms

OCR_SECONDS = 3000  # for one file, before what is recognised so far is stored
WAITING = "it waits for OCR"
OPENING_CHARS = 1000
MAX_GAPS = 3
_PROPERTIES = re.compile(r"^\[File properties: .*", re.MULTILINE)
_CAMEL_CASE_BREAK = re.compile("(?<=[a-z])(?=[A-Z])")

BUSY_SECONDS = 60
_SCHEMA = """
create table if not exists files (
    id integer primary key, path text unique, stamp text, digest text, language text,
    problem text, is_plain integer, text_digest text, waits_for_ocr integer, recognised text
);
create index if not exists contents on files (digest);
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
_PASSAGE_COLUMNS = "start, page, member, member_start, text, heading, columns"
_FILE_COLUMNS = "id, path, stamp, digest, language, problem, is_plain, text_digest, waits_for_ocr"

FORMAT = 5  # of the tables, the readers' text, the terms and the passages
SOURCE = "source"  # the file beside an index that holds the path of its lent folder
OCR_LOCK = "ocr.lock"  # claimed in place of the folder, so that new plain text need not wait
# Errors of the machine, which a new index would meet too.
_NOT_DAMAGE = {
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_NOMEM, sqlite3.SQLITE_BUSY),
    *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM),
}


@dataclass(frozen=True)
class PreparedPassage:
    """A passage with its search terms, separated by spaces."""

    passage: Passage
    body: str
    titles: str
    length: int  # in terms
    rows: float  # the share of its lines that are rows of a table


@dataclass(frozen=True)
class PreparedFile:
    """All that the index stores of one file's content."""

    passages: tuple[PreparedPassage, ...] = ()
    language: str = ENGLISH
    name: str = ""  # the terms of its path
    opening: str = ""  # the terms of its first lines, which hold its title, author and date
    problem: str = ""  # why it, or a part of it, could not be read
    is_plain: bool = False  # whether its text is all that its reader gives
    text_digest: str = ""  # the same for copies; empty where the text does not tell
    waits_for_ocr: bool = False
    recognised: dict[str, str] = field(default_factory=dict)  # as in `Allowance`


def prepare_file(
    data: bytes, prefix: str, path: str, ocr_seconds: float, recognised: dict[str, str]
) -> PreparedFile:
    """Read a file's bytes and prepare its text for the index. This runs in a worker process.

    OCR goes on from what is `recognised` already, and begins no picture after `ocr_seconds`.
    """
    allowance = Allowance(
        ocr_seconds=ocr_seconds, embedded_ocr_seconds=math.inf, recognised=dict(recognised)
    )
    document = formats.read_within(allowance, data, prefix + path)
    waits = ocr.OUT_OF_TIME in allowance.gaps
    gaps = [gap for gap in dict.fromkeys(allowance.gaps) if gap != ocr.OUT_OF_TIME]
    text = document.text.replace(ocr.OUT_OF_TIME, WAITING) if waits else document.text
    is_all_text = not allowance.gaps and ocr.NOTHING_FOUND not in text
    return replace(
        prepare_text(text, path),
        problem="; ".join(gaps[:MAX_GAPS]).encode(errors="replace").decode(),
        is_plain=not (document.overview or document.tables or waits),
        text_digest=_text_digest(text, prefix + path) if is_all_text else "",
        waits_for_ocr=waits,
        recognised=allowance.recognised,
    )


def _text_digest(text: str, name: str) -> str:
    """Return a digest of a file's text, without what changes when it is renamed or saved again."""
    content = _PROPERTIES.sub("", text).replace(f"{name}/", "").strip()
    return hashlib.sha256(content.encode(errors="replace")).hexdigest()


def prepare_text(text: str, path: str = "", size: int | None = None) -> PreparedFile:
    """Cut a text into passages of about `size` characters, and work out their search terms."""
    text = text.encode(errors="replace").decode()  # SQLite takes no lone surrogate
    language = language_of(text)
    name = _CAMEL_CASE_BREAK.sub(" ", path.removesuffix(PurePosixPath(path).suffix))
    return PreparedFile(
        tuple(
            _prepare_passage(passage, titles, language)
            for passage, titles in split_passages(text, size)
        ),
        language,
        " ".join(terms(name, language)),
        " ".join(terms(text[:OPENING_CHARS], language)),
    )


def _prepare_passage(passage: Passage, titles: str, language: str) -> PreparedPassage:
    body = terms(passage.text, language)
    lines = list(filter(None, passage.text.split("\n")))
    rows = sum(map(is_row, lines)) / max(len(lines), 1)
    return PreparedPassage(
        passage, " ".join(body), " ".join(terms(titles, language)), len(body), rows
    )


class IndexedFile(NamedTuple):
    """A row of the `files` table."""

    id: int
    path: str
    stamp: str  # changes whenever the content may have
    digest: str
    language: str
    problem: str
    is_plain: bool
    text_digest: str
    waits_for_ocr: bool


class PassageSize(NamedTuple):
    """A passage's file, its length in terms, and the share of its lines that are table rows."""

    file: int
    length: int
    rows: float


class Database:
    """One index. Its methods block, threads take turns, and other processes see whole files."""

    def __init__(self, path: Path | Literal[":memory:"]) -> None:
        self._lock = threading.RLock()
        self._sql = sqlite3.connect(
            path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._sql.executescript(
                f"pragma journal_mode=wal; pragma synchronous=normal; {_SCHEMA}"
            )
        except BaseException:
            self._sql.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._sql.close()

    @contextmanager
    def transaction(self, kind: Literal["deferred", "immediate"] = "deferred") -> Iterator[None]:
        """Run the block as one transaction, keeping other threads out."""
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

    def put(self, path: str, entry: PreparedFile, stamp: str = "", digest: str = "") -> None:
        """Store a file, replacing what was stored under its path."""
        with self.transaction("immediate"):
            before = self.file(path)
            is_same_content = bool(before and digest and before.digest == digest)
            self._delete(path, needs_scrub=not is_same_content)
            file = self._insert(
                "files",
                path=path,
                stamp=stamp,
                digest=digest,
                language=entry.language,
                problem=entry.problem,
                is_plain=entry.is_plain,
                text_digest=entry.text_digest,
                waits_for_ocr=entry.waits_for_ocr,
                recognised=json.dumps(entry.recognised),
            )
            self._insert("file_terms", rowid=file, name=entry.name, opening=entry.opening)
            for prepared in entry.passages:
                self._put_passage(file, prepared)

    def _put_passage(self, file: int, prepared: PreparedPassage) -> None:
        row = self._insert(
            "passages",
            file=file,
            length=prepared.length,
            rows=prepared.rows,
            **vars(prepared.passage),
        )
        self._insert("passage_terms", rowid=row, body=prepared.body, titles=prepared.titles)

    def restamp(self, path: str, stamp: str) -> None:
        """Record a file's new stamp, when its content has not changed."""
        self._run("update files set stamp = ? where path = ?", stamp, path)

    def give_up_ocr(self, path: str, problem: str) -> None:
        """Record that a file waits for OCR no longer, and why. Its text stays."""
        self._run("update files set waits_for_ocr = 0, problem = ? where path = ?", problem, path)

    def recognised(self, digest: str) -> dict[str, str]:
        """Return what OCR has read so far in the files that have this content."""
        texts: dict[str, str] = {}
        for (stored,) in self._run("select recognised from files where digest = ?", digest):
            texts |= json.loads(stored)
        return texts

    def remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            with self.transaction("immediate"):
                self._delete(path)

    def _delete(self, path: str, *, needs_scrub: bool = True) -> None:
        for (file,) in self._run("select id from files where path = ?", path):
            passages = "select id from passages where file = ?"
            self._run(f"delete from passage_terms where rowid in ({passages})", file)
            self._run("delete from passages where file = ?", file)
            self._run("delete from file_terms where rowid = ?", file)
            self._run("delete from files where id = ?", file)
            if needs_scrub:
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

    def files(self) -> list[IndexedFile]:
        rows = self._run(f"select {_FILE_COLUMNS} from files order by path")
        return [IndexedFile(*row) for row in rows]

    def file(self, path: str) -> IndexedFile | None:
        rows = self._run(f"select {_FILE_COLUMNS} from files where path = ?", path)
        return IndexedFile(*rows[0]) if rows else None

    def text(self, file: int) -> str:
        """Return a file's whole text."""
        rows = self._run("select text from passages where file = ? order by id", file)
        return "".join(text for (text,) in rows)

    def passage(self, row: int) -> Passage:
        return Passage(*self._run(f"select {_PASSAGE_COLUMNS} from passages where id = ?", row)[0])

    def sizes(self) -> dict[int, PassageSize]:
        """Return the size of every passage by its id, in the order of the files' text."""
        rows = self._run("select id, file, length, rows from passages order by file, id")
        return {row: PassageSize(file, length, share) for row, file, length, share in rows}

    def counts(self, term: str) -> dict[int, int]:
        """Return how often a term occurs in each passage that holds it."""
        where = "term = ? and col = 'body'"
        return dict(
            self._run(f"select doc, count(*) from occurrences where {where} group by doc", term)
        )

    def matching(
        self, column: Literal["body", "titles", "name", "opening"], query: str
    ) -> set[int]:
        """Return the ids of the passages or files that match a query in FTS5's syntax."""
        table = "passage_terms" if column in ("body", "titles") else "file_terms"
        rows = self._run(f"select rowid from {table} where {column} match ?", query)
        return {row for (row,) in rows}


# Index folders


def folder_for(home: Path, root: Path) -> Path:
    """Return the folder that holds the index of the lent folder `root`."""
    return home / "indexes" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def path_in(folder: Path) -> Path:
    """Return the path of the current index's file in an index folder."""
    return folder / f"{_index_version()}.sqlite"


@cache
def _index_version() -> str:
    """Return a name that changes whenever the same file would give other text or terms."""
    versions = [metadata.version(name) for name in ("lilith-agent", "pystemmer")]
    return "-".join([str(FORMAT), *versions, "ocr" if ocr.is_installed() else "plain"])


def open_index(folder: Path, root: Path | None = None) -> Database:
    """Open or make the index in `folder`. `root` is the lent folder that it is of."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the documents' text
    if root and not (folder / SOURCE).exists():
        write_atomically(folder / SOURCE, os.fsencode(root))
    for earlier in folder.glob("*.sqlite*"):
        if not earlier.name.startswith(path_in(folder).name):
            earlier.unlink(missing_ok=True)
    return Database(path_in(folder))


def is_damaged_index(error: Exception) -> bool:
    """Return whether an error means a damaged index, which rebuilding would mend."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
    return isinstance(error, sqlite3.Error) and code & 0xFF not in _NOT_DAMAGE


@contextmanager
def claim(folder: Path, *, for_ocr: bool = False) -> Iterator[bool]:
    """Try to lock an index against other writers for the block, and yield whether that worked.

    OCR has a lock of its own.
    """
    if for_ocr:
        handle = os.open(folder / OCR_LOCK, os.O_RDONLY | os.O_CREAT, 0o600)
    else:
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
    with (
        suppress(FileNotFoundError, NotADirectoryError),
        claim(folder) as is_free,
        claim(folder, for_ocr=True) as is_free_of_ocr,
    ):
        if is_free and is_free_of_ocr:
            size = sum(file.stat().st_size for file in folder.iterdir())
            shutil.rmtree(folder)
            return size
    return 0


def clear_indexes(home: Path) -> int:
    """Delete the indexes of all lent folders, and return the bytes freed."""
    return sum(map(discard, list(home.glob("indexes/*"))))


def orphaned_indexes(home: Path) -> list[Path]:
    """Return the indexes whose folder is gone, and those too old to say which it was."""
    return [folder for folder in sorted(home.glob("indexes/*/")) if _is_orphan(folder)]


def _is_orphan(folder: Path) -> bool:
    try:
        return not stat.S_ISDIR(os.stat((folder / SOURCE).read_bytes()).st_mode)
    except OSError as error:  # a folder that is only closed to us has not vanished
        return isinstance(error, FileNotFoundError | NotADirectoryError)
