import pytest

from lilith.core.words import split_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Kiln_no. B12, re-fired", ["Kiln", "no", "B12", "re", "fired"]),
        ("Kiln_no. B12 — Zürich", ["Kiln", "no", "B12", "Zürich"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
        ("用Python写的。", ["用", "Python", "写的"]),
    ],
)
def test_text_is_split_into_words_in_any_script(text, words):
    assert split_words(text) == words
