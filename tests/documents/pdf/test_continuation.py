"""A table's later pages keep its headings, and no other table gets them."""

import pytest

from lilith.documents.pdf.reader import read_pdf
from tests.support.pdfs import grid, pdf, text

HEADINGS = ("Kiln", "Wood", "Clay", "Glaze")
ROWS = [(f"Kiln{n}", f"{1100 + n:,}", f"{200 + n}", f"{30 + n}.5") for n in range(40)]
FIRST = text(72, 740, "Costs") + text(72, 720, "(In millions)") + grid([HEADINGS, *ROWS])
CARRIED = ["(In millions)", "\t".join(HEADINGS)]


def last_page(*pages):
    """Return the last page's lines, which are the same whether or not it is read alone."""
    data = pdf(*pages)
    alone = read_pdf(data, str(len(pages))).text
    assert read_pdf(data).text.endswith(alone)
    return alone.split("\n")[1:]


def notice(page):
    return f"[The table continues from page {page}.]"


@pytest.mark.parametrize("between", [0, 1, 30])
def test_headings_and_scale_come_from_any_distance(between):
    found = last_page(FIRST, *[grid(ROWS)] * between, grid(ROWS[:2]))
    assert found == [notice(between + 1), *CARRIED, *map("\t".join, ROWS[:2])]


def test_one_last_row_keeps_its_headings():
    assert last_page(FIRST, grid(ROWS[:1])) == [notice(1), *CARRIED, "\t".join(ROWS[0])]


def test_running_heads_and_feet_are_passed_over():
    def framed(number, page):
        head = text(72, 765, "Pottery accounts") + text(480, 765, f"Page {number}")
        return head + page + text(300, 25, f"{number} of 2")

    found = last_page(framed(1, FIRST), framed(2, grid(ROWS[:3])))
    start = found.index(notice(1))
    assert found[start + 1 : start + 4] == [*CARRIED, "\t".join(ROWS[0])]


def test_a_column_that_is_empty_on_the_page_keeps_its_place():
    rows = [(name, wood, "", glaze) for name, wood, _, glaze in ROWS[:3]]
    assert last_page(FIRST, grid(rows))[2:] == list(map("\t".join, [HEADINGS, *rows]))


def test_facing_pages_may_have_different_margins():
    found = last_page(FIRST, "1 0 0 1 30 0 cm " + grid(ROWS[:2]))
    assert found == [notice(1), *CARRIED, *map("\t".join, ROWS[:2])]


def test_repeated_headings_get_only_the_notice():
    rows = [HEADINGS, *ROWS[:2]]
    assert last_page(FIRST, grid(rows)) == [notice(1), *map("\t".join, rows)]
    assert last_page(FIRST, grid([HEADINGS, *ROWS]), grid(ROWS))[:3] == [notice(2), *CARRIED]


def test_a_table_of_words_continues():
    rows = [(f"Potter {n}", "Leeds", "Stoneware") for n in range(42)]
    found = last_page(grid([("Name", "Town", "Ware"), *rows[:40]]), grid(rows[40:]))
    assert found[:2] == [notice(1), "Name\tTown\tWare"]


def test_the_lower_of_two_tables_with_the_same_columns_continues():
    second = text(72, 590, "Sales") + grid([("Shop", "Jugs", "Cups", "Bowls"), *ROWS[:32]], y=570)
    first = text(72, 720, "(In millions)") + grid([HEADINGS, *ROWS[:5]]) + second
    assert last_page(first, grid(ROWS[:2]))[:2] == [notice(1), "Shop\tJugs\tCups\tBowls"]


@pytest.mark.parametrize(
    "page",
    [
        grid([("Shop", "Jugs", "Cups", "Bowls"), *ROWS]),
        grid([("Shop", "2021", "2022", "2023"), *ROWS]),
        text(72, 720, "Sales") + grid(ROWS),
        text(72, 720, "Sales by shop:") + grid([("Shop", "Jugs", "Cups", "Bowls"), *ROWS]),
        text(72, 720, "Sales") + grid([HEADINGS, *ROWS]),
        grid(ROWS, xs=(72, 180, 260, 500)),
        grid([row[:2] for row in ROWS]),
    ],
    ids=["words", "years", "title", "label", "same headings", "other columns", "fewer columns"],
)
def test_another_table_gets_no_headings(page):
    assert notice(1) not in last_page(FIRST, page)


def test_text_after_a_table_ends_it():
    first = grid([HEADINGS, *ROWS[:5]]) + text(
        72, 560, "That is all that the kilns cost this year."
    )
    assert notice(1) not in last_page(first, grid(ROWS))
