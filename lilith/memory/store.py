"""Storing and searching facts and episodes in one SQLite file, which docs/formats.md describes."""

import os
import re
import secrets
import time
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import astuple, dataclass, field, fields
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

from lilith.core.errors import StorageError, UsageError
from lilith.core.files import storing
from lilith.core.words import STOP_WORDS, UNSEGMENTED, split_words, word_set

if TYPE_CHECKING:
    import sqlite3

Kind = Literal["fact", "episode"]

MAX_ENTRY_CHARS = 500
FAILURES = ("wrong", "failed", "failure", "limit", "unverified")

STEM_LETTERS = 4

_HAN = re.compile("[\u3400-\u9fff]")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe0f]")
# Memories are made from chat, and nearly every fact speaks of "the user".
_CHAT_WORDS = word_set(
    """all also am d give he her him his just ll m more re she some t tell thanks user ve
    的 了 是 我 你 在 吗 呢 什 么 有 用 户 私 何"""
)
_STILL_INDEXED = word_set("such whom whose")  # stored memories can be found by these
_UNINDEXED = (STOP_WORDS | _CHAT_WORDS) - _STILL_INDEXED

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"Lili")
LOCK_SECONDS = 5.0
MAX_QUERY_CHARS = 4000
MAX_QUERY_TERMS = 64
MAX_RANKED = 400  # matches scored for one query

_IF_DAMAGED = "If it is damaged, move it away to start afresh"
_PERMISSIONS = "Check its permissions, and its folder's"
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
_COUNT = "SELECT count(*) FROM (SELECT 1 FROM search WHERE search MATCH ? LIMIT ?)"

NAME = "memory.sqlite"

_ephemeral: ContextVar[Path | None] = ContextVar("ephemeral_memory", default=None)


@dataclass(frozen=True)
class MemoryEntry:
    """A fact about the user, or an episode: the lesson of one run."""

    kind: Kind
    summary: str  # the fact, or the lesson
    task: str = ""  # the kind of question that it bears on
    outcome: str = ""
    tools: str = ""
    actor: str = "user"  # or the agent and its model
    origin: str = ""  # the id of the run that it came from; empty if it was added by hand
    task_id: str = ""  # the batch's task that taught it
    time: float = field(default_factory=time.time)
    id: str = field(default_factory=lambda: secrets.token_hex(5))

    @property
    def is_pitfall(self) -> bool:
        """Return whether this is the lesson of a run that failed."""
        return self.outcome in FAILURES

    def __str__(self) -> str:
        """Return the entry on one line, for a model or a person."""
        marks = [self.kind, str(date.fromtimestamp(self.time)), self.actor]
        said = self.summary
        if self.kind == "episode":
            said = f"{self.task}: {self.summary}"
            marks += [f"outcome: {self.outcome}", self.tools and f"tools: {self.tools}"]
        return " ".join(f"{said} ({'; '.join(filter(None, marks))})".split())


def unaccented(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


def words(text: str) -> list[str]:
    """Return a text's words without case or accents."""
    return split_words(unaccented(text).casefold())


def terms(text: str) -> list[str]:
    """Return the terms by which a text is indexed and searched."""
    return [term for word in words(text) for term in _forms(word) if term not in _UNINDEXED]


def _forms(word: str) -> list[str]:
    """Return a word's terms: itself, its start too, or its pairs of characters, by its script."""
    if UNSEGMENTED.match(word):
        pairs = [word[start : start + 2] for start in range(max(1, len(word) - 1))]
        return pairs + _HAN.findall(word)  # one Han character can be a word
    # The index stems English. In other alphabets, a word's start stands in for its stem.
    inflected = word[0] >= "\u0370" and len(word) > STEM_LETTERS
    return [word, word[:STEM_LETTERS]] if inflected else [word]


_NAMES = [field.name for field in fields(MemoryEntry)]
_COLUMNS = ", ".join(_NAMES)
_INSERT = f"INSERT INTO entries ({_COLUMNS}) VALUES ({', '.join('?' * len(_NAMES))})"
_RANK = f"""
    SELECT {_COLUMNS} FROM (
        SELECT rowid, bm25(search) AS score FROM search WHERE search MATCH ?
        ORDER BY rowid DESC LIMIT {MAX_RANKED}
    ) AS hit JOIN entries ON number = hit.rowid
    WHERE kind = coalesce(?, kind) AND task_id IS NOT ? ORDER BY score, time DESC LIMIT ?"""


class Memory:
    """A memory file. Reading never creates or changes it.

    Each call is one transaction on its own connection, so threads and processes can share it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self) -> None:
        """Create the file if it does not exist."""
        with self.changing():
            pass

    def add_episode(self, task: str, summary: str, outcome: str) -> MemoryEntry:
        """Store an episode as it is given."""
        entry = MemoryEntry("episode", summary, task, outcome)
        with self.changing() as change:
            change.add(entry)
        return entry

    def get_recent_episodes(self, limit: int = 10) -> list[MemoryEntry]:
        """Return the latest episodes, the newest first."""
        return self.recent("episode", limit)

    def recent(self, kind: Kind, limit: int = -1) -> list[MemoryEntry]:
        """Return the latest entries of one kind, the newest first."""
        with self._open(write=False) as tables:
            where = "kind = ? ORDER BY time DESC, number DESC LIMIT ?"
            return tables.select(where, kind, limit) if tables else []

    def search(
        self, query: str, limit: int, kind: Kind | None = None, without_task: str | None = None
    ) -> list[MemoryEntry]:
        """Return the best matches first, leaving out the lessons of `without_task`."""
        with self._open(write=False) as tables:
            return tables.search(query, limit, kind, without_task) if tables else []

    def forget(self, prefix: str) -> MemoryEntry:
        """Delete and return the entry whose id starts so. Raise UsageError unless there is one."""
        prefix = prefix.strip().lower()
        found = []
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
    def changing(self) -> Iterator["MemoryTables"]:
        """Open a transaction that no other writer can enter, creating the file if need be."""
        with storing(self.path):
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():  # closing a file would drop this process's locks on it
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        with self._open(write=True) as tables:
            assert tables
            yield tables

    @contextmanager
    def _open(self, *, write: bool) -> Iterator["MemoryTables | None"]:
        """Open a transaction. A reader gets None if nothing was ever stored."""
        if not write and not self._exists():
            yield None
            return
        import sqlite3  # here, so that a run with no memory does not load it

        try:
            # With a rollback journal, a reader needs no file beside this one, and no deleted text
            # lingers in a write-ahead log.
            with closing(sqlite3.connect(self.path, LOCK_SECONDS, isolation_level=None)) as db:
                db.execute("PRAGMA secure_delete = ON" if write else "PRAGMA query_only = ON")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                blank = self._is_blank(db)
                if blank and write:
                    for statement in _SCHEMA:
                        db.execute(statement)
                yield MemoryTables(db) if write or not blank else None
                db.execute("COMMIT")
        except sqlite3.Error as error:
            raise self._failure(error, _remedy(error)) from error

    def _exists(self) -> bool:
        try:
            return self.path.exists()
        except OSError as error:
            raise self._failure(error.strerror, _PERMISSIONS) from error

    def _failure(self, cause: object, remedy: str) -> StorageError:
        return StorageError(f"Cannot use the memory {self.path}: {cause}. {remedy}.")

    def _is_blank(self, db: "sqlite3.Connection") -> bool:
        """Return whether the file has no tables. Raise UsageError if it is foreign or newer."""
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            return True
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise UsageError(f"{self.path} is not a Lilith memory. It was left as it is.")
        if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise UsageError(f"{self.path} was written by a newer Lilith. Upgrade to open it.")
        return False


class MemoryTables:
    """The entries and their index, within a transaction."""

    def __init__(self, db: "sqlite3.Connection") -> None:
        self._db = db

    def select(self, where: str, *values: object) -> list[MemoryEntry]:
        """Return the entries that meet an SQL condition, whose parameters are `values`."""
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM entries WHERE {where}", values)
        return [MemoryEntry(*row) for row in rows]

    def search(
        self, query: str, limit: int, kind: Kind | None = None, without_task: str | None = None
    ) -> list[MemoryEntry]:
        """Return the best matches first, leaving out the lessons of `without_task`."""
        match = " OR ".join(self._rarest_terms(query))
        if not match:
            return []
        return [
            MemoryEntry(*row) for row in self._db.execute(_RANK, (match, kind, without_task, limit))
        ]

    def _rarest_terms(self, query: str) -> list[str]:
        """Return the query's rarest terms, quoted. Common ones say little and score slowly."""
        distinct = list(dict.fromkeys(terms(query[:MAX_QUERY_CHARS])))
        longest = sorted(distinct, key=len, reverse=True)[:MAX_QUERY_TERMS]
        counts = {}
        for term in longest:
            phrase = f'"{term}"'
            count = self._db.execute(_COUNT, (phrase, MAX_RANKED + 1)).fetchone()[0]
            if count:
                counts[phrase] = count
        chosen = []
        room = MAX_RANKED
        for phrase in sorted(counts, key=counts.__getitem__):
            room -= counts[phrase]
            if room >= 0:
                chosen.append(phrase)
        return chosen or list(counts)[:3]

    def add(self, entry: MemoryEntry) -> None:
        number = self._db.execute(_INSERT, astuple(entry)).lastrowid
        indexed = " ".join(terms(f"{entry.task} {entry.summary}"))
        self._db.execute("INSERT INTO search (rowid, terms) VALUES (?, ?)", (number, indexed))

    def delete(self, entries: Iterable[MemoryEntry]) -> None:
        for entry in entries:
            self._db.execute(
                "DELETE FROM search WHERE rowid = (SELECT number FROM entries WHERE id = ?)",
                (entry.id,),
            )
            self._db.execute("DELETE FROM entries WHERE id = ?", (entry.id,))

    def purge(self) -> None:
        """Erase deleted entries' words, which the index keeps until it is merged."""
        self._db.execute("INSERT INTO search (search) VALUES ('optimize')")


def own_memory(home: Path) -> Path:
    """Return the path of the user's memory, or of the ephemeral one that stands in for it."""
    return _ephemeral.get() or home / NAME


@contextmanager
def ephemeral_memory() -> Iterator["Memory"]:
    """Give the runs inside the block an empty memory, which is deleted when the block ends."""

    with TemporaryDirectory(prefix="lilith-") as folder:
        path = Path(folder, NAME)
        token = _ephemeral.set(path)
        try:
            yield Memory(path)
        finally:
            _ephemeral.reset(token)


def _remedy(error: "sqlite3.Error") -> str:
    """Return what the user can do about an error of SQLite's."""
    import sqlite3

    remedies = {
        sqlite3.SQLITE_BUSY: "Try again",
        sqlite3.SQLITE_FULL: "Free some space there",
        sqlite3.SQLITE_IOERR: "Check that its disk has room",
        sqlite3.SQLITE_READONLY: _PERMISSIONS,
        sqlite3.SQLITE_CANTOPEN: _PERMISSIONS,
    }
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # without its extension
    return remedies.get(code, _IF_DAMAGED)
