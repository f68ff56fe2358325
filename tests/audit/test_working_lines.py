"""A reply's `[=]` lines are read wherever a model puts them, and are no part of its answer."""

import pytest

from lilith.audit.source_lines import Quote, split_sources, split_working

SUM = "612 / 4,812 = 12.7%"
SOURCE = '[1] mill.md "Revenue | 4,812"'


@pytest.mark.parametrize(
    "ending",
    [
        f"{SOURCE}\n[=] {SUM}",
        f"[=] {SUM}\n{SOURCE}",
        f"Sources:\n- [=] {SUM}\n- {SOURCE}",
        f"{SOURCE}\n\n**Working:**\n\n* **[=]** {SUM}",
        f"## Calculations\n1. **[=] {SUM}**\n\n## Sources\n{SOURCE}",
        f"{SOURCE}\n`[=] {SUM}`",
        f"{SOURCE}\n\\[=\\]: {SUM}",
        f"{SOURCE} [=] {SUM}",
        f"[=] {SUM} {SOURCE}",
        f"{SOURCE}\nWorking: [=] {SUM}",
    ],
)
def test_working_is_read_wherever_it_stands(ending):
    reply = f"It is 12.7% [1].\n\n{ending}"
    assert split_working(reply)[1] == (SUM,)
    assert split_sources(reply) == ("It is 12.7% [1].", (Quote("mill.md", "Revenue | 4,812"),))


@pytest.mark.parametrize(
    "reply",
    [
        f"[=] {SUM}\nFINAL ANSWER: 12.7",
        f"FINAL ANSWER: 12.7\n[=] {SUM}",
        f"[=] {SUM} FINAL ANSWER: 12.7",
        f"FINAL ANSWER: 12.7\n\nSources:\n[=] {SUM}",
    ],
)
def test_working_is_no_part_of_a_short_answer(reply):
    assert split_sources(reply)[0] == "FINAL ANSWER: 12.7"
    assert split_working(reply)[1] == (SUM,)


def test_two_sums_may_share_a_line():
    assert split_working("[=] 2 * 3 = 6; [=] 6 + 1 = 7")[1] == ("2 * 3 = 6", "6 + 1 = 7")


@pytest.mark.parametrize(
    "reply",
    [
        "In C++11, [=] captures all 3 by value.",
        "```cpp\n[=] { return 1; }\n```",
        "`[=]` captures by value.",
        '[1] notes.md "Write: [=] 1 + 1 = 2"',
    ],
)
def test_other_uses_of_the_mark_stay(reply):
    assert split_working(reply) == (reply, ())


@pytest.mark.parametrize(
    ("line", "page"),
    [
        ('[1] leases.pdf, page 3 "may end it"', 3),
        ('[1] leases.pdf "may end it" (p. 12)', 12),
        ('[1] leases.pdf#page=4 "may end it"', 4),
        ('[1] page 3.pdf "see page 2"', None),
    ],
)
def test_the_page_that_a_source_line_names_is_kept(line, page):
    assert split_sources(f"Yes [1].\n{line}")[1][0].page == page
