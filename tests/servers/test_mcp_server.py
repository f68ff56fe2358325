import asyncio
import sys

import pytest

pytest.importorskip("mcp")

from mcp import Client, StdioServerParameters

from lilith import Agent
from lilith.core.journal import Journal
from lilith.run import storage
from lilith.servers.mcp import make_server
from tests.support.provider import Fail, Provider, Say, Stall, call


@pytest.fixture
def provider(monkeypatch):
    with Provider() as provider:
        for name, value in provider.environment().items():
            monkeypatch.setenv(name, value)
        yield provider


async def test_research_over_stdio_with_progress_cancellation_and_resume(provider, home, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("The kiln was fired eleven times.")
    (tmp_path / ".env").write_text("a line that earns a warning")
    program = StdioServerParameters(
        command=sys.executable,
        args=["-m", "lilith", "mcp", "--tools", "read_file"],
        env=provider.environment() | {"LILITH_HOME": str(home)},
        cwd=tmp_path,
    )
    answer = Say('Eleven [1]\n[1] notes.txt "The kiln was fired eleven times."')
    provider.play(call("read_file", path="notes.txt"), Stall(), answer)
    progress, stray = [], []

    async def on_progress(count, total, message):
        progress.append(message)

    async def on_message(message):
        if isinstance(message, Exception):  # a line that is not the protocol's
            stray.append(message)

    async with asyncio.timeout(120), Client(program, message_handler=on_message) as client:
        asked = {"question": "How often?", "files": [str(notes)]}
        task = asyncio.create_task(
            client.call_tool("research", asked, progress_callback=on_progress)
        )
        while len(provider.requests) < 2:
            assert not task.done(), task.result()
            await asyncio.sleep(0.02)
        task.cancel()
        while not (outcome := Journal.read(storage.find(home, "last")).outcome):
            await asyncio.sleep(0.02)
        result = await client.call_tool("resume", {"run_id": progress[0].removeprefix("run ")})
    assert outcome.status == "interrupted"
    assert "read_file notes.txt" in progress and not stray
    found = result.structured_content
    assert (found["status"], found["citations"][0]["verified"]) == ("answered", True)
    assert found["answer"].startswith("Eleven") and found["cost_usd"] > 0
    assert "[1] ✓ notes.txt" in result.content[0].text
    assert len(provider.requests) == 3


async def test_a_thread_is_a_conversation_and_a_failure_is_an_error(provider):
    provider.play(Say("Noted."), Fail(401))
    async with Client(make_server(Agent(builtin_tools=()))) as client:
        await client.call_tool("research", {"question": "Mind the kiln.", "thread": "t"})
        result = await client.call_tool("research", {"question": "And now?", "thread": "t"})
    assert "Mind the kiln." in provider.requests[-1].text
    assert result.is_error and result.structured_content["status"] == "failed"


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("research", {"question": "Why?"}, "ANTHROPIC_API_KEY"),
        ("research", {"question": " "}, "The question is empty"),
        ("resume", {"run_id": "abc"}, "There is no run"),
        ("resume", {"run_id": "../journal.jsonl"}, "not a path"),
    ],
)
async def test_wrong_usage_is_an_error_result_with_the_cause(tool, arguments, cause):
    async with Client(make_server(Agent())) as client:
        result = await client.call_tool(tool, arguments)
    assert result.is_error and cause in result.content[0].text
