"""An agent as another agent's tool. Its steps lie under the call's, in the same journal."""

import re
from dataclasses import dataclass, replace
from typing import Any

from lilith.core.errors import HaltError, ToolError, UsageError
from lilith.core.messages import Message, delimit, notice
from lilith.core.records import Outcome
from lilith.core.tool import Context, Tool, make_tool
from lilith.run.configuration import AgentConfig, settings_of, with_implied_options
from lilith.run.memory import RunMemory
from lilith.run.prompts import requirements, system_prompt
from lilith.run.runtime import Runtime
from lilith.settings import Settings
from lilith.strategies.solve import solve

# The options that a sub-agent takes from its caller, whatever its own say.
CALLERS_OPTIONS = ("max_cost", "max_time", "as_of", "docs", "web_cache", "withhold_leaks")
WEB_BY_STRICTNESS = ("open", "guarded", "off")


@dataclass(frozen=True)
class _Window:
    tokens: int | None = None


def as_tool(agent: AgentConfig, name: str, description: str) -> Tool:
    """Return a tool that puts its `question` to the agent, inside the calling run."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise UsageError(f"{name!r} cannot name a tool: use up to 64 letters, digits, _ and -.")
    if agent.files is not None or agent.thread or agent.options.get("docs"):
        raise UsageError(
            "An agent that is a tool works in its caller's workspace, with no thread. "
            "Give files, docs and thread to the caller."
        )

    async def ask(ctx: Context[Any], question: str) -> str:
        caps = [cap for cap in ("max_cost", "max_time") if agent.options.get(cap) is not None]
        if caps:
            ctx.scope.warn(f"{name} works under its caller's caps, and not its own {caps[0]}.")
        try:
            outcome = await _answer(agent, ctx, question)
        except UsageError as error:  # such as a missing key, which the model cannot mend
            raise HaltError(f"{name} cannot start. {error}", "account") from error
        except HaltError as halt:
            if halt.cause not in ("refused", "overflow"):  # after any other, a resume goes on
                raise
            raise ToolError(f"{name} gave no answer. {halt}") from halt
        if not outcome.reply:
            raise ToolError(f"{name} gave no answer. {outcome.error}")
        if outcome.error:
            return f"{outcome.reply}\n({outcome.status}: {outcome.error})"
        return outcome.reply

    tool = make_tool(ask, "read" if _only_reads(agent) else "write")
    spec = replace(tool.spec, name=name, description=description)
    return replace(tool, spec=spec, function=None, _is_nested=True)


def _only_reads(agent: AgentConfig) -> bool:
    """Return whether the agent only reads and never waits for approval.

    Sandboxed code may call such a tool, and cannot wait for a person.
    """
    options = agent.options
    if options.get("builtin_tools") is None:
        return False
    if any(options.get(name) for name in ("builtin_tools", "mcp_config", "confirm", "review_plan")):
        return False
    return all(tool.spec.effect == "read" and not tool.confirm for tool in agent.tools)


async def _answer(agent: AgentConfig, ctx: Context[Any], question: str) -> Outcome:
    """Run the agent on a question, in its caller's scope and workspace."""
    caller: Runtime = ctx.services.own.get(Runtime)
    agent = agent.replace(
        model=agent.model or caller.agent.model, filters=[*agent.filters, *caller.agent.filters]
    )
    settings = _settings(agent, caller)
    header = ctx.scope.journal.header
    options = settings.options
    stand_in = caller.model if caller.is_offline else None
    has_files = bool(header.files)
    held = caller.settings.options.confirm
    async with Runtime.open(
        agent, settings, RunMemory(), has_files=has_files, stand_in=stand_in
    ) as runtime:
        # The window sets the size of tool results, so it is journalled for a resume and `verify`.
        known = _Window(runtime.context_window)
        window = (await ctx.scope.child("window").record("window", known)).tokens
        system = system_prompt(header.date, options, window)
        runtime = replace(
            runtime,
            settings=settings.with_options(confirm=(*options.confirm, *held)),
            system=system,
            approver=caller.approver,
            can_ask=caller.can_ask,
            earlier=caller.earlier,
            spending=caller.spending,
            wrap=caller.wrap,
            context_window=window,
        )
        async with runtime.job(ctx.scope, ctx.workspace, question, role="member") as job:
            schema = job.output.json_schema() if job.output else None
            notes = [str(job.loop.budget), *requirements(options, schema, header.date)]
            lines = [delimit("user_question", question), *map(notice, notes)]
            await job.loop.say(Message.user("\n".join(lines)))
            return await solve(job)


def _settings(agent: AgentConfig, caller: Runtime) -> Settings:
    """Return the agent's own settings, held within its caller's caps and safeguards."""
    outer = caller.settings.options
    own = settings_of(agent.replace(env_file=agent.env_file or caller.agent.env_file))
    shared = {name: getattr(outer, name) for name in CALLERS_OPTIONS}
    own_web = agent.options.get("web") and own.options.web
    shared["web"] = max(outer.web, own_web or outer.web, key=WEB_BY_STRICTNESS.index)
    if not agent.model:
        shared["model"] = outer.model
    return with_implied_options(own, agent).with_options(**shared)
