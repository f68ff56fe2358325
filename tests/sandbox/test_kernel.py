"""A kernel's life: limits, crashes, cancellation and its end."""

import asyncio
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import pytest

from lilith.core.errors import ServiceError
from lilith.sandbox import backends
from lilith.sandbox import kernel as kernel_module
from lilith.sandbox.guest import limits
from tests.support.sandbox import (
    SPAWN,
    count_running,
    eventually,
    host_command,
    needs_landlock,
    new_kernel,
    run,
    value,
)

pytestmark = needs_landlock
ROOT = Path(__file__).parents[2]


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_module, "GRACE_SECONDS", 0.5)
    with new_kernel(tmp_path) as kernel:
        yield kernel


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("while True: pass", "timed out after 0.3 s"),
        ("bytearray(8 << 30)", "memory limit"),
        (f"open('big', 'w').truncate({limits.MAX_FILE_BYTES + 1})", "File too large"),
        ("input()", "EOFError"),
        ("import sys; sys.stdout.close(); sys.exit(2)", "SystemExit: 2"),
        ("def f(): f()\nf()", "RecursionError"),
    ],
)
async def test_variables_outlast(kernel, code, told):
    failure = (await run(kernel, f"kept = 7\n{code}", 0.3)).failure
    assert told in failure and len(failure) < 500
    assert await value(kernel, "kept") == "7"


async def test_a_flood_is_stopped_and_its_ends_are_kept(kernel):
    outcome = await run(kernel, "print('first')\nwhile True: print('x' * 9999)")
    assert "printing over" in outcome.failure
    assert outcome.printed.startswith("first") and len(outcome.printed) < 2 << 20
    assert await value(kernel, "7") == "7"


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("sum(range(10**12))", "timed out"),
        ("import os; os._exit(3)", "exit code 3"),
        ("import ctypes; ctypes.string_at(0)", "signal 11"),
        ("import os; os.write(tools._host._outgoing.fileno(), b'?\\n')", "malformed message"),
    ],
)
async def test_a_lost_kernel_is_replaced(kernel, code, told):
    outcome = await run(kernel, f"lost = 1; print('before'); {code}", 0.3)
    assert outcome.printed.startswith("before") and told in outcome.printed + outcome.failure
    assert "variables are gone" in outcome.failure
    assert await value(kernel, "'lost' in dir()") == "False"


async def test_too_many_processes_end_the_kernel(kernel):
    code = f"import os\nfor _ in range({limits.MAX_PROCESSES + 5}): os.system('sleep 20 &')"
    outcome = await run(kernel, f"{code}\nos.system('sleep 20')")
    assert f"over {limits.MAX_PROCESSES} processes" in outcome.printed


async def test_a_cancelled_cell_stops_and_the_next_is_told(kernel):
    mark = uuid.uuid4().hex
    task = asyncio.create_task(run(kernel, SPAWN.replace("MARK", mark) + "while True: pass"))
    assert await asyncio.to_thread(eventually, lambda: count_running(mark) == 3)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert count_running(mark) == 0
    assert "restarted" in await value(kernel, "7")
    assert await value(kernel, "7") == "7"


def test_the_kernel_outlasts_its_thread_and_loop(kernel):
    for code in ("n = 1", "n += 1"):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(anyio.run, value, kernel, code).result()
    assert anyio.run(value, kernel, "n") == "2"


@pytest.mark.parametrize("backend", ["native", "process"])
async def test_closing_ends_every_process(tmp_path, backend):
    mark = uuid.uuid4().hex
    with new_kernel(tmp_path, backend) as kernel:
        await value(kernel, SPAWN.replace("MARK", mark))
        assert eventually(lambda: count_running(mark) == 3)
    assert count_running(mark) == 0


def test_a_killed_host_leaves_no_process(tmp_path):
    mark = uuid.uuid4().hex
    code = SPAWN.replace("MARK", mark) + "sum(range(10**10))"
    with subprocess.Popen(host_command(tmp_path, "native", "", code), cwd=ROOT) as host:
        started = eventually(lambda: count_running(mark) == 3)
        host.kill()
    assert started and eventually(lambda: count_running(mark) == 0)


async def test_auto_never_runs_unconfined(tmp_path, monkeypatch):
    broken = backends.Launch(["sh", "-c", "echo Landlock is off >&2"], {})
    monkeypatch.setitem(backends.BACKENDS, "native", lambda setup: broken)
    monkeypatch.setattr(backends, "ENGINES", ())
    with new_kernel(tmp_path, "auto") as kernel, pytest.raises(ServiceError) as error:
        await run(kernel, "open('ran', 'w')")
    for words in ("native: Landlock is off", "docker: no Docker", "LILITH_SANDBOX", "process"):
        assert words in str(error.value)
    assert not (tmp_path / "workspace/ran").exists()


def test_the_seatbelt_profile_puts_deeper_paths_later_and_holds_none():
    command = backends.seatbelt_command('/app/a"b', ["/app/.venv/lib", "/usr"], ["/app"])
    assert command[3:] == ["-DP0=/usr", "-DP1=/app", "-DP2=/app/.venv/lib", '-DP3=/app/a"b']
    actions = [line.split()[0] for line in command[2].splitlines()[-4:]]
    assert actions == ["(allow", "(deny", "(allow", "(allow"]
    assert "/app" not in command[2]
