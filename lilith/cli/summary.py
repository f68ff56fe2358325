"""What a person sees on standard error when a run has ended."""

from pathlib import Path

from lilith.api.result import Result
from lilith.cli.answer import show_sources
from lilith.cli.terminal import note, one_line
from lilith.core.approval import NO_REPLY, in_full, noun
from lilith.core.copying import copy_out
from lilith.core.usage import dollars
from lilith.core.workspace import Workspace

MAX_NAMED_FILES = 5
LIMITS = "--max-tool-calls, --max-cost or --max-time"
PASSING = ("outage", "quota", "account", "storage")  # failures after which a resume may succeed


def show_evidence(result: Result) -> None:
    show_sources(result)
    if result.votes:
        tally = (f"{count} × {one_line(answer, 60)}" for answer, count in result.votes.items())
        note(f"Votes: {', '.join(tally)}. {one_line(result._why_it_won, 300)}".rstrip())
    is_shown = any(not c.verified for c in result.citations) or any(
        finding.verdict == "failed" for finding in result.audit
    )
    if result.waiting:
        show_waiting(result)
    elif result.error and not (result.status == "unverified" and is_shown):
        failed = result.status == "failed"
        note(f"Error: {result.error}" if failed else result.error, fg="red" if failed else "yellow")


def show_waiting(result: Result) -> None:
    """Print each waiting plan or call in full, and the commands that decide just those."""
    if result.error and result.error.startswith(NO_REPLY):
        note(NO_REPLY, fg="yellow")
    for id_, proposal in result.waiting.items():
        note(
            f"The {noun(proposal)} waits for approval, as {id_}:\n{in_full(proposal)}", fg="yellow"
        )
    run, only = result.run_id, f"--only {','.join(result.waiting)}"
    note(f'Go on with `lilith approve {run} {only}` or `lilith reject {run} "REASON" {only}`.')
    if len(result.waiting) > 1:
        note("Give --only fewer ids to decide those alone.")


def show_summary(result: Result) -> None:
    show_evidence(result)
    run = result.run_id
    if result.status == "interrupted" or result._cause in PASSING:
        note(f"Go on with `lilith resume {run}`.")
    elif result.status == "limit":
        note(f"Go on with `lilith resume {run}` and a larger {LIMITS}.")
    usage = result.usage
    cached = f"{usage.cache_share:.0%} cached"
    tokens = f"{usage.input_tokens:,} tokens in ({cached}), {usage.output_tokens:,} out"
    cost = dollars(result.cost_usd, usage.estimated)
    note(f"run {run} · {result.status} · {tokens} · {cost}", dim=True)


def show_made(result: Result) -> None:
    if paths := _paths(result):
        more = f" and {len(paths) - MAX_NAMED_FILES} more" if len(paths) > MAX_NAMED_FILES else ""
        note(f"Made {', '.join(paths[:MAX_NAMED_FILES])}{more}, in {result._workspace}", dim=True)


def save_files(result: Result, folder: Path) -> None:
    copies = copy_out(Workspace(result._workspace), _paths(result), folder)
    note("\n".join(f"Saved {copy}" for copy in copies) or "The run made no file to save.")


def _paths(result: Result) -> list[str]:
    return [str(path.relative_to(result._workspace)) for path in result.files]
