"""Dropping navigation, adverts and banners. A lost fact costs more than a kept menu.

An element goes only on evidence: its name says that it is furniture and its text is not judged to
be main content, or it is a scrap outside a clear article. Other pages keep all that is unnamed.
"""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborNode as Node

from lilith.documents.html.judge import Weights, weigh
from lilith.documents.html.markdown import BLOCK
from lilith.documents.html.tables import is_layout
from lilith.documents.html.tree import attribute, remove, text_of

MIN_ARTICLE_LETTERS = 600
MIN_PROSE_LETTERS = 40


def _names(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})s?\b")


# Matched against the words of an element's tag, role, id and classes.
_CLUTTER = _names(
    "cookie|consent|gdpr|onetrust|cookiebot|ad|advert|advertisement|advertising|adsbygoogle|sponsor"
    "|sponsored|promo|outbrain|taboola|share|sharing|sharedaddy|social|newsletter|subscribe|signup"
    "|popup|modal|dialog|respond|comment form|related|relatedposts|recommended|recirc|popular"
    "|trending|skip|login|cta|contentinfo|copyright"
)
_NAVIGATION = _names("nav|navbar|navigation|menu|menubar|breadcrumb|toolbar|topbar|tagcloud")
_MARGIN = _names("header|masthead|banner|footer|colophon|aside|sidebar|complementary|widget")
_WANTED = _names("footnote|endnote|pagination|pager|infobox|byline|embed|tweet|result")
_STATE = re.compile(r"(?:tag|category|has|with|no|is|not)[-_]|.*[:\[(]|.*[-_](?:with|no|has)[-_]")


def drop_furniture(body: Node) -> None:
    remove(body, "noscript", lambda node: _is_notice(text_of(node)))
    page = _Page(body)
    for node in list(page.named_furniture()):
        page.drop(node)
    if article := page.find_article():
        for node in list(page.scraps_around(article)):
            node.decompose()


def _is_notice(text: str) -> bool:
    return len(text) < 300 and "javascript" in text.lower()


def _name(node: Node) -> str:
    words = [node.tag or "", attribute(node, "role"), *attribute(node, "class").split()]
    if node.tag != "section":  # a section's id is usually its heading
        words.append(attribute(node, "id"))
    name = " ".join(word for word in words if not _STATE.match(word))
    return re.sub(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _elements(node: Node) -> list[Node]:
    return [child for child in node.iter() if child.is_element_node]


def _is_data(node: Node) -> bool:
    return node.tag in ("pre", "code") or (node.tag == "table" and not is_layout(node))


class _Page:
    def __init__(self, body: Node) -> None:
        self.body = body
        self.weights: Weights = weigh(body)
        self.whole = self.weights[body.mem_id]
        self.landmarks: set[int] = set()  # the main region, the headline and all that holds them
        for selector in ("main, [role=main]", "h1:not(body > header *, nav *, footer *, aside *)"):
            for node in _lineage(body.css_first(selector)):
                self.landmarks.add(node.mem_id)

    def named_furniture(self) -> Iterator[Node]:
        pending = [(child, False) for child in _elements(self.body)]
        while pending:
            node, in_content = pending.pop()
            if self.is_furniture(node, in_content):
                yield node
            elif not _is_data(node) and node.tag not in ("p", "h1", "h2", "h3", "h4"):
                weight = self.weights[node.mem_id]
                in_content |= node.tag in ("article", "main", "section", "blockquote", "li", "td")
                in_content |= (
                    weight.main > 0
                    and weight.main * 10 > weight.text * 7
                    and (weight.text * 10 < self.whole.text * 8)
                )
                pending += [(child, in_content) for child in _elements(node)]

    def is_furniture(self, node: Node, in_content: bool) -> bool:
        weight, name = self.weights[node.mem_id], _name(node)
        if node.mem_id in self.landmarks or _WANTED.search(name) or node.tag in ("h1", "h2", "h3"):
            return False
        if weight.main * 4 > self.whole.main or weight.text * 10 > self.whole.text * 9:
            return False
        if not self.whole.main and weight.text - weight.linked > max(500, self.whole.text // 2):
            return False
        if weight.main * 2 > weight.text and weight.main > 200:
            return False
        if node.tag in ("button", "input", "select", "textarea", "label", "svg"):
            return weight.text < 20 or node.tag == "select"
        if _CLUTTER.search(name):
            return not node.css_first("table th, pre")
        if _NAVIGATION.search(name):
            return weight.linked * 3 >= weight.text and not node.css_first(
                "[rel=next], .pagination"
            )
        if _MARGIN.search(name):
            return not in_content and not node.css_first("table th, pre")
        return node.tag == "form" and weight.text < 300

    def drop(self, node: Node) -> None:
        weight = self.weights[node.mem_id]
        for ancestor in _lineage(node.parent):
            total = self.weights[ancestor.mem_id]
            total.text -= weight.text
            total.linked -= weight.linked
            total.main -= weight.main
        node.decompose()

    def find_article(self) -> Node | None:
        """The smallest element with nearly all the main content, if the page is mostly prose."""
        if self.whole.main < max(MIN_ARTICLE_LETTERS, self.whole.text // 3):
            return None
        node = self.body
        while node.tag not in ("article", "main") and not _is_data(node):
            best = max(_elements(node), key=lambda n: self.weights[n.mem_id].main, default=None)
            if best is None or self.weights[best.mem_id].main * 10 < self.whole.main * 9:
                break
            if best.tag in ("p", "ul", "ol", "dl", "blockquote"):
                break
            node = best
        weight = self.weights[node.mem_id]
        return node if weight.linked * 4 < weight.text else None

    def scraps_around(self, article: Node) -> Iterator[Node]:
        """Link lists outside the article."""
        for inner in _lineage(article):
            if inner.mem_id == self.body.mem_id or inner.parent is None:
                return
            pending = [node for node in _elements(inner.parent) if node.mem_id != inner.mem_id]
            while pending:
                node = pending.pop()
                weight = self.weights[node.mem_id]
                if _is_data(node) or _WANTED.search(_name(node)) or node.tag in ("h1", "p"):
                    continue
                if not BLOCK.fullmatch(node.tag or ""):
                    continue
                if weight.is_links and node.mem_id not in self.landmarks:
                    yield node
                else:
                    pending += _elements(node)


def _lineage(node: Node | None) -> Iterator[Node]:
    while node:
        yield node
        node = node.parent
