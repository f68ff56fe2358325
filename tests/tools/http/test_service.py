import asyncio
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from functools import partial

import httpx
import pytest

from lilith.core.concurrency import together
from lilith.core.errors import ServiceError
from lilith.core.rate_limits import RateLimiter
from lilith.tools.http.client import ATTEMPTS, Service, request
from tests.support.site import Page

SERVICE, URL = Service("Atlas", 3, 1), "https://atlas.test/api"


@pytest.fixture
def ask(ctx, clock):
    return lambda service=SERVICE, **options: request(ctx(), service, "GET", URL, **options)


async def test_requests_keep_their_distance(ask, clock, respx_mock):
    times = []
    respx_mock.get(URL).mock(side_effect=lambda _: times.append(clock.now) or httpx.Response(200))
    await together([ask] * 3)
    assert times[-1] >= 6 and len(times) == 3


def test_a_gate_holds_across_event_loops():
    gate, inside, seen = RateLimiter(), [], []

    async def enter():
        async with gate.turn(0.01, 2):
            inside.append(1)
            seen.append(len(inside))
            await asyncio.sleep(0.05)
            inside.pop()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: asyncio.run(together([enter] * 2)), range(3)))
    assert len(seen) == 6 and max(seen) <= 2


async def test_a_cancelled_request_gives_up_its_place():
    gate = RateLimiter()
    async with gate.turn(0, 1):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01), gate.turn(0, 1):
                pytest.fail("let in past the limit")
    async with asyncio.timeout(5), gate.turn(0, 1):
        pass


@pytest.mark.parametrize("as_date", [False, True])
async def test_retry_after_is_obeyed(ask, clock, respx_mock, as_date):
    wait = formatdate(time.time() + 9, usegmt=True) if as_date else "7"
    replies = [httpx.Response(429, headers={"retry-after": wait}), httpx.Response(200, text="ok")]
    respx_mock.get(URL).side_effect = replies
    assert (await ask()).text == "ok" and 6 < clock.now < 10


async def test_a_long_pause_is_reported_and_kept(ask, clock, respx_mock):
    route = respx_mock.get(URL).respond(429, headers={"retry-after": "90"})
    for _ in range(2):
        with pytest.raises(ServiceError, match=r"Atlas.*429"):
            await ask()
    assert route.call_count == 1 and clock.now == 0
    clock.now, _ = 90, route.respond(200)
    assert (await ask()).status_code == 200


async def test_a_stated_rate_slows_requests(ask, clock, respx_mock):
    respx_mock.get(URL).respond(headers={"x-rate-limit-limit": "2", "x-rate-limit-interval": "1s"})
    for _ in range(3):
        await ask(Service("Atlas", 0, 1))
    assert clock.now == pytest.approx(1)


@pytest.mark.parametrize("status", [429, 500, 503])
async def test_retries_are_bounded(ask, respx_mock, status):
    route = respx_mock.get(URL).respond(status, headers={"retry-after": "soon"})
    with pytest.raises(ServiceError, match=f"Atlas.*{status}"):
        await ask()
    assert route.call_count == ATTEMPTS


async def test_other_statuses_are_the_callers_and_cookies_are_not_kept(ask, respx_mock):
    route = respx_mock.get(URL).respond(404, text="none", headers={"set-cookie": "a=b"})
    await ask()
    assert (await ask()).text == "none" and "cookie" not in route.calls.last.request.headers


async def test_a_failure_names_no_key(ask, respx_mock):
    respx_mock.get(URL).side_effect = OSError("while sending hunter2")
    with pytest.raises(ServiceError, match="Atlas") as caught:
        await ask(params={"key": "hunter2"})
    assert "hunter2" not in str(caught.value)


async def test_redirects_are_followed_within_the_origin_only(ask, respx_mock):
    respx_mock.get(URL).respond(301, headers={"location": "/moved"})
    respx_mock.get("https://atlas.test/moved").respond(302, headers={"location": "//other.test/"})
    assert (await ask(headers={"x-api-key": "k"})).status_code == 302


async def test_the_contact_is_named_only_when_set(ask, respx_mock, monkeypatch):
    route = respx_mock.get(URL).respond()
    await ask()
    monkeypatch.setenv("LILITH_CONTACT_EMAIL", "me@example.org")
    await ask()
    plain, polite = (call.request.headers["user-agent"] for call in route.calls)
    assert plain.startswith("Lilith/") and "@" not in plain and "mailto:me@example.org" in polite


async def test_a_reply_that_drips_is_cut_off(ctx, site):
    site.pages["/"] = Page(time.sleep(0.02) or b"." for _ in itertools.count())
    ask = partial(request, ctx(), Service("Atlas", 0, 1, timeout=0.2), "GET", site.url)
    with pytest.raises(ServiceError, match="no reply"):
        await ask()
