"""Office equations as one line in the manner of LaTeX."""

from lilith.documents.xmltree import Element, find, find_all, tag, value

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
