"""What a person sees on standard error while a run goes, and when it has ended."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lilith.api.result import Result
from lilith.cli.terminal import note, one_line
from lilith.core.messages import ToolCall
from lilith.core.records import Event, Listener, Progress, Record
from lilith.core.usage import dollars

if TYPE_CHECKING:
    from lilith.strategies.job import Approver

ALERTS = {"warning": "Warning: ", "injection": "Warning: the model reports "}


def alerts(news: Record | Progress) -> None:
    """What is shown even where standard error is no terminal."""
    if isinstance(news, Event) and news.kind in ALERTS:
        note(ALERTS[news.kind] + news.text, fg="yellow")


@contextmanager
def watching() -> Iterator[tuple[Listener, "Approver | None"]]:
    """A listener for a run, and the way to ask about its plans if there is a person to ask."""
    if not sys.stderr.isatty():
        yield alerts, None
        return
    from lilith.cli.live import LiveView

    with LiveView() as view:
        yield view.listen, view.approve if sys.stdin.isatty() else None


def describe(call: ToolCall, width: int) -> str:
    values = (
        v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)
        for v in call.arguments.values()
    )
    return one_line(" ".join([call.name, *values]), width)


def show_sources(result: Result) -> None:
    for citation in result.citations:
        mark, colour = ("✓", "green") if citation.verified else ("✗ not found:", "red")
        quote = one_line(citation.quote, 200)
        note(f'[{citation.number}] {mark} {citation.source} "{quote}"', fg=colour)
    if result.votes:
        note(
            "Votes: "
            + ", ".join(f"{n} × {one_line(answer, 60)}" for answer, n in result.votes.items())
        )


def show_summary(result: Result) -> None:
    show_sources(result)
    if result.error:
        failed = result.status == "failed"
        note(f"Error: {result.error}" if failed else result.error, fg="red" if failed else "yellow")
    if result.status == "awaiting_approval":
        run = result.run_id
        note(f'Go on with `lilith approve {run}` or `lilith reject {run} "REASON"`.')
    elif result.status == "interrupted" or result._cause in (
        "outage",
        "quota",
        "account",
        "storage",
    ):
        note(f"Go on with `lilith resume {result.run_id}`.")
    usage = result.usage
    cached = f"{usage.cache_share:.0%} cached"
    tokens = f"{usage.input_tokens:,} tokens in ({cached}), {usage.output_tokens:,} out"
    note(f"run {result.run_id} · {result.status} · {tokens} · {dollars(result.cost_usd)}", dim=True)
