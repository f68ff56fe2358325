"""Fetching an address that a model chose."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from email.message import Message
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

import anyio

from lilith.core.errors import ToolError
from lilith.core.files import Blob
from lilith.core.scope import digest
from lilith.documents.document import UnreadableError
from lilith.tools.http.address_guard import check_proxied, endpoint, parse_url
from lilith.tools.http.cache import cached
from lilith.tools.http.headers import ASK_FOR_CONTACT, page_headers, wants_contact
from lilith.tools.services import Ctx

if TYPE_CHECKING:
    import httpx2

MAX_BYTES = 50 << 20
MAX_SECONDS = 45.0
ELSEWHERE = "Try wayback for an archived copy, or another source."
FINAL_STATUSES = (200, 203)  # other successes, such as 202 and 206, bring no content or only part

_ADVICE = {
    400: "Check the URL and its parameters.",
    401: "It needs a login. Try another source.",
    404: "Check the URL, search for the page, or try wayback for an archived copy.",
    407: "The proxy wants a login, which the user can add to HTTP_PROXY as NAME:PASSWORD@HOST.",
    429: f"The site limits its rate. {ELSEWHERE}",
}


@dataclass(frozen=True)
class Fetched:
    url: str  # after redirects
    content_type: str
    data: Blob = field(repr=False)
    disposition: str = ""
    via: tuple[str, ...] = ()  # the URLs that redirected to it

    def is_empty(self) -> bool:
        return not self.data or self.data.isspace()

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
    from lilith.tools.http.transport import FAILURES, BodyError, require_size, setup_fault

    start, given = parse_url(url), dict(headers or {})
    # A header may hold a credential, so the cache gets only a digest.
    request = ("fetch", str(start).partition("#")[0], digest(given) if given else None)
    status = 0

    async def get() -> Fetched:
        nonlocal status
        status, page = await _get(ctx, start, given, max_bytes, seconds)
        return page

    async def is_final(page: Fetched) -> bool:
        return status in FINAL_STATUSES and await _is_readable(page)

    try:
        page = await cached(ctx, request, Fetched, get, is_final, is_empty=Fetched.is_empty)
        if ctx.services.settings.options.web_cache:  # it may have been kept under laxer limits
            require_size(len(page.data), max_bytes)
            await _check_route(ctx, page)
        return page
    except TimeoutError as error:
        raise ToolError(f"{start} did not arrive within {seconds:g} s. {ELSEWHERE}") from error
    except BodyError as error:
        raise ToolError(f"The reply from {start} {error}. Try another source.") from error
    except FAILURES as error:
        cause = setup_fault(error, start) or str(error).rstrip(".")[:200] or type(error).__name__
        raise ToolError(f"Cannot fetch {start}: {cause}. {ELSEWHERE}") from error


async def _get(
    ctx: Ctx, url: "httpx2.URL", headers: Mapping[str, str], max_bytes: int, seconds: float
) -> tuple[int, Fetched]:
    """Return the status of a success and its page, or raise a StatusError."""
    import httpx2

    from lilith.tools.http.transport import exchange

    settings = ctx.services.settings
    contact = settings.contact_email if wants_contact(url.host) else None
    request = httpx2.Request("GET", url, headers=page_headers(headers, contact))
    with anyio.fail_after(seconds):
        response = await exchange(request, max_bytes, allowed=settings.allow_hosts)
    header = response.headers.get
    page = Fetched(
        str(response.url),
        header("content-type", ""),
        response.content,
        header("content-disposition", ""),
        tuple(str(redirect.url) for redirect in response.history),
    )
    if response.status_code == 429 and wants_contact(url.host) and not contact:
        ctx.scope.warn(ASK_FOR_CONTACT)
    if not response.is_success:
        raise StatusError(response.status_code, page)
    return response.status_code, page


async def _check_route(ctx: Ctx, page: Fetched) -> None:
    """The address guard, for a kept page whose site may be gone."""
    for host, port in {endpoint(parse_url(url)) for url in (*page.via, page.url)}:
        await check_proxied(ctx.services.settings.allow_hosts, host, port)


async def _is_readable(page: Fetched) -> bool:
    """A bot check or a login wall is a failure, though it comes with the status 200."""
    try:
        if "html" in page.content_type:
            await text_of(page)
    except UnreadableError:
        return False
    return True


async def text_of(page: Fetched) -> str:
    from lilith.documents import formats, worker

    read = partial(formats.read, page.data, page.name, content_type=page.content_type, url=page.url)
    return (await worker.run(read)).text
