"""How a batch's time and memory grow with its size. The model is scripted, and answers at once.

Each question reads an attachment and then answers. Each size runs in a process of its own.
Run it from the project's root: python -m benchmarks.batch
"""

import multiprocessing
import re
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import lilith

SIZES = (300, 3000)


class Reader(lilith.ScriptedModel):
    async def complete(self, request: lilith.Request) -> lilith.Reply:
        self.requests.clear()  # which would keep every request
        return await super().complete(request)


def script(request: lilith.Request) -> str | lilith.ToolCall:
    if results := request.messages[-1].results:
        return "FINAL ANSWER: " + re.findall(r"figure=(\d+)", results[0].text)[0]
    return lilith.ToolCall("read_file", {"path": "ledger.txt"})


def measure(size: int) -> tuple[float, float, float, float]:
    """Seconds, CPU seconds, seconds to go over the finished batch again, and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        (ledger := Path(folder, "ledger.txt")).write_text("figure=7919")
        rows = [
            {"id": n, "question": f"What figure has entry {n}?", "answer": 7919, "file": ledger}
            for n in range(size)
        ]

        def timed(rows: list[dict], out: str) -> tuple[float, float]:
            started, cpu = time.perf_counter(), time.process_time()
            done = lilith.gaia.run(
                rows, out=Path(folder, out), model=Reader(script), concurrency=16
            )
            assert sum(row["correct"] for row in done) == len(rows)
            return time.perf_counter() - started, time.process_time() - cpu

        timed(rows[:16], "imports")
        seconds, cpu = timed(rows, "batch")
        again, _ = timed(rows, "batch")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, cpu, again, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    print("Questions  Seconds  CPU seconds  Rerun seconds  Peak MB")
    times = []
    for size in SIZES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, cpu, again, peak = pool.submit(measure, size).result()
        print(f"{size:9}  {seconds:7.1f}  {cpu:11.1f}  {again:13.1f}  {peak:7.0f}")
        times.append((seconds, cpu))
    (small, small_cpu), (large, large_cpu) = times
    print(f"Ratio: {large / small:.1f} in time, {large_cpu / small_cpu:.1f} in CPU time")


if __name__ == "__main__":
    main()
