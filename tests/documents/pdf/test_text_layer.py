"""A page is read as its print shows it: raised marks, struck words, watermarks, line numbers."""

import pytest

from lilith.documents.pdf.reader import read_pdf
from tests.support.pdfs import grid, lines, pdf, text

STRUCK = "[Text between ~~ and ~~ is struck out on this page.]"
CLAUSE = text(72, 700, "Notice is") + text(115, 700, "30 days") + text(153, 700, "90 days.")
ROWS = [("Kiln", "May", "June", "July")] + [
    (f"Kiln{n}", f"{100 + n}", f"{200 + n}", f"{300 + n}") for n in range(24)
]
TABLE = "\n".join(map("\t".join, ROWS))
PROSE = [f"and the potter went on with the firing of kiln {n}" for n in range(14)]


def body(page, **options):
    return read_pdf(pdf(page, **options), "1").text.removeprefix("## Page 1\n")


def numbered(count, x=40, y=700, step=16):
    return lines(x, y, *map(str, range(1, count + 1)), step=step)


@pytest.mark.parametrize(
    ("parts", "rise", "expected"),
    [
        (("It rose to 46.", "7", " Most"), 4, "It rose to 46.^7 Most"),
        (("It rose to 46.", "7", "Most"), 4, "It rose to 46.^7Most"),
        (("1,234", "1", ", or so"), 3.3, "1,234^1, or so"),
        (("1,234", "12,13", ""), 4, "1,234^12,13"),
        (("1,234 ", "1", " pots"), 4, "1,234 ^1 pots"),
        (("(10", "3", ")"), 4, "(10^3)"),
        (("10", "-3", " bar"), 4, "10^-3 bar"),
        (("40 m", "2", "."), 4, "40 m^2."),
        (("12%", "3", ""), 4, "12%^3"),
        (("", "1", "2023 was dry"), 4, "1 2023 was dry"),
        (("the 4", "th", " kiln"), 4, "the 4th kiln"),
        (("101", "2", " is five"), -2, "101_2 is five"),
        (("log", "10", "100"), -2, "log10 100"),
        (("H", "2", "O"), -2, "H2O"),
        (("46.", "75", " m"), 0, "46.75 m"),
    ],
)
def test_a_small_mark_does_not_join_a_number(parts, rise, expected):
    before, mark, after = (part.replace("(", r"\(").replace(")", r"\)") for part in parts)
    small = f"/F1 6.5 Tf {rise} Ts ({mark}) Tj /F1 10 Tf 0 Ts"
    assert body(f"BT /F1 10 Tf 72 700 Td ({before}) Tj {small} ({after}) Tj ET") == expected


@pytest.mark.parametrize("turn", ["", "0 1 -1 0 792 0 cm -60 -300 m n 1 0 0 1 0 -200 cm "])
@pytest.mark.parametrize(
    "stroke",
    [
        "115 703 m 150 703 l S",
        "1 0 0 rg 115 702.6 35 0.6 re f",
        "0.4 w 115 702 m 150 702 l 115 704 m 150 704 l S",
        "115 703 m 150 703 l 72 300 m 200 300 l S",
        "115 703 m 130 703 l S 130 703 m 150 703 l S",
    ],
)
def test_struck_words_are_marked(stroke, turn):
    assert body(turn + CLAUSE + stroke) == f"Notice is ~~30 days~~ 90 days.\n{STRUCK}"


def test_a_stroke_marks_only_its_part_of_a_word():
    assert body(text(72, 700, "3090 days") + "72 703 m 83 703 l S").startswith("~~30~~90 days")


def test_an_annotation_strikes_words_out():
    found = body(CLAUSE, page_entries="/Annots [<< /Subtype /StrikeOut /Rect [115 697 150 710] >>]")
    assert found.startswith("Notice is ~~30 days~~ 90 days.")


def test_each_cell_of_a_struck_row_is_marked():
    found = body(grid(ROWS[:3]) + "70 687 m 440 687 l S")
    assert found.split("\n")[1:3] == ["~~Kiln0~~\t~~100~~\t~~200~~\t~~300~~", "\t".join(ROWS[2])]


@pytest.mark.parametrize(
    "stroke",
    [
        "115 698.5 m 150 698.5 l S",  # an underline
        "115 709 m 150 709 l S",  # a rule above
        "20 703 m 590 703 l S",  # a chart's grid
        "130 690 m 130 720 l S",
        "1 1 0 rg 115 697 35 12 re f 0 g",  # a highlight
        "1 G 115 703 m 150 703 l S",
        "115 703 m 150 703 l S 1 g 60 690 200 30 re f 0 g",  # painted over
    ],
)
def test_other_lines_strike_nothing_out(stroke):
    assert body(f"{stroke}\n{CLAUSE}") == "Notice is 30 days 90 days."


@pytest.mark.parametrize("on_top", [False, True])
@pytest.mark.parametrize(
    "style",
    [
        "0.85 g /F1 60 Tf 0.707 0.707 -0.707 0.707 150 356 Tm",
        "1 0 0 rg /F1 14 Tf 0.866 -0.5 0.5 0.866 150 556 Tm",
        "0.8 g /F1 70 Tf 130 500 Td",
        "0.8 g /F1 40 Tf 130 660 Td",
        "0.8 G 1 Tr /F1 70 Tf 130 500 Td",
    ],
)
def test_a_watermark_is_kept_apart(style, on_top):
    stamp = f"q BT {style} (DRAFT 2) Tj ET Q\n"
    found = body(grid(ROWS) + stamp if on_top else stamp + grid(ROWS))
    assert found == f'{TABLE}\n[Watermark or slanted text, kept apart: "DRAFT 2"]'


@pytest.mark.parametrize(
    "style",
    [
        "0.7 g /F1 30 Tf 72 740 Td",  # a pale title
        "/F1 40 Tf 72 740 Td",
        "/F1 10 Tf 1 0 0.3 1 72 740 Tm",  # sheared to look italic
    ],
)
def test_a_title_is_no_watermark(style):
    found = body(f"q BT {style} (Kilns) Tj ET Q\n" + grid(ROWS))
    assert found.split() == ["Kilns", *TABLE.split()]


@pytest.mark.parametrize("x", [40, 560])
def test_line_numbers_are_left_out_of_prose(x):
    found = body(numbered(14, x) + lines(90, 700, *PROSE, step=16))
    assert found.split("\n") == [*PROSE, "[The margin's line numbers, 1 to 14, are left out.]"]


def test_line_numbers_are_left_out_of_a_table():
    assert body(numbered(28) + grid(ROWS)).startswith(f"{TABLE}\n[The margin's line numbers")


@pytest.mark.parametrize("corner", ["No.", ""])
def test_a_table_keeps_the_numbers_of_its_rows(corner):
    found = body(text(40, 700, corner) + numbered(24, y=684) + grid(ROWS))
    assert found.endswith("24\tKiln23\t123\t223\t323")


def test_a_list_keeps_its_numbers():
    found = body(numbered(14, 72) + lines(100, 700, *["Sieve the glaze twice."] * 14, step=16))
    assert found.endswith("14\tSieve the glaze twice.")


def test_a_mark_that_is_drawn_last_joins_its_word_and_is_no_cell():
    found = body(grid(ROWS[:3]) + text(237, 688, "2", size=6) + text(95, 672, "(1)", size=6))
    assert found.split("\n")[1:] == ["Kiln0\t100^2\t200\t300", "Kiln1^(1)\t101\t201\t301"]


def test_notes_that_wrap_keep_their_numbers():
    page = ""
    for n in range(5):
        y = 700 - 32 * n
        page += text(72, y, str(n + 1)) + lines(90, y, "Counted in May", PROSE[n], step=16)
    assert "\n5\tCounted in May" in body(page)


def test_a_number_on_every_fifth_line_is_left_out():
    page = lines(40, 636, "5", "10", "15", "20", step=80) + lines(90, 700, *PROSE * 2, step=16)
    assert body(page).split("\n")[:-1] == PROSE * 2
