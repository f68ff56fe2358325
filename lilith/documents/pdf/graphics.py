"""Find what a PDF page draws besides text: its pictures, and lines that strike out words."""

import ctypes
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import repeat
from statistics import mode
from typing import Any

from pypdfium2 import PdfMatrix, raw

from lilith.documents.pdf.glyphs import CELL_GAP, Box, Fragment, GlyphLocator, turned

STRUCK = "~~"  # written on both sides of struck-out text, as in Markdown

MIN_PICTURE_PIXELS = 32  # anything narrower is a rule or a bullet
MAX_LINE_THICKNESS = 4.5  # in points; PDFium's bounds for a stroke are twice its width
MAX_SEGMENTS = 400  # a longer path is a drawing
STRIKE_BAND = 0.2  # of a line's height, on each side of its middle; an underline is further off
PROOF_PIXELS = 1600  # on the longer side of the picture in which a line is looked for
GROUND_PIXELS = 12  # looked at on each side of a line, to learn the colour of its ground
MIN_CONTRAST = 24  # of 255
MIN_INKED_SHARE = 0.9  # of a line's length; letters alone leave more gaps
MIN_STRUCK_SHARE = 0.25  # of a line that runs on past the text, as across a table's row

# The characters of one direction, sorted by their middles from top to bottom: y, index and box.
_Characters = list[tuple[float, int, Box]]


@dataclass
class Graphics:
    """The pictures and the thin straight lines of a page."""

    picture_shares: list[float] = field(default_factory=list)  # of the page's area
    lines: list[Box] = field(default_factory=list)  # upright, with y growing down
    is_blank: bool = False  # nothing at all is drawn, not even text


def find_graphics(page: Any) -> Graphics:
    """Return a page's pictures and lines, including those in nested drawings."""
    width, height = page.get_size()
    count = raw.FPDFPage_CountObjects(page.raw)
    graphics = Graphics(is_blank=not count)
    items = map(raw.FPDFPage_GetObject, repeat(page.raw), range(count))
    _collect(items, None, width * height, graphics)
    return graphics


def lines_across_text(
    page: Any, lines: list[Box], directions: dict[int, list[Fragment]]
) -> dict[int, list[Box]]:
    """Return the visible lines along the middle of a fragment, turned to its direction."""
    found: dict[int, list[Box]] = {}
    for turns, fragments in directions.items():
        ordered = sorted(fragments, key=lambda fragment: fragment.y)
        levels = [fragment.y for fragment in ordered]
        for line in lines:
            left, top, right, bottom = box = turned(line, turns)
            if right - left <= bottom - top:
                continue
            y = (top + bottom) / 2
            reach = MAX_LINE_THICKNESS
            for fragment in ordered[
                bisect_left(levels, y - reach) : bisect_left(levels, y + reach)
            ]:
                is_level = abs(fragment.y - y) < STRIKE_BAND * fragment.height
                if is_level and left < fragment.right and fragment.left < right:
                    found.setdefault(turns, []).append(box)
                    break
    if not found:
        return {}
    # A line may be white, clipped or painted over, and only the print shows that.
    bitmap = page.render(scale=PROOF_PIXELS / max(page.get_size()), grayscale=True)
    picture = bitmap.to_pil().convert("L")
    place = bitmap.get_posconv(page)
    for turns, boxes in found.items():
        found[turns] = [box for box in boxes if _shows(turned(box, -turns % 4), picture, place)]
    return found


def find_struck_runs(
    text: str, glyphs: GlyphLocator, lines: dict[int, list[Box]], areas: list[Box]
) -> list[range]:
    """Return the indexes of each stretch of characters that a line or a marked area strikes out."""
    if not lines and not areas:
        return []
    struck: dict[int, Box] = {}
    for turns, characters in _characters_by_direction(text, glyphs).items():
        for area in areas:
            struck.update(_characters_in(turned(area, turns), characters))
        for line in _joined_end_to_end(lines.get(turns, [])):
            struck.update(_struck_by(line, characters))
    runs: list[range] = []
    for index in sorted(struck):
        if runs and _goes_on(runs[-1][-1], index, text, struck):
            runs[-1] = range(runs[-1].start, index + 1)
        else:
            runs.append(range(index, index + 1))
    return [run for run in runs if any(map(str.isalnum, text[run.start : run.stop]))]


def _collect(items: Iterator[Any], outer: Any, page_area: float, graphics: Graphics) -> None:
    """Add the pictures and lines among page objects. `outer` is the matrix of their drawing."""
    left, bottom, right, top = (ctypes.c_float() for _ in range(4))
    for item in items:
        kind = raw.FPDFPageObj_GetType(item)
        if kind == raw.FPDF_PAGEOBJ_PATH:
            raw.FPDFPageObj_GetBounds(item, left, bottom, right, top)
            bounds = (left.value, bottom.value, right.value, top.value)
            if outer:
                bounds = outer.on_rect(*bounds)
            if _is_thin(*bounds):
                graphics.lines.append((bounds[0], -bounds[3], bounds[2], -bounds[1]))
            else:
                graphics.lines += _lines_in_path(item, outer)
        elif kind == raw.FPDF_PAGEOBJ_FORM:
            count = raw.FPDFFormObj_CountObjects(item)
            inner = map(raw.FPDFFormObj_GetObject, repeat(item), range(count))
            _collect(inner, _matrix(item, outer), page_area, graphics)
        elif kind == raw.FPDF_PAGEOBJ_IMAGE:
            width, height = ctypes.c_uint(), ctypes.c_uint()
            raw.FPDFImageObj_GetImagePixelSize(item, width, height)
            if min(width.value, height.value) >= MIN_PICTURE_PIXELS:
                a, b, c, d, _, _ = _matrix(item, outer).get()  # It is applied to a unit square.
                graphics.picture_shares.append(abs(a * d - b * c) / page_area)


def _matrix(item: Any, outer: Any) -> Any:
    """Return the matrix from an object's own space to the page's."""
    stored = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(item, stored)
    own = PdfMatrix.from_raw(stored)
    return own.multiply(outer) if outer else own


def _is_thin(left: float, bottom: float, right: float, top: float) -> bool:
    return top - bottom <= MAX_LINE_THICKNESS or right - left <= MAX_LINE_THICKNESS


def _lines_in_path(item: Any, outer: Any) -> list[Box]:
    """Return the thin pieces of a path, which may hold several lines that are drawn at once."""
    count = raw.FPDFPath_CountSegments(item)
    if count == 5 or not 1 < count <= MAX_SEGMENTS:  # Five points are one rectangle.
        return []
    matrix = _matrix(item, outer)
    pieces: list[list[tuple[float, float]]] = []
    x, y = ctypes.c_float(), ctypes.c_float()
    for index in range(count):
        segment = raw.FPDFPath_GetPathSegment(item, index)
        kind = raw.FPDFPathSegment_GetType(segment)
        if kind == raw.FPDF_SEGMENT_BEZIERTO:
            return []
        if kind == raw.FPDF_SEGMENT_MOVETO or not pieces:
            pieces.append([])
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        pieces[-1].append(matrix.on_point(x.value, y.value))
    lines = []
    for points in pieces:
        xs, ys = zip(*points, strict=True)
        if _is_thin(min(xs), min(ys), max(xs), max(ys)):
            lines.append((min(xs), -max(ys), max(xs), -min(ys)))
    return lines


def _shows(line: Box, picture: Any, place: Any) -> bool:
    """Return whether a line stands out from its ground in a picture of the page."""
    corners = place.to_bitmap(line[0], -line[1]), place.to_bitmap(line[2], -line[3])
    left, right = sorted(x for x, _ in corners)
    top, bottom = sorted(y for _, y in corners)
    if bottom - top > right - left:
        strip = picture.crop((left - GROUND_PIXELS, top, right + GROUND_PIXELS, bottom)).rotate(
            90, expand=True
        )
    else:
        strip = picture.crop((left, top - GROUND_PIXELS, right, bottom + GROUND_PIXELS))
    pixels, width = strip.tobytes(), strip.width
    if not pixels:
        return False
    ground = mode(pixels)
    for row in range(GROUND_PIXELS - 2, strip.height - GROUND_PIXELS + 2):
        shades = pixels[row * width : (row + 1) * width]
        if sum(abs(shade - ground) > MIN_CONTRAST for shade in shades) > MIN_INKED_SHARE * width:
            return True
    return False


def _joined_end_to_end(lines: list[Box]) -> list[Box]:
    """Join level lines that touch, as the pieces of one rule or of one stroke do."""
    joined: list[Box] = []
    for line in sorted(lines, key=lambda box: (round(box[1]), box[0])):
        if joined and round(joined[-1][1]) == round(line[1]) and line[0] <= joined[-1][2] + 1:
            left, top, right, bottom = joined.pop()
            line = (left, top, max(right, line[2]), bottom)
        joined.append(line)
    return joined


def _characters_by_direction(text: str, glyphs: GlyphLocator) -> dict[int, _Characters]:
    """Return the place of every printed character, by its quarter turns."""
    directions: dict[int, _Characters] = {}
    for index, letter in enumerate(text):
        if not letter.isspace():
            glyphs.turn_to(index)
            box = glyphs.box(index)
            directions.setdefault(glyphs.turns, []).append(((box[1] + box[3]) / 2, index, box))
    for characters in directions.values():
        characters.sort()
    return directions


def _characters_in(area: Box, characters: _Characters) -> dict[int, Box]:
    """Return the boxes of the characters whose middles lie in an area, by index."""
    left, top, right, bottom = area
    first = bisect_left(characters, top, key=lambda character: character[0])
    last = bisect_right(characters, bottom, key=lambda character: character[0])
    level = characters[first:last]
    return {index: box for _, index, box in level if left <= (box[0] + box[2]) / 2 <= right}


def _struck_by(line: Box, characters: _Characters) -> dict[int, Box]:
    """Return the characters that a line strikes out.

    A stroke starts or stops with its words. A rule or a chart's grid that happens to pass behind
    text runs on past it.
    """
    left, top, right, bottom = line
    y = (top + bottom) / 2
    near = _characters_in((left, y - MAX_LINE_THICKNESS, right, y + MAX_LINE_THICKNESS), characters)
    crossed = {}
    for index, box in near.items():
        if abs((box[1] + box[3]) / 2 - y) < STRIKE_BAND * (box[3] - box[1]):
            crossed[index] = box
    if not crossed:
        return {}
    boxes = crossed.values()
    height = max(box[3] - box[1] for box in boxes)
    overhangs = (min(box[0] for box in boxes) - left, right - max(box[2] for box in boxes))
    covered = sum(box[2] - box[0] for box in boxes) / (right - left)
    if max(overhangs) < height or (min(overhangs) < height and covered > MIN_STRUCK_SHARE):
        return crossed
    return {}


def _goes_on(last: int, index: int, text: str, boxes: dict[int, Box]) -> bool:
    """Return whether a struck character follows the last one in the same line and cell."""
    if text[last + 1 : index].strip(" \xa0"):
        return False
    before, box = boxes[last], boxes[index]
    height = box[3] - box[1]
    gap = max(box[0] - before[2], before[0] - box[2])
    return gap < CELL_GAP * height and abs(box[3] - before[3]) < height / 2
