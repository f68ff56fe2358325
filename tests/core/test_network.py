from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from lilith.core.network import CA_VARIABLES, NetworkSettingError, proxy_for, tls_context
from lilith.core.rate_limits import retry_after

PROXY = "http://proxy.example:3128"


def test_each_scheme_has_its_proxy_and_all_proxy_serves_the_rest(monkeypatch):
    assert proxy_for("https://a.example") is None
    monkeypatch.setenv("https_proxy", "proxy.example:3128")
    assert (proxy_for("https://a.example"), proxy_for("http://a.example")) == (PROXY, None)
    monkeypatch.setenv("ALL_PROXY", "socks://ann:pw@socks.example:1080/")
    assert proxy_for("https://a.example") == PROXY
    assert proxy_for("http://a.example") == "socks5h://ann:pw@socks.example:1080"


@pytest.mark.parametrize("host", ["localhost:8", "LOCALHOST.", "a.localhost", "127.1.2.3", "[::1]"])
def test_loopback_is_asked_directly(monkeypatch, host):
    monkeypatch.setenv("ALL_PROXY", "ftp://unusable")
    assert proxy_for(f"http://{host}/") is None


@pytest.mark.parametrize(
    ("entries", "host", "direct"),
    [
        ("*", "a.example", True),
        ("b.example, A.example", "www.a.example", True),
        (".a.example", "a.example", True),
        ("*.a.example", "www.a.example", True),
        ("a.example", "aa.example", False),
        ("a.example:443", "a.example", True),
        ("a.example:8443", "a.example", False),
        ("https://a.example/", "a.example.", True),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8,fd00::/8", "a.example", False),
        ("10.0.0.0/8;fd00::/8", "[fd00::1]", True),
        ("[fd00::1]:443", "[fd00::1]", True),
        (",[,:,/,", "a.example", False),
    ],
)
def test_no_proxy(monkeypatch, entries, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", entries)
    assert proxy_for(f"https://{host}/") == (None if direct else PROXY)


@pytest.mark.parametrize("value", ["socks4://a:secret@b:1", "http://a:secret#1@b:1", "http://"])
def test_an_unusable_proxy_is_named_without_its_password(monkeypatch, value):
    monkeypatch.setenv("HTTPS_PROXY", value)
    with pytest.raises(NetworkSettingError, match="HTTPS_PROXY") as caught:
        proxy_for("https://a.example")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("name", ["gone.pem", "prose.pem"])
def test_an_unusable_certificate_file_is_named(monkeypatch, tmp_path, name):
    for variable in CA_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "prose.pem").write_text("no certificate")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / name))
    with pytest.raises(NetworkSettingError, match=f"REQUESTS_CA_BUNDLE.*{name}"):
        tls_context()


def test_retry_after_in_each_spelling():
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert retry_after({"retry-after": later}) == pytest.approx(3600, abs=60)
    assert retry_after({"retry-after": "Mon, 01 Jan 2001 00:00:00 -0000"}) == 0
    assert retry_after({"retry-after": "2", "retry-after-ms": "1500"}) == 1.5
    assert retry_after({"retry-after": "2.5"}) == 2.5
    assert [retry_after({"retry-after": odd}) for odd in ("", "-1", "nan", "soon")] == [None] * 4
