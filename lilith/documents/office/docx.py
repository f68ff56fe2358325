"""A Word file: headers, body, footers, notes and comments."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from lilith.documents.document import Document, UnreadableError
from lilith.documents.office import blocks as writing
from lilith.documents.office.blocks import Marks, Paragraph, blocks, by, numeral, quoted
from lilith.documents.office.drawings import Part, alt_text, chosen, describe_graphic, linear
from lilith.documents.zip_package import Element, Package, attribute, find, find_all, tag, value

# MERGED docx_styles: What Word's styles and list definitions make of a paragraph: a heading, a bullet or a number.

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


class Styles:
    def __init__(self, styles: Element, numbering: Element) -> None:
        self.styles = _by(find_all(styles, "style"), "styleId")
        self.lists = _by(find_all(numbering, "num"), "numId")
        self.definitions = _by(find_all(numbering, "abstractNum"), "abstractNumId")
        self.counts: dict[Element, dict[int, int]] = defaultdict(dict)
        self.begun: set[tuple[Element, int]] = set()

    def prefix(self, properties: Element) -> str:
        """What goes before a paragraph's text. Counts the paragraph, so ask once and in order."""
        lineage = self._lineage(value(properties, "pStyle"))
        layers = [properties, *(find(style, "pPr") for style in lineage)]
        level = min(int(_first(layers, "numPr/ilvl") or 0), LEVELS - 1)
        label = self._label(self.lists.get(_first(layers, "numPr/numId")), level)
        if rank := _heading_rank(lineage, layers):
            return f"{'#' * min(rank, 6)} {label}"
        return "  " * level + label if label else ""

    def marks(self, properties: Element) -> Marks:
        """A run's telling formatting, set on it or by its character style."""
        if properties is None:
            return ()
        lineage = self._lineage(value(properties, "rStyle"))
        layers = [*(find(style, "rPr") for style in reversed(lineage)), properties]
        settings = {tag(item): item for layer in layers for item in find_all(layer, "*")}
        return tuple(filter(None, (_mark(name, settings[name]) for name in sorted(settings))))

    def _lineage(self, name: str) -> list[Element]:
        lineage: list[Element] = []
        while name in self.styles and self.styles[name] not in lineage:
            lineage.append(self.styles[name])
            name = value(self.styles[name], "basedOn")
        return lineage

    def _definition(self, instance: Element) -> Element:
        definition = self.definitions.get(value(instance, "abstractNumId"))
        if style := value(definition, "numStyleLink"):
            linked = self.lists.get(value(self.styles.get(style), "pPr/numPr/numId"))
            return self.definitions.get(value(linked, "abstractNumId"))
        return definition

    def _label(self, instance: Element, level: int) -> str:
        if (definition := self._definition(instance)) is None:
            return ""
        own = [*find_all(definition, "lvl"), *find_all(instance, "lvlOverride/lvl")]
        levels = {int(attribute(one, "ilvl", "0")): one for one in own}
        counts = self._count(instance, definition, levels, level)
        if value(levels.get(level), "numFmt", "" if level in levels else "bullet") == "bullet":
            return "- "
        legal = find(levels[level], "isLgl") is not None

        def number(placeholder: re.Match[str]) -> str:
            depth = int(placeholder[1]) - 1
            style = value(levels.get(depth), "numFmt")
            written = numeral(counts.get(depth, 1), "1" if legal else NUMERALS.get(style, "1"))
            return "" if style == "none" else written

        label = re.sub(r"%(\d)", number, value(levels[level], "lvlText"))
        return label and f"{label} "

    def _count(
        self, instance: Element, definition: Element, levels: dict[int, Element], level: int
    ) -> dict[int, int]:
        """Lists that share a definition share its count, until one of them restarts it."""
        counts = self.counts[definition]
        for depth in range(level):
            counts.setdefault(depth, int(value(levels.get(depth), "start", "1")))
        first = int(value(levels.get(level), "start", "1"))
        counts[level] = counts.get(level, first - 1) + 1
        if (instance, level) not in self.begun:
            self.begun.add((instance, level))
            override = _by(find_all(instance, "lvlOverride"), "ilvl").get(str(level))
            counts[level] = int(value(override, "startOverride", str(counts[level])))
        for depth in range(level + 1, LEVELS):
            if level < int(value(levels.get(depth), "lvlRestart", str(LEVELS))):
                counts.pop(depth, None)
        return counts


def shading(setting: Element) -> str:
    fill = attribute(setting, "fill", "auto").upper()
    return "" if fill in ("AUTO", "FFFFFF") else f"shaded #{fill}"


def _mark(name: str, setting: Element) -> str:
    chosen = attribute(setting, "val")
    if name == "shd":
        return shading(setting)
    if chosen in OFF:
        return ""
    if name == "highlight":
        return f"highlighted {chosen}"
    if name == "color" and chosen not in ("auto", "000000"):
        return f"colour #{chosen}"
    return SWITCHES.get(name, "")


def _heading_rank(lineage: list[Element], layers: list[Element]) -> int:
    if (outline := _first(layers, "outlineLvl")).isdigit():
        return int(outline) + 1 if int(outline) < LEVELS else 0
    for style in lineage:
        if named := re.fullmatch(r"title|heading (\d)", value(style, "name").lower()):
            return int(named[1] or 1)
    return 0


def _first(layers: list[Element], path: str) -> str:
    return next(filter(None, (value(layer, path) for layer in layers)), "")


def _by(elements: list[Element], name: str) -> dict[str, Element]:
    return {attribute(element, name): element for element in elements}


# MERGED docx_story: The paragraphs and tables of one part of a Word file: its body, a header, its notes.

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


@dataclass
class References:
    """What the parts of one file share: notes in the order cited, and what comments are about."""

    notes: dict[tuple[str, str], str] = field(default_factory=dict)
    cited: dict[str, int] = field(default_factory=dict)
    commented: dict[str, str] = field(default_factory=dict)

    def label(self, kind: str, key: str) -> str:
        if (kind, key) not in self.notes:
            self.cited[kind] = self.cited.get(kind, 0) + 1
            self.notes[kind, key] = f"{kind} {self.cited[kind]}"
        return self.notes[kind, key]


@dataclass
class Field:
    code: str = ""
    showing: bool = False  # past its code, in its result


class Story:
    def __init__(self, part: Part, styles: Styles, references: References) -> None:
        self.part, self.styles, self.references = part, styles, references
        self.fields: list[Field] = []
        self.open_comments: dict[str, list[str]] = {}

    def read(self, container: Element) -> str:
        return blocks([self._block(node) for node in container])

    def _block(self, node: Element) -> str:
        match tag(node):
            case "p":
                return self._paragraph(node)
            case "tbl":
                return writing.table([self._row(row) for row in _within(node, "tr")])
            case "AlternateContent":
                return self.read(chosen(node))
            case "altChunk":
                return describe_graphic(node, self.part, "")
            case "commentRangeStart" | "commentRangeEnd":
                self._comment_range(node)
        return "" if tag(node).endswith("Pr") else self.read(node)

    def _paragraph(self, node: Element) -> str:
        paragraph = Paragraph()
        self._inline(node, paragraph, ())
        for words in self.open_comments.values():
            words.append(" ")
        gone = find(node, "pPr/rPr/del") is not None and not paragraph.text()
        prefix = "" if gone else self.styles.prefix(find(node, "pPr"))
        written = paragraph.write(prefix)
        return f"\n{written}" if written and prefix.startswith("#") else written

    def _row(self, row: Element) -> list[str]:
        cells = [""] * min(int(value(row, "trPr/gridBefore", "0")), writing.MAX_COLUMNS)
        for cell in _within(row, "tc"):
            text = self.read(cell).strip()
            for name, mark in (("vMerge", writing.MERGED_ABOVE), ("hMerge", writing.MERGED_LEFT)):
                if (merge := find(cell, f"tcPr/{name}")) is not None:
                    text = text or (mark if attribute(merge, "val") != "restart" else "")
            if shade := shading(find(cell, "tcPr/shd")):
                text = f"{text} [cell {shade}]".strip()
            span = min(int(value(cell, "tcPr/gridSpan", "1")), writing.MAX_COLUMNS)
            cells += [text, *[writing.MERGED_LEFT] * (span - 1)]
        return cells

    def _inline(self, parent: Element, paragraph: Paragraph, marks: Marks) -> None:
        for node in parent:
            name = tag(node)
            if name == "r":
                self._run(node, paragraph, marks)
            elif name in ADDED:
                self._inline(node, paragraph, (*marks, ADDED[name] + _change(node)))
            elif name in REMOVED:
                self._removal(node, paragraph, marks)
            elif name == "hyperlink":
                self._inline(node, paragraph, marks + _link(self.part.target(node)))
            elif name == "fldSimple":
                self._inline(node, paragraph, marks + _field_link(attribute(node, "instr")))
            elif name == "oMath":
                paragraph.add(f"${linear(node)}$", marks)
            elif name == "AlternateContent":
                self._inline(chosen(node), paragraph, marks)
            elif name.startswith("commentRange"):
                self._comment_range(node)
            elif not name.endswith("Pr"):
                self._inline(node, paragraph, marks)

    def _removal(self, node: Element, paragraph: Paragraph, marks: Marks) -> None:
        removed = Paragraph()
        self._inline(node, removed, marks)
        if text := " ".join([removed.text(), *removed.after]).strip():
            before = "".join(text for text, _ in paragraph.spans[-3:])[-CONTEXT_CHARS:].strip()
            place = f" after {quoted(before)}" if before else ""
            within = f" (in it, {marked})" if (marked := "; ".join(removed.marked())) else ""
            paragraph.notes.append(f'{REMOVED[tag(node)]}{_change(node)}{place}: "{text}"{within}')

    def _run(self, run: Element, paragraph: Paragraph, marks: Marks) -> None:
        properties = find(run, "rPr")
        text = "".join([self._content(node, paragraph) for node in run])
        if value(properties, "vertAlign") == "superscript" and not text.startswith("["):
            text = writing.raised(text)
        for open_field in self.fields:
            marks += _field_link(open_field.code) if open_field.showing else ()
        looks = self.styles.marks(properties)
        if any(mark.startswith("link") for mark in marks):  # every link is blue and underlined
            looks = tuple(look for look in looks if not look.startswith(("colour", "underlined")))
        paragraph.add(text, marks + looks)
        for words in self.open_comments.values():
            words.append(text)

    def _content(self, node: Element, paragraph: Paragraph) -> str:
        match name := tag(node):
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
                base, reading = (find_all(node, f"{side}//t") for side in ("rubyBase", "rt"))
                return "".join(t.text for t in base) + f"({''.join(t.text for t in reading)})"
            case "drawing" | "pict" | "object" | "AlternateContent":
                paragraph.after += self._drawing(node, "")
        return CHARACTERS.get(name, "")

    def _field_mark(self, node: Element) -> str:
        kind = attribute(node, "fldCharType")
        if kind == "begin":
            self.fields.append(Field())
        elif self.fields and kind == "separate":
            self.fields[-1].showing = True
        elif self.fields:
            self.fields.pop()
        return _form_value(find(node, "ffData"))

    def _comment_range(self, node: Element) -> None:
        key = attribute(node, "id")
        if tag(node) == "commentRangeStart":
            self.open_comments[key] = []
        else:
            self.references.commented[key] = "".join(self.open_comments.pop(key, [])).strip()

    def _drawing(self, node: Element, alt: str) -> list[str]:
        match tag(node):
            case "txbxContent":
                text = self.read(node).strip()
                return [f"[Text box: {text}]"] if text else []
            case "textpath" if words := attribute(node, "string"):
                return [f"[Word art: {words}]"]
            case "shape":
                alt = alt_text(node) or alt
            case _:
                alt = alt_text(find(node, "docPr")) or alt
        if graphic := describe_graphic(node, self.part, alt):
            return [graphic]
        children = chosen(node) if tag(node) == "AlternateContent" else node
        return [text for child in children for text in self._drawing(child, alt)]


def _within(parent: Element, name: str) -> list[Element]:
    """Children of one name, also where a content control wraps them."""
    return [
        found
        for child in parent
        for found in ([child] if tag(child) == name else _within(child, name))
    ]


def _change(node: Element) -> str:
    return by(attribute(node, "author"), attribute(node, "date"))


def _link(address: str) -> Marks:
    return (f"link to <{address}>",) if address else ()


def _field_link(code: str) -> Marks:
    return _link(found[1]) if (found := HYPERLINK_FIELD.match(code)) else ()


def _form_value(form: Element) -> str:
    if (box := find(form, "checkBox")) is not None:
        ticked = find(box, "checked")
        state = value(box, "default", "0") if ticked is None else attribute(ticked, "val")
        return "☐" if state in OFF else "☒"
    choices = find_all(form, "ddList/listEntry")[int(value(form, "ddList/result", "0")) :]
    return attribute(choices[0], "val") if choices else ""


def _symbol(font: str, character: str) -> str:
    """Symbol fonts keep their glyphs in a private range, at the places of Latin letters."""
    key = chr(ord(character) & 0xFF)
    known = {"Symbol": SYMBOL_FONT, "Wingdings": WINGDINGS}.get(font, {})
    private = character >= "\uf000" or known
    return known.get(key, f"[{font} symbol {ord(key)}]") if private else character


# MERGED docx: A Word file: headers, body, footers, notes and comments.


def read_docx(package: Package) -> Document:
    main = Part(package, package.main_part())
    if (body := find(main.root, "body")) is None:
        raise UnreadableError("it is damaged: the document has no body")
    styles = Styles(*(package.related_xml(main.name, kind) for kind in ("styles", "numbering")))
    references = References()
    text = Story(main, styles, references).read(body).strip("\n")

    def stories(kind: str) -> list[Story]:
        return [Story(part, styles, references) for part in main.related(kind)]

    parts = [_margins("Header", stories("header")), text, _margins("Footer", stories("footer"))]
    for kind in ("footnote", "endnote"):
        parts += [_notes(kind, story) for story in stories(f"{kind}s")]
    threads = package.related_xml(main.name, "commentsExtended")
    parts += [_comments(story, threads) for story in stories("comments")]
    return Document(blocks(parts, "\n\n"))


def _margins(label: str, stories: list[Story]) -> str:
    texts = dict.fromkeys(story.read(story.part.root).strip() for story in stories)
    return blocks([f"[{label}: {text}]" for text in texts if text])


def _notes(kind: str, story: Story) -> str:
    notes = {
        story.references.label(kind, attribute(note, "id")): story.read(note).strip()
        for note in find_all(story.part.root, kind)
        if attribute(note, "type", "normal") == "normal"  # the others are separator lines
    }
    labels = [label for label in story.references.notes.values() if label in notes]
    return _section(f"{kind.title()}s", [f"[{label}] {notes[label]}" for label in labels])


def _comments(story: Story, threads: Element) -> str:
    states = {attribute(state, "paraId"): state for state in find_all(threads, "commentEx")}
    references = story.references
    labels, lines = {}, []
    for comment in find_all(story.part.root, "comment"):
        key, last = attribute(comment, "id"), attribute(find(comment, "p[last()]"), "paraId")
        label = labels[last] = references.label("comment", key)
        label += by(attribute(comment, "author"), attribute(comment, "date"))
        if parent := attribute(states.get(last), "paraIdParent"):
            label += f", replying to {labels.get(parent, 'another')}"
        elif about := references.commented.get(key):
            label += f", about {quoted(about)}"
        if attribute(states.get(last), "done") == "1":
            label += ", resolved"
        lines.append(f"[{label}] {story.read(comment).strip()}")
    return _section("Comments", lines)


def _section(heading: str, lines: list[str]) -> str:
    return blocks([f"## {heading}", *lines]) if lines else ""
