"""Seeing a batch through: its progress bar, its score and its exit code."""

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
from lilith.batches.folder import Folder, Key, Trial
from lilith.batches.misses import MISSES
from lilith.batches.planning import Forecast
from lilith.batches.runner import Watcher, run_batch
from lilith.batches.score import Score, Totals, TrialScore, score_batch
from lilith.batches.scorers import exact_verdict
from lilith.cli.terminal import harmless, note, one_line, out, out_json
from lilith.core.usage import dollars
from lilith.run.lifecycle import Run

# MERGED gaia_tables: Scores and comparisons as plain tables, which read alike on a terminal and in a file.

_SPENDING = ["Tokens in", "Cached", "Out", "Cost", "Time"]


def show_tasks(score: Score) -> None:
    result = "Model-judged" if score.judge else "Result"
    rows = [["Task", "Level", result, "Answer", "Gold", *_SPENDING]]
    for task in score.tasks:
        name = one_line(task.task_id, 36)
        name = f"{name} #{task.epoch}" if score.epochs > 1 else name
        level = "" if task.level is None else str(task.level)
        texts = [one_line(task.answer, 24), one_line(task.gold or "", 24)]
        rows.append([name, level, _result(task), *texts, *_spending(task)])
    out(f"{_table(rows, left=5)}\n")


def _result(task: TrialScore) -> str:
    if not task.answer:
        word = str(task.status)
    elif task.correct is None:
        word = task.status if task.gold is None else "unscored"
    else:
        word = "right" if task.correct else "wrong"
    return f"{word}, flagged" if task.flagged else word


def show_totals(score: Score, by: Sequence[str] = ()) -> None:
    groups = [(f"Level {level}", totals) for level, totals in score.by_level.items()]
    for column in by:
        for value, totals in score.by_column[column].items():
            groups.append((one_line(f"{column}: {value}", 48), totals))
    out(_totals_table([*groups, ("All", score)], score.judge))
    if score.correct is None:
        out("No answer has a gold answer and a verdict, so there is no score.")
    if score.judge:
        cost = dollars(score.judge_cost_usd)
        out(f"Model-judged by {one_line(score.judge, 80)}. Its verdicts, paid for once: {cost}.")
    elif score.scorer != "exact":
        out(f"Scored by {score.scorer}.")
    source = f"GAIA's {score.split} split" if score.split else "the source"
    epochs = f" in {score.epochs} epochs" if score.epochs > 1 else ""
    out(
        f"{score.questions} of the {score.source_total} tasks in {source}{epochs}, "
        f"{score.total - score.answered} with no answer; {duration(score.wall_seconds)} on the "
        f"clock.\nModel {score.options.get('model')}, mode {score.options.get('mode')}, "
        f"{'with lent' if score.memory_used else 'no'} memory."
    )
    if score.misses:
        out("\nWhy it missed, as far as the journals show:")
        for miss, count in score.misses.items():
            out(f"{count:5}  {MISSES[miss]}")


def show_comparison(found: Comparison) -> None:
    out(_totals_table([("A", found.a), ("B", found.b)], found.judge))
    change = found.difference
    cost = "cost unknown" if change["cost_usd"] is None else f"{change['cost_usd']:+.4f} USD"
    out(
        f"\nB minus A: {change['correct']:+} right, {change['input_tokens']:+,} tokens in, "
        f"{change['output_tokens']:+,} out, {cost}, {change['seconds']:+,.0f} s."
    )
    for name, (a, b) in found.options.items():
        out(f"Option {name}: {a!r} in A, {b!r} in B.")
    how = "more often" if _has_epochs(found.a, found.b) else "only"
    for side, ids in (("A", found.only_a), ("B", found.only_b)):
        named = f" ({one_line(', '.join(ids), 200)})" if ids else ""
        out(f"Right {how} in {side}: {len(ids)}{named}")
    out(str(found.web or "How much of the web they shared is not known: both need --web-cache."))
    out(f"\n{found.conclusion}")


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def _has_epochs(*groups: Totals) -> bool:
    return any(totals.total > totals.questions for totals in groups)


def _totals_table(groups: Sequence[tuple[str, Totals]], judge: str | None) -> str:
    if all(totals.correct is None for _, totals in groups):
        rows = [[name, f"{t.answered}/{t.total}", *_spending(t)] for name, t in groups]
        return _table([["", "Answered", *_SPENDING], *rows])
    heads = ["Right", "Model-judged" if judge else "Score", "95% interval"]
    if _has_epochs(*(totals for _, totals in groups)):
        heads.append("pass@k")
    rows = [[name, *_shares(t)[: len(heads)], *_spending(t)] for name, t in groups]
    return _table([["", *heads, *_SPENDING], *rows])


def _shares(totals: Totals) -> list[str]:
    if totals.interval is None:
        return ["", "", "", ""]
    low, high = totals.interval
    right = f"{totals.correct}/{totals.scored}"
    return [right, f"{totals.accuracy:.1%}", f"{low:.1%}–{high:.1%}", f"{totals.pass_at_k:.1%}"]


def _spending(of: TrialScore | Totals) -> list[str]:
    usage = of.usage
    tokens = [f"{usage.input_tokens:,}", f"{usage.cache_share:.0%}", f"{usage.output_tokens:,}"]
    return [*tokens, dollars(of.cost_usd, usage.estimated), duration(of.seconds)]


def _table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns hold text, and the others figures."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(place: int, cell: str) -> str:
        gap = " " * (widths[place] - cell_len(cell))
        return cell + gap if place < left else gap + cell

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)) for row in rows)


# MERGED gaia_running: Seeing a batch through: its progress bar, its score and its exit code.

GO_ON = "The same command goes on where it was."


def see_batch_through(batch: Batch, run: Run, as_json: bool) -> NoReturn:
    bar = Bar()
    try:
        with bar.live:
            ending = asyncio.run(run_batch(batch, run, bar))
    except KeyboardInterrupt:
        note(f"Interrupted. {GO_ON}", fg="yellow")
        raise typer.Exit(130) from None
    if batch.dry_run:
        if as_json:
            out_json(asdict(ending.forecast))
        raise typer.Exit
    score = score_batch(ending.folder.path)
    if as_json:
        out_json(score.to_dict())
    else:
        show_totals(score)
    for warning in score.warnings:
        note(f"Warning: {warning}", fg="yellow")
    if ending.stopped:
        note(f"Error: The batch stopped. {ending.stopped}", fg="red")
    if unanswered := sum(not trial.answered for trial in ending.selected):
        kept = " Their old answers stand." if any(r.replaces for r in ending.selected) else ""
        note(f"{unanswered} of {len(ending.selected)} runs got no answer.{kept} {GO_ON}")
    raise typer.Exit(1 if unanswered else 0)


class Bar(Watcher):
    """A line for each task that ends and, on a terminal, a bar beneath them."""

    def __init__(self) -> None:
        self.console = Console(stderr=True, highlight=False, soft_wrap=True)
        self.live = Live(
            self, console=self.console, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self.spending = Spending()
        self.verdicts: dict[Key, bool | None] = {}  # of the tasks that have ended
        self.total = self.skipped = self.right = self.scored = 0
        self.started = time.monotonic()

    def say(self, text: str) -> None:
        self.console.print(Text(harmless(text), style="yellow"))

    def expect(self, folder: Folder, forecast: Forecast) -> None:
        self.console.print(Text(harmless(f"Batch folder: {folder.path}\n{forecast}")))

    def begin(self, trials: Sequence[Trial], spending: Spending) -> None:
        for trial in trials:
            if trial.answered:
                self._count(trial)
        self.total, self.skipped = len(trials), len(self.verdicts)
        self.spending, self.started = spending, time.monotonic()

    def ended(self, trial: Trial) -> None:
        self._count(trial)
        run = trial.runs[-1]
        mark = {True: "right", False: "wrong", None: run.status}[exact_verdict(trial)]
        what = f"{mark}: {run.answer}" if trial.answered else f"{run.status}: {run.error}"
        line = f"{one_line(str(trial.key), 48)} {one_line(what, 60 if trial.answered else 300)}"
        line = line if self.console.is_terminal else f"[{self.figures()}] {line}"
        self.console.print(Text(line, style="" if trial.answered else "red"))

    def figures(self) -> str:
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
        """A task that an outage failed ends a second time."""
        before, now = self.verdicts.get(trial.key), exact_verdict(trial)
        self.verdicts[trial.key] = now
        self.right += bool(now) - bool(before)
        self.scored += (now is not None) - (before is not None)
