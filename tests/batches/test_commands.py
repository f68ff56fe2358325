import json
from pathlib import Path

import pytest

from lilith.batches.score import score_batch
from tests.support.batches import Solver, entry, questions, right, write_questions
from tests.support.provider import Fail, Say, call

RUN = ("run", "--data", "questions.jsonl", "--out", "out")


def wrong_in(*entries):
    return Solver(lambda n, _: right(n + (n in entries)))


def test_a_run_shows_its_folder_progress_and_score(gaia, provider, out):
    shown = gaia("run", "--data", "questions.jsonl", "--out", "out")
    assert f"Batch folder: {out}" in shown.stderr
    assert "[1/4, 1 right (100%), $" in shown.stderr and " left] " in shown.stderr
    assert "4/4  100.0%  51.0%–100.0%" in shown.stdout
    assert json.loads(gaia(*RUN, "--json").stdout)["correct"] == len(provider.requests) == 4


def test_a_rate_limit_slows_the_batch_and_fails_nothing(gaia, provider, monkeypatch):
    monkeypatch.setattr("lilith.providers.retry.FIRST_WAIT_SECONDS", 0.01)
    solve, limited = provider.script, iter([Fail(429, retry_after=0.01)] * 4)
    provider.script = lambda seen: next(limited, None) or solve(seen)
    gaia(*RUN)
    assert len(provider.requests) == 8


def test_a_bad_key_ends_the_command_with_its_remedy(gaia, provider):
    provider.play(Fail(401))
    assert "DEEPSEEK_API_KEY" in gaia(*RUN, "--concurrency", 1, code=1).stderr
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("flag", "message"), [("--review-plan", "unattended"), ("--remember", "gaia learn")]
)
def test_what_makes_no_sense_in_a_batch_is_refused(gaia, provider, flag, message):
    assert message in gaia(*RUN, flag, code=2).stderr


def test_the_flags_of_ask_reach_each_question(gaia, provider, out):
    Path("papers").mkdir()
    flags = ("--docs", "papers", "--instructions", "Be brief.", "--max-tool-calls", 9, "--limit", 1)
    flags += ("--vote-models", "deepseek:one,deepseek:two")
    gaia(*RUN, *flags)
    assert {seen.body["model"] for seen in provider.requests} == {"one", "two"}
    assert all("brief" in str(seen.body) and "papers" in seen.text for seen in provider.requests)
    (out / "tasks/t1.json").write_text("{")
    assert "made again" in gaia(*RUN, *flags).stderr and len(provider.requests) == 2
    assert "strict was False" in gaia(*RUN, *flags, "--strict", code=2).stderr


def test_the_score_shows_each_task_and_level_and_keeps_text_as_text(gaia, batch):
    batch(6, Solver(lambda n, _: "FINAL ANSWER: [red]\x1b[2Jx" if n == 1 else right(n)))
    shown = gaia("score", "out").stdout
    assert "[red]" in shown and "\x1b" not in shown and "Level 2    1/2" in shown
    score = json.loads(gaia("score", "out", "--json").stdout)
    assert (score["total"], score["correct"], score["by_level"]["2"]["correct"]) == (6, 5, 1)
    assert score["interval"] == pytest.approx([0.4365, 0.9699], abs=1e-4)
    assert score["cost_usd"] == pytest.approx(sum(task["cost_usd"] for task in score["tasks"]))
    assert 0 < score["wall_seconds"] <= score["seconds"] + 1e-3


def test_without_gold_there_is_no_score_and_nothing_to_compare_or_learn(gaia, batch):
    batch(questions(2, **{"Final answer": "?"}))
    assert "no score" in gaia("score", "out").stdout
    assert "no task with a gold answer" in gaia("compare", "out", "out", code=2).stderr
    assert "nothing to learn" in gaia("learn", "out", code=2).stderr
    assert "is not a batch" in gaia("score", ".", code=2).stderr


def test_batches_are_compared_on_the_tasks_that_they_share(gaia, batch):
    batch(9, wrong_in(1, 2, 3, 4, 5, 6), out="a")
    batch(8, Solver(wrong_in(7).script, price=0.02), out="b", caveman="full")
    found = json.loads(gaia("compare", "a", "b", "--json").stdout)
    assert [found[name] for name in ("paired", "only_a", "only_b", "p_value")] == [8, 1, 6, 0.125]
    assert found["difference"]["cost_usd"] == pytest.approx(0.08)
    assert found["options"] == {"caveman": ["off", "full"]}
    shown = gaia("compare", "a", "b")
    assert "chance could explain" in shown.stdout and "1 tasks of A and 0 of B" in shown.stderr


def copy_of_test_split(counts):
    levels = [level for level, count in enumerate(counts, 1) for _ in range(count)]
    rows = questions(len(levels), **{"Final answer": "?"})
    (folder := Path("GAIA/2023/test")).mkdir(parents=True, exist_ok=True)
    rows = [row | {"Level": level} for row, level in zip(rows, levels, strict=True)]
    write_questions(folder, rows).replace(folder / "metadata.jsonl")
    return "GAIA"


def test_a_submission_needs_the_whole_test_split(gaia, batch):
    batch(copy_of_test_split([93, 159, 48]), split="test", limit=2)
    assert "300 (93, 159, 48)" in gaia("submission", "out", "--pad-missing", code=2).stderr
    batch(copy_of_test_split([93, 159, 49]), split="test", limit=2)
    assert "299 of 301" in gaia("submission", "out", code=2).stderr
    assert not Path("submission.jsonl").exists()
    gaia("submission", "out", "--pad-missing")
    rows = [json.loads(line) for line in Path("submission.jsonl").read_text().splitlines()]
    assert [row["model_answer"] for row in rows] == ["7919", "15838", *[""] * 299]
    assert list(rows[0]) == ["task_id", "model_answer", "reasoning_trace"]


def test_lessons_are_lent_to_other_tasks_and_the_score_says_so(gaia, provider, out):
    lesson = "For a ledger entry, call read_file on the index sheet first, as it lists each page."
    provider.play(call("read_file", path="index.txt"), Say("FINAL ANSWER: 5"))
    gaia(*RUN, "--task-id", "t1")
    provider.play(Say(json.dumps({"task": "what a ledger entry has", "lesson": lesson})))
    assert "Kept 1 new" in gaia("learn", "out").stderr
    assert b"7919" not in (memory := (out / "memory.sqlite").read_bytes())
    provider.requests.clear()
    provider.script = lambda seen: Say(right(entry(seen.text)))
    shown = gaia(*RUN[:-1], "next", "--limit", 2, "--memory", out / "memory.sqlite")
    assert {entry(seen.text): lesson in seen.text for seen in provider.requests} == {
        1: False,
        2: True,
    }
    assert "Memory was used" in shown.stderr and score_batch("next").memory_used
    assert (out / "memory.sqlite").read_bytes() == memory


def test_what_is_missing_is_named_before_anything_is_spent(gaia, provider, monkeypatch):
    monkeypatch.setattr("lilith.run.toolset.installed", lambda extra: False)
    monkeypatch.setattr("lilith.tools.browser.chromium.available", lambda settings: False)
    said = gaia("run", "--data", "questions.jsonl", "--dry-run").stderr
    assert "browse is missing" in said and "Chromium" in said
    assert "Biopython" in said and ".[science]" in said and ".[ocr]" in said
    assert not provider.requests
