"""Threads: named conversations, and their history as read back from the runs' journals.

Each run names the one that it continues, and a thread names its latest run.
"""

import fcntl
import json
import os
import re
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from lilith.core.errors import NewerFormatError, UsageError
from lilith.core.files import storing, write_atomically
from lilith.core.history_compaction import Compacted
from lilith.core.journal import NAME, Journal
from lilith.core.messages import Message, ToolCall, ToolResult
from lilith.core.model_calls import ModelStep
from lilith.core.records import Header
from lilith.core.tool_dispatch import ToolStep

INTERRUPTED = "The user interrupted this call. It may not have run, or not to its end."

FORMAT = 1
MAX_NAME_BYTES = 64  # tripled by percent-encoding, it still fits a file's name
REMEDY = (
    "Restore that journal, or delete its lines from the damaged one on; or begin a new "
    "conversation, with another --thread and no -c."
)


class ThreadLock:
    """Keeps a thread to one question at a time. It is released when its process ends."""

    def __init__(self, home: Path, name: str) -> None:
        path = _file(home, name).with_suffix(".lock")
        with storing(path):
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            self._file = path.open("ab")

    def acquire(self) -> bool:
        """Take the lock without waiting, and return whether it was free."""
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
    """Return the path of the journal of the thread's last run, or None for a new thread."""
    path = _file(home, name)
    try:
        thread = json.loads(path.read_bytes())
        if thread["format"] > FORMAT:
            raise UsageError(f"{path} was written by a newer Lilith. Upgrade to open it.")
        run = thread["run"]
        if not re.fullmatch(r"\w+", run):
            raise ValueError(run)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check LILITH_HOME.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"The thread file {path} is damaged. Its runs are intact.") from error
    return home / "runs" / str(run) / NAME


def advance(home: Path, name: str, run_id: str) -> None:
    """Make this run the thread's latest."""
    path = _file(home, name)
    with storing(path):
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, json.dumps({"format": FORMAT, "run": run_id}).encode() + b"\n")


def names(home: Path) -> list[str]:
    """Return the threads' names, the one last used first."""
    files = sorted((home / "threads").glob("*.json"), key=os.path.getmtime, reverse=True)
    return [unquote(file.name.removesuffix(".json")) for file in files]


def forget(home: Path, name: str) -> None:
    """Delete a thread's name and lock. Its runs stay."""
    for suffix in (".json", ".lock"):
        _file(home, name).with_suffix(suffix).unlink(missing_ok=True)


def parent_of(journal: Path, header: Header) -> Path | None:
    """Return the path of the journal of the run that this one continues, if any."""
    return Path(os.path.normpath(journal.parent / header.parent)) if header.parent else None


def lineage(latest: Path | None) -> list[Journal]:
    """Return the journals of a run and of those that it continues, the oldest first."""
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
    """Return the conversation that the run with this header starts from."""
    messages: list[Message] = []
    following = [*(journal.header for journal in earlier[1:]), header]
    for journal, after in zip(earlier, following, strict=False):
        messages = _extend_history(messages, journal)
        if (after.system, after.tools) != (journal.header.system, journal.header.tools):
            messages = [message.unsigned() for message in messages]  # signatures cover both
    return messages


def _extend_history(earlier: list[Message], journal: Journal) -> list[Message]:
    """Return `earlier` with the messages of the loop that answered, as the run left them."""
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
        else:
            messages += _turn_messages(journal, key)
    return messages


def _turn_messages(journal: Journal, key: str) -> list[Message]:
    """Return the messages of the model step with this key, and the results of its calls."""
    messages = list(journal.value(journal.steps[key], ModelStep).messages)
    if messages and messages[-1].calls:
        turn = key.removesuffix("/model")
        calls = enumerate(messages[-1].calls, 1)
        results = tuple(_result(journal, f"{turn}/tool.{n}", call) for n, call in calls)
        messages.append(Message("user", results))
    return messages


def _result(journal: Journal, key: str, call: ToolCall) -> ToolResult:
    """Return a call's recorded result, or an error if the run stopped before it had one."""
    if step := journal.steps.get(key):
        return journal.value(step, ToolStep).result
    return ToolResult(call.id, call.name, INTERRUPTED, is_error=True)


def _file(home: Path, name: str) -> Path:
    """Return the path of a thread's file. Raise UsageError if the name is not valid."""
    if not name.strip() or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
        raise UsageError(f"A thread's name is printable text of at most {MAX_NAME_BYTES} bytes.")
    return home / "threads" / f"{quote(name, safe='')}.json"
