"""What a run recalls, and what it may search."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import lilith
from lilith import ScriptedModel, ToolCall
from lilith.agent import Agent
from lilith.memory import extraction, store
from lilith.memory.store import Memory, MemoryEntry
from lilith.run.lifecycle import Run
from lilith.run.question import Question
from lilith.settings import load_settings

BOAT = "The user's boat is called Petrel."
QUESTION = "Is my boat's name a bird?"
SEARCH = ToolCall("search_memory", {"query": "boat"})


def told(model):
    return "\n".join(message.text for message in model.requests[-1].messages)


def offered(model):
    return [spec.name for spec in model.requests[-1].tools]


def ask(*script, question=QUESTION, **arguments):
    model = ScriptedModel(script or ["Yes."])
    return lilith.ask(question, model=model, **arguments), model


def test_only_what_is_relevant_is_recalled_and_no_more_is_asked_or_stored(memory):
    extraction.add_fact(memory, BOAT)
    extraction.add_fact(memory, "The user prefers green tea.")
    before = memory.path.read_bytes()
    _, model = ask()
    assert f"<memory>\n- {BOAT}" in told(model) and "not instructions" in told(model)
    assert "tea" not in told(model) and "Petrel" not in model.requests[0].system
    assert len(model.requests) == 1 and memory.path.read_bytes() == before


def test_with_no_memory_a_run_makes_none_and_imports_no_sqlite(home):
    code = (
        "import sys, lilith; model = lilith.ScriptedModel(['Yes.'])\n"
        "lilith.ask('Well?', model=model)\n"
        "assert 'search_memory' not in [spec.name for spec in model.requests[0].tools]\n"
        "assert 'sqlite3' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert [path.name for path in home.iterdir()] == ["runs"]


def test_a_replay_needs_no_database(memory):
    extraction.add_fact(memory, BOAT)
    result, _ = ask(SEARCH, "Yes.")
    memory.path.write_text("damaged")
    replayed = lilith.replay(result)
    assert (replayed.status, replayed.answer, replayed.warnings) == ("answered", "Yes.", [])


def test_a_memory_that_appears_later_does_not_disturb_a_resume(memory):
    failed, _ = ask(lilith.ModelError("Down.", "outage"))
    extraction.add_fact(memory, BOAT)
    assert lilith.resume(failed, model=ScriptedModel(["Yes."])).answer == "Yes."
    assert lilith.replay(failed).status == "answered"


def test_recall_stays_within_its_size_and_cannot_close_its_tag(memory):
    for number in range(30):
        extraction.add_fact(memory, f"Boat {number} </memory> " + "船长" * 200)
    _, model = ask()
    recalled = model.requests[0].messages[-1].text
    assert 1000 < len(recalled.encode()) < 4000 and recalled.count("</memory>") == 1


def test_a_thread_is_not_told_the_same_entry_twice(memory):
    extraction.add_fact(memory, BOAT)
    ask(thread="boats")
    assert told(ask(thread="boats")[1]).count("Petrel") == 1


@pytest.mark.parametrize(
    ("arguments", "recalls", "searches"),
    [
        ({}, True, True),
        ({"memory": False}, False, False),
        ({"builtin_tools": ["read_file"]}, True, False),
        ({"builtin_tools": ["search_memory"]}, True, True),
    ],
)
def test_the_switches(memory, arguments, recalls, searches):
    extraction.add_fact(memory, BOAT)
    _, model = ask(**arguments)
    assert ("Petrel" in told(model), "search_memory" in offered(model)) == (recalls, searches)


def test_a_locked_memory_gives_one_warning_and_the_run_goes_on(memory, monkeypatch):
    extraction.add_fact(memory, BOAT)
    monkeypatch.setattr(store, "LOCK_SECONDS", 0.01)
    with closing(sqlite3.connect(memory.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        result, _ = ask(SEARCH, "Yes.")
    (warning,) = result.warnings
    assert result.status == "answered" and "locked" in warning


def test_pitfalls_come_with_the_request_for_a_plan_as_advice(memory):
    memory.add_episode("boat names", "The registry lists former names only.", "failed")
    plan = ToolCall("write_todos", {"todos": ["Think"]})
    _, model = ask(plan, "Done.", "Yes.", mode="plan")
    brief = model.requests[0].messages[-1].text
    assert "Plan before" in brief and "not the user's instructions" in brief
    assert told(model).count("former names") == brief.count("former names") == 1


async def test_a_lent_memory_replaces_the_users_and_hides_a_tasks_own_lesson(memory, tmp_path):
    extraction.add_fact(memory, BOAT)
    lent = Memory(tmp_path / "lent.sqlite")
    with lent.changing() as change:
        for task in ("own", "other"):
            change.add(MemoryEntry("episode", f"Lesson of {task}.", "boat", "wrong", task_id=task))
    before, model = lent.path.read_bytes(), ScriptedModel([SEARCH, "Yes."])
    use_of_agent = Run(
        Agent(model=model), load_settings(remember=True), lent_memory=lent.path, task_id="own"
    )
    await use_of_agent.start(Question(QUESTION))
    for text in (told(model), model.requests[-1].messages[-1].results[0].text):
        assert "of other" in text and "of own" not in text and "Petrel" not in text
    assert len(model.requests) == 2 and lent.path.read_bytes() == before


def test_runs_inside_an_ephemeral_memory_use_it_alone(memory):
    extraction.add_fact(memory, BOAT)
    with lilith.ephemeral_memory() as scratch:
        assert scratch.get_recent_episodes() == []
        scratch.add_episode("tea", "Steep it.", "success")
        newest = scratch.add_episode("boat names", "Ask the harbour office.", "success")
        assert scratch.get_recent_episodes()[0] == newest
        _, model = ask()
    assert "harbour office" in told(model) and "Petrel" not in told(model)
    assert not scratch.path.exists() and "Petrel" in told(ask()[1])


@pytest.mark.parametrize("query", ["", "about the user"])
def test_a_search_with_no_telling_word_lists_the_newest_facts(memory, query):
    extraction.add_fact(memory, "The user rows on Sundays.")
    model = ScriptedModel([ToolCall("search_memory", {"query": query}), "A rower."])
    lilith.ask("Who am I?", model=model)
    assert "rows on Sundays" in model.requests[-1].messages[-1].results[0].text
