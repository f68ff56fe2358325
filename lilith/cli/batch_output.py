"""What the terminal shows of a batch: its progress bar, score tables and comparisons."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import NoReturn

import typer
from rich.cells import cell_len
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from lilith.batches.attempt import Spending
from lilith.batches.batch import Batch
from lilith.batches.compare import Comparison
from lilith.batches.folder import BatchFolder, Trial, TrialKey
from lilith.batches.misses import MISSES
from lilith.batches.planning import Forecast
from lilith.batches.runner import BatchWatcher, run_batch
from lilith.batches.score import Score, Totals, TrialScore, score_batch
from lilith.batches.scorers import exact_verdict
from lilith.cli.terminal import note, one_line, print_json, print_result, strip_controls
from lilith.core.usage import dollars
from lilith.providers.registry import Models
from lilith.run.lifecycle import Run
from lilith.run.toolset import shortcomings

_SPENDING = ["Tokens in", "Cached", "Out", "Cost", "Time"]

GO_ON = "The same command goes on where it was."


def show_tasks(score: Score) -> None:
    """Print a table with a row for each task."""
    result = "Model-judged" if score.judge else "Result"
    rows = [["Task", "Level", result, "Answer", "Gold", *_SPENDING]]
    for task in score.tasks:
        name = one_line(task.task_id, 36)
        if score.epochs > 1:
            name += f" #{task.epoch}"
        level = "" if task.level is None else str(task.level)
        texts = [one_line(task.answer, 24), one_line(task.gold or "", 24)]
        rows.append([name, level, _result(task), *texts, *_spending(task)])
    print_result(f"{plain_table(rows, left=5)}\n")


def show_totals(score: Score, by: Sequence[str] = ()) -> None:
    """Print the score by level, by each column in `by` and in all, and why tasks were missed."""
    groups = [(f"Level {level}", totals) for level, totals in score.by_level.items()]
    for column in by:
        for value, totals in score.by_column[column].items():
            groups.append((one_line(f"{column}: {value}", 48), totals))
    print_result(_totals_table([*groups, ("All", score)], score.judge))
    if score.correct is None:
        print_result("No answer has a gold answer and a verdict, so there is no score.")
    if score.judge:
        cost = dollars(score.judge_cost_usd)
        print_result(
            f"Model-judged by {one_line(score.judge, 80)}. Its verdicts, paid for once: {cost}."
        )
    elif score.scorer != "exact":
        print_result(f"Scored by {score.scorer}.")
    source = f"GAIA's {score.split} split" if score.split else "the source"
    epochs = f" in {score.epochs} epochs" if score.epochs > 1 else ""
    print_result(
        f"{score.questions} of the {score.source_total} tasks in {source}{epochs}, "
        f"{score.total - score.answered} with no answer; {duration(score.wall_seconds)} on the "
        f"clock.\nModel {score.options.get('model')}, mode {score.options.get('mode')}, "
        f"{'with lent' if score.memory_used else 'no'} memory."
    )
    if score.misses:
        print_result("\nWhy it missed, as far as the journals show:")
        for miss, count in score.misses.items():
            print_result(f"{count:5}  {MISSES[miss]}")


def show_comparison(found: Comparison) -> None:
    """Print two batches' totals, their differences, and the test's conclusion."""
    print_result(_totals_table([("A", found.a), ("B", found.b)], found.judge))
    change = found.difference
    cost = "cost unknown" if change["cost_usd"] is None else f"{change['cost_usd']:+.4f} USD"
    print_result(
        f"\nB minus A: {change['correct']:+} right, {change['input_tokens']:+,} tokens in, "
        f"{change['output_tokens']:+,} out, {cost}, {change['seconds']:+,.0f} s."
    )
    for name, (a, b) in found.options.items():
        print_result(f"Option {name}: {a!r} in A, {b!r} in B.")
    how = "more often" if _has_epochs(found.a, found.b) else "only"
    for side, ids in (("A", found.only_a), ("B", found.only_b)):
        named = f" ({one_line(', '.join(ids), 200)})" if ids else ""
        print_result(f"Right {how} in {side}: {len(ids)}{named}")
    print_result(
        str(found.web or "How much of the web they shared is not known: both need --web-cache.")
    )
    print_result(f"\n{found.conclusion}")


def duration(seconds: float) -> str:
    """Format seconds as H:MM:SS."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def run_batch_and_exit(batch: Batch, run: Run, as_json: bool) -> NoReturn:
    """Run a batch, print its score, and exit with 1 if any task got no answer."""
    bar = BatchProgress()
    try:
        with bar.live:
            ending = asyncio.run(run_batch(batch, run, bar))
    except KeyboardInterrupt:
        note(f"Interrupted. {GO_ON}", fg="yellow")
        raise typer.Exit(130) from None
    if batch.dry_run:
        if as_json:
            print_json(asdict(ending.forecast))
        raise typer.Exit
    score = score_batch(ending.folder.path)
    if as_json:
        print_json(score.to_dict())
    else:
        show_totals(score)
    for warning in score.warnings:
        note(f"Warning: {warning}", fg="yellow")
    if ending.stopped:
        note(f"Error: The batch stopped. {ending.stopped}", fg="red")
    unanswered = sum(not trial.answered for trial in ending.selected)
    if unanswered:
        kept = " Their old answers stand." if any(r.replaces for r in ending.selected) else ""
        note(f"{unanswered} of {len(ending.selected)} runs got no answer.{kept} {GO_ON}")
    raise typer.Exit(1 if unanswered else 0)


class BatchProgress(BatchWatcher):
    """Prints a line for each task that ends and, on a terminal, a progress bar below."""

    def __init__(self) -> None:
        self.console = Console(stderr=True, highlight=False, soft_wrap=True)
        self.live = Live(
            self, console=self.console, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self.spending = Spending()
        self.verdicts: dict[TrialKey, bool | None] = {}  # of the tasks that have ended
        self.total = self.skipped = self.right = self.scored = 0
        self.started = time.monotonic()

    def say(self, text: str) -> None:
        self.console.print(Text(strip_controls(text), style="yellow"))

    def expect(self, folder: BatchFolder, forecast: Forecast) -> None:
        self.console.print(Text(strip_controls(f"Batch folder: {folder.path}\n{forecast}")))

    def examine(self, run: Run) -> None:
        has_vision = bool(Models(run.settings).vision())
        for line in shortcomings(run.settings, has_vision=has_vision):
            self.say(line)

    def begin(self, trials: Sequence[Trial], spending: Spending) -> None:
        for trial in trials:
            if trial.answered:
                self._count(trial)
        self.total = len(trials)
        self.skipped = len(self.verdicts)
        self.spending = spending
        self.started = time.monotonic()

    def ended(self, trial: Trial) -> None:
        self._count(trial)
        line = self.describe(trial)
        if not self.console.is_terminal:
            line = f"[{self.figures()}] {line}"
        self.console.print(Text(line, style="" if trial.answered else "red"))

    def describe(self, trial: Trial) -> str:
        """Return a line that names a trial and says how it ended."""
        run = trial.runs[-1]
        outcome = one_line(f"{run.status}: {run.error}", 300)
        if trial.answered:
            verdict = {True: "right", False: "wrong", None: run.status}[exact_verdict(trial)]
            outcome = one_line(f"{verdict}: {run.answer}", 60)
        return f"{one_line(str(trial.key), 48)} {outcome}"

    def figures(self) -> str:
        """Return the tasks done, the share right, the cost and the time left, on one line."""
        done = len(self.verdicts)
        parts = [f"{done}/{self.total}"]
        if self.scored:
            parts.append(f"{self.right} right ({self.right / self.scored:.0%})")
        parts.append(dollars(None if self.spending.unpriced else self.spending.usd))
        if self.skipped < done < self.total:
            pace = (time.monotonic() - self.started) / (done - self.skipped)
            parts.append(f"{duration(pace * (self.total - done))} left")
        return ", ".join(parts)

    def __rich__(self) -> Table:
        row = Table.grid(padding=(0, 1))
        if self.total:
            row.add_row(ProgressBar(self.total, len(self.verdicts), 24), Text(self.figures()))
        return row

    def _count(self, trial: Trial) -> None:
        """Record a trial's verdict, in place of an earlier one if it was retried."""
        before = self.verdicts.get(trial.key)
        now = exact_verdict(trial)
        self.verdicts[trial.key] = now
        self.right += bool(now) - bool(before)
        self.scored += (now is not None) - (before is not None)


def _result(task: TrialScore) -> str:
    """Return the word for a task's result, such as "right", or its status if it has no verdict."""
    if not task.answer:
        word = str(task.status)
    elif task.correct is None and task.gold is None:
        word = task.status
    elif task.correct is None:
        word = "unscored"
    elif task.correct:
        word = "right"
    else:
        word = "wrong"
    if task.flagged:
        return f"{word}, flagged"
    return word


def _has_epochs(*groups: Totals) -> bool:
    return any(totals.total > totals.questions for totals in groups)


def _totals_table(groups: Sequence[tuple[str, Totals]], judge: str | None) -> str:
    """Return a table with a row of totals for each named group."""
    if all(totals.correct is None for _, totals in groups):
        rows = [[name, f"{t.answered}/{t.total}", *_spending(t)] for name, t in groups]
        return plain_table([["", "Answered", *_SPENDING], *rows])
    heads = ["Right", "Model-judged" if judge else "Score", "95% interval"]
    if _has_epochs(*(totals for _, totals in groups)):
        heads.append("pass@k")
    rows = [[name, *_shares(t)[: len(heads)], *_spending(t)] for name, t in groups]
    return plain_table([["", *heads, *_SPENDING], *rows])


def _shares(totals: Totals) -> list[str]:
    """Return the cells for right answers, accuracy, its interval and pass@k."""
    if totals.interval is None:
        return ["", "", "", ""]
    low, high = totals.interval
    right = f"{totals.correct}/{totals.scored}"
    return [right, f"{totals.accuracy:.1%}", f"{low:.1%}–{high:.1%}", f"{totals.pass_at_k:.1%}"]


def _spending(of: TrialScore | Totals) -> list[str]:
    """Return the cells for tokens, cost and time."""
    usage = of.usage
    tokens = [f"{usage.input_tokens:,}", f"{usage.cache_share:.0%}", f"{usage.output_tokens:,}"]
    return [*tokens, dollars(of.cost_usd, usage.estimated), duration(of.seconds)]


def plain_table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Lay out rows as plain text. The first `left` columns align left, and the others right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = []
        for column, cell in enumerate(row):
            gap = " " * (widths[column] - cell_len(cell))
            cells.append(cell + gap if column < left else gap + cell)
        lines.append("  ".join(cells))
    return "\n".join(lines)
