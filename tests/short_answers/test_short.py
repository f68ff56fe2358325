import json
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lilith.gaia import is_correct
from lilith.short_answers.extraction import (
    MAX_ANSWER_CHARS,
    normal_form,
    short_answer,
    stated_count,
)
from lilith.short_answers.shape import shape_complaint

TABLE = Path(__file__).parents[2] / "fixtures/answers.jsonl"
CASES = [json.loads(line) for line in TABLE.read_text("utf-8").splitlines()]
QUESTIONS = st.sampled_from(sorted({case["question"] for case in CASES}))
PIECES = [
    "FINAL ANSWER:",
    "**",
    "\\boxed{",
    " million",
    " km",
    "five",
    "[1]",
    *"\n ,.;-$%\"'`_{}019e",
]
SCRAPS = st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["reply"][:50])
def test_the_regression_table(case):
    question, answer = case["question"], case["answer"]
    assert short_answer(question, case["reply"]) == answer
    if answer is not None:
        assert short_answer(question, f"FINAL ANSWER: {answer}") == answer
        assert shape_complaint(question, answer) is None


def test_a_unit_that_was_not_asked_for_is_neither_converted_nor_hidden():
    assert short_answer("How many metres is the route?", "FINAL ANSWER: 4 km") == "4 km"


def test_an_essay_after_the_marker_is_no_short_answer():
    assert short_answer("Who?", "FINAL ANSWER: " + "a" * (MAX_ANSWER_CHARS + 1)) is None


@given(
    QUESTIONS, st.decimals(-(10**9), 10**9, places=3) | st.integers(), st.sampled_from(["", "**"])
)
def test_a_number_is_never_changed(question, number, mark):
    assert short_answer(question, f"Done.\n{mark}FINAL ANSWER: {number}{mark}") == str(number)


@given(QUESTIONS, st.lists(st.integers(0, 9999).map(str), min_size=2), st.sampled_from([",", ", "]))
def test_a_right_list_stays_right(question, items, separator):
    truth = separator.join(items)
    if "separator" not in question:
        assert is_correct(short_answer(question, f"FINAL ANSWER: {truth}"), truth)


@given(QUESTIONS | st.text(), SCRAPS)
def test_any_reply_gives_one_trimmed_line_or_nothing(question, reply):
    answer = short_answer(question, reply)
    assert answer is None or (answer == answer.strip() != "" and "\n" not in answer)
    assert isinstance(normal_form(reply), str)
    complaint = shape_complaint(question, reply, "number")
    assert complaint is None or complaint.endswith(".")


@pytest.mark.parametrize(
    "spellings",
    [
        ["1,200", "1200", "1200.0", "$1,200.00", "1.2e3", "**1200**", "1200."],
        ["5", "five", "+5"],
        ["0", "-0.0"],
        ["0.5", ".50"],
        ["St. Louis", "st louis", "ST.LOUIS."],
        ["O’Neill", "O'Neill", "oneill"],
        ["sea gull", "Sea-gull", "seagull"],
        ["a, b", "A;B", "a ,b"],
        ["1.0, 2", "1;2"],
        ["42 km", "42km", "42.0 KM"],
        ["Zürich", "Zu\u0308rich"],
    ],
)
def test_spellings_of_one_answer_share_a_vote(spellings):
    assert len(set(map(normal_form, spellings))) == 1


def test_different_answers_do_not():
    answers = ["1.5", "15", "1, 5", "1 5", "1/5", "1-5", "-3", "3", "3 million", "3 km", "3 m"]
    answers += ["007", "7", "a, b", "b, a", "C", "C++", "C#", "?", "!", "10²", "102", "x-1", "x+1"]
    assert len(set(map(normal_form, answers))) == len(answers)


@given(st.integers(), st.integers(0, 5))
def test_the_normal_form_of_a_number_keeps_its_value(digits, places):
    number = Decimal(f"{digits}e-{places}")
    assert Decimal(normal_form(f"{number:,f}")) == number


@pytest.mark.parametrize(
    ("reply", "count"),
    [
        ("In 1931 the yard had 1,240 workers [1].", "1240"),
        ("It had 12 or 13 workers.", None),
        ("It had more than 12 workers.", None),
        ("It had 2 dozen workers.", None),
        ("I could not open page 3.", None),
        ("It had 12.5% more workers.", None),
    ],
)
def test_a_plain_sentence_gives_its_only_count(reply, count):
    assert stated_count("How many workers had the yard in 1931?", reply) == count
    assert stated_count("Who led the yard in 1931?", reply) is None
