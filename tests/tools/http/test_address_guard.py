from ipaddress import IPv4Address, IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.core.errors import ToolError
from lilith.settings import Settings
from lilith.tools.http.address_guard import RefusedError, check_address, is_public, parse_url

PUBLIC = "93.184.215.14"


@pytest.mark.parametrize(
    "host",
    """127.0.0.1 localhost LOCALHOST 2130706433 0x7f.1 127.1 017700000001 0 0.0.0.0 10.1.2.3
    172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 100.127.255.255 192.0.0.9 198.18.0.1 224.0.0.1
    240.0.0.1 255.255.255.255 [::1] [::] [::ffff:127.0.0.1] [::ffff:a00:1] [::127.0.0.1]
    [64:ff9b::7f00:1] [64:ff9b:1::1] [2002:7f00:1::] [2001::1] [fe80::1] [fec0::1] [fd00::1]
    [ff0e::1] [2001:db8::1]""".split(),  # noqa: SIM905
)
async def test_an_address_that_is_not_public_is_refused(host):
    with pytest.raises(RefusedError, match="LILITH_ALLOW_HOSTS"):
        await check_address(Settings(), f"http://{host}/")


@given(st.ip_addresses(v=4))
def test_an_embedded_address_is_judged_as_itself(address):
    number = int(address)
    forms = (0xFFFF << 32 | number, 0x64FF9B << 96 | number, 0x2002 << 112 | number << 80)
    assert {is_public(IPv6Address(form)) for form in forms} == {is_public(address)}


def test_public_addresses_are_public():
    assert is_public(IPv4Address("100.128.0.1")) and is_public(IPv6Address("2606:2800::1"))


async def test_one_private_address_refuses_a_name(names):
    names.update({"good.test": [PUBLIC], "mixed.test": [PUBLIC, "10.0.0.1"]})
    await check_address(Settings(), "https://good.test")
    with pytest.raises(RefusedError):
        await check_address(Settings(), "https://mixed.test")


@pytest.mark.parametrize(
    ("entry", "url", "allowed"),
    [
        ("localhost", "http://LocalHost:81", True),
        ("localhost:81", "http://localhost:81", True),
        ("localhost:443", "https://localhost", True),
        ("http://localhost:81/", "http://localhost:81", True),
        ("::1", "http://[::1]:81", True),
        ("[::1]:81", "http://[::1]:81", True),
        ("localhost:81", "http://localhost:82", False),
        ("localhost", "http://127.0.0.1", False),
        ("host", "http://localhost", False),
        ("localhost:x", "http://localhost", False),
    ],
)
async def test_the_allow_list_names_a_host_or_a_host_and_port(entry, url, allowed):
    check = check_address(Settings(allow_hosts=entry), url)
    if allowed:
        assert await check is None
    else:
        with pytest.raises(RefusedError):
            await check


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("file:///notes.txt", "only http"),
        ("ftp://a.test/", "only http"),
        ("javascript:1+1", "only http"),
        ("", "not a valid"),
        ("http://", "not a valid"),
        ("http://a.test:99999/", "not a valid"),
        ("http://a.test/a\nb", "not a valid"),
        ("http://me:pw@a.test/", "user name"),
        ("http://a.test/" + "a" * 8000, "limit"),
    ],
)
def test_a_bad_url_is_explained(url, cause):
    with pytest.raises(ToolError, match=cause):
        parse_url(url)


@pytest.mark.parametrize("url", ["a.test:81/x", " //a.test:81/x ", "HTTPS://A.test:81/x"])
def test_a_url_may_be_typed_loosely(url):
    assert str(parse_url(url)) == "https://a.test:81/x"
