"""Reading a briefing's HTML as blocks and inline content, for the Word and Markdown writers."""

import base64
import re
from collections.abc import Iterator
from typing import TypeAlias

import lxml.html
from lxml.html import HtmlElement

from lilith.core.messages import Image

Element: TypeAlias = HtmlElement
Inline: TypeAlias = list[str | Element]
"""The texts and elements that make up one paragraph."""

HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
LISTS = ("ul", "ol")
_BLOCKS = {*HEADINGS, *LISTS, "p", "li", "table", "blockquote", "pre", "hr", "div", "footer"}
_BLOCKS |= {"section", "figure", "figcaption", "details", "summary", "dl", "dt", "dd"}

_NOT_IN_XML = re.compile("[\x00-\x08\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SPACES = re.compile(r"[ \t\r\n]+")
_DATA_URL = re.compile(r"data:(image/[\w+.-]+);base64,([A-Za-z0-9+/=]+)")
_ALIGNMENT = re.compile(r"text-align:\s*(left|center|right)")


def parse(html: str) -> Element:
    """Return an element that holds the HTML, without the characters that XML forbids."""
    html = fit_for_xml(html)
    parser = lxml.html.HTMLParser(huge_tree=True, remove_comments=True)  # pictures are long
    root = lxml.html.document_fromstring(f"<body><div>{html}</div></body>", parser).body
    for unseen in list(root.iter("style", "script")):
        unseen.drop_tree()
    return root


def fit_for_xml(text: str) -> str:
    """Return a text without the characters that XML forbids."""
    return _NOT_IN_XML.sub("", text.replace("\v", " ").replace("\f", " "))


def as_html(element: Element) -> str:
    """Return an element as HTML."""
    return str(lxml.html.tostring(element, encoding="unicode", with_tail=False))


def contents(element: Element) -> Inline:
    """Return an element's own texts and its children, in order."""
    found: Inline = [element.text or ""]
    for child in element:
        found += [child, child.tail or ""]
    return found


def blocks(element: Element) -> Iterator[Element | Inline]:
    """Yield an element's block children, and as a list whatever stands loose between them."""
    loose: Inline = []
    for node in contents(element):
        if isinstance(node, str) or node.tag not in _BLOCKS:
            loose.append(node)
            continue
        if _shows_something(loose):
            yield loose
        loose = []
        yield node
    if _shows_something(loose):
        yield loose


def collapsed(text: str) -> str:
    """Return text with each stretch of spaces and line ends as one space, as a browser shows it."""
    return _SPACES.sub(" ", text)


def text_of(element: Element) -> str:
    """Return all the text in an element, on one line."""
    return collapsed(element.text_content()).strip()


def rows_of(table: Element) -> list[list[Element]]:
    """Return the cells of each of a table's rows."""
    rows = (row.xpath("th | td") for row in table.xpath("tr | */tr"))
    return [row for row in rows if row]


def span_of(cell: Element) -> int:
    """Return the number of columns that a cell covers."""
    return max(1, _integer(cell.get("colspan"), 1))


def alignment_of(cell: Element) -> str:
    """Return "left", "center" or "right" if the cell asks for one, or else ""."""
    found = _ALIGNMENT.search(cell.get("style", ""))
    return found[1] if found else ""


def numbered_items(listing: Element) -> Iterator[tuple[int, Element]]:
    """Yield a list's items, each with the number that a browser would give it."""
    number = _integer(listing.get("start"), 1)
    for item in listing.iterchildren("li"):
        number = _integer(item.get("value"), number)
        yield number, item
        number += 1


def embedded_image(address: str) -> Image | None:
    """Return the picture in a data URL, or None for any other address."""
    found = _DATA_URL.fullmatch(address)
    return Image(base64.b64decode(found[2]), found[1]) if found else None


def _integer(text: str | None, default: int) -> int:
    return int(text) if text and text.isdecimal() else default


def _shows_something(inline: Inline) -> bool:
    return any(not isinstance(node, str) or node.strip() for node in inline)
