"""`ask -o` with `--force`: it gives up an edit, but never a file that the run reads."""

import os

import pytest

from tests.support.command import Command
from tests.support.provider import MODELS, Provider, Say


@pytest.fixture
def provider():
    with Provider() as provider:
        provider.play(Say("It renews in May."))
        yield provider


@pytest.fixture
def cli(provider, tmp_path):
    return Command(tmp_path, **provider.environment(), LILITH_MODEL=MODELS["chat"])


def test_only_force_replaces_an_edited_briefing(cli, provider):
    (brief := cli.folder / "brief.md").write_text("My remarks.")
    assert "--force" in cli.json("ask", "When?", "-o", brief, code=2)["error"]
    assert not provider.requests
    cli.run("ask", "When?", "-o", brief, "--force")
    assert "in May" in brief.read_text()


def test_force_spares_what_is_lent_piped_or_was_attached_in_the_thread(cli, provider):
    (cli.folder / "deals").mkdir()
    (lease := cli.folder / "deals/lease.md").write_text("Signed.")
    os.link(lease, cli.folder / "twin.md")
    forced = ("ask", "When?", "--force", "-o")
    cli.run(*forced, "twin.md", "--docs", "deals", code=2)
    cli.run(*forced, lease, piped="Signed.", code=2)
    cli.run("ask", "What?", "-f", lease, "--thread", "deal")
    lease.write_text("Signed, and amended since.")
    assert "the run reads" in cli.run(*forced, lease, "-c", code=2)[1]
    cli.run(*forced, lease, "--thread", "deal", code=2)
    assert (lease.read_text(), len(provider.requests)) == ("Signed, and amended since.", 1)


def test_only_a_follow_up_with_an_output_is_told_to_revise_the_document(cli, provider):
    cli.run("ask", "When?", "-o", "brief.md", "--thread", "deal")
    cli.run("ask", "Add the price.", "-c", "-o", "brief.md")
    cli.run("replay", "last")
    cli.run("ask", "Why?", "-c")
    assert [str(asked).count("revising a document") for asked in provider.requests] == [0, 1, 1]
