"""Reading a document's cells back from the journals of its runs, which are their only record."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from lilith.batches.folder import BatchFolder, Manifest, Trial, TrialKey, is_batch
from lilith.cells.columns import Column, parse_column
from lilith.cells.values import Entry, find_entries, read_value, unit_of
from lilith.cells.verdicts import ELSEWHERE
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.core.scope import digest
from lilith.run.prompts import TRY_WHOLE
from lilith.strategies.review import CheckRound
from lilith.tables.documents import Document
from lilith.tables.records import Cell
from lilith.tools.reading import WHOLE

# The options that shape a cell. Under others, such as a cost cap, a stored cell still serves.
SHAPING = ("model", "effort", "strict", "instructions", "as_of", "guards", "filters")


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
    latest_first = journal.values("check", CheckRound)[::-1]
    drafts = [(draft, find_entries(draft.answer, columns)) for draft in latest_first]
    for column in columns:
        cells = [
            _filled(replace(blank, text=entry.text), entry, column, draft)
            for draft, entries in drafts
            if (entry := entries.get(column.name))
        ]
        if cells:
            yield column, _kept(cells)


def _kept(latest_first: Sequence[Cell]) -> Cell:
    """Choose among the tries at a cell: the last with a tick, or else the last.

    A weak model that is asked for a better quote may take back a right value instead. So a value
    that stands in the document beside the question's words is kept, as doubtful.
    """
    best = max(latest_first, key=lambda cell: cell.verdict == "ok")
    if best.verdict != "not_stated":
        return best
    return next((cell for cell in latest_first if ELSEWHERE in cell.why), best)


def _filled(cell: Cell, entry: Entry, column: Column, draft: CheckRound) -> Cell:
    """Return a cell with its value, verdict and quote, unless it is not stated."""
    found = [each for each in draft.audit if (each.kind, each.label) == ("claim", column.name)]
    if not found:
        return cell
    cited = [each for each in draft.citations if each.number == found[0].citation]
    citation = max(cited, key=lambda each: each.verified, default=None)
    return replace(
        cell,
        value=read_value(entry.text, column),
        unit=unit_of(entry.text) if column.kind == "number" else "",
        verdict=found[0].verdict,
        why=found[0].why,
        quote=citation.quote if citation else None,
        page=citation.page if citation else None,
        _citation=citation,
    )


def _share_seen(journal: Journal, document: Document) -> float:
    """Return the most that the model can have seen of a document, from the size of its results."""
    steps = [step for step in journal.steps.values() if step.kind == "tool"]
    results = {step.key: step.value["result"]["text"] for step in steps}
    if not results or any(WHOLE in text for text in results.values()):  # none: it saw a picture
        return 1.0
    shown = sum(len(text) for key, text in results.items() if not key.startswith(TRY_WHOLE))
    return min(round(shown / document.chars, 2), 0.99)
