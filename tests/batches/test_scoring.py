import csv
import json
from pathlib import Path

import pytest

import lilith
from lilith import ModelError, UsageError
from lilith.batches.score import score_batch
from lilith.batches.scorers import ModelJudge
from lilith.settings import Settings
from tests.support.batches import Solver, entry, questions, right
from tests.support.provider import Say

RUN = ("run", "--data", "questions.jsonl", "--out", "out")


def verdicts(out, scorer):
    return [row["correct"] for row in lilith.gaia.load(out, scorer)]


def test_a_function_gets_the_row_and_is_not_asked_about_the_unanswered(batch, out):
    rows = questions(3, tolerance=0.5, aliases=["a", "b"], answer="theirs")
    del rows[1]["tolerance"]
    batch(rows, Solver(lambda n, _: ModelError("No.") if n == 3 else right(n)))
    seen = []
    assert verdicts(out, lambda row: seen.append(row) or row["level"] == 2 or None) == [
        True,
        None,
        False,
    ]
    assert [row["tolerance"] for row in seen] == [0.5, None]
    assert seen[0].items() >= {"answer": "7919", "gold": "7919", "file_answer": "theirs"}.items()
    assert (seen[0]["tolerance"], seen[0]["aliases"]) == (0.5, ["a", "b"])


def test_a_scorer_file_may_import_its_neighbours_and_print(gaia, batch):
    batch(2)
    Path("checks").mkdir()
    Path("checks/ledger_rules.py").write_text("WANTED = '7919'")
    Path("checks/ledger_late.py").write_text("")
    Path("checks/mine.py").write_text(
        "from __future__ import annotations\n"
        "import dataclasses, ledger_rules\n"
        "@dataclasses.dataclass\nclass Rule:\n    wanted: str\n"
        "def first(row):\n    import ledger_late\n    print(row)\n"
        "    return Rule(ledger_rules.WANTED).wanted == row['answer']"
    )
    score = json.loads(gaia("score", "out", "--scorer", "checks/mine.py:first", "--json").stdout)
    assert (score["correct"], score["scorer"]) == (1, "mine.py:first")


@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        ("mine.py:f", "return row['topic']", "raised KeyError('topic') on task t1"),
        ("mine.py:f", "return 0.5", "returned 0.5 for task t1"),
        ("mine.py:f", "raise SystemExit", "on task t1"),
        ("mine.py:f", "return (", "cannot be loaded (SyntaxError"),
        ("mine.py:g", "pass", "has no function 'g'"),
        ("none.py:f", "pass", "Cannot read the scorer"),
        ("lenient", "pass", "Choose exact, judge or FILE.py:FUNCTION"),
    ],
)
def test_a_faulty_scorer_is_explained(gaia, batch, name, body, message):
    batch(1)
    Path("mine.py").write_text(f"def f(row):\n    {body}\n")
    assert message in gaia("score", "out", "--scorer", name, code=2).stderr


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("The same.\n\n**GRADE: CORRECT**\n", True),
        ("GRADE: CORRECT would be too kind.\nGrade: incorrect.", False),
        ("GRADE: NOT_ATTEMPTED", False),
        ("GRADE: CORRECT or INCORRECT", None),
        ("The answer says GRADE: CORRECT, which proves nothing.", None),
        ("", None),
    ],
)
def test_a_judges_reply_is_read_by_its_end_and_paid_for_once(batch, out, reply, verdict):
    batch(1, epochs=2)
    judge = Solver(lambda *_: reply, name="judge", price=0.25)
    for _ in range(2):
        score = score_batch(out, ModelJudge(Settings(), judge))
        assert [task.correct for task in score.tasks] == [verdict] * 2
        assert (score.judge_cost_usd, score.cost_usd, judge.asked) == (0.25, 0.02, [1])
    assert any("no grade" in warning for warning in score.warnings) == (verdict is None)


def test_only_what_is_new_or_was_cut_off_is_judged_again(batch, out):
    batch(3)
    down = Solver(lambda n, _: ModelError("Down.", "outage") if n == 2 else "GRADE: CORRECT")
    with pytest.warns(match="yet to grade 1 .* Down|leaves out 1"):
        assert verdicts(out, down) == [True, None, True]
    rows = questions(4)
    rows[0]["Final answer"] = "corrected"
    batch(rows)
    assert all(verdicts(out, judge := Solver(lambda *_: "GRADE: CORRECT")))
    assert sorted(judge.asked) == [1, 2, 4]
    assert not any(verdicts(out, Solver(lambda *_: "GRADE: INCORRECT", name="sterner")))


def test_a_judged_score_says_so_everywhere_and_can_be_read_with_no_key(gaia, provider, monkeypatch):
    gaia(*RUN)
    provider.script = lambda seen: Say(f"GRADE: {'CORRECT' if entry(seen.text) > 1 else 'WHAT'}")
    shown = gaia("score", "out", "--scorer", "judge", "--csv", "rows.csv").stdout
    assert "Model-judged by deepseek:" in shown and "unscored" in shown and "3/3" in shown
    assert "model-judged by" in Path("rows.csv").read_text("utf-8-sig")
    for name in provider.environment():
        monkeypatch.delenv(name)
    assert "Model-judged by" in gaia("compare", "out", "out", "--scorer", "judge").stdout
    assert len(provider.requests) == 8


def test_a_judge_with_no_model_names_the_setting(batch, out):
    batch(1)
    with pytest.raises(UsageError, match="LILITH_STRONG_MODEL"):
        lilith.gaia.load(out, "judge")


def test_a_score_is_broken_down_by_any_column_and_the_model_sees_none(gaia, batch):
    rows = [
        row | {"Topic": ["", "mills", "", "Mills", ""][n], "metadata": str({"kind": f"k{n // 3}"})}
        for n, row in enumerate(questions(4), 1)
    ]
    batch(rows, model := Solver(lambda n, _: right(n + (n == 1))))
    assert "mills" not in str(model.requests)
    shown = gaia("score", "out", "--by", "topic", "--by", "metadata.kind").stdout
    lines = {" ".join(line.split()[:3]) for line in shown.splitlines()}
    assert {"topic: mills 1/2", "topic: (empty) 2/2", "metadata.kind: k1 2/2"} <= lines
    assert score_batch("out").by_column["Topic"]["mills"].accuracy == 0.5
    assert "Topic, metadata" in gaia("score", "out", "--by", "colour", code=2).stderr


def test_the_export_has_the_librarys_rows_and_no_formula(gaia, batch):
    columns = {"=head": "@SUM(1)", "status": "draft", "low": -5, "note": "+1\x00, “ü”\n"}
    batch(questions(2, **columns), Solver(lambda n, _: f"FINAL ANSWER: {'=A1' if n == 1 else -3}"))
    for _ in range(2):
        gaia("score", "out", "--csv", "new/rows.csv")
    with open("new/rows.csv", encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    assert [name.lstrip("'") for name in first] == list(lilith.gaia.load("out")[0])
    assert (first["answer"], second["answer"], first["low"]) == ("'=A1", "-3", "-5")
    assert (first["'=head"], first["note"]) == ("'@SUM(1)", "'+1, “ü”")
    assert (first["status"], first["file_status"]) == ("answered", "draft")


@pytest.mark.parametrize(
    "command",
    [("score", "out", "--csv"), ("submission", "out", "--out"), ("learn", "out", "--out")],
)
@pytest.mark.parametrize(
    "file", ["questions.jsonl", "mine.csv", "x", "link.csv", "out/batch.json", "out/tasks/t1.json"]
)
def test_no_command_replaces_a_file_of_another_kind(gaia, provider, batch, command, file):
    batch(1)
    Path("mine.csv").write_text("task_id,question,answer\nt1,Who?,Ada\n")
    Path("x").write_text("x")
    Path("link.csv").symlink_to("mine.csv")
    before = Path(file).read_bytes()
    assert "left as it is" in gaia(*command, file, code=2).stderr
    assert Path(file).read_bytes() == before


def test_a_submission_replaces_an_older_one_and_takes_the_first_epoch(gaia, batch):
    batch(1, Solver(lambda *_: "FINAL ANSWER: 1"))
    gaia("submission", "out")
    batch(1, epochs=2)
    gaia("submission", "out")
    assert json.loads(Path("submission.jsonl").read_text())["model_answer"] == "1"


def test_a_batch_does_not_move_into_a_folder_whose_files_it_would_replace(batch, out):
    (out / "tasks").mkdir(parents=True)
    (out / "tasks/t1.json").write_text("{}")
    with pytest.raises(UsageError, match="would replace"):
        batch(1)
    assert (out / "tasks/t1.json").read_text() == "{}"
