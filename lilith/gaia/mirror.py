"""Keeping a copy of a run's folder on another machine, by sending what has changed."""

from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from lilith.core.errors import StorageError, ToolError
from lilith.core.journal import NAME
from lilith.core.workspace import Workspace
from lilith.gaia.folder import writing


class Changes(TypedDict):
    offset: int  # in the journal, where `lines` belong
    lines: bytes
    files: dict[str, bytes | None]  # None for one that is gone


class Mirror:
    """Sandboxed code writes in this folder, so it is read and written as a Workspace."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._folder = Workspace(journal.parent)
        self._offset = 0
        self._sent: dict[str, tuple[int, int]] = {}

    def changes(self) -> Changes:
        """What is new since the last call. The journal is read first, as it names the files."""
        offset, lines = self._offset, b""
        with suppress(FileNotFoundError), self._journal.open("rb") as file:
            file.seek(offset)
            lines = file.read()
        lines = lines[: lines.rfind(b"\n") + 1]
        self._offset += len(lines)
        return Changes(offset=offset, lines=lines, files=self._changed_files() if lines else {})

    def apply(self, changes: Changes) -> None:
        if not changes["lines"]:
            return
        with writing(self._journal):
            self._folder.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder.root / "workspace").mkdir(exist_ok=True)
            try:
                for path, data in changes["files"].items():
                    if data is None:
                        self._folder.resolve(path).unlink(missing_ok=True)
                    else:
                        self._folder.write(path, data)
            except ToolError as error:
                raise StorageError(f"Cannot write in {self._folder.root}: {error}") from error
            with self._journal.open("ab") as file:
                file.truncate(changes["offset"])
                file.write(changes["lines"])
        self._offset = changes["offset"] + len(changes["lines"])
        self._sent = self._stamps()

    def _changed_files(self) -> dict[str, bytes | None]:
        stamps = self._stamps()
        files: dict[str, bytes | None] = dict.fromkeys(self._sent.keys() - stamps.keys())
        for path in (path for path, stamp in stamps.items() if self._sent.get(path) != stamp):
            with suppress(ToolError):  # too large to travel, or just deleted
                files[path] = self._folder.read(path)
        self._sent = stamps
        return files

    def _stamps(self) -> dict[str, tuple[int, int]]:
        stats = self._folder.stats().items()
        # A name that is not valid text cannot be sent.
        return {p: (s.st_size, s.st_mtime_ns) for p, s in stats if p != NAME and p.isprintable()}
