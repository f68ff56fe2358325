"""The workspace's reading, writing and receipts."""

import os

import pytest

from lilith.core.errors import ToolError
from lilith.core.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return Workspace(tmp_path / "workspace")


def test_a_link_swapped_in_after_the_check_is_not_followed(workspace, tmp_path, monkeypatch):
    (tmp_path / "secret").write_text("canary")
    (workspace.root / "d").symlink_to(tmp_path)
    monkeypatch.setattr(workspace, "resolve", lambda path: workspace.root / path)
    for act in (workspace.read, lambda path: workspace.write(path, b"")):
        with pytest.raises(ToolError):
            act("d/secret")
    assert (tmp_path / "secret").read_text() == "canary"


def test_a_link_within_the_workspace_is_followed_but_not_listed(workspace):
    workspace.write("d/a", b"1")
    (workspace.root / "link").symlink_to("d/a")
    workspace.write("link", b"2")
    assert (workspace.read("d/a"), workspace.files()) == (b"2", ["d/a"])


def test_a_failed_write_leaves_nothing(workspace):
    workspace.write("d/a", b"1")
    with pytest.raises(ToolError, match="Cannot use 'd'"):
        workspace.write("d", b"2")
    assert os.listdir(workspace.root) == ["d"]


def test_a_changed_file_is_no_longer_received(workspace):
    workspace.write("a", b"1")
    workspace.receive("a", "downloaded")
    assert workspace.origin("a") == "downloaded"
    workspace.write("a", b"2")
    assert not workspace.is_received("a")
    assert workspace.free_name("a") == "a-2"
