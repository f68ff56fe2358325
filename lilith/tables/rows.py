"""Reading a document's cells back from the journals of its runs, which are their only record."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lilith.batches.folder import BatchFolder, Manifest, Trial, TrialKey, is_batch
from lilith.cells.columns import Column, parse_column
from lilith.cells.entries import Entry, find_entries
from lilith.cells.values import read_value, unit_of
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.core.records import Citation, Finding
from lilith.core.scope import digest
from lilith.core.tool_dispatch import ToolStep
from lilith.run.prompts import TRY_WHOLE
from lilith.strategies.review import CheckRound
from lilith.tables.documents import Document
from lilith.tables.records import Cell
from lilith.tools.reading import WHOLE

# The options that shape a cell. Under others, such as a cost cap, a stored cell still serves.
SHAPING = ("model", "effort", "strict", "instructions", "as_of", "guards", "filters")


@dataclass(frozen=True)
class _Try:
    """What one of a run's replies gives for a column, and what the audit made of that."""

    entry: Entry
    finding: Finding | None  # None if it is not stated
    citations: Sequence[Citation]  # of the whole reply


class CellStore:
    """The cells that a table's batch folder holds under some options.

    A trial asks one version of one document for some columns. Its id has a digest of each.
    """

    def __init__(self, folder: BatchFolder, options: dict[str, Any]) -> None:
        self._folder = folder
        self._options = options
        if is_batch(folder.path):
            folder.manifest()  # which refuses a later format
        self._task_ids: dict[str, list[str]] = defaultdict(list)  # by the document's part
        for file in sorted(folder.path.glob("tasks/*.json")):
            self._task_ids[file.stem.partition("-")[0]].append(file.stem)

    def cells(self, document: Document, columns: Sequence[Column]) -> dict[str, Cell]:
        """Return the stored cells of these columns, by name and in the columns' order."""
        stored: dict[Column, Cell] = {}
        for task_id in self._task_ids.get(self._document_id(document), ()):
            trial = self._folder.trial(TrialKey(task_id, 1))
            if trial and trial.answered and not set(columns).isdisjoint(columns_of(trial)):
                stored |= dict(self._cells_of(trial, document))
        return {column.name: stored[column] for column in columns if column in stored}

    def trial_for(self, document: Document, columns: Sequence[Column]) -> Trial:
        """Return the trial that asks a document for these columns: a stopped one, or a new one."""
        asked = [str(column) for column in columns]
        task_id = f"{self._document_id(document)}-{digest(asked)}"
        known = self._task_ids[self._document_id(document)]
        if task_id not in known:
            known.append(task_id)
        names = ", ".join(column.name for column in columns)
        return self._folder.trial(TrialKey(task_id, 1)) or Trial(
            task_id=task_id,
            question=f"From {document.name}, give {names}: a line for each, then the source lines.",
            level=None,
            gold=None,
            columns={"document": document.name, "asked": asked},
            digest=document.digest,
            options=self._options,
        )

    def as_stored(self, trial: Trial | None) -> Trial | None:
        """Return a trial with the runs that it has had by now, or None if it has had none."""
        return self._folder.trial(trial.key) if trial else None

    def save_manifest(self) -> None:
        """List the stored trials, so that the folder has its format and can be reported on."""
        task_ids = sorted(file.stem for file in self._folder.path.glob("tasks/*.json"))
        levels: dict[str, int | None] = dict.fromkeys(task_ids)
        self._folder.save(Manifest(split=None, levels=levels, selected=tuple(task_ids)))

    def _document_id(self, document: Document) -> str:
        return digest([document.name, document.digest, [self._options[name] for name in SHAPING]])

    def _cells_of(self, trial: Trial, document: Document) -> Iterable[tuple[Column, Cell]]:
        """Return a finished trial's cells. One whose journal is lost has none."""
        try:
            journal = Journal.read(self._folder.journal(trial))
        except UsageError:
            return []
        return _cells_in(journal, columns_of(trial), document)


def columns_of(trial: Trial) -> list[Column]:
    """Return the columns that a trial asks for."""
    return [parse_column(text) for text in trial.columns["asked"]]


def _cells_in(
    journal: Journal, columns: Sequence[Column], document: Document
) -> Iterator[tuple[Column, Cell]]:
    """Yield each column for which a run has given a line, with its cell."""
    seen = _share_seen(journal, document)
    part = "The model saw all of the document."
    if seen < 1:
        part = f"The model saw at most {max(seen, 0.01):.0%} of the document."
    blank = Cell(
        value=None,
        text="",
        verdict="not_stated",
        why=f"Not stated. {part}",
        seen=seen,
        run_id=journal.header.run_id,
        journal=str(journal.path),
    )
    rounds = journal.values("check", CheckRound)[::-1]
    entries = [find_entries(each.answer, columns) for each in rounds]
    for column in columns:
        latest_first = [
            _Try(lines[column.name], _verdict_on(column, each), each.citations)
            for each, lines in zip(rounds, entries, strict=True)
            if column.name in lines
        ]
        if latest_first:
            yield column, _filled(blank, _kept(latest_first), column)


def _verdict_on(column: Column, draft: CheckRound) -> Finding | None:
    """Return the finding about a column's cell. One that is not stated has none."""
    found = (each for each in draft.audit if (each.kind, each.label) == ("claim", column.name))
    return next(found, None)


def _kept(latest_first: Sequence[_Try]) -> _Try:
    """Choose among the tries at a cell: the last with a tick, or else the last.

    A weak model that is asked for a better quote may take back a right value instead. So a value
    that stands in the document beside the question's words is kept, as doubtful.
    """
    last = latest_first[0]
    ticked = [each for each in latest_first if each.finding and each.finding.verdict == "ok"]
    if ticked or last.finding:
        return ticked[0] if ticked else last
    return next((each for each in latest_first if each.finding and each.finding.passage), last)


def _filled(blank: Cell, kept: _Try, column: Column) -> Cell:
    """Return a cell with its text and, if it is stated, its value, verdict and quote."""
    text = kept.entry.text
    if not kept.finding:
        return replace(blank, text=text)
    cited = [each for each in kept.citations if each.number == kept.finding.citation]
    citation = max(cited, key=lambda each: each.verified, default=None)
    return replace(
        blank,
        text=text,
        value=read_value(kept.finding.value or text, column),
        unit=unit_of(text) if column.kind == "number" else "",
        verdict=kept.finding.verdict,
        why=kept.finding.why,
        quote=citation.quote if citation else None,
        page=citation.page if citation else None,
        _citation=citation,
    )


def _share_seen(journal: Journal, document: Document) -> float:
    """Return the most that the model can have seen of a document, from the size of its results."""
    steps = [step for step in journal.steps.values() if step.kind == "tool"]
    results = {step.key: journal.value(step, ToolStep).result.text for step in steps}
    if not results or any(WHOLE in text for text in results.values()):  # none: it saw a picture
        return 1.0
    shown = sum(len(text) for key, text in results.items() if not key.startswith(TRY_WHOLE))
    return min(round(shown / document.chars, 2), 0.99)
