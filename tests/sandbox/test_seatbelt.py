"""The profile for macOS. These tests read it; they do not run it."""

import glob
import os
import sys
import sysconfig

from lilith.sandbox import backends


def test_a_framework_build_can_start_its_app_and_load_its_library(tmp_path, monkeypatch):
    version = tmp_path.resolve() / "Python.framework/Versions/3.13"
    app = version / "Resources/Python.app/Contents/MacOS/Python"
    app.parent.mkdir(parents=True)
    (version / "Python").touch()
    monkeypatch.setattr(sys, "base_prefix", str(version))
    monkeypatch.setitem(sysconfig.get_config_vars(), "PYTHONFRAMEWORK", "Python")
    _, _, profile, *parameters = backends.seatbelt_command("/work", backends.readable_paths(), [])
    names = {path: name for name, path in (given[2:].split("=", 1) for given in parameters)}
    for needed in (version / "Python", version / "Resources"):
        assert (
            f'(allow {backends.SEATBELT_READ} (subpath (param "{names[str(needed)]}")))' in profile
        )
    assert str(version) not in names


def test_multiprocessing_may_make_its_locks():
    profile = backends.seatbelt_command("/work", [], [])[2]
    assert "(allow ipc-posix-sem)" in profile and '(sysctl-name "kern.sysv.semmns")' in profile


def test_the_libraries_of_homebrew_and_macports_are_readable_but_not_their_data(monkeypatch):
    needed = {"/opt/homebrew/Cellar", "/usr/local/Cellar", "/opt/local/lib", "/opt/local/libexec"}
    private = {"/usr/local", "/opt/local", "/opt/local/etc", "/opt/local/var"}
    with monkeypatch.context() as mac:
        mac.setattr(os.path, "exists", (needed | private).__contains__)
        mac.setattr(os.path, "realpath", str)
        mac.setattr(glob, "glob", lambda pattern: [pattern])
        readable = backends.readable_paths()
    assert set(readable) == needed
