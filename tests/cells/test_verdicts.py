"""Each cell is audited alone. The lease is invented, and the cases are model-labelled."""

from datetime import date

import pytest

from lilith.audit.evidence import Evidence, readings_of
from lilith.audit.source_lines import split_sources, split_working
from lilith.cells.columns import parse_column
from lilith.cells.entries import find_entries
from lilith.cells.values import read_value, unit_of
from lilith.cells.verdicts import audit_row

LEASE = """Made this 20th day of May, 2024 between Ann Brask and Orby Mills Ltd.

The rent is €3,400 a month. The lease lasts three (3) years. No pets are allowed.
The laws of the State of New York govern it.

| € thousands | 2025 | 2024 |
|---|---|---|
| Turnover | 8,431 | 7,602 |
"""
TURNOVER = "Turnover | 8,431 | 7,602"


def verdict(column, value, quote, more=""):
    column = parse_column(column)
    reply = f'{column.name}: {value} [1]\n\n[1] lease.md "{quote}"\n{more}'
    answer, quotes = split_sources(reply)
    evidence = Evidence(column.question, list(readings_of("lease.md", LEASE)))
    found = audit_row(answer, [column], quotes, evidence, split_working(reply)[1])
    assert all(answer.startswith(each.text, each.start) for each in found.findings)
    return found.findings[-1].verdict


@pytest.mark.parametrize(
    ("column", "right", "wrong", "quote"),
    [
        ("Rent (number): How much?", "€3,400", "€4,300", "rent is €3,400"),
        ("Rent (number): How much?", "€3,400", "$3,400", "rent is €3,400"),
        ("Rent (number): Is it 9,000?", "3400", "9,000", "rent is €3,400"),
        ("Term (number): How long?", "3 years", "5 years", "three (3) years"),
        ("Made (date): When?", "2024-05-20", "2024-05-02", "20th day of May, 2024"),
        ("Made (date): When?", "20 May 2024", "May 2024", "20th day of May, 2024"),
        ("Term: How long?", "3 years", "3,400 days", "lasts three (3) years"),
        ("Rent: How much?", "€3,400 a month", "3 years", "rent is €3,400 a month"),
        ("Made: When?", "on 20 May 2024", "on 21 May 2024", "20th day of May, 2024"),
        ("Law: Which?", "New York", "New Jersey", "State of New York govern"),
        ("Tenant: Who?", "Orby Mills", "Ann Brask", "and Orby Mills Ltd"),
        ("Pets (yes/no): Allowed?", "No", "Perhaps", "No pets are allowed"),
        ("Paid (weekly|monthly): When?", "Monthly", "yearly", "€3,400 a month"),
        ("Sales (number): What was turnover in 2025?", "€8.431m", "€7.602m", TURNOVER),
        ("Sales (number): What was turnover in 2025?", "8,431 thousand", "8,431", TURNOVER),
    ],
)
def test_only_a_value_that_its_quote_bears_out_gets_a_tick(column, right, wrong, quote):
    assert verdict(column, right, quote) == "ok"
    assert verdict(column, wrong, quote) != "ok"
    assert verdict(column, right, "words that stand nowhere") == "failed"


def test_a_number_may_be_worked_out():
    asked = "Rent (number): How much a year?", "€40,800", "rent is €3,400 a month"
    assert verdict(*asked, "[=] 12 × 3,400 = 40,800") == "ok"
    assert verdict(*asked) != "ok"


@pytest.mark.parametrize(
    ("kind", "text", "value", "unit"),
    [
        ("number", "$4.8 billion", 4_800_000_000, "$"),
        ("number", "-2.5%", -2.5, "%"),
        ("number", "three (3) years", 3, "years"),
        ("number", "one year", 1, "year"),
        ("number", "€900 in 2024", 900, "€"),
        ("number", "5 to 7", None, ""),
        ("date", "May 2, 2027", date(2027, 5, 2), ""),
        ("date", "03/04/2026", None, ""),
        ("date", "31 February 2026", None, ""),
        ("yes/no", "No, never.", False, ""),
    ],
)
def test_a_value_is_read_as_its_type(kind, text, value, unit):
    assert read_value(text, parse_column(f"A ({kind}): B")) == value
    assert kind != "number" or unit_of(text) == unit


@pytest.mark.parametrize(
    "line",
    ["Rent: 5 [1]", "- **rent:** 5 [1]", "2. **Rent** (number): 5 [1]", "| Rent | 5 [1] |"],
)
def test_a_line_is_found_as_models_write_it(line):
    columns = [parse_column("Rent (number): A"), parse_column("Rent review: B")]
    entries = find_entries(f"Here they are.\n{line}\nRent review: Not stated.", columns)
    assert entries["Rent"].text == "5"
    assert entries["Rent review"].is_not_stated


def test_two_cells_may_rest_on_the_same_quote():
    columns = [parse_column("Landlord: Who?"), parse_column("Tenant: Who?")]
    source = 'lease.md "between Ann Brask and Orby Mills Ltd"'
    reply = f"Landlord: Ann Brask [1]\nTenant: Orby Mills [2]\n\n[1] {source}\n[2] {source}"
    answer, quotes = split_sources(reply)
    found = audit_row(answer, columns, quotes, Evidence("", list(readings_of("lease.md", LEASE))))
    assert [finding.verdict for finding in found.findings] == ["ok", "ok"]


def test_a_right_value_with_the_wrong_quote_is_told_where_it_stands():
    column = parse_column("Law: Which laws govern it?")
    answer, quotes = split_sources('Law: New York [1]\n\n[1] lease.md "No pets are allowed"')
    evidence = Evidence("", list(readings_of("lease.md", LEASE)))
    (finding,) = audit_row(answer, [column], quotes, evidence).findings
    assert finding.verdict == "untraced" and "State of New York govern" in finding.why


CONTRACT = """This contract is made on 4 June 2023 by Orby Mills, a Vermont firm, and Ann Brask.

Brask weaves the cloth. Orby pays her each month. Either side may give notice by post.

The looms stay in the shed. Brask may not sublet the shed to other weavers.

The wool is delivered in bales. No dye is used.

Disputes

This contract is governed by the laws of the State of

Maine.

Deliveries of the cloth begin on July 9, 2023. The cloth is sent by barge.
"""
LAW = "Law: Which state's law governs the contract?"
BEGIN = "Start (date): When do deliveries of cloth begin?"
SUBLET = "Sublet (yes/no): May the shed be sublet to others?"


def finding(column, value, quote, document=CONTRACT):
    column = parse_column(column)
    answer, quotes = split_sources(f'{column.name}: {value} [1]\n\n[1] deal.md "{quote}"')
    evidence = Evidence("", list(readings_of("deal.md", document)))
    return audit_row(answer, [column], quotes, evidence).findings[-1]


@pytest.mark.parametrize(
    ("column", "value", "quote", "better"),
    [
        (LAW, "Vermont", "Orby Mills, a Vermont firm", "State of Maine"),
        (BEGIN, "4 June 2023", "is made on 4 June 2023", "July 9, 2023"),
        (SUBLET, "yes", "Either side may give notice by post", "may not sublet"),
    ],
)
def test_a_true_quote_gets_no_tick_where_another_sentence_answers_the_question(
    column, value, quote, better
):
    found = finding(column, value, quote)
    assert (found.verdict, found.passage) == ("untraced", "") and better in found.why


@pytest.mark.parametrize(
    ("column", "value", "quote"),
    [
        (LAW, "Maine", "the laws of the State of Maine"),
        (BEGIN, "9 July 2023", "begin on July 9, 2023"),
        (SUBLET, "no", "Brask may not sublet the shed"),
        ("Seat: Where is the buyer incorporated?", "Vermont", "Orby Mills, a Vermont firm"),
        ("Signed (date): When was the contract signed by law?", "4 June 2023", "on 4 June 2023"),
    ],
)
def test_a_quote_keeps_its_tick_where_nothing_fits_better(column, value, quote):
    assert finding(column, value, quote).verdict == "ok"


def test_a_poor_quote_keeps_its_tick_where_the_best_sentence_has_the_same_value():
    document = CONTRACT.replace("Maine", "Vermont")
    assert finding(LAW, "Vermont", "Orby Mills, a Vermont firm", document).verdict == "ok"


def test_a_date_is_told_where_it_stands_in_another_spelling():
    found = finding(BEGIN, "9 July 2023", "The wool is delivered in bales")
    assert found.verdict == "untraced" and "July 9, 2023" in found.passage


def test_a_letters_date_is_told_where_it_stands():
    found = finding(BEGIN, "2 May 2021", "No dye is used", f"May 2, 2021\n\n{CONTRACT}")
    assert found.verdict == "untraced" and found.passage.startswith("May 2, 2021")


@pytest.mark.parametrize("label", ["(g)", "iv)", "12.3", "•"])
def test_a_clause_with_a_hanging_label_is_read_to_its_end(label):
    clause = f"{label}\tThis contract is governed by the laws of the State of\nVermont."
    document = f"{CONTRACT.partition('Disputes')[0]}{clause}"
    assert finding(LAW, "Vermont", "Orby Mills, a Vermont firm", document).verdict == "ok"
    assert finding(LAW, "Brask", "Brask weaves the cloth", document).why.endswith('Vermont."')
