"""Describe the pictures, charts, SmartArt and equations that Office's formats store alike."""

import math
import re
from collections import defaultdict
from datetime import datetime, timedelta

from lilith.documents.zip_package import (
    Element,
    Package,
    attribute,
    find,
    find_all,
    parse,
    tag,
    text_of,
    value,
)

EMU_PER_CENTIMETRE = 360_000
AXES = {"b": "Horizontal axis", "t": "Horizontal axis", "l": "Vertical axis", "r": "Vertical axis"}
LITERALS_IN_FORMAT = re.compile(r'"[^"]*"|\[[^\][]*\]|\\.')

EQUATION_TEMPLATES = {
    "f": "{num}/{den}",
    "sSup": "{e}^{sup}",
    "sSub": "{e}_{sub}",
    "sSubSup": "{e}_{sub}^{sup}",
    "sPre": "_{sub}^{sup}{e}",
    "limLow": "{e}_{lim}",
    "limUpp": "{e}^{lim}",
}
EQUATION_PARTS = ("num", "den", "e", "sub", "sup", "lim")


def describe_chart(xml: bytes) -> str:
    """Describe a DrawingML chart part, of the classic or the extended (waterfall, …) kind."""
    root = parse(xml)
    area = find(root, "chart/plotArea")
    title = _chart_label(find(root, "chart/title"))
    series = [*find_all(area, "*/ser"), *find_all(area, "*/series")]
    kinds = dict.fromkeys(map(_chart_kind, series))
    lines = [f"Chart ({', '.join(kinds) or 'empty'})"]
    if title:
        lines[0] += f": {title}"
    for axis in find_all(area, "*"):
        if label := _chart_label(find(axis, "title")):
            lines.append(f"{AXES.get(value(axis, 'axPos'), 'Axis')}: {label}")
    epoch = _epoch(root)
    for number, one in enumerate(series, 1):
        name = _chart_label(one) or str(number)
        kind = f", {_chart_kind(one)}" if len(kinds) > 1 else ""
        lines.append(f"Series {name}{kind}{_series_data(one, root, epoch)}")
    return "\n".join(lines)


class OfficePart:
    """One XML part of an Office file, with what its relationships point to."""

    def __init__(self, package: Package, name: str) -> None:
        self.package = package
        self.name = name
        self.root = package.xml(name)
        self.links = package.relationships(name)

    def target(self, element: Element, name: str = "id") -> str:
        """Return what an element's relationship attribute points to, or "" if it has none."""
        # A slide's entry has a plain `id` beside the relationship's, so the namespace matters.
        for key, reference in element.items():
            if key.endswith(f"relationships}}{name}") and reference in self.links:
                return self.links[reference].target
        return ""

    def related(self, kind: str) -> list["OfficePart"]:
        """Return the parts that this one links to with a relationship of one kind."""
        parts = []
        for link in self.links.values():
            if link.kind == kind and link.target in self.package:
                parts.append(OfficePart(self.package, link.target))
        return parts


def preferred_content(alternatives: Element) -> list[Element]:
    """Return one copy of content that is stored twice, for new programs and for old."""
    return find_all(alternatives, "Choice[1]/*") or find_all(alternatives, "Fallback/*")


def alt_text(properties: Element) -> str:
    """Return a graphic's title and description on one line."""
    said = dict.fromkeys(attribute(properties, name) for name in ("title", "descr", "alt"))
    return " ".join(" ".join(said).split())


def describe_graphic(node: Element, part: OfficePart, alt: str) -> str:
    """Describe the picture, chart, diagram or file that an element refers to, if any."""
    suffix = f": {alt}" if alt else ""
    match tag(node):
        case "blip" | "imagedata":
            stored = part.target(node, "embed") or part.target(node, "link") or part.target(node)
            if stored:
                part.package.note_picture(stored, _shown_length(node))
                return f"[Picture {stored}{suffix}]"
        case "chart" if part.target(node) in part.package:
            chart = describe_chart(part.package.read(part.target(node)))
            if alt:
                chart += f"\n[Chart's description: {alt}]"
            return chart
        case "relIds":
            outline = _smart_art(part.package.xml(part.target(node, "dm")))
            return "\n".join([f"[SmartArt{suffix}]", *outline])
        case "OLEObject" | "oleObj" | "altChunk" | "videoFile" | "audioFile":
            stored = part.target(node) or part.target(node, "link")
            return f"[Embedded file {stored}, not read]"
    return ""


def equation_text(node: Element) -> str:
    """Return an equation on one line, in the manner of LaTeX."""
    if node is None:
        return ""
    name = tag(node)
    if name in EQUATION_TEMPLATES:
        shape = EQUATION_TEMPLATES[name]
        if value(node, "fPr/type") == "noBar":
            shape = "binom({num}, {den})"
        return shape.format(**{part: _grouped(find(node, part)) for part in EQUATION_PARTS})
    match name:
        case "t":
            return str(node.text or "")
        case "del":
            return ""
        case "d":
            inside = value(node, "dPr/sepChr", "|").join(map(equation_text, find_all(node, "e")))
            return value(node, "dPr/begChr", "(") + inside + value(node, "dPr/endChr", ")")
        case "rad":
            degree = equation_text(find(node, "deg"))
            function = f"root[{degree}]" if degree else "sqrt"
            return f"{function}({equation_text(find(node, 'e'))})"
        case "nary":
            lower, upper = _grouped(find(node, "sub")), _grouped(find(node, "sup"))
            limits = (lower and f"_{lower}") + (upper and f"^{upper}")
            return f"{value(node, 'naryPr/chr', '∫')}{limits} {equation_text(find(node, 'e'))}"
        case "func":
            return f"{equation_text(find(node, 'fName'))} {_grouped(find(node, 'e'))}"
        case "acc":
            return _grouped(find(node, "e")) + value(node, "accPr/chr", "\u0302")
        case "bar":
            return f"bar({equation_text(find(node, 'e'))})"
        case "m":
            rows = (
                ", ".join(map(equation_text, find_all(row, "e"))) for row in find_all(node, "mr")
            )
            return f"[{'; '.join(rows)}]"
        case "eqArr":
            return "; ".join(map(equation_text, find_all(node, "e")))
    return "".join(map(equation_text, node))


def _shown_length(picture: Element) -> float:
    """Return a picture's longer side on the page in centimetres, or infinity if it is not known."""
    holders = {tag(holder): holder for holder in picture.iterancestors()}
    if "grpSp" in holders or "wgp" in holders:  # a group has units of its own
        return math.inf
    extent = find(holders.get("pic"), "spPr/xfrm/ext")
    sides = [attribute(extent, "cx"), attribute(extent, "cy")]
    if not all(side.isdecimal() for side in sides):
        return math.inf
    return max(map(float, sides)) / EMU_PER_CENTIMETRE


def _epoch(chart: Element) -> datetime:
    """Return the day from which a chart counts its dates."""
    if find(chart, "date1904") is None or value(chart, "date1904") in ("0", "false"):
        return datetime(1899, 12, 30)
    return datetime(1904, 1, 1)


def _chart_kind(series: Element) -> str:
    """Return how a series is drawn, such as "stacked column"."""
    plot = series.getparent()
    name = attribute(series, "layoutId") or tag(plot).removesuffix("Chart").replace("3D", "")
    if value(plot, "barDir") == "col":
        name = "column"
    stacking = {"stacked": "stacked ", "percentStacked": "100% stacked "}
    return stacking.get(value(plot, "grouping"), "") + name


def _chart_label(owner: Element) -> str:
    """Return the text of a title or a series' name, or else the cell that it comes from."""
    source = find(owner, "tx")
    typed = []
    for paragraph in find_all(source, ".//p"):
        typed.append("".join(piece.text or "" for piece in find_all(paragraph, ".//t")))
    cached = [text_of(v) for v in find_all(source, ".//v")]
    return " ".join(typed + cached).strip() or text_of(find(source, ".//f"))


def _series_data(series: Element, root: Element, epoch: datetime) -> str:
    """Describe the cells that a series comes from, then its points as `category = value`."""
    sources = [part for part in series if tag(part) in ("cat", "xVal", "val", "yVal", "bubbleSize")]
    for data in find_all(root, "chartData/data"):
        if attribute(data, "id") == value(series, "dataId"):
            sources = [part for part in data if tag(part).endswith("Dim")]
    cells = []
    columns = []
    for source in sources:
        reference = text_of(find(source, ".//f"))
        if reference:
            cells.append(reference)
        column = _points(source, epoch)
        if column:
            columns.append(column)
    description = ""
    if cells:
        description += f" (from {' and '.join(cells)})"
    indexes = sorted(set().union(*columns))
    if indexes:
        description += ": " + "; ".join(_describe_point(columns, index) for index in indexes)
    return description


def _describe_point(columns: list[dict[int, str]], index: int) -> str:
    """Return one point as `category = value`, with its size in a bubble chart."""
    text = " = ".join(column.get(index, "(blank)") for column in columns[:2])
    for column in columns[2:]:
        text += f" (size {column.get(index, 'blank')})"
    return text


def _points(source: Element, epoch: datetime) -> dict[int, str]:
    """Return a series' cached categories or values, by the index of their point."""
    code = LITERALS_IN_FORMAT.sub("", text_of(find(source, ".//formatCode")))
    levels = []
    for level in find_all(source, ".//lvl") or [source]:
        texts = {}
        for point in find_all(level, ".//pt"):
            texts[int(attribute(point, "idx", "0"))] = _format_point(text_of(point), code, epoch)
        levels.append(texts)
    points = levels[0]
    for outer in levels[1:]:  # a group's label is stored once, at the group's first point
        group = ""
        for index in sorted(points):
            group = outer.get(index, group)
            if group:
                points[index] = f"{group} / {points[index]}"
    return points


def _format_point(raw: str, code: str, epoch: datetime) -> str:
    """Return a cached value as a date, a percentage or a number, as its format code says."""
    if not code:
        return raw
    try:
        if re.search("[dy]|mmm", code, re.IGNORECASE):
            return (epoch + timedelta(float(raw))).isoformat(" ", "seconds").split(" 00:00:00")[0]
        return f"{float(raw) * 100:.13g}%" if "%" in code else f"{float(raw):.15g}"
    except (ValueError, OverflowError):  # #N/A and the like
        return raw


def _smart_art(model: Element) -> list[str]:
    """Return a SmartArt diagram's texts as an indented list."""
    texts = {
        attribute(point, "modelId"): " ".join(map(text_of, find_all(find(point, "t"), "p"))).strip()
        for point in find_all(model, "ptLst/pt")
    }
    children = defaultdict(list)
    for link in find_all(model, "cxnLst/cxn"):
        if attribute(link, "type", "parOf") == "parOf":
            order = int(attribute(link, "srcOrd", "0"))
            children[attribute(link, "srcId")].append((order, attribute(link, "destId")))
    inner: set[str] = set()
    for family in children.values():
        inner.update(child for _, child in family)
    waiting = [(point, 0) for point in reversed(texts) if point not in inner]
    lines = []
    while waiting:
        point, depth = waiting.pop()
        if text := texts.pop(point, ""):
            lines.append(f"{'  ' * depth}- {text}")
        family = sorted(children.pop(point, []), reverse=True)
        if text:
            depth += 1
        for _, child in family:
            waiting.append((child, depth))
    return lines


def _grouped(node: Element) -> str:
    """Return a part of an equation, in brackets unless it already reads as one term."""
    text = equation_text(node)
    children = [tag(child) for child in find_all(node, "*") if tag(child) != "ctrlPr"]
    has_brackets = children == ["d"]
    if len(text) <= 1 or text.isdigit() or has_brackets:
        return text
    return f"({text})"
