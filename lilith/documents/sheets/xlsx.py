"""Excel workbooks in the zipped XML format: xlsx and xlsm."""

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
    as_default,
    check_size,
    colour,
    discard,
    position,
    refusing_damage,
    stream,
    whole_columns,
)
from lilith.documents.sheets.xlsx_cells import CellReader, SharedStrings, Styles, is_on, string_of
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

# MERGED xlsx_notes: What an xlsx worksheet holds besides cells: comments, links, rules and drawings.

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
XLSX_NOTES_UNREAD_LINKS = {
    "oleObject": "embedded object",
    "package": "embedded file",
    "ctrlProp": "form control",
    "control": "form control",
    "image": "picture",
    "slicer": "slicer",
}


Links = dict[str, Relationship]


def _targets(links: Links, kind: str) -> list[str]:
    return [link.target for link in links.values() if link.kind == kind]


def add_comments(sheet: Sheet, package: Package, links: Links, people: dict[str, str]) -> None:
    threaded = set()
    for part in _targets(links, "threadedComment"):
        for comment in find_all(package.xml(part), "threadedComment"):
            threaded.add(cell := comment.get("ref"))
            about = [
                people.get(comment.get("personId"), ""),
                comment.get("dT", "")[:10],
                "reply" if comment.get("parentId") else "",
                "resolved" if comment.get("done") == "1" else "",
            ]
            sheet.comment(cell, ", ".join(filter(None, about)), text_of(find(comment, "text")))
    for part in _targets(links, "comments"):
        root = package.xml(part)
        authors = {str(n): text_of(name) for n, name in enumerate(find_all(root, "authors/*"))}
        for comment in find_all(root, "commentList/comment"):
            if comment.get("ref") not in threaded:  # a thread has a copy here, for older programs
                text = "".join(map(string_of, find_all(comment, "text"))).strip()
                sheet.comment(comment.get("ref"), authors.get(comment.get("authorId"), ""), text)


def add_links(sheet: Sheet, root: Element, links: Links) -> None:
    for link in find_all(root, "hyperlinks/hyperlink"):
        outside = links.get(attribute(link, "id"))
        inside = f"#{link.get('location')}" if link.get("location") else ""
        sheet.notes["Links"].append(
            f"{link.get('ref')}: {outside.target if outside else ''}{inside}"
        )


def add_rules(sheet: Sheet, root: Element, styles: Styles) -> None:
    for group in find_all(root, ".//conditionalFormatting"):
        sheet.notes[CONDITIONAL] += [
            f"{_cells(group)}: {_conditional_rule(rule, styles)}"
            for rule in find_all(group, "cfRule")
        ]
    for rule in find_all(root, ".//dataValidation"):
        kind = rule.get("type")
        test = "" if kind in (None, "none", "list", "custom") else rule.get("operator", "between")
        bounds = [text_of(part) for part in rule if tag(part).startswith("formula")]
        used = bounds if test in ("between", "notBetween") else bounds[:1]
        words = [kind, test, " and ".join(used), rule.get("prompt")]
        sheet.notes["Allowed input"].append(f"{_cells(rule)}: {' '.join(filter(None, words))}")
    for margin in find_all(root, "headerFooter/*"):
        if text := " ".join(MARGIN_CODE.sub(_margin_text, text_of(margin)).split()):
            sheet.notes["Printed headers and footers"].append(text)


def add_objects(sheet: Sheet, package: Package, links: Links) -> None:
    for kind, name in (("table", "Table"), ("pivotTable", "Pivot table")):
        for table in map(package.xml, _targets(links, kind)):
            cells = attribute(table, "ref") or attribute(find(table, "location"), "ref")
            sheet.notes["Tables"].append(f"{cells}: {name} {attribute(table, 'name')}")
    for part in _targets(links, "drawing"):
        drawn = package.relationships(part)
        for anchor in find_all(package.xml(part), "*"):
            sheet.notes["Drawings"] += _drawing(anchor, package, drawn)
    unread = Counter(
        XLSX_NOTES_UNREAD_LINKS[link.kind]
        for link in links.values()
        if link.kind in XLSX_NOTES_UNREAD_LINKS
    )
    sheet.notes["Not shown"] += [f"{kind} × {count}" for kind, count in unread.items()]


def _margin_text(code: re.Match[str]) -> str:
    return MARGIN_FIELDS.get(code[0], "")


def _cells(owner: Element) -> str:
    return (attribute(owner, "sqref") or text_of(find(owner, "sqref"))).replace(" ", ", ")


def _conditional_rule(rule: Element, styles: Styles) -> str:
    terms = [text_of(term) for term in rule if tag(term) in ("formula", "f")]
    lowest = "bottom" if rule.get("bottom") == "1" else ""
    kind = rule.get("type")  # LibreOffice writes every kind's attributes on every rule
    if kind == "aboveAverage" and rule.get("aboveAverage") == "0":
        kind = "belowAverage"
    unit = "%" if rule.get("percent") == "1" else ""
    rank = rule.get("rank", "") + unit if kind == "top10" else ""
    words = [kind, rule.get("operator"), lowest, rank, " and ".join(terms)]
    scale = [colour(code) for stop in find_all(rule, "*/color") if (code := styles.colour(stop))]
    look = ", ".join([*styles.conditional_look(rule.get("dxfId", "")), *scale])
    return " ".join(filter(None, words)) + (f" → {look}" if look else "")


def _drawing(anchor: Element, package: Package, links: Links) -> list[str]:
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
    row, column = (text_of(find(anchor, f".//from/{name}")) for name in ("row", "col"))
    place = f"{address(int(row) + 1, int(column) + 1)}: " if row and column else ""
    return [place + text for text in found]


def _picture(picture: Element, links: Links) -> str:
    about = find(picture, ".//cNvPr")
    link = links.get(attribute(find(picture, ".//blip"), "embed"))
    label = attribute(about, "descr") or attribute(about, "name")
    return f"Picture (not shown): {label}" + (f", stored as {link.target}" if link else "")


def _paragraphs(owner: Element) -> str:
    lines = (
        "".join(piece.text or " " for piece in paragraph.iter("{*}t", "{*}br"))
        for paragraph in find_all(owner, ".//p")
    )
    return "\n".join(filter(str.strip, lines))


# MERGED xlsx: Excel workbooks in the zipped XML format: xlsx and xlsm.

LONG_BYTES = 8 * 2**20  # of XML, which is about 200,000 cells
OPENING_ROWS = 30
ONLY_THE_OPENING = (
    "[Later rows, with their formatting and formulas, are not read yet. Reading on reads them all, "
    "and saves each sheet as CSV for run_python.]"
)
UNREAD_LINKS = {
    "vbaProject": "Not shown: its macros.",
    "externalLink": "Not shown: other workbooks that its formulas refer to.",
    "richValueRel": "Not shown: pictures inside cells, which read #VALUE!.",
}


def read_xlsx(data: bytes, *, opening: bool = False) -> Document:
    """With `opening`, only the first rows of a long workbook's sheets are read."""
    with refusing_damage():
        book = Workbook(Package(data))
        most_rows = OPENING_ROWS if opening and book.is_long() else None
        sheets, remarks = book.sheets(most_rows), book.remarks()
    document = render(sheets, remarks)
    if any(sheet.extent for sheet in sheets):
        return Document(f"{document.overview or document.text}\n{ONLY_THE_OPENING}", partial=True)
    return document


class Workbook:
    def __init__(self, package: Package) -> None:
        name = package.main_part() or "xl/workbook.xml"
        self._package, self._root = package, parse(package.read(name))
        self._links = package.relationships(name)
        self._styles = Styles(package.xml(self._part("styles")), package.xml(self._part("theme")))
        self._strings = SharedStrings(self._string_items(), self._styles)
        self._from_1904 = is_on(find(self._root, "workbookPr"), "date1904")
        people = find_all(package.xml(self._part("person")), "person")
        self._people = {person.get("id"): person.get("displayName", "") for person in people}

    def is_long(self) -> bool:
        parts = [*self._parts("worksheet"), *self._parts("sharedStrings")]
        return sum(map(self._package.size_of, parts)) > LONG_BYTES

    def sheets(self, most_rows: int | None) -> list[Sheet]:
        if most_rows is None and self.is_long():
            check_size(self._least_cells())
        sheets, cells = [], 0
        for entry in find_all(self._root, "sheets/sheet"):
            sheets.append(sheet := self._sheet(entry, most_rows))
            check_size(cells := cells + sheet.count_cells())
        if not sheets:
            raise ValueError("it lists no sheets")
        return sheets

    def remarks(self) -> list[str]:
        names = [
            f"Name {name.get('name')} = {text_of(name)}"
            for name in find_all(self._root, "definedNames/*")
            if not is_on(name, "hidden") and not name.get("name", "").startswith("_xlnm.")
        ]
        unread = [remark for kind, remark in UNREAD_LINKS.items() if self._part(kind)]
        return [*unread, UNSHOWN_STYLING, *dict.fromkeys(names)]

    def _parts(self, kind: str) -> list[str]:
        names = (link.target for link in self._links.values() if link.kind == kind)
        return [name for name in names if name in self._package]

    def _part(self, kind: str) -> str:
        return next(iter(self._parts(kind)), "")

    def _string_items(self) -> Iterator[Element]:
        if part := self._part("sharedStrings"):
            for item in stream(self._package.open(part), "si"):
                yield item
                discard(item)

    def _least_cells(self) -> int:
        """Counting end tags refuses in a second what would take a minute to parse."""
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
        add_comments(sheet, self._package, links, self._people)
        add_links(sheet, root, links)
        add_rules(sheet, root, self._styles)
        add_objects(sheet, self._package, links)
        return sheet

    def _add_rows(self, sheet: Sheet, part: str, most_rows: int | None) -> Element:
        """Read the rows one by one, and return the root of what else the sheet holds."""
        cells, root, count = (
            CellReader(sheet, self._styles, self._strings, self._from_1904),
            None,
            0,
        )
        for row in stream(self._package.open(part), "row"):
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
        for columns in find_all(root, "cols/col"):
            look = as_default(self._styles.look(columns.get("style", "")))
            if is_on(columns, "hidden"):
                look += (HIDDEN,)
            left = int(columns.get("min", 1))
            sheet.mark_area(look, whole_columns(left, int(columns.get("max", left))))
        for merge in find_all(root, "mergeCells/mergeCell"):
            first, _, last = merge.get("ref", "").partition(":")
            sheet.merged.append(Area(*position(first), *position(last or first)))


def _stated_extent(root: Element, rows_read: int) -> str:
    """Some programs state no size, or A1 for any sheet."""
    stated = attribute(find(root, "dimension"), "ref")
    last_row = stated.partition(":")[2].lstrip(ascii_uppercase)
    if last_row.isdecimal() and int(last_row) > rows_read:
        return f"{stated} as the file states"
    return "size not stated"
