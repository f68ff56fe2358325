"""A request and its redirects, up to a reply that has been read."""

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
from lilith.tools.http.headers import PUBLIC

# MERGED connections: Sending one request: through the proxy if there is one, and past the address guard if asked.

MAX_IDLE = 32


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
        site = (url.scheme, url.netloc, proxy, url.scheme == "https" and custom_ca())
        if transport := next((idle for key, idle in reversed(self._idle) if key == site), None):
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


@asynccontextmanager
async def send(
    request: httpx2.Request, allowed: Iterable[str] | None
) -> AsyncIterator[httpx2.Response]:
    """The reply, still unread. `allowed` is the guard's list of exceptions; None means no guard."""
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


async def _attempts(
    request: httpx2.Request, allowed: Iterable[str] | None, proxy: str | None
) -> list[httpx2.Request]:
    """A direct request goes to the very addresses that were checked, with no second look-up."""
    host, port = endpoint(request.url)
    if allowed is None:
        return [request]
    if proxy:
        await check_proxied(allowed, host, port)
        return [request]
    return [
        httpx2.Request(
            request.method,
            request.url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": host},
        )
        for address in await checked_addresses(allowed, host, port)
    ]


# MERGED body: Reading a reply's body within a size limit, which also holds after decompression.

MAX_ENCODINGS = 2


class BodyError(Exception):
    """A body that is too large or cannot be unpacked. The message completes "the reply …"."""


async def read_body(response: httpx2.Response, limit: int) -> bytes:
    require_size(int(response.headers.get("content-length", 0)), limit)
    received = BytesIO()
    async for chunk in response.aiter_raw():
        received.write(chunk)
        require_size(received.tell(), limit)
    data = received.getvalue()
    encodings = response.headers.get_list("content-encoding", split_commas=True)
    return await in_thread(lambda: _unpack(data, encodings, limit)) if data and encodings else data


def require_size(size: int, limit: int) -> None:
    if size > limit:
        raise BodyError(f"is over the limit of {limit / 2**20:.3g} MB")


def _unpack(data: bytes, encodings: list[str], limit: int) -> bytes:
    """The library decodes a megabyte at a time, so a small body cannot swell far past the limit."""
    names = [name.lower().removeprefix("x-") for name in encodings]
    if len(names) > MAX_ENCODINGS:
        raise BodyError("is compressed more than twice")
    if unasked := {"zstd", "compress"}.intersection(names):
        raise BodyError(f"is compressed with {unasked.pop()}, which was not asked for")
    for name in reversed(names):
        data = _decoded(data, name, limit)
    return data


def _decoded(data: bytes, encoding: str, limit: int) -> bytes:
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
    """The library notices an early end only in gzip. By here, the data is known to fit."""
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


# MERGED exchange: A request and its redirects, up to a reply that has been read.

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


async def exchange(
    request: httpx2.Request,
    max_bytes: int,
    *,
    allowed: Iterable[str] | None,
    follows: Callable[[httpx2.URL], bool] = lambda url: True,
) -> httpx2.Response:
    """The last reply, with the redirects as its `history`. Cookies last for this one chain.

    Raises one of FAILURES, a BodyError, or the address guard's ToolError.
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
    """A move from http to https on the same host counts as staying."""
    return old.netloc == new.netloc and new.scheme in (old.scheme, "https")


def setup_fault(error: BaseException, url: httpx2.URL) -> str | None:
    """The cause and remedy, where a failure may lie in the user's proxy or certificates."""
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


def _with_cookies(request: httpx2.Request, cookies: httpx2.Cookies) -> httpx2.Request:
    """A copy, whose cookies are those of the chain after any that the caller gave."""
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
    if not response.has_redirect_location:
        return None
    # A relative location would inherit the user name of a service's own address.
    base = response.url.copy_with(userinfo=b"")
    return parse_url(str(base.join(response.headers.get_list("location")[0])))


def _redirected(request: httpx2.Request, status: int, url: httpx2.URL) -> httpx2.Request:
    stays = stays_at_origin(request.url, url)
    headers = {
        name: value
        for name, value in request.headers.items()
        if name in PUBLIC or (stays and name not in ("host", "content-length"))
    }
    if status in (307, 308):
        return httpx2.Request(request.method, url, headers=headers, content=request.content)
    return httpx2.Request("GET", url, headers=headers)


async def _read(
    response: httpx2.Response, max_bytes: int, history: list[httpx2.Response]
) -> httpx2.Response:
    try:
        content = await read_body(response, max_bytes if response.is_success else MAX_ERROR_BYTES)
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
