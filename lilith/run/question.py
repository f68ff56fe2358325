"""What a run is given: its question, its attachments and the conversation before it."""

import io
import os
import shutil
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import anyio

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError, UsageError
from lilith.core.files import expanded, storing
from lilith.core.journal import Journal, is_running
from lilith.core.provenance import originals_file
from lilith.core.records import Listener, Progress
from lilith.core.workspace import Workspace
from lilith.memory import threads

MAX_FILES = 10_000
MAX_BYTES = 4 << 30
MAX_NAME_BYTES = 240  # file systems take 255, and a number or a suffix may be added
PIPED = "stdin.txt"
POLL_SECONDS = 0.1

PathLike = str | os.PathLike[str]
Files = PathLike | Iterable[PathLike] | Mapping[str, Any] | None
Attachment = tuple[str, Path | bytes]


@dataclass(frozen=True)
class Question:
    """A question, with its attachments and its place in a conversation."""

    text: str
    files: Files = None
    thread: str | None = None  # the thread to continue, or to begin
    piped: str = ""  # data that came with it, and is not the user's own words
    parent: Path | None = None  # the journal to continue, where no thread names it
    journal: Path | None = None  # where to write; by default in a new folder under LILITH_HOME
    public_files: bool = False  # the attachments are published, and so are no private text


def checked_text(text: object, what: str) -> str:
    """Return the text, made valid as UTF-8. Raise UsageError, naming `what`, if it is empty."""
    if not isinstance(text, str) or not text.strip():
        raise UsageError(f"The {what} is empty.")
    return text.encode(errors="replace").decode()


async def checked_files(question: Question) -> list[Attachment]:
    """Check the question, and return its attachments, with any piped input last."""
    checked_text(question.text, "question")
    files = []
    if question.files is not None:
        files = await in_thread(partial(gather, question.files))
    if question.piped:
        files.append((PIPED, question.piped.encode(errors="replace")))
    return files


@asynccontextmanager
async def conversation(
    question: Question, home: Path, listeners: Sequence[Listener]
) -> AsyncIterator[list[Journal]]:
    """Yield the journals of the runs that the question continues, the oldest first.

    A conversation takes one question at a time, so this waits for one that is still running.
    """

    async def wait() -> None:
        for listener in listeners:
            listener(Progress("", "status", "waiting for the conversation's running question"))
        await anyio.sleep(POLL_SECONDS)

    with ExitStack() as held:
        parent = question.parent
        if question.thread:
            lock = held.enter_context(threads.ThreadLock(home, question.thread))
            while not lock.acquire():
                await wait()
            parent = threads.latest_run(home, question.thread) or parent
        while parent and is_running(parent):
            await wait()
        yield threads.lineage(parent)


# Copying the user's files into a workspace. The originals are only read.


def gather(files: Files) -> list[Attachment]:
    """Return each attachment's name and content. Raise UsageError before anything is stored."""
    found = []
    total = 0
    for name, content in _each_attachment(files):
        found.append((os.fsencode(name).decode(errors="replace"), content))
        total += content.stat().st_size if isinstance(content, Path) else len(content)
        if len(found) > MAX_FILES or total > MAX_BYTES:
            limits = f"{MAX_FILES:,} files or {MAX_BYTES >> 30} GB"
            raise UsageError(f"The attachments come to more than {limits}. Attach fewer.")
    folders: set[str] = set()
    for name, _ in found:
        folders.update(map(str, PurePosixPath(name).parents))
    if both := folders.intersection(name for name, _ in found):
        raise UsageError(f"{min(both)!r} names both a file and a folder. Rename one of them.")
    return found


def _each_attachment(files: Files) -> Iterator[Attachment]:
    if isinstance(files, Mapping):
        for name, value in files.items():
            yield from _from_value(name, value)
    elif isinstance(files, str | os.PathLike):
        yield from _from_disk(files)
    else:
        for path in files or ():
            yield from _from_disk(path)


def _from_disk(given: object, name: str | None = None) -> Iterator[Attachment]:
    """Yield the file at a path, or every visible file in a folder."""
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"Give a {type(given).__name__} a name: files={{'name': value}}.")
    if not os.fspath(given):
        raise UsageError("An attachment's path is empty.")
    path = Path(os.path.abspath(expanded(given)))
    if not os.access(path, os.R_OK):
        why = "it is not readable" if os.path.exists(path) else "there is no such file"
        raise UsageError(f"Cannot attach {given}: {why}.")
    name = name or path.name
    if not path.is_dir():
        yield name, path if path.is_file() else path.read_bytes()  # a pipe can be read only once
        return
    # Hidden files such as .env and .git, and links, which may lead anywhere, stay behind.
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(inner for inner in folders if not inner.startswith("."))
        for inner in sorted(names):
            file = Path(folder, inner)
            if not inner.startswith(".") and file.is_file() and not file.is_symlink():
                yield from _from_disk(file, str(PurePosixPath(name, file.relative_to(path))))


def _from_value(name: str, value: Any) -> Iterator[Attachment]:
    """Yield the attachments for one entry of a `files` mapping."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.name or "\0" in name:
        raise UsageError(f"{name!r} cannot name an attachment: give a relative name with no '..'.")
    if any(len(os.fsencode(part)) > MAX_NAME_BYTES for part in path.parts):
        raise UsageError(f"The name {name[:40]!r}... is over {MAX_NAME_BYTES} bytes. Shorten it.")
    if isinstance(value, os.PathLike):
        yield from _from_disk(value, name)
    elif isinstance(value, str):
        yield name, value.encode()
    elif isinstance(value, bytes | bytearray):
        yield name, bytes(value)
    elif hasattr(value, "to_csv"):
        yield _from_dataframe(path, value)
    else:
        raise UsageError(f"files[{name!r}] must be a DataFrame, bytes, text or a Path.")


def _from_dataframe(path: PurePosixPath, frame: Any) -> Attachment:
    """Serialise a DataFrame in the format that its name asks for, keeping a meaningful index."""
    if any(frame.index.names) or frame.index.dtype.kind != "i":
        frame = frame.reset_index()
    buffer = io.BytesIO()
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        frame.to_excel(buffer, index=False)
    elif suffix == ".parquet":
        frame.to_parquet(buffer, index=False)
    elif suffix in (".json", ".jsonl"):
        frame.to_json(
            buffer,
            orient="records",
            lines=suffix == ".jsonl",
            date_format="iso",
            double_precision=15,
        )
    else:
        frame.to_csv(buffer, index=False, sep="\t" if suffix == ".tsv" else ",")
    return str(path) if suffix else f"{path}.csv", buffer.getvalue()


def store_attachments(attachments: Iterable[Attachment], workspace: Workspace) -> tuple[str, ...]:
    """Copy the attachments into the workspace, and return their paths. Taken names get a number."""
    paths: list[str] = []
    sources: list[Path] = []
    try:
        for name, content in attachments:
            paths.append(workspace.free_name(name))
            _copy(content, paths[-1], workspace)
            if isinstance(content, Path):
                sources.append(content)
        _note_originals(sources, workspace)
    except BaseException:
        remove_files(paths, workspace)  # all or none, so that a second try finds their names free
        raise
    return tuple(paths)


def _note_originals(sources: list[Path], workspace: Workspace) -> None:
    """Record where the attachments came from, so that no output file replaces them."""
    if not sources:
        return
    record = originals_file(workspace)
    with storing(record), record.open("ab") as file:
        file.writelines(os.fsencode(source.resolve()) + b"\0" for source in sources)


def remove_files(paths: Iterable[str], workspace: Workspace) -> None:
    """Delete these files from the workspace, skipping any that cannot be deleted."""
    for path in paths:
        with suppress(ToolError, OSError):
            workspace.resolve(path).unlink()


def _copy(content: Path | bytes, path: str, workspace: Workspace) -> None:
    """Write one attachment into the workspace, and mark it as attached."""
    try:
        target = workspace.resolve(path)
    except ToolError as error:
        raise UsageError(f"Cannot attach {path}: {error}") from error
    with storing(target):
        source = content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
        try:
            with source, workspace.writing(path) as copy:
                shutil.copyfileobj(source, copy)
        except ToolError as error:
            raise error.__cause__ or error from None  # the system's own, which `storing` words
        workspace.receive(path, "attached")
