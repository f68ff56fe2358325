"""Read a PowerPoint file (pptx), slide by slide, with its notes and comments."""

import re

from lilith.documents.document import Document, counted
from lilith.documents.office.blocks import (
    Marks,
    Paragraph,
    byline,
    join_blocks,
    markdown_table,
    numeral,
    superscript,
)
from lilith.documents.office.drawings import (
    OfficePart,
    alt_text,
    describe_graphic,
    equation_text,
    preferred_content,
)
from lilith.documents.office.slide_order import Area, in_reading_order
from lilith.documents.structure import slide_mark
from lilith.documents.tables import MERGED_ABOVE, MERGED_LEFT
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
MASTER_TYPES = {"ctrTitle": "title", "subTitle": "body", "obj": "body", "": "body"}
PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


def read_pptx(package: Package) -> Document:
    """Return a presentation's sections and slides as text."""
    main = OfficePart(package, package.main_part())
    authors = {}
    for part in main.related("commentAuthors") + main.related("authors"):
        for author in part.root:
            authors[attribute(author, "id")] = attribute(author, "name")
    sections = {}  # names, by the id of each section's first slide
    for element in find_all(main.root, ".//sectionLst/section"):
        first_slide = attribute(find(element, "sldIdLst/sldId"), "id")
        sections[first_slide] = attribute(element, "name")
    entries = find_all(main.root, "sldIdLst/sldId")
    parts = [f"Presentation, {counted(len(entries), 'slide')}."]
    for number, entry in enumerate(entries, 1):
        if section := sections.get(entry.get("id")):
            parts.append(f"# Section: {section}")
        parts.append(_slide(OfficePart(package, main.target(entry)), number, authors))
    return Document(join_blocks(parts, "\n\n"))


def _slide(slide: OfficePart, number: int, authors: dict[str, str]) -> str:
    """Return a slide's title, other shapes, speaker notes and comments."""
    if slide.root is None:
        return f"{slide_mark(number)}\n[This slide is missing from the file.]"
    hidden = attribute(slide.root, "show", "1") not in ON
    parts = [slide_mark(number, hidden=hidden)]
    parts += _shapes(find_all(slide.root, "cSld/spTree/*"), slide)
    for background in find_all(slide.root, "cSld/bg//blip"):
        parts.append(describe_graphic(background, slide, "the background"))
    for notes in slide.related("notesSlide"):
        spoken = []
        for shape in find_all(notes.root, "cSld/spTree/*"):
            if _placeholder_type(shape) in ("", "body"):
                spoken.append(_shape(shape, notes))
        text = join_blocks(spoken)
        if text:
            parts.append(f"[Speaker notes: {text}]")
    for comments in slide.related("comments"):
        for comment in comments.root.iter("{*}cm", "{*}reply"):
            parts.append(_comment(comment, comments, authors))
    return join_blocks(parts).rstrip()


def _comment(comment: Element, part: OfficePart, authors: dict[str, str]) -> str:
    """Return a comment or a reply in brackets, with its author and date."""
    reply = tag(comment) == "reply" or find(comment, "extLst//parentCm") is not None
    date = attribute(comment, "dt") or attribute(comment, "created")
    resolved = ", resolved" if attribute(comment, "status") == "resolved" else ""
    said = text_of(find(comment, "text")) or _text_body(find(comment, "txBody"), part)
    author = byline(authors.get(attribute(comment, "authorId"), ""), date)
    return f"[{'Reply' if reply else 'Comment'}{author}{resolved}: {said}]"


def _placeholder_type(shape: Element) -> str:
    return attribute(find(shape, "*/nvPr/ph"), "type")


def _is_title(shape: Element) -> bool:
    return _placeholder_type(shape) in ("title", "ctrTitle")


def _shapes(shapes: list[Element], part: OfficePart) -> list[str]:
    """Return the texts of a slide's or a group's shapes: the title, then the rest as they stand."""
    titles = [_shape(shape, part) for shape in shapes if _is_title(shape)]
    others = [(shape, _shape(shape, part)) for shape in shapes if not _is_title(shape)]
    others = [(shape, text) for shape, text in others if text]
    if len(others) < 2:
        return titles + [text for _, text in others]
    inherited = _inherited_areas(part) if any(_area(shape) is None for shape, _ in others) else {}
    placed = []
    for shape, text in others:
        placed.append((_area(shape) or inherited.get(_placeholder_index(shape)), text))
    return titles + in_reading_order(placed)


def _area(shape: Element) -> Area | None:
    """Return where a shape says that it stands, or None if it does not say."""
    if tag(shape) == "AlternateContent":
        return next(filter(None, map(_area, preferred_content(shape))), None)
    for transform in find_all(shape, "xfrm") + find_all(shape, "*/xfrm"):
        corner, size = find(transform, "off"), find(transform, "ext")
        numbers = [attribute(corner, "x"), attribute(corner, "y")]
        numbers += [attribute(size, "cx"), attribute(size, "cy")]
        if all(re.fullmatch(r"-?\d{1,18}", number) for number in numbers):
            return Area(*map(float, numbers))
    return None


def _inherited_areas(slide: OfficePart) -> dict[str, Area | None]:
    """Return where the slide's layout, or else its master, puts each placeholder, by index."""
    areas = {}
    for layout in slide.related("slideLayout"):
        by_type = {}
        for master in layout.related("slideMaster"):
            for shape in find_all(master.root, "cSld/spTree/*"):
                by_type[_placeholder_type(shape)] = _area(shape)
        for shape in find_all(layout.root, "cSld/spTree/*"):
            if index := _placeholder_index(shape):
                kind = _placeholder_type(shape)
                areas[index] = _area(shape) or by_type.get(MASTER_TYPES.get(kind, kind))
    return areas


def _placeholder_index(shape: Element) -> str:
    """Return the number that ties a placeholder to its layout, or "" for any other shape."""
    placeholder = find(shape, "*/nvPr/ph")
    return "" if placeholder is None else attribute(placeholder, "idx", "0")


def _shape(shape: Element, part: OfficePart) -> str:
    """Return the text, tables, graphics and links of a shape or a group of shapes."""
    if tag(shape) == "AlternateContent":
        return join_blocks([_shape(child, part) for child in preferred_content(shape)])
    properties = find(shape, "*/cNvPr")
    if properties is None or _placeholder_type(shape) == "sldNum":
        return ""
    alt = alt_text(properties)
    if tag(shape) == "grpSp":
        parts = _shapes(list(shape), part)
    else:
        text = _text_body(find(shape, "txBody"), part)
        if text and _is_title(shape):
            text = f"Title: {text}"
        parts = [text]
        for table in find_all(shape, ".//tbl"):
            parts.append(_table(table, part))
        graphics = dict.fromkeys(describe_graphic(node, part, alt) for node in shape.iter())
        parts += graphics
        if any(graphics):  # they already hold the description
            alt = ""
    if alt:
        parts.append(f"[Shape: {alt}]")
    for link in _link(properties, part):
        parts.append(f"[The shape is a {link}]")
    text = join_blocks(parts)
    if text and attribute(properties, "hidden") in ON:
        return f"[Hidden shape: {text}]"
    return text


def _table(table: Element, part: OfficePart) -> str:
    rows = []
    for row in find_all(table, "tr"):
        rows.append([_cell(cell, part) for cell in find_all(row, "tc")])
    return markdown_table(rows)


def _cell(cell: Element, part: OfficePart) -> str:
    """Return a table cell's text, saying if it is merged or shaded."""
    text = _text_body(find(cell, "txBody"), part)
    if attribute(cell, "hMerge") in ON:
        return text or MERGED_LEFT
    if attribute(cell, "vMerge") in ON:
        return text or MERGED_ABOVE
    fill = value(cell, "tcPr/solidFill/srgbClr")
    return f"{text} [cell shaded #{fill}]".strip() if fill not in ("", "FFFFFF") else text


def _text_body(body: Element, part: OfficePart) -> str:
    """Return the paragraphs of a shape or a cell, with their bullets and formatting."""
    counts: dict[int, int] = {}
    lines = []
    for node in find_all(body, "p"):
        paragraph = Paragraph()
        for child in node:
            properties = find(child, "rPr")
            paragraph.add(_run_text(child), _marks(properties) + _link(properties, part))
        if paragraph.text():
            lines.append(paragraph.write(_prefix(find(node, "pPr"), counts)))
    return join_blocks(lines)


def _run_text(node: Element) -> str:
    """Return the text of a run, a line break or an equation."""
    match tag(node):
        case "br":
            return "\n"
        case "m":
            return f"${''.join(map(equation_text, node))}$"  # inside an equation, `m` is a matrix
        case "AlternateContent":
            return "".join(map(_run_text, preferred_content(node)))
    text = "".join(t.text or "" for t in find_all(node, "t"))
    above = re.match("[1-9]", attribute(find(node, "rPr"), "baseline"))
    return superscript(text) if above else text


def _prefix(properties: Element, counts: dict[int, int]) -> str:
    """Return a paragraph's indent and its bullet or number, updating each level's count."""
    level = min(int(attribute(properties, "lvl", "0")), 8)
    before = counts.get(level, 0)
    for depth in range(level, 9):
        counts.pop(depth, None)
    indent = "  " * level
    numbering = find(properties, "buAutoNum")
    if numbering is None:
        return indent if find(properties, "buChar") is None else f"{indent}- "
    counts[level] = before + 1
    scheme = attribute(numbering, "type")
    start = int(attribute(numbering, "startAt", "1"))
    number = numeral(start + before, NUMERALS.get(scheme[:7], "1"))
    for ending, template in PUNCTUATION.items():
        if scheme.endswith(ending):
            return f"{indent}{template.format(number)} "
    return f"{indent}{number}. "


def _marks(properties: Element) -> Marks:
    """Return a run's formatting in words."""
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


def _link(properties: Element, part: OfficePart) -> Marks:
    addresses = map(part.target, find_all(properties, "hlinkClick"))
    return tuple(f"link to <{address}>" for address in addresses if address)
