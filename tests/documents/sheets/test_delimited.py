import csv
import io
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.documents import formats
from lilith.documents.document import UnreadableError
from lilith.documents.sheets import sheet
from lilith.documents.sheets.delimited import read_delimited


def rows(text):
    lines = read_delimited(text).text.split("\n\n")[0].split("\n")[2:]
    return [line.split(" | ")[1:] for line in lines]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("above", [[], ["Stock, in kilos", "Counted, twice", ""], [""]])
def test_any_usual_separator_and_line_end_under_any_title(separator, end, above):
    table = [["item", "weight"], ["wool", "007"], ["flax", "12"]]
    assert rows(end.join(above + [separator.join(row) for row in table]))[-3:] == table


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sep=:\na:b\n1,5:2", [["a", "b"], ["1,5", "2"]]),
        ("\ufeffa, b\n1, 2", [["a", "b"], ["1", "2"]]),
        ("1,5;2,5\n3,5;4,5", [["1,5", "2,5"], ["3,5", "4,5"]]),
        ("a,b,c\n1,x|y\n2,x|z,3,4", [["a", "b", "c"], ["1", "x\\|y"], ["2", "x\\|z", "3", "4"]]),
        ('a,b\n"one\ntwo","x;""y"""', [["a", "b"], ["one\ttwo", 'x;"y"']]),
        ("price\n1,5\n2\n3,25", [["price"], ["1,5"], ["2"], ["3,25"]]),
        ("town\nOslo\nParis, Texas\nRome", [["town"], ["Oslo"], ["Paris, Texas"], ["Rome"]]),
        ('town\n"Paris, Texas"', [["town"], ["Paris, Texas"]]),
        ('a,b\n"x, y" ,2', [["a", "b"], ["x, y", "2"]]),
        ('a\tb\n"Up" twice\t2', [["a", "b"], ['"Up" twice', "2"]]),
        ("a,b\n1,|\n2,", [["a", "b"], ["1", "\\|"], ["2"]]),
    ],
)
def test_values_are_kept_as_typed(text, expected):
    assert rows(text) == expected


def test_an_open_quote_does_not_swallow_the_rows_below():
    text = 'a,b\n"5 inch,1\nplain,2\n"two\nlines",3'
    assert rows(text) == [["a", "b"], ['"5 inch', "1"], ["plain", "2"], ["two\tlines", "3"]]
    assert "Line 2" in read_delimited(text).text


def test_endless_open_quotes_are_refused():
    with pytest.raises(UnreadableError, match="quotation marks"):
        read_delimited('a","b\n' * 5000)


def test_an_empty_file_says_so():
    assert read_delimited("\n\n").text == "## Table: no values"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_too_many_cells_are_refused_before_the_file_is_decoded(encoding):
    data = ("é;1;2;3;4;5;6;7;8;9\r\n" * (sheet.MAX_CELLS // 10 + 1)).encode(encoding)
    formats.read("é;1".encode(), "small.csv")  # loads the detector's tables
    tracemalloc.start()
    with pytest.raises(UnreadableError, match="over 10,000,000 cells"):
        formats.read(data, "large.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(data)


def test_a_long_field_is_read_and_the_limit_of_the_csv_module_is_left_alone():
    usual = csv.field_size_limit()
    assert rows(f'a,b\n1,"{"x" * usual}\ny"')[1][1].endswith("x\ty")
    assert csv.field_size_limit() == usual


def test_a_long_table_is_saved_from_its_header_with_commas():
    body = "".join(f'{n:04};"a ""b""\nc";{n},5\n\n' for n in range(2000))
    document = read_delimited("Stock;;\n\ncode;name;price\n" + body)
    table = list(csv.reader(io.StringIO(document.tables[0].csv)))
    assert table[:2] == [["code", "name", "price"], ["0000", 'a "b"\nc', "0,5"]]
    assert len(table) == 2001 and "1000,5" in document.text
    assert all(part in document.overview for part in ("Stock", "starts at row 3", "have a comma"))


@given(st.text('a1,;\t|"\r\n \0', max_size=60))
def test_no_text_loses_a_letter_or_a_digit(text):
    assert read_delimited(text.replace("a", "ø")).text.count("ø") == text.count("a")
