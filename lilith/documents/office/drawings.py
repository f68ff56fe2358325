"""Pictures, charts, SmartArt and embedded objects, which Word and PowerPoint store alike."""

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

# MERGED charts: An Office chart as text: its title, kind, axes and the data cached in it.

AXES = {"b": "Horizontal axis", "t": "Horizontal axis", "l": "Vertical axis", "r": "Vertical axis"}
LITERALS_IN_FORMAT = re.compile(r'"[^"]*"|\[[^\][]*\]|\\.')


def describe_chart(xml: bytes) -> str:
    """Describe a DrawingML chart part, of the classic or the extended (waterfall, …) kind."""
    root = parse(xml)
    area = find(root, "chart/plotArea")
    title = _label(find(root, "chart/title"))
    series = [*find_all(area, "*/ser"), *find_all(area, "*/series")]
    kinds = dict.fromkeys(map(_kind, series))
    lines = [f"Chart ({', '.join(kinds) or 'empty'})" + (f": {title}" if title else "")]
    for axis in find_all(area, "*"):
        if label := _label(find(axis, "title")):
            lines.append(f"{AXES.get(value(axis, 'axPos'), 'Axis')}: {label}")
    from_1904 = find(root, "date1904") is not None and value(root, "date1904") not in ("0", "false")
    epoch = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30)
    for number, one in enumerate(series, 1):
        name = _label(one) or str(number)
        kind = f", {_kind(one)}" if len(kinds) > 1 else ""
        lines.append(f"Series {name}{kind}{_data(one, root, epoch)}")
    return "\n".join(lines)


def _kind(series: Element) -> str:
    plot = series.getparent()
    name = attribute(series, "layoutId") or tag(plot).removesuffix("Chart").replace("3D", "")
    if value(plot, "barDir") == "col":
        name = "column"
    stacking = {"stacked": "stacked ", "percentStacked": "100% stacked "}
    return stacking.get(value(plot, "grouping"), "") + name


def _label(owner: Element) -> str:
    source = find(owner, "tx")
    typed = ["".join(t.text or "" for t in find_all(p, ".//t")) for p in find_all(source, ".//p")]
    cached = [text_of(v) for v in find_all(source, ".//v")]
    return " ".join(typed + cached).strip() or text_of(find(source, ".//f"))


def _data(series: Element, root: Element, epoch: datetime) -> str:
    """The cells that a series draws on, then its points as `category = value`."""
    sources = [part for part in series if tag(part) in ("cat", "xVal", "val", "yVal", "bubbleSize")]
    for data in find_all(root, "chartData/data"):
        if attribute(data, "id") == value(series, "dataId"):
            sources = [part for part in data if tag(part).endswith("Dim")]
    cells = [cell for source in sources if (cell := text_of(find(source, ".//f")))]
    columns = [column for source in sources if (column := _points(source, epoch))]
    points = [
        " = ".join(column.get(index, "(blank)") for column in columns[:2])
        + "".join(f" (size {column.get(index, 'blank')})" for column in columns[2:])
        for index in sorted({index for column in columns for index in column})
    ]
    origin = f" (from {' and '.join(cells)})" if cells else ""
    return origin + (f": {'; '.join(points)}" if points else "")


def _points(source: Element, epoch: datetime) -> dict[int, str]:
    code = LITERALS_IN_FORMAT.sub("", text_of(find(source, ".//formatCode")))
    levels = [
        {
            int(attribute(point, "idx", "0")): _shown(text_of(point), code, epoch)
            for point in find_all(level, ".//pt")
        }
        for level in find_all(source, ".//lvl") or [source]
    ]
    points = levels[0]
    for outer in levels[1:]:  # a group's label is stored once, at the group's first point
        group = ""
        for index in sorted(points):
            group = outer.get(index, group)
            points[index] = f"{group} / {points[index]}" if group else points[index]
    return points


def _shown(raw: str, code: str, epoch: datetime) -> str:
    if not code:
        return raw
    try:
        if re.search("[dy]|mmm", code, re.IGNORECASE):
            return (epoch + timedelta(float(raw))).isoformat(" ", "seconds").split(" 00:00:00")[0]
        return f"{float(raw) * 100:.13g}%" if "%" in code else f"{float(raw):.15g}"
    except (ValueError, OverflowError):  # #N/A and the like
        return raw


# MERGED drawings: Pictures, charts, SmartArt and embedded objects, which Word and PowerPoint store alike.


class Part:
    """One XML part of an Office file, with what its relationships point to."""

    def __init__(self, package: Package, name: str) -> None:
        self.package, self.name = package, name
        self.root = package.xml(name)
        self.links = package.relationships(name)

    def target(self, element: Element, name: str = "id") -> str:
        # A slide's entry has a plain `id` beside the relationship's, so the namespace matters.
        for key, reference in element.items():
            if key.endswith(f"relationships}}{name}") and reference in self.links:
                return self.links[reference].target
        return ""

    def related(self, kind: str) -> list["Part"]:
        names = [link.target for link in self.links.values() if link.kind == kind]
        return [Part(self.package, name) for name in names if name in self.package]


def chosen(alternatives: Element) -> list[Element]:
    """Of content stored twice, for new programs and for old, one copy."""
    return find_all(alternatives, "Choice[1]/*") or find_all(alternatives, "Fallback/*")


def alt_text(properties: Element) -> str:
    said = dict.fromkeys(attribute(properties, name) for name in ("title", "descr", "alt"))
    return " ".join(" ".join(said).split())


def describe_graphic(node: Element, part: Part, alt: str) -> str:
    """What an element stands for, if it refers to a graphic; else nothing."""
    told = f": {alt}" if alt else ""
    match tag(node):
        case "blip" | "imagedata":
            stored = part.target(node, "embed") or part.target(node, "link") or part.target(node)
            return f"[Picture {stored}{told}]" if stored else ""
        case "chart" if part.target(node) in part.package:
            chart = describe_chart(part.package.read(part.target(node)))
            return chart + (f"\n[Chart's description{told}]" if alt else "")
        case "relIds":
            outline = _smart_art(part.package.xml(part.target(node, "dm")))
            return "\n".join([f"[SmartArt{told}]", *outline])
        case "OLEObject" | "oleObj" | "altChunk" | "videoFile" | "audioFile":
            stored = part.target(node) or part.target(node, "link")
            return f"[Embedded file {stored}, not read]"
    return ""


def _smart_art(model: Element) -> list[str]:
    """A diagram's texts, indented as its boxes hang from one another."""
    texts = {
        attribute(point, "modelId"): " ".join(map(text_of, find_all(find(point, "t"), "p"))).strip()
        for point in find_all(model, "ptLst/pt")
    }
    children = defaultdict(list)
    for link in find_all(model, "cxnLst/cxn"):
        if attribute(link, "type", "parOf") == "parOf":
            order = int(attribute(link, "srcOrd", "0"))
            children[attribute(link, "srcId")].append((order, attribute(link, "destId")))
    inner = {child for family in children.values() for _, child in family}
    waiting = [(point, 0) for point in reversed(texts) if point not in inner]
    lines = []
    while waiting:
        point, depth = waiting.pop()
        if text := texts.pop(point, ""):
            lines.append(f"{'  ' * depth}- {text}")
        family = sorted(children.pop(point, []), reverse=True)
        waiting += [(child, depth + bool(text)) for _, child in family]
    return lines


# MERGED equations: Office equations as one line in the manner of LaTeX.

SHAPES = {
    "f": "{num}/{den}",
    "sSup": "{e}^{sup}",
    "sSub": "{e}_{sub}",
    "sSubSup": "{e}_{sub}^{sup}",
    "sPre": "_{sub}^{sup}{e}",
    "limLow": "{e}_{lim}",
    "limUpp": "{e}^{lim}",
}
PARTS = ("num", "den", "e", "sub", "sup", "lim")


def linear(node: Element) -> str:
    if node is None:
        return ""
    name = tag(node)
    if name in SHAPES:
        shape = SHAPES[name]
        if value(node, "fPr/type") == "noBar":
            shape = "binom({num}, {den})"
        return shape.format(**{part: _grouped(find(node, part)) for part in PARTS})
    match name:
        case "t":
            return str(node.text or "")
        case "del":
            return ""
        case "d":
            inside = value(node, "dPr/sepChr", "|").join(map(linear, find_all(node, "e")))
            return value(node, "dPr/begChr", "(") + inside + value(node, "dPr/endChr", ")")
        case "rad":
            degree = linear(find(node, "deg"))
            return (f"root[{degree}]" if degree else "sqrt") + f"({linear(find(node, 'e'))})"
        case "nary":
            lower, upper = _grouped(find(node, "sub")), _grouped(find(node, "sup"))
            limits = (lower and f"_{lower}") + (upper and f"^{upper}")
            return f"{value(node, 'naryPr/chr', '∫')}{limits} {linear(find(node, 'e'))}"
        case "func":
            return f"{linear(find(node, 'fName'))} {_grouped(find(node, 'e'))}"
        case "acc":
            return _grouped(find(node, "e")) + value(node, "accPr/chr", "\u0302")
        case "bar":
            return f"bar({linear(find(node, 'e'))})"
        case "m":
            rows = (", ".join(map(linear, find_all(row, "e"))) for row in find_all(node, "mr"))
            return f"[{'; '.join(rows)}]"
        case "eqArr":
            return "; ".join(map(linear, find_all(node, "e")))
    return "".join(map(linear, node))


def _grouped(node: Element) -> str:
    text = linear(node)
    bracketed = [tag(child) for child in find_all(node, "*") if tag(child) != "ctrlPr"] == ["d"]
    return text if len(text) <= 1 or text.isdigit() or bracketed else f"({text})"
