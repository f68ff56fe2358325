"""Finding the files that hold a batch's gold answers, so that no lent folder gives them away."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from lilith.core import lending
from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.omissions import Withheld
from lilith.gaia.batch import Batch
from lilith.gaia.columns import match_columns
from lilith.gaia.folder import MANIFEST, Folder
from lilith.gaia.questions import Task
from lilith.gaia.rows import read_rows

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet")
MAX_TABLE_BYTES = 20 << 20  # a larger table is not opened to see whether it has the questions
RECORDS = ("tasks", "runs", "judge")  # the parts of a batch's folder that hold answers


def find(
    batch: Batch, out: Folder, tasks: Sequence[Task], docs: Sequence[Path]
) -> tuple[Withheld, list[str]]:
    """Return what to withhold from the lent folders, and the names of its files that lie there.

    That is the question file, the records of this and any other batch, and every table that
    answers one of the questions: an export, an earlier version, or the file that rows came from.
    """
    places = [*batch.question_files, *(out.path / part for part in RECORDS)]
    known = Withheld.of(places)
    questions = {_plain(task.question) for task in tasks}
    names = []
    for path in map(expanded, docs):  # on a cluster, only the workers may have it
        folder = lending.Folder.at(Path(os.path.abspath(path)), Withheld())
        _refuse_records(folder)
        for inside in _answer_keys(folder, known, questions):
            places.append(folder.root / inside)
            names.append(f"{folder.name}/{inside}")
    return Withheld.of(places), names


def _refuse_records(folder: lending.Folder) -> None:
    """Raise a UsageError if the lent folder is itself among a batch's records."""
    for place in (folder.root, *folder.root.parents):
        if place.name in RECORDS and (place.parent / MANIFEST).is_file():
            raise UsageError(
                f"{folder.root} is part of a batch's records, which hold gold answers. "
                "Lend another folder."
            )


def _answer_keys(folder: lending.Folder, known: Withheld, questions: set[str]) -> Iterator[str]:
    """Yield the paths, inside a lent folder, of the files and folders that hold answers."""
    found = folder.survey()
    records = tuple(
        f"{path.removesuffix(MANIFEST)}{part}/"
        for path in found.files
        if os.path.basename(path) == MANIFEST and _is_batch(folder.root / path)
        for part in RECORDS
    )
    yield from (path for path in records if (folder.root / path).is_dir())
    for path, status in found.files.items():
        if path.startswith(records) or path in found.left_out:
            continue
        file = folder.root / path
        is_table = path.lower().endswith(TABLE_SUFFIXES) and status.st_size <= MAX_TABLE_BYTES
        if str(file) in known.paths or (is_table and _answers_any(file, questions)):
            yield path


def _is_batch(manifest: Path) -> bool:
    """Return whether Lilith wrote this file, whose name a user's own file may have too."""
    try:
        Folder(manifest.parent).manifest()
    except UsageError:
        return manifest.with_name("batch.lock").exists()
    return True


def _answers_any(table: Path, questions: set[str]) -> bool:
    """Return whether a table has a column of answers, and a row for one of the questions."""
    with suppress(UsageError, ValueError):  # it is no question file
        for _, row in read_rows(table):
            if not isinstance(row, dict):
                continue
            columns = match_columns(tuple(row))
            if "gold" in columns and _plain(row.get(columns.get("question"))) in questions:
                return True
    return False


def _plain(question: object) -> str:
    return " ".join(str(question).casefold().split())
