"""Read an Excel workbook in the zipped XML format (xlsx and xlsm), with its notes and drawings."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from string import ascii_uppercase

from lilith.documents.document import Document
from lilith.documents.office.drawings import describe_chart
from lilith.documents.sheets.render import render
from lilith.documents.sheets.sheet import (
    CONDITIONAL,
    HIDDEN,
    UNSHOWN_STYLING,
    Area,
    Sheet,
    address,
    check_size,
    default_look,
    describe_colour,
    discard,
    position,
    refusing_damage,
    stream_elements,
    whole_columns,
)
from lilith.documents.sheets.xlsx_cells import (
    CellReader,
    SharedStrings,
    XlsxStyles,
    is_on,
    string_of,
)
from lilith.documents.zip_package import (
    Element,
    Package,
    Relationship,
    attribute,
    find,
    find_all,
    parse,
    tag,
    text_of,
)

MARGIN_CODE = re.compile(r'&(?:"[^"]*"|K[\w+-]{6}|\d+|.)')  # a font, a colour, a size or a field
MARGIN_FIELDS = {
    "&&": "&",
    "&P": "[page]",
    "&N": "[pages]",
    "&D": "[date]",
    "&L": " ",
    "&C": " ",
    "&R": " ",
}
UNREAD_IN_SHEET = {
    "oleObject": "embedded object",
    "package": "embedded file",
    "ctrlProp": "form control",
    "control": "form control",
    "image": "picture",
    "slicer": "slicer",
}

_Relationships = dict[str, Relationship]

LONG_BYTES = 8 * 2**20  # of XML, which is about 200,000 cells
OPENING_ROWS = 30
ONLY_THE_OPENING = (
    "[Later rows, with their formatting and formulas, are not read yet. Reading on reads them all, "
    "and saves each sheet as CSV for run_python.]"
)
UNREAD_IN_WORKBOOK = {
    "vbaProject": "Not shown: its macros.",
    "externalLink": "Not shown: other workbooks that its formulas refer to.",
    "richValueRel": "Not shown: pictures inside cells, which read #VALUE!.",
}


def read_xlsx(data: bytes, *, opening: bool = False) -> Document:
    """Return a workbook's sheets as a document, or raise UnreadableError.

    With `opening`, only the first rows of a long workbook's sheets are read.
    """
    with refusing_damage():
        book = _Workbook(Package(data))
        most_rows = OPENING_ROWS if opening and book.is_long() else None
        sheets = book.sheets(most_rows)
        remarks = book.remarks()
    document = render(sheets, remarks)
    if any(sheet.extent for sheet in sheets):
        return Document(f"{document.overview or document.text}\n{ONLY_THE_OPENING}", partial=True)
    return document


class _Workbook:
    """An opened workbook, with the styles and strings that its sheets share."""

    def __init__(self, package: Package) -> None:
        name = package.main_part() or "xl/workbook.xml"
        self._package = package
        self._root = parse(package.read(name))
        self._links = package.relationships(name)
        self._styles = XlsxStyles(
            package.xml(self._part("styles")), package.xml(self._part("theme"))
        )
        self._strings = SharedStrings(self._string_items(), self._styles)
        self._from_1904 = is_on(find(self._root, "workbookPr"), "date1904")
        people = find_all(package.xml(self._part("person")), "person")
        self._people = {person.get("id"): person.get("displayName", "") for person in people}

    def is_long(self) -> bool:
        """Return whether the sheets and strings are large enough to be slow to read."""
        parts = [*self._parts("worksheet"), *self._parts("sharedStrings")]
        return sum(map(self._package.size_of, parts)) > LONG_BYTES

    def sheets(self, most_rows: int | None) -> list[Sheet]:
        """Read every sheet, stopping each after `most_rows` rows if that is given."""
        if most_rows is None and self.is_long():
            check_size(self._least_cells())
        sheets = []
        cells = 0
        for entry in find_all(self._root, "sheets/sheet"):
            sheet = self._sheet(entry, most_rows)
            sheets.append(sheet)
            cells += sheet.count_cells()
            check_size(cells)
        if not sheets:
            raise ValueError("it lists no sheets")
        return sheets

    def remarks(self) -> list[str]:
        """Return lines on what is not shown, and on the workbook's defined names."""
        names = []
        for element in find_all(self._root, "definedNames/*"):
            is_built_in = element.get("name", "").startswith("_xlnm.")
            if not is_built_in and not is_on(element, "hidden"):
                names.append(f"Name {element.get('name')} = {text_of(element)}")
        unread = [remark for kind, remark in UNREAD_IN_WORKBOOK.items() if self._part(kind)]
        return [*unread, UNSHOWN_STYLING, *dict.fromkeys(names)]

    def _parts(self, kind: str) -> list[str]:
        """Return the names of the workbook's parts of one kind that the file holds."""
        return [name for name in _targets(self._links, kind) if name in self._package]

    def _part(self, kind: str) -> str:
        return next(iter(self._parts(kind)), "")

    def _string_items(self) -> Iterator[Element]:
        """Yield the elements of the shared strings, freeing each after use."""
        if part := self._part("sharedStrings"):
            for item in stream_elements(self._package.open(part), "si"):
                yield item
                discard(item)

    def _least_cells(self) -> int:
        """Return a lower bound on the number of cells, by counting their end tags.

        This takes a second where parsing would take a minute.
        """
        cells = 0
        for name in self._parts("worksheet"):
            with self._package.open(name) as part:
                for piece in iter(partial(part.read, 2**20), b""):
                    cells += piece.count(b"</c>") + piece.count(b"</x:c>")
        return cells

    def _sheet(self, entry: Element, most_rows: int | None) -> Sheet:
        sheet = Sheet(entry.get("name", ""), hidden=entry.get("state", "visible") != "visible")
        link = self._links.get(attribute(entry, "id"))
        if not link or link.target not in self._package:
            sheet.notes["Not shown"].append("The file does not hold this sheet's contents.")
            return sheet
        root = self._add_rows(sheet, link.target, most_rows)
        self._add_layout(sheet, root)
        links = self._package.relationships(link.target)
        _add_comments(sheet, self._package, links, self._people)
        _add_links(sheet, root, links)
        _add_rules(sheet, root, self._styles)
        _add_objects(sheet, self._package, links)
        return sheet

    def _add_rows(self, sheet: Sheet, part: str, most_rows: int | None) -> Element:
        """Read the rows one by one, and return the root of what else the sheet holds."""
        cells = CellReader(sheet, self._styles, self._strings, self._from_1904)
        root = None
        count = 0
        for row in stream_elements(self._package.open(part), "row"):
            if tag(row.getparent()) != "sheetData":  # a control's anchor has a row too
                continue
            root = row.getparent().getparent()
            if count == most_rows:
                sheet.extent = _stated_extent(root, count)
                break
            cells.add_row(row)
            count += 1
            discard(row)
        cells.finish()
        return self._package.xml(part) if root is None else root

    def _add_layout(self, sheet: Sheet, root: Element) -> None:
        """Record the fills of whole columns, hidden columns and merged cells."""
        for columns in find_all(root, "cols/col"):
            look = default_look(self._styles.look(columns.get("style", "")))
            if is_on(columns, "hidden"):
                look += (HIDDEN,)
            left = int(columns.get("min", 1))
            sheet.mark_area(look, whole_columns(left, int(columns.get("max", left))))
        for merge in find_all(root, "mergeCells/mergeCell"):
            first, _, last = merge.get("ref", "").partition(":")
            sheet.merged.append(Area(*position(first), *position(last or first)))


def _targets(links: _Relationships, kind: str) -> list[str]:
    """Return the names of the parts that relationships of one kind point to."""
    return [link.target for link in links.values() if link.kind == kind]


def _add_comments(
    sheet: Sheet, package: Package, links: _Relationships, people: dict[str, str]
) -> None:
    """Add a sheet's comment threads and plain comments to its notes."""
    threaded = set()
    for part in _targets(links, "threadedComment"):
        for comment in find_all(package.xml(part), "threadedComment"):
            cell = comment.get("ref")
            threaded.add(cell)
            about = [
                people.get(comment.get("personId"), ""),
                comment.get("dT", "")[:10],
            ]
            if comment.get("parentId"):
                about.append("reply")
            if comment.get("done") == "1":
                about.append("resolved")
            sheet.comment(cell, ", ".join(filter(None, about)), text_of(find(comment, "text")))
    for part in _targets(links, "comments"):
        root = package.xml(part)
        authors = {str(n): text_of(name) for n, name in enumerate(find_all(root, "authors/*"))}
        for comment in find_all(root, "commentList/comment"):
            if comment.get("ref") not in threaded:  # a thread has a copy here, for older programs
                text = "".join(map(string_of, find_all(comment, "text"))).strip()
                sheet.comment(comment.get("ref"), authors.get(comment.get("authorId"), ""), text)


def _add_links(sheet: Sheet, root: Element, links: _Relationships) -> None:
    """Add a sheet's hyperlinks to its notes."""
    for link in find_all(root, "hyperlinks/hyperlink"):
        outside = links.get(attribute(link, "id"))
        target = outside.target if outside else ""
        if link.get("location"):
            target += f"#{link.get('location')}"
        sheet.notes["Links"].append(f"{link.get('ref')}: {target}")


def _add_rules(sheet: Sheet, root: Element, styles: XlsxStyles) -> None:
    """Add conditional formats, rules for input, and printed headers and footers to the notes."""
    for group in find_all(root, ".//conditionalFormatting"):
        sheet.notes[CONDITIONAL] += [
            f"{_rule_cells(group)}: {_conditional_rule(rule, styles)}"
            for rule in find_all(group, "cfRule")
        ]
    for rule in find_all(root, ".//dataValidation"):
        kind = rule.get("type")
        test = "" if kind in (None, "none", "list", "custom") else rule.get("operator", "between")
        bounds = [text_of(part) for part in rule if tag(part).startswith("formula")]
        used = bounds if test in ("between", "notBetween") else bounds[:1]
        words = [kind, test, " and ".join(used), rule.get("prompt")]
        sheet.notes["Allowed input"].append(f"{_rule_cells(rule)}: {' '.join(filter(None, words))}")
    for margin in find_all(root, "headerFooter/*"):
        text = " ".join(MARGIN_CODE.sub(_margin_text, text_of(margin)).split())
        if text:
            sheet.notes["Printed headers and footers"].append(text)


def _add_objects(sheet: Sheet, package: Package, links: _Relationships) -> None:
    """Add a sheet's tables and drawings to its notes, and count the objects that are not read."""
    for kind, name in (("table", "Table"), ("pivotTable", "Pivot table")):
        for table in map(package.xml, _targets(links, kind)):
            cells = attribute(table, "ref") or attribute(find(table, "location"), "ref")
            sheet.notes["Tables"].append(f"{cells}: {name} {attribute(table, 'name')}")
    for part in _targets(links, "drawing"):
        drawn = package.relationships(part)
        for anchor in find_all(package.xml(part), "*"):
            sheet.notes["Drawings"] += _drawing(anchor, package, drawn)
    unread: Counter[str] = Counter()
    for link in links.values():
        if link.kind in UNREAD_IN_SHEET:
            unread[UNREAD_IN_SHEET[link.kind]] += 1
    sheet.notes["Not shown"] += [f"{kind} × {count}" for kind, count in unread.items()]


def _margin_text(code: re.Match[str]) -> str:
    """Return the text that stands for a code in a printed header or footer."""
    return MARGIN_FIELDS.get(code[0], "")


def _rule_cells(owner: Element) -> str:
    """Return the ranges that a rule applies to."""
    return (attribute(owner, "sqref") or text_of(find(owner, "sqref"))).replace(" ", ", ")


def _conditional_rule(rule: Element, styles: XlsxStyles) -> str:
    """Describe a conditional format's test, and the formatting that it applies."""
    terms = [text_of(term) for term in rule if tag(term) in ("formula", "f")]
    lowest = "bottom" if rule.get("bottom") == "1" else ""
    kind = rule.get("type")  # LibreOffice writes every kind's attributes on every rule
    if kind == "aboveAverage" and rule.get("aboveAverage") == "0":
        kind = "belowAverage"
    rank = ""
    if kind == "top10":
        rank = rule.get("rank", "")
        if rule.get("percent") == "1":
            rank += "%"
    words = [kind, rule.get("operator"), lowest, rank, " and ".join(terms)]
    description = " ".join(filter(None, words))
    traits = list(styles.conditional_look(rule.get("dxfId", "")))
    for stop in find_all(rule, "*/color"):  # of a colour scale
        code = styles.hex_colour(stop)
        if code:
            traits.append(describe_colour(code))
    if traits:
        description += f" → {', '.join(traits)}"
    return description


def _drawing(anchor: Element, package: Package, links: _Relationships) -> list[str]:
    """Describe the charts, diagrams, pictures and shapes at an anchor, each with its cell."""
    for fallback in find_all(anchor, ".//Fallback"):  # a stand-in for older programs
        fallback.clear()
    found = []
    for element in anchor.iter("{*}chart", "{*}pic", "{*}sp", "{*}relIds"):
        kind = tag(element)
        link = links.get(attribute(element, "id") or attribute(element, "dm"))
        if kind == "chart" and link:
            found.append(describe_chart(package.read(link.target)))
        elif kind == "relIds" and link:
            found.append(f"Diagram: {_paragraphs(package.xml(link.target))}")
        elif kind == "pic":
            found.append(_picture(element, links))
        elif text := _paragraphs(element):
            found.append(f"Text box: {text}")
        else:
            found.append(f"Shape (not shown): {attribute(find(element, './/cNvPr'), 'name')}")
    row = text_of(find(anchor, ".//from/row"))
    column = text_of(find(anchor, ".//from/col"))
    place = f"{address(int(row) + 1, int(column) + 1)}: " if row and column else ""
    return [place + text for text in found]


def _picture(picture: Element, links: _Relationships) -> str:
    about = find(picture, ".//cNvPr")
    link = links.get(attribute(find(picture, ".//blip"), "embed"))
    label = attribute(about, "descr") or attribute(about, "name")
    description = f"Picture (not shown): {label}"
    if link:
        description += f", stored as {link.target}"
    return description


def _paragraphs(owner: Element) -> str:
    """Return the text in a shape or a diagram, a paragraph on each line."""
    lines = []
    for paragraph in find_all(owner, ".//p"):
        lines.append("".join(piece.text or " " for piece in paragraph.iter("{*}t", "{*}br")))
    return "\n".join(filter(str.strip, lines))


def _stated_extent(root: Element, rows_read: int) -> str:
    """Describe a sheet's size as the file states it, if that is more than was read.

    Some programs state no size, or A1 for any sheet.
    """
    stated = attribute(find(root, "dimension"), "ref")
    last_row = stated.partition(":")[2].lstrip(ascii_uppercase)
    if last_row.isdecimal() and int(last_row) > rows_read:
        return f"{stated} as the file states"
    return "size not stated"
