"""One conversation. Its run is a task of the server's, and goes on when no page is open."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, groupby
from math import inf
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from lilith.agent import Agent
from lilith.core.approval import (
    Decision,
    Disclosure,
    Plan,
    Proposal,
    is_undecided,
    proposal_id,
    proposal_in,
)
from lilith.core.dispatch import ToolStep
from lilith.core.errors import LilithError, UsageError
from lilith.core.journal import Journal, is_running
from lilith.core.messages import ToolCall
from lilith.core.records import FINISHED, Event, Header, Progress, Record, Step
from lilith.core.usage import dollars
from lilith.memory import threads
from lilith.report.answer import answer_html
from lilith.report.steps import is_from_code
from lilith.result import Result, result_of
from lilith.run.configuration import settings_of
from lilith.run.lifecycle import Run
from lilith.run.question import Question
from lilith.servers.web.views import doing

# MERGED live: What a run is doing at this moment, which its journal does not say yet.

MAX_STREAMED_CHARS = 2000


@dataclass
class Live:
    begun: asyncio.Event = field(default_factory=asyncio.Event)
    streamed: str = ""  # the end of the reply that is arriving
    _status: str = ""
    _calls: dict[str, str] = field(default_factory=dict)  # those under way, by their keys
    _speaker: str = ""  # of several agents at once, one is shown

    @property
    def status(self) -> str:
        return self._status or next(reversed(self._calls.values()), "Thinking")

    def listen(self, news: Record | Progress) -> None:
        match news:
            case Header():
                self.begun.set()
            case Progress(kind="model") if "consult." not in news.key:
                self._speaker, self.streamed, self._status = news.key, "", ""
            case Progress(kind="text") if news.key == self._speaker:
                self.streamed = (self.streamed + news.text)[-MAX_STREAMED_CHARS:]
                self._status = "Writing"
            case Progress(kind="tool", call=call) if call and not is_from_code(news.key):
                self._calls[news.key], self._status = doing(call), ""
            case Progress(kind="status"):
                self._status = news.text[:1].upper() + news.text[1:]
            case Step(kind="tool"):
                self._calls.pop(news.key, None)
                self._status = ""
            case Event(kind="retry"):
                self.streamed, self._status = "", news.text


# MERGED turn: One question of a chat and what has come of it, as its journal has it.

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


# MERGED chat: One conversation. Its run is a task of the server's, and goes on when no page is open.

APPROVAL_SECONDS = 600  # then the run ends, and a later decision resumes it
CRASHED = "Lilith failed unexpectedly. The server's lilith.log has the details."
MOVED_ON = "The chat has moved on since this page showed that."
SET_ASIDE = "The run is busy with something else. Decide this again once it has paused."

logger = logging.getLogger(__name__)


class Chat:
    def __init__(self, agent: Agent, home: Path, thread: str) -> None:
        self.home, self.thread = home, thread
        self.live = Live()
        self.error = ""  # what ended the last run, for when its journal could not record that
        self._agent = agent
        self._run: Run | None = None
        self._task: asyncio.Task[None] | None = None
        self._decisions: dict[str, asyncio.Future[Decision | None]] = defaultdict(asyncio.Future)

    @property
    def latest(self) -> Path | None:
        """The last question's journal."""
        return threads.latest_run(self.home, self.thread)

    @property
    def busy(self) -> bool:
        return self._task is not None and not self._task.done()

    @property
    def waits(self) -> bool:
        return any(not decision.done() for decision in self._decisions.values())

    @property
    def running(self) -> bool:
        """Whether the last question runs, here or in another process with the same data folder."""
        if self.busy:
            return self.live.begun.is_set()
        return (latest := self.latest) is not None and is_running(latest)

    async def ask(self, question: Question, review_plan: bool) -> None:
        """It returns once the question is in its journal, and raises if the run cannot begin."""
        self._require_idle()
        run = self._new_run(self._agent.replace(review_plan=review_plan))
        await self._begin(run, lambda: run.start(question))

    async def resume(self, run_id: str) -> None:
        """A run that has spent its calls gets as many again."""
        self._require_idle()
        turn, run = self._last_turn(run_id), self._new_run(self._agent)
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
        if (given := self._decisions[id_]).done():  # another page was quicker, or it was set aside
            raise UsageError(MOVED_ON if given.result() else SET_ASIDE)
        if decision.approved and decision.reason:
            self.steer(decision.reason)
        given.set_result(Decision(True) if decision.approved else decision)
        for ahead in turn.waiting_ahead_of(id_):
            self._set_aside(ahead.id)

    def steer(self, text: str) -> None:
        if not (self._run and self._run.steer(text)):
            raise UsageError("The run ended before it could hear this. Send it as a question.")

    async def stop(self) -> None:
        if self._task:
            if not self._task.cancelling():  # a second cancellation would cut its clean-up short
                self._task.cancel()
            await asyncio.wait([self._task])

    def _require_idle(self) -> None:
        if self.busy or self.running:
            raise UsageError("A question is still running in this chat. Wait for it, or stop it.")

    def _last_turn(self, run_id: str) -> Turn:
        """A click is for the run that the page showed."""
        if not (latest := self.latest) or latest.parent.name != run_id:
            raise UsageError(MOVED_ON)
        return Turn(Journal.read(latest), self.running)

    def _new_run(self, agent: Agent) -> Run:
        settings = settings_of(agent).model_copy(update={"home": self.home})
        return Run(agent, settings, [lambda news: self.live.listen(news)], self._approve)

    async def _begin(self, run: Run, go: Callable[[], Awaitable[Result]]) -> None:
        live = self.live = Live()
        self._run, self.error = run, ""
        self._decisions.clear()
        self._task = asyncio.create_task(self._play(go))
        begun = asyncio.create_task(live.begun.wait())
        await asyncio.wait([self._task, begun], return_when=asyncio.FIRST_COMPLETED)
        begun.cancel()
        if not live.begun.is_set():
            error, self.error = self.error, ""
            raise UsageError(error or "It was stopped before it began.")

    async def _play(self, go: Callable[[], Awaitable[Result]]) -> None:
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
        waiting = Turn(Journal.read(self.latest), running=True).waiting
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
