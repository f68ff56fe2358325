"""The SQLite file of facts and episodes. docs/formats.md describes it."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, fields
from pathlib import Path

from lilith.core.errors import StorageError, UsageError
from lilith.core.files import storing
from lilith.memory.entries import Entry, Kind
from lilith.memory.terms import terms

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"Lili")
LOCK_SECONDS = 5.0
MAX_QUERY_CHARS = 4000
MAX_QUERY_TERMS = 64
MAX_RANKED = 400  # matches scored for one query

_IF_DAMAGED = "If it is damaged, move it away to start afresh"
_PERMISSIONS = "Check its permissions, and its folder's"
_REMEDIES = {
    sqlite3.SQLITE_BUSY: "Try again",
    sqlite3.SQLITE_FULL: "Free some space there",
    sqlite3.SQLITE_IOERR: "Check that its disk has room",
    sqlite3.SQLITE_READONLY: _PERMISSIONS,
    sqlite3.SQLITE_CANTOPEN: _PERMISSIONS,
}
_SCHEMA = (
    """CREATE TABLE entries (
        number INTEGER PRIMARY KEY, kind TEXT NOT NULL, summary TEXT NOT NULL, task TEXT NOT NULL,
        outcome TEXT NOT NULL, tools TEXT NOT NULL, actor TEXT NOT NULL, origin TEXT NOT NULL,
        task_id TEXT NOT NULL, time REAL NOT NULL, id TEXT NOT NULL UNIQUE)""",
    "CREATE INDEX by_time ON entries (kind, time)",
    # Words are split before they get here, so the tokenizer has only to stem them.
    "CREATE VIRTUAL TABLE search USING fts5(terms, tokenize = 'porter ascii')",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
_NAMES = [field.name for field in fields(Entry)]
_COLUMNS = ", ".join(_NAMES)
_INSERT = f"INSERT INTO entries ({_COLUMNS}) VALUES ({', '.join('?' * len(_NAMES))})"
_COUNT = "SELECT count(*) FROM (SELECT 1 FROM search WHERE search MATCH ? LIMIT ?)"
_RANK = f"""
    SELECT {_COLUMNS} FROM (
        SELECT rowid, bm25(search) AS score FROM search WHERE search MATCH ?
        ORDER BY rowid DESC LIMIT {MAX_RANKED}
    ) AS hit JOIN entries ON number = hit.rowid
    WHERE kind = coalesce(?, kind) AND task_id IS NOT ? ORDER BY score, time DESC LIMIT ?"""


class Memory:
    """Each call is one transaction on its own connection, so threads and processes can share it.

    Reading never creates or changes the file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self) -> None:
        with self.changing():
            pass

    def add_episode(self, task: str, summary: str, outcome: str) -> Entry:
        """Store an episode as it is given."""
        with self.changing() as change:
            change.add(entry := Entry("episode", summary, task, outcome))
        return entry

    def get_recent_episodes(self, limit: int = 10) -> list[Entry]:
        """The newest first."""
        return self.recent("episode", limit)

    def recent(self, kind: Kind, limit: int = -1) -> list[Entry]:
        with self._open(write=False) as tables:
            where = "kind = ? ORDER BY time DESC, number DESC LIMIT ?"
            return tables.select(where, kind, limit) if tables else []

    def search(
        self, query: str, limit: int, kind: Kind | None = None, without_task: str | None = None
    ) -> list[Entry]:
        with self._open(write=False) as tables:
            return tables.search(query, limit, kind, without_task) if tables else []

    def forget(self, prefix: str) -> Entry:
        """Delete the one entry whose id starts so."""
        prefix, found = prefix.strip().lower(), []
        if prefix.isalnum() and self._exists():
            with self.changing() as change:
                found = change.select("id GLOB ? LIMIT 5", f"{prefix}*")
                if len(found) == 1:
                    change.delete(found)
                    change.purge()
                    return found[0]
        if found:
            ids = ", ".join(entry.id for entry in found)
            raise UsageError(f"Several ids start with {prefix!r} ({ids}). Nothing was deleted.")
        raise UsageError(f"No id starts with {prefix!r}. `memory list` shows them.")

    @contextmanager
    def changing(self) -> Iterator["Tables"]:
        """A transaction that no other writer can enter. It makes the file if need be."""
        with storing(self.path):
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():  # closing a file would drop this process's locks on it
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        with self._open(write=True) as tables:
            assert tables
            yield tables

    @contextmanager
    def _open(self, *, write: bool) -> Iterator["Tables | None"]:
        if not write and not self._exists():
            yield None
            return
        try:
            # With a rollback journal, a reader needs no file beside this one, and no deleted text
            # lingers in a write-ahead log.
            with closing(sqlite3.connect(self.path, LOCK_SECONDS, isolation_level=None)) as db:
                db.execute("PRAGMA secure_delete = ON" if write else "PRAGMA query_only = ON")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                blank = self._is_blank(db)
                for statement in _SCHEMA if blank and write else ():
                    db.execute(statement)
                yield Tables(db) if write or not blank else None
                db.execute("COMMIT")
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # without its extension
            raise self._failure(error, _REMEDIES.get(code, _IF_DAMAGED)) from error

    def _exists(self) -> bool:
        try:
            return self.path.exists()
        except OSError as error:
            raise self._failure(error.strerror, _PERMISSIONS) from error

    def _failure(self, cause: object, remedy: str) -> StorageError:
        return StorageError(f"Cannot use the memory {self.path}: {cause}. {remedy}.")

    def _is_blank(self, db: sqlite3.Connection) -> bool:
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            return True
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise UsageError(f"{self.path} is not a Lilith memory. It was left as it is.")
        if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise UsageError(f"{self.path} was written by a newer Lilith. Upgrade to open it.")
        return False


class Tables:
    """The entries and their index, within a transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def select(self, where: str, *values: object) -> list[Entry]:
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM entries WHERE {where}", values)
        return [Entry(*row) for row in rows]

    def search(
        self, query: str, limit: int, kind: Kind | None = None, without_task: str | None = None
    ) -> list[Entry]:
        """The best matches first."""
        if not (match := " OR ".join(self._telling(query))):
            return []
        return [Entry(*row) for row in self._db.execute(_RANK, (match, kind, without_task, limit))]

    def _telling(self, query: str) -> list[str]:
        """The query's rarest terms. Common ones say little, and scoring their matches is slow."""
        distinct = list(dict.fromkeys(terms(query[:MAX_QUERY_CHARS])))
        longest = sorted(distinct, key=len, reverse=True)[:MAX_QUERY_TERMS]
        counts = {
            phrase: count
            for phrase in (f'"{term}"' for term in longest)
            if (count := self._db.execute(_COUNT, (phrase, MAX_RANKED + 1)).fetchone()[0])
        }
        chosen, room = [], MAX_RANKED
        for phrase in sorted(counts, key=counts.__getitem__):
            if (room := room - counts[phrase]) >= 0:
                chosen.append(phrase)
        return chosen or list(counts)[:3]

    def add(self, entry: Entry) -> None:
        number = self._db.execute(_INSERT, astuple(entry)).lastrowid
        indexed = " ".join(terms(f"{entry.task} {entry.summary}"))
        self._db.execute("INSERT INTO search (rowid, terms) VALUES (?, ?)", (number, indexed))

    def delete(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self._db.execute(
                "DELETE FROM search WHERE rowid = (SELECT number FROM entries WHERE id = ?)",
                (entry.id,),
            )
            self._db.execute("DELETE FROM entries WHERE id = ?", (entry.id,))

    def purge(self) -> None:
        """The index only marks a deletion, and keeps the words until it is merged."""
        self._db.execute("INSERT INTO search (search) VALUES ('optimize')")
