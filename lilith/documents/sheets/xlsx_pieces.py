"""A worksheet's rows as pieces of XML for patterns to read, and the rest of it as a tree."""

from collections.abc import Iterator
from html import escape

from lilith.documents.sheets.model import check_size
from lilith.documents.sheets.parsing import is_plain_xml, stream
from lilith.documents.sheets.ranges import address, position
from lilith.documents.sheets.xlsx_scan import SpellingError
from lilith.documents.sheets.xlsx_strings import string_of
from lilith.documents.xmltree import Element, parse, tag

PIECE_BYTES = 150_000  # what is made from this much stays in the processor's cache


def split(xml: bytes) -> tuple[Element, Iterator[str]]:
    """The rows as they are written."""
    start, end = xml.find(b"<sheetData>"), xml.rfind(b"</sheetData>")
    if not (0 <= start < end and is_plain_xml(xml)):
        raise SpellingError
    check_size(xml.count(b"<c ", start, end))
    return parse(xml[:start] + b"<sheetData>" + xml[end:]), _pieces(xml, start, end)


def respell(xml: bytes) -> tuple[Element, Iterator[str]]:
    """The rows, parsed and written again in the usual spelling."""
    parser, pieces, row, count = stream(xml, "row"), [], 0, 0
    for _, element in parser:
        if tag(element.getparent()) != "sheetData":  # a control's anchor has a row too
            continue
        row, column = int(element.get("r") or row + 1), 0
        written = [f'<row r="{row}"{_attributes(element, "s", "customFormat", "hidden")}>']
        for cell in element.iterchildren("{*}c"):
            own_row, column = position(cell.get("r")) if cell.get("r") else (row, column + 1)
            written.append(_cell(cell, address(own_row, column)))
        pieces.append("".join(written).encode())
        check_size(count := count + len(element))
        element.clear()
    return parser.root, _pieces(rows := b"".join(pieces), 0, len(rows))


def _pieces(xml: bytes, start: int, end: int) -> Iterator[str]:
    while (cut := xml.find(b"<row", start + PIECE_BYTES, end)) >= 0:
        yield xml[start:cut].decode()
        start = cut
    yield xml[start:end].decode()


def _cell(cell: Element, place: str) -> str:
    formula = value = ""
    for child in cell:
        if (name := tag(child)) == "f":
            formula = f"<f{_attributes(child, 't', 'si', 'ref')}>{escape(child.text or '')}</f>"
        elif name in ("v", "is"):
            value = (child.text if name == "v" else string_of(child)) or value
    return f'<c r="{place}"{_attributes(cell, "s", "t")}>{formula}<v>{escape(value)}</v></c>'


def _attributes(element: Element, *names: str) -> str:
    return "".join(f' {name}="{escape(text)}"' for name, text in element.items() if name in names)
