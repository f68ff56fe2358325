import pytest

from lilith.core.errors import ToolError
from lilith.tools.browser.controls import (
    Control,
    ControlNumbers,
    find_control,
    list_controls,
    matching_controls,
)
from lilith.tools.browser.page_view import changes


def numbered(*controls):
    ControlNumbers().give(controls)
    return controls


PAGE = numbered(
    Control("field", "Ship's name:"),
    Control("button", "Search"),
    Control("link", "2", href="/2"),
    Control("link", "2019", href="/2019"),
    Control("link", "Next", href="/2", near="top"),
    Control("link", "Next", href="/2", near="bottom"),
    Control("button", "Open", near="Auk Open"),
    Control("button", "Open", near="Tern Open"),
    Control("link", "3 ships", href="/ships"),
)


@pytest.mark.parametrize(
    ("target", "number"),
    [
        *[("ship's name", 1), ("1", 1), ("#1", 1), ("Ship's", 1), ('"SEARCH"', 2), ("[2]", 2)],
        *[("2019", 4), ("Next", 5), ("[8] Open", 8), ('[8] button "Open"', 8), ("3 ships", 9)],
    ],
)
def test_a_control_is_found_as_models_name_it(target, number):
    assert find_control(PAGE, target).number == number


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("2", "2 controls fit"),
        ("Open", "Tern Open"),
        ("Serch", "Search"),
        ("name", "Ship's name"),
        ("[2] Open", "no control"),
    ],
)
def test_a_doubtful_target_is_refused(target, said):
    with pytest.raises(ToolError, match=said):
        find_control(PAGE, target)


def test_a_number_from_an_earlier_load_needs_its_label():
    assert find_control(PAGE, "[7] Open", numbers_hold=False).number == 7
    with pytest.raises(ToolError, match="with its label"):
        find_control(PAGE, "7", numbers_hold=False)


def test_the_pager_and_the_form_are_listed_however_many_links_come_first():
    links = [Control("link", f"Article about {n}") for n in range(500)]
    listed = list_controls(
        numbered(*links, Control("link", "Next ›"), Control("field", "Find")), 300
    )
    assert "Next ›" in listed and "Find" in listed and len(listed) < 400 and "more" in listed


def test_a_query_finds_the_controls_that_fit_it_best():
    assert [control.number for control in matching_controls(PAGE, "open tern")] == [8]
    assert matching_controls(PAGE, "kilns") == []


HEAD, LONG = "| Ship |\n| --- |", "Still water. " * 30
ROWS = "".join(f"\n| Ship number {n} |" for n in range(20))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("a\n\nb", "a\n\nb", ""),
        (f"a\n\n{LONG}\n\nb", f"A\n\n{LONG}\n\nB", "A\n\n[…]\n\nB"),
        ("Auk\n\nAfloat\n\n1", "Tern\n\nAfloat\n\n2", "Tern\n\nAfloat\n\n2"),
        (f"x\n\n{HEAD}\n| Auk |\n| Tern |", f"x\n\n{HEAD}\n| Tern |", f"{HEAD}\n| Tern |"),
        (HEAD + ROWS, f"{HEAD}{ROWS}\n| Skua |", "| Ship |\n[…]\n| Skua |"),
        ("a\n\nCookies?", "a", "Nothing is new. This went away: Cookies?"),
        ("a\n\nb", "b\n\na", "b\n\na"),
    ],
)
def test_changes(before, after, expected):
    assert changes(before, after, room=1000) == expected


def test_a_long_change_says_where_to_read_on():
    after = f"{LONG}\n\n{HEAD}{ROWS}"
    *shown, note = changes(LONG, after, room=100).splitlines()
    offset = int(note.rpartition("=")[2].rstrip(".]"))
    assert shown[-1] == "| Ship number 3 |" and after[offset:].startswith("\n| Ship number 4 |")
