import pytest

from lilith.short_answers.shape import shape_complaint

ALPHABETICAL = "Which are they? Give a comma-separated list in alphabetical order."


@pytest.mark.parametrize(
    ("question", "wrong", "right", "cause"),
    [
        ("How many boats are listed?", "Dale", "12", "a number"),
        ("How many boats are listed?", "several", "none", "a number"),
        ("How many boats or rafts are listed?", "There are 12 boats", "12", "sentence"),
        ("Ann, who rows, keeps a log. In it, how many boats sank?", "the ferry", "1", "a number"),
        ("In what year did the mill close?", "Lyon", "44 BC", "a year"),
        ("In which year did the mill close?", "3 May 1904", "1904", "a year"),
        (ALPHABETICAL, "pear, apple", "apple, pear", "alphabetical"),
        ("List the fruits alphabetically.", "pear, apple", "apple, pear", "alphabetical"),
        ("List them in alphabetical order, separated by commas.", "b, a", "a, b", "alphabetical"),
        ("List them in reverse alphabetical order.", "a, b", "b, a", "reverse"),
        ("List the pages in ascending order.", "10, 9", "9, 10", "ascending"),
        ("List the totals in descending order.", "-2; 1.5", "1.5; -2", "descending"),
        ("Give a comma-separated list of the crew.", "- Ann\n- Tom", "Ann, Tom", "one line"),
        ("What is the mean? Round to two decimal places.", "3.14159", "3.1", "2 decimal places"),
        ("What is the mean, to the nearest tenth?", "3.14", "3.10", "1 decimal place."),
        ("What is the mean? Round to the nearest integer.", "3.5", "4.0", "whole number"),
        ("How many came, to the nearest hundred?", "1,250", "1,300", "nearest 100"),
        ("Add them, then halve. Round to one decimal place.", "3.25", "3.3", "1 decimal place"),
        ("How many metres is the route?", "4 km", "4000", "metres"),
        ("What did it weigh, in kg?", "9 pounds", "4 kilograms", "kg"),
        ("How far is it? Give no units.", "4 km", "4", "without km"),
        ("How far is it? Include the unit.", "4", "4 km", "unit"),
    ],
)
def test_a_clear_miss_is_named(question, wrong, right, cause):
    assert cause in shape_complaint(question, wrong)
    assert shape_complaint(question, right) is None


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ('Who wrote "How many roads?"', "Dale"),
        ("Who knew how many boats sank?", "Dale"),
        ("How many boats sank? Who owned the largest?", "Dale"),
        ("How many boats sank? Give the name of the owner of the last one.", "Dale"),
        ("Count the boats of each owner. Name the owner with the most.", "Dale"),
        ("Who won, and how many points did she score?", "Dale, 12"),
        ("How many boats sank? If you cannot tell, answer Unsure.", "Unsure"),
        ("How many boats sank? Answer in French.", "douze"),
        ("How many boats sank? A) few B) many", "B"),
        ("How many primes are there?", "infinitely many"),
        ("How many edges has a tree?", "n-1"),
        ("How much salt goes in?", "a pinch"),
        ("What year of the zodiac was it?", "Dragon"),
        ("Which year's winner was youngest?", "Dale"),
        ("In what year and month did it close?", "May 1904"),
        (ALPHABETICAL, "apple"),
        (ALPHABETICAL, "Ann Zeller, Tom Abel"),
        (ALPHABETICAL, "Tom Abel, Ann Zeller"),
        (ALPHABETICAL, "The Anchor, Bell"),
        (ALPHABETICAL, "Zanzibar, Åland"),
        (ALPHABETICAL, "Newark, New York"),
        (ALPHABETICAL, "Abel, Tom; Zeller, Ann"),
        ("List the capitals in alphabetical order by country.", "Vienna, Brussels"),
        ("List the capitals of the countries in alphabetical order.", "Vienna, Brussels"),
        ("Take the crew in alphabetical order. List their home towns.", "York, Bath"),
        ("List the ids in ascending order of price.", "9, 2"),
        ("List the years, with the totals in descending order.", "1904, 1910"),
        ("Round each price to the nearest integer. What is the mean?", "3.5"),
        ("What is the mean of the prices, once each is cut to one decimal place?", "3.55"),
        ("How many thousand hours is it? Round to the nearest 1000 hours.", "17"),
        ("What is the length in angstroms, rounded to the nearest picometer?", "1.456"),
        ("What is the share? Give a percentage to the nearest tenth of a percent.", "3.1"),
        ("Which version first printed two decimal places?", "1.234"),
        ("How long did the trip in miles take?", "3 hours"),
        ("How many boats are in the unit with the red sign?", "4"),
        ("How far is it? Include units if there are any.", "4"),
    ],
)
def test_a_right_answer_is_never_rejected(question, answer):
    assert shape_complaint(question, answer) is None


def test_a_models_opinion_counts_only_where_the_rules_cannot_tell():
    assert shape_complaint("What stands against the entry?", "a kettle") is None
    assert "a number" in shape_complaint("What stands against the entry?", "a kettle", "number")
    assert "a number" in shape_complaint("How many boats sank?", "Dale", "text")
    assert shape_complaint("List the crew.", "Dale", "number") is None
