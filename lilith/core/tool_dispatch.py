"""Running a turn's tool calls, and turning each outcome into a result for the model.

Guards see the calls in order. Neighbouring reads then run together, and writes one at a time.
"""

import json
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any

import anyio

from lilith.core.approval import Confirmation, Refusal, ask_guards
from lilith.core.concurrency import in_thread, together
from lilith.core.errors import DivergenceError, HaltError, ServiceError, StorageError, ToolError
from lilith.core.file_versions import has_changed, versions_read
from lilith.core.files import Blobs
from lilith.core.guards import CallLog, CallOutcome, Deny, Guard, PastCall
from lilith.core.messages import ToolCall, ToolResult, delimit, json_bytes, undelimit
from lilith.core.model import ToolSpec
from lilith.core.records import Progress
from lilith.core.scope import Scope
from lilith.core.tool import (
    MAX_RESULT_CHARS,
    Context,
    Filter,
    FilterError,
    Output,
    ResultFilter,
    Source,
    Tool,
    capped,
    screened,
)
from lilith.core.workspace import Workspace

MAX_PARALLEL_READS = 8
MAX_EXCEPTION_CHARS = 1000
UNKNOWN_OUTCOME = (
    "The run was interrupted during this call, so it is unknown whether it took effect. "
    "Check before you repeat it."
)
UNFINISHED_WRITE = "It may have taken effect, or may yet. Check before you repeat it."

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ToolStep:
    """A call and what came of it, as journalled."""

    call: ToolCall
    result: ToolResult
    fate: CallOutcome
    guard: str | None = None
    sources: tuple[str, ...] = ()
    texts: str | None = None  # the blob with the sources' texts, unless each is the result itself
    withheld: tuple[str, ...] = ()
    private: bool | None = None  # true where the result is that of a user's or an MCP tool
    speech: bool | None = None  # true where a machine wrote the sources down from a recording
    versions: dict[str, str] | None = None  # of the lent files that were read, by their names

    def changed_files(self, workspace: Workspace, when: float) -> list[str]:
        """Return the lent files that have changed or gone since this call, at the time `when`."""
        if self.private:  # its sources only bear the names of files
            return []
        versions = self.versions or {}
        names = dict.fromkeys([*self.sources, *versions])
        return [name for name in names if has_changed(workspace, name, versions, when)]

    def source_texts(self, blobs: Blobs) -> list[str | None]:
        """Return the text of each source, in the order of `sources`."""
        if not self.texts:
            return [undelimit(self.result.text)] * len(self.sources)
        texts: list[str | None] = json.loads(blobs.get(self.texts) or "[]")
        return texts


class _UnexpectedToolError(Exception):
    """A tool raised an exception that was not written for the model, and may be of any length."""


def _error_output(text: str, fate: CallOutcome = "error") -> tuple[Output, CallOutcome]:
    return Output(f"Error: {text}"), fate


def _refused_step(call: ToolCall, refusal: Refusal) -> ToolStep:
    """Return the step for a call that was denied, or answered from an earlier result."""
    if isinstance(refusal.verdict, Deny):
        result = ToolResult(call.id, call.name, refusal.verdict.reason, is_error=True)
        return ToolStep(call, result, "denied", refusal.by)
    return ToolStep(
        call, ToolResult(call.id, call.name, refusal.verdict.text), "reused", refusal.by
    )


@dataclass
class Dispatcher:
    """Runs one loop's tool calls, each as a step of the journal.

    A tool that is in `specs` but not in `tools` can still be answered from the journal.
    """

    specs: Sequence[ToolSpec]
    tools: dict[str, Tool]
    workspace: Workspace
    services: Any = None
    guards: Sequence[Guard] = ()
    code_guards: Sequence[Guard] = ()  # for calls that a tool makes
    withheld: Callable[[Source], bool] | None = None  # blocking
    seconds_left: Callable[[], float] = lambda: float("inf")
    filters: Sequence[Filter] = ()
    confirmation: Confirmation = field(default_factory=Confirmation)
    max_result_chars: int = MAX_RESULT_CHARS

    def __post_init__(self) -> None:
        self._effects = {spec.name: spec.effect for spec in self.specs}
        self.log = CallLog(self._effects)
        self._slots = anyio.Semaphore(MAX_PARALLEL_READS, fast_acquire=True)

    async def run(
        self, turn: Scope, calls: Sequence[ToolCall], extra: Sequence[Guard] = ()
    ) -> list[ToolStep]:
        """Run a turn's calls and return their steps in order. `extra` guards are asked first."""
        placed = [(turn.next("tool"), call) for call in calls]
        first = len(self.log.calls)
        refusals = await self._admit(placed, [*extra, *self.guards])
        jobs = []
        for place, (scope, call) in enumerate(placed, first):
            is_read = self._effects.get(call.name, "read") == "read"
            jobs.append((is_read, partial(self._step, scope, call, refusals.get(scope.key), place)))
        steps: list[ToolStep] = []
        for reads, group in groupby(jobs, key=lambda pair: pair[0]):
            batch = [job for _, job in group]
            if reads:
                steps += await together(batch)
            else:
                for job in batch:
                    steps.append(await job())
        return steps

    async def _admit(
        self, placed: Sequence[tuple[Scope, ToolCall]], guards: Sequence[Guard]
    ) -> dict[str, Refusal]:
        """Put the calls to the guards and the user, log them, and return the refusals by key."""
        refusals = {}
        admitted = []
        for scope, call in placed:
            fate: CallOutcome = "pending"
            if recorded := scope.recorded(ToolStep):  # the journal has the guards' verdict
                if recorded.guard:
                    fate = recorded.fate
            elif refusal := await ask_guards(scope, call, self.log, guards):
                refusals[scope.key] = refusal
                fate = _refused_step(call, refusal).fate
            else:
                admitted.append((scope, call))
            self.log.calls.append(PastCall(call, self.log.turn, fate))
        return refusals | await self.confirmation.ask(admitted)

    async def _step(
        self, scope: Scope, call: ToolCall, refusal: Refusal | None, place: int
    ) -> ToolStep:
        """Run one call as a step. A write that an earlier process began is not run again."""

        async def act() -> ToolStep:
            if refusal:
                return _refused_step(call, refusal)
            is_nested = call.name in self.tools and self.tools[call.name]._is_nested
            is_write = self._effects.get(call.name) == "write"
            if is_write and not is_nested and not scope.begin_once():
                return ToolStep(
                    call, ToolResult(call.id, call.name, UNKNOWN_OUTCOME, True), "error"
                )
            async with self._slots:
                return (await self._execute(scope, call))[0]

        step = await scope.step("tool", ToolStep, act, asked=[call.name, call.arguments])
        self.log.calls[place] = replace(self.log.calls[place], fate=step.fate)
        return step

    async def _execute(self, scope: Scope, call: ToolCall) -> tuple[ToolStep, str]:
        """Run a call, then filter, screen and shorten its output.

        Return the step, and the whole text, of which the model may see only a part.
        """
        scope.recorder.tell(Progress(scope.key, "tool", call=call))
        result_filter = ResultFilter(call, self.filters, scope.recorder.writer.redact)
        is_unexpected = False
        started = time.time()
        try:
            output, fate = await self._attempt(scope, call, result_filter)
        except _UnexpectedToolError as error:
            output, fate = _error_output(str(error), "failure")
            is_unexpected = True
        try:
            output = await result_filter.finish(output)
        except FilterError as error:
            scope.warn(f"A filter raised {error}, so a result is withheld.")
            output, fate = _error_output("the result is withheld, as a filter could not judge it.")
        if is_unexpected:  # cut after the filters, which would not recognise half a secret
            output = replace(output, text=output.text[:MAX_EXCEPTION_CHARS])
        withheld: tuple[str, ...] = ()
        if self.withheld and output.sources:
            output, withheld = await in_thread(partial(screened, output, self.withheld))
        shown = capped(output, self.workspace, scope.key, self.max_result_chars)
        text = delimit("tool_output", shown if shown.strip() else "(no output)")
        result = ToolResult(call.id, call.name, text, fate != "ok", output.images)
        names = tuple(source.name for source in output.sources)
        step = ToolStep(call, result, fate, sources=names, withheld=withheld)
        if call.name in self.tools and self.tools[call.name]._is_private:
            step = replace(step, private=True)
        elif self.workspace.lent:
            shown_files = map(str, call.arguments.values()) if output.images else ()
            read = partial(versions_read, self.workspace, [*names, *shown_files], started)
            step = replace(step, versions=await in_thread(read) or None)
        if any(source.is_speech for source in output.sources):
            step = replace(step, speech=True)
        texts = [source.text for source in output.sources]
        if texts != step.source_texts(scope.journal.blobs):
            step = replace(step, texts=scope.journal.blobs.put(json_bytes(texts)))
        return step, output.text if output.whole is None else output.whole

    async def _attempt(
        self, scope: Scope, call: ToolCall, result_filter: ResultFilter
    ) -> tuple[Output, CallOutcome]:
        """Invoke a tool within its time limit, and return its output or an error for the model.

        Raise _UnexpectedToolError if the tool raises anything but one of Lilith's own errors.
        """
        tool = self.tools.get(call.name)
        if tool is None:
            names = ", ".join(self._effects) or "none"
            return _error_output(f"there is no tool {call.name!r}. The tools are: {names}.")
        if call.malformed is not None:
            return _error_output("the arguments were not a JSON object. Send them again.")
        effect = tool.spec.effect
        seconds = math.inf if tool._is_nested else tool.timeout
        if effect != "notes" and not tool._is_nested:  # the run's clock stops nested loops itself
            seconds = min(seconds, self.seconds_left())
        try:
            with anyio.move_on_after(seconds):
                return await tool.invoke(call.arguments, self._context(scope, result_filter)), "ok"
        except (HaltError, StorageError, DivergenceError):
            raise
        except ToolError as error:
            return _error_output(
                str(error), "failure" if isinstance(error, ServiceError) else "error"
            )
        except (Exception, SystemExit) as error:
            logger.info("%s raised", call.name, exc_info=True)
            message = f"{type(error).__name__}: {error}".replace(f"{self.workspace.root}/", "")
            raise _UnexpectedToolError(message) from error
        advice = UNFINISHED_WRITE if effect == "write" else "Ask for less at once."
        return _error_output(
            f"{call.name} timed out after {max(seconds, 0):.3g} s. {advice}", "failure"
        )

    def _context(self, scope: Scope, result_filter: ResultFilter) -> Context[Any]:
        """Build the Context that a tool is given, through which it may call read-only tools."""

        def readers() -> list[ToolSpec]:
            return [spec for spec in self.specs if spec.effect == "read"]

        async def call(name: str, arguments: dict[str, Any]) -> str:
            if self._effects.get(name) != "read":
                names = ", ".join(spec.name for spec in readers())
                raise ToolError(f"{name!r} cannot be called from code. These can: {names}.")
            if name in self.confirmation.names:
                raise ToolError(f"{name} needs the user's approval, so call it outside code.")
            return await self._nested(scope.next("call"), ToolCall(name, arguments))

        withheld = self.withheld or (lambda source: False)
        return Context(
            scope,
            self.workspace,
            self.services,
            self.log,
            readers,
            call,
            withheld,
            filter=result_filter,
        )

    async def _nested(self, scope: Scope, call: ToolCall) -> str:
        """Run a read that a tool's code asked for, and return its whole text.

        The journal need not keep that text, since the write that asked never runs twice.
        """
        whole = ""

        async def act() -> ToolStep:
            nonlocal whole
            refusal = await ask_guards(scope, call, self.log, self.code_guards)
            refusal = refusal or await self.confirmation.refuse_from_code(scope, call)
            if refusal:
                step = _refused_step(call, refusal)
                whole = step.result.text
                return step
            step, whole = await self._execute(scope, call)
            return step

        step = await scope.step("tool", ToolStep, act, asked=[call.name, call.arguments])
        if step.result.is_error:
            raise ToolError(whole.removeprefix("Error: "))
        return whole
