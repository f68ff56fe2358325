import json

import pytest

from lilith import UsageError
from lilith.batches.score import score_batch
from tests.support.batches import Solver, right


def right_in(times, **arguments):
    """A model that is right about each entry for the first `times(n)` times it is asked."""
    model = Solver(lambda n, _: right(n + (model.asked.count(n) > times(n))), **arguments)
    return model


def test_a_larger_number_adds_what_is_missing_an_epoch_at_a_time(batch, out):
    model = right_in(lambda n: [4, 1, 0][n - 1])
    first = batch(3, model, concurrency=1)
    rows = batch(3, model, epochs=4, concurrency=1)
    assert model.asked == [1, 2, 3] * 4 and len({row["run_id"] for row in rows}) == 12
    assert [row for row in rows if row["epoch"] == 1] == first
    score = score_batch(out)
    assert (score.questions, score.total, score.correct, score.epochs) == (3, 12, 5, 4)
    assert (score.accuracy, score.pass_at_k) == pytest.approx((5 / 12, 2 / 3))


@pytest.mark.parametrize("epochs", [None, 1])
def test_a_smaller_number_loses_nothing_that_was_paid_for(batch, epochs):
    rows = batch(2, epochs=2)
    assert batch(2, model := Solver(), epochs=epochs) == rows and not model.asked


def test_epochs_that_never_ran_can_be_called_off(batch, out):
    with pytest.warns(match="cost cap"):
        batch(2, epochs=5, max_cost=0.035, concurrency=1)
    assert len(batch(2, model := Solver(), epochs=2)) == len(batch(2, model)) == 4
    assert not model.asked and not score_batch(out).warnings


def test_force_redoes_every_epoch_or_as_many_as_it_is_told(batch):
    batch(1, epochs=3)
    assert len(batch(1, model := Solver(name="other"), force=True)) == len(model.asked) == 3
    assert len(batch(1, force=True, epochs=1)) == len(batch(1)) == 1


def test_each_question_weighs_the_same_however_often_it_ran(batch, out):
    batch(2, model := right_in(lambda n: 9 if n == 1 else 0))
    batch(2, model, epochs=9, task_ids=["t1"])
    assert score_batch(out).accuracy == 0.5 and "1 to 9 epochs" in score_batch(out).warnings[0]


def test_a_damaged_epoch_is_mended_from_its_own_journal(batch, out):
    rows = batch(1, right_in(lambda n: 1), epochs=2, concurrency=1)
    (out / "tasks/t1.2.json").write_text("{")
    with pytest.warns(match="damaged|made again"):
        assert batch(1, model := Solver()) == rows and not model.asked


@pytest.mark.parametrize("epochs", [0, -1, 1.5, "2", 10**6])
def test_a_wrong_number_is_refused(batch, epochs):
    with pytest.raises(UsageError, match="--epochs"):
        batch(1, epochs=epochs)


@pytest.mark.parametrize(
    ("questions", "p_value", "words"),
    [(2, 0.5, "may be noise"), (7, 2 / 128, "more than noise")],
)
def test_a_comparison_counts_questions_and_not_runs(gaia, batch, questions, p_value, words):
    batch(questions, right_in(lambda n: 1), epochs=4, out="a")
    batch(questions, right_in(lambda n: 2, price=0.015), epochs=2, out="b")
    found = json.loads(gaia("compare", "a", "b", "--json").stdout)
    counts = {"paired": questions, "only_a": 0, "only_b": questions}
    assert {name: found[name] for name in counts} == counts and found["p_value"] == p_value
    shown = gaia("compare", "a", "b").stdout
    assert "B scores 75.0 points above A" in shown and words in shown
    assert "$0.0100 in A and $0.0150 in B (+50%)" in shown and "pass@k" in shown
