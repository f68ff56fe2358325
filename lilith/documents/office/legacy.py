"""RTF, and Word and PowerPoint files of 1997 to 2003, parsed by anydoc and written as the rest."""

import re
import struct
from typing import Literal

import anydoc

from lilith.documents.document import LOCKED, Document, UnreadableError
from lilith.documents.office import blocks as writing
from lilith.documents.office.blocks import Marks, Paragraph, blocks, numeral

NUMERALS = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}
UNREAD_IN_RTF = "[Not read in this format: headers, footers, comments and file properties.]"
UNREAD_IN_DOC = (
    "[Not read in this format: headers, footers, comments and text boxes. Raised digits and "
    "tracked changes are not marked, so they run into the text beside them.]"
)
UNREAD_IN_PPT = (
    "Presentation. In this format slides have no numbers, one with no title goes on from the one "
    "before, a table's cells are listed one by one, and charts and comments are not read."
)
RAISED = "\u2303"  # stands in for "^" until it is known what follows
IDLE_RAISED = re.compile(rf"{RAISED}(?=(?:st|nd|rd|th)\b|\[(?:foot|end)note |[\s{RAISED}]|$)")
RAISED_OR_DELETED = re.compile(rb"\\\\|\\(super|deleted)(?![a-z])(0?) ?")


def read_doc(data: bytes) -> Document:
    return Document(blocks([UNREAD_IN_DOC, Writer(_parse(data, "doc")).whole()], "\n\n"))


def read_ppt(data: bytes) -> Document:
    return Document(blocks([UNREAD_IN_PPT, SlideWriter(_parse(data, "ppt")).whole()], "\n\n"))


def read_rtf(data: bytes) -> Document:
    marked = RAISED_OR_DELETED.sub(_visibly, _escaped(data[data.index(b"{") :]))
    text = IDLE_RAISED.sub("", Writer(_parse(marked, "rtf")).whole()).replace(RAISED, "^")
    return Document(blocks([text, UNREAD_IN_RTF], "\n\n"))


def _escaped(rtf: bytes) -> bytes:
    """Scripts write UTF-8 straight into RTF, where it would be read in a code page."""
    try:
        text = rtf.decode()
    except UnicodeDecodeError:
        return rtf

    def escape(letters: re.Match[str]) -> str:
        units = struct.iter_unpack("<h", letters[0].encode("utf-16-le"))
        return r"{\uc0" + "".join(rf"\u{unit}" for (unit,) in units) + "}"

    return re.sub(r"[^\0-\x7f]+", escape, text).encode()


def _visibly(control: re.Match[bytes]) -> bytes:
    """anydoc ignores both, and would read 10³ as 103, or a 10 corrected to 12 as 1012."""
    if control[1] == b"deleted":
        return rb"\strike" + control[2] + b" "
    return rb"\super" + _escaped(RAISED.encode()) if control[1] and not control[2] else control[0]


def _parse(data: bytes, kind: Literal["doc", "ppt", "rtf"]) -> anydoc.Document:
    try:
        return anydoc.to_document(data, kind)
    except anydoc.EncryptedError as error:
        raise UnreadableError(LOCKED) from error
    except anydoc.ConvertError as error:
        raise UnreadableError(f"it is damaged or too old ({error}); save it as PDF") from error


class Writer:
    def __init__(self, document: anydoc.Document) -> None:
        self._document = document
        self._labels: dict[str, str] = {}
        for kind in ("footnote", "endnote"):
            notes = [note for note in document.notes if note.kind == kind]
            self._labels |= {note.id: f"[{kind} {n}]" for n, note in enumerate(notes, 1)}

    def whole(self) -> str:
        notes = [
            f"{self._labels[n.id]} {self.write(n.blocks).lstrip(RAISED).strip()}"
            for n in self._document.notes
        ]
        return blocks([self.write(self._document.blocks), blocks(notes)], "\n\n")

    def write(self, parts: list[anydoc.Block]) -> str:
        return blocks([self.block(part) for part in parts]).strip("\n")

    def block(self, block: anydoc.Block) -> str:
        if block.content is not None:
            heading = f"\n{'#' * block.level} " if block.level else ""
            return self.paragraph(block.content).write(heading)
        if block.list is not None:
            return self._list(block.list)
        if block.table is not None:
            rows = enumerate(block.table.grid)
            return writing.table([[self._cell(slot, n) for slot in row] for n, row in rows])
        return block.text or self.write(block.blocks or [])

    def paragraph(self, content: list[anydoc.Inline]) -> Paragraph:
        paragraph = Paragraph()
        for inline in content:
            self._add(paragraph, inline, ())
        return paragraph

    def _add(self, paragraph: Paragraph, inline: anydoc.Inline, marks: Marks) -> None:
        match inline.kind:
            case "text" if inline.style and inline.style.strike:
                paragraph.add(f"~~{inline.text}~~", marks)
            case "text":
                paragraph.add(inline.text or "", marks + _marks(inline.style))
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

    def _list(self, items: anydoc.List) -> str:
        lines = []
        for number, item in enumerate(items.items, items.start):
            counted = f"{numeral(number, NUMERALS.get(items.marker, '1'))}."
            label = item.marker_label or ("-" if items.marker == "bullet" else counted)
            if text := self.write(item.blocks):
                lines.append(f"{label} {text}".replace("\n", "\n  "))
        return blocks(lines)

    def _cell(self, slot: anydoc.CellSlot, row: int) -> str:
        if slot.cell is not None:
            return self.write(slot.cell.blocks)
        return writing.MERGED_LEFT if slot.origin_row == row else writing.MERGED_ABOVE


class SlideWriter(Writer):
    """anydoc gives a slide's title as a heading, and its notes as a quotation."""

    def block(self, block: anydoc.Block) -> str:
        if block.kind == "heading":
            return f"\n## {self.paragraph(block.content or []).text()}"
        if block.kind == "block_quote":
            spoken = self.write(block.blocks or []).removesuffix("*").rstrip()  # the page number
            return f"[Speaker notes: {spoken}]" if spoken else ""
        return super().block(block)


def _marks(style: anydoc.Style | None) -> Marks:
    applies = {"bold": style and style.bold, "italic": style and style.italic}
    return tuple(mark for mark in applies if applies[mark])
