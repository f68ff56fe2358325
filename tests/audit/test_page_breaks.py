"""Quotes that run over a page break, and words in angle brackets."""

import pytest

from lilith.audit.quote_places import place_of
from lilith.audit.quotes import Searchable

QUOTE = "shall not assign the lease to any person who was refused credit"


def lease(foot, head):
    """Return three pages. The functions give the lines at the foot and the head of each."""
    bodies = [
        "The tenant⁷ pays, and\nshall not assign the lease to any",
        "person who was refused credit.",
        "Signed by both.",
    ]
    pages = [f"## Page {n}\n{head(n)}\n{body}\n{foot(n)}" for n, body in enumerate(bodies, 1)]
    return Searchable("\n\n".join(pages))


@pytest.mark.parametrize("head", ["", "Harbour Lease", "Case 20-41\tPage {} of 3", "### Part {}"])
@pytest.mark.parametrize("foot", ["", "{}", "- {} -", "Do not copy\nHL-000{}"])
@pytest.mark.parametrize("note", ["", "7 As named\nabove.", "⁷ As named.", "\n3 See the plan."])
def test_a_quote_runs_over_what_stands_at_a_page_break(head, foot, note):
    source = lease(lambda n: f"{note if n == 1 else ''}\n{foot.format(n)}", head.format)
    (match,) = source.find(QUOTE)
    assert place_of(match, "lease.pdf").page == 1
    assert match.text[match.start : match.end].replace("## Page 2", "").split() == QUOTE.split()


def test_facing_pages_may_mirror_their_heads():
    source = lease(lambda n: "", lambda n: f"Lease\t{n + 40}" if n % 2 else f"{n + 40}\tLease")
    assert source.find(QUOTE)


def test_a_line_that_does_not_repeat_cannot_be_left_out():
    assert not lease(lambda n: "", lambda n: "company, but only to a" * (n == 2)).find(QUOTE)


def test_rows_that_differ_only_in_their_digits_are_no_running_heads():
    source = Searchable(
        "## Page 1\nOld yard\t5\nKiln 1\t310\n\n## Page 2\nKiln 2\t475\nNew yard\t9\n"
    )
    assert source.find("Kiln 1 310 Kiln 2 475")
    assert not source.find("Old yard 5 New yard 9")


def test_a_word_in_angle_brackets_is_part_of_the_text():
    source = Searchable("<p>Its status is <approved> on <date>.<br><lot>Nine</lot> crates")
    assert source.text.split() == [
        "Its",
        "status",
        "is",
        "<approved>",
        "on",
        "<date>.",
        "Nine",
        "crates",
    ]
    assert source.find("status is <approved>")
    assert not source.find("status is <refused>")
