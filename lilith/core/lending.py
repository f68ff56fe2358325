"""Folders that the user lends to a run: which of their files may be read, and why others not.

They are read where they lie, and never changed.
"""

import hashlib
import json
import os
import re
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath

from lilith.core.errors import ToolError, UsageError
from lilith.core.files import expanded

# Why an entry is left out. Each can follow "it is".
HIDDEN = "hidden"
PRIVATE = "kept from this run"
KEY = "a private key"
LINK = "a link, which a search does not follow"
EMPTY = "empty"
IN_CLOUD = "a cloud placeholder, not downloaded"
POINTER = "a pointer to an online document, not exported"
SPECIAL = "no ordinary file"
CLOSED = "a folder that cannot be opened"

MAX_KEY_BYTES = 256 << 10  # a larger file is a document, and is not opened to look for a key
REMEMBERED_FILES = 1 << 17
DATALESS = 0x40000000  # macOS's SF_DATALESS: opening such a file downloads it
POINTER_SUFFIXES = (
    *(".gdoc", ".gsheet", ".gslides", ".gdraw", ".gform", ".gmap", ".gsite", ".gtable", ".gjam"),
    *(".gscript", ".gnote", ".glink", ".gvid", ".paper", ".papert"),
)

_ICLOUD_STUB = re.compile(r"\.(.+)\.icloud", re.S)
_KEY_NAME = re.compile(
    r"id_(?:rsa|dsa|ecdsa|ed25519|xmss)(?:_sk)?|ssh_host_\w+_key|secring\.gpg"
    r"|.+\.(?:ppk|p12|pfx|jks|keystore)",
    re.I,
)
_ARMOUR = rb"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?----"
_KEY_FILE = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:-+ ?" + _ARMOUR + rb"|PuTTY-User-Key-File-\d|SSH PRIVATE KEY FILE)"
    # DER: a sequence that begins with a version, and then an algorithm, a modulus or a scalar.
    rb"|\x30(?:[\x20-\x7f]|\x81.|\x82..)\x02\x01[\x00\x01](?:\x30.\x06|\x02[\x81\x82]|\x04[ 0B])",
    re.S,
)
# Inside other text, a key's body must follow, so that a manual may show the header.
_KEY_INSIDE = re.compile(_ARMOUR + rb"(?:(?!-END).){0,300}?[A-Za-z0-9+/]{40}", re.S)
_AGE_KEY = re.compile(rb"AGE-SECRET-KEY-1[A-Z0-9]{50}")

# Windows and Office leave these in any folder. They are no documents, and nobody misses them.
_SYSTEM_FILE = re.compile(r"thumbs\.db|desktop\.ini|~\$.*|icon\r", re.I)


@dataclass(frozen=True)
class Withheld:
    """Files and folders that a run may not read, though they may lie in a lent folder."""

    paths: frozenset[str] = frozenset()
    contents: frozenset[tuple[int, str]] = frozenset()  # size and SHA-256, for any other name

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "Withheld":
        """Return what withholds these paths, and every copy of those that are files."""
        places = {os.path.realpath(path) for path in paths}
        files = {place: os.stat(place) for place in places if os.path.isfile(place)}
        contents = {(status.st_size, _digest(p, stamp(status))) for p, status in files.items()}
        return cls(frozenset(places), frozenset(contents))

    @classmethod
    def from_json(cls, text: str) -> "Withheld":
        record = json.loads(text)
        return cls(frozenset(record["paths"]), frozenset(map(tuple, record["contents"])))

    def to_json(self) -> str:
        return json.dumps({"paths": sorted(self.paths), "contents": sorted(self.contents)})

    def __or__(self, other: "Withheld") -> "Withheld":
        return Withheld(self.paths | other.paths, self.contents | other.contents)

    def has_content_of(self, place: str, status: os.stat_result) -> bool:
        """Return whether an ordinary file is a copy of a withheld one, or a hard link to it."""
        digests = [digest for size, digest in self.contents if size == status.st_size]
        return bool(digests) and _digest(place, stamp(status)) in digests


def stamp(status: os.stat_result) -> str:
    """Return a text that changes whenever a file's content may have.

    The time of the last change shows even an edit whose author set the file's date back.
    """
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@lru_cache(maxsize=1024)
def _digest(place: str, version: str) -> str:
    """Return a file's SHA-256. `version` only makes the cache miss once the file has changed."""
    with open(place, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_key_name(name: str) -> bool:
    """Return whether a file's name is one that private keys have."""
    return bool(_KEY_NAME.fullmatch(name))


def _holds_key(place: str, status: os.stat_result) -> bool:
    """Return whether an ordinary file holds a private key. Raise OSError if it cannot be read."""
    return 0 < status.st_size <= MAX_KEY_BYTES and _scan_for_key(place, stamp(status))


@lru_cache(maxsize=REMEMBERED_FILES)
def _scan_for_key(place: str, version: str) -> bool:
    """Search a file for a key. `version` only makes the cache miss once it has changed."""
    # A pipe may have taken the file's place just now.
    with open(os.open(place, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        data = file.read(MAX_KEY_BYTES) or b""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # as PowerShell writes text
        data = data.decode("utf-16", errors="replace").encode()
    return bool(_KEY_FILE.match(data) or _KEY_INSIDE.search(data) or _AGE_KEY.search(data))


def _is_dataless(status: os.stat_result) -> bool:
    """Return whether macOS keeps a file's content only in the cloud."""
    return bool(getattr(status, "st_flags", 0) & DATALESS)


def _stubbed_name(name: str) -> str | None:
    """Return the name of the document that an iCloud stub stands for, if this is one."""
    stub = _ICLOUD_STUB.fullmatch(name)
    return stub[1] if stub else None


def why_unsearched(name: str, status: os.stat_result) -> str | None:
    """Return why an entry that is no folder has no text to search, or None if it may have."""
    if stat.S_ISLNK(status.st_mode):
        return LINK
    if not stat.S_ISREG(status.st_mode):
        return SPECIAL
    if name.lower().endswith(POINTER_SUFFIXES):
        return POINTER
    if _is_dataless(status):
        return IN_CLOUD
    return None if status.st_size else EMPTY


def first_names(names: Sequence[str], most: int) -> str:
    """Return the first few names in their own order, and the number of the others."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def first_paths(paths: Iterable[str], most: int) -> str:
    """Return the first few paths, the shallowest first, and the number of the others."""
    ordered = sorted(paths, key=lambda path: (path.rstrip("/").count("/"), path))
    return first_names(ordered, most)


def left_out_lines(left_out: Mapping[str, str], most: int = 5) -> list[str]:
    """Return a line for each reason, so that thousands of one kind cannot crowd out another."""
    by_reason = defaultdict(list)
    for path, reason in left_out.items():
        by_reason[reason].append(path)
    return [
        f"Left out ({why}): {first_paths(paths, most)}." for why, paths in sorted(by_reason.items())
    ]


@dataclass
class Survey:
    """What a lent folder holds just now. Its texts are paths inside the folder."""

    files: dict[str, os.stat_result] = field(default_factory=dict)  # those that can be opened
    left_out: dict[str, str] = field(default_factory=dict)  # what a search would miss, and why
    hidden: list[str] = field(default_factory=list)
    withheld: list[Path] = field(default_factory=list)  # all that code must be kept from
    error: OSError | None = None  # why the folder itself cannot be opened


@dataclass(frozen=True)
class LentFolder:
    """A lent folder. `why_withheld` is its one rule, for the tools, the index and code alike."""

    name: str  # the first part of its files' paths
    root: Path  # with no link in it
    private: Withheld = field(default_factory=Withheld)  # Lilith's own files, a batch's answers
    # The private folders by device and inode, since a disk may ignore the case of a name.
    private_folders: frozenset[tuple[int, int]] = field(default=frozenset(), compare=False)

    @classmethod
    def at(cls, path: Path, private: Withheld) -> "LentFolder":
        """Return the lent folder at `path`, in which the `private` files may not be read."""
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
            given = _stored_path(given, part)
        real = Path(os.path.realpath(given))
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path!r} is a link that leads out of the folder {self.name}.")
        for place in [real, *real.parents][: len(real.parts) - len(self.root.parts)]:
            reason = self.why_withheld(str(place), _status(place))
            if reason:
                raise ToolError(f"{path!r} is not lent: it is {reason}.")
        if not os.path.lexists(real) and os.path.lexists(f"{real.parent}/.{real.name}.icloud"):
            raise ToolError(f"{path!r} is {IN_CLOUD}.")
        return real

    def why_withheld(self, place: str, status: os.stat_result | None) -> str | None:
        """Return why an entry is not lent, or None. Without `status`, only its name counts."""
        name = os.path.basename(place)
        if place in self.private.paths:
            return PRIVATE
        if name.startswith("."):
            return HIDDEN
        if status and stat.S_ISDIR(status.st_mode):
            is_private = (status.st_dev, status.st_ino) in self.private_folders
            return PRIVATE if is_private else None
        if _is_key_name(name):
            return KEY
        if status and stat.S_ISREG(status.st_mode):
            with suppress(OSError):  # whoever opens the file meets the same error
                if self.private.has_content_of(place, status):
                    return PRIVATE
                if _holds_key(place, status):
                    return KEY
        return None

    def survey(self, under: str = "") -> Survey:
        """Sort every entry into what is lent and what is not. `under` has its last slash."""
        found = Survey()
        closed: set[str] = set()

        def note_error(folder: str, error: OSError) -> None:
            if not folder:
                found.error = error
            if not isinstance(error, FileNotFoundError):
                found.left_out[printable(folder)] = CLOSED
                found.withheld.append(self.root / folder)  # nobody has seen what it holds

        for path, entry in entries(self.root, under, closed.__contains__, note_error):
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError as error:
                note_error(path, error)
                continue
            is_local = not _is_dataless(status)  # a look inside would download it
            if reason := self.why_withheld(entry.path, status if is_local else None):
                closed.add(entry.path)
                _note_withheld(found, printable(path), entry, reason)
            elif not stat.S_ISDIR(status.st_mode) and not _SYSTEM_FILE.fullmatch(entry.name):
                _note_lent(found, printable(path), status)
        return found


def _note_withheld(found: Survey, path: str, entry: os.DirEntry[str], reason: str) -> None:
    """Add an entry that is not lent to the survey."""
    if not entry.is_symlink():  # a link leads only to what is allowed
        found.withheld.append(Path(entry.path))
    folder, slash, name = path.rpartition("/")
    if document := _stubbed_name(name):
        found.left_out[folder + slash + document] = IN_CLOUD
    elif reason == HIDDEN:
        found.hidden.append(path)
    elif reason != PRIVATE:  # which is no document of the user's
        found.left_out[path] = reason


def _note_lent(found: Survey, path: str, status: os.stat_result) -> None:
    """Add a lent entry to the survey, noting if a search would find no text in it."""
    if stat.S_ISREG(status.st_mode):
        found.files[path] = status
    if reason := why_unsearched(path, status):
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
    """Yield everything below a folder, with its path from `root`.

    No link or closed folder is entered.
    """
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
    """Return a file name with any bytes that are not UTF-8 replaced."""
    return os.fsencode(name).decode(errors="replace")


def as_typed(name: str) -> str:
    """Return a file name as one would type it: with whole accents, plain spaces and apostrophes."""
    composed = unicodedata.normalize("NFC", printable(name))
    return re.sub(r"\s", " ", composed).replace("\u2019", "'")


def _stored_path(folder: Path, name: str) -> Path:
    """Return the path of `name` as the folder spells it.

    A name may be stored in another encoding, or with what only looks like the typed characters.
    macOS stores accents apart, and puts a narrow space in the name of a screenshot.
    """
    if os.path.lexists(folder / name):
        return folder / name
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return folder / name
    typed = as_typed(name)
    alike = [stored for stored in names if as_typed(stored) == typed]
    composed = unicodedata.normalize("NFC", name)
    for stored in alike:
        if unicodedata.normalize("NFC", printable(stored)) == composed:
            return folder / stored
    return folder / (alike[0] if len(alike) == 1 else name)


def check_folders(given: Iterable[str | os.PathLike[str]]) -> tuple[Path, ...]:
    """Return the folders as absolute paths, each once. Raise UsageError if one cannot be lent."""
    folders: dict[str, Path] = {}
    for one in given:
        path = Path(os.path.abspath(expanded(one)))
        why = _why_not_lendable(path) if os.fspath(one) else "the name is empty"
        if why:
            raise UsageError(f"Cannot lend {os.fspath(one)!r}: {why}.")
        first = folders.setdefault(path.name, path)
        if not first.samefile(path):
            raise UsageError(
                f"{first} and {path} would both appear as {path.name}/. Lend a folder that holds "
                "both, or a link to one of them that has another name."
            )
    return tuple(folders.values())


def _why_not_lendable(path: Path) -> str | None:
    if not os.path.exists(path):
        return "there is no such folder"
    if not path.is_dir():
        return "it is a file, not a folder; attach it with -f"
    if not os.access(path, os.R_OK | os.X_OK):
        return "it is not readable"
    if not path.name:
        return "it is the whole disk; name a folder on it"
    return None


def describe_folders(folders: Iterable[Path]) -> str:
    """Return what the model is told of the lent folders, or an empty text if there are none."""
    names = ", ".join(f"{printable(folder.name)}/" for folder in folders)
    if not names:
        return ""
    return (
        f"The user's documents are in the workspace, read-only, under {names}. "
        "Look there first: search_files finds passages in them, and read_file reads on."
    )
