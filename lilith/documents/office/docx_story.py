"""The paragraphs and tables of one part of a Word file: its body, a header, its notes."""

import re
from dataclasses import dataclass, field

from lilith.documents.office import writing
from lilith.documents.office.docx_styles import OFF, Styles, shading
from lilith.documents.office.drawings import Part, alt_text, chosen, describe_graphic
from lilith.documents.office.equations import linear
from lilith.documents.office.writing import Marks, Paragraph, blocks, by, quoted
from lilith.documents.xmltree import Element, attribute, find, find_all, tag, value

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
