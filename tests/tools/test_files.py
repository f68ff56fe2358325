"""The file tools, and the workspace's rules as they apply them."""

import codecs
import os

import pytest

from lilith.tools.file_search import grep
from lilith.tools.files import glob_files, ls, str_replace_editor, write_file
from tests.support.tools import Bench

EDITOR = "str_replace_editor"


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path, ls, grep, glob_files, write_file, str_replace_editor) as bench:
        yield bench


async def test_listing(bench):
    assert await bench.text("ls") == "There are no files."
    for path in ("A.CSV", "data/b.csv", "data/old/c [1].txt", ".lilith/t.csv"):
        await bench.text("write_file", path=path, content="é")
    assert await bench.text("ls") == "data/ (2 files)\nA.CSV (2 bytes)"
    assert await bench.text("ls", path="./data/") == "data/old/ (1 file)\ndata/b.csv (2 bytes)"
    assert await bench.text("ls", path="data/b.csv") == "data/b.csv (2 bytes)"
    assert "There is no file" in await bench.error("ls", path="nowhere")
    for pattern, found in {
        "*.csv": "A.CSV\ndata/b.csv",
        "./*.csv": "A.CSV",
        "data/*": "data/b.csv",
        "**/old/**/*.txt": "data/old/c [1].txt",
        "c [1].txt": "data/old/c [1].txt",
        "**/" * 200 + "x": "No file matches.",
    }.items():
        assert await bench.text("glob_files", pattern=pattern) == found


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
async def test_a_file_is_searched_and_edited_as_it_was_saved(bench, encoding, end):
    def saved(*lines):
        return "".join(line + end for line in lines).encode(encoding)

    bench.attach("a.txt", saved("Le café est très apprécié", "thé", "à côté"))
    os.chmod(bench.workspace.root / "a.txt", 0o750)
    assert await bench.text("grep", pattern="^THÉ$", ignore_case=True) == "a.txt:2: thé"
    await bench.text(EDITOR, command="str_replace", path="a.txt", old_str="thé\nà", new_str="x\nè")
    await bench.text(EDITOR, command="insert_at_line", path="a.txt", line=0, new_str="top")
    assert bench.workspace.read("a.txt") == saved("top", "Le café est très apprécié", "x", "è côté")
    assert (bench.workspace.root / "a.txt").stat().st_mode & 0o777 == 0o750


async def test_grep_cites_only_received_files_and_names_what_it_skips(bench):
    bench.attach("given.txt", "x" * 999 + "needle" + "y" * 999)
    bench.attach("scan.pdf", "%PDF-1.7 needle")
    bench.workspace.write("own.txt", b"needle\n" * 300)
    step = await bench.step("grep", pattern="needle")
    assert step.sources == ("given.txt",)
    for words in (
        "given.txt:1: …x",
        "xneedley",
        "first 200 of 301",
        "scan.pdf: it is not",
    ):
        assert words in step.result.text


async def test_grep_refuses_a_bad_or_endless_pattern(bench, monkeypatch):
    monkeypatch.setattr("lilith.tools.file_search.SEARCH_SECONDS", 0.5)
    bench.attach("a.txt", "a" * 60 + "!")
    assert "no regular expression" in await bench.error("grep", pattern="(")
    assert "simpler pattern" in await bench.error("grep", pattern="(a+)+$")


@pytest.mark.parametrize(
    ("before", "line", "after"),
    [
        (b"", 5, b"new\n"),
        (b"a\nb\n", 1, b"a\nnew\nb\n"),
        (b"a\nb\n", 10**30, b"a\nb\nnew\n"),
        (b"a\r\nb", 2, b"a\r\nb\r\nnew"),
        (b"a\r\nb\fc\nd\r\n", 2, b"a\r\nb\fc\nnew\r\nd\r\n"),
        (codecs.BOM_UTF16_BE + b"\0a", 0, "\ufeffnew\na".encode("utf-16-be")),
    ],
)
async def test_inserting(bench, before, line, after):
    bench.attach("a", before)
    await bench.text(EDITOR, command="insert_at_line", path="a", line=line, new_str="new")
    assert bench.workspace.read("a") == after


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"command": "create", "new_str": "x"}, "exists already"),
        ({"command": "str_replace", "old_str": "zz", "new_str": ""}, "is not in"),
        ({"command": "str_replace", "old_str": "aa", "new_str": ""}, "more than once"),
        ({"command": "str_replace", "old_str": "aaa"}, "needs new_str"),
        ({"command": "str_replace", "new_str": "x"}, "needs old_str"),
        ({"command": "str_replace", "old_str": "aaa", "new_str": "猫"}, "encoding"),
        ({"command": "insert_at_line", "new_str": "x"}, "needs line"),
        ({"command": "view", "view_range": [3, 4]}, "from 1 to 2"),
    ],
)
async def test_a_refused_edit_changes_nothing(bench, arguments, told):
    data = "aaa\nLe café est très apprécié\n".encode("cp1252")
    bench.attach("a", data)
    assert told in await bench.error(EDITOR, path="a", **arguments)
    assert bench.workspace.read("a") == data and os.listdir(bench.workspace.root) == ["a"]


async def test_creating_and_viewing(bench):
    await bench.text(EDITOR, command="create", path="d/a", new_str="a\nb\nc\n")
    await bench.text(EDITOR, command="str_replace", path="d/a", old_str="c", new_str="猫")
    assert await bench.text(EDITOR, command="view", path="d/a", view_range=[2, -1]) == "2\tb\n3\t猫"
    assert (await bench.step(EDITOR, command="view", path="d/a")).sources == ()


@pytest.mark.parametrize(
    "path",
    ["{}/secret", "../../outside/secret", "out/secret", "link", "pipe", "loop", "\0", "x" * 999],
)
async def test_no_path_leads_out(bench, tmp_path, path):
    outside, root = tmp_path / "outside", bench.workspace.root
    outside.mkdir()
    (outside / "secret").write_text("canary")
    for name, target in {"out": outside, "link": outside / "secret", "loop": "loop"}.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    path = path.format(outside)
    steps = [
        await bench.step("ls", path=path),
        await bench.step("grep", pattern=".", path=path),
        await bench.step(EDITOR, command="view", path=path),
        await bench.step(EDITOR, command="insert_at_line", path=path, line=0, new_str="x"),
    ]
    assert [step.fate for step in steps] == ["error"] * 4
    assert await bench.text("grep", pattern=".") == "No line matches."
    assert (await bench.step("write_file", path=path, content="")).fate != "failure"
    assert (outside / "secret").read_text() == "canary"
