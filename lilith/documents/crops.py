"""Drawing the part of a page that shows a quote or a cell, with it marked. Call it in a worker."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lilith.core.messages import Image
from lilith.core.records import Mark
from lilith.documents import images, ocr, printed_page
from lilith.documents.images import Box
from lilith.documents.page_search import PageSearch, Spot, Wanted, overlaps
from lilith.documents.printed_page import PrintedPage, union

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MIN_WIDTH = 600
MAX_WIDTH = 1600
LINE_PIXELS = 22  # the height of a line of text in a crop
MAX_BYTES = 60_000
MAX_SHARED = 12  # quotes and cells in one crop
PALETTE_SIZES = (48, 16)
JPEG_QUALITIES = (75, 55, 35, 20)
MAX_LAYER_WORDS = 60  # a scan may have so many in its text layer, from a stamp

# These are in heights of a line.
MARGIN = 0.5
STRIP_MARGIN = 0.15
MIN_OMITTED = 2.5  # strips that lie closer are shown with what is between them

GAP_PIXELS = 18
GAP_COLOUR = (226, 229, 233)
GAP_DASH_COLOUR = (130, 136, 145)
# Each kind of mark has a fill, and perhaps an outline that also shows in black and white.
COLOURS = {
    "quote": ((255, 244, 170), None),
    "value": ((255, 222, 89), (176, 108, 0)),
    "contradiction": ((255, 205, 205), (190, 24, 24)),
}


@dataclass(frozen=True)
class DrawnCrop:
    """A crop, and which of the wanted words it marks."""

    wanted: tuple[int, ...]  # their places in the request
    image: Image
    marks: tuple[Mark, ...]
    turn: float
    text: str  # all that can be read in it


def draw_crops(
    data: bytes, number: int, wanted: Sequence[Wanted], is_recognised: bool
) -> list[DrawnCrop]:
    """Return crops of a page for the words that can be found on it. Close ones share a crop.

    `is_recognised` says that OCR read the page, so its text layer may not have the words.
    """
    crops: list[DrawnCrop] = []
    missing = dict(enumerate(wanted))
    needs_ocr = True
    if not images.is_image(data):
        page = printed_page.from_text_layer(data, number)
        crops = _crops_of(page, missing)
        needs_ocr = is_recognised or len(page.words) <= MAX_LAYER_WORDS
    found = {place for crop in crops for place in crop.wanted}
    missing = {place: each for place, each in missing.items() if place not in found}
    if missing and needs_ocr and ocr.is_installed():
        crops += _crops_of(printed_page.from_ocr(data, number), missing)
    return crops


def draw_page(data: bytes, number: int, turn: float, marks: Sequence[Mark]) -> Image:
    """Return a whole page with a crop's marks."""
    picture = _marked(printed_page.picture_of(data, number, turn), marks)
    return _saved(picture, "JPEG", quality=88, subsampling=0)


def _crops_of(page: PrintedPage, wanted: dict[int, Wanted]) -> list[DrawnCrop]:
    search = PageSearch(page.words)
    spots = {place: spot for place, each in wanted.items() if (spot := search.locate(each))}
    crops = []
    for group in _groups(spots, wanted):
        marks = [mark for place in group for mark in _marks(spots[place], wanted[place], page)]
        height = min(spots[place].line_height for place in group)
        strips = _strips([box for place in group for box in spots[place].shown], height, page)
        image = _encoded(_joined(_marked(page.picture, marks), strips, height))
        text = search.text_in(strips)
        crops.append(DrawnCrop(tuple(group), image, tuple(dict.fromkeys(marks)), page.turn, text))
    return crops


def _groups(spots: dict[int, Spot], wanted: dict[int, Wanted]) -> list[list[int]]:
    """Group the spots that show the same lines or headings. Contradicting cells keep apart."""

    def belong_together(one: int, other: int) -> bool:
        if wanted[one].contradicts != wanted[other].contradicts:
            return False
        return any(overlaps(a, b) for a in spots[one].shown for b in spots[other].shown)

    groups: list[list[int]] = []
    for place in spots:
        for group in groups:
            if len(group) < MAX_SHARED and any(belong_together(place, each) for each in group):
                group.append(place)
                break
        else:
            groups.append([place])
    return groups


def _marks(spot: Spot, wanted: Wanted, page: PrintedPage) -> list[Mark]:
    """Return a spot's marks, in fractions of the page."""
    width, height = page.picture.size
    pad = spot.line_height / 6
    marks = []
    for left, top, right, bottom in spot.marks:
        edges = (left - pad) / width, top / height, (right + pad) / width, bottom / height
        mark = Mark("quote", *(round(edge, 4) for edge in edges))
        if wanted.contradicts:
            mark = replace(mark, kind="contradiction")
        elif spot.is_value:
            mark = replace(mark, kind="value")
        marks.append(mark)
    return marks


def _marked(page: "Picture", marks: Sequence[Mark]) -> "Picture":
    """Return a copy of a page with the marks laid over it, as by a highlighter."""
    from PIL import Image as Pillow
    from PIL import ImageChops, ImageDraw

    def pixels(mark: Mark) -> Box:
        width, height = page.size
        return mark.left * width, mark.top * height, mark.right * width, mark.bottom * height

    ink = Pillow.new("RGB", page.size, "white")
    for mark in sorted(marks, key=lambda mark: mark.kind != "quote"):
        ImageDraw.Draw(ink).rectangle(pixels(mark), COLOURS[mark.kind][0])
    marked = ImageChops.multiply(page, ink)
    for mark in marks:
        if outline := COLOURS[mark.kind][1]:
            left, top, right, bottom = pixels(mark)
            around = left - 2, top - 2, right + 2, bottom + 2
            ImageDraw.Draw(marked).rectangle(around, outline=outline, width=2)
    return marked


def _strips(shown: Sequence[Box], line_height: float, page: PrintedPage) -> list[Box]:
    """Return the strips that hold the boxes, from the top. They are equally wide, to align."""
    left, _, right, _ = union(shown)
    left = max(0, left - MARGIN * line_height)
    right = min(page.picture.width, right + MARGIN * line_height)
    margin = STRIP_MARGIN * line_height
    strips: list[Box] = []
    for box in sorted(shown, key=lambda box: box[1]):
        strip = left, max(0, box[1] - margin), right, min(page.picture.height, box[3] + margin)
        if strips and strip[1] - strips[-1][3] < MIN_OMITTED * line_height:
            strips[-1] = union([strips[-1], strip])
        else:
            strips.append(strip)
    return strips


def _joined(page: "Picture", strips: Sequence[Box], line_height: float) -> "Picture":
    """Return the strips one below another, with a dashed band where a part is left out."""
    from PIL import Image as Pillow
    from PIL import ImageDraw

    page_width = strips[0][2] - strips[0][0]
    width = round(min(max(page_width * LINE_PIXELS / line_height, MIN_WIDTH), MAX_WIDTH))
    parts = []
    for strip in strips:
        height = max(1, round((strip[3] - strip[1]) * width / page_width))
        parts.append(page.resize((width, height), Pillow.Resampling.LANCZOS, strip))
    total = sum(part.height + GAP_PIXELS for part in parts) - GAP_PIXELS
    joined = Pillow.new("RGB", (width, total), GAP_COLOUR)
    top = 0
    for part in parts:
        joined.paste(part, (0, top))
        top += part.height + GAP_PIXELS
        middle = top - GAP_PIXELS // 2
        for x in range(0, width, 16):
            ImageDraw.Draw(joined).line((x, middle, x + 8, middle), GAP_DASH_COLOUR, 2)
    return joined


def _encoded(picture: "Picture") -> Image:
    """Return a picture as a palette PNG, or as a JPEG if that is too large, as for a photograph."""
    from PIL import Image as Pillow

    for colours in PALETTE_SIZES:
        few = picture.quantize(colours, Pillow.Quantize.MAXCOVERAGE, dither=Pillow.Dither.NONE)
        image = _saved(few, "PNG", optimize=True)
        if len(image.data) <= MAX_BYTES:
            return image
    for quality in JPEG_QUALITIES:
        image = _saved(picture, "JPEG", quality=quality, optimize=True)
        if len(image.data) <= MAX_BYTES:
            break
    return image


def _saved(picture: "Picture", kind: str, **options: object) -> Image:
    file = io.BytesIO()
    picture.info.clear()
    picture.save(file, kind, **options)
    return Image(file.getvalue(), images.KEPT_FORMATS[kind])
