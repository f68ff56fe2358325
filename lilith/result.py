"""The `Result` of a run, and how it is built from the run's journal."""

import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from lilith.core.approval import Proposal, in_full, waiting, waiting_calls
from lilith.core.errors import Cause, UsageError
from lilith.core.journal import Journal, is_running
from lilith.core.messages import ToolCall
from lilith.core.model import parse_json
from lilith.core.provenance import original_paths
from lilith.core.records import Citation, Finding, Outcome, Status
from lilith.core.usage import Usage, dollars
from lilith.memory import threads
from lilith.report.unaudited import made_note, typed_note
from lilith.strategies.vote import Tally

if TYPE_CHECKING:
    import typing_extensions

    from lilith.report.output_file import Inputs

    # The default makes a bare `Result` mean `Result[Any]`. `typing` has defaults from Python 3.13.
    OutputT = typing_extensions.TypeVar("OutputT", default=Any)
else:
    OutputT = TypeVar("OutputT")


@dataclass(frozen=True, kw_only=True)
class Result(Generic[OutputT]):
    """How a run ended. `str(result)` is the answer."""

    answer: str
    status: Status
    error: str | None
    run_id: str
    journal: str  # its path
    usage: Usage
    cost_usd: float | None  # None where a price is unknown
    citations: list[Citation]
    audit: list[Finding] = field(default_factory=list)
    files: list[Path]  # what the run made
    votes: dict[str, int]  # the tally, the winner first
    warnings: list[str]
    seconds: float
    output: OutputT | None = None  # the answer as `output_type`
    pending: list[ToolCall] = field(default_factory=list)  # the calls that wait for approval
    waiting: dict[str, Proposal] = field(default_factory=dict)  # those, or the plan, by their ids
    reply: str = field(repr=False)  # the model's last words, from which the answer was taken
    _why_it_won: str = field(default="", repr=False)
    _typed_note: str = field(default="", repr=False)  # shown under an answer that is typed output
    _cause: Cause | None = field(repr=False)
    _workspace: Path = field(repr=False)

    def __str__(self) -> str:
        return self.answer

    def to_dict(self) -> dict[str, Any]:
        """Return the result as the JSON object that `--json` prints."""
        counts = ("input_tokens", "cached_tokens", "output_tokens")
        usage = {name: getattr(self.usage, name) for name in counts}
        if self.usage.estimated:
            usage["estimated"] = True
        return {
            "answer": self.answer,
            "status": self.status,
            "error": self.error,
            "run_id": self.run_id,
            "journal": self.journal,
            "usage": usage,
            "cost_usd": self.cost_usd,
            "citations": [asdict(citation) for citation in self.citations],
            "audit": [asdict(finding) for finding in self.audit],
            "pending": [{"name": call.name, "arguments": call.arguments} for call in self.pending],
            "waiting": [{"id": id_, "text": in_full(p)} for id_, p in self.waiting.items()],
            "files": [str(path) for path in self.files],
            "votes": self.votes,
            "warnings": self.warnings,
        }

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        force: bool = False,
        template: str | os.PathLike[str] | None = None,
    ) -> Path:
        """Write the briefing as a .md, .docx or .html file, and return where it went.

        It replaces only an empty file or an unchanged briefing, and else raises a UsageError.
        With `force` it replaces any file but one that the run read.
        `template` is a .docx file whose styles, page set-up, headers and footers a Word file gets.
        """
        from lilith.report.briefing import check_output, check_template, write_briefing

        journal = Journal.read(Path(self.journal))
        styled = check_template(None if template is None else Path(template), Path(path))
        destination = check_output(Path(path), inputs=read_by_run(journal.path), force=force)
        return write_briefing(journal, destination, styled)

    def _repr_html_(self) -> str:
        """Render the answer, its sources and its cost for a notebook."""
        from lilith.report.answer import answer_html

        unaudited = [made_note([str(path.relative_to(self._workspace)) for path in self.files])]
        try:
            answer = str(answer_html(Journal.read(Path(self.journal))))
        except UsageError:  # the run has been pruned
            answer = f'<div style="white-space: pre-wrap">{escape(self.answer)}</div>'
            unaudited.append(self._typed_note)
        tally = [f"{count} × {answer}" for answer, count in self.votes.items()]
        cost = dollars(self.cost_usd, self.usage.estimated)
        facts = " · ".join([self.status, *tally, cost, f"run {self.run_id}"])
        notes = "".join(
            f'<p style="opacity: 0.7; white-space: pre-wrap">{escape(note)}</p>'
            for note in filter(None, [*unaudited, self.error, *self.warnings, facts])
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{answer}{notes}</div>'


def result_of(journal: Journal, outcome: Outcome | None = None, output_type: Any = None) -> Result:
    """Build a run's Result from its journal. `outcome` takes the place of the recorded one."""
    outcome = outcome or journal.outcome or _unended(journal)
    root = journal.made.root
    is_waiting = outcome.status == "awaiting_approval"
    counted = journal.steps.get("tally")
    tally = journal.value(counted, Tally) if counted else Tally(())
    output = None
    if output_type is not None and outcome.answer:
        with suppress(ValidationError):  # the status says so
            output = parse_json(TypeAdapter(output_type), outcome.answer)
    return Result(
        answer=outcome.answer,
        status=outcome.status,
        error=outcome.error,
        run_id=journal.header.run_id,
        journal=str(journal.path),
        usage=journal.ledger.usage,
        cost_usd=journal.ledger.cost_usd,
        citations=outcome.numbered_citations(),
        audit=list(outcome.audit),
        files=[root / path for path in outcome.files],
        votes={ballot.answer: len(ballot.attempts) for ballot in tally.ballots},
        warnings=[e.text for e in journal.events if e.kind in ("warning", "injection")],
        seconds=journal.seconds,
        output=output,
        pending=waiting_calls(journal) if is_waiting else [],
        waiting=waiting(journal) if is_waiting else {},
        reply=outcome.reply,
        _why_it_won=tally.reason,
        _typed_note=typed_note(journal) if outcome.answer else "",
        _cause=outcome.cause,
        _workspace=root,
    )


def read_by_run(path: Path) -> "Inputs":
    """Return what was lent or attached to the run with this journal, or earlier in its thread."""
    from lilith.report.output_file import Inputs

    runs = [Journal.read(path)]
    with suppress(UsageError):  # an earlier run has been pruned
        runs = threads.lineage(path)
    workspace = runs[-1].workspace
    lent: list[Path] = []
    for run in runs:
        lent += map(Path, run.header.options.get("docs") or ())
    receipts = workspace.receipts.read_text().splitlines() if workspace.receipts.exists() else []
    attached = (line.split()[0] for line in receipts if line.endswith(" attached"))
    paths = (path, workspace.root, *lent, *original_paths(workspace))
    return Inputs(paths, frozenset(attached))


def _unended(journal: Journal) -> Outcome:
    """Return the outcome of a run whose journal has no end: it is running, or was cut off."""
    if is_running(journal.path):
        return Outcome("running")
    return Outcome("interrupted", error="The run was cut off.")
