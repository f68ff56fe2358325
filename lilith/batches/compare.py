"""Comparing two batches question by question, and saying whether the difference is noise."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from lilith.batches.folder import option_differences
from lilith.batches.score import Score, Totals, TrialScore, add_up, paired_p_value, verdicts_by_task
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.tools.http.cache import web_used

SIGNIFICANT = 0.05
FEWEST_TO_TELL = 6  # with fewer questions that differ, even a clean sweep has p above 0.05

_SUMS = ("correct", "input_tokens", "cached_tokens", "output_tokens", "cost_usd", "seconds")


@dataclass(frozen=True)
class SharedWeb:
    """Counts of the searches and pages that two batches read through a web cache."""

    a: int
    b: int
    shared: int  # the same request, with the same reply

    def __str__(self) -> str:
        either = self.a + self.b - self.shared
        if not either:
            return "Neither side read a search or a page."
        return (
            f"The two sides shared {self.shared} of the {either} searches and pages that they "
            f"read ({self.shared / either:.0%}): A read {self.a}, and B {self.b}."
        )


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """How two batches, A and B, did on the questions that they share."""

    a: Totals  # of the paired questions alone
    b: Totals
    only_a: list[str]  # the questions that only this side got right or, with epochs, more often
    only_b: list[str]
    p_value: float
    web: SharedWeb | None  # None unless both sides had a web cache
    scorer: str
    judge: str | None  # the model, if the scores are model-judged
    options: dict[str, tuple[Any, Any]]  # those that differ
    warnings: list[str]

    @property
    def difference(self) -> dict[str, float | None]:
        """Return B's totals minus A's, with None where either is unknown."""
        a, b = self.a.to_dict(), self.b.to_dict()
        difference: dict[str, float | None] = {}
        for name in ("accuracy", *_SUMS):
            if a[name] is None or b[name] is None:
                difference[name] = None
            else:
                difference[name] = b[name] - a[name]
        return difference

    @property
    def conclusion(self) -> str:
        """Say in a few sentences which side did better, and what each cost."""
        return f"{self._on_the_score()} {self._on_the_cost()}"

    def _on_the_score(self) -> str:
        points = 100 * (self.difference["accuracy"] or 0)
        differing = len(self.only_a + self.only_b)
        by_whom = f"Model-judged by {self.judge}, " if self.judge else ""
        if round(points, 6) == 0:
            return f"{by_whom}A and B score the same, so no difference stands out from noise."
        better, worse = "BA" if points > 0 else "AB"
        gap = f"{by_whom}{better} scores {abs(points):.1f} points above {worse}"
        if self.p_value < SIGNIFICANT:
            return f"{gap}. That is more than noise (p = {self.p_value:.2g}): {better} is better."
        noise = f"{gap}. That may be noise: chance could explain it (p = {self.p_value:.2g})."
        if differing < FEWEST_TO_TELL:
            return f"{noise} They differ on {differing}, and it takes {FEWEST_TO_TELL} questions."
        return noise

    def _on_the_cost(self) -> str:
        if self.a.cost_usd is None or self.b.cost_usd is None:
            return "What it cost is unknown, as a model has no price."
        a, b = self.a.cost_usd / self.a.total, self.b.cost_usd / self.b.total
        change = f" ({b / a - 1:+.0%})" if a else ""
        return f"One run of a question cost ${a:.4f} in A and ${b:.4f} in B{change}."

    def to_dict(self) -> dict[str, Any]:
        return {
            "paired": self.a.questions,
            "only_a": len(self.only_a),
            "only_b": len(self.only_b),
            "p_value": self.p_value,
            "conclusion": self.conclusion,
            "web": self.web and asdict(self.web),
            "scorer": self.scorer,
            "judge": self.judge,
            "a": self.a.to_dict(),
            "b": self.b.to_dict(),
            "difference": self.difference,
            "only_a_tasks": self.only_a,
            "only_b_tasks": self.only_b,
            "options": self.options,
            "warnings": self.warnings,
        }


def compare(a: Score, b: Score) -> Comparison:
    """Compare two scores on the tasks that have the same id, question and gold answer.

    A failed run counts as wrong. Raises a UsageError if the batches share no scored task.
    """
    shared = _scored_questions(a) & _scored_questions(b)
    if not shared:
        raise UsageError(
            f"{a.folder} and {b.folder} share no task with a gold answer and a verdict. "
            "Run both on the same questions."
        )
    in_a = [task for task in a.tasks if _identity(task) in shared]
    in_b = [task for task in b.tasks if _identity(task) in shared]
    warnings = [f"A: {text}" for text in a.warnings]
    warnings += [f"B: {text}" for text in b.warnings]
    if len(shared) < max(a.questions, b.questions):
        warnings.append(
            f"{a.questions - len(shared)} tasks of A and {b.questions - len(shared)} of B are left "
            "out: a pair needs the same id, question and gold answer, and a verdict on both sides."
        )
    if a.judge != b.judge:
        warnings.append(f"A was judged by {a.judge}, and B by {b.judge}.")
    gains = _gains(in_a, in_b)
    has_caches = a.options.get("web_cache") and b.options.get("web_cache")
    return Comparison(
        a=add_up(in_a),
        b=add_up(in_b),
        only_a=[task_id for task_id, gain in gains.items() if gain < 0],
        only_b=[task_id for task_id, gain in gains.items() if gain > 0],
        p_value=paired_p_value(list(gains.values())),
        web=_shared_web(in_a, in_b) if has_caches else None,
        scorer=a.scorer,
        judge=a.judge,
        options=option_differences(a.options, b.options),
        warnings=warnings,
    )


def _shared_web(a: Sequence[TrialScore], b: Sequence[TrialScore]) -> SharedWeb:
    of_a, of_b = _web_read(a), _web_read(b)
    return SharedWeb(len(of_a), len(of_b), len(of_a & of_b))


def _web_read(tasks: Sequence[TrialScore]) -> set[str]:
    """Return an id for each search and page that the tasks read through the web cache."""
    read: set[str] = set()
    for task in tasks:
        if task.journal:
            with suppress(UsageError):  # a damaged journal shows nothing
                read |= web_used(Journal.read(task.journal).events)
    return read


def _identity(task: TrialScore) -> tuple[str, str, str | None]:
    return task.task_id, task.question, task.gold


def _scored_questions(score: Score) -> set[tuple[str, str, str | None]]:
    return {_identity(task) for task in score.tasks if task.correct is not None and task.question}


def _gains(a: Sequence[TrialScore], b: Sequence[TrialScore]) -> dict[str, float]:
    """Return B's score minus A's, for each question."""
    of_a, of_b = verdicts_by_task(a), verdicts_by_task(b)
    return {task_id: fmean(of_b[task_id]) - fmean(of_a[task_id]) for task_id in of_a}
