"""Listings of code without the line numbers that highlighters put beside them or into them."""

import re
from collections import defaultdict
from html import escape

from selectolax.lexbor import LexborHTMLParser
from selectolax.lexbor import LexborNode as Node

from lilith.documents.html.tree import attribute, children, elements, lineage, remove

_GUTTER = re.compile(
    r"line[-_]?(?:no|num)|gutter|\b(?:ln|lnt|lnr|gl)\b|blob-num|select\s*:\s*none|select-none", re.I
)
_CODE = re.compile(r"code|highlight|syntax|hljs|\bfragment\b", re.I)
_NUMBER_IN_CODE = re.compile(r"\b(?:m|mi|dv|lit)\b|number|numeric|literal|constant|color")
_NUMBER = re.compile(r"\s*(\d{1,9})[.:]?[\s|│]*")
_ENDS_A_LINE = ("div", "p", "li", "tr")


def remove_line_numbers(root: Node) -> None:
    for table in reversed(root.css("table:not(:has(th, table))")):
        if (code := _numbered_rows(table)) is not None:
            table.replace_with(_as_listing(code))
    remove(root, "pre, td, div:has(+ pre), div:has(+ div > pre), code:has(+ code)", _is_gutter)
    for listing in root.css("pre:not(pre *), code:not(pre *, code *)"):
        for number in _line_numbers(listing):
            number.decompose()


def code_of(node: Node) -> str:
    """The text as it is shown where white space is kept."""
    pieces: list[str] = []
    for part in node.traverse(include_text=True):
        if part.is_text_node:
            pieces.append(part.text_content or "")
        elif breaks_line(part, pieces):
            pieces.append("\n")
    return "".join(pieces).replace("\xa0", " ")


def breaks_line(node: Node, before: list[str]) -> bool:
    if node.tag == "br" or not node.is_element_node:
        return node.tag == "br"
    is_line = node.tag in _ENDS_A_LINE or "line" in attribute(node, "class").split()
    return is_line and bool(before) and not before[-1].endswith("\n")


def _marks(node: Node) -> str:
    return f"{attribute(node, 'class')} {attribute(node, 'style')}"


def _counts_up(texts: list[str]) -> bool:
    found = [_NUMBER.fullmatch(text) for text in texts]
    numbers = [int(number[1]) for number in found if number]
    return len(numbers) == len(texts) and numbers == [numbers[0] + n for n in range(len(numbers))]


def _numbered_rows(table: Node) -> str | None:
    """The code in a table whose first column numbers the lines of its second."""
    rows = [list(children(row, "td")) for row in table.css("tr")]
    if not rows or any(len(row) != 2 for row in rows):
        return None
    is_named = any(_GUTTER.search(_marks(node)) for node in rows[0][0].css("*"))
    holds_code = all(code.css_first("pre") for _, code in rows) and any(rows[0][0].css("pre"))
    numbers = [number for cell, _ in rows for number in code_of(cell).split()]
    if not (is_named or holds_code) or (numbers and not _counts_up(numbers)):
        return None
    around = [*rows[0][1].css("*"), *lineage(table)]
    if not any(_CODE.search(_marks(node)) or node.tag in ("pre", "code") for node in around):
        return None
    cells = (code.css_first("pre") or code for _, code in rows)
    return "\n".join(code_of(cell).strip("\n") for cell in cells)


def _as_listing(code: str) -> Node:
    listing = LexborHTMLParser(f"<pre>\n{escape(code)}</pre>").css_first("pre")
    assert listing
    return listing


def _is_gutter(node: Node) -> bool:
    """A column of numbers right before a block of code with as many lines."""
    code = node.next
    while code and not code.is_element_node:
        code = code.next
    if not code or not _NUMBER.match(node.text()) or not code.css_first("pre, code"):
        return False
    numbers = code_of(node).split()
    has_as_many = 1 < len(numbers) == len(code_of(code).strip().split("\n"))
    is_named = bool(_GUTTER.search(_marks(node)))
    return (is_named or (has_as_many and node.tag == "td")) and _counts_up(numbers)


def _line_numbers(listing: Node) -> list[Node]:
    """Elements that are named as line numbers, or that start every line and count upwards."""
    alike: defaultdict[str, list[Node]] = defaultdict(list)
    before: list[str] = []
    for node in listing.traverse(include_text=True):
        if node.is_text_node:
            before += [node.text_content] if node.text_content else []
        elif breaks_line(node, before):
            before.append("\n")
        if node.is_element_node and not elements(node) and _NUMBER.match(node.text()):
            starts_line = not before or before[-1].endswith("\n")
            if node.mem_id != listing.mem_id and (starts_line or _GUTTER.search(_marks(node))):
                alike[_marks(node)].append(node)
    lines = len(code_of(listing).strip().split("\n")) if alike else 0
    numbers = []
    for marks, nodes in alike.items():
        if _GUTTER.search(marks):
            numbers += [
                n for n in nodes if all(map(_NUMBER.fullmatch, n.text().strip().split("\n")))
            ]
        elif 1 < lines <= len(nodes) and not _NUMBER_IN_CODE.search(marks):
            numbers += nodes if _counts_up([node.text() for node in nodes]) else []
    return numbers
