"""Which format a file is: a binary one by its bytes, a text one by its type, name and start."""

import codecs
import mimetypes
import re
from pathlib import PurePosixPath

HEAD_BYTES = 4096
BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
SIGNATURES = {
    b"PK\x03\x04": "zip",
    b"PK\x05\x06": "zip",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "ole",
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ\x00": "xz",
    b"PAR1\x15": "parquet",
}
BY_SUFFIX = {
    suffix: kind
    for kind, suffixes in {
        "table": "csv tsv tab psv",
        "json": "json jsonld geojson har",
        "jsonl": "jsonl ndjson",
        "notebook": "ipynb",
        "xml": "xml rss atom rdf",
        "html": "html htm xhtml",
        "text": "txt md markdown rst log py js jsx ts tsx vue svelte svg",
    }.items()
    for suffix in suffixes.split()
}
BY_TYPE = {  # by the type's last word
    "html": "html",
    "csv": "table",
    "values": "table",
    "json": "json",
    "ndjson": "jsonl",
    "jsonl": "jsonl",
    "xml": "xml",
}
HTML_START = re.compile(r"<(?:!doctype html|html|head|body)[\s>]", re.IGNORECASE)
JSON_START = re.compile(r'\{\s*"|\[\s*(?:[{"]|\[\s*["\d])')
CONTROL = re.compile(rb"[\x00-\x06]")


def binary_kind(data: bytes) -> str:
    """The kind of a binary format that has a reader; else empty."""
    for signature, kind in SIGNATURES.items():
        if data.startswith(signature):
            return kind
    if data[:3] == b"BZh" and data[4:10] == b"1AY&SY":
        return "bzip2"
    if data[257:263] in (b"ustar\0", b"ustar ") and b"\0" in data[:257]:
        return "tar"
    # Servers sometimes write a little before a PDF's first line, and viewers allow it.
    late = b"%PDF-" in data[:1024] and b"startxref" in data[-1024:]
    return "pdf" if late or data.startswith(b"%PDF-") else ""


def media_type(data: bytes, name: str = "") -> str:
    """The media type of bytes that are neither text nor a format with a reader; else empty."""
    head = data[:HEAD_BYTES]
    # Signatures alone would take a table that starts with "BMI" for a bitmap.
    if binary_kind(data) or data.startswith(BOMS) or not CONTROL.search(head):
        return ""
    import chardet

    found = chardet.detect(head)
    if found["encoding"]:
        return ""
    if found["mime_type"] != "application/octet-stream":
        return str(found["mime_type"])
    named = mimetypes.guess_type(name)[0] or ""
    return named if named.startswith(("audio/", "video/")) else "application/octet-stream"


def suffix_of(name: str) -> str:
    path = re.split("[?#]", name)[0] if "://" in name else name
    return PurePosixPath(path).suffix.lower().lstrip(".")


def text_kind(text: str, name: str, content_type: str) -> str:
    """One of html, table, json, jsonl, notebook, xml and text."""
    start = text[:HEAD_BYTES].lstrip()
    served = BY_TYPE.get(re.split("[/+-]", content_type.partition(";")[0].strip().lower())[-1])
    named = BY_SUFFIX.get(suffix_of(name))
    is_page = start.startswith("<") and HTML_START.search(start[:1024])
    if served == "html" and (is_page or ("<" in start and not _starts_as_data(start))):
        return "html"
    if named == "text" and served in (None, "html"):
        return "text"
    if start.startswith("<") and (is_page or start.startswith("<table")) and not _is_feed(start):
        return "html"
    if named == "notebook":
        return named
    if served not in (None, "html"):
        return "jsonl" if named == "jsonl" else str(served)
    if named:
        return named
    if start.startswith("<?xml") or _is_feed(start):
        return "xml"
    return "json" if JSON_START.match(start) else "text"


def _is_feed(start: str) -> bool:
    return start.startswith("<") and bool(re.search(r"<(?:rss|feed|rdf:RDF)[\s>]", start[:1024]))


def _starts_as_data(start: str) -> bool:
    """Many servers call everything HTML."""
    return bool(JSON_START.match(start)) or _is_feed(start)
