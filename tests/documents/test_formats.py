import io
import json
import re
import time
import wave
from concurrent.futures import ThreadPoolExecutor

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.documents.document import UnreadableError
from lilith.documents.file_types import decode, text_kind
from lilith.documents.formats import is_quick, read
from tests.support.compound import compound
from tests.support.packages import zipped
from tests.support.pdfs import pdf, text

PAGE = "<!DOCTYPE html><html><body><p>Hello</p></body></html>"


def sound():
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(800))
    return data.getvalue()


@pytest.mark.parametrize("before", [b"", b"\n<!-- served by a script -->\n"])
def test_a_binary_format_is_known_by_its_bytes(before):
    data = before + pdf(text(50, 700, "Glaze"))
    assert "## Page 1\nGlaze" in read(data, "a.txt", content_type="text/html").text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (sound(), "transcribe_audio"),
        (b"\0\0\0\x18ftypisom" + bytes(99), "a video"),
        (compound({"WordDocument": b""}), "damaged or too old"),
        (compound({"VisioDocument": b""}), "of a kind that is not read"),
        (compound({"EncryptedPackage": b""}), "password"),
        (b"PK\x03\x04" + bytes(range(200)), "damaged or cut short"),
        (b"%PDF-1.7\n" + bytes(range(200)), "damaged or cut short"),
        (b"\x1f\x8b\x08\0", "damaged"),
        (bytes(range(256)), "binary data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_says_why(data, cause):
    with pytest.raises(UnreadableError, match=cause):
        read(data, "file.txt")


@pytest.mark.parametrize("content", ["BMI of é", "ID3 tags", "PAR1 gene", "%PDF is", "\x1b[1mlog"])
def test_text_that_starts_like_a_signature_is_text(content):
    assert read(content.encode(), "notes").text == content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_late_accent_survives(encoding):
    content = "plain line\n" * 30_000 + "crème brûlée\n"
    assert read(content.replace("\n", "\r\n").encode(encoding), "a.txt").text == content


@pytest.mark.parametrize(
    ("content", "encoding"),
    [("Le château est fermé à Noël.", "cp1252"), ("Привет, это iPhone и Windows.", "cp1251")],
)
def test_a_short_text_keeps_its_script(content, encoding):
    assert read(content.encode(encoding), "a.txt").text == content


def test_a_table_whose_fields_are_padded_with_zeros_is_text():
    assert "2 | Renée | 41" in read("name,age\nRenée\0\0\0,41\n".encode(), "a.csv").text


def test_a_declared_charset_is_honoured():
    assert read("да".encode("koi8-r"), "a", content_type="text/plain; charset=KOI8-R").text == "да"
    assert read(b"\x93q\x94", "a", content_type="text/plain;charset=iso-8859-1").text == "“q”"
    assert read('<meta charset="koi8-r"><p>да'.encode("koi8-r"), "a.html").text == "да"
    assert read("é".encode(), "a", content_type="text/plain; charset=hex").text == "é"


@pytest.mark.parametrize(
    ("start", "name", "content_type", "kind"),
    [
        (PAGE, "download", "", "html"),
        (PAGE, "a.csv", "text/html", "html"),
        (PAGE, "page.txt", "", "text"),
        ("<p>A file's page</p>", "https://example.org/blob/a.py", "text/html", "html"),
        ("a,b", "https://example.org/a.CSV?x=1.2", "text/plain", "table"),
        ("a,b", "export", "text/csv; charset=utf-8", "table"),
        ('{"a": "<b>"}', "api", "text/html", "json"),
        ("{}", "a.ipynb", "application/json", "notebook"),
        ('<?xml version="1.0"?><rss><a><![CDATA[<html>', "feed", "text/html", "xml"),
        ("<report><body>x</body></report>", "a.xml", "", "xml"),
        ("[section]", "a.ini", "", "text"),
    ],
)
def test_the_kind_of_a_text(start, name, content_type, kind):
    assert text_kind(start, name, content_type) == kind


def test_a_web_page_saved_as_a_pdf_is_named_as_that():
    assert "not a real .pdf file" in read(PAGE.encode(), "paper.pdf").text


def test_a_saved_page_says_what_is_left_out():
    found = read(b"<p>Hello</p><script>secret()</script>", "a.html").text
    assert found.startswith("Hello\n[Its scripts and comments are left out")


def test_only_small_plain_text_is_quick():
    assert is_quick(b"words", "a.txt")
    assert not any(is_quick(data, "a") for data in (PAGE.encode(), pdf(""), b"x" * 10**6))


def test_json_is_kept_as_written_with_its_letters_spelled_out():
    written = r'{"n": 1.10, "n": 12345678901234567890e400, "s": "%s \\u00e9 \u0022 \ud800 \n"}'
    found = read((written % r"\u00e9\u200d\/\ud83d\ude00").encode(), "a.json").text
    assert found == written % "é\u200d/😀"


@given(st.lists(st.text()))
def test_spelling_out_never_changes_what_json_means(strings):
    assert json.loads(read(json.dumps(strings).encode(), "a.json").text) == strings


def test_a_fault_in_json_lines_is_placed_and_nothing_is_lost():
    found = read(b'{"a": 1}\n\n{"a": }\n{"a": 3}\n', "a.jsonl").text
    assert "line 3, column 7" in found and found.endswith('{"a": 3}\n')


def test_xml_is_an_outline_with_every_fact():
    xml = """<!-- draft --><shop xmlns:k="urn:k"><pot k:id="7">Salt &amp; ash</pot>
    <note>Fired <when at="noon">twice</when>.</note><sold/></shop>"""
    assert read(xml.encode(), "a.xml").text.split("\n")[1:] == [
        *("<!-- draft -->", 'shop xmlns:k="urn:k"', '  pot k:id="7": Salt & ash'),
        *("  note: Fired twice.", '    when at="noon": twice', "  sold"),
    ]


def test_entities_are_not_expanded(tmp_path):
    (tmp_path / "other.txt").write_text("outside")
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    for entity in ("&e9;", "&file;"):
        declared = f'<!ENTITY e0 "ha">{laughs}<!ENTITY file SYSTEM "{tmp_path}/other.txt">'
        found = read(f"<!DOCTYPE a [{declared}]><a>{entity}</a>".encode(), "a.xml").text
        assert entity in found and "haha" not in found and "outside" not in found


def test_broken_xml_is_shown_as_written():
    found = read(b"<a>Salt & ash</a>", "a.xml").text
    assert "not well formed" in found and found.endswith("<a>Salt & ash</a>")


def test_a_feed_has_a_heading_for_each_entry():
    entry = "<title>Firing</title><description>&lt;p&gt;It went well.&lt;/p&gt;</description>"
    found = read(f"<rss><channel><item>{entry}</item></channel></rss>".encode(), "feed").text
    assert found.endswith("## Firing\ndescription: It went well.")


def test_the_relative_links_of_a_feed_are_made_whole():
    feed = """<feed><link href="/"/><entry xml:base="2024/"><link href="a.html"/>
    <comments>3</comments><uri> ../me </uri><content type="html">&lt;a href="b"&gt;b&lt;/a&gt;
    </content></entry></feed>"""
    found = read(feed.encode(), "feed", url="https://example.org/news/all.xml").text
    assert re.findall(r'https://example.org([^\s")]*)', found) == [
        *("/", "/news/2024/a.html", "/news/me", "/news/2024/b")
    ]
    assert "comments: 3" in found


def test_a_notebook_keeps_its_outputs():
    outputs = [
        {"output_type": "stream", "text": ["4", "2\n"]},
        {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
        {"output_type": "error", "traceback": ["\x1b[0;31mKeyError\x1b[0m: 1"]},
    ]
    cells = [{"cell_type": "code", "source": ["f()"], "execution_count": 3, "outputs": outputs}]
    assert read(json.dumps({"cells": cells}).encode(), "a.ipynb").text.split("\n")[2:] == [
        *("## Cell 1 (code, run as [3])", "```", "f()", "```", "Output:", "42", "Output:"),
        *("<Figure>", "[Picture (image/png), not shown]", "Output:", "KeyError: 1"),
    ]


def test_a_book_is_read_in_the_order_of_its_spine():
    index = """<package><metadata><title>Clay</title></metadata>
    <manifest><item id="a" href="a.xhtml"/><item id="b" href="b%20c.xhtml"/></manifest>
    <spine><itemref idref="b"/><itemref idref="a"/></spine></package>"""
    book = {
        "META-INF/container.xml": '<container><rootfile full-path="in/book.opf"/></container>',
        "in/book.opf": index,
        "in/a.xhtml": "<html><head><title/></head><body><p>Second</p></body></html>",
        "in/b c.xhtml": "<p>First</p>",
    }
    assert read(zipped(book), "book").text == "Title: Clay\n\nFirst\n\nSecond"
    book["META-INF/encryption.xml"] = '<a><CipherReference URI="in/a.xhtml"/></a>'
    with pytest.raises(UnreadableError, match="DRM"):
        read(zipped(book), "book")


def test_parquet_reads_as_its_table():
    table = pyarrow.table({"kiln": ["a;b", None], "pots": [1, 2]})
    pyarrow.parquet.write_table(table, data := io.BytesIO())
    assert read(data.getvalue(), "data") == read(b"kiln,pots\na;b,1\n,2\n", "a.csv")


def test_threads_detect_encodings_one_at_a_time(monkeypatch):
    """Otherwise each loads its own copy of the detector's tables."""
    inside, seen = [], []

    def detect(data, **_):
        inside.append(data)
        time.sleep(0.005)
        seen.append(len(inside))
        inside.pop()
        return {"encoding": "utf-8"}

    monkeypatch.setattr("chardet.detect", detect)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decode, ["é".encode()] * 4)) == ["é"] * 4
    assert seen == [1] * 4
