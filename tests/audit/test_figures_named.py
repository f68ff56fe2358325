"""A figure is held to what its source calls it. Sources are invented, and cases model-labelled."""

import pytest

from lilith.audit.answer import audit
from lilith.audit.evidence import Evidence, readings_of
from lilith.audit.source_lines import Quote
from tests.support.audits import audited, failed, verdicts

ACCOUNTS = """# Dunmore Looms: annual report

## Page 7

(in thousands of euros)

| | 2025 | 2024 |
|---|---|---|
| Turnover | 8,431 | 7,602 |
| Wages | (3,118) | (3,274) |
| Research and development | 954 | 716 |
| Profit | 1,207 | 885 |
| Currency result | -64 | 29 |
"""
TURNOVER = "Turnover | 8,431 | 7,602"
TRIAL = """| Outcome | Drug | Placebo |
|---|---|---|
| Headache | 41 (13.4%) | 27 (8.9%) |
| Nausea | 63 (20.6%) | 19 (6.3%) |

| Score | Week 12 | Week 24 |
|---|---|---|
| Pain | 6.4 | 4.8 |
"""
WARDS = "| Ward | Homes | People |\n|---|---|---|\n" + "".join(
    f"| Ward {n} | {1003 + 17 * n} | {40_009 + 131 * n} |\n" for n in range(1, 400)
)


def is_sound(answer, source, quote, **more):
    found = verdicts(answer, source, quote, **more)
    return bool(found) and set(found.values()) == {"ok"}


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("Turnover was {} in 2025 [1].", "€8.4 million", "€7.6 million"),
        ("Turnover was {} in 2025 [1].", "€8.4 million", "€8.4 billion"),
        ("Turnover was {} in 2025 [1].", "€8.4 million", "$8.4 million"),
        ("Sales were {} in 2024 [1].", "7,602", "8,431"),
        ("Profit was {} in 2025 [1].", "€1,207,000", "€8,431,000"),
        ("R&D cost {} in 2025 [1].", "€954,000", "€1,207,000"),
        ("Wages were {} in 2025 [1].", "€3,118k", "€3,274k"),
        ("The currency result was {} in 2024 [1].", "€29,000", "-€29,000"),
        ("At the start of 2025 turnover stood at {} [1].", "€7,602k", "€885k"),
        ("Turnover was €8,431k in 2025, against {} a year earlier [1].", "€7,602k", "€8,431k"),
        ("| €k | 2024 |\n|---|---|\n| Profit [1] | {} |", "885", "1,207"),
        ("| Year | Profit, €m |\n|---|---|\n| 2025 [1] | {} |", "1.2", "8.4"),
    ],
)
def test_a_cell_passes_only_under_its_own_name(answer, right, wrong):
    assert is_sound(answer.format(right), ACCOUNTS, TURNOVER)
    assert [found.text for found in failed(answer.format(wrong), ACCOUNTS, TURNOVER)] == [wrong]


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("Nausea affected {} on placebo [1].", "6.3%", "20.6%"),
        ("On the drug, {} had a headache [1].", "41", "63"),
        ("The pain score was {} in week 24 [1].", "4.8", "6.4"),
        ("Pain {} 25% by week 24 [1].", "fell", "rose"),
    ],
)
def test_arms_and_weeks_are_names_too(answer, right, wrong):
    assert is_sound(answer.format(right), TRIAL, "Nausea | 63")
    assert len(failed(answer.format(wrong), TRIAL, "Nausea | 63")) == 1


def test_a_row_is_found_by_its_numbered_name_at_any_distance():
    assert is_sound("Ward 350 has 6,953 homes [1].", WARDS, "Ward 1 | 1020")
    (finding,) = failed("Ward 350 has 6,970 homes [1].", WARDS, "Ward 1 | 1020")
    assert '"Ward 351 · Homes"' in finding.why and "6953" in finding.why


def test_a_finding_gives_its_cell_and_a_failure_the_right_value():
    right = audited("Profit was €885k in 2024 [1].", ACCOUNTS, TURNOVER).findings[0]
    assert (right.source, right.page, right.label) == ("notes.md", 7, "Profit · 2024")
    assert right.passage == "(in thousands of euros)\n| 2025 | 2024\nProfit | 1,207 | 885"
    (wrong,) = failed("Profit was €885k in 2025 [1].", ACCOUNTS, TURNOVER)
    assert wrong.why == (
        '885 (in thousands) is "Profit · 2024", which is not for 2025. '
        '"Profit · 2025" is 1,207 (in thousands).'
    )


def test_an_unmarked_repetition_is_held_to_the_same_name():
    answer = "Profit was €885k in 2024 [1].\n\nSo profit was €885k in 2025."
    assert "not for 2025" in failed(answer, ACCOUNTS, TURNOVER)[0].why


@pytest.mark.parametrize(("firm", "verdict"), [("Dunmore", "ok"), ("Pellam", "failed")])
def test_a_figure_of_one_document_is_not_that_of_anothers_subject(firm, verdict):
    readings = list(readings_of("dunmore.md", ACCOUNTS))
    evidence = Evidence("", readings, documents=["dunmore.md", "pellam.md"])
    answer = f"In 2025 {firm}'s turnover was €8,431k, more than Dunmore had before [1]."
    result = audit(answer, [Quote("dunmore.md", TURNOVER, 1)], evidence)
    assert result.findings[1].verdict == verdict


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("Turnover {} 10.9% in 2025 [1].", "grew", "fell"),
        ("Turnover changed by {} in 2025 [1].", "+10.9%", "−10.9%"),
        ("Turnover grew {} in 2025 [1].", "10.9%", "9.8%"),
        ("{} grew 36% in 2025 [1].", "Profit", "Turnover"),
        ("Wages {} by €156,000 [1].", "fell", "rose"),
        ("Turnover {} from €7,602k to €8,431k [1].", "rose", "fell"),
        ("Turnover {} to €8,431k in 2025 [1].", "rose", "fell"),
        ("Profit rose by {} [1].", "€322k", "€1,207k"),
        ("Profit was €1,207k in 2025, €322k {} than in 2024 [1].", "more", "less"),
        (
            "| €k | 2025 | 2024 | Change |\n|-|-|-|-|\n| Profit [1] | 1,207 | 885 | {} |",
            "+36%",
            "+27%",
        ),
    ],
)
def test_the_change_of_one_row_needs_no_sum_but_has_a_direction(answer, right, wrong):
    assert is_sound(answer.format(right), ACCOUNTS, TURNOVER)
    assert len(failed(answer.format(wrong), ACCOUNTS, TURNOVER)) == 1


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ("Der Umsatz betrug 7.480,50 € und die Miete 1.250 €.", "Rent was €1,250 [1]."),
        ("当期の売上高は3億5000万円でした。", "Sales were ¥350 million [1]."),
        ("Der Vertrag beginnt am 03.04.2026 in Bonn.", "It begins on 3 April 2026 [1]."),
    ],
)
def test_numbers_and_dates_are_read_as_their_document_writes_them(source, answer):
    assert is_sound(answer, source, source)


def test_the_writers_own_count_is_no_figure_but_a_count_of_the_sources_things_is():
    source = "The works has eleven kilns.\n\n| Site | Cranes |\n|---|---|\n| Quay | 2 |"
    assert verdicts("The other two are idle, for three reasons [1].", source, "eleven kilns") == {}
    assert verdicts("All twelve kilns are idle [1].", source, "eleven kilns") == {
        "twelve": "failed"
    }


def test_struck_out_words_give_no_figure_and_no_quote():
    source = "Either party may end it with ~~30 days~~ 60 days of notice."
    assert is_sound("Notice is 60 days [1].", source, "end it with 60 days of notice")
    assert failed("Notice is 30 days [1].", source, "Either party may end it")
    assert not audited("So [1].", source, "end it with 30 days").citations[0].verified


def test_a_figure_from_the_question_is_not_ticked_against_the_source():
    asked = {"question": "Was profit €5,000k in 2025?"}
    assert failed("Yes, profit was €5,000k in 2025 [1].", ACCOUNTS, TURNOVER, **asked)
    assert is_sound("Profit was not €5,000k but €1,207k [1].", ACCOUNTS, TURNOVER, **asked)


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("## Results for 2025\n\n- Turnover: {} [1]", "€8,431k", "€7,602k"),
        ("**Profit**\n\n- 2025: {} [1]", "€1,207k", "€954k"),
        ("Turnover in 2024 and 2025 was {} and €8,431k [1].", "€7,602k", "€885k"),
        ("Turnover and profit were {} and €1,207k, respectively [1].", "€8,431k", "€954k"),
        ("Profit was €1,207k, against {} a year earlier [1].", "€885k", "€1,207k"),
        (
            "| 2025 | €k |\n|-|-|\n| Turnover [1] | 8,431 |\n| Change on 2024 [1] | {} |",
            "+829",
            "-829",
        ),
    ],
)
def test_a_name_may_come_from_a_heading_or_a_paired_list(answer, right, wrong):
    assert is_sound(answer.format(right), ACCOUNTS, TURNOVER)
    assert [found.text for found in failed(answer.format(wrong), ACCOUNTS, TURNOVER)] == [wrong]


LEASE = """The term begins on 1 March 2031 and ends on 28 February 2036. Arrears bear 6% a year.
The shop has 3,100 square feet. Fires killed 16 sheep and injured 140.
Vacancy fell to 5.3% from 6.8%.

| Lease year | Rent | Staff, n (%) | Mean age (SD) |
|---|---|---|---|
| 1 | $91,000 | 34 (17.2) | 47.5 (9.6) |
| 2 | $93,730 | 45 (22.8) | 44.1 (8.3) |
"""


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("The lease ends on {} [1].", "28 February 2036", "1 March 2031"),
        ("The lease ends on 28 February {} [1].", "2036", "2031"),
        ("Arrears bear 6% a {} [1].", "year", "month"),
        ("The shop has 3,100 square {} [1].", "feet", "metres"),
        ("Vacancy fell {} 5.3% [1].", "to", "by"),
        ("Rent in the second year is {} [1].", "$93,730", "$91,000"),
        ("Rent {} 3% from year 1 to year 2 [1].", "rises", "falls"),
        ("Staff were {}% in year 2 [1].", "22.8", "45"),
    ],
)
def test_a_lease_is_held_to_its_own_terms(answer, right, wrong):
    assert is_sound(answer.format(right), LEASE, "The shop has 3,100")
    assert failed(answer.format(wrong), LEASE, "The shop has 3,100")


def test_a_row_that_was_read_without_its_headings_gives_no_scale():
    row = "Free cash flow\t$ 6,132\t$ 7,699"
    assert verdicts("It was $6.1 billion [1].", row, row) == {"$6.1 billion": "untraced"}


def test_a_sentence_may_rest_on_a_later_marker_of_its_paragraph():
    answer = "Profit was €1,207k. It grew fast [1].\n\nResearch cost €954k."
    assert verdicts(answer, ACCOUNTS, TURNOVER) == {"€1,207k": "ok", "€954k": "untraced"}


def test_a_scale_that_another_page_declares_is_neither_ticked_nor_failed():
    pages = ["Dearer fuel added $9,230 to sales.", "(in millions)\n| | 2025 |\n| Rent | 14 |"]
    readings = [reading for page in pages for reading in readings_of("a.pdf", page)]
    quote = Quote("a.pdf", "fuel added $9,230", 1)
    (finding,) = audit("Fuel added $9.2 billion [1].", [quote], Evidence("", readings)).findings
    assert finding.verdict == "untraced" and "did not read the heading" in finding.why


WEEKS = """(in millions, except per share data)
\t53 Weeks Ended\t52 Weeks Ended
\t2025\t2024 (restated)
Revenue\t9,127\t8,214
Exchange differences\t310\t620
PROFIT PER SHARE FOR THE
OWNERS:
Diluted\t$ 4.18\t$ 3.55
"""


@pytest.mark.parametrize(
    "answer",
    [
        "Revenue moved 11.1% in 2025 [1].",
        "Revenue was $9.1 billion in 2025, 11% more than the year before [1].",
        "Exchange differences fell by 50% [1].",
        "It earned $4.18 a share, up from $3.55 [1].",
        "For 2025:\n\n- Revenue: $9,127 million [1]",
    ],
)
def test_a_statement_is_read_as_filings_lay_it_out(answer):
    assert is_sound(answer, WEEKS, "Revenue 9,127")


CENSUS = """The median age rose from 41 to 44 years. Living alone was the lot of 31.4%.

| Thousands of CHF | 2011 | 2021 |
|---|---|---|
| 16 to 64 | 86,390 | 89,320 |
| Owned with a mortgage | 34.6 | 28.3 |
| Zone EUR | 23,540 | 22,900 |
"""


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("The working-age population grew {} [1].", "3.4%", "3.9%"),
        ("Mortgaged households dropped {} points [1].", "6.3", "7.3"),
        ("The median age is three years {} [1].", "higher", "lower"),
        ("Nearly one in {} (31.4%) lives alone [1].", "three", "five"),
        ("The zone had {} 22.9 million in 2021 [1].", "CHF", "EUR"),
        ("| Area | 2021 | % |\n|-|-|-|\n| Zone [1] | 22,900 | {} |", "−2.7", "+2.7"),
    ],
)
def test_a_row_may_be_named_loosely(answer, right, wrong):
    assert is_sound(answer.format(right), CENSUS, "The median age rose from 41 to 44")
    assert failed(answer.format(wrong), CENSUS, "The median age rose from 41 to 44")


@pytest.mark.parametrize(
    ("other", "is_right"), [("33% for research", True), ("4.8% for wages", False)]
)
def test_a_second_percentage_takes_the_direction_of_the_first(other, is_right):
    answer = f"Profit rose 36%, against {other} [1]."
    assert is_sound(answer, ACCOUNTS, TURNOVER) == is_right


def test_pence_are_a_figure():
    source = "The single fare rose from £1.80 to £2.40."
    answer = "Buses were cut and the fare rose by {}, or 33%, to £2.40 [1]."
    assert is_sound(answer.format("60p"), source, source)
    assert [found.text for found in failed(answer.format("90p"), source, source)] == ["90"]


HALVES = """(in thousands)

| | 29 July 2025 | 30 July 2024 |
|---|---|---|
| Sales | 25,290 | 22,970 |
| Selling and office expenses | 6,006 | 5,344 |
| Mail-order sales | 1,528 | 1,929 |
| Deferred tax | 21 | 33 |
"""
MAIL_ORDER = "Mail-order sales | 1,528 | 1,929"


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("First-half mail-order sales dropped 21% [1].", "Mail-order sales"),
        ("The catalogue cost the firm 401 thousand [1].", "Mail-order sales"),
        ("Overheads grew, faster than sales, to 6,006 [1].", "Selling and office expenses"),
        ("| Line | vs Q2 2024 |\n|---|---|\n| Mail order [1] | -21% |", "Mail-order sales"),
    ],
)
def test_a_figure_is_shown_with_its_own_row(answer, label):
    findings = audited(answer, HALVES, MAIL_ORDER).findings
    (figure,) = [each for each in findings if each.text != "2024"]
    assert figure.verdict == "ok"
    assert figure.label.startswith(label)


@pytest.mark.parametrize("answer", ["Overheads grew 12% [1].", "Postage came to 33 [1]."])
def test_two_digits_under_an_unknown_name_neither_pass_nor_fail(answer):
    source = HALVES + "".join(f"| Depot {name} | 700 | 690 |\n" for name in "ABCDEF")
    assert set(verdicts(answer, source, MAIL_ORDER).values()) == {"untraced"}


def test_nothing_rises_to_the_value_that_it_rose_from():
    (wrong,) = failed("Sales rose 10.1% to 22,970 [1].", HALVES, "Sales | 25,290 | 22,970")
    assert wrong.text == "22,970"


def test_a_source_s_own_comparison_gives_the_order_of_its_values():
    source = "The margin decreased to 39.3% compared to 40.4% in the second quarter of 2024."
    assert is_sound("The margin narrowed 110 basis points to 39.3% [1].", source, source)
    assert failed("The margin widened 110 basis points to 39.3% [1].", source, source)


def test_a_figure_s_own_noun_names_it():
    source = "| Month | Notices | Employees affected |\n|---|---|---|\n| Total | 632 | 53,454 |"
    row = "Total | 632 | 53,454"
    assert is_sound("Firms filed 632 notices covering 53,454 workers [1].", source, row)
    assert not is_sound("Firms filed 53,454 notices covering 632 employees [1].", source, row)


def test_a_stray_word_of_another_column_only_raises_a_doubt():
    source = "| County | Handgun | Long gun |\n|---|---|---|\n| Totals | 671,330 | 636,903 |"
    row = "Totals | 671,330 | 636,903"
    answer = "Handguns led, slightly ahead of rifles at 636,903 [1]."
    assert verdicts(answer, source, row) == {"636,903": "untraced"}
    assert failed("Handguns came to 636,903 [1].", source, row)


def test_a_percentage_in_brackets_is_no_rise_even_with_no_heading():
    source = "| Wages | 743 | 815 | (9)% |\n| Rent | 120 | 100 | 20% |"
    assert is_sound("Wages fell 9% [1].", source, "Wages | 743 | 815")
    assert failed("Wages rose 9% [1].", source, "Wages | 743 | 815")


def test_a_baseline_is_not_compared_with_the_next_thing_that_a_sentence_names():
    source = "Growth was 7.5%, up from 4.0%. The gross margin decreased 41 basis points."
    answer = "Growth rose to 7.5% from 4.0%, but cheap goods took 41 basis points off margin [1]."
    assert is_sound(answer, source, source)


QUARTERS = (
    "| Three months to | 30 April 2025 | 30 April 2024 |\n|---|---|---|\n| Fees | 1,964 | 1,761 |"
)


def test_a_figure_of_the_next_clause_gets_no_tick():
    assert is_sound("140 sheep were injured [1].", LEASE, "The shop has 3,100")
    assert not is_sound("16 sheep were injured [1].", LEASE, "The shop has 3,100")


def test_last_year_s_quarter_is_not_this_year_s():
    assert failed("Fees were 1,761 in Q1 2025 [1].", QUARTERS, "Fees | 1,964 | 1,761")


def test_a_business_year_may_be_named_for_the_year_in_which_it_ends():
    source = f"Results for the first quarter of fiscal 2026.\n\n{QUARTERS}"
    answer = "Fees were {} in Q1 FY26 [1]. They were {} in Q1 FY25 [1]."
    assert is_sound(answer.format("1,964", "1,761"), source, "Fees | 1,964 | 1,761")
    assert failed(answer.format("1,761", "1,964"), source, "Fees | 1,964 | 1,761")


def test_two_rows_of_one_name_are_two_series():
    source = "| | 2025 | 2024 |\n|---|---|---|\n| Total | 9,100 | 9,000 |\n"
    source += "| Hardware | 3,359 | 3,443 |\n| Hardware | 972 | 1,116 |"
    assert is_sound("Hardware shrank 2.4% [1].", source, "Total | 9,100 | 9,000")


def test_a_label_may_say_that_brackets_mean_income():
    source = "| $ million | 2025 | 2024 |\n|---|---|---|\n| Other (income) expense | (168) | 10 |"
    assert is_sound("Other income was $168 million [1].", source, "expense | (168) | 10")


def test_one_digit_does_not_rest_on_the_working_of_another_kind_of_result():
    working = ["7,602 / 8,431 = 0.90"]
    found = verdicts("Staff grew less than 1% [1].", ACCOUNTS, TURNOVER, working=working)
    assert found["1%"] != "ok"
