"""Opt-in: real models on a real llama-server. CONTRIBUTING.md says how to run these."""

import os
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest

from tests.support.command import Command, wait_for

SERVER, SMALL, LARGE = (os.environ.get(f"TEST_LLAMA_{n}") for n in ("SERVER", "SMALL", "LARGE"))
PROVIDERS = ["compatible", "anthropic", "openai"]  # Chat Completions, Messages, Responses
CAPITAL = ("ask", "What is the capital of France?", "--tools", "", "--no-memory")

pytestmark = pytest.mark.skipif(not SERVER, reason="TEST_LLAMA_SERVER is not set")


@contextmanager
def serving(model):
    """The environment that points every protocol at a server with this model."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health").is_success

    flags = ["-m", model, "--port", str(port), "-c", "8192", "-np", "1", "--temp", "0", "--jinja"]
    with subprocess.Popen([SERVER, *flags], stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(ready)
            yield {
                "COMPATIBLE_BASE_URL": f"{url}/v1",
                "OPENAI_BASE_URL": f"{url}/v1",
                "ANTHROPIC_BASE_URL": url,
                "OPENAI_API_KEY": "none",
                "ANTHROPIC_API_KEY": "none",
            }
        finally:
            server.kill()


@pytest.fixture
def cli(tmp_path):
    return Command(tmp_path, timeout=900, LILITH_MAX_TOKENS="300")


def test_lilith_starts_the_server_itself(cli):
    result = cli.json(*CAPITAL, "-m", f"local:{SMALL}", LILITH_LLAMA_SERVER=SERVER)
    assert "Paris" in result["answer"] and result["cost_usd"] == 0


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_plain_question(cli, provider):
    with serving(SMALL) as environment:
        result = cli.json(*CAPITAL, "-m", f"{provider}:small", **environment)
    assert "Paris" in result["answer"] and result["usage"]["output_tokens"] > 0


@pytest.mark.skipif(not LARGE, reason="TEST_LLAMA_LARGE is not set")
@pytest.mark.parametrize("provider", PROVIDERS)
def test_an_attachment_is_read_and_the_run_replays_with_the_server_stopped(cli, provider):
    (cli.folder / "notes.txt").write_text("The door code is 4711.")
    question = ("ask", "Read the file notes.txt. What is the door code?", "-f", "notes.txt")
    with serving(LARGE) as environment:
        result = cli.json(
            *question, "--tools", "read_file", "-m", f"{provider}:large", **environment
        )
    assert "4711" in result["answer"]
    assert cli.json("replay", "last") == result
