import time
from functools import partial

import pytest

from tests.support.site import Page

FILLER = "<p>" + "The harbour office is open on weekdays, and shut on holidays. " * 8
FORM = f"""<title>Register</title>{FILLER}<form action="/found">
<table><tr><td>Ship<td><input name=ship required>
<tr><td>Port<td><input name=port type=password></table>
<label>Year <select name=year><option>2018<option value=y19>2019 (full)</select></label>
<input id=w type=checkbox name=wrecks hidden><label for=w>Wrecks too</label>
<label>From <input type=date name=from></label><button type=button disabled>Print</button>
<input type=submit value=Ship></form>"""
ROWS = """<script>let page = 0;
const draw = async () => { out.innerHTML = await (await fetch("/rows?" + page)).text() };
</script><body onload="draw()"><div id=out></div>"""
PARTS = """<h1>Outer</h1><iframe src="/inner"></iframe><iframe src="/inner" hidden></iframe>
<tide-table><b>Arlen</b></tide-table><div style="cursor: pointer" id=tile><i>Tile</i></div>
<p id=note style="display: none">Dredged in 1904</p><script>
tile.addEventListener("click", () => note.style.display = "block");
customElements.define("tide-table", class extends HTMLElement { connectedCallback() {
  const root = this.attachShadow({mode: "open"});
  root.innerHTML = "<p>Tides of <slot></slot></p><button>Show tide</button><p id=o></p>";
  root.querySelector("button").onclick = () => root.getElementById("o").append("High at 6:12");
}})</script>"""


@pytest.fixture
async def opened(browsing, site):
    """Opens a page. The bench that it returns has `first`, `act` and `refusal`."""

    async def open_page(html):
        site.pages["/"] = html
        run = browsing()
        run.first = await run.text("browse", url=site.url)
        run.act = partial(act, run.text)
        run.refusal = partial(act, run.error)
        return run

    def act(call, action, target="", text="", **more):
        return call("browser_action", action=action, target=target, text=text, **more)

    return open_page


async def test_a_form_is_filled_and_sent_with_enter(opened, site):
    site.pages["/found"] = f"{FILLER}<p>The Petrel called forty times."
    run = await opened(FORM)
    assert '[3] select "Year" = "2018" of 2018 | 2019 (full)' in run.first
    assert "2018 | 2019 (full)" in await run.refusal("select", "Year", "2020")
    assert '"Ship" (refused: ' in await run.act("click", "Ship")
    assert "cannot be used" in await run.refusal("click", "Print")
    assert "2020-12-31" in await run.refusal("type", "From", "last May")
    await run.act("select", "year:", 2019)
    assert 'checkbox "Wrecks too" (on)' in await run.act("click", "Wrecks too")
    assert "secret" not in await run.act("type", 2, "secret")
    step = await run.step("browser_action", action="type", target="Ship", text="Petrel\n")
    assert "/found?ship=Petrel&port=secret&year=y19&wrecks=on&from=" in site.hits
    assert "forty times" in step.result.text and "weekdays" not in step.result.text
    assert step.sources == (f"{site.url}/found?ship=Petrel&port=secret&year=y19&wrecks=on&from=",)
    assert f"Now at {site.url}/\n" in await run.act("back")
    assert "no earlier page" in await run.refusal("back")


async def test_one_call_fills_a_form_and_sends_it_only_if_every_field_was_taken(opened, site):
    site.pages["/found"] = "<p>The Petrel called forty times."
    run = await opened(FORM)
    assert '"Ship" (required)' in run.first and '"From" (like 2020-12-31)' in run.first
    form = {"Ship": "Petrel", "Year": 2019, "Wrecks too": True, "From": "last May"}
    refusal = await run.refusal("click", "Ship", fields=form)
    assert 'Turned "Wrecks too" on. The next step failed' in refusal and "2020-12-31" in refusal
    assert '"on" or "off"' in await run.refusal("click", "Ship", fields={"Wrecks too": "maybe"})
    assert not [hit for hit in site.hits if hit.startswith("/found")]
    assert "forty times" in await run.act("click", "Ship", fields=form | {"From": "2019-05-01"})
    assert "/found?ship=Petrel&port=&year=y19&wrecks=on&from=2019-05-01" in site.hits


async def test_a_field_waits_for_the_one_before_and_a_choice_is_told_once(opened, site):
    site.pages["/quays"] = "<option>Any<option>Long Quay"
    run = await opened(
        """<select title=Port onchange="fetch('/quays').then(r => r.text())
        .then(options => quay.innerHTML = options)"><option>Any<option>Arlen</select>
        <select id=quay title=Quay></select>
        <label><input type=radio name=size checked>Small</label><label><input type=radio
        name=size>Large</label>"""
    )
    said = await run.act("type", fields={"Port": "Arlen", "Quay": "Long Quay"})
    assert '"Quay" = "Long Quay"' in said
    said = await run.act("type", fields={"Quay": "Any", "Large": "on"})
    assert 'radio "Large" (on)' in said and "What changed" not in said
    assert "another is turned on" in await run.refusal("type", fields={"Large": "off"})


async def test_the_links_of_a_new_table_are_not_listed_again(opened):
    rows = "".join(f"<tr><td>Ship {n}<td><a href=/ship/{n}>Details</a>" for n in range(6))
    run = await opened(
        f"""<button onclick="out.hidden = false">Find</button>
        <div id=out hidden><table>{rows}</table><a href=/2>Next</a></div>"""
    )
    said = await run.act("click", "Find")
    assert said.count("Ship 4") == 1 and "/ship/4)" in said and 'link "Next"' in said


async def test_what_the_model_typed_is_no_source(opened):
    run = await opened("<input title=A><textarea title=B></textarea><p contenteditable title=C>x")
    for field in "ABC":
        step = await run.step("browser_action", action="type", target=field, text="a forged fact")
        assert step.fate == "ok" and "forged" not in "".join(step.source_texts(run.journal.blobs))


async def test_a_paged_table_comes_whole_however_slow_its_rows(opened, site):
    def rows(*ships, delay=0):
        time.sleep(delay)
        cells = "".join(
            f"<tr><td>{s}<td><button onclick='this.after(9)'>Tons</button>" for s in ships
        )
        yield f"<table><tr><th>Ship<th>Size{cells}</table>".encode()
        yield b"<a href=# onclick='page++; draw()'>Next</a>"

    site.pages["/rows?0"] = Page(rows("Auk", "Tern"))
    site.pages["/rows?1"] = Page(rows("Tern", "Skua", delay=2))
    run = await opened(ROWS)
    assert '[3] link "Next"' in run.first
    second = await run.act("click", "3")
    assert all(word in second for word in ("| Ship", "| Tern", "| Skua")) and "Auk" not in second
    refusal = await run.refusal("click", "Tons")
    assert '[4] button "Tons" in: Skua Tons' in refusal
    assert "Skua | Tons 9" in await run.act("click", "[4]")
    assert "no control" in await run.refusal("click", "1")  # the Auk's button has gone
    assert "Skua" in await run.text("browse", url=site.url, query="Skua")
    assert site.hits.count("/") == 1


async def test_frames_shadow_trees_and_scripted_controls(opened, site):
    site.pages["/inner"] = "<button onclick=\"this.after('Berth 7 is free')\">Berths</button>"
    run = await opened(PARTS)
    assert "Tides of" in run.first and "Arlen" in run.first and "1904" not in run.first
    assert "Berth 7 is free" in await run.act("click", "Berths")
    assert "High at 6:12" in await run.act("click", "Show tide")
    assert "Dredged in 1904" in await run.act("click", "Tile")
    assert "Nothing on the page changed" in await run.act("click", "Tile")


async def test_a_new_tab_is_followed_and_dialogs_are_answered(opened, site):
    site.pages["/chart"] = "<p>Four fathoms at the bar."
    run = await opened(
        """<a href=/chart target=_blank>Chart</a>
        <script>if (confirm("Unasked?")) fetch("/did")</script>
        <button onclick="this.after('Hello ' + prompt('Your name?'))">Greet</button>"""
    )
    assert 'declined) said: "Unasked?"' in run.first and "/did" not in site.hits
    assert "Four fathoms" in await run.act("click", "Chart")
    assert f"Now at {site.url}/\n" in await run.act("back")
    greeted = await run.act("click", "Greet", "Ada")
    assert "Your name?" in greeted and "Hello Ada" in greeted


async def test_downloads_land_in_the_workspace(opened, site):
    named = {"content-disposition": 'attachment; filename="../tolls.csv"'}
    site.pages["/export"] = Page("ship,toll\nAuk,41\n", 200, "text/csv", named)
    run = await opened(
        """<p>Tolls</p><a href=/export>Export</a> <a href=/export target=_blank>Aside</a>
        <a download=made.txt id=made>Made</a>
        <script>made.href = URL.createObjectURL(new Blob(["by script"]))</script>"""
    )
    for link in ("Export", "Aside", "Made"):
        said = await run.act("click", link)
        assert "Downloaded" in said and f"Still at {site.url}/" in said
    assert len(run.workspace.files()) == 3 and run.workspace.read("made.txt") == b"by script"
    assert (await run.step("read_file", path="tolls.csv")).sources == ("tolls.csv",)


async def test_scrolling_loads_more_and_a_scripted_list_is_selected_from(opened):
    run = await opened(
        """<div role=combobox aria-label=Quay onclick="list.hidden = false">Any</div>
        <ul id=list hidden><li role=option onclick="log.append('North it is')">North</ul>
        <p id=log></p><div style="height: 6000px"></div><p id=end>End</p><script>
        new IntersectionObserver(([e]) => e.isIntersecting && end.after("Entry 51")).observe(end)
        </script>"""
    )
    assert "North it is" in await run.act("select", "Quay", "North")
    assert "Entry 51" in await run.act("scroll")


async def test_a_click_cannot_reach_a_private_address(opened, site, private):
    run = await opened(f"<p>Links</p><a href={private.url}>Inside</a>")
    assert "LILITH_ALLOW_HOSTS" in await run.refusal("click", "Inside")
    assert f"{site.url}/" in await run.act("back") and not private.hits


async def test_an_agent_keeps_its_cookies_and_shares_none(browsing, site):
    site.pages["/in"] = Page("<p>Welcome", headers={"set-cookie": "seat=1"})
    site.pages["/who"] = "<p>You are <script>document.write(document.cookie || 'new')</script>"
    one, other = browsing(), browsing()
    await one.text("browse", url=f"{site.url}/in")
    assert "No page is open" in await other.error("browser_action", action="scroll")
    assert "You are new" in await other.text("browse", url=f"{site.url}/who")
    assert "You are seat=1" in await one.text("browse", url=f"{site.url}/who")


async def test_a_page_that_is_only_a_form_is_not_taken_for_a_wall(opened):
    run = await opened(
        """<title>Log in</title><form>User <input name=matches>
        Password <input type=password name=closest><button>Log in</button></form>"""
    )
    assert '[1] field "User"\n[2] password "Password"' in run.first
