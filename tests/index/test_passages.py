"""The passages of a text."""

from hypothesis import given
from hypothesis import strategies as st

from lilith.documents.structure import OCR_NOTICE
from lilith.index.passages import split_passages

PIECES = ["## Page 2\n", "# A\n", "### B\n", "- a (1 bytes)\n", "# File a\n", "```\n", "\n", "x. "]


@given(st.lists(st.sampled_from([*PIECES, "word " * 30, "y" * 150])), st.integers(20, 300))
def test_passages_make_up_the_text(pieces, size):
    text = "".join(pieces)
    passages = [passage for passage, _ in split_passages(text, size)]
    assert "".join(passage.text for passage in passages) == text
    assert all(text[p.start : p.end] == p.text and 0 < len(p.text) <= size for p in passages)


def test_every_passage_of_a_scanned_page_says_that_it_is_one():
    text = f"## Page 1\n{OCR_NOTICE}\n" + "The kiln cooled.\n" * 50
    passages = [passage for passage, _ in split_passages(text, 300)]
    assert len(passages) > 2
    assert all(p.in_context.startswith(f"## Page 1\n{OCR_NOTICE}\n") for p in passages)
