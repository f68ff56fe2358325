import pydantic
import pytest

import lilith
from lilith import Agent, ModelError, ScriptedModel, UsageError
from tests.support.scripts import priced, results, use
from tests.support.store import Store, in_turn

BOLTS, ASK = use("stock", part="bolt"), use("keeper", question="Bolts?")


@pytest.fixture
def store():
    return Store()


def caller(keeper, script=(ASK, "Yes."), **keywords):
    tools = [keeper.as_tool("keeper", "Ask the store room.")]
    keywords = {"model": ScriptedModel(in_turn(*script)), "builtin_tools": [], **keywords}
    return Agent(tools=tools, **keywords)


def heard(agent):
    return results(agent.model.requests[-1])[-1]


def test_it_has_its_own_model_and_prompt_and_shares_the_journal_and_the_bill(store, home):
    keeper = store.agent([priced(BOLTS), priced("Plenty.")], system_prompt="You keep a store.")
    lead = caller(keeper, [priced(ASK), priced("Yes.")])
    result = lead.run("Can we build?")
    assert heard(lead) == "Plenty." and result.cost_usd == pytest.approx(0.04)
    assert "You keep a store." in keeper.model.requests[0].system
    assert "You keep a store." not in lead.model.requests[0].system
    assert len(list(home.glob("runs/*"))) == 1 and lilith.replay(result).answer == "Yes."


def test_without_a_model_it_takes_its_callers(store):
    lead = caller(store.agent(), model=ScriptedModel([ASK, BOLTS, "Plenty.", "Yes."]))
    assert lead.run("Can we build?").answer == "Yes." and store.looked == ["bolt"]


def test_a_resume_goes_on_in_the_middle_of_nested_agents():
    store = Store(confirm=False)
    keeper = store.agent([use("order", part="nut"), ModelError("It is down.", "account"), "Sent."])
    middle = caller(keeper, [ASK, "Passed on."])
    lead = caller(middle)
    failed = lead.run("Can we build?")
    assert failed.error == lilith.replay(failed).error == "It is down."
    assert lead.resume(failed).answer == "Yes." and store.ordered == ["nut"]
    assert [len(agent.model.requests) for agent in (lead, middle, keeper)] == [2, 2, 3]


def test_its_held_call_makes_the_whole_run_wait(store):
    lead = caller(caller(store.agent([use("order", part="nut"), "Sent."])))
    held = lead.run("Can we build?")
    assert (
        [call.name for call in held.pending]
        == ["order"]
        == [c.name for c in lilith.replay(held).pending]
    )
    assert lead.approve(held).answer == "Yes." and store.ordered == ["nut"]


def test_code_can_ask_an_agent_that_only_reads_and_none_that_may_wait(store):
    script = [use("run_python", code="print(tools.keeper('Bolts?'))"), "Yes."]
    reader = store.agent(in_turn(BOLTS, "Plenty."), tools=store.tools[:1])
    lead = caller(reader, script, builtin_tools=["run_python"])
    lead.run("Can we build?")
    assert heard(lead) == "Plenty."
    lead = caller(reader.replace(confirm=["stock"]), script, builtin_tools=["run_python"])
    assert lead.run("Can we build?").status == "answered" and "cannot be called" in heard(lead)


def test_the_callers_cost_cap_stops_it(store):
    keeper = store.agent(lambda request: priced(use("stock", part=str(len(request.messages)))))
    result = caller(keeper, [priced(ASK), priced("Yes.")], max_cost=0.05).run("Can we build?")
    assert result.answer == "Yes." and result.cost_usd <= 0.0601


def test_the_user_is_told_that_its_own_cost_cap_does_not_count(store):
    result = caller(store.agent(["Plenty."], max_cost=1)).run("Can we build?")
    assert "max_cost" in result.warnings[0] and "keeper" in result.warnings[0]


def test_a_missing_key_fails_the_run_instead_of_reaching_the_model(store):
    lead = caller(store.agent(model="anthropic:claude-sonnet-5-5"))
    failed = lead.run("Can we build?")
    assert failed.status == "failed" and "keeper" in failed.error and "API_KEY" in failed.error
    assert caller(store.agent(["Plenty."])).resume(failed).answer == "Yes."


def test_a_refusal_is_an_error_that_the_caller_reads(store):
    lead = caller(store.agent([ModelError("Blocked.")]))
    result = lead.run("Can we build?")
    assert result.answer == "Yes." and "Blocked." in heard(lead)
    assert lead.verify(result).answer == "Yes."


def test_the_callers_filters_cover_it_and_its_sources_can_be_cited():
    keeper = Store("The pin is 4711 for the bolt drawer").agent([BOLTS, "See the drawer."])
    answer = 'In the drawer [1].\n[1] stock "for the bolt drawer"'
    hide = [lambda call, text: text.replace("4711", "****")]
    result = caller(keeper, [ASK, answer], filters=hide).run("Where?")
    assert "****" in heard(keeper) and result.citations[0].verified


def test_it_keeps_its_output_type_and_its_votes(store):
    class Count(pydantic.BaseModel):
        bolts: int

    lead = caller(store.agent(in_turn("Plenty.", '{"bolts": 120}'), output_type=Count, votes=2))
    result = lead.run("Can we build?")
    assert heard(lead) == '{"bolts": 120}' and lead.verify(result).answer == "Yes."


@pytest.mark.parametrize(
    ("keywords", "name", "message"),
    [({}, "store room", "cannot name"), ({"thread": "t"}, "keeper", "to the caller")],
)
def test_wrong_usage(keywords, name, message):
    with pytest.raises(UsageError, match=message):
        Agent(**keywords).as_tool(name, "Ask.")
