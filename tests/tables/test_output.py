"""A table as a workbook, a CSV file and a DataFrame."""

import csv
import zipfile
from datetime import date, datetime
from pathlib import Path
from urllib.parse import unquote

import openpyxl
import pandas
import pytest

from lilith.cells.columns import Column
from lilith.core.errors import UsageError
from lilith.tables.records import Cell, Row
from lilith.tables.result import Table

COLUMNS = (
    Column("Rent", "What is the rent?", "number"),
    Column("Ends", "When does it end?", "date"),
    Column("Pets", "Are pets allowed?", "yes/no"),
    Column("Keys", "Who holds the keys?"),
)


def cell(value, verdict="ok", **fields):
    usual = {"text": str(value), "why": "It is quoted.", "seen": 1.0, "run_id": "r", "journal": "j"}
    return Cell(value=value, verdict=verdict, **usual | fields)


def leases(folder=Path("leases")):
    unsaid = cell(None, "not_stated", text="not stated", seen=0.4, why="The model saw 40%.")
    cells = {
        "a.pdf": [
            cell(41_000, unit="€", text="€41,000", quote="rent is €41,000", page=3),
            cell(date(2027, 5, 2), text="2 May 2027"),
            cell(True, text="yes"),
            cell("the porter"),
        ],
        "b #1 50%.pdf": [
            cell(-900.5, "failed", unit="€", why="The quote gives €950."),
            unsaid,
            cell(False, "untraced", text="no"),
            cell("the agent", "untraced"),
        ],
        "c.pdf": [
            cell(None, "untraced", text="a peppercorn"),
            cell(date(2026, 12, 9), text="9 December 2026"),
            unsaid,
            unsaid,
        ],
    }
    names = [column.name for column in COLUMNS]
    rows = [
        Row(f"leases/{name}", folder / name, dict(zip(names, own, strict=True)))
        for name, own in cells.items()
    ]
    rows.append(Row("leases/torn.pdf", folder / "torn.pdf", {}, "It cannot be read."))
    return Table(COLUMNS, rows)


def one_column(cells, kind="text", name="A"):
    rows = [Row(f"d/{n}", Path(f"d/{n}"), {name: each}) for n, each in enumerate(cells)]
    return Table((Column(name, "What?", kind),), rows)


def workbook(table, folder):
    return openpyxl.load_workbook(table.save(folder / "table.xlsx"))


def test_another_suffix_is_refused_and_only_an_unchanged_table_is_replaced(tmp_path):
    with pytest.raises(UsageError, match=r"\.xlsx, \.csv or \.html"):
        leases().save(tmp_path / "table.docx")
    for name in ("t.xlsx", "t.csv", "t.html"):
        assert leases().save(tmp_path / name) == leases().save(tmp_path / name)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes() + b"mine")
        with pytest.raises(UsageError):
            leases().save(tmp_path / name)


def test_the_grid_has_real_values_and_tells_not_stated_from_an_error(tmp_path):
    book = workbook(leases(), tmp_path)
    grid = book.worksheets[0]
    head, first, second, third, torn = grid.values
    assert head == ("Document", "Rent", "Ends", "Pets", "Keys", "To check", "Error")
    assert first[1:] == (41_000, datetime(2027, 5, 2), True, "the porter", None, None)
    assert second[1:4] == (-900.5, "not stated (saw 40%)", False)
    assert second[5] == "✗ Rent, ? Pets, ? Keys"
    assert third[1] == "a peppercorn"
    assert torn[1:] == (*["(error)"] * 4, None, "It cannot be read.")
    assert (grid.freeze_panes, grid.auto_filter.ref) == ("B2", "A1:G5")
    assert grid["B2"].number_format.startswith('"€"#,##0;')
    assert grid["B3"].number_format.startswith('"✗ €"#,##0.00;')
    assert grid["B2"].comment.text.startswith("“rent is €41,000”\n\nPage 3")
    assert grid["C3"].comment.text == "The model saw 40%."
    evidence = list(book["Evidence"].values)
    assert len(evidence) == 17
    assert evidence[1][1:7] == ("Rent", "€41,000", "OK", "It is quoted.", "rent is €41,000", 3)
    assert list(book["Columns"].values)[1] == ("Rent", "What is the rent?", "number")


def test_a_link_leads_from_the_workbook_to_its_document(tmp_path):
    grid = workbook(leases(tmp_path / "leases"), tmp_path / "out").worksheets[0]
    assert grid["A3"].value == "leases/b #1 50%.pdf"
    assert unquote(grid["A3"].hyperlink.target).replace("\\", "/") == "../leases/b #1 50%.pdf"


@pytest.mark.parametrize("text", ["=1+1", "{=A1}", "#N/A", "<r><t>x</t></r>", "<r>&</r>", "007"])
def test_text_stays_text_in_a_workbook(tmp_path, text):
    table = one_column([cell(text, quote=text, why=text)], name=text)
    book = workbook(table, tmp_path)
    assert [each.value for each in book.worksheets[0]["B"]] == [text, text]
    assert text in book.worksheets[0]["B2"].comment.text
    kinds = {each.data_type for sheet in book for row in sheet for each in row if each.value}
    assert kinds == {"s"}


def test_what_a_spreadsheet_cannot_hold_is_kept_as_text(tmp_path):
    values = [date(1850, 1, 2), 12345678901234567, 10**400, "a\x00\ud800b", "😀" * 40_000, 10**18]
    cells = [cell(value, quote=str(value)) for value in values]
    grid = workbook(one_column(cells), tmp_path).worksheets[0]
    *kept, long, round_number = [each.value for each in grid["B"][1:]]
    assert kept == ["1850-01-02", "12345678901234567", str(10**400), "ab"]
    assert (long, round_number) == ("😀" * 16_000 + "…", 10**18)


def test_a_unit_cannot_change_its_number_format_or_overfill_the_workbook(tmp_path):
    units = ['x";0;"y', "%", *(f"unit{n}" for n in range(300))]
    table = one_column([cell(12.5, unit=unit) for unit in units], "number")
    cells = workbook(table, tmp_path).worksheets[0]["B"][1:]
    assert {each.value for each in cells} == {12.5}
    assert cells[0].number_format.startswith('#,##0.0" x″;0;″y";')
    assert cells[1].number_format.startswith('#,##0.0"%";')
    with zipfile.ZipFile(tmp_path / "table.xlsx") as package:
        assert package.read("xl/styles.xml").count(b"<numFmt ") <= 206


def test_a_csv_file_has_each_value_with_its_evidence_and_no_formula(tmp_path):
    def read(table):
        with table.save(tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    first, second, _, torn = read(leases())
    assert list(first.values())[:5] == ["leases/a.pdf", "41000", "2027-05-02", "True", "the porter"]
    fields = [first[f"Rent {field}"] for field in ("unit", "text", "verdict", "quote", "page")]
    assert fields == ["€", "€41,000", "ok", "rent is €41,000", "3"]
    assert (second["Rent"], second["Ends"], second["Ends verdict"]) == ("-900.5", "", "not_stated")
    assert (torn["Rent verdict"], torn["error"]) == ("", "It cannot be read.")
    (row,) = read(one_column([cell("=1+1")], name="document"))
    assert (row["document 2"], row["document"]) == ("d/0", "'=1+1")


def test_a_data_frame_has_typed_columns():
    frame = leases().to_pandas()
    assert frame["Rent"].sum() == 40_099.5
    assert frame["Ends"].max() == pandas.Timestamp(2027, 5, 2)
    assert list(frame[frame["Pets"]].index) == ["leases/a.pdf"]
    assert list(frame.loc["leases/b #1 50%.pdf", ["Rent unit", "Rent verdict"]]) == ["€", "failed"]
    assert frame["error"].dropna().to_dict() == {"leases/torn.pdf": "It cannot be read."}


def test_a_data_frame_loses_no_column_digit_or_old_date():
    frame = one_column([cell(2**60 + 1)], "number", name="error").to_pandas()
    assert list(frame) == ["error", "error unit", "error verdict", "error 2"]
    assert frame["error"].iloc[0] == 2**60 + 1
    assert one_column([cell(date(1215, 6, 15))], "date").to_pandas()["A"].iloc[0].year == 1215
    assert Table(COLUMNS, []).to_pandas().empty
