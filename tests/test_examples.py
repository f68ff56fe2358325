import asyncio
import json
import runpy
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from lilith.core.journal import Journal, is_running
from lilith.run import storage
from tests.support.command import wait_for
from tests.support.serving import serving

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("typed", "refunded", "answer"), [("y", ["A-17"], "40 euros"), ("", [], "a new one")]
)
def test_the_support_agent_refunds_only_with_approval(monkeypatch, capsys, typed, refunded, answer):
    monkeypatch.setattr("builtins.input", lambda prompt: typed)
    example = runpy.run_path(str(EXAMPLES / "support_agent.py"), run_name="__main__")
    assert example["REFUNDED"] == refunded and answer in capsys.readouterr().out
    assert "buyer@" not in Path(example["result"].journal).read_text()


def test_the_regression_test_passes():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLES]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert "2 passed" in done.stdout, done.stdout


@pytest.fixture
def endpoint():
    example = runpy.run_path(str(EXAMPLES / "streamed_endpoint.py"))
    with serving(example["app"]) as address:
        yield example["agent"], f"{address}/ask"


def test_the_endpoint_streams_a_run(endpoint):
    _, url = endpoint
    with urllib.request.urlopen(url, b"How many bolts?", timeout=60) as response:
        lines = [json.loads(line) for line in response]
    kinds = ["start", "turn", "tool_call", "tool_result", "turn", "text", "end"]
    assert [line["kind"] for line in lines] == kinds
    assert lines[-1]["answer"] == "There are 120 bolts."
    with pytest.raises(urllib.error.HTTPError, match="400") as refused:
        urllib.request.urlopen(url, b" ", timeout=60)
    refused.value.close()


def test_a_client_that_hangs_up_leaves_a_run_that_resumes(endpoint, home):
    agent, url = endpoint
    agent.model.complete = lambda request: asyncio.sleep(60)
    with urllib.request.urlopen(url, b"How many bolts?", timeout=60) as response:
        run_id = json.loads(response.readline())["run_id"]
    wait_for(lambda: not is_running(storage.find(home, run_id)))
    assert Journal.read(storage.find(home, run_id)).outcome.status == "interrupted"
    del agent.model.complete
    assert agent.resume(run_id).answer == "There are 120 bolts."
