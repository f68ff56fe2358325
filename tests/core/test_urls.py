import pytest

from lilith.core.urls import url_key

PAGE = "https://example.org/kilns"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (PAGE, "HTTP://WWW.Example.org:80/kilns/#history"),
        (PAGE, "example.org/%6Bilns?utm_source=x&igshid=1"),
        (f"{PAGE}?a=1&b=x y", f"{PAGE}?b=x%20y&a=1"),
        ("https://en.m.wikipedia.org/wiki/Z%C3%BCrich_Zoo", "en.wikipedia.org/wiki/Zürich Zoo"),
    ],
)
def test_spellings_of_one_page_share_a_key(one, other):
    assert url_key(one) == url_key(other)


def test_different_pages_have_different_keys():
    endings = ["", "/a/b", "/a%2Fb", "/a%252Fb", "?a=1", "%3Fa=1", "?a=1&a=2", "?a=2&a=1"]
    endings += ["#/a", "#/b", "%23/a", "/%E9", "/%E8", "?q=%E9", "?q=%E8", "?q=\ud800", "?gclids=1"]
    urls = [PAGE + ending for ending in endings]
    urls += [
        "https://example.org:80/kilns",
        "ftp://example.org/kilns",
        "A.txt",
        "a.txt",
        "http://[",
    ]
    assert len(set(map(url_key, urls))) == len(urls)
