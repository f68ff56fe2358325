import subprocess
import sys

import pytest

import lilith
from lilith import Agent, Deny, ScriptedModel, UsageError
from tests.support.scripts import results, use
from tests.support.store import Store, in_turn

NUT, GOLD = use("order", part="nut"), use("order", part="gold")


@pytest.fixture
def store():
    return Store()


def waiting(result):
    assert result.status == "awaiting_approval", result.error
    return sorted(call.arguments["part"] for call in result.pending)


def test_nothing_of_a_turn_runs_until_all_its_calls_are_decided(store):
    agent = store.agent([[use("stock", part="nut"), NUT, GOLD], "Done."])
    held = agent.run("Restock.")
    assert waiting(held) == waiting(agent.resume(held)) == ["gold", "nut"]
    assert not store.looked and not store.ordered and "part: gold" in held.error
    done = agent.approve(held)
    assert (done.answer, done.pending, store.ordered) == ("Done.", [], ["nut", "gold"])
    with pytest.raises(UsageError, match="nothing that waits"):
        agent.approve(held)


def test_a_decision_holds_for_what_was_shown_and_nothing_later(store):
    agent = store.agent([GOLD, NUT, NUT, "Done."])
    second = agent.reject(agent.run("Restock."), "Too dear.")
    assert waiting(second) == ["nut"] and "Too dear." in results(agent.model.requests[1])[0]
    assert waiting(agent.approve(second)) == ["nut"] and store.ordered == ["nut"]


@pytest.mark.parametrize("name", [lambda result: result, lambda result: result.run_id])
@pytest.mark.parametrize("following", [GOLD, NUT])
def test_an_approval_given_twice_does_not_reach_the_next_call(store, name, following):
    agent = store.agent([NUT, following, "Done."])
    first = agent.run("Restock.")
    second = agent.approve(name(first))
    with pytest.raises(UsageError, match=f"--only {next(iter(second.waiting))}"):
        agent.approve(name(first))
    with pytest.raises(UsageError, match="does not wait"):
        agent.reject(first, "Too late.")
    assert store.ordered == ["nut"]
    assert agent.approve(first.run_id, only=second.waiting).answer == "Done."


@pytest.mark.parametrize("picked", [0, 1])
def test_one_of_several_calls_is_decided_alone(store, picked):
    agent = store.agent([[GOLD, NUT], "Done."])
    held = agent.run("Restock.")
    left = agent.reject(held, "Not that.", only=held.pending[picked])
    assert left.pending == [held.pending[1 - picked]] and not store.ordered
    with pytest.raises(UsageError, match="does not wait"):
        agent.approve(held, only=held.pending)
    assert agent.approve(held).answer == "Done." and store.ordered == [["nut", "gold"][picked]]


@pytest.mark.parametrize("picked", [0, 1])
def test_one_of_two_equal_calls_of_a_vote_is_decided_alone(store, picked):
    agent = store.agent(in_turn(NUT, "FINAL ANSWER: done"), votes=2)
    held = agent.run("Restock.")
    left = agent.approve(held, only=held.pending[picked])
    assert list(left.waiting) == [list(held.waiting)[1 - picked]] and store.ordered == ["nut"]


def test_a_choice_that_was_not_shown_decides_nothing(store):
    agent = store.agent(in_turn(NUT, "Done."))
    held, other = agent.run("Restock."), agent.run("Restock.")
    for run in (held, held.run_id):
        for only in ([], "", 7, GOLD, other.waiting, [*held.waiting, "typo"]):
            with pytest.raises(UsageError):
                agent.approve(run, only=only)
    assert not store.ordered


def test_hidden_characters_in_a_call_are_spelt_out(store):
    held = store.agent([use("order", part="nut\r\u202egold\U000e0041")]).run("Restock.")
    assert "nut\\r\\u202egold\\U000e0041" in held.to_dict()["waiting"][0]["text"]


def test_a_run_replays_while_it_waits_and_after_each_decision(store):
    agent = store.agent([GOLD, NUT, "Done."])
    held = agent.run("Restock.")
    assert waiting(lilith.replay(held)) == ["gold"]
    assert waiting(lilith.replay(second := agent.reject(held, "Too dear."))) == ["nut"]
    assert lilith.replay(agent.approve(second)).answer == "Done." and store.ordered == ["nut"]


def test_a_held_call_stays_held_for_a_program_that_does_not_ask_for_that(store):
    held, careless = store.agent([NUT]).run("Restock."), Store(confirm=False)
    assert waiting(careless.agent([]).resume(held)) == ["nut"] and not careless.ordered


def test_another_process_can_approve(store):
    held = store.agent([NUT]).run("Restock.")
    program = (
        "import sys; from tests.support.store import Store; store = Store()\n"
        "print(store.agent(['Done.']).approve(sys.argv[1]), store.ordered)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, held.run_id], timeout=120)
    assert printed == b"Done. ['nut']\n" and lilith.resume(held).status == "answered"


def test_nobody_is_asked_about_a_call_that_a_guard_denies(store):
    async def no_gold(call, log):
        return Deny("Not gold.") if call.arguments["part"] == "gold" else None

    assert waiting(store.agent([[GOLD, NUT]], guards=[no_gold]).run("Restock.")) == ["nut"]


def test_a_waiting_call_that_a_guard_has_since_denied_waits_no_more(store):
    banned = set()

    def policy(call, log):
        return Deny("Banned.") if call.arguments["part"] in banned else None

    agent = store.agent([GOLD, NUT, "Done."], guards=[policy])
    held = agent.run("Restock.")
    banned.add("gold")
    assert waiting(second := agent.approve(held)) == ["nut"]
    with pytest.raises(UsageError, match="approved before"):
        agent.approve(held.run_id)
    assert agent.approve(second).answer == "Done." and store.ordered == ["nut"]
    with pytest.raises(UsageError, match="nothing that waits"):
        agent.approve(held)


def test_each_attempt_of_a_vote_waits(store):
    agent = store.agent(in_turn(NUT, "FINAL ANSWER: done"), votes=2)
    held = agent.run("Restock.")
    assert waiting(held) == waiting(lilith.replay(held)) == ["nut", "nut"]
    assert agent.approve(held).votes == {"done": 2} and store.ordered == ["nut", "nut"]


def test_the_members_of_a_team_wait(store):
    def script(request):
        part = request.messages[0].text.splitlines()[1]
        first = use("order", part=part)
        if part == "Restock.":
            first = use("delegate", questions=["nut", "gold"])
        return in_turn(first, "Done.")(request)

    agent = store.agent(script, mode="team")
    held = agent.run("Restock.")
    assert waiting(held) == waiting(lilith.replay(held)) == ["gold", "nut"]
    assert agent.approve(held).answer == "Done." and sorted(store.ordered) == ["gold", "nut"]
    assert len(agent.model.requests) == 6 and agent.verify(held).answer == "Done."


def test_a_built_in_tool_is_held_by_name():
    model = ScriptedModel([use("write_file", path="a.txt", content="x"), "Done."])
    agent = Agent(model=model, builtin_tools=["write_file"], confirm=["write_file"])
    held = agent.run("Write.")
    assert held.status == "awaiting_approval" and not held.files
    assert [path.name for path in agent.approve(held).files] == ["a.txt"]
    with pytest.raises(UsageError, match="Did you mean write_file"):
        agent.run("Write.", confirm=["writefile"])


def test_code_cannot_call_a_tool_that_is_held(store):
    script = [use("run_python", code="tools.stock('nut')"), "Done."]
    agent = store.agent(script, builtin_tools=["run_python"], confirm=["stock"])
    agent.run("Count.")
    assert "approval" in results(agent.model.requests[1])[0] and not store.looked
