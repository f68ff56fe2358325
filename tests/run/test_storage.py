import os
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lilith import UsageError
from lilith.batches.folder import BatchFolder
from lilith.cli import runs
from lilith.core.journal import JournalWriter
from lilith.memory import threads
from lilith.run import storage
from tests.support.scripts import run


def aged(**options):
    result, _ = run(["done"], **options)
    os.utime(result.journal, (0, 0))
    return result


def test_a_run_is_found_by_id_prefix_last_or_path(home):
    first, second = aged(), run(["done"])[0]
    path = Path(first.journal)
    assert {
        storage.find(home, name) for name in (first.run_id, first.run_id[:8], path, path.parent)
    } == {path}
    assert str(storage.find(home, "last")) == second.journal


def test_an_ambiguous_or_unknown_run_is_refused(home):
    for name in ("ab1", "ab2"):
        Path(aged().journal).parent.rename(home / "runs" / name)
    for name, message in {"ab": "Several runs", "c": "no run", "": "no run", "*": "no run"}.items():
        with pytest.raises(UsageError, match=message):
            storage.find(home, name)


def test_pruning_spares_recent_and_running_runs_and_conversations(home):
    old, running, idle = aged(), aged(), [aged(thread="idle"), aged(thread="idle")]
    aged(thread="alive")
    run(["done"], thread="alive")
    assert len(list(storage.prune(home, 30, with_threads=False, dry_run=True))) == 2
    with closing(JournalWriter(Path(running.journal), ())):
        assert list(storage.prune(home, 30, with_threads=False, dry_run=False)) == [old.run_id]
        assert set(storage.prune(home, 30, with_threads=True, dry_run=False)) == {
            r.run_id for r in idle
        }
    assert (len(storage.journals(home)), threads.names(home)) == (3, ["alive"])


def test_pruning_takes_the_journals_of_old_reflections_too(home):
    (home / "reflections").mkdir()
    old, recent = (Path(result.journal).parent for result in (aged(), run(["done"])[0]))
    for folder in (old, recent):
        folder.rename(home / "reflections" / folder.name)
    assert not list(storage.prune(home, 30, with_threads=False, dry_run=True))
    assert len(os.listdir(home / "reflections")) == 2
    list(storage.prune(home, 30, with_threads=False, dry_run=False))
    assert os.listdir(home / "reflections") == [recent.name]


def test_pruning_takes_the_idle_chats_of_visitors(home, monkeypatch):
    monkeypatch.setenv("LILITH_HOME", str(visitor := home / "visitors" / "one"))
    idle = aged(thread="idle")
    aged(thread="alive")
    run(["done"], thread="alive")
    assert list(storage.prune(home, 30, with_threads=False, dry_run=False)) == [idle.run_id]
    assert (len(storage.journals(visitor)), threads.names(visitor)) == (2, ["alive"])


def test_pruning_takes_idle_tables_but_no_recent_or_locked_one(home):
    idle, locked, recent = (home / "tables" / name for name in ("idle", "locked", "recent"))
    for folder in (idle, locked, recent):
        with BatchFolder(folder).locked():
            (folder / "tasks/row.json").write_text("{}")
        for path in (folder, *folder.rglob("*")):
            os.utime(path, (0, 0))
    (recent / "tasks/row.json").touch()
    with BatchFolder(locked).locked():
        assert list(storage.prune_tables(home, 30, dry_run=True)) == [idle]
        assert (idle / "tasks/row.json").exists()
        assert list(storage.prune_tables(home, 30, dry_run=False)) == [idle]
    assert sorted(os.listdir(home / "tables")) == ["locked", "recent"]
    listed = CliRunner().invoke(runs.app, ["prune", "--dry-run"])
    assert listed.stdout == "tables/locked\n" and "1 table(s)" in listed.stderr


def test_a_path_that_starts_like_an_unknown_users_home_is_a_plain_path(home):
    with pytest.raises(UsageError, match="There is no run"):
        storage.find(home, "~runs/journal.jsonl")
