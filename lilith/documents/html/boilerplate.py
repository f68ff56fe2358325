"""Weighing each element: how much text it has, how much is links, how much is main content."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from selectolax.lexbor import LexborNode as Node

from lilith.documents.html.markdown import BLOCK
from lilith.documents.html.tables import is_layout
from lilith.documents.html.tree import attribute, elements, lineage, remove, text_of

# MERGED judge: Weighing each element: how much text it has, how much is links, how much is main content.

MAX_JUDGED_ELEMENTS = 10_000  # trafilatura's time grows faster than the page
MIN_JUDGED_CHARS = 500
_RUN = 24  # letters in a row that identify a passage
_SYLLABLE = re.compile("[\u3040-\u9fff\uac00-\ud7af]")  # Chinese, Japanese and Korean


@dataclass
class Weight:
    """Counts of letters and digits. A character that is a whole syllable counts as three."""

    text: int = 0
    linked: int = 0
    main: int = 0

    def add(self, other: "Weight", sign: int = 1) -> None:
        self.text += sign * other.text
        self.linked += sign * other.linked
        self.main += sign * other.main


class Scales:
    """The weight of every node in a page's body, where trafilatura says what is main content."""

    def __init__(self, body: Node) -> None:
        lines = [_letters(line) for line in _main_text(body).splitlines()]
        self._main_lines, main = set(lines), "".join(lines)
        runs = {main[start : start + _RUN] for start in range(len(main))}
        self._weights: defaultdict[int, Weight] = defaultdict(Weight)
        for node in reversed(list(body.traverse(include_text=True))):
            weight = self[node]
            if node.is_text_node:
                text = _letters(node.text_content or "")
                starts = range(0, len(text) - _RUN + 1, _RUN)
                found = sum(text[start : start + _RUN] in runs for start in starts)
                weight.text = len(text) + 2 * len(_SYLLABLE.findall(text))
                weight.main = weight.text * found // max(1, len(starts))
            elif node.tag == "a" and "href" in node.attrs:
                weight.linked = weight.text
            if node.parent:
                self[node.parent].add(weight)
        self.whole = self[body]
        for inner in body.css("a[href] *"):
            self[inner].linked = self[inner].text

    def __getitem__(self, node: Node) -> Weight:
        return self._weights[node.mem_id]

    def is_main_line(self, node: Node) -> bool:
        """For a block too short to be weighed as a passage."""
        return self[node].main > 0 or _letters(node.text()) in self._main_lines

    def drop(self, nodes: Iterable[Node]) -> None:
        """Take separate subtrees out of the page, and out of their ancestors' weights."""
        for node in list(nodes):
            for ancestor in lineage(node.parent):
                self[ancestor].add(self[node], -1)
            node.decompose()


def is_data(node: Node) -> bool:
    return node.tag in ("pre", "code") or (node.tag == "table" and not is_layout(node))


def holds_data(node: Node) -> bool:
    return node.css_first("th, pre") is not None


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text)


def _main_text(body: Node) -> str:
    if len(body.css("*")) > MAX_JUDGED_ELEMENTS or len(body.text(strip=True)) < MIN_JUDGED_CHARS:
        return ""
    with warnings.catch_warnings(action="ignore"):  # urllib3 warns of SOCKS when it is imported
        import trafilatura

    return trafilatura.extract(f"<html>{body.html}</html>") or ""


# MERGED furniture: Dropping what a page itself names as navigation, an advert, a banner or a margin.
#
# A name is only evidence: an element that holds the main content stays, whatever it is called.

MAX_NOTICE_LETTERS = 300
MAX_LABEL_LETTERS = 20


def any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})s?\b")


_BANNER = any_of(
    "consent|gdpr|onetrust|cookiebot|modal|popup|cookie ?(?:banner|notice|bar|law|setting)"
)
_CLUTTER = any_of(
    "cookie|ad|adv|advert|advertisement|advertising|adsbygoogle|promo|sponsored|outbrain|taboola"
    "|sharedaddy|newsletter|subscribe|signup|popup|modal|dialog|respond|comment form|reply link"
    "|relatedposts|related (?:post|article|storie|content)|recirc|contentinfo|copyright"
    "|(?:editorial|affiliate|advertiser) disclosure|read(?:ing)? time|site description|werbung"
    "|nocomment|comment (?:rule|guideline|respond)|toc title"
)
# These also name facts ("share-price"), so the element must look like a row of links too.
_CONTROLS = any_of("share|sharing|social|related|skip|login|cta")
_SKIP = re.compile("(?:skip|jump|back) to ", re.I)
_NAVIGATION = any_of("nav|navbar|navigation|menu|menubar|breadcrumb|crumb|toolbar|topbar|tagcloud")
_MARGIN = any_of("header|masthead|banner|footer|colophon|aside|sidebar|complementary")
WANTED = any_of("footnote|endnote|reference|pagination|pager|infobox|byline|embed|tweet|result")
# Classes such as "tag-cookies", "has-sidebar" and "md:menu" describe an element without naming it.
_STATE = re.compile(r"(?:tag|category|has|with|no|is|not)[-_]|.*[:\[(]|.*[-_](?:with|no|has)[-_]")
_HOLDS_CONTENT = ("article", "main", "section", "blockquote", "figure", "li", "td")
_TEXT = ("p", "h1", "h2", "h3", "h4", "dl")


def name_of(node: Node) -> str:
    """The words of an element's tag, role, classes and id."""
    words = [node.tag or "", attribute(node, "role"), *attribute(node, "class").split()]
    if node.tag != "section":  # a section's id is usually its heading
        words.append(attribute(node, "id"))
    name = " ".join(word for word in words if not _STATE.match(word))
    return re.sub(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def remove_notices(body: Node) -> None:
    """Before the page is weighed: a cookie banner can be long enough to pass for the article."""
    landmarks = _landmarks(body)

    def is_script_notice(node: Node) -> bool:
        text = text_of(node).lower()
        return len(text) < MAX_NOTICE_LETTERS and (not text or "javascript" in text)

    def is_banner(node: Node) -> bool:
        if not _BANNER.search(name_of(node)) or node.mem_id in landmarks:
            return False
        in_text = any(outer.tag in ("main", "article") for outer in lineage(node))
        return not in_text and "cookie" in node.text().lower() and not node.css_first("article")

    remove(body, "noscript", is_script_notice)
    remove(body, "div, aside, dialog, section", is_banner)


def find_furniture(body: Node, scales: Scales) -> Iterator[Node]:
    landmarks = _landmarks(body)
    pending = [(child, False) for child in elements(body)]
    while pending:
        node, in_content = pending.pop()
        protected = node.mem_id in landmarks or _holds_content(node, scales)
        if not protected and _is_furniture(node, scales, in_content):
            yield node
        elif node.tag not in _TEXT and not is_data(node):
            in_content = in_content or _is_content_region(node, scales)
            pending += [(child, in_content) for child in elements(node)]


def _landmarks(body: Node) -> set[int]:
    """The main region, the headline, and the elements that hold them."""
    selectors = ("main, [role=main]", "h1:not(body > header *, nav *, footer *, aside *)")
    return {node.mem_id for selector in selectors for node in lineage(body.css_first(selector))}


def _is_content_region(node: Node, scales: Scales) -> bool:
    """Here a header or an aside belongs to the text, not to the site."""
    weight = scales[node]
    if node.tag in _HOLDS_CONTENT or attribute(node, "role") == "main":
        return True
    return weight.main > 0.7 * weight.text and weight.text < 0.8 * scales.whole.text


def _holds_content(node: Node, scales: Scales) -> bool:
    weight, whole = scales[node], scales.whole
    if weight.main > max(whole.main / 4, MAX_NOTICE_LETTERS) or weight.text > 0.9 * whole.text:
        return True
    if not whole.main:
        return weight.text - weight.linked > max(MAX_NOTICE_LETTERS, whole.text / 2)
    return weight.main > max(weight.text / 2, MAX_NOTICE_LETTERS)


def _is_furniture(node: Node, scales: Scales, in_content: bool) -> bool:
    weight, name = scales[node], name_of(node)
    if WANTED.search(name) or node.tag in ("h1", "h2", "h3") or is_data(node):
        return False
    if node.tag in ("button", "input", "textarea", "svg"):
        return weight.text < MAX_LABEL_LETTERS
    if node.tag == "a" and "#" in attribute(node, "href") and _SKIP.match(text_of(node)):
        return True
    if _CLUTTER.search(name):
        return not holds_data(node)
    if _CONTROLS.search(name):
        is_label = weight.text < MAX_LABEL_LETTERS and not re.search(r"\d", node.text())
        return is_label or weight.linked >= weight.text / 3
    if _NAVIGATION.search(name):
        pages = node.css_first("[rel=next], .pagination")
        return weight.linked >= weight.text / 3 and not pages
    if _MARGIN.search(name):
        return not in_content and not holds_data(node)
    return node.tag == "form" and weight.text < MAX_NOTICE_LETTERS and not holds_data(node)


# MERGED lines: A page as a sequence of lines: its innermost blocks, and what the elements around them say.

_WANTED = any_of("footnote|endnote|reference|infobox|byline|author|tweet|result|pagination|pager")
_DISCUSSION = re.compile(r"[ck]omm?ent|\b(?:answer|forum|repl|review|thread|discuss)")


@dataclass
class Line:
    node: Node
    in_article: bool
    in_discussion: bool = False
    is_wanted: bool = False  # as data, a note or a byline is


def lines_of(body: Node, article: Node) -> Iterator[Line]:
    """A link around blocks is one line. Words that lie loose between blocks are in none."""
    pending = [Line(body, body.mem_id == article.mem_id)]
    while pending:
        line = pending.pop()
        if is_data(line.node) or line.node.tag == "a" or is_leaf(line.node):
            yield line
        else:
            inner = filter(_stands_alone, reversed(elements(line.node)))
            pending += [_inside(line, child, article) for child in inner]


def _inside(outer: Line, node: Node, article: Node) -> Line:
    name = name_of(node)
    return Line(
        node,
        in_article=outer.in_article or node.mem_id == article.mem_id,
        in_discussion=outer.in_discussion or bool(_DISCUSSION.search(name)),
        is_wanted=outer.is_wanted or is_data(node) or bool(_WANTED.search(name)),
    )


def _stands_alone(node: Node) -> bool:
    beside = (near.text() for near in (node.prev, node.next) if near and near.is_text_node)
    return is_block(node) or not re.search(r"\w", "".join(beside))


def is_block(node: Node) -> bool:
    return bool(BLOCK.fullmatch(node.tag or ""))


def is_leaf(node: Node) -> bool:
    return not any(is_block(inner) for inner in node.traverse() if inner.mem_id != node.mem_id)
