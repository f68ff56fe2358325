import io

import pypdf
import pytest
from PIL import Image, ImageDraw

from lilith.documents import ocr
from lilith.documents.document import Allowance, UnreadableError
from lilith.documents.pdf.reader import page_numbers, read_pdf, render_page
from lilith.documents.structure import OCR_NOTICE
from tests.support.pdfs import PICTURE, lines, pdf, text

ROWS = [
    ("Kiln", "Town", "Pots"),
    ("North", "Leeds", "12"),
    ("South", "", "7"),
    ("Old", "Hull", "30"),
]
TABLE = "Kiln\tTown\tPots\nNorth\tLeeds\t12\nSouth\t\t7\nOld\tHull\t30"
CELLS = [
    (50 + 100 * c, 700 - 12 * r, cell) for r, row in enumerate(ROWS) for c, cell in enumerate(row)
]


def body(*pages, **options):
    return read_pdf(pdf(*pages, **options), "1").text.removeprefix("## Page 1\n")


def locked(user_password):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf(text(50, 700, "Glaze recipe"))))
    writer.encrypt(user_password, "owner", permissions_flag=0, algorithm="AES-256")
    writer.write(data := io.BytesIO())
    return data.getvalue()


def test_pages_are_marked_with_their_printed_numbers():
    labels = "/PageLabels << /Nums [0 << /S /r >> 1 << /S /D /St 2 >>] >>"
    found = read_pdf(pdf(text(50, 700, "One"), text(50, 700, "Two"), catalog_entries=labels)).text
    assert found.startswith("PDF, 2 pages.")
    assert found.endswith("## Page 1, numbered i\nOne\n\n## Page 2\nTwo")


@pytest.mark.parametrize("cells", [CELLS, sorted(CELLS), CELLS[::-1]])
def test_rows_stay_whole_in_whatever_order_the_cells_are_drawn(cells):
    assert body("".join(text(*cell) for cell in cells)) == TABLE


@pytest.mark.parametrize("turn", ["0 1 -1 0 792 0", "0 -1 1 0 -300 700", "-1 0 0 -1 612 792"])
def test_a_table_drawn_sideways_reads_the_same(turn):
    assert body(f"{turn} cm " + "".join(text(*cell) for cell in CELLS)) == TABLE


def test_an_empty_cell_keeps_its_place_in_a_roomy_table():
    assert body("".join(text(x, 700 - 4 * (700 - y), cell) for x, y, cell in CELLS)) == TABLE


def test_text_that_fills_its_cell_stays_apart_from_the_next():
    rows = [("1", "Arlen", "40", "open"), ("2", "Upper Claybrook", "94", "shut")]
    page = "".join(
        text(x, 700 - 12 * n, cell)
        for n, row in enumerate(rows)
        for x, cell in zip((50, 100, 179, 250), row, strict=True)
    )
    assert body(page).split("\n") == ["\t".join(row) for row in rows]


def test_columns_of_prose_are_read_one_after_the_other():
    left = [f"and the left column goes on in line {n}" for n in range(6)]
    right = [f"while the right column follows in line {n}" for n in range(6)]
    page = text(200, 740, "A title over both") + lines(50, 700, *left) + lines(320, 700, *right)
    assert body(page).split() == " ".join(["A title over both", *left, *right]).split()


def test_a_wrapped_cell_stays_in_its_row():
    page = text(50, 700, "1") + lines(100, 700, "Northern Clay", "Company") + text(250, 700, "40")
    page += text(50, 670, "2") + text(100, 670, "Slipware") + text(250, 670, "9")
    assert body(page).split("\n")[0] == "1\tNorthern Clay Company\t40"


def test_digits_spread_over_cells_are_not_one_number():
    assert body("BT /F1 10 Tf 30 Tc 50 700 Td (305) Tj ET") == "3\t0\t5"


def test_an_exponent_is_not_one_more_digit():
    assert body(text(50, 700, "about 10") + text(89, 704, "6", size=7)) == "about 10^6"


def test_a_hyphen_at_a_line_end_stays_only_in_a_compound():
    page = lines(50, 700, "an effi-", "cient wood-", "fired kiln, wood-fired by Anglo-", "Saxons")
    assert body(page) == "an efficient wood-fired kiln, wood-fired by Anglo-Saxons"


def test_what_has_no_text_is_named(monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    pages = read_pdf(pdf(PICTURE, text(50, 700, "Figure") + PICTURE, "")).text.split("## Page ")
    assert "no text layer" in pages[1] and "inspect_visual_content(page=1)" in pages[1]
    assert ocr.NOT_INSTALLED in pages[1] and ocr.NOT_INSTALLED not in pages[2]
    assert "has 1 picture:" in pages[2]
    assert "Blank page" in pages[3]


def test_form_values_come_with_the_labels_beside_them():
    fields = [
        "<< /Subtype /Widget /FT /Tx /T (Text7) /V (Ash glaze) /Rect [100 695 200 712] >>",
        "<< /Subtype /Widget /FT /Btn /T (Box1) /V /Yes /AS /Yes /Rect [50 645 62 660] "
        "/AP << /N << /Yes 3 0 R >> >> >>",
        "<< /Subtype /Widget /FT /Ch /Ff 131072 /T (Cone) /V (b) /Opt [[(a) (Six)] [(b) (Ten)]] "
        "/Rect [50 500 90 520] >>",
    ]
    found = body(
        text(50, 700, "Finish") + text(70, 650, "Food safe"),
        objects=fields,
        page_entries="/Annots [4 0 R 5 0 R 6 0 R]",
        catalog_entries="/AcroForm << /Fields [4 0 R 5 0 R 6 0 R] >>",
    )
    assert '[Form field "Text7" beside "Finish": Ash glaze]' in found
    assert '[Form field "Box1" beside "Food safe": ticked (Yes)]' in found
    assert '[Form field "Cone": Ten (choices: Six, Ten)]' in found


def test_comments_markings_and_links_are_kept():
    notes = (
        "<< /Subtype /Text /T (Editor) /Contents (Too hot?) /Rect [0 0 9 9] >>"
        "<< /Subtype /StrikeOut /Rect [48 695 120 712] >>"
        "<< /Subtype /Link /Rect [48 645 120 662] /A << /S /URI /URI (https://example.org/a) >> >>"
    )
    page = text(50, 700, "1300 degrees") + text(50, 650, "the source")
    assert body(page, page_entries=f"/Annots [{notes}]").split("\n")[-3:] == [
        "[Comment by Editor: Too hot?]",
        '[Struck out "1300 degrees"]',
        '[Link "the source": https://example.org/a]',
    ]


def test_copy_protection_is_no_obstacle_but_a_password_is():
    assert "Glaze recipe" in read_pdf(locked("")).text
    with pytest.raises(UnreadableError, match="password"):
        read_pdf(locked("secret"))


def test_page_ranges():
    data = pdf(*[""] * 9)
    assert page_numbers(data, "3-5, 9,4") == [3, 4, 5, 9]
    assert page_numbers(data, "8-") == page_numbers(data, "8-999999999") == [8, 9]
    for wrong, cause in [("0", "1 to 9"), ("10", "1 to 9"), ("5-3", "backwards"), ("x", "such as")]:
        with pytest.raises(UnreadableError, match=cause):
            page_numbers(data, wrong)


def test_a_page_is_rendered_upright_at_a_bounded_size():
    picture = Image.open(io.BytesIO(render_page(pdf("", PICTURE, page_entries="/Rotate 90"), 2)))
    assert picture.format == "PNG" and picture.height < picture.width <= 2001
    assert picture.convert("L").getextrema()[0] < 200


def test_a_scan_is_recognised_and_marked():
    pytest.importorskip("rapidocr")
    scan = Image.new("RGB", (800, 600), "white")
    ImageDraw.Draw(scan).text((100, 200), "The kiln held 275 pots\nin May", "black", font_size=20)
    scan.save(data := io.BytesIO(), "PDF")
    _, _, found = read_pdf(data.getvalue()).text.partition(OCR_NOTICE)
    assert "".join(found.split()) == "Thekilnheld275potsinMay"


def test_a_scan_with_a_stamp_is_still_a_scan(monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: True)
    page = PICTURE.replace("90 0 0 90 50 50", "612 0 0 792 0 0") + text(500, 20, "Copy 0017")
    found = read_pdf(pdf(page), allowance=Allowance(ocr_seconds=0)).text
    assert "Copy 0017" in found and ocr.OUT_OF_TIME in found


def field(entries, inherited):
    widget = "/Subtype /Widget /Rect [0 0 9 9]"
    objects = [f"<< {widget} /T (Cone) {entries} >>"]
    if inherited:
        objects = [f"<< /T (Cone) {entries} /Kids [5 0 R] >>", f"<< {widget} /Parent 4 0 R >>"]
    found = body(
        text(50, 700, "Order"),
        objects=objects,
        page_entries=f"/Annots [{3 + len(objects)} 0 R]",
        catalog_entries="/AcroForm << /Fields [4 0 R] >>",
    )
    return found.partition('"Cone": ')[2].removesuffix("]").partition(" (choices")[0]


@pytest.mark.parametrize("inherited", [False, True])
@pytest.mark.parametrize(
    ("entries", "value"),
    [
        ("/FT /Tx /DV (Ten)", "(empty)"),
        ("/FT /Tx /Ff 33554432 /DV (Ten)", "(empty)"),
        ("/FT /Tx /Ff 33554432 /DV (Ten) /V (Six)", "Six"),
        ("/FT /Ch /Ff 131072 /Opt [(Six) (Ten)] /DV (Ten)", "(empty)"),
        ("/FT /Ch /Opt [[(a) (Six)] [(b) (Ten)]] /DV (b)", "(empty)"),
        ("/FT /Ch /Ff 393216 /Opt [(Six) (Ten)] /DV (Ten)", "(empty)"),
        ("/FT /Ch /Ff 393216 /Opt [(Six) (Ten)] /DV (Ten) /V (Nine)", "Nine"),
        ("/FT /Ch /Ff 131072 /Opt [(Six) (Ten)] /DV (Ten) /V (Six)", "Six"),
        ("/FT /Tx /DV (Ten) /V (Ten)", "Ten (the same as the form's default)"),
    ],
)
def test_a_default_is_not_a_value(entries, value, inherited):
    assert field(entries, inherited) == value


def test_bookmarks_are_headings_on_their_pages():
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf("", text(50, 700, "Sieve it twice."))))
    glazes = writer.add_outline_item(title="Glazes", page_number=1)
    writer.add_outline_item(title="Wood\nash", page_number=1, parent=glazes)
    writer.write(data := io.BytesIO())
    found = read_pdf(data.getvalue()).text
    assert found.endswith("## Page 2\n### Glazes\n#### Wood ash\nSieve it twice.")
