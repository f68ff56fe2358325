"""The briefing: a run's answer as a document that can be handed on."""

import hashlib
import os
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.journal import Journal
from lilith.report.destination import NO_INPUTS, Destination, Inputs, write_beside

if TYPE_CHECKING:
    from lilith.report.answer import Address

DOCUMENTS = (".md", ".markdown", ".docx")
SUFFIXES = (*DOCUMENTS, ".html", ".htm")


def check_output(
    path: Path,
    attached: Iterable[Path] = (),
    inputs: Inputs = NO_INPUTS,
    *,
    force: bool | None = None,
) -> Destination:
    """Return where a briefing may go, or raise a UsageError if that would lose a file.

    `attached` has the files and folders that come with the question, and `inputs` all else that
    the run reads. A file that is attached by name is kept even if it is an unchanged briefing.
    """
    path, given = expanded(path), tuple(map(expanded, attached))
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(
            f"A briefing cannot be written as {path}. Name a .md, .docx or .html file."
        )
    if os.path.isfile(path) and any(os.path.isfile(f) and f.samefile(path) for f in given):
        raise UsageError(f"{path} is attached to the question. Name another file with -o.")
    return Destination.claim(path, "briefing", inputs | Inputs(given), force=force)


def write_briefing(journal: Journal, to: Path | Destination) -> Path:
    """Write a run's briefing, and return where it went. A plain path is checked first."""
    from lilith.report import pandoc

    destination = to if isinstance(to, Destination) else check_output(to)
    path = destination.path
    if not journal.outcome or not journal.outcome.answer:
        raise UsageError(
            f"Run {journal.header.run_id} has no answer, so there is no briefing to write. "
            "Its .html report says what happened."
        )
    match path.suffix.lower():
        case ".docx":
            data = pandoc.to_word(_text(journal, "briefing_text.html", portable=True))
        case ".md" | ".markdown":
            beside = _saved_beside(journal, path)
            data = pandoc.to_markdown(_text(journal, "briefing_text.html", beside, portable=True))
        case _:
            data = _text(journal, "briefing.html").encode()
    return destination.write(data)


def _text(
    journal: Journal, template: str, picture: "Address | None" = None, *, portable: bool = False
) -> str:
    from lilith.report.answer import AnswerView
    from lilith.report.rendering import render

    answer = AnswerView(journal, picture, portable=portable)
    return render(
        template,
        answer=answer,
        question=journal.header.question.strip(),
        titled=answer.body.startswith("<h1>"),
        written=date.fromtimestamp(journal.records[-1].time),
    )


def _saved_beside(journal: Journal, briefing: Path) -> "Address":
    """Return a function that saves a picture beside a Markdown briefing, which can hold none."""
    from lilith.report.pictures import made_picture

    def save(path: str) -> str | None:
        if not (image := made_picture(journal, path)):
            return None
        made, folder = Path(path), f"{briefing.stem}-charts"
        name = f"{made.stem[:50]}-{hashlib.sha256(image.data).hexdigest()[:8]}{made.suffix}"
        saved = write_beside(briefing.parent / folder / name, image.data)
        return quote(f"{saved.parent.name}/{saved.name}")

    return save
