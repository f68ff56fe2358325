"""The zip container of xlsx and ods files, and the errors of reading one."""

import io
import posixpath
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import unquote

from lxml import etree

from lilith.documents.document import UnreadableError
from lilith.documents.xmltree import Element, parse

MAX_UNPACKED_BYTES = 500_000_000
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # an encrypted xlsx is wrapped in the older container
LOCKED = "it is locked with a password; save a copy without one"
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    etree.XMLSyntaxError,
    ArithmeticError,
    EOFError,
    LookupError,
    NotImplementedError,
    ValueError,
)


@contextmanager
def refusing_damage(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, *errors) as error:
        cause = str(error)[:200] or type(error).__name__
        raise UnreadableError(f"the workbook is damaged ({cause}); save it again") from error


class Link(NamedTuple):
    kind: str
    target: str  # a part's name, or an outside address


class Package:
    def __init__(self, data: bytes) -> None:
        if data.startswith(OLE_SIGNATURE):
            raise UnreadableError(LOCKED)
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        members = self._zip.infolist()
        self._parts = {part.filename.replace("\\", "/").lower(): part for part in members}
        self._unpacked = 0

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._parts

    def read(self, name: str) -> bytes:
        if name not in self:
            raise ValueError(f"its part {name} is missing")
        part = self._parts[name.lower()]
        if part.flag_bits & 1:
            raise UnreadableError(LOCKED)
        self._unpacked += part.file_size
        if self._unpacked > MAX_UNPACKED_BYTES:
            raise UnreadableError(f"it unpacks to over {MAX_UNPACKED_BYTES:,} bytes; split it")
        with self._zip.open(part) as stream:
            return stream.read(part.file_size)

    def xml(self, name: str) -> Element:
        """A part's root, or None where there is no such part."""
        return parse(self.read(name)) if name in self else None

    def links(self, name: str) -> dict[str, Link]:
        """An Office part's relationships, by id."""
        folder, file = posixpath.split(name)
        root = self.xml(posixpath.join(folder, "_rels", f"{file}.rels"))
        links = {}
        for link in () if root is None else root:
            target = link.get("Target", "")
            if link.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join(folder, unquote(target))).lstrip("/")
            links[link.get("Id")] = Link(link.get("Type", "").rpartition("/")[2], target)
        return links


def targets(links: dict[str, Link], kind: str) -> list[str]:
    return [link.target for link in links.values() if link.kind == kind]


def stream(xml: bytes, *tags: str) -> Element:
    """Parse a long part, yielding the elements of these names as each one ends."""
    names = ["{*}" + name for name in tags]
    return etree.iterparse(
        io.BytesIO(xml), tag=names, resolve_entities=False, remove_comments=True, remove_pis=True
    )
