"""The filter_entities tool: keeping or dropping records by conditions such as "year >= 2000".

A condition is true, false, or None where it cannot be decided.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from typing import Any

from lilith.core.errors import ToolError
from lilith.core.tool import tool
from lilith.tools.dates import period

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

MAX_RECORDS = 10_000
MAX_CONDITIONS = 20


@dataclass(frozen=True)
class Condition:
    """One parsed test of a record's field."""

    text: str
    field: str
    operator: str
    operands: tuple[str, ...]

    def value_in(self, record: dict[str, Any]) -> Any:
        """Return the record's value for the field, ignoring case and underscores in its name."""
        if self.field in record:
            return record[self.field]
        for name, value in record.items():
            if _key(name) == _key(self.field):
                return value
        return None

    def holds(self, record: dict[str, Any]) -> bool | None:
        """Return whether a record meets the condition, or None if that cannot be decided.

        A list meets it if any of its items does.
        """
        value = self.value_in(record)
        if value in (None, ""):
            return None
        operator = OPPOSITES.get(self.operator, self.operator)
        items = value if isinstance(value, list) else [value]
        verdicts = []
        for item in items:
            verdicts += [_test(str(item), operator, operand) for operand in self.operands]
        met = _any(verdicts)
        if met is None or operator == self.operator:
            return met
        return not met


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
    kept = []
    undecided = []
    dropped_by = {condition.text: 0 for condition, _ in rules}
    for record in records:
        verdicts = [(condition.text, condition.holds(record), drops) for condition, drops in rules]
        failed = [text for text, holds, drops in verdicts if holds is drops]
        unknown = [text for text, holds, _ in verdicts if holds is None]
        if failed:
            dropped_by[failed[0]] += 1
        elif unknown:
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


def read_condition(text: str) -> Condition:
    """Parse FIELD OPERATOR VALUE, or raise a ToolError that explains the syntax."""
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
    field = text[: found.start()]
    rest = text[found.end() :].strip()
    if operator in ("in", "not in"):
        if rest[0] + rest[-1] in ("()", "[]"):
            rest = rest[1:-1]
        operands = _ITEM.findall(rest)
    else:
        operands = [rest]
    return Condition(text, _unquoted(field), operator, tuple(map(_unquoted, operands)))


def _unquoted(text: str) -> str:
    text = text.strip()
    if _QUOTED.fullmatch(text):
        return text[1:-1]
    return text


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _key(name: str) -> str:
    return _fold(name.replace("_", " "))


def _any(verdicts: Iterable[bool | None]) -> bool | None:
    """Return True if any verdict is true, else None if any is undecided, else False."""
    seen = set(verdicts)
    if True in seen:
        return True
    return None if None in seen else False


def _test(value: str, operator: str, operand: str) -> bool | None:
    """Compare a value with an operand as amounts, dates or text. Return None if undecided."""
    value = value.strip()
    operand = operand.strip()
    if operator == "contains":
        return _fold(operand) in _fold(value)
    if signs := _signs(value, operand):
        accepted = ORDERS.get(operator, {0})
        if signs <= accepted:
            return True
        return None if signs & accepted else False
    # "c. 1900" and "5 km" are not simply different from 1900 and 5000.
    measures = any(map(str.isdigit, value)) and (_amount(operand) or _days(operand))
    if operator in ORDERS or measures:
        return None
    return _fold(value) == _fold(operand)


def _signs(value: str, operand: str) -> set[int]:
    """Return how the value may compare with the operand: -1, 0 or 1. For text, return none.

    There are several where the value is vaguer than the operand, as 2020 is beside 2020-06-01.
    """
    amount = _amount(value)
    limit = _amount(operand)
    if amount and limit and limit[1] in amount[1:]:
        return {_compare_to_range(amount[0], limit[0], limit[0])}
    days = _days(value)
    limit_days = _days(operand)
    if days and limit_days:
        low = _compare_to_range(days[0], *limit_days)
        high = _compare_to_range(days[1], *limit_days)
        return set(range(low, high + 1))
    return set()


def _compare_to_range(value: Any, low: Decimal | datetime, high: Decimal | datetime) -> int:
    """Return -1, 0 or 1 for a value below, within or above a range."""
    return int(value > high) - int(value < low)


@lru_cache(maxsize=1024)
def _days(text: str) -> tuple[datetime, datetime] | None:
    """Return the first and last moment of a year, month or day, or None for other text."""
    try:
        days = period(text, text, None)
    except ToolError:
        return None
    if days.start and days.end:
        return (days.start, days.end)
    return None


@lru_cache(maxsize=1024)
def _amount(text: str) -> tuple[Decimal, str, str] | None:
    """Return a text's number, its unit with the currency, and its unit without, or None."""
    from lilith.audit.text import SCALES, read_quantity

    quantity = read_quantity(text)
    if not quantity:
        return None
    word = quantity.unit.casefold()
    unit = "" if word in SCALES else word
    return quantity.value * SCALES.get(word, 1), quantity.currency + unit, unit


def _require_fields(conditions: Sequence[Condition], records: Sequence[dict[str, Any]]) -> None:
    """Raise ToolError if a condition names a field that no record has."""
    for condition in conditions:
        if records and all(condition.value_in(record) is None for record in records):
            fields = list(dict.fromkeys(chain.from_iterable(records)))
            names = ", ".join(fields[:30])
            raise ToolError(f"No record has a value for {condition.field!r}. They have: {names}.")
