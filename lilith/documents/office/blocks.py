"""The text that the Office readers write alike: paragraphs, tables, numbers and file properties."""

import io
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby, takewhile

from lilith.documents.document import Document
from lilith.documents.zip_package import Package, attribute, find_all, text_of

MAX_COLUMNS = 63  # Word's own limit
QUOTED_CHARS = 120
ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)

Marks = tuple[str, ...]  # formatting in words, such as ("bold", "italic")

PROPERTY_NAMES = {  # as shown: its name in Office's XML and in OpenDocument, and its old number
    "title": ("title", "title", 2),
    "subject": ("subject", "subject", 3),
    "creator": ("creator", "initial-creator", 4),
    "keywords": ("keywords", "keyword", 5),
    "description": ("description", "description", 6),
    "last changed by": ("lastModifiedBy", "creator", 8),
    "created": ("created", "creation-date", 12),
    "modified": ("modified", "date", 13),
}
SUMMARY_STREAM = "\x05SummaryInformation"
CODE_PAGE = 1  # the number of the property that names the others' encoding
EARLIEST_YEAR = 1980  # a date that was never set reads as 1601

Properties = dict[str, str]


@dataclass
class Paragraph:
    """A paragraph's text, with its formatting, links and tracked changes.

    These are written in brackets after the text, so that the text can be quoted as it stands.
    """

    spans: list[tuple[str, Marks]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)  # blocks anchored in it: text boxes, charts

    def add(self, text: str, marks: Marks = ()) -> None:
        if text:
            self.spans.append((text, marks))

    def text(self) -> str:
        return "".join(text for text, _ in self.spans).strip()

    def write(self, prefix: str = "") -> str:
        """Return the prefix and text, then notes in brackets, then the anchored blocks."""
        text = self.text()
        if text and not prefix:  # in code, the indent has a meaning
            unstripped = "".join(span for span, _ in self.spans)
            prefix = "".join(takewhile(" \t".__contains__, unstripped))
        line = []
        if text:
            line.append(prefix + text)
        notes = "; ".join([*self.marked(), *self.notes])
        if notes:
            line.append(f"[{notes}]")
        return join_blocks([" ".join(line), *self.after])

    def marked(self) -> list[str]:
        """Describe each kind of formatting, quoting its text unless that is the whole paragraph."""
        whole = self.text()
        stretches: dict[str, list[str]] = {}
        for marks, spans in groupby(self.spans, key=lambda span: span[1]):
            if not marks:
                continue
            text = "".join(span for span, _ in spans).strip()
            if text:
                stretches.setdefault(", ".join(marks), []).append(text)
        descriptions = []
        for formatting, texts in stretches.items():
            if texts == [whole]:
                descriptions.append(formatting)
            else:
                descriptions.append(f"{formatting}: {', '.join(map(quote_excerpt, texts))}")
        return descriptions


def quote_excerpt(text: str) -> str:
    """Return text in quotation marks, with the middle of a long text left out."""
    text = " ".join(text.split())
    half = QUOTED_CHARS // 2
    return f'"{text}"' if len(text) <= QUOTED_CHARS else f'"{text[:half]} … {text[-half:]}"'


def superscript(text: str) -> str:
    """Return a superscript with "^" before it, unless it is an ordinal's ending, as in "4th"."""
    if text.strip() in ("", "st", "nd", "rd", "th"):
        return text
    return f"^{text}"


def byline(author: str, date: str) -> str:
    """Return " by AUTHOR on DATE", without whichever part is empty."""
    words = ""
    if author:
        words += f" by {author}"
    if date:
        words += f" on {date[:10]}"
    return words


def join_blocks(parts: list[str], separator: str = "\n") -> str:
    """Join the parts that are not empty."""
    return separator.join(filter(None, parts))


def markdown_table(rows: list[list[str]]) -> str:
    """Return rows as a Markdown table, with the first as its header."""
    if not rows:
        return ""
    width = max(map(len, rows))
    cells = [list(map(_escape_cell, row)) for row in rows]
    cells[0] += [""] * (width - len(cells[0]))
    cells.insert(1, ["---"] * width)
    return "\n" + "".join(f"| {' | '.join(row)} |\n" for row in cells)


def numeral(number: int, style: str) -> str:
    """Write a list item's number in a style: "1", "01", "a", "A", "i" or "I"."""
    if style in ("1", "01") or not 0 < number < 4000:
        return str(number).zfill(len(style))
    if style.lower() == "a":
        repeats, letter = divmod(number - 1, 26)
        written = chr(ord("a") + letter) * (repeats + 1)
    else:
        written = ""
        for worth, letters in ROMAN:
            repeats, number = divmod(number, worth)
            written += letters * repeats
    return written.upper() if style.isupper() else written


def package_properties(package: Package) -> Properties:
    """Return the title, author, dates and other properties of a zipped document."""
    core, meta = package.related_xml("", "core-properties"), package.xml("meta.xml")
    properties = {}
    for shown, (office, odf, _) in PROPERTY_NAMES.items():
        elements = find_all(core, office) + find_all(meta, f"meta/{odf}")
        properties[shown] = ", ".join(map(text_of, elements))
    for custom in find_all(meta, "meta/user-defined"):
        name = attribute(custom, "name")
        if name not in PROPERTY_NAMES:
            properties[name] = text_of(custom)
    return properties


def compound_properties(data: bytes) -> Properties:
    """Return the title, author, dates and other properties of a doc, ppt or xls file."""
    from olefile import OleFileIO

    with OleFileIO(io.BytesIO(data)) as file:
        if not file.exists(SUMMARY_STREAM):
            return {}
        summary = file.getproperties(SUMMARY_STREAM, convert_time=True)
    code_page = summary.get(CODE_PAGE, 1252) % 2**16  # stored with a sign
    return {
        shown: _property_text(summary.get(number), code_page)
        for shown, (*_, number) in PROPERTY_NAMES.items()
    }


def with_properties(document: Document, properties: Properties, name: str = "") -> Document:
    """Return the document with its file's properties at the end.

    Give the file's `name` if its pictures and embedded files can be read alone, to add how.
    """
    facts = [f"{key}: {said}" for key, said in properties.items() if said]
    remarks = [f"[File properties: {'; '.join(facts)}]"] if facts else []
    has_parts = "[Picture " in document.text or "[Embedded file " in document.text
    if name and has_parts:
        remarks.append(f"[A picture or an embedded file can be read as {name}/NAME.]")
    text = join_blocks([document.text, join_blocks(remarks)], "\n\n") or "[It has no text.]"
    overview = document.overview and join_blocks([document.overview, *remarks])
    return replace(document, text=text, overview=overview)


def _escape_cell(text: str) -> str:
    return text.replace("|", "\\|").replace("\n", " <br> ")


def _property_text(stored: object, code_page: int) -> str:
    """Return a stored property as text, or "" if it was never set."""
    from lilith.documents.file_types import text_in

    if isinstance(stored, datetime):
        return stored.isoformat(timespec="seconds") if stored.year >= EARLIEST_YEAR else ""
    if isinstance(stored, bytes):
        return text_in(stored, f"charset=cp{code_page}").strip()
    return stored.strip("\0 ") if isinstance(stored, str) else ""
