"""Large values as JSON, quickly."""

import json

import msgspec


def json_bytes(value: object) -> bytes:
    """In UTF-8, so half a surrogate pair becomes a question mark."""
    try:
        return msgspec.json.encode(value)
    except (UnicodeEncodeError, TypeError):  # the second for a subclass, such as numpy.str_
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
