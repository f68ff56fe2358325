"""Asking a self-hosted server for its context window, and noticing when it cuts a prompt."""

import re
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import anyio

from lilith.core.errors import LilithError
from lilith.core.history_compaction import size
from lilith.core.model import Request
from lilith.core.usage import Usage
from lilith.providers.endpoint import Endpoint, shared_client
from lilith.providers.retry import LARGER_CONTEXT_ADVICE

if TYPE_CHECKING:
    import httpx2

ASK_SECONDS = 5
LOAD_SECONDS = 300
FRESH_SECONDS = 60  # a server can be restarted with another window
LEAST_CUT_TOKENS = 1000  # no server cuts a prompt shorter, so a lower count is a wrong count
PLAIN_CHARS_PER_TOKEN = 4.5  # with fewer characters to a token, the words are not counted
REMEDY = "Give the server a larger context (Ollama: OLLAMA_CONTEXT_LENGTH; llama.cpp: -c)."

answers: dict[tuple[str, str], tuple[float, int | None]] = {}  # with the time of each


async def ask_server(endpoint: Endpoint, model: str) -> int | None:
    """Return the context window that the server reports for a model, or None.

    A server that is down gives None too: the first model call will tell the user.
    """
    asked_at, window = answers.get((endpoint.url, model), (None, None))
    if asked_at is None or time.monotonic() - asked_at > FRESH_SECONDS:
        window = None
        with suppress(LilithError):
            async with shared_client("plain", endpoint, lambda http: http) as http:
                window = await _WindowQuery(http, endpoint, model).window()
        answers[endpoint.url, model] = time.monotonic(), window
    return window


class _WindowQuery:
    """Asks one server for a model's context window, in the way of Ollama, LM Studio or others."""

    def __init__(self, http: "httpx2.AsyncClient", endpoint: Endpoint, model: str) -> None:
        self._http = http
        self._endpoint = endpoint
        self._model = model
        self._root = endpoint.url.removesuffix("/v1").removesuffix("/api")

    async def window(self) -> int | None:
        import httpx2

        by_name = {"ollama": self._ollama, "lmstudio": self._lm_studio, "local": self._llama_cpp}
        with suppress(httpx2.HTTPError, OSError, ValueError, LookupError, TypeError):
            window = await by_name.get(self._endpoint.provider.name, self._unknown)()
            if isinstance(window, int) and window > 0:
                return window
        return None

    async def _unknown(self) -> Any:
        """Ask a server of unknown kind, if it names itself. A gateway is not sent guessed paths."""
        name = (await self._send("OPTIONS", "/v1/models")).headers.get("server")
        if name == "llama.cpp":
            return await self._llama_cpp()
        if name == "uvicorn":  # vLLM and SGLang
            return self._own((await self._get("/v1/models"))["data"], "id")["max_model_len"]
        return None

    async def _llama_cpp(self) -> Any:
        properties = await self._get("/props", model=self._model)
        return properties["default_generation_settings"]["n_ctx"]

    async def _lm_studio(self) -> Any:
        return self._own((await self._get("/api/v0/models"))["data"], "id")["loaded_context_length"]

    async def _ollama(self) -> Any:
        running = (await self._get("/api/ps"))["models"]
        with suppress(LookupError):
            return self._own(running, "name")["context_length"]
        # A request without a prompt only loads the model, as the first call would.
        await self._send("POST", "/api/generate", LOAD_SECONDS, json={"model": self._model})
        return self._own((await self._get("/api/ps"))["models"], "name")["context_length"]

    def _own(self, models: Any, key: str) -> Any:
        """Return this model's entry in a server's list. Raise LookupError if it has none."""
        names = (self._model.lower(), f"{self._model.lower()}:latest")
        for entry in models:
            if str(entry[key]).lower() in names:
                return entry
        raise LookupError(self._model)

    async def _get(self, path: str, **params: str) -> Any:
        return (await self._send("GET", path, params=params)).raise_for_status().json()

    async def _send(
        self, method: str, path: str, seconds: float = ASK_SECONDS, **options: Any
    ) -> "httpx2.Response":
        key = self._endpoint.key
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        with anyio.fail_after(seconds):
            return await self._http.request(method, self._root + path, headers=headers, **options)


def warn_if_cut(model: str, request: Request, usage: Usage) -> None:
    """Warn if the server silently dropped part of the prompt.

    A word takes at least one token, so fewer tokens than words means that some were dropped.
    """
    read = usage.input_tokens
    chars = len(request.system) + sum(map(size, request.messages))
    if usage.estimated or not LEAST_CUT_TOKENS <= read < chars / PLAIN_CHARS_PER_TOKEN:
        return
    texts = [request.system]
    for message in request.messages:
        texts += [message.text, *(result.text for result in message.results)]
    if read < sum(len(re.findall(r"\w+", text)) for text in texts):
        remedy = LARGER_CONTEXT_ADVICE.get(model.partition(":")[0], REMEDY)
        request.on_warning(f"{model} read only part of the prompt: its context is full. {remedy}")
