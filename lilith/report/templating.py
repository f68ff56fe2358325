"""Filling the templates, in which outside text stays text."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lilith.report.markdown import is_web_address

# MERGED filters: How the templates word numbers and outside text.

MAX_WORD_CHARS = 40


def cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    kept = _whole_words(text, most)
    return f"{kept}\n[… {len(text) - len(kept):,} more characters are in the journal]"


def line(text: str, most: int = 160) -> str:
    text = " ".join(text[: 20 * most].split())
    return text if len(text) <= most else f"{_whole_words(text, most - 1)}…"


def _whole_words(text: str, most: int) -> str:
    """Half a number reads as another one. Only a word too long to be one is cut."""
    space = max(text.rfind(mark, max(1, most - MAX_WORD_CHARS), most + 1) for mark in " \n\t")
    return text[: space if space > 0 else most]


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def money(cost_usd: float | None, estimated: bool = False) -> str:
    if cost_usd is None:
        return "unknown"
    amount = f"${cost_usd:.4f}" if 0 < cost_usd < 0.1 else f"${cost_usd:,.2f}"
    return f"{amount} (estimated)" if estimated else amount


def moment(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")


def highlighted(passage: str, quote: str) -> list[tuple[str, bool]]:
    """The passage in pieces, each with whether it is a part of the quote."""
    from lilith.audit.quotes import Searchable

    if not (matches := Searchable(passage).find(quote)):
        return [(passage, False)]
    text = matches[0].text
    edges = [0, *(edge for span in matches[0].spans for edge in span), len(text)]
    return [(text[start:end], at % 2 == 1) for at, (start, end) in enumerate(pairwise(edges))]


# MERGED batch: A batch's score, as `lilith gaia score --json` gives it, arranged for its report.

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


def result(task: Task) -> str:
    if not task["answer"]:
        return "No answer"
    if task["correct"] is None:
        return "Answered" if task["gold"] is None else "Unscored"
    return "Correct" if task["correct"] else "Wrong"


def is_failure(task: Task) -> bool:
    return result(task) in ("No answer", "Wrong")


def failures(score: Mapping[str, Any]) -> list[tuple[str, list[Task]]]:
    """By what the journal shows of each, the commonest first."""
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
    low: float
    high: float
    total: int = 0
    failed: int = 0


def histogram(tasks: Sequence[Task], measure: str) -> list[Bin]:
    """Of the tasks that ran, in bins of a round width from zero. Empty with nothing to show."""
    ran = [task for task in tasks if task["run_id"] and task[measure] is not None]
    if not (top := max((task[measure] for task in ran), default=0)):
        return []
    power = 10 ** math.floor(math.log10(top / MAX_BINS))
    width = next(n * power for n in (1, 2, 5, 10, 20) if top / (n * power) < MAX_BINS)
    bins = [Bin(n * width, (n + 1) * width) for n in range(int(top / width) + 1)]
    for task in ran:
        place = bins[int(task[measure] / width)]
        place.total += 1
        place.failed += is_failure(task)
    return bins


# MERGED rendering: Filling the templates, in which outside text stays text.


def render(template: str, **values: object) -> str:
    # Half a surrogate pair, as a model may send, cannot be written as UTF-8.
    return _templates().get_template(template).render(values).encode(errors="replace").decode()


@cache
def _templates() -> Environment:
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
        highlighted=highlighted,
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
