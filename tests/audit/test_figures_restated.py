"""Figures that a writer restates with no sum. Sources are invented, and cases model-labelled."""

import pytest

from tests.support.audits import failed, verdicts

COLD = "The summit averages -8 °C in summer."
RACE = "Kiptoo won the race in 2:03:35."
INCOME = "| $m | 2024 | 2023 |\n| Revenue | 12,480 | 10,400 |\n| Profit | 1,872 | 1,248 |"


@pytest.mark.parametrize(
    ("source", "answer", "right", "wrong"),
    [
        (COLD, "It averages −8 °C ({} °F) [1].", "18", "28"),
        (COLD, "It averages {}°F [1].", "17.6", "-17.6"),
        (COLD, "It averages -8 {} [1].", "°C", "°F"),
        ("The battery weighs 450 kg.", "It weighs about {} lb [1].", "990", "450"),
        ("Each share earned $0.86.", "A share earned {} cents [1].", "86", "68"),
        ("The dividend is 12.5p a share.", "It pays {} [1].", "£0.125", "£1.25"),
        ("Input costs $3 per million tokens.", "It is $3 per {} tokens [1].", "1M", "1K"),
        (RACE, "He ran {} [1].", "2:03:35", "2:03:53"),
        ("The turbines give 2,080 MW.", "They give {} [1].", "2.1 GW", "2,080 GW"),
        ("It ran between 3 and 9 June 2025.", "It ran June {}, 2025 [1].", "3–9", "3–8"),
        ("It ran from June 3 to June 9.", "It ran {} June [1].", "3–9", "4–9"),
        ("It ran from May 30 to June 9.", "It ran May 30–{} June [1].", "9", "8"),
        (RACE, "He ran {} [1].", "2:03", "2:04"),
        ("Some 20,000 climb its 32 routes.", "Some {} climb it [1].", "20k", "30k"),
        ("Fines may reach 4% of turnover.", "The cap is {} (Art. 83(5)) [1].", "4%", "2%"),
    ],
)
def test_a_restated_figure_passes_and_a_wrong_one_fails(source, answer, right, wrong):
    assert set(verdicts(answer.format(right), source, source).values()) == {"ok"}
    assert len(failed(answer.format(wrong), source, source)) == 1


@pytest.mark.parametrize(
    ("answer", "wrong"),
    [
        ("The 2 lines grew [1][2].", []),
        ("All 3 lines grew [1][2].", ["3"]),
    ],
)
def test_a_count_of_the_quoted_rows_is_no_figure(answer, wrong):
    found = failed(answer, INCOME, ["Revenue | 12,480", "Profit | 1,872"])
    assert [finding.text for finding in found] == wrong
