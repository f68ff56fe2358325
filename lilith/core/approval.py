"""Deciding whether a plan or a call may go ahead: guards first, then a person's approval.

No reply is never taken as approval.
A decision can arrive twice or late, so it names each plan or call by an id and fits no other.
"""

import inspect
import json
import unicodedata
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Protocol

from lilith.core.concurrency import in_thread
from lilith.core.errors import HaltError, UsageError
from lilith.core.guards import CallLog, Deny, Guard, Reuse, Verdict
from lilith.core.journal import Journal
from lilith.core.messages import ToolCall
from lilith.core.records import Event, Record, Step
from lilith.core.scope import Scope, digest

NO_REPLY = "No reply came in time."

_ID_CHARS = 10

REJECTED = "Not run: the user rejected this call, saying: {}"
_NOT_SENT = "A call of {tool} was not sent. {why} `--web open` allows such calls."
WEB_GUARD = "web_guard"


@dataclass(frozen=True)
class Plan:
    """The steps that the model proposes to take, for a person to approve."""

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
    """A person's approval or rejection, with their reason."""

    approved: bool
    reason: str = ""


Proposal = Plan | ToolCall | Disclosure
Approver = Callable[[str, Proposal], Awaitable[Decision | None]]
"""Asked with the step's key and the proposal. None, or a TimeoutError, leaves it waiting."""


def proposal_noun(proposal: Proposal) -> str:
    """Return the word for a proposal in messages: "plan" or "call"."""
    return "plan" if isinstance(proposal, Plan) else "call"


def in_full(proposal: Proposal) -> str:
    """Return a proposal as text, uncut, since a person must see all that they approve."""
    if isinstance(proposal, Plan):
        return str(proposal)
    if isinstance(proposal, Disclosure):
        return f"{proposal.why} It would send this to the web:\n{in_full(proposal.call)}"
    lines = [proposal.name]
    for name, value in proposal.arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"  {name}: {text}".replace("\n", "\n    "))
    return spelt_out("\n".join(lines))


def spelt_out(text: str) -> str:
    """Return the text with an escape for each character that would hide or reorder a part of it."""
    hidden = (c for c in set(text) - set("\n\t") if unicodedata.category(c) in ("Cc", "Cf"))
    return text.translate({ord(c): c.encode("unicode_escape").decode() for c in hidden})


async def decide(scope: Scope, proposal: Proposal, approver: Approver | None) -> Decision:
    """Ask the approver about a proposal, and journal the decision as a step.

    Raise a HaltError while nobody has decided. A resume asks again.
    """

    async def ask() -> Decision:
        waiting = f"The {proposal_noun(proposal)} waits for approval:\n{in_full(proposal)}"
        if isinstance(proposal, ToolCall):
            scope.event("waiting", call=proposal)
        elif isinstance(proposal, Disclosure):
            scope.event("waiting", proposal.why, call=proposal.call)
        decision = None
        try:
            if approver:
                decision = await approver(scope.key, proposal)
        except TimeoutError:
            waiting = f"{NO_REPLY} {waiting}"
        scope.event("resume")  # the wait does not count against the time cap
        if decision is None:
            raise HaltError(waiting, "approval")
        return decision

    return await scope.step("approval", Decision, ask, asked=_content_of(proposal))


def _content_of(proposal: Proposal) -> object:
    """Return what a decision is about, in a form that can be digested."""
    if isinstance(proposal, Plan):
        return proposal.steps
    call = proposal.call if isinstance(proposal, Disclosure) else proposal
    return [call.name, call.arguments]


def waiting_keys(journal: Journal) -> set[str]:
    """Return the step keys at which the run still waits for a decision."""
    asked = {event.key for event in journal.events if event.cause == "approval"}
    return {key for key in asked if is_undecided(journal, key)}


def waiting_calls(journal: Journal) -> list[ToolCall]:
    """Return the tool calls that still wait for a decision."""
    calls = {event.key: event.call for event in journal.events if event.call}
    return [call for key, call in calls.items() if is_undecided(journal, key)]


def is_undecided(journal: Journal, key: str) -> bool:
    """Return whether a decision is still wanted at this key.

    It is not once the call has ended in another way, as by a guard that a resume asked again.
    """
    places = accumulate(key.split("/"), lambda outer, inner: f"{outer}/{inner}")
    return not any(place in journal.steps for place in places)


# Matching a later decision to what it was meant for.


@dataclass(frozen=True)
class Answer:
    """A person's decision, with the ids of the plans and calls that they were shown."""

    decision: Decision
    ids: Collection[str] | None = None  # None where they named only the run


def proposal_id(journal: Journal, key: str, proposal: Proposal) -> str:
    """Return an id that fits only this proposal, at this place of this run."""
    return digest([journal.header.run_id, key, _content_of(proposal)])[:_ID_CHARS]


def proposal_in(journal: Journal, record: Record) -> tuple[str, Proposal] | None:
    """Return the plan or the held call in a record, after the key of its decision."""
    match record:
        case Step(kind="plan"):
            return record.key.replace("plan.", "approval."), journal.value(record, Plan)
        case Event(kind="waiting", call=call) if call:
            return record.key, Disclosure(call, record.text) if record.text else call
    return None


def waiting(journal: Journal) -> dict[str, Proposal]:
    """Return the undecided plans and calls that a run has stopped for, by their ids."""
    return dict(_undecided(journal, journal.records))


def answering(journal: Journal, answer: Answer, later: Approver | None) -> Approver:
    """Return an approver that gives the decision to what it names, and asks `later` about the rest.

    Raise a UsageError if it names something that does not wait.
    """
    ids = _ids_to_decide(journal, answer)

    async def approver(key: str, proposal: Proposal) -> Decision | None:
        if proposal_id(journal, key, proposal) in ids:
            return answer.decision
        return await later(key, proposal) if later else None

    return approver


def _ids_to_decide(journal: Journal, answer: Answer) -> Collection[str]:
    """Return the ids of the waiting plans and calls that a person's decision covers.

    A decision that names ids covers just those.
    Without ids, a rejection covers all that waits.
    Without ids, an approval covers only what already waited before the run's first approval.
    Raise UsageError if nothing waits, or if the decision covers nothing or what does not wait.
    """
    run = journal.header.run_id
    undecided = waiting(journal)
    if not undecided:
        raise UsageError(f"Run {run} has nothing that waits for approval.")
    if answer.ids is not None:
        ids = set(answer.ids)
        problem = "What this decision names does not wait. It may have been decided already."
    elif answer.decision.approved:
        ids = set(dict(_undecided(journal, _until_first_approval(journal))))
        problem = (
            "This run has been approved before, so a further approval must name what it is for."
        )
    else:
        return undecided.keys()  # a rejection lets nothing run
    if ids and ids <= undecided.keys():
        return ids
    shown = (f"The {proposal_noun(p)} {id_} waits:\n{in_full(p)}" for id_, p in undecided.items())
    command = f"approve {run}" if answer.decision.approved else f'reject {run} "REASON"'
    remedy = (
        f"Nothing was decided. Use `lilith {command} --only {','.join(undecided)}`. "
        "In Python, pass the latest Result, or the ids as only=[...]."
    )
    raise UsageError("\n".join([problem, *shown, remedy]))


def _until_first_approval(journal: Journal) -> list[Record]:
    """Return the records from before anything was approved.

    An approval that names only the run could be a repeat of an earlier one.
    It is therefore good only for what already waited then.
    """
    held = {event.key for event in journal.events if event.kind == "waiting"}
    never_decided = held - journal.steps.keys()
    for place, record in enumerate(journal.records):
        if not isinstance(record, Step):
            continue
        is_approval = record.kind == "approval" and record.value["approved"]
        # A guard that denies an approved call leaves no record of the approval.
        was_overruled = f"{record.key}/approval" in never_decided
        if is_approval or was_overruled:
            return journal.records[:place]
    return journal.records


def _undecided(journal: Journal, records: list[Record]) -> Iterator[tuple[str, Proposal]]:
    """Yield the id and the proposal of all that stopped the run in `records`, and still waits."""
    proposals: dict[str, Proposal] = {}
    halted: set[str] = set()
    for record in records:
        if found := proposal_in(journal, record):
            key, proposal = found
            proposals[key] = proposal
        elif isinstance(record, Event) and record.cause == "approval":
            halted.add(record.key)
        elif isinstance(record, Event):
            halted.difference_update(record.withdrawn or ())
    for key, proposal in proposals.items():
        if key in halted and is_undecided(journal, key):
            yield proposal_id(journal, key, proposal), proposal


# Whether a call may run.


@dataclass(frozen=True)
class Objection:
    """Why a call must not go out to the web unasked."""

    why: str  # for the user and the model
    advice: str  # for the model: how to go on
    is_final: bool = False  # not even the user is asked


@dataclass(frozen=True)
class Refusal:
    """Who stopped a call from running, and what the model gets in its place."""

    by: str  # a guard's name, or `user`
    verdict: Deny | Reuse


async def ask_guards(
    scope: Scope, call: ToolCall, log: CallLog, guards: Sequence[Guard]
) -> Refusal | None:
    """Return the first guard's refusal of a call, or None. A guard that raises denies it."""
    if call.malformed is not None:  # it will not run, but only give an error
        return None
    for guard in guards:
        name = getattr(guard, "__name__", type(guard).__name__)
        try:
            verdict = await _verdict(guard, call, log)
        except Exception as error:
            scope.warn(f"The guard {name} raised {error!r}, so it denies the call.")
            verdict = Deny("Not run: a guard could not judge this call.")
        if verdict:
            return Refusal(name, verdict)
    return None


async def _verdict(guard: Guard, call: ToolCall, log: CallLog) -> Verdict:
    """Return a plain or async guard's verdict. Raise TypeError if it gives anything else."""
    given = guard(call, log)
    verdict = await given if inspect.isawaitable(given) else given
    if not isinstance(verdict, Deny | Reuse | None):
        raise TypeError(f"a guard returns None, a Deny or a Reuse, not a {type(verdict).__name__}")
    return verdict


class OutgoingGuard(Protocol):
    """Judges what a call would send to the web."""

    def watches(self, call: ToolCall) -> bool: ...

    def objection(self, call: ToolCall, from_code: bool) -> Objection | None: ...


@dataclass(frozen=True)
class Confirmation:
    """Decides which calls need a person's approval, and asks for it."""

    names: Collection[str] = ()  # of the tools whose every call waits
    approver: Approver | None = None
    web_guard: OutgoingGuard | None = None
    can_ask: bool = False  # a person is there now; if not, what the web guard objects to is denied

    async def ask(self, admitted: Sequence[tuple[Scope, ToolCall]]) -> dict[str, Refusal]:
        """Return the refusals, by the calls' keys. While any call waits, none of its turn runs."""
        refusals = {}
        waiting = []
        for scope, call in admitted:
            try:
                refusal = await self._ask_about(scope, call)
            except HaltError as halt:
                waiting.append(str(halt))
                continue
            if refusal:
                refusals[scope.key] = refusal
        if waiting:
            raise HaltError("\n\n".join(waiting), "approval")
        return refusals

    async def refuse_from_code(self, scope: Scope, call: ToolCall) -> Refusal | None:
        """Refuse a call of the model's code that the web guard objects to. Code cannot wait."""
        objection = await self._objection(call, from_code=True)
        return _denied(scope, call, objection) if objection else None

    async def _ask_about(self, scope: Scope, call: ToolCall) -> Refusal | None:
        """Return why a call may not run, or None. Ask a person where one must decide."""
        place = scope.child("approval")
        # A call that was held once stays held, also in a replay, which lacks the user's tools.
        was_held = (place.key, "waiting") in scope.recorder.earlier
        is_held = was_held or (call.name in self.names and call.malformed is None)
        objection = await self._objection(call, from_code=False)
        if objection:
            gets_decided = is_held or self.can_ask
            if objection.is_final or not gets_decided:
                return _denied(scope, call, objection)
        elif not is_held:
            return None
        proposal = Disclosure(call, objection.why) if objection else call
        decision = await decide(place, proposal, self.approver)
        if decision.approved:
            return None
        return Refusal("user", Deny(REJECTED.format(decision.reason)))

    async def _objection(self, call: ToolCall, from_code: bool) -> Objection | None:
        """Return the web guard's objection to a call, or None."""
        if not self.web_guard or call.malformed is not None or not self.web_guard.watches(call):
            return None
        return await in_thread(partial(self.web_guard.objection, call, from_code))


def _denied(scope: Scope, call: ToolCall, objection: Objection) -> Refusal:
    """Warn the user of a call that was not sent, and tell the model how to go on."""
    scope.warn(_NOT_SENT.format(tool=call.name, why=objection.why))
    return Refusal(WEB_GUARD, Deny(f"Not sent. {objection.why} {objection.advice}"))
