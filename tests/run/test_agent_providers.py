"""An agent through the real SDKs, against a scripted provider."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import lilith
from tests.support.provider import MODELS, Fail, Provider, Say, call
from tests.support.store import Store


@pytest.fixture
def provider(monkeypatch):
    with Provider() as provider:
        for name, value in provider.environment().items():
            monkeypatch.setenv(name, value)
        yield provider


def test_threads_share_an_agent(provider):
    provider.script = lambda seen: Say("Plenty.") if seen.results else call("stock", part="bolt")
    agent = Store().agent(model=MODELS["messages"])
    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(agent.run, ["Bolts?"] * 8))
    assert {(result.answer, result.usage.output_tokens) for result in done} == {("Plenty.", 40)}


async def test_a_retry_begins_the_turn_anew_and_a_stalled_reply_can_be_left(provider):
    provider.play(Fail(529, retry_after=0), Say("Plen", end="stall"), Say("Plenty."))
    agent, kinds = Store().agent(model=MODELS["messages"]), []
    async with asyncio.timeout(60), agent.stream("Bolts?") as run:
        async for event in run:
            kinds.append(event.kind)
            if event.kind == "text":
                break
    assert kinds == ["turn", "notice", "turn", "text"] and run.result.status == "interrupted"
    assert (await agent.resume_async(run.result)).answer == "Plenty."


def test_a_sub_agent_of_another_provider_replays_and_verifies_with_no_key(provider, monkeypatch):
    provider.play(call("keeper", question="Bolts?"), call("stock", part="bolt"), Say("Plenty."))
    store = Store()
    keeper = store.agent(model=MODELS["chat"]).as_tool("keeper", "Ask the store room.")
    lead = lilith.Agent(model=MODELS["messages"], tools=[keeper])
    result = lead.run("Can we build?")
    assert [seen.protocol for seen in provider.requests] == ["messages", "chat", "chat", "messages"]
    for name in provider.environment():
        monkeypatch.delenv(name)
    assert lilith.replay(result) == lead.verify(result) == result and store.looked == ["bolt"] * 2
