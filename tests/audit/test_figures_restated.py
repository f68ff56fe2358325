"""Figures that a writer restates with no sum. Sources are invented, and cases model-labelled."""

import pytest

from tests.support.audits import failed, verdicts

CANAL = "Work began in 1859 and the canal opened in 1869."
VOTES = "Lane won 24,310 votes (48.2%), Moss 19,870 (39.4%) and Nye 6,255 (12.4%)."
COLD = "The summit averages -8 °C in summer."
PLAN = "The plan costs $20 a month, or $192 billed annually."
RACE = "Kiptoo won the race in 2:03:35."
INCOME = "| $m | 2024 | 2023 |\n| Revenue | 12,480 | 10,400 |\n| Profit | 1,872 | 1,248 |"


@pytest.mark.parametrize(
    ("source", "answer", "right", "wrong"),
    [
        (CANAL, "It took **{} years**, from 1859 to 1869 [1].", "ten", "twelve"),
        (CANAL, "The work took {} years [1].", "10", "14"),
        ("Marot (1805–1894) built it.", "Marot (1805–94) died aged {} [1].", "89", "79"),
        (
            "From 2021 it has fuel for 20 years.",
            "Its 20 years from 2021 end in {} [1].",
            "2041",
            "2051",
        ),
        (COLD, "It averages −8 °C ({} °F) [1].", "18", "28"),
        (COLD, "It averages {}°F [1].", "17.6", "-17.6"),
        (COLD, "It averages -8 {} [1].", "°C", "°F"),
        ("The battery weighs 450 kg.", "It weighs about {} lb [1].", "990", "450"),
        ("The hazard ratio was 0.80.", "Events fell by {} (HR 0.80) [1].", "20%", "30%"),
        (PLAN, "At $192 a year, it comes to {}/month [1].", "$16", "$14"),
        (PLAN, "At $20 a month, it comes to {} a year [1].", "$240", "$260"),
        ("Each share earned $0.86.", "A share earned {} cents [1].", "86", "68"),
        ("The dividend is 12.5p a share.", "It pays {} [1].", "£0.125", "£1.25"),
        ("Input costs $3 per million tokens.", "It is $3 per {} tokens [1].", "1M", "1K"),
        (VOTES, "Lane had a majority of {} [1].", "4,440", "4,540"),
        (VOTES, "In all, {} people voted [1].", "50,435", "50,345"),
        (VOTES, "Lane led by {} points (48.2% to 39.4%) [1].", "8.8", "9.8"),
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
        ("The margin rose from 12.0% to 15.0% [1][2].", []),
        ("Profit was 15% of revenue [1][2].", []),
        ("The margin rose from 12.0% to 16.0% [1][2].", ["16.0%"]),
        ("The 2 lines grew [1][2].", []),
        ("All 3 lines grew [1][2].", ["3"]),
    ],
)
def test_a_margin_or_a_count_may_rest_on_the_quotes_alone(answer, wrong):
    found = failed(answer, INCOME, ["Revenue | 12,480", "Profit | 1,872"])
    assert [finding.text for finding in found] == wrong
