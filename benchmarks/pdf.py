"""Time and peak memory of reading a generated PDF, at growing sizes.

Run from the repository's root: python -m benchmarks.pdf
"""

import asyncio
import random
import resource
import sys
import time

from lilith.documents import formats, worker
from tests.support.pdfs import lines, pdf, text

WORDS = ["clay", "kiln", "the", "of", "firing", "glaze", "and", "temperature", "in", "porcelain"]
SIZES = (125, 250, 500, 1000, 2000)


def page(chance: random.Random) -> str:
    """Two columns of 45 lines above a table of 10 rows by 8: about 620 words."""
    prose = "".join(
        lines(x, 750, *(" ".join(chance.choices(WORDS, k=6)) for _ in range(45))) for x in (40, 330)
    )
    places = [(40 + 65 * column, 180 - 14 * row) for row in range(10) for column in range(8)]
    return prose + "".join(text(x, y, f"{chance.randrange(10**5):,}") for x, y in places)


async def measure(pages: int) -> str:
    chance = random.Random(0)
    data = pdf(*(page(chance) for _ in range(pages)))
    worker.pool.close()  # so that the time includes starting a worker, and the peak is this file's
    start = time.perf_counter()
    document = await worker.run(formats.read, data, "generated.pdf")
    seconds = time.perf_counter() - start
    assert document.text.count("## Page ") == pages
    usage = await worker.run(resource.getrusage, resource.RUSAGE_SELF)
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cpu = usage.ru_utime + usage.ru_stime
    return f"| {pages} | {len(data) / 2**20:.1f} | {seconds:.1f} | {cpu:.1f} | {peak:.0f} |"


async def main() -> None:
    print("| pages | file MB | seconds | CPU seconds | worker's peak MB |\n" + "|---" * 5 + "|")
    for pages in SIZES:
        print(await measure(pages), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
