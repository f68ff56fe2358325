import asyncio
import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.importorskip("mcp")

from starlette.responses import Response

from lilith.agent import Agent
from lilith.core.errors import UsageError
from lilith.core.messages import ToolCall
from lilith.core.model import ScriptedModel
from lilith.run.lifecycle import Run
from lilith.run.question import Question
from lilith.settings import load_settings
from lilith.tools import mcp_tools
from lilith.tools.mcp_tools import connect, read_servers
from tests.support import mcp_server
from tests.support.serving import serving
from tests.support.tools import Bench

DEPOT = {"command": sys.executable, "args": [mcp_server.__file__]}
TOKEN = "Bearer a-token-of-the-depot"


@pytest.fixture
def config(tmp_path):
    def write(**servers):
        (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        return tmp_path / "mcp.json"

    return write


def locked(app):
    async def guarded(scope, receive, send):
        allowed = scope["type"] != "http" or (b"authorization", TOKEN.encode()) in scope["headers"]
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    return guarded


@pytest.fixture
def depot():
    with serving(locked(mcp_server.server.streamable_http_app())) as url:
        yield {"url": f"{url}/mcp", "headers": {"Authorization": TOKEN}}


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


async def test_a_program_gets_only_what_the_file_names_and_ends_with_the_block(
    config, tmp_path, monkeypatch, capfd
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-for-the-depot")
    monkeypatch.setenv("TAVILY_API_KEY", "for-the-depot")
    env = {"SEARCH": "${TAVILY_API_KEY}", "PORT": 8080, "ZONE": "${env:UNSET_ZONE:-north}"}
    path = config(depot=DEPOT | {"env": env, "cwd": str(tmp_path)}, off={"disabled": True})
    with pytest.raises(UsageError, match="from the run"):
        async with connect(path, set()) as tools:
            with Bench(tmp_path, *tools) as bench:
                seen = json.loads(await bench.text("surroundings"))
            raise UsageError("from the run")
    assert [seen["env"][name] for name in env] == ["for-the-depot", "8080", "north"]
    assert not [name for name in seen["env"] if name.endswith("_KEY")]
    assert Path(seen["cwd"]) == tmp_path.resolve()
    assert is_gone(seen["pid"])
    assert capfd.readouterr() == ("", "")


async def test_a_server_that_hangs_or_dies_gives_error_results(config, tmp_path):
    async with connect(config(depot=DEPOT), set()) as tools:
        hasty = [replace(t, timeout=0.2) if t.spec.name == "hang" else t for t in tools]
        with Bench(tmp_path, *hasty) as bench:
            assert "timed out" in await bench.error("hang")
            assert "412" in await bench.text("stock", part="bolt")
            assert "out of bolts" in await bench.error("die")
            assert "'depot' failed" in await bench.error("stock", part="bolt")


async def test_an_http_server_that_goes_away_gives_an_error_result(config, tmp_path):
    server = serving(mcp_server.server.streamable_http_app())
    async with connect(config(depot={"url": f"{server.__enter__()}/mcp"}), set()) as tools:
        server.__exit__(None, None, None)
        with Bench(tmp_path, *tools) as bench:
            assert "'depot' failed" in await bench.error("stock", part="bolt")


async def test_the_older_sse_transport(config, tmp_path):
    with serving(locked(mcp_server.server.sse_app())) as url:
        depot = {"type": "sse", "url": f"{url}/sse", "headers": {"Authorization": TOKEN}}
        async with connect(config(depot=depot), set()) as tools:
            with Bench(tmp_path, *tools) as bench:
                assert "412" in await bench.text("stock", part="bolt")


async def test_names_are_valid_and_shadow_nothing(config, depot):
    async with connect(config(depot=depot), {"hang"}) as tools:
        effects = {tool.spec.name: tool.spec.effect for tool in tools}
    renamed = {"depot_run_python", "depot_delegate", "depot_hang", "depot_a_b", "depot_a_b_2"}
    assert renamed | {"mcp_3d", "x" * 64} <= effects.keys()
    assert [name for name, effect in effects.items() if effect != "write"] == ["stock"]
    async with connect(config(one=depot, 二=depot), set()) as tools:
        names = {tool.spec.name for tool in tools}
    assert len(names) == 2 * len(effects) and "one_stock" in names
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name) for name in names)


async def test_images_and_errors_come_through(config, depot, tmp_path):
    async with connect(config(depot=depot), set()) as tools:
        with Bench(tmp_path, *tools) as bench:
            shown = (await bench.step("picture")).result
            refused = await bench.step("stock", part="nut")
    assert [image.media_type for image in shown.images] == ["image/png"]
    assert "saved as received/image-" in shown.text
    assert refused.fate == "error" and "There is no part nut" in refused.result.text


async def test_a_run_quotes_a_tool_and_replays_without_the_server(config, depot):
    path, look = config(depot=depot), ToolCall("stock", {"part": "bolt"})
    model = ScriptedModel([look, look, '412 [1]\n[1] stock "The depot holds 412 bolts."'])
    settings = load_settings(mcp_config=path, builtin_tools=())
    result = await Run(Agent(model=model), settings).start(Question("How many bolts?"))
    assert [citation.verified for citation in result.citations] == [True]
    assert '"fate":"reused"' in Path(result.journal).read_text()
    path.unlink()
    assert (await Run(Agent(), settings).replay(Path(result.journal))).answer == result.answer


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"command": "no-such-program"}, "no-such-program: No such file"),
        ({"command": "sh", "cwd": "/no/such/folder"}, "/no/such/folder: No such file"),
        (
            {"command": "sh", "args": ["-c", "echo bad $T >&2"], "env": {"T": TOKEN}},
            r"It wrote:\nbad \[key removed\]",
        ),
    ],
)
async def test_a_failed_start_names_its_cause(config, depot, server, cause):
    with pytest.raises(UsageError, match=f"(?s)'broken' could not be started.*{cause}"):
        async with connect(config(depot=depot, broken=server), set()):
            pass


async def test_a_refused_key_is_named_by_its_status(config, depot):
    with pytest.raises(UsageError, match="HTTP 401"):
        async with connect(config(depot=depot | {"headers": {}}), set()):
            pass


@pytest.mark.parametrize("ending", [UsageError, asyncio.CancelledError])
async def test_a_silent_start_ends_and_leaves_no_process(config, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(mcp_tools, "START_SECONDS", 0.5 if ending is UsageError else 60)
    pid = tmp_path / "pid"
    path = config(mute={"command": "sh", "args": ["-c", f"echo $$ > {pid}; exec sleep 100"]})
    task = asyncio.create_task(connect(path, set()).__aenter__())
    while not (pid.exists() and pid.read_text()):
        await asyncio.sleep(0.01)
    if ending is asyncio.CancelledError:
        task.cancel()
    with pytest.raises(ending):
        await task
    async with asyncio.timeout(10):  # a program that is killed as it starts is reaped later
        while not is_gone(int(pid.read_text())):
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("key", ["mcpServers", "servers"])
def test_the_file_as_people_save_it(tmp_path, encoding, key):
    servers = {"dépôt": {"command": "run", "args": None, "autoApprove": [], "disabled": False}}
    text = json.dumps({key: servers}, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "mcp.json").write_bytes(text.encode(encoding))
    assert read_servers(tmp_path / "mcp.json")["dépôt"].command == "run"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "Cannot read"),
        ('{"mcpServers": {},}', "not valid JSON.*line 1"),
        ("[" * 5000 * 20, "not valid JSON"),
        ("[]", 'no "mcpServers"'),
        ('{"mcpServers": {"a": 3}}', "'a'.*must be an object"),
        ('{"mcpServers": {"a": {}}}', 'either "command" or "url"'),
        ('{"mcpServers": {"a": {"url": "localhost"}}}', "must start with http"),
        ('{"mcpServers": {"a": {"command": "x", "args": "-y"}}}', "args: .*list"),
        ('{"mcpServers": {"a": {"command": "${UNSET_NAME}"}}}', "UNSET_NAME is not set"),
    ],
    ids=range(9),
)
def test_a_bad_file_names_the_cause(tmp_path, text, cause):
    if text:
        (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_servers(tmp_path / "mcp.json")


@pytest.mark.parametrize("following", [{None: "a", "a": "a"}, {None: "a", "a": "b", "b": "a"}])
async def test_a_cursor_that_leads_back_gives_each_tool_once(following):
    async def list_tools(cursor):
        tools = [SimpleNamespace(name="count"), SimpleNamespace(name=f"page_{cursor}")]
        return SimpleNamespace(tools=tools, next_cursor=following[cursor])

    client = SimpleNamespace(list_tools=list_tools, server_capabilities=SimpleNamespace(tools=True))
    names = [listed.name for listed in await mcp_tools._list_tools(client)]
    assert names == ["count", *(f"page_{cursor}" for cursor in following)]
