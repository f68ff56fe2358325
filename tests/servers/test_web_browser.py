import shutil
import time

import pytest

pytest.importorskip("gradio")
pytest.importorskip("playwright")

from playwright.sync_api import expect, sync_playwright

from lilith.servers.web import gate, visitors
from lilith.servers.web.app import make_app
from lilith.settings import load_settings
from tests.report.conftest import OFFLINE
from tests.support.provider import Provider, Say, Stall, call
from tests.support.serving import serving

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
LOOPBACK_ONLY = [*OFFLINE[:-1], f"{OFFLINE[-1]}, EXCLUDE 127.0.0.1"]
MARKUP = "<img id=planted src=x> ![a](http://127.0.0.1:1/a.png) {{value}} ${6*7} @children"


class Site:
    def __init__(self, browser, url, provider):
        self.browser, self.url, self.provider, self.elsewhere = browser, url, provider, []

    def visit(self):
        context = self.browser.new_context()
        context.set_default_timeout(60_000)
        context.route(lambda url: not url.startswith(f"{self.url}/"), self.abort)
        page = context.new_page()
        page.goto(self.url)
        page.get_by_label("Password").fill("open sesame")
        page.keyboard.press("Enter")
        page.get_by_text("What would you like").wait_for()
        return page

    def abort(self, route):
        self.elsewhere.append(route.request.url)
        route.abort()


@pytest.fixture
def site(monkeypatch):
    expect.set_options(timeout=30_000)
    with Provider() as provider, sync_playwright() as driver:
        for name, value in provider.environment().items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("LILITH_WEB_PASSWORD", "open sesame")
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=LOOPBACK_ONLY)
        with serving(make_app(load_settings(builtin_tools=("read_file", "write_file")))) as url:
            yield (site := Site(browser, url, provider))
            browser.close()
    assert not site.elsewhere


def ask(page, question):
    page.get_by_placeholder("Ask a question").fill(question)
    page.get_by_placeholder("Ask a question").press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_two_visitors_share_nothing(site, tmp_path):
    first, second = site.visit(), site.visit()
    (tmp_path / "notes.txt").write_text("The kiln was fired eleven times.")
    site.provider.play(
        call("read_file", path="notes.txt"),
        call("write_file", path="out/tally 1.csv", content="firings,11"),
        Say(f'Eleven. [1]\n\n{MARKUP}\n[1] notes.txt "The kiln was fired eleven times."'),
        Say("Nothing yet."),
    )
    first.locator("input[type=file]").set_input_files(tmp_path / "notes.txt")
    expect(first.locator(".thumbnail-item")).to_have_attribute("title", "notes.txt")
    ask(first, "How often was the kiln fired?")
    expect(first.locator(".sources")).to_contain_text("✓ verified")
    expect(first.locator(".facts")).to_contain_text("$0.00")
    expect(first.locator(".answer")).to_contain_text("{{value}} ${6*7} @children")
    assert first.locator(".chat img").count() == 0
    links = [first.get_by_role("link", name=name) for name in ("tally 1.csv", "Report")]
    made, report = (f"{site.url}/{link.get_attribute('href')}" for link in links)
    assert first.request.get(made).text() == "firings,11"
    assert "How often was the kiln fired?" in first.request.get(report).text()

    ask(second, "What was I told?")
    expect(second.locator(".answer")).to_have_text("Nothing yet.")
    assert "kiln" not in site.provider.requests[-1].text + second.content()
    assert [second.request.get(url).status for url in (made, report)] == [404, 404]
    press(first, "New chat")
    expect(first.get_by_text("What would you like")).to_be_visible()


def test_a_long_chat_keeps_its_end_and_its_controls_in_view(site):
    page = site.visit()
    page.set_viewport_size({"width": 375, "height": 600})
    site.provider.play(Say("A line.\n\n" * 60), Stall())
    ask(page, "Say much.")
    expect(page.locator(".facts")).to_be_in_viewport()
    page.get_by_text("Say much.").scroll_into_view_if_needed()
    ask(page, "And more.")
    expect(page.locator(".working")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Stop")).to_be_in_viewport()
    expect(page.locator(".asked")).to_have_text(["Say much.", "And more."])


def test_an_upload_that_is_too_large_is_refused_before_it_is_sent(site, tmp_path):
    page, sent = site.visit(), []
    page.on("request", lambda request: sent.append(request.url))
    with (large := tmp_path / "large.bin").open("wb") as file:
        file.truncate(gate.MAX_UPLOAD_BYTES + 1)
    page.locator("input[type=file]").set_input_files(large)
    expect(page.locator(".toast-body")).to_contain_text("large.bin")
    assert not [url for url in sent if f"{gate.UPLOAD}?" in url]


def test_a_plan_is_reviewed_and_a_run_is_stopped_resumed_and_left(site, home, monkeypatch):
    page = site.visit()
    plans = [call("write_todos", todos=[step]) for step in ("Guess", "Count the firings")]
    site.provider.play(*plans, Stall())
    page.get_by_label("Let me approve a plan").check()
    ask(page, "How often was the kiln fired?")
    expect(page.locator(".plan")).to_contain_text("Guess")
    page.get_by_placeholder("What to change").fill("Do not guess")
    press(page, "Send back")
    expect(page.locator(".plan")).to_contain_text("Count the firings")
    assert "Do not guess" in site.provider.requests[-1].text
    page.reload()
    press(page, "Approve")
    expect(page.locator(".working")).to_contain_text("$0.00")
    expect(page.locator(".steps")).to_contain_text("write_todos")
    press(page, "Stop")
    expect(page.locator(".facts")).to_contain_text("interrupted")
    press(page, "Resume")
    expect(page.locator(".working")).to_be_visible()

    monkeypatch.setattr(visitors, "GRACE_SECONDS", 0)
    page.close()
    (journal,) = home.glob("visitors/*/runs/*/journal.jsonl")
    deadline = time.monotonic() + 30
    while journal.read_text().count('"status":"interrupted"') < 2:
        assert time.monotonic() < deadline
        time.sleep(0.05)
