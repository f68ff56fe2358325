import asyncio
import shutil
from pathlib import Path

import pydantic
import pytest

from lilith import Agent, Deny, LilithError, ModelError, ScriptedModel, ToolOutput
from lilith.run import runtime
from tests.support.runs import cut_after, png
from tests.support.scripts import journal, results, use
from tests.support.site import Site
from tests.support.store import Store, in_turn

BOLTS, NUT, GOLD = use("stock", part="bolt"), use("order", part="nut"), use("order", part="gold")


def record(script, **keywords):
    return Store().agent(script, **keywords).run("Restock.")


def difference(agent, run):
    with pytest.raises(LilithError) as raised:
        agent.verify(run)
    return str(raised.value)


def no_gold(call, log):
    return Deny("Not gold.") if call.arguments["part"] == "gold" else None


def mark_pages(call, text):
    return f"> {text}" if call.name == "download" else text


def python(code):
    return use("run_python", code=code)


@pytest.fixture
def site(monkeypatch):
    with Site() as site:
        site.pages["/kiln"] = "<p>The kiln cracked in the frost."
        monkeypatch.setenv("LILITH_ALLOW_HOSTS", site.host)
        yield site


def test_the_tools_run_again_and_the_recording_stays_as_it_is(home):
    recorded, store = record([BOLTS, "Plenty."]), Store()
    stored = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    assert store.agent().verify(recorded) == recorded and store.looked == ["bolt"]
    assert stored == {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


def test_a_difference_names_the_call_and_shows_both_results():
    said = difference(Store(121).agent(), record([BOLTS, "Plenty."]))
    assert "turn.1/tool.1, stock(part='bolt') differs" in said and said.endswith("-120\n+121")


@pytest.mark.parametrize("length", [3_000, 40_000])
def test_a_difference_deep_in_a_long_result_is_shown(length):
    old, new = (Store(f"{'a' * length} {word} {'b' * length}") for word in ("oak", "elm"))
    said = difference(new.agent(), old.agent([BOLTS, "Plenty."]).run("Bolts?"))
    assert " oak " in said and " elm " in said and len(said) < 1_200


def test_a_lost_tool_filter_or_picture_is_a_difference():
    hide = [lambda call, text: text.replace("2", "*")]
    recorded = record([BOLTS, "Plenty."], filters=hide)
    assert Store().agent(filters=hide).verify(recorded).answer == "Plenty."
    assert "+120" in difference(Store().agent(), recorded)
    assert "lacks: stock, order" in difference(Agent(), recorded)
    images = [png()]

    def chart():
        return ToolOutput("The chart.", images=images)

    agent = Agent(model=ScriptedModel([use("chart"), "Seen."]), tools=[chart], builtin_tools=[])
    assert agent.verify(recorded := agent.run("Draw.")).answer == "Seen."
    images.clear()
    assert "pictures: 1" in difference(agent, recorded)


def test_a_call_that_a_lost_guard_lets_through_is_named_and_does_not_run():
    recorded = Store(confirm=False).agent([GOLD, "No."], guards=[no_gold]).run("Restock.")
    store = Store(confirm=False)
    assert store.agent(guards=[no_gold]).verify(recorded).answer == "No."
    assert "order(part='gold') would run, and was refused by no_gold" in difference(
        store.agent(), recorded
    )
    assert not store.ordered


def test_a_new_guard_or_approval_is_a_difference():
    recorded = Store(confirm=False).agent([GOLD, "Done."]).run("Restock.")
    assert "+Not gold." in difference(Store().agent(guards=[no_gold]), recorded)
    assert "order(part='gold') waits for approval" in difference(Store().agent(), recorded)


@pytest.mark.parametrize("decision", ["none", "approve", "reject"])
def test_decisions_come_from_the_recording_and_a_lost_approval_runs_nothing(decision):
    agent = Store().agent([[BOLTS, NUT], "Done."])
    recorded = agent.run("Restock.")
    if decision != "none":
        recorded = (
            agent.approve(recorded) if decision == "approve" else agent.reject(recorded, "No.")
        )
    store, careless = Store(), Store(confirm=False)
    assert store.agent().verify(recorded) == recorded
    assert store.ordered == (["nut"] if decision == "approve" else [])
    assert "order(part='nut') would run" in difference(careless.agent(), recorded)
    assert not careless.ordered


def test_a_reviewed_plan_is_verified():
    script = [use("write_todos", todos=["Count."]), BOLTS, "Plenty.", "Plenty.", "Plenty."]
    agent = Store().agent(script, review_plan=True)
    assert agent.verify(held := agent.run("Count.")).status == "awaiting_approval"
    assert agent.verify(done := agent.approve(held)) == done
    assert "+121" in difference(Store(121).agent(), done)


def test_every_attempt_of_a_vote_is_verified():
    recorded, store = record(in_turn(BOLTS, "FINAL ANSWER: 120"), votes=3), Store()
    assert store.agent().verify(recorded).votes == {"120": 3} and len(store.looked) == 3
    assert "vote." in difference(Store(121).agent(), recorded)


def test_the_answer_must_still_fit_the_output_type():
    class Count(pydantic.BaseModel):
        bolts: int

    class Wider(Count):
        nuts: int

    recorded = record([BOLTS, '{"bolts": 120}'], output_type=Count)
    assert Store().agent(output_type=Count).verify(recorded).output == Count(bolts=120)
    assert "nuts" in difference(Store().agent(output_type=Wider), recorded)


def test_a_failed_run_is_verified_as_far_as_it_went():
    recorded = record([BOLTS, ModelError("It is down.", "account")])
    assert Store().agent().verify(recorded).error == "It is down."
    assert "+121" in difference(Store(121).agent(), recorded)


def test_a_run_that_was_cut_off_runs_only_the_calls_that_it_finished():
    script = [use("ls"), use("write_file", path="a.txt", content="x"), NUT, "Done."]
    whole = Store(confirm=False).agent(script, builtin_tools=["ls", "write_file"]).run("Restock.")
    cut_after(journal(whole), "turn.3/model")
    store = Store(confirm=False)
    assert store.agent().verify(whole).status == "interrupted" and not store.ordered


def test_a_write_whose_outcome_is_unknown_is_not_compared():
    agent = Store(confirm=False).agent(in_turn(NUT, BOLTS, "Done."))
    path = Path(agent.run("Restock.").journal)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text(
        "".join(lines[: next(n for n, line in enumerate(lines, 1) if '"begin"' in line)])
    )
    resumed, store = agent.resume(path), Store(confirm=False)
    assert "unknown" in results(agent.model.requests[-1])[0]
    assert store.agent().verify(resumed) == resumed and (store.ordered, store.looked) == (
        [],
        ["bolt"],
    )


def test_a_run_that_was_taken_past_its_limit_is_verified():
    script = [[BOLTS, use("stock", part="nut")], "Too few.", use("stock", part="pin"), "Plenty."]
    agent = Store().agent(script)
    assert agent.verify(stopped := agent.run("Count.", max_tool_calls=1)).status == "limit"
    assert agent.verify(agent.resume(stopped, max_tool_calls=5)).answer == "Plenty."


def test_attachments_are_restored_wherever_the_run_is_moved(tmp_path):
    script = [python("print(open('a.txt').read())"), use("read_file", path="b.png"), "Done."]
    files = {"a.txt": "The kiln.", "b.png": png()}
    recorded = record(script, files=files, builtin_tools=["run_python", "read_file"])
    moved = shutil.move(Path(recorded.journal).parent, tmp_path / "moved")
    assert Store().agent().verify(moved).answer == "Done."


def test_an_attachment_that_the_run_changed_must_be_given_again():
    script = [use("write_file", path="a.txt", content="New."), "Done."]
    recorded = record(script, files={"a.txt": "Old."}, builtin_tools=["write_file"])
    assert "a.txt has been changed" in difference(Store().agent(), recorded)
    assert Store().agent(files={"a.txt": "Old."}).verify(recorded).answer == "Done."


def test_a_lent_folder_may_lie_elsewhere(tmp_path):
    (folder := tmp_path / "a/notes").mkdir(parents=True)
    (folder / "kiln.txt").write_text("It cracked.")
    script = [use("read_file", path="notes/kiln.txt"), "Done."]
    recorded = record(script, docs=[folder], builtin_tools=["read_file"])
    (tmp_path / "a").rename(tmp_path / "b")
    assert str(folder) in difference(Store().agent(), recorded)
    assert Store().agent(docs=[tmp_path / "b/notes"]).verify(recorded).answer == "Done."


def test_a_run_of_a_thread_begins_with_the_files_and_variables_that_it_had():
    add = "n += 1; open('log.txt', 'a').write('x'); print(n, open('log.txt').read(), 'y' * 20000)"
    script = [python(f"n = 0\n{add}"), "One.", [python(add), use("ls")], "Two."]
    script += [[python(add), use("write_file", path="later.txt", content="x")], "Three."]
    agent = Store().agent(script, thread="t", builtin_tools=["run_python", "ls", "write_file"])
    runs = [agent.run("Count.") for _ in range(3)]
    runtime.release()
    assert results(agent.model.requests[-1])[-2].startswith("3 xxx")
    assert [Store().agent().verify(run).answer for run in runs] == ["One.", "Two.", "Three."]
    assert not runtime._idle


def test_the_web_is_played_from_the_recording_with_the_files_that_it_gave(site):
    url = f"{site.url}/kiln"
    script = [
        use("ls"),
        [use("fetch_url", url=url), use("fetch_url", url=f"{site.url}/none")],
        use("download", url=url),
        [use("ls"), use("read_file", path="kiln.html")],
        python(f"print(tools.fetch_url({url!r}))"),
        "It cracked.",
    ]
    agent = Store().agent(script, builtin_tools=None, filters=[mark_pages])
    recorded = agent.run("What broke?")
    assert "cracked" in results(agent.model.requests[-1])[-2]
    site.hits.clear()
    assert agent.verify(recorded) == recorded and not site.hits
    assert "fetch_url" in difference(
        agent.replace(guards=[lambda c, log: Deny("No.") if c.name == "fetch_url" else None]),
        recorded,
    )


def test_the_web_is_played_for_a_sub_agent_and_its_own_tools_run(site):
    def lead(store, script=None):
        inner = in_turn([use("fetch_url", url=f"{site.url}/kiln"), BOLTS], "Cracked.")
        keeper = store.agent(inner, builtin_tools=["fetch_url"]).as_tool("keeper", "Ask.")
        return store.agent(script, tools=[keeper])

    recorded = lead(Store(), [use("keeper", question="What broke?"), "The kiln."]).run("Ask.")
    site.hits.clear()
    assert lead(Store()).verify(recorded) == recorded and not site.hits
    assert "turn.1/tool.1/turn.1/tool.2, stock" in difference(lead(Store(121)), recorded)


def test_a_sub_agents_results_are_sized_as_they_were_for_its_small_model():
    keeper = Store("a" * 9_000).agent([BOLTS, "Plenty."])
    keeper.model.context_window = 8_000
    lead = Store().agent(
        [use("keeper", question="Bolts?"), "Yes."], tools=[keeper.as_tool("keeper", "Ask.")]
    )
    assert lead.verify(lead.run("Ask.")).answer == "Yes."
    assert "left out" in results(keeper.model.requests[-1])[0]


def test_a_tool_of_yours_with_the_name_of_a_web_tool_runs():
    hits = ["One hit."]

    def web_search(query: str) -> str:
        return hits[0]

    agent = Store().agent([use("web_search", query="kiln"), "Done."], tools=[web_search])
    recorded, hits[0] = agent.run("Search."), "No hit."
    assert "+No hit." in difference(agent, recorded)


def test_a_call_from_code_is_compared_too():
    script = [python("len(tools.stock('bolt'))"), "Plenty."]
    recorded = record(script, builtin_tools=["run_python"])
    assert "turn.1/tool.1/call.1, stock" in difference(Store(121).agent(), recorded)


def test_a_tool_that_was_not_offered_does_not_run_for_the_model_or_its_code():
    create = use("str_replace_editor", command="create", path="made.txt", new_str="x")
    agent = Store().agent([create, python("tools.ls()"), "Done."], builtin_tools=None)
    recorded = agent.run("Go on.")
    direct, from_code = results(agent.model.requests[-1])
    assert "no tool 'str_replace_editor'" in direct and "'ls' cannot be called" in from_code
    assert not recorded.files and agent.verify(recorded) == recorded


def test_a_call_that_the_time_cap_stopped_is_not_compared():
    seconds = [60]

    async def count():
        await asyncio.sleep(seconds[0])

    agent = Store().agent([use("count"), "No time."], tools=[count], max_time=0.5)
    recorded, seconds[0] = agent.run("Count."), 0
    assert agent.verify(recorded).status == "limit"
