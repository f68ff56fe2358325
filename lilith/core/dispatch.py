"""Running a turn's tool calls: admitted in order, run together, finished in order."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import anyio

from lilith.core.blobs import Blobs
from lilith.core.concurrency import in_thread, together
from lilith.core.delimiters import delimit, undelimit
from lilith.core.encoding import json_bytes
from lilith.core.errors import DivergenceError, HaltError, ServiceError, StorageError, ToolError
from lilith.core.guards import CallLog, Deny, Fate, Guard, PastCall, Reuse
from lilith.core.messages import ToolCall, ToolResult
from lilith.core.model import ToolSpec
from lilith.core.outputs import capped, redacted, screened
from lilith.core.records import Progress
from lilith.core.scope import Scope
from lilith.core.tool import Context, Output, Source, Tool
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

    def source_texts(self, blobs: Blobs) -> list[str | None]:
        if not self.texts:
            return [undelimit(self.result.text)] * len(self.sources)
        texts: list[str | None] = json.loads(blobs.get(self.texts) or "[]")
        return texts


def _error(text: str, fate: Fate = "error") -> tuple[Output, Fate]:
    return Output(f"Error: {text}"), fate


@dataclass
class Dispatcher:
    """One agent's tools. A tool that is in `specs` alone can still be answered from the journal."""

    specs: Sequence[ToolSpec]
    tools: dict[str, Tool]
    workspace: Workspace
    services: Any = None
    guards: Sequence[Guard] = ()
    code_guards: Sequence[Guard] = ()  # for calls that a tool makes
    withheld: Callable[[Source], bool] | None = None  # blocking
    seconds_left: Callable[[], float] = lambda: float("inf")

    def __post_init__(self) -> None:
        self.log = CallLog({spec.name: spec.effect for spec in self.specs})
        self._slots = anyio.Semaphore(MAX_PARALLEL_READS, fast_acquire=True)

    async def run(
        self, turn: Scope, calls: Sequence[ToolCall], extra: Sequence[Guard] = ()
    ) -> list[ToolStep]:
        log = self.log
        jobs = []
        for call in calls:
            scope = turn.next("tool")
            refusal = self._refusal(call, [*extra, *self.guards], scope)
            log.calls.append(PastCall(call, log.turn, refusal.fate if refusal else "pending"))
            job = partial(self._step, scope, call, refusal, len(log.calls) - 1)
            jobs.append((log.effects.get(call.name, "read") == "read", job))
        steps: list[ToolStep] = []
        for reads, group in groupby(jobs, key=lambda pair: pair[0]):
            batch = [job for _, job in group]
            steps += await together(batch) if reads else [await job() for job in batch]
        return steps

    def _refusal(self, call: ToolCall, guards: Sequence[Guard], scope: Scope) -> ToolStep | None:
        if recorded := scope.recorded(ToolStep):  # the guards have had their say, and may be gone
            return recorded if recorded.guard else None
        for guard in guards if call.malformed is None else ():  # a malformed call only errs
            name = getattr(guard, "__name__", type(guard).__name__)
            try:
                verdict = guard(call, self.log)
                if not isinstance(verdict, Deny | Reuse | None):
                    kind = type(verdict).__name__
                    raise TypeError(f"a guard returns None, a Deny or a Reuse, not a {kind}")
            except Exception as error:
                scope.warn(f"The guard {name} raised {error!r}, so it denies the call.")
                verdict = Deny("Not run: a guard could not judge this call.")
            if isinstance(verdict, Deny):
                result = ToolResult(call.id, call.name, verdict.reason, is_error=True)
                return ToolStep(call, result, "denied", name)
            if isinstance(verdict, Reuse):
                return ToolStep(call, ToolResult(call.id, call.name, verdict.text), "reused", name)
        return None

    async def _step(
        self, scope: Scope, call: ToolCall, refusal: ToolStep | None, place: int
    ) -> ToolStep:
        async def act() -> ToolStep:
            if refusal:
                return refusal
            if self.log.effects.get(call.name) == "write" and not scope.begin_once():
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
        output, fate = await self._attempt(scope, call)
        output = redacted(output, scope.recorder.writer.redact)
        withheld: tuple[str, ...] = ()
        if self.withheld and output.sources:
            output, withheld = await in_thread(partial(screened, output, self.withheld))
        shown = capped(output, self.workspace, scope.key)
        text = delimit("tool_output", shown if shown.strip() else "(no output)")
        result = ToolResult(call.id, call.name, text, fate != "ok", output.images)
        names = tuple(source.name for source in output.sources)
        step = ToolStep(call, result, fate, sources=names, withheld=withheld)
        texts = [source.text for source in output.sources]
        if texts != step.source_texts(scope.journal.blobs):
            step = replace(step, texts=scope.journal.blobs.put(json_bytes(texts)))
        return step, output.text if output.whole is None else output.whole

    async def _attempt(self, scope: Scope, call: ToolCall) -> tuple[Output, Fate]:
        if not (tool := self.tools.get(call.name)):
            names = ", ".join(self.tools) or "none"
            return _error(f"there is no tool {call.name!r}. The tools are: {names}.")
        if call.malformed is not None:
            return _error("the arguments were not a JSON object. Send them again.")
        # A tool that only keeps notes or waits for other agents is not cut off by the run's clock.
        effect = tool.spec.effect
        seconds = tool.timeout if effect == "notes" else min(tool.timeout, self.seconds_left())
        try:
            with anyio.move_on_after(seconds):
                return await tool.invoke(call.arguments, self._context(scope)), "ok"
        except (HaltError, StorageError, DivergenceError):
            raise
        except ToolError as error:
            return _error(str(error), "failure" if isinstance(error, ServiceError) else "error")
        except (Exception, SystemExit) as error:
            logger.info("%s raised", call.name, exc_info=True)
            message = f"{type(error).__name__}: {error}".replace(f"{self.workspace.root}/", "")
            return _error(scope.recorder.writer.redact(message)[:MAX_ERROR_CHARS], "failure")
        advice = UNFINISHED_WRITE if effect == "write" else "Ask for less at once."
        return _error(f"{call.name} timed out after {max(seconds, 0):.3g} s. {advice}", "failure")

    def _context(self, scope: Scope) -> Context[Any]:
        readers = [spec for spec in self.specs if spec.effect == "read"]

        async def call(name: str, arguments: dict[str, Any]) -> str:
            if self.log.effects.get(name) != "read":
                names = ", ".join(spec.name for spec in readers)
                raise ToolError(f"{name!r} cannot be called from code. These can: {names}.")
            return await self._nested(scope.next("call"), ToolCall(name, arguments))

        withheld = self.withheld or (lambda source: False)
        return Context(scope, self.workspace, self.services, self.log, readers, call, withheld)

    async def _nested(self, scope: Scope, call: ToolCall) -> str:
        """A read made by a write. A write never runs twice, so the whole text need not be kept."""
        whole = ""

        async def act() -> ToolStep:
            nonlocal whole
            if refusal := self._refusal(call, self.code_guards, scope):
                whole = refusal.result.text
                return refusal
            step, whole = await self._execute(scope, call)
            return step

        step = await scope.step("tool", ToolStep, act, asked=[call.name, call.arguments])
        if step.result.is_error:
            raise ToolError(whole.removeprefix("Error: "))
        return whole
