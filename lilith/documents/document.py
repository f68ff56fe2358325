"""What all readers share: the document that they return, their error, and their limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

LOCKED = "it is locked with a password; unlock it first"

MAX_FILE_BYTES = 200 * 2**20
MAX_UNPACKED_BYTES = 500 * 2**20
MAX_MEMBERS = 20_000
MAX_NESTING = 3
OCR_SECONDS = 45.0  # half of the time that a worker has for a file
EMBEDDED_OCR_SECONDS = 8.0  # for the pictures in an Office file, whose own text should not wait


class UnreadableError(Exception):
    """A broken, locked, oversized or unknown file. The message gives the cause."""


@dataclass(frozen=True)
class Table:
    """A large table, kept whole for code to load."""

    name: str  # the sheet's name; empty where the file is one table
    csv: str


@dataclass(frozen=True)
class Document:
    """The text of a file, with its large tables and notes on what could not be read."""

    text: str  # all of it: what is paged, searched, quoted and handed to code
    overview: str | None = None  # a first view where the text's start would mislead
    tables: tuple[Table, ...] = ()
    gaps: tuple[str, ...] = ()  # why some of the text of a readable file is missing
    partial: bool = False  # the text is only the opening of a long file, and says so


def cause_of(error: Exception) -> str:
    """Return why a file could not be read, in words for the user.

    It takes any exception, because parsers raise every kind on a damaged file.
    """
    if isinstance(error, UnreadableError):
        return str(error)
    if isinstance(error, ImportError):
        return f"its reader cannot be loaded ({error.name}); install Lilith again"
    if isinstance(error, MemoryError):
        return "it needs more memory than a parser may use"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return f"it is damaged ({type(error).__name__}: {str(error)[:200]})"


@dataclass
class Allowance:
    """What one file, with all the files nested in it, may still unpack to and spend on OCR."""

    members: int = MAX_MEMBERS
    size: int = MAX_UNPACKED_BYTES
    depth: int = 0
    ocr_seconds: float = OCR_SECONDS
    embedded_ocr_seconds: float = EMBEDDED_OCR_SECONDS  # a part of `ocr_seconds`
    recognised: dict[str, str] = field(default_factory=dict)  # OCR's text, by a picture's digest
    gaps: list[str] = field(default_factory=list)  # what had to be left unread, and why

    def require(self, members: int, size: int) -> None:
        """Raise UnreadableError if this many files or bytes are more than what is left."""
        if members > self.members:
            raise UnreadableError(f"it holds more files than the limit of {MAX_MEMBERS:,}")
        if size > self.size:
            limit = MAX_UNPACKED_BYTES // 2**20
            raise UnreadableError(f"it unpacks to more than the limit of {limit} MB")

    def spend(self, members: int, size: int) -> None:
        """Subtract files and bytes from what is left. Raise UnreadableError if too little is."""
        self.require(members, size)
        self.members -= members
        self.size -= size

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Go one archive deeper for the block. Raise UnreadableError past `MAX_NESTING`."""
        if self.depth >= MAX_NESTING:
            raise UnreadableError(f"archives are nested in it more than {MAX_NESTING} deep")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, in the plural where needed: "1 file", "2,000 files"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
