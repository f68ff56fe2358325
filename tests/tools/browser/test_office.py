"""The browser behind an office's proxy. The proxies here connect to loopback sites only."""

import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest

from tests.support.site import Site

NAME = "pottery.example"


class Office(socketserver.StreamRequestHandler):
    """Speaks HTTP and SOCKS5, and sends every connection to the server's one site."""

    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.site.server_address) as site:
            if self.rfile.peek(1).startswith(b"\x05"):
                self.socks()
            else:
                self.http(site)
            peers = {self.connection: site, site: self.connection}
            while data := (ready := select.select(peers, [], [])[0][0]).recv(1 << 16):
                peers[ready].sendall(data)

    def socks(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        self.server.asked.append(self.rfile.read(self.rfile.read(5)[4]).decode())
        self.rfile.read(2)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))

    def http(self, site):
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        self.server.asked.append(head.decode())
        if head.startswith(b"CONNECT"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            site.sendall(head.replace(f"http://{NAME}".encode(), b"", 1) + b"\r\n")


@pytest.fixture
def office(site):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Office) as server:
        server.daemon_threads, server.site, server.asked = True, site, []
        server.host = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def inspected(office, tmp_path):
    """Puts a site behind the proxy whose certificate the office's CA signed. Returns the CA's."""
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl command")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for rest in (
        "-subj /CN=office -keyout ca.key -out ca.pem",
        f"-subj /CN=site -keyout site.key -out site.pem -CA ca.pem -CAkey ca.key "
        f"-addext subjectAltName=DNS:{NAME} -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {rest}".split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "site.pem", tmp_path / "site.key")
    with Site(tls) as office.site:
        office.site.pages["/"] = "<p>Forty-one kilns</p><input name=email>"
        yield tmp_path / "ca.pem"


async def test_plain_http_is_forwarded_and_private_targets_are_not(
    browsing, site, private, office, names, monkeypatch
):
    monkeypatch.setenv("HTTP_PROXY", f"http://ada:p%40ss@{office.host}")
    monkeypatch.setenv("HTTPS_PROXY", f"http://{office.host}")
    monkeypatch.setenv("NO_PROXY", "exempt.example")
    monkeypatch.setenv("LILITH_ALLOW_HOSTS", f"exempt.example:{site.server_port}")
    names.update({"exempt.example": ["127.0.0.1"], "inside.example": ["127.0.0.1"]})
    inside = f"inside.example:{private.server_port}"
    site.pages["/"] = f"<p>Forty-one kilns<img src=http://{inside}/><img src=https://{inside}/>"
    run = browsing()
    text = await run.text("browse", url=f"http://{NAME}/")
    assert "Forty-one" in text and "private addresses were refused" in text
    assert all(head.startswith(f"GET http://{NAME}/") for head in office.asked)
    assert "Basic YWRhOnBAc3M=" in office.asked[0] and not private.hits
    assert "Forty-one" in await run.text("browse", url=f"http://exempt.example:{site.server_port}")
    assert not any("exempt" in head for head in office.asked)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_the_office_ca_is_trusted_for_what_it_signed(
    browsing, office, inspected, monkeypatch, scheme
):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://{office.host}")
    monkeypatch.setenv("SSL_CERT_FILE", str(inspected))
    run = browsing()
    assert "Forty-one" in await run.text("browse", url=f"https://{NAME}/")
    assert office.asked and all(NAME in asked for asked in office.asked)
    assert "ERR_CERT_COMMON_NAME" in await run.error("browse", url="https://other.example/")


async def test_an_unknown_ca_and_a_dead_proxy_are_explained(
    browsing, office, inspected, monkeypatch
):
    monkeypatch.setenv("HTTPS_PROXY", office.host)
    run = browsing()
    assert "SSL_CERT_FILE" in await run.error("browse", url=f"https://{NAME}/")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTPS_PROXY", f"ada:secret@127.0.0.1:{closed.getsockname()[1]}")
        said = await run.error("browse", url="https://other.example/")
    assert "proxy" in said and "secret" not in said
