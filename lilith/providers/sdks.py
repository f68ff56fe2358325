"""Sending a request through each official SDK, and yielding its events as plain dicts.

Bodies go in raw, and events come out raw where the SDK allows it: the typed layers double the CPU
time of a turn, and drop fields that they do not know.
"""

import json
import ssl
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import anyio

from lilith.core.concurrency import in_thread
from lilith.core.messages import json_bytes
from lilith.core.network import tls_context
from lilith.providers import clouds
from lilith.providers.endpoint import Endpoint, shared_client
from lilith.providers.reply_reader import DONE, Json, ServedModelEvent
from lilith.providers.retry import BrokenReplyError, RejectedError

if TYPE_CHECKING:
    import httpx2

    from lilith.providers.cloud_logins import AwsLogin

MAX_EVENT_BYTES = 64 << 20  # the last event of a Responses stream holds the whole reply
END_SECONDS = 0.1
NO_KEY = "not-needed"  # given none, the SDK would send OPENAI_API_KEY to any server
NEEDED_HEADERS = ("accept", "content-type", "user-agent", "anthropic-version")


@dataclass(frozen=True)
class _SdkClient:
    """A client of Anthropic's SDK or OpenAI's, which are made alike."""

    client: Any
    headers: Json
    aws_login: "AwsLogin | None"

    async def post(self, url: str, **body: Any) -> "httpx2.Response":
        """Send a request, and return the response with its body still to be read."""
        import httpx2

        if self.aws_login:  # left to find keys itself, the SDK would trust no office's certificate
            keys = await in_thread(self.aws_login.keys)
            client = self.client
            client.aws_access_key, client.aws_secret_key, client.aws_session_token = keys
        response: httpx2.Response = await self.client.post(
            url, cast_to=httpx2.Response, stream=True, options={"headers": self.headers}, **body
        )
        return response


def _connect(sdk: Any, own: Any, endpoint: Endpoint, http: "httpx2.AsyncClient") -> _SdkClient:
    """Build an SDK's client, and choose which of its headers this endpoint may be sent.

    `own` is the SDK's client class for an endpoint that is not a cloud's.
    """
    provider = endpoint.provider
    options = {"base_url": endpoint.url, "default_query": dict(endpoint.query)}
    if provider.login:
        client = clouds.CLIENTS[provider.name](endpoint, http_client=http, max_retries=0, **options)
    else:
        client = own(api_key=endpoint.key or NO_KEY, http_client=http, max_retries=0, **options)
    # The SDKs add reports on this machine, and headers from the environment that may hold keys.
    # Those are meant for the SDK's own provider, at an address that the user chose.
    is_own = endpoint.trusted and provider.protocol in ("messages", "responses")
    headers = {}
    for name in (*client.default_headers, "X-Stainless-Retry-Count"):
        is_allowed = is_own or name.lower() in NEEDED_HEADERS
        if name.lower().startswith("x-stainless") or not is_allowed:
            headers[name] = sdk.omit
    if not is_own:
        headers |= client.auth_headers
    if workspace := endpoint.variables.get("ANTHROPIC_WORKSPACE_ID"):
        headers["anthropic-workspace-id"] = workspace
    return _SdkClient(client, headers, clouds.aws_login(endpoint))


async def openai_events(endpoint: Endpoint, path: str, body: Json) -> AsyncGenerator[Json, None]:
    """Post a body through OpenAI's SDK, and yield the events of the reply."""
    sdk = await _import("openai")
    import httpx2

    with _sdk_errors(sdk, endpoint):
        async with (
            shared_client(
                "openai", endpoint, partial(_connect, sdk, sdk.AsyncOpenAI, endpoint)
            ) as link,
            aclosing(await link.post(_url(link, path), content=json_bytes(body))) as response,
        ):
            if model := response.headers.get("x-ms-served-model", "").strip():
                yield ServedModelEvent(model=model)
            if whole := await _unstreamed(response):
                yield whole
                yield DONE
                return
            # The SDK's own reader abandons the body at its last event, which is dear to clean up.
            events = aiter(httpx2.EventSource(response, MAX_EVENT_BYTES))
            async for event in events:
                if event.data.startswith("[DONE]"):
                    with anyio.move_on_after(END_SECONDS), suppress(httpx2.RequestError):
                        await anext(events, None)  # only a finished connection is used again
                    yield DONE
                    return
                if event.data:
                    yield json.loads(event.data)


def _url(link: _SdkClient, path: str) -> str:
    """Return a call's whole URL, which the SDK would parse twice more to join it itself."""
    return str(link.client.base_url).rstrip("/") + path


async def anthropic_events(endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
    """Post a body through Anthropic's SDK, and yield the events of the reply."""
    sdk = await _import("anthropic")
    content = json_bytes(body)
    # A cloud's client moves the model's name from the body into the address.
    sent = {"body": json.loads(content)} if endpoint.provider.login else {"content": content}
    connect = partial(_connect, sdk, sdk.AsyncAnthropic, endpoint)
    with _sdk_errors(sdk, endpoint):
        async with (
            shared_client("anthropic", endpoint, connect) as link,
            aclosing(await link.post("/v1/messages", **sent)) as response,
        ):
            if await _unstreamed(response):
                raise BrokenReplyError("it sent another protocol's reply")
            stream = sdk.AsyncStream(cast_to=object, response=response, client=link.client)
            async for event in stream:
                yield event


async def gemini_events(
    endpoint: Endpoint, version: str, model: str, body: Json
) -> AsyncGenerator[Json, None]:
    """Post a body through Google's SDK, and yield the chunks of the reply.

    The SDK follows a continuation token by itself, and adds up the usage of its requests.
    """
    if "google.genai" not in _imported:
        # It loads httpx if that is installed. Here, that cannot overlap a call of OpenAI's SDK.
        with suppress(ImportError):
            import_module("httpx")
    sdk = await _import("google.genai")

    def connect(http: "httpx2.AsyncClient") -> Any:
        # The SDK also makes clients that it never uses. Without these, they load certificates
        # twice more, and fail on proxy variables that they cannot read.
        is_secure = endpoint.url.lower().startswith("https:")
        trusted = tls_context() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        options = sdk.types.HttpOptions(
            base_url=endpoint.url,
            api_version=version,
            httpx_async_client=http,
            client_args={"verify": trusted, "trust_env": False},
            async_client_args={"ssl": trusted},
        )
        if endpoint.provider.login:
            return clouds.CLIENTS[endpoint.provider.name](endpoint, http_options=options)
        return sdk.Client(vertexai=False, api_key=endpoint.key, http_options=options)

    # The extra body replaces the contents, which the SDK will not leave empty.
    config = {"http_options": {"extra_body": body}, "automatic_function_calling": {"disable": True}}
    try:
        with connection_errors(endpoint), clouds.signing_in(endpoint):
            async with shared_client(f"gemini {version}", endpoint, connect) as client:
                start = client.aio.models.generate_content_stream
                async with aclosing(await start(model=model, contents="-", config=config)) as reply:
                    async for chunk in reply:
                        yield chunk.model_dump(mode="json", by_alias=True, exclude_none=True)
    except sdk.errors.APIError as error:
        headers = getattr(error.response, "headers", None)
        raise RejectedError(error.code or 200, error.details, headers) from error
    except (TypeError, AttributeError) as error:  # as the SDK meets JSON of another shape
        raise BrokenReplyError(f"the reply does not follow the protocol: {error!r}") from error


async def _unstreamed(response: "httpx2.Response") -> Json | None:
    """Return the reply of a Chat server that sent it whole, or None if the response is a stream."""
    kind = response.headers.get("content-type", "")
    if "html" not in kind and "json" not in kind:
        response.headers["content-type"] = "text/event-stream; charset=utf-8"  # whatever it said
        return None
    sent = json.loads(await response.aread()) if "json" in kind else None
    if isinstance(sent, dict) and sent.get("error"):
        raise RejectedError(200, sent)
    if isinstance(sent, dict) and sent.get("choices"):
        return sent
    raise BrokenReplyError(f"it sent {kind} in place of a stream")


@contextmanager
def _sdk_errors(sdk: Any, endpoint: Endpoint) -> Iterator[None]:
    """Turn the errors of Anthropic's or OpenAI's SDK into RejectedError or BrokenReplyError."""
    try:
        with connection_errors(endpoint), clouds.signing_in(endpoint):
            yield
    except sdk.APIStatusError as error:
        raise RejectedError(error.status_code, error.body, error.response.headers) from error
    except sdk.APIConnectionError as error:
        raise BrokenReplyError(_reason(error.__cause__ or error, endpoint)) from error
    except AttributeError as error:
        # OpenAI's SDK looks into httpx if that is loaded, even while a thread is still loading it.
        if getattr(error.obj, "__name__", None) != "httpx":
            raise
        raise BrokenReplyError("httpx was still being imported") from error


@contextmanager
def connection_errors(endpoint: Endpoint) -> Iterator[None]:
    """Turn a failed connection, or a reply that is not JSON, into a BrokenReplyError."""
    import httpx2

    try:
        yield
    except (httpx2.RequestError, OSError) as error:
        raise BrokenReplyError(_reason(error, endpoint)) from error
    except ValueError as error:
        raise BrokenReplyError("what it sent is not JSON") from error


def _reason(error: BaseException, endpoint: Endpoint) -> str:
    """Return why a connection failed, in words for the user."""
    import httpx2

    if isinstance(error, httpx2.ReadTimeout):
        return f"nothing came for {endpoint.stall_seconds:g} s"
    return str(error) or f"the connection broke ({type(error).__name__})"


_imported: dict[str, Any] = {}


async def _import(name: str) -> Any:
    """Import an SDK in a thread, since it takes a second or two."""
    if name not in _imported:
        _imported[name] = await in_thread(lambda: import_module(name))
    return _imported[name]
