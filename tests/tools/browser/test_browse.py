import re
import select
import socket

import pytest

from lilith.settings import Settings
from lilith.tools.browser import chromium, session
from tests.support import pdfs
from tests.support.site import Page, redirect

APP = """<html><body style="height: 4000px"><div id="root"></div>
<script>fetch("/data").then(r => r.text()).then(t => root.textContent = t)</script>"""
EVERY_WAY_OUT = """<html><link rel="prefetch" href="http://HOST/prefetch">
<link rel="preconnect" href="http://HOST"><link rel="stylesheet" href="/go">
<script type="speculationrules">{"prefetch": [{"urls": ["http://HOST/rule"]}]}</script>
<body><p>The page itself.</p><img src="http://HOST/a"><iframe src="http://HOST/"></iframe><script>
fetch("http://localhost:PORT/"); navigator.sendBeacon("http://HOST/"); new WebSocket("ws://HOST/");
open("http://HOST/"); new Worker("/worker.js"); navigator.serviceWorker.register("/worker.js");
new WebTransport("https://HOST/");
const peer = new RTCPeerConnection({iceServers: [{urls: "stun:HOST"},
  {urls: "turn:HOST?transport=tcp", username: "a", credential: "b"}]});
peer.createDataChannel("a"); peer.setLocalDescription(); document.body.append("All were tried.");
</script>"""


def test_a_named_browser_must_exist(tmp_path):
    program = tmp_path / "chrome"
    assert not chromium.available(Settings(browser=str(program)))
    program.touch(0o755)
    assert chromium.find(Settings(browser=str(program))) == str(program)


async def test_scripts_run_and_paging_starts_no_second_browser(browsing, site, leftovers):
    site.pages.update({"/": APP, "/data": "Ninety-eight kilns are left, près de Arlen."})
    run = browsing()
    step = await run.step("browse", url=site.url)
    assert "kilns are left, près" in step.result.text and f"{site.url}/" in step.sources
    assert "Arlen" in await run.text("browse", url=site.url, offset=5)
    assert site.hits.count("/") == 1 and "Lilith" in site.headers[0]["user-agent"]
    assert leftovers()
    await run.services.own.__aexit__()
    assert not leftovers()


async def test_a_screenshot_is_saved_and_shown(browsing, site):
    site.pages.update({"/": APP, "/data": "Ninety-eight kilns"})
    run = browsing(sees_images=True)
    step = await run.step("browse", url=site.url, screenshot=True)
    (name,) = run.workspace.files()
    assert run.workspace.read(name).startswith(b"\x89PNG") and step.result.images
    assert name in step.result.text and "offset=1600" in step.result.text


async def test_a_page_cannot_reach_a_private_address(browsing, site, monkeypatch):
    monkeypatch.setattr(chromium, "NO_WEBRTC", "")  # the flags must hold on their own
    monkeypatch.setattr(chromium, "FLAGS", (*chromium.FLAGS, "--allow-loopback-in-peer-connection"))
    monkeypatch.setattr(session, "SETTLE_SECONDS", 2)
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(tcp.getsockname())
        port = tcp.getsockname()[1]
        host = f"127.0.0.1:{port}"
        site.pages["/"] = EVERY_WAY_OUT.replace("HOST", host).replace("PORT", str(port))
        site.pages["/go"] = redirect(f"http://{host}/")
        site.pages["/worker.js"] = Page(f"fetch('http://{host}/')", 200, "text/javascript")
        text = await browsing().text("browse", url=site.url)
        assert "All were tried." in text and "private addresses were refused" in text
        assert select.select([tcp, udp], [], [], 0)[0] == []


@pytest.mark.parametrize("by_script", [False, True])
async def test_a_redirect_to_a_private_address_is_explained(browsing, site, private, by_script):
    script = f"<html><script>setTimeout(() => location = '{private.url}', 50)</script>"
    site.pages["/"] = script if by_script else redirect(private.url)
    assert "LILITH_ALLOW_HOSTS" in await browsing().error("browse", url=site.url)
    assert not private.hits


async def test_an_error_is_explained_and_a_file_is_saved(browsing, site):
    site.pages["/gone"] = Page("<p>Gone", 404)
    site.pages["/a.zip"] = Page("x", 200, "application/zip")
    site.pages["/a.pdf"] = Page(pdfs.pdf(""), 200, "application/pdf")
    run = browsing()
    assert "HTTP 404" in await run.error("browse", url=f"{site.url}/gone")
    assert "as a.zip" in await run.text("browse", url=f"{site.url}/a.zip")
    assert "as a.pdf" in await run.text("browse", url=f"{site.url}/a.pdf")
    assert run.workspace.is_received("a.pdf") and run.workspace.read("a.zip") == b"x"


async def test_a_page_that_hangs_leaves_no_process(browsing, site, monkeypatch, leftovers):
    site.pages.update({"/": "<p>Calm", "/hang": "<html><script>while (true);</script>"})
    run = browsing()
    await run.text("browse", url=site.url)
    with monkeypatch.context() as patch:
        patch.setattr(session, "MAX_SECONDS", 2)
        assert "did not render" in await run.error("browse", url=f"{site.url}/hang")
    assert not leftovers()
    assert "Calm" in await run.text("browse", url=f"{site.url}/?again")


async def test_a_leaked_copy_is_withheld_however_the_browser_comes_by_it(browsing, site):
    site.pages["/"] = """<a href=/k>Key</a>
    <button onclick="this.after('the ans' + 'wers')">Show</button>"""
    site.pages["/k"] = Page("the answers", 200, "text/csv")
    run = browsing()
    run.dispatcher.withheld = lambda source: "the answers" in source.text
    await run.text("browse", url=site.url)
    for target in ("Key", "Show"):
        step = await run.step("browser_action", action="click", target=target)
        assert step.withheld and "the answers" not in step.result.text
    assert not run.workspace.files()


async def test_a_filter_sees_the_whole_page_and_not_just_what_changed(browsing, site):
    site.pages["/"] = (
        "<p>BEGIN SECRET<p id=code>None yet.<p>END SECRET<p id=state>Locked."
        "<p><button onclick=\"code.innerText='marmalade'; state.innerText='Open.'\">Show</button>"
    )
    run = browsing()
    run.dispatcher.filters = [lambda call, text: re.sub("(?s)BEGIN.*END SECRET", "", text)]
    await run.text("browse", url=site.url)
    shown = await run.text("browser_action", action="click", target="Show")
    assert "Open." in shown and "marmalade" not in shown
