"""What Windows is told. These tests change the platform's name; they do not run on it."""

import subprocess
import sys

import pytest

COMMANDS = [
    r"sys.argv = [r'C:\Python\Scripts\lilith.exe']; from lilith.cli import main",
    "sys.argv = ['-m']; sys.orig_argv = ['python', '-m', 'lilith']; runpy.run_module('lilith')",
]


def on_windows(code):
    program = f"import pathlib, runpy, sys; sys.platform = 'win32'; {code}"
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


@pytest.mark.parametrize("code", COMMANDS)
def test_the_command_says_in_one_line_that_it_needs_wsl(code):
    ended = on_windows(code)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1 and "needs WSL" in line


def test_a_program_gets_an_error_that_it_can_catch():
    last = on_windows("import lilith").stderr.splitlines()[-1]
    assert last.startswith("RuntimeError") and "needs WSL" in last
