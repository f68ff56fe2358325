"""Recognising text in scans and pictures, with the models that come inside rapidocr's wheel."""

import cmath
import importlib.util
import math
import time
from functools import cache
from importlib.resources import files
from itertools import groupby, pairwise
from statistics import fmean, median
from typing import TYPE_CHECKING, Any, NamedTuple

from lilith.documents import images
from lilith.documents.document import Allowance, Document, UnreadableError

if TYPE_CHECKING:
    from PIL.Image import Image

    from lilith.documents.pdf.glyphs import Fragment


RECOGNISED = "[Text recognised by OCR; it may hold mistakes.]"
NOTHING_FOUND = "[OCR found no text that it could read.]"
NOT_INSTALLED = "scanned text needs OCR, from pip install 'lilith-agent[ocr]'"
OUT_OF_TIME = "the time for OCR of one file is used up; ask for later pages or pictures alone"
MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}
MIN_LINE_CONFIDENCE = 0.6  # a line with less is left out
UPRIGHT_CONFIDENCE = 0.93  # a page with less is also tried upside down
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
    """Return a picture's text under the mark `RECOGNISED`, or a remark on why there is none."""
    if remark := obstacle(allowance):
        return remark
    started = time.monotonic()
    lines = [
        line
        for line in _upright_lines(image.convert("RGB"))
        if line.confidence >= MIN_LINE_CONFIDENCE
    ]
    allowance.ocr_seconds -= time.monotonic() - started
    return f"{RECOGNISED}\n{_lay_out(lines)}" if lines else NOTHING_FOUND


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
        parts.append(f"## Page {page}\n{_page_text(data, page, allowance)}")
    return Document("\n\n".join(parts))


@cache
def _engine() -> Any:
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
            "Global.text_score": 0.0,
            "Global.log_level": "error",
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,  # files are read side by side
        }
    )


def _lines(image: "Image") -> list[OcrLine]:
    """Return the lines that the engine finds in a picture as it lies."""
    found = _engine()(image, use_det=True)
    lines = []
    for index, text in enumerate(found.txts or ()):
        corners = [complex(x, y) for x, y in found.boxes[index]]  # clockwise from the top left
        along = corners[1] - corners[0]
        down = corners[3] - corners[0]
        lines.append(OcrLine(text.strip(), found.scores[index], sum(corners) / 4, along, abs(down)))
    return _without_overlaps(lines, image)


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
    found = _engine()(
        image.transform(size, Transform.QUAD, places, Resampling.BICUBIC), use_det=False
    )
    text = found.txts[0].strip()
    confidence = found.scores[0] if text else 0
    return OcrLine(text, confidence, (start + end) / 2, along, height)


def _upright_lines(image: "Image") -> list[OcrLine]:
    """Return a picture's lines, first turning it if it lies on its side or upside down."""
    lines = _lines(image)
    if sum(line.height for line in lines) > sum(abs(line.along) for line in lines):
        image = image.rotate(90, expand=True)
        lines = _lines(image)
    if lines and _confidence(lines) < UPRIGHT_CONFIDENCE:
        return max(lines, _lines(image.rotate(180)), key=_confidence)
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
