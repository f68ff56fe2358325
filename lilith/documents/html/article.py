"""Trimming teasers, link lists and labels from a page that is clearly an article.

Unlike boilerplate, these are seldom named as such, so they are known by place and content.
"""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from selectolax.lexbor import LexborNode as Node

from lilith.documents.html.boilerplate import (
    WANTED,
    PageLine,
    PageWeights,
    any_of,
    holds_data,
    is_block,
    is_data,
    is_leaf,
    lines_of,
    name_of,
)
from lilith.documents.html.tree import attribute, elements, lineage, text_of

# For judging single lines.
MAX_LABEL_LETTERS = 40
MAX_INVITATION_LETTERS = 70
MIN_HEADLINE_WORDS = 4
HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")

_COMMENTS = re.compile(r"\b[ck]omm?ent(?:s?\b|a[ri]|[io]\b)", re.I)  # in most European languages
# A place in this page, a file, an author, or another site by way of a redirect or an archive.
_USEFUL_ADDRESS = re.compile(
    r"^#|\.(?:pdf|csv|xlsx?|docx?|zip)\b|/auth?ors?/|[/=]https?(?::|%3A)", re.I
)
_LEAD_IN = re.compile(r"[^:\d]{4,30}:\s*(.+)")
_LINE_WITH_YEAR = re.compile(r".{0,30}\b(?:19|20)\d\d\b.{0,30}")

# For judging whole blocks.
MIN_ARTICLE_LETTERS = 250
MAX_INTRODUCTION_LETTERS = 1500
MIN_PROSE_LETTERS = 100
MAX_SMALL_PRINT_LETTERS = 300
MAX_TEASER_LETTERS = 400
MAX_BYLINE_LETTERS = 200

_OTHER_STORIES = any_of("(?:next|prev|previous|more) ?(?:post|story|storie)")
_EXTRAS = any_of(
    "recommend(?:ed)?|suggested|popular|trending|teaser|related|author (?:box|bio|info|description)"
    "|about author|widget|sidebar|disclaimer|donate|subscription|paywall|share|social|cta"
    "|comments? (?:disclosure|policy|count|link)|(?:photo|image|img) ?(?:credit|author)"
)
_LINK_LISTS = any_of("aside|footer|latest|recent|prev|previous|next|tag|categorie|tool|action")
_AUTHOR = any_of("author|byline")
_INFORMATIVE_NAME = any_of("author|byline|title|subtitle|heading|headline|caption")
_CREDIT = re.compile(r"^\W*(?i:by) [A-Z]|\w: \w")
_DATE_NAME = any_of("time|date|dateline|published|timestamp")
_POST = re.compile("post|message|comment|answer|result|review", re.I)
_TOPIC_ADDRESS = re.compile("/(?:tags?|category|categories|topics?|label)/")
_SMALL_PRINT = re.compile(
    r"©|all rights reserved|privacy (?:policy|notice)|terms of (?:use|service)|\buses? cookies\b"
    r"|newsletter|your (?:inbox|e-?mail)|\b(?:sign up|subscribe|follow us|share this)\b"
    r"|affiliate|(?:leave|write|post|add) a (?:comment|reply)"
    r"|^(?:advertisement|anzeige|werbung|publicidade?|publicité|reklama):?$",
    re.I,
)
_LINK_TO_OTHER_PAGE = "a[href]:not([href^='#'])"
_LINK_TO_FILE = ", ".join(
    f"a[href$='.{end}' i]" for end in ("pdf", "csv", "xls", "xlsx", "docx", "zip")
)


class _LineFilter:
    """Finds the single lines that are not part of an article, such as links to other stories.

    The signs are the same in any language: where a line stands, whether it is all link, and whether
    it holds a figure. A link to a file or to another site may be a source, so its line stays.
    """

    def __init__(self, weights: PageWeights, url: str, is_story: bool) -> None:
        self.weights = weights
        self.is_story = is_story
        self.site = (urlsplit(url).hostname or "").removeprefix("www.")

    def find(self, body: Node, article: Node) -> Iterator[Node]:
        """Yield the lines to drop, judging each by whether it is before, in or after the prose."""
        lines = [line for line in lines_of(body, article) if self.weights[line.node].text]
        prose = [number for number, line in enumerate(lines) if self.is_prose(line.node)]
        if not prose:
            return
        headline = 0
        for number in range(prose[0] + 1):
            if lines[number].node.css_first("h1"):
                headline = number
        # Backwards, so that a label such as "See also" goes with the links under it.
        is_dropped = False
        for number, line in reversed(list(enumerate(lines))):
            node = line.node
            if line.is_wanted or number == headline:
                is_dropped = False
            elif number == headline - 1:  # a label here may name the story's place or series
                is_dropped = self.is_site_links(node)
            elif number < headline:
                is_dropped = self.is_site_links(node) or self.is_label(node)
            elif number <= prose[-1]:
                leads_in = is_dropped and self.is_label(node) and node.tag not in HEADINGS
                is_dropped = leads_in or self.is_story_link(line)
            else:
                leads_in = is_dropped and self.is_label(node)
                is_dropped = leads_in or self.is_closing_matter(line)
            if is_dropped:
                yield node

    def is_prose(self, node: Node) -> bool:
        """Return whether a line is mostly main content, with few links."""
        weight = self.weights[node]
        return weight.main > max(weight.text / 2, 1.5 * weight.linked)

    def is_story_link(self, line: PageLine) -> bool:
        """Return whether a line links to another story, alone or after words like "Read more:"."""
        node = line.node
        linked = text_of(node.css_first("a[href]"))
        if not self.is_story or line.in_discussion or node.tag in HEADINGS:
            return False
        if len(linked.split()) < MIN_HEADLINE_WORDS or not self.stays_on_site(node):
            return False
        lead_in = _LEAD_IN.fullmatch(text_of(node))
        if lead_in and lead_in[1].rstrip(".") == linked.rstrip("."):
            return True
        return self.is_site_links(node) and not self.weights.is_main_line(node)

    def is_closing_matter(self, line: PageLine) -> bool:
        """Return whether a line after the prose is a call to comment, a link or a site's blurb."""
        node = line.node
        is_brief = self.weights[node].text < MAX_INVITATION_LETTERS and not _has_figure(node)
        invites_comments = is_brief and _COMMENTS.search(node.text())
        if invites_comments or self.is_story_link(line):
            return True
        if not self.is_story or line.in_discussion or self.weights.is_main_line(node):
            return False
        if node.css_first("a[href]"):
            return self.is_site_links(node) and not _precedes_summary(node)
        return not line.in_article and node.tag in ("p", "div") and not _has_figure(node)

    def is_label(self, node: Node) -> bool:
        """Return whether a line is a few words that are neither a sentence nor a list item."""
        text = text_of(node)
        if self.weights[node].text > MAX_LABEL_LETTERS or node.tag in ("li", "dd", "td"):
            return False
        if self.weights.is_main_line(node) and node.tag not in HEADINGS and text[-1] not in ":?":
            return False
        return not (_has_figure(node) or text.endswith(".") or node.css_first("a[href]"))

    def is_site_links(self, node: Node) -> bool:
        """Return whether a line is little but links to the site's other pages, and no date."""
        weight = self.weights[node]
        is_links = weight.linked > 0.7 * weight.text and self.stays_on_site(node)
        return is_links and not _LINE_WITH_YEAR.fullmatch(text_of(node))

    def stays_on_site(self, node: Node) -> bool:
        """Return whether every link leads to an ordinary page of this site, not to a source."""
        for link in node.css("a[href]"):
            address = attribute(link, "href")
            is_relative = not re.match(r"[a-z]+:|//", address, re.I)
            if not (is_relative or f".{self.site}/" in address or f"//{self.site}/" in address):
                return False
            if _USEFUL_ADDRESS.search(address) or attribute(link, "rel") in ("next", "author"):
                return False
        return True


def trim_article(
    body: Node, weights: PageWeights, url: str, published: str, *, claimed: bool
) -> None:
    """Remove what stands around an article. An index, a forum or the like is left alone.

    `published` is the date that the page states, and `claimed` whether it calls itself an article.
    Either makes the page a story, which is trimmed harder.
    """
    claim_is_credible = claimed and weights.whole.main > weights.whole.linked
    is_story = bool(published) or claim_is_credible
    blocks = _BlockFilter(body, weights, is_story)
    if is_story:
        weights.drop(blocks.other_stories())
    article = blocks.find_article()
    if not article:
        return
    weights.drop(blocks.dateline(published))
    teasers = blocks.teasers(article) if is_story else []
    # Other stories that outweigh this one are an index, which it introduces.
    is_index = sum(weights[node].text for node in teasers) >= weights[article].text
    if not is_index:
        weights.drop(teasers)
    weights.drop(blocks.extras(article))
    lines = _LineFilter(weights, url, is_story and not is_index)
    weights.drop(lines.find(body, article))
    weights.drop(blocks.last_headings())


class _BlockFilter:
    """Finds a page's article, and the whole blocks in and around it that are not part of it."""

    def __init__(self, body: Node, weights: PageWeights, is_story: bool) -> None:
        self.body = body
        self.weights = weights
        self.is_story = is_story
        self.headline: set[int] = set()  # the article's h1 and the elements that hold it

    def other_stories(self) -> Iterator[Node]:
        """Yield blocks named as the next or previous story, which can outweigh a short one."""
        pending = elements(self.body)
        while pending:
            node = pending.pop()
            weight = self.weights[node]
            if not _OTHER_STORIES.search(name_of(node)) or node.css_first("h1, main"):
                pending += elements(node)
            elif weight.linked and weight.text < self.weights.whole.text - MIN_ARTICLE_LETTERS:
                yield node

    def find_article(self) -> Node | None:
        """Return the smallest element with nearly all the main content, if that is prose."""
        weights = self.weights
        whole = weights.whole
        min_main = whole.text / (8 if self.is_story else 3)
        if whole.main < max(MIN_ARTICLE_LETTERS, min_main):
            return None
        node = self.body
        while best := max(elements(node), key=lambda child: weights[child].main, default=None):
            if weights[best].main < 0.85 * whole.main or is_data(best):
                break
            if best.tag in ("p", "ul", "ol", "dl", "blockquote"):
                break
            if not self.is_story and _is_one_of_several_posts(best, node):
                return None
            node = best
        declared = self.is_story or any(outer.tag == "article" for outer in lineage(node))
        has_many_links = whole.linked > whole.text / 5
        has_little_prose = whole.main < MAX_INTRODUCTION_LETTERS or whole.linked > 0.7 * whole.main
        may_be_index = has_many_links and has_little_prose
        if may_be_index and not declared:
            return None
        return node if weights[node].linked < weights[node].text / 3 else None

    def dateline(self, published: str) -> Iterator[Node]:
        """Yield the element above the prose that only repeats the date of publication."""
        year = re.search(r"\d{4}", published)
        if year is None:
            return
        for node in self.body.traverse():
            if node.tag == "p" and self.weights[node].main > MIN_PROSE_LETTERS:
                return
            if not node.is_element_node or self.weights[node].text > MAX_LABEL_LETTERS / 2:
                continue
            stated = f"{attribute(node, 'datetime')} {node.text()}"
            if year[0] in stated and _DATE_NAME.search(name_of(node)):
                if not any(n and n.is_text_node and text_of(n) for n in (node.prev, node.next)):
                    yield node
                return

    def teasers(self, article: Node) -> list[Node]:
        """Return the teasers for other stories that come after the article."""
        found = []
        pending: list[Node] = []
        for ancestor in lineage(article):
            pending += _elements_after(ancestor)
        while pending:
            node = pending.pop()
            if self.is_teaser(node):
                found.append(node)
            elif not (is_data(node) or _is_kept_whole(name_of(node))):
                pending += elements(node)
        return found

    def last_headings(self) -> Iterator[Node]:
        """Yield the text of final headings with nothing under them. "22 comments" is a fact, and
        stays.
        """
        for node in reversed(list(self.body.traverse(include_text=True))):
            if node.is_text_node and text_of(node):
                heading = next((n for n in lineage(node.parent) if n.tag in HEADINGS), None)
                if not heading or self.weights[heading].main or _has_digit(heading):
                    return
                yield node
            elif node.tag in ("img", "iframe", "video", "audio"):
                return

    def extras(self, article: Node) -> Iterator[Node]:
        """Yield the blocks to drop, first inside the article and then at each level around it."""
        self.headline = {node.mem_id for node in lineage(_headline(self.body, article))}
        yield from self.extras_within([article])
        inner = article
        while inner.mem_id != self.body.mem_id and (outer := inner.parent):
            siblings = elements(outer)
            ids = [node.mem_id for node in siblings]
            place = ids.index(inner.mem_id)
            # From the headline down to the article come its summary, byline and picture.
            start = 0 if self.headline else place
            for index in range(place + 1):
                if ids[index] in self.headline:
                    start = index
                    break
            yield from self.extras_within(siblings[start:place])
            yield from self.extras_outside(siblings[:start] + siblings[place + 1 :])
            inner = outer

    def extras_within(self, pending: list[Node]) -> Iterator[Node]:
        """Yield the blocks to drop from the article itself, where the default is to keep."""
        while pending:
            node = pending.pop()
            name = name_of(node)
            if is_data(node) or node.tag in (*HEADINGS, "figure", "li", "dl", "blockquote"):
                continue
            if node.mem_id not in self.headline and (self.is_extra(node) or self.is_label(node)):
                yield node
            elif node.tag != "p" and not _is_kept_whole(name):
                pending += elements(node)

    def extras_outside(self, pending: list[Node]) -> Iterator[Node]:
        """Yield the blocks to drop from around the article, where only possible facts are kept."""
        while pending:
            node = pending.pop()
            name = name_of(node)
            weight = self.weights[node]
            if is_data(node) or node.tag in ("dl", "figure") or WANTED.search(name):
                continue
            if _is_comment(name) and weight.text - weight.linked > MAX_LABEL_LETTERS:
                continue
            if self.is_extra(node) or not (self.may_hold_facts(node) or self.heads_facts(node)):
                yield node
            elif not is_leaf(node):
                is_long_text = weight.text > MIN_PROSE_LETTERS and node.tag not in ("ul", "ol")
                if weight.linked or is_long_text:
                    pending += elements(node)

    def is_extra(self, node: Node) -> bool:
        """Return whether a block is a widget, a list of links, an author's box or small print."""
        weight = self.weights[node]
        name = name_of(node)
        if holds_data(node) or weight.main > self.weights.whole.main / 4:
            return False
        is_figure = weight.text < MAX_LABEL_LETTERS and not weight.linked and _has_digit(node)
        if _EXTRAS.search(name) and weight.main <= weight.text / 2 and not is_figure:
            return True
        if weight.linked > weight.text / 3 and not node.css_first(_LINK_TO_FILE):
            addresses = (attribute(link, "href") for link in node.css("a[href]"))
            is_mostly_links = weight.linked > 0.7 * weight.text
            is_topics = is_mostly_links and all(map(_TOPIC_ADDRESS.search, addresses))
            return is_block(node) and (is_topics or bool(_LINK_LISTS.search(name)))
        if weight.main:
            return False
        if _AUTHOR.search(name) and weight.text > MAX_BYLINE_LETTERS:
            return True
        is_small = weight.text < MAX_SMALL_PRINT_LETTERS and is_block(node) and is_leaf(node)
        return is_small and bool(_SMALL_PRINT.search(text_of(node)))

    def is_teaser(self, node: Node) -> bool:
        """Return whether a block is a headline that is a link, with a few lines about it."""
        if self.weights[node].text > MAX_TEASER_LETTERS:
            return False
        headings = node.css(", ".join(HEADINGS))
        if len(headings) != 1 or holds_data(node) or node.css_first(_LINK_TO_FILE):
            return False
        (heading,) = headings
        link = node.css_first(
            f"{heading.tag} {_LINK_TO_OTHER_PAGE}, {_LINK_TO_OTHER_PAGE}:has({heading.tag})"
        )
        return bool(link and self.weights[link].text >= self.weights[heading].text > 0)

    def is_label(self, node: Node) -> bool:
        """Return whether a block is a few words outside the main content, with no figure or
        picture.
        """
        weight = self.weights[node]
        if not self.is_story or not 0 < weight.text < MAX_LABEL_LETTERS or not is_block(node):
            return False
        if self.weights.is_main_line(node) or _has_digit(node) or not is_leaf(node):
            return False
        if _CREDIT.search(text_of(node)):
            return False
        if any(
            _INFORMATIVE_NAME.search(name_of(near))
            for near in [*node.css("*"), node.parent or node]
        ):
            return False
        if node.css_first(f"img, iframe, code, b, strong, {_LINK_TO_FILE}"):
            return False
        return not _labels_figure(node)

    def may_hold_facts(self, node: Node) -> bool:
        """Return whether a block has prose, data, links to files, or figures such as a price."""
        weight = self.weights[node]
        if weight.main > weight.linked or holds_data(node) or node.css_first(_LINK_TO_FILE):
            return True
        if weight.linked > 0.4 * weight.text:
            return False
        if weight.text - weight.linked >= MIN_PROSE_LETTERS or not is_block(node):
            return True
        if weight.linked:
            return False
        is_statement = not self.is_story and text_of(node).endswith(".")
        return bool(is_statement or _has_digit(node) or node.css_first("li, dd"))

    def heads_facts(self, node: Node) -> bool:
        """Return whether an element is the heading of a block that is kept."""
        after = _next_element(node) if node.tag in HEADINGS else None
        return bool(after and not self.is_extra(after) and self.may_hold_facts(after))


def _precedes_summary(node: Node) -> bool:
    """Return whether loose text follows, as an entry's summary follows its title in an index."""
    after = node.next
    return bool(after and after.is_text_node and len(text_of(after)) > MAX_LABEL_LETTERS)


def _has_figure(node: Node) -> bool:
    """Return whether an element holds a number other than zero, as "0 comments" does not."""
    return re.search("[1-9]", node.text()) is not None


def _headline(body: Node, article: Node) -> Node | None:
    """Return the article's own `<h1>`, or else the last one before it."""
    found = article.css_first("h1")
    if found:
        return found
    for node in body.traverse():
        if node.mem_id == article.mem_id:
            break
        if node.tag == "h1":
            found = node
    return found


def _is_one_of_several_posts(node: Node, parent: Node) -> bool:
    """Return whether an element is named as a post, and has a sibling of the same class."""
    kind = attribute(node, "class").split()[:1]
    alike = [other for other in elements(parent) if attribute(other, "class").split()[:1] == kind]
    return len(alike) > 1 and bool(kind and _POST.search(kind[0]))


def _is_kept_whole(name: str) -> bool:
    """Return whether an element with this name, such as notes or comments, is never trimmed."""
    return bool(WANTED.search(name)) or _is_comment(name)


def _is_comment(name: str) -> bool:
    return bool(re.search(r"\b(?:comment|answer)\b(?! (?:count|link))", name))


def _labels_figure(node: Node) -> bool:
    """Return whether a short figure follows the element, as "20 min" follows "Cooking time"."""
    after = _next_element(node)
    return bool(after and len(text_of(after)) < MAX_LABEL_LETTERS and _has_digit(after))


def _next_element(node: Node) -> Node | None:
    return next(_elements_after(node), None)


def _elements_after(node: Node) -> Iterator[Node]:
    after = node.next
    while after:
        if after.is_element_node:
            yield after
        after = after.next


def _has_digit(node: Node) -> bool:
    return bool(re.search(r"\d", node.text()))
