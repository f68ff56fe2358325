"""Calling a known API at the rate that it allows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import anyio

from lilith.core.errors import ServiceError, ToolError
from lilith.core.rate_limits import gate_of, retry_after
from lilith.tools.http.fetch import MAX_BYTES
from lilith.tools.http.headers import user_agent
from lilith.tools.services import Ctx

if TYPE_CHECKING:
    import httpx2

ATTEMPTS = 3
MAX_WAIT_SECONDS = 10.0
MAX_PAUSE_SECONDS = 600.0
BACKOFF_SECONDS = 0.5
UNFINISHED_STATUSES = (202, 206)  # the content is to come later, or only a part of it came


@dataclass(frozen=True)
class Service:
    name: str  # services of one name share one rate
    interval: float  # seconds from the start of one request to the next
    concurrency: int
    pause: float = 1.0  # seconds to keep away after a 429 that names no time
    timeout: float = 30.0  # seconds for one reply
    patience: float = MAX_WAIT_SECONDS  # longer pauses are reported rather than waited out
    throttles: tuple[int, ...] = (429,)  # the statuses by which it limits the rate
    remedy: str = ""  # what the user can do about that limit
    domain: str | None = None  # its redirects may lead to any host under this name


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
    """Return the reply, already read.

    Raises ServiceError for rate limits, 5xx, unfinished replies and network failures.
    The address guard does not apply, so the host must never come from a model. Redirects are
    followed within the origin and the service's domain only.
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
    gate, status, waited = gate_of(service.name), 429, 0.0
    for attempt in range(ATTEMPTS):
        if (waited := waited + gate.pause_left()) > service.patience:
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


def _trouble(service: Service, status: int) -> str:
    """Return what to tell the model of a service that kept answering with this status."""
    advice = f"(HTTP {status}). Try later, or another source."
    if status in UNFINISHED_STATUSES:
        return f"{service.name} gave no finished reply {advice}"
    if status >= 500:
        return f"{service.name} is out of order {advice}"
    return f"{service.name} is limiting the rate of requests {advice} {service.remedy}".strip()


async def _exchange(service: Service, outgoing: "httpx2.Request") -> "httpx2.Response":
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
    """From `x-rate-limit-limit: 5` and `x-rate-limit-interval: 1s`, as Crossref sends them."""
    stated = f"{headers.get('x-rate-limit-limit')}/{headers.get('x-rate-limit-interval')}"
    rate = re.fullmatch(r"([1-9][0-9]{0,8})/([0-9]{1,8})s?", stated)
    return min(int(rate[2]) / int(rate[1]), MAX_WAIT_SECONDS) if rate else 0.0
