"""Starting, resuming and replaying a run.

All three end in `play`, and run the same code. A step that the journal holds is answered from it;
any other is made live, or is a divergence in a replay.
"""

import asyncio
import os
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from lilith.core.approval import Answer, Approver, Disclosure, answering, waiting
from lilith.core.concurrency import in_thread
from lilith.core.errors import DivergenceError, HaltError, StorageError, ToolError, UsageError
from lilith.core.files import storing
from lilith.core.history_compaction import History
from lilith.core.journal import MADE, Journal, JournalWriter
from lilith.core.loop import Steering
from lilith.core.messages import ToolCall
from lilith.core.records import FINISHED, Header, Listener, Outcome, Status
from lilith.core.scope import Recorder, Scope
from lilith.core.urls import LINK_TARGET, linked_path
from lilith.core.workspace import Workspace, snapshot
from lilith.memory import threads
from lilith.report import tracing
from lilith.result import Result, result_of
from lilith.run import storage
from lilith.run.configuration import AgentConfig, code_of, settings_of, with_implied_options
from lilith.run.memory import RunMemory
from lilith.run.prompts import put_question, system_prompt
from lilith.run.question import (
    Attachment,
    PathLike,
    Question,
    checked_files,
    checked_text,
    conversation,
    remove_files,
    store_attachments,
)
from lilith.run.runtime import Runtime, thread_kernel
from lilith.run.storage import log_record
from lilith.settings import Settings, journalled_options
from lilith.settings.options import room_for
from lilith.strategies.solve import solve

RunName = PathLike | Result
Only = ToolCall | str | Iterable[ToolCall | str] | None
CLOCK_SLACK = 0.02  # file times lag the clock by up to a tick
LIMITS = ("max_tool_calls", "max_turns", "max_cost", "max_time")
# The run's own loop, or a vote's. A team's members stay as they ended: their lead has read them.
_OWN_MODEL_STEP = re.compile(r"((?:vote\.\d+/)?)turn\.\d+/model")


@dataclass(frozen=True)
class Run:
    """One use of an agent. The library, the commands, the servers and batches all make one."""

    agent: AgentConfig
    settings: Settings  # the agent's options, with the environment as it stood
    listeners: Sequence[Listener] = ()
    approver: Approver | None = None  # without one, a plan or a held call ends the run waiting
    lent_memory: Path | None = None  # read in place of the user's own memory, and never written
    task_id: str | None = None  # in a batch, so that a task gets no lesson learnt from itself
    is_piped: bool = False  # the approver reads lines that were written before it asked
    steering: Steering = field(default_factory=Steering, init=False)

    @classmethod
    def of(
        cls,
        agent: AgentConfig,
        listeners: Sequence[Listener] = (),
        approver: Approver | None = None,
    ) -> "Run":
        """Return a run of the agent, loading the settings now. The constructor loads nothing."""
        return cls(agent, settings_of(agent), listeners, approver)

    async def start(self, question: Question) -> Result:
        """Answer a new question.

        A run that fails returns a Result too. Only wrong usage and a failure to start raise.
        """
        settings = with_implied_options(self.settings, self.agent)
        files = await checked_files(question)
        memory = RunMemory.of(settings, self.lent_memory, self.task_id)
        async with conversation(question, settings.home, self.listeners) as earlier:
            has_files = bool(files) or any(run.header.files for run in earlier)
            async with Runtime.open(self.agent, settings, memory, has_files=has_files) as runtime:
                with closing(await _create_journal(question, files, earlier, runtime)) as journal:
                    return await self.play(journal, earlier, runtime)

    async def resume(self, run: RunName, answer: Answer | None = None, **changes: Any) -> Result:
        """Continue a stored run under its own options, apart from `changes`.

        `answer` decides the plan or the calls that wait for approval.
        """
        before = Journal.read(self.find(run))
        header = before.header
        approver = self.approver
        if answer:
            approver = answering(before, answer, approver)
        limits = _new_limits(before, changes)
        if before.outcome and before.outcome.status in FINISHED and not limits:
            return result_of(before, output_type=self.agent.output_type)
        model = {"model": changes["model"]} if changes.get("model") else {}
        settings = self.settings_for(before, **limits, **model)
        _require_code(header, self.agent, has_model=bool(model))
        earlier = threads.lineage(threads.parent_of(before.path, header))
        memory = RunMemory.of(settings, self.lent_memory, self.task_id)
        with closing(JournalWriter.reopen(before.path, settings.secrets)) as journal:
            async with Runtime.open(self.agent, settings, memory, header=header) as runtime:
                _lend_docs(journal.workspace, settings)
                return await self.play(journal, earlier, runtime, approver, limits)

    async def replay(self, run: RunName) -> Result:
        """Run it again with live steps forbidden. It needs nothing else, and writes nothing."""
        journal = Journal.read(self.find(run))
        runtime = Runtime.for_replay(self.agent, self.settings_for(journal), journal.header)
        return await self.play(journal, [], runtime)

    def steer(self, text: str) -> bool:
        """Send the model a message, for its next turn. False if the run has ended."""
        return self.steering.send(checked_text(text, "message"))

    def find(self, run: RunName) -> Path:
        """Return the path of a stored run's journal."""
        return storage.find(self.settings.home, run.journal if isinstance(run, Result) else run)

    def settings_for(self, journal: Journal, **changes: Any) -> Settings:
        """Return these settings with a stored run's options, and `changes` on top."""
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
        scope = Scope(recorder)
        since = len(journal.records)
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
                _extend_limits(scope, limits)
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
        """Put the question, solve it, then store the run's memories and files."""
        journal = scope.journal
        question = journal.header.question
        with thread_kernel(journal, runtime.settings) as kernel:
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
        files = await _keep_made_files(scope, earlier, outcome.answer, copies=not is_batch_task)
        return replace(outcome, files=files)


# Resuming a run.


def _require_code(header: Header, agent: AgentConfig, *, has_model: bool) -> None:
    """Raise UsageError if the stored run had code, such as guards, that was not passed again."""
    given = set(code_of(agent))
    if has_model:
        given.add("model")
    if missing := [name for name in header.given if name not in given]:
        arguments = ", ".join(f"{name}=..." for name in missing)
        raise UsageError(
            f"The run had its own {' and '.join(missing)}, which no journal can hold. "
            f"Go on from Python, as in lilith.resume(run, {arguments})."
        )


def ids_shown(run: object, only: Only) -> list[str] | None:
    """Return the ids of the plans and calls that a decision names, or None if it names none."""
    if only is None and isinstance(run, Result):
        return _ids_still_waiting(run)
    if only is None:
        return None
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
    calls = {}
    for id_, proposal in result.waiting.items():
        calls[id_] = proposal.call if isinstance(proposal, Disclosure) else proposal
    same = [id_ for id_, call in calls.items() if call is choice]  # two votes may make equal calls
    equal = [id_ for id_, call in calls.items() if call == choice]
    if not equal:
        raise UsageError(f"This Result does not show {choice!r} as waiting.")
    return (same or equal)[0]


def _new_limits(journal: Journal, changes: dict[str, Any]) -> dict[str, Any]:
    """Return the limits to resume under, or {} if they stay or the run has its answer.

    Raises UsageError if `changes` sets another option, or if the run met a limit and none is
    raised.
    """
    given = {name: value for name, value in changes.items() if value is not None}
    if fixed := sorted(given.keys() - {"model", *LIMITS}):
        raise UsageError(
            f"A run keeps its options, so a resume cannot set {fixed[0]}. "
            f"It can set: model, {', '.join(LIMITS)}."
        )
    old = journalled_options(journal.options)
    new = journalled_options(journal.options | given)
    limits = {name: getattr(new, name) for name in LIMITS if name in given}
    status = journal.outcome.status if journal.outcome else None
    if not limits or status in ("answered", "unverified"):
        return {}
    is_raised = False
    for name, limit in limits.items():
        before = getattr(old, name)
        if before is not None and limit > before:
            is_raised = True
    if status == "limit" and not is_raised:
        assert journal.outcome
        raise UsageError(f"{journal.outcome.error} To go on, give a larger limit than that.")
    if "max_tool_calls" not in limits:
        return limits
    room = room_for(new.max_tool_calls)
    return {name: max(value, getattr(old, name)) for name, value in room.items()} | limits


def _extend_limits(scope: Scope, limits: dict[str, Any]) -> None:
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
        is_affected = key.startswith(tuple(stopped)) or not key.startswith("vote.")
        if stopped and is_affected:
            withdrawn.append(key)
    said = ", ".join(f"{name} {limits[name]:g}" for name in LIMITS if name in limits)
    scope.event("extend", f"New limits: {said}.", limits=limits, withdrawn=tuple(withdrawn))


# Creating a run's folder.


def own_workspace(journal: Path) -> Workspace:
    """Return the workspace of a run that continues no other."""
    return Workspace(journal.with_name("workspace"))


def _lend_docs(workspace: Workspace, settings: Settings) -> None:
    """Make the `docs` folders readable in the workspace."""
    if workspace.root.is_dir():  # a journal that was copied alone has none
        workspace.lend(settings.options.docs, private=[settings.home])


async def _create_journal(
    question: Question, files: list[Attachment], earlier: list[Journal], runtime: Runtime
) -> JournalWriter:
    """Make the run's folder, attachments and journal. If that fails, nothing is left of them."""
    settings = runtime.settings
    path = question.journal or storage.new_journal(settings.home / "runs")
    workspace = earlier[-1].workspace if earlier else own_workspace(path)
    with ExitStack() as undo:
        with storing(path.parent):
            if not path.parent.exists():
                undo.callback(shutil.rmtree, path.parent, ignore_errors=True)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            workspace.root.mkdir(exist_ok=True)
            _lend_docs(workspace, settings)
        stored: tuple[str, ...] = ()
        if files:
            stored = await in_thread(partial(store_attachments, files, workspace))
        undo.callback(remove_files, stored, workspace)
        header = _new_header(question, path.parent, workspace, stored, earlier, runtime)
        journal = JournalWriter.create(path, header, settings.secrets)
        undo.callback(journal.close)
        if question.thread:
            threads.advance(settings.home, question.thread, header.run_id)
        undo.pop_all()
    return journal


def _new_header(
    question: Question,
    folder: Path,
    workspace: Workspace,
    stored: tuple[str, ...],
    earlier: list[Journal],
    runtime: Runtime,
) -> Header:
    """Build the header of a new run's journal."""
    options = runtime.settings.options
    parent = earlier[-1] if earlier else None
    today = str(options.as_of or date.today())
    window = runtime.context_window
    return Header(
        run_id=folder.name,
        time=time.time(),
        date=today,
        question=checked_text(question.text, "question"),
        files=stored,
        piped=stored[-1] if question.piped else None,
        public_files=question.public_files,
        options=options.model_dump(mode="json") | {"model": runtime.model.name},
        system=system_prompt(today, options, window, parent.header if parent else None),
        tools=runtime.specs,
        workspace=os.path.relpath(workspace.root, folder.resolve()),
        parent=os.path.relpath(parent.path, folder) if parent else None,
        thread=question.thread,
        given=code_of(runtime.agent),
        context_window=window,
        sees_images=runtime.model.sees_images,
    )


# Keeping the files that a run made.


async def _keep_made_files(
    scope: Scope, earlier: list[Journal], answer: str, *, copies: bool
) -> tuple[str, ...]:
    """Return the paths of the files that the run made, and copy them beside its journal.

    The copies keep them as they are now, since a later question may change the workspace.
    """
    journal = scope.journal
    if not scope.recorder.live:
        return ()
    paths = _made_files(journal, earlier, answer)
    if paths and copies:
        folder = journal.path.with_name(MADE)
        shutil.rmtree(folder, ignore_errors=True)  # as an earlier process left them
        try:
            await in_thread(partial(snapshot, journal.workspace, paths, Workspace(folder)))
        except (StorageError, ToolError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            scope.warn(f"The run's files are only in its workspace. {error}")
    return paths


def _made_files(journal: Journal, earlier: list[Journal], answer: str) -> tuple[str, ...]:
    """Return the files made or changed by this run, and older ones that its answer links to."""
    linked = {linked_path(found[1]) for found in LINK_TARGET.finditer(answer)}
    workspace = journal.workspace
    made = []
    since = journal.header.time - CLOCK_SLACK if journal.header.parent else 0
    attached = set(journal.header.files)
    for run in earlier:
        attached.update(run.header.files)
    for path, stat in workspace.stats().items():
        with suppress(OSError, ToolError):
            is_wanted = stat.st_mtime >= since or path in linked
            if not is_wanted:
                continue
            is_attachment = path in attached and workspace.origin(path) == "attached"
            if not is_attachment:
                made.append(path)
    return tuple(made)
