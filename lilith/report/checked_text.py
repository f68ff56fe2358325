"""Writing a checked text: the user's Word file with comments, or the text with its evidence."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path

from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.messages import Image
from lilith.core.records import Finding, Outcome, evidence_key
from lilith.report.briefing import SUFFIXES
from lilith.report.output_file import NO_INPUTS, Destination, Inputs

KIND = "checked text"
PORTABLE = "checked_text.html"  # the template from which Word and Markdown are written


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
    draw_crops: Callable[[], Mapping[str, Image]] = dict,
) -> Path:
    """Write a text with what its audit found, and return where it went.

    `text` is what was read from the file `original`, if there is one, and `name` is its name.
    From Word to Word, the result is the original with a comment on each doubt.
    Otherwise it is the marked text with its evidence.
    Either is sealed, so that it never counts as a source.
    `draw_crops` is called only for a file that shows them.
    """
    destination = check_destination(path, original, force=force, inputs=inputs)
    if original and _takes_comments(original, path):
        from lilith.report.word_comments import with_comments

        return destination.write(with_comments(expanded(original), text, audit))

    match path.suffix.lower():
        case ".docx":
            from lilith.report.word import to_word

            data = to_word(marked_html(PORTABLE, text, name, audit, draw_crops()))
        case ".md" | ".markdown":
            from lilith.report.markdown_file import to_markdown

            data = to_markdown(marked_html(PORTABLE, text, name, audit, {}), text).encode()
        case _:
            data = marked_html("checked.html", text, name, audit, draw_crops()).encode()
    return destination.write(data)


def marked_html(
    template: str, text: str, name: str, audit: Sequence[Finding], crops: Mapping[str, Image]
) -> str:
    """Return the marked text and its evidence in a template. `crops` are by `evidence_key`."""
    from lilith.report.answer import MarkedText
    from lilith.report.templating import render

    outcome = Outcome("answered", text, audit=tuple(audit))
    marked = MarkedText(
        outcome,
        "text",
        portable=template == PORTABLE,
        image_of=lambda evidence: crops.get(evidence_key(evidence)),
    )
    return render(
        template,
        answer=marked,
        name=name,
        has_claims=any(finding.kind == "claim" for finding in audit),
        written=date.today(),
    )


def _takes_comments(original: Path, path: Path) -> bool:
    return original.suffix.lower() == path.suffix.lower() == ".docx"


def _is_same_file(one: Path, other: Path) -> bool:
    return os.path.exists(one) and os.path.exists(other) and one.samefile(other)
