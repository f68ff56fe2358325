import json

import pytest
from httpx import Response

from lilith.tools.web import crossref as nature
from lilith.tools.web.crossref import count_journal_articles
from tests.support.tools import Bench

pytestmark = pytest.mark.usefixtures("clock")

CROSSREF = "https://api.crossref.org"
NATURE_PAGE = Response(
    200,
    text='<span data-test="results-data"><span>Showing 1–50 of&nbsp;</span>'
    "<span>1,200 results</span></span>",
)


def reply(message):
    return Response(200, json={"message": message})


def total(count):
    return reply({"total-results": count})


def journals(*pairs):
    return reply({"items": [{"title": title, "ISSN": issns} for title, issns in pairs]})


async def count(folder, as_of=None, **arguments):
    with Bench(folder, count_journal_articles, as_of=as_of) as bench:
        return json.loads(
            await bench.text("count_journal_articles", **{"since": 2020, **arguments})
        )


async def failure(folder, journal):
    with Bench(folder, count_journal_articles) as bench:
        return await bench.error("count_journal_articles", journal=journal, since=2020)


async def test_a_title_is_counted_by_its_issns(respx_mock, tmp_path):
    respx_mock.get(f"{CROSSREF}/journals").return_value = journals(
        ("Soil and Seed Letters", ["1111-1111"]), ("The Soil & Seed", ["2222-2222", "3333-3333"])
    )
    works = respx_mock.get(f"{CROSSREF}/works").mock(total(42))
    (figure,) = (await count(tmp_path, journal="soil and seed"))["figures"]
    limits = (
        "issn:2222-2222,issn:3333-3333,type:journal-article,"
        "from-pub-date:2020-01-01,until-pub-date:2020-12-31"
    )
    assert dict(works.calls.last.request.url.params) == {"filter": limits, "rows": "0"}
    assert (figure["source"], figure["count"], figure["filter"]) == ("Crossref", 42, limits)
    assert "includes editorials" in figure["counts"]


@pytest.mark.parametrize(("title", "message"), [("Soil", "Several"), ("Soi", "no journal")])
async def test_a_journal_is_never_guessed(respx_mock, tmp_path, title, message):
    respx_mock.get().mock(journals(("Soil", ["1111-1111"]), ("SOIL", ["2222-2222"])))
    text = await failure(tmp_path, title)
    assert message in text
    assert "2222-2222" in text


async def test_an_unknown_issn_is_not_a_count_of_zero(respx_mock, tmp_path):
    respx_mock.get(f"{CROSSREF}/journals/1111-1111").respond(404)
    assert "no journal with the ISSN" in await failure(tmp_path, "ISSN 11111111")


@pytest.mark.parametrize(
    ("crossref", "publisher", "counts", "note"),
    [
        (total(4000), NATURE_PAGE, [4000, 1200], "differ"),
        (total(1200), NATURE_PAGE, [1200, 1200], "agree"),
        (total(0), NATURE_PAGE, [0, 1200], "differ"),
        (Response(429), NATURE_PAGE, [None, 1200], "Crossref failed"),
        (reply({}), NATURE_PAGE, [None, 1200], "Crossref failed"),
        (total(4000), Response(200, text="Are you human?"), [4000, None], "only figure is Cross"),
        (total(0), Response(403), [0, None], "Zero may only mean"),
    ],
)
async def test_each_figure_keeps_its_source(
    respx_mock, tmp_path, crossref, publisher, counts, note
):
    respx_mock.get(f"{CROSSREF}/works").mock(crossref)
    query = {"journal": "nature", "article_type": "research", "date_range": "2020-2020"}
    respx_mock.get("https://www.nature.com/search", params=query).mock(publisher)
    report = await count(tmp_path, journal="1476-4687")
    assert [figure["source"] for figure in report["figures"]] == ["Crossref", "nature.com"]
    assert [figure.get("count") for figure in report["figures"]] == counts
    assert note in report["note"]


async def test_both_sources_fail(respx_mock, tmp_path):
    respx_mock.get().respond(503)
    text = await failure(tmp_path, "Nature")
    assert "Crossref is out of order" in text
    assert "nature.com is out of order" in text


async def test_the_publisher_is_not_asked_for_part_of_a_year(respx_mock, tmp_path):
    respx_mock.get(f"{CROSSREF}/works").mock(total(9))
    report = await count(tmp_path, as_of="2020-06-01", journal="Nature")
    assert report["until"] == "2020-06-01"
    assert "whole years" in report["figures"][1]["error"]


def test_every_listed_issn_has_its_check_digit():
    for issn in (issn for _, *issns in nature.JOURNALS.values() for issn in issns):
        digits = ["0123456789X".index(digit) for digit in issn.replace("-", "")]
        assert sum(digit * (8 - place) for place, digit in enumerate(digits)) % 11 == 0, issn
