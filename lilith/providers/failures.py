"""What a provider's error means, and what to do about it."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lilith.core.errors import Cause, ModelError
from lilith.providers.catalog import Endpoint, Provider

MAX_RETRY_AFTER_SECONDS = 300  # asked to wait longer, a run stops and can be resumed
MAX_QUOTED_CHARS = 400
MAX_SEARCHED_CHARS = 20_000

_SPENT = (
    "insufficient_quota|enforced_spend_limit_reached|billing_error|billing_hard_limit"
    "|credit balance is too low|credits are depleted|specified api usage limits|spending cap"
)
_OVERFLOW = (
    "prompt is too long|context_length_exceeded|exceed_context_size|context (length|window|size)"
    "|exceeds? the maximum number of tokens|exceed context limit"
)
_NO_SUCH_MODEL = "model_not_found|not a valid model|model not exist|supported api model names"
# An error inside a stream has no status of its own.
_STATUS_OF_KIND = {
    "rate_limit": 429,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error|unexpected endpoint": 404,
    "invalid_request|invalid_prompt|invalid_image|policy|content_filter": 400,
}


class RejectedError(Exception):
    """The provider answered with an error: as its status, or inside a stream."""

    def __init__(self, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        error = body.get("error", body) if isinstance(body, dict) else body
        self.fields: dict[str, Any] = error if isinstance(error, dict) else {"message": error}
        self.headers = headers or {}
        self.text = str(body)[:MAX_SEARCHED_CHARS].lower()
        self.status = self._inner_status() if status == 200 else status

    def says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.text))

    def _inner_status(self) -> int:
        if re.fullmatch("[45][0-9][0-9]", code := str(self.fields.get("code"))):
            return int(code)
        return next((status for kind, status in _STATUS_OF_KIND.items() if self.says(kind)), 500)


class BrokenError(Exception):
    """No whole reply came through."""


class RateLimitError(ModelError):
    """A 429 that soon clears. It holds up every call to its endpoint."""


def explain(
    failure: RejectedError | BrokenError | ModelError,
    model: str,
    provider: Provider,
    endpoint: Endpoint,
) -> ModelError:
    if isinstance(failure, ModelError):
        return ModelError(f"{model} {_quote(failure, endpoint, end='')}", failure.cause)
    if isinstance(failure, BrokenError):
        check = "that the server is running" if provider.self_hosted else "the connection"
        told = f"The call to {model} at {endpoint.host} failed: {_quote(failure, endpoint)}"
        return ModelError(f"{told} If this lasts, check {check}.", "outage")
    wait = _retry_after(failure)
    cause, remedy = _diagnose(failure, provider, wait)
    told = f"{model} answered {failure.status}: {_quote(_message(failure), endpoint)} {remedy}"
    kind = RateLimitError if (failure.status, cause) == (429, "outage") else ModelError
    return kind(told.strip(), cause, retry_after=wait)


def _diagnose(error: RejectedError, provider: Provider, wait: float | None) -> tuple[Cause, str]:
    status = error.status
    address = f", and {provider.url_variable} if it is set" if provider.url_variable else ""
    if status == 402 or error.says(_SPENT):
        return "account", "Add credit to the account or raise its spending limit."
    if status == 401 or error.says("api_key_invalid") or (status == 403 and not error.says("flag")):
        return "account", f"Check {provider.key_variable or 'who may use the server'}{address}."
    # OpenAI's "request too large" is a 429 that no wait can cure.
    if status == 413 or error.says("request too large" if status == 429 else _OVERFLOW):
        return "overflow", "Give it less to read, or use a model with a larger context."
    if status in (404, 405) or status < 400 or error.says(_NO_SUCH_MODEL):
        return "account", f"Check the model's name{address}."
    if (status == 429 and error.says("per.?day")) or (wait or 0) > MAX_RETRY_AFTER_SECONDS:
        return "quota", "This limit will not clear soon. Resume later, or use another model."
    if status == 500 and error.says("jinja|image input is not supported"):  # llama.cpp's 400s
        return "refused", "Use a model whose chat template and inputs fit the request."
    return ("outage" if status in (408, 409, 429) or status >= 500 else "refused"), ""


def _message(error: RejectedError) -> object:
    metadata = error.fields.get("metadata")  # where OpenRouter keeps the upstream's words
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None
    message = upstream or error.fields.get("message") or error.fields or "no reason given"
    return "a web page" if str(message).lstrip().startswith("<") else message


def _quote(words: object, endpoint: Endpoint, end: str = ".") -> str:
    text = str(words)
    if endpoint.key:  # a short placeholder counts only as a whole word
        key = re.escape(endpoint.key)
        text = re.sub(key if len(endpoint.key) >= 8 else rf"\b{key}\b", "[key]", text)
    text = " ".join(text[:MAX_QUOTED_CHARS].split())
    return text.rstrip(end) + end


def _retry_after(error: RejectedError) -> float | None:
    """Seconds, from a header or, for Gemini, from the error's details."""
    header = error.headers.get("retry-after", "")
    spellings = (
        (error.headers.get("retry-after-ms", ""), r"^(\d+\.?\d*)$", 0.001),
        (header, r"^(\d+\.?\d*)$", 1),
        (error.text, r"'retrydelay': '(\d+\.?\d*)s", 1),
    )
    for text, pattern, unit in spellings:
        if found := re.search(pattern, text):
            return float(found[1]) * unit
    from email.utils import parsedate_to_datetime

    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    return None
