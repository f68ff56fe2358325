"""The address guard: which URLs and addresses a model may reach."""

import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import anyio

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError
from lilith.core.network import PORTS, NetworkSettingError, proxy_for
from lilith.settings import Settings

if TYPE_CHECKING:
    import httpx2

MAX_URL_CHARS = 8000
MAX_ADDRESSES = 4  # tried for one name
CONNECT_SECONDS = 10.0
LOOK_UP_SECONDS = 3.0  # behind a proxy, where a look-up may never be answered

_GLOBAL_V6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Reserved, though `is_global` is true for them in some versions of Python.
_RESERVED = [ip_network(block) for block in ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20")]
# Proxies that take over a machine's look-ups answer each of them with a token from this block.
_PROXY_TOKENS = ip_network("198.18.0.0/15")
_PROXY_TOKENS_V6 = ip_network("fc00::/7")  # where some of them take a second token from
_PUBLIC_NAME = "example.com"  # only such a proxy gives it an address among the tokens
_INTRANET = re.compile(
    r"[^.]*|.*\.(?:localhost|local|localdomain|internal|intranet|private|corp|home|lan|home\.arpa)"
)
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|$))", re.IGNORECASE)


class RefusedError(ToolError):
    """The address is not on the public internet."""

    def __init__(self, host: str) -> None:
        super().__init__(
            f"{host} is refused: it is a private or reserved address, not one on the public "
            "internet. Only the user can allow it, with LILITH_ALLOW_HOSTS."
        )


async def check_address(settings: Settings, url: str) -> None:
    """Raise ToolError unless the URL may be reached.

    A name can resolve differently next time, so `fetch` checks as it connects. This is for programs
    that make their own connections.
    """
    parsed = parse_url(url)
    try:
        check = check_proxied if proxy_for(str(parsed)) else checked_addresses
    except NetworkSettingError as error:
        raise ToolError(str(error)) from error
    await check(settings.allow_hosts, *endpoint(parsed))


def endpoint(url: "httpx2.URL") -> tuple[str, int]:
    """Return a URL's host in ASCII, and its port."""
    return url.raw_host.decode(), url.port or PORTS[url.scheme]


def parse_url(url: str) -> "httpx2.URL":
    """Parse an http or https URL, or raise ToolError. A missing scheme means https."""
    import httpx2

    url = url.strip()
    if len(url) > MAX_URL_CHARS:
        raise ToolError(f"The URL is over the limit of {MAX_URL_CHARS:,} characters.")
    try:
        parsed = httpx2.URL(url if _SCHEME.match(url) else f"https://{url.removeprefix('//')}")
        host = parsed.host
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolError(f"{url!r} is not a valid URL: {error}") from error
    if parsed.scheme not in PORTS:
        raise ToolError(f"{url!r} is refused: only http and https URLs can be fetched.")
    if not host or not (parsed.port is None or 0 < parsed.port < 2**16):
        raise ToolError(f"{url!r} is not a valid URL: it has no usable host and port.")
    if parsed.userinfo:
        raise ToolError("A URL may not hold a user name. Send an Authorization header instead.")
    return parsed


async def checked_addresses(allowed: Iterable[str], host: str, port: int) -> list[str]:
    """Resolve a host and return its addresses, IPv4 first. Raise RefusedError if one is private."""
    literal = _literal(host)
    addresses = [literal] if literal else await _look_up(host)
    if not (_is_allowed(allowed, host, port) or all(map(is_public, addresses))):
        if not await _is_tunnelled(host, addresses):
            raise RefusedError(host)
        addresses = [address for address in addresses if _is_token(address)]
    ordered = sorted(dict.fromkeys(addresses), key=lambda address: address.version)
    return [str(address) for address in ordered[:MAX_ADDRESSES]]


async def _is_tunnelled(host: str, addresses: list[IPv4Address | IPv6Address]) -> bool:
    """Return whether a name's addresses are only the tokens of a proxy such as Clash or Surge.

    In TUN mode these answer every look-up with a token, and no proxy variable tells of them.
    Elsewhere the tokens' block may be a real private network, at which anyone can point a name.
    So a well-known public name must get a token too.
    """
    name = host.lower().rstrip(".")
    if _literal(name) or _INTRANET.fullmatch(name) or not _are_tokens(addresses):
        return False
    with suppress(ToolError), anyio.move_on_after(LOOK_UP_SECONDS):
        return _are_tokens(await _look_up(_PUBLIC_NAME))
    return False


def _are_tokens(addresses: list[IPv4Address | IPv6Address]) -> bool:
    """Return whether the addresses are a TUN proxy's placeholders, and nothing else."""
    others = [address for address in addresses if not _is_token(address)]
    return others != addresses and all(address in _PROXY_TOKENS_V6 for address in others)


def _is_token(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        return address.ipv4_mapped is not None and address.ipv4_mapped in _PROXY_TOKENS
    return address in _PROXY_TOKENS


async def check_proxied(allowed: Iterable[str], host: str, port: int) -> None:
    """Raise RefusedError if a host that is reached through a proxy is private.

    Behind a proxy, public names often do not resolve, so one that is not found is let through.
    """
    if _is_allowed(allowed, host, port):
        return
    name = host.lower().rstrip(".")
    addresses = []
    if literal := _literal(name):
        addresses = [literal]
    elif _INTRANET.fullmatch(name):
        raise RefusedError(host)
    else:
        with suppress(ToolError), anyio.move_on_after(LOOK_UP_SECONDS):
            found = await _look_up(host)
            if not _are_tokens(found):
                addresses = [address for address in found if not _is_token(address)]
    if not all(map(is_public, addresses)):
        raise RefusedError(host)


def is_public(address: IPv4Address | IPv6Address) -> bool:
    """Return whether an address, or the IPv4 address inside it, is on the public internet."""
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        embedded = address.ipv4_mapped or address.sixtofour
        if embedded:
            return is_public(embedded)
        if address not in _GLOBAL_V6:
            return False
    reserved = address.is_multicast or any(address in block for block in _RESERVED)
    return address.is_global and not reserved


def resolve(host: str) -> list[str]:
    """Return a host's addresses from the system's resolver. This blocks."""
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


async def _look_up(host: str) -> list[IPv4Address | IPv6Address]:
    try:
        return [ip_address(found) for found in await in_thread(lambda: resolve(host))]
    except (OSError, UnicodeError) as error:
        raise ToolError(
            f"The host {host} was not found. Check the spelling; if the site is gone, try wayback."
        ) from error


def _literal(host: str) -> IPv4Address | IPv6Address | None:
    """Return the address that a host spells out in any notation, or None if it is a name."""
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))  # 2130706433, 0x7f.1 and the like
    return None


def _is_allowed(allowed: Iterable[str], host: str, port: int) -> bool:
    return any(_names(entry, host, port) for entry in allowed)


def _names(entry: str, host: str, port: int) -> bool:
    """Return whether an entry of LILITH_ALLOW_HOSTS names this host and port."""
    if entry == host:  # a bare IPv6 address cannot be split
        return True
    try:
        named = urlsplit(entry if "//" in entry else f"//{entry}")
        same_host = (named.hostname or "").rstrip(".") == host.lower().rstrip(".")
        return same_host and named.port in (None, port)
    except ValueError:
        return False
