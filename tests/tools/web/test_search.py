import json

import ddgs
import pytest
from ddgs.exceptions import DDGSException

from lilith.tools.web.search import SearchHit, list_hits
from tests.support.site import redirect

pytestmark = pytest.mark.usefixtures("clock")

A, B = "https://a.test/", "https://b.test/"
ENGINES = {
    "tavily": ("TAVILY_API_KEY", "api.tavily.com", "authorization"),
    "brave": ("BRAVE_API_KEY", "api.search.brave.com", "x-subscription-token"),
    "serper": ("SERPER_API_KEY", "google.serper.dev", "x-api-key"),
    "searxng": ("SEARXNG_URL", "searx.test", None),
}
KEY = "a-long-secret-key"


def reply(name, *urls, date=None):
    found = {"title": "Kilns", "content": "hot\nclay", "snippet": "hot clay"}
    found["description"] = "<strong>hot</strong>&#32;clay"
    dates = dict.fromkeys(("published_date", "page_age", "date", "publishedDate"), date)
    records = [{"url": url, "link": url, **found, **dates} for url in urls]
    if name == "brave":
        return {"web": {"results": records}} if records else {"type": "search"}
    return {"organic" if name == "serper" else "results": records}


@pytest.fixture(autouse=True)
def scraped(monkeypatch):
    results = []

    class Fake:
        def __init__(self, proxy, verify):
            pass

        def text(self, query, max_results, page):
            if not results:
                raise DDGSException("No results found.")
            return results[(page - 1) * max_results :]

    monkeypatch.setattr(ddgs, "DDGS", Fake)
    return results


@pytest.fixture
def engine(monkeypatch, respx_mock):
    def configure(name, only=True):
        variable, host, header = ENGINES[name]
        monkeypatch.setenv(variable, KEY if header else f"http://{host}/")
        if only:
            monkeypatch.setenv("LILITH_SEARCH", name)
        return respx_mock.route(host=host)

    return configure


@pytest.mark.parametrize("name", ENGINES)
async def test_each_engine_gives_one_source_a_hit(bench, engine, name):
    route = engine(name).respond(json=reply(name, A, B, A))
    step = await bench().step("web_search", query="kilns & clay")
    assert f"1. Kilns\n{A}\nhot clay\n\n2. Kilns\n{B}" in step.result.text
    assert step.sources == (A, B)
    if header := ENGINES[name][2]:
        assert KEY in route.calls.last.request.headers[header]


@pytest.mark.parametrize("name", ENGINES)
async def test_an_empty_reply_is_no_results(bench, engine, name):
    engine(name).respond(json=reply(name))
    assert "No results" in await bench().text("web_search", query="kilns")


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("status", [200, 401, 429, 502])
async def test_a_failure_is_never_no_results(bench, engine, name, status):
    engine(name).respond(status, text=f"<h1>Blocked {KEY}</h1>")
    step = await bench().step("web_search", query="kilns")
    assert step.fate == "failure" and KEY not in step.result.text
    assert status == 200 or str(status) in step.result.text


async def test_searxng_explains_its_own_failures(bench, engine):
    route = engine("searxng").respond(403)
    assert "JSON format" in await bench().error("web_search", query="kilns")
    route.respond(json={"results": [], "unresponsive_engines": [["bing", "CAPTCHA"]]})
    assert "CAPTCHA" in await bench().error("web_search", query="kilns")


async def test_the_list_is_fallen_through_to_ddgs(bench, engine, scraped):
    spent = engine("tavily", only=False).respond(432)
    engine("serper", only=False).respond(json=reply("serper"))
    failed = await bench().error("web_search", query="kilns")
    assert all(part in failed for part in ("plan's limit", "serper found nothing", "rate-limited"))
    assert spent.call_count == 1
    scraped.append({"title": "Kilns", "href": A, "body": "hot clay"})
    assert "Results from ddgs" in await bench().text("web_search", query="kilns")


async def test_the_order_is_the_users(bench, engine, monkeypatch):
    engine("tavily")
    engine("brave").respond(json=reply("brave", A))
    monkeypatch.setenv("LILITH_SEARCH", "serper,brave,tavily")
    assert "Results from brave" in await bench().text("web_search", query="kilns")
    monkeypatch.setenv("LILITH_SEARCH", "serper")
    assert "SERPER_API_KEY is not set" in await bench().error("web_search", query="kilns")


@pytest.mark.parametrize(
    ("name", "bound", "date"),
    [
        ("tavily", '"end_date":"2020-03-01"', "Mon, 03 Feb 2020 10:00:00 GMT"),
        ("brave", "to2020-03-01", "2020-02-03T10:00:00"),
        ("serper", "cd_max:03/01/2020", "Feb 3, 2020"),
        ("searxng", "", "2020-02-03T10:00:00+00:00"),
    ],
)
async def test_as_of_bounds_a_search(bench, engine, name, bound, date):
    route, past = engine(name), bench(as_of="2020-03-01")
    route.respond(json=reply(name, A, date=date))
    text = await past.text("web_search", query="kilns")
    sent = route.calls.last.request
    assert "(2020-02-03)" in text and bound in f"{sent.url}{sent.content.decode()}"
    assert bool(bound) != ("cannot stop at 2020-03-01" in text)
    route.respond(json=reply(name, A, date="3 weeks ago"))
    assert "could not be dated" in await past.text("web_search", query="kilns")
    route.respond(json=reply(name, A, date="2020-03-02"))
    assert A not in await past.text("web_search", query="kilns")


async def test_a_leaked_hit_is_cut_out_alone(bench, engine):
    engine("tavily").respond(json=reply("tavily", A, B))
    run = bench()
    run.dispatcher.withheld = lambda source: source.name == A
    text = await run.text("web_search", query="kilns")
    assert A not in text and B in text and "Withheld" in text


async def test_searxng_may_be_private(bench, private, monkeypatch):
    private.pages["/search"] = json.dumps(reply("searxng", A))
    monkeypatch.setenv("SEARXNG_URL", private.url)
    assert A in await bench().text("web_search", query="a&b=c")
    assert private.hits == ["/search?q=a%26b%3Dc&format=json&pageno=1"]


@pytest.mark.parametrize("query", [" ", "word " * 100])
async def test_a_query_must_be_of_a_sensible_length(bench, query):
    assert "400 characters" in await bench().error("web_search", query=query)


@pytest.mark.parametrize(
    ("name", "asked"), [("brave", "offset=1"), ("serper", '"page":2'), ("searxng", "pageno=2")]
)
async def test_an_engine_is_asked_for_its_second_page(bench, engine, name, asked):
    route = engine(name).respond(json=reply(name, B))
    assert "Page 2" in await bench().text("web_search", query="kilns", page=2)
    assert asked in f"{route.calls.last.request.url}{route.calls.last.request.content.decode()}"


async def test_tavilys_second_page_is_the_end_of_a_longer_list(bench, engine):
    urls = [f"{A}{number}" for number in range(12)]
    route = engine("tavily").respond(json=reply("tavily", *urls))
    assert (await bench().step("web_search", query="kilns", page=2)).sources == tuple(urls[10:])
    assert json.loads(route.calls.last.request.content)["max_results"] == 20
    assert "nothing on page 3" in await bench().text("web_search", query="kilns", page=3)


async def test_ddgs_has_a_second_page_and_names_native_when_it_fails(bench, scraped):
    run = bench()
    assert "LILITH_SEARCH=native" in await run.error("web_search", query="kilns")
    assert "LILITH_SEARCH=native" in run.journal.events[-1].text
    scraped += [{"href": f"{A}{number}"} for number in range(11)]
    assert (await run.step("web_search", query="kilns", page=2)).sources == (f"{A}10",)


async def test_braves_422_is_told_as_a_bad_key_or_in_its_own_words(bench, engine):
    route = engine("brave").respond(422, json={"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}})
    assert "check BRAVE_API_KEY" in await bench().error("web_search", query="kiln " * 60)
    assert len(route.calls.last.request.url.params["q"].split()) == 50
    route.respond(422, json={"error": {"code": "VALIDATION", "detail": "A bad parameter."}})
    assert "422: A bad parameter" in await bench().error("web_search", query="kilns")


@pytest.mark.parametrize(("room", "shown"), [(3000, 10), (700, 5)])
def test_results_fit_a_small_models_page(room, shown):
    hits = [SearchHit("Kilns", f"{A}{number}", "hot clay " * 200) for number in range(10)]
    output = list_hits("Results:", hits, room)
    assert len(output.text) <= room and len(output.sources) == shown


async def test_searxngs_address_may_hold_a_login_and_redirect(bench, private, monkeypatch):
    private.pages.update({"/search": redirect("/moved"), "/moved": json.dumps(reply("searxng", A))})
    monkeypatch.setenv("SEARXNG_URL", f"http://ann:pw@{private.host}")
    assert A in await bench().text("web_search", query="kilns")
    assert [sent["authorization"] for sent in private.headers] == ["Basic YW5uOnB3"] * 2
