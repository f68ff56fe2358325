import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.audit.quotes import Searchable


def find_quote(quote, text):
    return Searchable(text).find(quote)


@pytest.mark.parametrize(
    "text",
    [
        "It RAN **eleven**\n\u00a0 kilns until 1904.",
        "It ran _eleven_ `kilns` until 1904",
        'It ran [eleven](https://example.org/11_(number) "Eleven") kilns until 1904',
        "| ran | eleven |\n|---|---|\n| kilns until | 1904 |",
        '<p>ran <b>el</b>even&nbsp;<a href="/k">kilns</a></p><p>until<br/>1904</p>',
        "ran eleven[1] kilns[note 2][citation needed] until[^3] 1904[a]",
        "ran eleven[[1]](#cite-1) kilns\\[2\\] until 1904",
        "ran eleven¹² kilns<sup>3</sup> until 1904⁴",
        "ran eleven\n\n## Page 2\n\nkilns until 1904",
        "ran eleven\n\n## Page 12, numbered iv\n\nkilns until 1904",
        "[00:01] ran eleven\n[00:04] kilns until 1904",
        "ran ele-\nven ki\xadlns un\ufffetil １９０４",
        "> ran eleven\n> kilns until 1904",
        '{"text": "ran\\neleven \\u006bilns until 1904"}',
        "ranelevenkilns until1904",
    ],
)
def test_markup_and_white_space_do_not_count(text):
    assert find_quote("ran eleven kilns until 1904", text)


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        ('Dale\'s "fine" kiln - 1904-1910', "Dale’s “ﬁne” kiln — 1904–1910"),
        ("fell to -5.5", "fell to −5\\.5."),
        ("fell to -5", "fell to <b>-5</b>"),
        ("COVID 19", "COVID-19"),
        ("5 km2", "5km²"),
        ("1 1/2 cups", "1½ cups"),
        ("salt & clay", "salt &amp; clay"),
        ("ran **eleven**[4] kilns", "ran eleven kilns"),
        ("ran ... until 1904", "ran eleven kilns until 1904"),
        ("… ran […] 1904...", "It ran eleven kilns until 1904"),
        ("ran 1", "ran 11 and ran 1."),
        ("11 kilns", "- 11 kilns"),
        ("Dale", "Dale's"),
        ("窑有11座", "这个陶窑有11座。"),
        ("ПЕЧЕЙ было", "Печей было много"),
        ("Zürich Straße", "Zu\u0308rich STRASSE"),
        ("ग्यारह भट्टे", "वहाँ ग्यारह भट्टे थे।"),
        ("أحد عشر", "كان هناك أحد عشر فرنا"),
        ('name="kiln"', '<item name="kiln"/>'),
        ("C:\\new", "in C:\\new"),
    ],
)
def test_a_quote_stands(quote, text):
    assert find_quote(quote, text)


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        ("ran twelve kilns", "ran eleven kilns"),
        ("ran kilns", "ran no kilns"),
        ("legal kilns", "illegal kilns"),
        ("legal kilns", "il-\nlegal kilns"),
        ("it can", "it can’t"),
        ("ran 1", "ran 11"),
        ("ran 1", "ran 1.5"),
        ("ran 1", "ran 1\\.5"),
        ("ran 1", "ran 1,500"),
        ("5 kilns", "1.5 kilns"),
        ("5 mm", "of .5 mm"),
        ("1.5", "15"),
        ("15", "1.5"),
        ("15", "| 1 | 5 |"),
        ("23", "2*3"),
        ("102", "10²"),
        ("10 cells", "10² cells"),
        ("10 cells", "10<sup>2</sup> cells"),
        ("5 degrees", "−5 degrees"),
        ("5 degrees", "at **-5** degrees"),
        ("-5 degrees", "5 degrees"),
        ("$5", "-$5"),
        ("1e5", "1e-5"),
        ("cost $5", "cost €5"),
        ("rose 5%", "rose 5"),
        ("p > 0.05", "p < 0.05"),
        ("a = b", "a != b"),
        ("if a then d", "if a <b and c> then d"),
        ("x = a[1] + b", "x = a[2] + b"),
        ("1904 ... ran", "ran until 1904"),
        ("ran ... ran", "ran until 1904"),
        ("कम", "काम"),
        ("", "text"),
        (" ... ", "a ... b"),
        ("**", "**"),
        ("&nbsp;", "a&nbsp;b"),
    ],
)
def test_a_changed_or_empty_quote_does_not(quote, text):
    assert not find_quote(quote, text)


def test_each_part_of_a_quote_is_found_where_it_stands():
    (match,) = find_quote("ran eleven ... until 1904", "It **ran** eleven kilns until 1904.")
    assert [match.text[start:end] for start, end in match.spans] == ["ran eleven", "until 1904"]


WORDS = st.text(st.characters(categories=["Ll", "Lu", "Nd"]), min_size=1, max_size=6)


@given(st.lists(WORDS, min_size=1), st.data())
def test_any_run_of_words_stands_in_its_text(words, data):
    start = data.draw(st.integers(0, len(words) - 1))
    stop = data.draw(st.integers(start + 1, len(words)))
    assert find_quote(" ".join(words[start:stop]), "\n".join(f"**{word}**" for word in words))


@given(st.decimals(-99, 99, places=1), st.integers(-999, 999))
def test_one_number_never_stands_for_another(decimal, whole):
    assert not find_quote(f"{whole}", f"ran {decimal} kilns")
    assert not find_quote(f"{decimal}", f"ran {whole} kilns")


@given(st.text(), st.text())
def test_any_quote_gives_places_or_nothing(quote, text):
    assert all(match.start < match.end for match in find_quote(quote, text))
