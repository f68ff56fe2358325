"""The SQLite file of facts and episodes. docs/formats.md describes it."""

import os
import re
import secrets
import sqlite3
import time
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import astuple, dataclass, field, fields
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from lilith.core.errors import StorageError, UsageError
from lilith.core.files import storing

# MERGED entries: What memory holds: facts about the user, and episodes with their lessons.

Kind = Literal["fact", "episode"]

MAX_ENTRY_CHARS = 500
FAILURES = ("wrong", "failed", "failure", "limit", "unverified")


@dataclass(frozen=True)
class Entry:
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
        return self.outcome in FAILURES

    def __str__(self) -> str:
        """One line, for a model or a person."""
        marks = [self.kind, str(date.fromtimestamp(self.time)), self.actor]
        if self.kind == "episode":
            marks += [f"outcome: {self.outcome}", self.tools and f"tools: {self.tools}"]
        said = self.summary if self.kind == "fact" else f"{self.task}: {self.summary}"
        return " ".join(f"{said} ({'; '.join(filter(None, marks))})".split())


# MERGED terms: The words by which an entry is indexed and found, in any script.

STEM_LETTERS = 4

# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces, and Hangul joins particles to its words.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003134f]+)"
)
_HAN = re.compile("[\u3400-\u9fff]")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe0f]")
_FILLER = """
    a about all also am an and any are as at be been but by can could d did do does for from give
    had has have he her him his how i if in into is it its just ll m many me more much my no not of
    on or our please re s she should so some t tell than thanks that the their them then there these
    they this those to us user ve was we were what when where which who why will with would you your
    的 了 是 我 你 在 吗 呢 什 么 有 用 户 私 何
"""
FILLER = frozenset(_FILLER.split())


def unaccented(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


def words(text: str) -> list[str]:
    """Runs of letters, digits and marks. (To `re`, the vowel signs of Hindi are not letters.)"""
    text = unaccented(text).casefold()
    gaps = {ord(char): " " for char in set(text) if unicodedata.category(char)[0] not in "LNM"}
    return _UNSPACED.sub(r" \1 ", text.translate(gaps)).split()


def terms(text: str) -> list[str]:
    return [term for word in words(text) for term in _forms(word) if term not in FILLER]


def _forms(word: str) -> list[str]:
    if _UNSPACED.match(word):
        pairs = [word[start : start + 2] for start in range(max(1, len(word) - 1))]
        return pairs + _HAN.findall(word)  # one Han character can be a word
    # The index stems English. In other alphabets, a word's start stands in for its stem.
    inflected = word[0] >= "\u0370" and len(word) > STEM_LETTERS
    return [word, word[:STEM_LETTERS]] if inflected else [word]


# MERGED store: The SQLite file of facts and episodes. docs/formats.md describes it.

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


# MERGED location: Which memory file is the user's.

NAME = "memory.sqlite"

_ephemeral: ContextVar[Path | None] = ContextVar("ephemeral_memory", default=None)


def own_memory(home: Path) -> Path:
    return _ephemeral.get() or home / NAME


@contextmanager
def ephemeral_memory() -> Iterator["Memory"]:
    """An empty memory that runs inside the block use in place of the real one. It ends with it."""

    with TemporaryDirectory(prefix="lilith-") as folder:
        token = _ephemeral.set(path := Path(folder, NAME))
        try:
            yield Memory(path)
        finally:
            _ephemeral.reset(token)
