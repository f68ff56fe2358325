"""What a table's row costs Lilith itself, in CPU time and memory, with a scripted model.

    python -m benchmarks.table 200
    python -m benchmarks.table 2000

Each invented lease has about 20,000 characters of plain text, and is asked for three columns.
"""

import argparse
import os
import re
import resource
import tempfile
import time
from pathlib import Path

import lilith

COLUMNS = {
    "Rent (number)": "What is the yearly rent?",
    "Ends (date)": "When does the lease end?",
    "Keys": "Who holds the keys?",
}
CLAUSES = "".join(
    f"Clause {n}. The tenant keeps yard {n} and its gutters clean.\n\n" for n in range(350)
)


class Reader(lilith.Model):
    """Answers from the lease that it is shown, and keeps no request."""

    name = "scripted"

    async def complete(self, request):
        shown = request.messages[0].text
        document = re.search(r"From (\S+), give", shown)[1]
        rent = re.search(r"rent is (€[\d,]+\d)", shown)
        reply = (
            f"Rent: {rent[1]} [1]\nEnds: 2 May 2027 [2]\nKeys: Ann Brask [3]\n\n"
            f'[1] {document} "{rent[0]}"\n[2] {document} "ends on 2 May 2027"\n'
            f'[3] {document} "Ann Brask holds the keys"'
        )
        return await lilith.ScriptedModel([reply]).complete(request)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LILITH_HOME"] = f"{scratch}/home"
        folder = Path(scratch, "leases")
        folder.mkdir()
        for number in range(rows):
            terms = f"The yearly rent is €{40_000 + number:,}. The lease ends on 2 May 2027."
            text = f"{CLAUSES}{terms} Ann Brask holds the keys.\n"
            (folder / f"lease{number}.txt").write_text(text)
        for title in ("filling in", "the same again"):
            start = time.process_time()
            table = lilith.table(folder, COLUMNS, agent=lilith.Agent(model=Reader()))
            seconds = (time.process_time() - start) / rows
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
            ticks = sum(cell.verdict == "ok" for row in table.rows for cell in row.cells.values())
            print(f"{title}: {seconds:.3f} CPU s a row, peak {peak} MB, {ticks:,} cells ok")


if __name__ == "__main__":
    main()
