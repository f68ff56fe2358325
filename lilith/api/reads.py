"""Which of the user's files a run reads, so that no output replaces one of them."""

import hashlib
from contextlib import suppress
from pathlib import Path

from lilith.api import attachments
from lilith.api.inputs import Question
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.memory import threads
from lilith.report.destination import NO_INPUTS, Inputs
from lilith.settings import Settings


def read_by_run(path: Path) -> Inputs:
    """Return what was lent or attached to the run with this journal, or earlier in its thread."""
    runs = [Journal.read(path)]
    with suppress(UsageError):  # an earlier run has been pruned
        runs = threads.lineage(path)
    workspace = runs[-1].workspace
    lent = [Path(folder) for run in runs for folder in run.header.options.get("docs") or ()]
    receipts = workspace.receipts.read_text().splitlines() if workspace.receipts.exists() else []
    attached = (line.split()[0] for line in receipts if line.endswith(" attached"))
    paths = (path, workspace.root, *lent, *attachments.originals(workspace))
    return Inputs(paths, frozenset(attached))


def read_by_question(question: Question, settings: Settings) -> Inputs:
    """Return what a run of this question will read, apart from the question's own `files`."""
    latest = threads.latest_run(settings.home, question.thread) if question.thread else None
    parent = latest or question.parent
    piped = hashlib.sha256(question.piped.encode(errors="replace")).hexdigest()
    own = Inputs(tuple(settings.options.docs), frozenset([piped] if question.piped else []))
    return own | (read_by_run(parent) if parent else NO_INPUTS)
