"""Whole runs through each SDK: what is paid for, and what is sent to whom."""

import asyncio
import subprocess
import sys
from types import ModuleType

import pytest

import lilith
from lilith.agent import Agent
from lilith.core.records import Progress
from lilith.providers import sdks
from lilith.run.lifecycle import Run
from lilith.run.question import Question
from lilith.settings import load_settings
from tests.support import frames
from tests.support.provider import KEY, MODELS, Fail, Raw, Say
from tests.support.requests import asking


def ask(name, **arguments):
    return lilith.ask("Rain?", model=name, builtin_tools=[], **arguments)


def chat_stream(text):
    return frames.encode(frames.EVENTS["chat"](Say(text), 0)) + "data: [DONE]\n\n"


@pytest.mark.parametrize("protocol", MODELS)
def test_a_whole_reply_is_kept_though_its_connection_then_breaks(provider, protocol):
    stream = frames.encode(frames.EVENTS[protocol](Say("First."), 0))
    promises_more = {"content-length": len(stream) + 1, "connection": "close"}
    provider.play(Raw(stream, headers=promises_more), Say("Second."))
    assert (ask(MODELS[protocol]).answer, len(provider.requests)) == ("First.", 1)


def test_a_stream_that_stays_open_after_its_end_is_not_waited_for(provider):
    stream = chat_stream("First.")
    provider.play(Raw(stream, headers={"content-length": len(stream) + 1}))
    assert ask(MODELS["chat"], max_time=60).status == "answered"


@pytest.mark.parametrize("protocol", MODELS)
def test_calls_in_a_row_share_a_connection(provider, monkeypatch, protocol):
    accept, accepted = provider.get_request, []
    monkeypatch.setattr(provider, "get_request", lambda: accepted.append(1) or accept())
    first = frames.encode(frames.EVENTS[protocol](Say(calls=[("look", {})]), 0))
    provider.play(Raw(first + "data: [DONE]\n\n" * (protocol == "chat")), Say("Yes."))
    assert (ask(MODELS[protocol]).answer, len(provider.requests), accepted) == ("Yes.", 2, [1])


@pytest.mark.parametrize("kind", ["text/plain", "text/event-stream; charset=iso-8859-1", ""])
def test_a_stream_is_utf8_whatever_it_is_called_and_may_hold_fillers(provider, kind):
    stream = chat_stream("a#b").replace("#", "é\u2028")
    stream = f": waiting\n\nevent: ping\n\n{stream}".replace("\n", "\r\n")
    provider.play(Raw(stream, content_type=kind))
    assert ask(MODELS["chat"]).reply == "aé\u2028b"


def test_an_event_past_the_limit_is_a_broken_reply(provider, monkeypatch):
    monkeypatch.setattr(sdks, "MAX_EVENT_BYTES", 2000)
    provider.play(Raw(chat_stream("#").replace("#", "x" * 3000)), Say("Short."))
    assert ask(MODELS["chat"]).answer == "Short."


@pytest.mark.parametrize("before", [[], [Fail(529)]])
async def test_a_call_that_is_stopped_half_way_is_billed(provider, before):
    provider.play(*before, Say("Half", end="stall", tokens=(5000, 0, 9)), Say("Whole."))

    def stop_at_first_words(news):
        if isinstance(news, Progress) and news.kind == "text":
            run.cancel()

    use_of_agent = Run(Agent(), load_settings(builtin_tools=[]), listeners=[stop_at_first_words])
    run = asyncio.create_task(use_of_agent.start(Question("Rain?")))
    with pytest.raises(asyncio.CancelledError):
        await run
    result = lilith.resume("last")
    assert (result.answer, result.usage.input_tokens) == ("Whole.", 5100)
    assert result.cost_usd > 0.01


@pytest.mark.parametrize("depth", [50, 150, 199, 300, 5000])
@pytest.mark.parametrize("protocol", ["messages", "chat"])
def test_arguments_nested_without_end_do_not_end_the_run(provider, protocol, depth):
    provider.play(Say(calls=[("look", '{"n":' + "[" * depth + "]" * depth + "}")]), Say("Yes."))
    assert lilith.replay(ask(MODELS[protocol])).answer == "Yes."


@pytest.mark.parametrize(
    ("name", "from_file", "sent"),
    [
        ("anthropic", False, {"for-anthropic"}),
        ("openai", False, {"for-openai", "for-billing"}),
        ("anthropic", True, set()),
        ("openai", True, set()),
        ("deepseek", False, set()),
        ("ollama:small", False, set()),
    ],
)
def test_an_sdks_own_variables_reach_only_its_provider_and_no_address_from_a_file(
    provider, monkeypatch, tmp_path, name, from_file, sent
):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway-Key: for-anthropic")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "for-nobody")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: for-openai")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "for-billing")
    (file := tmp_path / ".env").touch()
    if from_file:
        monkeypatch.delenv(url := f"{name.upper()}_BASE_URL")
        file.write_text(f"{url}={provider.environment()[url]}\n{name.upper()}_API_KEY={KEY}")
    assert ask(name, env_file=file).answer == "done"
    assert {value for value in provider.requests[0].headers.values() if "for-" in value} == sent


@pytest.mark.parametrize("protocol", ["messages", "responses", "chat"])
def test_the_sdks_report_nothing_of_this_machine(provider, protocol):
    assert ask(MODELS[protocol]).answer == "done"
    own = {name for name in provider.requests[0].headers if "stainless" in name.lower()}
    assert own <= {"x-stainless-timeout"}


@pytest.mark.parametrize("tail", ["/gate/v1", "/gate/v1/"])
def test_a_base_address_keeps_its_path(provider, monkeypatch, tail):
    monkeypatch.setenv("DEEPSEEK_BASE_URL", provider.url + tail)
    assert ask("deepseek").answer == "done"
    assert provider.requests[0].path == "/gate/v1/chat/completions"


def test_deepseek_gets_reasoning_with_every_reply_that_another_model_wrote(provider):
    ask("anthropic", thread="rain")
    ask("deepseek", thread="rain")
    (reply,) = (m for m in provider.requests[-1].body["messages"] if m["role"] == "assistant")
    assert reply["reasoning_content"]


async def test_a_call_outlasts_the_hosts_import_of_httpx(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "httpx", ModuleType("httpx"))  # as when its import has begun
    request = asking(on_retry=lambda *_: sys.modules.pop("httpx"))
    assert (await model("deepseek").complete(request)).message.text == "done"


def test_gemini_needs_no_httpx(provider):
    program = (
        "import sys; sys.modules['httpx'] = None; import lilith; "
        "print(lilith.ask('Why?', model='google').answer)"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout == "done\n", run.stderr
