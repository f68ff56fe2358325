"""Which tools a run has: the built-in ones, the user's, those of MCP servers and a strategy's."""

import re
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import TYPE_CHECKING, Any

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError, UsageError, require
from lilith.core.loop import Reminder
from lilith.core.messages import Image
from lilith.core.model import ToolSpec
from lilith.core.records import Header
from lilith.core.tool import Context, Output, Source, Tool
from lilith.documents.document import UnreadableError
from lilith.run.memory import SEARCH_MEMORY, RunMemory
from lilith.settings import Settings
from lilith.strategies.solve import strategy_for
from lilith.tools import registry
from lilith.tools.python import kernel_reminder
from lilith.tools.services import Services

if TYPE_CHECKING:
    from lilith.agent import Agent

MIN_ECHO_CHARS = 20
# Programs had tools of these names before Lilith did, so here the user's takes the place.
YIELDING = (SEARCH_MEMORY, "search_files", "browser_action")


@dataclass(frozen=True)
class Offer:
    agent: "Agent"
    settings: Settings
    memory: RunMemory
    has_vision: bool

    async def tools(
        self, stack: AsyncExitStack, header: Header | None, *, has_files: bool, short: bool
    ) -> dict[str, Tool]:
        """By name. A stored run gets those in its header. MCP servers end with `stack`."""
        own = {tool.spec.name for tool in self.agent.tools}
        tools = {
            tool.spec.name: tool
            for tool in self._built_in(header, has_files, short)
            if not (tool.spec.name in own and (header or tool.spec.name in YIELDING))
        }
        reserved = {spec.name for spec in self._of_strategy}
        for tool in self.agent.tools:
            if (name := tool.spec.name) in tools or name in reserved:
                other = "use another mode" if name in reserved else "leave it out of builtin_tools"
                raise UsageError(f"There are two tools called {name}. Rename yours, or {other}.")
            tools[name] = _from_outside(tool)
        if config := self.settings.options.mcp_config:
            require("mcp", "--mcp-config")
            from lilith.tools.mcp_tools import connect

            for tool in await stack.enter_async_context(connect(config, taken={*tools, *reserved})):
                tools[tool.spec.name] = _from_outside(tool)
        known = {*tools, *reserved, *registry.MODULES, SEARCH_MEMORY}
        if header:
            _require_own_tools(header, known)
        elif self.settings.options.confirm:
            _require_known(self.settings.options.confirm, known)
        return tools

    def specs(self, tools: dict[str, Tool]) -> tuple[ToolSpec, ...]:
        return (*(tool.spec for tool in tools.values()), *self._of_strategy)

    @property
    def _of_strategy(self) -> tuple[ToolSpec, ...]:
        return strategy_for(self.settings.options.mode).brings()

    def _built_in(self, header: Header | None, has_files: bool, short: bool) -> list[Tool]:
        settings, wanted = self.settings, self.settings.options.builtin_tools
        if header:
            wanted = tuple(spec.name for spec in header.tools)
            tools = registry.tools_named(wanted, settings, has_vision=self.has_vision)
        else:
            if wanted is not None:
                others = tuple(name for name in wanted if name != SEARCH_MEMORY)
                settings = settings.with_options(builtin_tools=others)
            has_files = has_files or bool(settings.options.docs)
            tools = registry.builtin_tools(
                settings, has_vision=self.has_vision, has_files=has_files, short=short
            )
        if self.memory.reader and (wanted is None or SEARCH_MEMORY in wanted):
            tools.append(self.memory.reader.tool())
        return tools


def reminders(specs: Sequence[ToolSpec], services: Services) -> list[Reminder]:
    """They tell the model of state that its tools have lost, as after a resume."""
    found = [kernel_reminder(services.lasting)]
    if any(spec.name == "browse" for spec in specs):
        from lilith.tools.browser.tools import page_reminder

        found.append(page_reminder(services.own))
    return found


def _require_own_tools(header: Header, known: set[str]) -> None:
    if missing := [spec.name for spec in header.tools if spec.name not in known]:
        raise UsageError(
            f"The run had tools of its own ({', '.join(missing)}). "
            "Resume it from Python, with lilith.resume(run, tools=[...])."
        )


def _require_known(held: tuple[str, ...], known: set[str]) -> None:
    """A misspelt name would leave the tool that was meant running unasked."""
    for name in set(held) - known:
        meant = get_close_matches(name.lower(), known, 1)
        hint = f"Did you mean {meant[0]}?" if meant else "`lilith tool` lists the tools."
        raise UsageError(f"There is no tool {name!r} to confirm. {hint}")


def _from_outside(tool: Tool) -> Tool:
    """Its result may be cited under the tool's name, or under an address that it was given."""
    if tool._is_nested:  # another agent's words are no source
        return tool

    async def invoke(arguments: dict[str, Any], context: Context[Any]) -> Output:
        output = await tool.invoke(arguments, context)
        given = [value for value in arguments.values() if isinstance(value, str)]
        places = [value for value in given if re.fullmatch(r"https?://\S+|\S+\.\w{1,8}", value)]
        text = output.text
        for echo in (value for value in given if len(value) >= MIN_ECHO_CHARS):
            text = text.replace(echo, " ")  # nor are the model's own
        named = {source.name for source in output.sources}
        implied = (Source(name, text) for name in [tool.spec.name, *places] if name not in named)
        images = [await in_thread(partial(_prepared, image)) for image in output.images]
        return replace(output, sources=(*output.sources, *implied), images=tuple(images))

    return replace(tool, invoke=invoke, _is_private=True)


def _prepared(image: Image) -> Image:
    """A `ToolOutput` holds bare bytes, of any format and size."""
    from lilith.documents.images import prepare

    try:
        return image if image.media_type else Image(*prepare(image.data))
    except UnreadableError as error:
        raise ToolError(f"the tool ran, but its picture cannot be shown: {error}") from error
