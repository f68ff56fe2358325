"""Finding words on a page, and drawing the part of it that shows them."""

import io

import pytest
from PIL import Image, ImageDraw, ImageFont

from lilith.documents import ocr, printed_page
from lilith.documents.crops import MAX_BYTES, draw_crops, draw_page
from lilith.documents.page_search import Wanted
from tests.support.pdfs import grid, lines, pdf, text

needs_ocr = pytest.mark.skipif(not ocr.is_installed(), reason="the ocr extra is not installed")
HEADINGS = ("Item", "2023", "2022")
FILLER = [(f"Line {letter}", "11", "12") for letter in "abcdefghijklmnop"]
TABLE = text(72, 720, "(In thousands)") + grid([HEADINGS, *FILLER, ("Wages", "17,430", "16,115")])
WAGES = Wanted("Wages | 17,430 | 16,115", "16,115", ("(In thousands)", "Item | 2023 | 2022"))


def crops(data, *wanted, page=1):
    return draw_crops(data, page, wanted, False)


def place(mark):
    """Return the middle of a mark on a Letter page, in the PDF's own coordinates."""
    return (mark.left + mark.right) * 306, 792 - (mark.top + mark.bottom) * 396


def marked_words(crop, page):
    width, height = page.picture.size
    return [
        word.text
        for word in page.words
        for mark in crop.marks
        if mark.left < (word.box[0] + word.box[2]) / 2 / width < mark.right
        and mark.top < (word.box[1] + word.box[3]) / 2 / height < mark.bottom
    ]


def has_ink(page, mark):
    picture = Image.open(io.BytesIO(page.data)).convert("L")
    width, height = picture.size
    box = mark.left * width + 4, mark.top * height + 4, mark.right * width - 4
    return picture.crop((*box, mark.bottom * height - 4)).getextrema()[0] < 80


def test_a_far_row_is_joined_to_its_headings_without_the_rows_between():
    [crop] = crops(pdf(TABLE), WAGES)
    [mark] = crop.marks
    assert (mark.kind, place(mark)) == ("value", pytest.approx((335, 431), abs=4))
    assert crop.text.startswith("(In thousands) Item 2023 2022")
    assert "Line h" not in crop.text
    assert len(crop.image.data) < MAX_BYTES / 3


@pytest.mark.parametrize(
    ("entries", "matrix"),
    [
        ("/Rotate 90", "1 0 0 1 0 0"),
        ("/Rotate 180", "1 0 0 1 0 0"),
        ("/Rotate 90", "0 1 -1 0 800 0"),
        ("", "0 1 -1 0 800 0"),
        ("/CropBox [50 300 500 760] /Rotate 270", "1 0 0 1 0 0"),
    ],
)
def test_turned_and_trimmed_pages_are_marked_upright(entries, matrix):
    data = pdf(f"{matrix} cm\n{TABLE}", page_entries=entries)
    [crop] = crops(data, WAGES)
    assert marked_words(crop, printed_page.from_text_layer(data, 1)) == ["16,115"]
    assert {"Item", "2023", "2022"} <= set(crop.text.split())
    assert has_ink(draw_page(data, 1, crop.turn, crop.marks), crop.marks[0])


def test_words_outside_the_crop_box_get_no_crop():
    assert crops(pdf(TABLE, page_entries="/CropBox [0 600 612 792]"), WAGES) == []


def test_a_quote_in_one_column_leaves_out_the_other():
    left = lines(72, 700, "The kilns were rebuilt that spring, and", "the yard was paved in May.")
    right = lines(320, 700, "Nothing here bears on the kilns,", "nor on the yard around them.")
    [crop] = crops(pdf(left + right), Wanted("that spring, and the yard was paved"))
    assert [mark.kind for mark in crop.marks] == ["quote", "quote"]
    assert "Nothing" not in crop.text


def test_a_table_that_was_drawn_by_columns_is_found():
    columns = [("Item", "Wages"), ("2023", "17,430"), ("2022", "16,115")]
    drawn = "".join(lines(x, 700, *each) for x, each in zip((72, 220, 320), columns, strict=True))
    [crop] = crops(pdf(drawn), WAGES)
    assert place(crop.marks[0]) == pytest.approx((335, 691), abs=4)


@pytest.mark.parametrize(("year", "x"), [("2023", 228), ("2022", 328)])
def test_equal_cells_are_told_apart_by_their_column(year, x):
    wanted = Wanted("Rent | 900 | 900", "900", ("Item | 2023 | 2022",), ("Rent", year))
    [crop] = crops(pdf(grid([HEADINGS, ("Rent", "900", "900")])), wanted)
    assert place(crop.marks[0])[0] == pytest.approx(x, abs=4)


def test_equal_rows_are_told_apart_by_their_headings_or_not_marked():
    row = ("Rent", "900", "850")
    data = pdf(grid([HEADINGS, row]) + grid([("Item", "2021", "2020"), row], y=500))
    [crop] = crops(data, Wanted("Rent | 900 | 850", "900", ("Item | 2021 | 2020",)))
    assert place(crop.marks[0])[1] == pytest.approx(487, abs=4)
    assert crops(data, Wanted("Rent | 900 | 850", "900")) == []


@pytest.mark.parametrize("words", ["Wages 17,43", "Wages 1.7430", "7,430 16,115", "Rent 17,430"])
def test_other_numbers_and_words_are_not_marked(words):
    assert crops(pdf(TABLE), Wanted(words)) == []


def test_a_repeated_name_is_shown_with_its_section():
    rows = [HEADINGS, ("Sales:",), ("Tiles", "70", "60"), ("Costs:",), *FILLER, ("Tiles", "5", "4")]
    [crop] = crops(pdf(grid(rows)), Wanted("Tiles | 5 | 4", "5", ("Item | 2023 | 2022",)))
    assert "Costs:" in crop.text


def test_a_continued_table_gets_its_headings_from_an_earlier_page():
    last = grid([*FILLER, ("Wages", "17,430", "16,115")])
    [crop] = crops(pdf(grid([HEADINGS, *FILLER]), grid(FILLER), last), WAGES, page=3)
    assert crop.text.startswith("Item 2023 2022")


@needs_ocr
@pytest.mark.parametrize(("kind", "degrees"), [("PNG", 0), ("PDF", 2), ("PNG", 270)])
def test_a_scan_is_marked_where_ocr_reads_the_cell(kind, degrees):
    scan = Image.new("RGB", (680, 300), "white")
    for y, row in enumerate([HEADINGS, ("Wages", "17,430", "16,115")]):
        for x, cell in enumerate(row):
            at = 30 + x * 220, 40 + y * 50
            ImageDraw.Draw(scan).text(at, cell, "black", ImageFont.load_default(28))
    scan.rotate(degrees, Image.Resampling.BICUBIC, True, fillcolor="white").save(
        file := io.BytesIO(), kind
    )
    [crop] = crops(file.getvalue(), WAGES)
    [mark] = crop.marks
    assert 0.65 < mark.left < mark.right < 0.86
    assert has_ink(draw_page(file.getvalue(), 1, crop.turn, crop.marks), mark)
