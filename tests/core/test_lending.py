"""Lent folders, and the files that clones of a workspace share."""

import os
import unicodedata

import pytest

from lilith.core import lending
from lilith.core.copying import clone_workspace, copy_files, shrink_clone
from lilith.core.errors import ToolError, UsageError
from lilith.core.workspace import Workspace
from lilith.sandbox import backends
from lilith.tools.python import run_python
from tests.support.sandbox import needs_landlock
from tests.support.tools import Bench

UNLENT = ("archive/.env", "archive/in/.git/config", "archive/out.txt", "archive/home/run")


@pytest.fixture
def archive(tmp_path):
    for name in ("a.txt", "in/b.txt", ".env", "in/.git/config", "home/run", "../private.txt"):
        path = tmp_path / "archive" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"text of {path.name}")
    (tmp_path / "archive/out.txt").symlink_to(tmp_path / "private.txt")
    (tmp_path / "archive/near.txt").symlink_to("in/b.txt")
    return tmp_path / "archive"


@pytest.fixture
def workspace(tmp_path, archive):
    (tmp_path / "workspace").mkdir()
    Workspace(tmp_path / "workspace").lend([archive], private=[archive / "home"])
    return Workspace(tmp_path / "workspace")


def test_lent_files_are_read_in_place_and_are_not_the_runs_own(workspace):
    assert workspace.read("./archive/near.txt") == b"text of b.txt"
    assert workspace.origin("archive/a.txt") == "lent" and workspace.files() == []
    assert sorted(workspace.lent["archive"].survey().files) == ["a.txt", "in/b.txt"]


@pytest.mark.parametrize("path", UNLENT)
def test_hidden_files_and_links_that_lead_out_are_refused(workspace, path):
    with pytest.raises(ToolError, match=r"not lent|leads out"):
        workspace.read(path)


def test_nothing_is_written_to_a_lent_folder(workspace):
    for path in ("archive/a.txt", "archive/new/c.txt", "archive"):
        with pytest.raises(ToolError, match="read-only"):
            workspace.write(path, b"")
    assert workspace.free_name("archive/new.txt") == "archive-2/new.txt"


def test_a_name_is_found_however_its_accents_are_stored(workspace, archive):
    (archive / unicodedata.normalize("NFD", "Mâcon.txt")).write_text("kilns")
    assert workspace.read("archive/Mâcon.txt") == b"kilns"


def test_lending_again_replaces_the_folders(workspace, archive):
    workspace.prepare_for_code()
    workspace.lend([archive / "in"])
    assert list(workspace.lent) == ["in"] and not os.path.lexists(workspace.root / "archive")
    workspace.write("archive", b"")
    with pytest.raises(UsageError, match="of that name"):
        workspace.lend([archive])


def test_folders_are_checked_before_a_run(archive, monkeypatch):
    monkeypatch.chdir(archive)
    assert lending.checked([".", "../archive/"]) == (archive,)
    (archive / "in/archive").mkdir()
    causes = {"": "empty", "gone": "no such", "a.txt": "-f", "/": "whole", "in/archive": "both"}
    for path, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            lending.checked([".", path])


@needs_landlock
async def test_code_reads_what_is_lent_and_no_more(tmp_path, archive):
    with Bench(tmp_path, run_python) as bench:
        await bench.text("run_python", code="import os")
        bench.workspace.lend([archive], private=[archive / "home"])
        step = await bench.step("run_python", code="open('archive/in/b.txt').read()")
        assert "text of b.txt" in step.result.text and step.sources == ("archive/in/b.txt",)
        code = "import os; 'a.txt' in os.listdir('archive'), os.path.realpath('archive/a.txt')"
        assert await bench.text("run_python", code=code) == "(True, 'archive/a.txt')"
        changes = ("open('archive/a.txt', 'w')", "os.chmod('archive/a.txt', 0)")
        for code in (*(f"open({path!r})" for path in UNLENT), *changes):
            assert "PermissionError" in await bench.error("run_python", code=code)


def test_a_container_gets_the_folder_read_only_with_its_hidden_entries_covered(
    workspace, archive, monkeypatch
):
    monkeypatch.setattr(backends, "_engine", lambda image: "docker")
    setup = backends.Confinement(workspace.root, "image", lent=list(workspace.lent.values()))
    command = backends.docker(setup.surveyed()).command
    assert f'--mount=type=bind,"source={archive}","target={archive}",readonly' in command
    for hidden in (".env", "in/.git", "home"):
        assert any(part.endswith(f'"target={archive / hidden}",readonly') for part in command)


def test_clones_share_a_file_until_one_changes_it(tmp_path, workspace):
    for name in ("kept", "edited", "replaced"):
        workspace.write(name, name.encode())
    one, two = Workspace(tmp_path / "one"), Workspace(tmp_path / "two")
    clone_workspace(workspace, one)
    clone_workspace(workspace, two)
    assert (one.root / "kept").samefile(two.root / "kept") and one.read("archive/a.txt")
    one.write("replaced", b"new")
    one.prepare_for_code()
    (one.root / "edited").write_text("new")
    shrink_clone(workspace, one)
    assert (one.root / "kept").samefile(two.root / "kept")
    for name in ("edited", "replaced"):
        assert two.read(name) == workspace.read(name) == name.encode()
        assert (one.root / name).stat().st_mode & 0o200
    copy_files(one, workspace)
    assert workspace.read("edited") == b"new" and one.files() == workspace.files()
