"""Lessons from a scored batch."""

import json
from pathlib import Path

import pytest

from lilith import ScriptedModel, ToolCall
from lilith.agent import Agent
from lilith.memory.store import Memory
from lilith.run import memory
from lilith.run.lifecycle import Run
from lilith.run.memory import Case
from lilith.run.question import Question
from lilith.settings import load_settings
from tests.support.provider import Fail, Say

LESSON = "Ferry timetables change by season, so open the archived winter edition."


def lesson(text):
    return Say(json.dumps({"task": "ferry timetable", "lesson": text}))


async def case(task_id, answer, gold, correct):
    model = ScriptedModel([ToolCall("write_todos", {"todos": [f"Confirm {answer}"]}), answer])
    use_of_agent = Run(
        Agent(model=model), load_settings(builtin_tools=["write_todos"]), task_id=task_id
    )
    result = await use_of_agent.start(Question("Where does the winter ferry call?"))
    return Case(Path(result.journal), task_id, correct, gold)


async def test_a_lesson_is_learnt_with_its_real_outcome_and_paid_for_once(provider, tmp_path):
    provider.play(lesson(LESSON))
    cases, file = [await case("t1", "Bergen", "Tromsø", False)], tmp_path / "lessons.sqlite"
    first = await memory.learn(load_settings(), file, cases)
    again = await memory.learn(load_settings(), file, cases)
    (episode,) = Memory(file).get_recent_episodes()
    assert first.added == [episode] and first.cost_usd > 0
    assert (episode.outcome, episode.task_id, episode.tools) == ("wrong", "t1", "write_todos")
    assert (again.added, again.cost_usd, len(provider.requests)) == ([], 0, 1)


@pytest.mark.parametrize(
    ("answer", "gold", "leak"),
    [
        ("Saint-Malo", "Saint Malo", "SAINT MALO"),
        ("17,250", "17250", "17 250"),
        ("José, Ana", "Jose, Ana", "josé"),
        ("42 km", "42", "42"),
    ],
)
async def test_no_gold_answer_is_shown_or_stored(provider, tmp_path, answer, gold, leak):
    provider.play(lesson(f"{LESSON} It was {leak}."))
    cases, file = [await case("t1", answer, gold, True)], tmp_path / "lessons.sqlite"
    learnt = await memory.learn(load_settings(), file, cases)
    shown = provider.requests[0].text
    assert "Confirm" in shown and answer not in shown and gold not in shown
    assert learnt.added == Memory(file).get_recent_episodes() == [] and file.exists()


async def test_a_failed_call_is_reported_and_tried_again_next_time(provider, tmp_path):
    provider.play(Fail(500), lesson(LESSON))
    cases, file = [await case("t1", "Bergen", "Oslo", False)], tmp_path / "lessons.sqlite"
    cases.append(Case(tmp_path / "gone.jsonl", "t2", False, "x"))
    first = await memory.learn(load_settings(), file, cases)
    assert len(first.errors) == 2 and not first.added
    assert len((await memory.learn(load_settings(), file, cases)).added) == 1
