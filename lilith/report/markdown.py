"""Rendering a model's Markdown as safe HTML: no raw tag, no remote image and no changed number."""

import html
import re
from functools import cache
from xml.etree.ElementTree import Element

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup, escape
from mdit_py_plugins.dollarmath import dollarmath_plugin

from lilith.core.urls import linked_path

MAX_TEX_CHARS = 5000
# Any other attribute could link, load or style.
_ATTRIBUTES = {"display", "mathvariant", "stretchy", "fence", "form", "accent", "linethickness"}
_ATTRIBUTES |= {"columnalign", "displaystyle", "width"}

_WEB_ADDRESS = re.compile(r"https?://[^\s/]\S*", re.IGNORECASE)
_FILE = re.compile(r"(?:sandbox:)?([^:]+)")
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_TEX_BRACKETS = re.compile(
    r"(?P<code>```.*?(?:```|\Z)|`[^`\n]*+`)"
    r"|(?<![\w\\])\\\((?P<inline>(?:[^\\\n$]|\\[^()\n]){1,500}+)\\\)"
    r"|(?<!\S)\\\[(?![\d, -]++\\\])(?P<display>(?:[^\\$]|\\[^\[\]]){1,2000}+)\\\]",
    re.DOTALL,
)


def mathml(tex: str, display: bool) -> Markup:
    """Convert TeX to MathML, which needs no script. TeX that cannot be read is shown as code."""
    from latex2mathml.converter import convert_to_element

    as_written = Markup("<code>{}</code>").format(tex)
    if len(tex) > MAX_TEX_CHARS:
        return as_written
    try:
        return _element_html(convert_to_element(tex, display="block" if display else "inline"))
    except Exception:  # the converter's errors have no common base
        return as_written


def is_web_address(text: str) -> bool:
    return bool(_WEB_ADDRESS.fullmatch(text))


class Prose:
    """Hooks that decide how text, links and pictures are rendered.

    By default no link is live and no picture is shown. A subclass knows a run's files and audit.
    """

    def text(self, text: str, in_link: bool) -> Markup:
        """Return the HTML for a piece of ordinary text."""
        return escape(text)

    def bare(self, text: str) -> str:
        """Return the text for code, maths or a caption, where no markup may be added."""
        return text

    def after(self, text: str, is_marked: bool) -> Markup:
        """Return the links to put after a link, code, maths or a picture, which can hold none.

        `is_marked` says that the text has been through `text`, and not through `bare`.
        """
        return Markup()

    def is_live(self, url: str) -> bool:
        """Return whether a web address may be a link. A click sends that address to the site."""
        return False

    def after_link(self, target: str) -> str:
        """Return a mark to put after a link."""
        return ""

    def picture(self, path: str) -> str | None:
        """Return the address at which a local picture can be shown, or None."""
        return None

    def file(self, path: str) -> str | None:
        """Return the address at which a local file can be opened, or None."""
        return None


class _Parser(MarkdownIt):
    """A Markdown parser that accepts only web addresses and file paths as link targets."""

    def validateLink(self, url: str) -> bool:
        return is_web_address(url) or bool(_FILE.fullmatch(url))


def as_target(url: str) -> str:
    """Return an address as the parser gives it for a link's target."""
    return _parser().normalizeLink(url)


def markdown(text: str, prose: Prose | None = None) -> Markup:
    """Render Markdown as HTML, with `prose` deciding on links, pictures and marks."""
    parser = _parser()
    prose = prose or Prose()
    text = _TEX_BRACKETS.sub(_with_dollars, text)
    # A lone `1998.` or `# 4` is an answer, not an empty list or a heading.
    tokens = parser.parse(text) if "\n" in text.strip() else parser.parseInline(text)
    in_cell = False
    for token in tokens:
        if token.tag in ("th", "td"):
            in_cell = token.nesting > 0
        elif token.type == "list_item_open" and token.info:  # a browser would count on by one
            token.attrSet("value", token.info)
        elif token.type.startswith("math_block"):
            maths = mathml(prose.bare(token.content), True)
            after = prose.after(token.content, is_marked=False)
            _replace(token, Markup("<p>{}{}</p>").format(maths, after))
        elif token.type in ("fence", "code_block"):
            code = Markup("<pre><code>{}</code></pre>").format(prose.bare(token.content))
            _replace(token, code + prose.after(token.content, is_marked=False))
        elif token.children:
            keep_literal(token.children)
            _write_inline(token.children, prose, in_cell)
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def keep_literal(inline: list[Token]) -> None:
    """Change the tokens so that line breaks stay, and 2*3*4 and __init__ are not emphasis."""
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
                    mark.type = "text"
                    mark.tag = ""
                    mark.content = mark.markup
                    mark.nesting = 0


def _element_html(element: Element) -> Markup:
    """Serialise a MathML element, escaping its text, which the converter's writer does not."""
    attributes = Markup()
    for name, value in element.items():
        if name in _ATTRIBUTES:
            attributes += Markup(' {}="{}"').format(name, value)
    inner = Markup("").join([html.unescape(element.text or ""), *map(_element_html, element)])
    return Markup("<{0}{1}>{2}</{0}>").format(element.tag, attributes, inner)


def _keep_backslashes(state: StateCore) -> None:
    """Keep the backslashes of paths and patterns. Only one before `$` is an escape."""
    for token in state.tokens:
        for child in token.children or []:
            if child.type == "text_special" and child.content != "$":
                child.content = child.markup


@cache
def _parser() -> MarkdownIt:
    # A reference, `[1]: https://...`, would vanish from the text, and an entity would change.
    parser = _Parser("js-default", {"html": False}).disable(["reference", "entity"])
    parser.core.ruler.before("text_join", "keep_backslashes", _keep_backslashes)
    return parser.use(
        dollarmath_plugin,
        allow_labels=False,
        allow_space=False,
        allow_digits=False,
        allow_blank_lines=False,
        double_inline=True,
    )


def _with_dollars(found: re.Match[str]) -> str:
    """Rewrite TeX in backslashed brackets with dollar signs, and leave code alone."""
    if found["code"]:
        return found[0]
    if found["inline"]:
        return f"${found['inline'].strip()}$"
    return f"$${found['display'].strip()}$$"


def _write_inline(inline: list[Token], prose: Prose, in_cell: bool) -> None:
    """Replace inline tokens by the HTML that `prose` gives for them."""
    closing = Markup()  # of the link that is open
    after = Markup()  # what has to wait for that link's end
    target = ""
    for token in inline:
        text = token.content
        if token.type == "link_open":
            target = str(token.attrs["href"])
            opening, closing = _link(target, prose)
            _replace(token, opening)
        elif token.type == "link_close":
            _replace(token, closing + prose.after_link(target))
            closing = Markup()
        elif token.type == "image":
            _replace(token, _image(token, prose))
            after += prose.after(text, is_marked=False)
        elif token.type.startswith("math_inline"):
            _replace(token, mathml(prose.bare(text), token.type.endswith("double")))
            after += prose.after(text, is_marked=False)
        elif token.type == "code_inline":
            _replace(token, Markup("<code>{}</code>").format(prose.bare(text)))
            after += prose.after(text, is_marked=False)
        elif token.type == "text":
            lines = _LINE_BREAK.split(text) if in_cell else [text]
            _replace(token, Markup("<br>").join(prose.text(one, bool(closing)) for one in lines))
            if closing:
                after += prose.after(text, is_marked=True)
        if after and not closing:
            token.content += str(after)
            after = Markup()


def _link(target: str, prose: Prose) -> tuple[Markup, Markup]:
    """Return the two ends of a link. One that cannot be followed names its target."""
    if is_web_address(target):
        address = target if prose.is_live(target) else None
    else:
        address = prose.file(linked_path(target))
    if not address:
        return Markup(), Markup(" (<code>{}</code>)").format(linked_path(target))
    opening = Markup('<a href="{}" target="_blank" rel="noreferrer">').format(address)
    return opening, Markup("</a>")


def _image(token: Token, prose: Prose) -> Markup:
    """Render a local picture as an image. A remote or missing one becomes a link or its name."""
    target = str(token.attrs["src"])
    caption = prose.bare(token.content)
    address = None if is_web_address(target) else prose.picture(linked_path(target))
    if address:
        return Markup('<img src="{}" alt="{}">').format(address, caption or linked_path(target))
    opening, closing = _link(target, prose)
    return opening + (caption or "Picture") + closing


def _replace(token: Token, html: Markup) -> None:
    """Turn a token into ready-made HTML."""
    token.type = "html_inline"
    token.content = str(html)
