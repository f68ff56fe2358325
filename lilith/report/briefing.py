"""Writing a briefing: a run's answer and sources as a Markdown, Word or HTML document."""

import hashlib
import io
import os
import re
import zipfile
from collections.abc import Iterable
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import quote

import pypandoc
from lxml import etree

from lilith.core.errors import LilithError, UsageError
from lilith.core.files import expanded
from lilith.core.journal import Journal
from lilith.report.output_file import NO_INPUTS, Destination, Inputs, write_beside

if TYPE_CHECKING:
    from lilith.report.answer import AddressOf


DOCUMENTS = (".md", ".markdown", ".docx")
SUFFIXES = (*DOCUMENTS, ".html", ".htm")

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_LINKED_MARKER = re.compile(r'<a class="marker"[^>]*>([^<]*)</a>')
# Followed by a bracket or a colon, a marker would start a link, so there it stays escaped.
_ESCAPED_MARKER = re.compile(r"(?<!\\)\\\[(\d{1,3})\\\](?![(:])")
# Pandoc's Markdown writer drops the mark after a backslash, and leaves an entity unescaped.
# Outside code it gets private characters for these, which are then written with their escapes.
_MISWRITTEN = re.compile(r"(<code\b[^<]*+</code>|<math\b.*?</math>)|\\|&amp;(?=#?\w+;)", re.DOTALL)
# A Markdown viewer makes a link of any bare address, unless that is set as code.
_BARE_ADDRESS = re.compile(
    r"(<(a|code|math)\b.*?</\2>|<[^<>]*+>)|(?:https?://|\bwww\.)[^\s<]*[^\s<.,;:!?”]",
    re.DOTALL | re.IGNORECASE,
)
_PLACEHOLDERS = {"\\": "\U0010fffc", "&amp;": "\U0010fffd"}
_ESCAPES = str.maketrans({"\U0010fffc": "\\\\", "\U0010fffd": "\\&"})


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


def write_briefing(journal: Journal, to: Path | Destination) -> Path:
    """Write a run's briefing, and return where it went. A plain path is checked first."""

    destination = to if isinstance(to, Destination) else check_output(to)
    path = destination.path
    if not journal.outcome or not journal.outcome.answer:
        raise UsageError(
            f"Run {journal.header.run_id} has no answer, so there is no briefing to write. "
            "Its .html report says what happened."
        )
    match path.suffix.lower():
        case ".docx":
            data = _to_word(_text(journal, "briefing_text.html", portable=True))
        case ".md" | ".markdown":
            beside = _saved_beside(journal, path)
            data = _to_markdown(_text(journal, "briefing_text.html", beside, portable=True))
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


def _saved_beside(journal: Journal, briefing: Path) -> "AddressOf":
    """Return a function that saves a picture beside a Markdown briefing, which can hold none."""
    from lilith.report.answer import made_picture

    def save(path: str) -> str | None:
        image = made_picture(journal, path)
        if not image:
            return None
        made = Path(path)
        folder = f"{briefing.stem}-charts"
        name = f"{made.stem[:50]}-{hashlib.sha256(image.data).hexdigest()[:8]}{made.suffix}"
        saved = write_beside(briefing.parent / folder / name, image.data)
        return quote(f"{saved.parent.name}/{saved.name}")

    return save


def _to_markdown(html: str) -> bytes:
    """Convert a briefing's HTML to GitHub's Markdown, with no bare address left as a link."""
    html = _LINKED_MARKER.sub(r"\1", html)
    html = _BARE_ADDRESS.sub(lambda found: found[1] or f"<code>{found[0]}</code>", html)
    html = _MISWRITTEN.sub(lambda found: found[1] or _PLACEHOLDERS[found[0]], html)
    written = _convert(html, "gfm-raw_html-tex_math_gfm", "--wrap=none").decode()
    return _ESCAPED_MARKER.sub(r"[\1]", written).translate(_ESCAPES).encode()


def _to_word(html: str) -> bytes:
    """Convert a briefing's HTML to a Word file with Lilith's styles and today's date."""
    styled = io.BytesIO()
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    with (
        zipfile.ZipFile(io.BytesIO(_convert(html, "docx"))) as plain,
        zipfile.ZipFile(styled, "w", zipfile.ZIP_DEFLATED) as package,
    ):
        for name in plain.namelist():
            part = plain.read(name)
            if name == "word/styles.xml":
                part = _restyled(part)
            elif name == "docProps/core.xml":  # in its sandbox, pandoc has no clock
                part = part.replace(b"1970-01-01T00:00:00Z", now.encode())
            package.writestr(name, part)
    return styled.getvalue()


def _convert(html: str, form: str, *options: str) -> bytes:
    """Convert HTML with pandoc, in its sandbox, so that it opens nothing that the text names."""
    with TemporaryDirectory() as folder:
        output = Path(folder, "briefing")
        arguments = ["--sandbox", "--quiet", *options]
        try:
            pypandoc.convert_text(
                html, form, "html", arguments, outputfile=str(output), verify_format=False
            )
        except (RuntimeError, OSError) as error:
            raise LilithError(f"The briefing could not be converted: {error}") from error
        return output.read_bytes()


def _restyled(part: bytes) -> bytes:
    """Replace pandoc's Word styles by those of the same id in word_styles.xml."""
    styles = etree.fromstring(part)
    present = {(style.tag, style.get(f"{_WORD}styleId")): style for style in styles}
    ours = Path(__file__).with_name("templates") / "word_styles.xml"
    for style in list(etree.fromstring(ours.read_bytes())):
        old = present.get((style.tag, style.get(f"{_WORD}styleId")))
        if old is not None:
            styles.replace(old, style)
    return bytes(etree.tostring(styles, xml_declaration=True, encoding="UTF-8", standalone=True))
