"""Keeping or dropping records by stated conditions."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from lilith.audit.text import SCALES, read_quantity
from lilith.core.errors import ToolError
from lilith.core.tool import tool
from lilith.tools.dates import period

# MERGED conditions: Conditions such as "year >= 2000", which are true, false or (None) cannot be decided.

MAX_CONDITION_CHARS = 2000
ORDERS = {"<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}}
SPELLINGS = {"==": "=", "≤": "<=", "≥": ">=", "≠": "!=", "<>": "!=", "is": "=", "is not": "!="}
OPPOSITES = {"!=": "=", "not in": "in", "not contains": "contains"}
# A sign comes first, so that "price in euros > 5" is not read at its "in".
_SIGN = re.compile(r"[=!<>]=|<>|[=<>≤≥≠]")
_WORD = re.compile(r"(?<= )(?:not )?contains(?= )|(?<= )(?:not in|in|is not|is)(?= )", re.I)
_QUOTED = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*')(?!\w)""")
_ITEM = re.compile(r"""\s*("[^"]*"|'[^']*'|[^,]+)""")
_JOINED = re.compile(r"[<>]| (?:and|or) [^=]{1,40}=", re.IGNORECASE)  # a second test


@dataclass(frozen=True)
class Condition:
    text: str
    field: str
    operator: str
    operands: tuple[str, ...]

    def value_in(self, record: dict[str, Any]) -> Any:
        if self.field in record:
            return record[self.field]
        return next((v for name, v in record.items() if _key(name) == _key(self.field)), None)

    def holds(self, record: dict[str, Any]) -> bool | None:
        """A list meets a condition if any of its items does."""
        if (value := self.value_in(record)) in (None, ""):
            return None
        operator = OPPOSITES.get(self.operator, self.operator)
        items = value if isinstance(value, list) else [value]
        met = _any(_test(str(item), operator, each) for item in items for each in self.operands)
        return met if met is None or operator == self.operator else not met


def read_condition(text: str) -> Condition:
    if len(text) > MAX_CONDITION_CHARS:
        raise ToolError(f"A condition may have {MAX_CONDITION_CHARS} characters. Use run_python.")
    text = " ".join(text.split())
    bare = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), text)
    found = _SIGN.search(bare) or _WORD.search(bare)
    if (
        not found
        or not found.start()
        or found.end() == len(text)
        or _JOINED.search(bare, found.end())
    ):
        raise ToolError(
            f"Cannot read the condition {text!r}. Write one test as FIELD OPERATOR VALUE, with "
            "=, !=, <, <=, >, >=, contains, not contains, in or not in (a, b)."
        )
    operator = SPELLINGS.get(found[0].lower(), found[0].lower())
    field, rest = text[: found.start()], text[found.end() :].strip()
    if operator in ("in", "not in"):
        operands = _ITEM.findall(rest[1:-1] if rest[0] + rest[-1] in ("()", "[]") else rest)
    else:
        operands = [rest]
    return Condition(text, _unquoted(field), operator, tuple(map(_unquoted, operands)))


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if _QUOTED.fullmatch(text) else text


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _key(name: str) -> str:
    return _fold(name.replace("_", " "))


def _any(verdicts: Iterable[bool | None]) -> bool | None:
    seen = set(verdicts)
    return True if True in seen else None if None in seen else False


def _test(value: str, operator: str, operand: str) -> bool | None:
    value, operand = value.strip(), operand.strip()
    if operator == "contains":
        return _fold(operand) in _fold(value)
    if signs := _signs(value, operand):
        accepted = ORDERS.get(operator, {0})
        return True if signs <= accepted else None if signs & accepted else False
    # "c. 1900" and "5 km" are not simply different from 1900 and 5000.
    measures = any(map(str.isdigit, value)) and (_amount(operand) or _days(operand))
    return None if operator in ORDERS or measures else _fold(value) == _fold(operand)


def _signs(value: str, operand: str) -> set[int]:
    """How the value may stand to the operand: below, equal or above. Empty for plain text.

    There are several where the value is vaguer than the operand, as 2020 is beside 2020-06-01.
    """
    if (left := _amount(value)) and (right := _amount(operand)) and right[1] in left[1:]:
        return {_place(left[0], right[0], right[0])}
    if (other := _days(operand)) and (days := _days(value)):
        low, high = (_place(moment, *other) for moment in days)
        return set(range(low, high + 1))
    return set()


def _place(value: Any, low: Decimal | datetime, high: Decimal | datetime) -> int:
    return int(value > high) - int(value < low)


@lru_cache(maxsize=1024)
def _days(text: str) -> tuple[datetime, datetime] | None:
    """The first and last moment of a year, a month or a day."""
    try:
        days = period(text, text, None)
    except ToolError:
        return None
    return (days.start, days.end) if days.start and days.end else None


@lru_cache(maxsize=1024)
def _amount(text: str) -> tuple[Decimal, str, str] | None:
    """A number and its unit, with and without the currency. Units are not converted."""
    if not (quantity := read_quantity(text)):
        return None
    word = quantity.unit.casefold()
    unit = "" if word in SCALES else word
    return quantity.value * SCALES.get(word, 1), quantity.currency + unit, unit


# MERGED filters: Keeping or dropping records by stated conditions.

MAX_RECORDS = 10_000
MAX_CONDITIONS = 20


@tool(read_only=True)
def filter_entities(
    records: list[dict[str, Any]], keep: list[str] | None = None, drop: list[str] | None = None
) -> str:
    """Filter records exactly, and count them.

    Args:
        keep: All must hold, such as "year >= 2000" (= != < > contains in).
        drop: Any one drops a record.
    """
    if not 1 <= len(keep or []) + len(drop or []) <= MAX_CONDITIONS:
        raise ToolError(f'Give 1 to {MAX_CONDITIONS} conditions, such as keep=["year >= 2000"].')
    if len(records) > MAX_RECORDS:
        raise ToolError(f"There are over {MAX_RECORDS:,} records. Use run_python.")
    rules = [(read_condition(text), False) for text in keep or []]
    rules += [(read_condition(text), True) for text in drop or []]
    _require_fields([condition for condition, _ in rules], records)
    kept, undecided = [], []
    dropped_by = {condition.text: 0 for condition, _ in rules}
    for record in records:
        verdicts = [(condition.text, condition.holds(record), drops) for condition, drops in rules]
        if failed := [text for text, holds, drops in verdicts if holds is drops]:
            dropped_by[failed[0]] += 1
        elif unknown := [text for text, holds, _ in verdicts if holds is None]:
            undecided.append({"record": record, "missing_or_not_comparable": unknown})
        else:
            kept.append(record)
    counts = {
        "given": len(records),
        "kept": len(kept),
        "dropped": sum(dropped_by.values()),
        "undecided": len(undecided),
    }
    report = {"counts": counts, "dropped_by": dropped_by, "undecided": undecided, "kept": kept}
    return json.dumps(report, ensure_ascii=False)


def _require_fields(conditions: Sequence[Condition], records: Sequence[dict[str, Any]]) -> None:
    for condition in conditions:
        if records and all(condition.value_in(record) is None for record in records):
            names = ", ".join(list(dict.fromkeys(name for each in records for name in each))[:30])
            raise ToolError(f"No record has a value for {condition.field!r}. They have: {names}.")
