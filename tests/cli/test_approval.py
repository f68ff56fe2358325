import os
import pty
import re
import sys

import pytest
from rich.console import Console

from lilith.cli.live_view import LiveView
from lilith.core.approval import Decision, Disclosure
from tests.support.command import Command
from tests.support.provider import MODELS, Provider, Say, call
from tests.support.scripts import use


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def cli(provider, tmp_path):
    return Command(tmp_path, **provider.environment(), LILITH_MODEL=MODELS["chat"])


def test_approve_typed_twice_does_not_reach_the_next_call(cli, provider, home):
    writes = [call("write_file", path=name, content="x") for name in ("small.txt", "large.txt")]
    provider.play(*writes, Say("Written."))

    def printed_command(text):
        return re.search("`lilith (approve .*?)`", text)[1].split()

    first = printed_command(cli.run("ask", "Write.", "--confirm", "write_file", code=4)[1])
    second = printed_command(cli.run(*first, code=4)[1])
    for again in (first, ["approve", "last"]):
        refusal = cli.run(*again, code=2)[1]
        assert "large.txt" in refusal and printed_command(refusal) == second
    assert not list(home.rglob("large.txt"))
    assert cli.run(*second)[0] == "Written.\n" and list(home.rglob("large.txt"))


def test_one_of_several_calls_is_decided_alone(cli, provider, home):
    writes = [("write_file", {"path": name, "content": "x"}) for name in ("a.txt", "b.txt")]
    provider.play(Say(calls=writes), Say("Written."))
    first, second = cli.json("ask", "Write.", "--confirm", "write_file", code=4)["waiting"]
    assert cli.json("approve", "last", "--only", second["id"], code=4)["waiting"] == [first]
    cli.run("reject", "last", "Not that.", "--only", first["id"])
    assert not list(home.rglob("a.txt")) and list(home.rglob("b.txt"))


async def test_a_terminal_shows_all_that_would_be_sent_and_ignores_an_early_yes(monkeypatch):
    keyboard, terminal = pty.openpty()
    address = f"https://kiln.example/[b]{'x' * 3000}"
    proposal = Disclosure(use("fetch_url", url=address), "This run holds private text.")
    with open(terminal) as stdin, open(os.devnull, "w") as nowhere:
        monkeypatch.setattr(sys, "stdin", stdin)
        os.write(keyboard, b"y\n")
        os.read(keyboard, 10)  # the echo: the line has arrived
        view = LiveView(Console(file=nowhere, record=True))
        printing = view.console.print

        def answer_when_asked(text, **style):
            printing(text, **style)
            if str(text).startswith("Approve?"):
                os.write(keyboard, b"Keep it.\n")

        monkeypatch.setattr(view.console, "print", answer_when_asked)
        with view:
            assert await view.approve("key", proposal) == Decision(False, "Keep it.")
    os.close(keyboard)
    shown = view.console.export_text()
    assert proposal.why in shown and address in "".join(shown.split())
