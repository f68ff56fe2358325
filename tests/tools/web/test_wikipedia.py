import httpx
import pytest

from lilith.tools.web import wikipedia

pytestmark = pytest.mark.usefixtures("clock")

URL = "https://en.wikipedia.org/wiki/Kiln"
HTML = """<div class="mw-parser-output"><table class="infobox"><tr><th>Height<td>{} m</table>
<p>A kiln is an oven.</div>"""


def revision(number, day, content="Text"):
    return {
        "revid": number,
        "parentid": number - 1,
        "timestamp": f"{day}T12:00:00Z",
        "user": f"editor{number % 2}",
        "size": 100 * number,
        "comment": "tidy\nup",
        "slots": {"main": {"content": content}},
    }


PAGES = {
    "Kiln": [revision(1, "2019-05-01"), revision(2, "2020-03-01"), revision(3, "2020-03-02")],
    "Oast": [revision(7, "2018-01-01"), revision(8, "2020-01-01", "#REDIRECT [[Kiln]]")],
}


def answer(request):
    """A wiki in which Oast was merged into Kiln, and which gives two revisions at a time."""
    asked = request.url.params
    if asked["action"] == "parse":
        return httpx.Response(200, json={"parse": {"text": HTML.format(asked["oldid"])}})
    title, reply = asked["titles"], {"query": {}}
    if title == "Oast" and "redirects" in asked:
        title, reply["query"]["redirects"] = "Kiln", [{"from": "Oast", "to": "Kiln"}]
    page = {"title": title} if title in PAGES else {"title": title, "missing": True}
    forward = asked["rvdir"] == "newer"
    low, high = ("rvstart", "rvend") if forward else ("rvend", "rvstart")
    low, high = asked.get("rvcontinue", asked.get(low, "")), asked.get(high, "9")
    if found := [r for r in PAGES.get(title, []) if low <= r["timestamp"] <= high]:
        page["revisions"] = found[:2] if forward else found[-1:]
    if forward and found[2:]:
        reply["continue"] = {"rvcontinue": found[2]["timestamp"], "continue": "||"}
    reply["query"]["pages"] = [page]
    return httpx.Response(200, json=reply)


@pytest.fixture
def api(respx_mock):
    return respx_mock.get("https://en.wikipedia.org/w/api.php").mock(side_effect=answer)


@pytest.mark.parametrize(
    ("title", "date", "as_of", "number"),
    [
        ("Kiln", "", None, 3),
        (URL, "2019", None, 1),
        ("Kiln", "2020-03-01", None, 2),
        ("Kiln", "2024", "2020-03-01", 2),
        ("Oast", "2019", None, 7),
        ("Oast", "2020-02", None, 1),
    ],
)
async def test_an_article_is_read_as_it_stood(bench, api, title, date, as_of, number):
    step = await bench(as_of=as_of).step("wikipedia", title=title, date=date)
    assert f"| Height | {number} m |" in step.result.text
    assert f"https://en.wikipedia.org/w/index.php?oldid={number}" in step.sources


@pytest.mark.parametrize("url", [URL, "en.m.wikipedia.org/wiki/Kiln#Uses"])
async def test_under_as_of_fetch_url_reads_the_old_revision(bench, api, url):
    step = await bench(as_of="2019-12-31").step("fetch_url", url=url)
    assert "1 m" in step.result.text and "2019-05-01" in step.result.text and URL in step.sources


async def test_an_outage_does_not_rest_fetch_url(bench, api):
    api.side_effect = lambda _: httpx.Response(503)
    assert (await bench(as_of="2019-12-31").step("fetch_url", url=URL)).fate == "error"


async def test_the_history_is_counted_across_the_apis_pages(bench, api):
    run = bench()
    text = await run.text("wikipedia", title="Kiln", history=True)
    assert "3 revisions of Kiln" in text and "By year: 2019: 1, 2020: 2." in text
    assert "2019-05-01T12:00:00Z | 1 | editor1 | 100 | tidy up | created" in text
    await run.text("wikipedia", title="Kiln", history=True, offset=10)
    assert api.call_count == 2
    text = await run.text("wikipedia", title="Kiln", history=True, since="2020", date="2020-03-01")
    assert "1 revisions" in text
    assert "0 revisions" in await run.text("wikipedia", title="Kiln", history=True, since="2021")


async def test_a_count_that_stopped_early_says_so(bench, api, monkeypatch):
    monkeypatch.setattr(wikipedia, "MAX_REVISIONS", 2)
    assert "More than 2 revisions" in await bench().text("wikipedia", title="Kiln", history=True)


async def test_search_keeps_the_ranking(bench, respx_mock):
    pages = [
        {"title": "Ofen?", "index": 2, "description": "Gerät"},
        {"title": "Brenn ofen", "index": 1, "snippet": '<span class="searchmatch">Ton</span>&amp;'},
    ]
    route = respx_mock.route(host="de.wikipedia.org").respond(json={"query": {"pages": pages}})
    step = await bench(as_of="2020-01-01").step("wikipedia", query="Ton", lang="DE")
    assert [url.rpartition("/")[2] for url in step.sources] == ["Brenn_ofen", "Ofen%3F"]
    assert "Ton&\n" in step.result.text and "could not be dated" in step.result.text
    route.respond(json={"batchcomplete": True})
    assert "No article matches" in await bench().text("wikipedia", query="Ton", lang="de")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"title": "Nothing"}, "no article 'Nothing'"),
        ({"title": "Kiln", "date": "2018"}, "written later"),
        ({"title": "Kiln|Oast"}, "one article"),
        ({"title": "Kiln", "since": "2018"}, "goes with history"),
        ({"title": "https://a.test/wiki/Kiln"}, "not of a Wikipedia"),
        ({"title": "Kiln", "lang": "a.test/"}, "language code"),
        ({}, "Give a title"),
    ],
)
async def test_a_bad_call_is_explained(bench, api, arguments, cause):
    step = await bench().step("wikipedia", **arguments)
    assert step.fate == "error" and cause in step.result.text


@pytest.mark.parametrize(
    ("reply", "fate"),
    [
        (httpx.Response(429), "failure"),
        (httpx.Response(403, text="blocked"), "failure"),
        (httpx.Response(200, text="<html>"), "failure"),
        (httpx.Response(200, json={"error": {"code": "ratelimited", "info": "Wait."}}), "failure"),
        (httpx.Response(200, json={"error": {"code": "badvalue", "info": "Bad."}}), "error"),
        (httpx.Response(302, headers={"location": "https://other.test/"}), "error"),
    ],
)
async def test_a_refusal_is_never_an_empty_search(bench, api, reply, fate):
    api.side_effect = lambda _: reply
    assert (await bench().step("wikipedia", query="kiln")).fate == fate


async def test_a_link_to_one_revision_is_fetched_as_it_is(mocked_sites, bench, respx_mock):
    respx_mock.get(f"{URL}?oldid=3").respond(html=HTML.format(3))
    text = await bench(as_of="2019-12-31").text("fetch_url", url=f"{URL}?oldid=3")
    assert "3 m" in text and "fixed revision" in text


async def test_the_limit_for_a_client_with_no_contact_is_waited_out_and_named(bench, api, clock):
    limited = httpx.Response(429, headers={"retry-after": "50"})
    api.side_effect = [limited, httpx.Response(200, json={"query": {}}), limited, limited]
    run = bench()
    assert "No article" in await run.text("wikipedia", query="kiln") and clock.now >= 50
    assert "LILITH_CONTACT_EMAIL" in run.journal.events[-1].text
    assert "LILITH_CONTACT_EMAIL" in await run.error("wikipedia", query="oast")


async def test_only_wikimedia_is_told_the_contact(mocked_sites, bench, respx_mock, monkeypatch):
    monkeypatch.setenv("LILITH_CONTACT_EMAIL", "me@example.org")
    route = respx_mock.get().respond(text="here")
    for url in (URL, "https://web.archive.org/"):
        await bench().text("fetch_url", url=url)
    assert ["me@" in call.request.headers["user-agent"] for call in route.calls] == [True, False]
