"""A run's tool calls in a few words, for someone who watches."""

import json

from lilith.report.filters import line


def worded(arguments: dict[str, object]) -> str:
    values = arguments.values()
    return line(
        " ".join(v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values)
    )


def is_from_code(key: str) -> bool:
    """Whether sandboxed code made the call. It may make hundreds."""
    return "/call." in key
