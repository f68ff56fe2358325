"""Reading questions from a file or from rows, and checking them before any money is spent."""

import ast
import base64
import csv
import hashlib
import io
import json
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from lilith.audit.text import plain_punctuation
from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.scope import digest
from lilith.documents.file_types import decode

# Columns, under the names that people give them.

# Where a file has several of a field's names, the earliest counts.
_COLUMN_NAMES = {
    "task_id": ("taskid", "id", "questionid", "qid", "uid", "uuid"),
    "question": ("question", "questions", "questiontext", "prompt", "query", "problem", "task"),
    "level": ("level", "difficultylevel"),
    "gold": (
        *("finalanswer", "goldanswer", "gold", "groundtruth", "trueanswer", "correctanswer"),
        *("expectedanswer", "referenceanswer", "answer", "answers", "expected", "truth", "target"),
    ),
    "attachment": ("filename", "attachment", "attachments", "attachedfile", "file", "filepath"),
    "picture": ("image", "picture", "imagepath", "imagefile", "imageurl"),
}

_BASE64 = re.compile(r"data:[^,]*;base64,(.*)|([A-Za-z0-9+/\s]{64,}={0,2})", re.S)

MAX_FILE_BYTES = 500_000_000
MAX_TITLE_LINES = 50  # above the header of a table

_DELIMITERS = ",;\t|"
_QUOTE_ENDS_INSIDE_A_CELL = re.compile(r'(?:^|\t)"(?:[^"\t\n]|"")*+"[^\t\r\n]', re.M)
_LONG_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{10000,}")
_PLACEHOLDER = re.compile("\ue000[0-9]+\ue001")
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")

_LEVEL = re.compile(r"(?:level|lvl|l)?[ _-]*(\d{1,4})(?:[.,]0+)?(?:e\+?00?)?", re.I)
_NO_LEVEL = ("", "-", "?", "na", "n/a", "nan", "none", "null")
_PICTURE_FILE = re.compile(r".+\.(?:png|jpe?g|gif|webp|bmp|tiff?|svg|avif|heic)", re.I)
_PLAIN_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,63}")


class _NumberText(str):
    """A number of a JSON file, as it was written: the answer 1.50 is not the answer 1.5."""


def _has_question_column(names: Iterable[object]) -> bool:
    return any(_column_key(name) in _COLUMN_NAMES["question"] for name in names)


@lru_cache(maxsize=16)
def match_columns(names: tuple[object, ...]) -> dict[str, object]:
    """Return the name of the column for each field of a task that has one.

    Raises a UsageError if two columns have the same name but for case and punctuation.
    """
    columns = {}
    for kind, keys in _COLUMN_NAMES.items():
        for key in keys:
            found = [name for name in names if _column_key(name) == key]
            if len(found) > 1:
                raise UsageError(f"The columns {found} mean the same. Keep one of them.")
            if found:
                columns[kind] = found[0]
                break
    return columns


def _json_value(cell: Any) -> Any:
    """Return a cell as JSON can hold it. Bytes, pictures and empty cells become None."""
    if isinstance(cell, _NumberText):
        cell = float(cell) if re.search("[.eE]", cell) else int(cell)
    elif hasattr(cell, "tolist"):  # numpy's numbers and arrays
        cell = cell.tolist()
    if isinstance(cell, Mapping):
        return {str(name): _json_value(inner) for name, inner in cell.items()}
    if isinstance(cell, list | tuple):
        return [_json_value(inner) for inner in cell]
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float) and not math.isfinite(cell):
        return None
    if isinstance(cell, int | float):
        return cell
    if cell is None or isinstance(cell, bytes) or hasattr(cell, "getbands"):
        return None
    if str(cell) in ("<NA>", "NaT"):  # pandas' empty cells
        return None
    return str(cell)


def with_columns(own: Mapping[str, Any], columns: Mapping[str, Any]) -> dict[str, Any]:
    """Return a row of Lilith's own fields, followed by the question file's columns.

    A column whose name is taken gets `file_` before it.
    """
    row = dict(own)
    for name, value in columns.items():
        label = name
        while label in row or (label != name and label in columns):
            label = f"file_{label}"
        row[label] = value
    return row


def column_value(columns: Mapping[str, Any], name: str) -> Any:
    """Return a column's value, whatever the case of its name, or None if it has none.

    A name such as `metadata.topic` looks inside a cell.
    """
    if name in columns:
        return columns[name]
    spelled = {_column_key(column): value for column, value in columns.items()}
    if _column_key(name) in spelled:
        return spelled[_column_key(name)]
    outer, _, inner = name.partition(".")
    if not inner:
        return None
    cell = _as_mapping(spelled.get(_column_key(outer)))
    return column_value(cell, inner) if cell else None


def _as_mapping(cell: Any) -> Mapping[str, Any] | None:
    """Return the mapping in a cell, or None if it holds none.

    A CSV file holds a mapping as JSON or, as SimpleQA does, as Python prints it.
    """
    for parse in (json.loads, ast.literal_eval):
        if isinstance(cell, str):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                cell = parse(cell)
    return cell if isinstance(cell, Mapping) else None


def _column_key(name: object) -> str:
    """Return a column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


# Pictures in cells.


@dataclass(frozen=True)
class EmbeddedFile:
    """An attachment that has no file of its own."""

    name: str
    data: bytes = field(repr=False)


def _embedded_picture(place: str, cell: Any) -> EmbeddedFile | None:
    """Return the picture in a cell, or None if it holds none.

    It may be base64, bytes, a mapping with `bytes` or a Pillow image.
    """
    if isinstance(cell, Mapping):
        cell = cell.get("bytes")
    try:
        if isinstance(cell, str):
            found = _BASE64.fullmatch(cell.strip())
            if not found:
                return None
            cell = base64.b64decode(found[1] or found[2] or "")
        elif hasattr(cell, "getbands"):
            buffer = io.BytesIO()
            cell.convert("RGBA").save(buffer, "PNG")
            cell = buffer.getvalue()
        if not isinstance(cell, bytes):
            return None
        return EmbeddedFile(f"image.{_picture_format(cell)}", cell)
    except (ValueError, OSError) as error:
        raise UsageError(f"{place} has an image that cannot be read. Mend or remove it.") from error


def _picture_format(data: bytes) -> str:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data)) as picture:
            return str(picture.format).lower()
    except Image.DecompressionBombError as error:
        raise ValueError(error) from error


# The rows of a Parquet, JSONL, JSON, CSV or TSV file.


# Where a row stands, for messages, and the row.
Row = tuple[str, object]


def read_rows(path: Path) -> list[Row]:
    """Read a question file's rows, or raise a UsageError that says what is wrong with it.

    The content decides the format. Numbers in text files stay text.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes. Split it.")
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if data.startswith(b"version https://git-lfs"):
        raise UsageError(f"{path} is only a Git LFS pointer. Run `git lfs pull` in its folder.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise UsageError(f"{path} is a workbook or an archive. Save it as CSV, JSONL or Parquet.")
    if data.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return _parquet_rows(path, data)
    text = decode(data).lstrip("\ufeff")
    if path.suffix.lower() in (".json", ".jsonl") or re.match(r"\s*(?:\[\s*)?\{", text):
        return list(_json_rows(path, text))
    return list(_table_rows(path, text))


def _parquet_rows(path: Path, data: bytes) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
        rows = file.read(use_threads=False).to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise UsageError(f"{path} is not readable Parquet ({error}). Copy it again.") from error
    return [(f"{path}, row {number}", row) for number, row in enumerate(rows, 1)]


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    """Yield the objects that stand one after another, in a list, or in a wrapper's one list."""
    decoder = json.JSONDecoder(parse_int=_NumberText, parse_float=_NumberText, strict=False)
    at = 0
    line = 1
    counted = 0  # the offset up to which `line` has been counted
    while gap := _BETWEEN_VALUES.match(text, at):
        start = gap.end()
        if start >= len(text):
            return
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UsageError(
                f"{path}, line {error.lineno} is not valid JSON ({error.msg}). Mend or remove it."
            ) from error
        except RecursionError as error:
            raise UsageError(f"{path}, line {line} is nested too deeply. Flatten it.") from error
        if isinstance(value, dict) and "question" not in match_columns(tuple(_flat_keys(value))):
            lists = [inner for inner in value.values() if isinstance(inner, list)]
            if len(lists) == 1:
                value = lists[0]
        if isinstance(value, list):
            for number, row in enumerate(value, 1):
                yield f"{path}, entry {number}", row
        else:
            yield f"{path}, line {line}", value


def _flat_keys(value: dict[str, object]) -> list[str]:
    """Return the keys whose values are not lists."""
    return [key for key, inner in value.items() if not isinstance(inner, list)]


def _table_rows(path: Path, text: str) -> Iterator[Row]:
    """Yield the rows of a CSV or TSV file, skipping any title and repeated headers."""
    text, set_aside = _without_base64(text)
    lines = io.StringIO(text, newline=None).readlines()
    skipped, delimiter, header = _find_header(path, lines)
    match_columns(tuple(header))  # refuses twin columns, which a dict would merge
    # Tab-separated files are often written with no quoting at all.
    unquoted = delimiter == "\t" and _QUOTE_ENDS_INSIDE_A_CELL.search(text)
    reader = csv.reader(
        lines[skipped:],
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=True,
    )
    first = skipped + 1
    try:
        for cells in reader:
            place = f"{path}, line {first}"
            first = skipped + reader.line_num + 1
            if len(header) == 1:
                cells = [_whole_line(cells, lines[first - 2])]
            if any(cell.strip() for cell in cells[len(header) :]):
                raise UsageError(
                    f"{place} has more cells than the header. "
                    f"Put double quotes around any text that holds {delimiter!r}."
                )
            cells = [
                _PLACEHOLDER.sub(lambda mark: set_aside.get(mark[0], mark[0]), c) for c in cells
            ]
            if cells != header:
                yield place, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise UsageError(
            f"{path}, line {first} is not valid CSV ({error}). "
            "Check its double quotes, or use JSONL."
        ) from error


def _without_base64(text: str) -> tuple[str, dict[str, str]]:
    """Return the text with a placeholder for each long stretch of base64, and the stretches.

    A picture overruns the csv module's limit on a cell, which only the whole process can raise.
    """
    set_aside: dict[str, str] = {}

    def mark(found: re.Match[str]) -> str:
        name = f"\ue000{len(set_aside)}\ue001"
        set_aside[name] = found[0]
        return name

    return _LONG_BASE64.sub(mark, text), set_aside


def _whole_line(cells: list[str], line: str) -> str:
    """Return the one cell of a file with one column, where a comma is part of the question."""
    return line if len(cells) > 1 else "".join(cells)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Return the header's line number, its delimiter and its names.

    A title may say "Questions" too, so the line with the most names is taken.
    """
    headers = []
    for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            for names in csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True):
                if _has_question_column(names):
                    headers.append((number, delimiter, names))
    if not headers:
        raise UsageError(f"{path} has no header with a Question column. Add one above the rows.")
    return max(headers, key=lambda header: sum(bool(name.strip()) for name in header[2]))


# Tasks, made from rows.


Attachment = Path | EmbeddedFile


@dataclass(frozen=True)
class Task:
    """One question. The model sees neither its gold answer nor the file's other columns."""

    task_id: str
    question: str
    level: int | None = None
    gold: str | None = None
    attachments: tuple[Attachment, ...] = ()
    columns: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class QuestionSet:
    """All the tasks that a batch may select from, and where they came from."""

    tasks: list[Task]
    name: str  # of the batch's folder, if the user names none
    files: Sequence[Path] = ()  # those that hold the gold answers, which no model may read
    split: str | None = None  # of a benchmark
    is_public: bool = False  # the attachments are published, so they need not be kept private


@dataclass(frozen=True, kw_only=True)
class ReadingRules:
    """Where a benchmark's rows are read differently from a user's own."""

    verbatim_gold: bool = False  # keep the gold answers' punctuation as it is
    linked_folders: Sequence[Path] = ()  # elsewhere, into which attachments may be links
    default_questions: Mapping[str, str] = field(default_factory=dict)  # by id, for empty cells


@runtime_checkable
class DataFrame(Protocol):
    """The part of a pandas DataFrame that is read, so that pandas need not be imported."""

    def iterrows(self) -> Any: ...
    def to_dict(self, orient: Any) -> Any: ...


QuestionData = str | os.PathLike[str] | Iterable[Mapping[str, object]] | DataFrame


def read_questions(data: QuestionData, rules: ReadingRules | None = None) -> QuestionSet:
    """Return the tasks of a question file, of rows or of a DataFrame."""
    rules = rules or ReadingRules()
    if isinstance(data, str | os.PathLike):
        file = expanded(data)
        tasks = _make_tasks(read_rows(file), file, rules)
        relative = Path(os.path.relpath(file))
        name = f"{folder_name(relative.stem.lower())}-{digest(str(relative))[:6]}"
        return QuestionSet(tasks=tasks, name=name, files=[Path(os.path.abspath(file))])
    records = data.to_dict("records") if isinstance(data, DataFrame) else data
    rows = ((f"Row {number}", row) for number, row in enumerate(records, 1))
    tasks = _make_tasks(rows, None, rules)
    content = digest([[task.task_id, task.question] for task in tasks])
    return QuestionSet(tasks=tasks, name=f"rows-{content[:6]}")


def _make_tasks(rows: Iterable[Row], file: Path | None, rules: ReadingRules) -> list[Task]:
    """Return a task for each row that is not empty. Raises a UsageError for a repeated id."""
    tasks = []
    places: dict[str, str] = {}
    for place, row in rows:
        if not isinstance(row, Mapping):
            raise UsageError(f'{place} is not a row with columns. Write it as {{"Question": ...}}.')
        if not any(map(_cell_text, row.values())):
            continue
        task = _make_task(place, row, file, rules)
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
    """Return the tasks to run, in the file's order. A limit of -1 or None means all.

    Raises a UsageError for an unknown id, an empty selection or a missing attachment.
    """
    if limit is not None and limit < -1:
        raise UsageError(f"The limit is {limit}. Give a positive number, or -1 for all.")
    level = _level("The selection", _cell_text(level))  # it may come as text
    wanted = {_cell_text(task_id) for task_id in task_ids}
    unknown = wanted - {task.task_id for task in tasks}
    if unknown:
        raise UsageError(
            f"Unknown task id: {brief_list(sorted(unknown))}. Check the id and the split."
        )
    chosen = [task for task in tasks if level in (None, task.level)]
    if wanted:
        chosen = [task for task in chosen if task.task_id in wanted]
    if limit != -1:
        chosen = chosen[:limit]
    if not chosen:
        known = {task.level for task in tasks if task.level is not None}
        levels = brief_list(list(map(str, sorted(known))))
        raise UsageError(
            f"The selection is empty: none of the {len(tasks)} tasks (levels: {levels or 'none'}) "
            "fits it. Check the level, the limit and the task ids."
        )
    missing = []
    for task in chosen:
        for file in task.attachments:
            if isinstance(file, Path) and not os.path.isfile(file):
                missing.append(f"{file} (task {task.task_id})")
    if missing:
        raise UsageError(
            f"Missing attachment: {brief_list(missing)}. Add it, or mend its file_name."
        )
    return chosen


def folder_name(task_id: str) -> str:
    """Return a safe file name that no other id gets, also where the file system ignores case."""
    if _PLAIN_NAME.fullmatch(task_id):
        return task_id
    readable = "-".join(re.findall(r"[a-z0-9]+", task_id.lower()))[:40] or "task"
    return f"{readable}+{_digest(task_id)}"  # no plain name has a plus sign


def _make_task(
    place: str, row: Mapping[object, object], file: Path | None, rules: ReadingRules
) -> Task:
    """Return the task in a row. One with no id gets a digest of its question and attachments."""
    others = dict(row)
    names = match_columns(tuple(row))
    cells = {}
    for kind, name in names.items():
        if kind != "picture":
            cells[kind] = _cell_text(others.pop(name))
    question = cells.get("question") or rules.default_questions.get(cells.get("task_id", ""))
    attachment = cells.get("attachment", "")
    if not question:
        columns = brief_list([str(name) for name in row])
        raise UsageError(f"{place} has no question (columns: {columns}). Fill in its Question.")
    attachments: list[Attachment] = []
    if attachment:
        attachments.append(_attachment(place, attachment, file, rules))
    identity = f"{question}\0{attachment}"
    picture = None
    if "picture" in names:
        picture = _picture(place, row[names["picture"]], file, rules)
    if isinstance(picture, str):
        question += f"\n\nThe image is at {picture}"
        identity += f"\0{picture}"
    elif isinstance(picture, EmbeddedFile):
        attachments.append(picture)
        identity += f"\0{hashlib.sha256(picture.data).hexdigest()}"
        others[names["picture"]] = picture.name
    elif picture and picture not in attachments:
        attachments.append(picture)
        identity += f"\0{_cell_text(row[names['picture']])}"
    return Task(
        task_id=cells.get("task_id") or _digest(identity),
        question=unicodedata.normalize("NFC", question),
        level=_level(place, cells.get("level", "")),
        gold=_gold(cells.get("gold", ""), rules),
        attachments=tuple(attachments),
        columns={
            _cell_text(name): _json_value(cell) for name, cell in others.items() if _cell_text(name)
        },
    )


def _gold(text: str, rules: ReadingRules) -> str | None:
    """Return the gold answer in a cell, or None if it is empty or hidden behind "?"."""
    if text in ("", "?"):
        return None
    if rules.verbatim_gold:
        return text
    # Short answers are spelled plainly, so O’Neill could otherwise never be matched.
    return unicodedata.normalize("NFC", plain_punctuation(text))


def _picture(
    place: str, cell: object, file: Path | None, rules: ReadingRules
) -> Attachment | str | None:
    """Return the picture that a cell holds or names, its web address, or None for other data."""
    if embedded := _embedded_picture(place, cell):
        return embedded
    if isinstance(cell, Mapping):
        cell = cell.get("path")
    text = _cell_text(cell)
    if text.startswith(("http://", "https://")):
        return text
    if _PICTURE_FILE.fullmatch(text):
        return _attachment(place, text, file, rules)
    return None


def _cell_text(cell: object) -> str:
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n").replace("\xa0", " ").strip()
    if isinstance(cell, list | tuple):
        return ", ".join(str(item).strip() for item in cell)
    # pandas has three spellings of an empty cell, and makes floats of whole numbers beside one.
    text = str(cell)
    if cell is None or text in ("nan", "<NA>", "NaT"):
        return ""
    return text.removesuffix(".0")


def _level(place: str, text: str) -> int | None:
    found = _LEVEL.fullmatch(text)
    if not found and text.lower() not in _NO_LEVEL:
        raise UsageError(f"{place} has the level {text!r}. Write a number such as 1, or nothing.")
    return int(found[1]) if found else None


def _attachment(place: str, name: str, file: Path | None, rules: ReadingRules) -> Path:
    """Return an attachment's path. Raises a UsageError if it leaves the question file's folder."""
    if "\0" in name:
        raise UsageError(f"{place} has the attachment {name!r}, which is no file name. Mend it.")
    if file is None:
        return Path(name).absolute()
    path = file.absolute().parent / name.replace("\\", "/")
    target = Path(os.path.realpath(path))
    real_file = file.resolve()
    is_beside = target.is_relative_to(file.parent.resolve()) or target.parent == real_file.parent
    if not (is_beside or any(map(target.is_relative_to, rules.linked_folders))):
        raise UsageError(f"{place}: the attachment {name!r} is outside {file.parent}. Move it in.")
    if target == real_file:
        raise UsageError(f"{place} attaches the question file, answers included. Name another.")
    return path


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def brief_list(names: Sequence[str]) -> str:
    """Join the first eight names for a message, and count the rest."""
    shown = ", ".join(names[:8])
    if len(names) > 8:
        return f"{shown} and {len(names) - 8} more"
    return shown
