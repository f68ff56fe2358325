"""Values stay under their headings, wherever cells are empty and however they are aligned."""

import random

import pytest

from lilith.documents.pdf.glyphs import Fragment
from lilith.documents.pdf.layout import lay_out

SHARES = {"left": 0, "centre": 0.5, "right": 1}  # of a cell's spare room, left of its text
WIDTH = 110


def drawn(rows, headings="left", values="left", step=12, top=0):
    fragments = []
    for number, row in enumerate(rows):
        for column, words in enumerate(row):
            share = SHARES[values if number else headings] if column else 0
            left = column * WIDTH + share * (WIDTH - 12 - 5 * len(words))
            if words:
                y = top + number * step
                fragments.append(Fragment(words, left, left + 5 * len(words), y, 10))
    return fragments


def written(rows):
    return "\n".join("\t".join(row).rstrip("\t") for row in rows)


@pytest.mark.parametrize("step", [16, 40])
@pytest.mark.parametrize("corner", ["", "Kiln"])
@pytest.mark.parametrize("values", SHARES)
@pytest.mark.parametrize("headings", SHARES)
def test_a_gap_in_every_row(headings, values, corner, step):
    rows = [
        [corner, "May", "June", "July"],
        ["North", "14", "", "52"],
        ["South", "", "26", "4"],
        ["Old", "", "", ""],
        ["New", "190", "63", ""],
        ["East", "", "", "85"],
    ]
    assert lay_out(drawn(rows, headings, values, step)) == written(rows)


@pytest.mark.parametrize("alignment", SHARES)
def test_random_gaps(alignment):
    chance = random.Random(0)
    for _ in range(100):
        rows = [["", "May", "June", "July", "August"]]
        for number in range(6):
            filled = chance.sample(range(4), chance.randint(1, 3))
            cells = [str(chance.randrange(999)) if n in filled else "" for n in range(4)]
            rows.append([f"Kiln {number}", *cells])
        assert lay_out(drawn(rows, alignment, alignment, step=16)) == written(rows)


def test_prose_parts_two_tables():
    first, second = [["Kiln", "Town", "Pots"], ["Old", "", "3"]], [["Glaze", "Cone"], ["Ash", "9"]]
    prose = "The glazes were tried in the same week, and in the same kilns."
    fragments = drawn(first, step=16) + drawn([[prose]], top=36) + drawn(second, step=16, top=56)
    assert lay_out(fragments) == "\n".join([written(first), prose, written(second)])


def cell(words, left, y):
    return Fragment(words, left, left + 5 * len(words), y, 10)


def test_centred_headings_stand_over_their_amounts():
    headings = [cell("2022", 205, 0), cell("2021", 305, 0), cell("Sales:", 0, 14)]
    row = [cell("Jugs", 10, 30), cell("$", 200, 30), cell("410", 250, 30)]
    row += [cell("$", 300, 30), cell("380", 350, 30)]
    assert lay_out(headings + row) == "\t\t2022\t\t2021\nSales:\nJugs\t$\t410\t$\t380"


@pytest.mark.parametrize(
    ("upper", "lower", "label"),
    [
        ("Sales:", "Jugs", "Sales:\nJugs"),
        ("Sales", "Jugs", "Sales\nJugs"),
        ("Sales of", "jugs", "Sales of jugs"),
        ("Sales of jugs to shops in", "Leeds", "Sales of jugs to shops in Leeds"),
    ],
)
def test_a_sections_title_is_not_part_of_the_next_label(upper, lower, label):
    fragments = [cell(upper, 0, 0), cell(lower, 0, 12), cell("410", 250, 12)]
    fragments += [cell("Cups and saucers of all sizes", 0, 30), cell("380", 250, 30)]
    assert lay_out(fragments).startswith(f"{label}\t410\n")
