"""Which cells of a table are values, and which name its rows."""

import pytest

import lilith
from lilith.documents.tables import read_tables

FILES = {
    "costs.csv": "Costs,Revenue,Region\n3120.25,4812.5,North\n1845.5,2967.75,South\n",
    "costs.md": "| Costs | Revenue | Region |\n|---|---|---|\n"
    "| 3120.25 | 4812.5 | North |\n| 1845.5 | 2967.75 | South |\n",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("column", "verdict"), [("Costs", "ok"), ("Revenue", "failed")])
def test_an_amount_in_the_first_column_goes_by_its_heading(name, column, verdict):
    answer = f'{column} in South came to 1,845.5 [1].\n\n[1] {name} "1845.5 | 2967.75 | South"'
    model = lilith.ScriptedModel(lambda request: answer)
    files = {name: FILES[name]}
    result = lilith.ask("How did South do?", files=files, model=model, builtin_tools=["read_file"])
    assert [finding.verdict for finding in result.audit] == [verdict]


@pytest.mark.parametrize("key", ["1042", "3.1", "2024", "(2)"])
def test_a_key_in_the_first_column_names_its_row(key):
    (table,) = read_tables(f"| No. | Item | Price |\n|---|---|---|\n| {key} | Clay | 12.50 |")
    assert table.rows[0].labels == [key, "Clay"]


def test_headings_that_span_groups_of_columns_need_no_corner():
    (table,) = read_tables(
        "Year to June 2024\tYear to June 2025\n($ million)\tEBIT\tNet\tEBIT\tNet\n"
        "Profit\t910\t805\t1,200\t1,048\n"
    )
    assert table.headings_of(1) == ["Year to June 2024", "Net"]
    assert table.headings_of(3) == ["Year to June 2025", "Net"]
