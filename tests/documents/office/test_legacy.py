"""The two files were written for these tests and saved in the old formats by LibreOffice."""

import lzma
from pathlib import Path

import pytest

from lilith.documents.formats import read
from lilith.documents.office import legacy

FILES = Path(__file__).parent / "files"


def stored(name):
    return read((FILES / f"{name}.xz").read_bytes(), f"{name}.xz").text


def rtf(body):
    text = read(rf"{{\rtf1\ansi {body}}}".encode(), "letter.doc").text
    return text.removesuffix(f"\n\n{legacy.UNREAD_IN_RTF}")


def test_a_word_file_with_a_table_a_footnote_and_properties():
    assert stored("accounts.doc").split("\n\n") == [
        legacy.UNREAD_IN_DOC,
        "# Mill accounts\nThe pond holds 87 carp.[footnote 1]\n"
        'It cost 12 crowns, paid by the café. [bold: "paid"]',
        "| Fish | May | June |\n| --- | --- | --- |\n| Eel |  | 35 |",
        "End.",
        "[footnote 1] Counted twice.",
        "[File properties: title: Mill accounts été; creator: The miller]",
    ]


def test_a_presentation_with_notes():
    slides = stored("talk.ppt").split("\n\n")[1:]
    assert slides[:2] == [
        "## Mill year\n- Nine sacks were left",
        "## Harvest\n- We filled 214 sacks\n[Speaker notes: Thank the carter.]",
    ]
    assert "title: Mill talk" in slides[2]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (r"10{\super 3} on the 4{\super th}", "10^3 on the 4th"),
        (r"10{\super\b 3} a ^ b", '10^3 a ^ b [bold: "3"]'),
        (r"{\deleted\revauthdel1 10}{\revised 12}", "~~10~~12"),
        (r"C:\\super", r"C:\super"),
        (r"Caf\'e9 Zo\u235?", "Café Zoë"),
        ("Café 5 水 😀", "Café 5 水 😀"),
        ("2 * 3 [a] <b>", "2 * 3 [a] <b>"),
    ],
)
def test_rtf_is_read_as_it_shows_whatever_its_name(written, shown):
    assert rtf(written) == shown


@pytest.mark.parametrize(
    ("formatting", "shown"), [(b"\x48\x2a\x01", "^paid"), (b"\x00\x08\x01", "~~paid~~")]
)
def test_raised_and_deleted_text_in_a_word_file_is_marked(formatting, shown):
    bold = b"\x35\x08\x01"
    data = lzma.decompress((FILES / "accounts.doc.xz").read_bytes()).replace(bold, formatting)
    assert f"crowns, {shown} by the café." in read(data, "accounts.doc").text


def test_a_word_file_whose_formatting_cannot_be_read_says_so(monkeypatch):
    monkeypatch.setattr(legacy, "DOC_FORMATTING", 10**9)
    text = stored("accounts.doc")
    assert legacy.UNMARKED_IN_DOC in text and "87 carp" in text
