"""The folder that a run's tools and code may touch."""

import hashlib
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import Literal

from lilith.core.errors import ToolError

SCRATCH = ".lilith"  # whole results and tables: readable like any file, but not the run's work
MAX_READ_BYTES = 200 << 20

Origin = Literal["attached", "downloaded"]


class Workspace:
    """Sandboxed code shares this folder, so nothing in it is trusted: not a link, not a pipe."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        # Outside the folder, so that code cannot pass off its own writing as a source.
        self.receipts = self.root.with_name(f"{self.root.name}.received")

    def resolve(self, path: str) -> Path:
        """The one place that decides whether a path from the model may be used."""
        given = PurePosixPath(path)
        if given.is_absolute() or ".." in given.parts or "\0" in path:
            raise ToolError(
                f"{path!r} is not allowed: give a path inside the workspace, with no '..'."
            )
        try:
            real = Path(os.path.realpath(self.root / given))
        except (OSError, UnicodeError, RecursionError):
            raise ToolError(f"{path!r} is no usable path. Choose a plain name.") from None
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path!r} is a link that leads out of the workspace.")
        return real

    @contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """The path's folder, reached through no link, in case code swapped one in just now."""
        *folders, name = self.resolve(path).relative_to(self.root).parts or (".",)
        try:
            folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:  # as for a journal that was copied alone
            raise ToolError(f"The workspace cannot be opened: {error.strerror}.") from error
        try:
            for part in folders:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                inner = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                os.close(folder)
                folder = inner
            yield folder, name
        except FileNotFoundError:
            there = ", ".join(self.files()[:20]) or "no files"
            raise ToolError(f"There is no file {path!r}. The workspace has: {there}.") from None
        except OSError as error:
            raise ToolError(f"Cannot use {path!r}: {error.strerror}.") from error
        finally:
            os.close(folder)

    def open(self, path: str) -> BufferedReader:
        with self._parent(path) as (folder, name):
            file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        if not stat.S_ISREG(mode := os.fstat(file).st_mode):
            os.close(file)
            raise ToolError(
                f"{path!r} is {'a folder' if stat.S_ISDIR(mode) else 'no ordinary file'}."
            )
        return os.fdopen(file, "rb")

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_READ_BYTES:
                raise ToolError(
                    f"{path} has {size >> 20} MB, over the limit of {MAX_READ_BYTES >> 20} MB. "
                    "Read it in pieces from Python."
                )
            return file.read(size)

    def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        """Replace or make a file in one step. A replaced file keeps its mode."""
        with self._parent(path, create=True) as (folder, name):
            if not replace and os.access(name, os.F_OK, dir_fd=folder):
                raise ToolError(f"{path!r} exists already. Edit it, or choose another name.")
            part = f".{secrets.token_hex(8)}.part"
            try:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with os.fdopen(os.open(part, flags, 0o644, dir_fd=folder), "wb") as file:
                    file.write(data)
                    with suppress(FileNotFoundError):
                        old = os.stat(name, dir_fd=folder, follow_symlinks=False)
                        os.fchmod(file.fileno(), old.st_mode & 0o777)
                os.replace(part, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(part, dir_fd=folder)

    def files(self) -> list[str]:
        """Every ordinary file outside the scratch folder, sorted. Links are not followed."""
        return list(self.stats())

    def stats(self, under: str = "") -> dict[str, os.stat_result]:
        """The same files with their sizes and times. `under` is a folder, with its last slash."""
        found, folders = {}, [under]
        while folders:
            folder = folders.pop()
            with suppress(OSError), os.scandir(self.root / folder) as entries:
                for entry in entries:
                    path = folder + entry.name
                    with suppress(OSError):
                        if entry.is_file(follow_symlinks=False):
                            found[path] = entry.stat(follow_symlinks=False)
                        elif entry.is_dir(follow_symlinks=False) and path != SCRATCH:
                            folders.append(f"{path}/")
        return dict(sorted(found.items()))

    def free_name(self, path: str) -> str:
        """`path`, or the like with a number where it is taken."""
        given = candidate = PurePosixPath(path)
        number = 1
        while os.path.lexists(self.root / candidate):
            number += 1
            candidate = given.with_name(f"{given.stem}-{number}{given.suffix}")
        return str(candidate)

    def receive(self, path: str, origin: Origin) -> None:
        """Note that a file's present content came from outside the model."""
        with self.receipts.open("a") as receipts:
            receipts.write(f"{self._hash(path)} {origin}\n")

    def origin(self, path: str) -> Origin | None:
        """Where a file's content came from; None if the model or its code wrote or changed it."""
        if not self.receipts.exists():
            return None
        content, receipts = self._hash(path), self.receipts.read_text()
        if f"{content} attached" in receipts:
            return "attached"
        return "downloaded" if f"{content} downloaded" in receipts else None

    def is_received(self, path: str) -> bool:
        return self.origin(path) is not None

    def _hash(self, path: str) -> str:
        with self.open(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
