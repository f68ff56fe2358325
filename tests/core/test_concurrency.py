import asyncio
import threading

import pytest

from lilith.core import concurrency
from lilith.core.concurrency import in_thread


async def test_no_job_waits_for_a_thread():
    together = threading.Barrier(50, timeout=60)
    places = await asyncio.gather(*(in_thread(together.wait) for _ in range(50)))
    assert sorted(places) == list(range(50))


async def test_no_job_is_lost_to_a_thread_that_is_ending(monkeypatch):
    monkeypatch.setattr(concurrency, "IDLE_SECONDS", 0.0001)
    done = [await asyncio.wait_for(in_thread(n.__neg__), 60) for n in range(500)]
    assert done == [-n for n in range(500)]


async def test_stop_iteration_in_a_thread_reaches_the_caller():
    with pytest.raises(RuntimeError, match="StopIteration"):
        await asyncio.wait_for(in_thread(iter([]).__next__), 60)
