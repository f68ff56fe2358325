"""Zip and tar archives and compressed files, read in memory: no member is written to disk."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lilith.documents.document import (
    MAX_FILE_BYTES,
    Allowance,
    Document,
    Table,
    UnreadableError,
    cause_of,
    counted,
)
from lilith.documents.file_types import binary_kind, decode, starts_like_mail
from lilith.documents.html.markdown import html_to_markdown
from lilith.documents.zip_package import Package, attribute, find, find_all, resolve, text_of

# MERGED members: The files inside an archive or a mail: a list of them, then the text of each.

MAX_INCLUDED_CHARS = 2_000_000  # later members are listed, and can be read one at a time
MAX_INCLUDED_BYTES = 50 * 2**20

Reader = Callable[[Allowance, bytes, str], Document]


@dataclass(frozen=True)
class Member:
    name: str
    size: int
    read: Callable[[], bytes]


def read_members(
    heading: str, members: list[Member], name: str, allowance: Allowance, reader: Reader
) -> Document:
    listing = [f"{heading} Each can be read alone, as {name}/NAME."]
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
            if remark:
                allowance.gaps.append(f"{member.name}{remark}")
            listing.append(f"- {member.name} ({member.size:,} bytes{remark})")
    return Document("\n\n".join(["\n".join(listing), *parts]), tables=tuple(tables))


def plain_path(name: str) -> str:
    """A member's name as a path that stays inside what holds it."""
    steps = name.replace("\\", "/").replace("\n", " ").split("/")
    return "/".join(step for step in steps if step not in ("", ".", ".."))


# MERGED archive: Zip and tar archives and compressed files, read in memory: no member is written to disk.

COMPRESSORS: dict[str, Callable[..., Any]] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
UTF8_NAME = 0x800


def read_archive(data: bytes, name: str, allowance: Allowance, reader: Reader) -> Document:
    members = _members(data, allowance)
    heading = f"Archive of {counted(len(members), 'file')}."
    return read_members(heading, members, name, allowance, reader)


def extract(data: bytes, path: str) -> bytes:
    """The bytes of the member at a path, which may lead through further archives and mails."""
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
    members = _held_files(data, allowance)
    with allowance.nested():
        for member in reversed(members):  # of two with one name, the later counts
            if path == member.name:
                return member.read()
            if path.startswith(f"{member.name}/"):
                return _extract(member.read(), path[len(member.name) + 1 :], allowance)
    raise UnreadableError(f"the archive has no file {path}; read the archive for its list")


def _held_files(data: bytes, allowance: Allowance) -> list[Member]:
    if binary_kind(data) in ("zip", "tar"):
        return _members(data, allowance)
    if binary_kind(data) == "outlook" or starts_like_mail(data):
        from lilith.documents.mail import attachments_of

        return attachments_of(data)
    raise UnreadableError("the file that should hold it is not an archive or a mail")


def _members(data: bytes, allowance: Allowance) -> list[Member]:
    if binary_kind(data) == "tar":
        members = _tar_members(data, allowance)
    else:
        package = Package(data)
        allowance.spend(len(package.members), package.size)
        members = [
            Member(plain_path(_zip_name(entry)), entry.file_size, partial(package.unpack, entry))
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
            members.append(Member(plain_path(entry.name), entry.size, partial(unpack, entry)))
    return members


def _zip_name(entry: zipfile.ZipInfo) -> str:
    if not entry.flag_bits & UTF8_NAME:  # macOS and Linux write UTF-8 without saying so
        with contextlib.suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


# MERGED epub: An EPUB book: who wrote it, then its chapters in reading order.

FACTS = ("title", "creator", "contributor", "publisher", "date", "identifier", "description")
# To an HTML parser, XHTML's <title/> or <script/> opens an element that swallows the chapter.
SELF_CLOSED = re.compile(r"<(title|script|style|a|iframe|textarea)((?:\s[^<>]*)?)/>")


def read_epub(package: Package) -> Document:
    index = attribute(find(package.xml("META-INF/container.xml"), ".//rootfile"), "full-path")
    if (book := package.xml(index)) is None:
        raise UnreadableError("it is damaged: the book has no list of its chapters")
    files = {
        attribute(item, "id"): resolve(index, attribute(item, "href"))
        for item in find_all(book, "manifest/item")
    }
    spine = [files.get(attribute(item, "idref"), "") for item in find_all(book, "spine/itemref")]
    locked = find_all(package.xml("META-INF/encryption.xml"), ".//CipherReference")
    if {resolve("", attribute(item, "URI")) for item in locked} & set(spine):
        raise UnreadableError("the book is locked with DRM")
    facts = [
        f"{name.capitalize()}: {text_of(fact)}"
        for name in FACTS
        for fact in find_all(book, f"metadata//{name}")
    ]
    chapters = [_chapter(package, name) for name in dict.fromkeys(spine)]
    return Document("\n\n".join(filter(None, ["\n".join(facts), *chapters])))


def _chapter(package: Package, name: str) -> str:
    if name not in package:
        return f"[The chapter {name} is missing from the file.]"
    return html_to_markdown(SELF_CLOSED.sub(r"<\1\2></\1>", decode(package.read(name))))
