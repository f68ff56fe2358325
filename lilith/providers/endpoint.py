"""A provider's address and credentials, and the HTTP clients that calls to it share."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Generic, Self, TypeVar
from urllib.parse import parse_qsl, urlsplit

from lilith.core.concurrency import in_thread, per_loop
from lilith.core.errors import ModelError
from lilith.core.network import NetworkSettingError, transport_for
from lilith.settings import Settings
from lilith.settings.providers import Provider

if TYPE_CHECKING:
    import httpx2


STALL_SECONDS = 300  # a reasoning model can be silent for minutes
SELF_HOSTED_STALL_SECONDS = 1800  # a CPU reads a long prompt slowly, and requests queue

CONNECT_SECONDS = 15
KEEP_ALIVE_SECONDS = 60
CALLS_PER_CLIENT = 8  # a pool looks through all of its connections twice for each call

T = TypeVar("T")


@dataclass(frozen=True)
class Endpoint:
    """Where a provider is reached, and with which credentials."""

    provider: Provider
    url: str  # without its query
    key: str | None = field(default=None, repr=False)
    query: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    # Those of the provider's other variables that are set, its secrets among them.
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    trusted: bool = True  # False where a `.env` named the address
    stall_seconds: float = SELF_HOSTED_STALL_SECONDS

    @property
    def host(self) -> str:
        """Return the host for use in messages, without any password that the address holds."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def secrets(self) -> list[str]:
        """Return the keys and tokens that must not appear in messages."""
        values = (self.key, *map(self.variables.get, self.provider.secrets))
        return [value for value in values if value]


def endpoint_of(provider: Provider, settings: Settings) -> Endpoint:
    """Return a provider's endpoint as the settings give it.

    Its address is empty where none is set and the provider has no default.
    """
    address = settings.value(provider.url_variable) or provider.default_url or ""
    url, _, query = address.partition("?")
    variables = {}
    for name in (*provider.secrets, *provider.variables):
        value = settings.value(name)
        if value:
            variables[name] = value
    return Endpoint(
        provider,
        # People paste the address of the whole call as often as that of the API.
        url.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses"),
        settings.value(provider.key_variable),
        tuple(parse_qsl(query, keep_blank_values=True)),
        variables,
        settings.origins.get(provider.url_variable or "", "environment") == "environment",
        SELF_HOSTED_STALL_SECONDS if provider.self_hosted else STALL_SECONDS,
    )


@asynccontextmanager
async def shared_client(
    kind: str, endpoint: Endpoint, wrap: "Callable[[httpx2.AsyncClient], T]"
) -> AsyncIterator[T]:
    """Yield a client for one call: the first of this event loop's that has room.

    `wrap` makes an SDK's client from the HTTP client, and `kind` tells such wrappers apart.
    """
    for number in count():
        client = await per_loop((kind, endpoint, number), partial(_SharedClient, endpoint, wrap))
        if client.calls < CALLS_PER_CLIENT:
            break
    client.calls += 1
    try:
        yield client.wrapped
    finally:
        client.calls -= 1


class _SharedClient(Generic[T]):
    """An HTTP client and its wrapper, with a count of the calls that use them.

    It is a class, since an ending event loop would close a generator while `per_loop` does.
    """

    def __init__(self, endpoint: Endpoint, wrap: "Callable[[httpx2.AsyncClient], T]") -> None:
        self._endpoint = endpoint
        self._wrap = wrap
        self.calls = 0

    async def __aenter__(self) -> Self:
        self.wrapped = await in_thread(self._build)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    def _build(self) -> T:
        import httpx2

        try:
            self._http = _http_client(self._endpoint)
            return self._wrap(self._http)
        except NetworkSettingError as error:
            raise ModelError(f"cannot be called. {error}", "account") from error
        except (httpx2.InvalidURL, ValueError, OSError, ImportError) as error:
            raise ModelError(
                f"cannot be called ({type(error).__name__}). Check its base URL and credentials, "
                "and any proxy or certificate variables.",
                "account",
            ) from error


def _http_client(endpoint: Endpoint) -> "httpx2.AsyncClient":
    """Build an HTTP client with the endpoint's proxy, certificates and time limits."""
    import httpx2

    address = urlsplit(endpoint.url)
    if address.port == 0 or not address.hostname:  # reading the port checks it, as httpx does not
        raise ValueError(endpoint.url)
    # Any bytes restart the wait for a read, so a keep-alive comment or a ping counts as life.
    timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS, read=endpoint.stall_seconds).as_dict()

    async def set_timeout(request: httpx2.Request) -> None:
        request.extensions["timeout"] = timeout  # each SDK would put its own in the client's place

    limits = httpx2.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS)
    return httpx2.AsyncClient(
        transport=transport_for(endpoint.url, limits=limits),
        timeout=None,
        event_hooks={"request": [set_timeout]},
    )
