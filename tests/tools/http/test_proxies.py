"""Behind a proxy that inspects TLS, on a network where no public name resolves."""

import json
import os

import ddgs
import pytest

from lilith.core.errors import ServiceError, ToolError
from lilith.core.network import CA_VARIABLES, standard_variables
from lilith.tools.http.address_guard import RefusedError
from lilith.tools.http.client import fetch
from lilith.tools.media import youtube
from lilith.tools.web import crossref
from tests.support.proxies import Proxy, certificate
from tests.support.site import Page, redirect

HOSTS = ("kiln.test", "api.tavily.com", "www.youtube.com", "www.nature.com", "idp.nature.com")


@pytest.fixture(params=["http", "socks5"])
def proxy(request, monkeypatch, tmp_path):
    for variable in CA_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    with Proxy(certificate(tmp_path / "office.pem", *HOSTS)) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"{request.param}://{proxy.host}")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(proxy.pem))
        proxy.pages["/"] = "through the proxy"
        yield proxy


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_page_comes_through_the_proxy(ctx, proxy, scheme):
    assert (await fetch(ctx(), f"{scheme}://kiln.test/")).data == b"through the proxy"
    assert proxy.asked == ["kiln.test"]


async def test_loopback_and_no_proxy_are_asked_directly(ctx, proxy, site, names, monkeypatch):
    site.pages["/"], names["near.test"] = "direct", ["127.0.0.1"]
    monkeypatch.setenv("NO_PROXY", "fd00::/8,.near.test")
    monkeypatch.setenv("LILITH_ALLOW_HOSTS", "127.0.0.1,near.test")
    for url in (site.url, f"http://near.test:{site.server_port}"):
        assert (await fetch(ctx(), url)).data == b"direct"
    assert not proxy.asked


@pytest.mark.parametrize("host", ["2130706433", "inside.test", "wiki", "printer.local."])
async def test_a_private_target_never_reaches_the_proxy(ctx, proxy, names, host):
    names["inside.test"] = ["127.0.0.1"]
    proxy.pages["/go"] = redirect(f"http://{host}/")
    for url in (f"http://{host}/", "http://kiln.test/go"):
        with pytest.raises(RefusedError):
            await fetch(ctx(), url)
    assert proxy.asked == ["kiln.test"]


async def test_an_allowed_intranet_name_goes_through_the_proxy(ctx, proxy, monkeypatch):
    monkeypatch.setenv("LILITH_ALLOW_HOSTS", "wiki")
    assert (await fetch(ctx(), "http://wiki/")).data == b"through the proxy"


async def test_an_untrusted_certificate_names_the_remedy(ctx, proxy, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with pytest.raises(ToolError, match=r"not trusted.*SSL_CERT_FILE"):
        await fetch(ctx(), "https://kiln.test/")


async def test_a_proxy_that_is_down_is_named_without_its_password(ctx, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", os.environ["ALL_PROXY"].replace("//", "//ann:hunter2@"))
    proxy.__exit__()
    with pytest.raises(ToolError, match=r"proxy.*ALL_PROXY") as caught:
        await fetch(ctx(), "https://kiln.test/")
    assert "hunter2" not in str(caught.value)


async def test_a_search_service_is_reached(bench, proxy, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", "key")
    proxy.pages["/search"] = json.dumps({"results": [{"url": "https://kiln.test/"}]})
    assert "https://kiln.test/" in await bench().text("web_search", query="kilns")


async def test_ddgs_is_given_the_proxy_and_the_certificate(bench, proxy, monkeypatch):
    made, make = [], ddgs.DDGS

    def record(address, verify):
        made.append((address, verify))
        client = make(address, verify=verify)
        client.text = lambda *_, **__: [{"href": "https://kiln.test/"}]
        return client

    monkeypatch.setattr(ddgs, "DDGS", record)
    await bench().text("web_search", query="kilns")
    assert [(address.partition("//")[2], ca) for address, ca in made] == [
        (proxy.host, str(proxy.pem))
    ]


async def test_a_services_cookie_comes_from_another_of_its_hosts(ctx, clock, proxy):
    count = Page('<p data-test="results-data">1,234 results</p>')
    cookie = {"set-cookie": "visit=7; Domain=.nature.com; Path=/; Secure"}
    proxy.pages["/search"] = redirect("https://idp.nature.com/door")
    proxy.pages["/door"] = redirect("https://www.nature.com/back", **cookie)
    proxy.pages["/back"] = count
    url = crossref.search_url("nature", 2020, 2020)
    assert (
        await crossref._count_at_nature(ctx(), url) == 1234
        and proxy.headers[-1]["cookie"] == "visit=7"
    )
    proxy.pages["/search"] = redirect("https://kiln.test/back")
    with pytest.raises(ServiceError, match="302"):
        await crossref._count_at_nature(ctx(), url)


def test_captions_come_through_the_proxy(proxy):
    track = {"baseUrl": "https://www.youtube.com/words", "languageCode": "en"}
    track["name"] = {"runs": [{"text": "English"}]}
    captions = {"playerCaptionsTracklistRenderer": {"captionTracks": [track]}}
    player = {"playabilityStatus": {"status": "OK"}, "captions": captions}
    proxy.pages["/watch"] = '"INNERTUBE_API_KEY": "k"'
    proxy.pages["/youtubei/v1/player"] = json.dumps(player)
    proxy.pages["/words"] = '<transcript><text start="2" dur="1">Hot clay</text></transcript>'
    assert youtube.captions("aB3-dE6_gH9", "").lines == [(2, "Hot clay")]


def test_spans_go_through_the_proxy(proxy):
    otlp = pytest.importorskip("lilith.report.spans")
    proxy.pages["/v1/traces"] = ""
    url = f"https://kiln.test/v1/traces?{proxy.server_port}"
    assert otlp._post(otlp._client(url, ()), url, b"") and proxy.asked == ["kiln.test"]


async def test_an_mcp_server_is_asked_through_the_proxy(proxy, tmp_path):
    mcp = pytest.importorskip("lilith.tools.mcp_tools")
    proxy.pages["/mcp"] = Page(status=401)
    (tmp_path / "mcp.json").write_text('{"mcpServers": {"a": {"url": "https://kiln.test/mcp"}}}')
    with pytest.raises(Exception, match="HTTP 401"):
        async with mcp.connect(tmp_path / "mcp.json", set()):
            pass


def test_other_libraries_are_told_the_same_in_their_spelling(proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks://{proxy.host}/")
    monkeypatch.setenv("NO_PROXY", "near.test")
    exempt = "near.test,localhost,127.0.0.1,::1"
    assert standard_variables() == {
        "SSL_CERT_FILE": str(proxy.pem),
        "ALL_PROXY": f"socks5h://{proxy.host}",
        "NO_PROXY": exempt,
        "no_proxy": exempt,
    }
