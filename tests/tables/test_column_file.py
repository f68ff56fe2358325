import openpyxl
import pytest

from lilith import UsageError
from lilith.cells.columns import Column
from lilith.tables.column_file import MAX_BYTES, read_columns

EXPECTED = [
    Column("Date", "When was it signed, if at all?", "date"),
    Column("Café", "Which kind: one or both?", "choice", ("one", "both")),
    Column("Law", "Name the governing law"),
]
DATE, KIND, LAW = (column.question for column in EXPECTED)
LINES = [f"Date (date): {DATE}", f"Café (one|both): {KIND}", f"Law: {LAW}"]
ROWS = [["Date", DATE, "date"], ["Café", KIND, "one|both"], ["Law", LAW, None]]


@pytest.fixture
def read(tmp_path):
    def read_(name, content, encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return read_columns(tmp_path / name)

    return read_


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("bullet", ["", "- ", "•\t", "1. ", "2) "])
def test_a_text_may_have_a_title_bullets_and_blank_lines(read, bullet, encoding):
    text = "Our questions, in short:\r\n---\r\n" + "\r\n\r\n".join(bullet + line for line in LINES)
    assert read("q.txt", text, encoding) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        f'Date,"{DATE}",date\nCafé,{KIND},one|both\nLaw,{LAW}\n',
        f"Review\n\nDate;date;{DATE}\n;;\nCafé;one|both;{KIND}\nLaw;;{LAW}\n",
        f"Review: NDAs\nTYPE;Question;Notes;name\nDate;{DATE};x;Date\none|both;{KIND};;Café\n"
        f";{LAW};;Law",
        f"{DATE}\tDate\tdate\n{KIND}\tCafé\tone|both\nLaw\t{LAW}",
        "\n".join(LINES),
        "\n".join(f'"{line}",' for line in LINES),
    ],
)
def test_a_csv_file_is_read_with_or_without_a_header(read, text):
    assert read("q.csv", text) == EXPECTED


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Review"], [], ["Name", "Question", "Type"], *ROWS],
        [["Questions"], *([line] for line in LINES)],
        [[None, number, *row] for number, row in enumerate(ROWS, 1)],
    ],
)
def test_a_workbook_is_read_like_a_csv_file(tmp_path, rows):
    assert read_columns(workbook(tmp_path / "q.xlsx", [["Read me first."]], rows)) == EXPECTED


def test_brackets_that_hold_no_type_stay_in_a_cells_name(read):
    assert read("q.csv", "Fee (USD),How much?\nTerm (number),How long?") == [
        Column("Fee (USD)", "How much?"),
        Column("Term", "How long?", "number"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("q.txt", "Who signed?\nLaw: Which?", "line 1.*no column"),
        ("q.txt", "Law: Which\n\nlaw applies", "line 3.*no column"),
        ("q.txt", "Review\nTerm\nLaw: Which?", "line 2"),
        ("q.txt", "Review: NDAs\n- Law: Which?", "line 1.*title or a column"),
        ("q.txt", "Law: Which?\n# Term: How long?", "line 2.*comment"),
        ("q.txt", "Term (years): How long?", "line 1.*unknown type"),
        ("q.txt", "\n", "no column"),
        ("q.csv", "", "no column"),
        ("q.csv", "name,question\nLaw,Which?\n\nTerm,", "row 4.*lacks its question"),
        ("q.csv", "name,question\nLaw,Which, if any?", "row 2.*no heading"),
        ("q.csv", "Law,Which?\nname,question\nTerm,How long?", "row 1.*above the header"),
        ("q.csv", "name,question,typ\nTerm,How long?,number", "row 2.*looks like a type"),
        ("q.csv", "Feld,Frage\nLaw,Which?", "row 1.*may be a header"),
        ("q.csv", "Law,Which, if any?", "row 1.*unclear"),
        ("q.csv", "Kind,one|both,Which?", "row 1.*unclear"),
        ("q.pdf", "%PDF-1.4", "q.pdf"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(read, name, text, cause):
    with pytest.raises(UsageError, match=cause):
        read(name, text)


def test_a_missing_or_large_file_and_a_second_sheet_are_refused(read, tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        read_columns(tmp_path / "absent.txt")
    with pytest.raises(UsageError, match="over 1 MB"):
        read("q.txt", "x" * (MAX_BYTES + 1))
    with pytest.raises(UsageError, match="Keep only the sheet"):
        read_columns(workbook(tmp_path / "q.xlsx", ROWS[:1], ROWS[1:]))
