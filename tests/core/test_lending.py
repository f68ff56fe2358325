"""Lent folders, and the files that clones of a workspace share."""

import os
import stat
import unicodedata
from types import SimpleNamespace

import pytest

import lilith
from lilith.core import lending
from lilith.core.errors import ToolError, UsageError
from lilith.core.workspace import Workspace, clone_workspace, copy_files, shrink_clone
from lilith.sandbox import backends
from lilith.tools.file_search import grep, search_files
from lilith.tools.files import glob_files, ls
from lilith.tools.python import run_python
from tests.support.sandbox import needs_landlock
from tests.support.tools import Bench

UNLENT = ("archive/.env", "archive/in/.git/config", "archive/out.txt", "archive/home/run")
BODY = "c2VjcmV0" * 8


def armoured(kind, headers=""):
    return f"-----BEGIN {kind}-----\n{headers}{BODY}\n-----END {kind}-----\n"


KEYS = {
    "id_rsa": b"any content",
    "ID_ED25519_SK": b"any content",
    "office.p12": b"any content",
    "notes.txt": armoured("OPENSSH PRIVATE KEY").encode(),
    "wide.txt": armoured("RSA PRIVATE KEY").encode("utf-16"),
    "chain.pem": (armoured("CERTIFICATE") * 200 + armoured("EC PRIVATE KEY")).encode(),
    "backup": ("Mine:\n" + armoured("PGP PRIVATE KEY BLOCK", "Version: 2\n\n")).encode(),
    "account.json": repr({"private_key": armoured("PRIVATE KEY")}).encode(),
    "putty.txt": b"PuTTY-User-Key-File-3: ssh-ed25519\n",
    "server.der": b"\x30\x82\x04\xbd\x02\x01\x00\x30\x0d\x06\x09",
}
NO_KEYS = {
    "id_rsa.pub": f"ssh-rsa {BODY}",
    "site.pem": armoured("CERTIFICATE") + armoured("PUBLIC KEY"),
    "manual.md": "A key file starts with -----BEGIN RSA PRIVATE KEY----- and must stay secret.",
    "talk.key": "slides",
}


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
    assert lending.check_folders([".", "../archive/"]) == (archive,)
    (archive / "in/archive").mkdir()
    causes = {"": "empty", "gone": "no such", "a.txt": "-f", "/": "whole", "in/archive": "both"}
    for path, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            lending.check_folders([".", path])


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


@pytest.mark.parametrize("name", KEYS)
def test_a_private_key_is_not_lent_under_any_name(workspace, archive, name):
    (archive / name).write_bytes(KEYS[name])
    (archive / "alias").symlink_to(name)
    for path in (name, "alias"):
        with pytest.raises(ToolError, match="private key"):
            workspace.read(f"archive/{path}")
    files, left_out = workspace.contents()
    assert f"archive/{name}" not in files and left_out[f"archive/{name}"] == lending.KEY


@pytest.mark.parametrize("name", NO_KEYS)
def test_what_only_looks_like_a_key_is_lent(workspace, archive, name):
    (archive / name).write_text(NO_KEYS[name])
    assert workspace.read(f"archive/{name}").decode() == NO_KEYS[name]


def test_a_file_that_macos_has_not_downloaded_is_a_placeholder():
    status = SimpleNamespace(st_mode=stat.S_IFREG, st_size=9, st_flags=lending.DATALESS)
    assert lending.why_unsearched("lease.pdf", status) == lending.IN_CLOUD


async def test_every_tool_names_what_is_left_out_and_briefly(tmp_path, archive):
    for number in range(1500):
        (archive / f"in/blank{number}.txt").touch()
    for name in (".lease.pdf.icloud", "plan.gdoc", "id_rsa"):
        (archive / name).write_text("text")
    os.mkfifo(archive / "pipe")
    calls = {"ls": {}, "glob_files": {"pattern": "*"}, "grep": {"pattern": "text"}}
    with Bench(tmp_path, ls, glob_files, grep, search_files) as bench:
        bench.workspace.lend([archive])
        for tool, arguments in (calls | {"search_files": {"query": "text"}}).items():
            lines = (await bench.text(tool, **arguments)).splitlines()
            notes = "".join(line for line in lines if line.startswith("[Left out"))
            for name in ("lease.pdf", "plan.gdoc", "id_rsa", "pipe", "out.txt", "in/blank0.txt"):
                assert f"archive/{name}" in notes
            assert "and 1,495 more" in notes and len(notes) < 800


def test_a_run_warns_of_what_is_left_out_though_it_never_searches(archive):
    result = lilith.ask("Anything?", docs=[archive], model=lilith.ScriptedModel(["No."]))
    (warning,) = result.warnings
    assert "a link" in warning and "archive/out.txt" in warning


@needs_landlock
async def test_code_opens_just_what_the_tools_list_among_thousands_of_secrets(tmp_path, archive):
    for number in range(1500):
        (folder := archive / f"{number:0>100}").mkdir()
        for name in (".env", "._a", "id_rsa", "a.txt"):
            (folder / name).write_text("text")
    code = """
import os
def opens(path):
    try:
        return not open(path).close() and not os.path.islink(path)
    except PermissionError:
        return False
paths = [f"{top}/{name}" for top, _, names in os.walk("archive/") for name in names]
sum(map(opens, paths))"""
    with Bench(tmp_path, run_python) as bench:
        bench.workspace.lend([archive])
        assert await bench.text("run_python", code=code) == "1503"
        assert len(bench.workspace.readable()) == 1503


@needs_landlock
async def test_a_secret_that_comes_later_is_withheld_from_a_running_kernel(tmp_path, archive):
    (archive / "clean").mkdir()
    with Bench(tmp_path, run_python) as bench:
        bench.workspace.lend([archive])
        await bench.text("run_python", code="kept = 1")
        assert await bench.text("run_python", code="kept") == "1"
        (archive / "clean/.env").write_text("text")
        refusal = await bench.error("run_python", code="open('archive/clean/.env')")
        assert "PermissionError" in refusal and "restarted" in refusal


def test_a_container_is_not_started_with_more_secrets_than_it_can_cover(workspace, monkeypatch):
    monkeypatch.setattr(backends, "_engine", lambda image: "docker")
    monkeypatch.setattr(backends, "MAX_LISTED", 2)
    setup = backends.Confinement(workspace.root, "image", lent=list(workspace.lent.values()))
    with pytest.raises(ToolError, match="3 hidden or private"):
        backends.docker(setup.surveyed())
