"""Finding lines by a pattern. This runs in a worker process, since a pattern can take for ever."""

import codecs
import re

from lilith.documents.text import decode

MAX_LINE_CHARS = 300
LINE_END = re.compile(r"\r\n|\r|\n")


def is_binary(data: bytes) -> bool:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.startswith(b"%PDF-") or (not wide and b"\0" in data[:8192])


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this counts lines as an editor does: a form feed ends none."""
    lines = LINE_END.split(text)
    return lines if lines[-1] else lines[:-1]


def matching_lines(data: bytes, pattern: str, room: int) -> tuple[list[tuple[int, str]], int]:
    """The first `room` lines that match, with their numbers, and how many match in all."""
    search = re.compile(pattern).search
    found: list[tuple[int, str]] = []
    total = 0
    for number, line in enumerate(split_lines(decode(data)), 1):
        if match := search(line):
            total += 1
            if total <= room:
                found.append((number, _around(line, match.start())))
    return found, total


def _around(line: str, place: int) -> str:
    start = max(0, min(place - MAX_LINE_CHARS // 3, len(line) - MAX_LINE_CHARS))
    end = start + MAX_LINE_CHARS
    return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"
