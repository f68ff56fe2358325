"""The columns of a question file, under the names that people give them."""

import re
from collections.abc import Iterable
from functools import lru_cache

from lilith.core.errors import UsageError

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
}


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


def _key(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()
