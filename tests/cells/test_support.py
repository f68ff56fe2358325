"""A tick needs the very value that the quote gives. The cases are invented, and model-labelled."""

from datetime import date

import pytest

import lilith

ACCOUNTS = """Results (in thousands of euros)

| | 2024 | 2023 |
|---|---|---|
| Net result | (4,120) | 870 |
| Finance costs | (708) | (250) |
| Earnings per share | (0.42) | 0.09 |
| Employees | 312 | 298 |
"""
NET = "Net (number): What was the net result in 2024?"
NET_ROW = "Net result | (4,120) | 870"
GERMAN = "Die Miete ist 1.234,56 EUR. "
NUMBER = "A (number): How much?"
TEXT = "A: Which?"


@pytest.fixture
def fill(tmp_path):
    def cell_of(column, written, quote, document=None):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        (folder / "doc.md").write_text(document or f"{quote}.")
        name = column.split(" (")[0].split(":")[0]
        marker = "" if "[1]" in written or not quote else " [1]"
        source = f'[1] doc.md "{quote}"' if quote else ""
        model = lilith.ScriptedModel(lambda _: f"{name}: {written}{marker}\n\n{source}")
        (row,) = lilith.table(folder, [column], agent=lilith.Agent(model=model)).rows
        return row.cells[name], len(model.requests)

    return cell_of


@pytest.mark.parametrize(
    ("column", "written", "quote", "document", "value", "unit"),
    [
        (NET, "€(4,120) thousand", NET_ROW, ACCOUNTS, -4_120_000, "€"),
        (NET, "(€4,120 thousand)", NET_ROW, ACCOUNTS, -4_120_000, "€"),
        ("A (number): Finance costs?", "€708k", "Finance costs | (708)", ACCOUNTS, 708_000, "€"),
        ("A (number): Per share?", "-€0.42", "per share | (0.42)", ACCOUNTS, -0.42, "€"),
        ("A (number): Staff?", "312 employees", "Employees | 312", ACCOUNTS, 312, "employees"),
        (NUMBER, "3.500 Euro", "Kaution: 3.500 Euro", f"{GERMAN}Kaution: 3.500 Euro", 3500, "€"),
        (NUMBER, "€3,500", "Kaution: 3.500 Euro", f"{GERMAN}Kaution: 3.500 Euro", 3500, "€"),
        (NUMBER, "3,125 %", "Der Zins ist 3,125 %", f"{GERMAN}Der Zins ist 3,125 %", 3.125, "%"),
        (NUMBER, "412 T€", "Der Gewinn war 412 T€", None, 412_000, "€"),
        (NUMBER, "4,8 Mio. EUR", "Der Umsatz war 4,8 Mio. EUR", None, 4_800_000, "€"),
        (NUMBER, "0·72", "The hazard ratio was 0·72", None, 0.72, ""),
        (NUMBER, "212 (44%)", "Of the adults, 212 (44%) were women", None, 212, ""),
        (NUMBER, "CAD 3.2 million", "Cash was CAD 3.2 million", None, 3_200_000, "CAD"),
        (NUMBER, "85.5 m²", "The floor has 85.5 m²", None, 85.5, "m²"),
        (NUMBER, "£2 million", "Liability for any loss is £2 million", None, 2_000_000, "£"),
        ("A (date): When?", "31 March 2029", "Ende am 31. März 2029", None, date(2029, 3, 31), ""),
        ("A (yes/no): May it?", "No, never", "It may not be let", None, False, ""),
        ("A (weekly|monthly): When?", "Weekly, ahead", "It is paid weekly", None, "weekly", ""),
        ("A (given|not given): Was it?", "not given", "It was not given", None, "not given", ""),
        (TEXT, "Not given to minors", "It is not given to minors", None, "Not given to minors", ""),
        (TEXT, "\n- Ann [1]\n- Tom [1]", "Ann and Tom stand surety", None, "Ann; Tom", ""),
        (TEXT, "Ann [1]\n   Tom [1]", "Ann and Tom stand surety", None, "Ann; Tom", ""),
    ],
)
def test_a_sound_cell_has_its_value_after_one_call(
    fill, column, written, quote, document, value, unit
):
    cell, calls = fill(column, written, quote, document)
    assert (cell.value, cell.unit, cell.verdict, calls) == (value, unit, "ok", 1)


@pytest.mark.parametrize(
    "spelling",
    ["21-Jul-98", "21JUL1998", "7/21/98", "07-21-98", "21.07.98", "1998.07.21", "21 July '98"],
)
def test_a_date_may_be_copied_or_spelt_out(fill, spelling):
    for written in (spelling, "21 July 1998"):
        cell, calls = fill("A (date): When?", written, f"It was signed on {spelling}")
        assert (cell.value, cell.verdict, calls) == (date(1998, 7, 21), "ok", 1)
    assert (
        fill("A (date): When?", "21 July 1999", f"It was signed on {spelling}")[0].verdict != "ok"
    )


def test_the_model_may_name_the_century_of_a_short_year(fill):
    cell, _ = fill("A (date): When was she born?", "21 July 1945", "She was born on 7/21/45")
    assert (cell.value, cell.verdict) == (date(1945, 7, 21), "ok")


def test_a_figure_under_the_wrong_quote_is_shown_its_own_sentence(fill):
    lease = "The shed is let from 29 March 2011.\n\nTexas law governs it."
    cell, _ = fill("A (date): From when is it let?", "29 March 2011", "Texas law governs", lease)
    assert cell.verdict != "ok" and 'The document has: "The shed is let from' in cell.why


@pytest.mark.parametrize(
    ("column", "right", "wrong", "quote"),
    [
        (TEXT, "Ohio law", "Texas law", "It is under the laws of Ohio"),
        (TEXT, "NCT01234567", "NCT07654321", "It is registered as NCT01234567"),
        (TEXT, "Unit 4B", "Unit 4C", "The shed is Unit 4B in the yard"),
        (TEXT, "Ann Brask", "Ann Weller", "Ann B. Brask and Tom Weller sign"),
        (TEXT, "the tenant", "the landlord", "The Tenant does all repairs"),
        (TEXT, "systolic blood pressure", "diastolic blood pressure", "in systolic blood pressure"),
        (TEXT, "may not underlet", "may underlet", "It shall not underlet the shed"),
        (TEXT, "36 months", "3 months", "The term is three (3) years"),
        (NUMBER, "£41,000 a year", "£41,000 per month", "It pays £41,000 per annum"),
        (NUMBER, "50 µg", "50 mg", "The dose was 50 µg daily"),
        (NUMBER, "C$3.2 million", "US$3.2 million", "Cash was CAD 3.2 million"),
        (NUMBER, "-5.2 mmHg", "5.2 mmHg", "The change was −5.2 mmHg"),
        (NUMBER, "2015", "2015 (44%)", "Of the visits, 2015 (44%) were short"),
        ("A (number): How did sales change?", "-12.5%", "12.5%", "Sales fell by 12.5%"),
        ("A (date): End?", "2029-02-28", "2029-03-01", "自2024年3月1日起至2029年2月28日止"),
        ("A (yes/no): May it?", "Yes, in part", "Yes and no", "It may be let in part"),
        ("A (weekly|monthly): When?", "weekly", "monthly", "It is paid weekly"),
        ("A (weekly|monthly): When?", "weekly", "weekly, monthly", "It is paid weekly"),
    ],
)
def test_a_near_miss_gets_no_tick(fill, column, right, wrong, quote):
    assert fill(column, right, quote)[0].verdict == "ok"
    assert fill(column, wrong, quote)[0].verdict in ("untraced", "failed")


@pytest.mark.parametrize(
    ("column", "written", "quote", "document", "cause"),
    [
        (NET, "€4,120 thousand", NET_ROW, ACCOUNTS, "lacks its minus"),
        (NUMBER, "3.500 Euro", "Kaution: 3.500 Euro", None, "the point in 3.500"),
        ("A (date): When?", "3 April 2024", "Signed on 03/04/2024", None, "the month first"),
    ],
)
def test_a_doubt_names_its_cause(fill, column, written, quote, document, cause):
    cell, _ = fill(column, written, quote, document)
    assert cell.verdict == "untraced" and cause in cell.why


@pytest.mark.parametrize(
    "written", ["Not reported", "Not explicitly stated", "Unknown", "No mention of it", "N/A"]
)
def test_other_words_for_not_stated_are_not_read_as_no(fill, written):
    cell, calls = fill("A (yes/no): May it?", written, "", "The shed is red.")
    assert (cell.value, cell.verdict, calls) == (None, "not_stated", 1)


def test_a_model_is_not_led_to_a_rival_sentence(fill):
    lease = "It pays £41,000.\n\nIf the yearly rent is late, it owes £250."
    cell, calls = fill("A (number): What is the yearly rent?", "£41,000", "It pays £41,000", lease)
    assert (cell.value, cell.verdict, calls) == (41_000, "untraced", 1)


@pytest.mark.parametrize("column", ["Rent（number）：How much?", "Rent [Number]: How much?"])
def test_a_type_may_stand_in_other_brackets(tmp_path, column):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "a.txt").write_text("The rent is 500 euros.")
    model = lilith.ScriptedModel(['Rent: 500 euros [1]\n\n[1] a.txt "rent is 500 euros"'])
    table = lilith.table(tmp_path / "docs", [column], agent=lilith.Agent(model=model))
    assert table.rows[0].cells["Rent"].value == 500
