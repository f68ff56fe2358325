import json
from pathlib import Path

import pytest

from lilith import UsageError
from lilith.batches.score import score_batch
from lilith.core.journal import read_header
from tests.support.batches import Solver

RUN = ("run", "--data", "questions.jsonl", "--out", "out")


def budgets(row):
    options = read_header(Path(row["journal"])).options
    return options["max_tool_calls"], options["warn_tool_calls"], options["max_turns"]


@pytest.mark.parametrize(
    ("arguments", "environment", "expected"),
    [
        ({}, {}, (150, 115, 300)),
        ({"max_tool_calls": 25}, {}, (25, 15, 50)),
        ({"max_tool_calls": 400}, {}, (400, 315, 800)),
        ({"max_turns": 50}, {"LILITH_WARN_TOOL_CALLS": "15"}, (150, 15, 50)),
        ({}, {"GAIA_BUDGET_HARD_CAP": "10"}, (10, 15, 50)),
    ],
)
def test_the_warning_and_the_turns_follow_the_calls(
    batch, monkeypatch, arguments, environment, expected
):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert budgets(batch(1, **arguments)[0]) == expected


def test_a_folder_keeps_its_own_budgets(batch):
    batch(1, max_tool_calls=7, max_turns=9)
    assert budgets(batch(2)[1]) == (7, 15, 9)
    with pytest.raises(UsageError, match="max_tool_calls was 7, and is 150"):
        batch(2, max_tool_calls=150)


def test_a_dry_run_shows_the_cost_and_neither_calls_nor_writes(gaia, provider, out):
    shown = gaia(*RUN, "--dry-run").stderr
    assert "150 tool calls" in shown and "Estimated cost of the 4 to do: $" in shown
    assert "--max-cost caps the batch" in shown
    plain = json.loads(gaia(*RUN, "--dry-run", "--json").stdout)
    more = json.loads(gaia(*RUN, "--dry-run", "--json", "--epochs", 2, "--votes", 3).stdout)
    capped = json.loads(gaia(*RUN, "--dry-run", "--json", "--max-task-cost", 1e-4).stdout)
    assert 0 < plain["likely_usd"] == pytest.approx(more["likely_usd"] / 6)
    assert plain["most_usd"] > 10 * plain["likely_usd"] and capped["most_usd"] == 4e-4
    assert not provider.requests and not out.exists()


def test_the_estimate_comes_first_and_goes_by_the_batchs_own_runs(gaia, provider, out):
    shown = gaia(*RUN, "--limit", 3, "--max-cost", 5).stderr
    assert shown.index("Cost cap: $5 for the batch") < shown.index("[1/3")
    expected = json.loads(gaia(*RUN, "--dry-run", "--json").stdout)
    assert (expected["due"], expected["measured_runs"]) == (1, 3)
    assert expected["likely_usd"] == pytest.approx(score_batch(out).cost_usd / 3)


def test_an_unknown_price_is_not_shown_as_nothing(gaia, provider):
    assert "cost is unknown" in gaia(*RUN, "--dry-run", "-m", "ollama:tiny").stderr


@pytest.mark.parametrize("redone", ["t1", "t3"])
@pytest.mark.parametrize("own", [{}, {"max_tool_calls": 4}])
def test_the_batchs_own_command_goes_on_after_a_task_was_redone(batch, own, redone):
    batch(3, **own)
    batch(3, max_tool_calls=8, force=True, task_ids=[redone])
    with pytest.warns(match=f"other options: {redone}"):
        rows = batch(4, model := Solver(), **own)
    assert model.asked == [4]
    calls = {row["task_id"]: budgets(row)[0] for row in rows}
    assert calls.pop(redone) == 8 and set(calls.values()) == {own.get("max_tool_calls", 150)}
    with pytest.raises(UsageError, match="and is 8"):
        batch(4, max_tool_calls=8)


def test_a_redo_that_failed_is_not_paid_for_by_the_batchs_own_command(batch):
    batch(2)
    batch(2, Solver(lambda n, _: KeyError()), max_tool_calls=8, force=True, task_ids=["t1"])
    with pytest.warns(match="other options: t1"):
        rows = batch(2, model := Solver())
    assert not model.asked and all(row["correct"] for row in rows)


def test_a_stopped_batch_goes_on_after_its_only_answer_was_redone(batch):
    with pytest.warns(match="cost cap"):
        batch(3, max_cost=0.005, concurrency=1)
    batch(3, max_tool_calls=8, force=True, task_ids=["t1"])
    with pytest.warns(match="other options: t1"):
        assert [budgets(row)[0] for row in batch(3)] == [8, 150, 150]
