"""Clicking and scrolling at a point of a screenshot."""

import io
from functools import partial

import pytest
from PIL import Image

from lilith.tools.browser.session import BrowserSession

MAP = """<body style="margin: 0; height: 5000px"><p id=out>A chart of the harbour.</p>
<button>Legend</button> <a href="/other">Other</a>
<canvas id=map width=800 height=600 style="position: absolute; left: 100px; top: 1800px"></canvas>
<script>const pen = map.getContext("2d"); pen.fillStyle = "red"; pen.fillRect(300, 200, 10, 10);
map.onclick = (e) => out.textContent = `Buoy at ${e.offsetX} ${e.offsetY}`;
map.onwheel = (e) => { e.preventDefault(); out.textContent = `Zoom ${Math.sign(e.deltaY)}` };
</script>"""
BUOY = "x=405,y=405"


@pytest.fixture(autouse=True)
def pages(site):
    site.pages.update({"/": MAP, "/other": MAP})


async def test_a_point_is_where_the_screenshot_showed_it(browsing, site):
    run = browsing(sees_images=True)
    act = partial(run.text, "browser_action")
    step = await run.step("browse", url=site.url, screenshot=True, offset=1600)
    assert Image.open(io.BytesIO(step.result.images[0].data)).getpixel((405, 405)) == (255, 0, 0)
    assert "x=640,y=300" in step.result.text
    await act(action="click", target="Legend")  # which moves the window
    assert "Buoy at 305 205" in await act(action="click", target=BUOY)
    assert "Zoom -1" in await act(action="scroll", target=BUOY, text="up")
    refusal = partial(run.error, "browser_action")
    assert "outside" in await refusal(action="click", target="x=1280,y=5")
    assert "only click and scroll" in await refusal(action="type", target=BUOY, text="a")
    await act(action="click", target="Other")
    assert "first see this page" in await refusal(action="click", target=BUOY)


async def test_a_point_holds_on_a_page_opened_again_unless_it_had_been_operated(browsing, site):
    run = browsing(sees_images=True)
    for call, told in ((run.text, "Buoy at 305 205"), (run.error, "first see this page")):
        await run.text("browse", url=site.url, screenshot=True, offset=1600)
        await run.services.own.get(BrowserSession).aclose()  # as when a run awaits approval
        assert told in await call("browser_action", action="click", target=BUOY)


async def test_a_model_that_cannot_see_takes_no_point(browsing, site):
    run = browsing()
    assert "x=640" not in await run.text("browse", url=site.url, screenshot=True)
    assert "cannot see" in await run.error("browser_action", action="click", target=BUOY)
