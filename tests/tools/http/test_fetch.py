import gzip
import itertools
import ssl
import time
import tracemalloc
import zlib

import brotli
import pytest

from lilith.core.errors import ToolError
from lilith.tools.http import address_guard
from lilith.tools.http.client import fetch
from lilith.tools.http.transport import MAX_REDIRECTS
from tests.support.proxies import certificate
from tests.support.site import Handler, Page, Site, redirect

PACKERS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=1)),
    ("gzip, gzip", lambda data: gzip.compress(gzip.compress(data))),
]


async def test_a_redirect_to_a_private_address_is_refused(ctx, site, private):
    site.pages["/go"] = redirect(private.url)
    with pytest.raises(address_guard.RefusedError):
        await fetch(ctx(), f"{site.url}/go")
    assert site.hits == ["/go"] and not private.hits


async def test_the_checked_address_is_used(ctx, site, monkeypatch):
    answers = [["127.0.0.1"]]
    monkeypatch.setattr(address_guard, "resolve", lambda host: answers.pop())
    monkeypatch.setenv("LILITH_ALLOW_HOSTS", "named.test")
    site.pages["/"] = "here"
    host = f"named.test:{site.server_port}"
    assert (await fetch(ctx(), f"http://{host}")).data == b"here"
    assert site.headers[0]["host"] == host


async def test_tls_goes_by_the_name_though_two_share_an_address(ctx, names, monkeypatch, tmp_path):
    pem, server, asked = (
        certificate(tmp_path / "a.pem", "a.test"),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        [],
    )
    server.load_cert_chain(pem)
    server.sni_callback = lambda _, name, __: asked.append(name)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    monkeypatch.setenv("LILITH_ALLOW_HOSTS", "a.test,b.test")
    monkeypatch.setattr(Handler, "protocol_version", "HTTP/1.1")  # so that connections stay open
    names["a.test"] = names["b.test"] = ["127.0.0.1"]
    with Site(server) as site:
        site.pages["/"] = "here"
        for _ in range(2):
            assert (await fetch(ctx(), f"https://a.test:{site.server_port}")).data == b"here"
        with pytest.raises(ToolError, match="certificate"):
            await fetch(ctx(), f"https://b.test:{site.server_port}")
    assert asked == ["a.test", "b.test"]


@pytest.mark.parametrize("cookie", ["seen=1", "seen=é"])
async def test_cookies_last_for_one_chain_of_redirects(ctx, site, cookie):
    site.pages.update({"/a": redirect("b", **{"set-cookie": cookie}), "/b": "here"})
    assert (await fetch(ctx(), f"{site.url}/a")).url == f"{site.url}/b"
    await fetch(ctx(), f"{site.url}/b")
    assert ["seen=" in sent.get("cookie", "") for sent in site.headers] == [False, True, False]


async def test_credentials_stay_at_their_origin(ctx, site, private, monkeypatch):
    monkeypatch.setenv("LILITH_ALLOW_HOSTS", "127.0.0.1")
    site.pages.update({"/a": redirect("/b"), "/b": redirect(private.url)})
    secrets = {"Authorization": "Bearer 1", "X-Token": "2", "Cookie": "a=3"}
    await fetch(ctx(), f"{site.url}/a", headers=secrets | {"Accept": "a/b", "User-Agent": "Mine"})
    assert all(site.headers[1][name] == value for name, value in secrets.items())
    (sent,) = private.headers
    assert not any(name in sent for name in secrets)
    assert sent["accept"] == "a/b" and sent["user-agent"].startswith("Mine Lilith/")


@pytest.mark.parametrize(
    "headers", [{"Host": "a"}, {"A": "b\r\nC: d"}, {"a b": "c"}, {"A": "é"}, {"A": "b" * 9000}]
)
async def test_bad_headers_are_never_sent(ctx, site, headers):
    with pytest.raises(ToolError, match="header"):
        await fetch(ctx(), site.url, headers=headers)
    assert not site.hits


async def test_a_loop_of_redirects_ends(ctx, site):
    site.pages["/"] = redirect("/")
    with pytest.raises(ToolError, match="redirects more than"):
        await fetch(ctx(), site.url)
    assert len(site.hits) == MAX_REDIRECTS + 1


@pytest.mark.parametrize("location", ["file:///notes.txt", "http://[", "http://a.test:x/"])
async def test_a_bad_redirect_is_a_tool_error(ctx, site, location):
    site.pages["/"] = redirect(location)
    with pytest.raises(ToolError):
        await fetch(ctx(), site.url)


async def test_a_site_that_drips_is_cut_off(ctx, site):
    site.pages["/"] = Page(time.sleep(0.02) or b"." for _ in itertools.count())
    with pytest.raises(ToolError, match=r"within 0\.2 s"):
        await fetch(ctx(), site.url, seconds=0.2)


@pytest.mark.parametrize("body", [bytes(2000), itertools.repeat(bytes(500))], ids=["one", "many"])
async def test_a_large_body_is_refused(ctx, site, body):
    site.pages["/"] = Page(body)
    with pytest.raises(ToolError, match="over the limit"):
        await fetch(ctx(), site.url, max_bytes=1999)


@pytest.mark.parametrize(("encoding", "pack"), PACKERS)
async def test_compressed_bodies_are_read_within_the_limit(ctx, site, encoding, pack):
    bodies = {"/small": pack(b"text"), "/bomb": pack(bytes(16 << 20))}
    for path, body in bodies.items():
        site.pages[path] = Page(body, headers={"content-encoding": encoding})
    context = ctx()
    assert (await fetch(context, f"{site.url}/small", max_bytes=100)).data == b"text"
    tracemalloc.start()
    try:
        with pytest.raises(ToolError, match="over the limit"):
            await fetch(context, f"{site.url}/bomb", max_bytes=200_000)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("encoding", "pack"), [*PACKERS, ("x-gzip", gzip.compress)])
async def test_a_body_that_cannot_be_unpacked_is_not_taken_for_whole(ctx, site, encoding, pack):
    site.pages["/"] = Page(pack(b"some text")[:-3], headers={"content-encoding": encoding})
    with pytest.raises(ToolError, match="not the whole"):
        await fetch(ctx(), site.url)


async def test_a_body_that_stops_early_is_not_taken_for_whole(ctx, site):
    site.pages["/"] = Page("half", headers={"content-length": "8"})
    with pytest.raises(ToolError, match="complete"):
        await fetch(ctx(), site.url)
