"""Splitting text into lines, and finding those that match a regular expression.

The search runs in a worker process, which can be killed if a pattern takes too long.
"""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from lilith.core.errors import ToolError
from lilith.documents.file_types import decode

if TYPE_CHECKING:
    from lilith.documents.structure import TextPosition

MAX_PATTERN_CHARS = 2000
MAX_LINE_CHARS = 300
LINE_END = re.compile(r"\r\n|\r|\n")


def check_length(pattern: str) -> None:
    """Raise ToolError if a pattern is too long."""
    if len(pattern) > MAX_PATTERN_CHARS:
        raise ToolError(f"The pattern is over the limit of {MAX_PATTERN_CHARS} characters.")


def is_binary(data: bytes) -> bool:
    """Return whether a file's first bytes show that it is not plain text."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.startswith(b"%PDF-") or (not wide and b"\0" in data[:8192])


def split_lines(text: str) -> list[str]:
    """Split a text into lines as an editor does. Unlike `str.splitlines`, ignore form feeds."""
    lines = LINE_END.split(text)
    return lines if lines[-1] else lines[:-1]


class MatchedLine(NamedTuple):
    """A line that matches a pattern, and where it is."""

    text: str
    where: "int | TextPosition"  # its number in a plain file, or its spot in a document


def matching_lines(content: bytes | str, pattern: str, room: int) -> tuple[list[MatchedLine], int]:
    """Return the first `room` lines that match, and the number of all that do.

    `content` is a plain file's bytes, or a document's text.
    An accent matches whether it is stored with its letter or apart, as macOS does.
    """
    search = re.compile(unicodedata.normalize("NFC", pattern)).search
    if isinstance(content, bytes):
        lines: Iterable[tuple[int, str]] = enumerate(split_lines(decode(content)), 1)
    else:
        lines = ((line.start(), line[0]) for line in re.finditer(".+", content))
    found: list[tuple[str, int]] = []
    total = 0
    for number, stored in lines:
        line = unicodedata.normalize("NFC", stored)
        match = search(line)
        if not match and line != stored:  # the pattern may ask for the accent alone
            line = stored
            match = search(line)
        if match:
            total += 1
            if total <= room:
                found.append((_around(line, match.start()), number))
    if found and isinstance(content, str):
        from lilith.documents.structure import Structure

        places = Structure(content)
        located = []
        for text, start in found:
            located.append(MatchedLine(text, replace(places.section_at(start), start=start)))
        return located, total
    return [MatchedLine(*line) for line in found], total


def _around(line: str, place: int) -> str:
    """Shorten a long line to the part around an offset."""
    start = max(0, min(place - MAX_LINE_CHARS // 3, len(line) - MAX_LINE_CHARS))
    end = start + MAX_LINE_CHARS
    shown = line[start:end]
    if start:
        shown = f"…{shown}"
    if end < len(line):
        shown += "…"
    return shown
