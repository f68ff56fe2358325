"""Writing a briefing: a run's answer and sources as a Markdown, Word or HTML document."""

import hashlib
import mimetypes
import os
from collections.abc import Iterable
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.journal import Journal
from lilith.core.messages import Image
from lilith.report.output_file import NO_INPUTS, Destination, Inputs, write_beside

if TYPE_CHECKING:
    from lilith.report.answer import AddressOf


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
    path = expanded(path)
    given = tuple(map(expanded, attached))
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(
            f"A briefing cannot be written as {path}. Name a .md, .docx or .html file."
        )
    if os.path.isfile(path) and any(os.path.isfile(f) and f.samefile(path) for f in given):
        raise UsageError(f"{path} is attached to the question. Name another file with -o.")
    return Destination.claim(path, "briefing", inputs | Inputs(given), force=force)


def check_template(template: Path | None, output: Path | None) -> bytes | None:
    """Return a Word template's content, or raise a UsageError if it cannot serve for `output`."""
    if template is None:
        return None
    from lilith.report.word_package import read_template

    if output is None or output.suffix.lower() != ".docx":
        raise UsageError("A template is for a Word briefing. Name a .docx file as the output.")
    content = read_template(template)
    if os.path.isfile(expanded(output)) and expanded(output).samefile(expanded(template)):
        raise UsageError(f"{output} is the template. Name another file as the output.")
    return content


def write_briefing(journal: Journal, to: Path | Destination, template: bytes | None = None) -> Path:
    """Write a run's briefing, and return where it went.

    A plain path is checked first. `template` is from `check_template`.
    """
    destination = to if isinstance(to, Destination) else check_output(to)
    path = destination.path
    if not journal.outcome or not journal.outcome.answer:
        raise UsageError(
            f"Run {journal.header.run_id} has no answer, so there is no briefing to write. "
            "Its .html report says what happened."
        )
    match path.suffix.lower():
        case ".docx":
            from lilith.report.word import to_word

            data = to_word(_text(journal, "briefing_text.html", portable=True), template)
        case ".md" | ".markdown":
            from lilith.report.markdown_file import to_markdown

            chart = partial(_saved_chart, journal, path)
            html = _text(journal, "briefing_text.html", chart, portable=True)
            data = to_markdown(html, journal.outcome.answer, partial(_saved_beside, path)).encode()
        case _:
            data = _text(journal, "briefing.html").encode()
    return destination.write(data)


def _text(
    journal: Journal, template: str, picture: "AddressOf | None" = None, *, portable: bool = False
) -> str:
    """Render the briefing as HTML with the given template."""
    from lilith.report.answer import AnswerView
    from lilith.report.templating import render

    answer = AnswerView(journal, picture, portable=portable)
    return render(
        template,
        answer=answer,
        question=journal.header.question.strip(),
        titled=answer.body.startswith("<h1>"),
        written=date.fromtimestamp(journal.records[-1].time),
    )


def _saved_chart(journal: Journal, briefing: Path, path: str) -> str | None:
    """Save a picture that the run made beside a briefing, and return its address, or None."""
    from lilith.report.answer import made_picture

    image = made_picture(journal, path)
    return _saved_beside(briefing, image, Path(path).stem) if image else None


def _saved_beside(briefing: Path, image: Image, stem: str = "page") -> str:
    """Save a picture beside a Markdown briefing, which can hold none, and return its address."""
    suffix = mimetypes.guess_extension(image.media_type) or f".{image.media_type.split('/')[1]}"
    name = f"{stem[:50]}-{hashlib.sha256(image.data).hexdigest()[:8]}{suffix}"
    saved = write_beside(briefing.parent / f"{briefing.stem}-charts" / name, image.data)
    return quote(f"{saved.parent.name}/{saved.name}")
