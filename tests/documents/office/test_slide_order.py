"""The order in which a slide's shapes are read."""

import io
import random

import pptx
import pytest

from lilith.documents.formats import read
from lilith.documents.office.slide_order import Area, in_reading_order
from tests.support.packages import zipped

LAYOUTS = {
    "an uneven row": [(0, 3, 9, 9), (10, 0, 9, 9), (20, 2, 9, 9)],
    "a grid": [(0, 0, 9, 9), (30, 0, 9, 9), (0, 10, 9, 9), (30, 10, 9, 9)],
    "headed columns": [(0, 0, 9, 2), (0, 2, 9, 9), (10, 0, 9, 2), (10, 2, 9, 9), (0, 12, 19, 1)],
    "a stack beside a tall shape": [(0, 0, 9, 4), (0, 5, 9, 4), (10, 0, 9, 9)],
    "labels on a backdrop": [(0, 0, 50, 50), (9, 11, 5, 5), (20, 10, 5, 5)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_order_does_not_depend_on_the_files(layout):
    shapes = [(Area(*area), str(n)) for n, area in enumerate(LAYOUTS[layout])]
    for seed in range(10):
        shuffled = random.Random(seed).sample(shapes, len(shapes))
        assert in_reading_order(shuffled) == [text for _, text in shapes]


def test_placeholders_inherit_their_place_and_a_group_stays_together():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[4])
    for shape, text in zip(slide.placeholders, "TABCD", strict=True):
        shape.text = text
    group = slide.shapes.add_group_shape()
    group.shapes.add_textbox(900_000, 6_400_000, 500_000, 200_000).text = "F"
    group.shapes.add_textbox(0, 6_400_000, 500_000, 200_000).text = "E"
    for shape in list(slide.shapes):
        shape.element.getparent().insert(2, shape.element)
    deck.save(file := io.BytesIO())
    assert "Title: T\nA\nB\nC\nD\nE\nF" in read(file.getvalue(), "deck").text


def test_an_open_document_slide_is_read_as_it_stands():
    def frame(text, place):
        return f'<frame {place} width="2cm" height="1cm"><p>{text}</p></frame>'

    page = frame("C", 'transform="rotate (0.1) translate (1cm 9cm)"')
    page += "<g>" + frame("B", 'x="2in" y="3cm"') + frame("A", 'x="-1cm" y="3cm"') + "</g>"
    page += frame("T", 'class="title" x="0cm" y="12cm"')
    content = f"<document-content><body><page>{page}</page></body></document-content>"
    mimetype = "application/vnd.oasis.opendocument.presentation"
    found = read(zipped({"mimetype": mimetype, "content.xml": content}), "deck").text
    assert found == "## Slide 1\nT\nA\nB\nC"
