"""Invented documents in four fields and five layouts, for `benchmarks.audit`."""

import csv
import io
import random
import re
from dataclasses import dataclass
from itertools import product

from lilith.documents import formats

LAYOUTS = ("markdown", "csv", "tabs", "periods in rows", "spanning")


@dataclass(frozen=True)
class Measure:
    """A row of a table, or a fact in its prose."""

    label: str  # as the document has it
    synonym: str  # as a writer may put it
    size: int


@dataclass(frozen=True)
class Field:
    """What the documents of one field are about."""

    name: str
    subjects: tuple[str, ...]
    title: str
    caption: str
    period_heading: str
    periods: tuple[str, ...]
    groups: dict[str, str]  # each heading that spans, and how a sentence names it
    measures: tuple[Measure, ...]
    prose: str
    facts: tuple[Measure, ...]  # which fill the prose
    currency: str = ""
    power: int = 0  # of ten, by which the table's numbers are multiplied


FIELDS = (
    Field(
        "accounts",
        ("Norvale", "Teskin", "Halbrook", "Ostrava Mills"),
        "{}: annual report",
        "Statement of income (in millions of dollars)",
        "Year",
        ("2022", "2023", "2024"),
        {"Domestic": "in the domestic business", "Overseas": "in the overseas business"},
        (
            Measure("Revenue", "sales", 9400),
            Measure("Cost of sales", "cost of goods sold", 4700),
            Measure("Operating income", "operating profit", 1350),
            Measure("Net income", "net profit", 640),
            Measure("Research and development", "R&D spending", 290),
        ),
        "The order backlog stands at {}. The pension deficit is {}.",
        (Measure("order backlog", "backlog", 3300), Measure("pension deficit", "deficit", 450)),
        currency="$",
        power=6,
    ),
    Field(
        "trial",
        ("ALDER", "BEACON", "CORVUS", "DELPHI"),
        "The {} trial: results",
        "Table 2. Symptoms recorded in patients' diaries (number of reports)",
        "Visit",
        ("Week 12", "Week 24", "Week 36"),
        {"Treatment": "in the treatment arm", "Placebo": "in the placebo arm"},
        (
            Measure("Reports of any symptom", "all symptom reports", 7600),
            Measure("Headache reports", "headaches", 3100),
            Measure("Nausea reports", "cases of nausea", 1300),
            Measure("Fatigue reports", "complaints of tiredness", 560),
            Measure("Rash reports", "skin rashes", 240),
        ),
        "The number screened was {}. The number randomised was {}.",
        (
            Measure("number screened", "screened total", 5200),
            Measure("number randomised", "randomised total", 880),
        ),
    ),
    Field(
        "census",
        ("Westmark", "Eldham", "Carrow", "Lindsey Vale"),
        "Census of {}",
        "Population and housing (in thousands)",
        "Census",
        ("2001", "2011", "2021"),
        {"Urban": "in urban areas", "Rural": "in rural areas"},
        (
            Measure("Resident population", "the number of inhabitants", 8800),
            Measure("Households", "the household count", 3500),
            Measure("Foreign-born residents", "the population born abroad", 1250),
            Measure("Students", "student numbers", 590),
            Measure("Vacant dwellings", "empty homes", 230),
        ),
        "The electoral roll is {}. The commuter count is {}.",
        (Measure("electoral roll", "roll", 5600), Measure("commuter count", "commuter total", 870)),
        power=3,
    ),
    Field(
        "lease",
        ("Quayside", "Millgate", "Fernhill", "Stanner Yard"),
        "Lease of {}",
        "Schedule 1. Yearly payments (in euros)",
        "Year",
        ("2025", "2026", "2027"),
        {"Warehouse": "for the warehouse", "Offices": "for the offices"},
        (
            Measure("Total payable", "the total due", 310_000),
            Measure("Base rent", "rent", 140_000),
            Measure("Service charge", "service costs", 38_000),
            Measure("Insurance premium", "insurance", 14_000),
            Measure("Parking fee", "the charge for parking", 5600),
        ),
        "The tenant shall keep the premises in good repair. On signing, the tenant shall pay a "
        "security deposit of {}. If the lease is ended early, a break penalty of {} is due.",
        (
            Measure("security deposit", "deposit", 72_000),
            Measure("break penalty", "penalty", 23_000),
        ),
        currency="€",
    ),
)
SCALE_WORDS = {0: "", 3: " thousand", 6: " million", 9: " billion", 12: " trillion"}


@dataclass(frozen=True)
class CellAddress:
    """Where a value stands. The group is empty in a table with no heading that spans."""

    measure: Measure
    period: str
    group: str


class InventedDocument:
    """One subject's table and prose, with the values that they hold."""

    def __init__(self, field: Field, subject: str, layout: str, chance: random.Random) -> None:
        self.field = field
        self.subject = subject
        self.groups = list(field.groups) if layout == "spanning" else [""]
        self.values: dict[CellAddress, int] = {}
        for measure, group in product(field.measures, self.groups):
            value = measure.size * chance.uniform(0.8, 1.2)
            direction = chance.choice((1, -1))
            for period in field.periods:
                self.values[CellAddress(measure, period, group)] = round(value)
                value *= 1 + direction * chance.uniform(0.06, 0.16)
        self.facts = {fact: round(fact.size * chance.uniform(0.8, 1.2)) for fact in field.facts}
        periods = field.periods[:: chance.choice((1, -1))]
        suffix = {"csv": "csv", "tabs": "txt"}.get(layout, "md")
        self.name = f"{subject.lower().replace(' ', '-')}.{suffix}"
        self.text = self._written(self._rows(layout, periods), layout)

    def quote(self, cell: CellAddress) -> str:
        """Return the line of the table that holds a cell."""
        value = self.values[cell]
        for line in self.text.splitlines():
            is_named = cell.measure.label in line or cell.period in line
            if is_named and str(value) in line.replace(",", ""):
                words = re.sub(r"^\d\d? \| ", "", line)  # without a sheet's row number
                return words.strip("| ").replace("\t", " ")
        raise LookupError(f"{self.name} does not show {cell}")

    def prose_quote(self, fact: Measure) -> str:
        """Return the sentence of the prose that gives a fact."""
        return next(part for part in self._prose().split(". ") if fact.label in part).rstrip(".")

    def _prose(self) -> str:
        field = self.field
        scale = SCALE_WORDS[field.power]
        return field.prose.format(*(f"{field.currency}{n:,}{scale}" for n in self.facts.values()))

    def _rows(self, layout: str, periods: tuple[str, ...]) -> list[list[str]]:
        columns = list(product(self.groups, periods))
        rows = [["", *(period for _, period in columns)]]
        for measure in self.field.measures:
            values = [self.values[CellAddress(measure, period, group)] for group, period in columns]
            rows.append([measure.label, *(f"{value:,}" for value in values)])
        if layout == "spanning":
            spanning = [group if period == periods[0] else "" for group, period in columns]
            rows.insert(0, ["", *spanning])
        if layout == "periods in rows":
            rows[0][0] = self.field.period_heading
            return [list(column) for column in zip(*rows, strict=True)]
        return rows

    def _written(self, rows: list[list[str]], layout: str) -> str:
        """Return the document's text, as a run would read it."""
        title = self.field.title.format(self.subject)
        caption = self.field.caption
        if layout == "csv":
            file = io.StringIO()
            plain = [[cell.replace(",", "") for cell in row] for row in rows]
            csv.writer(file).writerows([[title], [caption], *plain, [], [self._prose()]])
            return formats.read(file.getvalue().encode(), self.name).text
        if layout == "tabs":
            table = "\n".join("\t".join(row).strip() for row in rows)
            opening = f"PDF, 2 pages.\n\n## Page 1\n\n{title}\n\n{self._prose()}"
            return f"{opening}\n\n## Page 2\n\n{caption}\n{table}\n"
        return f"# {title}\n\n{self._prose()}\n\n{caption}\n\n{markdown_table(rows)}\n"


def markdown_table(rows: list[list[str]]) -> str:
    """Return rows as a Markdown table, of which the first is the head."""
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|")
    return "\n".join(lines)
