"""Zip files opened within limits, and the parts and relationships of those that are documents."""

import io
import posixpath
import zipfile
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import unquote

from lxml import etree

from lilith.documents.document import LOCKED, Allowance, UnreadableError

# MERGED xmltree: Parsing XML safely, and reading it by local names.
#
# Office files come in two families of namespaces (transitional and strict) with the same names.

Element = Any  # lxml ships no types


def parse(data: bytes, *, encoding: str | None = None, comments: bool = False) -> Element:
    """The root of a document. Entities are not expanded and nothing is fetched."""
    parser = etree.XMLParser(
        encoding=encoding,
        resolve_entities=False,
        no_network=True,
        remove_comments=not comments,
        remove_pis=True,
    )
    try:
        return etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise UnreadableError(f"its XML is not well formed: {error.msg}") from error


def tag(element: Element) -> str:
    """The element's name without its namespace; empty for an entity."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def find(element: Element, path: str) -> Element:
    """The first element at a path of local names, or None. `element` may be None too."""
    return None if element is None else element.find(_any_namespace(path))


def find_all(element: Element, path: str) -> list[Element]:
    return [] if element is None else element.findall(_any_namespace(path))


def attribute(element: Element, name: str, default: str = "") -> str:
    if element is not None:
        for key, content in element.items():
            if key.rpartition("}")[2] == name:
                return str(content)
    return default


def value(element: Element, path: str, default: str = "") -> str:
    """The `val` attribute at a path, which is where Office keeps most properties."""
    return attribute(find(element, path), "val", default)


def text_of(element: Element) -> str:
    return "" if element is None else "".join(element.itertext()).strip()


def _any_namespace(path: str) -> str:
    return "/".join(step if step in ("", ".", "*") else "{*}" + step for step in path.split("/"))


# MERGED package: Zip files opened within limits, and the parts and relationships of those that are documents.


@dataclass(frozen=True)
class Relationship:
    kind: str  # the last word of its type, such as "slide" or "hyperlink"
    target: str  # a part's name, or an outside address


class Package:
    def __init__(self, data: bytes) -> None:
        try:
            self.zip = zipfile.ZipFile(io.BytesIO(data))
        except zipfile.BadZipFile as error:
            raise UnreadableError(
                "it starts like a zip or Office file, but is damaged or cut short"
            ) from error
        self.members = [member for member in self.zip.infolist() if not member.is_dir()]
        self.size = sum(member.file_size for member in self.members)
        Allowance().require(len(self.members), self.size)
        self.parts = {m.filename.replace("\\", "/").lower(): m for m in self.members}

    def __contains__(self, part: str) -> bool:
        return part.lower() in self.parts

    def size_of(self, part: str) -> int:
        return self._member(part).file_size

    def open(self, part: str) -> IO[bytes]:
        return self._open(self._member(part))

    def read(self, part: str) -> bytes:
        return self.unpack(self._member(part))

    def unpack(self, member: zipfile.ZipInfo) -> bytes:
        with self._open(member) as stream:
            return stream.read(member.file_size)  # no further than the size that was allowed

    def _member(self, part: str) -> zipfile.ZipInfo:
        if part not in self:
            raise UnreadableError(f"it is damaged: its part {part} is missing")
        return self.parts[part.lower()]

    def _open(self, member: zipfile.ZipInfo) -> IO[bytes]:
        if member.flag_bits & 1:
            raise UnreadableError(LOCKED)
        return self.zip.open(member)

    def xml(self, part: str) -> Element:
        """A part's root, or None where there is no such part."""
        return parse(self.read(part)) if part in self else None

    def relationships(self, part: str) -> dict[str, Relationship]:
        """A part's relationships by id. The part "" is the package itself."""
        folder, name = posixpath.split(part)
        found = {}
        for link in find_all(self.xml(posixpath.join(folder, "_rels", f"{name}.rels")), "*"):
            target = attribute(link, "Target")
            if attribute(link, "TargetMode") != "External":
                target = resolve(part, target)
            kind = attribute(link, "Type").rpartition("/")[2]
            found[attribute(link, "Id")] = Relationship(kind, target)
        return found

    def related(self, part: str, kind: str) -> list[str]:
        return [link.target for link in self.relationships(part).values() if link.kind == kind]

    def related_xml(self, part: str, kind: str) -> Element:
        return next(map(self.xml, self.related(part, kind)), None)

    def main_part(self) -> str:
        """The part that an Office file opens with; empty for any other zip."""
        return next(iter(self.related("", "officeDocument")), "")


def resolve(part: str, reference: str) -> str:
    """The name of the part that a relative reference in `part` points to."""
    path = posixpath.join("/", posixpath.dirname(part), unquote(reference))
    return posixpath.normpath(path).lstrip("/")
