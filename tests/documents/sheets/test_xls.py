import io
import struct
from datetime import date

import pytest
import xlwt

from lilith.documents.document import UnreadableError
from lilith.documents.sheets.xls import read_xls


def stock():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Stock")
    sheet.write(0, 0, 1199, xlwt.easyxf(num_format_str='"$"#,##0'))
    sheet.write(0, 1, date(2024, 2, 29), xlwt.easyxf(num_format_str="d/m/yy"))
    sheet.write(0, 2, True)
    sheet.write(0, 3, 7)
    sheet.write_rich_text(0, 4, ["was ", ("10", xlwt.easyfont("struck_out on"))])
    for row in (1, 2):
        sheet.write(row, 0, xlwt.Formula(f"A{row}*2"))
    sheet.write(6, 4, None, xlwt.easyxf("pattern: pattern solid, fore_colour yellow"))
    sheet.write_merge(4, 4, 0, 1, "Sold", xlwt.easyxf("font: bold on, colour red"))
    sheet.row(2).hidden = sheet.col(7).hidden = True
    book.add_sheet("Old").visibility = 1
    return book


def saved(book):
    book.save(out := io.BytesIO())
    return out.getvalue()


def record(kind, body):
    return struct.pack("<HH", kind, len(body)) + body


def test_values_formatting_and_formulas():
    text = read_xls(saved(stock())).text
    for passage in (
        "1 | $1,199 | 2024-02-29 | TRUE | 7 | was 10",
        "fill #FFFF00 (yellow): E7",
        "font colour #FF0000 (red): A5:B5",
        "hidden: column H, row 3",
        "Merged cells:\nA5:B5",
        "A2:A3: =A1*2 (as in A2",
        'E1: "10" struck through',
        'Sheet "Old" (hidden)',
    ):
        assert passage in text


def test_a_text_box_is_read_and_a_picture_is_mentioned():
    def drawn(kind):
        return record(0x5D, struct.pack("<5H", 0x15, 18, kind, kind, 0) + bytes(16))

    box = record(0x1B6, bytes(10) + struct.pack("<H", 5) + bytes(6)) + record(0x3C, b"\0Count")
    book = xlwt.Workbook()
    book.add_sheet("Stock")
    stream = book.get_biff_data()
    text = read_xls(stream[:-4] + drawn(6) + box + drawn(8) + stream[-4:]).text
    assert "Text box: Count" in text and "picture × 1" in text


def test_a_locked_file_is_refused():
    stream = stock().get_biff_data()
    with pytest.raises(UnreadableError, match="password"):
        read_xls(stream[:20] + record(0x2F, bytes(6)) + stream[20:])


@pytest.mark.parametrize("size", [0, 4, 100, 600, 1500])
def test_a_file_cut_short_is_refused(size):
    with pytest.raises(UnreadableError):
        read_xls(saved(stock())[:size])
