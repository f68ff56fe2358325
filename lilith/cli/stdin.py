"""Piped standard input."""

import select
import sys

from lilith.cli.terminal import note
from lilith.core.errors import UsageError

MAX_PIPED_BYTES = 50 << 20
PATIENCE_SECONDS = 3


def read_stdin() -> str:
    if not select.select([sys.stdin], [], [], PATIENCE_SECONDS)[0] and not sys.stdin.isatty():
        note("Waiting for standard input to end. If there is none, pass --no-stdin.", dim=True)
    data = sys.stdin.buffer.read(MAX_PIPED_BYTES + 1)
    if len(data) > MAX_PIPED_BYTES:
        raise UsageError(
            f"Standard input is over {MAX_PIPED_BYTES >> 20} MB. Attach a file with -f."
        )
    if not data.strip():
        return ""
    from lilith.documents.document import UnreadableError
    from lilith.documents.text import decode

    try:
        return decode(data)
    except UnreadableError as error:
        raise UsageError(f"Standard input is not text ({error}). Attach a file with -f.") from error
