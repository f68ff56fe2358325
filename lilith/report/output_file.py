"""The one rule for a file that a command writes where the user says, as with `-o`.

It replaces only an empty file, or one of its own kind that Lilith wrote and nobody has changed.
With `force` it replaces any file of the right suffix, except one that the run reads.
Call `Destination.claim` before anything is paid for, and `write` when the result is there.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from lilith.core import seals
from lilith.core.errors import UsageError
from lilith.core.files import expanded, write_atomically

MAX_OWN_BYTES = 1 << 30  # a larger file is not read in search of a seal


@dataclass(frozen=True)
class Inputs:
    """The files that a run reads, which no output may replace."""

    paths: tuple[Path, ...] = ()  # files, and folders with all their files but the hidden ones
    digests: frozenset[str] = frozenset()  # of contents, wherever those lie now

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs((*self.paths, *other.paths), self.digests | other.digests)

    def include(self, file: Path) -> bool:
        """Return whether an existing file is one of these, by whatever name or link."""
        if any(_leads_to(expanded(path), file) for path in self.paths):
            return True
        return bool(self.digests) and _digest(file) in self.digests


NO_INPUTS = Inputs()


@dataclass(frozen=True)
class Destination:
    """An output path that was checked, so that writing there loses no file."""

    path: Path
    kind: str  # of what is written there, such as "briefing"
    forced: str | None = None  # the digest of the content that `force` gave up

    @classmethod
    def claim(
        cls, path: Path, kind: str, inputs: Inputs = NO_INPUTS, *, force: bool | None = None
    ) -> "Destination":
        """Return the destination, or raise a UsageError if writing there would lose a file.

        `force` is None for a command that has no such flag, so that the error does not offer it.
        """
        path = expanded(path)
        with _explained(path):
            if path.is_dir():
                raise UsageError(f"Cannot write {path}: it is a folder. Name a file.")
            if path.exists() and not path.is_file():  # a device or a pipe
                return cls(path, kind)
            require_writable(_real(path).parent, path)
            objection = _objection(path, kind)
            if not objection:
                return cls(path, kind)
            if inputs.include(path):
                raise _refusal(path, "is one of the files that the run reads")
            if _real(path).suffix.lower() != path.suffix.lower():
                raise _refusal(path, f"is a link to {_real(path)}")
            if not force:
                raise _refusal(path, objection, offers_force=force is not None)
            return cls(path, kind, _digest(path))

    def is_taken(self) -> bool:
        """Return whether somebody has changed or made the file since it was claimed."""
        try:
            return bool(_objection(self.path, self.kind)) and _digest(self.path) != self.forced
        except OSError:
            return True

    def write(self, data: bytes) -> Path:
        """Seal and write the file, and return where it went.

        If the path was taken meanwhile, both are kept: this file gets a number in its name.
        """
        has_room = self.path.suffix.lower() in (*seals.TEXT_SUFFIXES, *seals.OFFICE_SUFFIXES)
        content = seals.sealed(data, self.kind) if has_room else data
        path = self.path
        if path.is_dir() or self.is_taken():
            path = next(name for name in _numbered(path) if not os.path.lexists(name))
        with _explained(path):
            if path.exists() and not path.is_file():
                path.write_bytes(content)
                return path
            _real(path).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(_real(path), content, keep_mode=True)
            if not has_room:
                write_atomically(_seal_file(path), seals.seal_apart(data, self.kind))
        return path

    def diverted(self, written: Path) -> str:
        """Return a warning if `write` had to use another path, or else an empty string."""
        if written == self.path:
            return ""
        return f"{self.path} was changed meanwhile, and is kept. The {self.kind} is {written}."


def write_beside(path: Path, data: bytes) -> Path:
    """Write a companion file, such as a chart, and return where it went.

    It replaces nothing: where its name holds another content, it gets a number.
    """
    with _explained(path):
        folder = next(f for f in _numbered(path.parent) if f.is_dir() or not os.path.lexists(f))
        folder.mkdir(parents=True, exist_ok=True)
        for name in _numbered(folder / path.name):
            if not os.path.lexists(name):
                write_atomically(name, data)
                break
            if name.is_file() and _digest(name) == hashlib.sha256(data).hexdigest():
                break
        return name


def is_own_output(path: Path) -> bool:
    """Return whether Lilith wrote a file, by the seal in it or beside it."""
    if path.suffix.lower() not in (*seals.TEXT_SUFFIXES, *seals.OFFICE_SUFFIXES):
        return os.path.isfile(_seal_file(path))
    with suppress(OSError), path.open("rb") as file:
        return seals.is_own_file(file)
    return False


def require_writable(folder: Path, path: Path) -> None:
    """Raise a UsageError about `path` if files cannot be made in `folder`, which may be new."""
    folder = folder.absolute()
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"Cannot write {path}: {nearest} is no folder that can be written to.")


def _objection(path: Path, kind: str) -> str:
    """Return why a file may not be replaced unasked, or an empty string if it may."""
    size = path.stat().st_size if path.is_file() else 0
    if not size:
        return ""
    apart = b""
    with suppress(OSError):
        apart = _seal_file(path).read_bytes() if _seal_file(path).is_file() else b""
    seal = seals.seal_of(path.read_bytes(), apart) if size <= MAX_OWN_BYTES else None
    if not seal:
        return f"exists, and is not marked as a {kind} that Lilith wrote"
    if seal.kind != kind:
        return f"is a {seal.kind}, not a {kind}"
    if not seal.is_intact:
        return "has been changed since Lilith wrote it"
    if os.access(path, os.W_OK):
        return ""
    return "is write-protected"


def _refusal(path: Path, why: str, *, offers_force: bool = False) -> UsageError:
    remedy = "name another file"
    if offers_force:
        remedy += ", or add --force to replace it"
    return UsageError(f"{path} {why}. It was left as it is: {remedy}.")


def _leads_to(given: Path, file: Path) -> bool:
    """Return whether `file` is the given file, or one in the given folder."""
    if not os.path.exists(given):
        return False
    if not given.is_dir():
        return given.samefile(file)
    if _lies_in(given, _real(file)) or _lies_in(given, _real(file.parent) / file.name):
        return True
    if file.stat().st_nlink == 1:
        return False
    inside = (Path(folder, name) for folder, _, names in os.walk(given) for name in names)
    return any(os.path.exists(other) and other.samefile(file) for other in inside)


def _lies_in(folder: Path, file: Path) -> bool:
    """Return whether a file is in a folder, with no hidden name on the way.

    Folders are compared by identity, since a disk may ignore the case of their names.
    """
    for place in (file, *file.parents):
        if place.samefile(folder):
            return True
        if place.name.startswith("."):
            break
    return False


def _numbered(path: Path) -> Iterator[Path]:
    """Yield the path, and then the same with -2, -3 and so on before its suffix."""
    yield path
    for number in count(2):
        yield path.with_name(f"{path.stem}-{number}{path.suffix}")


def _seal_file(path: Path) -> Path:
    """Return the hidden file that holds the seal of a format with no room for one."""
    real = _real(path)
    return real.with_name(f".{real.name}.lilith")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn an OSError in the block into a UsageError about `path`."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another file.") from error
