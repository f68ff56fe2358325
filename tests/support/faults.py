"""A batch against a faulty provider, killed at random moments and started again until it is done.

The model is scripted, and takes each answer from what a real tool returned.
"""

import json
import os
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

import psutil

from lilith.batches.score import score_batch
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from tests.support.provider import HTML, Fail, Provider, Reset, Say, Stall, call
from tests.support.site import Site

FAULT_RATE = 0.2
FAULTS = {
    "429": lambda reply: Fail(429, retry_after=0.1),
    "500": lambda reply: Fail(500),
    "503": lambda reply: Fail(503),
    "reset": lambda reply: Reset(),
    "reset in mid-stream": lambda reply: replace(reply, end="reset"),
    "stall": lambda reply: Stall(),
    "stall in mid-stream": lambda reply: replace(reply, end="stall"),
    "cut stream": lambda reply: replace(reply, end="cut"),
    "HTML with status 200": lambda reply: HTML,
}
# The real command with shorter waits. As it exits, it lists the descriptors that it has left open.
COMMAND = """
import atexit, json, os, sys

def descriptors():
    paths = [f"/dev/fd/{number}" for number in os.listdir("/dev/fd")]
    return {path: os.path.realpath(path) for path in paths if os.path.exists(path)}

def report(before=descriptors()):
    left = [target for path, target in descriptors().items() if path not in before]
    with open("descriptors.json", "w") as file:
        json.dump([target for target in left if not target.endswith("lilith.log")], file)

atexit.register(report)
import httpx, openai  # now, or on a busy machine their import would count as a stall
from lilith.cli import main
from lilith.providers import endpoint, retry
endpoint.STALL_SECONDS, retry.FIRST_WAIT_SECONDS = float(sys.argv.pop(1)), 0.05
main()
"""


@dataclass
class Figures:
    questions: int
    right: int = 0
    calls: int = 0
    faults: Counter = field(default_factory=Counter)
    kills: int = 0
    resumed: int = 0  # journals that went on after a kill
    exit_code: int | None = None
    paid_twice: list = field(default_factory=list)
    processes_left: list = field(default_factory=list)
    descriptors_left: list = field(default_factory=list)
    files_left: list = field(default_factory=list)

    @property
    def is_clean(self):
        left = self.processes_left + self.descriptors_left + self.files_left
        return (self.right, self.exit_code, self.paid_twice, left) == (self.questions, 0, [], [])


def figure(number):
    return number * 7919 + 13


class Trial:
    def __init__(self, folder, questions, seed, stall_seconds=2.0):
        self.folder, self.seed, self.stall_seconds = folder, seed, stall_seconds
        self.figures = Figures(questions)
        self.asked = {}  # for each question and turn, the times at which the provider was asked
        self.finished = {}  # and the time at which a journal first had the reply
        self.children = set()
        self.lock = threading.Lock()

    def run(self, kills):
        """Each kill comes a random moment after a random call."""
        dice = random.Random(self.seed)
        span = 2 * self.figures.questions // max(kills, 1)
        with Provider() as self.provider, Site() as self.site:
            self.provider.script = self.reply
            self.write_questions()
            for _ in range(kills):
                self.run_once(self.figures.calls + dice.randint(2, span), dice.uniform(0, 0.05))
            self.figures.exit_code = self.run_once(float("inf"), 0)
        self.take_stock()
        return self.figures

    def write_questions(self):
        (self.folder / "tmp").mkdir()
        with (self.folder / "questions.jsonl").open("w") as file:
            for n in range(self.figures.questions):
                row = {"id": n, "question": f"What figure has entry #{n}#?", "answer": figure(n)}
                if n % 2:
                    self.site.pages[f"/{n}"] = f"<p>The ledger gives figure={figure(n)} here.</p>"
                else:
                    (self.folder / f"{n}.txt").write_text(f"figure={figure(n)}\n")
                    row["file_name"] = f"{n}.txt"
                print(json.dumps(row), file=file)

    def reply(self, seen):
        results = seen.results
        n = int(re.search(r"#(\d+)#", seen.text)[1])
        with self.lock:
            times = self.asked.setdefault((n, len(results) + 1), [])
            times.append(time.time())
            self.figures.calls += 1
            dice = random.Random(f"{self.seed} {n} {len(results)} {len(times)}")
            reply = self.solve(n, results)
            if dice.random() >= FAULT_RATE:
                return reply
            self.figures.faults[name := dice.choice(list(FAULTS))] += 1
        return FAULTS[name](reply)

    def solve(self, n, results):
        if found := results and re.search(r"figure=(\d+)", results[-1]):
            return Say(f"FINAL ANSWER: {found[1]}")
        if not results:
            return call("write_file", path="notes.txt", content=f"Looking for entry {n}.")
        if n % 2:
            return call("fetch_url", url=f"{self.site.url}/{n}")
        if n % 10:
            return call("read_file", path=f"{n}.txt")
        return call("run_python", code=f"print(open('{n}.txt').read())")

    def run_once(self, last_call, delay):
        run = ["gaia", "run", "--data", "questions.jsonl", "--out", "batch"]
        arguments = [*run, "--concurrency", "8", "-m", "deepseek"]
        own = {
            "LILITH_HOME": str(self.folder / "home"),
            "LILITH_ALLOW_HOSTS": self.site.host,
            "TMPDIR": str(self.folder / "tmp"),
        }
        with (self.folder / "output.txt").open("a") as output:
            process = psutil.Popen(
                [sys.executable, "-c", COMMAND, str(self.stall_seconds), *arguments],
                cwd=self.folder,
                env=os.environ | self.provider.environment() | own,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        while process.poll() is None:
            is_time = self.figures.calls >= last_call
            time.sleep(delay if is_time else 0.02)
            with suppress(psutil.NoSuchProcess):
                self.children.update(process.children(recursive=True))
                if is_time:
                    process.kill()
                    self.figures.kills += 1
                    break
        code = process.wait()
        self.read_journals()
        return code

    def read_journals(self):
        self.figures.resumed = 0
        for path in self.folder.glob("batch/runs/*/*/journal.jsonl"):
            with suppress(UsageError):  # killed before its first line
                journal = Journal.read(path)
                self.figures.resumed += any(event.kind == "resume" for event in journal.events)
                for step in journal.steps.values():
                    if turn := re.fullmatch(r"turn\.(\d+)/model", step.key):
                        self.finished.setdefault((int(path.parts[-3]), int(turn[1])), step.time)

    def take_stock(self):
        figures, folder = self.figures, self.folder
        figures.right = score_batch(folder / "batch").correct
        figures.paid_twice = [key for key, at in self.finished.items() if self.asked[key][-1] > at]
        deadline = time.monotonic() + 5
        while (alive := list(filter(is_alive, self.children))) and time.monotonic() < deadline:
            time.sleep(0.05)
        figures.processes_left = [process.cmdline() for process in alive]
        figures.descriptors_left = json.loads((folder / "descriptors.json").read_text())
        figures.files_left = [*folder.rglob("*.part"), *(folder / "tmp").iterdir()]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
