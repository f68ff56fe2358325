"""Trimming the unnamed teasers, link lists and labels around a page that is clearly an article."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from selectolax.lexbor import LexborNode as Node

from lilith.documents.html.boilerplate import (
    WANTED,
    Line,
    Scales,
    any_of,
    holds_data,
    is_block,
    is_data,
    is_leaf,
    lines_of,
    name_of,
)
from lilith.documents.html.tree import attribute, elements, lineage, text_of

# MERGED strays: Lines that are not part of an article: signposts to other pages, and what stands around it.
#
# The signs are the same in any language: where a line stands, whether it is all link, and whether it
# holds a figure. A link to a file or to another site may be a source, so its line stays.

MAX_LABEL_LETTERS = 40
MAX_INVITATION_LETTERS = 70
MIN_HEADLINE_WORDS = 4
HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")

_COMMENTS = re.compile(r"\b[ck]omm?ent(?:s?\b|a[ri]|[io]\b)", re.I)  # in most European languages
# A place in this page, a file, an author, or another site by way of a redirect or an archive.
_TELLING_ADDRESS = re.compile(
    r"^#|\.(?:pdf|csv|xlsx?|docx?|zip)\b|/auth?ors?/|[/=]https?(?::|%3A)", re.I
)
_LEAD_IN = re.compile(r"[^:\d]{4,30}:\s*(.+)")
_STRAYS_DATE = re.compile(r".{0,30}\b(?:19|20)\d\d\b.{0,30}")


class Strays:
    def __init__(self, scales: Scales, url: str, is_story: bool) -> None:
        self.scales, self.is_story = scales, is_story
        self.site = (urlsplit(url).hostname or "").removeprefix("www.")

    def find(self, body: Node, article: Node) -> Iterator[Node]:
        lines = [line for line in lines_of(body, article) if self.scales[line.node].text]
        prose = [number for number, line in enumerate(lines) if self.is_prose(line.node)]
        if not prose:
            return
        headline = max((n for n in range(prose[0] + 1) if lines[n].node.css_first("h1")), default=0)
        # Backwards, so that a label such as "See also" goes with the links under it.
        is_stray = False
        for number, line in reversed(list(enumerate(lines))):
            node = line.node
            if line.is_wanted or number == headline:
                is_stray = False
            elif number < headline:  # The line right above a headline may name its place or series.
                is_stray = self.leads_on(node) or (number < headline - 1 and self.is_label(node))
            elif number <= prose[-1]:
                leads_in = is_stray and self.is_label(node) and node.tag not in HEADINGS
                is_stray = leads_in or self.is_signpost(line)
            else:
                is_stray = (is_stray and self.is_label(node)) or self.is_afterword(line)
            if is_stray:
                yield node

    def is_prose(self, node: Node) -> bool:
        weight = self.scales[node]
        return weight.main > max(weight.text / 2, 1.5 * weight.linked)

    def is_signpost(self, line: Line) -> bool:
        """Another story's headline as a link, alone or after words such as "Read more:"."""
        node, linked = line.node, text_of(line.node.css_first("a[href]"))
        if not self.is_story or line.in_discussion or node.tag in HEADINGS:
            return False
        if len(linked.split()) < MIN_HEADLINE_WORDS or not self.stays_on_site(node):
            return False
        lead_in = _LEAD_IN.fullmatch(text_of(node))
        if lead_in and lead_in[1].rstrip(".") == linked.rstrip("."):
            return True
        return self.leads_on(node) and not self.scales.is_main_line(node)

    def is_afterword(self, line: Line) -> bool:
        """After the last prose come invitations to comment, links, and the site's own blurbs."""
        node = line.node
        is_brief = self.scales[node].text < MAX_INVITATION_LETTERS and not _has_figure(node)
        if self.is_signpost(line) or (is_brief and _COMMENTS.search(node.text())):
            return True
        if not self.is_story or line.in_discussion or self.scales.is_main_line(node):
            return False
        if node.css_first("a[href]"):
            return self.leads_on(node) and not _heads_words(node)
        return not line.in_article and node.tag in ("p", "div") and not _has_figure(node)

    def is_label(self, node: Node) -> bool:
        """A few words that are neither a sentence nor an item of a list."""
        text = text_of(node)
        if self.scales[node].text > MAX_LABEL_LETTERS or node.tag in ("li", "dd", "td"):
            return False
        if self.scales.is_main_line(node) and node.tag not in HEADINGS and text[-1] not in ":?":
            return False
        return not (_has_figure(node) or text.endswith(".") or node.css_first("a[href]"))

    def leads_on(self, node: Node) -> bool:
        """Whether it is little but links to the site's other pages. A date may be a link too."""
        weight = self.scales[node]
        is_links = weight.linked > 0.7 * weight.text and self.stays_on_site(node)
        return is_links and not _STRAYS_DATE.fullmatch(text_of(node))

    def stays_on_site(self, node: Node) -> bool:
        for link in node.css("a[href]"):
            address = attribute(link, "href")
            is_relative = not re.match(r"[a-z]+:|//", address, re.I)
            if not (is_relative or f".{self.site}/" in address or f"//{self.site}/" in address):
                return False
            if _TELLING_ADDRESS.search(address) or attribute(link, "rel") in ("next", "author"):
                return False
        return True


def _heads_words(node: Node) -> bool:
    """Whether loose text follows it, as an entry's summary follows its title in an index."""
    return bool(
        node.next and node.next.is_text_node and len(text_of(node.next)) > MAX_LABEL_LETTERS
    )


def _has_figure(node: Node) -> bool:
    """A lone zero, as in "0 comments", is none."""
    return re.search("[1-9]", node.text()) is not None


# MERGED article: Trimming the unnamed teasers, link lists and labels around a page that is clearly an article.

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
_TELLING = any_of("author|byline|title|subtitle|heading|headline|caption")
_CREDIT = re.compile(r"^\W*(?i:by) [A-Z]|\w: \w")
_DATE = any_of("time|date|dateline|published|timestamp")
_POST = re.compile("post|message|comment|answer|result|review", re.I)
_TOPIC_ADDRESS = re.compile("/(?:tags?|category|categories|topics?|label)/")
_SMALL_PRINT = re.compile(
    r"©|all rights reserved|privacy (?:policy|notice)|terms of (?:use|service)|\buses? cookies\b"
    r"|newsletter|your (?:inbox|e-?mail)|\b(?:sign up|subscribe|follow us|share this)\b"
    r"|affiliate|(?:leave|write|post|add) a (?:comment|reply)"
    r"|^(?:advertisement|anzeige|werbung|publicidade?|publicité|reklama):?$",
    re.I,
)
_ELSEWHERE = "a[href]:not([href^='#'])"
_FILES = ", ".join(f"a[href$='.{end}' i]" for end in ("pdf", "csv", "xls", "xlsx", "docx", "zip"))


def trim_article(body: Node, scales: Scales, url: str, published: str, *, claimed: bool) -> None:
    """Leaves alone an index, a forum or any other page that is not mostly one text."""
    is_story = bool(published) or (claimed and scales.whole.main > scales.whole.linked)
    trimmer = _Trimmer(body, scales, is_story)
    if is_story:
        scales.drop(trimmer.other_stories())
    if article := trimmer.find_article():
        scales.drop(trimmer.dateline(published))
        teasers = trimmer.teasers(article) if is_story else []
        # Other stories that outweigh this one are an index, which it introduces.
        is_index = sum(scales[node].text for node in teasers) >= scales[article].text
        scales.drop([] if is_index else teasers)
        scales.drop(trimmer.scraps(article))
        scales.drop(Strays(scales, url, is_story and not is_index).find(body, article))
        scales.drop(trimmer.last_headings())


class _Trimmer:
    def __init__(self, body: Node, scales: Scales, is_story: bool) -> None:
        self.body, self.scales, self.is_story = body, scales, is_story
        self.headline: set[int] = set()  # the article's h1 and the elements that hold it

    def other_stories(self) -> Iterator[Node]:
        """Summaries of the site's other stories, which can outweigh a short one."""
        pending = elements(self.body)
        while pending:
            node = pending.pop()
            weight = self.scales[node]
            if not _OTHER_STORIES.search(name_of(node)) or node.css_first("h1, main"):
                pending += elements(node)
            elif weight.linked and weight.text < self.scales.whole.text - MIN_ARTICLE_LETTERS:
                yield node

    def find_article(self) -> Node | None:
        """The smallest element with nearly all the main content, if that is prose."""
        scales, whole = self.scales, self.scales.whole
        if whole.main < max(MIN_ARTICLE_LETTERS, whole.text / (8 if self.is_story else 3)):
            return None
        node = self.body
        while best := max(elements(node), key=lambda child: scales[child].main, default=None):
            if scales[best].main < 0.85 * whole.main or is_data(best):
                break
            if best.tag in ("p", "ul", "ol", "dl", "blockquote"):
                break
            if not self.is_story and _is_one_of_several_posts(best, node):
                return None
            node = best
        declared = self.is_story or any(outer.tag == "article" for outer in lineage(node))
        may_be_index = whole.linked > whole.text / 5 and (
            whole.main < MAX_INTRODUCTION_LETTERS or whole.linked > 0.7 * whole.main
        )
        if may_be_index and not declared:
            return None
        return node if scales[node].linked < scales[node].text / 3 else None

    def dateline(self, published: str) -> Iterator[Node]:
        """The date of publication once more, on a line of its own."""
        year = re.search(r"\d{4}", published)
        if year is None:
            return
        for node in self.body.traverse():
            if node.tag == "p" and self.scales[node].main > MIN_PROSE_LETTERS:
                return
            if not node.is_element_node or self.scales[node].text > MAX_LABEL_LETTERS / 2:
                continue
            stated = f"{attribute(node, 'datetime')} {node.text()}"
            if year[0] in stated and _DATE.search(name_of(node)):
                if not any(n and n.is_text_node and text_of(n) for n in (node.prev, node.next)):
                    yield node
                return

    def teasers(self, article: Node) -> list[Node]:
        """Other stories after this one."""
        found = []
        pending = [node for inner in lineage(article) for node in _elements_after(inner)]
        while pending:
            node = pending.pop()
            if self.is_teaser(node):
                found.append(node)
            elif not (is_data(node) or WANTED.search(name := name_of(node)) or _is_comment(name)):
                pending += elements(node)
        return found

    def last_headings(self) -> Iterator[Node]:
        """Those left with nothing under them. One with a figure, "22 comments", is a fact."""
        for node in reversed(list(self.body.traverse(include_text=True))):
            if node.is_text_node and text_of(node):
                heading = next((n for n in lineage(node.parent) if n.tag in HEADINGS), None)
                if not heading or self.scales[heading].main or _has_digit(heading):
                    return
                yield node
            elif node.tag in ("img", "iframe", "video", "audio"):
                return

    def scraps(self, article: Node) -> Iterator[Node]:
        self.headline = {node.mem_id for node in lineage(_headline(self.body, article))}
        yield from self.scraps_within([article])
        inner = article
        while inner.mem_id != self.body.mem_id and (outer := inner.parent):
            siblings = elements(outer)
            ids = [node.mem_id for node in siblings]
            place = ids.index(inner.mem_id)
            # From the headline down to the article come its summary, byline and picture.
            start = 0 if self.headline else place
            start = next((i for i in range(place + 1) if ids[i] in self.headline), start)
            yield from self.scraps_within(siblings[start:place])
            yield from self.scraps_outside(siblings[:start] + siblings[place + 1 :])
            inner = outer

    def scraps_within(self, pending: list[Node]) -> Iterator[Node]:
        while pending:
            node = pending.pop()
            name = name_of(node)
            if is_data(node) or node.tag in (*HEADINGS, "figure", "li", "dl", "blockquote"):
                continue
            if node.mem_id not in self.headline and (self.is_extra(node) or self.is_label(node)):
                yield node
            elif node.tag != "p" and not WANTED.search(name) and not _is_comment(name):
                pending += elements(node)

    def scraps_outside(self, pending: list[Node]) -> Iterator[Node]:
        while pending:
            node = pending.pop()
            name, weight = name_of(node), self.scales[node]
            if is_data(node) or node.tag in ("dl", "figure") or WANTED.search(name):
                continue
            if _is_comment(name) and weight.text - weight.linked > MAX_LABEL_LETTERS:
                continue
            if self.is_extra(node) or not (self.may_hold_facts(node) or self.heads_facts(node)):
                yield node
            elif not is_leaf(node) and (weight.linked or weight.text > MIN_PROSE_LETTERS):
                pending += elements(node) if weight.linked or node.tag not in ("ul", "ol") else []

    def is_extra(self, node: Node) -> bool:
        weight, name = self.scales[node], name_of(node)
        if holds_data(node) or weight.main > self.scales.whole.main / 4:
            return False
        is_figure = weight.text < MAX_LABEL_LETTERS and not weight.linked and _has_digit(node)
        if _EXTRAS.search(name) and weight.main <= weight.text / 2 and not is_figure:
            return True
        if weight.linked > weight.text / 3 and not node.css_first(_FILES):
            addresses = (attribute(link, "href") for link in node.css("a[href]"))
            is_topics = weight.linked > 0.7 * weight.text and all(
                map(_TOPIC_ADDRESS.search, addresses)
            )
            return is_block(node) and (is_topics or bool(_LINK_LISTS.search(name)))
        if weight.main:
            return False
        if _AUTHOR.search(name) and weight.text > MAX_BYLINE_LETTERS:
            return True
        is_small = weight.text < MAX_SMALL_PRINT_LETTERS and is_block(node) and is_leaf(node)
        return is_small and bool(_SMALL_PRINT.search(text_of(node)))

    def is_teaser(self, node: Node) -> bool:
        """A headline that is a link, and a few lines about it."""
        if self.scales[node].text > MAX_TEASER_LETTERS:
            return False
        headings = node.css(", ".join(HEADINGS))
        if len(headings) != 1 or holds_data(node) or node.css_first(_FILES):
            return False
        (heading,) = headings
        link = node.css_first(f"{heading.tag} {_ELSEWHERE}, {_ELSEWHERE}:has({heading.tag})")
        return bool(link and self.scales[link].text >= self.scales[heading].text > 0)

    def is_label(self, node: Node) -> bool:
        """A few words in a story that the judge left out, with no figure or picture."""
        weight = self.scales[node]
        if not self.is_story or not 0 < weight.text < MAX_LABEL_LETTERS or not is_block(node):
            return False
        if self.scales.is_main_line(node) or _has_digit(node) or not is_leaf(node):
            return False
        if _CREDIT.search(text_of(node)):
            return False
        if any(_TELLING.search(name_of(near)) for near in [*node.css("*"), node.parent or node]):
            return False
        return not node.css_first(f"img, iframe, code, b, strong, {_FILES}") and not _labels_figure(
            node
        )

    def may_hold_facts(self, node: Node) -> bool:
        """Prose, data, files, or figures such as a price, which no mere label has."""
        weight = self.scales[node]
        if weight.main > weight.linked or holds_data(node) or node.css_first(_FILES):
            return True
        if weight.linked > 0.4 * weight.text:
            return False
        if weight.text - weight.linked >= MIN_PROSE_LETTERS or not is_block(node):
            return True
        is_statement = not self.is_story and text_of(node).endswith(".")
        return not weight.linked and bool(
            is_statement or _has_digit(node) or node.css_first("li, dd")
        )

    def heads_facts(self, node: Node) -> bool:
        after = _next_element(node) if node.tag in HEADINGS else None
        return bool(after and not self.is_extra(after) and self.may_hold_facts(after))


def _headline(body: Node, article: Node) -> Node | None:
    found = article.css_first("h1")
    for node in () if found else body.traverse():
        if node.mem_id == article.mem_id:
            break
        if node.tag == "h1":
            found = node
    return found


def _is_one_of_several_posts(node: Node, parent: Node) -> bool:
    kind = attribute(node, "class").split()[:1]
    alike = [other for other in elements(parent) if attribute(other, "class").split()[:1] == kind]
    return len(alike) > 1 and bool(kind and _POST.search(kind[0]))


def _is_comment(name: str) -> bool:
    return bool(re.search(r"\b(?:comment|answer)\b(?! (?:count|link))", name))


def _labels_figure(node: Node) -> bool:
    """As "Cooking time" does beside "20 min"."""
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
