"""Right-to-left lines. Each is given as it stands on the page, glyph by glyph from the left."""

import random

import pytest

from lilith.documents.pdf.glyphs import read_bidi_lines
from lilith.documents.pdf.reader import read_pdf
from tests.support.pdfs import pdf

TREE, OLIVE, WELL = "עץ", "זית", "באר"
YEAR, BOOK = "عام", "كتاب"


def shown(*parts):
    """Parts from the left of the page to its right. A word in these scripts runs backwards."""
    return "".join(part if part.isascii() else part[::-1] for part in parts)


def read(glyphs, leftward_page=True):
    placed = [(glyph, (6 * n, 0, 6 * n + 6, 12)) for n, glyph in enumerate(glyphs)]
    random.Random(0).shuffle(placed)
    characters = [(letter, box) for glyph, box in placed for letter in glyph]
    return [fragment.text for fragment in read_bidi_lines(characters, leftward_page)]


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (shown(OLIVE, " 146 ", TREE), f"{TREE} 146 {OLIVE}"),
        (shown(".", OLIVE, " Delta Flow 300 ", TREE), f"{TREE} Delta Flow 300 {OLIVE}."),
        (shown(WELL, " ,(", OLIVE, ") ", TREE), f"{TREE} ({OLIVE}), {WELL}"),
        (shown(WELL, " ,)", OLIVE, "( ", TREE), f"{TREE} ({OLIVE}), {WELL}"),
        (shown(WELL, " Flow (new) ", TREE), f"{TREE} Flow (new) {WELL}"),
        (shown(".10:30 ,12.5% 2020-21 ", TREE), f"{TREE} 2020-21 12.5%, 10:30."),
        (shown("%15 ", BOOK, " 2021-2020 ", YEAR), f"{YEAR} 2020-2021 {BOOK} 15%"),
        (shown("It says ", OLIVE, " ", TREE, " (a tree)."), f"It says {TREE} {OLIVE} (a tree)."),
    ],
)
def test_a_line_is_read_in_order(line, text):
    assert read(line) == [text]


@pytest.mark.parametrize("ligature", ["\u0644\u0627", "\u0627\u0644", "\ufefb"])
def test_a_ligature_keeps_its_letters_in_order(ligature):
    assert read(["\u0645", ligature, "\u0633"]) == ["سلام"]


def test_a_vowel_mark_follows_its_letter():
    characters = [("\u05b5", (8, 2, 11, 14)), ("\u05e5", (0, 0, 6, 12)), ("\u05e2", (6, 0, 12, 12))]
    assert [found.text for found in read_bidi_lines(characters, True)] == ["\u05e2\u05b5\u05e5"]


def test_a_table_starts_from_the_right():
    letters = sorted(set(TREE + OLIVE + WELL))
    codes = {ord(letter): 97 + n for n, letter in enumerate(letters)}
    pairs = " ".join(f"<{code:02x}> <{letter:04x}>" for letter, code in codes.items())
    names = f"begincmap {len(codes)} beginbfchar {pairs} endbfchar endcmap"
    cells = [
        (300, 700, TREE),
        (200, 700, OLIVE),
        (100, 700, WELL),
        (300, 685, OLIVE),
        (100, 685, "7"),
    ]
    page = "".join(
        f"BT /F1 10 Tf {x} {y} Td ({shown(words).translate(codes)}) Tj ET\n"
        for x, y, words in cells
    )
    stream = f"<< /Length {len(names)} >>\nstream\n{names}\nendstream"
    data = pdf(page, objects=[stream], font_entries="/ToUnicode 4 0 R")
    assert read_pdf(data, "1").text == f"## Page 1\n{TREE}\t{OLIVE}\t{WELL}\n{OLIVE}\t\t7"
