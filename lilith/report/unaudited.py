"""The words that mark what the audit does not cover: the files of a run, and typed output."""

from collections.abc import Sequence

from lilith.core.journal import Journal
from lilith.core.lending import first_names

MAX_NAMED_FILES = 5


def typed_note(journal: Journal) -> str:
    """Return a line that marks a run's typed output as not audited, or "" for any other run."""
    if "output_type" in journal.header.given:
        return "Typed output: its values are not audited."
    return ""


def made_note(paths: Sequence[str]) -> str:
    """Return a line that names the first files that a run made as not audited, or ""."""
    if not paths:
        return ""
    return f"Made {first_names(paths, MAX_NAMED_FILES)} (not audited)"
