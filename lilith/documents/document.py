"""What every reader returns, and how it refuses."""

from dataclasses import dataclass


class UnreadableError(Exception):
    """A broken, locked, oversized or unknown file. The message gives the cause."""


@dataclass(frozen=True)
class Table:
    """A large table, kept whole for code to load."""

    name: str  # the sheet's name; empty where the file is one table
    csv: str


@dataclass(frozen=True)
class Document:
    text: str  # all of it: what is paged, searched, quoted and handed to code
    overview: str | None = None  # a first view where the text's start would mislead
    tables: tuple[Table, ...] = ()
