"""Parsing HTML, walking its tree, and removing what is not content that a reader sees.

That is hidden elements and the line numbers of code listings. `Links` resolves the tree's URLs.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from html import escape as escape_html
from urllib.parse import quote, urljoin

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser
from selectolax.lexbor import LexborNode as Node

MAX_STREAMED_PARTS = 300  # Each move copies a part, so a longer chain of nested ones would be slow.

# React sends the part S:1 for the boundary B:1 or the placeholder P:1.
_REACT_PART = re.compile(r"(.*)S:([0-9a-f]+)")

MAX_DEPTH = 200  # deeper elements are moved up the tree, as browsers do
MIN_FOLDED_CHARS = 300  # hidden text this long is a tab or a "read more", not a widget's label

_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)"
    r"|<(?P<raw>script|style)\b[^<>]*+(?<!/)>.*?(?:</(?P=raw)|\Z)"
    r"|<(?P<end>/?)(?P<name>[a-z][\w:-]*+)(?P<rest>[^<>]*+)>",
    re.I | re.S,
)
_NEEDS_NO_END = re.compile(
    "area|base|br|col|embed|frame|hr|img|input|link|meta|param|source|track|wbr"
    "|html|head|body|p|li|dd|dt|tr|td|th|tbody|thead|tfoot|colgroup|option|optgroup|rt|rp"
)
_NEVER_SEEN = (
    "script:not([type^='math/tex']), style, template:not([shadowrootmode]), datalist, rp, "
    "noembed, .katex-html, .MathJax_Preview, a.headerlink"
)
_HIDING_STYLE = re.compile(r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.I)
_UNFOLDS = re.compile(r"until-found|tab-?pane|collaps|accordion|spoiler|NavContent|mathml")

MAX_ICON_PIXELS = 40

# Line numbers in listings of code.
_GUTTER = re.compile(
    r"line[-_]?(?:no|num)|gutter|\b(?:ln|lnt|lnr|gl)\b|blob-num|select\s*:\s*none|select-none", re.I
)
_CODE = re.compile(r"code|highlight|syntax|hljs|\bfragment\b", re.I)
_NUMBER_IN_CODE = re.compile(r"\b(?:m|mi|dv|lit)\b|number|numeric|literal|constant|color")
_NUMBER = re.compile(r"\s*(\d{1,9})[.:]?[\s|│]*")
_ENDS_A_LINE = ("div", "p", "li", "tr")


def parse(html: str) -> LexborHTMLParser:
    """Parse HTML into a tree of bounded depth, with streamed parts in their places."""
    # With its mutation events on, the parser takes quadratic time over a long <select>.
    source = _close_tags(_without_math_prefix(html.removeprefix("\ufeff")))
    tree = LexborHTMLParser(source, options=LexborDocumentOptions.WO_EVENTS)
    _place_streamed_parts(tree)
    return tree


def attribute(node: Node, name: str) -> str:
    """Return an attribute's value, stripped, or "" if it is missing."""
    return (node.attrs.get(name) or "").strip()


def integer(node: Node, name: str, default: int) -> int:
    """Return an attribute's leading number, or `default`. Browsers read `colspan="2;"` as 2."""
    found = re.match(r"-?\d{1,9}", attribute(node, name))
    return int(found[0]) if found else default


def text_of(node: Node | None) -> str:
    """Return a node's text on one line, or "" for None."""
    return " ".join(node.text().split()) if node else ""


def children(node: Node, *tags: str) -> Iterator[Node]:
    """Yield the direct children that have one of these tags."""
    return (child for child in node.iter() if child.tag in tags)


def elements(node: Node) -> list[Node]:
    """Return the direct children that are elements."""
    return [child for child in node.iter() if child.is_element_node]


def lineage(node: Node | None) -> Iterator[Node]:
    """Yield an element and then its ancestors, nearest first."""
    while node and node.is_element_node:
        yield node
        node = node.parent


def remove(root: Node, selector: str, when: Callable[[Node], bool] = bool) -> None:
    """Remove the descendants that match `selector` and for which `when` is true."""
    # Innermost first, so that no node is touched after its ancestor has gone.
    for node in reversed(root.css(selector)):
        if node.mem_id != root.mem_id and when(node):
            node.decompose()


def remove_unseen(root: Node) -> None:
    """Remove scripts, styles and hidden elements."""
    remove(root, _NEVER_SEEN)
    remove(root, "[hidden], [style]", _is_hidden)


class Links:
    """Resolves a page's links to absolute http(s) URLs. "" means that only the text is shown."""

    def __init__(self, tree: LexborHTMLParser, url: str) -> None:
        base = tree.css_first("base[href]")
        self.page = url.partition("#")[0]
        self.base = (base and _join(url, attribute(base, "href"))) or url

    def link(self, href: str) -> str:
        """Return the URL to show for a link, or "" if it points into this same page."""
        if href.startswith("#"):
            return ""
        address = self.absolute(href)
        if address.startswith(f"{self.page}#"):
            return ""
        return address

    def image(self, node: Node) -> str:
        """Return an image's URL, or "" for an icon."""
        if integer(node, "width", MAX_ICON_PIXELS + 1) <= MAX_ICON_PIXELS:
            return ""
        # A lazily loaded image has a placeholder in `src`.
        for name in ("data-src", "data-lazy-src", "src"):
            if address := self.absolute(attribute(node, name)):
                return address
        return ""

    def absolute(self, href: str) -> str:
        """Return `href` as an absolute URL, or "" if it is not http or https."""
        if not href:
            return ""
        address = _join(self.base, href)
        if not address.lower().startswith(("http://", "https://")):
            return ""
        return escape_url(address)


def escape_url(address: str) -> str:
    """Percent-encode what would end a Markdown link or a table cell."""
    return re.sub(r"[\s()<>|]", lambda found: quote(found[0]), address)


def remove_line_numbers(root: Node) -> None:
    """Remove the line numbers that highlighters put beside or into listings of code."""
    for table in reversed(root.css("table:not(:has(th, table))")):
        code = _numbered_rows(table)
        if code is not None:
            table.replace_with(_as_listing(code))
    remove(root, "pre, td, div:has(+ pre), div:has(+ div > pre), code:has(+ code)", _is_gutter)
    for listing in root.css("pre:not(pre *), code:not(pre *, code *)"):
        for number in _line_numbers(listing):
            number.decompose()


def breaks_line(node: Node, before: list[str]) -> bool:
    """Return whether a node starts a new line of a listing, given the text `before` it."""
    if node.tag == "br" or not node.is_element_node:
        return node.tag == "br"
    is_line = node.tag in _ENDS_A_LINE or "line" in attribute(node, "class").split()
    return is_line and bool(before) and not before[-1].endswith("\n")


def _place_streamed_parts(tree: LexborHTMLParser) -> None:
    """Move into place the parts that React streams late and hidden, as its script would."""
    places = {node.id: node for node in tree.css("template[id]")}
    if not places:
        return
    # The last part goes first, since its place may lie in an earlier one.
    for part in reversed(tree.css("[id*='S:']")[:MAX_STREAMED_PARTS]):
        found = _REACT_PART.fullmatch(part.id or "")
        if not found:
            continue
        prefix, number = found.groups()
        if boundary := places.pop(f"{prefix}B:{number}", None):
            _remove_fallback(boundary)
        if place := boundary or places.pop(f"{prefix}P:{number}", None):
            for child in part.iter(include_text=True):
                place.insert_before(child)
            part.decompose(recursive=False)


def _remove_fallback(boundary: Node) -> None:
    """Remove the placeholder content between a React boundary and the comment that closes it."""
    fallback: list[Node] = []
    depth = 1
    node = boundary.next
    while node:
        if node.is_comment_node:
            comment = node.html or ""
            depth += comment.startswith("<!--$") - comment.startswith("<!--/$")
        if not depth:
            for waiting in fallback:
                waiting.decompose(recursive=False)
            return
        fallback.append(node)
        node = node.next


def _without_math_prefix(html: str) -> str:
    """Rewrite XHTML's `<m:math>` as `<math>`, which an HTML parser knows."""
    found = re.search(r"<(\w{1,20}):math\b", html)
    return re.sub(rf"(</?){found[1]}:", r"\1", html) if found else html


def _close_tags(html: str) -> str:
    """Close XHTML's `<title/>` and runaway nesting, on which the parser takes quadratic time."""
    opened: list[str] = []
    counts: Counter[str] = Counter()

    def close() -> str:
        counts[opened[-1]] -= 1
        return opened.pop()

    def rewrite(tag: re.Match[str]) -> str:
        name = (tag["name"] or "").lower()
        if not name or _NEEDS_NO_END.fullmatch(name):
            return tag[0]
        if tag["end"]:
            while counts[name] and close() != name:
                pass
            return tag[0]
        if tag["rest"][-2:] in ("/", " /", '"/', "'/"):
            return f"{tag[0][:-2]}></{name}>"
        ends = ""
        if len(opened) >= MAX_DEPTH:
            for _ in range(MAX_DEPTH // 2):
                ends += f"</{close()}>"
        opened.append(name)
        counts[name] += 1
        return ends + tag[0]

    return _TAG.sub(rewrite, html)


def _is_hidden(node: Node) -> bool:
    """Return whether an element is hidden for good, unlike a tab or a folded section."""
    if "hidden" not in node.attrs and not _HIDING_STYLE.search(attribute(node, "style")):
        return False
    marks = " ".join(attribute(node, name) for name in ("hidden", "role", "class"))
    if node.tag in ("body", "tr") or _UNFOLDS.search(marks):
        return False
    return len(text_of(node)) < MIN_FOLDED_CHARS


def _join(base: str, href: str) -> str:
    try:
        return urljoin(base, href)
    except ValueError:
        return ""


def _code_text(node: Node) -> str:
    """Return an element's text with its white space and line breaks kept."""
    pieces: list[str] = []
    for part in node.traverse(include_text=True):
        if part.is_text_node:
            pieces.append(part.text_content or "")
        elif breaks_line(part, pieces):
            pieces.append("\n")
    return "".join(pieces).replace("\xa0", " ")


def _class_and_style(node: Node) -> str:
    return f"{attribute(node, 'class')} {attribute(node, 'style')}"


def _counts_up(texts: list[str]) -> bool:
    """Return whether the texts are consecutive numbers."""
    previous = None
    for text in texts:
        found = _NUMBER.fullmatch(text)
        if not found:
            return False
        number = int(found[1])
        if previous is not None and number != previous + 1:
            return False
        previous = number
    return True


def _numbered_rows(table: Node) -> str | None:
    """Return the code in a table whose first column numbers its second, or else None."""
    rows = [list(children(row, "td")) for row in table.css("tr")]
    if not rows or any(len(row) != 2 for row in rows):
        return None
    is_named = any(_GUTTER.search(_class_and_style(node)) for node in rows[0][0].css("*"))
    holds_code = all(code.css_first("pre") for _, code in rows) and any(rows[0][0].css("pre"))
    if not (is_named or holds_code):
        return None
    numbers = []
    for cell, _ in rows:
        numbers += _code_text(cell).split()
    if not _counts_up(numbers):
        return None
    around = [*rows[0][1].css("*"), *lineage(table)]
    if not any(
        _CODE.search(_class_and_style(node)) or node.tag in ("pre", "code") for node in around
    ):
        return None
    cells = (code.css_first("pre") or code for _, code in rows)
    return "\n".join(_code_text(cell).strip("\n") for cell in cells)


def _as_listing(code: str) -> Node:
    """Return a new `<pre>` element that holds `code`."""
    listing = LexborHTMLParser(f"<pre>\n{escape_html(code)}</pre>").css_first("pre")
    assert listing
    return listing


def _is_gutter(node: Node) -> bool:
    """Return whether an element is a column of line numbers for the code right after it."""
    code = node.next
    while code and not code.is_element_node:
        code = code.next
    if not code or not _NUMBER.match(node.text()) or not code.css_first("pre, code"):
        return False
    numbers = _code_text(node).split()
    has_as_many = 1 < len(numbers) == len(_code_text(code).strip().split("\n"))
    is_named = bool(_GUTTER.search(_class_and_style(node)))
    return (is_named or (has_as_many and node.tag == "td")) and _counts_up(numbers)


def _line_numbers(listing: Node) -> list[Node]:
    """Return the elements that are named as line numbers, or start every line and count up."""
    candidates = _number_elements(listing)
    if not candidates:
        return []
    lines = len(_code_text(listing).strip().split("\n"))
    numbers = []
    for style, nodes in candidates.items():
        if _GUTTER.search(style):
            for node in nodes:
                if all(map(_NUMBER.fullmatch, node.text().strip().split("\n"))):
                    numbers.append(node)
        elif 1 < lines <= len(nodes) and not _NUMBER_IN_CODE.search(style):
            texts = [node.text() for node in nodes]
            if _counts_up(texts):
                numbers += nodes
    return numbers


def _number_elements(listing: Node) -> dict[str, list[Node]]:
    """Return the elements that could be line numbers, grouped by their class and style."""
    groups: defaultdict[str, list[Node]] = defaultdict(list)
    before: list[str] = []
    for node in listing.traverse(include_text=True):
        if node.is_text_node and node.text_content:
            before.append(node.text_content)
        elif breaks_line(node, before):
            before.append("\n")
        if not node.is_element_node or node.mem_id == listing.mem_id:
            continue
        if elements(node) or not _NUMBER.match(node.text()):
            continue
        starts_line = not before or before[-1].endswith("\n")
        style = _class_and_style(node)
        if starts_line or _GUTTER.search(style):
            groups[style].append(node)
    return groups
