import pytest

from lilith import UsageError
from lilith.cells.columns import Column, checked_columns, parse_column


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("Keys: Who: and why?", Column("Keys", "Who: and why?")),
        (" Rent  (Number) : How much?", Column("Rent", "How much?", "number")),
        ("Pets (Yes / No): Any?", Column("Pets", "Any?", "yes/no")),
        ("Rent (EUR) (number): How much?", Column("Rent (EUR)", "How much?", "number")),
        ("Odds (1:2 | 1:3): Which?", Column("Odds", "Which?", "choice", ("1:2", "1:3"))),
    ],
)
def test_a_column_is_read_as_typed_and_written_back(text, column):
    assert parse_column(text) == column
    assert parse_column(str(column)) == column


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("What is the rent?", "no column"),
        ("Rent:", "lacks its question"),
        ("(date): When?", "lacks its name"),
        ("Rent (numbr): How much?", "unknown type"),
        ("Rent: " + "x" * 5000, "over 4,000"),
    ],
)
def test_a_wrong_column_names_its_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse_column(text)


def test_two_columns_cannot_share_a_name():
    with pytest.raises(UsageError, match="Two columns"):
        checked_columns([Column("Rent", "Yearly?"), Column("rent", "Monthly?")])
