"""Answers as models write them, over invented sources. The labels are model-labelled."""

import pytest

from tests.support.audits import FILLER, audited, failed, verdicts

REPORT = f"""# Arlen Ceramics: annual report 2023

## Results

The works had a good year. Revenue rose to $1,243.6 million, and the firm employed 8,350 people at
eleven sites on December 31, 2023. Exports were 42.7% of sales.
The average rate on its debt was 4.25%.
Two-thirds of the staff work shifts. The main kiln is 120 metres long and was lit on 5 March 1998.

{FILLER}

## Income

(in millions of dollars, except per share)

| | 2023 | 2022 |
|---|---|---|
| Net sales | 1,243.6 | 1,101.2 |
| Cost of sales | (803.4) | (745.0) |
| Operating income | 212.9 | 150.3 |
| Currency effects | (7.5) | 3.1 |
| Earnings per share | $2.41 | $1.77 |

{FILLER}

## Other

A rival closed in 1931 with debts of 6,120 pounds. Its ISO 9001 papers were lost.
"""
PROSE = "the firm employed 8,350 people"
ROW = "Net sales | 1,243.6 | 1,101.2"


@pytest.mark.parametrize(
    "answer",
    [
        "It employed 8350 people [1].",
        "It employed 8 350 people [1].",
        "Es waren 8.350 Beschäftigte [1].",
        "Der Umsatz lag bei 1,24 Milliarden Dollar [1].",
        "营收约12.4亿美元【1】。",
        "It employed **8,350** people at 11 sites. [1]",
        "It employed about 8,400 people, or roughly 8.4k [1].",
        "It employed more than 8,000 people and nearly 8,500 [1].",
        "It has over eight thousand staff at eleven sites [1].",
        "Revenue was $1.2 billion, or US$1.24bn, or USD 1,244m [1].",
        "Revenue was 1.2436 × 10^9 dollars [1].",
        "Revenue lay at $1.2–1.24 billion [1].",
        "Revenue was **$1.2** billion [1].",
        "Exports were 43 percent of sales, a share of 0.427 [1].",
        "Its debt costs 425 basis points [1].",
        "About 67% of the staff work shifts [1].",
        "As of 2023-12-31 (31 Dec. 2023) it had 8,350 staff [1].",
        "In FY23, or FY2023, it had 8,350 staff [1].",
        "The kiln was lit on March 5th, 1998 [1].",
        "The kiln is 120m long (394 ft) [1].",
        "It has a 120-metre kiln [1].",
        "The 10-K (see page 14, Table 3) gives Q4 staff, after COVID-19, as 8,350 [1].",
        "It is ISO 9001 certified and has 8,350 staff [1].",
        "One of its strengths is its staff, for two reasons [1].",
        "It has three markets: tiles, bricks and pipes [1].",
        "It has been a leader since the 1990s and the 20th century [1].",
        "That is 8,350 / 11 ≈ 759 people a site [1].",
        "That is 8,350 people ÷ 11 sites = 759.1 [1].",
        r"That is $\frac{8350}{11} \approx 759$ a site [1].",
        "Exports were 42.7% × $1,243.6 million = $531 million [1].",
        "Monthly revenue was $1,243.6m / 12 = $103.6m [1].",
        "| # | Firm | Staff |\n|---|---|---|\n| 1 | Arlen | 8,350 [1] |",
        "## 3. Staff\n\n12. Arlen Inc. has approx. 8,350 staff [^1].",
        "It has 8,350 staff [1, p. 4].",
    ],
)
def test_a_sound_figure_in_prose_passes(answer):
    assert set(verdicts(answer, REPORT, PROSE).values()) <= {"ok"}


@pytest.mark.parametrize(
    "answer",
    [
        "Net sales were $1.2 billion in 2023 and $1.1 billion in 2022 [1].",
        "Net sales were $1,243,600,000 [1].",
        "Net sales rose 12.9% to $1,243.6 million [1].",
        "Net sales grew by $142.4 million, or 13% [1].",
        "Net sales grew 12.9%. They went from $1,101.2M to $1,243.6M [1].",
        "Net sales grew: (1,243.6 − 1,101.2) / 1,101.2 × 100 = 12.93% [1].",
        "Net sales grew: 1,243.6 / 1,101.2 - 1 = 0.129 [1].",
        "Growth = (1,243.6 - 1,101.2) / 1,101.2 = 142.4 / 1,101.2 = 12.9% [1].",
        "The mean is (1,243.6 + 1,101.2) / 2 = $1.17 billion [1].",
        "Net sales grew 12.9% (142.4 / 1,101.2) from 1,101.2 to 1,243.6 [1].",
        "Currency effects were -$7.5 million [1].",
        "Currency effects were a loss of $7.5m, after $(7.5) million [1].",
        "EPS was $2.41, up from $1.77 [1].",
        "| $bn | 2023 | 2022 | Change |\n|---|---|---|---|\n| Sales [1] | 1.24 | 1.10 | +12.9% |",
        "The figures, in millions [1]:\n\n| Item | 2023 |\n|---|---|\n| Net sales | 1,243.6 |",
        "**$1.24 billion.**\n\nNet sales were $1,243.6 million [1].",
        "The 2-year rate is (1,243.6 / 1,101.2)^(1/2) - 1 = 6.3% [1].",
        "Sales rose over 2022–23 to $1.24 billion [1].",
    ],
)
def test_a_sound_figure_from_a_table_passes(answer):
    assert set(verdicts(answer, REPORT, ROW).values()) == {"ok"}


@pytest.mark.parametrize(
    ("answer", "quote", "wrong"),
    [
        ("It employed 8,530 people [1].", PROSE, "8,530"),
        ("It employed 8,351 people. [1]", PROSE, "8,351"),
        ("It employed 8,000 people [1].", PROSE, "8,000"),
        ("It employed about 9,000 people [1].", PROSE, "9,000"),
        ("It employed more than 8,400 people [1].", PROSE, "8,400"),
        ("It employed 8,350 million people [1].", PROSE, "8,350 million"),
        ("It has twelve sites [1].", PROSE, "twelve"),
        ("It closed the nine sites [1].", PROSE, "nine"),
        ("It has 3 chimneys [1].", PROSE, "3"),
        ("It has 11 lorries [1].", "Exports were 42.7% of sales", "11"),
        ("Revenue was €1.2 billion [1].", PROSE, "€1.2 billion"),
        ("Revenue was $1.2 million [1].", PROSE, "$1.2 million"),
        ("Revenue was $1,243.6 [1].", PROSE, "$1,243.6"),
        ("Revenue was $1,243.68 million [1].", PROSE, "$1,243.68 million"),
        ("Exports were 47.2% [1].", PROSE, "47.2%"),
        ("Exports were $42.7 million [1].", PROSE, "$42.7 million"),
        ("Staff grew 11% [1].", PROSE, "11%"),
        ("The kiln is 120 feet long [1].", PROSE, "120"),
        ("The kiln was lit on 5 April 1998 [1].", PROSE, "5 April"),
        ("The kiln was lit in 1989 [1].", PROSE, "1989"),
        ("The kiln was lit in 1931 [1].", PROSE, "1931"),
        ("Its debts were 6,120 pounds [1].", PROSE, "6,120"),
        ("That is 8,350 / 11 = 795 a site [1].", PROSE, "795"),
        ("Net sales were $1,243.6 billion [1].", ROW, "$1,243.6 billion"),
        ("Net sales were $1.3 billion [1].", ROW, "$1.3 billion"),
        ("Net sales were $212.9 million [1].", ROW, "$212.9 million"),
        ("Net sales were -$1,243.6 million [1].", ROW, "-$1,243.6 million"),
        ("Net sales rose 11.5% to $1,243.6 million [1].", ROW, "11.5%"),
        ("Net sales rose 15% from $1,101.2m to $1,243.6m [1].", ROW, "15%"),
        ("It grew (1,243.6 - 1,101.2) / 1,243.6 = 12.9% [1].", ROW, "12.9%"),
        ("| Item | 2023 |\n|---|---|\n| Net sales | 1,234.6 [1] |", ROW, "1,234.6"),
    ],
)
def test_an_unsound_figure_fails(answer, quote, wrong):
    assert [finding.text for finding in failed(answer, REPORT, quote)] == [wrong]


@pytest.mark.parametrize(
    ("source", "quote", "answer"),
    [
        ("Die Firma hat 1.234 Mitarbeiter.", "hat 1.234 Mitarbeiter", "It has 1,234 staff [1]."),
        ("Le taux est de 3,5 % en tout.", "taux est de 3,5 %", "The rate is 3.5% [1]."),
        ("Sales were ₹1,20,000 in all.", "Sales were ₹1,20,000", "Sales were 1.2 lakh [1]."),
        ("item,count,price\nloom,12,199", "loom,12,199", "There are 12 looms at 199 [1]."),
        ("Looms 12 199\nReeds 40 210", "Looms 12 199", "There are 12 looms at 199 [1]."),
        ("£'000\nFees\t1,200\t900", "Fees 1,200", "Fees were £1.2m [1]."),
        ("| Share (%) | 2020 |\n| Tiles | 31.5 |", "Tiles | 31.5", "Tiles had 31.5% [1]."),
        ('{"staff": 240, "rate": 0.125}', '"staff": 240', "240 staff, at 12.5% [1]."),
        ("Doors open at 14:30 and shut at 9:00.", "Doors open", "From 2:30 pm to 9 am [1]."),
        ("Filed 03/07/2015 by Dale.", "Filed 03/07/2015", "It was filed on 7 March 2015 [1]."),
        ("Add 1½ cups of slip.", "cups of slip", "Add 1.5 cups [1]."),
        ("Output fell 5% that year.", "Output fell 5%", "The change was −5% [1]."),
        ("It took between 5 and 7 million bricks.", "million bricks", "At least 5m bricks [1]."),
        ("One in five pots cracks.", "five pots cracks", "20% of the pots crack [1]."),
        ("She came third, with a dozen pots.", "She came third", "She was 3rd, with 12 pots [1]."),
        (
            f"Total staff was counted.\n\n{FILLER}\n\nTotal staff was 240 by then.",
            "Total staff was",
            "It had 240 staff [1].",
        ),
    ],
)
def test_a_source_may_dress_its_figures_otherwise(source, quote, answer):
    assert set(verdicts(answer, source, quote).values()) == {"ok"}


def test_a_whole_date_is_one_figure():
    assert verdicts("It was lit on 1998-03-05 [1].", REPORT, PROSE) == {"1998-03-05": "ok"}


def test_a_failure_says_what_stands_nearest():
    (finding,) = failed("It employed 9,310 people [1].", REPORT, PROSE)
    assert "Nearest is 8,350, in:" in finding.why and "at eleven sites" in finding.why
    (finding,) = failed("Its debts were 6,120 pounds [1].", REPORT, PROSE)
    assert "elsewhere in that source" in finding.why
    (finding,) = failed("Net sales were $1,243.6 billion [1].", REPORT, ROW)
    assert "1,243.6 (in millions)" in finding.why
    (finding,) = failed("So (8,350 - 11) / 11 = 795 [1].", REPORT, PROSE)
    assert "(8,350 - 11) / 11 comes to 758." in finding.why


def test_a_figure_with_no_marker_is_untraced_unless_it_is_asked_or_repeated():
    answer = "It has 8,350 staff [1]. It makes 52,000 pots. Those 8,350 were there in 1950."
    assert verdicts(answer, REPORT, PROSE, question="And in 1950?") == {
        "8,350": "ok",
        "52,000": "untraced",
        "1950": "ok",
    }


def test_a_year_from_elsewhere_in_the_source_is_shown_where_the_quote_has_none():
    source = f"Notes.\n\n{FILLER}\n\nThe fire was in 1931.\n\n{FILLER}\n\nIt destroyed the sheds."
    assert verdicts("In 1931 they burnt [1].", source, "destroyed the sheds") == {
        "1931": "untraced"
    }


@pytest.mark.parametrize(
    ("code", "output", "traced"),
    [
        (["print(8350 / 11)"], "759.0909", True),
        (["print(round(df.staff.mean(), 1))"], "759.1", True),
        (["print(f'{staff / sites:,.1f} a site')"], "759.1 a site", True),
        (["print(df[df.size == 759.1])"], "759.1", True),
        (["print(759.1)"], "759.1", False),
        (["print('Mean: 759.1')"], "Mean: 759.1", False),
        (["print(round(759.0909, 1))"], "759.1", False),
        (["print(759.1 * 1)"], "759.1", False),
        (["mean = 7.591e2", "print(f'{mean}')"], "759.1", False),
        (["pd.DataFrame({'mean': [759.1]})"], "    mean\n0  759.1", False),
    ],
)
def test_code_is_evidence_unless_it_prints_what_was_typed(code, output, traced):
    cells = [*((cell, "") for cell in code[:-1]), (code[-1], output)]
    assert (not failed("The mean is 759.1 [1].", REPORT, PROSE, cells=cells)) == traced


def test_a_small_result_is_not_taken_for_a_setting_of_the_code():
    cells = [("plt.figure(figsize=(12, 4)); df.head(12); print(len(df))", "12")]
    assert not failed("There are 12 firms [1].", REPORT, PROSE, cells=cells)


def test_code_that_prints_the_source_has_computed_nothing():
    cells = [("print(open('notes.md').read())", REPORT)]
    assert failed("Its debts were 6,120 pounds [1].", REPORT, PROSE, cells=cells)


def test_the_surest_of_several_traces_is_shown():
    source = "It had 2,940 kilns then. It fired 3,000 pots and 8,574 tiles."
    answer = "It fired 3,000 pots [1]. That is 35% (3,000 / 8,574 = 35.0%) [1]."
    cells = [("table()", "share 35")]
    passages = [f.passage for f in audited(answer, source, "fired 3,000", cells=cells).findings]
    assert passages[1] == passages[-1] == "3,000 / 8,574" and "2,940" not in passages[2]


def test_a_count_in_a_printed_table_is_no_percentage():
    assert failed("That is 35% [1].", REPORT, PROSE, cells=[("table()", "May 69 8,729 35 2")])


SEGMENTS = """## 2023

In millions of CHF | Sales | Profit
North | 12,553 | 2,632
Total | 46,293 | 7,351

## 2022

In millions of CHF | Sales | Profit
North | 12,138 | 1,829
Total | 45,580 | 6,684
"""
TOTALS = ["Total | 46,293", "Total | 45,580", "North | 12,553"]
BRIDGE = (
    "The refit cost £42.5m against a budget of £35m, and 62% of 1,204 residents backed it, "
    "where 41% did before. The limit is 50 mph. Its lanes carry 120, 130 and 182 buses."
)


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("Sales rose {} to CHF 46,293m [1][2].", "1.6%", "2.6%"),
        ("Profit rose by {}, from 6,684 to 7,351 [1][2].", "CHF 667 million", "CHF 667 billion"),
        ("Sales were {} [1].", "CHF 46.3 billion", "$46.3 billion"),
        (r"It grew $\frac{{46293-45580}}{{45580}} \approx {}$ [1][2].", r"1.56\%", r"2.56\%"),
    ],
)
def test_a_figure_may_rest_on_two_quotes_and_on_their_tables_head(answer, right, wrong):
    assert set(verdicts(answer.format(right), SEGMENTS, TOTALS).values()) == {"ok"}
    assert [found.text for found in failed(answer.format(wrong), SEGMENTS, TOTALS)] == [wrong]


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("It cost {} [1].", "GBP 42.5m", "CHF 42.5m"),
        ("Roughly {} in ten agreed [1].", "six", "nine"),
        ("That is a {}-point gain (62% against 41%) [1].", "21", "23"),
        ("The limit is {} km/h [1].", "80", "90"),
    ],
)
def test_a_comparison_in_everyday_words_is_followed(answer, right, wrong):
    assert set(verdicts(answer.format(right), BRIDGE, "The refit cost").values()) == {"ok"}
    assert failed(answer.format(wrong), BRIDGE, "The refit cost")[0].text == wrong


@pytest.mark.parametrize("credit", ["Source: [1]", "*Data from the report [1].*", "[1]"])
@pytest.mark.parametrize(
    "lines",
    ["| A | B |\n|---|---|\n| Staff | 8,350 |\n| Sites | 11 |", "- 8,350 staff\n- 11 sites"],
)
def test_a_credit_below_a_table_or_list_speaks_for_all_of_it(lines, credit):
    assert verdicts(f"{lines}\n\n{credit}", REPORT, PROSE) == {"8,350": "ok", "11": "ok"}


def test_a_cell_reference_declares_no_billions():
    source = "Series Ducks (from Sheet1!$B$2:$B$5): 2019 = 120"
    assert failed("There were 120 billion ducks [1].", source, "Series Ducks (from Sheet1")
