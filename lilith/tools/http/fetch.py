"""Fetching an address that a model chose."""

from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from email.message import Message
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import anyio

from lilith.core.errors import ToolError
from lilith.settings import Settings
from lilith.tools.http.guard import parse_url
from lilith.tools.http.headers import PUBLIC, page_headers
from lilith.tools.services import Ctx

if TYPE_CHECKING:
    import httpx

MAX_BYTES = 50 << 20
MAX_ERROR_BYTES = 1 << 20
MAX_REDIRECTS = 10
MAX_SECONDS = 45.0
ELSEWHERE = "Try wayback for an archived copy, or another source."

_ADVICE = {
    400: "Check the URL and its parameters.",
    401: "It needs a login. Try another source.",
    404: "Check the URL, search for the page, or try wayback for an archived copy.",
    429: f"The site limits its rate. {ELSEWHERE}",
}


@dataclass(frozen=True)
class Fetched:
    url: str  # after redirects
    content_type: str
    data: bytes = field(repr=False)
    disposition: str = ""

    @property
    def name(self) -> str:
        """The file name that the site suggests. It is not safe to use as a path."""
        header = Message()
        header["content-disposition"] = self.disposition
        return header.get_filename() or unquote(urlsplit(self.url).path.rpartition("/")[2])


class StatusError(ToolError):
    """The site answered with an error. `page` is what it sent along."""

    def __init__(self, status: int, page: Fetched) -> None:
        super().__init__(f"{page.url} answered HTTP {status}. {_ADVICE.get(status, ELSEWHERE)}")
        self.status, self.page = status, page


async def fetch(
    ctx: Ctx,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    max_bytes: int = MAX_BYTES,
    seconds: float = MAX_SECONDS,
) -> Fetched:
    """Every failure is a plain ToolError: a dead link says nothing about the tool."""
    import httpx

    from lilith.tools.http.body import BodyError

    start, sent = parse_url(url), page_headers(headers or {})
    try:
        with anyio.fail_after(seconds):
            response = await _follow(ctx.services.settings, start, sent)
            async with aclosing(response):
                return await _receive(response, max_bytes)
    except TimeoutError as error:
        raise ToolError(f"{start} did not arrive within {seconds:g} s. {ELSEWHERE}") from error
    except BodyError as error:
        raise ToolError(f"The reply from {start} {error}. Try another source.") from error
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        cause = str(error).rstrip(".")[:200] or type(error).__name__
        raise ToolError(f"Cannot fetch {start}: {cause}. {ELSEWHERE}") from error


async def _follow(
    settings: Settings, url: "httpx.URL", headers: dict[str, str]
) -> "httpx.Response":
    """The reply at the end of the redirects, still unread."""
    import httpx

    from lilith.tools.http.clients import guarded_transport

    transport, cookies = await guarded_transport(settings), httpx.Cookies()
    for _ in range(MAX_REDIRECTS + 1):
        request = httpx.Request("GET", url, headers=headers)
        request.headers.encoding = "latin-1"  # so that a cookie's bytes go back as they came
        cookies.set_cookie_header(request)
        response = await transport.handle_async_request(request)
        response.request = request
        if not response.has_redirect_location:
            return response
        await response.aclose()
        url = parse_url(str(url.join(response.headers.get_list("location")[0])))
        response.headers.encoding = "latin-1"
        cookies.extract_cookies(response)
        if not stays_at_origin(request.url, url):
            headers = {name: value for name, value in headers.items() if name in PUBLIC}
    raise ToolError(f"{url} redirects more than {MAX_REDIRECTS} times. {ELSEWHERE}")


def stays_at_origin(old: "httpx.URL", new: "httpx.URL") -> bool:
    """A move from http to https on the same host counts as staying."""
    return old.netloc == new.netloc and new.scheme in (old.scheme, "https")


async def _receive(response: "httpx.Response", max_bytes: int) -> Fetched:
    from lilith.tools.http.body import BodyError, read_body

    try:
        data = await read_body(response, max_bytes if response.is_success else MAX_ERROR_BYTES)
    except BodyError:
        if response.is_success:
            raise
        data = b""
    header = response.headers.get
    page = Fetched(
        str(response.url), header("content-type", ""), data, header("content-disposition", "")
    )
    if not response.is_success:
        raise StatusError(response.status_code, page)
    return page
