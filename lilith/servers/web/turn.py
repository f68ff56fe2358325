"""One question of a chat and what has come of it, as its journal has it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count, groupby
from math import inf
from urllib.parse import quote

from markupsafe import Markup

from lilith.api.result import Result, result_of
from lilith.core.approval import Decision, Disclosure, Plan, Proposal, is_undecided
from lilith.core.dispatch import ToolStep
from lilith.core.journal import Journal
from lilith.core.messages import ToolCall
from lilith.core.records import FINISHED, Event, Step
from lilith.core.usage import dollars
from lilith.core.waiting import proposal_id, proposal_in
from lilith.report.answer import answer_html
from lilith.report.outline import is_from_code

MAX_PICTURES = 50  # any others are among the files
PICTURES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
}


@dataclass(frozen=True)
class Proposed:
    """A plan, or a call that was held for approval."""

    key: str  # of the step that holds the decision
    id: str  # what a decision names it by
    proposal: Plan | ToolCall
    decision: Decision | None
    needs_approval: bool
    why: str  # for a call that would send private text, the reason that it is held


@dataclass(frozen=True)
class Turn:
    journal: Journal
    running: bool = False
    is_last: bool = True

    @cached_property
    def result(self) -> Result | None:
        """None while it runs, and if its process was killed."""
        return result_of(self.journal) if self.journal.outcome and not self.running else None

    @property
    def status(self) -> str:
        if self.running:
            return "running"
        return self.result.status if self.result else "interrupted"

    @cached_property
    def entries(self) -> list[ToolStep | Proposed | str]:
        """Its calls, its proposals and the user's added words, in the order of their coming."""
        journal = self.journal
        entries: dict[str, ToolStep | Proposed | str] = {}  # a resume asks again under the same key
        for place, record in enumerate(journal.records):
            match record:
                case Step(kind="tool") if not is_from_code(record.key):
                    entries[record.key] = journal.value(record, ToolStep)
                case _ if found := proposal_in(journal, record):
                    key, proposal = found
                    entries[key] = self._proposed(key, proposal)
                case Event(kind="steer"):
                    entries[str(place)] = record.text
        return list(entries.values())

    @property
    def groups(self) -> list[tuple[str, list[ToolStep | Proposed | str]]]:
        """Neighbouring entries of one kind, with that kind's name."""
        kinds = {ToolStep: "calls", Proposed: "proposals", str: "words"}
        return [(kinds[kind], list(group)) for kind, group in groupby(self.entries, type)]

    @cached_property
    def waiting(self) -> list[Proposed]:
        """Return what the visitor can decide now. A stop or a restart leaves it waiting."""
        if not self.is_last or self.status in FINISHED:
            return []
        proposed = (entry for entry in self.entries if isinstance(entry, Proposed))
        return [p for p in proposed if p.needs_approval and is_undecided(self.journal, p.key)]

    def waiting_ahead_of(self, id_: str) -> list[Proposed]:
        """Return the waiting calls that the run asks about before this one: those of its reply."""
        place = [proposed.id for proposed in self.waiting].index(id_)
        reply = self.waiting[place].key.rpartition("tool.")[0]
        return [p for p in self.waiting[:place] if p.key.rpartition("tool.")[0] == reply]

    @property
    def can_resume(self) -> bool:
        """A failed plan or team would fail in the same way again."""
        outcome = self.journal.outcome
        if self.running or self.waiting or not self.is_last:
            return False
        if self.status == "limit":
            return not self._is_at_a_cap
        return self.status not in FINISHED and not (outcome and outcome.cause == "strategy")

    @property
    def answer(self) -> Markup:
        shown = count()

        def picture(path: str) -> str | None:
            is_shown = path.lower().endswith(tuple(PICTURES)) and next(shown) < MAX_PICTURES
            # A resume may draw it anew, and a page does not load one address twice.
            return f"{self.address(path)}?v={len(self.journal.records)}" if is_shown else None

        return answer_html(self.journal, picture, self.address)

    @property
    def cost(self) -> str:
        ledger = self.journal.ledger
        return dollars(ledger.cost_usd, ledger.usage.estimated)

    @property
    def files_may_differ(self) -> bool:
        """A run that kept no copies has only the workspace, which later questions can change."""
        return not self.is_last and self.journal.made is self.journal.workspace

    def address(self, path: str) -> str:
        return f"/runs/{self.journal.header.run_id}/files/{quote(path, errors='replace')}"

    @property
    def _is_at_a_cap(self) -> bool:
        """Dollars and time are capped by whoever pays, and no visitor can raise them."""
        journal = self.journal
        spent = {"max_cost": journal.ledger.known_usd, "max_time": journal.seconds}
        return any(used >= (journal.options.get(cap) or inf) for cap, used in spent.items())

    def _proposed(self, key: str, proposal: Proposal) -> Proposed:
        step = self.journal.steps.get(key)
        decision = self.journal.value(step, Decision) if step else None
        id_ = proposal_id(self.journal, key, proposal)
        if isinstance(proposal, Disclosure):
            return Proposed(key, id_, proposal.call, decision, True, proposal.why)
        reviews_plans = bool(self.journal.header.options.get("review_plan"))
        needs_approval = reviews_plans or isinstance(proposal, ToolCall)
        return Proposed(key, id_, proposal, decision, needs_approval, "")
