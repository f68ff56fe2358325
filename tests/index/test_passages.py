"""Passages and places of a text."""

from hypothesis import given
from hypothesis import strategies as st

from lilith.index.passages import find_sections, split_passages

PIECES = ["## Page 2\n", "# A\n", "### B\n", "- a (1 bytes)\n", "# File a\n", "```\n", "\n", "x. "]


@given(st.lists(st.sampled_from([*PIECES, "word " * 30, "y" * 150])), st.integers(20, 300))
def test_passages_make_up_the_text(pieces, size):
    text = "".join(pieces)
    passages = [passage for passage, _ in split_passages(text, size)]
    assert "".join(passage.text for passage in passages) == text
    assert all(text[p.start : p.end] == p.text and 0 < len(p.text) <= size for p in passages)


def test_members_nest_and_only_listed_ones_count():
    text = (
        "- in.zip (9 bytes)\n- b.md (9 bytes)\n\n# File in.zip\n- a.pdf (9 bytes)\n\n"
        "# File a.pdf\n## Page 4\n# a comment\n\n# File b.md\n# File formats\n```\n# code\n```\n"
    )
    assert [place.name for place in find_sections(text)] == [
        *("", "in.zip", "in.zip/a.pdf", "in.zip/a.pdf > Page 4"),
        *("b.md", "b.md > File formats"),
    ]


def test_a_chapter_holds_on_the_pages_that_follow():
    text = "## Page 1\n### Tolls\n## Page 2\n## Page 3\n### Wrecks\n"
    names = ["Page 1", "Page 1 > Tolls", "Page 2 > Tolls", "Page 3 > Tolls", "Page 3 > Wrecks"]
    assert [place.name for place in find_sections(text)] == ["", *names]
