"""The text in the pictures of decks and documents."""

import io

import pytest
from PIL import Image

from lilith.documents import ocr
from lilith.documents.formats import read
from lilith.documents.office import pictures
from lilith.documents.structure import OCR_NOTICE
from tests.support.packages import links, office, part, zipped


def png(width=600, height=300):
    Image.new("RGB", (width, height), "white").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def drawn(centimetres):
    extent = f'<a:ext cx="{centimetres * 360_000}" cy="360000"/>'
    return (
        '<p:pic><p:nvPicPr><p:cNvPr/></p:nvPicPr><a:blip r:embed="image"/>'
        f"<p:spPr><a:xfrm>{extent}</a:xfrm></p:spPr></p:pic>"
    )


def deck(picture, centimetres=20):
    slides = '<p:sldIdLst><p:sldId r:id="slide1"/><p:sldId r:id="slide2"/></p:sldIdLst>'
    parts = {
        "ppt/main.xml": part("p:presentation", slides),
        **links("ppt/main.xml", slide1="1.xml", slide2="2.xml"),
        "ppt/1.xml": part("p:sld", f"<p:cSld><p:spTree>{drawn(centimetres)}</p:spTree></p:cSld>"),
        **links("ppt/1.xml", image="a.png"),
        "ppt/2.xml": part("p:sld", ""),
        "ppt/a.png": picture,
    }
    return office("ppt/main.xml", parts)


def word(picture, centimetres=20):
    body = f"<w:body><w:p><w:r><w:drawing>{drawn(centimetres)}</w:drawing></w:r></w:p></w:body>"
    parts = {"word/main.xml": part("w:document", body), "word/a.png": picture}
    return office("word/main.xml", parts | links("word/main.xml", image="a.png"))


def open_document(picture, centimetres=20):
    frame = f'<frame width="{centimetres}cm" height="1cm"><image href="a.png"/></frame>'
    content = f"<content><body><p>{frame}</p></body></content>"
    kind = "application/vnd.oasis.opendocument.text"
    return zipped({"mimetype": kind, "content.xml": content, "a.png": picture})


@pytest.fixture
def scripted_ocr(monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: True)
    monkeypatch.setattr(ocr, "_recognise", lambda image: f"{OCR_NOTICE}\nRye flour")


@pytest.mark.parametrize("make", [deck, word, open_document])
def test_a_picture_is_read(make, scripted_ocr):
    document = read(make(png()), "file")
    assert f"a.png:]\n{OCR_NOTICE}\nRye flour" in document.text
    assert not document.gaps


def test_a_pictures_text_ends_its_own_slide(scripted_ocr):
    assert "Rye flour\n\n## Slide 2" in read(deck(png()), "talk.pptx").text


@pytest.mark.parametrize("make", [deck, word, open_document])
def test_without_the_extra_a_picture_is_a_gap_but_an_icon_or_a_logo_is_not(make, monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    assert read(make(png()), "file").gaps == (ocr.NOT_INSTALLED,)
    assert not read(make(png(64, 64)), "file").gaps
    assert not read(make(png(), centimetres=3), "file").gaps


def test_a_picture_that_cannot_be_decoded_is_a_gap():
    assert read(deck(b"no picture"), "talk.pptx").gaps == (pictures.UNDECODED,)
