"""Checking a text that cites nothing. Sources are invented, and cases model-labelled."""

import pytest

from lilith.audit.evidence import Evidence, readings_of
from lilith.audit.memo import Place, check_text
from tests.audit.test_figures_named import ACCOUNTS

OTHER = ACCOUNTS.replace("Dunmore Looms", "Pellam Dyes").replace("8,431", "5,290")
NOTES = "The mill in Orby employs 240 weavers. Its manager said the looms never stop at night."
READINGS = [
    *readings_of("dunmore.md", ACCOUNTS),
    *readings_of("pellam.md", OTHER),
    *readings_of("notes.md", NOTES),
]


def checked(text):
    return {found.text: found for found in check_text(text, Evidence("", READINGS))}


@pytest.mark.parametrize(
    ("text", "figure", "verdict"),
    [
        ("Dunmore's turnover was €8.4 million in 2025.", "€8.4 million", "ok"),
        ("Dunmore's sales were €8,431k in 2025.", "€8,431k", "ok"),
        ("Dunmore's turnover grew 10.9% in 2025.", "10.9%", "ok"),
        ("Dunmore's turnover fell 10.9% in 2025.", "10.9%", "failed"),
        ("Dunmore's turnover was €7,602k in 2025.", "€7,602k", "failed"),
        ("Dunmore's turnover was €9,900k in 2025.", "€9,900k", "failed"),
        ("Pellam did well. Its turnover was €8,431k in 2025.", "€8,431k", "failed"),
        ("## Pellam\n\nTurnover was €5,290k in 2025.", "€5,290k", "ok"),
        ("| €k | Dunmore | Pellam |\n|-|-|-|\n| Turnover 2025 | 8,431 | 5,290 |", "5,290", "ok"),
        ("Dunmore did well in 2025. Its turnover was €7,602k.", "€7,602k", "failed"),
        ("# Results for 2025\n\n## Dunmore\n\nTurnover was €7,602k.", "€7,602k", "failed"),
        ("Dunmore's turnover rose to €8,431k from €7,062k.", "€7,062k", "failed"),
        ("The Orby mill has 240 weavers [3].", "240", "ok"),
        ("The canal is 240 miles long.", "240", "untraced"),
        ("Dunmore's margin was 1,207 / 8,431 = 15.3% in 2025.", "15.3%", "failed"),
        ("Exports were 71 tons in 2025.\n\nExports were 17 tons in 2025.", "17", "failed"),
        ('She said "the looms never stop at night".', "the looms never stop at night", "ok"),
        ('She said "the looms are old and slow".', "the looms are old and slow", "untraced"),
    ],
)
def test_a_figure_fails_only_where_something_gives_another_value(text, figure, verdict):
    assert checked(text)[figure].verdict == verdict


def test_a_failure_gives_the_sources_value_and_speaks_of_no_quote():
    found = checked("Pellam's turnover was €9,900k in 2025, and its profit €1,207k.")
    wrong = found["€9,900k"]
    assert "5,290" in wrong.why and (wrong.source, wrong.page) == ("pellam.md", 7)
    assert found["€1,207k"].why == "It stands in pellam.md."


def test_a_search_supplies_the_passages_of_documents_that_are_not_read_whole():
    queries = []

    def search(query):
        queries.append(query)
        return [Place(READINGS[0], "| Profit | 1,207 | 885 |")]

    text = "# Dunmore\n\nIt was a fine year. Profit was €885k in 2025."
    findings = check_text(text, Evidence("", documents=["dunmore.md"]), search)
    assert [found.verdict for found in findings if found.text == "€885k"] == ["failed"]
    assert len(queries) == 1 and "Dunmore" in queries[0]


def test_a_readers_notes_are_not_the_writers_figures():
    text = (
        'Orby has 240 weavers. [bold: "240"; comment 1]\n\n[comment 1 by A] Or 260?\n\n'
        "[File properties: created: 2013-12-23]"
    )
    assert [found.start for found in check_text(text, Evidence("", READINGS))] == [9]


def test_a_slip_on_the_line_below_its_sum_is_told_the_right_digit():
    found = checked("Dunmore's margin = 1,207 / 8,431\n\nMargin ≈ 14.31%")["14.31%"]
    assert found.why == "The sum is wrong: 1,207 / 8,431 comes to 14.32%."


def test_a_rounded_figure_is_found_under_a_synonym_beyond_the_passages_of_the_search():
    evidence = Evidence("", documents=["dunmore.md"])
    title = [Place(READINGS[0], "# Dunmore Looms: annual report")]
    findings = check_text("Dunmore's sales were €8.43 million.", evidence, lambda query: title)
    assert [(found.verdict, found.label) for found in findings] == [("ok", "Turnover · 2025")]


def test_a_document_with_no_telling_name_is_about_the_name_that_it_goes_on_using():
    def report(firm, turnover):
        filler = f"{firm} keeps its looms in good order, and the board thanks the weavers. " * 80
        cover = f"ANNUAL REPORT\n\nFiled under the law by {firm}.\n\n{filler}\n\n"
        return (
            cover
            + "\n\n" * 3
            + "Notes. " * 400
            + ACCOUNTS.partition("\n")[2].replace("8,431", turnover)
        )

    readings = [
        *readings_of("scan1.md", report("Dunmore", "8,431")),
        *readings_of("scan2.md", report("Pellam", "5,290")),
    ]
    for figure, verdict in [("€5,290k", "ok"), ("€8,431k", "failed")]:
        found = check_text(f"Pellam's turnover was {figure} in 2025.", Evidence("", readings))
        assert found[0].verdict == verdict


def test_a_count_in_a_heading_is_the_writer_s_own():
    assert "Two" not in checked("# Two mills in 2025\n\nThe Orby mill has 240 weavers.")


def doubts(text, source):
    findings = check_text(text, Evidence("", list(readings_of("source.md", source))))
    assert findings
    return [found.text for found in findings if found.verdict != "ok"]


@pytest.mark.parametrize(
    "move",
    [
        "From 2024 to 2025, turnover changed from {} to {}.",
        "Compared with 2024, turnover in 2025 went from {} to {}, a change of 10.9%.",
    ],
)
def test_each_end_of_a_move_has_its_own_year(move):
    assert doubts(move.format("€7,602k", "€8,431k"), ACCOUNTS) == []
    assert {"€7,602k", "€8,431k"} <= set(doubts(move.format("€8,431k", "€7,602k"), ACCOUNTS))


@pytest.mark.parametrize(
    "head",
    [
        "(Inthousands,exceptstaff)\n\n| | 2025 |\n|-|-|",
        "| | 2025 |\n|-|-|\n| (In thousands) | |\n| Sales: | |\n| Cloth | 8,431 |\n| Costs: | |",
    ],
)
def test_a_scale_holds_for_the_whole_table_wherever_its_head_gives_it(head):
    source = f"{head}\n| Wages | 3,118 |\n"
    assert doubts("Wages were €3.118 million in 2025.", source) == []
    assert doubts("Wages were €3,118 million in 2025.", source) == ["€3,118 million"]


def test_a_column_with_no_currency_sign_may_hold_the_percentages_that_the_caption_names():
    rows = "| | Amount | Of sales |\n|-|-|-|\n| Cloth | $8,431 | 71.4 |\n| Yarn | 33.7 | 28.6 |\n"
    source = f"In thousands, except percentages\n\n{rows}"
    assert doubts("Yarn was 28.6% of sales.", source) == []
    assert doubts("Yarn was 33.7% of sales.", source) == ["33.7%"]


@pytest.mark.parametrize(
    ("aside", "flagged"),
    [
        ("Note that 1 million is equal to 1,000 thousand.", []),
        ("Note that 1 km = 1,000 m.", []),
        ("Note that 1 km = 100 m.", ["1", "100 m"]),
        ("The price of 10 kg is $10.", ["10", "$10"]),
        ("It has 1 billion spools, or 1,000 million.", ["1 billion", "1,000 million"]),
        ("The record spans the 4 years from 2021 to 2025.", []),
        ("The record spans the 7 years from 2021 to 2025.", ["7"]),
    ],
)
def test_a_true_conversion_or_a_span_of_named_years_needs_no_source(aside, flagged):
    assert doubts(f"The mill has 240 weavers.\n\n{aside}", f"{NOTES} See 2021 and 2025.") == flagged


def test_a_document_that_opens_with_a_question_has_no_title():
    readings = [
        *readings_of("accounts.md", ACCOUNTS.partition("\n")[2]),
        *readings_of("brief.txt", "What did Dunmore spend on wages? Please answer in euros."),
    ]
    text = "Research and development for Dunmore was €954k in 2025."
    assert check_text(text, Evidence("", readings))[0].verdict == "ok"


@pytest.mark.parametrize(("rent", "flagged"), [("€41,000", []), ("€5,250", ["€5,250"])])
def test_a_table_with_no_headings_gives_the_values_of_its_first_row(rent, flagged):
    source = "| Rent | €41,000 |\n|-|-|\n| Deposit | €5,250 |\n| Insurance | €730 |\n"
    assert doubts(f"The rent is {rent}.", source) == flagged
