"""Zip and tar archives and compressed files, read in memory: no member is written to disk."""

import bz2
import contextlib
import gzip
import io
import lzma
import tarfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lilith.documents.document import Document, Table, UnreadableError, cause_of
from lilith.documents.kinds import binary_kind
from lilith.documents.limits import MAX_FILE_BYTES, Allowance
from lilith.documents.package import Package

COMPRESSORS: dict[str, Callable[..., Any]] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
MAX_INCLUDED_CHARS = 2_000_000  # later members are listed, and can be read one at a time
MAX_INCLUDED_BYTES = 50 * 2**20
UTF8_NAME = 0x800

Reader = Callable[[Allowance, bytes, str], Document]


@dataclass(frozen=True)
class Member:
    name: str
    size: int
    read: Callable[[], bytes]


def read_archive(data: bytes, name: str, allowance: Allowance, reader: Reader) -> Document:
    """The list of an archive's members, then the text of each."""
    members = _members(data, allowance)
    count = f"{len(members)} file{'s' * (len(members) != 1)}"
    listing = [f"Archive of {count}. Each can be read alone, as {name}/NAME."]
    parts: list[str] = []
    tables: list[Table] = []
    chars, size = MAX_INCLUDED_CHARS, MAX_INCLUDED_BYTES
    with allowance.nested():
        for member in members:
            remark = ""
            if chars <= 0 or member.size > size:
                remark = ", left out below for length"
            else:
                size -= member.size
                try:
                    document = reader(allowance, member.read(), f"{name}/{member.name}")
                except Exception as error:  # one bad member must not hide the others
                    remark = f", not read: {cause_of(error)}"
                else:
                    parts.append(f"# File {member.name}\n{document.text.rstrip()}")
                    tables += [
                        Table(f"{member.name} {t.name}".strip(), t.csv) for t in document.tables
                    ]
                    chars -= len(document.text)
            listing.append(f"- {member.name} ({member.size:,} bytes{remark})")
    return Document("\n\n".join(["\n".join(listing), *parts]), tables=tuple(tables))


def extract(data: bytes, path: str) -> bytes:
    """The bytes of the member at a path, which may lead through further archives."""
    return _extract(data, path, Allowance())


def decompress(kind: str, data: bytes, allowance: Allowance) -> bytes:
    with COMPRESSORS[kind](io.BytesIO(data)) as stream:
        inner: bytes = stream.read(min(allowance.size, MAX_FILE_BYTES) + 1)
    if len(inner) > MAX_FILE_BYTES:
        raise UnreadableError(f"it unpacks to more than the limit of {MAX_FILE_BYTES // 2**20} MB")
    allowance.spend(0, len(inner))
    return inner


def _extract(data: bytes, path: str, allowance: Allowance) -> bytes:
    if (kind := binary_kind(data)) in COMPRESSORS:
        data = decompress(kind, data, allowance)
    if binary_kind(data) not in ("zip", "tar"):
        raise UnreadableError("the file that should hold it is not an archive")
    members = _members(data, allowance)
    with allowance.nested():
        for member in reversed(members):  # of two with one name, the later counts
            if path == member.name:
                return member.read()
            if path.startswith(f"{member.name}/"):
                return _extract(member.read(), path[len(member.name) + 1 :], allowance)
    raise UnreadableError(f"the archive has no file {path}; read the archive for its list")


def _members(data: bytes, allowance: Allowance) -> list[Member]:
    if binary_kind(data) == "tar":
        members = _tar_members(data, allowance)
    else:
        package = Package(data)
        allowance.spend(len(package.members), package.size)
        members = [
            Member(_plain(_zip_name(entry)), entry.file_size, partial(package.unpack, entry))
            for entry in package.members
        ]
    return [member for member in members if not member.name.startswith("__MACOSX/")]


def _tar_members(data: bytes, allowance: Allowance) -> list[Member]:
    def unpack(entry: tarfile.TarInfo) -> bytes:
        stream = tar.extractfile(entry)
        return stream.read() if stream else b""

    tar = tarfile.TarFile(fileobj=io.BytesIO(data), errors="replace")
    members = []
    for entry in tar:
        allowance.spend(1, entry.size)
        if entry.isfile():
            members.append(Member(_plain(entry.name), entry.size, partial(unpack, entry)))
    return members


def _zip_name(entry: zipfile.ZipInfo) -> str:
    if not entry.flag_bits & UTF8_NAME:  # macOS and Linux write UTF-8 without saying so
        with contextlib.suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _plain(name: str) -> str:
    """A member's name as a path that stays inside the archive."""
    steps = name.replace("\\", "/").replace("\n", " ").split("/")
    return "/".join(step for step in steps if step not in ("", ".", ".."))
