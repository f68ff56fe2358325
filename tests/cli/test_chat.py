"""The chat and `lilith memory`, as a person or a pipe uses them."""

import io
import json
import os
import pty
import select
import signal
import subprocess
import sys
import threading
import time

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from rich.console import Console
from typer.testing import CliRunner

from lilith.cli import app
from lilith.cli.chat import Completions
from lilith.cli.live_view import render
from lilith.memory import extraction
from lilith.memory.store import own_memory
from tests.support.provider import MODELS, Fail, Provider, Say, Stall, call

FACT = {"fact": "The user's boat is the Petrel.", "quote": "My boat is the Petrel"}


@pytest.fixture
def provider(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with Provider() as provider:
        for name, value in (provider.environment() | {"LILITH_MAX_RETRIES": "0"}).items():
            monkeypatch.setenv(name, value)
        yield provider


@pytest.fixture
def chat(provider, tmp_path, monkeypatch, capsys):
    """Runs a chat in this process on these lines, and gives what it printed."""

    def run(*lines, flags=("--no-memory",), encoding="utf-8"):
        (typed := tmp_path / "typed").write_text("\n".join(lines), encoding)
        before = signal.getsignal(signal.SIGTERM)
        with typed.open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            app(["chat", *flags], standalone_mode=False)
        signal.signal(signal.SIGTERM, before)
        return capsys.readouterr()

    return run


def test_answers_alone_go_to_standard_output_and_an_error_ends_only_its_turn(chat, provider):
    provider.play(Say("One."), Fail(400), Say("Two."))
    shown = chat("a", "", "b", "/nope", "/model nope:x", "/etc/hosts is what?", "EXIT", "c")
    assert shown.out == "One.\nTwo.\n" and shown.err.count("Error:") == 3
    assert "journal.jsonl" in shown.err and "caveman  off" in shown.err


def test_commands_change_the_questions_that_follow(chat, provider, tmp_path):
    (tmp_path / "my notes.txt").write_text("dawn")
    chat(
        *("/caveman", "/attach my notes.txt", "first"),
        *(f"/model {MODELS['chat']}", "/caveman LITE", "second"),
        *("/clear", "/caveman", "third"),
    )
    first, second, third = provider.requests
    assert "Style: caveman" in first.text and "my notes.txt" in first.text
    assert second.protocol == "chat" and "Style: terse" in second.text
    assert second.text.count("Attached, in the workspace") == 1
    assert "my notes.txt" not in third.text and "Style:" not in third.text


def test_a_thread_is_listed_and_continued_by_chat_and_by_ask(chat, provider):
    chat("Alpha.", flags=["--thread", "boats", "--no-memory"])
    shown = chat("Beta.", "/threads", "/cost", flags=["-c", "--no-memory"])
    assert "* boats" in shown.out and "100 tokens in" in shown.out
    for flags in (["-c"], ["--thread", "boats"]):
        assert CliRunner().invoke(app, ["ask", "Gamma.", "--no-stdin", *flags]).exit_code == 0
    said = provider.requests[-1].text
    assert "Alpha." in said and "Beta." in said and said.count("Gamma.") == 2


def test_the_kernel_lasts_for_a_thread(chat, provider):
    show = call("run_python", code="print(x + 1)")
    provider.play(call("run_python", code="x = 41"), Say("Set."), show, Say("42"), show, Say("?"))
    chat("set", "get", "/clear", "get")
    assert "42" in provider.requests[3].results[-1]
    assert "NameError" in provider.requests[5].results[-1]


def test_a_plan_is_decided_by_the_next_line(chat, provider):
    plan = call("write_todos", todos=["Look"])
    provider.play(plan, plan, Say("Done."), Say("Verified."), plan)
    shown = chat("/mode review", "q", "shorter", "y", "q", "/mode react")
    assert "saying: shorter" in provider.requests[1].text and shown.out == "Verified.\n"
    assert "The plan waits" in shown.err and "Mode: react" in shown.err


def test_a_reply_to_a_plan_is_a_command_only_as_any_other_line_is(chat, provider):
    plan = call("write_todos", todos=["Look"])
    provider.play(plan, plan)
    shown = chat("/mode review", "q", "/data/a.csv is the file", " /cost")
    assert "saying: /data/a.csv is the file" in provider.requests[1].text
    assert shown.out.startswith("This chat:") and len(provider.requests) == 2


def test_a_reply_to_a_plan_that_is_no_text_is_not_sent(chat, provider):
    provider.play(call("write_todos", todos=["Look"]))
    assert "UTF-8" in chat("/mode review", "q", "café", encoding="cp1252").err
    assert len(provider.requests) == 1


def test_a_replacement_character_is_text(chat, provider):
    chat("caf\ufffd?")
    assert "caf\ufffd?" in provider.requests[0].text


def test_other_spellings_of_help_and_exit(chat, provider):
    assert chat("/?", "/exit now", "q").out.startswith("/attach") and not provider.requests


def test_facts_are_extracted_at_the_end_and_can_be_forgotten(chat, provider, home):
    extracted = Say(json.dumps({"facts": [FACT]}))
    provider.script = lambda seen: (
        extracted if extraction.FACTS_PROMPT in seen.text else Say("Noted.")
    )
    assert FACT["fact"] in chat("My boat is the Petrel.", "Thanks.", flags=[]).err
    assert len(provider.requests) == 3 and not extraction.pending_extractions(own_memory(home))
    listed = CliRunner().invoke(app, ["memory", "list"]).stdout
    shown = chat("/memory", f"/memory\xa0forget\t{listed[:4]}", "/memory list", flags=[])
    assert shown.out == listed and "empty" in shown.err and len(provider.requests) == 3


def test_input_as_windows_saves_it(chat, provider):
    assert chat("/help\r", "quit\r", "q", encoding="utf-8-sig").out.startswith("/attach")
    assert "UTF-8" in chat("café", encoding="utf-16").err and not provider.requests


def test_resume_save_and_sources_act_on_the_last_turn(chat, provider, tmp_path):
    (tmp_path / "yard.txt").write_text("The yard ran eleven kilns. It closed in May.")
    answer = 'Eleven [1].\n\n[1] yard.txt "ran eleven kilns"'
    provider.play(call("write_file", path="a.txt", content="x"), Fail(500), Say(answer))
    lines = ["/sources", "/attach yard.txt", "Kilns?", "/resume", "/resume", "/sources"]
    shown = chat(*lines, "/save brief.md", "/save made")
    assert "no turn yet" in shown.err and "nothing to resume" in shown.err
    assert (
        "The yard ran eleven kilns." in shown.out
        and "Eleven" in (tmp_path / "brief.md").read_text()
    )
    assert (tmp_path / "made/a.txt").read_text() == "x"


def test_a_held_call_is_decided_by_the_next_line(chat, provider):
    write = call("write_file", path="a.txt", content="x")
    provider.play(write, write, Say("Written."))
    shown = chat("Write.", "Not yet.", "y", flags=("--no-memory", "--confirm", "write_file"))
    assert shown.out == "Written.\n" and "path: a.txt" in shown.err
    assert "Not yet." in provider.requests[1].results[0]


class Terminal:
    """A chat in a process of its own, at a pseudo-terminal."""

    def __init__(self):
        self.pid, self.fd = pty.fork()
        if not self.pid:
            environment = os.environ | {"TERM": "xterm"}
            os.execve(sys.executable, [sys.executable, "-m", "lilith"], environment)

    def until(self, wanted):
        seen, deadline = b"", time.monotonic() + 60
        while not wanted(seen):
            assert time.monotonic() < deadline, seen
            if select.select([self.fd], [], [], 0.05)[0]:
                seen += os.read(self.fd, 1 << 16)

    def until_prompt(self):
        self.until(lambda seen: b"\x1b[?2004h" in seen)

    def type(self, keys):
        os.write(self.fd, keys)


@pytest.fixture
def terminal(provider):
    terminal = Terminal()
    yield terminal
    os.kill(terminal.pid, signal.SIGKILL)
    os.waitpid(terminal.pid, 0)
    os.close(terminal.fd)


def test_at_a_terminal_ctrl_c_stops_the_turn_and_a_paste_is_one_question(provider, terminal, home):
    provider.play(Stall(), Say("All **well**."))
    terminal.until_prompt()
    terminal.type(b"\x1b[200~one\ntwo\x1b[201~\r")
    terminal.until(lambda _: provider.requests)
    terminal.type(b"\x03")
    terminal.until_prompt()
    terminal.type(b"three\r")
    terminal.until(lambda seen: b"All \x1b[1mwell" in seen)
    assert "one\ntwo" in provider.requests[1].text and "+two" in (home / "chat-history").read_text()
    assert len(extraction.pending_extractions(own_memory(home))) == 4


def test_a_line_typed_during_a_turn_steers_it_and_a_command_waits(provider, terminal):
    steered = threading.Event()

    def script(seen):
        steered.wait(60)
        return Say("In euros." if "Use euros." in seen.text else "In pounds.")

    provider.script = script
    terminal.until_prompt()
    terminal.type(b"Price?\r")
    terminal.until(lambda _: provider.requests)
    terminal.type(b"/cost\rUse eurox\x7fs.\r")
    terminal.until(lambda seen: b"You add: Use euros." in seen)
    steered.set()
    terminal.until(lambda seen: b"In euros." in seen and b"This chat:" in seen)
    assert len(provider.requests) == 2 and "/cost" not in provider.requests[1].text


def test_sigterm_ends_a_chat_that_waits_for_input(provider):
    command, pipe = [sys.executable, "-m", "lilith"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        process.stdin.write(b"/cost\n")
        process.stdin.flush()
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == 130


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("/c", ["/caveman", "/clear", "/cost"]), ("/memory f", ["forget"]), ("/attach no", ["tes"])],
)
def test_completion(typed, offered, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").touch()
    found = Completions(tmp_path).get_completions(Document(typed), CompleteEvent())
    assert [completion.text for completion in found] == offered


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("<div>\nblock\n</div>", "<div>"),
        ("A List<String> [bold]x[/bold]", "List<String> [bold]x[/bold]"),
        ("<!-- aside -->", "<!-- aside -->"),
        ("2*3*4 in __init__", "2*3*4 in __init__"),
        ("[1]: https://example.org", "https://example.org"),
        ("[here](https://example.org)", "https://example.org"),
        ("1. a\n7. b", "7. b"),
        ("1984.", "1984"),
        ("| a |\n|---|\n| b | extra |", "extra"),
        ("| a | b |\n|---|---|\n| " + "x" * 90 + "end | y |", "end"),
        ("\x1b]0;title\x07\x9b2J&#13;\rafter", "&#13;after"),
    ],
)
def test_markdown_loses_nothing_and_steers_nothing(text, kept):
    lines = render(Console(file=io.StringIO(), width=80), text)
    shown = "".join(segment.text for line in lines for segment in line)
    assert kept in shown and shown.isprintable()
