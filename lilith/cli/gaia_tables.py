"""Scores and comparisons as plain tables, which read alike on a terminal and in a file."""

from collections.abc import Sequence

from rich.cells import cell_len

from lilith.cli.terminal import one_line, out
from lilith.core.usage import dollars
from lilith.gaia.compare import Comparison
from lilith.gaia.score import Score, TaskScore, Totals

SIGNIFICANT = 0.05
_SPENDING = ["Tokens in", "Cached", "Out", "Cost", "Time"]
_TOTALS = ["Right", "Score", "95% interval", *_SPENDING]


def show_tasks(score: Score) -> None:
    rows = [["Task", "Level", "Result", "Answer", "Gold", *_SPENDING]]
    for task in score.tasks:
        result = {True: "right", False: "wrong", None: task.status}[task.correct]
        result = (result if task.answer else task.status) + ", flagged" * task.flagged
        texts = [one_line(task.answer, 24), one_line(task.gold or "", 24)]
        level = "" if task.level is None else str(task.level)
        rows.append([one_line(task.task_id, 36), level, result, *texts, *_spending(task)])
    out(f"{_table(rows, left=5)}\n")


def show_totals(score: Score) -> None:
    groups = {f"Level {level}": totals for level, totals in score.by_level.items()} | {"All": score}
    if score.correct is None:
        rows = [[name, f"{t.answered}/{t.total}", *_spending(t)] for name, t in groups.items()]
        out(_table([["", "Answered", *_SPENDING], *rows]))
        out("There are no gold answers, so there is no score.")
    else:
        out(_table([["", *_TOTALS], *([name, *_totals(t)] for name, t in groups.items())]))
    source = f"GAIA's {score.split} split" if score.split else "the source"
    out(
        f"{score.total} of the {score.source_total} tasks in {source}, "
        f"{score.total - score.answered} with no answer; {duration(score.wall_seconds)} on the "
        f"clock.\nModel {score.options.get('model')}, mode {score.options.get('mode')}, "
        f"{'with lent' if score.memory_used else 'no'} memory."
    )


def show_comparison(found: Comparison) -> None:
    out(_table([["", *_TOTALS], ["A", *_totals(found.a)], ["B", *_totals(found.b)]]))
    change = found.difference
    cost = "cost unknown" if change["cost_usd"] is None else f"{change['cost_usd']:+.4f} USD"
    out(
        f"\nB minus A: {change['correct']:+} right, {change['input_tokens']:+,} tokens in, "
        f"{change['output_tokens']:+,} out, {cost}, {change['seconds']:+,.0f} s."
    )
    for name, (a, b) in found.options.items():
        out(f"Option {name}: {a!r} in A, {b!r} in B.")
    for side, ids in (("A", found.only_a), ("B", found.only_b)):
        out(f"Right only in {side}: {len(ids)} {one_line(' '.join(ids), 200)}".rstrip())
    better = "A" if len(found.only_a) > len(found.only_b) else "B"
    reading = f"{better} is better" if found.p_value < SIGNIFICANT else "chance could explain this"
    out(f"Exact McNemar test: p = {found.p_value:.3g}. At the {SIGNIFICANT:.0%} level, {reading}.")


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _totals(totals: Totals) -> list[str]:
    if totals.interval is None:
        return ["", "", "", *_spending(totals)]
    low, high = totals.interval
    share = [f"{totals.correct}/{totals.scored}", f"{totals.accuracy:.1%}", f"{low:.1%}–{high:.1%}"]
    return [*share, *_spending(totals)]


def _spending(of: TaskScore | Totals) -> list[str]:
    usage = of.usage
    tokens = [f"{usage.input_tokens:,}", f"{usage.cache_share:.0%}", f"{usage.output_tokens:,}"]
    return [*tokens, dollars(of.cost_usd), duration(of.seconds)]


def _table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns hold text, and the others figures."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(place: int, cell: str) -> str:
        gap = " " * (widths[place] - cell_len(cell))
        return cell + gap if place < left else gap + cell

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)) for row in rows)
