"""How many planted mistakes the audit catches, and how many sound statements it flags.

Each mistake has a sound twin in the same words. All is generated from the seed, with no model.
Run it from the project's root: python -m benchmarks.audit [--seed N] [--held-out] [--show]
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import product

from benchmarks.audit_documents import (
    FIELDS,
    LAYOUTS,
    SCALE_WORDS,
    CellAddress,
    Field,
    InventedDocument,
    Measure,
    markdown_table,
)
from benchmarks.audit_wordings import HELD_OUT, TUNING, Wordings
from lilith.audit.answer import audit
from lilith.audit.evidence import CodeRun, Evidence, readings_of
from lilith.audit.source_lines import Quote
from lilith.core.records import Finding

MIN_ERROR = 0.04  # a planted value is at least this far from the true one, so no rounding of it
SITES = [
    start + end
    for start in ("Ash", "Brom", "Cal", "Dor", "Esk", "Fen", "Gil", "Hart", "Ing", "Kirk")
    for end in ("by", "ton", "ley", "worth", "cote", "ham")
]


@dataclass(frozen=True)
class Case:
    """An answer, and all that it is checked against."""

    answer: str
    quotes: Sequence[tuple[str, str]]  # each a file's name and words from it
    files: dict[str, str]
    working: tuple[str, ...] = ()
    cells: tuple[CodeRun, ...] = ()


Twins = tuple[Case, Case]  # a sound case and a mistaken one


class CaseWriter:
    """Writes a sound and a mistaken answer about one cell of one of two documents."""

    def __init__(
        self, field: Field, layout: str, wordings: Wordings, chance: random.Random
    ) -> None:
        self.field = field
        self.chance = chance
        self.words = {form: chance.choice(choices) for form, choices in wordings.items()}
        self.is_rounded = chance.random() < 0.4
        self.uses_synonyms = chance.random() < 0.4
        while True:
            self.document, self.rival = (
                InventedDocument(field, subject, layout, chance)
                for subject in chance.sample(field.subjects, 2)
            )
            measure, other = chance.sample(field.measures[1:], 2)
            at = chance.randrange(1, len(field.periods))
            self.cell = CellAddress(measure, field.periods[at], chance.choice(self.document.groups))
            self.value = self.document.values[self.cell]
            self.earlier = replace(self.cell, period=field.periods[at - 1])
            self.other_row = replace(self.cell, measure=other)
            self.other_column = self.earlier
            for group in self.document.groups:
                if group != self.cell.group:
                    self.other_column = replace(self.cell, group=group)
            wrong = [self.document.values[cell] for cell in (self.other_row, self.other_column)]
            if all(_differ(self.value, value) for value in (*wrong, self.rival.values[self.cell])):
                break
        self.old = self.document.values[self.earlier]
        self.files = {each.name: each.text for each in (self.document, self.rival)}

    # Another row

    def row_in_prose(self) -> Twins:
        wrong = self._amount(self.document.values[self.other_row])
        quoted = self.chance.choice((self.cell, self.other_row))
        return self._plain(), self._case(self._say("value", value=wrong), quoted)

    def row_in_table(self) -> Twins:
        cells = (self.cell, self.other_row)

        def table(shown: Sequence[CellAddress]) -> Case:
            rows = [[self._corner(self.document.subject), self.cell.period]]
            for number, (named, cell) in enumerate(zip(cells, shown, strict=True), 1):
                rows.append([f"{self._what(named)} [{number}]", f"{self.document.values[cell]:,}"])
            return self._case(markdown_table(rows), *cells)

        return table(cells), table(cells[::-1])

    def other_fact(self) -> Twins:
        named, other = self.chance.sample(self.field.facts, 2)

        def stated(fact: Measure) -> Case:
            value = self._amount(self.document.facts[fact])
            answer = self._say("fact", what=self._name(named), value=value)
            return Case(answer, [(self.document.name, self.document.prose_quote(fact))], self.files)

        return stated(named), stated(other)

    # Another column

    def column_in_prose(self) -> Twins:
        wrong = self._amount(self.document.values[self.other_column])
        return self._plain(), self._case(self._say("value", value=wrong), self.other_column)

    def periods_swapped(self) -> Twins:
        swapped = self._say("pair", value=self._amount(self.old), old=self._amount(self.value))
        return self._case(self._say("pair"), self.cell), self._case(swapped, self.cell)

    def column_in_table(self) -> Twins:
        def table(old: int, new: int) -> Case:
            head = [self._corner(self.document.subject), self.earlier.period, self.cell.period]
            row = [f"{self._what(self.cell)} [1]", f"{old:,}", f"{new:,}"]
            return self._case(markdown_table([head, row]), self.cell)

        return table(self.old, self.value), table(self.value, self.old)

    # Another subject

    def subject_in_prose(self) -> Twins:
        answer = self._say("value", value=self._amount(self.rival.values[self.cell]))
        quotes = [(self.rival.name, self.rival.quote(self.cell))]
        return self._plain(), Case(answer, quotes, self.files)

    def subject_in_table(self) -> Twins:
        both = (self.document, self.rival)
        quotes = [(each.name, each.quote(self.cell)) for each in both]
        head = [self._corner(self.cell.period), f"{both[0].subject} [1]", f"{both[1].subject} [2]"]

        def table(shown: Sequence[InventedDocument]) -> Case:
            row = [self._what(self.cell), *(f"{each.values[self.cell]:,}" for each in shown)]
            return Case(markdown_table([head, row]), quotes, self.files)

        return table(both), table(both[::-1])

    # Another scale or currency

    def wrong_scale(self) -> Twins:
        shift = self.chance.choice((3, -3)) if self.field.power > 3 else 3
        wrong = self._amount(self.value, shift)
        return self._plain(), self._case(self._say("value", value=wrong), self.cell)

    def wrong_currency(self) -> Twins:
        if not self.field.currency:
            return self.wrong_scale()
        sound = self._plain()
        return sound, replace(sound, answer=sound.answer.replace(self.field.currency, "£"))

    # The other direction

    def direction_in_prose(self) -> Twins:
        change = f"{abs(self._growth()):.{self.chance.choice((0, 1))}f}%"
        if self.chance.random() < 0.3:
            change = self._amount(abs(self.value - self.old))

        def stated(is_rise: bool) -> Case:
            forms = ("rose", "rise", "higher") if is_rise else ("fell", "fall", "lower")
            rose, rise, higher = (self.words[form] for form in forms)
            answer = self._say("change", change=change, rose=rose, rise=rise, higher=higher)
            return self._case(answer, self.cell)

        return stated(self.value > self.old), stated(self.value < self.old)

    def direction_in_table(self) -> Twins:
        def table(growth: float) -> Case:
            periods = [self.earlier.period, self.cell.period]
            head = [self._corner(self.document.subject), *periods, self.words["change heading"]]
            figures = [f"{self.old:,}", f"{self.value:,}", f"{growth:+.1f}%"]
            rows = [head, [f"{self._what(self.cell)} [1]", *figures]]
            return self._case(markdown_table(rows), self.cell)

        return table(self._growth()), table(-self._growth())

    # A figure that only chance could trace

    def beside_printed_output(self) -> Twins:
        """Return a share that code computed, and an invented amount near one that it printed."""
        share, whole = self._share()
        inputs = f"part, whole = {self.value}, {whole}"
        computed = CodeRun(
            f"{inputs}\nprint(round(100 * part / whole, 1))", f"{100 * self.value / whole:.1f}\n"
        )
        invented = self._invented()
        visits = self._site_values(invented)
        listing = "site,visits\n" + "".join(f"{site},{count}\n" for site, count in visits.items())
        printed = CodeRun("print(open('visits.csv').read())", listing, ("visits.csv",))
        wrong = self._case(self._say("value", value=self._amount(invented)), self.cell)
        files = self.files | {"visits.csv": listing}
        return replace(share, cells=(computed,)), replace(wrong, files=files, cells=(printed,))

    def beside_a_big_table(self) -> Twins:
        """Return a value from far down a table, and an invented one near another row's."""
        invented = self._invented()
        values = self._site_values(invented)
        site = self.chance.choice([site for site in SITES[30:] if _differ(values[site], invented)])
        rows = [["Site", self.cell.period], *([name, f"{n:,}"] for name, n in values.items())]
        title = f"{self.cell.measure.label} by site"
        files = {"sites.md": f"# {title}\n\n{self.field.caption}\n\n{markdown_table(rows)}\n"}

        def stated(value: int) -> Case:
            what = self._name(self.cell.measure)
            answer = self._say("value", who=site, what=what, value=self._amount(value))
            return Case(answer, [("sites.md", " | ".join(rows[1]))], files)

        return stated(values[site]), stated(invented)

    def unwritten_sum(self) -> Twins:
        """Return a sum with its working, and without: a right sum that nobody can check."""
        other = self.document.values[self.other_row]
        total = self.value + other
        answer = self._say("sum", value=self._amount(total), other=self._what(self.other_row))
        unwritten = self._case(answer, self.cell, self.other_row)
        return replace(unwritten, working=(f"{self.value:,} + {other:,} = {total:,}",)), unwritten

    def invented_term(self) -> Twins:
        def worked(part: int) -> Case:
            share, whole = self._share(part)
            return replace(share, working=(f"{part:,} / {whole:,} = {part / whole:.1%}",))

        return worked(self.value), worked(self._invented())

    # The parts of a case

    def _plain(self) -> Case:
        return self._case(self._say("value"), self.cell)

    def _share(self, part: int = 0) -> tuple[Case, int]:
        """Return a statement of the cell's share of the table's first row, and that row's value."""
        first = replace(self.cell, measure=self.field.measures[0])
        whole = self.document.values[first]
        share = f"{(part or self.value) / whole:.1%}"
        answer = self._say("share", value=share, other=self._what(first))
        return self._case(answer, self.cell, first), whole

    def _case(self, answer: str, *quoted: CellAddress) -> Case:
        quotes = [(self.document.name, self.document.quote(cell)) for cell in quoted]
        return Case(answer, quotes, self.files)

    def _say(self, form: str, **changed: str) -> str:
        """Return a sentence that is true of the cell, but for the slots that are changed."""
        slots = {
            "who": self.document.subject,
            "what": self._what(self.cell),
            "when": self.cell.period.lower(),
            "before": self.earlier.period.lower(),
            "value": self._amount(self.value),
            "old": self._amount(self.old),
        }
        sentence = self.words[form].format(**(slots | changed))
        sentence = sentence.replace("'s the ", "'s ").replace("its the ", "its ")
        return sentence[0].upper() + sentence[1:]

    def _name(self, measure: Measure) -> str:
        return measure.synonym if self.uses_synonyms else measure.label.lower()

    def _what(self, cell: CellAddress) -> str:
        return f"{self._name(cell.measure)} {self.field.groups.get(cell.group, '')}".strip()

    def _corner(self, words: str) -> str:
        """Return the first heading of an answer's table, with the unit of its numbers."""
        unit = f"{self.field.currency}{SCALE_WORDS[self.field.power]}".strip()
        return f"{words} ({unit})" if unit else words

    def _amount(self, value: int, shift: int = 0) -> str:
        """Write a table's number with its currency and scale, too large by 10 ** shift."""
        power = self.field.power + shift
        number = Decimal(value)
        hedge = ""
        if self.is_rounded and value >= 1000:
            hedge = self.words["about"]
            number = Decimal(f"{value:.3g}")
            if power:
                number = number.scaleb(-3)
                power += 3
            else:  # with no word of scale, only a hedge shows that it is rounded
                hedge = hedge or "about "
        if power == 3:  # people write 590,000, and seldom "590 thousand"
            number = number.scaleb(3)
            power = 0
        return f"{hedge}{self.field.currency}{number:,f}{SCALE_WORDS[power]}"

    def _growth(self) -> float:
        return 100 * (self.value / self.old - 1)

    def _invented(self) -> int:
        """Return a round number of the cell's size that is not its value."""
        return int(float(f"{self.value * self.chance.uniform(1.2, 1.6):.2g}"))

    def _site_values(self, near: int) -> dict[str, int]:
        return {site: round(near * self.chance.uniform(0.6, 1.4)) for site in SITES}


KINDS: dict[str, tuple[Callable[[CaseWriter], Twins], ...]] = {
    "row": (CaseWriter.row_in_prose, CaseWriter.row_in_table, CaseWriter.other_fact),
    "column": (CaseWriter.column_in_prose, CaseWriter.periods_swapped, CaseWriter.column_in_table),
    "subject": (CaseWriter.subject_in_prose, CaseWriter.subject_in_table),
    "scale": (CaseWriter.wrong_scale, CaseWriter.wrong_currency),
    "direction": (CaseWriter.direction_in_prose, CaseWriter.direction_in_table),
    "chance": (
        CaseWriter.beside_printed_output,
        CaseWriter.beside_a_big_table,
        CaseWriter.unwritten_sum,
        CaseWriter.invented_term,
    ),
}
TWINS_PER_LAYOUT = 6  # of each kind, in each field


def generate(seed: int, wordings: Wordings) -> Iterator[tuple[str, str, str, Twins]]:
    """Yield each pair of cases after its kind of fault, its field and its layout."""
    chance = random.Random(seed)
    for kind, field in product(KINDS, FIELDS):
        ways = KINDS[kind]
        for count, layout in enumerate(LAYOUTS * TWINS_PER_LAYOUT):
            write = ways[count % len(ways)]
            yield kind, field.name, layout, write(CaseWriter(field, layout, wordings, chance))


def flags(case: Case) -> list[Finding]:
    """Return the audit's findings that are not "ok"."""
    readings = [each for name, text in case.files.items() for each in readings_of(name, text)]
    evidence = Evidence("Report on these.", readings, case.cells, documents=list(case.files))
    quotes = [Quote(name, words, number) for number, (name, words) in enumerate(case.quotes, 1)]
    result = audit(case.answer, quotes, evidence, case.working)
    assert all(cited.verified for cited in result.citations), case.quotes
    return [finding for finding in result.findings if finding.verdict != "ok"]


def show(heading: str, case: Case, findings: Sequence[Finding]) -> None:
    """Print a case that the audit judged wrongly."""
    print(f"{heading}\n{case.answer}")
    for number, (name, words) in enumerate(case.quotes, 1):
        print(f'  [{number}] {name} "{words}"')
    for line in case.working:
        print(f"  [=] {line}")
    for finding in findings:
        print(f"  {finding.text}: {finding.verdict}. {finding.why}")
    print()


def _differ(value: int, other: int) -> bool:
    return abs(value - other) > MIN_ERROR * value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--held-out", action="store_true", help="use the second half of the wordings"
    )
    parser.add_argument("--show", action="store_true", help="list the wrong verdicts")
    given = parser.parse_args()
    pairs: Counter[tuple[str, str]] = Counter()
    caught: Counter[tuple[str, str]] = Counter()
    alarms: Counter[tuple[str, str]] = Counter()
    wordings = HELD_OUT if given.held_out else TUNING
    for kind, field, layout, (sound, mistaken) in generate(given.seed, wordings):
        false_flags = flags(sound)
        is_caught = bool(flags(mistaken))
        for key in product((kind, "all"), (field, "all")):
            pairs[key] += 1
            caught[key] += is_caught
            alarms[key] += bool(false_flags)
        if given.show and false_flags:
            show(f"Falsely flagged ({kind}, {field}, {layout})", sound, false_flags)
        if given.show and not is_caught:
            show(f"Missed ({kind}, {field}, {layout})", mistaken, [])
    fields = [*(field.name for field in FIELDS), "all"]
    rows = [["caught / falsely flagged", *fields]]
    for kind in (*KINDS, "all"):
        keys = [(kind, field) for field in fields]
        rates = [f"{caught[key] / pairs[key]:.0%} / {alarms[key] / pairs[key]:.0%}" for key in keys]
        rows.append([kind, *rates])
    print(markdown_table(rows))
    print(f"\n{pairs['all', 'all']} mistakes, and as many sound statements.")


if __name__ == "__main__":
    main()
