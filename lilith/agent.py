"""The agent that users hold. It is plain data, and each use of it is a `Run`."""

from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from lilith.core.approval import Answer, Decision
from lilith.core.concurrency import block_on
from lilith.core.errors import UsageError
from lilith.core.guards import Guard
from lilith.core.model import Model
from lilith.core.tool import Filter, Tool, tool
from lilith.result import Result
from lilith.run.lifecycle import Only, Run, RunName, ids_shown
from lilith.run.question import Files, PathLike, Question
from lilith.settings.options import KEYWORDS
from lilith.stream import Stream

# MERGED agent: The agent that users hold. It is plain data, and each use of it is a `Run`.

NAMED = ("model", "tools", "guards", "filters", "output_type", "files", "thread", "env_file")


class Agent:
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

    def __init__(
        self,
        *,
        model: str | Model | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        guards: Iterable[Guard] = (),
        filters: Iterable[Filter] = (),
        output_type: Any = None,
        files: Files = None,
        thread: str | None = None,
        env_file: PathLike | None = None,
        **options: Any,
    ) -> None:
        self.model = model
        self.tools = tuple(
            t if isinstance(t, Tool) else tool(t) for t in _callables("tools", tools)
        )
        self.guards: tuple[Guard, ...] = _callables("guards", guards)
        self.filters: tuple[Filter, ...] = _callables("filters", filters)
        self.output_type = _with_json_form(output_type)
        self.files = _reusable(files)
        self.thread = thread
        self.env_file = env_file
        self.options = {name: _reusable(value) for name, value in _known(options).items()}

    def replace(self, **keywords: Any) -> "Agent":
        """Another agent, which differs from this one in these keywords."""
        own = {name: getattr(self, name) for name in NAMED}
        return Agent(**(own | self.options | keywords)) if keywords else self

    def run(self, question: str, **keywords: Any) -> Result:
        """Answer a question. It also works where an event loop is running, as in a notebook."""
        return block_on(self.run_async(question, **keywords))

    async def run_async(self, question: str, **keywords: Any) -> Result:
        """`run`, on the running event loop. Runs on one loop share clients and rate limits."""
        agent = self.replace(**keywords)
        return await Run.of(agent).start(Question(question, agent.files, agent.thread))

    def stream(self, question: str, **keywords: Any) -> Stream:
        """For `async with`: a run whose events can be watched, and which can be steered."""
        agent = self.replace(**keywords)
        return Stream(Run.of(agent), Question(question, agent.files, agent.thread))

    def resume(self, run: RunName, **keywords: Any) -> Result:
        """Go on with a run that stopped, paying for no finished step again.

        `run` is an id, a unique prefix of one, "last", a journal's path or a Result. It keeps its
        options, but for `model` and the limits given here. A larger `max_tool_calls`, `max_turns`,
        `max_cost` or `max_time` takes it past the limit that it met.
        """
        return block_on(self.resume_async(run, **keywords))

    async def resume_async(self, run: RunName, **keywords: Any) -> Result:
        return await self._go_on(run, None, keywords)

    def approve(self, run: RunName, *, only: Only = None, **keywords: Any) -> Result:
        """Approve the plan or the calls that a Result shows, and go on as `resume` does.

        `only` picks some of them: calls from `result.pending`, or ids from `result.waiting`.
        A run's id with no `only` serves for the run's first approval alone.
        Raises a UsageError, and decides nothing, if what was shown waits no more.
        """
        return block_on(self.approve_async(run, only=only, **keywords))

    async def approve_async(self, run: RunName, *, only: Only = None, **keywords: Any) -> Result:
        return await self._go_on(run, Answer(Decision(True), ids_shown(run, only)), keywords)

    def reject(self, run: RunName, reason: str, *, only: Only = None, **keywords: Any) -> Result:
        """Refuse what `approve` would approve. The model reads the reason, and the run goes on."""
        return block_on(self.reject_async(run, reason, only=only, **keywords))

    async def reject_async(
        self, run: RunName, reason: str, *, only: Only = None, **keywords: Any
    ) -> Result:
        answer = Answer(Decision(False, reason), ids_shown(run, only))
        return await self._go_on(run, answer, keywords)

    def replay(self, run: RunName) -> Result:
        """Run it again from its journal alone. If it diverges, `error` names the step."""
        return block_on(self.replay_async(run))

    async def replay_async(self, run: RunName) -> Result:
        return await Run.of(self).replay(run)

    def verify(self, run: RunName) -> Result:
        """Take the model's replies from the journal, and run the tools and guards again.

        It needs no key. Raises a LilithError that names the first call whose result differs.
        Your tools have their effects again, but no call runs that did not run in the recording.
        """
        return block_on(self.verify_async(run))

    async def verify_async(self, run: RunName) -> Result:
        from lilith.run.verify import verify

        return await verify(Run.of(self), run)

    def as_tool(self, name: str, description: str) -> Tool:
        """This agent as a tool with one argument, `question`, in its caller's journal and bill."""
        from lilith.run.subagent import as_tool

        return as_tool(self, name, description)

    async def _go_on(self, run: RunName, answer: Answer | None, keywords: dict[str, Any]) -> Result:
        changes = {
            name: value
            for name, value in keywords.items()
            if name in KEYWORDS and not isinstance(value, Model)
        }
        return await Run.of(self.replace(**keywords)).resume(run, answer, **changes)


def _callables(name: str, given: Any) -> tuple[Any, ...]:
    functions = tuple(given) if isinstance(given, Iterable) else tuple(filter(None, [given]))
    if not all(map(callable, functions)):
        hint = " Built-in tools are named in builtin_tools." if name == "tools" else ""
        raise UsageError(f"{name} takes functions, not {given!r}.{hint}")
    return functions


def _reusable(value: Any) -> Any:
    """An iterator, as `Path.glob` gives, would serve the first run and leave the others nothing."""
    return tuple(value) if isinstance(value, Iterator) else value


def _with_json_form(output_type: Any) -> Any:
    try:
        if output_type is not None:
            TypeAdapter(output_type).json_schema()
    except PydanticUserError as error:
        raise UsageError(f"output_type {output_type!r} has no JSON form.") from error
    return output_type


def _known(options: dict[str, Any]) -> dict[str, Any]:
    for name in options.keys() - KEYWORDS:
        meant = get_close_matches(name, [*KEYWORDS, *NAMED], 1)
        hint = f"Did you mean {meant[0]}?" if meant else f"The options are: {', '.join(KEYWORDS)}."
        raise UsageError(f"There is no argument {name!r}. {hint}")
    return options


# MERGED library: Functions for a single use of an `Agent`. They take its keywords.


def ask(question: str, **keywords: Any) -> Result:
    """Research a question, as `Agent(**keywords).run(question)` does."""
    return Agent(**keywords).run(question)


async def ask_async(question: str, **keywords: Any) -> Result:
    """`ask`, on the running event loop."""
    return await Agent(**keywords).run_async(question)


def resume(run: RunName, **keywords: Any) -> Result:
    """As `Agent.resume`. Give it again the run's tools, guards, filters and output type."""
    return Agent().resume(run, **keywords)


def approve(run: RunName, *, only: Only = None, **keywords: Any) -> Result:
    """Approve the plan or the calls that a Result shows, as `Agent.approve` does."""
    return Agent().approve(run, only=only, **keywords)


def reject(run: RunName, reason: str, *, only: Only = None, **keywords: Any) -> Result:
    """Refuse the plan or the calls that a Result shows, as `Agent.reject` does."""
    return Agent().reject(run, reason, only=only, **keywords)


def replay(run: RunName, **keywords: Any) -> Result:
    """Run it again from its journal alone. If it diverges it fails, and `error` names the step."""
    return Agent(**keywords).replay(run)
