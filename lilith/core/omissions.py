"""What a lent folder leaves out: how to tell each kind, and how to name them to people."""

import hashlib
import json
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

# Why an entry is left out. Each can follow "it is".
HIDDEN = "hidden"
PRIVATE = "kept from this run"
KEY = "a private key"
LINK = "a link, which a search does not follow"
EMPTY = "empty"
IN_CLOUD = "a cloud placeholder, not downloaded"
POINTER = "a pointer to an online document, not exported"
SPECIAL = "no ordinary file"
CLOSED = "a folder that cannot be opened"

MAX_KEY_BYTES = 256 << 10  # a larger file is a document, and is not opened to look for a key
REMEMBERED_FILES = 1 << 17
DATALESS = 0x40000000  # macOS's SF_DATALESS: opening such a file downloads it
POINTER_SUFFIXES = (
    *(".gdoc", ".gsheet", ".gslides", ".gdraw", ".gform", ".gmap", ".gsite", ".gtable", ".gjam"),
    *(".gscript", ".gnote", ".glink", ".gvid", ".paper", ".papert"),
)

_ICLOUD_STUB = re.compile(r"\.(.+)\.icloud", re.S)
_KEY_NAME = re.compile(
    r"id_(?:rsa|dsa|ecdsa|ed25519|xmss)(?:_sk)?|ssh_host_\w+_key|secring\.gpg"
    r"|.+\.(?:ppk|p12|pfx|jks|keystore)",
    re.I,
)
_ARMOUR = rb"BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?----"
_KEY_FILE = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:-+ ?" + _ARMOUR + rb"|PuTTY-User-Key-File-\d|SSH PRIVATE KEY FILE)"
    # DER: a sequence that begins with a version, and then an algorithm, a modulus or a scalar.
    rb"|\x30(?:[\x20-\x7f]|\x81.|\x82..)\x02\x01[\x00\x01](?:\x30.\x06|\x02[\x81\x82]|\x04[ 0B])",
    re.S,
)
# Inside other text, a key's body must follow, so that a manual may show the header.
_KEY_INSIDE = re.compile(_ARMOUR + rb"(?:(?!-END).){0,300}?[A-Za-z0-9+/]{40}", re.S)
_AGE_KEY = re.compile(rb"AGE-SECRET-KEY-1[A-Z0-9]{50}")


@dataclass(frozen=True)
class Withheld:
    """Files and folders that a run may not read, though they may lie in a lent folder."""

    paths: frozenset[str] = frozenset()
    contents: frozenset[tuple[int, str]] = frozenset()  # size and SHA-256, for any other name

    @classmethod
    def of(cls, paths: Iterable[Path]) -> "Withheld":
        """Return what withholds these paths, and every copy of those that are files."""
        places = {os.path.realpath(path) for path in paths}
        files = {place: os.stat(place) for place in places if os.path.isfile(place)}
        contents = {(status.st_size, _digest(p, stamp(status))) for p, status in files.items()}
        return cls(frozenset(places), frozenset(contents))

    @classmethod
    def from_json(cls, text: str) -> "Withheld":
        record = json.loads(text)
        return cls(frozenset(record["paths"]), frozenset(map(tuple, record["contents"])))

    def to_json(self) -> str:
        return json.dumps({"paths": sorted(self.paths), "contents": sorted(self.contents)})

    def __or__(self, other: "Withheld") -> "Withheld":
        return Withheld(self.paths | other.paths, self.contents | other.contents)

    def has_content_of(self, place: str, status: os.stat_result) -> bool:
        """Return whether an ordinary file is a copy of a withheld one, or a hard link to it."""
        digests = [digest for size, digest in self.contents if size == status.st_size]
        return bool(digests) and _digest(place, stamp(status)) in digests


def stamp(status: os.stat_result) -> str:
    """Return a text that changes whenever a file's content may have.

    The time of the last change shows even an edit whose author set the file's date back.
    """
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@lru_cache(maxsize=1024)
def _digest(place: str, version: str) -> str:
    with open(place, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_key_name(name: str) -> bool:
    return bool(_KEY_NAME.fullmatch(name))


def holds_key(place: str, status: os.stat_result) -> bool:
    """Return whether an ordinary file holds a private key. Raise OSError if it cannot be read."""
    return 0 < status.st_size <= MAX_KEY_BYTES and _holds_key(place, stamp(status))


@lru_cache(maxsize=REMEMBERED_FILES)
def _holds_key(place: str, version: str) -> bool:
    # A pipe may have taken the file's place just now.
    with open(os.open(place, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        data = file.read(MAX_KEY_BYTES) or b""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):  # as PowerShell writes text
        data = data.decode("utf-16", errors="replace").encode()
    return bool(_KEY_FILE.match(data) or _KEY_INSIDE.search(data) or _AGE_KEY.search(data))


def is_dataless(status: os.stat_result) -> bool:
    return bool(getattr(status, "st_flags", 0) & DATALESS)


def stubbed_name(name: str) -> str | None:
    """Return the name of the document that an iCloud stub stands for, if this is one."""
    stub = _ICLOUD_STUB.fullmatch(name)
    return stub[1] if stub else None


def why_unsearched(name: str, status: os.stat_result) -> str | None:
    """Return why an entry that is no folder has no text to search, or None if it may have."""
    if stat.S_ISLNK(status.st_mode):
        return LINK
    if not stat.S_ISREG(status.st_mode):
        return SPECIAL
    if name.lower().endswith(POINTER_SUFFIXES):
        return POINTER
    if is_dataless(status):
        return IN_CLOUD
    return None if status.st_size else EMPTY


def some(paths: Iterable[str], most: int) -> str:
    """Return the first few paths, the shallowest first, and the number of the others."""
    ordered = sorted(paths, key=lambda path: (path.rstrip("/").count("/"), path))
    more = f" and {len(ordered) - most:,} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + more


def summary(left_out: Mapping[str, str], most: int = 5) -> list[str]:
    """Return a line for each reason, so that thousands of one kind cannot crowd out another."""
    by_reason = defaultdict(list)
    for path, reason in left_out.items():
        by_reason[reason].append(path)
    return [f"Left out ({why}): {some(paths, most)}." for why, paths in sorted(by_reason.items())]
