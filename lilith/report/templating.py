"""The Jinja environment, which escapes outside text, and the filters that the templates use."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from lilith.report.markdown import is_web_address

MAX_WORD_CHARS = 40

Task = Mapping[str, Any]

MAX_BINS = 20
CAUSES = {
    "outage": "The provider was unavailable",
    "quota": "A quota was spent",
    "account": "A bad key, no credit or an unknown model",
    "overflow": "The context overflowed",
    "refused": "A refused or unusable reply",
    "strategy": "The plan or the team failed",
    "storage": "Files could not be written",
    "limit": "Stopped at a limit",
    "interrupted": "Interrupted",
    "pending": "Not yet run",
    "damaged": "Damaged record",
}


def cut(text: str, most: int) -> str:
    """Shorten a text to `most` characters at a word's end, and say how much was left out."""
    if len(text) <= most:
        return text
    kept = _whole_words(text, most)
    return f"{kept}\n[… {len(text) - len(kept):,} more characters are in the journal]"


def line(text: str, most: int = 160) -> str:
    """Return a text on one line of at most `most` characters, cut at a word's end."""
    text = " ".join(text[: 20 * most].split())
    if len(text) <= most:
        return text
    return f"{_whole_words(text, most - 1)}…"


def duration(seconds: float) -> str:
    """Format seconds in the unit that suits them, from milliseconds to hours."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s"
    return f"{minutes // 60} h {minutes % 60} min"


def money(cost_usd: float | None, estimated: bool = False) -> str:
    """Format a cost in dollars, with four decimals below ten cents."""
    if cost_usd is None:
        return "unknown"
    amount = f"${cost_usd:.4f}" if 0 < cost_usd < 0.1 else f"${cost_usd:,.2f}"
    if estimated:
        return f"{amount} (estimated)"
    return amount


def moment(time: float) -> str:
    """Format a Unix time in UTC, to the minute."""
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")


def result(task: Task) -> str:
    """Return the label for a task's result, such as "Correct" or "No answer"."""
    if not task["answer"]:
        return "No answer"
    if task["correct"] is None:
        if task["gold"] is None:
            return "Answered"
        return "Unscored"
    return "Correct" if task["correct"] else "Wrong"


def is_failure(task: Task) -> bool:
    return result(task) in ("No answer", "Wrong")


def failures(score: Mapping[str, Any]) -> list[tuple[str, list[Task]]]:
    """Group a batch's failed tasks by their cause, the commonest first."""
    groups = defaultdict(list)
    for task in filter(is_failure, score["tasks"]):
        if task["miss"] in (None, "no_answer"):
            cause = task["cause"] or task["status"]
            groups[CAUSES.get(cause, cause.capitalize())].append(task)
        else:
            groups[score["miss_labels"][task["miss"]]].append(task)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


@dataclass
class Bin:
    """One bar of a histogram: its range, how many tasks fall in it, and how many of them failed."""

    low: float
    high: float
    total: int = 0
    failed: int = 0


def histogram(tasks: Sequence[Task], measure: str) -> list[Bin]:
    """Count the tasks that ran by `measure`, in bins of a round width from zero.

    Returns no bins if all values are zero or missing.
    """
    ran = [task for task in tasks if task["run_id"] and task[measure] is not None]
    top = max((task[measure] for task in ran), default=0)
    if not top:
        return []
    power = 10 ** math.floor(math.log10(top / MAX_BINS))
    width = next(n * power for n in (1, 2, 5, 10, 20) if top / (n * power) < MAX_BINS)
    bins = [Bin(n * width, (n + 1) * width) for n in range(int(top / width) + 1)]
    for task in ran:
        own_bin = bins[int(task[measure] / width)]
        own_bin.total += 1
        own_bin.failed += is_failure(task)
    return bins


def render(template: str, **values: object) -> str:
    """Fill one of the report's templates."""
    return fill(template_environment().get_template(template), values)


def fill(template: Template, values: Mapping[str, object]) -> str:
    """Fill a template. Half a surrogate pair, which UTF-8 cannot hold, becomes a question mark."""
    return template.render(values).encode(errors="replace").decode()


@cache
def template_environment() -> Environment:
    """Return the one Jinja environment. The web app adds its templates by an overlay."""
    templates = Environment(
        loader=PackageLoader("lilith.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.tests["web_address"] = is_web_address
    templates.filters.update(
        cut=cut,
        duration=duration,
        failures=failures,
        histogram=histogram,
        result=result,
        line=line,
        moment=moment,
        money=money,
        grouped="{:,}".format,
        percent="{:.0%}".format,
    )
    return templates


def _whole_words(text: str, most: int) -> str:
    """Return the text's start up to a word's end, since half a number reads as another.

    Only a word longer than MAX_WORD_CHARS is cut in two.
    """
    space = max(text.rfind(mark, max(1, most - MAX_WORD_CHARS), most + 1) for mark in " \n\t")
    return text[: space if space > 0 else most]
