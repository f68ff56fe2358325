"""Finding lines by a pattern. This runs in a worker process, since a pattern can take for ever."""

import codecs
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from lilith.core.errors import ToolError
from lilith.documents.file_types import decode
from lilith.index.passages import Places, Spot

MAX_PATTERN_CHARS = 2000
MAX_LINE_CHARS = 300
LINE_END = re.compile(r"\r\n|\r|\n")


def check_length(pattern: str) -> None:
    if len(pattern) > MAX_PATTERN_CHARS:
        raise ToolError(f"The pattern is over the limit of {MAX_PATTERN_CHARS} characters.")


def is_binary(data: bytes) -> bool:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.startswith(b"%PDF-") or (not wide and b"\0" in data[:8192])


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this counts lines as an editor does: a form feed ends none."""
    lines = LINE_END.split(text)
    return lines if lines[-1] else lines[:-1]


class Line(NamedTuple):
    text: str
    where: int | Spot  # its number in a plain file, or its spot in a document


def matching_lines(content: bytes | str, pattern: str, room: int) -> tuple[list[Line], int]:
    """The first `room` lines that match in a plain file or a document's text, and their count."""
    search = re.compile(pattern).search
    if isinstance(content, bytes):
        lines: Iterable[tuple[int, str]] = enumerate(split_lines(decode(content)), 1)
    else:
        lines = ((line.start(), line[0]) for line in re.finditer(".+", content))
    found: list[tuple[str, int]] = []
    total = 0
    for number, line in lines:
        if match := search(line):
            total += 1
            if total <= room:
                found.append((_around(line, match.start()), number))
    if found and isinstance(content, str):
        places = Places(content)
        return [Line(text, replace(places.at(start), start=start)) for text, start in found], total
    return [Line(*line) for line in found], total


def _around(line: str, place: int) -> str:
    start = max(0, min(place - MAX_LINE_CHARS // 3, len(line) - MAX_LINE_CHARS))
    end = start + MAX_LINE_CHARS
    return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"
