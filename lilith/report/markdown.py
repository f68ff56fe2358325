"""A model's Markdown as HTML, with no raw tag, no image and no changed number."""

import re

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

_WEB_ADDRESS = re.compile(r"https?://[^\s/]\S*", re.IGNORECASE)


def is_web_address(text: str) -> bool:
    return bool(_WEB_ADDRESS.fullmatch(text))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return is_web_address(url)


# A reference, `[1]: https://...`, would vanish from the text.
_PARSER = _Parser("js-default", {"html": False}).disable(["image", "reference"])


def markdown(text: str) -> Markup:
    # A lone `1998.` or `# 4` is an answer, not an empty list or a heading.
    tokens = _PARSER.parse(text) if "\n" in text.strip() else _PARSER.parseInline(text)
    for token in tokens:
        if token.type == "list_item_open" and token.info:  # a browser would count on by one
            token.attrSet("value", token.info)
        keep_literal(token.children or [])
        for link in (child for child in token.children or [] if child.type == "link_open"):
            link.attrSet("target", "_blank")
    return Markup(_PARSER.renderer.render(tokens, _PARSER.options, {}))


def keep_literal(inline: list[Token]) -> None:
    """Line breaks stay, and so do the marks in 2*3*4 and __init__, which are not emphasis."""
    opened = []
    for place, token in enumerate(inline):
        if token.type == "softbreak":
            token.type = "hardbreak"
        elif token.nesting > 0:
            opened.append(place)
        elif token.nesting < 0:
            start = opened.pop()
            before = inline[start - 1].content[-1:] if start else ""
            joined = token.tag != "a" and re.fullmatch(r"[A-Za-z0-9)]", before)
            if token.markup == "__" or joined:
                for mark in (inline[start], token):
                    mark.type, mark.tag, mark.content, mark.nesting = "text", "", mark.markup, 0
