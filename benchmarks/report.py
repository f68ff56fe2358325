"""Time and size of a scripted batch's report, and what tracing adds to the end of a run.

Run from the repository's root: python -m benchmarks.report
"""

import os
import random
import shutil
import socket
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

from playwright.sync_api import sync_playwright

import lilith
from lilith.batches.score import score_batch
from lilith.report.run_report import batch_report
from tests.report.conftest import OFFLINE
from tests.support.site import Site

QUESTIONS, CALLS = 300, 10
PROSE = " ".join(topics.values())
chance = random.Random(0)


def read(page: int) -> str:
    """Read a page."""
    start = chance.randrange(len(PROSE) - 8000)
    return PROSE[start : start + 8000]


def script(request):
    done = sum(len(message.results) for message in request.messages)
    return lilith.ToolCall("read", {"page": done}) if done < CALLS else "FINAL ANSWER: 1"


def timed(label, action):
    began = time.perf_counter()
    value = action()
    print(f"{label}: {time.perf_counter() - began:.2f} s")
    return value


def reports(folder: Path) -> None:
    rows = [{"Question": f"Question {n}?", "Final answer": str(n % 2)} for n in range(QUESTIONS)]
    lilith.gaia.run(rows, model=lilith.ScriptedModel(script), tools=[read], out=folder)
    html = timed("making the report", lambda: batch_report(score_batch(folder).to_dict()))
    print(f"size: {(folder / 'report.html').write_bytes(html.encode()) / 1e6:.1f} MB")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page()
        timed("loading it", lambda: page.goto((folder / "report.html").as_uri()))
        page.locator("#tasks td button").first.focus()
        timed("opening a run", lambda: (page.keyboard.press("Enter"), page.inner_text("dialog h1")))


def tracing() -> None:
    def ask():
        lilith.ask("Question?", model=lilith.ScriptedModel(script), tools=[read])

    timed("a run, untraced", ask)
    with Site() as collector, socket.create_server(("127.0.0.1", 0)) as silent:
        collector.pages["/v1/traces"] = ""
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
        timed("the first traced run", ask)
        timed("a later traced run", ask)
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        timed("a run whose collector hangs", ask)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LILITH_HOME"] = scratch
        reports(Path(scratch) / "batch")
        tracing()
