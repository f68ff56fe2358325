"""A result filter sees a file or a page whole, however little of it a call shows."""

import random
import re

import pytest

from lilith.tools.file_search import grep, search_files
from lilith.tools.files import str_replace_editor
from lilith.tools.reading import inspect_pdf, read_file
from lilith.tools.web.fetch_url import fetch_url
from tests.support.pdfs import lines, pdf
from tests.support.site import Page, Site, redirect
from tests.support.tools import Bench

FILLER = "The kiln was fired again on a dry day.\n\n" * 120
SECRET = "BEGIN SECRET\n" + "The vault code is quince marmalade.\n\n" * 150 + "END SECRET"
TEXT = f"{FILLER}{SECRET}\n\nThe vault is in the cellar.\n\n{FILLER}"


def hide(call, text):
    """It needs both ends of the secret, and doubles its mark if it sees a text twice."""
    return re.sub(r"(?s)BEGIN SECRET.*?END SECRET", "[removed]", text).replace("cellar", "cellar!")


@pytest.fixture
def bench(tmp_path):
    tools = read_file, inspect_pdf, grep, search_files, fetch_url, str_replace_editor
    with Bench(tmp_path, *tools) as bench:
        bench.dispatcher.filters = [hide]
        bench.attach("notes.txt", TEXT)
        yield bench


@pytest.fixture
def site(monkeypatch):
    with Site() as site:
        monkeypatch.setenv("LILITH_ALLOW_HOSTS", site.host)
        site.pages["/notes"] = Page(TEXT, content_type="text/plain")
        yield site


async def seen(bench, name, **arguments):
    """Return what the model gets, having checked that and what the journal keeps."""
    step = await bench.step(name, **arguments)
    assert step.fate == "ok", step.result.text
    for text in [step.result.text, *step.source_texts(bench.journal.blobs)]:
        assert "marmalade" not in text and "cellar!!" not in text
    return step.result.text


@pytest.mark.parametrize("name", ["read_file", "fetch_url"])
async def test_no_page_or_excerpt_shows_a_part_of_a_secret(site, bench, name):
    where = {"path": "notes.txt"} if name == "read_file" else {"url": f"{site.url}/notes"}
    chance = random.Random(1)
    for _ in range(20):
        cut = {"offset": chance.randrange(9000), "max_chars": chance.randrange(20, 6000)}
        await seen(bench, name, **where, **cut)
    assert "cellar!" in await seen(bench, name, **where, query="vault code", max_chars=1000)
    assert "[removed]" in await seen(bench, name, **where, max_chars=6000)


async def test_a_note_on_a_page_is_filtered_too(site, bench):
    site.pages["/go"] = redirect(f"{site.url}/notes?room=cellar")
    shown = await seen(bench, "fetch_url", url=f"{site.url}/go", max_chars=6000)
    assert "room=cellar!]" in shown and "in the cellar!." in shown


@pytest.mark.parametrize("name", ["read_file", "inspect_pdf", "fetch_url"])
async def test_a_secret_may_span_the_pages_of_a_pdf(site, bench, name):
    pages = "Open. BEGIN SECRET", "quince marmalade END SECRET", "It is in the cellar."
    data = pdf(*(lines(72, 700, words) for words in pages))
    bench.attach("a.pdf", data)
    site.pages["/a.pdf"] = Page(data, content_type="application/pdf")
    where = {"url": f"{site.url}/a.pdf"} if name == "fetch_url" else {"path": "a.pdf"}
    assert "[removed]" in await seen(bench, name, **where, pages="1")
    assert "cellar!" in await seen(bench, name, **where, pages="1-3")


@pytest.mark.parametrize("name", ["notes.txt", "notes.eml"])
async def test_grep_searches_the_filtered_text(bench, name):
    bench.attach("notes.eml", f"From: a@kiln.test\nSubject: Notes\n\n{TEXT}")
    assert "cellar!" in await seen(bench, "grep", pattern="vault", path=name)
    assert "No line matches" in await seen(bench, "grep", pattern="quince", path=name)


async def test_the_editor_shows_lines_of_the_filtered_text(bench):
    view = {"command": "view", "path": "notes.txt", "view_range": [242, 250]}
    assert "cellar!" in await seen(bench, "str_replace_editor", **view)


async def test_a_search_finds_what_the_filters_leave(bench):
    bench.attach("other.txt", f"{FILLER}A code of conduct hangs in the hall.")
    assert "cellar!" in await seen(bench, "search_files", query="vault code")
    assert "conduct" in await seen(bench, "search_files", query="quince code", limit=1)
    right, wrong = [await seen(bench, "search_files", query=word) for word in ("quince", "medlar")]
    assert right == wrong


@pytest.mark.parametrize(("name", "argument"), [("grep", "pattern"), ("search_files", "query")])
async def test_the_name_of_a_file_with_a_hit_is_filtered(bench, name, argument):
    bench.attach("BEGIN SECRET marmalade END SECRET.txt", "A zither.")
    assert "[removed].txt" in await seen(bench, name, **{argument: "zither"})


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("read_file", {"path": "notes.txt"}),
        ("grep", {"pattern": "vault"}),
        ("search_files", {"query": "vault"}),
    ],
)
async def test_a_filter_that_fails_on_the_whole_text_withholds_the_result(bench, name, arguments):
    def broken(call, text):
        if "END SECRET" in text:
            raise ValueError("marmalade")
        return text

    bench.dispatcher.filters = [broken]
    assert "is withheld" in await bench.error(name, **arguments)
    assert "marmalade" not in bench.journal.path.read_text()
