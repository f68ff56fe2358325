"""Writing a briefing's HTML as a Word file. An element that is not known here gives its text."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml.ns import qn

from lilith.report import html_tree
from lilith.report.html_tree import Element, Inline, blocks, collapsed, contents, span_of, text_of
from lilith.report.markdown import is_web_address
from lilith.report.word_objects import equation, picture
from lilith.report.word_package import INDENT, MAX_LIST_LEVEL, WordPackage, Xml, xml

# For sharing a table's width among its columns, in twentieths of a point.
CHARACTER_WIDTH = 140  # of a bold digit in a wide font, so that no price breaks
CELL_MARGINS = 260
MAX_UNBROKEN_CHARS = 24
MAX_ROWS_KEPT_TOGETHER = 8

_EMPHASIS = {"strong": "b", "b": "b", "em": "i", "i": "i", "s": "strike", "del": "strike"}
_EMPHASIS |= {"mark": "mark", "sup": "superscript", "sub": "subscript"}
_STYLE_OF_SIGN = {"✗": "Failed", "†": "Untraced"}  # that ends a doubtful figure
_SMALL_CLASSES = {"evidence", "quiet"}
_MARKER = re.compile(r"\[[^\[\]]*\]")
_NUMBER = re.compile(r"[^\w]*(?:[A-Z]{1,3} ?\W?)?\d[\d\W]*(?:[^\W\d]{1,8}\W*)?")


def to_word(html: str, template: bytes | None = None) -> bytes:
    """Return the HTML as a Word file, in a template's styles and page set-up if one is given."""
    root = html_tree.parse(html)
    package = WordPackage(template)
    _Writer(package, root).write(root, _Place(package.add, package.width))
    return package.to_bytes(next(map(text_of, root.iter("h1")), ""))


@dataclass(frozen=True)
class _Place:
    """Where paragraphs go, and how they are set there."""

    add: Callable[[Xml], None]
    width: int
    style: str = "BodyText"
    level: int = 0  # how many lists lie around it
    alignment: str = ""
    is_bold: bool = False
    keeps_with_next: bool = False


@dataclass(frozen=True)
class _Look:
    """How a run of text is set."""

    room: int  # the width for a picture
    in_rtl_paragraph: bool
    emphasis: frozenset[str] = frozenset()
    style: str = ""
    keeps_spaces: bool = False


class _Writer:
    """Walks the HTML, and adds its paragraphs and tables to a Word file."""

    def __init__(self, package: WordPackage, root: Element) -> None:
        self._package = package
        targets = dict.fromkeys(root.xpath("//@id"))
        self._bookmarks = {target: number for number, target in enumerate(targets, 1)}
        self._waiting_bookmarks: list[Xml] = []  # for the next paragraph
        self._waiting_bullet: Xml | None = None  # likewise
        self._at_space = True  # at a line's start or after a space, where HTML shows no other

    def write(self, element: Element, place: _Place) -> None:
        """Write a block element."""
        self._waiting_bookmarks += self._bookmark(element)
        if _SMALL_CLASSES.intersection(element.classes) and place.style == "BodyText":
            place = replace(place, style="SmallText")
        match element.tag:
            case "table":
                self._table(element, place)
            case "ul" | "ol":
                self._list(element, place)
            case "pre":
                code = element.text_content().rstrip("\n")
                self._paragraph([code], replace(place, style="SourceCode"))
            case "blockquote":
                self._children(element, replace(place, style="BlockText"))
            case "hr":
                rule = xml("pBdr", xml("bottom", val="single", sz=4, color="C9C5D4"))
                place.add(xml("p", xml("pPr", rule)))
            case tag if tag in html_tree.HEADINGS:
                self._children(element, replace(place, style=f"Heading{tag[1]}"))
            case _:
                self._children(element, place)

    def _children(self, element: Element, place: _Place) -> None:
        found = list(blocks(element))
        for block, following in zip(found, [*found[1:], None], strict=False):
            here = place
            if _is_exhibit(following) and not _is_exhibit(block):
                here = replace(place, keeps_with_next=_is_paragraph(block))
            if isinstance(block, list):
                self._paragraph(block, here)
            else:
                self.write(block, here)

    def _list(self, listing: Element, place: _Place) -> None:
        level = min(place.level, MAX_LIST_LEVEL)
        style = "ListParagraph" if place.style == "BodyText" else place.style
        inside = replace(place, style=style, level=level + 1)
        is_numbered = listing.tag == "ol"
        list_id = 0
        expected = None
        for number, item in html_tree.numbered_items(listing):
            if self._waiting_bullet is not None:  # of an item that begins with this list
                self._paragraph([], place)
            if number != expected:  # Word counts on by one, so a gap needs a new list
                list_id = self._package.new_list(level, number if is_numbered else None)
            expected = number + 1
            self._waiting_bullet = xml("numPr", xml("ilvl", val=level), xml("numId", val=list_id))
            self.write(item, inside)
            if self._waiting_bullet is not None:  # the item is empty
                self._paragraph([], inside)

    def _table(self, table: Element, place: _Place) -> None:
        for caption in table.iterchildren("caption"):
            self.write(caption, replace(place, keeps_with_next=True))
        rows = html_tree.rows_of(table)
        if not rows:
            return
        if self._waiting_bullet is not None:
            self._paragraph([], place)
        columns = _columns(rows)
        indent = INDENT * place.level
        widths = _column_widths(columns, place.width - indent)
        alignments = ["right" if _holds_numbers(column) else "" for column in columns]

        settings = xml("tblPr", xml("tblStyle", val=self._package.style_ids["Table"]))
        if _is_rtl(text_of(table)):
            settings.append(xml("bidiVisual"))
        settings.append(xml("tblW", w=sum(widths), type="dxa"))
        settings.append(xml("tblInd", w=indent, type="dxa"))
        has_header = _is_header(rows[0])
        flags = "0420" if has_header else "0400"  # the same two settings, for older readers
        settings.append(xml("tblLook", val=flags, firstRow=int(has_header), noVBand=1))
        written = xml("tbl", settings, xml("tblGrid", *(xml("gridCol", w=w) for w in widths)))
        in_header = True
        for cells in rows:
            in_header = in_header and _is_header(cells)
            row = xml("tr", xml("trPr", xml("cantSplit")))
            if in_header:
                row[0].append(xml("tblHeader"))
            stays = in_header or (len(rows) <= MAX_ROWS_KEPT_TOGETHER and cells is not rows[-1])
            start = 0
            for cell in cells:
                width = sum(widths[start : start + span_of(cell)])
                row.append(self._cell(cell, width, alignments[start], stays))
                start += span_of(cell)
            row.extend(xml("tc", xml("p")) for _ in widths[start:])
            written.append(row)
        place.add(written)
        # Without a paragraph between them, Word would join two tables.
        gap = xml("spacing", before=0, after=0, line=120, lineRule="exact")
        place.add(xml("p", xml("pPr", gap)))

    def _cell(self, cell: Element, width: int, alignment: str, keeps_with_next: bool) -> Xml:
        written = xml("tc", xml("tcPr", xml("tcW", w=width, type="dxa")))
        if span_of(cell) > 1:
            written[0].append(xml("gridSpan", val=span_of(cell)))
        place = _Place(
            written.append,
            width - CELL_MARGINS,
            "TableText",
            alignment=html_tree.alignment_of(cell) or alignment,
            is_bold=cell.tag == "th",
            keeps_with_next=keeps_with_next,
        )
        self.write(cell, place)
        if len(written) == 1:  # Word refuses a cell with no paragraph
            self._paragraph([], place)
        return written

    def _paragraph(self, inline: Inline, place: _Place) -> None:
        is_code = place.style == "SourceCode"
        text = "".join(node if isinstance(node, str) else node.text_content() for node in inline)
        is_rtl = not is_code and _is_rtl(text)
        indent = INDENT * place.level

        # Word accepts these settings in this order only.
        settings = xml("pPr", xml("pStyle", val=self._package.style_ids[place.style]))
        if place.keeps_with_next:
            settings.append(xml("keepNext"))
        if self._waiting_bullet is not None:
            settings.append(self._waiting_bullet)
        if is_rtl:
            settings.append(xml("bidi"))
        if indent:
            hanging = 0 if self._waiting_bullet is None else INDENT
            settings.append(xml("ind", left=indent, hanging=hanging))
        if place.alignment:
            settings.append(xml("jc", val=place.alignment))

        paragraph = xml("p", settings, *self._waiting_bookmarks)
        self._waiting_bookmarks = []
        self._waiting_bullet = None
        self._at_space = True
        emphasis = frozenset("b" if place.is_bold else "")
        look = _Look(place.width - indent, is_rtl, emphasis, keeps_spaces=is_code)
        paragraph.extend(list(self._inline(inline, look)))
        place.add(paragraph)

    def _inline(self, inline: Inline, look: _Look) -> Iterator[Xml]:
        for node in inline:
            if isinstance(node, str):
                yield from self._text(node, look)
            else:
                yield from self._bookmark(node)
                yield from self._inline_element(node, look)

    def _inline_element(self, element: Element, look: _Look) -> Iterator[Xml]:
        match element.tag:
            case "br":
                self._at_space = True
                yield xml("r", xml("br"))
            case "img":
                yield from self._picture(element, look)
            case "math":
                self._at_space = False
                yield equation(element)
            case "a":
                yield from self._link(element, look)
            case _:
                yield from self._inline(contents(element), _look_in(element, look))

    def _link(self, element: Element, look: _Look) -> Iterator[Xml]:
        target = element.get("href", "")
        link = None
        if is_web_address(target):
            part = self._package.document.part
            link = xml("hyperlink")
            link.set(qn("r:id"), part.relate_to(target, RELATIONSHIP_TYPE.HYPERLINK, True))
            look = replace(look, style="Hyperlink")
        elif target.startswith("#") and target[1:] in self._bookmarks:
            link = xml("hyperlink", anchor=f"place_{self._bookmarks[target[1:]]}")
            look = replace(look, style=_STYLE_OF_SIGN.get(text_of(element)[-1:], "CrossReference"))
        runs = list(self._inline(contents(element), look))
        if link is None or element.find(".//math") is not None:  # LibreOffice would drop it
            yield from runs
        else:
            link.extend(runs)
            yield link

    def _picture(self, element: Element, look: _Look) -> Iterator[Xml]:
        description = element.get("alt", "")
        asked = element.get("width", "")
        pixels = int(asked) if asked.isdecimal() else None
        drawing = None
        if image := html_tree.embedded_image(element.get("src", "")):
            drawing = picture(self._package, image, description, max(look.room, INDENT), pixels)
        if drawing is None:
            yield from self._text(description, look)
        else:
            self._at_space = False
            yield xml("r", drawing)

    def _text(self, text: str, look: _Look) -> Iterator[Xml]:
        if not look.keeps_spaces:
            text = collapsed(text).lstrip(" " if self._at_space else "")
        if not text:
            return
        self._at_space = text.endswith(" ")
        for piece, is_rtl in _by_direction(text, look.in_rtl_paragraph):
            run = xml("r")
            run.text = piece  # python-docx turns line ends and tabs into their elements
            run.insert(0, self._run_settings(look, is_rtl))
            yield run

    def _run_settings(self, look: _Look, is_rtl: bool) -> Xml:
        settings = xml("rPr")
        if look.style:
            settings.append(xml("rStyle", val=self._package.style_ids[look.style]))
        for name in ("b", "i"):
            if name in look.emphasis:
                settings.extend([xml(name), xml(f"{name}Cs")])  # the second is for Arabic and such
        if "strike" in look.emphasis:
            settings.append(xml("strike"))
        if "mark" in look.emphasis:
            settings.append(xml("shd", val="clear", color="auto", fill="FFF3A3"))
        if positions := look.emphasis & {"superscript", "subscript"}:
            settings.append(xml("vertAlign", val=min(positions)))
        if is_rtl:
            settings.append(xml("rtl"))
        return settings

    def _bookmark(self, element: Element) -> list[Xml]:
        """Return the two ends of the bookmark for an element's id, or nothing if it has none."""
        number = self._bookmarks.get(element.get("id"))
        if number is None:
            return []
        start = xml("bookmarkStart", id=number, name=f"place_{number}")
        return [start, xml("bookmarkEnd", id=number)]


def _look_in(element: Element, look: _Look) -> _Look:
    """Return how the text inside an inline element is set."""
    if element.tag in _EMPHASIS:
        look = replace(look, emphasis=look.emphasis | {_EMPHASIS[element.tag]})
    if element.tag == "code":
        look = replace(look, style="VerbatimChar")
    return look


def _is_paragraph(block: Element | Inline) -> bool:
    return isinstance(block, list) or block.tag == "p"


def _is_exhibit(block: Element | Inline | None) -> bool:
    """Return whether a block is one that the paragraph before it introduces."""
    if block is None or isinstance(block, list):
        return False
    if "exhibit" in block.classes:
        return True
    return block.tag in ("table", "blockquote", "pre") or bool(block.xpath("img | a/img"))


# Tables.


def _is_header(cells: list[Element]) -> bool:
    return (
        all(cell.tag == "th" for cell in cells) or cells[0].getparent().getparent().tag == "thead"
    )


def _columns(rows: list[list[Element]]) -> list[list[Element]]:
    """Return the cells of each column, without those that cover several."""
    count = max(sum(map(span_of, cells)) for cells in rows)
    columns: list[list[Element]] = [[] for _ in range(count)]
    for cells in rows:
        start = 0
        for cell in cells:
            if span_of(cell) == 1:
                columns[start].append(cell)
            start += span_of(cell)
    return columns


def _holds_numbers(column: list[Element]) -> bool:
    """Return whether most of a column's values are numbers, with or without a unit."""
    texts = (_MARKER.sub("", text_of(cell)).strip() for cell in column if cell.tag == "td")
    values = [text for text in texts if any(map(str.isalnum, text))]
    numbers = [v for v in values if len(v) <= MAX_UNBROKEN_CHARS and _NUMBER.fullmatch(v)]
    return 2 * len(numbers) > len(values)


def _column_widths(columns: list[list[Element]], room: int) -> list[int]:
    """Give each column room for its longest word, and share the rest by the length of its text."""
    least = []
    wanted = []
    for column in columns:
        texts = [" ".join(cell.itertext()) for cell in column]
        longest_word = max((len(word) for text in texts for word in text.split()), default=1)
        least.append(CELL_MARGINS + CHARACTER_WIDTH * min(longest_word, MAX_UNBROKEN_CHARS))
        longest_text = max(map(len, texts), default=1)
        has_picture = any(cell.find(".//img") is not None for cell in column)
        width = room if has_picture else CELL_MARGINS + CHARACTER_WIDTH * longest_text
        wanted.append(max(least[-1], min(width, room)))
    if sum(wanted) <= room:
        return wanted
    if sum(least) >= room:
        return [width * room // sum(least) for width in least]
    share = (room - sum(least)) / (sum(wanted) - sum(least))
    return [int(low + share * (high - low)) for low, high in zip(least, wanted, strict=True)]


# Right-to-left text.


def _directions(text: str) -> str:
    """Return a sign for each character: R or L for a letter's direction, and else a space."""
    signs = {"R": "R", "AL": "R", "L": "L"}
    return "".join(signs.get(unicodedata.bidirectional(character), " ") for character in text)


def _is_rtl(text: str) -> bool:
    """Return whether most of a text's letters are written from right to left."""
    directions = _directions(text)
    return directions.count("R") > directions.count("L")


def _by_direction(text: str, in_rtl_paragraph: bool) -> Iterator[tuple[str, bool]]:
    """Yield a text in pieces, each with whether it runs from right to left.

    Digits and punctuation follow the paragraph, unless they stand between letters that do not.
    """
    against = "L(?: *+L)*+" if in_rtl_paragraph else "R(?: *+R)*+"
    end = 0
    for found in re.finditer(against, _directions(text)):
        if found.start() > end:
            yield text[end : found.start()], in_rtl_paragraph
        end = found.end()
        yield text[found.start() : end], not in_rtl_paragraph
    if end < len(text):
        yield text[end:], in_rtl_paragraph
