"""Everything that a reader of some HTML would see, as Markdown.

Text is not escaped and emphasis is not marked, so that a quote of the page matches it verbatim.
"""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from selectolax.lexbor import LexborNode as Node

from lilith.documents.html import code_listings, tables
from lilith.documents.html.tree import (
    Links,
    attribute,
    children,
    elements,
    integer,
    parse,
    remove_unseen,
    text_of,
)

# MERGED inline: Plain-text spellings of what is not plain text: raised and lowered marks, and controls.

TICKED, UNTICKED, SELECTED = "[x]", "[ ]", " (selected)"

_READS_WELL_LOWERED = re.compile(r"st|nd|rd|th|er?|re|ème|[ºª°®™*†‡]+|\[.*\]")


def superscript(node: Node, text: str) -> str:
    """10^6 and 1987^2 must not become 106 and 19872; 1st and [3] need no mark."""
    return text if _READS_WELL_LOWERED.fullmatch(text) else "^" + _grouped(node, text)


def subscript(node: Node, text: str) -> str:
    """H2O needs no mark; 101_2 and x_i do."""
    before = node.prev.text()[-1:] if node.prev else ""
    return text if text.isdigit() and not before.isdigit() else "_" + _grouped(node, text)


def _grouped(node: Node, text: str) -> str:
    after = node.next.text()[:1] if node.next and node.next.is_text_node else ""
    return text if re.fullmatch(r"[-−+]?\w+", text) and not after.isalnum() else f"({text})"


def stands_apart(node: Node) -> bool:
    """Whether a style sheet surely separates this span from the last: 19|99, "Posted|Monday"."""
    before = node.prev
    if not before or before.tag != "span" or attribute(before, "class") == attribute(node, "class"):
        return False
    return bool(re.fullmatch(r"\d\d|[a-z\d][A-Z]|[a-z]\d", before.text()[-1:] + node.text()[:1]))


def control(node: Node) -> str:
    """What an input shows."""
    kind = attribute(node, "type").lower()
    if kind in ("checkbox", "radio"):
        return f" {TICKED if 'checked' in node.attrs else UNTICKED} "
    return "" if kind in ("hidden", "password") else f" {attribute(node, 'value')} "


def choices(node: Node) -> str:
    options = (
        text_of(option) + (SELECTED if "selected" in option.attrs else "")
        for option in node.css("option")
    )
    return f" {' / '.join(options)} "


def list_label(number: int, style: str) -> str:
    """An item's number as `<ol type=...>` spells it."""
    if style in ("a", "A") and 0 < number <= 26:
        return chr(ord(style) + number - 1)
    if style in ("i", "I") and 0 < number < 40:
        units = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
        roman = "x" * (number // 10) + units[number % 10]
        return roman.upper() if style == "I" else roman
    return str(number)


# MERGED icons: Words for icons. In a table, a tick or a cross is often all that a cell says.

_LABELS = ("aria-label", "title", "data-tooltip", "data-original-title", "data-bs-original-title")
_GLYPHS = re.compile("[\\s\ue000-\uf8ff]*")  # Icon fonts draw the private code points.
_ICON_CLASS = re.compile(r"(?:fa|bi|mdi|ti|ri|pi|lucide|[\w-]*icons?)[-_]+(\w[\w-]*)")
_STYLE_OF_ICON = re.compile(r"solid|regular|light|fw|xs|sm|md|lg|xl|\d+x?|small|large|only")
_VERDICT = re.compile(r"(?<![a-z])(?:yes|no|check(?:ed|mark)?|tick|cross|true|false)$")


def icon_label(node: Node) -> str:
    """What the page calls an element that shows no text of its own."""
    stated = next(filter(None, (attribute(node, name) for name in _LABELS)), "")
    if not stated or not is_blank(node.text()) or node.css_first("img, input"):
        return ""
    return " ".join(stated.split())


def is_blank(text: str) -> bool:
    return _GLYPHS.fullmatch(text) is not None


def describe(cell: Node) -> str:
    """For a cell with no words: its own label, or else the names of the icons in it."""
    if stated := icon_label(cell):
        return stated
    names = [name for node in cell.css("*") if (name := _name(node))]
    return f"[icon: {', '.join(names)}]" if names else ""


def _name(node: Node) -> str:
    if node.tag == "use":  # It draws one symbol of a sheet of them.
        return (attribute(node, "href") or attribute(node, "xlink:href")).rpartition("#")[2]
    if node.tag == "img":
        stem = PurePosixPath(attribute(node, "src").partition("?")[0]).stem
        return stem if _VERDICT.search(stem.lower()) else ""
    classes = attribute(node, "class").split()
    icons = [found[1] for name in classes if (found := _ICON_CLASS.fullmatch(name))]
    names = [attribute(node, "data-icon")]
    names += [name for name in icons if not _STYLE_OF_ICON.fullmatch(name)]
    names += [name for name in classes if _VERDICT.search(name.lower())]
    return next(filter(None, names), "")


# MERGED mathml: Formulas as one line of text: their TeX source where the page has it, or else x^2 and (a+b)/c.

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


def formula(node: Node) -> str:
    source = attribute(node, "alttext") or text_of(node.css_first("annotation[encoding*=tex i]"))
    source = re.sub(r"^\{\\(?:display|text)style (.*)\}$", r"\1", " ".join(source.split()))
    return f"${source or ' '.join(_spell(node, MAX_FORMULA_DEPTH).split())}$"


def _spell(node: Node, depth: int) -> str:
    tag = node.tag or ""
    inner = [child for child in elements(node) if child.tag not in _UNSHOWN]
    if tag in ("mtext", "mspace"):
        return f" {text_of(node)} "
    if not elements(node) or not depth:
        return text_of(node).translate(_INVISIBLE_SIGNS)
    parts = [_spell(child, depth - 1) for child in inner]
    if tag == "mfrac" and re.fullmatch(r"0[a-z]*", attribute(node, "linethickness")):
        return f"binomial({', '.join(parts)})"
    if tag in _JOINS:
        terms = map(_term, inner, parts)
        return "".join(sign + term for sign, term in zip(["", *_JOINS[tag]], terms, strict=False))
    if tag in _LISTS:
        return f"{_LISTS[tag]}({', '.join(parts)})"
    if tag == "mfenced":
        return _fenced(node, parts)
    if tag == "mmultiscripts" and inner:
        return _with_scripts(inner, parts)
    if tag == "apply" and inner:  # Content MathML names an operation, and then its operands.
        return f"{parts[0] or inner[0].tag}({', '.join(parts[1:])})"
    return f"sqrt({_row(inner, parts)})" if tag == "msqrt" else _row(inner, parts)


def _term(node: Node, text: str) -> str:
    """Bracket what would otherwise not be read as one thing: x^(ab), but sin^2."""
    text = text.strip()
    is_product = len(text) > 1 and text.isalpha() and len(elements(node)) > 1
    return text if _ONE_TERM.fullmatch(text) and not is_product else f"({text})"


def _row(nodes: list[Node], parts: list[str]) -> str:
    """Neighbours must not run together: 2 1/2 is not 21/2, and x^2 y is not x^2y."""
    row: list[str] = []
    for node, part in zip(nodes, parts, strict=True):
        before = row[-1] if row else ""
        if before[-1:].isalnum() and part[:1].isalnum():
            is_word = not elements(node) and len(part) > 1 and part.isalpha()
            if is_word or part[0].isdigit() or "/" in part or re.search(r"[/^_]|[a-z]{2}", before):
                row.append(" ")
        row += [part] if part else []
    return "".join(row)


def _fenced(node: Node, parts: list[str]) -> str:
    opening, closing = node.attrs.get("open", "("), node.attrs.get("close", ")")
    separator = (node.attrs.get("separators", ",") or "").strip()[:1] or " "
    return f"{opening or ''}{separator.join(parts)}{closing or ''}"


def _with_scripts(nodes: list[Node], parts: list[str]) -> str:
    """After the base come pairs of a lower and an upper script, and then those that precede it."""
    sides: list[list[str]] = [[]]
    for node, part in zip(nodes[1:], parts[1:], strict=True):
        if node.tag == "mprescripts":
            sides.append([])
        else:
            sides[-1].append("_^"[len(sides[-1]) % 2] + _term(node, part) if part else "")
    after, before = "".join(sides[0]), "".join(sides[-1] if len(sides) > 1 else [])
    return f"{before} {parts[0]}{after}".lstrip()


# MERGED markdown: Everything that a reader of some HTML would see, as Markdown.
#
# Text is not escaped and emphasis is not marked, so that a quote of the page matches it verbatim.

MAX_STRUCTURE_DEPTH = 40  # lists, quotes and tables nested deeper are written as plain blocks

BLOCK = re.compile(
    "address|article|aside|blockquote|body|caption|center|d[dlt]|details|dialog|dir|div|fieldset"
    "|figcaption|figure|footer|form|h[1-6]|header|hgroup|hr|legend|li|main|menu|nav|noframes|[ou]l"
    "|p|pre|section|summary|table|tbody|t[dhr]|textarea|tfoot|thead"
)
_SPACE = "\0"  # a space that tidying must keep; parsed HTML never holds this character
_INVISIBLE = re.compile("[\xad\u200b\ufeff]")


def html_to_markdown(html: str, url: str = "") -> str:
    tree = parse(html)
    root = tree.body or tree.root
    if root is None:
        return ""
    remove_unseen(root)
    code_listings.remove_line_numbers(root)
    return render(root, Links(tree, url))


def render(root: Node, links: Links) -> str:
    text = _tidy(_Writer(links).content(root)).replace(_SPACE, " ")
    return "\n".join(line.rstrip() for line in text.split("\n"))


def _tidy(text: str) -> str:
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
    indent = _SPACE * (len(marker) + 1)
    return f"{marker} " + re.sub("\n+", f"\n{indent}", text) if text else ""


def _fence(code: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", code))])


class _Writer:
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
            "input": control,
            "math": formula,
            "q": lambda node: _wrap(self.content(node), "“{}”".format),
            "rt": lambda node: _wrap(self.content(node), "({})".format),
            "script": lambda node: f"${text_of(node)}$",  # only MathJax's sources are left
            "select": choices,
            "sub": lambda node: _wrap(self.content(node), lambda s: subscript(node, s)),
            "sup": lambda node: _wrap(self.content(node), lambda s: superscript(node, s)),
            "svg": self.drawing,
            "table": self.table,
        }

    def content(self, node: Node) -> str:
        return self.write(list(node.iter(include_text=True)))

    def write(self, nodes: list[Node]) -> str:
        """Only elements with a rule recurse: wrappers, however deep, are walked in a loop."""
        self.depth += 1
        parts = []
        pending: list[Node | str] = [*reversed(nodes)]
        while pending:
            node = pending.pop()
            if isinstance(node, str):
                parts.append(node)
            elif node.is_text_node:
                parts.append(re.sub(r"\s+", " ", _INVISIBLE.sub("", node.text_content or "")))
            elif (tag := node.tag or "") in self.rules and self.depth <= MAX_STRUCTURE_DEPTH:
                parts.append(self.rules[tag](node))
            elif node.is_element_node and (label := self.icon(node)):
                parts.append(label)
            elif node.is_element_node:
                edge = "\n\n" if BLOCK.fullmatch(tag) else " " if tag in self.rules else ""
                parts.append(" " if tag == "span" and stands_apart(node) else edge)
                pending += [edge, *reversed(list(node.iter(include_text=True)))]
        self.depth -= 1
        return "".join(parts)

    def heading(self, node: Node) -> str:
        text = _one_line(self.content(node))
        if not text or self.in_cell:
            return _block(text)
        return _block(f"{'#' * int((node.tag or '')[1])} {text}")

    def link(self, node: Node) -> str:
        text, href = self.content(node), attribute(node, "href")
        if href.startswith("mailto:") and (mailbox := href[7:].partition("?")[0]) not in text:
            return f"{text} ({mailbox})"
        is_note = "noteref" in attribute(node, "epub:type") + attribute(node, "role")
        if is_note and text.isalnum() and not (node.parent and node.parent.tag == "sup"):
            text = superscript(node, text)  # which only a style sheet raises
        if not text.strip():
            text += attribute(node, "aria-label") or attribute(node, "title")
        address = self.links.link(href) if text.strip() else ""

        def mark(core: str) -> str:
            # A link around whole blocks goes on its first line of text.
            found = re.search(r"^(?!!\[|\||`)(?:#+ |[->] )?(.+)", _tidy(core), re.M)
            if not found:
                return f"[{core}]({address})" if "\n" not in core else f"{core}\n\n{address}"
            before, after = found.string[: found.start(1)], found.string[found.end() :]
            return before + (address if found[1] == address else f"[{found[1]}]({address})") + after

        return _wrap(text, mark) if address else text

    def image(self, node: Node) -> str:
        label = " ".join((attribute(node, "alt") or attribute(node, "title")).split())
        in_figure = any(up and up.tag == "figure" for up in _two_ancestors(node))
        address = self.links.image(node) if label or in_figure or "alt" not in node.attrs else ""
        if address:
            return f"![{label}]({address})"
        return f"![{label}]" if label else ""

    def embedded(self, node: Node) -> str:
        source = node.css_first("[src], area[href]")
        href = attribute(source, "src") or attribute(source, "href") if source else ""
        address = self.links.absolute(href)
        if not address or integer(node, "width", 2) < 2:
            return ""
        label = " ".join((attribute(node, "title") or attribute(node, "alt")).split())
        return _block(f"[{label or node.tag}]({address})")

    def drawing(self, node: Node) -> str:
        labels = " ".join(filter(None, map(text_of, node.css("title, text, foreignObject"))))
        return f" {labels} " if labels else self.icon(node)

    def icon(self, node: Node) -> str:
        """Outside tables, most labelled icons are controls, which say nothing of the subject."""
        is_telling = self.in_cell or (node.tag != "svg" and attribute(node, "role") == "img")
        label = icon_label(node) if is_telling else ""
        return f" {label} " if label else ""

    def struck(self, node: Node) -> str:
        lines = self.content(node).split("\n")
        return "\n".join(_wrap(line, "~~{}~~".format) for line in lines)

    def code(self, node: Node) -> str:
        text = self.content(node)
        if "\n" in text or node.css_first("a[href]"):
            return text
        fence = _fence(text, 1)
        return _wrap(text, lambda core: fence + core + fence)

    def preformatted(self, node: Node) -> str:
        pieces, linked = [], False
        for part in node.traverse(include_text=True):
            if part.is_text_node:
                pieces.append(part.text_content or "")
            elif code_listings.breaks_line(part, pieces):
                pieces.append("\n")
            if part.is_text_node and (address := self.listed_address(part)):
                pieces[-1], linked = f"[{pieces[-1]}]({address})", True
        code = "".join(pieces).strip("\n")
        if not code.strip() or self.in_cell:
            return _block(code)
        fence = "" if linked else _fence(code, 3)
        lines = (line.replace(" ", _SPACE) or _SPACE for line in code.split("\n"))
        return _block("\n".join([fence, *lines, fence]))

    def listed_address(self, text: Node) -> str:
        """Directory listings and mail archives keep their links directly inside `<pre>`."""
        link, block = _two_ancestors(text)
        if link and block and (link.tag, block.tag) == ("a", "pre"):
            return self.links.link(attribute(link, "href"))
        return ""

    def quote(self, node: Node) -> str:
        text = _tidy(self.content(node))
        return _block("\n".join(f"> {line}" for line in text.split("\n")) if text else "")

    def items(self, node: Node) -> str:
        step = -1 if "reversed" in node.attrs else 1
        number = integer(node, "start", 1 if step > 0 else len(list(children(node, "li"))))
        numbered = node.tag == "ol" and attribute(node, "type") != "none"
        lines: list[str] = []
        for child in node.iter(include_text=True):
            if child.tag == "li":
                number = integer(child, "value", number)
                label = list_label(number, attribute(node, "type"))
                marker = f"{label}." if numbered else "-"
                lines.append(_item(marker, _tidy(self.content(child))))
                number += step
            else:
                stray = _tidy(self.write([child]))
                lines.append(_item(_SPACE, stray) if lines else stray)
        return _block("\n".join(filter(None, lines)))

    def table(self, node: Node) -> str:
        if tables.is_layout(node):
            return _block(self.content(node))
        caption = self.write(list(children(node, "caption")))
        nested, self.in_cell = self.in_cell, True
        grid, complete = tables.read_grid(node, self.cell)
        self.in_cell = nested
        text = tables.as_lines(grid) if nested else tables.as_markdown(grid)
        note = "" if complete else "[This table's row spans are too large to repeat in full.]"
        return caption + _block(text) + _block(note)

    def cell(self, node: Node) -> str:
        text = _one_line(self.content(node).replace(_SPACE, " "), "<br>")
        if is_blank(text):
            return describe(node)
        # A bold cell often means something: the winner, the record.
        bold = node.css_first("b, strong") if node.tag == "td" else None
        return f"**{text}**" if bold and text and text_of(bold) == text_of(node) else text


def _two_ancestors(node: Node) -> tuple[Node | None, Node | None]:
    return node.parent, node.parent.parent if node.parent else None
