from pathlib import Path

import pytest

import lilith
from lilith import ModelError, ToolCall
from lilith.batches.misses import is_other_form
from tests.support.batches import Solver, results

READ = ToolCall("read_file", {"path": "a.txt"})
DAMAGED = ToolCall("read_file", {"path": "./b.xlsx"})
BROKEN = ToolCall("archive", {"year": 1})


@lilith.tool(read_only=True)
def archive(year: int) -> str:
    """Look a year up."""
    return f"Nothing was built in {1900 // (year - 1)}."


@pytest.mark.parametrize(
    ("answer", "gold", "same"),
    [
        ("12 km", "12", True),
        ("twelve", "12", True),
        ("17000", "17 thousand", True),
        ("25%", "0.25", True),
        ("3.1416", "3.14", True),
        ("pear, apple", "apple, pear", True),
        ("1 kg, 2 kg", "1, 2", True),
        ("Mrs Ada Arlen", "Ada Arlen", True),
        ("Arlen, Ada", "Ada Arlen", True),
        ("13", "12", False),
        ("-12", "12", False),
        ("120", "12", False),
        ("3.2", "3.14", False),
        ("1e400", "2.5", False),
        ("11 or 12", "12", False),
        ("not Ada Arlen", "Ada Arlen", False),
        ("apple, pear, plum", "apple, pear", False),
        ("pineapple", "apple", False),
        ("+", "-", False),
    ],
)
def test_the_right_value_in_another_form(answer, gold, same):
    assert is_other_form(answer, gold) is same


@pytest.mark.parametrize(
    ("calls", "gold", "arguments", "miss"),
    [
        ([READ], "Bo", {}, "form"),
        ([READ], "Ada Arlen", {"max_tool_calls": 1}, "budget"),
        ([ModelError("No.")], "Ada Arlen", {}, "no_answer"),
        ([DAMAGED], "Ada Arlen", {}, "file"),
        ([READ, BROKEN], "Ada Arlen", {}, "overlooked"),
        ([READ], "12400", {}, "overlooked"),
        ([BROKEN], "Ada Arlen", {}, "tool"),
        ([BROKEN, ToolCall("archive", {"year": 2})], "Ada Arlen", {}, "unknown"),
        ([READ], "400", {}, "unknown"),
        ([READ], "3", {}, "unknown"),
        ([READ], "Bo Tamm", {}, None),
    ],
)
def test_a_miss_is_sorted_by_what_its_journal_shows(batch, calls, gold, arguments, miss):
    Path("a.txt").write_text("ADA\nARLEN paid 12,400 crowns for 3 mills.")
    Path("b.xlsx").write_bytes(b"PK\x03\x04 cut off")
    lines = [*calls, "FINAL ANSWER: Bo Tamm"]
    model = Solver(lambda _, request: lines[len(results(request))])
    file = "b.xlsx" if DAMAGED in calls else "a.txt" if READ in calls else ""
    row = {"question": "Who built #1#?", "answer": gold, "file_name": file}
    assert batch([row], model, tools=[archive], **arguments)[0]["miss"] == miss


def test_the_score_shows_the_counts_also_with_a_damaged_journal(gaia, batch, out):
    batch(3, Solver(lambda n, _: "FINAL ANSWER: 7919.001"))
    next(out.glob("runs/t2/*/journal.jsonl")).write_text("garbage\n")
    shown = gaia("score", "out").stdout
    assert "2  Wrong, with no sign of why" in shown and "1  The right value in the wrong" in shown
