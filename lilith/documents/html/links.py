"""The addresses that links and images are shown with."""

import re
from urllib.parse import quote, urljoin

from selectolax.lexbor import LexborHTMLParser
from selectolax.lexbor import LexborNode as Node

from lilith.documents.html.tree import attribute, integer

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
