import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.batches.score import interval, paired_p_value

# How hard the questions are: each draws the chance that one run of a question is right.
POPULATIONS = {
    "known or not": (0.5, lambda dice: dice.betavariate(0.2, 0.2)),
    "of every difficulty": (0.5, lambda dice: dice.random()),
    "all alike": (0.3, lambda dice: 0.3),
    "mostly easy": (0.9, lambda dice: dice.betavariate(0.9, 0.1)),
}


def draw(dice, chance, epochs):
    return [dice.random() < chance for _ in range(epochs)]


def coverage(population, questions, epochs, batches, estimate=interval):
    (truth, chance), dice = POPULATIONS[population], random.Random(1)
    intervals = (
        estimate([draw(dice, chance(dice), epochs) for _ in range(questions)])
        for _ in range(batches)
    )
    return sum(low <= truth <= high for low, high in intervals) / batches


@pytest.mark.parametrize(
    ("correct", "total", "expected"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (20, 20, (0.8389, 1))],
)
@pytest.mark.parametrize("epochs", [1, 5])
def test_epochs_that_always_agree_leave_wilsons_interval(correct, total, expected, epochs):
    verdicts = [[n < correct] * epochs for n in range(total)]
    assert interval(verdicts) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("population", POPULATIONS)
@pytest.mark.parametrize(("questions", "epochs"), [(10, 8), (40, 3)])
def test_the_interval_holds_the_true_score_in_a_simulation(population, questions, epochs):
    assert coverage(population, questions, epochs, batches=600) >= 0.93


def test_epochs_narrow_the_interval_where_runs_vary():
    low, high = interval([[True, False] * 2] * 20)
    wide_low, wide_high = interval([[True], [False]] * 10)
    assert high - low < 0.55 * (wide_high - wide_low)


def test_the_simulation_catches_an_interval_that_counts_runs():
    def by_run(verdicts):
        return interval([[verdict] for verdict in itertools.chain(*verdicts)])

    assert coverage("known or not", 10, 8, batches=200, estimate=by_run) < 0.7


@pytest.mark.parametrize(
    ("only_a", "only_b", "p_value"), [(1, 6, 0.125), (0, 0, 1), (4, 4, 1), (10, 0, 2 / 1024)]
)
def test_one_epoch_gives_mcnemars_exact_test(only_a, only_b, p_value):
    assert paired_p_value([-1] * only_a + [0] * 3 + [1] * only_b) == p_value


@given(st.lists(st.integers(-4, 4), max_size=8))
def test_the_p_value_is_that_of_trying_every_sign(quarters):
    sums = [sum(signed) for signed in itertools.product(*((q, -q) for q in quarters))]
    expected = sum(abs(total) >= abs(sum(quarters)) for total in sums) / len(sums)
    assert paired_p_value([q / 4 for q in quarters]) == pytest.approx(expected)


def test_equal_agents_are_seldom_told_apart_in_a_simulation():
    dice = random.Random(1)

    def gain(chance):
        return sum(draw(dice, chance, 2)) / 2 - sum(draw(dice, chance, 2)) / 2

    p_values = [paired_p_value([gain(dice.random()) for _ in range(30)]) for _ in range(400)]
    assert 0 < sum(p_value < 0.05 for p_value in p_values) <= 0.05 * len(p_values)


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=5), min_size=1, max_size=30))
def test_an_interval_holds_the_mean_of_the_questions(verdicts):
    low, high = interval(verdicts)
    assert 0 <= low <= sum(sum(v) / len(v) for v in verdicts) / len(verdicts) <= high <= 1
