"""An Office chart as text: its title, kind, axes and the data cached in it."""

import re
from datetime import datetime, timedelta

from lilith.documents.xmltree import Element, attribute, find, find_all, parse, tag, text_of, value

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
