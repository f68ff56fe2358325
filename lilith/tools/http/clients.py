"""The connections that tools share: one pool for known services, one behind the address guard."""

import ssl
from contextlib import suppress
from functools import cache, partial
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpcore
import httpx

from lilith.core.concurrency import in_thread, per_loop
from lilith.settings import Settings
from lilith.tools.http.guard import CONNECT_SECONDS, checked_addresses

IDLE_SECONDS = 5


@cache
def tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


async def service_client() -> httpx.AsyncClient:
    tls = await in_thread(tls_context)
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=()))
    timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
    return await per_loop(
        service_client, partial(httpx.AsyncClient, verify=tls, cookies=no_cookies, timeout=timeout)
    )


async def guarded_transport(settings: Settings) -> httpx.AsyncBaseTransport:
    """A transport knows no cookies, redirects or proxies from the environment."""
    tls = await in_thread(tls_context)
    allowed = settings.allow_hosts
    return await per_loop((guarded_transport, allowed), partial(_GuardedTransport, tls, allowed))


class _GuardedTransport(httpx.AsyncHTTPTransport):
    """Requests keep their host name, so the Host header, TLS and pooling all go by the name."""

    def __init__(self, tls: ssl.SSLContext, allowed: tuple[str, ...]) -> None:
        # httpx takes no backend. Its own __init__ is not run, so no unguarded pool ever exists.
        self._pool = httpcore.AsyncConnectionPool(
            tls,
            max_connections=None,
            keepalive_expiry=IDLE_SECONDS,
            network_backend=_GuardedBackend(allowed),
        )


class _GuardedBackend(httpcore.AsyncNetworkBackend):
    def __init__(self, allowed: tuple[str, ...]) -> None:
        self.allowed = allowed

    async def connect_tcp(
        self, host: str, port: int, *_: Any, **__: Any
    ) -> httpcore.AsyncNetworkStream:
        connect = partial(httpcore.AnyIOBackend().connect_tcp, port=port, timeout=CONNECT_SECONDS)
        *others, last = await checked_addresses(self.allowed, host, port)
        for address in others:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return await connect(address)
        return await connect(last)
