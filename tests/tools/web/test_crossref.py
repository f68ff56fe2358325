import pytest
from httpx import Response

from lilith.tools.web.papers import crossref_search
from tests.support.tools import Bench

pytestmark = pytest.mark.usefixtures("clock")

WORK = {
    "DOI": "10.1000/a<1>#b",
    "title": ["CO<sub>2</sub> in <i>Zea</i> &amp; rice"],
    "author": [
        {"given": "A.", "family": "One", "affiliation": [{"name": "A college"}]},
        {"name": "A consortium"},
    ],
    "container-title": ["Field Notes"],
    "volume": "7",
    "issued": {"date-parts": [[2020, 7]]},
    "abstract": "<jats:title>Aim</jats:title><jats:p>If a<b and 10<jats:sup>3</jats:sup>.</jats:p>",
    "updated-by": [{"label": "Retraction", "DOI": "10.1000/r"}],
    "reference": [{"unstructured": "A book."}, {"author": "Two", "year": "1999", "DOI": "10.1/c"}],
}


def works(*items, total=None):
    message = {"total-results": len(items) if total is None else total, "items": items}
    return Response(200, json={"message": message})


@pytest.fixture
def api(respx_mock):
    return respx_mock.get(host="api.crossref.org")


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path, crossref_search) as bench:
        yield bench


def sent(api):
    return dict(api.calls.last.request.url.params)


async def test_a_page_of_results(api, bench):
    api.return_value = works(
        WORK, {"DOI": "10.1000/z", "issued": {"date-parts": [[None]]}}, total=40
    )
    step = await bench.step("crossref_search", query="maize", journal="Notes, New", offset=10)
    assert step.sources == ("https://doi.org/10.1000/a%3C1%3E%23b", "https://doi.org/10.1000/z")
    for fact in (
        "CO2 in Zea & rice",
        "A. One; A consortium",
        "Field Notes, volume 7",
        "Published: 2020-07",
        "Aim If a<b and 10^3.",
        "Retraction",
        "no date given",
        "11 to 12 of 40. Go on with offset=12",
    ):
        assert fact in step.result.text
    words = {"query.bibliographic": "maize", "query.container-title": "Notes, New"}
    assert sent(api) == {**words, "rows": "10", "offset": "10"}


async def test_filters(api, bench):
    api.return_value = works()
    filters = {"Type": ["book", "report"], "has_abstract": True}
    text = await bench.text("crossref_search", journal="1234567x", since=2019, filters=filters)
    assert "0 results" in text
    assert sent(api)["filter"] == (
        "type:book,type:report,has-abstract:true,issn:1234-567X,from-pub-date:2019-01-01"
    )


@pytest.mark.parametrize("filters", [{}, {"type": "book,issn:1"}, {"a:b,type": "book"}])
async def test_text_cannot_add_a_filter(respx_mock, bench, filters):
    assert (await bench.step("crossref_search", filters=filters)).fate == "error"
    assert not respx_mock.calls


@pytest.mark.parametrize("query", ["doi:10.1000/a<1>#b", "https://doi.org/10.1000/a%3C1%3E%23b"])
async def test_a_doi_gives_the_whole_record(api, bench, query):
    api.return_value = Response(200, json={"message": WORK})
    text = await bench.text("crossref_search", query=query)
    assert api.calls.last.request.url.raw_path == b"/works/10.1000%2Fa%3C1%3E%23b"
    assert text.endswith("A. One: A college\n1. A book.\n2. Two, 1999 10.1/c")


async def test_the_polite_pool_needs_the_users_address(api, tmp_path, monkeypatch):
    api.return_value = works()
    monkeypatch.setenv("LILITH_CONTACT_EMAIL", "me@example.org")
    with Bench(tmp_path, crossref_search) as bench:
        assert "example.org" not in await bench.text("crossref_search", query="maize")
    assert sent(api)["mailto"] == "me@example.org"


@pytest.mark.parametrize(
    ("reply", "fate", "message"),
    [
        (Response(404, text="Not found."), "error", "no DOI 10.1000/x"),
        (Response(400, json={"message": [{"message": "No such filter"}]}), "error", "No such"),
        (Response(429), "failure", "limiting the rate"),
        (Response(502), "failure", "out of order"),
        (Response(200, text="<html>"), "failure", "could not be read"),
        (Response(403, json={"message": "Blocked"}), "failure", "HTTP 403"),
    ],
)
async def test_bad_replies(api, bench, reply, fate, message):
    api.return_value = reply
    step = await bench.step("crossref_search", query="10.1000/x")
    assert (step.fate, message in step.result.text) == (fate, True)


async def test_the_runs_date_bounds_searches_and_look_ups(api, tmp_path):
    api.side_effect = [works(), Response(200, json={"message": WORK})]
    with Bench(tmp_path, crossref_search, as_of="2020-06-30") as bench:
        await bench.text("crossref_search", query="maize", filters={"until-pub-date": 2030})
        assert sent(api)["filter"] == "until-pub-date:2020-06-30"
        assert "after 2020-06-30" in await bench.error("crossref_search", query="10.1000/x")


async def test_a_journal_and_dates_alone_give_an_exact_count(api, bench):
    api.side_effect = [
        works({"title": "Field Notes", "ISSN": ["1111-1111"]}),
        works(WORK, total=42),
    ]
    text = await bench.text("crossref_search", journal="field notes", since="2020", until="2020")
    assert "total is exact" in text and "of 42" in text and "issn:1111-1111" in sent(api)["filter"]
