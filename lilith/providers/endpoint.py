"""Where a provider is reached, and with what."""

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


# MERGED endpoint: Where a provider is reached, and with what.

STALL_SECONDS = 300  # a reasoning model can be silent for minutes
SELF_HOSTED_STALL_SECONDS = 1800  # a CPU reads a long prompt slowly, and requests queue


@dataclass(frozen=True)
class Endpoint:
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
        """For messages: without any password that the address holds."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def secrets(self) -> list[str]:
        values = (self.key, *map(self.variables.get, self.provider.secrets))
        return [value for value in values if value]


def endpoint_of(provider: Provider, settings: Settings) -> Endpoint:
    """Its address is empty where none is set and the provider has no default."""
    address = settings.value(provider.url_variable) or provider.default_url or ""
    url, _, query = address.partition("?")
    names = (*provider.secrets, *provider.variables)
    return Endpoint(
        provider,
        # People paste the address of the whole call as often as that of the API.
        url.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses"),
        settings.value(provider.key_variable),
        tuple(parse_qsl(query, keep_blank_values=True)),
        {name: value for name in names if (value := settings.value(name))},
        settings.origins.get(provider.url_variable or "", "environment") == "environment",
        SELF_HOSTED_STALL_SECONDS if provider.self_hosted else STALL_SECONDS,
    )


# MERGED clients: The HTTP clients that the runs of one event loop share.

CONNECT_SECONDS = 15
KEEP_ALIVE_SECONDS = 60
CALLS_PER_CLIENT = 8  # a pool looks through all of its connections twice for each call

T = TypeVar("T")


@asynccontextmanager
async def borrowed(
    kind: str, endpoint: Endpoint, wrap: "Callable[[httpx2.AsyncClient], T]"
) -> AsyncIterator[T]:
    """For one call, the first of this loop's clients for the endpoint that has room."""
    for number in count():
        client = await per_loop((kind, endpoint, number), partial(_Client, endpoint, wrap))
        if client.calls < CALLS_PER_CLIENT:
            break
    client.calls += 1
    try:
        yield client.wrapped
    finally:
        client.calls -= 1


class _Client(Generic[T]):
    """Not a generator: a loop that ends would close it while `per_loop` does."""

    def __init__(self, endpoint: Endpoint, wrap: "Callable[[httpx2.AsyncClient], T]") -> None:
        self._endpoint, self._wrap = endpoint, wrap
        self.calls = 0

    async def __aenter__(self) -> Self:
        self.wrapped = await in_thread(self._build)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    def _build(self) -> T:
        import httpx2

        try:
            self._http = _pool(self._endpoint)
            return self._wrap(self._http)
        except NetworkSettingError as error:
            raise ModelError(f"cannot be called. {error}", "account") from error
        except (httpx2.InvalidURL, ValueError, OSError, ImportError) as error:
            raise ModelError(
                f"cannot be called ({type(error).__name__}). Check its base URL and credentials, "
                "and any proxy or certificate variables.",
                "account",
            ) from error


def _pool(endpoint: Endpoint) -> "httpx2.AsyncClient":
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
