"""Writing a checked text: the user's Word file with comments, or the text with its evidence."""

import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.records import Finding, Outcome
from lilith.report.briefing import SUFFIXES
from lilith.report.output_file import NO_INPUTS, Destination, Inputs

KIND = "checked text"


def check_destination(
    path: Path, original: Path | None, *, force: bool | None = False, inputs: Inputs = NO_INPUTS
) -> Destination:
    """Return where a checked text may go, or raise a UsageError if it cannot be written there.

    Neither the original nor the sources in `inputs` are replaced, even with `force`.
    """
    path = expanded(path)
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(
            f"A checked text cannot be written as {path}. Name a .md, .docx or .html file."
        )
    if original and _is_same_file(expanded(original), path):
        raise UsageError(f"{path} is the file that is checked. Name another file.")
    destination = Destination.claim(path, KIND, inputs, force=force)
    if original and _takes_comments(original, path):
        from lilith.report.word_comments import open_document

        open_document(expanded(original))
    return destination


def write_checked(
    text: str,
    name: str,
    audit: Sequence[Finding],
    original: Path | None,
    path: Path,
    *,
    force: bool | None = False,
    inputs: Inputs = NO_INPUTS,
) -> Path:
    """Write a text with what its audit found, and return where it went.

    `text` is what was read from the file `original`, if there is one, and `name` is its name.
    From Word to Word, the result is the original with a comment on each doubt.
    Otherwise it is the marked text with its evidence.
    Either is sealed, so that it never counts as a source.
    """
    destination = check_destination(path, original, force=force, inputs=inputs)
    if original and _takes_comments(original, path):
        from lilith.report.word_comments import with_comments

        return destination.write(with_comments(expanded(original), text, audit))

    match path.suffix.lower():
        case ".docx":
            from lilith.report.word import to_word

            data = to_word(_marked(text, name, audit, portable=True))
        case ".md" | ".markdown":
            from lilith.report.markdown_file import to_markdown

            data = to_markdown(_marked(text, name, audit, portable=True), text).encode()
        case _:
            data = _marked(text, name, audit, portable=False).encode()
    return destination.write(data)


def _marked(text: str, name: str, audit: Sequence[Finding], *, portable: bool) -> str:
    """Return the marked text and its evidence as a page, or with `portable` as plain elements."""
    from lilith.report.answer import MarkedText
    from lilith.report.templating import render

    outcome = Outcome("answered", text, audit=tuple(audit))
    return render(
        "checked_text.html" if portable else "checked.html",
        answer=MarkedText(outcome, "text", portable=portable),
        name=name,
        has_claims=any(finding.kind == "claim" for finding in audit),
        written=date.today(),
    )


def _takes_comments(original: Path, path: Path) -> bool:
    return original.suffix.lower() == path.suffix.lower() == ".docx"


def _is_same_file(one: Path, other: Path) -> bool:
    return os.path.exists(one) and os.path.exists(other) and one.samefile(other)
