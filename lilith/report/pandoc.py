"""Lilith's own HTML as Markdown or as a Word file, by pandoc."""

import io
import re
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import pypandoc
from lxml import etree

from lilith.core.errors import LilithError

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
_STAND_INS = {"\\": "\U0010fffc", "&amp;": "\U0010fffd"}
_ESCAPES = str.maketrans({"\U0010fffc": "\\\\", "\U0010fffd": "\\&"})


def to_markdown(html: str) -> bytes:
    html = _LINKED_MARKER.sub(r"\1", html)
    html = _BARE_ADDRESS.sub(lambda found: found[1] or f"<code>{found[0]}</code>", html)
    html = _MISWRITTEN.sub(lambda found: found[1] or _STAND_INS[found[0]], html)
    written = _convert(html, "gfm-raw_html-tex_math_gfm", "--wrap=none").decode()
    return _ESCAPED_MARKER.sub(r"[\1]", written).translate(_ESCAPES).encode()


def to_word(html: str) -> bytes:
    styled, now = io.BytesIO(), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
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
    """In its sandbox, pandoc opens no file or address that the text names."""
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
    """Pandoc's styles, with those of word_styles.xml in place of their namesakes."""
    styles = etree.fromstring(part)
    present = {(style.tag, style.get(f"{_WORD}styleId")): style for style in styles}
    ours = Path(__file__).with_name("templates") / "word_styles.xml"
    for style in list(etree.fromstring(ours.read_bytes())):
        if (old := present.get((style.tag, style.get(f"{_WORD}styleId")))) is not None:
            styles.replace(old, style)
    return bytes(etree.tostring(styles, xml_declaration=True, encoding="UTF-8", standalone=True))
