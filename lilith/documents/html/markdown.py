"""Writing everything that a reader of some HTML would see as Markdown.

Text is not escaped and emphasis is not marked, so that a quote of the page matches it verbatim.
"""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from selectolax.lexbor import LexborNode as Node

from lilith.documents.html import tables
from lilith.documents.html.tree import (
    Links,
    attribute,
    breaks_line,
    children,
    elements,
    integer,
    parse,
    remove_line_numbers,
    remove_unseen,
    text_of,
)

# How the state of a form control is shown.
TICKED, UNTICKED, SELECTED = "[x]", "[ ]", " (selected)"

_NEEDS_NO_CARET = re.compile(r"st|nd|rd|th|er?|re|ème|[ºª°®™*†‡]+|\[.*\]")

# Icons.
_LABELS = ("aria-label", "title", "data-tooltip", "data-original-title", "data-bs-original-title")
_GLYPHS = re.compile("[\\s\ue000-\uf8ff]*")  # Icon fonts draw the private code points.
_ICON_CLASS = re.compile(r"(?:fa|bi|mdi|ti|ri|pi|lucide|[\w-]*icons?)[-_]+(\w[\w-]*)")
_STYLE_OF_ICON = re.compile(r"solid|regular|light|fw|xs|sm|md|lg|xl|\d+x?|small|large|only")
_YES_OR_NO = re.compile(r"(?<![a-z])(?:yes|no|check(?:ed|mark)?|tick|cross|true|false)$")

# MathML formulas.
MAX_FORMULA_DEPTH = 30

# The signs that stand between an element's children.
_JOINS = {
    "mfrac": "/",
    "msup": "^",
    "mover": "^",
    "msub": "_",
    "munder": "_",
    "msubsup": "_^",
    "munderover": "_^",
}
_LISTS = {"mroot": "root", "mtable": "table", "mtr": "row", "mlabeledtr": "row"}
_UNSHOWN = ("annotation", "annotation-xml", "mphantom")
_INVISIBLE_SIGNS = str.maketrans({"\u2061": " ", "\u2062": "", "\u2063": ",", "\u2064": "+"})
_ONE_TERM = re.compile(r".|\d+(?:\.\d+)?|[^\W\d_]+|\([^()]*\)")

MAX_STRUCTURE_DEPTH = 40  # lists, quotes and tables nested deeper are written as plain blocks

BLOCK = re.compile(
    "address|article|aside|blockquote|body|caption|center|d[dlt]|details|dialog|dir|div|fieldset"
    "|figcaption|figure|footer|form|h[1-6]|header|hgroup|hr|legend|li|main|menu|nav|noframes|[ou]l"
    "|p|pre|section|summary|table|tbody|t[dhr]|textarea|tfoot|thead"
)
_SPACE = "\0"  # a space that tidying must keep; parsed HTML never holds this character
_INVISIBLE = re.compile("[\xad\u200b\ufeff]")


def html_to_markdown(html: str, url: str = "") -> str:
    """Return all visible content of some HTML as Markdown, with links resolved against `url`."""
    tree = parse(html)
    root = tree.body or tree.root
    if root is None:
        return ""
    remove_unseen(root)
    remove_line_numbers(root)
    return render(root, Links(tree, url))


def render(root: Node, links: Links) -> str:
    """Return an element's content as Markdown. Remove unseen elements from it first."""
    text = _tidy(_MarkdownWriter(links).content(root)).replace(_SPACE, " ")
    return "\n".join(line.rstrip() for line in text.split("\n"))


class _MarkdownWriter:
    """Writes nodes as Markdown. `rules` has a function for each tag that needs one."""

    def __init__(self, links: Links) -> None:
        self.links = links
        self.depth = 0
        self.in_cell = False
        self.rules: dict[str, Callable[[Node], str]] = {
            **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6"), self.heading),
            **dict.fromkeys(("ul", "ol", "menu", "dir"), self.items),
            **dict.fromkeys(("pre", "xmp", "listing", "plaintext"), self.preformatted),
            **dict.fromkeys(("s", "del", "strike"), self.struck),
            **dict.fromkeys(("iframe", "frame", "embed", "video", "audio"), self.embedded),
            "a": self.link,
            "area": self.embedded,
            "blockquote": self.quote,
            "br": lambda _: "\n",
            "button": lambda node: f" {self.content(node)} ",
            "code": self.code,
            "dd": lambda node: _block(_item(":", _tidy(self.content(node)))),
            "img": self.image,
            "input": _input_text,
            "math": _formula,
            "q": lambda node: _wrap(self.content(node), "“{}”".format),
            "rt": lambda node: _wrap(self.content(node), "({})".format),
            "script": lambda node: f"${text_of(node)}$",  # only MathJax's sources are left
            "select": _select_text,
            "sub": lambda node: _wrap(self.content(node), lambda s: _subscript(node, s)),
            "sup": lambda node: _wrap(self.content(node), lambda s: _superscript(node, s)),
            "svg": self.drawing,
            "table": self.table,
        }

    def content(self, node: Node) -> str:
        """Return the Markdown for an element's children."""
        return self.write(list(node.iter(include_text=True)))

    def write(self, nodes: list[Node]) -> str:
        """Return the Markdown for a series of nodes.

        Only elements with a rule recurse. Plain wrappers, however deep, are walked in a loop.
        """
        self.depth += 1
        parts = []
        pending: list[Node | str] = [*reversed(nodes)]
        while pending:
            node = pending.pop()
            if isinstance(node, str):
                parts.append(node)
            elif node.is_text_node:
                parts.append(re.sub(r"\s+", " ", _INVISIBLE.sub("", node.text_content or "")))
            elif node.tag in self.rules and self.depth <= MAX_STRUCTURE_DEPTH:
                parts.append(self.rules[node.tag](node))
            elif not node.is_element_node:
                continue
            elif label := self.icon(node):
                parts.append(label)
            else:
                separator = self.separator(node.tag or "")
                if node.tag == "span" and _stands_apart(node):
                    parts.append(" ")
                parts.append(separator)
                pending += [separator, *reversed(list(node.iter(include_text=True)))]
        self.depth -= 1
        return "".join(parts)

    def separator(self, tag: str) -> str:
        """Return the white space that goes around an element which is written without a rule."""
        if BLOCK.fullmatch(tag):
            return "\n\n"
        return " " if tag in self.rules else ""

    def heading(self, node: Node) -> str:
        text = _one_line(self.content(node))
        if not text or self.in_cell:
            return _block(text)
        return _block(f"{'#' * int((node.tag or '')[1])} {text}")

    def link(self, node: Node) -> str:
        """Return an `<a>` as a Markdown link, or as its text alone if it has no URL to show."""
        text = self.content(node)
        href = attribute(node, "href")
        if href.startswith("mailto:"):
            mailbox = href.removeprefix("mailto:").partition("?")[0]
            if mailbox not in text:
                return f"{text} ({mailbox})"
        is_note = "noteref" in attribute(node, "epub:type") + attribute(node, "role")
        if is_note and text.isalnum() and not (node.parent and node.parent.tag == "sup"):
            text = _superscript(node, text)  # which only a style sheet raises
        if not text.strip():
            text += attribute(node, "aria-label") or attribute(node, "title")
        if not text.strip():
            return text
        address = self.links.link(href)
        if not address:
            return text
        return _wrap(text, lambda core: _linked(core, address))

    def image(self, node: Node) -> str:
        """Return an image's label and URL, or "" if an empty `alt` marks it as decoration."""
        label = " ".join((attribute(node, "alt") or attribute(node, "title")).split())
        in_figure = any(up and up.tag == "figure" for up in _two_ancestors(node))
        if not label and not in_figure and "alt" in node.attrs:
            return ""
        if address := self.links.image(node):
            return f"![{label}]({address})"
        return f"![{label}]" if label else ""

    def embedded(self, node: Node) -> str:
        """Return a link to a frame, a video, a sound or an area of an image map."""
        source = node.css_first("[src], area[href]")
        if not source:
            return ""
        address = self.links.absolute(attribute(source, "src") or attribute(source, "href"))
        if not address or integer(node, "width", 2) < 2:
            return ""
        label = " ".join((attribute(node, "title") or attribute(node, "alt")).split())
        return _block(f"[{label or node.tag}]({address})")

    def drawing(self, node: Node) -> str:
        """Return the words in an `<svg>`, or else its label as an icon."""
        labels = " ".join(filter(None, map(text_of, node.css("title, text, foreignObject"))))
        return f" {labels} " if labels else self.icon(node)

    def icon(self, node: Node) -> str:
        """Return an icon's label if it is in a table or stands for a picture, or else "".

        Elsewhere most labelled icons are controls, which say nothing of the subject.
        """
        if not self.in_cell and (node.tag == "svg" or attribute(node, "role") != "img"):
            return ""
        label = _icon_label(node)
        return f" {label} " if label else ""

    def struck(self, node: Node) -> str:
        lines = self.content(node).split("\n")
        return "\n".join(_wrap(line, "~~{}~~".format) for line in lines)

    def code(self, node: Node) -> str:
        """Return inline code in backticks, unless it has several lines or links."""
        text = self.content(node)
        if "\n" in text or node.css_first("a[href]"):
            return text
        fence = _fence(text, 1)
        return _wrap(text, lambda core: fence + core + fence)

    def preformatted(self, node: Node) -> str:
        """Return a `<pre>` with its white space kept, and fenced unless it holds links."""
        pieces = []
        linked = False
        for part in node.traverse(include_text=True):
            if part.is_text_node:
                text = part.text_content or ""
                if address := self.listed_address(part):
                    text = f"[{text}]({address})"
                    linked = True
                pieces.append(text)
            elif breaks_line(part, pieces):
                pieces.append("\n")
        code = "".join(pieces).strip("\n")
        if not code.strip() or self.in_cell:
            return _block(code)
        fence = "" if linked else _fence(code, 3)
        lines = (line.replace(" ", _SPACE) or _SPACE for line in code.split("\n"))
        return _block("\n".join([fence, *lines, fence]))

    def listed_address(self, text: Node) -> str:
        """Return the URL of text in a link directly inside `<pre>`, as in a directory listing."""
        link, block = _two_ancestors(text)
        if link and block and (link.tag, block.tag) == ("a", "pre"):
            return self.links.link(attribute(link, "href"))
        return ""

    def quote(self, node: Node) -> str:
        text = _tidy(self.content(node))
        return _block("\n".join(f"> {line}" for line in text.split("\n")) if text else "")

    def items(self, node: Node) -> str:
        """Return a list, numbered as a browser would number it."""
        step = 1
        first = 1
        if "reversed" in node.attrs:
            step = -1
            first = len(list(children(node, "li")))
        number = integer(node, "start", first)
        numbered = node.tag == "ol" and attribute(node, "type") != "none"
        lines: list[str] = []
        for child in node.iter(include_text=True):
            if child.tag == "li":
                number = integer(child, "value", number)
                label = _list_label(number, attribute(node, "type"))
                marker = f"{label}." if numbered else "-"
                lines.append(_item(marker, _tidy(self.content(child))))
                number += step
            else:
                stray = _tidy(self.write([child]))
                lines.append(_item(_SPACE, stray) if lines else stray)
        return _block("\n".join(filter(None, lines)))

    def table(self, node: Node) -> str:
        """Return a table of data as a grid, and a table used for layout as its blocks."""
        if tables.is_layout(node):
            return _block(self.content(node))
        caption = self.write(list(children(node, "caption")))
        nested = self.in_cell
        self.in_cell = True
        grid, complete = tables.read_grid(node, self.cell)
        self.in_cell = nested
        text = tables.as_lines(grid) if nested else tables.as_markdown(grid)
        note = "" if complete else "[This table's row spans are too large to repeat in full.]"
        return caption + _block(text) + _block(note)

    def cell(self, node: Node) -> str:
        """Return a cell's content on one line, marked as bold if all of it is."""
        text = _one_line(self.content(node).replace(_SPACE, " "), "<br>")
        if _is_blank(text):
            return _describe_icons(node)
        # A bold cell often means something: the winner, the record.
        bold = node.css_first("b, strong")
        if node.tag == "td" and bold and text_of(bold) == text_of(node):
            return f"**{text}**"
        return text


def _superscript(node: Node, text: str) -> str:
    """Mark raised text with ^, so that 10^6 does not become 106. 1st and [3] need no mark."""
    return text if _NEEDS_NO_CARET.fullmatch(text) else "^" + _grouped(node, text)


def _subscript(node: Node, text: str) -> str:
    """Mark lowered text with _, as in 101_2 and x_i. H2O needs no mark."""
    follows_digit = node.prev and node.prev.text()[-1:].isdigit()
    if text.isdigit() and not follows_digit:
        return text
    return "_" + _grouped(node, text)


def _grouped(node: Node, text: str) -> str:
    """Bracket raised or lowered text, unless it is one word that ends clearly."""
    after = node.next
    runs_on = after and after.is_text_node and after.text()[:1].isalnum()
    if runs_on or not re.fullmatch(r"[-−+]?\w+", text):
        return f"({text})"
    return text


def _stands_apart(node: Node) -> bool:
    """Return whether a style sheet surely separates a span from the one before: "Posted|Monday"."""
    before = node.prev
    if not before or before.tag != "span" or attribute(before, "class") == attribute(node, "class"):
        return False
    return bool(re.fullmatch(r"\d\d|[a-z\d][A-Z]|[a-z]\d", before.text()[-1:] + node.text()[:1]))


def _input_text(node: Node) -> str:
    """Return what an `<input>` shows: its value, or whether it is ticked."""
    kind = attribute(node, "type").lower()
    if kind in ("checkbox", "radio"):
        return f" {TICKED if 'checked' in node.attrs else UNTICKED} "
    if kind in ("hidden", "password"):
        return ""
    return f" {attribute(node, 'value')} "


def _select_text(node: Node) -> str:
    """Return the options of a `<select>`, with the selected ones marked."""
    options = []
    for option in node.css("option"):
        text = text_of(option)
        if "selected" in option.attrs:
            text += SELECTED
        options.append(text)
    return f" {' / '.join(options)} "


def _list_label(number: int, style: str) -> str:
    """Return an item's number in digits, letters or Roman numerals, as `<ol type=...>` says."""
    if style in ("a", "A") and 0 < number <= 26:
        return chr(ord(style) + number - 1)
    if style in ("i", "I") and 0 < number < 40:
        units = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
        roman = "x" * (number // 10) + units[number % 10]
        return roman.upper() if style == "I" else roman
    return str(number)


def _icon_label(node: Node) -> str:
    """Return the label or tooltip of an element that shows no text of its own, or ""."""
    stated = next(filter(None, (attribute(node, name) for name in _LABELS)), "")
    if not stated or not _is_blank(node.text()) or node.css_first("img, input"):
        return ""
    return " ".join(stated.split())


def _is_blank(text: str) -> bool:
    """Return whether text is only white space and the glyphs of icon fonts."""
    return _GLYPHS.fullmatch(text) is not None


def _describe_icons(cell: Node) -> str:
    """Return the label of a cell that has no words, or else the names of the icons in it.

    In a table, a tick or a cross is often all that a cell says.
    """
    if stated := _icon_label(cell):
        return stated
    names = list(filter(None, map(_icon_name, cell.css("*"))))
    return f"[icon: {', '.join(names)}]" if names else ""


def _icon_name(node: Node) -> str:
    """Return the name of the icon that an element draws, from its source or classes, or ""."""
    if node.tag == "use":  # It draws one symbol of a sheet of them.
        return (attribute(node, "href") or attribute(node, "xlink:href")).rpartition("#")[2]
    if node.tag == "img":
        stem = PurePosixPath(attribute(node, "src").partition("?")[0]).stem
        return stem if _YES_OR_NO.search(stem.lower()) else ""
    classes = attribute(node, "class").split()
    if stated := attribute(node, "data-icon"):
        return stated
    for name in classes:
        icon = _ICON_CLASS.fullmatch(name)
        if icon and not _STYLE_OF_ICON.fullmatch(icon[1]):
            return icon[1]
    for name in classes:
        if _YES_OR_NO.search(name.lower()):
            return name
    return ""


def _formula(node: Node) -> str:
    """Return `<math>` between dollar signs: its TeX source, or else a form like (a+b)/c."""
    source = attribute(node, "alttext") or text_of(node.css_first("annotation[encoding*=tex i]"))
    source = re.sub(r"^\{\\(?:display|text)style (.*)\}$", r"\1", " ".join(source.split()))
    return f"${source or ' '.join(_linear_math(node, MAX_FORMULA_DEPTH).split())}$"


def _linear_math(node: Node, depth: int) -> str:
    """Return a MathML element as one line of text, descending at most `depth` levels."""
    tag = node.tag or ""
    inner = [child for child in elements(node) if child.tag not in _UNSHOWN]
    if tag in ("mtext", "mspace"):
        return f" {text_of(node)} "
    if not elements(node) or not depth:
        return text_of(node).translate(_INVISIBLE_SIGNS)
    parts = [_linear_math(child, depth - 1) for child in inner]
    if tag == "mfrac" and re.fullmatch(r"0[a-z]*", attribute(node, "linethickness")):
        return f"binomial({', '.join(parts)})"
    if tag in _JOINS:
        terms = map(_math_term, inner, parts)
        return "".join(sign + term for sign, term in zip(["", *_JOINS[tag]], terms, strict=False))
    if tag in _LISTS:
        return f"{_LISTS[tag]}({', '.join(parts)})"
    if tag == "mfenced":
        return _fenced(node, parts)
    if tag == "mmultiscripts" and inner:
        return _with_scripts(inner, parts)
    if tag == "apply" and inner:  # Content MathML names an operation, and then its operands.
        return f"{parts[0] or inner[0].tag}({', '.join(parts[1:])})"
    if tag == "msqrt":
        return f"sqrt({_math_row(inner, parts)})"
    return _math_row(inner, parts)


def _math_term(node: Node, text: str) -> str:
    """Bracket what would otherwise not be read as one thing: x^(ab), but sin^2."""
    text = text.strip()
    is_product = len(text) > 1 and text.isalpha() and len(elements(node)) > 1
    if is_product or not _ONE_TERM.fullmatch(text):
        return f"({text})"
    return text


def _math_row(nodes: list[Node], parts: list[str]) -> str:
    """Join a formula's parts, with a space where they would run together: 2 1/2, x^2 y."""
    row: list[str] = []
    before = ""
    for node, part in zip(nodes, parts, strict=True):
        if not part:
            continue
        if before[-1:].isalnum() and part[0].isalnum():
            is_word = not elements(node) and len(part) > 1 and part.isalpha()
            if is_word or part[0].isdigit() or "/" in part or re.search(r"[/^_]|[a-z]{2}", before):
                row.append(" ")
        row.append(part)
        before = part
    return "".join(row)


def _fenced(node: Node, parts: list[str]) -> str:
    """Return the parts of an `<mfenced>` between its brackets, with its separator."""
    opening = node.attrs.get("open", "(")
    closing = node.attrs.get("close", ")")
    separator = (node.attrs.get("separators", ",") or "").strip()[:1] or " "
    return f"{opening or ''}{separator.join(parts)}{closing or ''}"


def _with_scripts(nodes: list[Node], parts: list[str]) -> str:
    """Return an `<mmultiscripts>` as its base with the scripts before and after it.

    Its children are the base, pairs of a lower and an upper script, then the pairs that precede.
    """
    after: list[str] = []
    before: list[str] = []
    side = after
    for node, part in zip(nodes[1:], parts[1:], strict=True):
        if node.tag == "mprescripts":
            side = before = []
        elif part:
            sign = "_^"[len(side) % 2]
            side.append(sign + _math_term(node, part))
        else:
            side.append("")
    return f"{''.join(before)} {parts[0]}{''.join(after)}".lstrip()


def _tidy(text: str) -> str:
    """Collapse runs of spaces and of blank lines."""
    text = re.sub(" ?\n ?", "\n", re.sub("  +", " ", text))
    return re.sub("\n\n\n+", "\n\n", text).strip(" \n")


def _one_line(text: str, separator: str = " ") -> str:
    return re.sub("\n+", separator, _tidy(text))


def _block(text: str) -> str:
    return f"\n\n{text}\n\n"


def _wrap(text: str, mark: Callable[[str], str]) -> str:
    """Mark inline text, leaving the white space at its ends outside."""
    core = text.strip()
    if not core:
        return text
    before, _, after = text.partition(core)
    return before + mark(core) + after


def _item(marker: str, text: str) -> str:
    """Return a list item with its later lines indented, or "" if it has no text."""
    if not text:
        return ""
    indent = _SPACE * (len(marker) + 1)
    return f"{marker} " + re.sub("\n+", f"\n{indent}", text)


def _linked(text: str, address: str) -> str:
    """Return Markdown text as a link. A link around whole blocks goes on its first line of text."""
    tidied = _tidy(text)
    found = re.search(r"^(?!!\[|\||`)(?:#+ |[->] )?(.+)", tidied, re.M)
    if found:
        link = address if found[1] == address else f"[{found[1]}]({address})"
        return tidied[: found.start(1)] + link + tidied[found.end() :]
    if "\n" in text:
        return f"{text}\n\n{address}"
    return f"[{text}]({address})"


def _fence(code: str, shortest: int) -> str:
    """Return a run of at least `shortest` backticks that is longer than any in `code`."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", code))])


def _two_ancestors(node: Node) -> tuple[Node | None, Node | None]:
    """Return a node's parent and grandparent."""
    return node.parent, node.parent.parent if node.parent else None
