"""An index's tables, in SQLite with FTS5. The terms come ready, so FTS5 only parts them."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from lilith.index.entries import Entry, Termed
from lilith.index.passages import Passage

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
