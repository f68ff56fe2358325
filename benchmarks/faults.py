"""Scripted questions with real tools, a provider that fails one call in five, and SIGKILL.

Run it from the project's root: python -m benchmarks.faults
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.support.faults import Trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=300)
    parser.add_argument("--kills", type=int, default=12)
    parser.add_argument("--seed", type=int, default=1)
    given, started = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        found = Trial(Path(folder), given.questions, given.seed).run(given.kills)
        if not found.is_clean:
            print(Path(folder, "output.txt").read_text()[-4000:], file=sys.stderr)
    faults = ", ".join(f"{name} {count}" for name, count in sorted(found.faults.items()))
    print(f"Right answers: {found.right} of {found.questions} (exit code {found.exit_code})")
    print(f"Calls: {found.calls}, of which {found.faults.total()} failed ({faults})")
    print(f"Kills: {found.kills}, after which {found.resumed} questions went on in mid-run")
    print(f"Finished steps paid for twice: {found.paid_twice or 0}")
    print(f"Processes left: {found.processes_left or 0}")
    print(f"Descriptors left, beside the log file: {found.descriptors_left or 0}")
    print(f"Temporary files left: {found.files_left or 0}")
    print(f"Time: {time.monotonic() - started:.0f} s")
    sys.exit(0 if found.is_clean else 1)


if __name__ == "__main__":
    main()
