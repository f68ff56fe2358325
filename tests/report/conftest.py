import shutil
from contextlib import contextmanager

import pytest

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the browser extra")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report as a file, and fails if it makes a request or logs an error."""

    @contextmanager
    def open_(html, **options):
        (file := tmp_path / "report.html").write_text(html, encoding="utf-8")
        requests, errors = [], []
        with browser.new_context(offline=True, **options) as context:
            page = context.new_page()
            page.set_default_timeout(10_000)
            page.on("request", lambda request: requests.append(request.url))
            page.on("pageerror", errors.append)
            page.on("console", lambda said: said.type == "error" and errors.append(said.text))
            page.goto(file.as_uri())
            yield page
        assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
        assert not errors

    return open_
