"""How paragraphs, tables and list numbers are written, whichever format they come from."""

import io
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby, takewhile

from lilith.documents.document import Document
from lilith.documents.zip_package import Package, attribute, find_all, text_of

# MERGED writing: How paragraphs, tables and list numbers are written, whichever format they come from.

MERGED_LEFT = "(merged with left)"
MERGED_ABOVE = "(merged with above)"
MAX_COLUMNS = 63  # Word's own limit
QUOTED_CHARS = 120
ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)

Marks = tuple[str, ...]


@dataclass
class Paragraph:
    """Text whose formatting, links and changes are told after it, so that it can be quoted."""

    spans: list[tuple[str, Marks]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)  # blocks anchored in it: text boxes, charts

    def add(self, text: str, marks: Marks = ()) -> None:
        if text:
            self.spans.append((text, marks))

    def text(self) -> str:
        return "".join(text for text, _ in self.spans).strip()

    def write(self, prefix: str = "") -> str:
        text = self.text()
        if text and not prefix:  # in code, the indent has a meaning
            prefix = "".join(takewhile(" \t".__contains__, "".join(t for t, _ in self.spans)))
        notes = "; ".join([*self.marked(), *self.notes])
        line = " ".join(filter(None, [text and prefix + text, notes and f"[{notes}]"]))
        return "\n".join(filter(None, [line, *self.after]))

    def marked(self) -> list[str]:
        whole = self.text()
        stretches: dict[str, list[str]] = {}
        for marks, spans in groupby(self.spans, key=lambda span: span[1]):
            if marks and (text := "".join(text for text, _ in spans).strip()):
                stretches.setdefault(", ".join(marks), []).append(text)
        return [
            marks if texts == [whole] else f"{marks}: {', '.join(map(quoted, texts))}"
            for marks, texts in stretches.items()
        ]


def quoted(text: str) -> str:
    """Enough of a stretch of text to find it by."""
    text = " ".join(text.split())
    half = QUOTED_CHARS // 2
    return f'"{text}"' if len(text) <= QUOTED_CHARS else f'"{text[:half]} … {text[-half:]}"'


def raised(text: str) -> str:
    """A superscript, kept apart from a number before it. The "th" of "4th" needs no mark."""
    return f"^{text}" if text.strip() and text.strip() not in ("st", "nd", "rd", "th") else text


def by(author: str, date: str) -> str:
    return (f" by {author}" if author else "") + (f" on {date[:10]}" if date else "")


def blocks(parts: list[str], separator: str = "\n") -> str:
    return separator.join(part for part in parts if part)


def table(rows: list[list[str]]) -> str:
    if not rows:
        return ""
    width = max(map(len, rows))
    cells = [[cell.replace("|", "\\|").replace("\n", " <br> ") for cell in row] for row in rows]
    cells[0] += [""] * (width - len(cells[0]))
    cells.insert(1, ["---"] * width)
    return "\n" + "".join(f"| {' | '.join(row)} |\n" for row in cells)


def numeral(number: int, style: str) -> str:
    """A list's number in the style that "1", "01", "a", "A", "i" or "I" starts."""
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


# MERGED properties: What an Office or OpenDocument file says about itself, and how to reach the files inside it.

NAMES = {  # as shown: in Office's XML, in OpenDocument, and as numbered in Office's old container
    "title": ("title", "title", 2),
    "subject": ("subject", "subject", 3),
    "creator": ("creator", "initial-creator", 4),
    "keywords": ("keywords", "keyword", 5),
    "description": ("description", "description", 6),
    "last changed by": ("lastModifiedBy", "creator", 8),
    "created": ("created", "creation-date", 12),
    "modified": ("modified", "date", 13),
}
SUMMARY, CODE_PAGE = "\x05SummaryInformation", 1
EARLIEST_YEAR = 1980  # a date that was never set reads as 1601

Properties = dict[str, str]


def package_properties(package: Package) -> Properties:
    core, meta = package.related_xml("", "core-properties"), package.xml("meta.xml")
    stated = {
        shown: ", ".join(map(text_of, find_all(core, office) + find_all(meta, f"meta/{odf}")))
        for shown, (office, odf, _) in NAMES.items()
    }
    own = {attribute(one, "name"): text_of(one) for one in find_all(meta, "meta/user-defined")}
    return stated | {name: text for name, text in own.items() if name not in stated}


def compound_properties(data: bytes) -> Properties:
    from olefile import OleFileIO

    with OleFileIO(io.BytesIO(data)) as file:
        if not file.exists(SUMMARY):
            return {}
        summary = file.getproperties(SUMMARY, convert_time=True)
    code_page = summary.get(CODE_PAGE, 1252) % 2**16  # stored with a sign
    return {shown: _text(summary.get(number), code_page) for shown, (*_, number) in NAMES.items()}


def _text(stored: object, code_page: int) -> str:
    from lilith.documents.file_types import text_in

    if isinstance(stored, datetime):
        return stored.isoformat(timespec="seconds") if stored.year >= EARLIEST_YEAR else ""
    if isinstance(stored, bytes):
        return text_in(stored, f"charset=cp{code_page}").strip()
    return stored.strip("\0 ") if isinstance(stored, str) else ""


def with_properties(document: Document, properties: Properties, name: str = "") -> Document:
    """`name` is that of a file whose pictures and embedded files can be read alone."""
    facts = [f"{key}: {said}" for key, said in properties.items() if said]
    remarks = [f"[File properties: {'; '.join(facts)}]"] if facts else []
    if name and ("[Picture " in document.text or "[Embedded file " in document.text):
        remarks.append(f"[A picture or an embedded file can be read as {name}/NAME.]")
    text = blocks([document.text, blocks(remarks)], "\n\n") or "[It has no text.]"
    overview = document.overview and blocks([document.overview, *remarks])
    return replace(document, text=text, overview=overview)
