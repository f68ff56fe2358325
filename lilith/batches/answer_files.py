"""Finding the files that hold gold answers, so that no lent folder gives them away."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from lilith.batches.folder import MANIFEST, BatchFolder
from lilith.batches.questions import QuestionSet, match_columns, read_rows
from lilith.core import lending
from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.lending import Withheld

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet")
MAX_TABLE_BYTES = 20 << 20  # a larger table is not opened to see whether it has the questions
RECORDS = ("tasks", "runs", "judge")  # the parts of a batch's folder that hold answers


def find_answer_files(
    source: QuestionSet, out: BatchFolder, docs: Sequence[Path]
) -> tuple[Withheld, list[str]]:
    """Return what to withhold from the lent folders, and the names of its files that lie there.

    That is the question file, the records of this and any other batch, and every table that
    answers one of the questions: an export, an earlier version, or the file that rows came from.
    """
    places = [*source.files, *(out.path / part for part in RECORDS)]
    known = Withheld.of(places)
    questions = {_normalised(task.question) for task in source.tasks}
    names = []
    for path in map(expanded, docs):  # on a cluster, only the workers may have it
        folder = lending.LentFolder.at(Path(os.path.abspath(path)), Withheld())
        _refuse_records(folder)
        for inside in _answer_files_in(folder, known, questions):
            places.append(folder.root / inside)
            names.append(f"{folder.name}/{inside}")
    return Withheld.of(places), names


def _refuse_records(folder: lending.LentFolder) -> None:
    """Raise a UsageError if the lent folder is itself among a batch's records."""
    for place in (folder.root, *folder.root.parents):
        if place.name in RECORDS and (place.parent / MANIFEST).is_file():
            raise UsageError(
                f"{folder.root} is part of a batch's records, which hold gold answers. "
                "Lend another folder."
            )


def _answer_files_in(
    folder: lending.LentFolder, known: Withheld, questions: set[str]
) -> Iterator[str]:
    """Yield the paths, inside a lent folder, of the files and folders that hold answers."""
    found = folder.survey()
    record_folders = []
    for path in found.files:
        if os.path.basename(path) == MANIFEST and _is_manifest(folder.root / path):
            record_folders += [f"{path.removesuffix(MANIFEST)}{part}/" for part in RECORDS]
    records = tuple(record_folders)
    for path in records:
        if (folder.root / path).is_dir():
            yield path
    for path, status in found.files.items():
        if path.startswith(records) or path in found.left_out:
            continue
        file = folder.root / path
        is_table = path.lower().endswith(TABLE_SUFFIXES) and status.st_size <= MAX_TABLE_BYTES
        if str(file) in known.paths:
            yield path
            continue
        if is_table and _answers_any(file, questions):
            yield path


def _is_manifest(manifest: Path) -> bool:
    """Return whether Lilith wrote this file, whose name a user's own file may have too."""
    try:
        BatchFolder(manifest.parent).manifest()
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
            if "gold" in columns and _normalised(row.get(columns.get("question"))) in questions:
                return True
    return False


def _normalised(question: object) -> str:
    return " ".join(str(question).casefold().split())
