"""The print is read by OCR where the text layer does not say what it shows."""

import codecs

import pytest

from lilith.documents import ocr
from lilith.documents.document import Allowance
from lilith.documents.pdf.reader import read_pdf
from lilith.documents.pdf.scans import garbled_words
from lilith.documents.structure import OCR_NOTICE
from tests.support.pdfs import PICTURE, lines, pdf

SENTENCES = [
    "The northern kiln was fired twice during the winter months.",
    "Every firing needs seven stacks of seasoned wood and lasts three days.",
    "Please return the signed order before the workshop closes.",
]
ENGLISH = " ".join(SENTENCES)
FOOTER = lines(40, 50, *SENTENCES, *SENTENCES, step=8)


def shifted(by):
    return "".join(c if c == " " else chr(max(ord(c) + by, 33)) for c in ENGLISH)


def misnamed(shift):
    pairs = " ".join(f"<{code:02x}> <{code + shift:04x}>" for code in range(33, 127))
    names = f"begincmap 94 beginbfchar {pairs} endbfchar endcmap"
    stream = f"<< /Length {len(names)} >>\nstream\n{names}\nendstream"
    return pdf(lines(72, 700, *SENTENCES), objects=[stream], font_entries="/ToUnicode 4 0 R")


@pytest.fixture
def recognises(monkeypatch):
    def script(words):
        monkeypatch.setattr(ocr, "is_installed", lambda: True)
        monkeypatch.setattr(ocr, "read", lambda image, allowance: f"{OCR_NOTICE}\n{words}")

    return script


@pytest.mark.parametrize("shift", [-31, -29, -3, -1, 1, 2, 3, 5, 29, 0x60, 0xE000, 0xF000])
def test_shifted_characters_are_garbled(shift):
    assert garbled_words(shifted(shift))


def test_swapped_letters_are_garbled():
    assert garbled_words(codecs.encode(ENGLISH, "rot13"))


@pytest.mark.parametrize(
    "sound",
    [
        ENGLISH,
        ENGLISH.upper(),
        "Die Geschäftsführung prüft Rechtsschutz, Herbstschnitt und Durchschnittswerte zuerst.",
        "Wszystkie przedsiębiorstwa w Szczebrzeszynie sprzedały trzydzieści książek.",
        "Čtvrtletní zpráva společnosti uvádí zmrzlý vrch, krk i prst.",
        "Печь обжигали дважды за зиму. 窯は冬に二度焚かれました。",
        "1,234.50 (2,345) 12/31/2022 $4,100 ........ 45.5% " * 9,
    ],
)
def test_a_language_is_not_garbled(sound):
    assert not garbled_words(sound)


def test_the_print_replaces_a_garbled_layer(recognises):
    recognises(ENGLISH)
    found = read_pdf(misnamed(3), "1").text.split("\n")
    assert "garbled" in found[1] and found[2:] == [OCR_NOTICE, ENGLISH]


def test_a_garbled_layer_is_named_where_there_is_no_ocr(monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    allowance = Allowance()
    assert "seems garbled" in read_pdf(misnamed(3), allowance=allowance).text
    assert allowance.gaps == [ocr.NOT_INSTALLED]


def test_codes_that_the_print_confirms_stay(recognises):
    codes = "XKCDQ BRKWZ MNPLT GGHTR ZXCVB PLMKN TRWQS"
    recognises(codes)
    assert read_pdf(pdf(lines(72, 700, codes)), "1").text == f"## Page 1\n{codes}"


@pytest.mark.parametrize("place", ["612 0 0 792 0 0", "450 0 0 400 80 200"])
def test_a_scan_over_a_long_footer_is_read_and_the_footer_only_once(recognises, place):
    recognises(f"Order 17\n{SENTENCES[0]}")
    found = read_pdf(pdf(PICTURE.replace("90 0 0 90 50 50", place) + FOOTER)).text
    assert found.endswith(f"{OCR_NOTICE}\nOrder 17")


@pytest.mark.parametrize("words", [lines(72, 500, *SENTENCES * 3), f"3 Tr {FOOTER}"])
def test_a_picture_behind_its_text_needs_no_ocr(recognises, words):
    recognises("Order 17")
    page = PICTURE.replace("90 0 0 90 50 50", "612 0 0 792 0 0") + words
    assert OCR_NOTICE not in read_pdf(pdf(page)).text
