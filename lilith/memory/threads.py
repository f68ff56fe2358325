"""Conversations. Each run names the one that it continues, and a thread names its latest run."""

import fcntl
import json
import os
import re
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from lilith.core.dispatch import ToolStep
from lilith.core.errors import NewerFormatError, UsageError
from lilith.core.files import storing, write_atomically
from lilith.core.history import Compacted
from lilith.core.journal import NAME, Journal
from lilith.core.messages import Message, ToolCall, ToolResult
from lilith.core.model_calls import ModelStep
from lilith.core.records import Header

# MERGED transcript: A run's conversation, read back from its journal.

INTERRUPTED = "The user interrupted this call. It may not have run, or not to its end."


def extend_history(earlier: list[Message], journal: Journal) -> list[Message]:
    """The history of the loop that answered, exactly as it stood when the run stopped."""
    agent = journal.outcome.agent if journal.outcome else ""
    prefix = re.escape(f"{agent}/") if agent else ""
    in_turn = r"turn\.\d+/(model|compaction|(after/)?note\.\d+)"
    own = re.compile(rf"({prefix})?note\.\d+|{prefix}{in_turn}")
    messages = list(earlier)
    for key, step in journal.steps.items():
        if not own.fullmatch(key):
            continue
        if step.kind == "note":
            messages.append(journal.value(step, Message))
        elif step.kind == "compaction":
            messages = list(journal.value(step, Compacted).messages)
        elif added := journal.value(step, ModelStep).messages:
            messages += added
            turn = key.removesuffix("/model")
            calls = enumerate(added[-1].calls, 1)
            if results := [_result(journal, f"{turn}/tool.{n}", call) for n, call in calls]:
                messages.append(Message("user", tuple(results)))
    return messages


def _result(journal: Journal, key: str, call: ToolCall) -> ToolResult:
    if step := journal.steps.get(key):
        return journal.value(step, ToolStep).result
    return ToolResult(call.id, call.name, INTERRUPTED, is_error=True)


# MERGED threads: Conversations. Each run names the one that it continues, and a thread names its latest run.

FORMAT = 1
MAX_NAME_BYTES = 64  # tripled by percent-encoding, it still fits a file's name
REMEDY = (
    "Restore that journal, or delete its lines from the damaged one on; or begin a new "
    "conversation, with another --thread and no -c."
)


def _file(home: Path, name: str) -> Path:
    if not name.strip() or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
        raise UsageError(f"A thread's name is printable text of at most {MAX_NAME_BYTES} bytes.")
    return home / "threads" / f"{quote(name, safe='')}.json"


class Lock:
    """Held while a question of the thread runs. It ends with its process, however that ends."""

    def __init__(self, home: Path, name: str) -> None:
        path = _file(home, name).with_suffix(".lock")
        with storing(path):
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            self._file = path.open("ab")

    def acquire(self) -> bool:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def latest_run(home: Path, name: str) -> Path | None:
    """The journal of the thread's last run; None for a new thread."""
    path = _file(home, name)
    try:
        thread = json.loads(path.read_bytes())
        if thread["format"] > FORMAT:
            raise UsageError(f"{path} was written by a newer Lilith. Upgrade to open it.")
        if not re.fullmatch(r"\w+", run := thread["run"]):
            raise ValueError(run)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check LILITH_HOME.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"The thread file {path} is damaged. Its runs are intact.") from error
    return home / "runs" / str(run) / NAME


def advance(home: Path, name: str, run_id: str) -> None:
    path = _file(home, name)
    with storing(path):
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, json.dumps({"format": FORMAT, "run": run_id}).encode() + b"\n")


def names(home: Path) -> list[str]:
    """The threads, the one last used first."""
    files = sorted((home / "threads").glob("*.json"), key=os.path.getmtime, reverse=True)
    return [unquote(file.name.removesuffix(".json")) for file in files]


def forget(home: Path, name: str) -> None:
    for suffix in (".json", ".lock"):
        _file(home, name).with_suffix(suffix).unlink(missing_ok=True)


def parent_of(journal: Path, header: Header) -> Path | None:
    return Path(os.path.normpath(journal.parent / header.parent)) if header.parent else None


def lineage(latest: Path | None) -> list[Journal]:
    """A run and those that it continues, the oldest first."""
    chain: dict[Path, Journal] = {}
    while latest and latest not in chain:
        try:
            journal = chain[latest] = Journal.read(latest)
        except NewerFormatError:
            raise
        except UsageError as error:
            raise UsageError(f"The conversation cannot go on. {error} {REMEDY}") from error
        latest = parent_of(latest, journal.header)
    return list(reversed(chain.values()))


def history(earlier: list[Journal], header: Header) -> list[Message]:
    """The conversation that the run with this header starts from."""
    messages: list[Message] = []
    following = [*(journal.header for journal in earlier[1:]), header]
    for journal, after in zip(earlier, following, strict=False):
        messages = extend_history(messages, journal)
        if (after.system, after.tools) != (journal.header.system, journal.header.tools):
            messages = [message.unsigned() for message in messages]  # signatures cover both
    return messages
