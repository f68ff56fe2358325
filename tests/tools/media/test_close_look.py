"""Crops in the pixels that were shown, and Office pages as pictures."""

import io
from pathlib import Path

import pptx
import pytest
from PIL import Image
from pptx.dml.color import RGBColor

from lilith.documents.office import libreoffice
from lilith.tools.media.tools import inspect_visual_content
from lilith.tools.reading import read_file
from tests.support import pdfs
from tests.support.packages import links, office, part
from tests.support.site import Page, Site
from tests.support.tools import Bench

RED, BLUE = (255, 0, 0), (0, 0, 255)
PROGRAM = libreoffice.find_program()
HAS_IMPRESS = PROGRAM and Path(PROGRAM).resolve().with_name("simpress").exists()
needs_libreoffice = pytest.mark.skipif(not HAS_IMPRESS, reason="needs LibreOffice Impress")


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path, inspect_visual_content, read_file, sees_images=True) as bench:
        yield bench


async def look(bench, source, **arguments):
    result = (await bench.step("inspect_visual_content", source=source, **arguments)).result
    assert result.images, result.text
    return result.text, Image.open(io.BytesIO(result.images[0].data)).convert("RGB")


def colours(picture):
    return {colour for _, colour in picture.getcolors(2**24)}


def png(picture):
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def deck(linked=()):
    """A hidden slide, then a blue one with pictures that are linked to these addresses."""
    made = pptx.Presentation()
    first, second = (made.slides.add_slide(made.slide_layouts[6]) for _ in range(2))
    first.element.set("show", "0")
    second.background.fill.solid()
    second.background.fill.fore_color.rgb = RGBColor(*BLUE)
    for address in linked:
        stored = io.BytesIO(png(Image.new("RGB", (99, 99), BLUE)))
        blip = second.shapes.add_picture(stored, 0, 0).element.blipFill[0]
        key, _ = blip.attrib.items()[0]
        del blip.attrib[key]
        kind = pptx.opc.constants.RELATIONSHIP_TYPE.IMAGE
        blip.set(key.replace("embed", "link"), second.part.relate_to(address, kind, True))
    made.save(file := io.BytesIO())
    return file.getvalue()


async def test_a_crop_counts_in_the_pixels_shown_and_is_cut_from_the_original(bench):
    yard = Image.new("RGB", (4000, 1000), "white")
    yard.paste(RED, (2000, 200, 3000, 800))
    bench.attach("yard.png", png(yard))
    assert "2000x500 px" in await bench.text("read_file", path="yard.png")
    text, close = await look(bench, "yard.png", crop=[1000, 100, 1500, 400])
    assert (close.size, colours(close)) == ((1000, 600), {RED})
    assert "whole picture's 2000x500 px" in text


@pytest.mark.parametrize(("turn", "corner"), [(0, (0, 0.9, 0.1, 1)), (90, (0, 0, 0.1, 0.1))])
async def test_a_region_of_a_pdf_is_drawn_anew(bench, turn, corner):
    hairlines = "1 0 0 rg 20 20 0.1 20 re f 20.2 20 0.1 20 re f"
    bench.attach("fine.pdf", pdfs.pdf(hairlines, page_entries=f"/Rotate {turn}"))
    _, close = await look(bench, "fine.pdf", crop=corner)
    assert max(close.size) == 2000 and RED in colours(close)


async def test_a_deck_says_what_its_text_leaves_out(bench, monkeypatch):
    bench.attach("deck.pptx", deck())
    assert "[Not shown: layout, fills" in await bench.text("read_file", path="deck.pptx")
    monkeypatch.setattr(libreoffice, "find_program", lambda: None)
    step = await bench.step("inspect_visual_content", source="deck.pptx")
    assert "needs LibreOffice" in step.result.text


@needs_libreoffice
async def test_a_slide_keeps_its_number_and_loads_nothing_linked(bench, tmp_path):
    red = png(Image.new("RGB", (99, 99), RED))
    (tmp_path / "red.png").write_bytes(red)
    with Site() as site:
        site.pages["/red.png"] = Page(red, content_type="image/png")
        bench.attach("deck.pptx", deck([f"{site.url}/red.png", (tmp_path / "red.png").as_uri()]))
        _, slide = await look(bench, "deck.pptx", page=2)
        assert site.hits == []
    assert slide.getpixel((1000, 700)) == BLUE and RED not in colours(slide)


@needs_libreoffice
async def test_a_conversion_that_takes_too_long_is_ended(bench, monkeypatch):
    monkeypatch.setattr(libreoffice, "TIMEOUT_SECONDS", 0.01)
    bench.attach("deck.pptx", deck())
    step = await bench.step("inspect_visual_content", source="deck.pptx")
    assert "took over" in step.result.text


def test_the_copy_for_libreoffice_keeps_only_hyperlinks():
    main = "word/document.xml"
    outside = links(main, image="file:///a.png", hyperlink="https://example.org/")
    copy, suffix = libreoffice.without_outside_content(
        office(main, {main: part("w:document", ""), **outside})
    )
    assert suffix == "docx" and b"a.png" not in copy and b"example.org" in copy
