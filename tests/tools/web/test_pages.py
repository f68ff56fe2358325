import gzip
import json
import re
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.core.concurrency import together
from lilith.core.messages import ToolCall
from lilith.core.tool import ResultFilter
from lilith.tools.web import fetch_url, page_view
from lilith.tools.web.page_view import safe_name
from tests.support.pdfs import pdf
from tests.support.site import Page, redirect

APP = '<html><body><div id="root"></div><script src="/app.js"></script>'
BOT = '<html><body><form id="challenge-form">Checking your browser.</form>'
LOGIN = '<html><title>Sign in</title><body><form><input type="password"></form>'


def plain(text, **options):
    return Page(text, content_type="text/plain", **options)


async def test_a_page_is_fetched_once_and_cited_under_both_urls(bench, site):
    site.pages["/old"] = redirect("/new")
    site.pages["/new"] = "<h1>Kilns</h1>" + "".join(f"<p>Firing {n} went well." for n in range(900))
    run, old, new = bench(), f"{site.url}/old", f"{site.url}/new"
    step = await run.step("fetch_url", url=old)
    assert set(step.sources) == {old, new} and f"Redirected to {new}" in step.result.text
    offset = int(re.search(r"offset=(\d+)", step.result.text)[1])
    assert "Firing 899" in await run.text("fetch_url", url=old, offset=offset)
    assert "Firing 777" in await run.text("fetch_url", url=old, query="777")
    assert site.hits == ["/old", "/new"]


async def test_a_document_is_read_and_searched_by_its_pages(bench, site):
    firms = ("Auk", "Tern", "Skua")
    drawn = [f"BT /F1 12 Tf 72 700 Td (The work was let to {firm}.) Tj ET" for firm in firms]
    site.pages["/a.pdf"] = Page(pdf(*drawn), content_type="application/pdf")
    site.pages["/"] = "<p>The harbour is open."
    run, url = bench(), f"{site.url}/a.pdf"
    step = await run.step("fetch_url", url=url, pages=2)
    assert "## Page 2" in step.result.text and step.sources == (url,)
    assert [firm for firm in firms if firm in step.result.text] == ["Tern"]
    found = await run.text("fetch_url", url=url, pages="2-3", query="work let")
    assert [firm for firm in firms if firm in found] == ["Tern", "Skua"]
    assert "3" in await run.error("fetch_url", url=url, pages="9")
    assert site.hits == ["/a.pdf"]
    assert "harbour is open" in await run.text("fetch_url", url=site.url, pages="1")
    assert "has no pages" in await run.error("fetch_url", url=site.url, pages="2")


async def test_the_cache_is_bounded_and_knows_headers(bench, site, monkeypatch):
    monkeypatch.setattr(page_view, "MAX_BYTES", 25)
    site.pages["/"] = plain("ten bytes.")
    run = bench()
    for token in "abacab":
        await run.text("fetch_url", url=site.url, headers={"x-token": token})
    assert [sent["x-token"] for sent in site.headers] == list("abcb")


async def test_dead_links_are_not_the_tools_fault(bench, site, private, monkeypatch):
    monkeypatch.setenv("LILITH_ALLOW_HOSTS", "127.0.0.1")
    private.shutdown()
    private.server_close()
    site.pages["/down"] = Page("<p>Sorry.", 500)
    for url in (f"{site.url}/gone", f"{site.url}/down", "http://gone.test/", private.url):
        step = await bench().step("fetch_url", url=url)
        assert step.fate == "error" and "wayback" in step.result.text


async def test_an_apis_own_message_is_passed_on(bench, site):
    site.pages["/"] = Page('{"error": "year is required"}', 400, "application/json")
    assert "year is required" in await bench().error("fetch_url", url=site.url)


@pytest.mark.parametrize(
    ("html", "status", "cause", "names_browser"),
    [
        (APP, 200, "JavaScript", True),
        (BOT, 403, "bot check", True),
        (BOT, 503, "bot check", True),
        (LOGIN, 401, "login wall", False),
    ],
    ids=["script", "bot-403", "bot-503", "login"],
)
async def test_a_wall_is_named(bench, site, monkeypatch, html, status, cause, names_browser):
    site.pages["/"] = Page(html, status)
    monkeypatch.setattr(fetch_url.chromium, "find", lambda settings: "chromium")
    for installed, advice in ((True, "browse renders"), (False, "--extra browser")):
        monkeypatch.setattr(fetch_url, "installed", lambda extra, installed=installed: installed)
        message = await bench().error("fetch_url", url=site.url)
        assert cause in message and (advice in message) == names_browser


async def test_under_as_of_a_live_page_says_so_but_data_stays_data(bench, site):
    site.pages["/"] = Page('{"depth": 100}', content_type="application/json")
    run = bench(as_of="2020-03-01")
    assert "today's version, and could not be dated" in await run.text("fetch_url", url=site.url)
    unfiltered = ResultFilter(ToolCall("fetch_url"), (), str)
    output = await fetch_url.fetch_url(run.dispatcher._context(run.scope, unfiltered), site.url)
    assert json.loads(output.whole) == {"depth": 100}


async def test_media_is_sent_to_download(bench, site):
    site.pages["/a.wav"] = Page(b"RIFF\0\0\0\0WAVE" + bytes(50), content_type="audio/wav")
    assert "download can save" in await bench().error("fetch_url", url=f"{site.url}/a.wav")


async def test_downloads_never_overwrite(bench, site):
    site.pages["/a.csv"] = plain("new")
    run = bench()
    run.workspace.write("a.csv", b"mine")
    await together([partial(run.text, "download", url=f"{site.url}/a.csv")] * 3)
    saved = {
        name: (run.workspace.read(name), run.workspace.origin(name))
        for name in run.workspace.files()
    }
    assert saved == {"a.csv": (b"mine", None)} | {
        f"a-{n}.csv": (b"new", "downloaded") for n in (2, 3, 4)
    }


@pytest.mark.parametrize(
    ("path", "suggested", "name", "expected"),
    [
        ("/d/My%20r%C3%A9sum%C3%A9.pdf?x=1", "", "", "My_résumé.pdf"),
        ("/2401.12345v2", "", "", "2401.12345v2.pdf"),
        ("/", "", "", "download.pdf"),
        ("/get", 'attachment; filename="../../.env"', "", "env.pdf"),
        ("/get", "attachment; filename*=UTF-8''%C3%A9.tar.gz", "", "é.tar.gz"),
        ("/get", 'attachment; filename="theirs.pdf"', "..\\-mine.pdf", "mine.pdf"),
    ],
)
async def test_a_download_gets_a_safe_name(bench, site, path, suggested, name, expected):
    site.pages[path] = Page("x", 200, "application/pdf", {"content-disposition": suggested})
    run = bench()
    assert f"Saved as {expected} " in await run.text("download", url=site.url + path, name=name)
    assert run.workspace.files() == [expected]


@given(st.text(max_size=400))
def test_any_name_is_made_safe(name):
    safe = safe_name(name, "")
    assert re.fullmatch(r"\w[\w.-]*", safe) and len(safe.encode()) < 150


async def test_a_page_in_place_of_a_file_is_pointed_out(bench, site):
    site.pages["/a.pdf"] = LOGIN
    assert "web page" in await bench().text("download", url=f"{site.url}/a.pdf")


@pytest.mark.parametrize("body", [b"the answers", gzip.compress(b"the answers" * 9)], ids=len)
async def test_a_leak_is_not_saved_and_flags_the_run(bench, site, body):
    site.pages["/a"] = plain(body)
    run = bench(withhold_leaks=True)
    run.dispatcher.withheld = lambda source: "the answers" in source.text
    step = await run.step("download", url=f"{site.url}/a")
    assert step.withheld == (f"{site.url}/a",) and not run.workspace.files()
