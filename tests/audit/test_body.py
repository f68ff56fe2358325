import pytest

from tests.support.audits import audited, failed, verdicts

NOTES = (
    "The pottery ran eleven kilns until 1904. Its owner said: “We make the best tiles in the "
    "county.” See [the archive](https://archive.example/kilns?id=4) or doi:10.1234/kiln.5 for more."
)
QUOTE = "ran eleven kilns until 1904"


@pytest.mark.parametrize(
    "answer",
    [
        'He said "we make the best tiles," and left [1].',
        "He claimed “the best tiles in the county [1].”",
        'He said "[w]e make … tiles in the county" [1].',
        'He said "[the works] make the best tiles" [1].',
        'The firm "make[s] the best tiles" [1].',
        'It ran kilns [1]. If you see "kiln is too hot", wait.',
        "![The chart](sandbox:/mnt/data/chart.png), or [save it](/mnt/data/chart.png).",
        "> We make the best tiles\n> in the county. [1]",
        'It was a "model" works, with 11" tiles and the owners\' "pride" [1].',
        'Its motto means "good clay makes good pots" [1].',
        'It ran kilns [1]. Think of it as "a bakery for clay".',
        'I searched for "pottery kiln fire insurance" and found nothing.',
        '> **Note:** the kilns are gone.\n\nUse `"a long string of words"` [1].',
        "See https://archive.example/kilns?id=4&utm_source=x, or <https://archive.example>.",
        "See [the paper](https://doi.org/10.1234/kiln.5) and ![the chart](chart.png).",
        "Run `curl https://other.example/x`.\n\n    kilns[7] = 55",
        "The list is [3, 4, 5], x[2] lies in [0, 1], and [sic] is no marker [1].",
    ],
)
def test_a_sound_body_passes(answer):
    assert not failed(answer, NOTES, QUOTE)


@pytest.mark.parametrize(
    ("answer", "kind", "text"),
    [
        ('He said "we make the worst tiles" [1].', "quotation", "we make the worst tiles"),
        ("It ran [1]. He said ‘it isn’t our fault’.", "quotation", "it isn’t our fault"),
        ("Er sagte „wir machen nur Ziegel“ [1].", "quotation", "wir machen nur Ziegel"),
        ('He called it "utterly worthless" [1].', "quotation", "utterly worthless"),
        ("> Our kilns never cool\n>\n> — The owner [1]", "quotation", "Our kilns never cool"),
        ("The owner wrote [1]:\n\n> Our kilns never cool.", "quotation", "Our kilns never cool"),
        ("> Our kilns never cool. [1]", "quotation", "Our kilns never cool"),
        ("See https://archive.example/kilns?id=5.", "link", "https://archive.example/kilns?id=5"),
        ("See **www.museum.example**.", "link", "www.museum.example"),
        ("![A plot](sandbox:/mnt/data/plot.png)", "link", "sandbox:/mnt/data/plot.png"),
        ('The firm "make[s] the worst tiles" [1].', "quotation", "make[s] the worst tiles"),
        ("See ![the plot](plot.png).", "link", "plot.png"),
        *(
            (f"It ran kilns {marker}.", "marker", marker)
            for marker in ("[2]", "[1, 2]", "[1-3]", "[1–3]", "[^2]", "【2】", "［２］", "【2†a】")
        ),
        ("It ran kilns[1][4].", "marker", "[4]"),
    ],
)
def test_an_invention_fails(answer, kind, text):
    assert [(found.kind, found.text) for found in failed(answer, NOTES, QUOTE)] == [(kind, text)]


def test_a_quotation_or_link_that_is_nearly_right_is_told_what_stands_there():
    answer = 'He said "we make the worst tiles" [1], at https://archive.example/kiln.'
    quotation, link = failed(answer, NOTES, QUOTE)
    assert "the best tiles in the county" in quotation.why
    assert "https://archive.example/kilns?id=4" in link.why


def test_the_writers_own_words_do_not_fail_an_answer_with_no_sources():
    answer = 'A good title: "Of Clay and Fire".'
    assert verdicts(answer, NOTES, None) == {"Of Clay and Fire": "untraced"}


def test_a_figure_in_a_true_quotation_is_traced_with_it():
    assert verdicts('It "ran eleven kilns until 1904".', NOTES, None)["1904"] == "ok"


def test_a_claim_goes_to_the_judge_with_its_context_and_passage():
    (claim,) = audited("It was a pottery. It never had a kiln [1].", NOTES, QUOTE).claims
    assert (claim.text, claim.context) == ("It never had a kiln [1].", "It was a pottery.")
    assert "ran eleven kilns" in claim.passages and "best tiles" in claim.passages


def test_a_number_in_the_name_of_a_linked_file_is_no_figure():
    assert verdicts("See [it](<sales 2024.csv>).", NOTES, QUOTE) == {"sales 2024.csv": "failed"}
