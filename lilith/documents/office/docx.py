"""Read a Word file (docx): its headers, body, footers, notes and comments."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from lilith.documents.document import Document, UnreadableError
from lilith.documents.office.blocks import (
    MAX_COLUMNS,
    Marks,
    Paragraph,
    byline,
    join_blocks,
    markdown_table,
    numeral,
    quote_excerpt,
    superscript,
)
from lilith.documents.office.drawings import (
    OfficePart,
    alt_text,
    describe_graphic,
    equation_text,
    preferred_content,
)
from lilith.documents.tables import MERGED_ABOVE, MERGED_LEFT
from lilith.documents.zip_package import Element, Package, attribute, find, find_all, tag, value

NUMERALS = {
    "decimalZero": "01",
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
}
SWITCHES = {
    "b": "bold",
    "i": "italic",
    "u": "underlined",
    "strike": "struck out",
    "dstrike": "struck out",
    "vanish": "hidden",
}
OFF = ("0", "false", "off", "none")
LEVELS = 9

CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
ADDED = {"ins": "inserted", "moveTo": "moved here"}
REMOVED = {"del": "deleted", "moveFrom": "moved away"}
SYMBOL_FONT = dict(
    zip(
        "abcdefghiklmnopqrstuwxyzDFGLPQSWXY£³±´¸¹¥®°",
        "αβχδεφγηικλμνοπθρστυωξψζΔΦΓΛΠΘΣΩΞΨ≤≥±×÷≠∞→°",
        strict=True,
    )
)
WINGDINGS = dict(zip("üûþý¨o", "✓✗☑☒☐☐", strict=True))
HYPERLINK_FIELD = re.compile(r'\s*HYPERLINK\s+"([^"]+)"')
CONTEXT_CHARS = 30


class _WordStyles:
    """A Word file's styles and list definitions, which make headings, bullets and numbers."""

    def __init__(self, styles: Element, numbering: Element) -> None:
        self.styles = _index_by(find_all(styles, "style"), "styleId")
        self.lists = _index_by(find_all(numbering, "num"), "numId")
        self.definitions = _index_by(find_all(numbering, "abstractNum"), "abstractNumId")
        self.counts: dict[Element, dict[int, int]] = defaultdict(dict)
        self.begun: set[tuple[Element, int]] = set()

    def prefix(self, properties: Element) -> str:
        """Return the heading mark, bullet or number that goes before a paragraph.

        Each call advances the list's count, so call it once for each paragraph, in order.
        """
        lineage = self._lineage(value(properties, "pStyle"))
        layers = [properties]
        for style in lineage:
            layers.append(find(style, "pPr"))
        level = min(int(_first_value(layers, "numPr/ilvl") or 0), LEVELS - 1)
        label = self._label(self.lists.get(_first_value(layers, "numPr/numId")), level)
        if rank := _heading_rank(lineage, layers):
            return f"{'#' * min(rank, 6)} {label}"
        if not label:
            return ""
        return "  " * level + label

    def marks(self, properties: Element) -> Marks:
        """Return a run's formatting, whether set on the run or by its character style."""
        if properties is None:
            return ()
        lineage = self._lineage(value(properties, "rStyle"))
        layers = [find(style, "rPr") for style in reversed(lineage)]
        layers.append(properties)  # later layers override earlier ones
        settings = {}
        for layer in layers:
            for setting in find_all(layer, "*"):
                settings[tag(setting)] = setting
        marks = [_mark(name, settings[name]) for name in sorted(settings)]
        return tuple(filter(None, marks))

    def _lineage(self, name: str) -> list[Element]:
        """Return a style and those that it is based on, nearest first."""
        lineage: list[Element] = []
        while name in self.styles and self.styles[name] not in lineage:
            lineage.append(self.styles[name])
            name = value(self.styles[name], "basedOn")
        return lineage

    def _definition(self, instance: Element) -> Element:
        """Return a list's definition, following a link to a numbering style."""
        definition = self.definitions.get(value(instance, "abstractNumId"))
        if style := value(definition, "numStyleLink"):
            linked = self.lists.get(value(self.styles.get(style), "pPr/numPr/numId"))
            return self.definitions.get(value(linked, "abstractNumId"))
        return definition

    def _label(self, instance: Element, level: int) -> str:
        """Count one more item of a list, and return its bullet or number."""
        definition = self._definition(instance)
        if definition is None:
            return ""
        own = [*find_all(definition, "lvl"), *find_all(instance, "lvlOverride/lvl")]
        levels = {int(attribute(one, "ilvl", "0")): one for one in own}
        counts = self._count(instance, definition, levels, level)
        if level not in levels or value(levels[level], "numFmt") == "bullet":
            return "- "
        legal = find(levels[level], "isLgl") is not None

        def number(placeholder: re.Match[str]) -> str:
            depth = int(placeholder[1]) - 1
            style = value(levels.get(depth), "numFmt")
            if style == "none":
                return ""
            if legal:  # legal numbering uses digits at every level
                style = "decimal"
            return numeral(counts.get(depth, 1), NUMERALS.get(style, "1"))

        label = re.sub(r"%(\d)", number, value(levels[level], "lvlText"))
        return label and f"{label} "

    def _count(
        self, instance: Element, definition: Element, levels: dict[int, Element], level: int
    ) -> dict[int, int]:
        """Advance a list's count at one level, and return the counts of all its levels.

        Lists that share a definition share its count, until one of them restarts it.
        """
        counts = self.counts[definition]
        for depth in range(level):
            counts.setdefault(depth, int(value(levels.get(depth), "start", "1")))
        first = int(value(levels.get(level), "start", "1"))
        counts[level] = counts.get(level, first - 1) + 1
        if (instance, level) not in self.begun:
            self.begun.add((instance, level))
            override = _index_by(find_all(instance, "lvlOverride"), "ilvl").get(str(level))
            counts[level] = int(value(override, "startOverride", str(counts[level])))
        for depth in range(level + 1, LEVELS):
            if level < int(value(levels.get(depth), "lvlRestart", str(LEVELS))):
                counts.pop(depth, None)
        return counts


@dataclass
class _References:
    """The numbering of one file's notes and comments, and the text that each comment is on."""

    notes: dict[tuple[str, str], str] = field(default_factory=dict)
    cited: dict[str, int] = field(default_factory=dict)
    commented: dict[str, str] = field(default_factory=dict)

    def label(self, kind: str, key: str) -> str:
        """Return a label such as "footnote 2", numbering each kind in the order first cited."""
        if (kind, key) not in self.notes:
            self.cited[kind] = self.cited.get(kind, 0) + 1
            self.notes[kind, key] = f"{kind} {self.cited[kind]}"
        return self.notes[kind, key]


@dataclass
class _WordField:
    """A field, such as a hyperlink, that has begun and not yet ended."""

    code: str = ""
    showing: bool = False  # past its code, in its result


class _PartReader:
    """Reads the paragraphs and tables of one part of a Word file, such as its body or a header."""

    def __init__(self, part: OfficePart, styles: _WordStyles, references: _References) -> None:
        self.part = part
        self.styles = styles
        self.references = references
        self.fields: list[_WordField] = []
        self.open_comments: dict[str, list[str]] = {}

    def read(self, container: Element) -> str:
        """Return the text of the paragraphs and tables in an element."""
        return join_blocks([self._block(node) for node in container])

    def _block(self, node: Element) -> str:
        match tag(node):
            case "p":
                return self._paragraph(node)
            case "tbl":
                return markdown_table([self._row(row) for row in _children_named(node, "tr")])
            case "AlternateContent":
                return self.read(preferred_content(node))
            case "altChunk":
                return describe_graphic(node, self.part, "")
            case "commentRangeStart" | "commentRangeEnd":
                self._comment_range(node)
        if tag(node).endswith("Pr"):  # properties hold no text
            return ""
        return self.read(node)

    def _paragraph(self, node: Element) -> str:
        paragraph = Paragraph()
        self._inline(node, paragraph, ())
        for words in self.open_comments.values():
            words.append(" ")
        is_deleted = find(node, "pPr/rPr/del") is not None and not paragraph.text()
        prefix = "" if is_deleted else self.styles.prefix(find(node, "pPr"))
        written = paragraph.write(prefix)
        if written and prefix.startswith("#"):
            return f"\n{written}"
        return written

    def _row(self, row: Element) -> list[str]:
        """Return a table row's texts, one for each column of the grid."""
        cells = [""] * min(int(value(row, "trPr/gridBefore", "0")), MAX_COLUMNS)
        for cell in _children_named(row, "tc"):
            text = self.read(cell).strip()
            for name, mark in (("vMerge", MERGED_ABOVE), ("hMerge", MERGED_LEFT)):
                merge = find(cell, f"tcPr/{name}")
                continues_merge = merge is not None and attribute(merge, "val") != "restart"
                if continues_merge and not text:
                    text = mark
            if shade := _shading(find(cell, "tcPr/shd")):
                text = f"{text} [cell {shade}]".strip()
            span = min(int(value(cell, "tcPr/gridSpan", "1")), MAX_COLUMNS)
            cells += [text, *[MERGED_LEFT] * (span - 1)]
        return cells

    def _inline(self, parent: Element, paragraph: Paragraph, marks: Marks) -> None:
        """Add an element's runs, links, equations and tracked changes to the paragraph."""
        for node in parent:
            name = tag(node)
            if name == "r":
                self._run(node, paragraph, marks)
            elif name in ADDED:
                self._inline(node, paragraph, (*marks, ADDED[name] + _change_byline(node)))
            elif name in REMOVED:
                self._removal(node, paragraph, marks)
            elif name == "hyperlink":
                self._inline(node, paragraph, marks + _link(self.part.target(node)))
            elif name == "fldSimple":
                self._inline(node, paragraph, marks + _field_link(attribute(node, "instr")))
            elif name == "oMath":
                paragraph.add(f"${equation_text(node)}$", marks)
            elif name == "AlternateContent":
                self._inline(preferred_content(node), paragraph, marks)
            elif name.startswith("commentRange"):
                self._comment_range(node)
            elif not name.endswith("Pr"):
                self._inline(node, paragraph, marks)

    def _removal(self, node: Element, paragraph: Paragraph, marks: Marks) -> None:
        """Note a tracked deletion or move, with the words that came before it."""
        removed = Paragraph()
        self._inline(node, removed, marks)
        text = " ".join([removed.text(), *removed.after]).strip()
        if not text:
            return
        note = REMOVED[tag(node)] + _change_byline(node)
        preceding = "".join(span for span, _ in paragraph.spans[-3:])
        before = preceding[-CONTEXT_CHARS:].strip()
        if before:
            note += f" after {quote_excerpt(before)}"
        note += f': "{text}"'
        formatting = "; ".join(removed.marked())
        if formatting:
            note += f" (in it, {formatting})"
        paragraph.notes.append(note)

    def _run(self, run: Element, paragraph: Paragraph, marks: Marks) -> None:
        """Add a run's text and formatting to the paragraph, and its text to any open comments."""
        properties = find(run, "rPr")
        text = "".join([self._content(node, paragraph) for node in run])
        if value(properties, "vertAlign") == "superscript" and not text.startswith("["):
            text = superscript(text)
        for open_field in self.fields:
            if open_field.showing:
                marks += _field_link(open_field.code)
        looks = self.styles.marks(properties)
        if any(mark.startswith("link") for mark in marks):  # every link is blue and underlined
            looks = tuple(look for look in looks if not look.startswith(("colour", "underlined")))
        paragraph.add(text, marks + looks)
        for words in self.open_comments.values():
            words.append(text)

    def _content(self, node: Element, paragraph: Paragraph) -> str:
        """Return the text of one child of a run. Comments and drawings go into `paragraph`."""
        name = tag(node)
        match name:
            case "t" | "delText":
                return str(node.text or "")
            case "sym":
                return _symbol(attribute(node, "font"), chr(int(attribute(node, "char"), 16)))
            case "footnoteReference" | "endnoteReference" | "commentReference":
                kind = name.removesuffix("Reference")
                label = self.references.label(kind, attribute(node, "id"))
                if kind != "comment":
                    return f"[{label}]"
                paragraph.notes.append(label)
            case "fldChar":
                return self._field_mark(node)
            case "instrText" | "delInstrText" if self.fields:
                self.fields[-1].code += node.text or ""
            case "ruby":
                base = "".join(piece.text for piece in find_all(node, "rubyBase//t"))
                reading = "".join(piece.text for piece in find_all(node, "rt//t"))
                return f"{base}({reading})"
            case "drawing" | "pict" | "object" | "AlternateContent":
                paragraph.after += self._drawing(node, "")
        return CHARACTERS.get(name, "")

    def _field_mark(self, node: Element) -> str:
        """Track a field's start, result or end, and return its value if it is a form field."""
        kind = attribute(node, "fldCharType")
        if kind == "begin":
            self.fields.append(_WordField())
        elif self.fields and kind == "separate":
            self.fields[-1].showing = True
        elif self.fields:
            self.fields.pop()
        return _form_value(find(node, "ffData"))

    def _comment_range(self, node: Element) -> None:
        """Start or stop collecting the text that a comment is on."""
        key = attribute(node, "id")
        if tag(node) == "commentRangeStart":
            self.open_comments[key] = []
        else:
            self.references.commented[key] = "".join(self.open_comments.pop(key, [])).strip()

    def _drawing(self, node: Element, alt: str) -> list[str]:
        """Describe the text boxes and graphics in a drawing, given its description so far."""
        match tag(node):
            case "txbxContent":
                text = self.read(node).strip()
                return [f"[Text box: {text}]"] if text else []
            case "textpath" if attribute(node, "string"):
                return [f"[Word art: {attribute(node, 'string')}]"]
            case "shape":
                alt = alt_text(node) or alt
            case _:
                alt = alt_text(find(node, "docPr")) or alt
        if graphic := describe_graphic(node, self.part, alt):
            return [graphic]
        children = preferred_content(node) if tag(node) == "AlternateContent" else node
        descriptions = []
        for child in children:
            descriptions += self._drawing(child, alt)
        return descriptions


def read_docx(package: Package) -> Document:
    """Return a Word file's headers, body, footers, notes and comments as text."""
    main = OfficePart(package, package.main_part())
    body = find(main.root, "body")
    if body is None:
        raise UnreadableError("it is damaged: the document has no body")
    styles = _WordStyles(
        package.related_xml(main.name, "styles"), package.related_xml(main.name, "numbering")
    )
    references = _References()
    text = _PartReader(main, styles, references).read(body).strip("\n")

    def readers(kind: str) -> list[_PartReader]:
        return [_PartReader(part, styles, references) for part in main.related(kind)]

    parts = [
        _headers_or_footers("Header", readers("header")),
        text,
        _headers_or_footers("Footer", readers("footer")),
    ]
    for kind in ("footnote", "endnote"):
        for reader in readers(f"{kind}s"):
            parts.append(_notes(kind, reader))
    threads = package.related_xml(main.name, "commentsExtended")
    for reader in readers("comments"):
        parts.append(_comments(reader, threads))
    return Document(join_blocks(parts, "\n\n"))


def _shading(setting: Element) -> str:
    """Describe a background colour, or return "" for white or automatic."""
    fill = attribute(setting, "fill", "auto").upper()
    return "" if fill in ("AUTO", "FFFFFF") else f"shaded #{fill}"


def _mark(name: str, setting: Element) -> str:
    """Describe one setting of a run's formatting, or return "" if it is off or unimportant."""
    choice = attribute(setting, "val")
    if name == "shd":
        return _shading(setting)
    if choice in OFF:
        return ""
    if name == "highlight":
        return f"highlighted {choice}"
    if name == "color" and choice not in ("auto", "000000"):
        return f"colour #{choice}"
    return SWITCHES.get(name, "")


def _heading_rank(lineage: list[Element], layers: list[Element]) -> int:
    """Return a paragraph's heading level, counted from 1, or 0 for body text."""
    outline = _first_value(layers, "outlineLvl")
    if outline.isdigit():
        return int(outline) + 1 if int(outline) < LEVELS else 0
    for style in lineage:
        if named := re.fullmatch(r"title|heading (\d)", value(style, "name").lower()):
            return int(named[1] or 1)
    return 0


def _first_value(layers: list[Element], path: str) -> str:
    """Return the value at `path` in the first layer that sets it."""
    for layer in layers:
        found = value(layer, path)
        if found:
            return found
    return ""


def _index_by(elements: list[Element], name: str) -> dict[str, Element]:
    return {attribute(element, name): element for element in elements}


def _children_named(parent: Element, name: str) -> list[Element]:
    """Return the children of one name, also where a content control wraps them."""
    found = []
    for child in parent:
        if tag(child) == name:
            found.append(child)
        else:
            found += _children_named(child, name)
    return found


def _change_byline(node: Element) -> str:
    return byline(attribute(node, "author"), attribute(node, "date"))


def _link(address: str) -> Marks:
    return (f"link to <{address}>",) if address else ()


def _field_link(code: str) -> Marks:
    """Return the link in a HYPERLINK field's code, or no marks for any other field."""
    found = HYPERLINK_FIELD.match(code)
    return _link(found[1]) if found else ()


def _form_value(form: Element) -> str:
    """Return a check box's state or a drop-down list's choice, or "" for other fields."""
    box = find(form, "checkBox")
    if box is not None:
        ticked = find(box, "checked")
        state = value(box, "default", "0") if ticked is None else attribute(ticked, "val")
        return "☐" if state in OFF else "☒"
    choices = find_all(form, "ddList/listEntry")[int(value(form, "ddList/result", "0")) :]
    return attribute(choices[0], "val") if choices else ""


def _symbol(font: str, character: str) -> str:
    """Return the Unicode character for a symbol, or its font and number if it is unknown.

    Symbol fonts keep their glyphs in a private range, at the places of Latin letters.
    """
    key = chr(ord(character) & 0xFF)
    known = {"Symbol": SYMBOL_FONT, "Wingdings": WINGDINGS}.get(font, {})
    if known or character >= "\uf000":
        return known.get(key, f"[{font} symbol {ord(key)}]")
    return character


def _headers_or_footers(label: str, readers: list[_PartReader]) -> str:
    """Return each distinct header or footer once, in brackets after `label`."""
    texts = dict.fromkeys(reader.read(reader.part.root).strip() for reader in readers)
    return join_blocks([f"[{label}: {text}]" for text in texts if text])


def _notes(kind: str, reader: _PartReader) -> str:
    """Return the section of footnotes or endnotes, in the order in which they are cited."""
    notes = {}
    for note in find_all(reader.part.root, kind):
        if attribute(note, "type", "normal") == "normal":  # the others are separator lines
            label = reader.references.label(kind, attribute(note, "id"))
            notes[label] = reader.read(note).strip()
    lines = []
    for label in reader.references.notes.values():
        if label in notes:
            lines.append(f"[{label}] {notes[label]}")
    return _section(f"{kind.title()}s", lines)


def _comments(reader: _PartReader, threads: Element) -> str:
    """Return the section of comments, each with its author and what it is on or replies to."""
    states = {attribute(state, "paraId"): state for state in find_all(threads, "commentEx")}
    references = reader.references
    labels = {}  # by the id of a comment's last paragraph, which is how replies refer to it
    lines = []
    for comment in find_all(reader.part.root, "comment"):
        key = attribute(comment, "id")
        last = attribute(find(comment, "p[last()]"), "paraId")
        label = references.label("comment", key)
        labels[last] = label
        label += byline(attribute(comment, "author"), attribute(comment, "date"))
        parent = attribute(states.get(last), "paraIdParent")
        about = references.commented.get(key)
        if parent:
            label += f", replying to {labels.get(parent, 'another')}"
        elif about:
            label += f", about {quote_excerpt(about)}"
        if attribute(states.get(last), "done") == "1":
            label += ", resolved"
        lines.append(f"[{label}] {reader.read(comment).strip()}")
    return _section("Comments", lines)


def _section(heading: str, lines: list[str]) -> str:
    return join_blocks([f"## {heading}", *lines]) if lines else ""
