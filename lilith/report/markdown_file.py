"""Writing a briefing as Markdown that any viewer can open safely.

The answer's own Markdown is kept wherever it needs no mark and holds nothing that could load or
link. All else is written from the briefing's HTML, which has settled what may be a link.
"""

import re
from collections.abc import Callable, Iterator
from urllib.parse import quote

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

from lilith.core.messages import Image
from lilith.documents.html.markdown import html_to_markdown
from lilith.report import html_tree
from lilith.report.html_tree import Element, Inline, blocks, collapsed, contents, text_of
from lilith.report.markdown import is_web_address, mathml

_SIGNS = {"strong": "**", "b": "**", "mark": "**", "em": "*", "i": "*", "s": "~~", "del": "~~"}
_ARROWS = ("↑", "↓")
_RULES = {"": "---", "left": ":---", "center": ":---:", "right": "---:"}
# A viewer makes a link of any bare address, unless that is set as code.
_ADDRESS = re.compile(r"((?:(?:https?|ftp)://|www\.)\S*[^\s.,;:!?”])", re.IGNORECASE)
# What a viewer could take for a tag, an entity, a link, a picture or an address.
_ACTIVE = re.compile(r"<|&#?\w+;|\][(:]|://|www\.", re.IGNORECASE)
_SPECIAL = re.compile(r"[\\`*<~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\$(?![\d\s])")
_MARKER_OR_BRACKET = re.compile(r"(\[\d{1,3}\])|[\[\]]")
_BLOCK_START = re.compile(r"^(\d{1,9}(?=[.)](?:\s|$))|(?=[#>=|+:-](?!\d)))", re.MULTILINE)
_TEX = re.compile(
    r"\$\$([^$]+)\$\$|\$([^$\n]+)\$(?!\d)|\\\((.{1,500}?)\\\)|\\\[(.{1,2000}?)\\\]", re.S
)
# These stand for what is settled only when a whole paragraph is known. `html_tree` removes them.
_MARKER_END = "\x01"
_LINK_START = "\x02"


def to_markdown(html: str, answer: str, save: Callable[[Image], str] | None = None) -> str:
    """Return a briefing's HTML as Markdown.

    `save` stores an embedded picture, and returns its address. Without it, the picture stays in.
    """
    root = html_tree.parse(html)
    # Markdown has no anchors, so a link within the briefing is only its words, if it has any.
    for link in root.xpath("//a[starts-with(@href, '#')]"):
        if text_of(link) in _ARROWS:
            link.drop_tree()
    return _Writer(answer, save).children(root) + "\n"


class _Writer:
    """Walks the HTML, and returns Markdown for each of its parts."""

    def __init__(self, answer: str, save: Callable[[Image], str] | None) -> None:
        self._save = save
        self._own_blocks = dict(_harmless_blocks(answer))
        self._formulas = dict(_formulas(answer))

    def children(self, element: Element, gap: str = "\n\n") -> str:
        """Return the content of a block element."""
        written = []
        for block in blocks(element):
            if isinstance(block, list):
                written.append(_BLOCK_START.sub(r"\1\\", self._line(block)).replace("\n", "  \n"))
            elif "prose" in element.classes:
                written.append(self._own_blocks.get(_outline(block)) or self._block(block))
            else:
                written.append(self._block(block))
        return gap.join(filter(None, written))

    def _block(self, element: Element) -> str:
        match element.tag:
            case "table":
                return self._table(element)
            case "ul" | "ol":
                return self._list(element)
            case "pre":
                return _fenced(element)
            case "blockquote":
                lines = self.children(element).split("\n")
                return "\n".join(f"> {line}" if line else ">" for line in lines)
            case "hr":
                return "***"
            case tag if tag in html_tree.HEADINGS:
                title = self._line(contents(element)).replace("\n", " ")
                return "#" * int(tag[1]) + " " + re.sub(r"#$", r"\\#", title)
        return self.children(element)

    def _list(self, listing: Element) -> str:
        is_tight = not listing.xpath(
            "li/*[self::p or self::div or self::table or self::ol[@start]]"
        )
        gap = "\n" if is_tight else "\n\n"
        items = []
        for number, item in html_tree.numbered_items(listing):
            sign = f"{number}. " if listing.tag == "ol" else "- "
            first, *rest = self.children(item, gap).split("\n")
            indented = (" " * len(sign) + line if line else "" for line in rest)
            items.append("\n".join([sign + first, *indented]))
        return gap.join(items)

    def _table(self, table: Element) -> str:
        rows = html_tree.rows_of(table)
        captions = [self.children(caption) for caption in table.iterchildren("caption")]
        if not rows:
            return "\n\n".join(captions)
        grid = []
        for cells in rows:
            texts = []
            for cell in cells:
                # A cell can hold no line break but as a tag.
                text = self._line(contents(cell)).replace("\n", "; ").replace("|", r"\|")
                texts += [text, *[""] * (html_tree.span_of(cell) - 1)]
            grid.append(texts)
        width = max(map(len, grid))
        if all(cell.tag == "td" for cell in rows[0]):
            grid.insert(0, [])
        rules = [_RULES[html_tree.alignment_of(cell)] for cell in rows[0]]
        grid.insert(1, rules + ["---"] * (width - len(rules)))
        lines = (f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in grid)
        return "\n\n".join([*captions, "\n".join(lines)])

    def _line(self, inline: Inline) -> str:
        """Return a paragraph's text, with a line end for each line break."""
        text = self._inline(inline)
        # Before a bracket or a colon a marker would start a link, and after "!" a link a picture.
        text = re.sub(rf"\[(\d+){_MARKER_END}(?=[(:])", r"\\[\1\\]", text)
        text = text.replace(f"!{_LINK_START}", r"\![")
        text = text.replace(_MARKER_END, "]").replace(_LINK_START, "[")
        return "\n".join(filter(None, (line.strip() for line in text.split("\n"))))

    def _inline(self, inline: Inline, signs: str = "", in_link: bool = False) -> str:
        """Return inline content. `signs` has those of the emphasis that lies around it."""
        written = []
        text = ""  # gathered across elements that add nothing, which could split an address
        for node in _flattened(inline, signs):
            if isinstance(node, str):
                text += node
            else:
                written += [_escaped(text, in_link), self._inline_element(node, signs, in_link)]
                text = ""
        joined = ""
        for piece in filter(None, [*written, _escaped(text, in_link)]):
            if joined.endswith("`") and piece.startswith("`"):  # two spans would be read as one
                joined += " "
            joined += piece
        return joined

    def _inline_element(self, element: Element, signs: str, in_link: bool) -> str:
        match element.tag:
            case "br":
                return "\n"
            case "code":
                return _code(text_of(element))
            case "math":
                return self._formulas.get(_outline(element)) or _code(_plain_formula(element))
            case "img":
                address = element.get("src", "")
                if self._save and (image := html_tree.embedded_image(address)):
                    address = self._save(image)
                description = _escaped(element.get("alt", ""), True).replace(_MARKER_END, "]")
                return f"![{description}]({_target(address)})"
            case "a":
                text = self._inline(contents(element), signs, in_link=True)
                return f"{_LINK_START}{text}]({_target(element.get('href'))})"
        sign = _SIGNS[element.tag]
        text = self._inline(contents(element), f"{signs} {sign} ", in_link)
        return "\n".join(_emphasised(line, sign) for line in text.split("\n"))


def _flattened(inline: Inline, signs: str) -> Iterator[str | Element]:
    """Yield inline content, with the elements that Markdown cannot show replaced by their own."""
    for node in inline:
        if isinstance(node, str) or node.tag in ("br", "code", "math", "img"):
            yield node
            continue
        is_link = node.tag == "a" and is_web_address(node.get("href", ""))
        is_emphasis = node.tag in _SIGNS and _SIGNS[node.tag] not in signs.split()
        if is_link or is_emphasis:
            yield node
        else:
            yield from _flattened(contents(node), signs)


def _escaped(text: str, in_link: bool) -> str:
    """Return text that a viewer shows as it is. Outside a link, an address is set as code."""
    text = collapsed(text)
    pieces = [text] if in_link else _ADDRESS.split(text)
    pieces[1::2] = map(_code, pieces[1::2])
    pieces[::2] = (
        _MARKER_OR_BRACKET.sub(_bracket, _SPECIAL.sub(r"\\\g<0>", piece)) for piece in pieces[::2]
    )
    return "".join(pieces)


def _bracket(found: re.Match[str]) -> str:
    return found[1][:-1] + _MARKER_END if found[1] else f"\\{found[0]}"


def _emphasised(text: str, sign: str) -> str:
    """Return text between two signs, which Markdown wants inside any spaces at its ends."""
    words = text.strip()
    return text.replace(words, sign + words + sign, 1) if words else text


def _target(address: str) -> str:
    return quote(address, safe="%/:?#@!$&'*+,;=")


def _backticks(text: str, least: int) -> str:
    """Return more backticks than stand together anywhere in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    if not text:
        return ""
    ticks = _backticks(text, 1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def _fenced(element: Element) -> str:
    code = element.text_content().replace("\r", "\n").rstrip("\n")
    language = re.search(r"language-([\w+#-]+)", " ".join(element.xpath("code/@class")))
    fence = _backticks(code, 3)
    return f"{fence}{language[1] if language else ''}\n{code}\n{fence}"


def _plain_formula(math: Element) -> str:
    return collapsed(html_to_markdown(html_tree.as_html(math))).strip()


# The answer's own Markdown.


def _outline(element: Element) -> tuple[str, ...]:
    """Return an element's tags and text, by which its Markdown is found.

    Links and spans are left out, since the briefing adds those around figures and markers.
    """
    tags = (inner.tag for inner in element.iter() if inner.tag not in ("a", "span", "div"))
    return (*tags, element.text_content().strip("\n"))


def _harmless_blocks(answer: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield the outline and the Markdown of each block that has nothing to load or follow."""
    parser = MarkdownIt("js-default").use(dollarmath_plugin, allow_digits=False, allow_space=False)
    lines = re.split(r"\r\n?|\n", answer)
    for token in parser.parse(answer):
        if token.level or not token.map:
            continue
        if token.type == "fence":  # written anew, since it may be open, but with its language
            code = html_tree.parse(parser.renderer.render([token], parser.options, {}))
            yield from ((_outline(pre), _fenced(pre)) for pre in code.iter("pre"))
            continue
        source = "\n".join(lines[slice(*token.map)]).rstrip()
        if _ACTIVE.search(source) or source.startswith((" ", "\t")):
            continue
        for element in html_tree.parse(parser.render(source)).xpath("div/*"):
            yield _outline(element), source


def _formulas(answer: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield the outline of each formula's MathML, and its TeX between dollar signs."""
    for found in _TEX.finditer(answer):
        is_display = found.lastindex in (1, 4)
        tex = collapsed(found[found.lastindex or 0]).strip()
        # A viewer that knows no maths reads a formula as Markdown.
        harmless = re.sub(r"<(?! )", "< ", tex)
        if _ACTIVE.search(harmless.replace("< ", "")) or "`" in tex:
            continue
        dollars = "$$" if is_display else "$"
        for math in html_tree.parse(mathml(tex, is_display)).iter("math"):
            yield _outline(math), dollars + harmless + dollars
