"""Tasks: made from rows, checked and selected before any money is spent."""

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
from typing import Any

from lilith.audit.text import plain_punctuation
from lilith.core.errors import UsageError
from lilith.documents.file_types import decode

# MERGED columns: The columns of a question file, under the names that people give them.

# Where a file has several of a field's names, the earliest counts.
_NAMES = {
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


class Numeral(str):
    """A number of a JSON file, as it was written: the answer 1.50 is not the answer 1.5."""


def names_a_question(names: Iterable[object]) -> bool:
    return any(_key(name) in _NAMES["question"] for name in names)


@lru_cache(maxsize=16)
def match_columns(names: tuple[object, ...]) -> dict[str, object]:
    """For each field of a task that has a column, that column's name."""
    columns = {}
    for field, keys in _NAMES.items():
        for key in keys:
            found = [name for name in names if _key(name) == key]
            if len(found) > 1:
                raise UsageError(f"The columns {found} mean the same. Keep one of them.")
            if found:
                columns[field] = found[0]
                break
    return columns


def plain_value(cell: Any) -> Any:
    """A cell as JSON can hold it. Bytes and empty cells become None."""
    if isinstance(cell, Numeral):
        cell = float(cell) if re.search("[.eE]", cell) else int(cell)
    elif hasattr(cell, "tolist"):  # numpy's numbers and arrays
        cell = cell.tolist()
    if isinstance(cell, Mapping):
        return {str(name): plain_value(inner) for name, inner in cell.items()}
    if isinstance(cell, list | tuple):
        return [plain_value(inner) for inner in cell]
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, int | float):
        return cell if isinstance(cell, int) or math.isfinite(cell) else None
    is_empty = cell is None or isinstance(cell, bytes) or hasattr(cell, "getbands")
    return None if is_empty or str(cell) in ("<NA>", "NaT") else str(cell)


def beside(own: Mapping[str, Any], columns: Mapping[str, Any]) -> dict[str, Any]:
    """Lilith's fields, then the file's columns. One whose name is taken gets `file_` before it."""
    row = dict(own)
    for name, value in columns.items():
        label = name
        while label in row or (label != name and label in columns):
            label = f"file_{label}"
        row[label] = value
    return row


def look_up(columns: Mapping[str, Any], name: str) -> Any:
    """A column's value, whatever the case of its name. `metadata.topic` looks inside a cell."""
    if name in columns:
        return columns[name]
    spelled = {_key(column): value for column, value in columns.items()}
    if _key(name) in spelled:
        return spelled[_key(name)]
    outer, _, inner = name.partition(".")
    cell = _as_mapping(spelled.get(_key(outer))) if inner else None
    return look_up(cell, inner) if cell else None


def _as_mapping(cell: Any) -> Mapping[str, Any] | None:
    """A CSV file holds a mapping as JSON or, as SimpleQA does, as Python prints it."""
    for parse in (json.loads, ast.literal_eval):
        if isinstance(cell, str):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                cell = parse(cell)
    return cell if isinstance(cell, Mapping) else None


def _key(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()


# MERGED pictures: Pictures that a question file holds in its cells.

_BASE64 = re.compile(r"data:[^,]*;base64,(.*)|([A-Za-z0-9+/\s]{64,}={0,2})", re.S)


@dataclass(frozen=True)
class Embedded:
    """An attachment that has no file of its own."""

    name: str
    data: bytes = field(repr=False)


def embedded_picture(place: str, cell: Any) -> Embedded | None:
    """The picture in a cell of base64, of bytes, of the hub's image type or of a Pillow image."""
    if isinstance(cell, Mapping):
        cell = cell.get("bytes")
    try:
        if isinstance(cell, str) and (found := _BASE64.fullmatch(cell.strip())):
            cell = base64.b64decode(found[1] or found[2] or "")
        elif hasattr(cell, "getbands"):
            cell.convert("RGBA").save(buffer := io.BytesIO(), "PNG")
            cell = buffer.getvalue()
        return Embedded(f"image.{_kind(cell)}", cell) if isinstance(cell, bytes) else None
    except (ValueError, OSError) as error:
        raise UsageError(f"{place} has an image that cannot be read. Mend or remove it.") from error


def _kind(data: bytes) -> str:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data)) as picture:
            return str(picture.format).lower()
    except Image.DecompressionBombError as error:
        raise ValueError(error) from error


# MERGED rows: Reads the rows of a Parquet, JSONL, JSON, CSV or TSV question file.

MAX_FILE_BYTES = 500_000_000
MAX_TITLE_LINES = 50  # above the header of a table

# Where a row stands, for messages, and the row.
Row = tuple[str, object]

_DELIMITERS = ",;\t|"
_QUOTE_ENDS_INSIDE_A_CELL = re.compile(r'(?:^|\t)"(?:[^"\t\n]|"")*+"[^\t\r\n]', re.M)
_LONG_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{10000,}")
_MARK = re.compile("\ue000[0-9]+\ue001")
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")


def read_rows(path: Path) -> list[Row]:
    """The file's rows. Its content decides the format, and numbers in text files stay text."""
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
    """Objects one after another, in a list, or in the one list of a wrapping object."""
    decoder = json.JSONDecoder(parse_int=Numeral, parse_float=Numeral, strict=False)
    at, line, counted = 0, 1, 0
    while (gap := _BETWEEN_VALUES.match(text, at)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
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
            value = lists[0] if len(lists) == 1 else value
        if isinstance(value, list):
            yield from ((f"{path}, entry {n}", row) for n, row in enumerate(value, 1))
        else:
            yield f"{path}, line {line}", value


def _flat_keys(value: dict[str, object]) -> list[str]:
    return [key for key, inner in value.items() if not isinstance(inner, list)]


def _table_rows(path: Path, text: str) -> Iterator[Row]:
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
            place, first = f"{path}, line {first}", skipped + reader.line_num + 1
            if len(header) == 1:
                cells = [_whole_line(cells, lines[first - 2])]
            if any(cell.strip() for cell in cells[len(header) :]):
                raise UsageError(
                    f"{place} has more cells than the header. "
                    f"Put double quotes around any text that holds {delimiter!r}."
                )
            cells = [_MARK.sub(lambda mark: set_aside.get(mark[0], mark[0]), c) for c in cells]
            if cells != header:
                yield place, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise UsageError(
            f"{path}, line {first} is not valid CSV ({error}). "
            "Check its double quotes, or use JSONL."
        ) from error


def _without_base64(text: str) -> tuple[str, dict[str, str]]:
    """The text with a mark for each long stretch of base64, and what the marks stand for.

    A picture overruns the csv module's limit on a cell, which only the whole process can raise.
    """
    set_aside: dict[str, str] = {}

    def mark(found: re.Match[str]) -> str:
        set_aside[name := f"\ue000{len(set_aside)}\ue001"] = found[0]
        return name

    return _LONG_BASE64.sub(mark, text), set_aside


def _whole_line(cells: list[str], line: str) -> str:
    """In a file of one column, a comma is part of the question."""
    return line if len(cells) > 1 else "".join(cells)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The lines up to the header, its delimiter and its names. A title may say "Questions" too."""
    headers = [
        (number, delimiter, names)
        for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1)
        for delimiter in _DELIMITERS
        for names in csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
        if names_a_question(names)
    ]
    if not headers:
        raise UsageError(f"{path} has no header with a Question column. Add one above the rows.")
    return max(headers, key=lambda header: sum(bool(name.strip()) for name in header[2]))


# MERGED questions: Tasks: made from rows, checked and selected before any money is spent.

_PLACEHOLDER_ID = "0-0-0-0-0"  # no real question, yet one of the 301 rows that a submission needs
_LEVEL = re.compile(r"(?:level|lvl|l)?[ _-]*(\d{1,4})(?:[.,]0+)?(?:e\+?00?)?", re.I)
_NO_LEVEL = ("", "-", "?", "na", "n/a", "nan", "none", "null")
_PICTURE_FILE = re.compile(r".+\.(?:png|jpe?g|gif|webp|bmp|tiff?|svg|avif|heic)", re.I)
_PLAIN_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,63}")

Attachment = Path | Embedded


@dataclass(frozen=True)
class Task:
    """One question. The model sees neither its gold answer nor the file's other columns."""

    task_id: str
    question: str
    level: int | None = None
    gold: str | None = None
    attachments: tuple[Attachment, ...] = ()
    columns: dict[str, Any] = field(default_factory=dict)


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
        f"{file} (task {task.task_id})"
        for task in chosen
        for file in task.attachments
        if isinstance(file, Path) and not os.path.isfile(file)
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
    others = dict(row)
    names = match_columns(tuple(row))
    cells = {kind: _text(others.pop(name)) for kind, name in names.items() if kind != "picture"}
    question, attachment = cells.get("question"), cells.get("attachment", "")
    if cells.get("task_id") == _PLACEHOLDER_ID:
        question = question or "This row is a placeholder."
    if not question:
        columns = some([str(name) for name in row])
        raise UsageError(f"{place} has no question (columns: {columns}). Fill in its Question.")
    attachments: list[Attachment] = [_attachment(place, attachment, file)] if attachment else []
    identity = f"{question}\0{attachment}"
    picture = _picture(place, row[names["picture"]], file) if "picture" in names else None
    if isinstance(picture, str):
        question, identity = f"{question}\n\nThe image is at {picture}", f"{identity}\0{picture}"
    elif isinstance(picture, Embedded):
        attachments.append(picture)
        identity += f"\0{hashlib.sha256(picture.data).hexdigest()}"
        others[names["picture"]] = picture.name
    elif picture and picture not in attachments:
        attachments.append(picture)
        identity += f"\0{_text(row[names['picture']])}"
    return Task(
        task_id=cells.get("task_id") or _digest(identity),
        question=unicodedata.normalize("NFC", question),
        level=_level(place, cells.get("level", "")),
        gold=_gold(cells.get("gold", ""), file),
        attachments=tuple(attachments),
        columns={_text(name): plain_value(cell) for name, cell in others.items() if _text(name)},
    )


def _gold(text: str, file: Path | None) -> str | None:
    if text in ("", "?"):  # the test split hides its answers behind "?"
        return None
    if file and file.stem == "metadata":  # GAIA's own answers stay as the leaderboard has them
        return text
    # Short answers are spelled plainly, so O’Neill could otherwise never be matched.
    return unicodedata.normalize("NFC", plain_punctuation(text))


def _picture(place: str, cell: object, file: Path | None) -> Attachment | str | None:
    """The picture that a cell holds or names, or its web address. Any other cell is plain data."""
    if embedded := embedded_picture(place, cell):
        return embedded
    text = _text(cell.get("path") if isinstance(cell, Mapping) else cell)
    if text.startswith(("http://", "https://")):
        return text
    return _attachment(place, text, file) if _PICTURE_FILE.fullmatch(text) else None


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
    is_beside = target.is_relative_to(file.parent.resolve()) or target.parent == real_file.parent
    if not (is_beside or any(map(target.is_relative_to, _hub_stores(file)))):
        raise UsageError(f"{place}: the attachment {name!r} is outside {file.parent}. Move it in.")
    if target == real_file:
        raise UsageError(f"{place} attaches the question file, answers included. Name another.")
    return path


def _hub_stores(file: Path) -> list[Path]:
    """Where the files beside this one really lie, if it is in the hub's cache.

    The cache links CACHE/REPOSITORY/snapshots/... to REPOSITORY/blobs, and from there the
    files that Xet holds to CACHE/blobs. One split may have files of both kinds.
    """
    for parent in file.parent.resolve().parents:
        if parent.name == "snapshots" and parent.parent.name.startswith("datasets--"):
            return [(owner / "blobs").resolve() for owner in parent.parents[:2]]
    return []


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
