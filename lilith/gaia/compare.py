"""Two batches, paired task by task."""

from dataclasses import dataclass
from typing import Any

from lilith.core.errors import UsageError
from lilith.gaia.records import differences
from lilith.gaia.score import Score, Totals, add_up
from lilith.gaia.statistics import mcnemar


@dataclass(frozen=True, kw_only=True)
class Comparison:
    a: Totals  # of the paired tasks alone
    b: Totals
    only_a: list[str]  # the tasks that only that side got right
    only_b: list[str]
    p_value: float
    options: dict[str, tuple[Any, Any]]  # those that differ
    warnings: list[str]

    @property
    def difference(self) -> dict[str, float | None]:
        """B minus A."""
        a, b = self.a.to_dict(), self.b.to_dict()
        names = ("correct", "input_tokens", "cached_tokens", "output_tokens", "cost_usd", "seconds")
        return {name: None if None in (a[name], b[name]) else b[name] - a[name] for name in names}

    def to_dict(self) -> dict[str, Any]:
        return {
            "paired": self.a.total,
            "only_a": len(self.only_a),
            "only_b": len(self.only_b),
            "p_value": self.p_value,
            "a": self.a.to_dict(),
            "b": self.b.to_dict(),
            "difference": self.difference,
            "only_a_tasks": self.only_a,
            "only_b_tasks": self.only_b,
            "options": self.options,
            "warnings": self.warnings,
        }


def compare(a: Score, b: Score) -> Comparison:
    """A pair has the same id, question and gold answer. A failure counts as wrong."""
    in_b = {(task.task_id, task.question, task.gold): task for task in b.tasks}
    pairs = [
        (task, in_b[key])
        for task in a.tasks
        if task.gold is not None and (key := (task.task_id, task.question, task.gold)) in in_b
    ]
    if not pairs:
        raise UsageError(
            f"{a.folder} and {b.folder} share no task with a gold answer. "
            "Run both on the same questions."
        )
    warnings = [*(f"A: {text}" for text in a.warnings), *(f"B: {text}" for text in b.warnings)]
    if len(pairs) < max(a.total, b.total):
        warnings.append(
            f"{a.total - len(pairs)} tasks of A and {b.total - len(pairs)} of B are left out: "
            "the other batch has no task with the same id, question and gold answer."
        )
    only_a = [x.task_id for x, y in pairs if x.correct and not y.correct]
    only_b = [x.task_id for x, y in pairs if y.correct and not x.correct]
    return Comparison(
        a=add_up([x for x, _ in pairs]),
        b=add_up([y for _, y in pairs]),
        only_a=only_a,
        only_b=only_b,
        p_value=mcnemar(len(only_a), len(only_b)),
        options={n: (a.options[n], b.options[n]) for n in differences(a.options, b.options)},
        warnings=warnings,
    )
