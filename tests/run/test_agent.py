import asyncio
import functools
from concurrent.futures import ThreadPoolExecutor

import pytest

import lilith
from lilith import Agent, Deny, Reuse, ScriptedModel, ToolOutput, UsageError
from lilith.run import runtime
from tests.support.runs import png
from tests.support.scripts import results, run, told, use
from tests.support.store import Store, in_turn

BOLTS = use("stock", part="bolt")
PARTS = ["bolt", "nut", "pin", "rivet"]


def about_its_own_part(request):
    part = request.messages[0].text.splitlines()[1]
    return in_turn([use("stock", part=part), BOLTS], part)(request)


def python(code):
    return use("run_python", code=code)


@pytest.mark.parametrize("way", ["tasks", "threads"])
async def test_runs_of_one_agent_share_no_history_budget_or_duplicates(way):
    store = Store()
    agent = store.agent(about_its_own_part, max_tool_calls=3)
    if way == "tasks":
        done = await asyncio.gather(*map(agent.run_async, PARTS))
    else:
        with ThreadPoolExecutor(4) as pool:
            done = list(pool.map(agent.run, PARTS))
    assert [(r.status, r.answer) for r in done] == [("answered", part) for part in PARTS]
    assert sorted(store.looked) == ["bolt"] * 4 + PARTS[1:]


async def test_questions_of_one_thread_take_turns():
    agent = Store().agent(lambda request: str(len(request.messages)), thread="t")
    done = await asyncio.gather(*map(agent.run_async, PARTS[:3]))
    assert sorted(result.answer for result in done) == ["1", "3", "5"]


def test_a_keyword_of_a_run_leaves_the_agent_as_it_was():
    agent = Store().agent(in_turn("Done."), system_prompt="You keep a store.")
    agent.run("One.", system_prompt="You keep bees.", tools=[])
    agent.run("Two.")
    first, second = agent.model.requests
    assert "bees" in first.system and "store" not in first.system and not first.tools
    assert "store" in second.system and "research" not in second.system.lower() and second.tools


def test_files_given_as_an_iterator_serve_every_run(tmp_path):
    (tmp_path / "kiln.txt").write_text("It cracked.")
    agent = Store().agent(in_turn("Done."), files=tmp_path.glob("*.txt"))
    for question in ("One.", "Two."):
        agent.run(question)
        assert "It cracked." in told(agent.model.requests[-1])


def test_a_subclass_may_have_attributes_of_its_own():
    class Keeper(Agent):
        def __init__(self, shelf):
            super().__init__(model=ScriptedModel(["Done."]))
            self.shelf = shelf

    assert Keeper({}).run("Go on.", builtin_tools=[]).answer == "Done."


def test_a_misspelt_keyword_is_named():
    with pytest.raises(UsageError, match="Did you mean output_type"):
        Agent(outputtype=int)


@pytest.mark.parametrize(
    ("name", "keywords"), [("delegate", {"mode": "team"}), ("read_file", {"builtin_tools": None})]
)
def test_a_tool_of_yours_is_never_replaced_in_silence(name, keywords):
    def mine() -> str:
        return "mine"

    mine.__name__ = name
    with pytest.raises(UsageError, match=f"two tools called {name}"):
        run([], tools=[mine], **keywords)


async def later(verdict, call, log):
    await asyncio.sleep(0)
    if isinstance(verdict, Exception):
        raise verdict
    return verdict


@pytest.mark.parametrize(
    ("verdict", "text"),
    [
        (None, "120"),
        (Deny("Not today."), "Not today."),
        (Reuse("As before."), "As before."),
        (OSError("down"), "could not judge"),
        (False, "could not judge"),
    ],
)
def test_an_async_guard_has_its_say_and_a_broken_one_denies(verdict, text):
    store = Store()
    result, model = run(
        [BOLTS, "Done."], tools=store.tools, guards=[functools.partial(later, verdict)]
    )
    assert text in results(model.requests[1])[0] and bool(store.looked) == (verdict is None)
    assert bool(result.warnings) == ("judge" in text) and lilith.replay(result).answer == "Done."


def test_a_guard_also_sees_the_calls_that_code_makes():
    def no_stock(call, log):
        return later(Deny("Not today.") if call.name == "stock" else None, call, log)

    store, script = Store(), [python("tools.stock('nut')"), "Done."]
    _, model = run(script, tools=store.tools, guards=[no_stock], builtin_tools=["run_python"])
    assert "Not today." in results(model.requests[1])[0] and not store.looked


def test_a_tool_gives_pictures_and_sources_and_a_quote_must_be_in_the_source_named():
    def tickets():
        texts = {"T-1": "The kiln cracked in the frost.", "T-2": "The wheel wobbles when wet."}
        return ToolOutput("Two tickets.", images=[png()], sources=texts)

    answer = 'Both [1] [2].\n[1] T-1 "cracked in the frost"\n[2] T-2 "wobbles when it is dry"'
    result, model = run([use("tickets"), answer, answer], tools=[tickets])
    (shown,) = model.requests[1].messages[-1].results
    assert "wobbles when wet" in shown.text and shown.images[0].media_type == "image/png"
    assert [citation.verified for citation in result.citations] == [True, False]


def test_bytes_that_are_no_picture_are_an_error_that_says_the_tool_ran():
    def chart():
        return ToolOutput("The chart.", images=[b"text"])

    _, model = run([use("chart"), "Done."], tools=[chart])
    assert "the tool ran" in results(model.requests[1])[0]


def test_a_thread_keeps_its_variables_and_shares_them_with_no_other():
    script = [python("n = 41"), "Set.", *[python("print(n + 1)"), "Done."] * 2]
    agent = Agent(model=ScriptedModel(script), builtin_tools=["run_python"], thread="a")
    try:
        for thread in ("a", "a", "b"):
            agent.run("Go on.", thread=thread)
    finally:
        runtime.release()
    same, other = (results(agent.model.requests[n])[-1] for n in (3, 5))
    assert same == "42" and "NameError" in other
    assert "restarted" not in told(agent.model.requests[3])
