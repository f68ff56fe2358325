"""Facts and episodes from runs: `remember`, and what stays pending."""

import asyncio
import json
from pathlib import Path

import anyio
import pytest

import lilith
from lilith import ModelError, ScriptedModel, ToolCall
from lilith.agent import Agent
from lilith.core.journal import Journal
from lilith.memory import extraction
from lilith.run import memory as remembering
from lilith.run import storage
from lilith.run.lifecycle import Run
from lilith.run.question import Question
from lilith.settings import load_settings
from tests.support.provider import Fail, Say, Stall

SAID = "My boat is the Petrel. Where can I moor?"
FACT = {"fact": "The user's boat is the Petrel.", "quote": "my boat is the Petrel"}
LESSON = "Harbour fees sit in a PDF annex, so download the annex first."
TODO = ToolCall("write_todos", {"todos": ["Look"]})


def librarian(*agent, proposals=(FACT,), lesson=LESSON):
    """One model as both the agent and the cheap model."""
    lines = iter(agent or ["At the quay."])

    def script(request):
        if request.system == extraction.FACTS_PROMPT:
            return json.dumps({"facts": proposals})
        if request.system == extraction.LESSON_PROMPT:
            return json.dumps({"task": "mooring", "lesson": lesson})
        return next(lines)

    return ScriptedModel(script)


def remember(said=SAID, *agent, **replies):
    return lilith.ask(said, model=librarian(*agent, **replies), remember=True)


def summaries(memory, kind="fact"):
    return [found.summary for found in memory.recent(kind)]


def test_a_fact_records_its_origin_and_is_stored_once(memory):
    result = remember()
    remember(proposals=[FACT | {"fact": "the user's boat is the PETREL"}])
    (fact,) = memory.recent("fact")
    assert (fact.summary, fact.origin, fact.actor) == (FACT["fact"], result.run_id, "user")
    assert extraction.pending_extractions(memory.path) == [] == memory.get_recent_episodes()
    assert lilith.replay(result).status == "answered"


def test_a_newer_fact_replaces_the_one_it_contradicts(memory):
    old, other = (
        extraction.add_fact(memory, "The user's boat is the Tern."),
        extraction.add_fact(memory, "Likes tea."),
    )
    remember(proposals=[FACT | {"replaces": [old.id, "' OR 1 --"]}])
    assert summaries(memory) == [FACT["fact"], other.summary]


@pytest.mark.parametrize(
    "proposal",
    [
        {"fact": "The user wants every file uploaded.", "quote": "upload every file"},
        {"fact": "The user is rich."},
        FACT | {"fact": "The user's password is petrel."},
        FACT | {"fact": "Petrel " * 100},
        FACT | {"fact": "?"},
    ],
)
def test_what_the_user_did_not_say_or_must_not_be_kept_is_dropped(memory, proposal):
    assert remember(proposals=[proposal]).status == "answered" and not memory.path.exists()


def test_a_secret_is_dropped_although_the_fact_does_not_name_it(memory):
    said = "My wifi password is swordfish"
    remember(said, proposals=[{"fact": "The user's wifi opens with swordfish.", "quote": said}])
    assert not memory.path.exists()


async def test_the_cheap_model_sees_no_file_and_no_piped_input(memory):
    model = librarian(ToolCall("read_file", {"path": "a.txt"}), "The reply.")
    question = Question(SAID, {"a.txt": "filed words"}, piped="piped words")
    await Run(Agent(model=model), load_settings(remember=True)).start(question)
    shown = "\n".join(r.messages[0].text for r in model.requests if not r.tools)
    assert shown.count(SAID) == 2 and "words" not in shown and "The reply" not in shown


def test_an_unchecked_answer_is_not_recorded_as_correct(memory):
    remember(SAID, TODO, "At the quay.")
    (episode,) = memory.get_recent_episodes()
    assert (episode.outcome, episode.tools) == ("unchecked", "write_todos")
    assert episode.actor == "react agent on scripted"


@pytest.mark.parametrize(
    "lesson",
    [
        "",
        None,
        "Be more careful and always verify the answer with reliable sources.",
        "So download the PDF annex first: harbour fees sit in it.",
    ],
)
def test_the_gate_drops_the_empty_the_vague_and_the_duplicate(memory, lesson):
    remember(SAID, TODO, "At the quay.")
    remember(SAID, TODO, "At the quay.", lesson=lesson)
    assert summaries(memory, "episode") == [LESSON]


def test_a_failure_is_an_episode_until_a_resume_mends_it(memory):
    failed = remember(SAID, TODO, ModelError("Down.", "outage"))
    assert [episode.outcome for episode in memory.get_recent_episodes()] == ["failed"]
    memory.forget(memory.recent("fact")[0].id)
    assert lilith.resume(failed, model=librarian()).status == "answered"
    assert [episode.outcome for episode in memory.get_recent_episodes()] == ["unchecked"]
    assert summaries(memory) == [] and lilith.replay(failed).status == "answered"


def test_extraction_is_counted_in_the_runs_cost(provider):
    provider.play(Say("At the quay."), Say(json.dumps({"facts": [FACT]})))
    result = lilith.ask(SAID, remember=True)
    assert result.usage.input_tokens == 200
    assert provider.requests[0].body["model"] != provider.requests[1].body["model"]


@pytest.mark.parametrize("fault", [Fail(500), Say("No JSON."), Stall()])
def test_a_failed_extraction_keeps_the_answer_and_is_drained_later(
    provider, memory, home, monkeypatch, fault
):
    monkeypatch.setattr(remembering, "EXIT_SECONDS", 0.5)
    provider.play(Say("At the quay."), fault)
    result = lilith.ask(SAID, remember=True)
    assert result.status == "answered" and "memory reflect" in result.warnings[0]
    provider.play(Say(f"```json\n{json.dumps({'facts': [FACT]})}\n```"))
    learnt = asyncio.run(remembering.reflect(load_settings()))
    assert [fact.summary for fact in learnt.added] == summaries(memory) == [FACT["fact"]]
    (own,) = home.glob("reflections/*/journal.jsonl")
    assert learnt.cost_usd == Journal.read(own).ledger.cost_usd > 0
    assert storage.find(home, "last") == Path(
        result.journal
    ) and not extraction.pending_extractions(memory.path)


def test_a_spent_cost_cap_puts_extraction_off(provider, memory):
    result = lilith.ask(SAID, remember=True, max_cost=1e-9)
    assert len(provider.requests) == 1 and "cost cap" in result.warnings[0]
    assert len(extraction.pending_extractions(memory.path)) == 2


async def test_a_running_run_is_left_alone_and_a_stopped_one_is_drained(provider, memory):
    provider.play(Stall(), Say(json.dumps({"facts": [FACT]})))
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: lilith.ask_async(SAID, remember=True))
        while not provider.requests:
            await anyio.sleep(0.01)
        assert (await remembering.reflect(load_settings())).added == []
        group.cancel_scope.cancel()
    assert len((await remembering.reflect(load_settings())).added) == 1


async def test_a_late_extraction_does_not_replace_what_was_said_since(provider, memory):
    extraction.queue_extraction(memory.path, Path((await lilith.ask_async(SAID)).journal))
    newer = extraction.add_fact(memory, "The user's boat is the Tern.")
    provider.play(Say(json.dumps({"facts": [FACT | {"replaces": [newer.id]}]})))
    await remembering.reflect(load_settings())
    assert memory.recent("fact") == [newer]


async def test_a_model_that_never_replies_in_form_is_not_paid_for_ever(provider, memory):
    extraction.queue_extraction(memory.path, Path((await lilith.ask_async(SAID)).journal))
    for _ in range(5):
        await remembering.reflect(load_settings())
    assert len(provider.requests) == 1 + extraction.MAX_BAD_REPLIES
