"""An agent's configuration, and the settings of a run that follow from it and the environment."""

import copy
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from typing import Any, Self

from pydantic import PydanticUserError, TypeAdapter

from lilith.core import lending
from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.guards import Guard
from lilith.core.model import Model
from lilith.core.tool import Filter, Tool, tool
from lilith.run.question import Files, PathLike
from lilith.settings import Settings, load_settings
from lilith.settings.options import KEYWORDS, room_for
from lilith.strategies.solve import strategy_for

# The keywords that are attributes of an agent. All others are options.
ATTRIBUTES = ("model", "tools", "guards", "filters", "output_type", "files", "thread", "env_file")


class AgentConfig:
    """The checked keywords of an agent. `lilith.Agent` documents them, and adds the methods."""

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
        self.tools = tuple(map(_as_tool, _callables("tools", tools)))
        self.guards: tuple[Guard, ...] = _callables("guards", guards)
        self.filters: tuple[Filter, ...] = _callables("filters", filters)
        self.output_type = _checked_output_type(output_type)
        self.files = _reusable(files)
        self.thread = thread
        self.env_file = env_file
        self.options = {name: _reusable(value) for name, value in _checked_options(options).items()}

    def replace(self, **keywords: Any) -> Self:
        """Return a copy of this agent with these keywords changed."""
        if not keywords:
            return self
        attributes = {name: getattr(self, name) for name in ATTRIBUTES}
        changed = copy.copy(self)
        AgentConfig.__init__(changed, **(attributes | self.options | keywords))
        return changed


def settings_of(agent: AgentConfig) -> Settings:
    """Load the settings from the environment as it is now, with the agent's options on top."""
    name = None if isinstance(agent.model, Model) else agent.model
    return load_settings(agent.env_file, model=name, **agent.options)


def code_of(agent: AgentConfig) -> tuple[str, ...]:
    """Return the names of the agent's keywords that hold code, which a journal cannot store.

    Tools are left out, because the journal lists them by name.
    """
    code = {
        "model": isinstance(agent.model, Model),
        "guards": agent.guards,
        "filters": agent.filters,
        "output_type": agent.output_type is not None,
    }
    return tuple(name for name, value in code.items() if value)


def with_implied_options(settings: Settings, agent: AgentConfig) -> Settings:
    """Return the settings with the options that others imply, such as plan mode for a review.

    Raises UsageError if the options cannot go together.
    """
    options = settings.options
    implied: dict[str, Any] = {"docs": lending.check_folders(options.docs)}
    if options.review_plan:
        if options.mode not in ("react", "plan"):
            raise UsageError("--review-plan reviews a plan, so it goes with --mode plan.")
        implied["mode"] = "plan"
    strategy = strategy_for(implied.get("mode", options.mode))
    if options.builtin_tools is not None:
        implied["builtin_tools"] = tuple(dict.fromkeys([*options.builtin_tools, *strategy.needs]))
    if options.vote_models:
        implied["votes"] = max(options.votes, len(options.vote_models))
        if settings.origins.get("LILITH_MODEL") != "flag":
            implied["model"] = options.vote_models[0]
    if implied.get("votes", options.votes) > 1 and agent.output_type is None:
        implied["short_answer"] = True
    for name, value in room_for(options.max_tool_calls).items():
        if name not in options.model_fields_set:
            implied[name] = value
    for name in ("mcp_config", "web_cache"):
        if path := getattr(options, name):
            implied[name] = expanded(path).absolute()
    return settings.with_options(**implied)


def _as_tool(function: Tool | Callable[..., Any]) -> Tool:
    if isinstance(function, Tool):
        return function
    return tool(function)


def _callables(name: str, given: Any) -> tuple[Any, ...]:
    """Return one function or several as a tuple. Raise UsageError if one is not callable."""
    if isinstance(given, Iterable):
        functions = tuple(given)
    elif given:
        functions = (given,)
    else:
        functions = ()
    if not all(map(callable, functions)):
        hint = " Built-in tools are named in builtin_tools." if name == "tools" else ""
        raise UsageError(f"{name} takes functions, not {given!r}.{hint}")
    return functions


def _reusable(value: Any) -> Any:
    """Turn an iterator, as `Path.glob` gives, into a tuple, so that every run can read it."""
    return tuple(value) if isinstance(value, Iterator) else value


def _checked_output_type(output_type: Any) -> Any:
    """Return the output type. Raise UsageError if it has no JSON schema."""
    try:
        if output_type is not None:
            TypeAdapter(output_type).json_schema()
    except PydanticUserError as error:
        raise UsageError(f"output_type {output_type!r} has no JSON form.") from error
    return output_type


def _checked_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options. Raise UsageError, with a suggestion, if a name is unknown."""
    for name in options.keys() - KEYWORDS:
        meant = get_close_matches(name, [*KEYWORDS, *ATTRIBUTES], 1)
        hint = f"Did you mean {meant[0]}?" if meant else f"The options are: {', '.join(KEYWORDS)}."
        raise UsageError(f"There is no argument {name!r}. {hint}")
    return options
