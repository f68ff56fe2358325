"""A web page as Markdown: its title, byline and content, without its furniture."""

import re

from selectolax.lexbor import LexborHTMLParser

from lilith.documents.document import Document
from lilith.documents.html import mediawiki, metadata
from lilith.documents.html.article import trim_article
from lilith.documents.html.furniture import find_furniture, remove_notices
from lilith.documents.html.judge import Scales
from lilith.documents.html.links import Links
from lilith.documents.html.markdown import html_to_markdown, render
from lilith.documents.html.tree import attribute, parse, remove_unseen
from lilith.documents.html.walls import WallError, is_cut_short, wall

__all__ = ["WallError", "read_html", "wall"]

_CUT_SHORT = "[The page asks for a login or a subscription: this may be only part of its content.]"


def read_html(html: str, url: str = "") -> Document:
    """Raises WallError when a bot check, a login or a script stands in place of the content."""
    tree = parse(html)
    title = metadata.title(tree)
    byline = "\n".join(f"{label}: {value}" for label, value in metadata.byline(tree).items())
    if article := mediawiki.find_article(tree):
        content = mediawiki.read_article(tree, article, url)
    elif redirect := _redirect(tree, url):
        content = f"[The page redirects to {redirect}]\n\n{_content(tree, html, url)}"
    elif kind := wall(html):
        raise WallError(kind)
    else:
        content = _content(tree, html, url)
    first, _, rest = content.partition("\n\n")
    if first == f"# {title}":
        content = rest
    return Document("\n\n".join(filter(None, [title and f"# {title}", byline, content])).strip())


def _content(tree: LexborHTMLParser, html: str, url: str) -> str:
    text, notice = "", ""
    if tree.body:
        published = metadata.byline(tree).get("Published", "")
        remove_unseen(tree.body)
        notice = _CUT_SHORT if is_cut_short(tree) else ""
        remove_notices(tree.body)
        scales = Scales(tree.body)
        scales.drop(find_furniture(tree.body, scales))
        trim_article(tree.body, scales, published, claimed=metadata.claims_article(tree))
        text = render(tree.body, Links(tree, url))
    # A page of nothing but furniture, or of frames, is given whole.
    return f"{notice}\n\n{text or html_to_markdown(html, url)}".lstrip("\n")


def _redirect(tree: LexborHTMLParser, url: str) -> str:
    refresh = tree.css_first("meta[http-equiv=refresh i]:not(noscript *)")
    target = refresh and re.match(
        r"\d\s*[;,]\s*url\s*=\s*['\"]?([^'\"]+)", attribute(refresh, "content"), re.I
    )
    return Links(tree, url).absolute(target[1]) if target else ""
