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


def test_a_footnote_in_raised_text_stays_a_footnote():
    note = '<note note-class="footnote"><note-citation>1</note-citation><note-body><p>Or two.</p>'
    found = odf(f'<p>One<span style-name="Up">{note}</note-body></note></span></p>')
    assert found == "One[footnote 1]\n[footnote 1] Or two."


def test_tracked_changes_are_told_where_they_were_made():
    info = "<change-info><creator>Clerk</creator></change-info>"
    changes = (
        f'<changed-region id="a"><deletion>{info}<p>10</p></deletion></changed-region>'
        f'<changed-region id="b"><insertion>{info}</insertion></changed-region>'
    )
    cost = 'It cost <change change-id="a"/><change-start change-id="b"/>12<change-end/>.'
    found = odf(f"<tracked-changes>{changes}</tracked-changes><p>May</p><p>{cost}</p>")
    assert found == 'May\nIt cost 12. [inserted by Clerk: "12"]\n[Deleted by Clerk: 10]'


def test_a_repeated_row_and_a_paragraph_with_a_look_of_its_own():
    cell = '<table-cell><p style-name="B">a</p></table-cell>'
    found = odf(f'<table><table-row number-rows-repeated="2">{cell}</table-row></table>')
    assert found == "| a [bold] |\n| --- |\n| a [bold] |"


def test_the_author_is_told_apart_from_the_last_editor():
    meta = """<a><meta><title>Wells</title><initial-creator>Surveyor</initial-creator>
    <creator>Clerk</creator><keyword>moor</keyword><keyword>water</keyword></meta></a>"""
    assert odf("", **{"meta.xml": meta}) == (
        "[File properties: title: Wells; creator: Surveyor; keywords: moor, water; "
        "last changed by: Clerk]"
    )
