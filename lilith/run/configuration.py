"""From an agent's keywords and the environment to the settings of a run."""

from typing import TYPE_CHECKING, Any

from lilith.core import lending
from lilith.core.errors import UsageError
from lilith.core.files import expanded
from lilith.core.model import Model
from lilith.settings import Settings, load_settings
from lilith.settings.options import room_for
from lilith.strategies.solve import strategy_for

if TYPE_CHECKING:
    from lilith.agent import Agent


def settings_of(agent: "Agent") -> Settings:
    """The agent's options over the environment as it stands now."""
    name = None if isinstance(agent.model, Model) else agent.model
    return load_settings(agent.env_file, model=name, **agent.options)


def code_of(agent: "Agent") -> tuple[str, ...]:
    """The keywords that hold code, which no journal can. Tools are told by their names instead."""
    code = {
        "model": isinstance(agent.model, Model),
        "guards": agent.guards,
        "filters": agent.filters,
        "output_type": agent.output_type is not None,
    }
    return tuple(name for name, value in code.items() if value)


def with_implied_options(settings: Settings, agent: "Agent") -> Settings:
    """Raises a UsageError where the options cannot go together."""
    options = settings.options
    implied: dict[str, Any] = {"docs": lending.checked(options.docs)}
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
