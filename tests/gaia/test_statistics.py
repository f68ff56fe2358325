import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.gaia.statistics import mcnemar, wilson_interval


@pytest.mark.parametrize(
    ("correct", "total", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (20, 20, (0.8389, 1)), (0, 0, (0, 1))],
)
def test_wilson_intervals(correct, total, interval):
    assert wilson_interval(correct, total) == pytest.approx(interval, abs=1e-4)


@pytest.mark.parametrize(
    ("only_a", "only_b", "p_value"), [(1, 6, 0.125), (0, 0, 1), (4, 4, 1), (10, 0, 2 / 1024)]
)
def test_exact_p_values(only_a, only_b, p_value):
    assert mcnemar(only_a, only_b) == p_value


@given(st.integers(0, 3000), st.integers(1, 3000))
def test_large_counts_stay_in_bounds(one, other):
    assert 0 <= mcnemar(one, other) == mcnemar(other, one) <= 1
    low, high = wilson_interval(one, one + other)
    assert 0 <= low <= one / (one + other) <= high <= 1
