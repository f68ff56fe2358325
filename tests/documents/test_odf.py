import pytest

from lilith.documents.document import UnreadableError
from lilith.documents.formats import read
from tests.support.packages import zipped

STYLES = """<automatic-styles><style name="B"><text-properties font-weight="bold"/></style>
<list-style name="L"><list-level-style-number level="1" num-format="a" num-suffix=")"/></list-style>
<style name="Up"><text-properties text-position="30% 58%"/></style></automatic-styles>"""


def odf(body, **parts):
    content = f"<document-content>{STYLES}<body>{body}</body></document-content>"
    mimetype = "application/vnd.oasis.opendocument.text"
    return read(zipped({"mimetype": mimetype, "content.xml": content, **parts}), "file").text


def test_text_with_a_heading_a_note_and_a_list():
    note = '<note note-class="footnote"><note-citation>1</note-citation>{}</note>'
    note = note.format("<note-body><p>Or two.</p></note-body>")
    items = "<list-item><p>x</p></list-item>" * 2
    body = f'<h outline-level="2">Kilns</h><p>One<s/><span style-name="B">day</span>{note}</p>'
    assert odf(f'{body}<list style-name="L">{items}</list>').split("\n") == [
        *("## Kilns", 'One day[footnote 1] [bold: "day"]', "[footnote 1] Or two.", "a) x", "b) x")
    ]


def test_a_slide_with_a_table_and_notes():
    row = '<table-cell number-columns-spanned="2"><p>Wide</p></table-cell><covered-table-cell/>'
    found = odf(f"<page><table><table-row>{row}</table-row></table><notes><p>Hm</p></notes></page>")
    assert found.startswith("## Slide 1\n| Wide | (merged with left) |")
    assert found.endswith("[Speaker notes: Hm]")


def test_a_locked_file_says_so():
    manifest = "<manifest><file-entry><encryption-data/></file-entry></manifest>"
    with pytest.raises(UnreadableError, match="password"):
        odf("", **{"META-INF/manifest.xml": manifest})


def test_a_power_and_an_indent_survive():
    assert odf('<p>x</p><p><s c="2"/>10<span style-name="Up">6</span></p>') == "x\n  10^6"


def test_grouped_rows_stay_in_order():
    row = "<table-row><table-cell><p>{}</p></table-cell></table-row>".format
    found = odf(f"<table>{row('a')}<table-row-group>{row('b')}</table-row-group>{row('c')}</table>")
    assert found == "| a |\n| --- |\n| b |\n| c |"
