"""Recognising text in scans and pictures, with the models that come inside rapidocr's wheel."""

import cmath
import hashlib
import importlib.util
import math
import re
import time
from functools import cache
from importlib.resources import files
from itertools import chain, groupby, pairwise
from statistics import fmean, median
from typing import TYPE_CHECKING, Any, NamedTuple

from lilith.documents import images
from lilith.documents.document import Allowance, Document, UnreadableError
from lilith.documents.structure import OCR_NOTICE, page_mark

if TYPE_CHECKING:
    from PIL.Image import Image

    from lilith.documents.pdf.glyphs import Fragment


NOTHING_FOUND = "[OCR found no text that it could read.]"
NOT_INSTALLED = "scanned text needs OCR, from pip install 'lilith-agent[ocr]'"
OUT_OF_TIME = "the time for OCR of one file is used up; ask for later pages or pictures alone"
UNREAD = "[not read]"  # stands in the place of a word or a line
ILLEGIBLE = (
    "some of its print is illegible to OCR, or in an alphabet that OCR lacks "
    "(it reads Latin, Chinese and Japanese)"
)
UNREAD_REMARK = f"[Not read: {ILLEGIBLE}. Ask inspect_visual_content.]"
MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}
MIN_LINE_CONFIDENCE = 0.6  # a line with less is not read
UPRIGHT_CONFIDENCE = 0.93  # a page with less is also tried upside down
TURNED_CONFIDENCE = 0.8  # with less, turning it over has not helped
# The recogniser passes over letters that it lacks, and is sure of the rest. So its characters are
# compared with the ink. These lengths are in heights of the line.
CHARACTER_REACH = 0.5  # ink farther than this from every character was passed over
WIDE_REACH = 0.75
WIDE_CHARACTER = re.compile("[mwMW%@…—\u2e80-\uffef]")
MIN_MISSED_INK = 0.1  # a word with less may only touch a table's rule
MIN_WORD_LENGTH = 0.3  # what is shorter is such a rule
MIN_STROKE = 0.2  # lower ink is a dot or an underline
WORD_GAP = 0.2
MIN_UNREAD_LENGTH = 1.5  # a shorter box with no text is a speck or an icon
MAX_UNREAD_SHARE = 0.35  # of a line or a page; beyond it, the rest is in doubt too
SURE_CONFIDENCE = 0.9
LOOKALIKES = frozenset("ABCEHIKMNOPTXYZabcekmnoprtuvxy")  # what Cyrillic and Greek are taken for
LONG_LINE = 15  # in heights; the box of a shorter line is often level although its text is not
TILTS = [math.radians(quarters / 4) for quarters in sorted(range(-16, 17), key=abs)]
MIN_PROSE_LINES = 3
MIN_PROSE_WORDS = 4

MAX_PAGES = 10_000


class OcrLine(NamedTuple):
    """A stretch of text in a box that may be tilted. Places are x + y·j, with y growing down."""

    text: str
    confidence: float
    middle: complex
    along: complex  # from the box's left edge to its right
    height: float


def is_installed() -> bool:
    """Return whether the `ocr` extra is installed."""
    return importlib.util.find_spec("rapidocr") is not None


def obstacle(allowance: Allowance) -> str:
    """Return a remark on why OCR cannot run, and note it as a gap. Return "" if it can run."""
    if not is_installed():
        cause = NOT_INSTALLED
    elif allowance.ocr_seconds <= 0:
        cause = OUT_OF_TIME
    else:
        return ""
    allowance.gaps.append(cause)
    return f"[Not read: {cause}.]"


def read(image: "Image", allowance: Allowance) -> str:
    """Return a picture's text under the mark `OCR_NOTICE`, or a remark on why there is none.

    Print that cannot be read is marked where it stands, and noted as a gap.
    """
    if remark := obstacle(allowance):
        return remark
    image = image.convert("RGB")
    digest = f"{image.width}-{hashlib.sha256(image.tobytes()).hexdigest()}"
    if digest not in allowance.recognised:
        started = time.monotonic()
        allowance.recognised[digest] = _recognise(image)
        allowance.ocr_seconds -= time.monotonic() - started
    text = allowance.recognised[digest]
    if text.endswith(UNREAD_REMARK):
        allowance.gaps.append(ILLEGIBLE)
    return text


def read_picture(data: bytes, allowance: Allowance) -> Document:
    """Return the text that OCR finds on each page of an image file."""
    if not is_installed():
        hint = "ask inspect_visual_content about it"
        raise UnreadableError(f"it is an image; {hint} ({NOT_INSTALLED})")
    count = images.count_pages(data)
    if count > MAX_PAGES:
        raise UnreadableError(f"it has {count:,} pages, and the limit is {MAX_PAGES:,}")
    if count == 1:
        opening = "Image. For what it shows besides text, ask inspect_visual_content."
        return Document(f"{opening}\n{_page_text(data, 1, allowance)}")
    parts = [f"Image of {count} pages. To see one, ask inspect_visual_content with its page."]
    for page in range(1, count + 1):
        parts.append(f"{page_mark(page)}\n{_page_text(data, page, allowance)}")
    return Document("\n\n".join(parts))


@cache
def ocr_engine() -> Any:
    """Return the process's one OCR engine, loading its models on first use."""
    from rapidocr import RapidOCR

    # Given no path, rapidocr would download a model that it finds missing or changed.
    folder = files("rapidocr") / "models"
    settings = {f"{step}.model_path": str(folder / name) for step, name in MODELS.items()}
    return RapidOCR(
        params={
            **settings,
            # With rapidocr's own scaling of colours, the detector misses words on a sparse page.
            "Det.mean": [0.485, 0.456, 0.406],
            "Det.std": [0.229, 0.224, 0.225],
            "Global.use_cls": False,  # it turns single lines over, but leaves their order reversed
            "Global.return_word_box": True,  # which also gives the place of each character
            "Global.log_level": "error",
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,  # files are read side by side
        }
    )


def _recognise(image: "Image") -> str:
    """Return what `read` does, for a picture in RGB."""
    lines = _without_debris(_upright_lines(image))
    if not lines:
        return NOTHING_FOUND
    if all(line.text == UNREAD for line in lines):
        return UNREAD_REMARK
    text = f"{OCR_NOTICE}\n{_lay_out(lines)}"
    return f"{text}\n{UNREAD_REMARK}" if UNREAD in text else text


def _without_debris(lines: list[OcrLine]) -> list[OcrLine]:
    """Return the lines with `UNREAD` in the place of each that cannot be trusted.

    On a page in another alphabet, some words come out as Latin letters of the same shape.
    """

    def is_unread(line: OcrLine) -> bool:
        return line.text == UNREAD or line.confidence < MIN_LINE_CONFIDENCE

    def is_speck(line: OcrLine) -> bool:
        return is_unread(line) and abs(line.along) < MIN_UNREAD_LENGTH * line.height

    def is_doubtful(line: OcrLine) -> bool:
        letters = set(filter(str.isalpha, line.text))
        is_lookalike = bool(letters) and letters <= LOOKALIKES
        return is_lookalike or UNREAD in line.text or line.confidence < SURE_CONFIDENCE

    lines = [line for line in lines if not is_speck(line)]
    unread_length = sum(abs(line.along) for line in lines if is_unread(line))
    is_foreign = unread_length > MAX_UNREAD_SHARE * sum(abs(line.along) for line in lines)
    is_debris = is_doubtful if is_foreign else is_unread
    return [line._replace(text=UNREAD) if is_debris(line) else line for line in lines]


def _lines(image: "Image") -> list[OcrLine]:
    """Return the lines that the engine finds in a picture as it lies."""
    import numpy
    from rapidocr.utils.process_img import get_rotate_crop_image

    # Called for both steps at once, the engine would drop the boxes in which it reads nothing.
    boxes = getattr(ocr_engine()(image, use_det=True, use_rec=False), "boxes", None)
    if boxes is None or not len(boxes):
        return []
    pixels = numpy.array(image)
    strips = [get_rotate_crop_image(pixels, box.astype("float32")) for box in boxes]
    lines = []
    for box, (text, confidence) in zip(boxes, _read_strips(strips), strict=True):
        corners = [complex(x, y) for x, y in box]  # clockwise from the top left
        along = corners[1] - corners[0]
        down = corners[3] - corners[0]
        lines.append(OcrLine(text, confidence, sum(corners) / 4, along, abs(down)))
    return _without_overlaps(lines, image)


def _read_strips(strips: list[Any]) -> list[tuple[str, float]]:
    """Return the text and the confidence for each array of RGB pixels that holds one line."""
    found = ocr_engine().recognize_txt([strip[:, :, ::-1] for strip in strips])  # it takes BGR
    results = []
    for index, strip in enumerate(strips):
        text = found.txts[index].strip()
        if not text:
            results.append((UNREAD, 0.0))
            continue
        words = found.word_results[index]
        step = strip.shape[1] / words.line_txt_len
        places = [(column + 0.5) * step for column in chain.from_iterable(words.word_cols)]
        results.append((_mark_missed_words(text, places, strip), found.scores[index]))
    return results


def _mark_missed_words(text: str, places: list[float], strip: Any) -> str:
    """Return a line's text with `UNREAD` for each word of which letters were passed over.

    `places` has the x position of each character that is not a space.
    """
    import numpy

    height = strip.shape[0]
    grey = strip.mean(axis=2)
    contrast = abs(grey - numpy.median(grey))
    ink = contrast > contrast.max() / 2
    ink[:, ink.mean(axis=0) > 0.9] = False  # a rule between columns
    ink = ink[height // 6 : height - height // 6]  # the lines above and below reach into the box
    ink[ink.mean(axis=1) > 0.9] = False  # a rule between rows
    strokes = len(ink) - ink[::-1].argmax(axis=0) - ink.argmax(axis=0)
    is_missed = ink.any(axis=0) & (strokes > MIN_STROKE * height)
    for place, character in zip(places, "".join(text.split()), strict=False):
        reach = height * (WIDE_REACH if WIDE_CHARACTER.match(character) else CHARACTER_REACH)
        is_missed[max(round(place - reach), 0) : round(place + reach) + 1] = False
    inked = numpy.flatnonzero(ink.any(axis=0))
    words = numpy.split(inked, numpy.flatnonzero(numpy.diff(inked) > WORD_GAP * height) + 1)
    words = [word for word in words if len(word) >= MIN_WORD_LENGTH * height]
    missed = [word for word in words if is_missed[word].sum() >= MIN_MISSED_INK * height]
    if not missed:
        return text
    if sum(map(len, missed)) > MAX_UNREAD_SHARE * len(inked):
        return UNREAD
    margin = WORD_GAP * height / 2
    return _replace_spans(text, places, [(word[0] - margin, word[-1] + margin) for word in missed])


def _replace_spans(text: str, places: list[float], spans: list[tuple[float, float]]) -> str:
    """Return a line's text with `UNREAD` in the place of what lies in some spans of x."""
    pieces = [(left, f" {UNREAD} ") for left, _ in spans]
    for place, character in zip(places, re.findall(r"\S\s*", text), strict=False):
        if not any(left <= place <= right for left, right in spans):
            pieces.append((place, character))
    marked = " ".join("".join(piece for _, piece in sorted(pieces)).split())
    return re.sub(rf"(?:{re.escape(UNREAD)} )+(?={re.escape(UNREAD)})", "", marked)


def _without_overlaps(lines: list[OcrLine], image: "Image") -> list[OcrLine]:
    """Return the lines with overlapping boxes joined, so that no digit is read twice."""
    apart: list[OcrLine] = []
    for line in sorted(lines, key=lambda line: (line.middle - line.along / 2).real):
        if before := next((other for other in apart if _overlap(other, line)), None):
            apart.remove(before)
            line = _read_together(before, line, image)
        apart.append(line)
    return apart


def _overlap(left: OcrLine, right: OcrLine) -> bool:
    """Return whether `right` starts inside `left`, on the same row."""
    gap = (right.middle - right.along / 2) - (left.middle + left.along / 2)
    height = min(left.height, right.height)
    return gap.real < -height / 4 and abs(gap.imag) < height / 3


def _read_together(left: OcrLine, right: OcrLine, image: "Image") -> OcrLine:
    """Recognise the area of two overlapping boxes again, as one line."""
    import numpy
    from PIL.Image import Resampling, Transform

    start = left.middle - left.along / 2
    end = max((line.middle + line.along / 2 for line in (left, right)), key=lambda at: at.real)
    along = end - start
    height = max(left.height, right.height)
    down = along / abs(along) * height / 2 * 1j
    corners = [start - down, start + down, end + down, end - down]
    places: list[float] = []
    for corner in corners:
        places += [corner.real, corner.imag]
    size = (math.ceil(abs(along)), math.ceil(height))
    strip = image.transform(size, Transform.QUAD, places, Resampling.BICUBIC)
    [(text, confidence)] = _read_strips([numpy.array(strip)])
    return OcrLine(text, confidence, (start + end) / 2, along, height)


def _upright_lines(image: "Image") -> list[OcrLine]:
    """Return a picture's lines, first turning it if it lies on its side or upside down."""
    lines = _lines(image)
    if sum(line.height for line in lines) > sum(abs(line.along) for line in lines):
        image = image.rotate(90, expand=True)
        lines = _lines(image)
    if lines and _confidence(lines) < UPRIGHT_CONFIDENCE:
        turned = _lines(image.rotate(180))
        if _confidence(turned) > max(_confidence(lines), TURNED_CONFIDENCE):
            return turned
    return lines


def _confidence(lines: list[OcrLine]) -> float:
    """Return the lines' mean confidence, weighted by their length."""
    weights = [abs(line.along) for line in lines]
    return fmean([line.confidence for line in lines], weights) if lines else 0


def _lay_out(lines: list[OcrLine]) -> str:
    """Return the lines as text in reading order, with columns and tables kept."""
    from lilith.documents.pdf.glyphs import Fragment
    from lilith.documents.pdf.layout import lay_out

    level = cmath.rect(1, -_tilt(lines))  # multiplying by this undoes the tilt
    fragments = []
    sideways = []
    for line in lines:
        is_tall = line.height > 2 * abs(line.along)
        if is_tall and len(line.text) > 2:  # such as a stamp in the margin
            sideways.append(line.text)
            continue
        middle = line.middle * level
        half = abs(line.along) / 2
        left, right = middle.real - half, middle.real + half
        fragments.append(Fragment(line.text, left, right, middle.imag, line.height))
    fragments.sort(key=lambda fragment: fragment.y)
    blocks = _columns(fragments) if fragments else []
    return "\n\n".join([*map(lay_out, blocks), *sideways])


def _tilt(lines: list[OcrLine]) -> float:
    """Return the angle of the page's text in radians.

    Even one degree lifts the end of a table's row to the height of the row above.
    """
    if long := [line for line in lines if abs(line.along) > LONG_LINE * line.height]:
        return median(cmath.phase(line.along) for line in long)
    apart = median(line.height for line in lines) / 2

    def scatter(tilt: float) -> float:
        heights = sorted((line.middle * cmath.rect(1, -tilt)).imag for line in lines)
        return sum(min(below - above, apart) for above, below in pairwise(heights))

    return min(TILTS, key=scatter)


def _columns(fragments: list["Fragment"]) -> list[list["Fragment"]]:
    """Split fragments into blocks in reading order, taking columns of prose one at a time."""
    gutter = _gutter(fragments)
    blocks: list[list[Fragment]] = [[]]
    for _, group in groupby(fragments, key=lambda f: f.left < gutter < f.right):
        band = list(group)
        left = [fragment for fragment in band if fragment.right <= gutter]
        right = [fragment for fragment in band if fragment.left >= gutter]
        sides = [left, right]
        if all(map(_is_prose, sides)):
            blocks += [*sides, []]
        else:
            blocks[-1] += band
    return [block for block in blocks if block]


def _gutter(fragments: list["Fragment"]) -> float:
    """Return the x position near the middle of the page that the fewest lines cross."""
    left = min(fragment.left for fragment in fragments)
    right = max(fragment.right for fragment in fragments)
    places = [left + (right - left) * percent / 100 for percent in range(35, 66)]
    return min(places, key=lambda x: sum(f.left < x < f.right for f in fragments))


def _is_prose(fragments: list["Fragment"]) -> bool:
    """Return whether enough fragments start in mid-sentence to be a column of running text."""
    running = [f for f in fragments if f.text[0].islower() and f.text.count(" ") >= MIN_PROSE_WORDS]
    return len(running) >= max(MIN_PROSE_LINES, len(fragments) / 3)


def _page_text(data: bytes, page: int, allowance: Allowance) -> str:
    """Return one page's text. The page is not decoded if OCR cannot run."""
    return obstacle(allowance) or read(images.pixels(data, page), allowance)
