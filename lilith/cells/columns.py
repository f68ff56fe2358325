"""A table's column: a name, a question and the type of its answers."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from lilith.core.errors import UsageError

Kind = Literal["text", "number", "date", "yes/no", "choice"]

MAX_COLUMNS = 100
MAX_NAME_CHARS = 100
MAX_COLUMN_CHARS = 4000
FORM = "Write it as NAME: QUESTION or NAME (TYPE): QUESTION."
TYPES = "TYPE is text, number, date, yes/no, or choices such as a|b|c."

_KINDS: tuple[Kind, ...] = ("text", "number", "date", "yes/no")
# The name and the type end at the first colon that is outside brackets.
_COLUMN = re.compile(r"(?P<head>(?:[^:：()]|\([^()]*\))++)[:：](?P<question>.*)")
_TYPED = re.compile(r"(?P<name>.*)[(（](?P<type>[^()（）]*)[)）]")
# Square brackets may also hold a unit, as in "Rent [EUR]".
_TYPED_IN_SQUARE_BRACKETS = re.compile(rf"(?P<name>.*)\[(?P<type>{'|'.join(_KINDS)})\]", re.I)


@dataclass(frozen=True)
class Column:
    """One question that is asked of every document. `str` gives it as `parse_column` reads it."""

    name: str
    question: str
    kind: Kind = "text"
    choices: tuple[str, ...] = ()

    @property
    def wording(self) -> str:
        """Return all that says what it asks for: its name and its question."""
        return f"{self.name}: {self.question}"

    @property
    def is_judgement(self) -> bool:
        """Return whether its values are the user's own words, which no document need have."""
        return self.kind in ("yes/no", "choice")

    def __str__(self) -> str:
        return f"{self.name} ({'|'.join(self.choices) or self.kind}): {self.question}"


def parse_column(text: str) -> Column:
    """Read `NAME: QUESTION` or `NAME (TYPE): QUESTION`, or raise a UsageError."""
    if len(text) > MAX_COLUMN_CHARS:
        raise UsageError(f"A column has over {MAX_COLUMN_CHARS:,} characters. Shorten it.")
    text = " ".join(text.split())
    found = _COLUMN.fullmatch(text)
    if not found:
        raise UsageError(f"{text!r} is no column. {FORM}")
    name = found["head"].strip()
    written_type = "text"
    if typed := _TYPED.fullmatch(name) or _TYPED_IN_SQUARE_BRACKETS.fullmatch(name):
        name = typed["name"].strip()
        written_type = typed["type"].strip()
    question = found["question"].strip()
    if not name or not question:
        raise UsageError(f"{text!r} lacks its {'question' if name else 'name'}. {FORM}")
    if len(name) > MAX_NAME_CHARS:
        raise UsageError(f"The name {name[:40]!r}... is over {MAX_NAME_CHARS} characters. {FORM}")
    return _typed_column(name, question, written_type)


def _typed_column(name: str, question: str, written_type: str) -> Column:
    for kind in _KINDS:
        if written_type.casefold().replace(" ", "") == kind:
            return Column(name, question, kind)
    choices = tuple(dict.fromkeys(filter(None, map(str.strip, written_type.split("|")))))
    if len(choices) < 2:
        raise UsageError(
            f"The column {name!r} has the unknown type {written_type!r}. {TYPES} "
            f"If that is a part of its name, write {name} ({written_type}) (text)."
        )
    return Column(name, question, "choice", choices)


def checked_columns(columns: Iterable[Column]) -> tuple[Column, ...]:
    """Return a table's columns, or raise a UsageError if there are none, too many or two alike."""
    distinct = tuple(dict.fromkeys(columns))
    if not distinct:
        raise UsageError(f"A table needs a column, from --ask or --questions. {FORM}")
    if len(distinct) > MAX_COLUMNS:
        raise UsageError(f"A table takes up to {MAX_COLUMNS} columns. Ask them in parts.")
    name, count = Counter(column.name.casefold() for column in distinct).most_common(1)[0]
    if count > 1:
        raise UsageError(f"Two columns are called {name!r}. Rename one of them.")
    return distinct
