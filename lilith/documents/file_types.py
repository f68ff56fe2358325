"""Detecting a file's format and text encoding, from its bytes, name and content type."""

import codecs
import io
import mimetypes
import re
import threading
from email.parser import HeaderParser
from pathlib import PurePosixPath

SAMPLE_BYTES = 1 << 20
# Code pages for other scripts, which a short text in a Western language can fit by chance.
OTHER_SCRIPTS = ("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "koi8-r", "koi8-u")

# Without this lock, each of several threads would unpack chardet's 25 MB of tables.
_detecting = threading.Lock()

# Recognising formats.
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
KINDS_BY_STREAM = {
    "EncryptedPackage": "locked",  # a modern Office file that has a password
    "Workbook": "xls",
    "Book": "xls",
    "WordDocument": "doc",
    "PowerPoint Document": "ppt",
    "__properties_version1.0": "outlook",
}
RTF_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,99}\{\\rtf")
MAIL_SUFFIXES = ("eml", "mbox", "mht", "mhtml", "msg")
MAIL_TYPES = ("message/rfc822", "multipart/related", "application/x-mimearchive")
# The line before each message of an mbox. It has a sender and a time, and a header follows it.
ENVELOPE = re.compile(rb"(?m)^From (?:(?=.*\d:\d\d).*|\S*+\r?)\n(?=[\w-]+:)")
MACHINE_HEADERS = ("mime-version", "received", "message-id")
MEDIA_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/bmp": rb"BM....\0\0\0\0",
    "image/tiff": rb"II[*+]\0|MM\0[*+]",
    "image/avif": rb"....ftypavi[fs]",
    "image/heic": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "audio/mp4": rb"....ftypM4[AB]",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3|\xff[\xe2\xe3\xf1-\xfb]",
    "audio/ogg": rb"OggS",
    "audio/flac": rb"fLaC",
    "video/mp4": rb"....ftyp",
    "video/webm": rb"\x1a\x45\xdf\xa3",
    "video/x-msvideo": rb"RIFF....AVI ",
}
BY_SUFFIX = {
    suffix: kind
    for kind, suffixes in {
        "table": "csv tsv tab psv",
        "json": "json jsonl ndjson jsonld geojson har",
        "notebook": "ipynb",
        "xml": "xml rss atom rdf",
        "html": "html htm xhtml",
        "text": "txt md markdown rst log py js jsx ts tsx vue svelte svg php jsp erb j2 jinja",
    }.items()
    for suffix in suffixes.split()
}
BY_TYPE = {  # by the type's last word
    "html": "html",
    "csv": "table",
    "values": "table",
    "json": "json",
    "ndjson": "json",
    "jsonl": "json",
    "xml": "xml",
}
FIRST_TAG = re.compile(r"<([A-Za-z][\w:.-]*)[\s/>]")
COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
JSON_START = re.compile(r'\{\s*"|\[\s*(?:[{"]|\[\s*["\d])')
CONTROL_BYTE = re.compile(rb"[\x00-\x06]")

# Encodings that a header or the markup declares.
HEADER_CHARSET = re.compile(r"""charset=["']?([\w-]+)""", re.IGNORECASE)
OWN_CHARSET = re.compile(
    rb"""<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding) ?= ?["']?([\w-]+)""", re.IGNORECASE
)
# Pages that name these encodings use their supersets, and so do browsers.
SUPERSETS = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}


def decode(data: bytes) -> str:
    """Return the text of a file that does not declare its encoding."""
    return data.decode(encoding_of(data), errors="replace")


def encoding_of(data: bytes) -> str:
    """Return the name of the encoding that best fits the bytes."""
    import chardet

    with _detecting:
        found = chardet.detect(
            data,
            max_bytes=max(len(data), 1),  # by default an accent late in the file is not seen
            encoding_era=chardet.EncodingEra.MODERN_WEB,  # short texts fit DOS code pages by chance
            exclude_encodings=("hz", "utf-7"),  # and so does plain ASCII these two
            prefer_superset=True,
            compat_names=False,
        )
    encoding = found["encoding"] or "utf-8"
    if encoding in OTHER_SCRIPTS and _has_accents(data):
        return "cp1252"
    return encoding


def binary_kind(data: bytes) -> str:
    """Return the kind of a binary format that has a reader, such as "pdf", or else ""."""
    for signature, kind in SIGNATURES.items():
        if data.startswith(signature):
            return _compound_kind(data) if kind == "ole" else kind
    if RTF_START.match(data):
        return "rtf"
    if data[:3] == b"BZh" and data[4:10] == b"1AY&SY":
        return "bzip2"
    if data[257:263] in (b"ustar\0", b"ustar ") and b"\0" in data[:257]:
        return "tar"
    # Servers sometimes write a little before a PDF's first line, and viewers allow it.
    late = b"%PDF-" in data[:1024] and b"startxref" in data[-1024:]
    return "pdf" if late or data.startswith(b"%PDF-") else ""


def starts_like_mail(data: bytes) -> bool:
    """Return whether the data starts with at least one header in mail's syntax."""
    return bool(_header_names(data))


def is_mailbox(data: bytes) -> bool:
    """Return whether a file is an mbox, which mail programs often store with no suffix."""
    return bool(ENVELOPE.match(plain_mailbox(data[:HEAD_BYTES])))


def plain_mailbox(data: bytes) -> bytes:
    """Return an mbox without a text editor's encoding, or the line ends of an old Mac."""
    if data.startswith(BOMS):
        data = decode(data).encode()
    if b"\n" not in data[:HEAD_BYTES]:
        data = data.replace(b"\r", b"\n")
    return data.lstrip()


def is_mail(data: bytes, name: str, content_type: str) -> bool:
    """Return whether a file is a mail, a mailbox or a web page saved as MHTML.

    A note may well start with "From:", so the name, type or a mail program's headers must agree.
    """
    if is_mailbox(data):
        return True
    names = _header_names(data)
    suffix = suffix_of(name)
    if suffix in MAIL_SUFFIXES or content_type.lower().startswith(MAIL_TYPES):
        return bool(names)
    return suffix not in BY_SUFFIX and not names.isdisjoint(MACHINE_HEADERS)


def media_type(data: bytes, name: str = "") -> str:
    """Return the media type of bytes that are neither text nor a known document, or else ""."""
    head = data[:HEAD_BYTES]
    # Signatures alone would take a table that starts with "BMI" for a bitmap.
    if binary_kind(data) or data.startswith(BOMS) or not CONTROL_BYTE.search(head):
        return ""
    for media, signature in MEDIA_SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return media
    named = mimetypes.guess_type(name)[0] or ""
    if named.startswith(("audio/", "video/")):
        return named
    text = decode(head)  # UTF-16 is full of zeros too
    if suffix_of(name) in (*BY_SUFFIX, *MAIL_SUFFIXES):  # exports pad their fields with zeros
        text = text.replace("\0", "")
    controls = len(CONTROL_BYTE.findall(text.encode()))
    return "application/octet-stream" if controls >= len(text) / 100 else ""


def suffix_of(name: str) -> str:
    """Return the suffix of a file name or URL, in lower case and without its dot."""
    path = re.split("[?#]", name)[0] if "://" in name else name
    return PurePosixPath(path).suffix.lower().lstrip(".")


def text_kind(text: str, name: str, content_type: str) -> str:
    """Return the format of a text: "html", "table", "json", "notebook", "xml" or "text"."""
    start = text[:HEAD_BYTES].lstrip()
    bare_type = content_type.partition(";")[0].strip().lower()
    served = BY_TYPE.get(re.split("[/+-]", bare_type)[-1])
    named = BY_SUFFIX.get(suffix_of(name))
    evident = _evident_kind(start)
    if served == "html":  # many servers call everything HTML
        if evident == "html" or (not evident and FIRST_TAG.search(start)):
            return "html"
        served = None
    if named == "notebook" and evident != "html":
        return named
    if evident == "html" and (served or named) != "text":
        return evident
    if start.startswith("<table") and suffix_of(name) == "xls":  # a common "export to Excel"
        return "html"
    return served or named or evident or "text"


def text_in(data: bytes, content_type: str = "") -> str:
    """Decode bytes by the encoding that they or `content_type` name, with plain line ends."""
    codec = "" if data.startswith(BOMS) else _declared_codec(data, content_type)
    text = data.decode(codec, errors="replace") if codec else decode(data)
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")  # zeros are padding


def _has_accents(data: bytes) -> bool:
    """Return whether the non-ASCII bytes look like accented Latin letters.

    Accented letters stand among ASCII letters, while those of another script stand together.
    """
    sample = data[:SAMPLE_BYTES]
    mixed = re.findall(rb"[A-Za-z][\xc0-\xff]|[\xc0-\xff][A-Za-z]", sample)
    return len(mixed) > len(re.findall(rb"[\xc0-\xff]{2}", sample))


def _compound_kind(data: bytes) -> str:
    """Return the kind of an old Office file by its streams' names, or "ole" if unknown."""
    from olefile import OleFileIO

    try:
        with OleFileIO(io.BytesIO(data)) as file:
            for name, kind in KINDS_BY_STREAM.items():
                if file.exists(name):
                    return kind
            return "ole"
    except Exception:  # damage shows as any kind of exception
        return "ole"


def _header_names(data: bytes) -> set[str]:
    """Return the lower-case names of the mail headers that the data starts with."""
    head = data[: HEAD_BYTES * 4]
    text = decode(head) if head.startswith(BOMS) else head.decode("latin-1")
    return {name.lower() for name in HeaderParser().parsestr(text.lstrip())}


def _evident_kind(start: str) -> str:
    """Return the format that the start of a text shows by itself, or else ""."""
    if not start.startswith("<"):
        return "json" if JSON_START.match(start) else ""
    first = FIRST_TAG.search(COMMENT.sub("", start))
    root = first[1].lower() if first else ""
    if root in ("html", "head", "body") or start.lower().startswith("<!doctype html"):
        return "html"
    if root in ("rss", "feed", "rdf:rdf") or start.startswith("<?xml"):
        return "xml"
    return ""


def _declared_codec(data: bytes, content_type: str) -> str:
    """Return the encoding that the HTTP header or else the markup names, or "" if neither does."""
    head = data[:HEAD_BYTES].lstrip()
    in_header = HEADER_CHARSET.search(content_type)
    own = OWN_CHARSET.search(head)
    if in_header:
        label = in_header[1]
    elif own and head.startswith(b"<"):
        # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
        label = re.sub(r"(?i)utf-?(16|32).*", "utf-8", own[1].decode())
    else:
        return ""
    try:
        b"a".decode(label, errors="replace")
    except (LookupError, UnicodeError):
        return ""
    codec = codecs.lookup(label).name
    return SUPERSETS.get(codec, codec)
