"""The library's entry points: `Agent`, and functions for a single use of one.

Each use of an agent is a `Run` of the engine in `lilith.run`. The overloads give `result.output`
the type of `output_type`, and fall back to `Any` for forms that are no class, such as a `Literal`.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, TypedDict, TypeVar, Unpack, overload

from lilith.core.approval import Answer, Decision
from lilith.core.concurrency import block_on
from lilith.core.guards import Guard
from lilith.core.model import Model
from lilith.core.tool import Filter, Tool
from lilith.result import OutputT, Result
from lilith.run.configuration import AgentConfig
from lilith.run.lifecycle import Only, Run, RunName, ids_shown
from lilith.run.question import Files, PathLike, Question
from lilith.settings.options import KEYWORDS, OptionKeywords
from lilith.stream import Stream

T = TypeVar("T")  # an output type that is given for one call


class _CommonKeywords(TypedDict, total=False):
    model: str | Model | None
    tools: Iterable[Tool | Callable[..., Any]]
    guards: Iterable[Guard]
    filters: Iterable[Filter]
    env_file: PathLike | None
    max_cost: float | None
    max_time: float | None


class AgentKeywords(_CommonKeywords, OptionKeywords, total=False):
    """The keywords of an agent and of a new run, apart from `output_type`."""

    files: Files
    thread: str | None
    memory: bool | None


class ResumeKeywords(_CommonKeywords, total=False):
    """The keywords for continuing a run, which keeps all options but its model and limits."""

    max_tool_calls: int | None
    max_turns: int | None


class Agent(AgentConfig, Generic[OutputT]):
    """A model with its tools and options. It can be kept, and shared between concurrent runs.

    Every method that runs takes these keywords too, for that run alone. A run that fails returns
    a Result: only wrong usage raises.

    Args:
        model: `provider:model`, a tier's name, or a `lilith.Model`.
        tools: Your own tools, beside the built-in ones.
        guards: Functions that may deny a tool call, or answer it from an earlier one.
        filters: Functions `(call, text) -> text`, applied before a result is shown or stored.
        output_type: A type that pydantic validates; `result.output` is then of that type.
        files: Paths of files or folders, or a mapping of names to DataFrames, bytes or text.
        thread: The name of a conversation to continue, or to begin.
        env_file: A `.env` file to read as well as the environment, when a run starts.
        options: Those of `lilith ask`, such as `max_cost` and `docs`; `builtin_tools`, the names
            of the built-in tools to offer; and `system_prompt`, in place of the research prompt.
    """

    if TYPE_CHECKING:  # AgentConfig implements these

        @overload
        def __init__(
            self, *, output_type: type[OutputT], **keywords: Unpack[AgentKeywords]
        ) -> None: ...
        @overload
        def __init__(
            self: "Agent[Any]", *, output_type: object = None, **keywords: Unpack[AgentKeywords]
        ) -> None: ...
        def __init__(self, **keywords: Any) -> None: ...

        @overload  # type: ignore[override]  # `output_type` changes the type
        def replace(self, **keywords: Unpack[AgentKeywords]) -> "Agent[OutputT]": ...
        @overload
        def replace(
            self, *, output_type: type[T], **keywords: Unpack[AgentKeywords]
        ) -> "Agent[T]": ...
        @overload
        def replace(
            self, *, output_type: object, **keywords: Unpack[AgentKeywords]
        ) -> "Agent[Any]": ...
        def replace(self, **keywords: Any) -> Any: ...

    @overload
    def run(self, question: str, **keywords: Unpack[AgentKeywords]) -> Result[OutputT]: ...
    @overload
    def run(
        self, question: str, *, output_type: type[T], **keywords: Unpack[AgentKeywords]
    ) -> Result[T]: ...
    @overload
    def run(
        self, question: str, *, output_type: object, **keywords: Unpack[AgentKeywords]
    ) -> Result[Any]: ...
    def run(self, question: str, **keywords: Any) -> Result:
        """Answer a question. It also works where an event loop is running, as in a notebook."""
        result: Result = block_on(self.run_async(question, **keywords))
        return result

    @overload
    async def run_async(
        self, question: str, **keywords: Unpack[AgentKeywords]
    ) -> Result[OutputT]: ...
    @overload
    async def run_async(
        self, question: str, *, output_type: type[T], **keywords: Unpack[AgentKeywords]
    ) -> Result[T]: ...
    @overload
    async def run_async(
        self, question: str, *, output_type: object, **keywords: Unpack[AgentKeywords]
    ) -> Result[Any]: ...
    async def run_async(self, question: str, **keywords: Any) -> Result:
        """Answer a question on the running event loop, whose runs share clients and rate limits."""
        agent = self.replace(**keywords)
        return await Run.of(agent).start(Question(question, agent.files, agent.thread))

    @overload
    def stream(self, question: str, **keywords: Unpack[AgentKeywords]) -> Stream[OutputT]: ...
    @overload
    def stream(
        self, question: str, *, output_type: type[T], **keywords: Unpack[AgentKeywords]
    ) -> Stream[T]: ...
    @overload
    def stream(
        self, question: str, *, output_type: object, **keywords: Unpack[AgentKeywords]
    ) -> Stream[Any]: ...
    def stream(self, question: str, **keywords: Any) -> Stream:
        """Return a run that can be watched and steered. Enter it with `async with`."""
        agent = self.replace(**keywords)
        return Stream(Run.of(agent), Question(question, agent.files, agent.thread))

    @overload
    def resume(self, run: RunName, **keywords: Unpack[ResumeKeywords]) -> Result[OutputT]: ...
    @overload
    def resume(
        self, run: RunName, *, output_type: type[T], **keywords: Unpack[ResumeKeywords]
    ) -> Result[T]: ...
    @overload
    def resume(
        self, run: RunName, *, output_type: object, **keywords: Unpack[ResumeKeywords]
    ) -> Result[Any]: ...
    def resume(self, run: RunName, **keywords: Any) -> Result:
        """Go on with a run that stopped, paying for no finished step again.

        `run` is an id, a unique prefix of one, "last", a journal's path or a Result. It keeps its
        options, but for `model` and the limits given here. A larger `max_tool_calls`, `max_turns`,
        `max_cost` or `max_time` takes it past the limit that it met.
        """
        result: Result = block_on(self.resume_async(run, **keywords))
        return result

    @overload
    async def resume_async(
        self, run: RunName, **keywords: Unpack[ResumeKeywords]
    ) -> Result[OutputT]: ...
    @overload
    async def resume_async(
        self, run: RunName, *, output_type: type[T], **keywords: Unpack[ResumeKeywords]
    ) -> Result[T]: ...
    @overload
    async def resume_async(
        self, run: RunName, *, output_type: object, **keywords: Unpack[ResumeKeywords]
    ) -> Result[Any]: ...
    async def resume_async(self, run: RunName, **keywords: Any) -> Result:
        """Do what `resume` does, on the running event loop."""
        return await self._continue(run, None, keywords)

    @overload
    def approve(
        self, run: RunName, *, only: Only = None, **keywords: Unpack[ResumeKeywords]
    ) -> Result[OutputT]: ...
    @overload
    def approve(
        self,
        run: RunName,
        *,
        only: Only = None,
        output_type: type[T],
        **keywords: Unpack[ResumeKeywords],
    ) -> Result[T]: ...
    @overload
    def approve(
        self,
        run: RunName,
        *,
        only: Only = None,
        output_type: object,
        **keywords: Unpack[ResumeKeywords],
    ) -> Result[Any]: ...
    def approve(self, run: RunName, *, only: Only = None, **keywords: Any) -> Result:
        """Approve the plan or the calls that a Result shows, and go on as `resume` does.

        `only` picks some of them: calls from `result.pending`, or ids from `result.waiting`.
        A run's id with no `only` serves for the run's first approval alone.
        Raises a UsageError, and decides nothing, if what was shown waits no more.
        """
        result: Result = block_on(self.approve_async(run, only=only, **keywords))
        return result

    @overload
    async def approve_async(
        self, run: RunName, *, only: Only = None, **keywords: Unpack[ResumeKeywords]
    ) -> Result[OutputT]: ...
    @overload
    async def approve_async(
        self,
        run: RunName,
        *,
        only: Only = None,
        output_type: type[T],
        **keywords: Unpack[ResumeKeywords],
    ) -> Result[T]: ...
    @overload
    async def approve_async(
        self,
        run: RunName,
        *,
        only: Only = None,
        output_type: object,
        **keywords: Unpack[ResumeKeywords],
    ) -> Result[Any]: ...
    async def approve_async(self, run: RunName, *, only: Only = None, **keywords: Any) -> Result:
        """Do what `approve` does, on the running event loop."""
        return await self._continue(run, Answer(Decision(True), ids_shown(run, only)), keywords)

    @overload
    def reject(
        self, run: RunName, reason: str, *, only: Only = None, **keywords: Unpack[ResumeKeywords]
    ) -> Result[OutputT]: ...
    @overload
    def reject(
        self,
        run: RunName,
        reason: str,
        *,
        only: Only = None,
        output_type: type[T],
        **keywords: Unpack[ResumeKeywords],
    ) -> Result[T]: ...
    @overload
    def reject(
        self,
        run: RunName,
        reason: str,
        *,
        only: Only = None,
        output_type: object,
        **keywords: Unpack[ResumeKeywords],
    ) -> Result[Any]: ...
    def reject(self, run: RunName, reason: str, *, only: Only = None, **keywords: Any) -> Result:
        """Refuse what `approve` would approve. The model reads the reason, and the run goes on."""
        result: Result = block_on(self.reject_async(run, reason, only=only, **keywords))
        return result

    @overload
    async def reject_async(
        self, run: RunName, reason: str, *, only: Only = None, **keywords: Unpack[ResumeKeywords]
    ) -> Result[OutputT]: ...
    @overload
    async def reject_async(
        self,
        run: RunName,
        reason: str,
        *,
        only: Only = None,
        output_type: type[T],
        **keywords: Unpack[ResumeKeywords],
    ) -> Result[T]: ...
    @overload
    async def reject_async(
        self,
        run: RunName,
        reason: str,
        *,
        only: Only = None,
        output_type: object,
        **keywords: Unpack[ResumeKeywords],
    ) -> Result[Any]: ...
    async def reject_async(
        self, run: RunName, reason: str, *, only: Only = None, **keywords: Any
    ) -> Result:
        """Do what `reject` does, on the running event loop."""
        answer = Answer(Decision(False, reason), ids_shown(run, only))
        return await self._continue(run, answer, keywords)

    def replay(self, run: RunName) -> Result[OutputT]:
        """Run it again from its journal alone. If it diverges, `error` names the step."""
        return block_on(self.replay_async(run))

    async def replay_async(self, run: RunName) -> Result[OutputT]:
        """Do what `replay` does, on the running event loop."""
        return await Run.of(self).replay(run)

    def verify(self, run: RunName) -> Result[OutputT]:
        """Take the model's replies from the journal, and run the tools and guards again.

        It needs no key. Raises a LilithError that names the first call whose result differs.
        Your tools have their effects again, but no call runs that did not run in the recording.
        """
        return block_on(self.verify_async(run))

    async def verify_async(self, run: RunName) -> Result[OutputT]:
        """Do what `verify` does, on the running event loop."""
        from lilith.run.verify import verify

        return await verify(Run.of(self), run)

    def as_tool(self, name: str, description: str) -> Tool:
        """Return this agent as a tool that takes a `question`.

        It shares its caller's workspace, journal and bill.
        """
        from lilith.run.subagent import as_tool

        return as_tool(self, name, description)

    async def _continue(
        self, run: RunName, answer: Answer | None, keywords: dict[str, Any]
    ) -> Result:
        """Resume a run. `answer` decides what waits for approval."""
        changes = {
            name: value
            for name, value in keywords.items()
            if name in KEYWORDS and not isinstance(value, Model)
        }
        return await Run.of(self.replace(**keywords)).resume(run, answer, **changes)


@overload
def ask(question: str, *, output_type: type[T], **keywords: Unpack[AgentKeywords]) -> Result[T]: ...
@overload
def ask(
    question: str, *, output_type: object = None, **keywords: Unpack[AgentKeywords]
) -> Result[Any]: ...
def ask(question: str, **keywords: Any) -> Result:
    """Research a question, as `Agent(**keywords).run(question)` does."""
    return Agent(**keywords).run(question)


@overload
async def ask_async(
    question: str, *, output_type: type[T], **keywords: Unpack[AgentKeywords]
) -> Result[T]: ...
@overload
async def ask_async(
    question: str, *, output_type: object = None, **keywords: Unpack[AgentKeywords]
) -> Result[Any]: ...
async def ask_async(question: str, **keywords: Any) -> Result:
    """Research a question, on the running event loop."""
    return await Agent(**keywords).run_async(question)


@overload
def resume(
    run: RunName, *, output_type: type[T], **keywords: Unpack[ResumeKeywords]
) -> Result[T]: ...
@overload
def resume(
    run: RunName, *, output_type: object = None, **keywords: Unpack[ResumeKeywords]
) -> Result[Any]: ...
def resume(run: RunName, **keywords: Any) -> Result:
    """Continue a run that stopped, as `Agent.resume` does.

    Pass the run's tools, guards, filters and output type again: a journal cannot hold code.
    """
    return Agent().resume(run, **keywords)


@overload
def approve(
    run: RunName, *, only: Only = None, output_type: type[T], **keywords: Unpack[ResumeKeywords]
) -> Result[T]: ...
@overload
def approve(
    run: RunName,
    *,
    only: Only = None,
    output_type: object = None,
    **keywords: Unpack[ResumeKeywords],
) -> Result[Any]: ...
def approve(run: RunName, *, only: Only = None, **keywords: Any) -> Result:
    """Approve the plan or the calls that a Result shows, as `Agent.approve` does."""
    return Agent().approve(run, only=only, **keywords)


@overload
def reject(
    run: RunName,
    reason: str,
    *,
    only: Only = None,
    output_type: type[T],
    **keywords: Unpack[ResumeKeywords],
) -> Result[T]: ...
@overload
def reject(
    run: RunName,
    reason: str,
    *,
    only: Only = None,
    output_type: object = None,
    **keywords: Unpack[ResumeKeywords],
) -> Result[Any]: ...
def reject(run: RunName, reason: str, *, only: Only = None, **keywords: Any) -> Result:
    """Refuse the plan or the calls that a Result shows, as `Agent.reject` does."""
    return Agent().reject(run, reason, only=only, **keywords)


@overload
def replay(
    run: RunName, *, output_type: type[T], **keywords: Unpack[AgentKeywords]
) -> Result[T]: ...
@overload
def replay(
    run: RunName, *, output_type: object = None, **keywords: Unpack[AgentKeywords]
) -> Result[Any]: ...
def replay(run: RunName, **keywords: Any) -> Result:
    """Run it again from its journal alone. If it diverges it fails, and `error` names the step."""
    return Agent(**keywords).replay(run)
