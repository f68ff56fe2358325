import json
from pathlib import Path

import pytest

from lilith.gaia import is_correct

TABLE = Path(__file__).parents[2] / "fixtures/scorer.jsonl"


def test_the_scorer_agrees_with_the_leaderboards_verdicts():
    rows = [json.loads(line) for line in TABLE.read_text("utf-8").splitlines()]
    assert {row["correct"] for row in rows} == {True, False}
    assert [row for row in rows if is_correct(row["answer"], row["truth"]) != row["correct"]] == []


@pytest.mark.parametrize("truth", ["0", "Lyon", "a, b"])
def test_a_missing_answer_is_wrong(truth):
    assert not is_correct(None, truth)
