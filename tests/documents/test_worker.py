import asyncio
import os
import select
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from lilith.documents import formats, worker
from lilith.documents.document import UnreadableError


@pytest.fixture
def fresh_pool():
    worker.pool.close()


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def test_a_worker_is_reused_after_a_result_or_a_refusal():
    pid = await worker.run(os.getpid)
    with pytest.raises(UnreadableError, match="cut short"):
        await worker.run(formats.read, b"PK\x03\x04", "a.zip")
    with pytest.raises(UnreadableError, match=r"damaged \(ValueError"):
        await worker.run(int, "x")
    assert await worker.run(os.write, 1, b"noise") == 5
    assert await worker.run(os.getpid) == pid != os.getpid()


async def test_a_slow_parser_is_killed_at_its_time_out(monkeypatch):
    pid = await worker.run(os.getpid)
    monkeypatch.setattr(worker, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(UnreadableError, match=r"took over 0\.1 seconds"):
        await worker.run(time.sleep, 60)
    assert not is_running(pid)


async def test_a_slow_parser_holds_up_no_other_and_ends_with_its_caller():
    pid = await worker.run(os.getpid)
    async with anyio.create_task_group() as group:
        group.start_soon(worker.run, time.sleep, 60)
        while any(idle.process.pid == pid for idle in worker.pool.idle):
            await anyio.lowlevel.checkpoint()
        assert await worker.run(os.getpid) != pid
        group.cancel_scope.cancel()
    assert not is_running(pid)


async def test_a_crash_is_reported_and_leaves_nothing_open(fresh_pool):
    before = set(os.listdir("/dev/fd"))
    with pytest.raises(UnreadableError, match="crashed"):
        await worker.run(os._exit, 1)
    assert len(os.listdir("/dev/fd")) <= len(before)
    assert await worker.run(abs, -1) == 1


def test_threads_and_loops_share_a_bounded_number_of_workers():
    with ThreadPoolExecutor(8) as threads:
        pids = set(threads.map(lambda _: asyncio.run(worker.run(os.getpid)), range(24)))
    assert len(pids) <= worker.MAX_WORKERS


def test_an_unguarded_script_runs_once_and_its_worker_dies_with_it(tmp_path):
    """The worker holds a pipe open while it parses, so the pipe's end is the worker's."""
    os.mkfifo(pipe := tmp_path / "pipe")
    parser = f"import time; held = open({str(pipe)!r}, 'w'); time.sleep(60)"
    (tmp_path / "script.py").write_text(
        "import asyncio\nfrom lilith.documents import worker\nprint('ran', flush=True)\n"
        f"asyncio.run(worker.run(exec, {parser!r}, {{}}))"
    )
    script = subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE)
    with pipe.open() as held:
        script.kill()
        assert script.communicate()[0] == b"ran\n"
        assert select.select([held], [], [], 20)[0]
