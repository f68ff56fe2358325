"""Time and peak memory of read_file on a sheet of 8 columns, at 10,000 and at 100,000 rows.

Run from the repository's root: python -m benchmarks.sheets
The time includes starting a worker and saving the table as CSV. Each figure is a median of five.
"""

import asyncio
import csv
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from datetime import date, timedelta
from pathlib import Path

from lilith.documents import worker
from lilith.tools.reading import read_file
from tests.support.tools import Bench

SIZES, ROUNDS = (10_000, 100_000), 5
HEADER = ["id", "date", "customer", "region", "units", "price", "discount", "status"]


def records(count):
    pick = random.Random(0)
    for number in range(1, count + 1):
        yield [
            number,
            date(2020, 1, 1) + timedelta(pick.randrange(2000)),
            f"Customer {pick.randrange(count)}",
            pick.choice(["north", "south", "east", "west"]),
            pick.randrange(500),
            pick.randrange(10_000_000) / 100,
            pick.randrange(400) / 1000,
            pick.choice(["open", "paid", "late"]),
        ]


def write_xlsx(path, count):
    """With number formats, and one coloured cell and one comment near the end."""
    import xlsxwriter

    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Orders")
        for column, code in ((1, "dd/mm/yyyy"), (5, '"$"#,##0.00'), (6, "0.0%")):
            sheet.set_column(column, column, 12, book.add_format({"num_format": code}))
        sheet.write_row(0, 0, HEADER, book.add_format({"bold": True}))
        for row, record in enumerate(records(count), 1):
            sheet.write_row(row, 0, record)
        sheet.write(count - 9, 7, "lost", book.add_format({"bg_color": "#FF0000"}))
        sheet.write_comment(count - 5, 2, "Check this one")


def write_csv(path, count):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([HEADER, *records(count)])


def write_ods(path, count):
    def cell(value):
        kind = 'office:value-type="string"'
        if isinstance(value, date):
            kind = f'office:value-type="date" office:date-value="{value}"'
        elif not isinstance(value, str):
            kind = f'office:value-type="float" office:value="{value}"'
        return f"<table:table-cell {kind}><text:p>{value}</text:p></table:table-cell>"

    rows = "".join(
        f"<table:table-row>{''.join(map(cell, record))}</table:table-row>"
        for record in [HEADER, *records(count)]
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        table = f'<table:table table:name="Orders">{rows}</table:table>'
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("content.xml", f"<office:document {spaces}>{table}</office:document>")


async def measure(path):
    with tempfile.TemporaryDirectory() as folder, Bench(Path(folder, "run"), read_file) as bench:
        bench.attach(path.name, path.read_bytes())
        wall, cpu = time.perf_counter(), time.process_time()
        view = await bench.text("read_file", path=path.name)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert "saved whole" in view
    assert path.suffix != ".xlsx" or ("#FF0000" in view and "Check this one" in view)
    usage = await worker.run(resource.getrusage, resource.RUSAGE_SELF)
    cpu += usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(json.dumps([wall, cpu, megabytes]))


def step(name, path):
    """In a process of its own, as a child starts from its parent's peak memory."""
    return subprocess.check_output([sys.executable, "-m", __spec__.name, name, path])


def main():
    print("        file  file MB  wall s (least, most)  CPU s  worker's peak MB", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for suffix in WRITERS:
            for count in SIZES:
                step("write", path := Path(folder, f"{count}{suffix}"))
                rounds = [json.loads(step("measure", path)) for _ in range(ROUNDS)]
                wall, cpu, megabytes = map(statistics.median, zip(*rounds, strict=True))
                times = f"{wall:7.2f} ({min(rounds)[0]:5.2f}, {max(rounds)[0]:5.2f})"
                size = path.stat().st_size / 1e6
                print(f"{path.name:>12} {size:8.1f} {times} {cpu:5.2f} {megabytes:17.0f}")


WRITERS = {".xlsx": write_xlsx, ".csv": write_csv, ".ods": write_ods}

if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", name]:
            WRITERS[Path(name).suffix](Path(name), int(Path(name).stem))
        case ["measure", name]:
            asyncio.run(measure(Path(name)))
        case _:
            main()
