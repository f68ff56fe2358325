"""What run_python costs beyond its code: `python -m benchmarks.kernel`, from the project's root."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from lilith.tools.files import ls
from lilith.tools.python import run_python
from tests.support.tools import Bench

KERNELS, CELLS = 10, 100


async def timed(bench, code):
    start = time.perf_counter()
    await bench.text("run_python", code=code)
    return (time.perf_counter() - start) * 1000


async def main():
    first, later, calls = [], [], []
    for _ in range(KERNELS):
        with tempfile.TemporaryDirectory() as folder, Bench(Path(folder), run_python, ls) as bench:
            first.append(await timed(bench, "x = 1"))
            later += [await timed(bench, f"x + {n}") for n in range(CELLS)]
            calls.append(await timed(bench, f"for _ in range({CELLS}): tools.ls()") / CELLS)
    for name, times in ("first cell", first), ("later cell", later), ("tools.ls()", calls):
        print(f"{name}: median {statistics.median(times):.1f} ms, slowest {max(times):.1f} ms")


if __name__ == "__main__":
    asyncio.run(main())
