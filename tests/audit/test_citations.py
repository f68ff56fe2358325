import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.audit.source_lines import Quote, source_key, split_sources

URL = "https://example.org/kilns"


@pytest.mark.parametrize(
    "sources",
    [
        f'[1] {URL} "ran eleven"',
        f"[1] {URL} “ran eleven”.",
        f"[1] {URL} 'ran eleven'",
        f"[1] {URL} „ran eleven“",
        f"[1] {URL} « ran eleven »",
        f'- **[1]** {URL}: "ran eleven"',
        f'**[1] {URL} "ran eleven"**',
        f'[1]: <{URL}> — *"ran eleven"*',
        f'[^1]: `{URL}`, "ran eleven" (p. 3)',
        f'[1] [The "Old" Kilns]({URL}) - "ran eleven"',
        f'[1] The Kilns ({URL}): "ran eleven"',
        f'[1] SOURCE: {URL} "ran eleven"',
        f'[1] "ran eleven" — {URL}',
        f'[1] {URL}\n    "ran eleven"',
        f'[1] {URL}\n> "ran eleven"',
        f'[1] {URL} "ran\neleven"',
        f'Sources: [1] {URL} "ran eleven"',
        f'---\n\n## Sources\n\n1. {URL} "ran eleven"',
        f'**References:**\r\n* {URL} "ran eleven"\r\n',
        f'[1] {URL} "ran eleven"\n\n[1] {URL} "ran eleven"',
    ],
)
def test_a_source_is_read_however_it_is_written(sources):
    cited = (Quote(URL, "ran eleven"),)
    assert split_sources(f"Eleven [1].\n\n{sources}") == ("Eleven [1].", cited)
    assert split_sources(f"Eleven.\n\n{sources}") == ("Eleven.", cited)


@pytest.mark.parametrize(
    ("line", "cited"),
    [
        ('[1] Kiln log 1904.xlsx "a"', [("Kiln log 1904.xlsx", "a")]),
        ('[1] "Kiln log.pdf" "a"', [("Kiln log.pdf", "a")]),
        ('[1] Dale\'s log (copy).pdf (page 3): "a"', [("Dale's log (copy).pdf", "a")]),
        ('[1] `data/log.tar.gz`, p. 2 "a"', [("data/log.tar.gz", "a")]),
        ('[1] Makefile "a"', [("Makefile", "a")]),
        ('[1] my own memory "a"', [("my own memory", "a")]),
        (f'[1] {URL}_(oven) "a"', [(f"{URL}_(oven)", "a")]),
        (f'[1] [x]({URL}_(oven)) "a"', [(f"{URL}_(oven)", "a")]),
        (f'[1] {URL}/Dale\'s "a"', [(f"{URL}/Dale's", "a")]),
        ('[1] a.txt "the "old" and "new" kilns"', [("a.txt", 'the "old" and "new" kilns')]),
        ('[1] a.txt "the \\"old\\" kiln"', [("a.txt", 'the "old" kiln')]),
        ('[1] a.txt "a 12" pipe"', [("a.txt", 'a 12" pipe')]),
        ('[1] a.txt "a", "b" and “c”', [("a.txt", "a"), ("a.txt", "b"), ("a.txt", "c")]),
        ('[1] a.txt "a" [2] b.txt "b"', [("a.txt", "a"), ("b.txt", "b")]),
        ('[1] a.txt "5" wide"\n[2] b.txt "6" wide"', [("a.txt", '5" wide'), ("b.txt", '6" wide')]),
        (f"[1] {URL}", [(URL, "")]),
    ],
)
def test_names_and_quotes(line, cited):
    assert split_sources(f"Yes [1].\n{line}") == ("Yes [1].", tuple(Quote(*c) for c in cited))


@pytest.mark.parametrize(
    "reply",
    [
        'Yes.\n\nSources:\n[1] a.txt "a"\n\nFINAL ANSWER: 3',
        'Yes.\n\nFINAL ANSWER: 3\n\nSources:\n[1] a.txt "a"',
        'Yes.\n\n[1] a.txt "a" FINAL ANSWER: 3',
    ],
)
def test_the_final_answer_survives_on_either_side(reply):
    answer, quotes = split_sources(reply)
    assert (answer.split(), quotes) == (["Yes.", "FINAL", "ANSWER:", "3"], (Quote("a.txt", "a"),))


@pytest.mark.parametrize(
    "reply",
    [
        f'Write it so:\n```\n[1] {URL} "a"\n```',
        f'Write it so:\n````md\n```\n[1] {URL} "a"\n```\n````',
        f'Write it so:\n\n    [1] {URL} "a"',
        'R prints:\n[1] "apple" "pear"',
        '[1] He said "hello" and left.',
        'Take x[1] first.\n[1] He said "hello" and left.',
        f'1. Open {URL} and press "Go"',
        '- setup.py "builds the wheel"',
        f"Try these:\n[1] {URL}\n[2] {URL}/2",
        "Sources:\n- rivers\n- springs",
        'Sources of error: "drift" in log.txt',
        'Sources:\n- The file log.txt, which says "a", is unreliable.',
        f'See [1] {URL} "a" for more.',
    ],
)
def test_ordinary_text_and_code_are_left_alone(reply):
    assert split_sources(f"\n{reply}\n") == (reply, ())


PIECES = ["[1] ", URL, "a.txt", "Sources:", "```", "FINAL ANSWER", *'\n\n ""“”\'*-()[]<>']


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join))
def test_any_reply_without_sources_comes_back_unchanged(reply):
    answer, quotes = split_sources(reply)
    assert all(quote.source for quote in quotes) if quotes else answer == reply.strip()
    assert isinstance(source_key(f"http://{reply}"), str)


@given(st.text(st.characters(categories=["L", "N", "Zs"]), min_size=1).filter(str.strip))
def test_a_quote_comes_back_as_written(words):
    assert split_sources(f'Yes.\n[1] {URL} "{words}"') == ("Yes.", (Quote(URL, words.strip()),))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (URL, "HTTP://WWW.Example.org:80/kilns/#history"),
        (URL, "example.org/kilns"),
        (URL, f"{URL}?utm_source=x&fbclid=1"),
        (f"{URL}?a=1&b=x y", f"{URL}?b=x%20y&a=1"),
        ("https://en.m.wikipedia.org/wiki/Z%C3%BCrich_Zoo", "en.wikipedia.org/wiki/Zürich Zoo"),
        ("data/kiln log.pdf", "./data//kiln%20log.pdf#page=2"),
        ("data/a.txt", "data\\a.txt"),
    ],
)
def test_spellings_of_one_source_share_a_key(one, other):
    assert source_key(one) == source_key(other)


def test_different_sources_do_not():
    names = [URL, f"{URL}/2", f"{URL}?id=1", f"{URL}?id=2", "https://example.org/Kilns"]
    names += ["https://example.org:8000/kilns", "a.txt", "../a.txt", "b/a.txt", "http://[bad"]
    assert len(set(map(source_key, names))) == len(names)


@pytest.mark.parametrize("place", [", page 3", ', sheet "Stock", cell B4:', ' (sheet "Stock")'])
def test_a_place_after_a_files_name_is_no_quote(place):
    _, quotes = split_sources(f'So [1].\n\n[1] a.xlsx{place} "loom | 12"')
    assert quotes == (Quote("a.xlsx", "loom | 12"),)
