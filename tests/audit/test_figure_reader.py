from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lilith.audit.comparison import PLAIN, agreed_value
from lilith.audit.figure_words import currencies_in
from lilith.audit.figures import claimed_figures, given_figures
from lilith.audit.number_style import NumberStyle, number_style
from lilith.audit.text import sentences
from tests.support.audits import audited

seeded = settings(derandomize=True, deadline=None, max_examples=150)
NUMBERS = st.decimals(Decimal("0.01"), 10**9, places=2) | st.integers(2100, 10**12).map(Decimal)
GROUPINGS = [(",", "."), ("", "."), (" ", "."), ("\u202f", ","), ("'", "."), (".", ",")]
SCALES = {"": 0, " thousand": 3, "k": 3, " million": 6, "M": 6, " billion": 9, "bn": 9}


def written(number, grouping):
    return f"{number:,}".translate(str.maketrans(dict(zip(",.", grouping, strict=True))))


@seeded
@given(
    NUMBERS,
    st.sampled_from(GROUPINGS),
    st.sampled_from(["", "€", "-€"]),
    st.sampled_from(list(SCALES)),
)
def test_a_figure_is_read_whole_in_every_dress(number, grouping, sign, scale):
    figure = f"{sign}{written(number, grouping)}{scale}"
    text = f"It came to {figure}, they say."
    (found,) = claimed_figures(text)
    assert text[found.start : found.end] == figure
    assert number.scaleb(SCALES[scale]) in found.values
    assert found.sign == ("-" if "-" in sign else "")


@seeded
@given(st.integers(10**6, 10**9), st.integers(0, 3), st.sampled_from([-2, -1, 1, 2]))
def test_a_true_rounding_agrees_and_a_changed_last_digit_does_not(number, places, change):
    (source,) = given_figures(f"${number:,}")
    exact, digit = Decimal(number).scaleb(-6), Decimal(1).scaleb(-places)
    rounded = exact.quantize(digit)
    assert agreed_value(claimed_figures(f"${rounded} million")[0], PLAIN, source, PLAIN) == number
    wrong = rounded + change * digit
    if wrong > 0 and abs(wrong - exact) > digit / 2 and (places or wrong % 10):
        assert agreed_value(claimed_figures(f"${wrong} million")[0], PLAIN, source, PLAIN) is None


PIECES = [
    *'0123456789.,-+*/^=%$()[]|"\n> e½²万億千억조',
    "million",
    "May",
    "[1]",
    "```",
    "two",
    "www.",
]
NOISE = st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.text(max_size=40)


@seeded
@given(NOISE, NOISE)
def test_any_answer_over_any_source_gets_findings_that_stand_in_it(answer, source):
    answer = f"{answer} [1]"
    for finding in audited(answer, f"{source} ran kilns {source}", "ran kilns").findings:
        assert finding.text and answer.startswith(finding.text, finding.start)


def values(text, **style):
    figures = given_figures(text, NumberStyle(**style))
    return {float(value) for figure in figures for value in figure.values}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("auf 7.480,50 Euro", {7480.5}),
        ("Miete;7.480,50;rot,blau", {7480.5}),
        ("売上高は3億5000万円でした", {350e6}),
        ("3億5,000万円,前年", {350e6}),
        ("1억 2천만 원", {120e6}),
        ("1억 2500만", {125e6}),
        ("1万2千", {12_000}),
        ("1万2345人", {12_345}),
        ("1億2千3百万", {123e6}),
        ("1.5万亿元", {1.5e12}),
        ("4,812百万円", {4812e6}),
        ("100万200万", {1e6, 2e6}),
        ("제3조", {3}),
        ("am 03.04.2026", {403, 2026}),
        ("on 12.31.2026", {1231, 2026}),
        ("rose to 46.⁷ Most", {46}),
        ("rose to 46.^7 Most", {46}),
        ("4,812^7 kilns", {4812}),
        ("5 million⁷ bricks", {5e6}),
        ("3 × 10^4 or 2 × 10³", {30_000, 2000}),
    ],
)
def test_a_number_with_one_reading_gets_no_other(text, expected):
    assert values(text) == expected


def test_fields_of_csv_are_still_read_apart():
    assert values("clay,7.480,50") >= {7.48, 50}


@pytest.mark.parametrize(
    ("text", "comma", "point", "unknown"),
    [
        ("1.234", {1234}, {1.234}, {1.234, 1234}),
        ("1,234", {1.234}, {1234}, {1234}),
        ("0,125", {0.125}, {125}, {0.125, 125}),
    ],
)
def test_the_decimal_mark_settles_a_number(text, comma, point, unknown):
    assert values(text, decimal_mark=",") == comma
    assert values(text, decimal_mark=".") == point
    assert values(text) == unknown
    (claim,) = claimed_figures(text, NumberStyle(","))
    assert set(map(float, claim.values)) == comma


@seeded
@given(
    st.dates(date(1969, 1, 1), date(2068, 12, 31)),
    st.sampled_from(["%d %b", "%d %B", "%b %d", "%B %d"]),
    st.sampled_from("-/."),
    st.sampled_from(["%Y", "%y"]),
    st.sampled_from([str, str.upper, str.lower]),
)
def test_a_date_is_read_whatever_joins_its_parts(day, order, mark, year, case):
    text = case(day.strftime(f"{order} {year}".replace(" ", mark)))
    read = {figure.kind: figure.value for figure in given_figures(f"Signed {text}, at noon.")}
    assert read == {"day": 100 * day.month + day.day, "year": day.year}


@pytest.mark.parametrize(("written", "verdict"), [("21.07.2017", "ok"), ("22.07.2017", "failed")])
def test_a_date_with_dots_is_audited(written, verdict):
    found = audited(f"It ended on {written} [1].", "It ended on 21 July 2017.", "ended on 21 July")
    assert found.findings[0].verdict == verdict


@pytest.mark.parametrize(("first", "days"), [("day", {403}), ("month", {304}), ("", {304, 403})])
def test_the_order_of_dates_settles_a_day(first, days):
    assert values("03/04/2026", first_in_date=first) == {*days, 2026}


@pytest.mark.parametrize(
    ("text", "style"),
    [
        ("3.1 Miete: 7.480,50 Euro, ab 27.11.2023", NumberStyle(",")),
        ("um 12,5 % seit 27/11/2023", NumberStyle(",", "day")),
        ("| 1,5 | 2,25 | 3,75 |", NumberStyle(",")),
        ("$1,234.50 by 11/27/2023", NumberStyle(".", "month")),
        ("1,234,567 people", NumberStyle(".")),
        ("1,234 or 1.234 on 03/04/2026", NumberStyle()),
        ("as shown [1,2] [3,4] [5,6], in 4,812 cases", NumberStyle()),
        ("kiln,day\n1,5\n2,17\n3,9\nclay,4,12\n", NumberStyle()),
        ("1.234,50 or 1,234.50 on 27/11/2023 or 11/27/2023", NumberStyle()),
    ],
)
def test_a_style_is_learnt_only_from_clear_evidence(text, style):
    assert number_style(text) == style


def test_a_long_document_is_sampled_beyond_its_start():
    assert number_style("Vorwort. " * 50_000 + "Es sind 1.234,50 Euro. " * 9000).decimal_mark == ","


@pytest.mark.parametrize(
    ("text", "sign"),
    [
        ("350 million yen", "¥"),
        ("3億円でした", "¥"),
        ("1999元", "¥"),
        ("5万美元", "$"),
        ("2천만 원", "₩"),
    ],
)
def test_a_currency_is_known_by_its_name(text, sign):
    (figure,) = claimed_figures(text)
    assert (figure.kind, figure.unit) == ("amount", sign)
    assert currencies_in(text) == {sign}


def test_a_currencys_character_inside_a_word_names_no_currency():
    assert not currencies_in("地元の직원")


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("Es endet am 31. März 2029 um Mitternacht.", 1),
        ("Staff fell to 31. During 2024 it rose again.", 2),
        ("Staff fell to 431. March 2024 was worse.", 2),
    ],
)
def test_the_stop_after_a_day_ends_no_sentence(text, count):
    assert len(sentences(text)) == count
