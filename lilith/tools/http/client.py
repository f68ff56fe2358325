"""HTTP requests for tools: `fetch` for a URL that a model chose, `request` for a known API.

A fetch passes the address guard and the web cache. A request keeps to its service's rate limit.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.message import Message
from functools import cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

import anyio

from lilith.core.errors import ServiceError, ToolError
from lilith.core.files import Blob
from lilith.core.rate_limits import rate_limiter_of, retry_after
from lilith.core.scope import digest
from lilith.documents.document import UnreadableError
from lilith.tools.http.address_guard import check_proxied, endpoint, parse_url
from lilith.tools.http.cache import cached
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

MAX_HEADER_CHARS = 8000

ASK_FOR_CONTACT = (
    "Wikipedia allows few requests to a client that names no contact. "
    "The user can lift that limit by setting LILITH_CONTACT_EMAIL."
)

_WIKIMEDIA = re.compile(
    r"(?:.+\.)?(?:wiki(?:pedia|media|data|source|quote|books|news|versity|voyage)|wiktionary)\.org"
)
_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
_MANAGED = re.compile(
    r"host|connection|content-length|transfer-encoding|te|trailer|upgrade|expect|keep-alive|proxy-.*"
)

ATTEMPTS = 3
MAX_WAIT_SECONDS = 10.0
MAX_PAUSE_SECONDS = 600.0
BACKOFF_SECONDS = 0.5
UNFINISHED_STATUSES = (202, 206)  # the content is to come later, or only a part of it came


@dataclass(frozen=True)
class Fetched:
    """A page or file as it came from the web."""

    url: str  # after redirects
    content_type: str
    data: Blob = field(repr=False)
    disposition: str = ""
    via: tuple[str, ...] = ()  # the URLs that redirected to it

    def is_empty(self) -> bool:
        return not self.data or self.data.isspace()

    @property
    def name(self) -> str:
        """Return the file name that the site suggests. It is not safe to use as a path."""
        header = Message()
        header["content-disposition"] = self.disposition
        return header.get_filename() or unquote(urlsplit(self.url).path.rpartition("/")[2])


class StatusError(ToolError):
    """The site answered with an error. `page` is what it sent along."""

    def __init__(self, status: int, page: Fetched) -> None:
        super().__init__(f"{page.url} answered HTTP {status}. {_ADVICE.get(status, ELSEWHERE)}")
        self.status = status
        self.page = page


@dataclass(frozen=True)
class Service:
    """A known API, with its rate limit and how long to wait for it."""

    name: str  # services of one name share one rate
    interval: float  # seconds from the start of one request to the next
    concurrency: int
    pause: float = 1.0  # seconds to keep away after a 429 that names no time
    timeout: float = 30.0  # seconds for one reply
    patience: float = MAX_WAIT_SECONDS  # longer pauses are reported rather than waited out
    throttles: tuple[int, ...] = (429,)  # the statuses by which it limits the rate
    remedy: str = ""  # what the user can do about that limit
    domain: str | None = None  # its redirects may lead to any host under this name


async def fetch(
    ctx: Ctx,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    max_bytes: int = MAX_BYTES,
    seconds: float = MAX_SECONDS,
) -> Fetched:
    """Fetch a URL through the address guard and the web cache.

    Every failure is a ToolError and never a ServiceError, because a dead link does not mean that
    the tool is broken.
    """
    from lilith.tools.http.transport import FAILURES, BodyError, require_size, setup_fault

    start = parse_url(url)
    given = dict(headers or {})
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


async def fetched_text(page: Fetched) -> str:
    """Return a fetched page's text, parsed in a worker process."""
    from lilith.documents import formats, worker

    read = partial(formats.read, page.data, page.name, content_type=page.content_type, url=page.url)
    return (await worker.run(read)).text


@cache
def user_agent(contact: str | None = None) -> str:
    """Return Lilith's User-Agent, with a contact address if one is given."""
    from importlib.metadata import version

    about = f"research agent; mailto:{contact}" if contact else "research agent"
    return f"Lilith/{version('lilith-agent')} ({about})"


async def request(
    ctx: Ctx,
    service: Service,
    method: str,
    url: str,
    *,
    params: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    json: Any = None,
) -> "httpx2.Response":
    """Send a request to a service at its allowed rate, with retries, and return the reply.

    Raises ServiceError for rate limits, 5xx, unfinished replies and network failures. The address
    guard does not apply, so the host must never come from a model. Redirects are followed within
    the origin and the service's domain only.
    """
    import httpx2

    agent = user_agent(ctx.services.settings.contact_email)
    usual = {"accept": "*/*", "accept-encoding": "gzip, deflate", "user-agent": agent}
    outgoing = httpx2.Request(
        method, url, params=params, headers=usual | dict(headers or {}), json=json
    )
    if outgoing.url.userinfo:
        login = httpx2.BasicAuth(outgoing.url.username, outgoing.url.password)
        outgoing = next(login.auth_flow(outgoing))
    gate = rate_limiter_of(service.name)
    status = 429
    waited = 0.0
    for attempt in range(ATTEMPTS):
        waited += gate.pause_left()
        if waited > service.patience:
            break
        async with gate.turn(service.interval, service.concurrency):
            response = await _exchange(service, outgoing)
            status = response.status_code
            gate.stated_interval = _stated_interval(response.headers)
            is_throttled = status in service.throttles
            if not (is_throttled or status >= 500 or status in UNFINISHED_STATUSES):
                return response
            if is_throttled and service.remedy:
                ctx.scope.warn(service.remedy)
            backoff = (service.pause if is_throttled else BACKOFF_SECONDS) * 2**attempt
            asked = retry_after(response.headers)
            gate.pause(min(backoff if asked is None else asked, MAX_PAUSE_SECONDS))
    raise ServiceError(_trouble(service, status))


async def _get(
    ctx: Ctx, url: "httpx2.URL", headers: Mapping[str, str], max_bytes: int, seconds: float
) -> tuple[int, Fetched]:
    """Return the status of a success and its page, or raise a StatusError."""
    import httpx2

    from lilith.tools.http.transport import exchange

    settings = ctx.services.settings
    contact = settings.contact_email if _wants_contact(url.host) else None
    request = httpx2.Request("GET", url, headers=_page_headers(headers, contact))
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
    if response.status_code == 429 and _wants_contact(url.host) and not contact:
        ctx.scope.warn(ASK_FOR_CONTACT)
    if not response.is_success:
        raise StatusError(response.status_code, page)
    return response.status_code, page


async def _check_route(ctx: Ctx, page: Fetched) -> None:
    """Apply the address guard to a cached page and its redirects, whose hosts may be gone."""
    for host, port in {endpoint(parse_url(url)) for url in (*page.via, page.url)}:
        await check_proxied(ctx.services.settings.allow_hosts, host, port)


async def _is_readable(page: Fetched) -> bool:
    """Return False for a bot check or a login wall, even though it came with status 200."""
    try:
        if "html" in page.content_type:
            await fetched_text(page)
    except UnreadableError:
        return False
    return True


def _wants_contact(host: str) -> bool:
    """Return whether a site limits clients that name no contact. Only such sites are told one."""
    return bool(_WIKIMEDIA.fullmatch(host))


def _page_headers(given: Mapping[str, str], contact: str | None = None) -> dict[str, str]:
    """Return the headers of a fetch, in lower case, or raise ToolError for an invalid one.

    The User-Agent always names Lilith.
    """
    if sum(len(name) + len(value) for name, value in given.items()) > MAX_HEADER_CHARS:
        raise ToolError(f"The headers are over the limit of {MAX_HEADER_CHARS:,} characters.")
    headers = {name.strip().lower(): value.strip() for name, value in given.items()}
    for name, value in headers.items():
        if not (_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise ToolError(f"The header {name!r} is not valid: use printable ASCII on one line.")
        if _MANAGED.fullmatch(name):
            raise ToolError(f"The header {name!r} cannot be set. Leave it out.")
    return {
        "accept": "text/html,application/xhtml+xml,*/*;q=0.8",
        "accept-language": "en,*;q=0.5",
        **headers,
        "accept-encoding": "gzip, deflate",
        "user-agent": f"{headers.get('user-agent', '')} {user_agent(contact)}".lstrip(),
    }


def _trouble(service: Service, status: int) -> str:
    """Return what to tell the model of a service that kept answering with this status."""
    advice = f"(HTTP {status}). Try later, or another source."
    if status in UNFINISHED_STATUSES:
        return f"{service.name} gave no finished reply {advice}"
    if status >= 500:
        return f"{service.name} is out of order {advice}"
    return f"{service.name} is limiting the rate of requests {advice} {service.remedy}".strip()


async def _exchange(service: Service, outgoing: "httpx2.Request") -> "httpx2.Response":
    """Make one attempt, and turn any failure into a ServiceError."""
    from lilith.tools.http.transport import (
        FAILURES,
        BodyError,
        exchange,
        setup_fault,
        stays_at_origin,
    )

    def follows(url: "httpx2.URL") -> bool:
        in_domain = service.domain is not None and f".{url.host}".endswith(f".{service.domain}")
        return stays_at_origin(outgoing.url, url) or (in_domain and url.scheme == "https")

    try:
        with anyio.fail_after(service.timeout):
            return await exchange(outgoing, MAX_BYTES, allowed=None, follows=follows)
    except TimeoutError as error:
        raise ServiceError(f"{service.name} gave no reply in {service.timeout:g} s.") from error
    except BodyError as error:
        raise ServiceError(f"The reply from {service.name} {error}.") from error
    except (*FAILURES, ToolError) as error:  # its own words might quote a key
        cause = setup_fault(error, outgoing.url) or type(error).__name__
        raise ServiceError(
            f"{service.name} could not be reached: {cause}. Try another source."
        ) from error


def _stated_interval(headers: Mapping[str, str]) -> float:
    """Return the seconds between requests that `x-rate-limit-*` headers ask for, or 0."""
    stated = f"{headers.get('x-rate-limit-limit')}/{headers.get('x-rate-limit-interval')}"
    rate = re.fullmatch(r"([1-9][0-9]{0,8})/([0-9]{1,8})s?", stated)
    if rate:
        return min(int(rate[2]) / int(rate[1]), MAX_WAIT_SECONDS)
    return 0.0
