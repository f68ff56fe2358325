"""The docker backend on a real engine. Set TEST_SANDBOX_IMAGE to run these."""

import os
import subprocess
import uuid
from pathlib import Path

import pytest

from lilith.cli.checkup import self_test
from lilith.sandbox.guest.limits import MAX_MEMORY_BYTES
from tests.support.sandbox import (
    SPAWN,
    count_running,
    eventually,
    host_command,
    new_kernel,
    run,
    value,
)

IMAGE = os.environ.get("TEST_SANDBOX_IMAGE", "")
pytestmark = pytest.mark.skipif(not IMAGE, reason="TEST_SANDBOX_IMAGE is not set")


def test_the_boundaries_hold():
    health = self_test("docker", IMAGE)
    assert health.ok, health.detail


async def test_the_container_is_locked_down(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "canary")
    with new_kernel(tmp_path, "docker", IMAGE) as kernel:
        status = await value(kernel, "print(open('/proc/self/status').read())")
        assert "CapBnd:\t0000000000000000" in status and "NoNewPrivs:\t1" in status
        assert await value(kernel, "import os; os.getuid() != 0") == "True"
        assert "canary" not in await value(kernel, "dict(os.environ)")
        assert await value(kernel, "os.listdir('/sys/class/net')") == "['lo']"
        assert "Read-only" in (await run(kernel, "open('/tmp/a', 'w')")).failure
        assert "MemoryError" in (await run(kernel, f"bytearray({MAX_MEMORY_BYTES})")).failure


async def test_cells_share_files_call_tools_and_can_be_interrupted(tmp_path):
    folder = tmp_path / 'a,b: "c"'
    folder.mkdir()
    mark = uuid.uuid4().hex
    with new_kernel(folder, "docker", IMAGE) as kernel:
        assert "Variables are kept" in (await run(kernel, "n = 7\nwhile True: pass", 0.3)).failure
        (folder / "workspace/a").write_text("6")
        await value(kernel, "with open('a', 'a') as file: file.write(str(n))")
        assert (folder / "workspace/a").read_text() == "67"
        assert "ToolError: no tools" in (await run(kernel, "tools.ls()")).failure
        await value(kernel, SPAWN.replace("MARK", mark))
        assert eventually(lambda: count_running(mark) == 3)
    assert count_running(mark) == 0


def test_a_killed_host_leaves_no_container(tmp_path):
    mark = uuid.uuid4().hex
    command = host_command(
        tmp_path, "docker", IMAGE, SPAWN.replace("MARK", mark) + "sum(range(10**10))"
    )
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as host:
        started = eventually(lambda: count_running(mark) == 3, 30)
        host.kill()
    assert started and eventually(lambda: count_running(mark) == 0)
