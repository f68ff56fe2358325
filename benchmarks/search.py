"""How often search_files finds the page that holds an answer, and what its index costs.

    python -m benchmarks.search financebench CLONE [--copies 10] [--nameless] [--memo]
    python -m benchmarks.search mmlongbench CLONE

CLONE is a clone of github.com/patronus-ai/financebench (Patronus AI) or of
github.com/mayubo2333/MMLongBench-Doc (Ma and others). Their authors marked the evidence pages.
With --nameless, the files get names that say nothing.
With --copies, the documents' text is also indexed that many times over, to see how costs grow.
With --memo, `lilith.check` is timed on memos that restate rows of the financial statements.
"""

import argparse
import ast
import asyncio
import json
import os
import random
import re
import resource
import sqlite3
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import lilith
from lilith.core.messages import ToolCall
from lilith.documents import formats, worker
from lilith.documents.document import UnreadableError
from lilith.index.database import OCR_SECONDS
from lilith.run.single_tool import index_folder, run_tool
from lilith.settings import load_settings

Page = tuple[str, int]
Question = tuple[str, set[Page]]
TIMED_SEARCHES = 20
MEMO_SIZES = (100, 1000)
STATEMENT = re.compile(r"(?im)^Consolidated (Statements? of (Income|Operations|Earnings|Cash)|Bal)")
STATEMENT_ROW = re.compile(r"(?m)^([A-Z][a-z ,]{8,45})\t[\t$]*(\d{1,3},\d{3})\b")


def stored(clone: Path, path: str) -> bytes:
    return subprocess.run(["git", "-C", clone, "show", f"HEAD:{path}"], capture_output=True).stdout


def financebench(clone: Path) -> tuple[str, list[Question]]:
    questions = []
    for row in map(json.loads, stored(clone, "data/financebench_open_source.jsonl").splitlines()):
        pages = {(f"{row['doc_name']}.pdf", e["evidence_page_num"] + 1) for e in row["evidence"]}
        questions.append((row["question"], pages))
    return "pdfs", questions


def mmlongbench(clone: Path) -> tuple[str, list[Question]]:
    rows = json.loads(stored(clone, "data/samples.json"))
    return "data/documents", [
        (row["question"], {(row["doc_id"], page) for page in pages})
        for row in rows
        if row["answer"] != "Not answerable" and (pages := ast.literal_eval(row["evidence_pages"]))
    ]


def unpack(clone: Path, inside: str, questions: list[Question], folder: Path) -> list[Question]:
    """The questions whose documents the clone holds."""
    folder.mkdir()
    for name in {name for _, pages in questions for name, _ in pages}:
        if (data := stored(clone, f"{inside}/{name}")).startswith(b"%PDF"):
            (folder / name).write_bytes(data)
    return [q for q in questions if all((folder / name).exists() for name, _ in q[1])]


def without_names(folder: Path, questions: list[Question]) -> list[Question]:
    """Rename the files by number, and return the questions with their pages under those names."""
    names = {path.name: f"scan{n:04}.pdf" for n, path in enumerate(sorted(folder.iterdir()))}
    for old, new in names.items():
        (folder / old).rename(folder / new)
    return [(text, {(names[name], page) for name, page in pages}) for text, pages in questions]


def cpu_seconds() -> float:
    """Of this process and its workers, which count once they have ended."""
    worker.pool.close()
    return sum(os.times()[:4])


def parse(folder: Path, texts: Path) -> float:
    """The CPU time of reading the documents. A process of its own keeps our peak memory apart."""
    texts.mkdir()
    start = cpu_seconds()
    with ProcessPoolExecutor(1) as process:
        process.submit(save_texts, folder, texts).result()
    return cpu_seconds() - start


def save_texts(folder: Path, texts: Path) -> None:
    for path in folder.iterdir():
        with suppress(UnreadableError):
            text = formats.read(path.read_bytes(), path.name, ocr_seconds=OCR_SECONDS).text
            (texts / path.name).write_text(text, errors="replace")


def flat_bm25(texts: Path, questions: list[Question]) -> list[list[Page]]:
    pages = sqlite3.connect("")  # a temporary file
    pages.execute(
        "create virtual table p using fts5(name unindexed, n unindexed, t, tokenize=porter)"
    )
    for path in texts.iterdir():
        parts = re.split(r"(?m)^## Page (\d+).*", path.read_text())
        for number, text in zip(parts[1::2], parts[2::2], strict=True):
            pages.execute("insert into p values (?, ?, ?)", (path.name, int(number), text))
    best = "select name, n from p where p match ? order by rank limit 10"
    queries = (" OR ".join(f'"{w}"' for w in re.findall(r"\w+", text)) for text, _ in questions)
    return [pages.execute(best, [query]).fetchall() for query in queries]


def index(home: Path, folder: Path) -> float:
    start = cpu_seconds()
    report = asyncio.run(index_folder(home, str(folder), lambda line: None))
    seconds = cpu_seconds() - start
    size = sum(path.stat().st_size for path in home.rglob("*.sqlite"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{report.files} files: indexed in {seconds:.1f} CPU s, {size >> 20} MB; peak {peak} MB")
    return seconds


def search(home: Path, folder: Path, questions: list[Question]) -> list[list[Page]]:
    settings = load_settings(docs=(folder,)).model_copy(update={"home": home})
    found, seconds = [], []
    for text, _ in questions:
        call, start = ToolCall("search_files", {"query": text, "limit": 10}), time.process_time()
        shown = asyncio.run(run_tool(settings, call, None, None, lambda news: None)).text
        seconds.append(time.process_time() - start)
        hits = re.findall(r"(?m)^\d+\. [^/]+/(.+), page (\d+)$", shown)
        found.append([(name, int(page)) for name, page in hits])
    print(f"a search: {statistics.median(seconds):.2f} CPU s (median)")
    return found


def restated_rows(texts: Path) -> list[str]:
    """A sentence for the first value of each row of the annual reports' statements in millions."""
    sentences = []
    for path in sorted(texts.glob("*_10K.pdf")):
        firm, year, _ = path.stem.rsplit("_", 2)
        rows = {}
        for page in path.read_text().split("\n## Page "):
            if STATEMENT.search(page[:400]) and "illions" in page[:700]:
                rows |= dict(STATEMENT_ROW.findall(page))
        subject = firm.replace("_", " ").title()
        for row, value in rows.items():
            sentences.append(f"{subject}'s {row.lower()} came to ${value} million in {year}.")
    return sentences


def check_memos(home: Path, folder: Path, sentences: list[str]) -> None:
    os.environ["LILITH_HOME"] = str(home)
    for size in MEMO_SIZES:
        memo = sorted(random.Random(1).sample(sentences, min(size, len(sentences))))
        start = cpu_seconds()
        lilith.check("\n\n".join(memo), docs=[folder])
        print(f"{len(memo)} figures: {cpu_seconds() - start:.0f} CPU s", flush=True)


def print_recall(name: str, found: list[list[Page]], questions: list[Question]) -> None:
    pairs = list(zip(found, questions, strict=True))
    for first in (1, 5, 10):
        share = statistics.mean(bool(pages & set(hits[:first])) for hits, (_, pages) in pairs)
        print(f"{name}: {share:.1%} of {len(pairs)} questions in the first {first}", flush=True)


def main() -> None:
    corpora = {"financebench": financebench, "mmlongbench": mmlongbench}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=corpora)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--copies", type=int, default=0)
    parser.add_argument("--nameless", action="store_true")
    parser.add_argument("--memo", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home, folder, texts, copies = (
            Path(scratch, n) for n in ("home", "docs", "texts", "copies")
        )
        questions = unpack(given.clone, *corpora[given.corpus](given.clone), folder)
        if given.nameless:
            questions = without_names(folder, questions)
        indexing = index(home, folder)
        print_recall("search_files", search(home, folder, questions), questions)
        parsing = parse(folder, texts)
        print(
            f"parsing alone: {parsing:.1f} CPU s; indexing is {indexing / parsing:.2f} times that"
        )
        print_recall("flat BM25", flat_bm25(texts, questions), questions)
        if given.memo:
            check_memos(home, folder, restated_rows(texts))
        for number in range(given.copies):
            (copies / str(number)).mkdir(parents=True)
            for path in texts.iterdir():
                os.link(path, copies / str(number) / f"{path.stem}.txt")
        if given.copies:
            index(home / "copies", copies)
            search(home / "copies", copies, questions[:: len(questions) // TIMED_SEARCHES])


if __name__ == "__main__":
    main()
