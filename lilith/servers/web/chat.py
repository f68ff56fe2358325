"""A chat in the web app: running its questions, and reading its turns from their journals.

A run is a task of the server's, and goes on when no page is open.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, groupby
from math import inf
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from lilith.core.approval import (
    Decision,
    Disclosure,
    Plan,
    Proposal,
    is_undecided,
    proposal_id,
    proposal_in,
)
from lilith.core.errors import LilithError, UsageError
from lilith.core.journal import Journal, is_running, redact
from lilith.core.messages import ToolCall
from lilith.core.records import (
    FINISHED,
    Citation,
    Event,
    Finding,
    Header,
    Progress,
    Record,
    Step,
    evidence_key,
)
from lilith.core.tool_dispatch import ToolStep
from lilith.core.usage import dollars
from lilith.memory import threads
from lilith.report.answer import answer_html
from lilith.report.steps import is_from_code
from lilith.result import Result, result_of
from lilith.run.configuration import AgentConfig, settings_of
from lilith.run.lifecycle import CLOCK_SLACK, Run
from lilith.run.question import Question
from lilith.servers.web.views import call_status

MAX_STREAMED_CHARS = 2000

MAX_PICTURES = 50  # any others are among the files
PICTURES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
}

CUT_SHORT = ("storage", "diverged")  # failures that end a run before it lists its files

APPROVAL_SECONDS = 600  # then the run ends, and a later decision resumes it
CRASHED = "Lilith failed unexpectedly. The server's lilith.log has the details."
MOVED_ON = "The chat has moved on since this page showed that."
SET_ASIDE = "The run is busy with something else. Decide this again once it has paused."

logger = logging.getLogger(__name__)


@dataclass
class LiveStatus:
    """What a run is doing at this moment, which its journal does not say yet."""

    begun: asyncio.Event = field(default_factory=asyncio.Event)
    streamed: str = ""  # the end of the reply that is arriving
    _status: str = ""
    _calls: dict[str, str] = field(default_factory=dict)  # those under way, by their keys
    _speaker: str = ""  # of several agents at once, one is shown

    @property
    def status(self) -> str:
        """Return a few words on the current activity."""
        return self._status or next(reversed(self._calls.values()), "Thinking")

    def listen(self, event: Record | Progress) -> None:
        """Update the status with one event of the run."""
        match event:
            case Header():
                self.begun.set()
            case Progress(kind="model") if "consult." not in event.key:
                self._speaker = event.key
                self.streamed = ""
                self._status = ""
            case Progress(kind="text") if event.key == self._speaker:
                self.streamed = (self.streamed + event.text)[-MAX_STREAMED_CHARS:]
                self._status = "Writing"
            case Progress(kind="tool", call=call) if call and not is_from_code(event.key):
                self._calls[event.key] = call_status(call)
                self._status = ""
            case Progress(kind="status"):
                self._status = event.text[:1].upper() + event.text[1:]
            case Step(kind="tool"):
                self._calls.pop(event.key, None)
                self._status = ""
            case Event(kind="retry"):
                self.streamed = ""
                self._status = event.text


@dataclass(frozen=True)
class ShownProposal:
    """A plan, or a call that was held for approval."""

    key: str  # of the step that holds the decision
    id: str  # what a decision names it by
    proposal: Plan | ToolCall
    decision: Decision | None
    needs_approval: bool
    why: str  # for a call that would send private text, the reason that it is held


@dataclass(frozen=True)
class ChatTurn:
    """One question of a chat and what came of it, read from its journal."""

    journal: Journal
    running: bool = False
    until: float = inf  # when the chat's next question began

    @property
    def is_last(self) -> bool:
        return self.until == inf

    @cached_property
    def result(self) -> Result | None:
        """Return the result, or None while the run goes or if its process was killed."""
        if self.journal.outcome and not self.running:
            return result_of(self.journal)
        return None

    @property
    def status(self) -> str:
        if self.running:
            return "running"
        if self.result:
            return self.result.status
        return "interrupted"

    @cached_property
    def entries(self) -> list[ToolStep | ShownProposal | str]:
        """Return the turn's calls, proposals and steering messages, in order."""
        journal = self.journal
        entries: dict[
            str, ToolStep | ShownProposal | str
        ] = {}  # a resume asks again under the same key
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
    def groups(self) -> list[tuple[str, list[ToolStep | ShownProposal | str]]]:
        """Group neighbouring entries of one kind, each group with that kind's name."""
        kinds = {ToolStep: "calls", ShownProposal: "proposals", str: "words"}
        return [(kinds[kind], list(group)) for kind, group in groupby(self.entries, type)]

    @property
    def said(self) -> list[str]:
        """Return the user's words after the question: steering, and notes that sent work back."""
        words = []
        for entry in self.entries:
            if isinstance(entry, str):
                words.append(entry)
            elif isinstance(entry, ShownProposal) and entry.decision:
                words.append(entry.decision.reason)
        return words

    @cached_property
    def waiting(self) -> list[ShownProposal]:
        """Return what the visitor can decide now. A stop or a restart leaves it waiting."""
        if not self.is_last or self.status in FINISHED:
            return []
        proposed = (entry for entry in self.entries if isinstance(entry, ShownProposal))
        return [p for p in proposed if p.needs_approval and is_undecided(self.journal, p.key)]

    def waiting_ahead_of(self, id_: str) -> list[ShownProposal]:
        """Return the waiting calls that the run asks about before this one: those of its reply."""
        place = [proposed.id for proposed in self.waiting].index(id_)
        reply = self.waiting[place].key.rpartition("tool.")[0]
        return [p for p in self.waiting[:place] if p.key.rpartition("tool.")[0] == reply]

    @property
    def can_resume(self) -> bool:
        """Return whether the page should offer to resume this turn."""
        outcome = self.journal.outcome
        if self.running or self.waiting or not self.is_last:
            return False
        if self.status == "limit":
            return not self._is_at_a_cap
        if outcome and outcome.cause == "strategy":  # a plan or team would fail the same way again
            return False
        return self.status not in FINISHED

    @property
    def answer(self) -> Markup:
        """Return the answer's HTML, with its pictures and files served by the app."""
        shown = count()

        def picture(path: str) -> str | None:
            is_shown = path.lower().endswith(tuple(PICTURES)) and next(shown) < MAX_PICTURES
            # A resume may draw it anew, and a page does not load one address twice.
            if is_shown:
                return f"{self.address(path)}?v={len(self.journal.records)}"
            return None

        def page(evidence: Citation | Finding) -> str:
            return f"/runs/{self.journal.header.run_id}/pages/{evidence_key(evidence)}"

        return answer_html(self.journal, picture, self.address, page)

    @property
    def cost(self) -> str:
        ledger = self.journal.ledger
        return dollars(ledger.cost_usd, ledger.usage.estimated)

    @cached_property
    def files(self) -> list[str]:
        """Return the paths of the files that the turn made.

        A run that was cut short has recorded none, so they are looked for in its workspace.
        """
        outcome = self.journal.outcome
        if outcome and outcome.status != "interrupted" and outcome.cause not in CUT_SHORT:
            return list(outcome.files)
        header = self.journal.header
        workspace = self.journal.workspace
        since = header.time - CLOCK_SLACK if header.parent else 0
        made = []
        for path, stat in workspace.stats().items():
            with suppress(OSError, LilithError):  # it has gone meanwhile
                if since <= stat.st_mtime < self.until and workspace.origin(path) != "attached":
                    made.append(path)
        return made

    @property
    def files_may_differ(self) -> bool:
        """Return whether later questions may have changed this turn's files.

        They may have if the run kept no copies, and has only the shared workspace.
        """
        return not self.is_last and self.journal.made is self.journal.workspace

    def address(self, path: str) -> str:
        """Return the URL of one of the run's files."""
        return f"/runs/{self.journal.header.run_id}/files/{quote(path, errors='replace')}"

    @property
    def _is_at_a_cap(self) -> bool:
        """Return whether the run reached its cost or time cap, which no visitor can raise."""
        journal = self.journal
        spent = {"max_cost": journal.ledger.known_usd, "max_time": journal.seconds}
        return any(used >= (journal.options.get(cap) or inf) for cap, used in spent.items())

    def _proposed(self, key: str, proposal: Proposal) -> ShownProposal:
        step = self.journal.steps.get(key)
        decision = self.journal.value(step, Decision) if step else None
        id_ = proposal_id(self.journal, key, proposal)
        if isinstance(proposal, Disclosure):
            return ShownProposal(key, id_, proposal.call, decision, True, proposal.why)
        reviews_plans = bool(self.journal.header.options.get("review_plan"))
        needs_approval = reviews_plans or isinstance(proposal, ToolCall)
        return ShownProposal(key, id_, proposal, decision, needs_approval, "")


class WebChat:
    """Starts, steers, stops and resumes the runs of one thread, one at a time."""

    def __init__(self, agent: AgentConfig, home: Path, thread: str) -> None:
        self.home = home
        self.thread = thread
        self.live = LiveStatus()
        self.error = ""  # what ended the last run, for when its journal could not record that
        self._agent = agent
        self._run: Run | None = None
        self._task: asyncio.Task[None] | None = None
        self._decisions: dict[str, asyncio.Future[Decision | None]] = defaultdict(asyncio.Future)

    @property
    def latest(self) -> Path | None:
        """Return the path of the last question's journal, if there is one."""
        return threads.latest_run(self.home, self.thread)

    @property
    def busy(self) -> bool:
        """Return whether this process is running a question of the chat."""
        return self._task is not None and not self._task.done()

    @property
    def waits(self) -> bool:
        """Return whether the run waits for a decision."""
        return any(not decision.done() for decision in self._decisions.values())

    @property
    def running(self) -> bool:
        """Return whether the last question runs, in this process or in another."""
        if self.busy:
            return self.live.begun.is_set()
        latest = self.latest
        return latest is not None and is_running(latest)

    async def ask(self, question: Question, review_plan: bool) -> None:
        """Start a run, and return once it has a journal. Raise a UsageError if it cannot begin."""
        self._require_idle()
        run = self._new_run(self._agent.replace(review_plan=review_plan))
        await self._begin(run, lambda: run.start(question))

    async def resume(self, run_id: str) -> None:
        """Resume the last run. One that has used up its calls gets as many again."""
        self._require_idle()
        turn = self._last_turn(run_id)
        run = self._new_run(self._agent)
        if not turn.can_resume:
            raise UsageError(MOVED_ON)
        limits = {}
        if turn.status == "limit":
            for name in ("max_tool_calls", "max_turns"):
                limits[name] = turn.journal.options[name] + turn.journal.header.options[name]
        await self._begin(run, lambda: run.resume(turn.journal.path, **limits))

    async def decide(self, run_id: str, id_: str, decision: Decision) -> None:
        """Decide the one plan or call with this id, or raise a UsageError if it waits no more.

        A note that comes with an approval reaches the model as the user's added words.
        """
        turn = self._last_turn(run_id)
        if id_ not in (proposed.id for proposed in turn.waiting):
            raise UsageError(MOVED_ON)
        if not self.busy:
            self._require_idle()
            run = self._new_run(self._agent)
            await self._begin(run, lambda: run.resume(turn.journal.path))
        given = self._decisions[id_]
        if given.done():  # another page was quicker, or it was set aside
            raise UsageError(MOVED_ON if given.result() else SET_ASIDE)
        if decision.approved and decision.reason:
            self._steer(decision.reason)
        given.set_result(Decision(True) if decision.approved else decision)
        for ahead in turn.waiting_ahead_of(id_):
            self._set_aside(ahead.id)

    async def tell(self, text: str, run_id: str | None, shown: int, chosen: str | None) -> None:
        """Pass the user's words to the last run, once however often they are sent.

        `shown` is how often the page showed the same words in that run: one more is this message.
        A run that waits would not hear them, so they send back the `chosen` plan or call.
        """
        latest = self.latest
        assert latest
        turn = self._last_turn(run_id or latest.parent.name)
        if turn.said.count(redact(text, settings_of(self._agent).secrets)) > shown:
            return
        undecided = [p.id for p in turn.waiting if not self._is_settled(p.id)]
        if not (self.busy and undecided):
            self._steer(text)
            return
        id_ = chosen if chosen in undecided else undecided[0]
        await self.decide(turn.journal.header.run_id, id_, Decision(False, text))

    def _is_settled(self, id_: str) -> bool:
        """Return whether the running question has had this proposal decided or set aside."""
        return id_ in self._decisions and self._decisions[id_].done()

    def _steer(self, text: str) -> None:
        """Send the running model a message, or raise a UsageError if the run has ended."""
        if not (self._run and self._run.steer(text)):
            raise UsageError("The run ended before it could hear this. Send it as a question.")

    async def stop(self) -> None:
        """Cancel the run, and wait until it has ended."""
        if self._task:
            if not self._task.cancelling():  # a second cancellation would cut its clean-up short
                self._task.cancel()
            await asyncio.wait([self._task])

    def _require_idle(self) -> None:
        if self.busy or self.running:
            raise UsageError("A question is still running in this chat. Wait for it, or stop it.")

    def _last_turn(self, run_id: str) -> ChatTurn:
        """Return the last turn, or raise a UsageError if the page showed another run."""
        latest = self.latest
        if not latest or latest.parent.name != run_id:
            raise UsageError(MOVED_ON)
        return ChatTurn(Journal.read(latest), self.running)

    def _new_run(self, agent: AgentConfig) -> Run:
        settings = settings_of(agent).model_copy(update={"home": self.home})
        return Run(agent, settings, [lambda event: self.live.listen(event)], self._approve)

    async def _begin(self, run: Run, go: Callable[[], Awaitable[Result]]) -> None:
        """Start `go` as a task, and wait until the run has begun. Raise if it ends before that."""
        live = self.live = LiveStatus()
        self._run = run
        self.error = ""
        self._decisions.clear()
        self._task = asyncio.create_task(self._run_to_end(go))
        begun = asyncio.create_task(live.begun.wait())
        await asyncio.wait([self._task, begun], return_when=asyncio.FIRST_COMPLETED)
        begun.cancel()
        if not live.begun.is_set():
            error = self.error
            self.error = ""
            raise UsageError(error or "It was stopped before it began.")

    async def _run_to_end(self, go: Callable[[], Awaitable[Result]]) -> None:
        """Await the run, and keep its error for the page."""
        try:
            self.error = (await go()).error or ""
        except LilithError as error:
            self.error = str(error)
        except Exception:
            logger.exception("A run of the web app failed")
            self.error = CRASHED
        finally:
            self._run = None
            self._decisions.clear()

    async def _approve(self, key: str, proposal: Proposal) -> Decision | None:
        """Wait for the decision on a proposal, by the id that pages show it under."""
        assert self.latest
        waiting = ChatTurn(Journal.read(self.latest), running=True).waiting
        id_ = next((proposed.id for proposed in waiting if proposed.key == key), key)
        try:
            async with asyncio.timeout(APPROVAL_SECONDS):
                return await asyncio.shield(self._decisions[id_])
        except TimeoutError:
            self._set_aside(id_)
            raise

    def _set_aside(self, id_: str) -> None:
        """Let the run pass a call undecided. It waits on, and a later decision resumes the run."""
        if not self._decisions[id_].done():
            self._decisions[id_].set_result(None)
