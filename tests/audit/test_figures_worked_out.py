"""Sums and code are checked, and never searched for. The cases are model-labelled."""

import pytest

from tests.audit.test_figures_named import ACCOUNTS, TURNOVER, is_sound
from tests.support.audits import audited, failed

MARGIN = "The margin was 14.3% in 2025 [1]."


@pytest.mark.parametrize(
    ("answer", "working"),
    [
        (MARGIN, ["1,207 / 8,431 = 14.3%"]),
        (MARGIN, ["1,207 / 8,431 × 100 = 14.32"]),
        ("Wages and research cost €4.1 million [1].", ["3,118 + 954 = 4,072"]),
        ("They took 48% of turnover [1].", ["3,118 + 954 = 4,072", "4,072 / 8,431 = 48.3%"]),
        ("They took 48% of turnover [1].", ["4,072 / 8,431 = 48.3%", "3,118 + 954 = 4,072"]),
        ("Turnover was €23,100 a day [1].", ["8,431 / 365 = 23.1"]),
        ("Mean profit was €1,046k [1].", ["(1,207 + 885) / 2 = 1,046"]),
    ],
)
def test_a_figure_that_needs_a_sum_passes_with_it_and_is_asked_for_it_without(answer, working):
    assert is_sound(answer, ACCOUNTS, TURNOVER, working=working)
    (finding,) = failed(answer, ACCOUNTS, TURNOVER)
    assert "No working is written" in finding.why


@pytest.mark.parametrize(
    ("answer", "working", "why"),
    [
        (MARGIN, "1,144 / 8,000 = 14.3%", "1,144 was not traced"),
        ("The margin was 14.4% [1].", "1,207 / 8,431 = 14.4%", "comes to 14.3%"),
        ("The margin was 11.6% in 2025 [1].", "885 / 7,602 = 11.6%", "another period"),
        ("The margin was 15.9% in 2025 [1].", "1,207 / 7,602 = 15.9%", "another period"),
        ("Profit fell 36% [1].", "(1,207 - 885) / 885 = 36.4%", "direction is wrong"),
        ("Profit was €8.4 million [1].", "8,431 / 1,000 = 8.4", '"Turnover · 2025"'),
        ("The margin was 42.7% [1].", "3,600 / 8,431 = 42.7%", "3,600 was not traced"),
        ("Turnover grew 36.4% [1].", "(1,207 - 885) / 885 = 36.4%", "another row"),
        ("Wages and research cost $4,072k [1].", "3,118 + 954 = 4,072", "not in $"),
    ],
)
def test_a_sum_must_be_right_and_rest_on_the_right_terms(answer, working, why):
    (finding,) = failed(answer, ACCOUNTS, TURNOVER, working=[working])
    assert why in finding.why


def test_sums_in_the_text_may_build_on_each_other():
    answer = (
        "Margin = profit / turnover × 100 [1].\n\n"
        "Costs = 8,431 − 1,207 = 7,224\n\nShare = (7,224 / 8,431) × 100 = 85.7%"
    )
    assert is_sound(answer, ACCOUNTS, TURNOVER)


def test_a_slip_in_the_last_digit_is_told_the_right_one():
    (finding,) = failed("Profit was €1,208k in 2025 [1].", ACCOUNTS, TURNOVER)
    assert finding.why.endswith("That is €1,207k.")


@pytest.mark.parametrize(
    ("code", "output", "passes"),
    [
        ("print(100 * 1207 / 8431)", "14.316", True),
        ("print(100 * 1144 / 8000)", "14.3", False),
        ("print('margin 2024', margins[0])", "margin 2024 14.3\nmargin 2025 15.1", True),
        ("print(table)", "year  margin\n2024  14.3\n2025  15.1", False),
        ("print(margins[0])", "14.36", False),
    ],
)
def test_code_counts_with_inputs_that_were_read_and_under_no_other_label(code, output, passes):
    answer = MARGIN.replace("2025", "2024") if "margin 2024" in code else MARGIN
    assert is_sound(answer, ACCOUNTS, TURNOVER, cells=[(code, output)]) == passes


def test_an_input_that_was_never_read_taints_later_cells():
    cells = [("profit = 1144", ""), ("print(100 * profit / sales)", "14.3")]
    (finding,) = failed(MARGIN, ACCOUNTS, TURNOVER, cells=cells)
    assert "1144, which the run never read" in finding.why


def test_a_finding_keeps_its_code_and_the_files_that_it_read():
    cell = ("print(margin('notes.md'))", "14.316", ("notes.md",))
    finding = audited(MARGIN, ACCOUNTS, TURNOVER, cells=[cell]).findings[0]
    assert (finding.code, finding.passage, finding.files) == cell


def test_a_printed_row_is_held_to_its_name_even_where_another_figure_repeats_it():
    cells = [("print(table)", "        value\ntown\nOrby    56033\nSelk    47789")]
    answer = "Orby had 47,789 [1]. Selk had 47,789 [1]."
    (finding,) = failed(answer, ACCOUNTS, TURNOVER, cells=cells)
    assert finding.start < 10 and '"Selk · value"' in finding.why


def test_a_change_is_not_credited_to_an_unrelated_sum_of_the_same_size():
    working = ["954 / 8,752 = 10.9%", "8,431 + 321 = 8,752"]
    found = audited("Turnover rose 10.9% [1].", ACCOUNTS, TURNOVER, working=working).findings
    assert found[0].label == "Turnover · 2025"


def test_each_term_of_a_sum_has_its_own_source():
    working = ["3,118 + 954 = 4,072", "4,072 / 8,431 = 48.3%"]
    share = audited("They took 48% [1].", ACCOUNTS, TURNOVER, working=working).findings[0]
    costs, turnover = share.terms
    assert (share.passage, costs.passage) == ("4,072 / 8,431", "3,118 + 954")
    assert (turnover.label, turnover.value, turnover.page) == ("Turnover · 2025", "8,431", 7)
    assert [term.label for term in costs.terms] == [
        "Wages · 2025",
        "Research and development · 2025",
    ]


def test_a_quoted_value_is_not_credited_to_a_sum_that_rounds_to_it():
    source = "Cars made 32% of trips. Of 836 trips, 264 were on foot."
    result = audited("Driving: 32% [1].", source, "made 32% of", working=["264 / 836 = 31.6%"])
    assert result.findings[0].why == "It stands beside quote [1]."
