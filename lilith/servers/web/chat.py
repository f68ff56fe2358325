"""One conversation. Its run is a task of the server's, and goes on when no page is open."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from pathlib import Path

from lilith.api.agent import Agent
from lilith.api.configuration import settings_of
from lilith.api.inputs import Question
from lilith.api.result import Result
from lilith.api.run import Run
from lilith.core.approval import Decision, Proposal
from lilith.core.errors import LilithError, UsageError
from lilith.core.journal import Journal, is_running
from lilith.memory import threads
from lilith.servers.web.live import Live
from lilith.servers.web.turn import Turn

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
