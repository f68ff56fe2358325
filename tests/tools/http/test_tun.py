"""The address guard where a proxy in TUN mode answers every look-up. Nothing is connected to."""

import pytest

from lilith.tools.http import address_guard
from lilith.tools.http.address_guard import RefusedError, check_proxied, checked_addresses

TOKEN = "198.18.0.7"


@pytest.fixture
def tun(names, monkeypatch):
    monkeypatch.setattr(address_guard, "resolve", lambda host: names.get(host, [TOKEN]))


@pytest.mark.parametrize("found", [[TOKEN], ["fdfe:dcba:9876::7", TOKEN], [f"::ffff:{TOKEN}"]])
async def test_a_public_name_is_reached_at_its_token(tun, names, found):
    names["kiln.test"] = found
    (address,) = await checked_addresses((), "kiln.test", 443)
    assert address_guard.ip_address(address) == address_guard.ip_address(found[-1])
    assert await check_proxied((), "kiln.test", 443) is None


@pytest.mark.parametrize(
    "host",
    [TOKEN, f"{TOKEN}.", "3323068423", "0xc6.18.7", f"::ffff:{TOKEN}", "wiki", "NAS.local."],
)
async def test_a_literal_token_and_an_intranet_name_stay_refused(tun, host):
    with pytest.raises(RefusedError):
        await checked_addresses((), host, 443)


@pytest.mark.parametrize("found", [["10.0.0.1"], [TOKEN, "10.0.0.1"], [TOKEN, "::1"], ["fd00::1"]])
async def test_a_name_with_a_private_address_stays_refused(tun, names, found):
    names["inside.test"] = found
    with pytest.raises(RefusedError):
        await checked_addresses((), "inside.test", 443)


@pytest.mark.parametrize("others", [{}, {"example.com": ["93.184.215.14"]}])
async def test_without_such_a_proxy_the_block_is_a_private_network(names, others):
    names.update(others, **{"lab.test": [TOKEN]})
    with pytest.raises(RefusedError):
        await checked_addresses((), "lab.test", 443)
