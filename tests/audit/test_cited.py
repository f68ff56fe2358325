import pytest

from tests.support.audits import FILLER, citation, failed

SHEET = """## Sheet "Stock": A1:C3, 3 rows × 3 columns
row | A | B | C
1 | item | count | price
2 | reed | 40 | 15
7 | loom | 12 | 199"""
ARCHIVE = """Archive of 2 files. Each can be read alone, as a.zip/NAME.
- dir/b.txt (20 bytes)

# File dir/b.txt
The kiln cracked.

# File c.txt
The glaze ran."""


@pytest.mark.parametrize(
    ("source", "quote", "fault"),
    [
        ("It ran the kilns.", "the", "slight"),
        ("It was in the kiln.", "in the kiln", "slight"),
        ("It ran until 1904.", "1904", "slight"),
        (f"The pottery ran.\n\n{FILLER}\n\nIt closed.", "pottery ran ... It closed", "scattered"),
        ("[The file is empty.]", "The file is", "missing"),
        ("## Page 1\n[This page has no text layer: render it.]", "has no text layer", "missing"),
        (SHEET, "3 rows × 3 columns", "missing"),
        (ARCHIVE, "Each can be read alone", "missing"),
        ("42", "42", None),
        ("The total was 4,760.7 then.", "4,760.7", None),
        ("[Speaker notes: Mention the glaze.]", "Mention the glaze", None),
        (f"The pottery burnt.\n\n{FILLER}\n\nThe pottery soon closed.", "pottery ... closed", None),
        (SHEET, "loom,12,199", None),
        (SHEET, "reed,40,15 loom,12,199", None),
        (SHEET, "loom,12,198", "missing"),
    ],
)
def test_what_gets_a_tick(source, quote, fault):
    cited = citation(source, quote)
    assert (cited.fault, cited.verified, bool(cited.why)) == (fault, not fault, bool(fault))


@pytest.mark.parametrize(
    ("source", "quote", "place"),
    [
        ("## Page 1\nA.\n## Page 2\nThe kiln cracked.\n## Page 3\nB.", "kiln cracked", "page 2"),
        ("## Page 4, numbered ii\nThe kiln cracked.", "kiln cracked", "page 4 (numbered ii)"),
        ("## Page 1\nThe kiln\n\n## Page 2\ncracked badly.", "kiln cracked", "page 1"),
        ("## Slide 1\nA.\n## Slide 2\nThe kiln cracked.", "kiln cracked", "slide 2"),
        (SHEET, "loom | 12", 'sheet "Stock", cells A7:B7'),
        (
            '## Sheet "S": A1:Z9, 2 rows × 2 columns\nA1: x | Z9: old loom',
            "old loom",
            'sheet "S", cell Z9',
        ),
        ("[00:01] Hello.\n[01:05] The kiln\n[01:09] cracked.", "kiln cracked", "at 01:05"),
        ("# Works\n## Faults\nThe kiln cracked.", "kiln cracked", 'under "Faults"'),
    ],
)
def test_a_quotes_place_is_found(source, quote, place):
    assert citation(source, quote, name="a.bin").place == place


@pytest.mark.parametrize("cited", ["a.zip", "a.zip/dir/b.txt", "dir/b.txt", "b.txt"])
def test_a_member_of_an_archive_can_be_cited_by_any_of_its_names(cited):
    assert citation(ARCHIVE, "kiln cracked", name="a.zip", cited=cited).place.endswith("line 1")


def test_a_quote_under_the_wrong_name_is_told_the_right_one():
    cited = citation(ARCHIVE, "kiln cracked", name="a.zip", cited="a.zip/c.txt")
    assert not cited.verified and "stands in a.zip/dir/b.txt" in cited.why


def test_the_passage_is_whole_sentences_as_the_source_spells_them():
    source = (
        f"{FILLER}\n\nFirst. Dr. Dale came. It ran **kilns** in 1904–10, on 5 m². It shut. End."
    )
    passage = "Dr. Dale came. It ran kilns in 1904–10, on 5 m². It shut."
    assert citation(source, "ran kilns").passage == passage


def test_an_endless_sentence_is_cut_between_words_and_numbers():
    passage = citation(
        f"{'a 1 234 567 ' * 200}ran kilns{' a 1,234,567' * 200}", "ran kilns"
    ).passage
    assert passage.startswith(("… a 1 234 567", "… 1 234 567")) and len(passage) < 700
    assert passage.endswith(("1,234,567 …", "a …"))


def test_a_row_is_shown_under_its_head_and_its_number_is_no_figure():
    assert citation(SHEET, "loom | 12").passage == "item | count | price\nloom | 12 | 199"
    assert failed("There are 7 looms [1].", SHEET, "loom | 12")


@pytest.mark.parametrize(
    ("url", "source", "ending"),
    [
        (
            "https://a.example/x#top",
            "Our salt-kiln cracked, sadly.",
            "x#:~:text=salt%2Dkiln%20cracked",
        ),
        ("https://a.example/x", "| salt-kiln | cracked |", "x#:~:text=salt%2Dkiln,cracked"),
        ("https://a.example/x.pdf", "## Page 3\nThe salt-kiln cracked.", "x.pdf#page=3"),
        ("https://www.youtube.com/watch?v=x", "[01:05] The salt-kiln cracked.", "v=x&t=65s"),
    ],
)
def test_a_web_source_gets_a_link_to_the_quote_and_its_day(url, source, ending):
    cited = citation(source, "salt kiln cracked", name=url)
    assert cited.link.endswith(ending) and cited.read_on == "2024-05-06"


def test_a_table_that_runs_on_from_the_page_before_gets_no_false_head():
    source = "## Page 2\nMay 2015\t76\t4,864\nJune 2015\t41\t2,940\n"
    assert citation(source, "June 2015 41").passage == "June 2015 | 41 | 2,940"


def test_a_sheets_title_is_not_taken_for_its_head():
    source = SHEET.replace("1 | item", "1 | Stock\n2 | item")
    assert citation(source, "loom | 12").passage.startswith("item | count | price\n")


def test_a_line_break_in_a_cell_starts_no_column():
    table = "Zone | Trading\tprofit | Sales\nNorth | 2,632 | 12,553"
    assert citation(table, "North | 2,632").passage.startswith("Zone | Trading profit | Sales\n")
