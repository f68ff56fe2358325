"""Read the text in the pictures of a deck or a document by OCR, or say that it was not read."""

import re
from dataclasses import replace

from lilith.documents import images, ocr
from lilith.documents.document import Allowance, Document, UnreadableError
from lilith.documents.office.blocks import join_blocks
from lilith.documents.zip_package import Package

# A picture whose longer side is below either of these is an icon or a logo.
MIN_CENTIMETRES = 5
MIN_PIXELS = 200
MIN_THICKNESS = 16  # in pixels; a thinner picture is a rule
UNDECODED = "some of its pictures are damaged, or in a format that OCR cannot read, such as EMF"
SLIDE_END = re.compile(r"(?<!\n)(?=\n+(?:## Slide \d|# Section: ))")
PICTURE = re.compile(r"\[Picture ([^\]:\n]+)")


def with_picture_text(document: Document, package: Package, allowance: Allowance) -> Document:
    """Return the document with the text of the pictures that its reader met.

    That text ends its slide, or else the document, so that it never runs into what was typed.
    """
    if not package.pictures:
        return document
    texts = {}
    for name, centimetres in package.pictures.items():
        part = name.removeprefix("./")
        if centimetres >= MIN_CENTIMETRES and part in package:
            texts[name] = picture_text(package.read(part), f"the picture {name}", allowance)
    slides = []
    for slide in SLIDE_END.split(document.text):
        names = dict.fromkeys(PICTURE.findall(slide))
        slides.append(join_blocks([slide, *(texts.get(name, "") for name in names)], "\n\n"))
    return replace(document, text="".join(slides))


def picture_text(data: bytes, label: str, allowance: Allowance) -> str:
    """Return a picture's text or why it is not read, or "" if it is small or has no text."""
    try:
        size = images.dimensions(data)
        if max(size) < MIN_PIXELS or min(size) < MIN_THICKNESS:
            return ""
        text = _recognise(data, allowance)
    except UnreadableError:
        allowance.gaps.append(UNDECODED)
        return ""
    return "" if text == ocr.NOTHING_FOUND else f"[In {label}:]\n{text}"


def _recognise(data: bytes, allowance: Allowance) -> str:
    """Run OCR on a picture, within the part of the time that embedded pictures have."""
    seconds = min(allowance.ocr_seconds, allowance.embedded_ocr_seconds)
    share = replace(allowance, ocr_seconds=seconds)  # with the same gaps and recognised texts
    text = ocr.obstacle(share) or ocr.read(images.pixels(data), share)
    spent = seconds - share.ocr_seconds
    allowance.ocr_seconds -= spent
    allowance.embedded_ocr_seconds -= spent
    return text
