"""fixtures/batch and batch-2 are scripted runs of fixtures/batch-questions, in formats 1 and 2."""

import json
import shutil
from pathlib import Path

import pytest

import lilith
from lilith.core.journal import read_header

FIXTURES = Path(__file__).parents[2] / "fixtures"
QUESTIONS = FIXTURES / "batch-questions/questions.jsonl"
TOOLS = ["read_file", "run_python"]


@pytest.mark.parametrize(("sample", "levels"), [("batch", [1, 2]), ("batch-2", [1, 1, 2, 2])])
def test_a_sample_opens_and_its_tasks_replay_offline(sample, levels):
    rows = lilith.gaia.load(FIXTURES / sample)
    assert [row["level"] for row in rows if row["correct"]] == levels
    for row in rows:
        replayed = lilith.replay(row["journal"])
        assert (replayed.status, replayed.answer) == ("answered", row["gold"]), replayed.error


def test_a_samples_verdicts_are_read_with_no_model():
    rows = lilith.gaia.load(FIXTURES / "batch-2", "judge")
    assert {(row["correct"], row["scorer"]) for row in rows} == {(True, "model-judged by scripted")}


@pytest.mark.parametrize("sample", ["batch", "batch-2"])
def test_a_copy_of_a_sample_goes_on_with_nothing_to_do(batch, out, sample):
    shutil.copytree(FIXTURES / sample, out)
    rows = batch(QUESTIONS, model := lilith.ScriptedModel([]), builtin_tools=TOOLS)
    assert all(row["correct"] for row in rows) and not model.requests


def test_a_folder_of_format_1_takes_more_epochs_under_its_own_budgets(batch, out):
    shutil.copytree(FIXTURES / "batch", out)
    model = lilith.ScriptedModel(lambda request: "FINAL ANSWER: 1")
    with pytest.raises(lilith.UsageError, match="strict was False"):
        batch(QUESTIONS, model, builtin_tools=TOOLS, epochs=2, strict=True)
    rows = batch(QUESTIONS, model, builtin_tools=TOOLS, epochs=2)
    assert [row["correct"] for row in rows] == [True, False, True, False]
    options = read_header(Path(rows[1]["journal"])).options
    assert (options["max_tool_calls"], options["max_turns"]) == (25, 50)
    assert json.loads((out / "batch.json").read_text())["format"] == 2


def test_the_submission_is_the_golden_one(gaia):
    gaia("submission", FIXTURES / "batch", "--out", "made.jsonl")
    assert Path("made.jsonl").read_text() == (FIXTURES / "batch-submission.jsonl").read_text()
