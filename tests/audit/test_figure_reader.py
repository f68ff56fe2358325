from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from lilith.audit.comparison import agreed_value
from lilith.audit.figures import claimed_figures, given_figures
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
    assert agreed_value(claimed_figures(f"${rounded} million")[0], source) == number
    wrong = rounded + change * digit
    if wrong > 0 and abs(wrong - exact) > digit / 2 and (places or wrong % 10):
        assert agreed_value(claimed_figures(f"${wrong} million")[0], source) is None


PIECES = [*'0123456789.,-+*/^=%$()[]|"\n> e½²万', "million", "May", "[1]", "```", "two", "www."]
NOISE = st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.text(max_size=40)


@seeded
@given(NOISE, NOISE)
def test_any_answer_over_any_source_gets_findings_that_stand_in_it(answer, source):
    answer = f"{answer} [1]"
    for finding in audited(answer, f"{source} ran kilns {source}", "ran kilns").findings:
        assert finding.text and answer.startswith(finding.text, finding.start)
