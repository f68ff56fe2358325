import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.core.errors import ToolError
from lilith.tools.paging import MAX_CHARS, PAGE_CHARS, page_of

FILLER = "The clay was left to dry in the shed.\n" * 60


def best(text, query):
    return page_of(text, query=query).split("\n\n[offset ")[1]


def test_a_short_text_is_as_it_is():
    assert page_of("short") == "short"


@given(st.text("ab \n", min_size=41, max_size=300), st.integers(1, 40))
def test_following_the_offsets_gives_the_whole_text(text, size):
    read, offset = "", 0
    while offset is not None:
        shown = page_of(text, offset=offset, max_chars=size)
        read += re.sub(r"^\[From .*\]\n|\n\[[^\n]*\]\Z", "", shown)
        offset = int(found[1]) if (found := re.search(r"offset=(\d+)", shown)) else None
    assert read == text


def test_a_page_says_where_it_is_and_what_is_left():
    shown = page_of(f"## Page 7\n{FILLER * 20}", offset=48)
    assert shown.startswith("[From offset 48, under: Page 7]\nThe clay")
    assert "shed.\n\n[33,592 of 45,610 characters are left. Go on with offset=12018" in shown


def test_the_size_has_a_default_and_a_ceiling():
    text = "x" * (MAX_CHARS + 5)
    assert f"offset={PAGE_CHARS}," in page_of(text)
    assert f"offset={MAX_CHARS}," in page_of(text, max_chars=10**9)


@pytest.mark.parametrize("wrong", [{"offset": -1}, {"offset": 5}, {"max_chars": 0}])
def test_wrong_arguments_are_named(wrong):
    with pytest.raises(ToolError, match=next(iter(wrong))):
        page_of("short", **wrong)


@pytest.mark.parametrize(
    ("sentence", "query"),
    [
        ("They served crème brûlée.", "CREME brulee"),
        ("One glaze in the shed cracked.", "the glazes in the shed"),
        ("It came to 53,454 pots.", "53454"),
        ("窯の温度は千二百度に達した。", "温度は何度"),
        ("อุณหภูมิของเตาเผาสูงมาก", "เตาเผา"),
        ("Температура печи высока.", "ПЕЧИ"),
        ("भट्ठी का तापमान", "तापमान"),
        ("가마의 온도는 높다", "온도"),
        ("It costs 5 €.", "€"),
    ],
)
def test_a_query_finds_its_passage_and_place_in_any_script(sentence, query):
    text = f"## Slide 1\n{FILLER}## Slide 2\n{FILLER}{sentence}\n{FILLER}## Slide 3\n{FILLER}"
    found = best(text, query)
    assert sentence in found and "under: Slide 2]" in found
    assert sentence in page_of(text, offset=int(found.partition(",")[0]), max_chars=1400)


def test_a_number_is_not_found_inside_another():
    assert page_of("In 2012 and 120.", query="12").startswith("[No passage")


def test_missing_words_are_named():
    assert "Not found: zebra." in page_of(FILLER, query="clay zebra")


def test_a_row_comes_with_its_header():
    text = "kiln | pots\n" + "north | 1\n" * 500 + "south | 7\n"
    assert "kiln | pots" in best(text, "south")


def titled_table(count):
    rows = "".join(f"| town {n} | {n} |\n" for n in range(count))
    return f"{'Filler. ' * 75}\nLargest places\n\n| Name | People |\n| --- | --- |\n{rows}\nAfter."


def test_a_table_found_by_its_title_comes_with_its_rows():
    assert "| town 59 | 59 |" in page_of(titled_table(60), query="largest places", max_chars=3000)


def test_a_table_that_is_cut_says_where_it_goes_on():
    shown = page_of(text := titled_table(600), query="largest places")
    last, offset = re.search(r"(\d+) \|\n\[The table goes on at offset (\d+)\.\]$", shown).groups()
    assert int(last) > 100
    assert text[int(offset) :].startswith(f"| town {int(last) + 1} |")


def test_passages_come_whole_and_in_order():
    paragraphs = [f"Part {n}. {'The kiln cooled. ' * n}{'It rained. ' * 80}End." for n in (1, 9, 4)]
    shown = page_of(f"\n\n{FILLER}\n".join(paragraphs), query="kiln")
    starts = [shown.index(paragraph) for paragraph in paragraphs]
    assert starts == sorted(starts)


@pytest.mark.parametrize("room", [1500, 4000, PAGE_CHARS])
def test_the_first_page_has_an_outline_that_spans_the_text(room):
    text = "".join(f"## Part {n}\n{FILLER}### Detail\n{FILLER}" for n in range(60))
    shown = page_of(text, max_chars=room)
    entries = re.findall(r"(?m)^offset (\d+): (Part \d+)", shown)
    assert len(shown) < room + 150 and int(entries[-1][0]) > 0.8 * len(text)
    assert all(text.startswith(f"## {title}\n", int(offset)) for offset, title in entries)
    assert "Outline" not in page_of(text, offset=1, max_chars=room)


def test_pages_without_headings_are_outlined_by_their_titles():
    titles = ["Moorings", "Dredging", "Pilots", "Tolls", "Wrecks", "Lighthouses"]
    text = "".join(f"## Page {n}\nHarbour Log\n{t}\n{FILLER}" for n, t in enumerate(titles, 1))
    assert "page 5: Wrecks\npage 6: Lighthouses]" in page_of(text, by_page=True)


def test_the_comments_of_a_script_make_no_outline():
    assert "Outline" not in page_of("# Fire it\nfire()\n" * 2000)


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("| Site | Rent |\n| --- | --- |", "| yard{0} | {0} |"),
        ("row | A | B\n1 | Site | Rent", "{0} | yard{0} | {0}"),
        ("Site\tRent", "yard{0}\t{0}"),
    ],
)
@pytest.mark.parametrize("above", ["", "## Page 1\nThe rents are these.\n"])
def test_a_page_or_passage_inside_a_table_shows_its_headings(head, row, above):
    rows = "\n".join(map(row.format, range(2, 1500)))
    text = f"{above}{head}\n{rows}\n\nAll are paid."
    offset = text.index(row.format(1400))
    assert f"]\n{head}\n…\n{row.format(1400)}\n" in page_of(text, offset=offset, max_chars=500)
    assert f"]\n{head}\n…\n" in page_of(text, query="yard1400", max_chars=1000)
    assert "Site" not in page_of(text, offset=text.index("All"))


def test_a_page_shows_the_headings_of_its_own_table_among_several():
    rows = "".join(f"| yard {n} | {n} | 5 |\n" for n in range(900))
    text = f"| Site | Rent | Tax |\n{rows}| | Wages | Staff |\n{rows}"
    shown = page_of(text, offset=text.rindex("| yard 800"))
    assert "Wages" in shown and "Rent" not in shown
