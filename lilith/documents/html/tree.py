"""Parsing HTML into a tree of bounded depth that holds only what a reader can see."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from urllib.parse import quote, urljoin

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser
from selectolax.lexbor import LexborNode as Node

# MERGED streams: Parts of a page that the server streams late and hidden, for a script to move into place.

MAX_PARTS = 300  # Each move copies a part, so a longer chain of nested ones would be slow.

# React sends the part S:1 for the boundary B:1 or the placeholder P:1.
_REACT_PART = re.compile(r"(.*)S:([0-9a-f]+)")


def place_late_parts(tree: LexborHTMLParser) -> None:
    places = {node.id: node for node in tree.css("template[id]")}
    if not places:
        return
    # The last part goes first, since its place may lie in an earlier one.
    for part in reversed(tree.css("[id*='S:']")[:MAX_PARTS]):
        if not (found := _REACT_PART.fullmatch(part.id or "")):
            continue
        prefix, number = found.groups()
        if boundary := places.pop(f"{prefix}B:{number}", None):
            _remove_fallback(boundary)
        if place := boundary or places.pop(f"{prefix}P:{number}", None):
            for child in part.iter(include_text=True):
                place.insert_before(child)
            part.decompose(recursive=False)


def _remove_fallback(boundary: Node) -> None:
    """What is shown while waiting runs up to the comment that closes the boundary."""
    fallback: list[Node] = []
    depth, node = 1, boundary.next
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


# MERGED tree: Parsing HTML into a tree of bounded depth that holds only what a reader can see.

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


def parse(html: str) -> LexborHTMLParser:
    # With its mutation events on, the parser takes quadratic time over a long <select>.
    source = _mend(_without_math_prefix(html.removeprefix("\ufeff")))
    tree = LexborHTMLParser(source, options=LexborDocumentOptions.WO_EVENTS)
    place_late_parts(tree)
    return tree


def _without_math_prefix(html: str) -> str:
    """XHTML may write `<math>` as `<m:math>`, which an HTML parser takes for an unknown tag."""
    found = re.search(r"<(\w{1,20}):math\b", html)
    return re.sub(rf"(</?){found[1]}:", r"\1", html) if found else html


def _mend(html: str) -> str:
    """Close XHTML's `<title/>` and runaway nesting, on which the parser takes quadratic time."""
    opened: list[str] = []
    counts: Counter[str] = Counter()

    def close() -> str:
        counts[opened[-1]] -= 1
        return opened.pop()

    def mend(tag: re.Match[str]) -> str:
        name = (tag["name"] or "").lower()
        if not name or _NEEDS_NO_END.fullmatch(name):
            return tag[0]
        if tag["end"]:
            while counts[name] and close() != name:
                pass
            return tag[0]
        if tag["rest"][-2:] in ("/", " /", '"/', "'/"):
            return f"{tag[0][:-2]}></{name}>"
        excess = MAX_DEPTH // 2 if len(opened) >= MAX_DEPTH else 0
        ends = "".join(f"</{close()}>" for _ in range(excess))
        opened.append(name)
        counts[name] += 1
        return ends + tag[0]

    return _TAG.sub(mend, html)


def attribute(node: Node, name: str) -> str:
    return (node.attrs.get(name) or "").strip()


def integer(node: Node, name: str, default: int) -> int:
    """An attribute's leading number: browsers read `colspan="2;"` as 2."""
    found = re.match(r"-?\d{1,9}", attribute(node, name))
    return int(found[0]) if found else default


def text_of(node: Node | None) -> str:
    return " ".join(node.text().split()) if node else ""


def children(node: Node, *tags: str) -> Iterator[Node]:
    return (child for child in node.iter() if child.tag in tags)


def elements(node: Node) -> list[Node]:
    return [child for child in node.iter() if child.is_element_node]


def lineage(node: Node | None) -> Iterator[Node]:
    """A node and its ancestors."""
    while node and node.is_element_node:
        yield node
        node = node.parent


def remove(root: Node, selector: str, when: Callable[[Node], bool] = bool) -> None:
    # Innermost first, so that no node is touched after its ancestor has gone.
    for node in reversed(root.css(selector)):
        if node.mem_id != root.mem_id and when(node):
            node.decompose()


def remove_unseen(root: Node) -> None:
    remove(root, _NEVER_SEEN)
    remove(root, "[hidden], [style]", _is_hidden)


def _is_hidden(node: Node) -> bool:
    if "hidden" not in node.attrs and not _HIDING_STYLE.search(attribute(node, "style")):
        return False
    marks = " ".join(attribute(node, name) for name in ("hidden", "role", "class"))
    if node.tag in ("body", "tr") or _UNFOLDS.search(marks):
        return False
    return len(text_of(node)) < MIN_FOLDED_CHARS


# MERGED links: The addresses that links and images are shown with.

MAX_ICON_PIXELS = 40


class Links:
    """Absolute http(s) addresses. An empty one means that only the text is shown."""

    def __init__(self, tree: LexborHTMLParser, url: str) -> None:
        base = tree.css_first("base[href]")
        self.page = url.partition("#")[0]
        self.base = (base and _join(url, attribute(base, "href"))) or url

    def link(self, href: str) -> str:
        if href.startswith("#") or (address := self.absolute(href)).startswith(f"{self.page}#"):
            return ""
        return address

    def image(self, node: Node) -> str:
        if integer(node, "width", MAX_ICON_PIXELS + 1) <= MAX_ICON_PIXELS:
            return ""
        # A lazily loaded image has a placeholder in `src`.
        sources = (attribute(node, name) for name in ("data-src", "data-lazy-src", "src"))
        return next(filter(None, map(self.absolute, sources)), "")

    def absolute(self, href: str) -> str:
        address = _join(self.base, href) if href else ""
        return escape(address) if address.lower().startswith(("http://", "https://")) else ""


def escape(address: str) -> str:
    """Percent-encode what would end a Markdown link or a table cell."""
    return re.sub(r"[\s()<>|]", lambda found: quote(found[0]), address)


def _join(base: str, href: str) -> str:
    try:
        return urljoin(base, href)
    except ValueError:
        return ""
