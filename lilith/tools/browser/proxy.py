"""The browser's only way out: an HTTP proxy that puts every request through the address guard."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from urllib.parse import unquote, urlsplit

import anyio
import h11
import httpx2
from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio.v2 import Proxy

from lilith.core import network
from lilith.core.concurrency import in_thread, together
from lilith.core.errors import ToolError
from lilith.core.network import NetworkSettingError
from lilith.tools.http.address_guard import (
    CONNECT_SECONDS,
    check_proxied,
    checked_addresses,
    parse_url,
)
from lilith.tools.http.client import ELSEWHERE
from lilith.tools.http.transport import FAILURES, send, setup_fault

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

PROXY_PORTS = {"http": 80, "https": 443, "socks5h": 1080}

MAX_BYTES = 100 << 20  # for all that one call loads
MAX_CONNECTIONS = 1000
CHUNK_BYTES = 1 << 16

# These concern one connection, and are not passed on to the next.
_HOP_HEADERS = (b"connection", b"proxy-connection", b"keep-alive", b"transfer-encoding")
_BROKEN = (OSError, ValueError, h11.ProtocolError, NetworkSettingError)


class GuardingProxy:
    """A loopback proxy that guards a browser's requests, and limits what one call may load.

    It outlasts the call that starts it, so its tasks belong to no task group.
    """

    def __init__(self, allowed: tuple[str, ...]) -> None:
        self._allowed = allowed
        self._tasks: set[asyncio.Task[None]] = set()
        self.errors: dict[str, ToolError] = {}  # by host
        self._bytes = self._connections = 0

    async def start(self) -> int:
        """Start listening, and return the port."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1")
        return int(self._server.sockets[0].getsockname()[1])

    async def aclose(self) -> None:
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def renew(self) -> None:
        """Reset the errors and the byte and connection counts, for a new call."""
        self.errors.clear()
        self._bytes = self._connections = 0

    @property
    def is_spent(self) -> bool:
        return self._bytes > MAX_BYTES or self._connections > MAX_CONNECTIONS

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections += 1
        task = asyncio.create_task(self._serve(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one request. On a refusal, close without a reply and put the cause in `errors`."""
        with closing(writer), suppress(*_BROKEN):
            browser = h11.Connection(h11.SERVER)
            request, body = await self._request(browser, reader)
            target = request.target.decode()
            is_tunnel = request.method == b"CONNECT"
            try:
                if is_tunnel:
                    await self._tunnel(target, reader, writer)
                else:
                    # The browser sends no more, so its reader ends when it gives the request up.
                    await _race(partial(self._forward, request, body, browser, writer), reader.read)
            except ToolError as error:
                address = f"//{target}" if is_tunnel else target
                self.errors[urlsplit(address).hostname or ""] = error

    async def _request(
        self, browser: h11.Connection, reader: asyncio.StreamReader
    ) -> tuple[h11.Request, bytes]:
        """Read one request and its body from the browser."""
        request = None
        body = bytearray()
        event = browser.next_event()
        while not isinstance(event, h11.EndOfMessage | h11.ConnectionClosed):
            if isinstance(event, h11.Request):
                request = event
            elif isinstance(event, h11.Data):
                body += event.data
            else:
                browser.receive_data(self._counted(await reader.read(CHUNK_BYTES)))
            event = browser.next_event()
        if request is None:
            raise ConnectionError("the browser opened a connection ahead of need")
        return request, bytes(body)

    async def _tunnel(
        self, authority: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Answer a CONNECT request, and relay bytes both ways until one side ends."""
        from_site, to_site = await _open_tunnel(self._allowed, authority)
        with closing(to_site):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await _race(
                partial(self._relay, reader, to_site), partial(self._relay, from_site, writer)
            )

    async def _relay(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        while chunk := await source.read(CHUNK_BYTES):
            sink.write(self._counted(chunk))
            await sink.drain()

    async def _forward(
        self,
        request: h11.Request,
        body: bytes,
        browser: h11.Connection,
        writer: asyncio.StreamWriter,
    ) -> None:
        """Forward plain HTTP as a request, since corporate proxies seldom tunnel to port 80."""
        url = parse_url(request.target.decode())
        headers = _passed_on(request.headers.raw_items())
        outgoing = httpx2.Request(request.method.decode(), url, headers=headers, content=body)
        try:
            async with send(outgoing, self._allowed) as response:
                await self._reply(response, browser, writer)
        except FAILURES as error:
            cause = setup_fault(error, url) or str(error).rstrip(".") or type(error).__name__
            raise ToolError(f"Cannot reach {url}: {cause}. {ELSEWHERE}") from error

    async def _reply(
        self, response: httpx2.Response, browser: h11.Connection, writer: asyncio.StreamWriter
    ) -> None:
        headers = [*_passed_on(response.headers.raw), (b"connection", b"close")]
        writer.write(browser.send(h11.Response(status_code=response.status_code, headers=headers)))
        async for chunk in response.aiter_raw():
            writer.write(browser.send(h11.Data(self._counted(chunk))))
            await writer.drain()
        writer.write(browser.send(h11.EndOfMessage()))

    def _counted(self, chunk: bytes) -> bytes:
        """Count a chunk and return it, or raise ConnectionError if the call is over its limits."""
        self._bytes += len(chunk)
        if self.is_spent:
            raise ConnectionError("the call's allowance is spent")
        return chunk


async def _open_tunnel(allowed: tuple[str, ...], authority: str) -> Streams:
    """Connect to a `host:port` that the address guard admits, through the user's proxy if any."""
    target = urlsplit(f"https://{authority}")
    host = target.hostname or ""
    port = target.port or 443
    upstream = network.proxy_for(target.geturl())
    if upstream:
        await check_proxied(allowed, host, port)
        return await _through(upstream, host, port)
    for address in await checked_addresses(allowed, host, port):
        with suppress(OSError), anyio.move_on_after(CONNECT_SECONDS):
            return await asyncio.open_connection(address, port)
    raise ToolError(f"Cannot reach {authority}. Try wayback, or another source.")


async def _through(upstream: str, host: str, port: int) -> Streams:
    """Open a connection to a host through the user's HTTP or SOCKS proxy."""
    url = urlsplit(upstream)
    proxy = Proxy(
        ProxyType.SOCKS5 if url.scheme == "socks5h" else ProxyType.HTTP,
        url.hostname or "",
        url.port or PROXY_PORTS[url.scheme],
        unquote(url.username or ""),
        unquote(url.password or ""),
        rdns=True,
        proxy_ssl=await in_thread(network.tls_context) if url.scheme == "https" else None,
    )
    try:
        stream = await proxy.connect(host, port, timeout=CONNECT_SECONDS)
    except (ProxyError, OSError) as error:
        raise ToolError(
            f"The network's proxy, {url.hostname}, gave no connection to {host}: {error}"
        ) from error
    return stream.reader, stream.writer


def _passed_on(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in _HOP_HEADERS]


async def _race(*transfers: Callable[[], Awaitable[object]]) -> None:
    """Run transfers together until one ends or fails."""

    async def run(transfer: Callable[[], Awaitable[object]]) -> None:
        await transfer()
        race.cancel()

    with anyio.CancelScope() as race:
        await together(partial(run, transfer) for transfer in transfers)
