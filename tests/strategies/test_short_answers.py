import pytest

from lilith import ScriptedModel, ToolCall
from lilith.agent import Agent
from lilith.run.lifecycle import Run
from lilith.run.question import Question
from lilith.settings import load_settings
from tests.support.scripts import last_told

RAMBLING = (
    "I looked at several ledgers, and after some thought there seem to be twelve boats in all."
)


async def ask(question, *script, **options):
    model = ScriptedModel(script)
    settings = load_settings(short_answer=True, **{"builtin_tools": (), **options})
    return await Run(Agent(model=model), settings).start(Question(question)), model


async def test_a_missing_short_answer_is_asked_for_once_and_both_texts_are_kept():
    for second in ("FINAL ANSWER: 12", "12"):
        result, _ = await ask("How many boats?", RAMBLING, second)
        assert (result.status, result.answer) == ("answered", "12") and RAMBLING in result.reply
    result, model = await ask("How many boats?", RAMBLING, RAMBLING)
    assert (result.status, result.answer, len(model.requests)) == ("unverified", RAMBLING, 2)


async def test_a_wrong_shape_is_put_right():
    question = "List the colours in alphabetical order, separated by commas."
    result, model = await ask(question, "FINAL ANSWER: red, blue", "FINAL ANSWER: blue, red")
    assert (result.status, result.answer) == ("answered", "blue, red")
    assert "alphabetical" in last_told(model.requests[1])


async def test_a_shape_that_stays_wrong_is_unverified_after_one_retry():
    result, model = await ask("How many boats?", *["FINAL ANSWER: the harbour"] * 2)
    assert (result.status, len(model.requests)) == ("unverified", 2) and "shape" in result.error


async def test_under_the_critic_the_cheap_model_names_the_shape_once():
    script = ["Number.", "FINAL ANSWER: the harbour", "FINAL ANSWER: 12", '{"approved": true}']
    result, model = await ask("Give the tally.", *script, critic=True)
    assert (result.status, result.answer, len(model.requests)) == ("answered", "12", 4)


async def test_a_model_that_mends_nothing_at_first_is_asked_for_the_form_alone():
    stubborn = f'{RAMBLING}\n\n[1] bridges.pdf "was opened to traffic"'
    script = [stubborn, stubborn, "FINAL ANSWER: twelve boats"]
    result, model = await ask("Which boats?", *script, strict=True)
    assert "Reply with just the line" in last_told(model.requests[2])
    assert (result.status, result.answer) == ("unverified", "twelve boats")


async def test_a_model_that_stops_early_may_go_on_and_is_still_asked_for_the_form():
    look = ToolCall("ls", {})
    script = ["Let me look at the files first.", look, RAMBLING, "FINAL ANSWER: 12"]
    result, model = await ask("How many boats?", *script, builtin_tools=("ls",))
    assert (result.status, result.answer) == ("answered", "12")
    assert "you may still call tools" in last_told(model.requests[1])


@pytest.mark.parametrize(("strict", "calls"), [(False, 1), (True, 2)])
async def test_a_quote_that_is_not_found_goes_back_only_in_strict_mode(strict, calls):
    reply = 'There are 12 [1].\n\n[1] boats.txt "twelve boats in all"\nFINAL ANSWER: 12'
    result, model = await ask("How many boats?", reply, reply, strict=strict)
    assert (result.status, result.answer, len(model.requests)) == ("unverified", "12", calls)


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("a[1] + b[2]", "a[1] + b[2]"),
        ("total * Items[2]", "total * Items[2]"),
        ("a[1] + b[2] [3]", "a[1] + b[2]"),
        ("x = 5[1]", "x = 5"),
        ("Tagus[1], Douro[2]", "Tagus, Douro"),
    ],
)
async def test_an_index_is_no_marker(written, answer):
    result, _ = await ask("What is it?", f"FINAL ANSWER: {written}")
    assert result.answer == answer
