"""Estimates, the user's own prices, and the providers' web search with its fee."""

from dataclasses import replace

import pytest

import lilith
from lilith.core.errors import ModelError, UsageError
from lilith.core.messages import Message
from lilith.core.model import Request, WebPage
from lilith.settings import load_settings
from tests.support import frames
from tests.support.provider import MODELS, Fail, Say, call, events
from tests.support.requests import asking

URL, OTHER = "https://met.example/oslo", "https://met.example/bergen"


@pytest.mark.parametrize("protocol", ["chat", "responses", "gemini"])
async def test_a_call_that_is_cut_off_is_billed_as_an_estimate(provider, model, protocol):
    provider.play(Fail(503), Say("word " * 200, end="cut"), Say("Whole."))
    errors = []
    request = asking(Message.user("rain" * 1000), on_retry=lambda error, _: errors.append(error))
    reply = await model(MODELS[protocol]).complete(request)
    refused, cut = errors
    assert (refused.usage, cut.usage.estimated, reply.usage.estimated) == (None, True, False)
    assert 1000 < cut.usage.input_tokens < 1100 and cut.usage.output_tokens == 250 and cut.cost_usd


async def test_claudes_count_of_the_prompt_is_kept_when_its_reply_is_cut_off(provider, model):
    provider.play(Say("word " * 200, end="cut"), Say("Whole."))
    errors = []
    await model("anthropic").complete(asking(on_retry=lambda error, _: errors.append(error)))
    usage = errors[0].usage
    assert (usage.input_tokens, usage.output_tokens, usage.estimated) == (100, 250, True)


def test_a_runs_bill_says_that_it_holds_an_estimate(provider):
    provider.play(Say("Half", end="cut"), Say("Whole."))
    result = lilith.ask("Rain?", model="deepseek", builtin_tools=[])
    assert result.usage.estimated and lilith.replay(result).usage == result.usage


@pytest.mark.parametrize(
    ("name", "prices", "millionths"),
    [
        ("compatible:mine", "compatible:mine=2/10", 100 * 2 + 20 * 10),
        ("ollama:Qwen3:8b", "other=9/9; qwen3:8B = $2 / $10 / .5", 60 * 2 + 40 * 0.5 + 20 * 10),
        ("ollama:small", "ollama=0/0,", 0),
        ("claude-sonnet-5-5", "claude-sonnet-5-5=1/1", 120),
    ],
)
async def test_the_users_price_is_used(model, monkeypatch, name, prices, millionths):
    monkeypatch.setenv("LILITH_PRICES", prices)
    assert (await model(name).complete(asking())).cost_usd == pytest.approx(millionths / 1e6)


@pytest.mark.parametrize("prices", ["2/10", "mine=2", "mine=0,5/1,5", "mine=-1/2", "mine=nan/1"])
def test_a_price_that_cannot_be_read_is_refused(monkeypatch, prices):
    monkeypatch.setenv("LILITH_PRICES", prices)
    with pytest.raises(UsageError, match=r"LILITH_PRICES.*INPUT/OUTPUT"):
        load_settings()


def claudes_search(content):
    start, *text, stop, end = frames.messages(Say("It rains."), 0)
    citation = {"url": URL, "title": "Oslo", "cited_text": "Rain all day."}
    stop["usage"]["server_tool_use"] = {"web_search_requests": int(isinstance(content, list))}
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "content": content},
    ]
    opened = [
        {"type": "content_block_start", "index": 8 + n, "content_block": block}
        for n, block in enumerate(blocks)
    ]
    cited = {"type": "content_block_delta", "index": 0, "delta": {"citation": citation}}
    return events(start, *opened, *text, cited, stop, end)


def openais_search():
    *start, end = frames.responses(Say("It rains. ([met](x))"), 0)
    note = {"type": "url_citation", "url": URL, "title": "Oslo", "start_index": 10, "end_index": 20}
    output = end["response"]["output"]
    output[0]["content"][0]["annotations"] = [note]
    actions = [{"type": "search", "sources": [{"url": OTHER}, {"url": URL}]}, {"type": "open_page"}]
    output[:0] = [{"type": "web_search_call", "action": action} for action in actions]
    return events(*start, end)


def geminis_search():
    *start, end = frames.gemini(Say("It rains."), 0)
    end["candidates"][0]["groundingMetadata"] = {
        "webSearchQueries": ["rain oslo", "oslo weather"],
        "groundingChunks": [{"web": {"uri": URL, "title": "Oslo"}}, {"web": {"uri": OTHER}}],
        "groundingSupports": [{"segment": {"text": "It rains."}, "groundingChunkIndices": [0]}],
    }
    return events(*start, end)


SEARCH = Request(system="Search.", messages=[Message.user("rain oslo")], web_search=True)
RESULTS = [{"url": URL, "title": "Oslo"}, {"url": OTHER}]


@pytest.mark.parametrize(
    ("name", "reply", "tool", "words", "fee"),
    [
        ("anthropic", claudes_search(RESULTS), "web_search_", {"excerpt": "Rain all day."}, 0.01),
        ("openai", openais_search(), "web_search", {"summary": "It rains."}, 0.01),
        ("google", geminis_search(), "googleSearch", {"summary": "It rains."}, 0.028),
    ],
)
async def test_a_search_gives_its_pages_and_costs_its_fee(
    provider, model, name, reply, tool, words, fee
):
    provider.play(reply, Say("It rains."))
    searched = await model(name).complete(SEARCH)
    plain = await model(name).complete(replace(SEARCH, web_search=False))
    assert model(name).searches_web and tool in str(provider.requests[0].body["tools"])
    assert (searched.pages, plain.pages) == ((WebPage(URL, "Oslo", **words), WebPage(OTHER)), None)
    assert searched.cost_usd == pytest.approx(plain.cost_usd + fee)


async def test_a_search_that_failed_is_not_taken_for_one_without_results(provider, model):
    provider.play(claudes_search({"error_code": "unavailable"}))
    with pytest.raises(ModelError, match=r"could not search the web \(unavailable"):
        await model("anthropic").complete(SEARCH)


def test_a_runs_native_search_is_in_its_bill_and_replays(provider, monkeypatch):
    monkeypatch.setenv("LILITH_SEARCH", "native")
    provider.play(call("web_search", query="rain oslo"), claudes_search(RESULTS), Say("Rain."))
    result = lilith.ask("Rain?", builtin_tools=["web_search"])
    assert "Rain all day." in provider.requests[-1].results[0]
    assert result.usage.input_tokens == 300 and 0.01 < result.cost_usd < 0.02
    assert (lilith.replay(result).cost_usd, len(provider.requests)) == (result.cost_usd, 3)


@pytest.mark.parametrize(
    ("name", "queries", "fee"),
    [
        ("gemini-2.5-pro", ["a", "b", "c"], 0.035),
        ("gemini-2.5-flash", [], 0),
        ("gemini-3.8-flash", ["a", "b", "a"], 0.028),
    ],
)
async def test_gemini_2_5_has_one_search_fee_a_prompt_and_later_models_one_a_query(
    provider, model, monkeypatch, name, queries, fee
):
    monkeypatch.setenv("LILITH_PRICES", "google=0/0")
    candidate = {
        "content": {"role": "model", "parts": [{"text": "Yes."}]},
        "finishReason": "STOP",
        "groundingMetadata": {"webSearchQueries": queries},
    }
    provider.play(events({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 9}}))
    reply = await model(name).complete(asking(web_search=True))
    assert reply.cost_usd == pytest.approx(fee)
