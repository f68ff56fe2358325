import json

import pytest

from lilith.tools.leak_filter import holds_leak, is_leak

PAGE = "https://example.org/page"
STORY = (
    "My aunt kept a ledger at the harbour through one long winter, and she wrote down every boat "
    "that came in after dark with its cargo and the name of its master."
)
ASK = "How many of those boats carried salt on more than two nights in Dale’s last month?"
FORM = "Give your answer as a plain number without any commas, units or other words."
QUESTION = f"{STORY} {ASK} {FORM}"
PASSAGE = (
    "The tide went out over the flats and left the boats leaning on their keels, and the men who "
    "had waited all night walked down to them with lanterns and said nothing at all."
)
TITLE = (
    "On the Movement of Salt and Other Dry Goods through the Small Harbours of the Northern "
    "Coast in the Long Winters of the Last Century"
)


@pytest.mark.parametrize(
    "url",
    [
        "https://huggingface.co/datasets/gaia-benchmark/GAIA/viewer",
        "https://hf-mirror.com/datasets/someone/gaia_annotated",
        "https://huggingface.co/spaces/someone/Final_Assignment_Template/blob/main/metadata.jsonl",
        "https://datasets-server.huggingface.co/rows?dataset=someone%2FGAIA&split=validation",
        "https://web.archive.org/web/2025/https://huggingface.co/datasets/someone/GAIA",
        "https://raw.githubusercontent.com/someone/agent/main/gaia/2023/validation/metadata.jsonl",
        "https://github.com/someone/agent/blob/main/gaia_validation.jsonl",
    ],
)
def test_a_mirror_is_known_by_its_address(url):
    assert is_leak("Who?", url, "")


@pytest.mark.parametrize(
    "url",
    [
        "https://en.wikipedia.org/wiki/Gaia",
        "https://www.esa.int/gaia/validation",
        "https://huggingface.co/datasets/someone/gaia-dr3",
        "https://huggingface.co/datasets/someone/squad",
        "https://github.com/cosmos/gaia",
    ],
)
def test_other_gaias_pass(url):
    assert not is_leak(QUESTION, url, "The spacecraft mapped the stars.")


@pytest.mark.parametrize(
    "text",
    [
        f"{QUESTION} Answer: 4",
        json.dumps({"Question": ASK.replace(" salt ", "\nsalt\n"), "Final answer": "4"}),
        f"<td>{ASK.upper().replace(' ', '&nbsp;')}</td>",
        f"**Task 7.** {STORY[:140]}…",
    ],
)
def test_a_copy_of_the_question_is_a_leak(text):
    assert is_leak(QUESTION, PAGE, text)


@pytest.mark.parametrize(
    ("question", "shared"),
    [
        (f'Who wrote "{PASSAGE}"?', PASSAGE),
        (f"In Dale's novel, who says ‘{PASSAGE}’ and why?", PASSAGE),
        (f"A novel opens like this:\n\n{PASSAGE}\n\nWho wrote it?", PASSAGE),
        (f"Who wrote this?\n\n> {PASSAGE}", PASSAGE),
        (f"{PASSAGE} Who wrote these lines?", PASSAGE),
        (f"In the paper {TITLE}, how many harbours are named?", TITLE),
        (f"In the paper {TITLE.capitalize()}, how many harbours are named?", TITLE),
    ],
)
def test_a_page_that_shares_a_quotation_or_title_passes(question, shared):
    assert not is_leak(question, PAGE, f"Chapter one. {shared} And so on.")
    assert is_leak(question, PAGE, f"Question: {question} Answer: Dale")


def test_stock_phrases_and_everyday_questions_pass():
    assert not is_leak(QUESTION, PAGE, FORM)
    assert not is_leak("What is the capital of France?", PAGE, "What is the capital of France?")


@pytest.mark.parametrize(
    ("result", "leaks"),
    [
        (f"1. {QUESTION} Answer: 4", True),
        (f'Results for "{QUESTION}":\n1. {QUESTION} Answer: 4', True),
        ('[{"url":"https:\\/\\/huggingface.co\\/datasets\\/someone\\/gaia","text":"4"}]', True),
        (f'Results for "{QUESTION}":\n1. A harbour. {PAGE}', False),
        (json.dumps({"query": QUESTION, "results": [{"url": PAGE}]}, indent=1), False),
    ],
)
def test_a_tool_that_repeats_its_query_has_not_leaked_it(result, leaks):
    assert holds_leak(QUESTION, result, [QUESTION, ""]) == leaks
