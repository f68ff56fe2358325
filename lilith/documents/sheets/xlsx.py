"""Excel workbooks in the zipped XML format: xlsx and xlsm."""

from lilith.documents.document import Document
from lilith.documents.package import Package
from lilith.documents.sheets import xlsx_notes
from lilith.documents.sheets.model import HIDDEN, UNSHOWN_STYLING, Sheet, as_default, check_size
from lilith.documents.sheets.parsing import refusing_damage
from lilith.documents.sheets.ranges import Area, position, whole_columns
from lilith.documents.sheets.render import render
from lilith.documents.sheets.xlsx_cells import CellReader
from lilith.documents.sheets.xlsx_pieces import respell, split
from lilith.documents.sheets.xlsx_scan import SpellingError, scan
from lilith.documents.sheets.xlsx_styles import Styles, is_on
from lilith.documents.xmltree import Element, attribute, find, find_all, parse, text_of

UNREAD_LINKS = {
    "vbaProject": "Not shown: its macros.",
    "externalLink": "Not shown: other workbooks that its formulas refer to.",
    "richValueRel": "Not shown: pictures inside cells, which read #VALUE!.",
}


def read_xlsx(data: bytes) -> Document:
    with refusing_damage():
        book = Workbook(Package(data))
        sheets, remarks = book.sheets(), book.remarks()
    return render(sheets, remarks)


class Workbook:
    def __init__(self, package: Package) -> None:
        name = package.main_part() or "xl/workbook.xml"
        self._package, self._root = package, parse(package.read(name))
        self._links = package.relationships(name)
        self._styles = Styles(package.xml(self._part("styles")), package.xml(self._part("theme")))
        strings = self._part("sharedStrings")
        from_1904 = is_on(find(self._root, "workbookPr"), "date1904")
        self._cells = CellReader(self._styles, package.read(strings) if strings else b"", from_1904)
        people = find_all(package.xml(self._part("person")), "person")
        self._people = {person.get("id"): person.get("displayName", "") for person in people}

    def sheets(self) -> list[Sheet]:
        sheets, cells = [], 0
        for entry in find_all(self._root, "sheets/sheet"):
            sheets.append(sheet := self._sheet(entry))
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

    def _part(self, kind: str) -> str:
        names = (link.target for link in self._links.values() if link.kind == kind)
        return next((name for name in names if name in self._package), "")

    def _sheet(self, entry: Element) -> Sheet:
        name, hidden = entry.get("name", ""), entry.get("state", "visible") != "visible"
        link = self._links.get(attribute(entry, "id"))
        if not link or link.target not in self._package:
            sheet = Sheet(name, hidden)
            sheet.notes["Not shown"].append("The file does not hold this sheet's contents.")
            return sheet
        xml = self._package.read(link.target)
        try:
            root, rows = split(xml)
            self._cells.fill(sheet := Sheet(name, hidden), scan(rows))
        except SpellingError:
            root, rows = respell(xml)
            self._cells.fill(sheet := Sheet(name, hidden), scan(rows))
        self._add_layout(sheet, root)
        links = self._package.relationships(link.target)
        xlsx_notes.add_comments(sheet, self._package, links, self._people)
        xlsx_notes.add_links(sheet, root, links)
        xlsx_notes.add_rules(sheet, root, self._styles)
        xlsx_notes.add_objects(sheet, self._package, links)
        return sheet

    def _add_layout(self, sheet: Sheet, root: Element) -> None:
        for columns in find_all(root, "cols/col"):
            look = as_default(self._styles.look(columns.get("style", "")))
            look += (HIDDEN,) * is_on(columns, "hidden")
            left = int(columns.get("min", 1))
            sheet.mark_area(look, whole_columns(left, int(columns.get("max", left))))
        for merge in find_all(root, "mergeCells/mergeCell"):
            first, _, last = merge.get("ref", "").partition(":")
            sheet.merged.append(Area(*position(first), *position(last or first)))
