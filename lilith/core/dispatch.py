"""Running a turn's tool calls: admitted in order, run together, finished in order."""

import json
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any

import anyio

from lilith.core.approval import Confirmation, Refusal, ask_guards
from lilith.core.concurrency import in_thread, together
from lilith.core.errors import DivergenceError, HaltError, ServiceError, StorageError, ToolError
from lilith.core.files import Blobs
from lilith.core.guards import CallLog, Deny, Fate, Guard, PastCall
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
MAX_ERROR_CHARS = 1000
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
    fate: Fate
    guard: str | None = None
    sources: tuple[str, ...] = ()
    texts: str | None = None  # the blob with the sources' texts, unless each is the result itself
    withheld: tuple[str, ...] = ()
    private: bool | None = None  # true where the result is that of a user's or an MCP tool

    def source_texts(self, blobs: Blobs) -> list[str | None]:
        if not self.texts:
            return [undelimit(self.result.text)] * len(self.sources)
        texts: list[str | None] = json.loads(blobs.get(self.texts) or "[]")
        return texts


def _error(text: str, fate: Fate = "error") -> tuple[Output, Fate]:
    return Output(f"Error: {text}"), fate


def _refused(call: ToolCall, refusal: Refusal) -> ToolStep:
    if isinstance(refusal.verdict, Deny):
        result = ToolResult(call.id, call.name, refusal.verdict.reason, is_error=True)
        return ToolStep(call, result, "denied", refusal.by)
    return ToolStep(
        call, ToolResult(call.id, call.name, refusal.verdict.text), "reused", refusal.by
    )


@dataclass
class Dispatcher:
    """One loop's tools. A tool that is in `specs` alone can still be answered from the journal."""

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
        placed = [(turn.next("tool"), call) for call in calls]
        first = len(self.log.calls)
        refusals = await self._admit(placed, [*extra, *self.guards])
        jobs = [
            (
                self._effects.get(call.name, "read") == "read",
                partial(self._step, scope, call, refusals.get(scope.key), place),
            )
            for place, (scope, call) in enumerate(placed, first)
        ]
        steps: list[ToolStep] = []
        for reads, group in groupby(jobs, key=lambda pair: pair[0]):
            batch = [job for _, job in group]
            steps += await together(batch) if reads else [await job() for job in batch]
        return steps

    async def _admit(
        self, placed: Sequence[tuple[Scope, ToolCall]], guards: Sequence[Guard]
    ) -> dict[str, Refusal]:
        """Enter the calls in the log. Returns the refusals, by the calls' keys."""
        refusals, admitted = {}, []
        for scope, call in placed:
            fate: Fate = "pending"
            if recorded := scope.recorded(ToolStep):  # the guards have spoken, and may be gone
                fate = recorded.fate if recorded.guard else fate
            elif refusal := await ask_guards(scope, call, self.log, guards):
                refusals[scope.key], fate = refusal, _refused(call, refusal).fate
            else:
                admitted.append((scope, call))
            self.log.calls.append(PastCall(call, self.log.turn, fate))
        return refusals | await self.confirmation.ask(admitted)

    async def _step(
        self, scope: Scope, call: ToolCall, refusal: Refusal | None, place: int
    ) -> ToolStep:
        async def act() -> ToolStep:
            if refusal:
                return _refused(call, refusal)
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
        """The step, and the whole text of which the model may see only a part."""
        scope.recorder.tell(Progress(scope.key, "tool", call=call))
        result_filter = ResultFilter(call, self.filters, scope.recorder.writer.redact)
        output, fate = await self._attempt(scope, call, result_filter)
        try:
            output = await result_filter.finish(output)
        except FilterError as error:
            scope.warn(f"A filter raised {error}, so a result is withheld.")
            output, fate = _error("the result is withheld, as a filter could not judge it.")
        if fate == "failure":  # cut after the filters, which would not know half a secret
            output = replace(output, text=output.text[:MAX_ERROR_CHARS])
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
        texts = [source.text for source in output.sources]
        if texts != step.source_texts(scope.journal.blobs):
            step = replace(step, texts=scope.journal.blobs.put(json_bytes(texts)))
        return step, output.text if output.whole is None else output.whole

    async def _attempt(
        self, scope: Scope, call: ToolCall, result_filter: ResultFilter
    ) -> tuple[Output, Fate]:
        if not (tool := self.tools.get(call.name)):
            names = ", ".join(self._effects) or "none"
            return _error(f"there is no tool {call.name!r}. The tools are: {names}.")
        if call.malformed is not None:
            return _error("the arguments were not a JSON object. Send them again.")
        effect, seconds = tool.spec.effect, math.inf if tool._is_nested else tool.timeout
        if effect != "notes" and not tool._is_nested:  # the run's clock stops nested loops itself
            seconds = min(seconds, self.seconds_left())
        try:
            with anyio.move_on_after(seconds):
                return await tool.invoke(call.arguments, self._context(scope, result_filter)), "ok"
        except (HaltError, StorageError, DivergenceError):
            raise
        except ToolError as error:
            return _error(str(error), "failure" if isinstance(error, ServiceError) else "error")
        except (Exception, SystemExit) as error:
            logger.info("%s raised", call.name, exc_info=True)
            message = f"{type(error).__name__}: {error}".replace(f"{self.workspace.root}/", "")
            return _error(message, "failure")
        advice = UNFINISHED_WRITE if effect == "write" else "Ask for less at once."
        return _error(f"{call.name} timed out after {max(seconds, 0):.3g} s. {advice}", "failure")

    def _context(self, scope: Scope, result_filter: ResultFilter) -> Context[Any]:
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
        """A read made by a write. A write never runs twice, so the whole text need not be kept."""
        whole = ""

        async def act() -> ToolStep:
            nonlocal whole
            refusal = await ask_guards(scope, call, self.log, self.code_guards)
            refusal = refusal or await self.confirmation.refuse_from_code(scope, call)
            if refusal:
                step = _refused(call, refusal)
                whole = step.result.text
                return step
            step, whole = await self._execute(scope, call)
            return step

        step = await scope.step("tool", ToolStep, act, asked=[call.name, call.arguments])
        if step.result.is_error:
            raise ToolError(whole.removeprefix("Error: "))
        return whole
