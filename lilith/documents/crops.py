"""Drawing the part of a page that shows a quote or a cell, with it marked. Call it in a worker."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lilith.core.messages import Image
from lilith.core.records import Mark
from lilith.documents import images, ocr, printed_page
from lilith.documents.images import Box
from lilith.documents.page_search import PageSearch, Spot, Wanted, overlaps
from lilith.documents.printed_page import PrintedPage, Word, union

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MIN_WIDTH = 600
MAX_WIDTH = 1600
LINE_PIXELS = 22  # the height of a line of text in a crop
MAX_BYTES = 60_000
MAX_SHARED = 12  # quotes and cells in one crop
PALETTE_SIZES = (48, 16)
JPEG_QUALITIES = (75, 55, 35, 20)
MAX_EARLIER_PAGES = 20  # on which a continued table's headings are looked for
INK_CONTRAST = 40  # between neighbouring pixels, out of 255

# These are in heights of a line.
MARGIN = 0.5
EDGE_REACH = 0.3  # how far a strip's edge may move to miss the print
MAX_SPAN = 70  # of a crop that stays legible
MIN_OMITTED = 3.5  # strips that lie closer are shown with what is between them

GAP_PIXELS = 24
GAP_COLOUR = (255, 255, 255)
GAP_DASH_COLOUR = (90, 110, 150)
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


@dataclass(frozen=True)
class _Strip:
    """A band of a page that a crop shows."""

    page: PrintedPage
    box: Box

    @property
    def words(self) -> list[Word]:
        return [word for word in self.page.words if overlaps(word.box, self.box)]


def draw_crops(
    data: bytes, number: int, wanted: Sequence[Wanted], is_recognised: bool
) -> list[DrawnCrop]:
    """Return crops of a page for the words that can be found on it. Close ones share a crop.

    `is_recognised` says that OCR read the page, so its text layer may not have the words.
    """

    def earlier() -> Iterator[PrintedPage]:
        for before in range(number - 1, 0, -1)[:MAX_EARLIER_PAGES]:
            yield printed_page.from_text_layer(data, before)

    crops: list[DrawnCrop] = []
    missing = dict(enumerate(wanted))
    needs_ocr = True
    if not images.is_image(data):
        page = printed_page.from_text_layer(data, number)
        crops = _crops_of(page, missing, earlier)
        needs_ocr = is_recognised or not page.words
    found = {place for crop in crops for place in crop.wanted}
    missing = {place: each for place, each in missing.items() if place not in found}
    if missing and needs_ocr and ocr.is_installed():
        crops += _crops_of(printed_page.from_ocr(data, number), missing, tuple)
    return crops


def draw_page(data: bytes, number: int, turn: float, marks: Sequence[Mark]) -> Image:
    """Return a whole page with a crop's marks."""
    picture = _marked(printed_page.picture_of(data, number, turn), marks)
    return _saved(picture, "JPEG", quality=88, subsampling=0)


def _crops_of(
    page: PrintedPage, wanted: dict[int, Wanted], earlier: Callable[[], Iterable[PrintedPage]]
) -> list[DrawnCrop]:
    """Return a page's crops. `earlier` gives the pages before it, the nearest first."""
    search = PageSearch(page.words)
    spots = {place: spot for place, each in wanted.items() if (spot := search.locate(each))}
    crops = []
    for group in _groups(spots, wanted):
        marks = [mark for place in group for mark in _marks(spots[place], wanted[place], page)]
        height = min(spots[place].line_height for place in group)
        shown = [box for place in group for box in spots[place].shown]
        parts = [(replace(page, picture=_marked(page.picture, marks)), shown)]
        if all(spots[place].lacks_headings for place in group):
            parts = [*_earlier_headings(wanted[group[0]].headings, page, earlier()), *parts]
        strips = [strip for part, boxes in parts for strip in _strips(part, boxes, height)]
        last_mark = max(mark.right for mark in marks) * page.picture.width
        strips = _equally_wide(strips, last_mark, height)
        image = _encoded(_joined(strips, height))
        text = " ".join(word.text for strip in strips for word in strip.words)
        crops.append(DrawnCrop(tuple(group), image, tuple(dict.fromkeys(marks)), page.turn, text))
    return crops


def _earlier_headings(
    headings: Sequence[str], page: PrintedPage, earlier: Iterable[PrintedPage]
) -> list[tuple[PrintedPage, list[Box]]]:
    """Return the page on which a continued table has its headings, with their boxes, or nothing."""
    for before in earlier:
        if before.picture.size != page.picture.size:
            break
        if boxes := PageSearch(before.words).last_headings(headings):
            return [(before, boxes)]
    return []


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


def _strips(page: PrintedPage, shown: Sequence[Box], line_height: float) -> list[_Strip]:
    """Return the strips of a page that hold the boxes, from the top."""
    joined: list[Box] = []
    for box in sorted(shown, key=lambda box: box[1]):
        if joined and box[1] - joined[-1][3] < MIN_OMITTED * line_height:
            joined[-1] = union([joined[-1], box])
        else:
            joined.append(box)
    left, _, right, _ = union(shown)
    reach = EDGE_REACH * line_height
    strips = []
    for _, top, _, bottom in joined:
        upper = _clearest_row(page.picture, (left, top - reach, right, top + reach), min)
        lower = _clearest_row(page.picture, (left, bottom - reach, right, bottom + reach), max)
        strips.append(_Strip(page, (left, upper, right, lower + 1)))
    return strips


def _clearest_row(picture: "Picture", area: Box, outermost: Callable[[list[int]], int]) -> int:
    """Return the outermost row of pixels with the least ink, where an edge cuts no letter."""
    import numpy

    left, top, right, bottom = map(round, area)
    top = min(max(top, 0), picture.height - 1)
    bottom = max(min(bottom, picture.height), top + 1)
    grey = numpy.asarray(picture.crop((left, top, right, bottom)).convert("L"), dtype=int)
    strokes = (abs(numpy.diff(grey, axis=1)) > INK_CONTRAST).sum(axis=1)
    return top + outermost(numpy.flatnonzero(strokes == strokes.min()).tolist())


def _equally_wide(strips: Sequence[_Strip], last_mark: float, line_height: float) -> list[_Strip]:
    """Return the strips with the same edges, so that their columns align.

    A table that would be too small to read loses its columns to the right of `last_mark`.
    """
    left, _, right, _ = union([strip.box for strip in strips])
    enough = max(last_mark, left + MAX_SPAN * line_height)
    cell_ends = [word.box[2] for word in strips[-1].words]
    right = min((end for end in cell_ends if end >= enough), default=right)
    words = sorted(word.box for strip in strips for word in strip.words)
    for word_left, _, word_right, _ in words:  # no word is cut
        if word_left < right:
            right = max(right, word_right)
    left = max(0, left - MARGIN * line_height)
    right = min(strips[0].page.picture.width, right + MARGIN * line_height)
    return [_Strip(strip.page, (left, strip.box[1], right, strip.box[3])) for strip in strips]


def _joined(strips: Sequence[_Strip], line_height: float) -> "Picture":
    """Return the strips one below another, with a dashed band where a part is left out."""
    from PIL import Image as Pillow
    from PIL import ImageDraw

    span = strips[0].box[2] - strips[0].box[0]
    width = round(min(max(span * LINE_PIXELS / line_height, MIN_WIDTH), MAX_WIDTH))
    parts = []
    for strip in strips:
        height = max(1, round((strip.box[3] - strip.box[1]) * width / span))
        picture = strip.page.picture
        parts.append(picture.resize((width, height), Pillow.Resampling.LANCZOS, strip.box))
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
