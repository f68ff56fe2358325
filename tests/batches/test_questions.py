import json
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lilith.batches.questions import Task, folder_name, select
from lilith.core.errors import UsageError
from tests.batches.loading import load_tasks

TASKS = [Task("a", "?", 1), Task("b", "?", 2), Task("c", "?", 2)]


def attach(folder, name):
    folder.mkdir(exist_ok=True)
    (folder / "q.jsonl").write_text(json.dumps({"question": "?", "file_name": name}))
    return load_tasks(folder / "q.jsonl")[0].attachments[0]


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({}, "abc"),
        ({"limit": -1}, "abc"),
        ({"level": 2, "limit": 1}, "b"),
        ({"level": "2"}, "bc"),
        ({"task_ids": ["c", "a", "a"]}, "ac"),
    ],
)
def test_a_selection_keeps_the_files_order(options, ids):
    assert [task.task_id for task in select(TASKS, **options)] == list(ids)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task_ids": ["a", "z"]}, "Unknown task id: z"),
        ({"level": 3}, "empty.*levels: 1, 2"),
        ({"level": 1, "task_ids": ["b"]}, "empty"),
        ({"limit": 0}, "empty"),
        ({"limit": -2}, "-1 for all"),
    ],
)
def test_a_bad_selection_is_reported(options, message):
    with pytest.raises(UsageError, match=message):
        select(TASKS, **options)


def test_only_a_selected_tasks_attachment_must_exist(tmp_path):
    tasks = [*TASKS, Task("d", "?", 3, attachments=(tmp_path / "absent.txt",))]
    assert len(select(tasks, level=2)) == 2
    with pytest.raises(UsageError, match=r"absent\.txt \(task d\)"):
        select(tasks)


def test_an_id_comes_from_the_content_and_not_from_the_place_or_answer():
    first = load_tasks([{"question": "Who?"}, {"question": "Why?"}])
    second = load_tasks([{"question": "Why?", "answer": "x"}, {"question": " Who? "}])
    assert [task.task_id for task in first] == [task.task_id for task in second[::-1]]


def test_an_attachment_lies_beside_its_file(tmp_path):
    assert attach(tmp_path, "docs\\a.txt") == tmp_path / "docs/a.txt"


@pytest.mark.parametrize("name", ["../secret", "docs/../../secret", "link", "q.jsonl", "a\0"])
def test_an_attachment_cannot_leave_the_folder_or_expose_the_answers(tmp_path, name):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/link").symlink_to(tmp_path / "secret")
    with pytest.raises(UsageError, match="attach"):
        attach(tmp_path / "set", name)


def test_the_links_of_the_hubs_cache_are_followed(tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    (tmp_path / "snapshot/q.jsonl").symlink_to(tmp_path / "blobs/1")
    (tmp_path / "snapshot/a.txt").symlink_to(tmp_path / "blobs/2")
    assert attach(tmp_path / "snapshot", "a.txt") == tmp_path / "snapshot/a.txt"


@pytest.mark.parametrize("in_xet", [{"q.jsonl"}, {"a.txt"}, {"q.jsonl", "a.txt"}])
def test_so_are_those_into_the_store_that_the_cache_shares(tmp_path, in_xet):
    repository = tmp_path / "hub/datasets--a--b"
    split = repository / "snapshots/c0ffee/2023/test"
    for folder in (split, repository / "blobs"):
        folder.mkdir(parents=True)
    for number, name in enumerate(["q.jsonl", "a.txt"]):
        (split / name).symlink_to(blob := repository / f"blobs/{number}")
        if name in in_xet:
            (shard := tmp_path / f"hub/blobs/0{number}").mkdir(parents=True)
            blob.symlink_to(shard / "hash")
    assert attach(split, "a.txt") == split / "a.txt"
    (split / "link").symlink_to(tmp_path / "hub/token")
    with pytest.raises(UsageError, match="is outside"):
        attach(split, "link")


@given(st.sets(st.text()))
@example({"a", "A", "a ", "a\n", "../a", ".", "", "nul", "x" * 300, "x" * 301, "\ud800"})
def test_folder_names_are_safe_and_distinct(ids):
    names = {folder_name(task_id) for task_id in ids}
    assert len(names) == len(ids) and "nul" not in names
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9_+-]{0,63}", name) for name in names)


def test_a_plain_id_is_its_own_folder_name():
    assert folder_name("6513270e-269e-4d37") == "6513270e-269e-4d37"
