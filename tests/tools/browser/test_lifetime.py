import os
import signal
import subprocess
import sys
import time

import pytest

from lilith.core.guards import PastCall, dedup
from lilith.core.messages import Message, ToolCall, ToolResult
from lilith.core.tool import Resources
from lilith.tools.browser.tools import page_reminder

ORDER = "<p>Rope</p><button onclick=\"fetch('/order'); this.after('Ordered')\">Order</button>"
WAITING_RUN = """
import sys, threading, lilith
@lilith.tool
def wait():
    print("open", flush=True)
    threading.Event().wait()
browse = lilith.ToolCall("browse", {"url": sys.argv[1]})
model = lilith.ScriptedModel([browse, lilith.ToolCall("wait")])
lilith.ask("Go on.", model=model, tools=[wait], builtin_tools=["browse"])
"""


def resumed(run, *calls):
    """As after a resume: the calls are in the log, though this process made none of them."""
    run.dispatcher.log.calls += [PastCall(call, 0, "ok") for call in calls]
    return run


async def test_a_page_that_was_only_read_is_opened_again_for_an_action(browsing, site):
    site.pages["/"] = ORDER
    run = resumed(browsing(), ToolCall("browse", {"url": site.url}))
    assert "with its label" in await run.error("browser_action", action="click", target="1")
    assert "Ordered" in await run.text("browser_action", action="click", target="[1] Order")


async def test_a_page_that_was_operated_is_lost_and_nothing_is_repeated(browsing, site):
    click = {"action": "click", "target": "Order"}
    calls = ToolCall("browse", {"url": site.url}), ToolCall("browser_action", click)
    assert "was lost" in await resumed(browsing(), *calls).error("browser_action", **click)
    assert not site.hits


async def test_an_action_goes_to_the_page_last_asked_for_even_by_a_duplicate(browsing, site):
    site.pages.update({"/": ORDER, "/other": "<button>Cancel</button>"})
    run = browsing()
    run.dispatcher.guards = [dedup]
    for url in (site.url, f"{site.url}/other", site.url):
        step = await run.step("browse", url=url)
    assert step.fate == "reused"
    said = await run.text("browser_action", action="click", target="1")
    assert "Ordered" in said and "afresh" in said
    assert "no control" in await run.error("browser_action", action="click", target="2")


def test_the_model_is_told_once_that_its_page_was_lost():
    history = [Message("user", (ToolResult("1", "browser_action", "Clicked."),))]
    remind = page_reminder(Resources())
    assert "was lost" in remind(history) and remind(history) is None
    fresh = page_reminder(Resources())
    assert fresh([]) is None and fresh(history) is None


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_browser_outlives_its_run(needs_chromium, site, leftovers, ending):
    site.pages["/"] = ORDER
    command = [sys.executable, "-c", WAITING_RUN, site.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as run:
        try:
            assert run.stdout.readline() == b"open\n" and leftovers()
            # A terminal sends Ctrl-C to the whole group.
            (os.killpg if ending == signal.SIGINT else os.kill)(run.pid, ending)
            run.wait(60)
        finally:
            run.kill()
    deadline = time.monotonic() + 60
    while leftovers() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not leftovers()
