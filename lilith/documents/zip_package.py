"""Opening zip files within limits, and reading the XML parts of those that are documents.

XML is searched by local names, because Office files use the same names in two families of
namespaces (transitional and strict).
"""

import io
import posixpath
import zipfile
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import unquote

from lxml import etree

from lilith.documents.document import LOCKED, Allowance, UnreadableError

Element = Any  # lxml ships no types


def parse(data: bytes, *, encoding: str | None = None, comments: bool = False) -> Element:
    """Parse XML and return its root. Entities are not expanded and nothing is fetched."""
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
    """Return an element's name without its namespace, or "" for an entity or a comment."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def find(element: Element, path: str) -> Element:
    """Return the first element at a path of local names, or None. `element` may be None too."""
    return None if element is None else element.find(_any_namespace(path))


def find_all(element: Element, path: str) -> list[Element]:
    """Return all elements at a path of local names. `element` may be None."""
    return [] if element is None else element.findall(_any_namespace(path))


def attribute(element: Element, name: str, default: str = "") -> str:
    """Return the attribute with this local name, or `default`. `element` may be None."""
    if element is not None:
        for key, content in element.items():
            if key.rpartition("}")[2] == name:
                return str(content)
    return default


def value(element: Element, path: str, default: str = "") -> str:
    """Return the `val` attribute at a path, which is where Office keeps most properties."""
    return attribute(find(element, path), "val", default)


def text_of(element: Element) -> str:
    """Return all the text inside an element, stripped. `element` may be None."""
    return "" if element is None else "".join(element.itertext()).strip()


@dataclass(frozen=True)
class Relationship:
    """A link from one part of an Office file to another part or to a URL."""

    kind: str  # the last word of its type, such as "slide" or "hyperlink"
    target: str  # a part's name, or an outside address


class Package:
    """An open zip file, whose parts are found by name in any letter case.

    Opening raises UnreadableError if the file is damaged or would unpack past the limits.
    """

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
        self.pictures: dict[str, float] = {}  # see `note_picture`

    def note_picture(self, part: str, centimetres: float) -> None:
        """Record that a reader met a picture, and how long its longer side is on the page."""
        self.pictures[part] = max(centimetres, self.pictures.get(part, 0))

    def __contains__(self, part: str) -> bool:
        return part.lower() in self.parts

    def size_of(self, part: str) -> int:
        """Return a part's unpacked size in bytes."""
        return self._member(part).file_size

    def open(self, part: str) -> IO[bytes]:
        """Open a part as a stream. Raise UnreadableError if it is missing or encrypted."""
        return self._open(self._member(part))

    def read(self, part: str) -> bytes:
        """Return a part's bytes. Raise UnreadableError if it is missing or encrypted."""
        return self.unpack(self._member(part))

    def unpack(self, member: zipfile.ZipInfo) -> bytes:
        """Return the bytes of one of `members`."""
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
        """Return a part's root element, or None if there is no such part."""
        return parse(self.read(part)) if part in self else None

    def relationships(self, part: str) -> dict[str, Relationship]:
        """Return a part's relationships by id. The part "" is the package itself."""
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
        """Return the targets of a part's relationships of one kind."""
        return [link.target for link in self.relationships(part).values() if link.kind == kind]

    def related_xml(self, part: str, kind: str) -> Element:
        """Return the root element of the first related part of one kind, or None."""
        return next(map(self.xml, self.related(part, kind)), None)

    def main_part(self) -> str:
        """Return the name of an Office file's main part, or "" for any other zip."""
        return next(iter(self.related("", "officeDocument")), "")


def resolve(part: str, reference: str) -> str:
    """Return the name of the part that a relative reference in `part` points to."""
    path = posixpath.join("/", posixpath.dirname(part), unquote(reference))
    return posixpath.normpath(path).lstrip("/")


def _any_namespace(path: str) -> str:
    """Return an lxml path that matches each name of `path` in any namespace."""
    steps = []
    for step in path.split("/"):
        if step not in ("", ".", "*"):
            step = "{*}" + step
        steps.append(step)
    return "/".join(steps)
