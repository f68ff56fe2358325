from dataclasses import replace

import pytest

from lilith.core.errors import ModelError
from lilith.core.messages import Message
from lilith.core.model import Reply, ScriptedModel, WebPage
from lilith.tools.web.search import GOOGLE_LINKS, search_order

A = WebPage("https://a.test/", "Kilns", "forty-one kilns", "It counts them.")
B = WebPage("https://b.test/", "Clay", summary="The answer is 41.")


def found(*pages):
    return Reply(Message("assistant", ()), cost_usd=0.01, pages=pages)


@pytest.fixture
def native(bench, monkeypatch):
    def make(*script, searches=True, **options):
        monkeypatch.setenv("LILITH_SEARCH", "native")
        made, model = bench(**options), ScriptedModel(script)
        model.searches_web, made.model = searches, model
        made.dispatcher.services = replace(made.services, main_model=lambda: model)
        return made

    return make


def test_native_is_used_only_when_named(bench, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    assert search_order(bench().services.settings) == ["ddgs"]


async def test_the_fee_is_billed_and_a_summary_is_no_source(native):
    run = native(found(A, B))
    step = await run.step("web_search", query="kilns")
    assert A.summary in step.result.text and run.journal.ledger.cost_usd == 0.01
    quotable = "".join(step.source_texts(run.journal.blobs))
    assert A.excerpt in quotable and A.summary not in quotable


async def test_a_second_page_has_other_pages(native):
    run = native(found(A), found(A, B))
    await run.text("web_search", query="kilns")
    assert (await run.step("web_search", query="kilns", page=2)).sources == (B.url,)
    assert A.url in run.model.requests[1].messages[0].text


async def test_a_leak_in_a_summary_is_withheld_with_every_summary(native):
    run = native(found(A, B))
    run.dispatcher.withheld = lambda source: B.summary in source.text
    step = await run.step("web_search", query="kilns")
    assert step.withheld == (B.url,) and A.excerpt in step.result.text
    assert A.summary not in step.result.text and B.summary not in step.result.text


async def test_googles_links_give_way_to_the_pages_own(native, respx_mock):
    respx_mock.get(f"{GOOGLE_LINKS}1").respond(302, headers={"location": A.url})
    run = native(found(replace(A, url=f"{GOOGLE_LINKS}1")))
    assert (await run.step("web_search", query="kilns")).sources == (A.url,)


async def test_a_failure_is_the_tools_and_ends_no_run(native):
    assert "overloaded" in await native(ModelError("overloaded")).error("web_search", query="a")
    assert "needs a model from" in await native(searches=False).error("web_search", query="a")


async def test_a_cached_search_pays_no_fee(native, tmp_path):
    first, second = (native(found(A), web_cache=tmp_path / "web") for _ in range(2))
    assert await first.text("web_search", query="a") == await second.text("web_search", query="a")
    assert (first.journal.ledger.cost_usd, second.journal.ledger.cost_usd) == (0.01, 0)
