"""Read RTF, and the Word and PowerPoint formats of 1997 to 2003, which anydoc parses."""

import io
import re
import struct
from itertools import groupby
from typing import Literal

import anydoc
from olefile import OleFileIO

from lilith.documents.document import LOCKED, Allowance, Document, UnreadableError
from lilith.documents.office.blocks import (
    Marks,
    Paragraph,
    join_blocks,
    markdown_table,
    numeral,
    superscript,
)
from lilith.documents.office.pictures import picture_text
from lilith.documents.tables import MERGED_ABOVE, MERGED_LEFT

NUMERALS = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}
UNREAD_IN_RTF = "[Not read in this format: headers, footers, comments and file properties.]"
UNREAD_IN_DOC = "[Not read in this format: headers, footers, comments and text boxes.]"
UNMARKED_IN_DOC = (
    "[This file's formatting could not be read. Raised digits and tracked deletions are not "
    "marked, so they run into the text beside them.]"
)
UNREAD_IN_PPT = (
    "Presentation. In this format slides have no numbers, one with no title goes on from the one "
    "before, a table's cells are listed one by one, and charts and comments are not read."
)
RAISED = "\u2303"  # stands in for "^" until it is known what follows
NEEDLESS_RAISED = re.compile(rf"{RAISED}(?=(?:st|nd|rd|th)\b|\[(?:foot|end)note |[\s{RAISED}]|$)")
RAISED_OR_DELETED = re.compile(rb"\\\\|\\(super|deleted)(?![a-z])(0?) ?")

# Character properties of a doc file ([MS-DOC] 2.6.1), each as its code and the value "on".
DOC_STRUCK = b"\x37\x08\x01"
DOC_DELETED = re.compile(rb"\x00\x08[\x01\x81]")
DOC_RAISED = re.compile(rb"\x48\x2a\x01")
DOC_PAGE_BYTES = 512
# Offsets in a doc file's header.
DOC_FLAGS = 0x0A
DOC_STYLES = 0xA2
DOC_FORMATTING = 0xFA
USES_SECOND_TABLE = 0x200


def read_doc(data: bytes, allowance: Allowance) -> Document:
    """Return a doc file's text with superscripts and deletions marked, after what is not read.

    anydoc ignores both, but reports struck-out text. So deletions are rewritten as that, and a
    second parse, with superscripts rewritten too, shows which characters are raised.
    """
    remarks = [UNREAD_IN_DOC]
    try:
        marked = _strike_out(data, DOC_DELETED)
        document = _parse(marked, "doc")
        raised = _raised_offsets(document, _parse(_strike_out(marked, DOC_RAISED), "doc"))
    except (OSError, ValueError, struct.error):
        document = _parse(data, "doc")
        raised = set()
        remarks.append(UNMARKED_IN_DOC)
    text = _DocumentWriter(document, raised).whole()
    return Document(join_blocks([*remarks, text, *_picture_texts(document, allowance)], "\n\n"))


def read_ppt(data: bytes, allowance: Allowance) -> Document:
    """Return a ppt file's text, after a remark on what is not read."""
    document = _parse(data, "ppt")
    parts = [UNREAD_IN_PPT, _SlideWriter(document).whole(), *_picture_texts(document, allowance)]
    return Document(join_blocks(parts, "\n\n"))


def read_rtf(data: bytes, allowance: Allowance) -> Document:
    """Return an RTF file's text, with superscripts and deletions marked."""
    marked = RAISED_OR_DELETED.sub(_make_visible, _escape_utf8(data[data.index(b"{") :]))
    document = _parse(marked, "rtf")
    text = NEEDLESS_RAISED.sub("", _DocumentWriter(document).whole()).replace(RAISED, "^")
    parts = [text, UNREAD_IN_RTF, *_picture_texts(document, allowance)]
    return Document(join_blocks(parts, "\n\n"))


class _DocumentWriter:
    """Writes a document that anydoc has parsed in the same form as the other readers do."""

    def __init__(self, document: anydoc.Document, raised: set[int] | None = None) -> None:
        self._document = document
        self._raised = raised or set()  # offsets into the characters of all text, as it is met
        self.struck: list[bool] = []  # for each character met so far
        self._labels: dict[str, str] = {}
        for kind in ("footnote", "endnote"):
            notes = [note for note in document.notes if note.kind == kind]
            for number, note in enumerate(notes, 1):
                self._labels[note.id] = f"[{kind} {number}]"

    def whole(self) -> str:
        """Return the body, then the footnotes and endnotes."""
        notes = [
            f"{self._labels[note.id]} {self.write(note.blocks).lstrip(RAISED).strip()}"
            for note in self._document.notes
        ]
        return join_blocks([self.write(self._document.blocks), join_blocks(notes)], "\n\n")

    def write(self, parts: list[anydoc.Block]) -> str:
        """Return the text of several blocks, each on a new line."""
        return join_blocks([self.block(part) for part in parts]).strip("\n")

    def block(self, block: anydoc.Block) -> str:
        """Return the text of a paragraph, a list, a table or a group of blocks."""
        if block.content is not None:
            heading = f"\n{'#' * block.level} " if block.level else ""
            return self.paragraph(block.content).write(heading)
        if block.list is not None:
            return self._list(block.list)
        if block.table is not None:
            rows = []
            for number, row in enumerate(block.table.grid):
                rows.append([self._cell(slot, number) for slot in row])
            return markdown_table(rows)
        return block.text or self.write(block.blocks or [])

    def paragraph(self, content: list[anydoc.Inline]) -> Paragraph:
        """Gather text, links and pictures into a paragraph."""
        paragraph = Paragraph()
        for inline in content:
            self._add(paragraph, inline, ())
        return paragraph

    def _add(self, paragraph: Paragraph, inline: anydoc.Inline, marks: Marks) -> None:
        match inline.kind:
            case "text":
                self._add_text(paragraph, inline, marks)
            case "link":
                if inline.target and inline.target.kind != "anchor":
                    marks = (*marks, f"link to <{inline.target.value}>")
                for inner in inline.content or []:
                    self._add(paragraph, inner, marks)
            case "image":
                paragraph.after.append(f"[Picture, not shown: {inline.alt or 'no description'}]")
            case "note_ref":
                paragraph.add(self._labels.get(inline.note_id or "", ""))
            case "line_break":
                paragraph.add("\n")
            case "math":
                paragraph.add(f"${inline.text}$")
            case "checkbox":
                paragraph.add("☒" if inline.checked else "☐")

    def _add_text(self, paragraph: Paragraph, inline: anydoc.Inline, marks: Marks) -> None:
        """Add a run of text, marking what is struck out or raised."""
        text = inline.text or ""
        start = len(self.struck)
        is_struck = bool(inline.style and inline.style.strike)
        self.struck += [is_struck] * len(text)
        if is_struck:
            paragraph.add(f"~~{text}~~", marks)
            return
        if self._raised:
            text = self._with_superscripts(text, start)
        paragraph.add(text, marks + _marks(inline.style))

    def _with_superscripts(self, text: str, start: int) -> str:
        """Return the text that begins at an offset, with "^" before each raised stretch."""
        pieces = []
        for is_raised, run in groupby(enumerate(text, start), lambda at: at[0] in self._raised):
            piece = "".join(character for _, character in run)
            pieces.append(superscript(piece) if is_raised else piece)
        return "".join(pieces)

    def _list(self, items: anydoc.List) -> str:
        lines = []
        for number, item in enumerate(items.items, items.start):
            if item.marker_label:
                label = item.marker_label
            elif items.marker == "bullet":
                label = "-"
            else:
                label = numeral(number, NUMERALS.get(items.marker, "1")) + "."
            text = self.write(item.blocks)
            if text:
                lines.append(f"{label} {text}".replace("\n", "\n  "))
        return join_blocks(lines)

    def _cell(self, slot: anydoc.CellSlot, row: int) -> str:
        if slot.cell is not None:
            return self.write(slot.cell.blocks)
        return MERGED_LEFT if slot.origin_row == row else MERGED_ABOVE


class _SlideWriter(_DocumentWriter):
    """Writes slides, whose titles anydoc gives as headings and whose notes as quotations."""

    def block(self, block: anydoc.Block) -> str:
        if block.kind == "heading":
            return f"\n## {self.paragraph(block.content or []).text()}"
        if block.kind == "block_quote":
            spoken = self.write(block.blocks or []).removesuffix("*").rstrip()  # the page number
            return f"[Speaker notes: {spoken}]" if spoken else ""
        return super().block(block)


def _picture_texts(document: anydoc.Document, allowance: Allowance) -> list[str]:
    """Return the text of each of a file's pictures, or why it is not read."""
    pictures = [asset for asset in document.assets if asset.media_type.startswith("image/")]
    return [
        picture_text(picture.data, f"picture {number}", allowance)
        for number, picture in enumerate(pictures, 1)
    ]


def _strike_out(data: bytes, formatting: re.Pattern[bytes]) -> bytes:
    """Return a doc file in which the text and styles that had some formatting are struck out."""
    copy = io.BytesIO(data)
    with OleFileIO(copy, write_mode=True) as file:
        main = bytearray(file.openstream("WordDocument").read())
        (flags,) = struct.unpack_from("<H", main, DOC_FLAGS)
        table_name = "1Table" if flags & USES_SECOND_TABLE else "0Table"
        table = bytearray(file.openstream(table_name).read())
        start, size = struct.unpack_from("<II", main, DOC_STYLES)
        table[start : start + size] = formatting.sub(DOC_STRUCK, table[start : start + size])
        start, size = struct.unpack_from("<II", main, DOC_FORMATTING)
        count = size // 8  # of pages of formatting, whose numbers follow count + 1 text offsets
        for page in set(struct.unpack_from(f"<{count}I", table, start + 4 * (count + 1))):
            last = (page + 1) * DOC_PAGE_BYTES - 1
            (runs,) = struct.unpack_from("B", main, last)
            first = page * DOC_PAGE_BYTES + 4 * (runs + 1) + runs  # after the runs' offsets
            main[first:last] = formatting.sub(DOC_STRUCK, main[first:last])
        file.write_stream("WordDocument", bytes(main))
        file.write_stream(table_name, bytes(table))
        return copy.getvalue()


def _raised_offsets(document: anydoc.Document, rewritten: anydoc.Document) -> set[int]:
    """Return the offsets of the characters that only the rewritten document strikes out.

    Raise ValueError if the two do not have the same length of text.
    """
    before = _DocumentWriter(document)
    after = _DocumentWriter(rewritten)
    before.whole()
    after.whole()
    pairs = enumerate(zip(before.struck, after.struck, strict=True))
    return {offset for offset, (was_struck, is_struck) in pairs if is_struck and not was_struck}


def _escape_utf8(rtf: bytes) -> bytes:
    """Replace raw UTF-8 in RTF with Unicode escapes.

    Scripts write it straight into the file, where it would be read in a code page.
    """
    try:
        text = rtf.decode()
    except UnicodeDecodeError:
        return rtf

    def escape(letters: re.Match[str]) -> str:
        units = struct.iter_unpack("<h", letters[0].encode("utf-16-le"))
        return r"{\uc0" + "".join(rf"\u{unit}" for (unit,) in units) + "}"

    return re.sub(r"[^\0-\x7f]+", escape, text).encode()


def _make_visible(control: re.Match[bytes]) -> bytes:
    """Rewrite RTF's superscript and deletion controls so that they show in the text.

    anydoc ignores both, and would read 10³ as 103, or a 10 corrected to 12 as 1012.
    """
    if control[1] == b"deleted":
        return rb"\strike" + control[2] + b" "
    starts_superscript = control[1] and not control[2]
    if starts_superscript:
        return rb"\super" + _escape_utf8(RAISED.encode())
    return control[0]


def _parse(data: bytes, kind: Literal["doc", "ppt", "rtf"]) -> anydoc.Document:
    """Parse a file with anydoc, raising UnreadableError if it is locked or damaged."""
    try:
        return anydoc.to_document(data, kind)
    except anydoc.EncryptedError as error:
        raise UnreadableError(LOCKED) from error
    except anydoc.ConvertError as error:
        raise UnreadableError(f"it is damaged or too old ({error}); save it as PDF") from error


def _marks(style: anydoc.Style | None) -> Marks:
    marks = []
    if style and style.bold:
        marks.append("bold")
    if style and style.italic:
        marks.append("italic")
    return tuple(marks)
