"""The HTTP clients that the runs of one event loop share."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from itertools import count
from typing import TYPE_CHECKING, Generic, Self, TypeVar
from urllib.parse import urlsplit

from lilith.core.concurrency import in_thread, per_loop
from lilith.core.errors import ModelError
from lilith.providers.catalog import Endpoint

if TYPE_CHECKING:
    import ssl

    import httpx2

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
        client = await per_loop((kind, endpoint, number), partial(_Client, endpoint.url, wrap))
        if client.calls < CALLS_PER_CLIENT:
            break
    client.calls += 1
    try:
        yield client.wrapped
    finally:
        client.calls -= 1


class _Client(Generic[T]):
    """Not a generator: a loop that ends would close it while `per_loop` does."""

    def __init__(self, url: str, wrap: "Callable[[httpx2.AsyncClient], T]") -> None:
        self._url, self._wrap = url, wrap
        self.calls = 0

    async def __aenter__(self) -> Self:
        self.wrapped = await in_thread(self._build)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.aclose()

    def _build(self) -> T:
        import httpx2

        try:
            self._http = _pool(self._url)
            return self._wrap(self._http)
        except (httpx2.InvalidURL, ValueError, OSError, ImportError) as error:
            raise ModelError(
                f"cannot be called ({type(error).__name__}). Check its base URL, "
                "and any proxy or certificate variables.",
                "account",
            ) from error


def _pool(url: str) -> "httpx2.AsyncClient":
    import httpx2

    address = urlsplit(url)
    if address.port == 0 or not address.hostname:  # reading the port checks it, as httpx does not
        raise ValueError(url)
    return httpx2.AsyncClient(
        verify=tls(address.scheme == "https"),
        trust_env=address.hostname not in ("localhost", "127.0.0.1", "::1"),  # for proxies
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        limits=httpx2.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS),
    )


@cache
def tls(needed: bool) -> "ssl.SSLContext":
    """Loading the trusted certificates is slow, so plain HTTP gets a context that trusts none."""
    import ssl

    import httpx2

    return httpx2.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
