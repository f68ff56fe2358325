"""Tasks: made from rows, checked and selected before any money is spent."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lilith.answers.words import plain_punctuation
from lilith.core.errors import UsageError
from lilith.gaia.columns import match_columns
from lilith.gaia.rows import Row

_PLACEHOLDER_ID = "0-0-0-0-0"  # no real question, yet one of the 301 rows that a submission needs
_LEVEL = re.compile(r"(?:level|lvl|l)?[ _-]*(\d{1,4})(?:[.,]0+)?(?:e\+?00?)?", re.I)
_NO_LEVEL = ("", "-", "?", "na", "n/a", "nan", "none", "null")
_PLAIN_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,63}")


@dataclass(frozen=True)
class Task:
    """One question. Its gold answer is for the scorer alone, and annotators' notes are not kept."""

    task_id: str
    question: str
    level: int | None = None
    gold: str | None = None
    attachment: Path | None = None


def make_tasks(rows: Iterable[Row], file: Path | None) -> list[Task]:
    """The tasks in the rows of a file, or in rows that a program made."""
    tasks, places = [], dict[str, str]()
    for place, row in rows:
        if not isinstance(row, Mapping):
            raise UsageError(f'{place} is not a row with columns. Write it as {{"Question": ...}}.')
        if not any(map(_text, row.values())):
            continue
        task = _task(place, row, file)
        if task.task_id in places:
            raise UsageError(
                f"Duplicate task id {task.task_id!r}: {places[task.task_id]} and {place}. "
                "Remove one, or give each its own task_id."
            )
        places[task.task_id] = place
        tasks.append(task)
    if not tasks:
        raise UsageError(f"There are no questions in {file or 'the rows'}. Add at least one.")
    return tasks


def select(
    tasks: Sequence[Task],
    level: int | str | None = None,
    limit: int | None = None,
    task_ids: Sequence[str] = (),
) -> list[Task]:
    """The tasks to run, in the file's order. A limit of -1 or None means all."""
    if limit is not None and limit < -1:
        raise UsageError(f"The limit is {limit}. Give a positive number, or -1 for all.")
    level = _level("The selection", _text(level))  # GAIA's own column is text
    wanted = {_text(task_id) for task_id in task_ids}
    if unknown := wanted - {task.task_id for task in tasks}:
        raise UsageError(f"Unknown task id: {some(sorted(unknown))}. Check the id and the split.")
    chosen = [
        task
        for task in tasks
        if level in (None, task.level) and (not wanted or task.task_id in wanted)
    ][: None if limit == -1 else limit]
    if not chosen:
        levels = some([str(n) for n in sorted({t.level for t in tasks if t.level is not None})])
        raise UsageError(
            f"The selection is empty: none of the {len(tasks)} tasks (levels: {levels or 'none'}) "
            "fits it. Check the level, the limit and the task ids."
        )
    missing = [
        f"{task.attachment} (task {task.task_id})"
        for task in chosen
        if task.attachment and not os.path.isfile(task.attachment)
    ]
    if missing:
        raise UsageError(f"Missing attachment: {some(missing)}. Add it, or mend its file_name.")
    return chosen


def folder_name(task_id: str) -> str:
    """A safe file name that no other id gets, also where the file system ignores case."""
    if _PLAIN_NAME.fullmatch(task_id):
        return task_id
    readable = "-".join(re.findall(r"[a-z0-9]+", task_id.lower()))[:40] or "task"
    return f"{readable}+{_digest(task_id)}"  # no plain name has a plus sign


def _task(place: str, row: Mapping[object, object], file: Path | None) -> Task:
    fields = {field: _text(row[name]) for field, name in match_columns(tuple(row)).items()}
    question, attachment = fields.get("question"), fields.get("attachment", "")
    if fields.get("task_id") == _PLACEHOLDER_ID:
        question = question or "This row is a placeholder."
    if not question:
        columns = some([str(name) for name in row])
        raise UsageError(f"{place} has no question (columns: {columns}). Fill in its Question.")
    gold = fields.get("gold", "")
    if not file or file.stem != "metadata":  # GAIA's own answers stay as the leaderboard has them
        # Spelled as short answers are, or O’Neill could never be matched.
        gold = unicodedata.normalize("NFC", plain_punctuation(gold))
    return Task(
        task_id=fields.get("task_id") or _digest(f"{question}\0{attachment}"),
        question=unicodedata.normalize("NFC", question),
        level=_level(place, fields.get("level", "")),
        gold=None if gold in ("", "?") else gold,  # the test split hides its answers behind "?"
        attachment=_attachment(place, attachment, file) if attachment else None,
    )


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n").replace("\xa0", " ").strip()
    if isinstance(cell, list | tuple):
        return ", ".join(str(item).strip() for item in cell)
    # pandas has three spellings of an empty cell, and makes floats of whole numbers beside one.
    text = "" if cell is None else str(cell)
    return "" if text in ("nan", "<NA>", "NaT") else text.removesuffix(".0")


def _level(place: str, text: str) -> int | None:
    found = _LEVEL.fullmatch(text)
    if not found and text.lower() not in _NO_LEVEL:
        raise UsageError(f"{place} has the level {text!r}. Write a number such as 1, or nothing.")
    return int(found[1]) if found else None


def _attachment(place: str, name: str, file: Path | None) -> Path:
    if "\0" in name:
        raise UsageError(f"{place} has the attachment {name!r}, which is no file name. Mend it.")
    if file is None:
        return Path(name).absolute()
    path = file.absolute().parent / name.replace("\\", "/")
    target, real_file = Path(os.path.realpath(path)), file.resolve()
    # In the hub's cache, every file is a link into one folder of blobs.
    if not (target.is_relative_to(file.parent.resolve()) or target.parent == real_file.parent):
        raise UsageError(f"{place}: the attachment {name!r} is outside {file.parent}. Move it in.")
    if target == real_file:
        raise UsageError(f"{place} attaches the question file, answers included. Name another.")
    return path


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
