import asyncio
import json
import signal
import threading

import pytest

import lilith
from lilith.batches.cluster import Mirror
from lilith.memory.store import Memory
from tests.support.batches import entry, questions, right, write_questions
from tests.support.command import Command, wait_for
from tests.support.provider import KEY, Say, call

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")


def test_a_mirror_sends_only_whole_lines_and_changed_files(tmp_path):
    here, there = tmp_path / "a/journal.jsonl", tmp_path / "b/journal.jsonl"
    (workspace := here.with_name("workspace")).mkdir(parents=True)
    for name in ("kept", "gone"):
        (workspace / name).write_text(name)
    (workspace / "link").symlink_to(__file__)
    sender, receiver = Mirror(here), Mirror(there)
    here.write_text("one\ntw")
    receiver.apply(sender.changes())
    assert there.read_text() == "one\n"
    here.write_text("one\ntwo\n")
    (workspace / "gone").unlink()
    receiver.apply(changes := sender.changes())
    assert changes == {"offset": 4, "lines": b"two\n", "files": {"workspace/gone": None}}
    assert there.read_text() == "one\ntwo\n"
    assert [file.name for file in there.with_name("workspace").iterdir()] == ["kept"]


async def test_a_lost_workers_tasks_go_on_elsewhere(provider, out, tmp_path, monkeypatch):
    released, lesson = threading.Event(), "An entry has its figure in the ledger's last column."
    Memory(tmp_path / "lent.sqlite").add_episode("what an entry has", lesson, "correct")
    (tmp_path / "my ledger.txt").write_text("copper kettle")
    file = write_questions(tmp_path, questions(4, file_name="my ledger.txt"))

    def script(seen):
        if not seen.results:
            return call("write_file", path="note.txt", content="tin pot")
        released.wait(60)
        if len(seen.results) == 1:
            return Say(calls=[("read_file", {"path": p}) for p in ("my ledger.txt", "note.txt")])
        has_read = "copper kettle" in seen.results[1] and "tin pot" in seen.results[2]
        return Say(right(entry(seen.text)) if has_read else "FINAL ANSWER: 0")

    def is_halfway():
        return sum('"kind":"tool"' in j.read_text() for j in out.glob("runs/*/*/*.jsonl")) == 4

    provider.script = script
    for name in provider.environment():  # only the workers have keys
        monkeypatch.delenv(name)
    async with distributed.LocalCluster(
        env=provider.environment(),  # also for the worker that Dask starts in the lost one's place
        n_workers=2,
        threads_per_worker=2,
        dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path / "workers"),
        asynchronous=True,
    ) as cluster:
        address, lent = cluster.scheduler_address, tmp_path / "lent.sqlite"
        run = asyncio.create_task(
            lilith.gaia.run_async(file, out=out, cluster=address, memory=lent)
        )
        await asyncio.to_thread(wait_for, lambda: is_halfway() or run.done())
        busiest = max(cluster.scheduler.workers.values(), key=lambda w: len(w.processing))
        lost = len(busiest.processing)
        psutil.Process(cluster.workers[busiest.name].pid).kill()
        released.set()
        rows = await asyncio.wait_for(run, 90)
        queues = cluster.scheduler.extensions["queues"].queues
        # Only the two that the lost worker had open for each of its tasks may be left.
        await asyncio.to_thread(wait_for, lambda: len(queues) <= 2 * lost)
    assert all(row["correct"] for row in rows)
    assert sum(not seen.results for seen in provider.requests) == 4
    assert all(lesson in seen.text and KEY in str(seen.headers) for seen in provider.requests)
    assert sum('"resume"' in j.read_text() for j in out.glob("runs/*/*/*.jsonl")) == lost > 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_leaves_no_worker_and_no_scratch(gaia, provider, out, tmp_path, stop):
    solve, released = provider.script, threading.Event()
    provider.script = lambda seen: released.wait(60) and solve(seen)
    run = ("run", "--data", "questions.jsonl", "--out", "out", "--concurrency", 1)
    (scratch := tmp_path / "scratch").mkdir()
    with Command(tmp_path).start("gaia", *run, "--cluster", "local", TMPDIR=str(scratch)) as batch:
        wait_for(lambda: provider.requests)
        workers = psutil.Process(batch.pid).children(recursive=True)
        batch.send_signal(stop)
        said = batch.communicate(timeout=60)[1]
    from tests.support.faults import is_alive

    wait_for(lambda: not any(map(is_alive, workers)), seconds=10)
    assert workers and "Traceback" not in said and not list(scratch.iterdir()), said
    if stop == signal.SIGINT:
        [journal] = out.glob("runs/*/*/journal.jsonl")
        ending = json.loads(journal.read_text().splitlines()[-1])["outcome"]
        assert (batch.returncode, ending["status"]) == (130, "interrupted")
        assert not list(out.glob(".*"))
    released.set()
    gaia(*run)
    assert len(list(out.glob("runs/*/*"))) == 4 and not list(out.glob(".*"))


def test_a_local_cluster_keeps_to_the_cost_cap(gaia, provider):
    solve = provider.script
    provider.script = lambda seen: solve(seen) if seen.results else call("read_file", path="a")
    run = ("run", "--data", "questions.jsonl", "--out", "out", "--concurrency", 1)
    assert "cost cap" in gaia(*run, "--cluster", "local", "--max-cost", 1e-6, code=1).stderr
    assert len(provider.requests) == 1
    gaia(*run)
    assert len(provider.requests) == 8


def test_an_address_with_no_scheduler_is_reported(batch):
    with pytest.raises(lilith.UsageError, match="Cannot reach a Dask scheduler"):
        batch(1, cluster="nonsense://127.0.0.1")


async def test_a_workers_missing_key_and_a_tool_that_cannot_travel_are_named(out):
    lock = threading.Lock()

    @lilith.tool
    def is_locked() -> bool:
        """Look at the lock."""
        return lock.locked()

    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "asynchronous": True}
    async with distributed.LocalCluster(
        n_workers=1, dashboard_address="127.0.0.1:0", **options
    ) as cluster:
        arguments = {"out": out, "model": "deepseek", "cluster": cluster.scheduler_address}
        with pytest.raises(lilith.UsageError, match=r"The worker .* DEEPSEEK_API_KEY"):
            await lilith.gaia.run_async(questions(1), **arguments)
        with pytest.raises(lilith.UsageError, match="sent to the workers: cannot pickle"):
            await lilith.gaia.run_async(questions(1), tools=[is_locked], **arguments)
    assert not out.exists()
