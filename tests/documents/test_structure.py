"""The places in a text, rebuilt from the marks that the readers write."""

from lilith.documents.structure import (
    OCR_NOTICE,
    SheetRange,
    Structure,
    member_mark,
    page_mark,
    slide_mark,
)

ARCHIVE = (
    "Archive of 2 files.\n- a.pdf (9 bytes)\n- b.md (9 bytes)\n\n"
    f"{member_mark('a.pdf')}\n{page_mark(1, 'iv')}\n{OCR_NOTICE}\nkilns\n\n"
    f"{page_mark(2, '2')}\nwharves\n\n{member_mark('b.md')}\ntolls\n# File formats\n"
)


def test_members_nest_and_only_listed_ones_count():
    text = (
        "- in.zip (9 bytes)\n- b.md (9 bytes)\n\n# File in.zip\n- a.pdf (9 bytes)\n\n"
        "# File a.pdf\n## Page 4\n# a comment\n\n# File b.md\n# File formats\n```\n# code\n```\n"
    )
    assert [place.name for place in Structure(text).sections] == [
        *("", "in.zip", "in.zip/a.pdf", "in.zip/a.pdf > Page 4"),
        *("b.md", "b.md > File formats"),
    ]


def test_a_chapter_holds_on_the_pages_that_follow():
    text = "## Page 1\n### Tolls\n## Page 2\n## Page 3\n### Wrecks\n"
    names = ["Page 1", "Page 1 > Tolls", "Page 2 > Tolls", "Page 3 > Tolls", "Page 3 > Wrecks"]
    assert [place.name for place in Structure(text).sections] == ["", *names]


def test_a_page_ends_with_the_file_that_holds_it():
    structure = Structure(ARCHIVE)
    pages = [structure.page_at(ARCHIVE.index(word)) for word in ("files", "kilns", "wha", "tolls")]
    assert pages == [None, 1, 2, None]
    assert [page.printed for page in structure.pages] == ["iv", ""]


def test_neither_a_slide_nor_a_heading_about_a_page_is_a_page():
    deck = Structure(f"{slide_mark(3, hidden=True)}\nkilns")
    assert (deck.page_at(22), deck.page_span_at(22).number) == (None, 3)
    assert Structure("## Page 3 of the plan\nkilns").pages == []


def test_a_notice_of_recognition_holds_for_its_own_page():
    structure = Structure(ARCHIVE)
    assert [structure.recognised_by(ARCHIVE.index(w)) for w in ("kilns", "wha")] == ["OCR", ""]


def test_a_line_of_a_transcript_has_its_time():
    heard = "[0:05] eleven\n[1:10] kilns"
    assert Structure(heard).time_at(len(heard) - 1) == "1:10"


def test_an_archive_is_split_only_at_the_files_that_it_lists():
    files = dict(Structure(ARCHIVE).archived_files())
    assert list(files) == ["", "a.pdf", "b.md"]
    assert files["b.md"] == "tolls\n# File formats\n"
    assert Structure("# File a\nkilns").archived_files() == [("", "# File a\nkilns")]


def test_a_span_of_a_sheet_has_its_addresses():
    text = '## Sheet "Tolls": A1:C2, 2 rows × 3 columns\nrow | A | B | C\n2 | kiln | 11 | 12'
    cells = Structure(text).cells_between(text.index("kiln"), len(text))
    assert cells == SheetRange("Tolls", "A2", "C2")
