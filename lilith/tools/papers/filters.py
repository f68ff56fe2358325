"""Keeping or dropping records by stated conditions."""

import json
from collections.abc import Sequence
from typing import Any

from lilith.core.errors import ToolError
from lilith.core.tool import tool
from lilith.tools.papers.conditions import Condition, read_condition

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
