"""`local:` models, with a script in the place of llama-server."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lilith.core.errors import ModelError, UsageError
from lilith.providers import llama
from tests.support.requests import asking

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the fake server is a #! script")

FAKE = f"""#!{sys.executable}
import json, os, sys, time
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.support.provider import Provider, Say
if "broken" in sys.argv[2]:
    sys.exit("loading\\n" * 50 + "error: bad magic")
provider = Provider(int(sys.argv[sys.argv.index("--port") + 1]))
provider.script = lambda seen: Say(json.dumps(dict(
    pid=os.getpid(), keeper=os.getppid(), arguments=sys.argv[1:], model=seen.body["model"],
    context=os.environ.get("LLAMA_ARG_CTX_SIZE"),
    unlocked=seen.headers["authorization"] == "Bearer " + os.environ["LLAMA_API_KEY"],
)))
time.sleep(60)
"""


@pytest.fixture(autouse=True)
def program(tmp_path, monkeypatch):
    (path := tmp_path / "llama-server").write_text(FAKE)
    path.chmod(0o755)
    monkeypatch.setenv("LILITH_LLAMA_SERVER", str(path))
    yield
    llama.stop_servers()


async def ask(model):
    reply = await model.complete(asking())
    assert reply.cost_usd == 0
    return json.loads(reply.message.text)


def ends(pid):
    for _ in range(500):
        try:
            os.kill(pid, 0)
            if sys.platform == "linux" and ") Z " in Path(f"/proc/{pid}/stat").read_text():
                return True  # dead, in a container whose first process reaps nothing
        except (ProcessLookupError, FileNotFoundError):
            return True
        time.sleep(0.01)
    return False


def test_one_server_serves_concurrent_and_later_runs(model, tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_CTX_SIZE", "2048")
    (file := tmp_path / "my model.gguf").touch()

    async def three():
        return await asyncio.gather(*(ask(model(f"local:{file}")) for _ in range(3)))

    first, *others = asyncio.run(three()) + asyncio.run(three())
    assert others == [first] * 5
    assert first["arguments"][:4] == ["-m", str(file), "--host", "127.0.0.1"]
    assert (first["context"], first["model"], first["unlocked"]) == ("2048", file.name, True)
    llama.stop_servers()
    assert ends(first["pid"])


async def test_a_server_that_died_is_started_again(model):
    first = await ask(model("local:owner/small-GGUF:Q8_0"))
    assert first["arguments"][:2] == ["-hf", "owner/small-GGUF:Q8_0"]
    os.kill(first["pid"], signal.SIGKILL)
    assert ends(first["keeper"])
    assert (await ask(model("local:owner/small-GGUF:Q8_0")))["pid"] != first["pid"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties a process to its parent")
async def test_the_server_does_not_outlive_its_keeper(model):
    served = await ask(model("local:owner/small"))
    os.kill(served["keeper"], signal.SIGKILL)
    assert ends(served["pid"])


async def test_a_failed_start_shows_the_end_of_the_log(model):
    with pytest.raises(ModelError, match=r"ends:(\nloading){7}\nerror: bad magic") as caught:
        await ask(model("local:owner/broken"))
    assert caught.value.cause == "account"


def test_a_missing_program_gets_its_install_command(model, monkeypatch):
    monkeypatch.setenv("LILITH_LLAMA_SERVER", "no-such-program")
    with pytest.raises(UsageError, match=r"install llama\.cpp"):
        model("local:owner/small")


def test_the_server_does_not_outlive_a_killed_lilith():
    code = """
import asyncio, os
from lilith.providers.registry import Models
from lilith.settings import load_settings
from tests.support.requests import asking
model = Models(load_settings(model="local:owner/small")).main()
print(asyncio.run(model.complete(asking())).message.text, flush=True)
os.kill(os.getpid(), 9)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == -9 and ends(json.loads(done.stdout)["pid"])
