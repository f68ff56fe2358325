"""A PowerPoint file, slide by slide, with notes and comments."""

import re

from lilith.documents.document import Document, counted
from lilith.documents.office import blocks as writing
from lilith.documents.office.blocks import Marks, Paragraph, blocks, by, numeral
from lilith.documents.office.drawings import Part, alt_text, chosen, describe_graphic, linear
from lilith.documents.zip_package import (
    Element,
    Package,
    attribute,
    find,
    find_all,
    tag,
    text_of,
    value,
)

ON = ("1", "true")
NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}
PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


def read_pptx(package: Package) -> Document:
    main = Part(package, package.main_part())
    authors = {
        attribute(author, "id"): attribute(author, "name")
        for part in main.related("commentAuthors") + main.related("authors")
        for author in part.root
    }
    sections = {
        attribute(find(section, "sldIdLst/sldId"), "id"): attribute(section, "name")
        for section in find_all(main.root, ".//sectionLst/section")
    }
    entries = find_all(main.root, "sldIdLst/sldId")
    parts = [f"Presentation, {counted(len(entries), 'slide')}."]
    for number, entry in enumerate(entries, 1):
        if section := sections.get(entry.get("id")):
            parts.append(f"# Section: {section}")
        parts.append(_slide(Part(package, main.target(entry)), number, authors))
    return Document(blocks(parts, "\n\n"))


def _slide(slide: Part, number: int, authors: dict[str, str]) -> str:
    if slide.root is None:
        return f"## Slide {number}\n[This slide is missing from the file.]"
    hidden = " (hidden)" if attribute(slide.root, "show", "1") not in ON else ""
    shapes = sorted(find_all(slide.root, "cSld/spTree/*"), key=lambda shape: not _is_title(shape))
    parts = [f"## Slide {number}{hidden}", *(_shape(shape, slide) for shape in shapes)]
    for notes in slide.related("notesSlide"):
        spoken = [s for s in find_all(notes.root, "cSld/spTree/*") if _role(s) in ("", "body")]
        if text := blocks([_shape(shape, notes) for shape in spoken]):
            parts.append(f"[Speaker notes: {text}]")
    for comments in slide.related("comments"):
        for comment in comments.root.iter("{*}cm", "{*}reply"):
            parts.append(_comment(comment, comments, authors))
    return blocks(parts).rstrip()


def _comment(comment: Element, part: Part, authors: dict[str, str]) -> str:
    reply = tag(comment) == "reply" or find(comment, "extLst//parentCm") is not None
    date = attribute(comment, "dt") or attribute(comment, "created")
    resolved = ", resolved" if attribute(comment, "status") == "resolved" else ""
    said = text_of(find(comment, "text")) or _body(find(comment, "txBody"), part)
    author = by(authors.get(attribute(comment, "authorId"), ""), date)
    return f"[{'Reply' if reply else 'Comment'}{author}{resolved}: {said}]"


def _role(shape: Element) -> str:
    return attribute(find(shape, "*/nvPr/ph"), "type")


def _is_title(shape: Element) -> bool:
    return _role(shape) in ("title", "ctrTitle")


def _shape(shape: Element, part: Part) -> str:
    if tag(shape) == "AlternateContent":
        return blocks([_shape(child, part) for child in chosen(shape)])
    properties = find(shape, "*/cNvPr")
    if properties is None or _role(shape) == "sldNum":
        return ""
    alt = alt_text(properties)
    if tag(shape) == "grpSp":
        parts = [_shape(child, part) for child in shape]
    else:
        text = _body(find(shape, "txBody"), part)
        parts = [f"Title: {text}" if text and _is_title(shape) else text]
        parts += [_table(table, part) for table in find_all(shape, ".//tbl")]
        graphics = dict.fromkeys(describe_graphic(node, part, alt) for node in shape.iter())
        parts += graphics
        alt = "" if any(graphics) else alt
    if alt:
        parts.append(f"[Shape: {alt}]")
    parts += [f"[The shape is a {link}]" for link in _link(properties, part)]
    text = blocks(parts)
    return f"[Hidden shape: {text}]" if text and attribute(properties, "hidden") in ON else text


def _table(table: Element, part: Part) -> str:
    rows = [find_all(row, "tc") for row in find_all(table, "tr")]
    return writing.table([[_cell(cell, part) for cell in row] for row in rows])


def _cell(cell: Element, part: Part) -> str:
    text = _body(find(cell, "txBody"), part)
    if attribute(cell, "hMerge") in ON:
        return text or writing.MERGED_LEFT
    if attribute(cell, "vMerge") in ON:
        return text or writing.MERGED_ABOVE
    fill = value(cell, "tcPr/solidFill/srgbClr")
    return f"{text} [cell shaded #{fill}]".strip() if fill not in ("", "FFFFFF") else text


def _body(body: Element, part: Part) -> str:
    counts: dict[int, int] = {}
    lines = []
    for node in find_all(body, "p"):
        paragraph = Paragraph()
        for child in node:
            properties = find(child, "rPr")
            paragraph.add(_words(child), _marks(properties) + _link(properties, part))
        if paragraph.text():
            lines.append(paragraph.write(_prefix(find(node, "pPr"), counts)))
    return blocks(lines)


def _words(node: Element) -> str:
    match tag(node):
        case "br":
            return "\n"
        case "m":
            return f"${''.join(map(linear, node))}$"  # inside an equation, `m` is a matrix
        case "AlternateContent":
            return "".join(map(_words, chosen(node)))
    text = "".join(t.text or "" for t in find_all(node, "t"))
    above = re.match("[1-9]", attribute(find(node, "rPr"), "baseline"))
    return writing.raised(text) if above else text


def _prefix(properties: Element, counts: dict[int, int]) -> str:
    level = min(int(attribute(properties, "lvl", "0")), 8)
    before = counts.get(level, 0)
    for depth in range(level, 9):
        counts.pop(depth, None)
    if (numbering := find(properties, "buAutoNum")) is None:
        return "  " * level + ("" if find(properties, "buChar") is None else "- ")
    counts[level] = before + 1
    scheme = attribute(numbering, "type")
    number = numeral(
        int(attribute(numbering, "startAt", "1")) + before, NUMERALS.get(scheme[:7], "1")
    )
    shape = next((shape for end, shape in PUNCTUATION.items() if scheme.endswith(end)), "{}.")
    return f"{'  ' * level}{shape.format(number)} "


def _marks(properties: Element) -> Marks:
    colour = value(properties, "solidFill/srgbClr")
    applies = {
        "bold": attribute(properties, "b") in ON,
        "italic": attribute(properties, "i") in ON,
        "underlined": attribute(properties, "u", "none") != "none",
        "struck out": attribute(properties, "strike", "noStrike") != "noStrike",
        "highlighted": find(properties, "highlight") is not None,
        f"colour #{colour}": colour not in ("", "000000", "FFFFFF"),
    }
    return tuple(mark for mark in applies if applies[mark])


def _link(properties: Element, part: Part) -> Marks:
    addresses = map(part.target, find_all(properties, "hlinkClick"))
    return tuple(f"link to <{address}>" for address in addresses if address)
