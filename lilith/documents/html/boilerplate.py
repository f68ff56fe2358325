"""Telling a page's main content from its boilerplate: navigation, adverts, banners and margins.

Each element is weighed by its text, and named by its tag, role, classes and id. A name is only
evidence: an element that holds the main content stays, whatever it is called.
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from selectolax.lexbor import LexborNode as Node

from lilith.documents.html.markdown import BLOCK
from lilith.documents.html.tables import is_layout
from lilith.documents.html.tree import attribute, elements, lineage, remove, text_of

MAX_EXTRACTED_ELEMENTS = 10_000  # trafilatura's time grows faster than the page
MIN_EXTRACTED_CHARS = 500
_PASSAGE_LETTERS = 24  # letters in a row that identify a passage
_SYLLABLE = re.compile("[\u3040-\u9fff\uac00-\ud7af]")  # Chinese, Japanese and Korean

MAX_NOTICE_LETTERS = 300
MAX_LABEL_LETTERS = 20
_SKIP = re.compile("(?:skip|jump|back) to ", re.I)
# Classes such as "tag-cookies", "has-sidebar" and "md:menu" describe an element without naming it.
_STATE = re.compile(r"(?:tag|category|has|with|no|is|not)[-_]|.*[:\[(]|.*[-_](?:with|no|has)[-_]")
_CONTENT_TAGS = ("article", "main", "section", "blockquote", "figure", "li", "td")
_TEXT_TAGS = ("p", "h1", "h2", "h3", "h4", "dl")
_DISCUSSION = re.compile(r"[ck]omm?ent|\b(?:answer|forum|repl|review|thread|discuss)")


@dataclass
class Weight:
    """How much text an element has, how much of it is links, and how much is main content.

    The counts are of letters and digits. A character that is a whole syllable counts as three.
    """

    text: int = 0
    linked: int = 0
    main: int = 0

    def add(self, other: "Weight", sign: int = 1) -> None:
        self.text += sign * other.text
        self.linked += sign * other.linked
        self.main += sign * other.main


class PageWeights:
    """The weight of every node in a page's body, where trafilatura says what is main content."""

    def __init__(self, body: Node) -> None:
        lines = [_letters(line) for line in _main_text(body).splitlines()]
        self._main_lines = set(lines)
        main = "".join(lines)
        runs = {main[start : start + _PASSAGE_LETTERS] for start in range(len(main))}
        self._weights: defaultdict[int, Weight] = defaultdict(Weight)
        for node in reversed(list(body.traverse(include_text=True))):
            weight = self[node]
            if node.is_text_node:
                text = _letters(node.text_content or "")
                starts = range(0, len(text) - _PASSAGE_LETTERS + 1, _PASSAGE_LETTERS)
                found = sum(text[start : start + _PASSAGE_LETTERS] in runs for start in starts)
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
        """Return whether a block is main content, even if it is too short to match as a passage."""
        return self[node].main > 0 or _letters(node.text()) in self._main_lines

    def drop(self, nodes: Iterable[Node]) -> None:
        """Take separate subtrees out of the page, and out of their ancestors' weights."""
        for node in list(nodes):
            for ancestor in lineage(node.parent):
                self[ancestor].add(self[node], -1)
            node.decompose()


def is_data(node: Node) -> bool:
    """Return whether an element is code or a table of data."""
    return node.tag in ("pre", "code") or (node.tag == "table" and not is_layout(node))


def holds_data(node: Node) -> bool:
    """Return whether an element contains a table with headers or a listing."""
    return node.css_first("th, pre") is not None


def any_of(words: str) -> re.Pattern[str]:
    """Compile a pattern for any of the `|`-separated words, whole, in singular or plural."""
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
_NAVIGATION = any_of("nav|navbar|navigation|menu|menubar|breadcrumb|crumb|toolbar|topbar|tagcloud")
_MARGIN = any_of("header|masthead|banner|footer|colophon|aside|sidebar|complementary")
WANTED = any_of("footnote|endnote|reference|pagination|pager|infobox|byline|embed|tweet|result")


def name_of(node: Node) -> str:
    """Return the words of an element's tag, role, classes and id, in lower case."""
    words = [node.tag or "", attribute(node, "role"), *attribute(node, "class").split()]
    if node.tag != "section":  # a section's id is usually its heading
        words.append(attribute(node, "id"))
    name = " ".join(word for word in words if not _STATE.match(word))
    return re.sub(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def remove_notices(body: Node) -> None:
    """Remove cookie banners and requests to turn on JavaScript.

    Call this before weighing the page: a banner can be long enough to pass for the article.
    """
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


def find_boilerplate(body: Node, weights: PageWeights) -> Iterator[Node]:
    """Yield the outermost elements that are boilerplate and hold no main content."""
    landmarks = _landmarks(body)
    pending = [(child, False) for child in elements(body)]
    while pending:
        node, in_content = pending.pop()
        protected = node.mem_id in landmarks or _holds_content(node, weights)
        if not protected and _is_boilerplate(node, weights, in_content):
            yield node
        elif node.tag not in _TEXT_TAGS and not is_data(node):
            in_content = in_content or _is_content_region(node, weights)
            for child in elements(node):
                pending.append((child, in_content))


_KEPT_LINE = any_of(
    "footnote|endnote|reference|infobox|byline|author|tweet|result|pagination|pager"
)


@dataclass
class PageLine:
    """An innermost block of a page, with what the elements around it say of it."""

    node: Node
    in_article: bool
    in_discussion: bool = False
    is_wanted: bool = False  # as data, a note or a byline is


def lines_of(body: Node, article: Node) -> Iterator[PageLine]:
    """Yield a page's innermost blocks in order.

    A link around blocks is one line. Words that lie loose between blocks are in none.
    """
    pending = [PageLine(body, body.mem_id == article.mem_id)]
    while pending:
        line = pending.pop()
        if is_data(line.node) or line.node.tag == "a" or is_leaf(line.node):
            yield line
        else:
            for child in reversed(elements(line.node)):
                if _stands_alone(child):
                    pending.append(_inside(line, child, article))


def is_block(node: Node) -> bool:
    """Return whether a browser shows the element on lines of its own."""
    return bool(BLOCK.fullmatch(node.tag or ""))


def is_leaf(node: Node) -> bool:
    """Return whether an element has no block inside it."""
    return not any(is_block(inner) for inner in node.traverse() if inner.mem_id != node.mem_id)


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text)


def _main_text(body: Node) -> str:
    """Return the main content as trafilatura finds it, or "" for a very large or small page."""
    if (
        len(body.css("*")) > MAX_EXTRACTED_ELEMENTS
        or len(body.text(strip=True)) < MIN_EXTRACTED_CHARS
    ):
        return ""
    with warnings.catch_warnings(action="ignore"):  # urllib3 warns of SOCKS when it is imported
        import trafilatura

    return trafilatura.extract(f"<html>{body.html}</html>") or ""


def _landmarks(body: Node) -> set[int]:
    """Return the ids of the main region, the headline, and the elements that hold them."""
    selectors = ("main, [role=main]", "h1:not(body > header *, nav *, footer *, aside *)")
    ids = set()
    for selector in selectors:
        for node in lineage(body.css_first(selector)):
            ids.add(node.mem_id)
    return ids


def _is_content_region(node: Node, weights: PageWeights) -> bool:
    """Return whether a header or aside in this element belongs to the text, not the site."""
    weight = weights[node]
    if node.tag in _CONTENT_TAGS or attribute(node, "role") == "main":
        return True
    return weight.main > 0.7 * weight.text and weight.text < 0.8 * weights.whole.text


def _holds_content(node: Node, weights: PageWeights) -> bool:
    """Return whether an element has too much of the page's content to be dropped."""
    weight = weights[node]
    whole = weights.whole
    if weight.main > max(whole.main / 4, MAX_NOTICE_LETTERS) or weight.text > 0.9 * whole.text:
        return True
    if not whole.main:
        return weight.text - weight.linked > max(MAX_NOTICE_LETTERS, whole.text / 2)
    return weight.main > max(weight.text / 2, MAX_NOTICE_LETTERS)


def _is_boilerplate(node: Node, weights: PageWeights, in_content: bool) -> bool:
    """Return whether an element's name, and its share of links, mark it as boilerplate."""
    weight = weights[node]
    name = name_of(node)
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


def _inside(outer: PageLine, node: Node, article: Node) -> PageLine:
    """Return the line for a child element, which inherits the flags of `outer`."""
    name = name_of(node)
    return PageLine(
        node,
        in_article=outer.in_article or node.mem_id == article.mem_id,
        in_discussion=outer.in_discussion or bool(_DISCUSSION.search(name)),
        is_wanted=outer.is_wanted or is_data(node) or bool(_KEPT_LINE.search(name)),
    )


def _stands_alone(node: Node) -> bool:
    """Return whether an element is a block, or has no loose words beside it."""
    beside = (near.text() for near in (node.prev, node.next) if near and near.is_text_node)
    return is_block(node) or not re.search(r"\w", "".join(beside))
