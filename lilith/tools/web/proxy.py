"""A SOCKS5 proxy that puts every connection of a browser through the address guard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, SocketAttribute, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from lilith.core.errors import ToolError
from lilith.tools.http.guard import CONNECT_SECONDS, checked_addresses

MAX_BYTES = 100 << 20  # for a page and all that it loads
MAX_CONNECTIONS = 500

_NO_LOGIN = b"\x05\x00"
_CONNECT = b"\x05\x01\x00"
_CONNECTED = b"\x05\x00\x00\x01" + bytes(6)
_ADDRESS_BYTES = {1: 4, 4: 16}  # by address type; a name comes with its length
_BROKEN = (OSError, ValueError, anyio.IncompleteRead, anyio.BrokenResourceError)


class Proxy:
    def __init__(self, allowed: tuple[str, ...], port: int) -> None:
        self.allowed, self.port = allowed, port
        self.errors: dict[str, ToolError] = {}  # by host
        self._received = self._connections = 0

    @property
    def is_spent(self) -> bool:
        return self._received > MAX_BYTES or self._connections > MAX_CONNECTIONS

    async def serve(self, browser: SocketStream) -> None:
        self._connections += 1
        async with browser:
            with suppress(*_BROKEN):
                incoming = BufferedByteReceiveStream(browser)
                host, port = await _destination(incoming, browser)
                if self.is_spent or not (site := await self._connect(host, port)):
                    return
                async with site:
                    await browser.send(_CONNECTED)
                    async with anyio.create_task_group() as group:
                        group.start_soon(self._relay, incoming, site, group.cancel_scope)
                        group.start_soon(self._relay, site, browser, group.cancel_scope)

    async def _connect(self, host: str, port: int) -> SocketStream | None:
        try:
            addresses = await checked_addresses(self.allowed, host, port)
        except ToolError as error:
            self.errors[host] = error
            return None
        for address in addresses:
            with suppress(OSError), anyio.move_on_after(CONNECT_SECONDS):
                return await anyio.connect_tcp(address, port)
        return None

    async def _relay(
        self, source: ByteReceiveStream, sink: ByteSendStream, both: anyio.CancelScope
    ) -> None:
        with suppress(*_BROKEN):
            async for chunk in source:
                self._received += len(chunk)
                if self._received > MAX_BYTES:
                    break
                await sink.send(chunk)
        both.cancel()


@asynccontextmanager
async def guarding_proxy(allowed: tuple[str, ...]) -> AsyncIterator[Proxy]:
    try:
        async with (
            await anyio.create_tcp_listener(local_host="127.0.0.1") as listener,
            anyio.create_task_group() as group,
        ):
            proxy = Proxy(allowed, listener.extra(SocketAttribute.local_port))
            group.start_soon(listener.serve, proxy.serve)
            yield proxy
            group.cancel_scope.cancel()
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


async def _destination(incoming: BufferedByteReceiveStream, reply: SocketStream) -> tuple[str, int]:
    read = incoming.receive_exactly
    await read((await read(2))[1])  # the ways to log in that the browser offers
    await reply.send(_NO_LOGIN)
    if await read(3) != _CONNECT:
        raise ValueError("only TCP connections are relayed")
    if size := _ADDRESS_BYTES.get((await read(1))[0]):
        host = str(ip_address(await read(size)))
    else:
        host = (await read((await read(1))[0])).decode("ascii")
    return host, int.from_bytes(await read(2))
