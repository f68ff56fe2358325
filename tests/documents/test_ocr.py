import io
from pathlib import Path

import pillow_heif
import pytest
from PIL import Image, ImageDraw, ImageFont

from lilith.documents import images, ocr
from lilith.documents.document import Allowance, UnreadableError
from lilith.documents.formats import read
from lilith.documents.structure import OCR_NOTICE

needs_ocr = pytest.mark.skipif(not ocr.is_installed(), reason="the ocr extra is not installed")
CRATES = "Orchard\tMonday\tTuesday\nBirch\t14\nDamson\t\t26"


def printed(text):
    image = Image.new("RGB", (680, 400), "white")
    for row, line in enumerate(text.split("\n")):
        for column, cell in enumerate(line.split("\t")):
            place = (30 + column * 220, 40 + row * 50)
            ImageDraw.Draw(image).text(place, cell, "black", ImageFont.load_default(28))
    return image


def fax(*pages, **options):
    pages[0].save(file := io.BytesIO(), "TIFF", save_all=True, append_images=pages[1:], **options)
    return file.getvalue()


@needs_ocr
@pytest.mark.parametrize("degrees", [3, 90, 180])
def test_a_turned_table_keeps_its_values_under_their_headings(degrees):
    scan = printed(CRATES).rotate(degrees, Image.Resampling.BICUBIC, True, fillcolor="white")
    assert ocr.read(scan, Allowance()) == f"{OCR_NOTICE}\n{CRATES}"


@needs_ocr
def test_each_page_of_a_fax_is_marked():
    text = read(fax(printed(""), printed("Rye flour")), "order.tif").text
    assert text.endswith(f"1\n{ocr.NOTHING_FOUND}\n\n## Page 2\n{OCR_NOTICE}\nRye flour")


@needs_ocr
def test_pages_past_the_time_for_ocr_say_so():
    document = read(fax(printed(""), printed("Rye flour")), "order.tif", ocr_seconds=1e-9)
    assert document.text.endswith(f"## Page 2\n[Not read: {ocr.OUT_OF_TIME}.]")
    assert document.gaps == (ocr.OUT_OF_TIME,)


@needs_ocr
def test_two_columns_of_prose_are_read_one_after_the_other(monkeypatch):
    lines = [
        ocr.OcrLine(f"{side} line {row} of the text", 1, complex(x, row * 22), 400, 20)
        for row in range(3)
        for side, x in (("left", 200), ("right", 650))
    ]
    monkeypatch.setattr(ocr, "_lines", lambda image: lines)
    shown = ocr.read(printed(""), Allowance()).split("\n")[1:]
    assert [line[:4] for line in shown] == ["left"] * 3 + [""] + ["righ"] * 3


@needs_ocr
def test_a_few_words_on_an_empty_page_are_all_found():
    page = Image.new("RGB", (1000, 1300), "white")
    ImageDraw.Draw(page).text((30, 40), "The kiln held 275 pots", "black", font_size=22)
    assert ocr.read(page, Allowance()).endswith("\nThe kiln held 275 pots")


@needs_ocr
def test_a_digit_that_lies_in_two_boxes_is_read_once():
    boxes = [ocr.OcrLine("Paid 2", 1, 70 + 57j, 90, 36), ocr.OcrLine("275", 1, 118 + 57j, 60, 36)]
    assert [line.text for line in ocr._without_overlaps(boxes, printed("Paid 275"))] == ["Paid 275"]


def test_the_extra_is_named_where_it_is_missing(monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    assert "lilith-agent[ocr]" in ocr.read(printed("Rye"), Allowance())
    with pytest.raises(UnreadableError, match=r"inspect_visual_content.*lilith-agent\[ocr\]"):
        read(fax(printed("Rye")), "order.tif")


def test_any_page_of_a_tiff_can_be_shown():
    data = fax(Image.new("1", (10, 10)), Image.new("1", (30, 10)))
    assert Image.open(io.BytesIO(images.prepare(data, 2)[0])).size == (30, 10)
    with pytest.raises(UnreadableError, match="no page 3: its last page is 2"):
        images.prepare(data, 3)


def test_the_tall_pixels_of_a_fax_are_made_square():
    assert images.pixels(fax(Image.new("1", (20, 10)), dpi=(200, 100))).size == (20, 20)


def test_a_heic_photo_becomes_a_jpeg_and_pillow_is_left_as_it_was():
    pillow_heif.from_pillow(Image.new("RGB", (96, 64), "red")).save(file := io.BytesIO())
    data, media = images.prepare(file.getvalue())
    assert (media, Image.open(io.BytesIO(data)).size) == ("image/jpeg", (96, 64))
    assert "HEIF" not in Image.ID


def lettered(*lines):
    fonts = Path(pytest.importorskip("matplotlib").get_data_path(), "fonts", "ttf")
    font = ImageFont.truetype(fonts / "DejaVuSans.ttf", 30)
    image = Image.new("RGB", (800, 60 * len(lines) + 200), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((40, 20 + 60 * row), line, "black", font)
    return image


@needs_ocr
def test_a_page_in_other_alphabets_gives_no_debris_and_is_a_gap():
    page = lettered("Мельница смолола 275 мешков ржи", "МОСКВА", "בטחנה יש 275 שקים של קמח")
    allowance = Allowance()
    assert ocr.read(page, allowance) == ocr.UNREAD_REMARK
    assert allowance.gaps == [ocr.ILLEGIBLE]


@needs_ocr
def test_a_line_or_a_word_in_another_alphabet_is_marked_where_it_stands():
    lines = ["The mill ground 275 sacks of rye", "The carter is Фёдор in the next village"]
    page = lettered(lines[0], "Мука лежит в амбаре", lines[1])
    assert ocr.read(page, Allowance()).split("\n") == [
        OCR_NOTICE,
        lines[0],
        ocr.UNREAD,
        lines[1].replace("Фёдор", ocr.UNREAD),
        ocr.UNREAD_REMARK,
    ]
