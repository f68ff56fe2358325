"""An ordinary run may repeat an attachment's wrong figure in order to correct it."""

import pytest

import lilith

FILES = {
    "memo.md": "Arlen did well. Its net income was $498 million in 2024.",
    "arlen.md": "# Arlen\n\n| $ million | 2024 | 2023 |\n|---|---|---|\n| Net income | 612 | 498 |",
}
SOURCES = '\n\n[1] arlen.md "Net income | 612 | 498"\n[2] memo.md "net income was $498 million"'


def answer(text):
    model = lilith.ScriptedModel([text + SOURCES] * 2)
    return lilith.ask("Is the memo right?", files=FILES, model=model)


@pytest.mark.parametrize(
    "text",
    [
        "The memo gives net income of $498 million in 2024 [2], but it was $612 million [1].",
        "The memo's net income of $498 million for 2024 is wrong: it was $612 million [1].",
        "Net income was $612 million in 2024, not $498 million [1].",
        "The memo puts 2024 net income at $498 million [1]. The accounts say $612 million [1].",
    ],
)
def test_a_figure_that_is_corrected_is_no_failure(text):
    result = answer(text)
    assert result.status == "answered"
    assert {finding.verdict for finding in result.audit} == {"ok"}


def test_a_wrong_figure_that_is_only_repeated_fails():
    assert answer("Net income was $498 million in 2024 [1].").status == "unverified"
