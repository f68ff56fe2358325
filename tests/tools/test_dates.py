from datetime import date

import pytest

from lilith.core.errors import ToolError
from lilith.tools.dates import period


@pytest.mark.parametrize(
    ("spellings", "start", "end"),
    [
        (["2020", " 2020 "], "2020-01-01 00:00:00", "2020-12-31 23:59:59"),
        (["2020-02", "202002", "February 2020"], "2020-02-01 00:00:00", "2020-02-29 23:59:59"),
        (
            ["2020-08-01", "2020/8/1", "20200801", "1 August 2020", "aug 1st, 2020"],
            "2020-08-01 00:00:00",
            "2020-08-01 23:59:59",
        ),
        (
            ["2020-08-01T10:20:30Z", "2020-08-01 10:20:30 UTC", "20200801102030"],
            "2020-08-01 10:20:30",
            "2020-08-01 10:20:30",
        ),
    ],
)
def test_a_date_covers_all_that_it_names(spellings, start, end):
    assert {str(period(text, text, None)) for text in spellings} == {f"from {start} up to {end}"}


@pytest.mark.parametrize("text", ["01/02/2020", "2020-02-30", "last week", "20", "9999-12-31"])
def test_an_unclear_date_is_refused(text):
    with pytest.raises(ToolError, match="YYYY-MM-DD"):
        period("", text, None)


def test_the_runs_date_is_never_passed():
    as_of = date(2020, 3, 1)
    assert period("", "2021", as_of) == period("", "", as_of) == period("", "2020-03-01", None)
    with pytest.raises(ToolError, match="later than 2020-03-01"):
        period("2021", "", as_of)
