import asyncio
import json
import os
import resource
import signal
import threading

import pytest

import lilith
from lilith import ModelError, Text, ToolCall, UsageError
from lilith.batches.score import score_batch
from lilith.core import loop
from lilith.core.budget import Budget
from tests.support.batches import Solver, note_first
from tests.support.command import Command, wait_for

RUN = ("run", "--data", "questions.jsonl", "--out", "out")


def test_a_batch_that_is_killed_among_faults_loses_and_leaves_nothing(tmp_path, monkeypatch):
    pytest.importorskip("psutil")
    from tests.support.faults import Trial

    monkeypatch.setenv("LILITH_MAX_RETRIES", "12")  # a busy machine adds stalls of its own
    figures = Trial(tmp_path, questions=12, seed=1, stall_seconds=1).run(kills=2)
    assert figures.is_clean, figures
    assert figures.kills == 2 and figures.resumed and figures.faults


def test_a_second_process_is_turned_away_and_ctrl_c_can_be_resumed(gaia, provider, out):
    solve, released = provider.script, threading.Event()
    provider.script = lambda seen: released.wait(60) and solve(seen)
    with Command(out.parent).start("gaia", *RUN) as first:
        wait_for(lambda: len(provider.requests) == 4)
        assert "Another process" in gaia(*RUN, code=2).stderr
        assert "not finished" in gaia("score", "out").stderr
        first.send_signal(signal.SIGINT)
        assert "goes on where it was" in first.communicate(timeout=30)[1]
    assert first.returncode == 130
    released.set()
    gaia(*RUN)
    assert len(list(out.glob("runs/*/*"))) == 4


def test_a_full_disk_stops_the_batch_and_loses_nothing(batch, out):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(n, request):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
        return "FINAL ANSWER: 1"

    batch(3, limit=1)
    with pytest.warns(match="Cannot write .* Free some space"):
        try:
            batch(3, Solver(note_first(fill_disk)), concurrency=1)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list(out.rglob("*.part"))
    rows = batch(3, model := Solver(note_first()), concurrency=1)
    assert all(row["correct"] for row in rows) and model.asked == [2, 3, 3]


def test_a_folder_that_cannot_be_written_is_reported_before_any_call(gaia, provider, out):
    out.write_text("a file is in the way")
    assert "Cannot write" in gaia(*RUN, code=1).stderr and not provider.requests


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_a_read_only_batch_can_be_scored_but_not_run(gaia, provider, out):
    gaia(*RUN, "--limit", 1)
    (out / "tasks").chmod(0o500)
    assert "Cannot write" in gaia(*RUN, code=1).stderr and len(provider.requests) == 1
    assert score_batch(out).correct == 1


def test_a_newer_format_is_left_alone(batch, out):
    batch(1)
    (out / "batch.json").write_text(newer := json.dumps({"format": 3}))
    for action in (lambda: batch(1, force=True), lambda: lilith.gaia.load(out)):
        with pytest.raises(UsageError, match="Upgrade Lilith"):
            action()
    assert (out / "batch.json").read_text() == newer


def test_a_damaged_manifest_can_be_deleted_with_no_loss(batch, out):
    batch(3)
    (out / "batch.json").write_text("{")
    with pytest.raises(UsageError, match="Delete it"):
        batch(3)
    (out / "batch.json").unlink()
    batch(3, model := Solver(), limit=1)
    assert score_batch(out).correct == 3 and not model.asked


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(file.read_bytes()[:100]),
        lambda file: file.write_bytes(b"\xff\x00" * 9),
        lambda file: file.write_text("[]"),
        lambda file: file.write_text(file.with_name("t1.json").read_text()),
        lambda file: file.write_text(file.read_text().replace('"run_id": "', '"run_id": "../')),
        lambda file: file.unlink(),
    ],
)
def test_a_damaged_record_counts_as_wrong_and_is_mended_from_its_journal(batch, out, damage):
    batch(2)
    damage(out / "tasks/t2.json")
    score = score_batch(out)
    assert (score.total, score.correct, score.tasks[1].status) == (2, 1, "damaged")
    assert "t2.json" in score.warnings[0]
    with pytest.warns(match="damaged or missing|made again"):
        batch(2, model := Solver())
    assert score_batch(out).correct == 2 and not model.asked


def test_a_damaged_journal_is_kept_and_its_task_starts_anew(batch, out):
    batch(1, Solver(note_first(lambda n, _: ModelError("Down.", "outage"))))
    [journal] = out.glob("runs/t1/*/journal.jsonl")
    journal.write_text(damaged := journal.read_text().replace("\n", "\n{oops\n", 1))
    with pytest.warns(match="damaged at line 2"):
        [row] = batch(1)
    assert row["correct"] and row["cost_usd"] == 0.02 and journal.read_text() == damaged


def test_a_newer_journal_is_not_paid_for_again(batch, out):
    batch(1, Solver(note_first(lambda n, _: ModelError("Down.", "outage"))))
    [journal] = out.glob("runs/t1/*/journal.jsonl")
    journal.write_text((older := journal.read_text()).replace('"format":', '"format":9', 1))
    with pytest.raises(UsageError, match="Upgrade Lilith"):
        batch(1)
    journal.write_text(older)
    assert batch(1, model := Solver(note_first()))[0]["correct"] and model.asked == [1]


@pytest.mark.parametrize("cause", ["outage", None])
def test_words_from_before_a_silent_last_call_are_no_answer(batch, monkeypatch, cause):
    async def script(n, request):
        if request.may_call:
            patch.setattr(Budget, "seconds_left", lambda *_: 0)
            return (Text("Reading the ledger"), ToolCall("read_file", {"path": "a"}))
        if cause:
            request.on_retry(ModelError("Busy.", cause), 60)
        return await asyncio.sleep(60)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "LAST_CALL_SECONDS", 0.1)
        [row] = batch(1, Solver(script))
    assert (row["status"], row["cause"], row["answer"]) == ("failed", cause, "")
    assert "did not reply in time" in row["error"]
    assert batch(1)[0]["correct"]


def test_what_a_kill_left_half_written_is_cleared(batch, out, tmp_path):
    (file := tmp_path / "a.txt").write_text("copper")
    rows = [{"task_id": "t1", "Question": "What has #1#?", "file_name": file}]
    batch(rows, Solver(lambda n, _: ModelError("Down.", "outage")))
    [journal] = out.glob("runs/t1/*/journal.jsonl")
    journal.write_text("")
    (out / "tasks/.t1.json.1.1.part").write_text("{")
    assert batch(rows)[0]["answer"] == "7919"
    assert [path.name for path in out.glob("runs/t1/*/workspace/*")] == ["a.txt"]
    assert not list(out.rglob("*.part"))
