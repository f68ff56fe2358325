"""Time of one recall, from opening the file to the worded result, among generated entries.

Run from the repository's root: python -m benchmarks.memory
"""

import asyncio
import itertools
import random
import statistics
import string
import tempfile
import time
from pathlib import Path

from lilith.memory.recall import MemoryReader
from lilith.memory.store import Memory, MemoryEntry

SIZES = (1000, 10_000, 100_000)
QUERIES = 200
chance = random.Random(0)
WORDS = [
    "".join(chance.choices(string.ascii_lowercase, k=chance.randint(4, 9))) for _ in range(30_000)
]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def sentence(length: int) -> str:
    """Words as frequent as a language's are: the commonest is in three entries of four."""
    return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=length))


QUESTIONS = {
    "12 words": lambda: sentence(12),
    "100 words": lambda: sentence(100),
    "the commonest words alone": lambda: " ".join(chance.sample(WORDS[:8], 4)),
}


async def measure(memory: Memory, size: int) -> None:
    with memory.changing() as change:
        for number in range(size):
            change.add(MemoryEntry("fact" if number % 2 else "episode", sentence(14), sentence(3)))
    for name, question in QUESTIONS.items():
        times = []
        for text in [question() for _ in range(QUERIES)]:
            start = time.perf_counter()
            recall = await MemoryReader(memory.path).recall(None, text, "", planning=False)
            times.append(1000 * (time.perf_counter() - start))
            assert recall.ids
        median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"| {size:,} | {name} | {median:.1f} | {slow:.1f} |", flush=True)


async def main() -> None:
    print("| entries | question | median ms | 95th percentile ms |\n" + "|---" * 4 + "|")
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            await measure(Memory(Path(folder, "memory.sqlite")), size)


if __name__ == "__main__":
    asyncio.run(main())
