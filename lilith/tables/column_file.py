"""Reading a table's columns from a text file, a CSV file or a workbook, as people type them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from lilith.cells.columns import FORM, Column, parse_column
from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.documents import file_types, formats
from lilith.documents.document import cause_of

MAX_BYTES = 1 << 20
HEADINGS = {
    "name": ("name", "column", "column name", "field", "field name", "label", "heading"),
    "question": ("question", "prompt", "ask"),
    "type": ("type", "kind", "format", "answer type", "data type"),
}
ADD_HEADER = "Put a header row above the columns: name, question, type."

_BULLET = re.compile(r"^(?:[-*+–—]\s|[•·▪◦‣●]|\(?\d+[.)](?!\d)|\d+(?:\.\d+)+\.\s|[a-z][.)]\s)\s*")
_BOLD_NAME = re.compile(r"^\*\*(.+?)\*\*")
_RULE = re.compile(r"[-=_*\s]*")
_TYPE = re.compile(r"text|number|date|yes ?/ ?no|[^|?]+(?:\|[^|?]+)+", re.IGNORECASE)
_QUESTION_MARK = re.compile("[?？؟]")
_COLON_AND_TEXT = re.compile(r"(?:(?<!\d)[:：]|[:：](?!\d))\s*\S")  # and not a time of day
_BRACKETED = re.compile(r"\(([^()]*)\)")
# A line that has a separator before any colon, outside brackets and quotation marks.
_SEPARATED = re.compile(r'(?:"[^"]*+"|\([^()]*+\)|[^:：\t;|,])*+[\t;|,]')


@dataclass(frozen=True)
class _Row:
    """A line or a row that is not empty."""

    number: int
    cells: dict[str, str]  # those that are filled, by their column's letter
    unit: str = "row"

    @property
    def text(self) -> str:
        return " ".join(self.cells.values())


def read_columns(path: Path) -> list[Column]:
    """Return the columns in a file, in order.

    Raise a UsageError that names the line, if one is unclear or would have to be left out.
    """
    try:
        rows = _read_rows(expanded(path))
        columns = list(_columns_in(rows))
        if not columns:
            raise UsageError(f"it holds no column. {FORM}")
    except UsageError as error:
        raise UsageError(f"Cannot read the columns of {path}: {error}") from error
    return columns


def _read_rows(path: Path) -> list[_Row]:
    """Return the lines of a text, or the rows of a CSV file or a workbook."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{error.strerror}. Check the path.") from error
    if len(data) > MAX_BYTES:
        raise UsageError(f"it is over {MAX_BYTES >> 20} MB. Keep only the columns in it.")
    if file_types.binary_kind(data) or file_types.media_type(data, path.name):
        return _sheet_rows(data, path.name)
    text = file_types.text_in(data).removeprefix("\ufeff")
    lines = [line.strip() for line in text.split("\n")]
    lines_without_bullets = [_BULLET.sub("", line) for line in lines]
    separated = [line for line in lines_without_bullets if _SEPARATED.match(line)]
    if file_types.text_kind(text, path.name, "") == "table":
        # With one cell a row, the commas of a question and the bars of choices separate nothing.
        is_split = separated or any(line.endswith((",", ";")) for line in lines)
        declaration = "" if is_split else "sep=\x1f\n"
        return _sheet_rows(declaration + text, path.name)
    if any("\t" in re.split("[:：]", line)[0] for line in separated):  # pasted from a spreadsheet
        return _sheet_rows(text, path.name)
    numbered = enumerate(lines, 1)
    return [_Row(n, {"A": line}, "line") for n, line in numbered if not _RULE.fullmatch(line)]


def _sheet_rows(content: bytes | str, name: str) -> list[_Row]:
    """Return the rows of a workbook's bytes or of delimited text, from the reader's grid."""
    from lilith.documents.sheets.delimited import read_delimited

    try:
        is_text = isinstance(content, str)
        read = read_delimited(content) if isinstance(content, str) else formats.read(content, name)
    except Exception as error:  # parsers raise every kind on a damaged file
        raise UsageError(f"{cause_of(error)}.") from error
    if not is_text and not read.text.startswith("## Sheet "):
        raise UsageError("it is no text file, CSV file or workbook. Save it as one of these.")
    grids = re.findall(r"(?m)^## ((?:Sheet|Table).*): .*\n((?:.+\n?)+)", read.text)
    sheets = {title: list(_grid_rows(grid.strip().split("\n"))) for title, grid in grids}
    # A sheet of plain notes is passed over.
    titles = [title for title, rows in sheets.items() if not all(map(_is_title, rows))]
    if len(titles) > 1:
        both = " and ".join(titles[:2])
        raise UsageError(f"both {both} may hold columns. Keep only the sheet with the columns.")
    return sheets[titles[0]] if titles else []


def _grid_rows(lines: Sequence[str]) -> Iterator[_Row]:
    """Yield the rows of a grid, which has a line of letters or else an address in each cell."""
    grid = [line.split(" | ") for line in lines]
    letters = grid.pop(0)[1:] if grid[0][0] == "row" else []
    for pieces in grid:
        if letters:
            number = pieces[0]
            cells = dict(zip(letters, pieces[1:], strict=False))
        else:
            found = [re.split(r"(\d+): ", piece, maxsplit=1) for piece in pieces]
            number = found[0][1]
            cells = {letter: text for letter, _, text in found}
        plain = {at: " ".join(text.replace("\\|", "|").split()) for at, text in cells.items()}
        if filled := {at: text for at, text in plain.items() if text}:
            yield _Row(int(number), filled)


def _columns_in(rows: Sequence[_Row]) -> Iterator[Column]:
    """Yield a column for each row below the title and the header."""
    header = next((row for row in rows if _is_header(row)), None)
    if header:
        body = rows[rows.index(header) + 1 :]
        for row in rows[: rows.index(header)]:
            with _naming(row):
                if _asks(row.text) or len(row.cells) >= len(header.cells) > 2:
                    raise UsageError("It stands above the header. Move it below, or delete it.")
    else:
        body = _without_title(rows)
        _require_clear_start(body)
    for row in body:
        if _is_header(row) and header and row.cells == header.cells:
            continue
        if row.text.startswith("#") and len(row.cells) == 1 and _is_title(row):
            continue
        with _naming(row):
            column = _under_header(row, header) if header else _without_header(row)
        yield column


def _role(heading: str) -> str | None:
    """Return "name", "question" or "type" if a cell is such a heading."""
    words = " ".join(re.findall(r"[^\W_]+", _BRACKETED.sub("", heading).casefold()))
    return next(
        (role for role, names in HEADINGS.items() if words.removesuffix("s") in names), None
    )


def _is_header(row: _Row) -> bool:
    return {"name", "question"} <= set(map(_role, row.cells.values()))


def _asks(text: str) -> bool:
    """Return whether a text has a question mark or a type in brackets, as no title does."""
    has_type = any(_TYPE.fullmatch(inside) for inside in _BRACKETED.findall(text))
    return has_type or bool(_QUESTION_MARK.search(text))


def _is_title(row: _Row) -> bool:
    """Return whether a row has nothing of a column: no second cell, bullet, question or colon."""
    if len(row.cells) > 1 or _BULLET.match(row.text):
        return False
    return not _asks(row.text) and not _COLON_AND_TEXT.search(row.text)


def _without_title(rows: Sequence[_Row]) -> Sequence[_Row]:
    """Return the rows below the title, which is one line, or several that a gap sets apart."""
    count = len(list(takewhile(_is_title, rows)))
    while 1 < count < len(rows) and rows[count].number == rows[count - 1].number + 1:
        count -= 1
    return rows[count:]


def _require_clear_start(rows: Sequence[_Row]) -> None:
    """Raise a UsageError if the first row is unlike the others, as a title or a header would be."""
    if len(rows) < 2 or _asks(rows[0].text):
        return
    first, *others = rows
    with _naming(first):
        if len(first.cells) > 1:
            if all(" " not in text for text in first.cells.values()):
                raise UsageError(f"It may be a header, but its words are unknown. {ADD_HEADER}")
        elif not _BULLET.match(first.text):
            stands_apart = others[0].number > first.number + 1
            is_list_alike = all(_BULLET.match(row.text) or len(row.cells) > 1 for row in others)
            is_list_asking = all(_asks(row.text) for row in others)
            if is_list_alike or (stands_apart and is_list_asking):
                raise UsageError(
                    "It may be a title or a column. Take the colon out of a title, "
                    "or give a column its type, as in NAME (text): QUESTION."
                )


def _under_header(row: _Row, header: _Row) -> Column:
    """Return a row's column. Cells under other headings, such as notes, are not used."""
    parts: dict[str, str] = {}
    has_types = "type" in map(_role, header.cells.values())
    for letter, text in row.cells.items():
        heading = header.cells.get(letter, "")
        role = _role(heading)
        if role in parts:
            raise UsageError(f"Two headings give its {role}. Rename the heading {heading!r}.")
        if role:
            parts[role] = text
        elif not heading and (parts or not text.isdigit()):
            raise UsageError(
                f"The cell {text[:60]!r} has no heading. "
                "Give it one, or put a text that holds the separator in quotation marks."
            )
        elif not has_types and _TYPE.fullmatch(text):
            raise UsageError(f"{text!r} looks like a type. Rename the heading {heading!r} to type.")
    return _column(parts.get("name", ""), parts.get("question", ""), parts.get("type", ""))


def _without_header(row: _Row) -> Column:
    """Return the column of a line of text, or of a name, a question and perhaps a type."""
    cells = list(row.cells.values())
    if len(cells) > 1 and re.fullmatch(r"\d+[.)]?", cells[0]):  # the row's number
        del cells[0]
    if len(cells) == 1:
        if cells[0].startswith("#"):
            raise UsageError('It may be a comment. Delete it, or put "- " before a column.')
        return parse_column(_BOLD_NAME.sub(r"\1", _BULLET.sub("", cells[0])))
    types = [at for at, text in enumerate(cells) if at and _TYPE.fullmatch(text)]
    written_type = cells.pop(types[-1]) if types else ""
    if len(cells) == 1:
        return _column(cells[0], "", written_type)
    name, question = cells[:2]
    if _QUESTION_MARK.search(name) and not _QUESTION_MARK.search(question):
        name, question = sorted((name, question), key=len)
    # A name with a separator or a colon in it may be the mark of a row that was split wrongly.
    if len(cells) > 2 or _SEPARATED.match(name) or _COLON_AND_TEXT.search(name):
        raise UsageError(
            f"It is unclear which cell is its name, its question and its type. {ADD_HEADER} "
            "Put a text that holds the separator in quotation marks."
        )
    return _column(name, question, written_type)


def _column(name: str, question: str, written_type: str) -> Column:
    """Return the column that a row's cells give."""
    name = name.rstrip(":： ")
    if not name or not question:
        raise UsageError(f"It lacks its {'question' if name else 'name'}.")
    if re.search("[:：]", _BRACKETED.sub("", name)):
        raise UsageError("A name cannot hold a colon. Take it out.")
    if re.search("[()]", written_type):
        raise UsageError("A type cannot hold brackets. Take them out.")
    name_has_type = any(_TYPE.fullmatch(inside) for inside in _BRACKETED.findall(name))
    if name_has_type and not written_type:
        return parse_column(f"{name}: {question}")
    return parse_column(f"{name} ({written_type or 'text'}): {question}")


@contextmanager
def _naming(row: _Row) -> Iterator[None]:
    """Add a row's number and its start to a UsageError that is raised in the block."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{row.unit} {row.number}, {row.text[:40]!r}. {error}") from error
