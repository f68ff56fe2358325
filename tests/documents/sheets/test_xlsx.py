import io
import random
import re
import zipfile
from datetime import date

import pandas
import pytest
import xlsxwriter
from openpyxl import Workbook
from openpyxl.styles import Color, PatternFill

from lilith.documents.document import UnreadableError
from lilith.documents.sheets import render, xlsx, xlsx_cells
from lilith.documents.sheets import sheet as model
from lilith.documents.sheets.xlsx import read_xlsx

SHEET = "xl/worksheets/sheet1.xml"


def written(fill, **options):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, options) as book:
        fill(book, book.add_worksheet("Stock"))
    return out.getvalue()


def edited(data, name, change, added=()):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(out, "w") as target:
        for part in source.namelist():
            body = source.read(part)
            target.writestr(part, change(body.decode()) if part == name else body)
        for part, body in added:
            target.writestr(part, body)
    return out.getvalue()


def with_cells(xml):
    data = written(lambda book, sheet: None)
    body = f"<sheetData>{xml}</sheetData>"
    return edited(data, SHEET, lambda sheet: sheet.replace("<sheetData/>", body))


def stock(book, sheet):
    sheet.write_row(0, 0, ["item", "price", "due", "a < b & c", True])
    for row in (1, 2, 3):
        sheet.write(row, 0, f"lot {row}")
        sheet.write(row, 1, 1199 * row, book.add_format({"num_format": '"$"#,##0'}))
        sheet.write(row, 2, date(2024, 2, 26 + row), book.add_format({"num_format": 14}))
        sheet.write_formula(row, 3, f"=B{row + 1}*$B$2", None, row)
    sheet.write_formula("E2", "=1/0", None, "#DIV/0!")
    sheet.write_blank("G7", None, book.add_format({"bg_color": "#00B050"}))
    sheet.merge_range("A6:C6", "Sold", book.add_format({"bold": 1, "font_strikeout": 1}))
    sheet.set_row(2, None, None, {"hidden": True})
    sheet.set_column("H:I", None, None, {"hidden": True})


@pytest.mark.parametrize("options", [{}, {"date_1904": True}, {"in_memory": True}])
def test_a_small_sheet_in_full(options):
    assert read_xlsx(written(stock, **options)).text.split("\n") == [
        '## Sheet "Stock": A1:E6, 5 rows × 5 columns',
        "row | A | B | C | D | E",
        "1 | item | price | due | a < b & c | TRUE",
        "2 | lot 1 | $1,199 | 2024-02-27 | 1 | #DIV/0!",
        "3 | lot 2 | $2,398 | 2024-02-28 | 2",
        "4 | lot 3 | $3,597 | 2024-02-29 | 3",
        "6 | Sold",
        "",
        "Formatting:",
        "fill #00B050 (green): G7",
        "bold: A6:C6",
        "struck through: A6:C6",
        "hidden: columns H:I, row 3",
        "",
        "Merged cells:",
        "A6:C6",
        "",
        "Formulas:",
        "D2:D4: =B2*$B$2 (as in D2, filled to the others)",
        "E2: =1/0",
        "",
        "Not shown: borders, typefaces, sizes and alignment.",
    ]


@pytest.mark.parametrize(
    "respell",
    [
        lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
        lambda xml: xml.replace('"', "'"),
        lambda xml: xml.replace('t="s"', 't  =\n"&#115;"'),
        lambda xml: xml.replace("<v>", "<v> ").replace("<v> #", "<v>#"),
        lambda xml: xml.replace("><", ">\n <"),
        lambda xml: re.sub(r'<c (r="\w+") (s="\d+")', r"<c \2 \1", xml),
        lambda xml: re.sub(r' r="[A-E]?[1-4]"', "", xml),
        lambda xml: xml.replace("</row>", '<!-- <c r="Z1"><v>9</v></c> --></row>'),
        lambda xml: xml.replace("UTF-8", "UTF-16").encode("utf-16"),
    ],
)
def test_any_spelling_of_the_xml_reads_alike(respell):
    data = written(stock)
    assert read_xlsx(edited(data, SHEET, respell)) == read_xlsx(data)


def test_what_is_attached_to_a_sheet():
    def fill(book, sheet):
        stock(book, sheet)
        sheet.write_comment("B2", "Too dear", {"author": "Audit"})
        sheet.write_url("F1", "https://example.org/?a=1&b=2", string="site")
        sheet.write_rich_string("F2", "was ", book.add_format({"font_strikeout": 1}), "10", " 12")
        sheet.insert_textbox("K1", "Count again")
        red = book.add_format({"bg_color": "#FF0000"})
        rule = {"type": "cell", "criteria": ">", "value": 5, "format": red}
        sheet.conditional_format("B2:B4", rule)
        sheet.set_column("M:M", None, red)
        sheet.set_header('&C&"Arial,Bold"&12Draft && final')
        chart = book.add_chart({"type": "pie"})
        chart.add_series({"values": "=Stock!$B$2:$B$4"})
        sheet.insert_chart("K9", chart)
        book.add_worksheet("Old").hide()
        book.define_name("Rate", "=Stock!$B$2")

    text = read_xlsx(written(fill)).text
    for passage in (
        "B2 (Audit): Too dear",
        "F1: https://example.org/?a=1&b=2",
        'F2: "10" struck through',
        "K1: Text box: Count again",
        "B2:B4: cellIs greaterThan 5 → fill #FF0000 (red)",
        "no format of their own: column M",
        "\nDraft & final",
        "K9: Chart (pie)",
        'Sheet "Old" (hidden)',
        "Name Rate = Stock!$B$2",
    ):
        assert passage in text


def test_a_thread_replaces_its_copy_for_older_programs():
    data = written(lambda book, sheet: sheet.write_comment("A1", "[Threaded comment] copy"))
    link = '<Relationship Id="t" Type="x/threadedComment" Target="/xl/thread.xml"/></Rel'
    thread = (
        '<all><threadedComment ref="A1"><text>Why?</text></threadedComment>'
        '<threadedComment ref="A1" parentId="1"><text>Rain.</text></threadedComment></all>'
    )
    links = "xl/worksheets/_rels/sheet1.xml.rels"
    data = edited(data, links, lambda xml: xml.replace("</Rel", link), [("xl/thread.xml", thread)])
    assert "Comments:\nA1: Why?\nA1 (reply): Rain.\n\n" in read_xlsx(data).text


def test_theme_indexed_and_tinted_fills_and_an_uncalculated_formula():
    book, out = Workbook(), io.BytesIO()
    colours = {"A1": Color(theme=4), "A2": Color(theme=0, tint=-0.5), "A3": Color(indexed=13)}
    for cell, colour in colours.items():
        book.active[cell].fill = PatternFill("solid", fgColor=colour)
    book.active["B1"] = "=SUM(A1:A3)"
    book.save(out)
    text = read_xlsx(out.getvalue()).text
    assert "#4F81BD (blue): A1\nfill #808080 (grey): A2\nfill #FFFF00 (yellow): A3" in text
    assert "1 | =SUM(A1:A3)" in text and "no saved result: B1" in text


def test_shared_formulas_and_inline_strings():
    text = read_xlsx(
        with_cells(
            '<row r="1"><c r="A1"><f t="shared" ref="A1:A2" si="0">B1&amp;"x"</f><v>1</v></c>'
            '<c r="B1" t="inlineStr"><is><t xml:space="preserve">a_x000D_b</t></is></c></row>'
            '<row r="2"><c r="A2"><f t="shared" si="0"/><v>2</v></c></row>'
        )
    ).text
    assert "1 | 1 | a\tb\n2 | 2" in text and 'A1:A2: =B1&"x" (as in A1' in text


def test_results_that_are_all_zero_are_doubted():
    text = read_xlsx(written(lambda book, sheet: sheet.write("A1", "=1+1"))).text
    assert "perhaps none was calculated" in text


def test_a_colour_grid_is_drawn():
    def fill(book, sheet):
        fills = [book.add_format({"bg_color": code}) for code in ("#FF0000", "#0000FF")]
        for cell in range(9):
            sheet.write_blank(cell // 3, cell % 3, None, fills[cell % 2])

    text = read_xlsx(written(fill)).text
    assert "a = #FF0000 (red); b = #0000FF (blue)" in text
    assert "row A B C\n1   a b a\n2   b a b\n3   a b a" in text


def test_far_and_scattered_cells_stay_small():
    def fill(book, sheet):
        for step in range(100):
            sheet.write(step * 1000, step * 100, step)
        sheet.write("XFD1048576", "end")

    text = read_xlsx(written(fill)).text
    assert "XFD1048576: end" in text and len(text) < 2000


def test_a_large_sheet_has_an_overview_and_a_table():
    def fill(book, sheet):
        money, day = (book.add_format({"num_format": code}) for code in ('"$"#,##0', "d/m/yy"))
        sheet.write("A1", "Ledger")
        sheet.write_row("A3", ["what", "price", "when"])
        for row in range(3, 2003):
            sheet.write(row, 0, f'lot "{row}", used')
            sheet.write(row, 1, row + 0.25, money)
            sheet.write(row, 2, 45000 + row, day)
            sheet.write_url(row, 3, f"https://example.org/{row}")
        sheet.write("B1500", 1499.25, book.add_format({"bg_color": "#FF0000"}))
        sheet.write_comment("A1700", "Deep down")

    document = read_xlsx(written(fill))
    assert len(document.overview) < 10_500 and "$1,000 [=1000.25]" in document.text
    assert all(part in document.overview for part in ("Ledger", "(red): B1500", "Deep down"))
    frame = pandas.read_csv(io.StringIO(document.tables[0].csv), parse_dates=["when"])
    assert frame.price.sum() == sum(range(3, 2003)) + 500 and frame.when.dt.year.min() == 2023


@pytest.mark.parametrize("count", [8, 50, 300])
def test_many_sheets_share_the_overview(count):
    def fill(book, _):
        for _ in range(count):
            book.add_worksheet().write_column(0, 0, ["word " * 30] * 20)

    document = read_xlsx(written(fill))
    assert len(document.overview) < 11_500 and len(document.tables) == count


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"PK\x03\x04" + bytes(200), "damaged"),
        (edited(written(stock), SHEET, lambda xml: xml[:900]), "damaged"),
        (with_cells('<row r="1"><c r="A1" t="s"><v>5</v></c></row>'), "damaged"),
    ],
    ids=["no zip", "cut short", "missing string"],
)
def test_a_bad_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_xlsx(data)


@pytest.mark.parametrize(("module", "limit"), [(model, "MAX_CELLS"), (render, "MAX_TEXT_CHARS")])
def test_an_oversized_file_is_refused(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 20)
    with pytest.raises(UnreadableError, match="over 20"):
        read_xlsx(written(stock))


def test_rules_ignore_the_attributes_of_other_kinds():
    """LibreOffice writes them all."""
    rules = """<sheetData/><conditionalFormatting sqref="A1">
      <cfRule type="cellIs" operator="greaterThan" aboveAverage="0" rank="0"><formula>5</formula>
      </cfRule><cfRule type="aboveAverage" aboveAverage="0" rank="0"/></conditionalFormatting>
      <dataValidations><dataValidation type="list" operator="equal" sqref="B1">
      <formula1>"x,y"</formula1><formula2>0</formula2></dataValidation>
      <dataValidation type="whole" sqref="C1"><formula1>1</formula1><formula2>9</formula2>
      </dataValidation></dataValidations>"""
    data = edited(written(lambda *_: None), SHEET, lambda xml: xml.replace("<sheetData/>", rules))
    expected = {"A1: cellIs greaterThan 5", "A1: belowAverage"}
    expected |= {'B1: list "x,y"', "C1: whole between 1 and 9"}
    assert expected <= set(read_xlsx(data).text.splitlines())


def ledger(book, sheet):
    """Long runs of like rows, with every kind of exception among them."""
    pick = random.Random(1)
    red, money = book.add_format({"bg_color": "#FF0000"}), book.add_format({"num_format": "$0.00"})
    for row in range(700):
        sheet.set_row(row, None, None, {"hidden": 60 < row < 100})
        sheet.write_row(row, 0, [f"a<{row}> (x)", None if row % 17 == 0 else row / 4])
        sheet.write(row, 2, "" if row % 29 else row, red)
        if row % 40 == 3:
            sheet.write_formula(row, 3, f"=B{row + 1}", None, row / 4)
        sheet.write(row, 4, pick.randrange(-50, 50) / 8, money if row < 400 else None)
        sheet.write(row, 5, pick.choice([" lead", True, 7, "x_x000D_y"]) if row % 50 == 49 else "y")
        if row > 650:
            sheet.write(row, 30, row)


@pytest.mark.parametrize("inline_strings", [False, True])
def test_rows_read_in_batches_are_the_same(monkeypatch, inline_strings):
    data = written(ledger, constant_memory=inline_strings)
    at_once = read_xlsx(data)
    monkeypatch.setattr(xlsx_cells, "ROWS_AT_ONCE", 7)
    assert read_xlsx(data) == at_once
    assert "117 | a<116> (x) | 29 | 116 |  | " in at_once.text


def test_the_opening_of_a_long_workbook_is_shown_without_reading_the_rest(monkeypatch):
    data = written(ledger)
    assert read_xlsx(data, opening=True) == read_xlsx(data)
    monkeypatch.setattr(xlsx, "LONG_BYTES", 1000)
    damaged_below = edited(data, SHEET, lambda xml: xml[:-2000])
    opening = read_xlsx(damaged_below, opening=True)
    assert opening.partial and opening.text.endswith(xlsx.ONLY_THE_OPENING)
    assert opening.text.startswith('## Sheet "Stock": A1:AE700 as the file states; its first rows')
    assert "30 | a<29> (x)" in opening.text and "a<30>" not in opening.text


def test_a_workbook_past_the_cell_limit_is_refused_before_it_is_parsed(monkeypatch):
    monkeypatch.setattr(xlsx, "LONG_BYTES", 1000)
    monkeypatch.setattr(model, "MAX_CELLS", 1000)
    monkeypatch.setattr(xlsx, "CellReader", None)
    with pytest.raises(UnreadableError, match="over 1,000 cells"):
        read_xlsx(written(ledger))


@pytest.mark.parametrize(
    ("fill", "words"),
    [
        (PatternFill("gray125"), "#FFFFFF (white) under sparse dots (12.5% cover) in #000000"),
        (PatternFill("lightUp", bgColor="FFFF00"), "#FFFF00 (yellow) under thin rising diagonal"),
        (
            PatternFill("darkVertical", "FF0000"),
            "#FFFFFF (white) under vertical stripes in #FF0000",
        ),
    ],
)
def test_a_pattern_is_told_apart_from_the_colour_under_it(fill, words):
    book = Workbook()
    book.active["A1"].fill = fill
    book.save(out := io.BytesIO())
    assert f"fill {words}" in read_xlsx(out.getvalue()).text


@pytest.mark.parametrize(
    "respell",
    [
        lambda xml: xml.replace("<si><t>item</t>", "<si><r><t>it</t></r><r><t>em</t></r>"),
        lambda xml: xml.replace("item", "<![CDATA[item]]>"),
        lambda xml: xml.replace("<si>", "<!-- <si><t>no</t></si> --><si>", 1),
        lambda xml: xml.replace("><", ">\n <"),
        lambda xml: xml.replace("UTF-8", "UTF-16").encode("utf-16"),
    ],
)
def test_any_spelling_of_the_shared_strings_reads_alike(respell):
    data = written(stock)
    assert read_xlsx(edited(data, "xl/sharedStrings.xml", respell)) == read_xlsx(data)


def test_text_with_no_type_among_numbers():
    values = ["1.50", "n/a &amp; b", "12345678901234567890"]
    rows = (f'<row r="{n}"><c r="A{n}"><v>{v}</v></c></row>' for n, v in enumerate(values, 1))
    text = read_xlsx(with_cells("".join(rows))).text
    assert "1 | 1.5\n2 | n/a & b\n3 | 12345678901234567890\n" in text


def test_references_and_line_ends_follow_xml():
    text, shown = "a&#150;b&#x7F;&amp;lt;&apos;\r\nc\rd", "a\x96b\x7f&lt;'\tc\td"
    inline = f'<row r="1"><c r="A1" t="inlineStr"><is><t>{text}</t></is></c></row>'
    shared = edited(
        written(stock),
        "xl/sharedStrings.xml",
        lambda xml: xml.replace("item</t></si>", f"{text}</t></si>"),
    )
    assert f"1 | {shown}" in read_xlsx(with_cells(inline)).text
    assert f"1 | {shown} | price" in read_xlsx(shared).text


def test_a_cell_stands_at_its_own_address():
    rows = (f'<row r="{n}"><c r="A{n * 2}"><v>{n}</v></c></row>' for n in range(1, 5))
    assert "2 | 1\n4 | 2\n6 | 3\n8 | 4" in read_xlsx(with_cells("".join(rows))).text


def test_a_shared_formula_whose_original_stands_below_its_copy():
    data = with_cells(
        '<row r="2"><c r="A2"><f t="shared" ref="A1:A2" si="0">B2</f><v>1</v></c></row>'
        '<row r="1"><c r="A1"><f t="shared" si="0"/><v>2</v></c></row>'
    )
    assert "A1:A2: =B2 (as in A2" in read_xlsx(data).text


def test_formatting_within_cells_is_in_reading_order():
    def fill(book, sheet):
        for cell in ("A1", "B1", "A2"):
            sheet.write_rich_string(cell, "a ", book.add_format({"bold": 1}), "b")

    assert 'A1: "b" bold\nB1: "b" bold\nA2: "b" bold' in read_xlsx(written(fill)).text
