"""Reading zip and tar archives, compressed files and EPUB books. Nothing is written to disk."""

import bz2
import contextlib
import gzip
import io
import lzma
import math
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
from lilith.documents.file_types import binary_kind, decode
from lilith.documents.html.markdown import html_to_markdown
from lilith.documents.structure import member_mark
from lilith.documents.zip_package import Package, attribute, find, find_all, resolve, text_of

MAX_INCLUDED_CHARS = 2_000_000  # later members are listed, and can be read one at a time
MAX_INCLUDED_BYTES = 50 * 2**20

MemberReader = Callable[[Allowance, bytes, str], Document]

COMPRESSORS: dict[str, Callable[..., Any]] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
UTF8_NAME_FLAG = 0x800

BOOK_METADATA = (
    "title",
    "creator",
    "contributor",
    "publisher",
    "date",
    "identifier",
    "description",
)
# To an HTML parser, XHTML's <title/> or <script/> opens an element that swallows the chapter.
SELF_CLOSED = re.compile(r"<(title|script|style|a|iframe|textarea)((?:\s[^<>]*)?)/>")


@dataclass(frozen=True)
class Member:
    """A file inside an archive or a mail. It is unpacked only when `read` is called."""

    name: str
    size: int
    read: Callable[[], bytes]


def read_members(
    heading: str,
    members: list[Member],
    name: str,
    allowance: Allowance,
    reader: MemberReader,
    *,
    whole: bool = False,
) -> Document:
    """Return one document that lists the members and then gives the text of each.

    A member that is too long or unreadable is listed with the reason, and noted as a gap.
    With `whole`, none is left out for length.
    """
    listing = [f"{heading} Each can be read alone, as {name}/NAME."]
    parts: list[str] = []
    tables: list[Table] = []
    chars_left = math.inf if whole else MAX_INCLUDED_CHARS
    bytes_left = math.inf if whole else MAX_INCLUDED_BYTES
    with allowance.nested():
        for member in members:
            remark = ""
            if chars_left <= 0 or member.size > bytes_left:
                remark = ", left out below for length"
            else:
                bytes_left -= member.size
                try:
                    document = reader(allowance, member.read(), f"{name}/{member.name}")
                except Exception as error:  # one bad member must not hide the others
                    remark = f", not read: {cause_of(error)}"
                else:
                    parts.append(f"{member_mark(member.name)}\n{document.text.rstrip()}")
                    for table in document.tables:
                        tables.append(Table(f"{member.name} {table.name}".strip(), table.csv))
                    chars_left -= len(document.text)
            if remark:
                allowance.gaps.append(f"{member.name}{remark}")
            listing.append(f"- {member.name} ({member.size:,} bytes{remark})")
    return Document("\n\n".join(["\n".join(listing), *parts]), tables=tuple(tables))


def plain_path(name: str) -> str:
    """Return a member's name as a relative path that cannot lead out of its archive."""
    steps = name.replace("\\", "/").replace("\n", " ").split("/")
    return "/".join(step for step in steps if step not in ("", ".", ".."))


def read_archive(data: bytes, name: str, allowance: Allowance, reader: MemberReader) -> Document:
    """Return the list of a zip or tar archive's files, and the text that `reader` gives each."""
    members = archive_members(data, allowance)
    heading = f"Archive of {counted(len(members), 'file')}."
    return read_members(heading, members, name, allowance, reader)


def decompress(kind: str, data: bytes, allowance: Allowance) -> bytes:
    """Return the content of a gzip, bzip2 or xz file. Raise UnreadableError if it is too large."""
    with COMPRESSORS[kind](io.BytesIO(data)) as stream:
        inner: bytes = stream.read(min(allowance.size, MAX_FILE_BYTES) + 1)
    if len(inner) > MAX_FILE_BYTES:
        raise UnreadableError(f"it unpacks to more than the limit of {MAX_FILE_BYTES // 2**20} MB")
    allowance.spend(0, len(inner))
    return inner


def archive_members(data: bytes, allowance: Allowance) -> list[Member]:
    """Return the files in a zip or tar archive, without the metadata that macOS adds."""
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


def read_epub(package: Package) -> Document:
    """Return a book's title, author and other metadata, then its chapters in reading order."""
    index = attribute(find(package.xml("META-INF/container.xml"), ".//rootfile"), "full-path")
    book = package.xml(index)
    if book is None:
        raise UnreadableError("it is damaged: the book has no list of its chapters")
    files = {
        attribute(item, "id"): resolve(index, attribute(item, "href"))
        for item in find_all(book, "manifest/item")
    }
    spine = [files.get(attribute(item, "idref"), "") for item in find_all(book, "spine/itemref")]
    locked = find_all(package.xml("META-INF/encryption.xml"), ".//CipherReference")
    if {resolve("", attribute(item, "URI")) for item in locked} & set(spine):
        raise UnreadableError("the book is locked with DRM")
    facts = []
    for name in BOOK_METADATA:
        for fact in find_all(book, f"metadata//{name}"):
            facts.append(f"{name.capitalize()}: {text_of(fact)}")
    chapters = [_chapter(package, name) for name in dict.fromkeys(spine)]
    return Document("\n\n".join(filter(None, ["\n".join(facts), *chapters])))


def _tar_members(data: bytes, allowance: Allowance) -> list[Member]:
    """Return the regular files in a tar archive. Links and folders only count towards limits."""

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
    """Return a zip entry's name, decoded as UTF-8 where its bytes allow that."""
    if not entry.flag_bits & UTF8_NAME_FLAG:  # macOS and Linux write UTF-8 without saying so
        with contextlib.suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _chapter(package: Package, name: str) -> str:
    """Return a chapter as Markdown, or a remark that it is missing."""
    if name not in package:
        return f"[The chapter {name} is missing from the file.]"
    return html_to_markdown(SELF_CLOSED.sub(r"<\1\2></\1>", decode(package.read(name))))
