"""Folders that the user lends to a run. They are read where they lie, and never changed."""

import os
import re
import stat
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from lilith.core import omissions
from lilith.core.errors import ToolError, UsageError
from lilith.core.files import expanded
from lilith.core.omissions import Withheld

# Windows and Office leave these in any folder. They are no documents, and nobody misses them.
_LITTER = re.compile(r"thumbs\.db|desktop\.ini|~\$.*|icon\r", re.I)


@dataclass
class Survey:
    """What a lent folder holds just now. Its texts are paths inside the folder."""

    files: dict[str, os.stat_result] = field(default_factory=dict)  # those that can be opened
    left_out: dict[str, str] = field(default_factory=dict)  # what a search would miss, and why
    hidden: list[str] = field(default_factory=list)
    withheld: list[Path] = field(default_factory=list)  # all that code must be kept from
    error: OSError | None = None  # why the folder itself cannot be opened


@dataclass(frozen=True)
class Folder:
    """A lent folder. `why_withheld` is its one rule, for the tools, the index and code alike."""

    name: str  # the first part of its files' paths
    root: Path  # with no link in it
    private: Withheld = field(default_factory=Withheld)  # Lilith's own files, a batch's answers
    # The private folders by device and inode, since a disk may ignore the case of a name.
    private_folders: frozenset[tuple[int, int]] = field(default=frozenset(), compare=False)

    @classmethod
    def at(cls, path: Path, private: Withheld) -> "Folder":
        real = frozenset(map(os.path.realpath, private.paths))
        folders = (os.stat(place) for place in real if os.path.isdir(place))
        return cls(
            printable(path.name),
            Path(os.path.realpath(path)),
            Withheld(real, private.contents),
            frozenset((status.st_dev, status.st_ino) for status in folders),
        )

    def resolve(self, path: str) -> Path:
        """Return where a path that begins with this folder's name leads, if that is lent."""
        given = self.root
        for part in PurePosixPath(path).parts[1:]:
            given = _entry(given, part)
        real = Path(os.path.realpath(given))
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path!r} is a link that leads out of the folder {self.name}.")
        for place in [real, *real.parents][: len(real.parts) - len(self.root.parts)]:
            if reason := self.why_withheld(str(place), _status(place)):
                raise ToolError(f"{path!r} is not lent: it is {reason}.")
        if not os.path.lexists(real) and os.path.lexists(f"{real.parent}/.{real.name}.icloud"):
            raise ToolError(f"{path!r} is {omissions.IN_CLOUD}.")
        return real

    def why_withheld(self, place: str, status: os.stat_result | None) -> str | None:
        """Return why an entry is not lent, or None. Without `status`, only its name counts."""
        name = os.path.basename(place)
        if place in self.private.paths:
            return omissions.PRIVATE
        if name.startswith("."):
            return omissions.HIDDEN
        if status and stat.S_ISDIR(status.st_mode):
            is_private = (status.st_dev, status.st_ino) in self.private_folders
            return omissions.PRIVATE if is_private else None
        if omissions.is_key_name(name):
            return omissions.KEY
        if status and stat.S_ISREG(status.st_mode):
            with suppress(OSError):  # whoever opens the file meets the same error
                if self.private.has_content_of(place, status):
                    return omissions.PRIVATE
                if omissions.holds_key(place, status):
                    return omissions.KEY
        return None

    def survey(self, under: str = "") -> Survey:
        """Sort every entry into what is lent and what is not. `under` has its last slash."""
        found, closed = Survey(), set[str]()

        def note_error(folder: str, error: OSError) -> None:
            if not folder:
                found.error = error
            if not isinstance(error, FileNotFoundError):
                found.left_out[printable(folder)] = omissions.CLOSED
                found.withheld.append(self.root / folder)  # nobody has seen what it holds

        for path, entry in entries(self.root, under, closed.__contains__, note_error):
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError as error:
                note_error(path, error)
                continue
            is_local = not omissions.is_dataless(status)  # a look inside would download it
            if reason := self.why_withheld(entry.path, status if is_local else None):
                closed.add(entry.path)
                _note_withheld(found, printable(path), entry, reason)
            elif not stat.S_ISDIR(status.st_mode) and not _LITTER.fullmatch(entry.name):
                _note_lent(found, printable(path), status)
        return found


def _note_withheld(found: Survey, path: str, entry: os.DirEntry[str], reason: str) -> None:
    if not entry.is_symlink():  # a link leads only to what is allowed
        found.withheld.append(Path(entry.path))
    folder, slash, name = path.rpartition("/")
    if document := omissions.stubbed_name(name):
        found.left_out[folder + slash + document] = omissions.IN_CLOUD
    elif reason == omissions.HIDDEN:
        found.hidden.append(path)
    elif reason != omissions.PRIVATE:  # which is no document of the user's
        found.left_out[path] = reason


def _note_lent(found: Survey, path: str, status: os.stat_result) -> None:
    if stat.S_ISREG(status.st_mode):
        found.files[path] = status
    if reason := omissions.why_unsearched(path, status):
        found.left_out[path] = reason


def _status(place: Path) -> os.stat_result | None:
    try:
        return place.lstat()
    except OSError:
        return None


def entries(
    root: Path,
    under: str,
    is_closed: Callable[[str], bool],
    on_error: Callable[[str, OSError], None] | None = None,
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything below a folder, by its path from `root`. No link or closed folder is entered."""
    folders = [under]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(root / folder) as found:
                for entry in found:
                    yield folder + entry.name, entry
                    if entry.is_dir(follow_symlinks=False) and not is_closed(entry.path):
                        folders.append(f"{folder}{entry.name}/")
        except OSError as error:
            if on_error:
                on_error(folder, error)


def printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _entry(folder: Path, name: str) -> Path:
    """A name may be stored with its accents apart, as macOS does, or in another encoding."""
    if not name.isascii() and not os.path.lexists(folder / name):
        wanted = unicodedata.normalize("NFC", name)
        with suppress(OSError):
            for stored in sorted(os.listdir(folder)):
                if unicodedata.normalize("NFC", printable(stored)) == wanted:
                    return folder / stored
    return folder / name


def checked(given: Iterable[str | os.PathLike[str]]) -> tuple[Path, ...]:
    """The folders as absolute paths, each once, or a UsageError."""
    folders: dict[str, Path] = {}
    for one in given:
        path = Path(os.path.abspath(expanded(one)))
        if why := _obstacle(path) if os.fspath(one) else "the name is empty":
            raise UsageError(f"Cannot lend {os.fspath(one)!r}: {why}.")
        first = folders.setdefault(path.name, path)
        if not first.samefile(path):
            raise UsageError(
                f"{first} and {path} would both appear as {path.name}/. Lend a folder that holds "
                "both, or a link to one of them that has another name."
            )
    return tuple(folders.values())


def _obstacle(path: Path) -> str | None:
    if not os.path.exists(path):
        return "there is no such folder"
    if not path.is_dir():
        return "it is a file, not a folder; attach it with -f"
    if not os.access(path, os.R_OK | os.X_OK):
        return "it is not readable"
    if not path.name:
        return "it is the whole disk; name a folder on it"
    return None


def described(folders: Iterable[Path]) -> str:
    """What the model is told of the folders; empty if there are none."""
    names = ", ".join(f"{printable(folder.name)}/" for folder in folders)
    if not names:
        return ""
    return (
        f"The user's documents are in the workspace, read-only, under {names}. "
        "Look there first: search_files finds passages in them, and read_file reads on."
    )
