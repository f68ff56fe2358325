"""The leaderboard's JSONL file."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from lilith.batches.folder import Folder
from lilith.batches.questions import some
from lilith.batches.score import TrialScore, score_batch
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.report.output_file import Destination
from lilith.report.plain_text import trace

TEST_ROWS = {1: 93, 2: 159, 3: 49}


def write_submission(
    batch: Path, out: Path, pad_missing: bool, say: Callable[[str], None]
) -> tuple[int, int]:
    """One row for each task of the split or file. Returns the rows, and how many are empty."""
    destination = Destination.claim(out, "submission")
    manifest, score = Folder(batch).manifest(), score_batch(batch)
    if manifest.split == "test":
        _require_whole_test_split(manifest.levels)
    # Of several epochs the first with an answer counts, so that the gold answers choose nothing.
    answered = {task.task_id: task for task in reversed(score.tasks) if task.answer}
    missing = [task_id for task_id in manifest.levels if task_id not in answered]
    if missing and not pad_missing:
        raise UsageError(
            f"{len(missing)} of {len(manifest.levels)} tasks have no answer: {some(missing)}. "
            "Run them, or give them empty answers with --pad-missing."
        )
    for warning in score.warnings:
        say(warning)
    rows = (
        {
            "task_id": task_id,
            "model_answer": task.answer if (task := answered.get(task_id)) else "",
            "reasoning_trace": _trace(task, say) if task else "",
        }
        for task_id in manifest.levels
    )
    data = "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    if warning := destination.diverted(destination.write(data)):
        say(warning)
    return len(manifest.levels), len(missing)


def _require_whole_test_split(levels: dict[str, int | None]) -> None:
    counts = Counter(levels.values())
    if counts != TEST_ROWS:
        raise UsageError(
            f"The leaderboard needs the test split's {sum(TEST_ROWS.values())} rows "
            f"({some([str(rows) for rows in TEST_ROWS.values()])} by level), and the batch's copy "
            f"had {len(levels)} ({some([str(counts[level]) for level in TEST_ROWS])}). "
            "Run the batch again on a whole copy of GAIA: its answers are kept."
        )


def _trace(task: TrialScore, say: Callable[[str], None]) -> str:
    try:
        if task.journal:
            return trace(Journal.read(task.journal))
    except UsageError as error:
        say(str(error))
    say(f"Task {task.task_id} has no journal that can be read, so its trace is empty.")
    return ""
