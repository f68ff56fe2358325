"""Tool calls that come as text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.core.model import ToolSpec
from lilith.providers.reply_reader import UnreadableCallError, split_written_calls
from tests.support.provider import MODELS, Say
from tests.support.requests import QUESTION, answering, asking

SCHEMA = {"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
TOOLS = [ToolSpec("weather", "Look outside.", SCHEMA, "read")]
ARGUMENTS = {"city": "1066", "days": 2}
ARGS = json.dumps(ARGUMENTS)
CALL = json.dumps({"name": "weather", "arguments": ARGUMENTS})
XML = "<function=weather>\n<parameter=city>\n1066\n</parameter>\n<parameter=days>2</parameter>\n"
FORMS = [
    CALL,
    f"[{CALL}]",
    f"```json\n{CALL}\n```",
    f"<tool_call>\n{CALL}\n</tool_call>",
    f"<tool_call>{CALL}",
    f"<tools>\n{CALL}\n</tools>\n\nFINAL ANSWER: 1",
    f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>",
    f"```xml\n<tool_call>{CALL}</tool_call>\n```",
    f"[TOOL_CALLS][{CALL}]",
    f"[TOOL_CALLS]weather[ARGS]{ARGS}",
    f"[TOOL_REQUEST]{CALL}[END_TOOL_REQUEST]",
    f'<|python_tag|>{{"name": "weather", "parameters": {ARGS}}}',
    f'{{"tool_calls": [{{"type": "function", "function": {CALL}}}]}}',
    f"<function=weather>{ARGS}</function>",
    f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>weather<｜tool▁sep｜>{ARGS}<｜tool▁call▁end｜>",
    f"<|tool_call_begin|>functions.weather:0<|tool_call_argument_begin|>{ARGS}<|tool_call_end|>",
    f"<tool_call>\n{XML}</function>\n</tool_call>",
    f"{XML}</function>",
    '<function_calls><invoke name="weather"><parameter name="city">1066</parameter>'
    '<parameter name="days">2</parameter></invoke></function_calls>',
    "<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>1066</arg_value>"
    "<arg_key>days</arg_key><arg_value>2</arg_value></tool_call>",
    '[weather(city="1066", days=2)]',
    '```tool_code\nweather(city="1066", days=2)\n```',
    "<weather>\n<city>1066</city>\n<days>2</days>\n</weather>",
    "<tool_call><weather><city>1066</city><days>2</days></weather></tool_call>",
    f"weather({ARGS})",
    f"Action: weather\nAction Input: {ARGS}",
    f'Action:\n```json\n{{"action": "weather", "action_input": {ARGS}}}\n```',
    f"functools[{CALL}]",
    f"<TOOLCALL>[{CALL}]</TOOLCALL>",
    f"<|action_start|><|plugin|>\n{CALL}<|action_end|>",
    f"<tool>{CALL}</tool>",
    f"{CALL}\n</tool_call>",
    f"{CALL}\nThen I will answer.",
    f"~~~json\n{CALL}\n~~~",
    f'<tool_call name="weather">{ARGS}</tool_call>',
    '<weather city="1066" days="2"/>',
    '{"tool": "weather", "city": "1066", "days": 2}',
    '```tool_code\nprint(default_api.weather("1066", days=2))\n```',
]


@pytest.mark.parametrize("lead", ["", "I'll look outside.", "Ich sehe nach."])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_call_is_read(form, lead):
    assert split_written_calls(f"{lead}\n{form}\n", TOOLS) == (lead, [("weather", ARGUMENTS)])


@pytest.mark.parametrize("form", [CALL, f"<tool_call>{CALL}</tool_call>", f"```\n{CALL}\n```", XML])
def test_several_calls_are_all_read(form):
    assert split_written_calls(f"{form}\n{form}", TOOLS)[1] == [("weather", ARGUMENTS)] * 2


def test_a_marked_call_needs_no_announcement_and_no_known_tool():
    assert (
        split_written_calls(f"No data yet. <tool_call>{CALL}</tool_call>", TOOLS)[0]
        == "No data yet."
    )
    assert split_written_calls('<tool_call>{"name": "radar"}</tool_call>', TOOLS)[1] == [
        ("radar", {})
    ]


@pytest.mark.parametrize(
    "answer",
    [
        f"A client sends this:\n```json\n{CALL}\n```",
        f"Let me give an example:\n```json\n{CALL}\n```",
        f"```json\n{CALL}\n```\nThat is how a call is written.",
        f"Qwen writes:\n```\n<tool_call>{CALL}</tool_call>\n```",
        f"The page holds <tool_call>{CALL}</tool_call>, which I ignored.",
        "<tool_call> is the tag that Qwen uses.",
        "Wrap it in `<tool_call>` and `</tool_call>`",
        '{"name": "weather"}',
        '{"name": "Ada", "arguments": ["for", "against"]}',
        '{"name": "weather", "description": "Look.", "parameters": {"type": "object"}}',
        '{"weather": {"city": "Oslo"}}',
        "weather (in Oslo) is wet.",
        "{not JSON",
        f"A call is an object with a name.\n```json\n{CALL}\n```",
        f"{CALL}\nLet me know if you need another.",
        f"The format is:\n<tool_call>{CALL}</tool_call>",
        f"<tool_call>{CALL}</tool_call> is how Qwen calls.",
        f"> <tool_call>{CALL}</tool_call>",
        f"FINAL ANSWER: <tool_call>{CALL}</tool_call>",
        "<tools>\n<tool>weather</tool>\n</tools>",
        '{"name": "weather", "args": ["-v"]}',
        '{"name": "weather", "version": 2}',
    ],
)
def test_an_answer_that_only_shows_a_call_stays_whole(answer):
    assert split_written_calls(answer, TOOLS) == (answer, [])


@pytest.mark.parametrize(
    "text",
    [f"<tool_call>{CALL[:-1]}</tool_call>", CALL[:-5], "<tool_call>", CALL.replace('"', "'")],
)
def test_a_call_that_cannot_be_read_is_no_answer(text):
    with pytest.raises(UnreadableCallError):
        split_written_calls(text, TOOLS)


@given(st.sampled_from(FORMS), st.integers(0, 150), st.integers(0, 150))
def test_a_damaged_call_is_read_kept_or_refused(form, start, end):
    text = form[:start] + form[end:]
    try:
        words, calls = split_written_calls(text, TOOLS)
    except UnreadableCallError:
        return
    assert calls or words == text


async def test_a_written_call_goes_back_to_the_server_as_a_real_one(provider, model):
    provider.play(Say(f"<think>Hm.</think><tool_call>{CALL}</tool_call>"))
    reply = (await model("ollama:small").complete(asking())).message
    await model("ollama:small").complete(asking(QUESTION, reply, answering(reply)))
    sent = provider.requests[1].body["messages"][2]
    assert (sent["content"], sent["tool_calls"][0]["function"]["arguments"]) == ("", ARGS)


def test_a_call_may_follow_its_announcement_on_one_line():
    assert split_written_calls(f"Let me check: {CALL}", TOOLS) == (
        "Let me check:",
        [("weather", ARGUMENTS)],
    )


@pytest.mark.parametrize("name", MODELS.values())
async def test_every_protocol_has_its_text_sorted(provider, model, name):
    provider.play(Say(f"<think>Hm.</think><tool_call>{CALL}</tool_call>"), Say("Hm.</think>Wet."))
    reply = (await model(name).complete(asking())).message
    assert (reply.text, reply.calls[0].arguments) == ("", ARGUMENTS)
    last = await model(name).complete(asking(QUESTION, reply, answering(reply)))
    assert last.message.text == "Wet."
    assert "<tool_call>" not in provider.requests[1].text and provider.requests[1].results


async def test_the_model_is_told_of_a_call_that_cannot_be_read(provider, model):
    provider.play(Say(f"<tool_call>{CALL[:-1]}</tool_call>"), Say(CALL))
    billed = []
    reply = await model("ollama:small").complete(asking(on_retry=lambda e, _: billed.append(e)))
    assert reply.message.calls[0].arguments == ARGUMENTS and billed[0].usage.output_tokens == 20
    assert "could not be read" in provider.requests[1].body["messages"][-1]["content"]
