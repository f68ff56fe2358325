import re
from dataclasses import replace

import pytest
from httpx import Response
from hypothesis import given
from hypothesis import strategies as st

from lilith.tools.web import papers as arxiv
from tests.support.tools import Bench

pytestmark = pytest.mark.usefixtures("clock")

ABSTRACT = "Long words. " * 60 + "The end."


def entry(number=1, published="2020-01-02", updated="2021-03-04"):
    authors = "".join(f"<author><name>Author {n}</name></author>" for n in range(10))
    return (
        f"<entry><id>http://arxiv.org/abs/2001.{number:05}v2</id><title>On\n  tides</title>"
        f"<published>{published}T10:00:00Z</published><updated>{updated}T10:00:00Z</updated>"
        f'<summary>{ABSTRACT}</summary>{authors}<category term="cs.AI"/>'
        '<x:primary_category term="math.CO"/><x:comment>9 pages</x:comment></entry>'
    )


def feed(*entries, total=None, status=200):
    return Response(
        status,
        text='<feed xmlns="http://www.w3.org/2005/Atom" xmlns:x="urn:x"><x:totalResults>'
        f"{len(entries) if total is None else total}</x:totalResults>{''.join(entries)}</feed>",
    )


@pytest.fixture
def api(respx_mock):
    return respx_mock.get(arxiv.ARXIV_API)


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path, arxiv.arxiv_search) as bench:
        yield bench


def sent(api, name="search_query"):
    return api.calls.last.request.url.params[name]


async def test_pages_go_by_relevance_three_seconds_apart(api, bench, clock):
    api.side_effect = [feed(*map(entry, range(10)), total=11), feed(entry(10), total=11)]
    first = await bench.step("arxiv_search", query="tides")
    assert "Results 1 to 10 of 11. Go on with offset=10." in first.result.text
    assert "Author 7; and 2 more" in first.result.text
    assert (len(first.sources), sent(api, "sortBy")) == (10, "relevance")
    last = await bench.text("arxiv_search", query="tides", offset=10)
    assert "On tides\nhttps://arxiv.org/abs/2001.00010v2" in last
    assert "Go on" not in last
    assert (sent(api, "start"), clock.now) == ("10", 3)


async def test_every_limit_is_sent(api, bench):
    api.return_value = feed(entry())
    await bench.text(
        "arxiv_search",
        query='the "dark matter" of ti:GPT-4',
        author="O'Brien",
        category="CS.ai, astro-ph",
        since=2019,
        until="Feb 2020",
        sort="oldest",
    )
    assert sent(api) == (
        'all:"dark matter" AND all:"GPT-4" AND au:"O\'Brien" AND '
        "(cat:cs.AI OR cat:astro-ph OR cat:astro-ph.*) AND "
        "submittedDate:[201901010000 TO 202002292359]"
    )
    assert (sent(api, "sortBy"), sent(api, "sortOrder")) == ("submittedDate", "ascending")


@given(st.text('ab "“()[]:*\\OR', max_size=30))
def test_text_never_becomes_syntax(text):
    for term in arxiv._terms(text) + arxiv._limits(text, ""):
        assert re.fullmatch(r'(all|au):"[abOR ]+"', term)


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("arXiv: 2001.00001v2", "2001.00001v2"),
        ("https://arxiv.org/pdf/2001.00001.pdf, hep-th/9901001", "2001.00001,hep-th/9901001"),
        ("10.48550/arXiv.2001.00001", "2001.00001"),
    ],
)
async def test_an_id_gives_the_whole_record(api, bench, query, ids):
    api.return_value = feed(entry())
    text = await bench.text("arxiv_search", query=query)
    assert sent(api, "id_list") == ids
    for fact in (ABSTRACT, "Author 9", "math.CO, cs.AI", "9 pages", "Revised: 2021-03-04"):
        assert fact in text


async def test_an_empty_search_is_widened_once_and_says_so(api, bench):
    api.return_value = feed()
    step = await bench.step("arxiv_search", query="moon tides", author="Ada")
    assert sent(api) == '(all:"moon" OR all:"tides") AND au:"Ada"'
    assert "any of them" in step.result.text
    assert "0 results" in step.result.text
    assert (api.call_count, step.fate, step.sources) == (2, "ok", ())
    assert "no paper 2001.99999" in await bench.error("arxiv_search", query="2001.99999")


async def test_a_passing_fault_is_tried_again(api, bench):
    api.side_effect = [Response(429), feed(total=1), feed(entry())]
    assert "On tides" in await bench.text("arxiv_search", query="tides")


@pytest.mark.parametrize(
    ("reply", "fate", "message"),
    [
        (Response(429), "failure", "limiting the rate"),
        (Response(503), "failure", "out of order"),
        (Response(200, text="<html>Down</html>"), "failure", "no feed"),
        (feed(total=5), "failure", "sent none"),
        (
            feed(
                "<entry><id>https://arxiv.org/api/errors#x</id><title>Error</title>"
                "<summary>bad range</summary></entry>",
                status=400,
            ),
            "error",
            "bad range",
        ),
    ],
)
async def test_bad_replies(api, bench, reply, fate, message):
    api.return_value = reply
    step = await bench.step("arxiv_search", query="tides")
    assert (step.fate, message in step.result.text) == (fate, True)


@pytest.mark.parametrize(
    "arguments", [{}, {"query": "()"}, {"category": "cs.AI) OR (x"}, {"query": "x", "offset": -1}]
)
async def test_a_bad_call_sends_nothing(respx_mock, bench, arguments):
    assert (await bench.step("arxiv_search", **arguments)).fate == "error"
    assert not respx_mock.calls


async def test_the_runs_date_bounds_searches_and_look_ups(api, tmp_path):
    api.side_effect = [feed(entry()), feed(entry(published="2020-06-02"))]
    with Bench(tmp_path, arxiv.arxiv_search, as_of="2020-06-01") as bench:
        assert "too late" in await bench.text("arxiv_search", query="tides", until=2030)
        assert sent(api).endswith("TO 202006012359]")
        assert "as of 2020-06-01" in await bench.error("arxiv_search", query="2001.00001")


async def test_a_406_is_waited_out_as_a_rate_limit(api, bench):
    api.side_effect = [Response(406), feed(entry())]
    assert "On tides" in await bench.text("arxiv_search", query="tides")
    assert api.calls.last.request.headers["accept"]


async def test_a_small_page_holds_fewer_papers_and_leads_to_the_rest(api, bench):
    api.return_value = feed(*map(entry, range(10)))
    bench.dispatcher.services = replace(bench.services, page_chars=2000)
    text = await bench.text("arxiv_search", query="tides")
    assert len(text) <= 2000 and "Go on with offset=2" in text
