"""Starting, resuming and replaying a run.

All three end in `play`, and run the same code. A step that the journal holds is answered from it;
any other is made live, or is a divergence in a replay.
"""

import asyncio
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lilith.api import inputs, kernels, made, resuming, runs
from lilith.api.attachments import PathLike
from lilith.api.configuration import settings_of, with_implied_options
from lilith.api.creation import create_journal, lend_docs
from lilith.api.first_message import put_question
from lilith.api.inputs import Question
from lilith.api.logs import log_record
from lilith.api.recalling import RunMemory
from lilith.api.result import Result, result_of
from lilith.api.runtime import Runtime
from lilith.core.approval import Approver
from lilith.core.errors import DivergenceError, HaltError, StorageError
from lilith.core.history import History
from lilith.core.journal import Journal, JournalWriter
from lilith.core.records import FINISHED, Listener, Outcome, Status
from lilith.core.scope import Recorder, Scope
from lilith.core.steering import Steering
from lilith.core.waiting import Answer, answering
from lilith.memory import threads
from lilith.report import tracing
from lilith.settings import Settings, journalled_options
from lilith.strategies.solve import solve

if TYPE_CHECKING:
    from lilith.api.agent import Agent

RunName = PathLike | Result


@dataclass(frozen=True)
class Run:
    """One use of an agent. The library, the commands, the servers and batches all make one."""

    agent: "Agent"
    settings: Settings  # the agent's options, with the environment as it stood
    listeners: Sequence[Listener] = ()
    approver: Approver | None = None  # without one, a plan or a held call ends the run waiting
    lent_memory: Path | None = None  # read in place of the user's own memory, and never written
    task_id: str | None = None  # in a batch, so that a task gets no lesson learnt from itself
    is_piped: bool = False  # the approver reads lines that were written before it asked
    steering: Steering = field(default_factory=Steering, init=False)

    @classmethod
    def of(
        cls, agent: "Agent", listeners: Sequence[Listener] = (), approver: Approver | None = None
    ) -> "Run":
        return cls(agent, settings_of(agent), listeners, approver)

    async def start(self, question: Question) -> Result:
        """A failure is a Result too: only wrong usage and a failed start raise."""
        settings = with_implied_options(self.settings, self.agent)
        files = await inputs.checked_files(question)
        memory = RunMemory.of(settings, self.lent_memory, self.task_id)
        async with inputs.conversation(question, settings.home, self.listeners) as earlier:
            has_files = bool(files) or any(run.header.files for run in earlier)
            async with Runtime.open(self.agent, settings, memory, has_files=has_files) as runtime:
                with closing(await create_journal(question, files, earlier, runtime)) as journal:
                    return await self.play(journal, earlier, runtime)

    async def resume(self, run: RunName, answer: Answer | None = None, **changes: Any) -> Result:
        """Go on under the run's own options, but for `changes`. `answer` decides what waits."""
        before = Journal.read(self.find(run))
        header, approver = before.header, self.approver
        if answer:
            approver = answering(before, answer, approver)
        limits = resuming.new_limits(before, changes)
        if before.outcome and before.outcome.status in FINISHED and not limits:
            return result_of(before, output_type=self.agent.output_type)
        model = {"model": changes["model"]} if changes.get("model") else {}
        settings = self.settings_for(before, **limits, **model)
        resuming.require_code(header, self.agent, has_model=bool(model))
        earlier = threads.lineage(threads.parent_of(before.path, header))
        memory = RunMemory.of(settings, self.lent_memory, self.task_id)
        with closing(JournalWriter.reopen(before.path, settings.secrets)) as journal:
            async with Runtime.open(self.agent, settings, memory, header=header) as runtime:
                lend_docs(journal.workspace, settings)
                return await self.play(journal, earlier, runtime, approver, limits)

    async def replay(self, run: RunName) -> Result:
        """Run it again with live steps forbidden. It needs nothing else, and writes nothing."""
        journal = Journal.read(self.find(run))
        runtime = Runtime.for_replay(self.agent, self.settings_for(journal), journal.header)
        return await self.play(journal, [], runtime)

    def steer(self, text: str) -> bool:
        """Send the model a message, for its next turn. False if the run has ended."""
        return self.steering.send(inputs.checked_text(text, "message"))

    def find(self, run: RunName) -> Path:
        return runs.find(self.settings.home, run.journal if isinstance(run, Result) else run)

    def settings_for(self, journal: Journal, **changes: Any) -> Settings:
        options = journalled_options(journal.options | changes)
        return self.settings.model_copy(update={"options": options})

    async def play(
        self,
        journal: Journal,
        earlier: list[Journal],
        runtime: Runtime,
        approver: Approver | None = None,
        limits: dict[str, Any] | None = None,
    ) -> Result:
        """Answer the journal's question, and record how that ends, however it ends."""
        recorder = Recorder(journal, [partial(log_record, journal.header.run_id), *self.listeners])
        scope, since = Scope(recorder), len(journal.records)
        runtime = replace(
            runtime,
            approver=approver or self.approver,
            can_ask=self.approver is not None and not self.is_piped,
            earlier=earlier,
            steering=self.steering,
        )
        try:
            recorder.begin()
            self.steering.open(scope)
            if limits:
                resuming.extend(scope, limits)
            for warning in self.settings.warnings:
                scope.warn(warning)
            outcome = recorder.finish(await self._answer(scope, earlier, runtime))
        except DivergenceError as error:
            outcome = Outcome("failed", error=str(error), cause="diverged")
        except StorageError as error:
            outcome = Outcome("failed", error=str(error), cause="storage")
        except (asyncio.CancelledError, KeyboardInterrupt):
            if recorder.live:
                with suppress(StorageError):
                    recorder.finish(Outcome("interrupted", error="The run was interrupted."))
            raise
        finally:
            self.steering.close()
            if recorder.live and not runtime.is_offline:
                await tracing.export(journal, runtime.settings, since)
        return result_of(journal, outcome, self.agent.output_type)

    async def _answer(self, scope: Scope, earlier: list[Journal], runtime: Runtime) -> Outcome:
        """Put the question, solve it, and keep what came of it."""
        journal, question = scope.journal, scope.journal.header.question
        with kernels.of_thread(journal, runtime.settings) as kernel:
            async with runtime.job(scope, journal.workspace, question, kernel) as job:
                job = replace(job, earlier=earlier)
                job.loop.history = History(threads.history(earlier, journal.header))
                try:
                    outcome = await solve(await put_question(job, runtime))
                except HaltError as halt:
                    status: Status = "awaiting_approval" if halt.cause == "approval" else "failed"
                    outcome = Outcome(status, error=str(halt), cause=halt.cause)
        unread = self.steering.close()
        if unread and outcome.status in FINISHED:
            scope.warn("Your last message came after the model's last turn, and was not read.")
        await runtime.memory.remember(scope, outcome, runtime.models)
        is_batch_task = self.task_id is not None  # which no later question can continue
        files = await made.keep(scope, earlier, outcome.answer, copies=not is_batch_task)
        return replace(outcome, files=files)
