"""Running one question at the command line: its input, progress, result, files and exit code."""

import asyncio
import select
import sys
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from lilith.cli.terminal import alert_text, exit_on_error, note, one_line, print_json, print_result
from lilith.core.approval import NO_REPLY, Approver, in_full, proposal_noun
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.core.records import Event, Listener, Progress, Record
from lilith.core.usage import dollars
from lilith.core.workspace import Workspace, copy_out
from lilith.report.briefing import check_output, check_template, write_briefing
from lilith.report.output_file import NO_INPUTS, Destination, Inputs, require_writable
from lilith.report.unaudited import made_note
from lilith.result import Result, result_of
from lilith.run.lifecycle import Run

if TYPE_CHECKING:
    from lilith.cli.live_view import TypedLines


COLOURS = {"ok": "green", "untraced": "yellow", "failed": "red"}

LIMITS = "--max-tool-calls, --max-cost or --max-time"
TRANSIENT_CAUSES = (
    "outage",
    "quota",
    "account",
    "storage",
)  # failures after which a resume may succeed

EXIT_CODES = {
    "answered": 0,
    "unverified": 0,
    "failed": 1,
    "limit": 3,
    "awaiting_approval": 4,
    "interrupted": 130,
}
DIVERGED = 5

MAX_PIPED_BYTES = 50 << 20
STDIN_NOTICE_SECONDS = 3


def show_answer(answer: str) -> None:
    """Print an answer: as rendered Markdown at a terminal, and unchanged otherwise."""
    if not sys.stdout.isatty():
        print_result(answer)
        return
    from rich.console import Console
    from rich.segment import SegmentLines

    from lilith.cli.live_view import render

    console = Console()
    console.print(SegmentLines(render(console, answer), new_lines=True))


def show_sources(result: "Result") -> None:
    """Print the citations and audit findings, coloured by verdict."""
    from lilith.report.plain_text import judged_lines

    for verdict, text in judged_lines(result.citations, result.audit):
        note(text, fg=COLOURS.get(verdict), dim=not verdict)


def show_evidence(result: Result) -> None:
    """Print what follows an answer: sources, votes, and any error or pending approval."""
    if result._typed_note:
        note(result._typed_note, fg="yellow")
    show_sources(result)
    if result.votes:
        tally = (f"{count} × {one_line(answer, 60)}" for answer, count in result.votes.items())
        note(f"Votes: {', '.join(tally)}. {one_line(result._why_it_won, 300)}".rstrip())
    has_bad_citation = any(citation.verdict == "failed" for citation in result.citations)
    has_bad_finding = any(finding.verdict == "failed" for finding in result.audit)
    error_is_listed = result.status == "unverified" and (has_bad_citation or has_bad_finding)
    if result.waiting:
        show_waiting(result)
    elif result.error and result.status == "failed":
        note(f"Error: {result.error}", fg="red")
    elif result.error and not error_is_listed:
        note(result.error, fg="yellow")


def show_waiting(result: Result) -> None:
    """Print each waiting plan or call in full, and the commands that decide just those."""
    if result.error and result.error.startswith(NO_REPLY):
        note(NO_REPLY, fg="yellow")
    for id_, proposal in result.waiting.items():
        note(
            f"The {proposal_noun(proposal)} waits for approval, as {id_}:\n{in_full(proposal)}",
            fg="yellow",
        )
    run = result.run_id
    only = f"--only {','.join(result.waiting)}"
    note(f'Go on with `lilith approve {run} {only}` or `lilith reject {run} "REASON" {only}`.')
    if len(result.waiting) > 1:
        note("Give --only fewer ids to decide those alone.")


def show_summary(result: Result) -> None:
    """Print the evidence, how to resume if that may help, and the tokens and cost."""
    show_evidence(result)
    run = result.run_id
    if result.status == "interrupted" or result._cause in TRANSIENT_CAUSES:
        note(f"Go on with `lilith resume {run}`.")
    elif result.status == "limit":
        note(f"Go on with `lilith resume {run}` and a larger {LIMITS}.")
    usage = result.usage
    cached = f"{usage.cache_share:.0%} cached"
    tokens = f"{usage.input_tokens:,} tokens in ({cached}), {usage.output_tokens:,} out"
    cost = dollars(result.cost_usd, usage.estimated)
    note(f"run {run} · {result.status} · {tokens} · {cost}", dim=True)


def show_made(result: Result) -> None:
    """Print the names of the first files that the run made, and their folder."""
    if made := made_note(_paths(result)):
        note(f"{made}, in {result._workspace}", dim=True)


def save_files(result: Result, folder: Path) -> None:
    """Copy the files that the run made into a folder, and print where each went."""
    copies = copy_out(Workspace(result._workspace), _paths(result), folder)
    note("\n".join(f"Saved {copy}" for copy in copies) or "The run made no file to save.")
    if copies:
        note("Saved files are not audited.")


def show_alerts(event: Record | Progress) -> None:
    """Print an event if it is a warning. This is the listener where there is no terminal."""
    if not isinstance(event, Event):
        return
    if text := alert_text(event.kind, event.text):
        note(text, fg="yellow")


@contextmanager
def watching(typed: "TypedLines | None" = None) -> Iterator[tuple[Listener, Approver | None]]:
    """Show a run's progress. Yield its listener, and an approver if a person can be asked."""
    if not sys.stderr.isatty():
        yield show_alerts, None
        return
    from lilith.cli.live_view import LiveView

    with LiveView(typed=typed) as view:
        yield view.listen, view.approve if sys.stdin.isatty() else None


@dataclass(frozen=True)
class Delivery:
    """The user's choices for the result: JSON or text, and where to write files."""

    as_json: bool
    save: Path | None = None  # a folder for the files that the run made
    briefing: Destination | None = None
    template: bytes | None = None  # of a Word briefing, as it was when it was checked

    @classmethod
    def checked(
        cls,
        as_json: bool,
        save: Path | None,
        briefing: Path | None,
        attached: Iterable[Path] = (),
        inputs: Inputs = NO_INPUTS,
        *,
        force: bool | None = None,
        template: Path | None = None,
    ) -> "Delivery":
        """Return the delivery. A wrong path raises a UsageError before the run is paid for."""
        if save:
            require_writable(save, save)
        styled = check_template(template, briefing)
        if not briefing:
            return cls(as_json, save)
        return cls(as_json, save, check_output(briefing, attached, inputs, force=force), styled)


def run_and_exit(
    run: Run,
    go: Callable[[Run], Coroutine[Any, Any, Result]],
    journal: Path,
    delivery: Delivery,
) -> NoReturn:
    """Call `go` with the run, show its progress and result, and exit with its code."""
    try:
        with watching() as (listener, approver):
            result = asyncio.run(go(replace(run, listeners=[listener], approver=approver)))
    except KeyboardInterrupt:
        if not journal.exists():
            raise typer.Exit(EXIT_CODES["interrupted"]) from None
        result = result_of(Journal.read(journal))
    if result.answer and delivery.briefing and delivery.briefing.is_taken():
        kept = f"{delivery.briefing.path} was changed during the run, and was not replaced."
        result = replace(result, warnings=[*result.warnings, kept])
    if delivery.as_json:
        print_json(result.to_dict())
    elif result.answer:
        show_answer(result.answer)
    show_summary(result)
    with exit_on_error():
        _deliver_files(result, delivery)
    if result._cause == "diverged":
        raise typer.Exit(DIVERGED)
    raise typer.Exit(EXIT_CODES.get(result.status, EXIT_CODES["interrupted"]))


def read_stdin() -> str:
    """Read all of standard input, or raise a UsageError if it is too large or not text."""
    readable, _, _ = select.select([sys.stdin], [], [], STDIN_NOTICE_SECONDS)
    if not readable and not sys.stdin.isatty():
        note("Waiting for standard input to end. If there is none, pass --no-stdin.", dim=True)
    data = sys.stdin.buffer.read(MAX_PIPED_BYTES + 1)
    if len(data) > MAX_PIPED_BYTES:
        raise UsageError(
            f"Standard input is over {MAX_PIPED_BYTES >> 20} MB. Attach a file with -f."
        )
    if not data.strip():
        return ""
    from lilith.documents.document import UnreadableError
    from lilith.documents.file_types import decode

    try:
        return decode(data)
    except UnreadableError as error:
        raise UsageError(f"Standard input is not text ({error}). Attach a file with -f.") from error


def _paths(result: Result) -> list[str]:
    """Return the paths of the run's files, relative to its workspace."""
    return [str(path.relative_to(result._workspace)) for path in result.files]


def _deliver_files(result: Result, delivery: Delivery) -> None:
    """Write the briefing and the run's files. The briefing goes first, to keep its name."""
    try:
        if delivery.briefing:
            _deliver_briefing(result, delivery.briefing, delivery.template)
    finally:
        if delivery.save:
            save_files(result, delivery.save)
        else:
            show_made(result)


def _deliver_briefing(result: Result, destination: Destination, template: bytes | None) -> None:
    if not result.answer:
        note(f"There is no answer yet, so {destination.path} was not written.", fg="yellow")
        return
    try:
        written = write_briefing(Journal.read(Path(result.journal)), destination, template)
    except UsageError as error:
        again = f"`lilith report {result.run_id} --briefing -o FILE` writes it at no cost."
        raise UsageError(f"{error} {again}") from error
    if warning := destination.diverted(written):
        note(f"Warning: {warning}", fg="yellow")
    note(f"Wrote {written}")
