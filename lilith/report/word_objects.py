"""What a Word paragraph holds beside text: pictures and equations."""

import io
import re

import PIL.Image
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.opc.part import Part
from docx.oxml.ns import nsdecls, qn
from docx.oxml.parser import parse_xml
from docx.shared import Twips

from lilith.core.messages import Image
from lilith.report.html_tree import Element
from lilith.report.word_package import WordPackage, Xml, xml

MAX_FORMULA_DEPTH = 30  # what lies deeper is written as its text
MAX_PAGE_SHARE = 0.8  # of a picture's height, so that its caption fits on the page too
TWIPS_PER_INCH = 1440
SCREEN_DPI = 96

_SVG = "image/svg+xml"
_VIEW_BOX = re.compile(rb"""viewBox=["'](?:[-\d.]+[ ,]+){2}(\d+)[.\d]*[ ,]+(\d+)""")
_SVG_REFERENCE = (
    f'<a:extLst {nsdecls("a", "r")}><a:ext uri="{{{{96DAC541-7B7A-43D3-8B79-37D633B846F1}}}}">'
    '<svgBlip xmlns="http://schemas.microsoft.com/office/drawing/2016/SVG/main" r:embed="{}"/>'
    "</a:ext></a:extLst>"
)
# For an element of MathML, Word's element and the names of its arguments.
_FORMULAS = {
    "mfrac": ("f", "num", "den"),
    "msup": ("sSup", "e", "sup"),
    "msub": ("sSub", "e", "sub"),
    "msubsup": ("sSubSup", "e", "sub", "sup"),
    "munderover": ("sSubSup", "e", "sub", "sup"),
    "munder": ("limLow", "e", "lim"),
    "mover": ("limUpp", "e", "lim"),
}


def picture(
    package: WordPackage, image: Image, description: str, room: int, pixels: int | None = None
) -> Xml | None:
    """Return a drawing that is at most `room` wide and fits the page, or None for a damaged image.

    `pixels` is the width that the HTML asks for.
    """
    part = package.document.part
    try:
        data, (width, height), dpi = _bitmap(image)
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError):
        return None
    wanted = TWIPS_PER_INCH * (pixels / SCREEN_DPI if pixels else width / dpi)
    scale = min(wanted / width, room / width, MAX_PAGE_SHARE * package.height / height)
    size = Twips(max(1, int(width * scale))), Twips(max(1, int(height * scale)))
    inline = part.new_pic_inline(io.BytesIO(data), *size)
    inline.docPr.set("descr", description)
    if image.media_type == _SVG:
        name = part.package.next_partname("/word/media/drawing%d.svg")
        key = part.relate_to(Part(name, _SVG, image.data, part.package), RELATIONSHIP_TYPE.IMAGE)
        next(inline.iter(qn("a:blip"))).append(parse_xml(_SVG_REFERENCE.format(key)))
    return xml("drawing", inline)


def equation(math: Element) -> Xml:
    """Return MathML as one of Word's own equations."""
    return xml("m:oMath", *_formula(math, 0))


def _bitmap(image: Image) -> tuple[bytes, tuple[int, int], float]:
    """Return an image in a format that Word reads, with its size in pixels and its resolution.

    Word wants a bitmap beside an SVG picture too, and gets a blank one.
    """
    written = io.BytesIO()
    if image.media_type == _SVG:
        box = _VIEW_BOX.search(image.data)
        size = (max(1, int(box[1])), max(1, int(box[2]))) if box else (640, 480)
        PIL.Image.new("RGB", (1, 1), "white").save(written, "PNG")
        return written.getvalue(), size, 72
    with PIL.Image.open(io.BytesIO(image.data)) as opened:
        opened.load()
        dpi = max(SCREEN_DPI, float(opened.info.get("dpi", [0])[0]))
        if opened.format in ("PNG", "GIF") or "jfif" in opened.info:
            return image.data, opened.size, dpi
        opened.convert("RGBA").save(written, "PNG")
        return written.getvalue(), opened.size, dpi


def _formula(element: Element, depth: int) -> list[Xml]:
    """Return the parts of an equation for one element of MathML."""
    if not len(element) or depth > MAX_FORMULA_DEPTH:
        return [_symbols(element)]
    inner = [_formula(child, depth + 1) for child in element]
    joined = [part for parts in inner for part in parts]
    name, *arguments = _FORMULAS.get(element.tag, ("",))
    if len(arguments) == len(inner):
        filled = (xml(f"m:{slot}", *parts) for slot, parts in zip(arguments, inner, strict=True))
        formula = xml(f"m:{name}", *filled)
        if element.get("linethickness") == "0":  # a binomial coefficient
            formula.insert(0, xml("m:fPr", xml("m:type", val="noBar")))
        return [formula]
    match element.tag:
        case "msqrt":
            no_degree = xml("m:radPr", xml("m:degHide", val=1))
            return [xml("m:rad", no_degree, xml("m:deg"), xml("m:e", *joined))]
        case "mroot" if len(inner) == 2:
            return [xml("m:rad", xml("m:deg", *inner[1]), xml("m:e", *inner[0]))]
        case "mtable":
            return [xml("m:m", *joined)]
        case "mtr":
            return [xml("m:mr", *(xml("m:e", *parts) for parts in inner))]
    return joined


def _symbols(element: Element) -> Xml:
    """Return a run of an equation. Words and the names of functions stand upright."""
    text = xml("m:t")
    text.text = " " if element.tag == "mspace" else element.text_content()
    text.set(qn("xml:space"), "preserve")
    is_word = element.tag == "mtext" or (len(text.text) > 1 and text.text.isalpha())
    if is_word:
        return xml("m:r", xml("m:rPr", xml("m:nor")), text)
    return xml("m:r", text)
