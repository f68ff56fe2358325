"""The seal in a file that Lilith wrote: its kind, and a digest of the rest of the file.

It travels inside the file, so it holds after a move and under any LILITH_HOME.
Markdown and HTML have it as a comment on their second line.
A Word or Excel file has it as a custom property, which those programs keep when they save.
"""

import hashlib
import io
import re
import zipfile
import zlib
from dataclasses import dataclass
from typing import BinaryIO

TEXT_SUFFIXES = (".md", ".markdown", ".html", ".htm")
OFFICE_SUFFIXES = (".docx", ".xlsx")
MAX_SEARCHED_BYTES = 32 << 20

_ZIP = b"PK\x03\x04"
_PROPERTIES = "docProps/custom.xml"
_WORD_TEXT = "word/document.xml"
_BLANK = b"0" * 64  # stands for the digest while that is worked out
_SEAL = re.compile(rb"Written by Lilith: ([a-z ]{1,30}), sha256 ([0-9a-f]{64})")
# A briefing's visible last line. It outlasts a conversion, and briefings with no seal have it too.
_BYLINE = re.compile(rb"Written\s+by\s+Lilith\s+on\s+\d{4}-\d\d-\d\d,\s+in\s+run\s+[0-9a-f]{12}")
_TAG = re.compile(rb"<[^<>]*+>")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)

_PROPERTIES_NAMESPACE = "http://schemas.openxmlformats.org/officeDocument/2006/custom-properties"
_TYPES_NAMESPACE = "http://schemas.openxmlformats.org/officeDocument/2006/docPropsVTypes"
_NO_PROPERTIES = f'<Properties xmlns="{_PROPERTIES_NAMESPACE}" xmlns:vt="{_TYPES_NAMESPACE}"/>'
_PROPERTY_FORMAT = "{D5CDD505-2E9C-101B-9397-08002B2CF9AE}"
# For each index of a package, its closing tag and its entry for the custom properties.
_INDEXES = {
    "[Content_Types].xml": (
        b"</Types>",
        b'<Override PartName="/docProps/custom.xml" ContentType="application/'
        b'vnd.openxmlformats-officedocument.custom-properties+xml"/>',
    ),
    "_rels/.rels": (
        b"</Relationships>",
        b'<Relationship Id="lilith" Target="docProps/custom.xml" Type="http://schemas.'
        b'openxmlformats.org/officeDocument/2006/relationships/custom-properties"/>',
    ),
}


@dataclass(frozen=True)
class Seal:
    """What the seal in a file says about it."""

    kind: str  # such as "briefing" or "report"
    is_intact: bool  # no byte has changed since Lilith wrote the file


def sealed(data: bytes, kind: str) -> bytes:
    """Return a Markdown, HTML or Office file with its seal inside."""
    if data.startswith(_ZIP):
        return _sealed_package(data, kind)
    first, _, rest = data.partition(b"\n")
    blank = b"%s\n<!-- %s -->\n%s" % (first, _seal_text(kind, _BLANK), rest)
    return blank.replace(_seal_text(kind, _BLANK), _seal_text(kind, _digest(blank)), 1)


def seal_apart(data: bytes, kind: str) -> bytes:
    """Return the seal of a file that has no room for one, such as CSV, to be kept beside it."""
    return _seal_text(kind, _digest(data)) + b"\n"


def seal_of(data: bytes, apart: bytes = b"") -> Seal | None:
    """Return what a file's seal says, or None if it has none. `apart` is from `seal_apart`."""
    if found := _SEAL.match(apart):
        return Seal(found[1].decode(), found[2] == _digest(data))
    if data.startswith(_ZIP):
        return _seal_of_package(data)
    found = _SEAL.search(data, data.find(b"\n") + 1)
    if not found:
        return None
    blank = data[: found.start(2)] + _BLANK + data[found.end(2) :]
    return Seal(found[1].decode(), found[2] == _digest(blank))


def is_own_text(text: str) -> bool:
    """Return whether a text shows that Lilith wrote it."""
    return _shows_lilith(text.encode(errors="replace"))


def is_own_file(file: BinaryIO) -> bool:
    """Return whether Lilith wrote a file, however it has been renamed or edited since."""
    if file.read(len(_ZIP)) == _ZIP:
        return any(_shows_lilith(_zip_member(file, name)) for name in (_PROPERTIES, _WORD_TEXT))
    file.seek(0)
    data = file.read(MAX_SEARCHED_BYTES)
    return _shows_lilith(data.replace(b"\0", b""))  # an editor may have saved it as UTF-16


def _shows_lilith(data: bytes) -> bool:
    """Return whether the bytes hold a seal or a briefing's byline."""
    if b"Lilith" not in data:
        return False
    return bool(_SEAL.search(data) or _BYLINE.search(_TAG.sub(b"", data)))


def _sealed_package(data: bytes, kind: str) -> bytes:
    """Return an Office file with the seal among its custom properties.

    The property says whose the file is, and outlasts an edit.
    The zip's comment is a digest of all the bytes before it, and shows any change at all.
    """
    written = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(data)) as plain,
        zipfile.ZipFile(written, "w", zipfile.ZIP_DEFLATED) as package,
    ):
        for name in plain.namelist():
            if name != _PROPERTIES:
                package.writestr(name, _with_properties_entry(name, plain.read(name)))
        properties = _zip_member(io.BytesIO(data), _PROPERTIES)
        package.writestr(_PROPERTIES, _with_seal(properties, _seal_text(kind, _digest(data))))
        package.comment = _BLANK
    body = written.getvalue().removesuffix(_BLANK)
    return body + _digest(body)


def _with_seal(properties: bytes, seal: bytes) -> bytes:
    """Return custom properties with a new seal. The others, such as a sensitivity label, stay."""
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False)
    root = etree.fromstring(properties or _NO_PROPERTIES, parser)
    root[:] = [other for other in root if other.get("name") != "Lilith"]
    number = max(map(int, root.xpath("*/@pid")), default=1) + 1
    attributes = {"fmtid": _PROPERTY_FORMAT, "pid": str(number), "name": "Lilith"}
    own = etree.SubElement(root, f"{{{_PROPERTIES_NAMESPACE}}}property", attributes)
    etree.SubElement(own, f"{{{_TYPES_NAMESPACE}}}lpwstr").text = seal.decode()
    return bytes(etree.tostring(root, encoding="UTF-8", standalone=True))


def _with_properties_entry(name: str, part: bytes) -> bytes:
    """Return a part of an Office file, with the custom properties listed if it is an index."""
    if name not in _INDEXES or _PROPERTIES.encode() in part:
        return part
    closing, entry = _INDEXES[name]
    return part.replace(closing, entry + closing)


def _seal_of_package(data: bytes) -> Seal | None:
    found = _SEAL.search(_zip_member(io.BytesIO(data), _PROPERTIES))
    if not found:
        return None
    body, digest = data[: -len(_BLANK)], data[-len(_BLANK) :]
    return Seal(found[1].decode(), digest == _digest(body))


def _zip_member(file: BinaryIO, name: str) -> bytes:
    """Return one part of a zip, or nothing if it is absent or damaged."""
    try:
        with zipfile.ZipFile(file) as package, package.open(name) as part:
            return part.read(MAX_SEARCHED_BYTES)
    except (KeyError, OSError, *_DAMAGE):
        return b""


def _seal_text(kind: str, digest: bytes) -> bytes:
    return b"Written by Lilith: %s, sha256 %s" % (kind.encode(), digest)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()
