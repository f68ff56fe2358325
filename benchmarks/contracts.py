"""How often a real model's cells are right, and its ticked ones, on contracts that people labelled.

    python -m benchmarks.contracts CLONE FOLDER ID...

CLONE is a clone of github.com/applicaai/kleister-nda (Applica). Each ID is the start of the name of
a contract in its dev-0. They are copied to FOLDER, and asked of the model that LILITH_MODEL names.
A cell is right if it has the labelled value, or is not stated where the contract has no label.
"""

import argparse
import lzma
from collections import Counter
from pathlib import Path

import lilith
from benchmarks.search import stored
from lilith.cells.values import number_in, unit_of

COLUMNS = {
    "Jurisdiction": "Which state's or country's law governs the agreement?",
    "Effective date (date)": "On what date does the agreement take effect?",
    "Term": "For how long does the agreement last?",
}
MONTHS = {"year": 12, "month": 1}


def labels_by_file(clone: Path) -> dict[str, dict[str, str]]:
    inputs = lzma.decompress(stored(clone, "dev-0/in.tsv.xz")).decode().strip().split("\n")
    expected = stored(clone, "dev-0/expected.tsv").decode().strip().split("\n")
    return {
        line.partition("\t")[0]: dict(label.split("=") for label in labels.split())
        for line, labels in zip(inputs, expected, strict=True)
    }


def length_of(term: str) -> tuple | None:
    """Return a term's number and unit, with years as months."""
    figure = number_in(term)
    if not figure:
        return None
    unit = unit_of(term).removesuffix("s")
    return (figure.value * MONTHS[unit], "month") if unit in MONTHS else (figure.value, unit)


def is_right(column: str, cell, labels: dict[str, str]) -> bool:
    label = labels.get(column.lower().replace(" ", "_"), "").replace("_", " ")
    if not label or cell.verdict == "not_stated":
        return not label and cell.verdict == "not_stated"
    if column == "Term":
        return length_of(cell.text) == length_of(label)
    return label.casefold() in str(cell.value).casefold()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("ids", nargs="+")
    arguments = parser.parse_args()
    labelled = labels_by_file(arguments.clone)
    arguments.folder.mkdir(exist_ok=True)
    labels = {}
    for start in arguments.ids:
        (name,) = (name for name in labelled if name.startswith(start))
        (arguments.folder / f"{start}.pdf").write_bytes(
            stored(arguments.clone, f"documents/{name}")
        )
        labels[start] = labelled[name]
    right, total = Counter(), Counter()
    for row in lilith.table(arguments.folder, COLUMNS, concurrency=1).rows:
        total["all"] += len(COLUMNS)  # a cell that is missing is not right
        for column, cell in row.cells.items():
            is_so = is_right(column, cell, labels[row.path.stem])
            print(row.path.stem, column, cell.text, cell.verdict, is_so, sep=" | ")
            total[cell.verdict] += 1
            right.update(["all", cell.verdict] if is_so else [])
    for group, count in total.items():
        print(f"{group}: {right[group]} of {count} right")


if __name__ == "__main__":
    main()
