"""Proxies and TLS certificates for outgoing connections, as the environment sets them."""

import os
import re
import threading
from base64 import b64decode
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from lilith.core.errors import UsageError

if TYPE_CHECKING:
    import ssl

    import httpx2

PORTS = {"http": 80, "https": 443}
CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR")

_PROXY_VARIABLES = (
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
)
# "socks5h" lets the proxy look names up, which the machine behind it often cannot do.
_PROXY_SCHEMES = {
    "http": "http",
    "https": "https",
    "socks": "socks5h",
    "socks5": "socks5h",
    "socks5h": "socks5h",
}

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([^-]+)-----END")

_loading = threading.Lock()


class NetworkSettingError(UsageError):
    """A proxy or certificate variable cannot be used. The message names it, and no password."""


def transport_for(url: str, **options: Any) -> "httpx2.AsyncHTTPTransport":
    """Return an HTTP transport with the right proxy and certificates for this URL's host.

    The first one that needs TLS blocks while certificates load.
    A client that is given a transport reads no proxy variable itself.
    """
    import httpx2

    return httpx2.AsyncHTTPTransport(**_route(url) | options)


def blocking_transport_for(url: str, **options: Any) -> "httpx2.HTTPTransport":
    """Return a transport like that of `transport_for`, for a synchronous client."""
    import httpx2

    return httpx2.HTTPTransport(**_route(url) | options)


def _route(url: str) -> dict[str, Any]:
    """Return the certificate and proxy arguments of a transport for this URL."""
    import httpx2

    tls = tls_context() if urlsplit(url).scheme == "https" else _trusting_nobody()
    proxy = proxy_for(url)
    if not proxy:
        return {"verify": tls}
    proxy_tls = tls_context() if proxy.startswith("https:") else None
    return {"verify": tls, "proxy": httpx2.Proxy(proxy, ssl_context=proxy_tls)}


def standard_variables() -> dict[str, str]:
    """Return the variables that make other libraries use the same proxy and certificates.

    Only a program that owns its process may apply these. An unusable setting is left as it is.
    """
    found = {}
    with suppress(NetworkSettingError):
        if path := custom_ca():
            found["SSL_CERT_DIR" if _folders(path) else "SSL_CERT_FILE"] = path
    proxies = [name for name in _PROXY_VARIABLES if os.environ.get(name, "").strip()]
    for name in proxies:
        with suppress(NetworkSettingError):
            found[name] = _proxy_url(os.environ[name].strip(), name)
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if proxies and exempt.strip() != "*":
        found["no_proxy"] = found["NO_PROXY"] = f"{exempt},localhost,127.0.0.1,::1".lstrip(",")
    return found


def proxy_for(url: str) -> str | None:
    """Return the URL of the http, https or socks5h proxy to use, or None to connect directly."""
    from urllib.request import getproxies, proxy_bypass

    target = urlsplit(url)
    proxies = getproxies()
    host = (target.hostname or "").rstrip(".")
    kind = target.scheme if target.scheme in proxies else "all"
    if kind not in proxies or is_loopback(host):
        return None
    port = target.port or PORTS.get(target.scheme)
    exemptions = proxies.get("no", "").lower().replace(",", " ").replace(";", " ").split()
    # `proxy_bypass` knows the exceptions in the system settings of macOS and Windows.
    if any(_exempts(entry, host, port) for entry in exemptions) or proxy_bypass(host):
        return None
    return _proxy_url(proxies[kind].strip(), f"{kind.upper()}_PROXY")


def is_loopback(host: str) -> bool:
    """Return whether the host is this machine by its very name, with no look-up."""
    with suppress(ValueError):
        address = ip_address(host)
        return address.is_loopback or address.is_unspecified
    return f".{host.lower().rstrip('.')}".endswith(".localhost")


def _exempts(entry: str, host: str, port: int | None) -> bool:
    """Return whether an entry of NO_PROXY (`*`, a range, or a host or domain and its port) fits."""
    with suppress(ValueError):
        block = ip_network(entry, strict=False)
        return ip_address(host) in block
    with suppress(ValueError):
        named = urlsplit(entry if "//" in entry else f"//{entry}")
        domain = (named.hostname or "").lstrip("*").strip(".")
        fits = named.hostname == "*" or f".{host}".endswith(f".{domain}")
        return fits and named.port in (None, port)
    return False


def _proxy_url(value: str, variable: str) -> str:
    """Return a proxy's URL in normal form. Raise NetworkSettingError if it is unusable."""
    with suppress(ValueError):
        proxy = urlsplit(value if "://" in value else f"http://{value}")
        if proxy.scheme in _PROXY_SCHEMES and proxy.hostname and proxy.port != 0:
            return f"{_PROXY_SCHEMES[proxy.scheme]}://{proxy.netloc}"
    raise NetworkSettingError(
        f"{variable} is not a usable proxy. Write it as http://HOST:PORT or socks5://HOST:PORT, "
        "with any special characters of a password percent-encoded."
    )


def custom_ca() -> str | None:
    """Return the certificates that the user trusts in place of the system's, or None.

    They are in one file, or in folders that are joined by colons, as OpenSSL takes them.
    """
    for variable in CA_VARIABLES:
        path = os.path.expanduser(os.environ.get(variable, "").strip())
        if not path:
            continue
        if os.path.exists(path):
            return path
        if folders := _folders(path):
            return os.pathsep.join(folders)
        raise NetworkSettingError(f"{variable} names {path}, which does not exist.")
    return None


def _folders(path: str) -> list[str]:
    """Return the folders that a path lists. Like OpenSSL, pass over those that are missing."""
    listed = map(os.path.expanduser, path.split(os.pathsep))
    return [folder for folder in listed if os.path.isdir(folder)]


def certificates_in(path: str) -> list[bytes]:
    """Return each readable certificate of a file or a list of folders, in DER form."""
    files = [Path(path)]  # passed over below, unless it is a file
    for folder in _folders(path):
        files += Path(folder).glob("*")
    found: set[bytes] = set()
    for file in filter(os.path.isfile, files):
        with suppress(OSError, ValueError):
            found.update(map(b64decode, _CERTIFICATE.findall(file.read_text("latin-1"))))
    return sorted(found)


def tls_context() -> "ssl.SSLContext":
    """Return the TLS context that all clients share. The first call blocks to load certificates."""
    with _loading:
        return _tls_context(custom_ca())


@cache
def _tls_context(path: str | None) -> "ssl.SSLContext":
    try:
        return new_tls_context(path)
    except OSError as error:
        variable = next(name for name in CA_VARIABLES if os.environ.get(name, "").strip())
        raise NetworkSettingError(
            f"{variable} names {path}, which cannot be read as certificates in PEM form."
        ) from error


def new_tls_context(path: str | None) -> "ssl.SSLContext":
    """Return a context that trusts a file or a list of folders, or with None what the system does.

    Python 3.13 also wants each certificate to follow RFC 5280 to the letter, which the roots of
    some offices' proxies do not. That is turned off: signatures, dates and names are still checked.
    """
    import ssl

    import httpx2

    if path is None:
        context = httpx2.create_ssl_context(trust_env=False)
    elif _folders(path):
        context = ssl.create_default_context(capath=path)
    else:
        context = ssl.create_default_context(cafile=path)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


@cache
def _trusting_nobody() -> "ssl.SSLContext":
    """Return a context without certificates, so that plain HTTP does not wait for them to load."""
    import ssl

    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
