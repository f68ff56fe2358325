"""Sending one HTTP request: the proxy, the address guard, redirects and size limits."""

import ssl
import zlib
from collections.abc import AsyncIterator, Callable, Hashable, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from io import BytesIO

import httpx2
from socksio import SOCKSError

from lilith.core.concurrency import in_thread, per_loop
from lilith.core.network import NetworkSettingError, custom_ca, proxy_for, transport_for
from lilith.tools.http.address_guard import (
    CONNECT_SECONDS,
    check_proxied,
    checked_addresses,
    endpoint,
    parse_url,
)

# Any other header might be a credential, so a redirect to another origin drops it.
PUBLIC_HEADERS = ("accept", "accept-encoding", "accept-language", "range", "user-agent")
MAX_IDLE = 32

MAX_ENCODINGS = 2

MAX_REDIRECTS = 10
MAX_ERROR_BYTES = 1 << 20
FAILURES = (
    httpx2.HTTPError,
    httpx2.InvalidURL,
    SOCKSError,
    NetworkSettingError,
    OSError,
    ValueError,
)


class BodyError(Exception):
    """A body that is too large or cannot be unpacked. The message completes "the reply …"."""


@asynccontextmanager
async def send(
    request: httpx2.Request, allowed: Iterable[str] | None
) -> AsyncIterator[httpx2.Response]:
    """Send one request, and yield the reply with its body unread.

    `allowed` lists the address guard's exceptions. None turns the guard off.
    """
    request.extensions["timeout"] = httpx2.Timeout(None, connect=CONNECT_SECONDS).as_dict()
    proxy = proxy_for(str(request.url))
    *others, last = await _attempts(request, allowed, proxy)
    transports = await per_loop(_Transports, lambda: aclosing(_Transports()))
    async with transports.lend(request.url, proxy) as transport:
        for attempt in others:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                response = await transport.handle_async_request(attempt)
                break
        else:
            response = await transport.handle_async_request(last)
        response.request = request
        async with aclosing(response):
            yield response


def require_size(size: int, limit: int) -> None:
    """Raise BodyError if a size is over the limit."""
    if size > limit:
        raise BodyError(f"is over the limit of {limit / 2**20:.3g} MB")


async def exchange(
    request: httpx2.Request,
    max_bytes: int,
    *,
    allowed: Iterable[str] | None,
    follows: Callable[[httpx2.URL], bool] = lambda url: True,
) -> httpx2.Response:
    """Send a request, follow its redirects, and return the last reply with its body read.

    Cookies last for this one chain of redirects. Raises one of FAILURES, a BodyError, or the
    address guard's ToolError.
    """
    cookies = httpx2.Cookies()
    history: list[httpx2.Response] = []
    while len(history) <= MAX_REDIRECTS:
        async with send(_with_cookies(request, cookies), allowed) as response:
            onward = _location(response)
            if onward is None or not follows(onward):
                return await _read(response, max_bytes, history)
        response.headers.encoding = "latin-1"
        cookies.extract_cookies(response)
        history.append(response)
        request = _redirected(request, response.status_code, onward)
    raise httpx2.TooManyRedirects(f"it redirects more than {MAX_REDIRECTS} times")


def stays_at_origin(old: httpx2.URL, new: httpx2.URL) -> bool:
    """Return whether a redirect keeps its origin, apart from a move to https."""
    return old.netloc == new.netloc and new.scheme in (old.scheme, "https")


def setup_fault(error: BaseException, url: httpx2.URL) -> str | None:
    """Return the cause and remedy if the user's proxy or certificates may explain a failure."""
    if isinstance(error, NetworkSettingError):
        return str(error).rstrip(".")
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({cause.verify_message}). If a proxy inspects this "
            "network's traffic, the user can name the proxy's certificate in SSL_CERT_FILE"
        )
    unconnected = (httpx2.ProxyError, httpx2.ConnectError, httpx2.ConnectTimeout, SOCKSError)
    if isinstance(error, unconnected) and proxy_for(str(url)):
        said = str(error)[:200] if isinstance(error, httpx2.ProxyError) else type(error).__name__
        return (
            f"the proxy gave no connection ({said}). If this lasts, the user should check "
            f"{url.scheme.upper()}_PROXY, ALL_PROXY and NO_PROXY"
        )
    return None


class _Transports:
    """Lends each request a transport of its own, and keeps the last ones for their connections.

    A guarded request goes to an address in place of a name, and a transport reuses connections by
    address. So sites never share one: the second site's certificate would go unchecked.
    """

    def __init__(self) -> None:
        self._idle: list[tuple[Hashable, httpx2.AsyncHTTPTransport]] = []

    @asynccontextmanager
    async def lend(
        self, url: httpx2.URL, proxy: str | None
    ) -> AsyncIterator[httpx2.AsyncHTTPTransport]:
        """Yield an idle transport for the URL's site, or a new one, and keep it for reuse."""
        site = (url.scheme, url.netloc, proxy, url.scheme == "https" and custom_ca())
        transport = next((idle for key, idle in reversed(self._idle) if key == site), None)
        if transport:
            self._idle.remove((site, transport))
        else:
            transport = await in_thread(partial(transport_for, str(url)))
        try:
            yield transport
        finally:
            self._idle.append((site, transport))
        while len(self._idle) > MAX_IDLE:
            await self._idle.pop(0)[1].aclose()

    async def aclose(self) -> None:
        for _, transport in self._idle:
            await transport.aclose()


async def _attempts(
    request: httpx2.Request, allowed: Iterable[str] | None, proxy: str | None
) -> list[httpx2.Request]:
    """Return the requests to try in turn: for a guarded direct one, one per checked address.

    Connecting to those very addresses leaves no second look-up that could answer differently.
    """
    host, port = endpoint(request.url)
    if allowed is None:
        return [request]
    if proxy:
        await check_proxied(allowed, host, port)
        return [request]
    attempts = []
    for address in await checked_addresses(allowed, host, port):
        attempt = httpx2.Request(
            request.method,
            request.url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": host},
        )
        attempts.append(attempt)
    return attempts


async def _read_body(response: httpx2.Response, limit: int) -> bytes:
    """Read and decompress a reply's body, or raise BodyError if it is over `limit` bytes."""
    require_size(int(response.headers.get("content-length", 0)), limit)
    received = BytesIO()
    async for chunk in response.aiter_raw():
        received.write(chunk)
        require_size(received.tell(), limit)
    data = received.getvalue()
    encodings = response.headers.get_list("content-encoding", split_commas=True)
    if data and encodings:
        return await in_thread(lambda: _unpack(data, encodings, limit))
    return data


def _unpack(data: bytes, encodings: list[str], limit: int) -> bytes:
    """Undo a body's content encodings, or raise BodyError."""
    names = [name.lower().removeprefix("x-") for name in encodings]
    if len(names) > MAX_ENCODINGS:
        raise BodyError("is compressed more than twice")
    unasked = {"zstd", "compress"}.intersection(names)
    if unasked:
        raise BodyError(f"is compressed with {unasked.pop()}, which was not asked for")
    for name in reversed(names):
        data = _decoded(data, name, limit)
    return data


def _decoded(data: bytes, encoding: str, limit: int) -> bytes:
    """Undo one encoding a megabyte at a time, so a small body cannot swell far past the limit."""
    plain = BytesIO()
    packed = httpx2.Response(200, headers={"content-encoding": encoding}, content=[data])
    with suppress(httpx2.DecodingError):
        for chunk in packed.iter_bytes():
            plain.write(chunk)
            require_size(plain.tell(), limit)
        if _is_whole(data, encoding):
            return plain.getvalue()
    raise BodyError(f"is not the whole {encoding} data that it claims to be")


def _is_whole(data: bytes, encoding: str) -> bool:
    """Return whether compressed data is complete. The library checks this only for gzip."""
    if encoding == "br":
        import brotli  # type: ignore[import-untyped]

        unpacker = brotli.Decompressor()
        unpacker.process(data)
        return bool(unpacker.is_finished())
    if encoding == "deflate":
        for bits in (zlib.MAX_WBITS, -zlib.MAX_WBITS):  # servers send it with a header and without
            with suppress(zlib.error):
                zlib.decompress(data, bits)
                return True
        return False
    return True


def _with_cookies(request: httpx2.Request, cookies: httpx2.Cookies) -> httpx2.Request:
    """Return a copy of a request with the redirects' cookies added after the caller's own."""
    sent = httpx2.Request(
        request.method, request.url, headers=request.headers, content=request.content
    )
    sent.headers.encoding = "latin-1"  # so that a cookie's bytes go back as they came
    given = sent.headers.pop("cookie", "")
    cookies.set_cookie_header(sent)
    if given:
        sent.headers["cookie"] = "; ".join([given, *sent.headers.get_list("cookie")])
    return sent


def _location(response: httpx2.Response) -> httpx2.URL | None:
    """Return the URL that a reply redirects to, or None."""
    if not response.has_redirect_location:
        return None
    # A relative location would inherit the user name of a service's own address.
    base = response.url.copy_with(userinfo=b"")
    return parse_url(str(base.join(response.headers.get_list("location")[0])))


def _redirected(request: httpx2.Request, status: int, url: httpx2.URL) -> httpx2.Request:
    """Return the request that follows a redirect, without private headers if the origin changes."""
    stays = stays_at_origin(request.url, url)
    headers = {}
    for name, value in request.headers.items():
        is_recomputed = name in ("host", "content-length")
        if name in PUBLIC_HEADERS or (stays and not is_recomputed):
            headers[name] = value
    if status in (307, 308):
        return httpx2.Request(request.method, url, headers=headers, content=request.content)
    return httpx2.Request("GET", url, headers=headers)


async def _read(
    response: httpx2.Response, max_bytes: int, history: list[httpx2.Response]
) -> httpx2.Response:
    """Return a reply with its body read. An error's body is dropped if it is too large."""
    try:
        content = await _read_body(response, max_bytes if response.is_success else MAX_ERROR_BYTES)
    except BodyError:
        if response.is_success:
            raise
        content = b""  # the status says enough
    response.headers.pop("content-encoding", None)
    return httpx2.Response(
        response.status_code,
        headers=response.headers,
        content=content,
        request=response.request,
        history=history,
    )
