import subprocess
from contextlib import AsyncExitStack

import pytest

from lilith.settings import Settings
from lilith.tools.browser import chromium, session
from lilith.tools.browser.tools import browse, browser_action
from lilith.tools.reading import read_file
from tests.support.tools import Bench


@pytest.fixture
def needs_chromium(monkeypatch):
    if not chromium.available(Settings()):
        pytest.skip("needs Chromium and the browser extra")
    monkeypatch.setattr(session, "QUIET_SECONDS", 0.3)


@pytest.fixture
async def browsing(needs_chromium, tmp_path):
    """Makes an agent's Bench, whose browser ends with the test."""

    def make(**options):
        bench = stack.enter_context(Bench(tmp_path, browse, browser_action, read_file, **options))
        stack.push_async_exit(bench.services.own)
        return bench

    async with AsyncExitStack() as stack:
        yield make


@pytest.fixture
def leftovers(monkeypatch, tmp_path_factory):
    """Lists the processes of this test's browsers, known by the folder of their profiles."""
    folder = str(tmp_path_factory.mktemp("profiles"))
    monkeypatch.setattr("tempfile.tempdir", folder)
    monkeypatch.setenv("TMPDIR", folder)

    def running():
        lines = subprocess.check_output(["ps", "-Aww", "-o", "args"], text=True).splitlines()
        return [line for line in lines if f"--user-data-dir={folder}" in line]

    return running


@pytest.fixture(autouse=True)
def isolated_network(names, fresh_gates):
    """Resolve only known names, and start each test with no rate limit pending."""
