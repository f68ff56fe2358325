import io
import zipfile

import pytest

from lilith.documents.document import UnreadableError
from lilith.documents.sheets.ods import read_ods

SPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "table", "text", "style", "drawing")
)
STYLES = """<office:automatic-styles>
<style:style style:name="red" style:family="table-cell">
<style:table-cell-properties background-color="#ff0000"/></style:style>
<style:style style:name="loud" style:family="table-cell" style:parent-style-name="red">
<style:text-properties font-weight="bold"/></style:style>
<style:style style:name="away" style:family="table">
<style:table-properties table:display="false"/></style:style>
</office:automatic-styles>"""


def ods(body, table="", manifest="<manifest/>"):
    out = io.BytesIO()
    sheet = f'<table:table table:name="Stock" {table}>{body}</table:table>'
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("content.xml", f"<content {SPACES}>{STYLES}{sheet}</content>")
        archive.writestr("META-INF/manifest.xml", manifest)
    return out.getvalue()


def row(*cells, about=""):
    return f"<table:table-row {about}>{''.join(cells)}</table:table-row>"


def cell(text="", about="", more=""):
    paragraph = f"<text:p>{text}</text:p>" if text else ""
    return f"<table:table-cell {about}>{more}{paragraph}</table:table-cell>"


@pytest.mark.parametrize(
    ("text", "kind", "stored", "shown"),
    [
        ("1.199,00 €", "currency", 'value="1199"', "1.199,00 €"),
        ("13%", "percentage", 'value="0.125"', "13% [=0.125]"),
        ("2.50", "float", 'value="-2.5"', "2.50 [=-2.5]"),
        ("", "float", 'value="4.0"', "4"),
        ("29/02/24", "date", 'date-value="2024-02-29"', "2024-02-29"),
        ("36:30", "time", 'time-value="PT36H30M00S"', "36:30:00"),
        ("WAHR", "boolean", 'boolean-value="true"', "TRUE"),
        ("a<text:s/>b<text:line-break/>c", "string", 'string-value=""', "a b\tc"),
    ],
)
def test_values(text, kind, stored, shown):
    data = ods(row(cell(text, f'office:value-type="{kind}" office:{stored}')))
    assert read_ods(data).text.split("\n")[2] == f"1 | {shown}"


def test_formatting_formulas_and_attachments():
    note = "<office:annotation><text:p>Too dear</text:p></office:annotation>"
    box = (
        "<drawing:frame><drawing:text-box><text:p>Count</text:p></drawing:text-box></drawing:frame>"
    )
    body = (
        '<table:table-column table:number-columns-repeated="3"/>'
        '<table:table-column table:default-cell-style-name="red" table:visibility="collapse"/>'
        + row(
            cell("Sold", 'table:style-name="loud" table:number-columns-spanned="2"', note),
            "<table:covered-table-cell/>",
            cell('<text:a href="https://example.org">site</text:a>', more=box),
            cell("3", 'table:formula="of:=SUM([.A1:.B1];[$Old.$A$1])"'),
        )
    )
    text = read_ods(ods(body, 'table:style-name="away"')).text
    for passage in (
        'Sheet "Stock" (hidden)',
        "row | A | C | D\n1 | Sold | site | 3",
        "fill #FF0000 (red): A1, D1",
        "bold: A1",
        "hidden: column D",
        "Merged cells:\nA1:B1",
        "D1: =SUM(A1:B1;Old!$A$1)",
        "A1: Too dear",
        "C1: https://example.org",
        "C1: Text box: Count",
    ):
        assert passage in text


def test_repeats_are_counted_and_empty_ones_cost_nothing():
    wide = cell(about='table:number-columns-repeated="16384" table:style-name="red"')
    body = row(wide, about='table:number-rows-repeated="1000000"') + row(
        cell("x", 'table:number-columns-repeated="2"'), about='table:number-rows-repeated="2"'
    )
    text = read_ods(ods(body)).text
    assert "1000001 | x | x\n1000002 | x | x" in text and "(red): rows 1:1000000" in text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (ods(row(cell("x"), about='table:number-rows-repeated="99999999"')), "over 10,000,000"),
        (ods("", manifest="<manifest><encryption-data/></manifest>"), "password"),
        (ods("<table:table-row>"), "damaged"),
    ],
    ids=["oversized", "locked", "broken"],
)
def test_a_bad_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_ods(data)
