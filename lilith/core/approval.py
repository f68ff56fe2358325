"""Asking a person about a plan or a call. Silence never approves."""

import json
import unicodedata
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import accumulate

from lilith.core.errors import HaltError
from lilith.core.journal import Journal
from lilith.core.messages import ToolCall
from lilith.core.scope import Scope

NO_REPLY = "No reply came in time."


@dataclass(frozen=True)
class Plan:
    steps: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join(f"{number}. {step}" for number, step in enumerate(self.steps, 1))


@dataclass(frozen=True)
class Disclosure:
    """A call that would send something to the web from a run that holds private text."""

    call: ToolCall
    why: str  # one sentence for the user


@dataclass(frozen=True)
class Decision:
    approved: bool
    reason: str = ""


Proposal = Plan | ToolCall | Disclosure
Approver = Callable[[str, Proposal], Awaitable[Decision | None]]
"""Asked with the step's key and the proposal. None, or a TimeoutError, leaves it waiting."""


def noun(proposal: Proposal) -> str:
    return "plan" if isinstance(proposal, Plan) else "call"


def in_full(proposal: Proposal) -> str:
    """Uncut, since a person must see all that they approve."""
    if isinstance(proposal, Plan):
        return str(proposal)
    if isinstance(proposal, Disclosure):
        return f"{proposal.why} It would send this to the web:\n{in_full(proposal.call)}"
    lines = (
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in proposal.arguments.items()
    )
    indented = ("  " + line.replace("\n", "\n    ") for line in lines)
    return spelt_out("\n".join([proposal.name, *indented]))


def spelt_out(text: str) -> str:
    """Return the text with an escape for each character that would hide or reorder a part of it."""
    hidden = (c for c in set(text) - set("\n\t") if unicodedata.category(c) in ("Cc", "Cf"))
    return text.translate({ord(c): c.encode("unicode_escape").decode() for c in hidden})


async def decide(scope: Scope, proposal: Proposal, approver: Approver | None) -> Decision:
    """Raises a HaltError while nobody has decided. A resume asks again."""

    async def ask() -> Decision:
        waiting = f"The {noun(proposal)} waits for approval:\n{in_full(proposal)}"
        if isinstance(proposal, ToolCall):
            scope.event("waiting", call=proposal)
        elif isinstance(proposal, Disclosure):
            scope.event("waiting", proposal.why, call=proposal.call)
        try:
            decision = await approver(scope.key, proposal) if approver else None
        except TimeoutError:
            decision, waiting = None, f"{NO_REPLY} {waiting}"
        scope.event("resume")  # the wait does not count against the time cap
        if decision is None:
            raise HaltError(waiting, "approval")
        return decision

    return await scope.step("approval", Decision, ask, asked=content_of(proposal))


def content_of(proposal: Proposal) -> object:
    """Return what a decision is about, in a form that can be digested."""
    if isinstance(proposal, Plan):
        return proposal.steps
    call = proposal.call if isinstance(proposal, Disclosure) else proposal
    return [call.name, call.arguments]


def waiting_keys(journal: Journal) -> set[str]:
    asked = {event.key for event in journal.events if event.cause == "approval"}
    return {key for key in asked if is_undecided(journal, key)}


def waiting_calls(journal: Journal) -> list[ToolCall]:
    calls = {event.key: event.call for event in journal.events if event.call}
    return [call for key, call in calls.items() if is_undecided(journal, key)]


def is_undecided(journal: Journal, key: str) -> bool:
    """Return whether a decision is still wanted at this key.

    It is not once the call has ended in another way, as by a guard that a resume asked again.
    """
    places = accumulate(key.split("/"), lambda outer, inner: f"{outer}/{inner}")
    return not any(place in journal.steps for place in places)
