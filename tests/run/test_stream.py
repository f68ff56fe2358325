import asyncio

import anyio
import pytest

import lilith
from lilith import Agent, ScriptedModel, UsageError
from tests.support.scripts import results, told, use
from tests.support.store import Store, in_turn

KINDS = ["turn", "text", "tool_call", "tool_result", "turn", "text"]
SCRIPT = in_turn(["Looking.", use("stock", part="bolt")], "Plenty.", "Ten dozen.")
EVERY_EVENT = pytest.mark.parametrize("place", range(len(KINDS)))


@pytest.fixture
def store():
    return Store()


@pytest.fixture
def agent(store):
    return store.agent(SCRIPT)


async def watch(agent, *, steer_at=None, leave_at=None):
    events = []
    async with agent.stream("Bolts?") as run:
        async for event in run:
            if len(events) == steer_at:
                assert run.steer("In dozens.")
            if len(events) == leave_at:
                break
            events.append(event)
    return run.result, events


def times_heard(request):
    return told(request).count("In dozens.")


async def test_events_come_in_order_with_their_calls_and_texts(agent):
    result, events = await watch(agent)
    assert [event.kind for event in events] == KINDS
    assert events[2].call == events[3].call and events[2].call.arguments == {"part": "bolt"}
    assert (events[3].text, events[-1].text, result.answer) == ("120", "Plenty.", "Plenty.")


async def test_a_refused_call_and_a_warning_are_events_too(agent):
    _, events = await watch(agent.replace(guards=[lambda call, log: 1 / 0]))
    notice, call, result = events[2:5]
    assert notice.kind == "notice" and "ZeroDivisionError" in notice.text
    assert (call.kind, result.kind, result.is_error) == ("tool_call", "tool_result", True)


@EVERY_EVENT
async def test_a_message_at_any_event_is_heard_once_and_replays(agent, place):
    result, _ = await watch(agent, steer_at=place)
    assert times_heard(agent.model.requests[-1]) == 1 and not result.warnings
    assert result.answer == ("Ten dozen." if place >= 4 else "Plenty.")
    for again in (await agent.replay_async(result), await agent.verify_async(result)):
        assert (again.status, again.answer) == ("answered", result.answer)


async def test_a_watcher_that_polls_with_a_timeout_can_steer_the_last_reply(agent):
    async with agent.stream("Bolts?") as run:
        while event := await asyncio.wait_for(anext(run, None), 60):
            if event.text == "Plenty.":
                await asyncio.sleep(0.01)
                assert run.steer("In dozens.")
    assert run.result.answer == "Ten dozen."


async def test_a_message_may_come_before_the_run_begins_but_not_after_its_end(agent):
    stream = agent.stream("Bolts?")
    assert stream.steer("In dozens.")
    async with stream as run:
        async for _ in run:
            pass
    assert times_heard(agent.model.requests[0]) == 1 and not run.steer("Too late.")


async def test_a_message_may_come_from_another_thread():
    def count() -> bool:
        return run.steer("In dozens.")

    agent = Agent(model=ScriptedModel([use("count"), "Ten dozen."]), tools=[count])
    async with agent.stream("Bolts?", builtin_tools=[]) as run:
        async for _ in run:
            pass
    assert times_heard(agent.model.requests[1]) == 1 and results(agent.model.requests[1]) == [
        "true"
    ]
    assert not await asyncio.to_thread(run.steer, "Too late.")


@EVERY_EVENT
async def test_leaving_at_any_event_leaves_a_run_that_resumes(agent, place):
    left, _ = await watch(agent, leave_at=place)
    assert left.status == "interrupted"
    assert (await agent.resume_async(left)).answer == "Plenty." and len(agent.model.requests) == 2
    assert (await agent.replay_async(left)).status == "answered"


@EVERY_EVENT
async def test_a_message_sent_just_before_leaving_is_heard_by_the_resume(agent, place):
    left, _ = await watch(agent, steer_at=place, leave_at=place)
    result = await agent.resume_async(left)
    assert times_heard(agent.model.requests[-1]) == 1 and not result.warnings
    assert (await agent.replay_async(left)).answer == result.answer


async def test_every_attempt_of_a_vote_hears_a_message(store):
    agent = store.agent(in_turn(use("stock", part="bolt"), *["FINAL ANSWER: 10"] * 2), votes=2)
    result, _ = await watch(agent, steer_at=0)
    assert [times_heard(request) for request in agent.model.requests[-2:]] == [1, 1]
    assert (await agent.replay_async(result)).answer == "10"


async def test_the_text_is_the_agents_own_and_the_calls_are_everyones(agent):
    script = in_turn(use("keeper", question="Bolts?"), "Yes.")
    lead = Agent(model=ScriptedModel(script), tools=[agent.as_tool("keeper", "Ask.")])
    _, events = await watch(lead.replace(builtin_tools=[]))
    assert [event.text for event in events if event.kind == "text"] == ["Yes."]
    assert [e.call.name for e in events if e.kind == "tool_call"] == ["keeper", "stock"]


@pytest.mark.parametrize("by", ["asyncio", "anyio"])
async def test_a_handler_that_is_cancelled_leaves_no_task_and_a_run_that_resumes(by):
    started, is_back = asyncio.Event(), False

    @lilith.tool(read_only=True)
    async def count() -> int:
        started.set()
        await asyncio.sleep(0 if is_back else 60)
        return 120

    agent = Agent(model=ScriptedModel([use("count"), "Plenty."]), tools=[count], builtin_tools=[])
    before = asyncio.all_tasks()
    if by == "asyncio":
        handler = asyncio.create_task(watch(agent))
        await started.wait()
        handler.cancel()
        await asyncio.wait([handler])
    else:
        async with anyio.create_task_group() as group:
            group.start_soon(watch, agent)
            await started.wait()
            group.cancel_scope.cancel()
    assert asyncio.all_tasks() == before
    is_back = True
    assert (await agent.resume_async("last")).answer == "Plenty."


async def test_a_stream_ends_where_a_call_waits(store):
    result, _ = await watch(store.agent([use("order", part="nut")]))
    assert result.status == "awaiting_approval" and result.pending[0].name == "order"


async def test_wrong_usage_is_raised_where_it_happens(agent):
    with pytest.raises(UsageError, match="empty"):
        async with agent.stream(" "):
            pytest.fail("entered")
    with pytest.raises(UsageError, match="async with"):
        await anext(agent.stream("Bolts?"))
    async with (stream := agent.stream("Bolts?")):
        with pytest.raises(UsageError, match="empty"):
            stream.steer("")
    with pytest.raises(UsageError, match="once"):
        await stream.__aenter__()
