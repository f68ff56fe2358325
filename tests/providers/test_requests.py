"""What each SDK puts on the wire."""

import json

import pytest

from lilith.core.messages import Message, ToolCall, ToolResult
from tests.support.frames import SIGNATURE
from tests.support.provider import KEY, MODELS, Say
from tests.support.requests import PICTURE, QUESTION, SCHEMA, answering, asking

CACHED = {"cache_control": {"type": "ephemeral"}}
OSLO = {"city": "Oslo"}
TOOL = {"name": "weather", "description": "Look outside."}


@pytest.fixture
def last_turn(provider, model):
    """The request after a signed call, its result with an image, and a notice."""

    async def send(name):
        chosen = model(name, effort="high", max_tokens=4000)
        provider.play(Say("Looking.", [("weather", OSLO)], thinking="Ask."), Say("Yes."))
        reply = (await chosen.complete(asking())).message
        history = [QUESTION, reply, answering(reply, PICTURE), Message.user("Stop.")]
        await chosen.complete(asking(*history, may_call=False))
        return provider.requests[-1]

    return send


async def test_messages(last_turn):
    seen = await last_turn(MODELS["messages"])
    image = {"type": "base64", "media_type": "image/png", "data": "cG5n"}
    result = {
        "type": "tool_result",
        "tool_use_id": "call_0_0",
        "content": [{"type": "text", "text": "wet 0"}, {"type": "image", "source": image}],
        "is_error": False,
    }
    reply = [
        {"type": "thinking", "thinking": "Ask.", "signature": SIGNATURE},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "call_0_0", "name": "weather", "input": OSLO},
    ]
    assert (seen.path, seen.headers["authorization"]) == ("/v1/messages", f"Bearer {KEY}")
    assert seen.headers["content-type"] == "application/json"
    assert seen.body == {
        "model": "claude-sonnet-5-5",
        "max_tokens": 4000,
        "stream": True,
        "thinking": {"type": "adaptive", "display": "summarized"},
        "output_config": {"effort": "high"},
        "system": [{"type": "text", "text": "Be brief.", **CACHED}],
        "tools": [{**TOOL, "input_schema": SCHEMA}],
        "tool_choice": {"type": "none"},
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Rain?", **CACHED}]},
            {"role": "assistant", "content": reply},
            {"role": "user", "content": [result, {"type": "text", "text": "Stop.", **CACHED}]},
        ],
    }


async def test_gemini(last_turn):
    seen = await last_turn(MODELS["gemini"])
    reply = [
        {"text": "Ask.", "thought": True},
        {"text": "Looking."},
        {"functionCall": {"name": "weather", "args": OSLO}, "thoughtSignature": SIGNATURE},
    ]
    image = {"inlineData": {"mimeType": "image/png", "data": "cG5n"}}
    result = {
        "functionResponse": {"name": "weather", "response": {"output": "wet 0"}, "parts": [image]}
    }
    assert seen.path == "/v1/models/gemini-3.8-flash:streamGenerateContent?alt=sse"
    assert seen.headers["x-goog-api-key"] == KEY
    assert [each["threshold"] for each in seen.body.pop("safetySettings")] == ["OFF"] * 4
    assert seen.body == {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "generationConfig": {
            "thinkingConfig": {"includeThoughts": True, "thinkingLevel": "HIGH"},
            "maxOutputTokens": 4000,
        },
        "tools": [{"functionDeclarations": [{**TOOL, "parametersJsonSchema": SCHEMA}]}],
        "toolConfig": {"functionCallingConfig": {"mode": "NONE"}},
        "contents": [
            {"role": "user", "parts": [{"text": "Rain?"}]},
            {"role": "model", "parts": reply},
            {"role": "user", "parts": [result]},
            {"role": "user", "parts": [{"text": "Stop."}]},
        ],
    }


async def test_an_older_gemini_gets_a_results_image_beside_it(last_turn):
    _, _, results, beside, _ = (await last_turn("gemini-2.5-pro")).body["contents"]
    assert "parts" not in results["parts"][0]["functionResponse"]
    assert beside["parts"][1]["inlineData"]["data"] == "cG5n"


async def test_a_workspace_is_named_to_anthropic_alone(provider, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_7")
    for name in ("anthropic", "openai"):
        await model(name).complete(asking())
    sent = [seen.headers.get("anthropic-workspace-id") for seen in provider.requests]
    assert sent == ["wrkspc_7", None]


async def test_responses(last_turn):
    seen = await last_turn(MODELS["responses"])
    output = [
        {"type": "input_text", "text": "wet 0"},
        {"type": "input_image", "image_url": "data:image/png;base64,cG5n", "detail": "auto"},
    ]
    summary = [{"type": "summary_text", "text": "Ask."}]
    said = [{"type": "output_text", "text": "Looking."}]
    called = {"call_id": "call_0_0", "name": "weather", "arguments": json.dumps(OSLO)}
    assert (seen.path, seen.headers["authorization"]) == ("/v1/responses", f"Bearer {KEY}")
    assert seen.body == {
        "model": "gpt-6.2-sol",
        "instructions": "Be brief.",
        "store": False,
        "stream": True,
        "include": ["reasoning.encrypted_content"],
        "reasoning": {"effort": "high"},
        "max_output_tokens": 4000,
        "tools": [{"type": "function", **TOOL, "parameters": SCHEMA, "strict": False}],
        "tool_choice": "none",
        "input": [
            {
                "type": "message",
                "role": "user",
                "content": [{"type": "input_text", "text": "Rain?"}],
            },
            {"type": "reasoning", "summary": summary, "encrypted_content": SIGNATURE},
            {"type": "message", "role": "assistant", "content": said},
            {"type": "function_call", **called},
            {"type": "function_call_output", "call_id": "call_0_0", "output": output},
            {
                "type": "message",
                "role": "user",
                "content": [{"type": "input_text", "text": "Stop."}],
            },
        ],
    }


async def test_chat(last_turn):
    seen = await last_turn(MODELS["chat"])
    function = {"name": "weather", "arguments": json.dumps(OSLO)}
    calls = [{"id": "call_0_0", "type": "function", "function": function}]
    result = "wet 0\n[An image is left out here: this model cannot see it.]"
    assert (seen.path, seen.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert seen.headers["content-type"] == "application/json"
    assert seen.body == {
        "model": "deepseek-v4-pro",
        "stream": True,
        "stream_options": {"include_usage": True},
        "reasoning_effort": "high",
        "max_tokens": 4000,
        "tools": [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}],
        "tool_choice": "none",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Rain?"},
            {
                "role": "assistant",
                "content": "Looking.",
                "reasoning_content": "Ask.",
                "tool_calls": calls,
            },
            {"role": "tool", "tool_call_id": "call_0_0", "content": result},
            {"role": "user", "content": "Stop."},
        ],
    }


@pytest.mark.parametrize("target", MODELS)
@pytest.mark.parametrize("source", MODELS)
async def test_a_history_moves_between_providers(provider, model, source, target):
    provider.play(Say(calls=[("weather", OSLO), ("weather", {})], thinking="Hush."), Say("Yes."))
    reply = (await model(MODELS[source]).complete(asking())).message
    await model(MODELS[target]).complete(asking(QUESTION, reply, answering(reply)))
    seen = provider.requests[-1]
    assert seen.results == ["wet 0", "wet 1"] and "Oslo" in seen.text
    assert ("Hush." in seen.text) == (source == target)
    assert (SIGNATURE in seen.text) == (source == target != "chat")
    if source != target == "gemini":
        first, second = seen.body["contents"][1]["parts"]
        assert first["thoughtSignature"] == "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="
        assert "thoughtSignature" not in second
    if source != target:
        assert seen.text.count("c00001000") == seen.text.count("c00001001") == 2
    if target == "chat":
        assert seen.body["messages"][2]["reasoning_content"]


async def test_repeated_and_odd_ids_become_valid_and_unique(provider, model):
    reply = Message("assistant", (ToolCall("weather", {}, "functions.weather:0"),))
    history = [QUESTION, reply, answering(reply), reply, answering(reply)]
    await model(MODELS["messages"]).complete(asking(*history))
    blocks = [turn["content"][0] for turn in provider.requests[0].body["messages"][1:]]
    ids = [block.get("id") or block["tool_use_id"] for block in blocks]
    assert ids == ["c00001000", "c00001000", "c00003000", "c00003000"]


async def test_nothing_empty_is_sent(provider, model):
    reply = Message("assistant", (ToolCall("weather"),))
    result = Message("user", (ToolResult("", "weather", " "),))
    history = [QUESTION, Message("assistant", ()), Message.user(""), reply, result]
    await model(MODELS["messages"]).complete(asking(*history))
    seen = provider.requests[0]
    assert [len(turn["content"]) for turn in seen.body["messages"]] == [1, 1, 1]
    assert seen.results == ["(no output)"]


async def test_turns_alternate_for_strict_templates(provider, model):
    reply = Message("assistant", (ToolCall("weather"),))
    history = [QUESTION, Message.user("Today."), reply, answering(reply), Message.user("Stop.")]
    await model("ollama:mistral").complete(asking(*history))
    sent = provider.requests[0].body["messages"]
    assert " ".join(m["role"] for m in sent) == "system user assistant tool assistant user"
    assert sent[1]["content"] == "Rain?\n\nToday."
    assert KEY not in str(provider.requests[0].headers)  # OPENAI_API_KEY is set


@pytest.mark.parametrize("name", MODELS.values())
async def test_half_a_surrogate_pair_does_not_stop_a_call(model, name):
    assert (await model(name).complete(asking(Message.user("a\ud83d")))).message.text == "done"


def budget(tokens):
    return {"type": "enabled", "budget_tokens": tokens}


@pytest.mark.parametrize(
    ("name", "options", "field", "value"),
    [
        ("claude-haiku-4-5", {}, "thinking", None),
        ("claude-haiku-4-5-20251001", {"effort": "medium"}, "thinking", budget(6000)),
        (
            "claude-opus-4-20250514",
            {"effort": "high", "max_tokens": 4000},
            "thinking",
            budget(2000),
        ),
        ("claude-opus-4-5", {"effort": "low", "max_tokens": 500}, "thinking", None),
        ("claude-sonnet-4-6", {"effort": "low"}, "output_config", {"effort": "low"}),
        ("claude-sonnet-5", {}, "max_tokens", 32_000),
        ("gemini-2.0-flash", {"effort": "low"}, "generationConfig", {}),
        (
            "gemini-2.5-pro",
            {"effort": "low"},
            "generationConfig",
            {"thinkingConfig": {"includeThoughts": True, "thinkingBudget": 1024}},
        ),
        ("gpt-4.1", {"effort": "low"}, "reasoning", None),
        ("deepseek", {"effort": "low"}, "thinking", {"type": "disabled"}),
        ("openrouter", {"effort": "low"}, "reasoning", {"effort": "low"}),
        ("openrouter", {}, "max_tokens", 32_000),
        ("openrouter:unlisted/model", {}, "max_tokens", 16_000),
        ("openrouter", {}, "cache_control", {"type": "ephemeral"}),
        ("ollama:gpt-oss:20b", {"effort": "low"}, "reasoning_effort", "low"),
        ("ollama:qwen3:8b", {}, "reasoning_effort", "none"),
        ("ollama:qwen3.5:9b", {"effort": "low"}, "reasoning_effort", "none"),
        ("ollama:qwen3:8b", {"effort": "high"}, "reasoning_effort", "high"),
        ("compatible:qwen3:8b", {"effort": "low"}, "reasoning_effort", "none"),
        ("lmstudio:qwen3-8b", {"effort": "low"}, "reasoning_effort", None),
    ],
)
async def test_each_model_gets_its_own_controls(provider, model, name, options, field, value):
    await model(name, **options).complete(asking())
    assert provider.requests[0].body.get(field) == value


@pytest.mark.parametrize(("effort", "silenced"), [(None, True), ("low", True), ("high", False)])
async def test_qwen3_thinks_only_when_asked(provider, model, effort, silenced):
    await model("lmstudio:Qwen3-8B", effort=effort).complete(asking())
    assert provider.requests[0].body["messages"][0]["content"].endswith("/no_think") == silenced


async def test_gemini_aliases_use_the_beta_api(provider, model, monkeypatch):
    await model("gemini-flash-latest").complete(asking())
    monkeypatch.setenv("LILITH_GEMINI_API_VERSION", "v2")
    await model("gemini-flash-latest").complete(asking())
    assert [seen.path.split("/")[1] for seen in provider.requests] == ["v1beta", "v2"]
