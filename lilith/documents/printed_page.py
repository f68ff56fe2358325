"""A page of a PDF or a picture as it looks, with the place of each word. Call it in a worker."""

import cmath
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from statistics import fmean, median
from typing import TYPE_CHECKING, Any, NamedTuple

from lilith.documents import images, ocr
from lilith.documents.images import Box
from lilith.documents.ocr import ocr_engine

if TYPE_CHECKING:
    from PIL.Image import Image

PAGE_PIXELS = 2000  # on the longer side
MAX_CHARACTERS = 60_000  # a page with more is not searched
WORD_GAP = 0.3  # of a line's height
MIN_TILT = 0.3  # degrees; a scan that is tilted less is left as it is
OCR_MARGIN = 0.1  # of the height of OCR's boxes, which they reach above and below a line


class Word(NamedTuple):
    """A word and its box, in pixels of the page's picture."""

    text: str
    box: Box


@dataclass(frozen=True)
class PrintedPage:
    """A page's picture, turned so that its text is upright, and its words in the file's order."""

    picture: "Image"
    turn: float  # degrees anticlockwise
    words: Sequence[Word]


def union(boxes: Sequence[Box]) -> Box:
    """Return the smallest box that holds all the boxes."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def picture_of(data: bytes, number: int, turn: float = 0) -> "Image":
    """Return a page of a PDF or a picture in RGB, turned anticlockwise by some degrees."""
    if images.is_image(data):
        picture = images.pixels(data, number)
        picture.thumbnail((PAGE_PIXELS, PAGE_PIXELS))
        return _turned(picture, turn)
    with _pdf_page(data, number) as page:
        return _turned(_rendered(page, 0)[0], turn)


def _turned(picture: "Image", turn: float) -> "Image":
    from PIL.Image import Resampling

    return picture.rotate(turn, Resampling.BICUBIC, expand=True, fillcolor="white")


# Words from a PDF's text layer.


def from_text_layer(data: bytes, number: int) -> PrintedPage:
    """Return a PDF's page with the words of its text layer, of which a scan has none."""
    from pypdfium2 import raw

    with _pdf_page(data, number) as page, closing(_text_layer(page)) as layer:
        count = layer.count_chars()
        if count > MAX_CHARACTERS:
            count = 0
        angles = (raw.FPDFText_GetCharAngle(layer, index) for index in range(0, count, 7))
        quarters = Counter(round(angle / math.tau * 4) % 4 for angle in angles)
        commonest = max(quarters, key=quarters.__getitem__, default=0)
        turn = (90 * commonest + page.get_rotation()) % 360
        picture, places = _rendered(page, turn)
        words = [
            word
            for word in _layer_words(layer, count, places)
            if _is_inside(word.box, *picture.size)
        ]
    return PrintedPage(picture, turn, words)


@contextmanager
def _pdf_page(data: bytes, number: int) -> Iterator[Any]:
    import pypdfium2

    with closing(pypdfium2.PdfDocument(data)) as pdf:
        pdf.init_forms()
        with closing(pdf[number - 1]) as page:
            yield page


def _text_layer(page: Any) -> Any:
    """Return a page's characters in the file's order, which PDFium changes on a rotated page."""
    rotation = page.get_rotation()
    page.set_rotation(0)
    layer = page.get_textpage()
    page.set_rotation(rotation)
    return layer


def _rendered(page: Any, turn: int) -> tuple["Image", Any]:
    """Return a page's picture, and what converts the page's coordinates to its pixels."""
    bitmap = page.render(scale=PAGE_PIXELS / max(page.get_size()), rotation=-turn % 360)
    return bitmap.to_pil().convert("RGB"), bitmap.get_posconv(page)


def _layer_words(layer: Any, count: int, places: Any) -> Iterator[Word]:
    """Yield a text layer's words. One ends at a space, at a gap and at the end of its line."""
    from pypdfium2 import raw

    word = None
    for index in range(count):
        character = chr(min(raw.FPDFText_GetUnicode(layer, index), 0x10FFFF))
        if character.isspace():
            if word:
                yield word
            word = None
            continue
        left, bottom, right, top = layer.get_charbox(index, loose=True)
        corners = [places.to_bitmap(left, top), places.to_bitmap(right, bottom)]
        box = union([(x, y, x, y) for x, y in corners])
        if word and _adjoins(word.box, box):
            word = Word(word.text + character, union([word.box, box]))
            continue
        if word:
            yield word
        word = Word(character, box)
    if word:
        yield word


def _adjoins(word: Box, character: Box) -> bool:
    """Return whether a character stands on a word's line, and touches either end of it."""
    is_level = character[1] < word[3] and word[1] < (character[1] + character[3]) / 2 < word[3]
    gap = max(character[0] - word[2], word[0] - character[2])
    return is_level and gap < WORD_GAP * (word[3] - word[1])


def _is_inside(box: Box, width: int, height: int) -> bool:
    """Return whether a word's middle is on the picture. A crop box may have cut it off."""
    return 0 < (box[0] + box[2]) / 2 < width and 0 < (box[1] + box[3]) / 2 < height


# Words from OCR.


def from_ocr(data: bytes, number: int) -> PrintedPage:
    """Return a page with the words that OCR reads on it. This needs the `ocr` extra."""
    page = picture_of(data, number)
    best = _Recognition.of(page, 0)
    if best.is_sideways:
        best = _Recognition.of(page, 90)
    if best.confidence < ocr.UPRIGHT_CONFIDENCE:
        over = _Recognition.of(page, best.turn + 180)
        best = max(best, over, key=lambda each: each.confidence)
    if abs(best.tilt) > MIN_TILT:
        best = _Recognition.of(page, best.turn + best.tilt)
    return PrintedPage(best.picture, best.turn, best.words)


@dataclass(frozen=True)
class _Recognition:
    """What OCR finds in a picture that was turned by some degrees."""

    picture: "Image"
    turn: float
    words: Sequence[Word] = ()
    confidence: float = 0
    is_sideways: bool = False
    tilt: float = 0  # the further turn that would make its lines level

    @classmethod
    def of(cls, page: "Image", turn: float) -> "_Recognition":
        picture = _turned(page, turn)
        found = ocr_engine()(picture, use_det=True, use_rec=True)
        if not getattr(found, "txts", None):
            return cls(picture, turn)
        lines = [[complex(x, y) for x, y in box] for box in found.boxes]
        alongs = sorted((line[1] - line[0] for line in lines), key=abs)
        is_sideways = sum(abs(line[3] - line[0]) for line in lines) > sum(map(abs, alongs))
        tilt = math.degrees(median(map(cmath.phase, alongs[len(alongs) // 2 :])))
        words = []
        for line in found.word_results:
            for text, _, corners in line:
                left, top, right, bottom = union([(x, y, x, y) for x, y in corners])
                margin = OCR_MARGIN * (bottom - top)
                box = float(left), float(top + margin), float(right), float(bottom - margin)
                words.append(Word(text, box))
        return cls(picture, turn, words, fmean(found.scores), is_sideways, tilt)
