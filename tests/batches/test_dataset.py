import json
from types import SimpleNamespace

import httpx
import huggingface_hub
import pandas
import pytest
from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError

from lilith.batches import questions
from lilith.batches.questions import Task
from lilith.core.errors import UsageError
from tests.batches.loading import load_tasks

ROW = {"task_id": "a", "Question": "Who, in Zürich?", "Level": "2", "Final answer": "007"}
TASK = Task("a", "Who, in Zürich?", 2, "007")


def load(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_tasks(tmp_path / name)


@pytest.fixture
def gaia(tmp_path):
    for split, gold in (("validation", "007"), ("test", "?")):
        folder = tmp_path / "2023" / split
        folder.mkdir(parents=True)
        row = ROW | {"Final answer": gold, "file_name": "a.txt", "file_path": f"2023/{split}/a.txt"}
        row["Annotator Metadata"] = {"Steps": "private"}
        pandas.DataFrame([row]).to_parquet(folder / "metadata.parquet")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.jsonl", f"\ufeff{json.dumps(ROW)}\r\n\r\n"),
        ("q.json", json.dumps([ROW], indent=2)),
        ("q.json", json.dumps({"version": 1, "questions": [ROW]})),
        ("q.txt", json.dumps({"ID": "a", "prompt": TASK.question, "level": 2.0, "answer": "007"})),
        ("q.csv", 'task_id,Question,Level,Final answer\na,"Who, in Zürich?",2,007\n'),
        ("q.csv", 'id, question, level, answer\ra, "Who, in Zürich?", Level 2, 007\r'),
        (
            "q.CSV",
            "sep=;\nQuestions;\n\n Task ID;QUESTION;level;Answer;\n;;\na;Who, in Zürich?;2,0;007;",
        ),
        ("q.tsv", "id\tquestion\tlevel\tgold\r\na\tWho, in Zürich?\t2\t007\r\n".encode("utf-16")),
    ],
)
def test_a_file_is_read_as_people_save_it(tmp_path, name, content):
    assert load(tmp_path, name, content) == [TASK]


def test_answers_stay_text(tmp_path):
    assert load(tmp_path, "q.jsonl", '{"question": "?", "answer": 1.50}')[0].gold == "1.50"
    tasks = load(tmp_path, "q.csv", "question,answer\na,NA\nb,nan\nc,0\nd,1.0\ne,")
    assert [task.gold for task in tasks] == ["NA", "nan", "0", "1.0", None]


def test_a_file_of_questions_alone_keeps_their_commas(tmp_path):
    tasks = load(tmp_path, "q.csv", 'Question\nWho, and why?\n"Two\nlines, quoted"\n')
    assert [task.question for task in tasks] == ["Who, and why?", "Two\nlines, quoted"]


@pytest.mark.parametrize("cell", ['"Seven" is by whom?', '"""Seven"" is by whom?"'])
def test_tabs_are_read_with_or_without_quoting(tmp_path, cell):
    assert load(tmp_path, "q.tsv", f"id\tquestion\na\t{cell}")[0].question == '"Seven" is by whom?'


def test_rows_and_data_frames():
    assert load_tasks([ROW]) == load_tasks(pandas.DataFrame([ROW])) == [TASK]
    frame = pandas.DataFrame(
        {"id": [1, 2], "question": "?", "level": [1, None], "answer": [0, None]}
    )
    assert load_tasks(frame) == [Task("1", "?", 1, "0"), Task("2", "?")]
    assert load_tasks(frame.convert_dtypes()) == load_tasks(frame)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.jsonl", "", "no questions"),
        ("q.jsonl", '{"question": "a"}\n{"question": ', "line 2 is not valid JSON"),
        (
            "q.jsonl",
            '{"question": "a"}\n\n{"text": "b"}',
            r"line 3 has no question \(columns: text",
        ),
        ("q.json", '["Who?"]', "entry 1 is not a row"),
        ("q.json", "[" * 100_000, "nested too deeply"),
        ("q.csv", "a,b\n1,2", "no header with a Question column"),
        ("q.csv", "id,question\n1,Who, and why?", "line 2 has more cells"),
        ("q.csv", 'id,question\n1,"Who?\n2,Why?', "line 2 is not valid CSV"),
        ("q.csv", "question,Question\na,b", "mean the same"),
        ("q.csv", "question,level\na,hard", "level 'hard'"),
        ("q.csv", "id,question\n1,a\n1,b", "Duplicate task id '1'.*line 2.*line 3"),
        ("q.parquet", "PAR1 cut off", "not readable Parquet"),
        ("q.parquet", "version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("q.xlsx", "PK\x03\x04", "Save it as CSV"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, name, content)


def test_a_missing_or_oversized_file_is_refused(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="Cannot read"):
        load_tasks(tmp_path / "absent.csv")
    monkeypatch.setattr(questions, "MAX_FILE_BYTES", 5)
    with pytest.raises(UsageError, match="larger than"):
        load(tmp_path, "q.csv", "question\nWho?")


@pytest.mark.parametrize("below", ["", "2023", "2023/validation"])
def test_a_local_copy_of_gaia(gaia, below):
    attachment = gaia / "2023/validation/a.txt"
    others = {"file_path": "2023/validation/a.txt", "Annotator Metadata": {"Steps": "private"}}
    assert load_tasks(gaia / below) == [Task("a", TASK.question, 2, "007", (attachment,), others)]


def test_splits_are_never_mixed_up(gaia):
    assert load_tasks(gaia, "test")[0].gold is None
    with pytest.raises(UsageError, match="does not hold GAIA's validation split"):
        load_tasks(gaia / "2023/test", "validation")
    with pytest.raises(UsageError, match="Unknown split"):
        load_tasks(gaia, "../test")


def test_the_older_layout(tmp_path):
    (tmp_path / "2023/test").mkdir(parents=True)
    (tmp_path / "2023/test/metadata.jsonl").write_text(json.dumps(ROW))
    assert load_tasks(tmp_path, "test") == [TASK]


def test_the_test_splits_placeholder_row_is_kept_even_without_a_question():
    assert load_tasks([{"task_id": "0-0-0-0-0", "Question": ""}])[0].task_id == "0-0-0-0-0"


def test_accents_are_composed():
    task = load_tasks([{"question": "Zu\u0308rich?", "answer": "Zu\u0308rich"}])[0]
    assert (task.question, task.gold) == ("Z\xfcrich?", "Z\xfcrich")


def test_typography_is_plain_in_gold_answers_except_gaias_own(tmp_path):
    row = json.dumps({"question": "Who?", "answer": "O’Neill"})
    assert load(tmp_path, "q.jsonl", row)[0].gold == "O'Neill"
    assert load(tmp_path, "metadata.jsonl", row)[0].gold == "O’Neill"


@pytest.mark.parametrize(("cell", "level"), [("L3", 3), ("1E+00", 1), ("n/a", None), ("", None)])
def test_levels(cell, level):
    assert load_tasks([{"question": "?", "level": cell}])[0].level == level


def test_only_the_split_is_downloaded(gaia, monkeypatch):
    calls = []

    def download(repository, **options):
        calls.append((repository, options["allow_patterns"], options["token"]))
        return str(gaia)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert len(load_tasks(None, "test", "secret")) == 1
    assert calls == [("gaia-benchmark/GAIA", "2023/test/*", "secret")]


def test_without_a_token_the_remedy_is_exact(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "get_token", lambda: None)
    with pytest.raises(UsageError, match=r"accept the terms at https.*tokens and set HF_TOKEN"):
        load_tasks(None)


def refusal(status):
    response = SimpleNamespace(status_code=status, headers={}, request=None)
    return GatedRepoError("gated", response=response)


@pytest.mark.parametrize(
    ("error", "cause", "remedy"),
    [
        (refusal(401), None, "refused the token"),
        (refusal(403), None, "accept the terms"),
        (LocalEntryNotFoundError("not cached"), refusal(403), "fine-grained token"),
        (httpx.ConnectError("no route"), None, "Check the connection"),
    ],
)
def test_a_failed_download_names_its_remedy(monkeypatch, error, cause, remedy):
    def download(*_, **__):
        raise error from cause

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    with pytest.raises(UsageError, match=remedy):
        load_tasks(None, "validation", "secret")
