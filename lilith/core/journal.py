"""A run's append-only JSONL file: reading it, and writing it under a lock."""

import fcntl
import io
import json
import os
import time
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError

from lilith.core.errors import NewerFormatError, StorageError, UsageError
from lilith.core.files import Blobs, storing
from lilith.core.records import FORMAT, End, Event, Header, Outcome, Record, Step
from lilith.core.usage import Ledger
from lilith.core.workspace import Workspace

# Format 1 told the end of a phase from the run's own limits by these words alone.
_PHASE_LIMIT = "the step budget of this phase"

T = TypeVar("T")
NAME = "journal.jsonl"
MADE = "files"


def _upgrade_step(step: Step, written_in: int) -> None:
    """Bring a step of an older journal format up to date, in memory. The file is not changed."""
    value = step.value if isinstance(step.value, dict) else {}
    if written_in == 1 and step.kind == "model" and value.get("limit") == _PHASE_LIMIT:
        value["phase_over"] = True
    if written_in <= 2 and step.kind == "tool" and _is_from_outside_tool(value):
        value["private"] = True


def _is_from_outside_tool(value: dict[str, Any]) -> bool:
    """Recognise the result of a user's or an MCP tool: it is a source under the tool's name."""
    call = value.get("call")
    sources = value.get("sources")
    return isinstance(call, dict) and isinstance(sources, list) and call.get("name") in sources


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


class Journal:
    """A journal as read. It may belong to a run that is still going."""

    header: Header

    def __init__(self, path: Path) -> None:
        self.path = path
        self.blobs = Blobs(path.with_name("blobs"))
        self.records: list[Record] = []
        self.steps: dict[str, Step] = {}
        self.ledger = Ledger()
        self.seconds = 0.0  # spent running: the gaps before resumes do not count
        self._size = 0

    @classmethod
    def read(cls, path: Path) -> Self:
        """Load a journal. Raise a UsageError if it is unreadable, damaged or of a later format."""
        journal = cls(path)
        try:
            with path.open("rb") as file:
                journal._load(file)
        except OSError as error:
            raise UsageError(f"Cannot read the journal {path}: {error.strerror}.") from error
        return journal

    @property
    def outcome(self) -> Outcome | None:
        """Return how the run ended, or None while it is going and after it was killed."""
        last = self.records[-1]
        return last.outcome if isinstance(last, End) else None

    @property
    def events(self) -> list[Event]:
        return [record for record in self.records if isinstance(record, Event)]

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace(self.path.parent / self.header.workspace)

    @property
    def made(self) -> Workspace:
        """Return the files that the run made as it left them, whatever its thread did next."""
        kept = self.path.with_name(MADE)
        return Workspace(kept) if kept.is_dir() else self.workspace

    @property
    def options(self) -> dict[str, Any]:
        """Return the run's options, with any limits that a resume has raised."""
        options = dict(self.header.options)
        for event in self.events:
            options |= event.limits or {}
        return options

    def values(self, kind: str, shape: type[T]) -> list[T]:
        """Return the values of all steps of one kind, as objects of type `shape`."""
        return [self.value(step, shape) for step in self.steps.values() if step.kind == kind]

    def value(self, step: Step, shape: type[T]) -> T:
        """Return a step's value as a `shape`. Raise a UsageError if it does not fit."""
        try:
            return cast(
                T, _adapter(cast(Any, shape)).validate_python(step.value, context=self.blobs)
            )
        except ValidationError as error:
            raise UsageError(f"Step {step.key} of {self.path} is damaged.") from error

    def _load(self, file: BinaryIO) -> None:
        """Read all records, ignoring a last line that a crash left incomplete."""
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n") and not _is_whole(line):
                break  # torn by a crash
            self._size += len(line)
            if line.strip():
                self._add(self._parse(line, number))
        if not self.records:
            raise UsageError(f"{self.path} is not a Lilith journal: it has no header.")

    def _parse(self, line: bytes, number: int) -> Record:
        try:
            data = json.loads(line)
            if not self.records and data["format"] > FORMAT:
                raise NewerFormatError(
                    f"{self.path} has journal format {data['format']}, and this Lilith reads up "
                    f"to {FORMAT}. Upgrade Lilith to open it."
                )
            return cast(Record, _adapter(Record if self.records else Header).validate_python(data))
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            problem = f"is damaged at line {number}" if self.records else "is not a Lilith journal"
            raise UsageError(f"{self.path} {problem}. It was left as it is.") from error

    def _add(self, record: Record) -> None:
        """Take in a record, and update the steps, the running time and the costs."""
        if not self.records:
            self.header = cast(Header, record)
        elif not (isinstance(record, Event) and record.kind == "resume"):
            self.seconds += max(0.0, record.time - self.records[-1].time)
        self.records.append(record)
        if isinstance(record, Step):
            _upgrade_step(record, self.header.format)
            self.steps[record.key] = record
        elif isinstance(record, Event):
            for key in record.withdrawn or ():
                self.steps.pop(key, None)
        if isinstance(record, Step | Event) and record.charge:
            self.ledger.add(record.charge)


def redact(text: str, secrets: Sequence[str]) -> str:
    """Return the text with each secret replaced by a placeholder."""
    for secret in secrets:
        text = text.replace(secret, "[key removed]")
    return text


def read_header(path: Path) -> Header:
    """Read only a journal's first line, which is quick enough for listing many runs."""
    journal = Journal(path)
    with path.open("rb") as file:
        journal._load(io.BytesIO(file.readline()))
    return journal.header


def is_running(path: Path) -> bool:
    """Return whether a writer holds the journal's lock."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _is_whole(line: bytes) -> bool:
    """Return whether a line is a complete JSON object."""
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


class JournalWriter(Journal):
    """The one writer of a journal. The lock ends with the process, however that ends."""

    def __init__(self, path: Path, secrets: Sequence[str]) -> None:
        super().__init__(path)
        self._secrets = secrets
        with storing(path):
            self._file = path.open("a+b", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise UsageError(
                f"Another process is running {path}. Wait for it to end, or stop it."
            ) from None

    @classmethod
    def create(cls, path: Path, header: Header, secrets: Sequence[str] = ()) -> Self:
        """Start a new journal. `secrets` are removed from every line that is written."""
        journal = cls(path, secrets)
        try:
            journal.append(header)
        except BaseException:
            journal.close()
            path.unlink()
            raise
        return journal

    @classmethod
    def reopen(cls, path: Path, secrets: Sequence[str] = ()) -> Self:
        """Open a journal to go on with it, dropping a last line that a crash left incomplete."""
        journal = cls(path, secrets)
        try:
            with path.open("rb") as file, storing(path):
                journal._load(file)
                journal._file.truncate(journal._size)
                if os.pread(file.fileno(), 1, journal._size - 1) != b"\n":
                    journal._write(b"\n")
        except BaseException:
            journal.close()
            raise
        return journal

    @property
    def elapsed(self) -> float:
        """Return the seconds that the run has been going, without the gaps before resumes."""
        return self.seconds + time.time() - self.records[-1].time

    def encode(self, value: T, shape: type[T]) -> Any:
        """Return a value as JSON data, with its blobs stored beside the journal."""
        adapter = _adapter(cast(Any, shape))
        return adapter.dump_python(value, mode="json", context=self.blobs, exclude_none=True)

    def redact(self, text: str) -> str:
        return redact(text, self._secrets)

    def append(self, record: Record) -> Record:
        """Write a record, and return it as stored: another object if a secret was removed."""
        line = self._line(record)
        safe = self.redact(line)
        if safe != line:
            record = _adapter(Record).validate_python(json.loads(safe))
        try:
            with storing(self.path):
                self._write(f"{safe}\n".encode())
        except StorageError:
            if isinstance(record, Step | Event) and record.charge:  # it is paid all the same
                self.ledger.add(record.charge)
            raise
        self._add(record)
        return record

    def _line(self, record: Record) -> str:
        try:
            adapter = _adapter(cast(Any, type(record)))
            return adapter.dump_json(record, exclude_none=True, ensure_ascii=True).decode()
        except PydanticSerializationError:  # half a surrogate pair, which the slower way escapes
            return json.dumps(self.encode(record, type(record)), separators=(",", ":"))

    def _write(self, data: bytes) -> None:
        """Write all the bytes, or leave the file as it was."""
        try:
            written = 0
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError:
            self._file.truncate(self._size)  # a later line must not be joined to half of this one
            raise
        self._size += len(data)

    def close(self) -> None:
        self._file.close()
