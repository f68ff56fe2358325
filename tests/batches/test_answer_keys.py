"""A batch's gold answers never come through a lent folder."""

import json
import shutil

import pytest

import lilith
from lilith.core.errors import ToolError
from lilith.core.journal import Journal
from lilith.gaia import load_questions
from tests.support.batches import questions, write_questions
from tests.support.provider import Say
from tests.support.sandbox import needs_landlock

GOLD = "Ottoline"
ROWS = [row | {"Final answer": GOLD} for row in questions(1)]
READ_ALL = """
import pathlib
for path in pathlib.Path("papers").resolve().rglob("*"):
    try:
        print(path.read_text())
    except (OSError, ValueError):
        pass"""


@pytest.fixture
def papers(out):
    (folder := out.parent / "papers").mkdir()
    (folder / "kilns.txt").write_text("The entry says: rebuilt in spring.")
    return folder


def journals(out):
    return [Journal.read(path) for path in out.glob("runs/*/*/journal.jsonl")]


@needs_landlock
@pytest.mark.parametrize("where", [(), ("--cluster", "local")], ids=["here", "cluster"])
def test_no_tool_reaches_the_gold_answers(gaia, provider, papers, where):
    if where:
        pytest.importorskip("distributed")
    file = write_questions(papers, ROWS)
    shutil.copy(file, papers / "copy.txt")
    (papers / "hard").hardlink_to(file)
    (papers / "soft").symlink_to(file)
    (papers / "export.csv").write_text(f"question,gold\n{ROWS[0]['Question']},{GOLD}\n")
    gaia("run", "--data", file, "--out", papers / "earlier")
    names = ("questions.jsonl", "copy.txt", "hard", "soft", "now/tasks/t1.json")
    calls = [
        *(("read_file", {"path": f"papers/{name}"}) for name in names),
        ("search_files", {"query": "entry"}),
        ("grep", {"pattern": "(?i)entry|gold"}),
        ("run_python", {"code": READ_ALL}),
    ]
    results = []

    def script(seen):
        results.extend(seen.results)
        return Say("FINAL ANSWER: 0") if seen.results else Say(calls=calls)

    provider.script = script
    shown = gaia("run", "--data", file, "--docs", papers, "--out", papers / "now", *where)
    assert sum("rebuilt in spring" in result for result in results) == 3
    assert not [result for result in results if GOLD in result]
    assert "papers/questions.jsonl" in shown.output


def test_rows_withhold_the_table_that_they_came_from_also_after_lending_again(batch, out, papers):
    write_questions(papers, ROWS)
    (papers / "faq.csv").write_text("question,answer\nWho fires the kiln?,The potter\n")
    with pytest.warns(UserWarning, match=r"there: papers/questions.jsonl\.$"):
        batch(ROWS, docs=[papers])
    workspace = journals(out)[0].workspace
    workspace.lend([papers])  # as a resume does
    assert list(workspace.readable()) == ["papers/faq.csv", "papers/kilns.txt"]
    with pytest.raises(ToolError, match="not lent"):
        workspace.read("papers/questions.jsonl")


def test_the_records_of_a_batch_cannot_be_lent_to_one(batch, out):
    batch(1)
    with pytest.raises(lilith.UsageError, match="gold answers"):
        batch(1, docs=[out / "tasks"], out=out.with_name("other"))


def test_only_a_split_of_gaia_is_public(tmp_path, monkeypatch):
    public = ("gaia", "gaia/2023", "gaia/2023/validation", "gaia/2023/validation/metadata.jsonl")
    own = ("own", "own/validation/metadata.jsonl", "gaia/2023/validation/mine.jsonl")
    for name in (public[-1], *own[1:]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(ROWS[0]))
    monkeypatch.setattr("lilith.gaia._download", lambda split, token: str(tmp_path / "own"))
    assert load_questions().is_public
    assert all(load_questions(tmp_path / name).is_public for name in public)
    assert not load_questions(ROWS).is_public
    assert not any(load_questions(tmp_path / name).is_public for name in own)


@pytest.mark.parametrize("where", [(), ("--cluster", "local")], ids=["here", "cluster"])
def test_a_run_knows_whether_its_files_are_public(gaia, provider, out, where):
    if where:
        pytest.importorskip("distributed")
    (split := out.parent / "gaia/2023/validation").mkdir(parents=True)
    (split / "metadata.jsonl").write_text(json.dumps(ROWS[0]))
    gaia("run", "--data", "gaia", "--out", out, *where)
    gaia("run", "--data", "questions.jsonl", "--limit", 1, "--out", "own")
    assert journals(out)[0].header.public_files
    assert not journals(out.with_name("own"))[0].header.public_files
