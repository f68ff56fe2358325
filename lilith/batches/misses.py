"""Why an answer was wrong, as far as its journal shows. No model is asked."""

import re
from contextlib import suppress
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Literal

from lilith.audit.text import SCALES, Quantity, plain_punctuation, read_quantity
from lilith.batches.folder import Trial
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.core.tool_dispatch import ToolStep
from lilith.short_answers.extraction import list_items, normal_form

Miss = Literal["form", "budget", "no_answer", "file", "overlooked", "tool", "unknown"]

# A miss that shows several of these signs is counted under the first.
MISSES: dict[Miss, str] = {
    "form": "The right value in the wrong form",
    "budget": "A budget ran out",
    "no_answer": "The run gave no answer",
    "file": "A file could not be read",
    "overlooked": "The gold answer was in a page that was read",
    "tool": "A tool was failing",
    "unknown": "Wrong, with no sign of why",
}

_FAILED = ("error", "failure")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}\b)")
_WORD = re.compile(r"\d+(?:\.\d+)*|[^\W\d_]+")
_HEDGES = {"not", "no", "or", "nor", "and", "never"}


def why_missed(trial: Trial, journal: Path | None) -> Miss:
    """Return the likeliest cause of a wrong or missing answer, as a key of MISSES."""
    if trial.answered and trial.gold and is_other_form(trial.answer, trial.gold):
        return "form"
    if trial.runs and trial.runs[-1].status == "limit":
        return "budget"
    if not trial.answered:
        return "no_answer"
    with suppress(UsageError):  # a damaged journal shows nothing
        if journal:
            return _cause_in_journal(Journal.read(journal), trial)
    return "unknown"


def _cause_in_journal(journal: Journal, trial: Trial) -> Miss:
    """Return the cause of a miss that the run's tool calls point to."""
    steps = [step for step in journal.values("tool", ToolStep) if not step.guard]
    if _has_unread_file(journal, steps):
        return "file"
    if trial.gold and _is_distinctive(trial.gold, trial.question):
        for step in steps:
            if not step.sources:
                continue
            pages = filter(None, step.source_texts(journal.blobs))
            if any(_occurs_in(trial.gold, page) for page in pages):
                return "overlooked"
    last_outcomes = {step.call.name: step.fate for step in steps}
    return "tool" if any(fate in _FAILED for fate in last_outcomes.values()) else "unknown"


def _has_unread_file(journal: Journal, steps: list[ToolStep]) -> bool:
    """Return whether the model asked for one of the run's files, and every call on it failed."""
    files = {*journal.header.files, *journal.workspace.stats()}
    failed: set[str] = set()
    read: set[str] = set()
    for step in steps:
        path = step.call.arguments.get("path")
        if isinstance(path, str) and step.fate in _FAILED:
            failed.add(str(PurePosixPath(path)))
        elif isinstance(path, str):
            read.add(str(PurePosixPath(path)))
        if step.fate == "ok":
            read.update(step.sources)
    return bool(files & failed - read)


def _words(text: str) -> list[str]:
    return _WORD.findall(_THOUSANDS_COMMA.sub("", plain_punctuation(text).casefold()))


def _occurs_in(gold: str, text: str) -> bool:
    """Return whether every item of the gold answer is in the text, in whole words."""
    page = f" {' '.join(_words(text))} "
    return all(f" {' '.join(_words(item))} " in page for item in list_items(gold))


def _is_distinctive(gold: str, question: str) -> bool:
    """Return whether finding the gold answer on a page would mean anything.

    One character, a yes or a choice that the question names is on almost any page.
    """
    bare = "".join(_words(gold))
    is_common = len(bare) < 2 or bare in ("yes", "no", "true", "false")
    return not (is_common or _occurs_in(gold, question))


def is_other_form(answer: str, gold: str) -> bool:
    """Return whether the two differ only in spelling, order, units, rounding or added words."""
    given, wanted = list_items(answer), list_items(gold)
    if len(given) != len(wanted):
        return sorted(_words(answer)) == sorted(word for item in wanted for word in _words(item))
    if sorted(map(normal_form, given)) == sorted(map(normal_form, wanted)):
        return True
    return all(map(_is_same_item, given, wanted))


def _is_same_item(answer: str, gold: str) -> bool:
    """Return whether one item of an answer is the gold item, rounded or with words around it."""
    given, wanted = read_quantity(answer), read_quantity(gold)
    if given and wanted:
        return any(
            _rounds_to(a, b) for a in _possible_values(given) for b in _possible_values(wanted)
        )
    extra = set(_words(answer)) - set(_words(gold))
    is_hedged = extra & _HEDGES or any(word[0].isdigit() for word in extra)
    return bool(_words(gold)) and _occurs_in(gold, answer) and not is_hedged


def _possible_values(quantity: Quantity) -> list[Decimal]:
    """Return the number as written, and as "thousand" or a percent sign would scale it."""
    unit = quantity.unit.casefold().partition(" ")[0]
    scale = Decimal("0.01") if unit in ("%", "percent") else SCALES.get(unit, 1)
    return [quantity.value, quantity.value * scale]


def _rounds_to(given: Decimal, wanted: Decimal) -> bool:
    """Return whether `given` is `wanted`, perhaps with more decimals."""
    last_place = Decimal(1).scaleb(min(0, int(wanted.as_tuple().exponent)))
    return 2 * abs(given - wanted) < last_place
