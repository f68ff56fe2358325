"""What a resume must be given again, what it decides, and how it takes a run past its limits."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lilith.api.configuration import code_of
from lilith.api.result import Result
from lilith.core.approval import Disclosure
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.core.messages import ToolCall
from lilith.core.records import Header
from lilith.core.scope import Scope
from lilith.core.waiting import waiting
from lilith.settings import journalled_options
from lilith.settings.options import room_for

if TYPE_CHECKING:
    from lilith.api.agent import Agent

Only = ToolCall | str | Iterable[ToolCall | str] | None
LIMITS = ("max_tool_calls", "max_turns", "max_cost", "max_time")
# The run's own loop, or a vote's. A team's members stay as they ended: their lead has read them.
_OWN_MODEL_STEP = re.compile(r"((?:vote\.\d+/)?)turn\.\d+/model")


def require_code(header: Header, agent: "Agent", *, has_model: bool) -> None:
    given = {*code_of(agent), *(["model"] if has_model else [])}
    if missing := [name for name in header.given if name not in given]:
        arguments = ", ".join(f"{name}=..." for name in missing)
        raise UsageError(
            f"The run had its own {' and '.join(missing)}, which no journal can hold. "
            f"Go on from Python, as in lilith.resume(run, {arguments})."
        )


def ids_shown(run: object, only: Only) -> list[str] | None:
    """Return the ids of the plans and calls that a decision names, or None if it names none."""
    if only is None:
        return _ids_still_waiting(run) if isinstance(run, Result) else None
    picked: list[Any] = [only]
    if isinstance(only, Iterable) and not isinstance(only, str):
        picked = list(only)
    if not picked:
        raise UsageError("only is empty. Give it a call or an id, or leave it out.")
    if isinstance(run, Result):
        return [_id_in(run, choice) for choice in picked]
    if not all(isinstance(choice, str) for choice in picked):
        raise UsageError("With a run's id, only takes ids. To pick a call, pass its Result.")
    return picked


def _ids_still_waiting(result: Result) -> list[str]:
    """Return the ids that a Result shows, without those that have been decided since."""
    undecided = waiting(Journal.read(Path(result.journal)))
    return [id_ for id_ in result.waiting if id_ in undecided]


def _id_in(result: Result, choice: object) -> str:
    """Return the id under which a Result shows a call, or raise a UsageError if it does not."""
    if isinstance(choice, str) and choice in result.waiting:
        return choice
    calls = {id_: p.call if isinstance(p, Disclosure) else p for id_, p in result.waiting.items()}
    same = [id_ for id_, call in calls.items() if call is choice]  # two votes may make equal calls
    equal = [id_ for id_, call in calls.items() if call == choice]
    if not equal:
        raise UsageError(f"This Result does not show {choice!r} as waiting.")
    return (same or equal)[0]


def new_limits(journal: Journal, changes: dict[str, Any]) -> dict[str, Any]:
    """The limits to go on under; empty if they stay, or if the run has its answer."""
    given = {name: value for name, value in changes.items() if value is not None}
    if fixed := sorted(given.keys() - {"model", *LIMITS}):
        raise UsageError(
            f"A run keeps its options, so a resume cannot set {fixed[0]}. "
            f"It can set: model, {', '.join(LIMITS)}."
        )
    old, new = journalled_options(journal.options), journalled_options(journal.options | given)
    limits = {name: getattr(new, name) for name in LIMITS if name in given}
    status = journal.outcome.status if journal.outcome else None
    if not limits or status in ("answered", "unverified"):
        return {}
    caps = {name: getattr(old, name) for name in limits}
    if status == "limit" and not any(c is not None and limits[n] > c for n, c in caps.items()):
        assert journal.outcome
        raise UsageError(f"{journal.outcome.error} To go on, give a larger limit than that.")
    room = room_for(new.max_tool_calls) if "max_tool_calls" in limits else {}
    return {name: max(value, getattr(old, name)) for name, value in room.items()} | limits


def extend(scope: Scope, limits: dict[str, Any]) -> None:
    """Withdraw the last calls that the old limits forced, and all that followed from them.

    The run then comes to the same places, finds no step there, and works on. The withdrawn
    lines stay in the journal and in the bill.
    """
    stopped: set[str] = set()  # the prefixes of the loops that have met a limit
    withdrawn = []
    for key, step in scope.journal.steps.items():
        own = _OWN_MODEL_STEP.fullmatch(key)
        if own and step.value.get("limit") and not step.value.get("phase_over"):
            stopped.add(own[1])
        if stopped and (key.startswith(tuple(stopped)) or not key.startswith("vote.")):
            withdrawn.append(key)
    said = ", ".join(f"{name} {limits[name]:g}" for name in LIMITS if name in limits)
    scope.event("extend", f"New limits: {said}.", limits=limits, withdrawn=tuple(withdrawn))
