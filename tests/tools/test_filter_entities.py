import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.core.errors import ToolError
from lilith.tools.filter_entities import filter_entities, read_condition
from tests.support.tools import Bench


@pytest.mark.parametrize(
    ("value", "test", "verdict"),
    [
        ("9", "< 10", True),
        (0, "== 0.0", True),
        ("1,234", "≥ 1234", True),
        ("$1.2 million", "> 900000", True),
        ("€5", "> $3", None),
        ("5 km", "> 3 km", True),
        ("5 km", "> 300 m", None),
        ("1,5", "> 1", None),
        ("c. 1900", "= 1900", None),
        ("Dune", "= 1984", False),
        ("3 March 2020", "<= 2020", True),
        ("2020-03-03", "> 2020", False),
        (2020, "< 2020-06-01", None),
        (2019, "< 2020-06-01", True),
        ("01/02/2020", "< 2020-01-15", None),
        (" FRANCE ", "is 'France'", True),
        ("Spain", "!= France", True),
        (False, "= false", True),
        (None, "!= France", None),
        ("Korea, South", 'in ["Korea, South", Japan]', True),
        ("Korea", "not in (Japan, Korea)", False),
        ("If a=b", 'contains "A=B"', True),
        ("Trinidad and Tobago", "= Trinidad and Tobago", True),
        (["Ada", "Bo"], "= bo", True),
        (["Ada", "Bo"], "not contains Ad", False),
        ([], "contains Ada", False),
    ],
)
def test_a_condition(value, test, verdict):
    assert read_condition(f"the field {test}").holds({"The_Field": value}) is verdict


@pytest.mark.parametrize("text", ["", "recent", "> 5", "year >", "a > 1 and a < 5", "1 < a < 5"])
def test_an_unclear_condition_is_refused(text):
    with pytest.raises(ToolError, match="FIELD OPERATOR VALUE"):
        read_condition(text)


async def test_the_counts_and_what_could_not_be_decided(tmp_path):
    records = [
        {"year": 2001, "type": "article"},
        {"year": 1999},
        {"year": 2005, "type": "Editorial"},
        {"year": "unknown", "type": "article"},
    ]
    rules = {"keep": ["year >= 2000"], "drop": ["type = editorial"]}
    with Bench(tmp_path, filter_entities) as bench:
        report = json.loads(await bench.text("filter_entities", records=records, **rules))
    assert report == {
        "counts": {"given": 4, "kept": 1, "dropped": 2, "undecided": 1},
        "dropped_by": {"year >= 2000": 1, "type = editorial": 1},
        "undecided": [{"record": records[3], "missing_or_not_comparable": ["year >= 2000"]}],
        "kept": records[:1],
    }


def test_a_misspelt_field_is_an_error():
    with pytest.raises(ToolError, match="They have: year"):
        filter_entities([{"year": 1}], keep=["yaer > 0"])


@given(st.lists(st.integers(-3000, 3000)), st.integers(-3000, 3000))
def test_keeping_and_dropping_part_the_records(numbers, limit):
    records, rule = [{"n": number} for number in numbers], [f"n > {limit}"]
    assert json.loads(filter_entities(records, keep=rule))["kept"] == [
        record for record in records if record["n"] > limit
    ]
    assert json.loads(filter_entities(records, drop=rule))["kept"] == [
        record for record in records if record["n"] <= limit
    ]
