import asyncio
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import lilith
from lilith import ModelError, ToolCall, UsageError
from lilith.batches import runner
from lilith.batches.score import score_batch
from lilith.core.journal import read_header
from tests.support.batches import Solver, note_first, questions, results, right, write_questions


def failing(cause, *entries):
    return lambda n, _: ModelError("No.", cause) if n in entries or not entries else right(n)


def column(rows, name):
    return [row[name] for row in rows]


def test_only_four_names_are_public_and_the_scorer_comes_alone():
    assert dir(lilith.gaia) == ["is_correct", "load", "run", "run_async"]
    code = "import sys; from lilith.gaia import is_correct; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_rows_go_into_pandas_also_under_a_running_loop(batch, out):
    rows = batch(pd.DataFrame(questions(3)))
    frame = pd.DataFrame(rows)
    assert (frame.correct.sum(), frame.input_tokens.sum(), frame.cache_share[0]) == (3, 300, 0.4)
    assert (frame.raw_answer[0], frame.answer[0]) == ("FINAL ANSWER: 7919", "7919")
    assert lilith.gaia.load(out) == rows


def test_the_callers_tools_are_offered_and_are_among_the_options(batch):
    @lilith.tool(read_only=True)
    def ledger(entry: int) -> int:
        """Look an entry up."""
        return entry * 7919

    def script(n, request):
        return right(n) if results(request) else ToolCall("ledger", {"entry": n}, "call_1")

    batch(1, model := Solver(script), tools=[ledger])
    assert "7919" in results(model.requests[-1])[0]
    with pytest.raises(UsageError, match="tools was"):
        batch(1)


def test_an_agent_of_your_own_runs_a_batch_and_is_left_as_it_was(out):
    def hide(call, text):
        return "hidden"

    model = Solver(note_first())
    agent = lilith.Agent(model=model, system_prompt="Keep the ledger.", filters=[hide], max_cost=2)
    rows = lilith.gaia.run(
        questions(2), agent=agent, out=out, max_cost=9, effort="low", scorer=lambda row: False
    )
    assert column(rows, "correct") == [False, False] and "effort" not in agent.options
    assert model.requests[-1].system.startswith("Keep the ledger.")
    assert "hidden" in results(model.requests[-1])[0]
    options = score_batch(out).options
    assert (options["max_cost"], options["effort"], options["filters"]) == (2, "low", ["hide"])
    with pytest.raises(UsageError, match="system_prompt was 'Keep the ledger"):
        lilith.gaia.run(questions(2), agent=agent, out=out, effort="low", system_prompt="Guess.")


def test_questions_run_together_up_to_the_concurrency(batch):
    running, peaks = set(), []

    async def script(n, request):
        running.add(n)
        await together.wait()
        peaks.append(len(running))
        running.discard(n)
        return right(n)

    together = asyncio.Barrier(3)
    batch(6, Solver(script), concurrency=3)
    assert max(peaks) == 3


def test_a_rerun_skips_what_is_finished_and_resumes_what_failed(batch):
    first = batch(3, Solver(note_first(failing("outage", 2))))
    assert column(first, "correct") == [True, False, True]
    second = batch(3, model := Solver(note_first()))
    assert model.asked == [2] and all(column(second, "correct"))
    assert column(second, "run_id") == column(first, "run_id")


async def test_a_cancelled_batch_counts_every_task_and_goes_on_in_mid_question(out):
    async def hang(n, request):
        run.cancel()
        await asyncio.sleep(60)

    arguments = {"out": out, "concurrency": 1}
    model = Solver(note_first(hang))
    run = asyncio.create_task(lilith.gaia.run_async(questions(2), model=model, **arguments))
    with pytest.raises(asyncio.CancelledError):
        await run
    score = score_batch(out)
    assert [task.status for task in score.tasks] == ["interrupted", "pending"]
    assert (score.total, score.correct, score.cost_usd) == (2, 0, 0.01)
    assert "not finished" in score.warnings[0]
    await lilith.gaia.run_async(questions(2), model=(model := Solver(note_first())), **arguments)
    assert model.asked == [1, 2, 2]


def test_a_history_that_keeps_being_refused_is_given_up_and_still_counted(batch):
    refused = [batch(1, Solver(note_first(failing("refused"))))[0] for _ in range(2)]
    [row] = batch(1, Solver(note_first()))
    assert refused[0]["run_id"] == refused[1]["run_id"] != row["run_id"]
    assert row["correct"] and row["cost_usd"] == pytest.approx(0.03)


def test_a_failed_strategy_starts_anew(batch):
    [first], [second] = (batch(1, mode="team") for _ in range(2))
    assert first["cause"] == "strategy" and first["run_id"] != second["run_id"]
    assert second["cost_usd"] == pytest.approx(2 * first["cost_usd"])


def test_a_crash_fails_one_task_only(batch, out):
    rows = batch(3, Solver(lambda n, _: KeyError("odd") if n == 2 else right(n)))
    assert column(rows, "correct") == [True, False, True]
    assert "KeyError" in lilith.gaia.load(out)[1]["error"]


def test_a_reply_with_no_short_answer_is_asked_for_once_and_both_texts_are_kept(batch):
    musing = "I looked through the ledger for a long while. It has many entries.\n\nIt is hard."
    [row] = batch(1, Solver(lambda n, asked: right(n) if len(asked.messages) > 1 else musing))
    assert row["correct"] and musing in row["raw_answer"] and right(1) in row["raw_answer"]


def test_force_redoes_only_the_selection_and_keeps_the_old_answer_meanwhile(batch, out):
    batch(3, Solver(lambda n, _: "FINAL ANSWER: 1"))
    [row] = batch(3, Solver(failing("outage"), name="other"), task_ids=["t2"], force=True)
    assert row["answer"] == "1" and not score_batch(out).warnings
    batch(3, model := Solver(name="other"), task_ids=["t2"])
    score = score_batch(out)
    assert model.asked == [2] and [task.answer for task in score.tasks] == ["1", "15838", "1"]
    assert "same options: model" in score.warnings[0]
    assert len(list(out.glob("runs/t2/*/journal.jsonl"))) == 2


def test_a_forced_command_that_was_stopped_goes_on_and_a_finished_one_begins_again(batch):
    batch(3)
    with pytest.warns(match="stopped"):
        batch(3, Solver(failing("account", 2)), force=True, concurrency=1)
    for asked in ([2, 3], [1, 2, 3]):
        batch(3, model := Solver(), force=True, concurrency=1)
        assert model.asked == asked


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (3, {"model": Solver(name="other")}, "model was 'scripted', and is 'other'"),
        (3, {"model": Solver(name="other"), "task_ids": ["t3"]}, "model was"),
        (3, {"caveman": "full"}, "caveman was 'off'"),
        (3, {"mode": "auto"}, "mode was 'react', and is 'auto'"),
        (questions(3, Question="And #1#?"), {}, "has changed.*t1, t2"),
        (questions(3)[1:], {}, r"not among these questions \(t1\)"),
    ],
)
def test_going_on_with_something_else_is_refused(batch, out, rows, arguments, message):
    batch(3, limit=2)
    before = lilith.gaia.load(out)
    with pytest.raises(UsageError, match=message):
        batch(rows, **arguments)
    assert lilith.gaia.load(out) == before


def test_a_changed_attachment_is_a_changed_question(batch, tmp_path):
    (file := tmp_path / "a.txt").write_text("one")
    batch(questions(1, file_name=file))
    file.write_text("two")
    with pytest.raises(UsageError, match="has changed"):
        batch(questions(1, file_name=file))


def test_options_that_bought_nothing_do_not_bind(batch):
    with pytest.warns(match="stopped"):
        batch(3, Solver(failing("account"), name="misspelt"))
    assert all(column(batch(3), "correct"))


def test_a_corrected_gold_answer_needs_no_new_run(batch):
    batch(questions(1, **{"Final answer": "1"}))
    assert batch(1, model := Solver())[0]["correct"] and not model.asked


def test_the_folder_and_the_questions_can_be_moved(batch, out, tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "my notes.txt").write_text("copper")
    write_questions(data, questions(1, file_name="my notes.txt", task_id="../../Up"))
    batch(data / "questions.jsonl", Solver(note_first(failing("outage"))))
    data, moved = data.rename(tmp_path / "elsewhere"), shutil.move(out, tmp_path / "moved")
    [row] = batch(data / "questions.jsonl", model := Solver(note_first()), out=moved)
    assert row["correct"] and model.asked == [1]
    [workspace] = moved.glob("runs/*/*/workspace")
    assert {file.name for file in workspace.iterdir()} == {"my notes.txt", "note.txt"}
    assert not any(str(tmp_path) in file.read_text() for file in moved.rglob("*.json*"))


def test_the_default_folder_is_stable_and_differs_by_file(batch, tmp_path, monkeypatch):
    for name, asked in (("a", [1]), ("b", [1]), ("a", [])):
        (tmp_path / name).mkdir(exist_ok=True)
        batch(write_questions(tmp_path / name, questions(1)), model := Solver(), out=None)
        assert model.asked == asked
    assert len(list(tmp_path.glob("batches/questions-*/batch.json"))) == 2
    monkeypatch.setenv("LILITH_BATCH_DIR", "chosen")
    batch(1, out=None)
    assert score_batch("chosen").correct == 1


def test_a_bad_key_stops_the_batch_at_once(batch):
    async def script(n, request):
        await asyncio.sleep(0 if n == 1 else 60)
        return ModelError("The key was refused.", "account")

    with pytest.warns(match="key was refused"):
        rows = batch(5, Solver(script), concurrency=2)
    assert column(rows, "status") == ["failed", "interrupted", "pending", "pending", "pending"]


def test_the_cost_cap_stops_between_calls_and_a_higher_one_goes_on(batch, out):
    model = Solver(note_first())
    for _ in range(2):
        with pytest.warns(match="cost cap of"):
            rows = batch(3, model, max_cost=0.025, concurrency=1)
        assert column(rows, "status") == ["answered", "interrupted", "pending"]
        assert model.asked == [1, 1, 2]
    assert all(column(batch(3, model, max_cost=1), "correct")) and len(model.asked) == 6


def test_the_cost_cap_stops_a_vote_without_deciding_it(batch):
    model = Solver(note_first())
    with pytest.warns(match="cost cap of"):
        [row] = batch(1, model, votes=3, max_cost=0.01)
    assert row["status"] == "interrupted" and len(model.asked) <= 3
    assert batch(1, model, votes=3)[0]["correct"]


def test_a_cap_that_cannot_be_enforced_is_said_once(batch):
    with pytest.warns(match="cannot be enforced") as said:
        rows = batch(3, Solver(price=None), max_cost=1)
    assert len(said) == 1 and column(rows, "cost_usd") == [None] * 3


def test_a_question_has_its_own_caps_and_an_answer_at_a_limit_counts(batch, out):
    [row] = batch(1, model := Solver(note_first()), max_task_cost=0.005)
    assert (row["status"], row["correct"]) == ("limit", True)
    assert score_batch(out).options["max_time"] == 1800
    batch(1, model, max_task_cost=0.005)
    assert len(model.asked) == 2


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr(runner, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(runner, "PATIENCE_SECONDS", {"outage": 0.01, "quota": 0.01})


@pytest.mark.parametrize("cause", ["outage", "quota"])
def test_an_outage_is_sat_out(batch, short_waits, cause):
    model = Solver(lambda n, _: ModelError("Down.", cause) if len(model.asked) < 5 else right(n))
    with pytest.warns(match="Down. Waiting") as said:
        rows = batch(6, model, concurrency=1)
    assert all(column(rows, "correct")) and len(said) == 2


def test_the_wait_is_bounded(batch, short_waits):
    with pytest.warns() as said:
        rows = batch(4, Solver(failing("outage")))
    assert "in vain" in str(said[-1].message) and column(rows, "cause") == ["outage"] * 4


@pytest.mark.filterwarnings("error::UserWarning")
def test_there_is_no_wait_for_scattered_failures_or_without_retries(batch, monkeypatch):
    assert sum(column(batch(6, Solver(failing("outage", 1, 3, 5)), concurrency=1), "correct")) == 3
    monkeypatch.setenv("LILITH_MAX_RETRIES", "0")
    batch(6, model := Solver(failing("outage")))
    assert sorted(model.asked) == [1, 3, 5]


def test_auto_plans_for_levels_two_and_three(batch, out):
    batch(3, mode="auto")
    modes = {t.level: read_header(t.journal).options["mode"] for t in score_batch(out).tasks}
    assert modes == {1: "react", 2: "plan", 3: "plan"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"concurrency": 0}, "between 1 and"),
        ({"max_cost": float("nan")}, "more than 0"),
        ({"task_ids": "t9"}, "Unknown task id: t9"),
        ({"memory": "none.sqlite"}, "no memory file"),
        ({"memory": __file__}, "Cannot use the memory"),
        ({"review_plan": True}, "unattended"),
        ({"confirm": ["write_file"]}, "unattended"),
        ({"tools": [lilith.tool(confirm=True)(column)]}, "unattended"),
        ({"agent": lilith.Agent(thread="mine")}, "no thread and no files"),
        ({"docs": ["absent"]}, "absent"),
        ({"scorer": "lenient"}, "no scorer"),
        ({"colour": 1}, "no argument 'colour'"),
    ],
)
def test_wrong_usage_is_refused_before_anything_is_spent_or_written(batch, out, arguments, message):
    with pytest.raises(UsageError, match=message):
        batch(3, model := Solver(), **arguments)
    assert not model.asked and not out.exists()
