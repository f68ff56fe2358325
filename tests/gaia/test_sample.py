"""fixtures/batch is a scripted run of fixtures/batch-questions, in format 1."""

import shutil
from pathlib import Path

import lilith

FIXTURES = Path(__file__).parents[2] / "fixtures"


def test_the_sample_opens_and_its_tasks_replay_offline():
    rows = lilith.gaia.load(FIXTURES / "batch")
    assert [(row["level"], row["correct"]) for row in rows] == [(1, True), (2, True)]
    for row in rows:
        replayed = lilith.replay(row["journal"])
        assert (replayed.status, replayed.answer) == ("answered", row["gold"]), replayed.error


def test_a_copy_of_the_sample_goes_on_with_nothing_to_do(batch, out):
    shutil.copytree(FIXTURES / "batch", out)
    questions, model = FIXTURES / "batch-questions/questions.jsonl", lilith.ScriptedModel([])
    rows = batch(questions, model, builtin_tools=["read_file", "run_python"])
    assert all(row["correct"] for row in rows) and not model.requests


def test_the_submission_is_the_golden_one(gaia):
    gaia("submission", FIXTURES / "batch", "--out", "made.jsonl")
    assert Path("made.jsonl").read_text() == (FIXTURES / "batch-submission.jsonl").read_text()
