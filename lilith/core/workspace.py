"""A run's workspace: the folder that its tools and code may touch, and copies of it."""

import hashlib
import json
import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from io import BufferedReader, BufferedWriter
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from lilith.core.errors import ToolError, UsageError
from lilith.core.files import storing, write_atomically
from lilith.core.lending import LentFolder, Withheld, as_typed, entries, printable

SCRATCH = ".lilith"  # whole results and tables: readable like any file, but not the run's work
MAX_READ_BYTES = 200 << 20
SHARED_MODE = 0o444  # marks a file whose content other workspaces link to as well

Origin = Literal["attached", "downloaded", "lent"]


class Contents(NamedTuple):
    """The files that can be read below a folder, and those that a search would miss."""

    files: dict[str, os.stat_result]
    left_out: dict[str, str]  # each with its reason. A file with no text is in both.


class Workspace:
    """Reads and writes files in one folder, and reads those of lent folders.

    Sandboxed code shares this folder, so no link or pipe in it is trusted.
    """

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        # Outside the folder, so that code cannot pass off its own writing as a source,
        # or lend itself a folder.
        self.receipts = self.root.with_name(f"{self.root.name}.received")
        self.loans = self.root.with_name(f"{self.root.name}.lent")
        self.exclusions = self.root.with_name(f"{self.root.name}.withheld")
        self.index = self.root.with_name(f"{self.root.name}.index")

    @cached_property
    def lent(self) -> dict[str, LentFolder]:
        """Return the lent folders by name. Their files can be read as `NAME/path`."""
        if not self.loans.exists():
            return {}
        loans = json.loads(self.loans.read_bytes())
        private = Withheld(frozenset(loans["private"])) | self.withheld
        folders = [LentFolder.at(Path(path), private) for path in loans["folders"]]
        return {folder.name: folder for folder in folders}

    def lend(self, folders: Iterable[Path], private: Iterable[Path] = ()) -> None:
        """Lend these folders, which have passed `check_folders`, in place of any before."""
        paths = list(folders)
        if not paths and not self.lent:
            return
        for name in {printable(path.name) for path in paths} - self.lent.keys():
            if name == SCRATCH or os.path.lexists(self.root / name):
                raise UsageError(
                    f"The folder {name} cannot be lent: this conversation has a file or folder of "
                    "that name. Begin a new one."
                )
        loans = {"folders": list(map(str, paths)), "private": list(map(os.path.abspath, private))}
        with storing(self.loans):
            for name in self.lent:
                if (self.root / name).is_symlink():
                    (self.root / name).unlink()
            write_atomically(self.loans, json.dumps(loans).encode())
        del self.lent

    @property
    def withheld(self) -> Withheld:
        """Return what `withhold` keeps out of the lent folders."""
        if not self.exclusions.exists():
            return Withheld()
        return Withheld.from_json(self.exclusions.read_text())

    def withhold(self, more: Withheld) -> None:
        """Keep these files out of every folder that is lent, now or later."""
        withheld = self.withheld | more
        if withheld == self.withheld:
            return
        with storing(self.exclusions):
            self.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self.exclusions, withheld.to_json().encode())
        vars(self).pop("lent", None)

    def lender(self, path: str) -> LentFolder | None:
        """Return the lent folder that a path leads into."""
        parts = PurePosixPath(path).parts
        return self.lent.get(parts[0]) if parts else None

    def prepare_for_code(self) -> None:
        """Link the lent folders into the workspace, and replace shared files with copies.

        Code opens paths by itself, so it needs the links, and could write through a hard link.
        """
        for name, folder in self.lent.items():
            with suppress(FileExistsError):
                (self.root / name).symlink_to(folder.root)
        for path, status in self.stats().items():
            if _is_shared(status):
                with self.open(path) as shared, self.writing(path) as own:
                    shutil.copyfileobj(shared, own)

    def resolve(self, path: str) -> Path:
        """Return the real path for one that the model gave. Raise ToolError if it is not allowed.

        This is the one place that decides which paths may be used.
        """
        given = PurePosixPath(path)
        if given.is_absolute() or ".." in given.parts or "\0" in path:
            raise ToolError(
                f"{path!r} is not allowed: give a path inside the workspace, with no '..'."
            )
        try:
            if folder := self.lender(path):
                return folder.resolve(path)
            real = Path(os.path.realpath(self.root / given))
        except (OSError, UnicodeError, RecursionError):
            raise ToolError(f"{path!r} is no usable path. Choose a plain name.") from None
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path!r} is a link that leads out of the workspace.")
        return real

    def canonical(self, path: str) -> str:
        """Return the path by which listings know the same file or folder."""
        real = self.resolve(path)
        lender = self.lender(path)
        if lender:
            return printable(str(lender.name / real.relative_to(lender.root)))
        return str(real.relative_to(self.root))

    @contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """Yield a descriptor of the path's folder, and the file's name.

        No link is followed on the way, in case code has just swapped one in.
        """
        real = self.resolve(path)
        lender = self.lender(path)
        if lender and create:
            raise ToolError(f"{lender.name}/ is read-only. Write to a path outside it.")
        root = lender.root if lender else self.root
        *folders, name = real.relative_to(root).parts or (".",)
        try:
            folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:  # as for a journal that was copied alone
            what = f"The folder {lender.name}" if lender else "The workspace"
            raise ToolError(f"{what} cannot be opened: {error.strerror}.") from error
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
            raise ToolError(self._describe_missing(path)) from None
        except OSError as error:
            raise ToolError(f"Cannot use {path!r}: {error.strerror}.") from error
        finally:
            os.close(folder)

    def _describe_missing(self, path: str) -> str:
        """Say that there is no such file, and offer one whose name looks alike, or what is here."""
        files = self.files()
        for file in files:
            if as_typed(file) == as_typed(path):
                return f"There is no file {path!r}. This name only looks the same: {file!a}."
        there = ", ".join([*(f"{lent}/" for lent in self.lent), *files][:20])
        return f"There is no file {path!r}. The workspace has: {there or 'no files'}."

    def open(self, path: str) -> BufferedReader:
        """Open an ordinary file for reading. Raise a ToolError for anything else."""
        with self._parent(path) as (folder, name):
            file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        mode = os.fstat(file).st_mode
        if not stat.S_ISREG(mode):
            os.close(file)
            raise ToolError(
                f"{path!r} is {'a folder' if stat.S_ISDIR(mode) else 'no ordinary file'}."
            )
        return os.fdopen(file, "rb")

    def read(self, path: str) -> bytes:
        """Return a file's bytes. Raise a ToolError if it is over MAX_READ_BYTES."""
        with self.open(path) as file:
            size = os.fstat(file.fileno()).st_size
            if size > MAX_READ_BYTES:
                raise ToolError(
                    f"{path} has {size >> 20} MB, over the limit of {MAX_READ_BYTES >> 20} MB. "
                    "Read it in pieces from Python."
                )
            return file.read(size)

    def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        with self.writing(path, replace=replace) as file:
            file.write(data)

    @contextmanager
    def writing(self, path: str, *, replace: bool = True) -> Iterator[BufferedWriter]:
        """Replace or make a file in one step, or not at all. A replaced file keeps its mode."""
        with self._parent(path, create=True) as (folder, name):
            if not replace and os.access(name, os.F_OK, dir_fd=folder):
                raise ToolError(f"{path!r} exists already. Edit it, or choose another name.")
            part = f".{secrets.token_hex(8)}.part"
            try:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with os.fdopen(os.open(part, flags, 0o644, dir_fd=folder), "wb") as file:
                    yield file
                    with suppress(FileNotFoundError):
                        old = os.stat(name, dir_fd=folder, follow_symlinks=False)
                        if not _is_shared(old):
                            os.fchmod(file.fileno(), old.st_mode & 0o777)
                os.replace(part, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(part, dir_fd=folder)

    def share(self, path: str, content: Path) -> None:
        """Make a file a hard link to `content`, whose mode is SHARED_MODE.

        No write reaches the shared content: `writing` replaces a file, and code gets a copy first.
        """
        with self._parent(path, create=True) as (folder, name):
            part = f".{secrets.token_hex(8)}.part"
            os.link(content, part, dst_dir_fd=folder)
            os.replace(part, name, src_dir_fd=folder, dst_dir_fd=folder)
            with suppress(FileNotFoundError):  # a rename between links to one file leaves both
                os.unlink(part, dir_fd=folder)

    def files(self) -> list[str]:
        """Return the workspace's own ordinary files outside the scratch folder, sorted."""
        return list(self.stats())

    def stats(self, under: str = "") -> dict[str, os.stat_result]:
        """Return `files` with their sizes and times. `under` is a folder, with its last slash."""
        closed = {str(self.root / name) for name in (SCRATCH, *self.lent)}
        found = {}
        for path, entry in entries(self.root, under, closed.__contains__):
            with suppress(OSError):
                if entry.is_file(follow_symlinks=False):
                    found[path] = entry.stat(follow_symlinks=False)
        return dict(sorted(found.items()))

    def readable(self, under: str = "") -> dict[str, os.stat_result]:
        """Return what `stats` does, with the files of the lent folders too."""
        return self.contents(under).files

    def contents(self, under: str = "") -> Contents:
        """Return the readable files below a folder, and what the lent folders leave out there."""
        files = {} if self.lender(under) else self.stats(under)
        left_out: dict[str, str] = {}
        for name, folder in self.lent.items():
            if not under or self.lender(under) == folder:
                start = self.resolve(under or name).relative_to(folder.root)
                found = folder.survey("".join(f"{part}/" for part in start.parts))
                files |= {f"{name}/{path}": status for path, status in found.files.items()}
                left_out |= {f"{name}/{path}": why for path, why in found.left_out.items()}
        return Contents(dict(sorted(files.items())), left_out)

    def free_name(self, path: str) -> str:
        """Return `path`, with a number added if it is taken or lies in a lent folder."""
        given = candidate = PurePosixPath(path)
        number = 1
        while self.lender(str(candidate)) or os.path.lexists(self.root / candidate):
            number += 1
            if self.lender(path):
                candidate = PurePosixPath(f"{given.parts[0]}-{number}", *given.parts[1:])
            else:
                candidate = given.with_name(f"{given.stem}-{number}{given.suffix}")
        return str(candidate)

    def receive(self, path: str, origin: Origin) -> None:
        """Note that a file's present content came from outside the model."""
        with self.receipts.open("a") as receipts:
            receipts.write(f"{self.digest(path)} {origin}\n")

    def origin(self, path: str) -> Origin | None:
        """Return where a file's content came from, or None if the model or its code wrote it."""
        if self.lender(path):
            self.open(path).close()
            return "lent"
        if not self.receipts.exists():
            return None
        content = self.digest(path)
        receipts = self.receipts.read_text()
        if f"{content} attached" in receipts:
            return "attached"
        return "downloaded" if f"{content} downloaded" in receipts else None

    def is_received(self, path: str) -> bool:
        """Return whether a file's content came from outside the model."""
        return self.origin(path) is not None

    def digest(self, path: str) -> str:
        """Return a file's SHA-256."""
        with self.open(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def _is_shared(status: os.stat_result) -> bool:
    """Return whether a file is a hard link to content that several workspaces share."""
    return status.st_nlink > 1 and stat.S_IMODE(status.st_mode) == SHARED_MODE


# Copying a workspace's ordinary files. Links and pipes that code left there stay behind.


def copy_out(workspace: Workspace, paths: Iterable[str], folder: Path) -> list[Path]:
    """Copy files to a folder of the user's, under a new name where theirs is taken."""
    copies = []
    for path in paths:
        target = folder / Workspace(folder).free_name(path)
        with storing(target), workspace.open(path) as file:
            target.parent.mkdir(parents=True, exist_ok=True)
            copy = target.open("xb")
            try:
                with copy:
                    shutil.copyfileobj(file, copy)
            except BaseException:
                target.unlink()
                raise
        copies.append(target)
    return copies


def copy_files(source: Workspace, target: Workspace) -> None:
    """Bring `target` up to date with `source`, and with what is known of its files' origins."""
    there = set(target.files())
    for path in source.files():
        if path not in there or source.digest(path) != target.digest(path):
            _copy(source, path, target, path)
    if source.receipts.exists():
        with storing(target.receipts):
            shutil.copyfile(source.receipts, target.receipts)


def snapshot(source: Workspace, paths: Iterable[str], target: Workspace) -> None:
    """Give `target` these files as they are now. Each content is stored once, under its hash."""
    shared = _shared_store(source)
    with storing(target.root):
        target.root.mkdir(exist_ok=True)
        for path in paths:
            content = shared.root / source.digest(path)
            if not content.exists():
                shared.root.mkdir(exist_ok=True)
                _copy(source, path, shared, content.name)
            content.chmod(SHARED_MODE)
            try:
                target.share(path, content)
            except ToolError:  # some file systems have no hard links
                _copy(source, path, target, path)


def clone_workspace(source: Workspace, target: Workspace) -> None:
    """Give `target` the files and lent folders of `source`, unless an earlier process did.

    All the clones of a workspace share one copy of each file until they change it or run code.
    """
    if target.root.exists():
        return
    part = Workspace(target.root.with_name(f"{target.root.name}.part"))
    snapshot(source, source.files(), part)
    with storing(target.root):
        for record, copy in (
            (source.receipts, target.receipts),
            (source.loans, target.loans),
            (source.exclusions, target.exclusions),
        ):
            if record.exists():
                shutil.copyfile(record, copy)
        part.root.rename(target.root)


def shrink_clone(source: Workspace, clone: Workspace) -> None:
    """Once a clone's code has ended, share again the files that it left unchanged."""
    shutil.rmtree(clone.index, ignore_errors=True)
    for path in clone.files():
        with suppress(ToolError):
            content = _shared_store(source).root / clone.digest(path)
            if content.exists():
                clone.share(path, content)


def _shared_store(source: Workspace) -> Workspace:
    """Return the folder in which a workspace's clones share each content, under its digest.

    The source keeps its own files, since its code may have one open.
    """
    return Workspace(source.root.with_name(f"{source.root.name}.shared"))


def _copy(source: Workspace, path: str, target: Workspace, name: str) -> None:
    with source.open(path) as file, target.writing(name) as copy:
        shutil.copyfileobj(file, copy)
