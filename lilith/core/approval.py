"""Asking a person about a plan or a call. Silence never approves."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from lilith.core.errors import HaltError
from lilith.core.journal import Journal
from lilith.core.messages import ToolCall
from lilith.core.scope import Scope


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
    return "\n".join([proposal.name, *("  " + line.replace("\n", "\n    ") for line in lines)])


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
            decision, waiting = None, f"No reply came in time. {waiting}"
        scope.event("resume")  # the wait does not count against the time cap
        if decision is None:
            raise HaltError(waiting, "approval")
        return decision

    return await scope.step("approval", Decision, ask, asked=_content(proposal))


def _content(proposal: Proposal) -> object:
    """Return what a decision is about, in a form that can be digested."""
    if isinstance(proposal, Plan):
        return proposal.steps
    call = proposal.call if isinstance(proposal, Disclosure) else proposal
    return [call.name, call.arguments]


def waiting_keys(journal: Journal) -> set[str]:
    asked = {event.key for event in journal.events if event.cause == "approval"}
    return {key for key in asked if _is_undecided(journal, key)}


def waiting_calls(journal: Journal) -> list[ToolCall]:
    calls = {event.key: event.call for event in journal.events if event.call}
    return [call for key, call in calls.items() if _is_undecided(journal, key)]


def _is_undecided(journal: Journal, key: str) -> bool:
    """A call that waited may also have been settled by a guard, which a resume asks again."""
    return key not in journal.steps and key.removesuffix("/approval") not in journal.steps


def answer_waiting(journal: Journal, decision: Decision, later: Approver | None) -> Approver:
    """Gives the decision to what a person has been shown, and to nothing that comes after."""
    waiting = waiting_keys(journal)

    async def approver(key: str, proposal: Proposal) -> Decision | None:
        if key in waiting:
            return decision
        return await later(key, proposal) if later else None

    return approver
