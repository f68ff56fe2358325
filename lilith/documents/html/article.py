"""Trimming the unnamed teasers, link lists and labels around a page that is clearly an article."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborNode as Node

from lilith.documents.html.furniture import WANTED, any_of, name_of
from lilith.documents.html.judge import Scales, holds_data, is_data
from lilith.documents.html.markdown import BLOCK
from lilith.documents.html.tree import elements, lineage, text_of

MIN_ARTICLE_LETTERS = 400
MIN_PROSE_LETTERS = 100
MAX_SMALL_PRINT_LETTERS = 300

_EXTRAS = any_of(
    "recommended|recommendation|suggested|popular|trending|latest|recent|teaser|more stories|prev"
    "|previous|next|tag|author (?:box|bio|info|description)|about author|bio|widget|sidebar"
    "|disclaimer|disclosure|donate|subscription|paywall|tool|action|print|search|rating"
)
_COMMENTS = any_of("comment|commentlist|answer|post message")
_SMALL_PRINT = re.compile(
    r"©|all rights reserved|privacy (?:policy|notice)|terms of (?:use|service)|\bcookies\b"
    r"|newsletter|your (?:inbox|e-?mail)|\b(?:sign up|subscribe|follow us|share this|powered by)\b"
    r"|affiliate|(?:leave|write|post|add) a (?:comment|reply)|^advertisement$",
    re.I,
)
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_FILES = ", ".join(f"a[href$='.{end}' i]" for end in ("pdf", "csv", "xls", "xlsx", "docx", "zip"))


def find_scraps(body: Node, scales: Scales) -> Iterator[Node]:
    """Nothing for an index, a forum or any other page that is not mostly one text."""
    article = _find_article(body, scales)
    if article is None:
        return
    inner = article
    headline = _headline(body, article)
    for outer in lineage(article.parent):
        if inner.mem_id == body.mem_id:
            break
        siblings = elements(outer)
        place = next(i for i, node in enumerate(siblings) if node.mem_id == inner.mem_id)
        # From the headline down to the article come its summary, byline and picture.
        start = next((i for i, n in enumerate(siblings[:place]) if n.mem_id in headline), None)
        if start is None:
            start = place if inner.mem_id in headline or not headline else 0
        for node in siblings[start : place + 1]:
            if node.mem_id != inner.mem_id or inner is article:
                yield from _scraps_within(node, scales, headline)
        yield from _scraps_outside(siblings[:start] + siblings[place + 1 :], scales)
        inner = outer


def _find_article(body: Node, scales: Scales) -> Node | None:
    """The smallest element with nearly all the main content, if that is prose."""
    whole = scales.whole
    if whole.main < max(MIN_ARTICLE_LETTERS, whole.text / 4):
        return None
    node = body
    while best := max(elements(node), key=lambda child: scales[child].main, default=None):
        if scales[best].main < 0.85 * whole.main or is_data(best):
            break
        if best.tag in ("p", "ul", "ol", "dl", "blockquote"):
            break
        node = best
    return node if scales[node].linked < scales[node].text / 3 else None


def _headline(body: Node, article: Node) -> set[int]:
    """The last top heading before the article's text, and the elements that hold it."""
    found = article.css_first("h1")
    if found is None:
        for node in body.traverse():
            if node.mem_id == article.mem_id:
                break
            if node.tag == "h1":
                found = node
    return {node.mem_id for node in lineage(found)}


def _is_extra(node: Node, scales: Scales) -> bool:
    weight = scales[node]
    if weight.main > max(weight.text / 2, MAX_SMALL_PRINT_LETTERS) or holds_data(node):
        return False
    if weight.main < scales.whole.main / 4 and _EXTRAS.search(name_of(node)):
        return True
    is_small = not weight.main and weight.text < MAX_SMALL_PRINT_LETTERS
    return is_small and _is_leaf(node) and bool(_SMALL_PRINT.search(text_of(node)))


def _is_leaf(node: Node) -> bool:
    return not any(BLOCK.fullmatch(inner.tag or "") for inner in node.css("*")[1:])


def _scraps_within(root: Node, scales: Scales, headline: set[int]) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        if is_data(node) or node.tag in (*_HEADINGS, "figure", "li", "dl", "blockquote"):
            continue
        if node.mem_id not in headline and _is_extra(node, scales):
            yield node
        elif node.tag != "p" and not WANTED.search(name_of(node)):
            pending += elements(node)


def _scraps_outside(roots: list[Node], scales: Scales) -> Iterator[Node]:
    pending = roots[:]
    while pending:
        node = pending.pop()
        name, weight = name_of(node), scales[node]
        if is_data(node) or node.tag in ("dl", "figure") or WANTED.search(name):
            continue
        if _COMMENTS.search(name) and weight.text - weight.linked > MIN_PROSE_LETTERS:
            yield from _scraps_within(node, scales, set())
        elif _is_extra(node, scales) or not _may_hold_facts(node, scales):
            if not _heads_facts(node, scales):
                yield node
        elif not _is_leaf(node) and (weight.linked or node.tag not in ("ul", "ol")):
            pending += elements(node) if weight.linked or weight.text > MIN_PROSE_LETTERS else []


def _may_hold_facts(node: Node, scales: Scales) -> bool:
    """Prose, data, files, or figures such as a price, which no mere label has."""
    weight = scales[node]
    if weight.main > weight.linked or holds_data(node) or node.css_first(_FILES):
        return True
    if weight.linked > 0.4 * weight.text:
        return False
    if weight.text - weight.linked >= MIN_PROSE_LETTERS or not BLOCK.fullmatch(node.tag or ""):
        return True
    return not weight.linked and bool(node.css_first("li, dd") or re.search(r"\d", node.text()))


def _heads_facts(node: Node, scales: Scales) -> bool:
    if node.tag not in _HEADINGS:
        return False
    after = node.next
    while after and not after.is_element_node:
        after = after.next
    return bool(after and not _is_extra(after, scales) and _may_hold_facts(after, scales))
