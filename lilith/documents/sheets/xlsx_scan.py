"""Finding the cells in a worksheet's XML.

Visiting a million elements from Python takes many seconds. Nearly every program spells its cells
alike, so a pattern picks those out; any other spelling is parsed and rewritten in that one first.
In a long table most rows are alike too, and one pattern then takes a whole row.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from html import escape
from operator import itemgetter

from lilith.documents.sheets.model import check_size
from lilith.documents.sheets.parsing import stream
from lilith.documents.sheets.ranges import address, position
from lilith.documents.xmltree import Element, find_all, parse, tag

ROWS_BEFORE_TEMPLATE = 256
CELL = re.compile(  # optional parts are written `(…|)`, which matches faster than `(…)?`
    r'<c r="([A-Z]{1,3}+)[0-9]++"([^>]{0,200}+)(?:(?<=/)>|>'
    r"(<f[^>]{0,200}+(?:(?<=/)>|>[^<]*+</f>)|)"
    r"(?:<v>|<is><t[^>]{0,200}+>|(?=<))([^<]*+)(?:</v></c>|</c>|</t></is></c>|<v ?/></c>))"
)
ROW = re.compile(r""" r="(\d{1,7})"([^>]*+)>""")
ATTRIBUTE = re.compile(r"""\s(\w++) ?= ?(["'])([^"']*+)\2""")
OTHER_ENCODING = re.compile(rb"""<\?xml[^>]{0,40}encoding=["'](?!utf-8)""", re.IGNORECASE)


@dataclass
class Scan:
    """Cells and rows, gathered by their attributes as written. Text is still escaped."""

    # (column, attributes) -> row -> value
    cells: defaultdict[tuple[str, str], dict[int, str]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    rows: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    # row, column, the formula's XML, its saved result
    formulas: list[tuple[int, str, str, str | None]] = field(default_factory=list)


class _Template:
    """One row's XML with its number and values left open, and the rows that fit it."""

    def __init__(self, piece: str, start: re.Match[str]) -> None:
        cells = list(CELL.finditer(piece))
        self.kind, self.columns = start[2], [(cell[1], cell[2]) for cell in cells]
        pattern, end = [r' r="(\d{1,7})'], start.end(1)
        for cell in cells:
            pattern += [re.escape(piece[end : cell.end(1)]), "[0-9]++"]
            end = cell.start(2) - 1
            if cell[4]:
                pattern += [re.escape(piece[end : cell.start(4)]), "([^<]*+)"]
                end = cell.end(4)
            else:
                pattern.append("()")
        self.pattern = re.compile("".join(pattern) + re.escape(piece[end:]))
        self.rows: list[tuple[str, ...]] = []

    def add_to(self, found: Scan) -> int:
        """Returns the number of cells."""
        numbers = [int(row[0]) for row in self.rows]
        found.rows[self.kind] += numbers
        for place, column in enumerate(self.columns, 1):
            found.cells[column].update(zip(numbers, map(itemgetter(place), self.rows), strict=True))
        return len(numbers) * len(self.columns)


def scan(xml: bytes) -> tuple[Element, Scan]:
    """The worksheet without its cells, and the cells."""
    start, end = xml.find(b"<sheetData>"), xml.rfind(b"</sheetData>")
    if 0 <= start < end and b"<!" not in xml and not OTHER_ENCODING.match(xml):
        check_size(xml.count(b"<c ", start, end))
        if found := _match(str(memoryview(xml)[start:end], "utf-8")):
            return parse(xml[:start] + b"<sheetData>" + xml[end:]), found
    root, rewritten = _rewrite(xml)
    if not (found := _match(rewritten)):
        raise ValueError("a cell has an impossible address or type")
    return root, found


def attributes(written: str) -> dict[str, str]:
    return {name: text for name, _, text in ATTRIBUTE.findall(written)}


def string_of(item: Element) -> str:
    """A string's text, joined from its runs and without its phonetic guide."""
    if len(item) == 1 and not len(item[0]):
        return item[0].text or ""
    return "".join(piece.text or "" for piece in find_all(item, "t") + find_all(item, "r/t"))


def _match(text: str) -> Scan | None:
    """None unless the patterns account for every row and cell."""
    found, matched = Scan(), 0
    groups = found.cells
    templates: list[_Template] = []
    unlike, patience = 0, ROWS_BEFORE_TEMPLATE
    for piece in text.split("<row")[1:]:
        if templates and (alike := templates[-1].pattern.fullmatch(piece)):
            templates[-1].rows.append(alike.groups())
            continue
        if not (start := ROW.match(piece)):
            return None
        found.rows[start[2]].append(row := int(start[1]))
        matched += len(cells := CELL.findall(piece))
        if (unlike := unlike + 1) >= patience and "<f" not in piece:
            templates.append(_Template(piece, start))
            patience = unlike * 2  # making one costs as much as reading hundreds of rows
        for column, kind, formula, value in cells:
            groups[column, kind][row] = value
            if formula:
                result = value if value or 't="str"' in kind else None
                found.formulas.append((row, column, formula, result))
    matched += sum(template.add_to(found) for template in templates)
    return found if matched == text.count("<c") and (matched or ":c" not in text) else None


def _rewrite(xml: bytes) -> tuple[Element, str]:
    parser, pieces, row, count = stream(xml, "row"), [], 0, 0
    for _, element in parser:
        if tag(element.getparent()) != "sheetData":  # a control's anchor has a row too
            continue
        row, column = int(element.get("r") or row + 1), 0
        written = [f'<row r="{row}"{_attributes(element, "s", "customFormat", "hidden")}>']
        for cell in element.iterchildren("{*}c"):
            column = position(cell.get("r"))[1] if cell.get("r") else column + 1
            written.append(_cell(cell, address(row, column)))
        pieces.append("".join(written))
        check_size(count := count + len(element))
        element.clear()
    return parser.root, "".join(pieces)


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
