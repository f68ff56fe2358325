"""Pictures, charts, SmartArt and embedded objects, which Word and PowerPoint store alike."""

from collections import defaultdict

from lilith.documents.charts import describe_chart
from lilith.documents.package import Package
from lilith.documents.xmltree import Element, attribute, find, find_all, tag, text_of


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
