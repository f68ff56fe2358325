"""Errors, through each real SDK: which are retried, and what the user is told."""

import asyncio
import threading
import time
from email.utils import formatdate

import pytest

from lilith.core.errors import ModelError
from lilith.core.rate_limits import rate_limiter_of
from lilith.core.usage import Usage
from lilith.providers import endpoint, retry
from lilith.providers.retry import RateLimitError
from tests.support.provider import HTML, KEY, MODELS, Fail, Provider, Raw, Reset, Say, Stall, events
from tests.support.requests import asking

every_model = pytest.mark.parametrize("name", MODELS.values())

PASSING = [
    Fail(429),
    Fail(429, "Check your plan and billing details. limit: 0.5"),
    Fail(402, fields={"metadata": {"limit_source": "openrouter_in_flight_budget"}}),
    Fail(529),
    Raw("<html>Bad gateway</html>", 502, "text/html"),
    Reset(),
    Stall(),
    HTML,
    Raw(""),
    Raw("{}", content_type="application/json"),
    Raw("event: message_start\ndata: {torn\n\n"),
    Raw("event: message_start\ndata: [1]\n\n"),
    Raw('event: error\ndata: {"error": {"type": "overloaded_error", "message": "Busy"}}\n\n'),
    Raw('event: error\ndata: {"error": "Busy"}\n\n'),
    Say("Half", end="cut"),
    Say("Half", end="reset"),
    Say("Half", end="stall"),
]
LASTING = [
    (Fail(401, f"Incorrect key {KEY}"), "account", "_API_KEY"),
    (Fail(400, fields={"details": [{"reason": "API_KEY_INVALID"}]}), "account", "_API_KEY"),
    (Fail(402), "account", "credit"),
    (Fail(429, fields={"code": "insufficient_quota"}), "account", "credit"),
    (Fail(429, fields={"error_code": "enforced_spend_limit_reached"}), "account", "limit"),
    (Fail(400, "Your credit balance is too low"), "account", "credit"),
    (Fail(429, "Quota exceeded for requests, limit: 0, model: x"), "account", "billing"),
    (Fail(400, "anthropic-workspace-id is required"), "account", "ANTHROPIC_WORKSPACE_ID"),
    (Fail(404, "This model is no longer available to new users"), "account", "retired"),
    (Fail(400, "The model `x` has been decommissioned"), "account", "retired"),
    (Fail(404), "account", "model's name"),
    (Fail(400, fields={"code": "model_not_found"}), "account", "model's name"),
    (Raw("", 308, "text/plain", {"location": "/elsewhere"}), "account", "_BASE_URL"),
    (Fail(429, fields={"details": [{"quotaId": "RequestsPerDay"}]}), "quota", "later"),
    (Fail(429, retry_after=86_400), "quota", "later"),
    (Fail(400, "prompt is too long: 9 tokens > 8 maximum"), "overflow", "context"),
    (Fail(400, fields={"type": "exceed_context_size_error"}), "overflow", "context"),
    (Fail(400, "The input exceeds the maximum number of tokens allowed"), "overflow", "context"),
    (Fail(413), "overflow", "context"),
    (Fail(400, "Unknown field"), "refused", "Unknown field"),
]


async def failure(model, **fields):
    with pytest.raises(ModelError) as caught:
        await model.complete(asking(**fields))
    return caught.value


@every_model
async def test_passing_faults_are_retried(provider, model, monkeypatch, name):
    monkeypatch.setenv("LILITH_MAX_RETRIES", "1")
    await model(name).complete(asking())
    for fault in PASSING:
        stalls = isinstance(fault, Stall) or getattr(fault, "end", "") == "stall"
        monkeypatch.setattr(endpoint, "STALL_SECONDS", 0.5 if stalls else 30)
        provider.play(fault, Say("Whole."))
        causes = []

        def on_retry(error, seconds, causes=causes):
            causes.append(error.cause)
            provider.play(Say("Whole."))

        reply = await model(name).complete(asking(on_retry=on_retry))
        assert (reply.message.text, causes) == ("Whole.", ["outage"]), fault


@every_model
async def test_lasting_faults_fail_at_once_with_a_remedy(provider, model, name):
    for count, (fault, cause, remedy) in enumerate(LASTING, 1):
        provider.play(fault)
        error = await failure(model(name))
        assert (error.cause, len(provider.requests)) == (cause, count), fault
        assert remedy in str(error) and KEY not in str(error) and error.__cause__ is None


@every_model
@pytest.mark.parametrize("retries", [0, 2])
async def test_attempts_do_not_multiply(provider, model, monkeypatch, name, retries):
    monkeypatch.setenv("LILITH_MAX_RETRIES", str(retries))
    provider.play(Fail(429))
    waits = []
    error = await failure(model(name), on_retry=lambda error, seconds: waits.append(seconds))
    assert (error.cause, len(provider.requests), len(waits)) == ("outage", retries + 1, retries)


@pytest.mark.parametrize(
    ("name", "fault", "seconds"),
    [
        *((name, Fail(429, retry_after=7), 7) for name in MODELS.values()),
        ("google", Fail(429, fields={"details": [{"retryDelay": "48s"}]}), 48),
        ("openai", Raw("", 429, headers={"retry-after-ms": "1500", "retry-after": "2"}), 1.5),
        ("openai", Fail(503, retry_after=formatdate(0, usegmt=True)), 0),
        ("openai", Fail(503, retry_after="soon"), None),
    ],
)
async def test_the_wait_that_is_asked_for_is_read(
    provider, model, monkeypatch, name, fault, seconds
):
    monkeypatch.setenv("LILITH_MAX_RETRIES", "0")
    provider.play(fault)
    assert (await failure(model(name))).retry_after == seconds


async def test_a_failed_attempt_carries_what_was_billed(provider, model):
    provider.play(Say("Half", end="cut"), Say("Whole."))
    errors = []
    await model("anthropic").complete(asking(on_retry=lambda error, _: errors.append(error)))
    assert (
        errors[0].usage == Usage(input_tokens=100, cached_tokens=40, output_tokens=1)
        and errors[0].cost_usd > 0
    )

    usage = {"prompt_tokens": 9, "cost": 0.5}
    provider.play(events({"error": {"code": 400, "message": "Token limit"}, "usage": usage}))
    error = await failure(model("openrouter"))
    assert (error.cause, error.usage, error.cost_usd) == ("refused", Usage(input_tokens=9), 0.5)


async def test_a_failed_response_is_read_for_its_cause(provider, model):
    failed = {"error": {"code": "context_length_exceeded", "message": "Too much"}}
    provider.play(events({"type": "response.failed", "response": failed}))
    assert (await failure(model("openai"))).cause == "overflow"


async def test_a_server_that_is_down_is_named(model, monkeypatch):
    with Provider() as stopped:
        monkeypatch.setenv("OLLAMA_BASE_URL", stopped.url.replace("//", "//me:hunter2@"))
    told = str(await failure(model("ollama:small")))
    assert f":{stopped.server_port}" in told and "running" in told and "hunter2" not in told


@every_model
@pytest.mark.parametrize("address", ["127.0.0.1:port", "127.0.0.1:99999", "[::1:80", "/v1"])
async def test_a_malformed_base_url_is_named(provider, model, monkeypatch, name, address):
    for variable in provider.environment():
        if variable.endswith("_URL"):
            monkeypatch.setenv(variable, f"http://{address}")
    error = await failure(model(name))
    assert error.cause == "account" and "base URL" in str(error)


async def test_a_gemini_models_name_cannot_change_the_address(provider, model):
    error = await failure(model("google:a?b/../c"))
    assert (error.cause, provider.requests) == ("account", [])


async def test_a_rate_limit_holds_up_calls_on_another_loop(provider, model):
    limited = asyncio.Event()
    times = []
    replies = iter([Fail(429, retry_after=0.3)])
    provider.script = lambda seen: times.append(time.monotonic()) or next(replies, Say("Yes."))
    request = asking(on_retry=lambda *_: limited.set())
    first = asyncio.create_task(model("deepseek").complete(request))
    await limited.wait()
    await asyncio.to_thread(asyncio.run, model("deepseek").complete(asking()))
    await first
    assert len(times) == 3 and min(times[1:]) - times[0] >= 0.3


async def test_a_rate_limit_slows_a_batch_and_fails_none_of_it(provider, model, monkeypatch):
    monkeypatch.setenv("LILITH_MAX_RETRIES", "3")
    monkeypatch.setattr(retry, "FIRST_WAIT_SECONDS", 0.02)
    lock, served = threading.Lock(), [0.0]

    def one_at_a_time(seen):
        with lock:
            if time.monotonic() - served[-1] < 0.05:
                return Fail(429, retry_after=0.05)
            served.append(time.monotonic())
            return Say("Yes.")

    provider.script = one_at_a_time
    replies = await asyncio.gather(*(model("deepseek").complete(asking()) for _ in range(12)))
    assert [reply.message.text for reply in replies] == ["Yes."] * 12


async def test_a_call_that_alone_is_always_limited_gives_up_in_the_end(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(retry, "MAX_QUEUED_SECONDS", 0.05)

    async def limited():
        rate_limiter_of("busy").replies += 1  # another call gets through meanwhile
        raise RateLimitError("Too large for the limit.", "outage")

    with pytest.raises(RateLimitError):
        await asyncio.wait_for(retry.with_retries(limited, "busy", 2, lambda *_: None), 60)


@pytest.mark.parametrize(
    "said",
    [
        "Cannot truncate prompt with n_keep (4270) >= n_ctx (4096)",
        "The number of tokens to keep is too large (n_keep: 4270 >= n_ctx: 4096).",
    ],
)
@pytest.mark.parametrize("in_stream", [True, False])
async def test_lm_studios_full_context_is_an_overflow(provider, model, said, in_stream):
    provider.play(events({"error": {"message": said}}) if in_stream else Fail(400, said))
    with pytest.raises(ModelError, match="larger context length") as caught:
        await model("lmstudio:mine").complete(asking())
    assert (caught.value.cause, len(provider.requests)) == ("overflow", 1)
