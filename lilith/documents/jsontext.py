"""JSON and JSON Lines, kept as written except that escaped letters are spelled out.

Parsing and writing it again would round long numbers and drop repeated keys.
"""

import json
import re

from lilith.documents.document import Document

ESCAPE = re.compile(r"\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|\\u[\da-f]{4}|\\.", re.IGNORECASE)
PARTS_OF_WORDS = "\xa0\u200c\u200d"  # the no-break space and the joiners
CONTENT = re.compile(r"\S")


def read_json(text: str) -> Document:
    return Document(_fault(text) + ESCAPE.sub(_spelled_out, text))


def _spelled_out(escape: re.Match[str]) -> str:
    if escape[0] == "\\/":
        return "/"
    if len(escape[0]) == 2 or escape[0][1] != "u":
        return escape[0]
    letter = chr(int(escape[0][2:], 16)) if len(escape[0]) == 6 else _pair(escape[0])
    readable = letter.isprintable() or letter in PARTS_OF_WORDS
    return letter if readable and letter not in '"\\' else escape[0]


def _pair(escape: str) -> str:
    return bytes.fromhex(escape[2:6] + escape[8:]).decode("utf-16-be")


def _fault(text: str) -> str:
    """A remark on the first place where the text is not a series of JSON values."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=len)
    end = 0
    try:
        while start := CONTENT.search(text, end):
            end = decoder.raw_decode(text, start.start())[1]
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        return f"[This is not valid JSON at {place} ({error.msg}). It is shown as written.]\n"
    except RecursionError:
        return "[This JSON is nested too deeply to check. It is shown as written.]\n"
    return ""
