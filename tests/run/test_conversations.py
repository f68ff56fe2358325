"""What a thread keeps: every turn, each run's own files, and nothing of a start that failed."""

import asyncio
import errno
import os
import shutil
from pathlib import Path

import pytest

import lilith
from lilith import LilithError, Model, UsageError
from lilith.core.journal import Journal, JournalWriter
from lilith.result import result_of
from lilith.run import storage
from tests.support.scripts import journal, priced, run, told, use


def write(content, **options):
    script = [use("run_python", code=f"open('table.csv', 'w').write({content!r})"), "Written."]
    return run(script, builtin_tools=["run_python"], thread="t", **options)[0]


def test_each_run_keeps_its_files_as_it_left_them_and_a_content_is_stored_once():
    first, second, third = write("old"), write("new"), write("old")
    assert [result.files[0].read_text() for result in (first, second, third)] == [
        "old",
        "new",
        "old",
    ]
    assert first.files[0].name == "table.csv" and first.files[0].samefile(third.files[0])
    assert journal(first).made.read("table.csv") == b"old"


async def test_two_questions_at_once_are_both_turns_of_the_thread():
    class Slow(Model):
        async def complete(self, request):
            await asyncio.sleep(0.05)
            return priced(f"After {sum(m.role == 'assistant' for m in request.messages)} turns.")

    agent = lilith.Agent(model=Slow(), builtin_tools=[], thread="boats", check_citations=False)
    both = await asyncio.gather(
        agent.run_async("Petrel?", files={"a": "x"}), agent.run_async("Port?")
    )
    assert sorted(result.answer for result in both) == ["After 0 turns.", "After 1 turns."]


def test_a_damaged_journal_is_named_with_a_remedy_that_works():
    path = Path(run(["Noted."], "My boat is the Petrel.", thread="t")[0].journal)
    whole = path.read_text()
    path.write_text(f"{whole}oops\n")
    with pytest.raises(UsageError, match=r"damaged at line.*delete its lines"):
        run(["Yes."], thread="t")
    path.write_text(whole)
    assert "Petrel" in told(run(["Yes."], thread="t")[1].requests[0])


@pytest.mark.parametrize("is_follow_up", [False, True])
def test_a_copy_that_fails_leaves_no_attachment_and_no_folder(monkeypatch, home, is_follow_up):
    def fill_up(source, copy):
        copy.write(data := source.read())
        if data == b"second":
            raise OSError(errno.ENOSPC, "No space left on device")

    if is_follow_up:
        run(["Hello."], thread="t")
    before = set(home.glob("runs/*"))
    with monkeypatch.context() as patch, pytest.raises(LilithError, match="No space left"):
        patch.setattr(shutil, "copyfileobj", fill_up)
        run(["Counted."], thread="t", files={"a.txt": "first", "b.txt": "second"})
    assert set(home.glob("runs/*")) == before and not list(home.rglob("*.txt"))


def test_prune_frees_a_folder_whose_start_was_killed_but_not_one_that_is_starting(home):
    for name in ("killed", "starting"):
        (home / "runs" / name).mkdir(parents=True)
    os.utime(home / "runs/killed", (0, 0))
    assert list(storage.prune(home, 0, with_threads=False, dry_run=False)) == ["killed"]


def test_a_reply_that_cannot_be_stored_is_in_the_bill(monkeypatch):
    write = JournalWriter._write

    def fill_up(self, data):
        if b"turn.1" in data:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(self, data)

    monkeypatch.setattr(JournalWriter, "_write", fill_up)
    result, _ = run([priced("Eleven.")])
    assert (result.status, result.cost_usd, result.usage.input_tokens) == ("failed", 0.01, 100)


def test_a_run_is_running_while_it_goes(home):
    def status() -> str:
        return result_of(Journal.read(storage.find(home, "last"))).status

    _, model = run([use("status"), "Done."], tools=[status])
    assert "running" in model.requests[1].messages[-1].results[0].text
