import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from lilith.core.concurrency import together
from lilith.core.errors import NewerFormatError, UsageError
from lilith.core.tool import tool
from lilith.tools.http import client
from lilith.tools.http.cache import MARKER, CacheEntry, cached, open_cache, web_used
from lilith.tools.http.client import Fetched
from lilith.tools.media.tools import youtube_transcript
from lilith.tools.services import Ctx
from lilith.tools.web.crossref import count_journal_articles
from lilith.tools.web.fetch_url import fetch_url
from lilith.tools.web.papers import arxiv_search
from lilith.tools.web.search import web_search
from lilith.tools.web.wayback import wayback
from lilith.tools.web.wikipedia import wikipedia
from tests.support.site import Page, redirect
from tests.support.tools import Bench

SAMPLE = Path(__file__).parents[3] / "fixtures/web-cache-1"
# What the sample answers: a call for each kind of entry, and words of its result.
SAMPLE_CALLS = [
    (web_search, {"query": "Arlen kilns"}, "41 kilns"),
    (fetch_url, {"url": "https://kiln.test/"}, "forty-one kilns"),
    (wikipedia, {"title": "Kiln"}, "A kiln is an oven"),
    (wayback, {"url": "https://kiln.test/", "date": "2020"}, "thirty kilns"),
    (arxiv_search, {"query": "kilns"}, "On kilns"),
    (count_journal_articles, {"journal": "Nature", "since": "2020"}, "1234"),
    (youtube_transcript, {"url": "aB3-dE6_gH9"}, "Hot clay"),
]
KEY = "a-long-secret-key"


def text(words):
    return Page(words, content_type="text/plain")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "web"


@pytest.fixture
def run(bench, folder):
    return partial(bench, web_cache=folder)


@pytest.fixture
def searxng(site, monkeypatch):
    monkeypatch.setenv("SEARXNG_URL", site.url)
    monkeypatch.setenv("LILITH_SEARCH", "searxng")
    site.pages["/search"] = json.dumps({"results": [{"url": "https://a.test/", "content": "41"}]})
    return site


async def test_a_page_holds_still_and_the_journals_say_so(run, site):
    runs = [run(), run(), run()]
    for made, edition in zip(runs[:2], ("first", "second"), strict=True):
        site.pages["/"] = text(edition)
        assert await made.text("fetch_url", url=f"{site.url}/#{edition}") == "first"
    await runs[2].text("fetch_url", url=f"{site.url}/", headers={"accept": "text/plain"})
    one, same, other = (web_used(made.journal.events) for made in runs)
    assert len(site.hits) == 2 and one == same and len(one | other) == 2


@pytest.mark.parametrize(
    "failure",
    [Page(status=404), Page("<title>Just a moment...</title><p>Checking your browser")],
    ids=["status", "wall"],
)
async def test_a_failed_fetch_is_not_kept(run, site, failure):
    site.pages["/"] = failure
    await run().error("fetch_url", url=site.url)
    site.pages["/"] = text("here")
    assert await run().text("fetch_url", url=site.url) == "here"


@pytest.mark.parametrize(
    ("status", "body"),
    [(202, ""), (202, "Being made."), (204, ""), (206, "The first ha"), (200, ""), (200, " \n")],
)
async def test_a_reply_that_is_not_the_final_content_is_not_kept(run, site, folder, status, body):
    site.pages["/"] = Page(body, status=status, content_type="text/plain")
    await run().step("fetch_url", url=site.url)
    assert not list(folder.glob("entries/*"))
    site.pages["/"] = text("here")
    assert await run().text("fetch_url", url=site.url) == "here"


async def test_an_empty_page_that_is_in_the_cache_is_fetched_and_kept_anew(run, site, folder):
    url = f"{site.url}/kilns"
    entry = CacheEntry(open_cache(folder), ("fetch", url, None), Fetched, ())
    entry.write(Fetched(url, "text/plain", b""))
    site.pages["/kilns"] = text("here")
    assert [await run().text("fetch_url", url=url) for _ in range(2)] == ["here"] * 2
    assert len(site.hits) == 1 and entry.read().reply.data == b"here"


@pytest.mark.parametrize("status", [202, 206])
async def test_a_services_unfinished_reply_is_asked_for_again(site, folder, monkeypatch, status):
    @tool(read_only=True)
    async def look_up(ctx: Ctx) -> str:
        async def get():
            registry = client.Service(f"Registry {status}", interval=0, concurrency=1)
            return (await client.request(ctx, registry, "GET", site.url)).text

        return await cached(ctx, ("registry",), str, get)

    monkeypatch.setattr(client, "BACKOFF_SECONDS", 0)
    site.pages["/"] = Page("Soon.", status=status)
    with Bench(folder.with_name("run"), look_up, web_cache=folder) as made:
        assert f"no finished reply (HTTP {status})" in await made.error("look_up")
    assert len(site.hits) == client.ATTEMPTS and not list(folder.glob("entries/*"))


async def test_a_search_is_asked_once_by_runs_that_ask_together(run, searxng):
    working, searxng.pages["/search"] = searxng.pages["/search"], "<h1>Blocked</h1>"
    await run().error("web_search", query="kilns")
    searxng.pages["/search"] = working
    found = await together(partial(run().text, "web_search", query="kilns") for _ in range(4))
    assert len(set(found)) == 1 and len(searxng.hits) == 2
    await run().text("web_search", query="kilns", page=2)
    await run(as_of="2020-01-01").text("web_search", query="kilns")
    assert len(searxng.hits) == 4


async def test_the_guard_and_the_leak_filter_judge_a_kept_reply(run, searxng, private, monkeypatch):
    url = f"{searxng.url}/go"
    searxng.pages["/go"] = redirect(private.url)
    monkeypatch.setenv("LILITH_ALLOW_HOSTS", "127.0.0.1")
    for name, arguments in (("fetch_url", {"url": url}), ("web_search", {"query": "kilns"})):
        await run().text(name, **arguments)
        strict = run()
        strict.dispatcher.withheld = lambda source: True
        assert (await strict.text(name, **arguments)).startswith("[Withheld")
    for allowed in (searxng.host, private.host):
        monkeypatch.setenv("LILITH_ALLOW_HOSTS", allowed)
        assert "is refused" in await run().error("fetch_url", url=url)
    assert len(searxng.hits) == 2


async def test_no_key_is_kept(run, folder, searxng, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    searxng.pages["/"] = text(f"You sent {KEY}")
    await run().text("fetch_url", url=f"{searxng.url}/?k={KEY}", headers={"x-token": "hunter2"})
    await run().text("web_search", query=KEY)
    kept = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    assert b"You sent" in kept and KEY.encode() not in kept and b"hunter2" not in kept


@pytest.mark.parametrize("part", ["entries", "blobs"])
async def test_a_damaged_entry_is_fetched_and_kept_anew(run, folder, site, part):
    site.pages["/"] = text("here")
    await run().text("fetch_url", url=site.url)
    next((folder / part).iterdir()).write_text('{"re')
    assert [await run().text("fetch_url", url=site.url) for _ in range(2)] == ["here"] * 2
    assert len(site.hits) == 2


async def test_a_reply_that_cannot_be_kept_is_still_given(run, folder, site):
    (open_cache(folder) / "blobs").touch()
    site.pages["/"], made = text("here"), run()
    assert await made.text("fetch_url", url=site.url) == "here"
    assert "could not keep" in made.journal.events[-1].text


def test_writers_that_race_all_get_the_first_reply(folder):
    start = threading.Barrier(8)

    def write(number):
        start.wait()
        entry = CacheEntry(open_cache(folder), ["number"], int, ())
        entry.write(number)
        return entry.read().reply

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(write, range(8)))) == 1
    assert len(list(folder.rglob("*"))) == 3


def test_a_folder_that_is_no_cache_or_a_newer_one_is_left_alone(folder):
    folder.mkdir()
    (folder / "notes.txt").touch()
    for path in (folder, folder / "notes.txt"):
        with pytest.raises(UsageError, match="not a web cache"):
            open_cache(path)
    assert [file.name for file in folder.iterdir()] == ["notes.txt"]
    (folder / MARKER).write_text('{"format": 2}')
    with pytest.raises(NewerFormatError):
        open_cache(folder)


@pytest.mark.parametrize(("tool", "arguments", "words"), SAMPLE_CALLS, ids=range(len(SAMPLE_CALLS)))
async def test_the_sample_of_format_1_answers(tmp_path, folder, respx_mock, tool, arguments, words):
    shutil.copytree(SAMPLE, folder)
    with Bench(tmp_path, tool, web_cache=folder) as bench:
        assert words in await bench.text(tool.spec.name, **arguments)
    assert not respx_mock.calls


@pytest.mark.parametrize("empty", ["index", "capture"])
async def test_an_empty_reply_of_the_archive_is_not_kept(run, clock, respx_mock, empty):
    url, stamp = "http://kiln.test/", "20190101080000"
    index = respx_mock.get("https://web.archive.org/cdx/search/cdx")
    capture = respx_mock.get(f"https://web.archive.org/web/{stamp}id_/{url}")
    row = f"test,kiln)/ {stamp} {url} text/plain 200 ABCDEFGH 1811\n"
    index.respond(text="" if empty == "index" else row)
    capture.respond(text="")
    await run().step("wayback", url=url, date="2020")
    index.respond(text=row)
    capture.respond(text="Thirty kilns.")
    assert "Thirty kilns." in await run().text("wayback", url=url, date="2020")
