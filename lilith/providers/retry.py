"""Failed model calls: what a provider's error means, whether to retry, and how long to wait.

`explain` finds the cause and the remedy. `with_retries` tries again after an outage.
"""

import random
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

import anyio

from lilith.core.errors import Cause, ModelError
from lilith.core.model import Reply
from lilith.core.rate_limits import RateLimiter, rate_limiter_of, retry_after
from lilith.providers.endpoint import Endpoint
from lilith.settings.providers import Provider

if TYPE_CHECKING:
    from tenacity import RetryCallState

LARGER_CONTEXT_ADVICE = {
    "ollama": "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768, or set num_ctx in a Modelfile.",
    "lmstudio": "Load the model in LM Studio with a larger context length.",
    "local": "Set LLAMA_ARG_CTX_SIZE=32768.",
}
MAX_RETRY_AFTER_SECONDS = 300  # asked to wait longer, a run stops and can be resumed
MAX_QUOTED_CHARS = 400
MAX_SEARCHED_CHARS = 20_000
CALL_AGAIN = (
    "Your last reply held a tool call that could not be read, so nothing ran. Make the call again "
    "in the form that you were shown, with valid JSON for its arguments, or give your answer."
)

_SPENT = (
    "insufficient_quota|enforced_spend_limit_reached|billing_error|billing_hard_limit"
    "|credit balance is too low|credits are depleted|specified api usage limits|spending cap"
)
_OVERFLOW = (
    "prompt is too long|context_length_exceeded|exceed_context_size|context (length|window|size)"
    "|exceeds? the maximum number of tokens|exceed context limit|input is too long"
    "|cannot truncate prompt|n_keep.{0,20}n_ctx"
)
_NO_SUCH_MODEL = (
    "model_not_found|not a valid model|model not exist|supported api model names"
    "|model identifier is invalid|on-demand throughput"
)
_RETIRED = (
    "model.{0,80}(retired|decommissioned|been deprecated|no longer available|end of its life)"
)
_UNREAD_CALL = (
    "tool_use_failed|failed_generation|(pars|invalid).{0,20}(tool|function).?call"
    "|tool.?call.{0,20}pars|failed to parse input at"
)
# An error inside a stream has no status of its own.
_STATUS_OF_KIND = {
    "rate_limit|throttlingexception": 429,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error|unexpected endpoint": 404,
    "invalid_request|invalid_prompt|invalid_image|policy|content_filter|validationexception": 400,
}

FIRST_WAIT_SECONDS = 1.0
MAX_WAIT_SECONDS = 60.0
MAX_QUEUED_SECONDS = 900  # a request can be too large ever to pass a limit that others do


class RejectedError(Exception):
    """The provider answered with an error: as its status, or inside a stream."""

    def __init__(self, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        error = body.get("error", body) if isinstance(body, dict) else body
        self.fields: dict[str, Any] = error if isinstance(error, dict) else {"message": error}
        self.headers = headers or {}
        self.text = str(body)[:MAX_SEARCHED_CHARS].lower()
        self.status = self._inner_status() if status == 200 else status

    def says(self, pattern: str) -> bool:
        """Return whether the error's text, in lower case, matches a regular expression."""
        return bool(re.search(pattern, self.text))

    def _inner_status(self) -> int:
        """Return the HTTP status that an error inside a stream stands for."""
        code = str(self.fields.get("code"))
        if re.fullmatch("[45][0-9][0-9]", code):
            return int(code)
        for kind, status in _STATUS_OF_KIND.items():
            if self.says(kind):
                return status
        return 500


class BrokenReplyError(Exception):
    """No whole reply came through."""


class UnusableReplyError(ModelError):
    """A reply that is of no use. The next attempt gives the model `advice`."""

    def __init__(self, message: str, advice: str) -> None:
        super().__init__(message, "outage", retry_after=0)
        self.advice = advice


class ProviderError(ModelError):
    """A provider's rejection, with its cause and remedy worked out."""

    rejection: RejectedError


class RateLimitError(ProviderError):
    """A limit that soon clears. It holds up every call to its endpoint."""


def explain(
    failure: RejectedError | BrokenReplyError | ModelError, model: str, endpoint: Endpoint
) -> ModelError:
    """Turn a failed call into a ModelError with a cause, a remedy and no keys in its message."""
    if isinstance(failure, ModelError):
        failure.args = (f"{model} {_quote(failure, endpoint, end='')}",)
        return failure
    if isinstance(failure, BrokenReplyError):
        told = f"The call to {model} at {endpoint.host} failed: {_quote(failure, endpoint)}"
        if "CERTIFICATE_VERIFY_FAILED" in str(failure):
            remedy = "If your network inspects TLS, set SSL_CERT_FILE to its certificate."
            return ModelError(f"{told} {remedy}", "account")
        check = "that the server is running" if endpoint.provider.self_hosted else "the connection"
        return ModelError(f"{told} If this lasts, check {check}.", "outage")
    told = f"{model} answered {failure.status}: {_quote(_message(failure), endpoint)}"
    if failure.status in (400, 422, 500) and failure.says(_UNREAD_CALL) and _is_of_reply(failure):
        return UnusableReplyError(told, CALL_AGAIN)
    wait = _retry_after(failure)
    cause, remedy = _diagnose(failure, endpoint.provider, wait)
    is_rate_limit = cause == "outage" and failure.status in (402, 429)
    kind = RateLimitError if is_rate_limit else ProviderError
    error = kind(f"{told} {remedy}".strip(), cause, retry_after=wait)
    error.rejection = failure
    return error


def _is_of_reply(error: RejectedError) -> bool:
    """Return whether an error about a tool call concerns the model's reply.

    Errors about the request's own calls, or about how the server was started, sound alike.
    """
    about_request = error.says(r"messages[.\[']|tool.call.id|tool-call-parser")
    return error.says("tool_use_failed") or not about_request


def _diagnose(error: RejectedError, provider: Provider, wait: float | None) -> tuple[Cause, str]:
    """Return a rejection's cause and remedy. Only the cause "outage" is retried."""
    status = error.status
    if remedy := _account_remedy(error, provider):
        return "account", remedy
    # OpenAI's "request too large" is a 429 that no wait can cure.
    if status == 413 or error.says("request too large" if status == 429 else _OVERFLOW):
        remedy = "Give it less to read, or use a model with a larger context."
        return "overflow", f"{remedy} {LARGER_CONTEXT_ADVICE.get(provider.name, '')}"
    if remedy := _model_remedy(error, provider):
        return "account", remedy
    is_daily_limit = status == 429 and error.says("per.?day")
    if is_daily_limit or (wait or 0) > MAX_RETRY_AFTER_SECONDS:
        return "quota", "This limit will not clear soon. Resume later, or use another model."
    if status == 500 and error.says("jinja|image input is not supported"):  # llama.cpp's 400s
        return "refused", "Use a model whose chat template and inputs fit the request."
    if status in (402, 408, 409, 429) or status >= 500:
        return "outage", ""
    return "refused", ""


def _account_remedy(error: RejectedError, provider: Provider) -> str | None:
    """Return what to do if the fault is in the key or the credit, or else None."""
    status = error.status
    if error.says("in_flight_budget"):  # OpenRouter's credit is only held, by calls still running
        return None
    if status == 402 or error.says(_SPENT):
        return "Add credit to the account or raise its spending limit."
    if status == 429 and error.says(r"limit: 0(?![.,]?\d)"):
        return "Your plan has no quota for this model. Turn billing on, or use another model."
    if error.says("anthropic-workspace-id"):
        return "Set ANTHROPIC_WORKSPACE_ID to the id of a workspace that this key may use."
    is_forbidden = status == 403 and not error.says("flag")  # as opposed to flagged content
    if status == 401 or is_forbidden or error.says("api_key_invalid"):
        if provider.login:
            return "Check your credentials, and that they may use this model."
        return f"Check {provider.key_variable or 'who may use the server'}{_address(provider)}."
    return None


def _model_remedy(error: RejectedError, provider: Provider) -> str | None:
    """Return what to do if the model is retired or unknown, or else None."""
    status = error.status
    is_said_retired = status in (400, 404) and error.says(_RETIRED)
    if status == 410 or is_said_retired:
        remedy = "The model is retired. Name a current one"
        if "strong" in provider.defaults:
            remedy += f", such as {provider.defaults['strong']}"
        return f"{remedy}."
    if status in (404, 405) or status < 400 or error.says(_NO_SUCH_MODEL):
        return f"Check the model's name{_address(provider)}."
    return None


def _address(provider: Provider) -> str:
    return f", and {provider.url_variable} if it is set" if provider.url_variable else ""


def _message(error: RejectedError) -> object:
    """Return the provider's own words for an error."""
    metadata = error.fields.get("metadata")  # where OpenRouter keeps the upstream's words
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None
    message = upstream or error.fields.get("message") or error.fields or "no reason given"
    return "a web page" if str(message).lstrip().startswith("<") else message


def _quote(words: object, endpoint: Endpoint, end: str = ".") -> str:
    """Return a provider's words on one line, shortened, and with keys removed."""
    text = str(words)
    for secret in endpoint.secrets:  # a short placeholder counts only as a whole word
        key = re.escape(secret)
        text = re.sub(key if len(secret) >= 8 else rf"\b{key}\b", "[key]", text)
    text = " ".join(text[:MAX_QUOTED_CHARS].split())
    return text.rstrip(end) + end


def _retry_after(error: RejectedError) -> float | None:
    """Return the seconds to wait, from a header or, for Gemini, from the error's details."""
    delay = re.search(r"'retrydelay': '(\d+\.?\d*)s", error.text)
    return float(delay[1]) if delay else retry_after(error.headers)


class _RetryPolicy:
    """Tells tenacity, for one call, whether to try again and after how long."""

    def __init__(
        self, gate: RateLimiter, retries: int, on_retry: Callable[[ModelError, float], None]
    ) -> None:
        self.gate = gate
        self.retries = retries
        self.on_retry = on_retry
        self.failures = 0
        self.replies_seen = gate.replies

    def retry(self, state: "RetryCallState") -> bool:
        """Return whether the attempt failed by an outage, with retries still left."""
        error = state.outcome and state.outcome.exception()
        if not isinstance(error, ModelError) or error.cause != "outage":
            return False
        self.error = error
        # While other calls get through, a rate limit is a queue, and waiting in it is no failure.
        queued = isinstance(error, RateLimitError) and self.gate.replies > self.replies_seen
        if not queued or (state.seconds_since_start or 0) >= MAX_QUEUED_SECONDS:
            self.failures += 1
        self.replies_seen = self.gate.replies
        return self.failures <= self.retries

    def wait(self, _: "RetryCallState") -> float:
        """Return the seconds to wait: what the provider asked, or else double for each failure."""
        if self.error.retry_after is not None:
            return self.error.retry_after + _jitter()
        doubled = FIRST_WAIT_SECONDS * 2.0 ** min(max(self.failures - 1, 0), 20)
        return min(doubled * random.uniform(0.5, 1.5), MAX_WAIT_SECONDS)

    def before_sleep(self, state: "RetryCallState") -> None:
        """Report the retry. After a rate limit, pause every call to the endpoint."""
        if isinstance(self.error, RateLimitError):
            self.gate.pause(self.error.retry_after or state.upcoming_sleep)
        self.on_retry(self.error, state.upcoming_sleep)


def _jitter() -> float:
    return random.uniform(0, FIRST_WAIT_SECONDS / 2)


async def with_retries(
    attempt: Callable[[], Awaitable[Reply]],
    endpoint: str,
    retries: int,
    on_retry: Callable[[ModelError, float], None],
) -> Reply:
    """Return the first reply that `attempt` gives, trying up to `retries` more times."""
    if not retries:
        return await attempt()
    gate = rate_limiter_of(endpoint)
    policy = _RetryPolicy(gate, retries, on_retry)
    failed: list[ModelError] = []

    async def in_turn() -> Reply:
        if failed:
            raise failed.pop()
        async with gate.turn():
            reply = await attempt()
        gate.replies += 1
        return reply

    try:
        return await in_turn()
    except ModelError as error:
        failed.append(error)  # most calls succeed, so the policy is set up only after a failure
    from tenacity import AsyncRetrying

    retrying = AsyncRetrying(
        sleep=anyio.sleep, retry=policy.retry, wait=policy.wait, before_sleep=policy.before_sleep
    )
    return await retrying(in_turn)
