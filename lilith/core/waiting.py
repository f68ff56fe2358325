"""What a run has put to a person, and which of it a later decision is meant for.

A decision can arrive twice, or late. So it names each plan or call by an id, and fits no other.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from lilith.core.approval import (
    Approver,
    Decision,
    Disclosure,
    Plan,
    Proposal,
    content_of,
    in_full,
    is_undecided,
    noun,
)
from lilith.core.errors import UsageError
from lilith.core.journal import Journal
from lilith.core.records import Event, Record, Step
from lilith.core.scope import digest

ID_CHARS = 10


@dataclass(frozen=True)
class Answer:
    """A person's decision, with the ids of the plans and calls that they were shown."""

    decision: Decision
    ids: Collection[str] | None = None  # None where they named only the run


def proposal_id(journal: Journal, key: str, proposal: Proposal) -> str:
    """Return an id that fits only this proposal, at this place of this run."""
    return digest([journal.header.run_id, key, content_of(proposal)])[:ID_CHARS]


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
    """Return the ids that an answer holds for, or raise a UsageError that shows what waits."""
    run, undecided = journal.header.run_id, waiting(journal)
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
    shown = (f"The {noun(p)} {id_} waits:\n{in_full(p)}" for id_, p in undecided.items())
    verb = "approve" if answer.decision.approved else "reject"
    reason = "" if answer.decision.approved else ' "REASON"'
    remedy = (
        f"Nothing was decided. Use `lilith {verb} {run}{reason} --only {','.join(undecided)}`. "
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
