"""Conversations that go on, and the style of their replies."""

import shutil
from itertools import pairwise
from pathlib import Path

import pytest

import lilith
from lilith import ModelError, ScriptedModel, ToolCall, UsageError
from lilith.memory import threads
from tests.support.provider import MODELS, Say, call

SAMPLES = Path(__file__).parents[2] / "fixtures" / "memory-1"


def turn(question, *script, thread="boats", **arguments):
    model = ScriptedModel(script or ["Noted."])
    return lilith.ask(question, model=model, thread=thread, **arguments), model.requests[-1]


def text(request):
    return "\n".join(message.text for message in request.messages)


@pytest.mark.parametrize("protocol", MODELS)
def test_a_thread_goes_on_with_another_provider(provider, protocol):
    provider.play(call("write_todos", todos=["Note it"]), Say("Noted.", thinking="Hm."))
    lilith.ask("My boat is the Petrel.", thread="boats", model=MODELS["messages"])
    assert lilith.ask("Her name?", thread="boats", model=MODELS[protocol]).status == "answered"
    assert "Petrel" in provider.requests[-1].text and provider.requests[-1].results


def test_storage_grows_linearly_and_each_run_replays():
    results = [turn(f"Question {number}: " + "word " * 200)[0] for number in range(8)]
    sizes = [Path(result.journal).stat().st_size for result in results]
    assert max(sizes) - min(sizes) < 200
    assert lilith.replay(results[-1]).status == "answered"


def test_the_workspace_lasts_while_budgets_and_dedup_start_afresh():
    read = ToolCall("read_file", {"path": "a.txt"})
    turn("Read it.", read, "Done.", files={"a.txt": "dawn"}, max_tool_calls=2)
    result, request = turn("Again.", read, "Done.", max_tool_calls=2)
    assert result.status == "answered" and "dawn" in request.messages[-1].results[0].text


def test_a_failed_turn_stays_in_its_thread_and_other_threads_are_apart():
    turn("First words.", ModelError("Down.", "outage"))
    assert "First words" in text(turn("More.")[1])
    assert "First words" not in text(turn("More.", thread="../Boats?")[1])


def test_a_switch_of_style_only_appends():
    requests = [turn("Hello.", caveman=style)[1] for style in ("off", "ultra", "off", "off")]
    last = [request.messages[-1].text for request in requests]
    assert ["Style" in said for said in last] == [False, True, False, False]
    assert "Never alter quotes" in last[1] and "is off" in last[2] and "is off" not in last[3]
    for before, after in pairwise(requests):
        assert (after.system, after.tools) == (before.system, before.tools)
        assert after.messages[: len(before.messages)] == before.messages


@pytest.mark.parametrize(
    ("content", "message"), [('{"format": 2, "run": "a"}', "newer"), ("{", "damaged")]
)
def test_a_thread_file_that_cannot_be_read_is_named(home, content, message):
    turn("Hello.")
    (home / "threads" / "boats.json").write_text(content)
    with pytest.raises(UsageError, match=message):
        turn("Again.")


def test_the_samples_of_format_1_still_open(home, memory):
    shutil.copytree(SAMPLES, home, dirs_exist_ok=True)
    assert threads.names(home) == ["boats"]
    (episode,) = memory.get_recent_episodes()
    assert (episode.task, episode.outcome) == ("harbour fees", "failed")
    said = text(turn("Which tea do I like?")[1])
    assert "Petrel" in said and "Where does she moor?" in said and "green tea" in said


def test_the_longest_name_works_in_any_script(home):
    name = "ж" * (threads.MAX_NAME_BYTES // 2)
    turn("Hello.", thread=name)
    assert threads.names(home) == [name]
    with pytest.raises(UsageError, match="at most"):
        turn("Hello.", thread=f"{name}a")
