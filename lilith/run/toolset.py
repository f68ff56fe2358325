"""Which tools a run has: the built-in ones, the user's, those of MCP servers and a strategy's."""

import re
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any

from lilith.core.concurrency import in_thread
from lilith.core.errors import ToolError, UsageError, install_hint, installed, require
from lilith.core.loop import Reminder
from lilith.core.messages import Image
from lilith.core.model import ToolSpec
from lilith.core.records import Header
from lilith.core.tool import Context, Output, Source, Tool
from lilith.documents.document import UnreadableError
from lilith.run.configuration import AgentConfig
from lilith.run.memory import SEARCH_MEMORY, RunMemory
from lilith.settings import Settings
from lilith.strategies.solve import strategy_for
from lilith.tools import registry
from lilith.tools.python import kernel_reminder
from lilith.tools.services import Services

SMALL_CONTEXT = 16_384  # tokens
MIN_ECHO_CHARS = 20  # an argument this long is removed from the text that can be cited
# A user's tool with one of these names replaces the built-in one. Any other clash is refused.
REPLACEABLE = (SEARCH_MEMORY, "search_files", "browser_action")


@dataclass(frozen=True)
class Toolset:
    """Chooses the tools of one run."""

    agent: AgentConfig
    settings: Settings
    memory: RunMemory
    has_vision: bool

    async def tools(
        self, stack: AsyncExitStack, header: Header | None, *, has_files: bool, short: bool
    ) -> dict[str, Tool]:
        """Return the tools by name. A stored run gets those in its `header`.

        MCP servers are started here, and stop when `stack` closes.
        """
        own = {tool.spec.name for tool in self.agent.tools}
        replaced = own if header else own.intersection(REPLACEABLE)
        built_in = self._built_in(header, has_files, short)
        tools = {tool.spec.name: tool for tool in built_in if tool.spec.name not in replaced}
        reserved = {spec.name for spec in self._strategy_specs}
        for tool in self.agent.tools:
            name = tool.spec.name
            if name in tools or name in reserved:
                other = "use another mode" if name in reserved else "leave it out of builtin_tools"
                raise UsageError(f"There are two tools called {name}. Rename yours, or {other}.")
            tools[name] = _citable(tool)
        if config := self.settings.options.mcp_config:
            require("mcp", "--mcp-config")
            from lilith.tools.mcp_tools import connect

            for tool in await stack.enter_async_context(connect(config, taken={*tools, *reserved})):
                tools[tool.spec.name] = _citable(tool)
        known = {*tools, *reserved, *registry.MODULES, SEARCH_MEMORY}
        if header:
            _require_own_tools(header, known)
        elif self.settings.options.confirm:
            _require_known(self.settings.options.confirm, known)
        return tools

    def specs(self, tools: dict[str, Tool]) -> tuple[ToolSpec, ...]:
        """Return what the model is offered: these tools, and those that the strategy adds."""
        return (*(tool.spec for tool in tools.values()), *self._strategy_specs)

    @property
    def _strategy_specs(self) -> tuple[ToolSpec, ...]:
        return strategy_for(self.settings.options.mode).brings()

    def _built_in(self, header: Header | None, has_files: bool, short: bool) -> list[Tool]:
        """Return the built-in tools that the header lists, or else those in the options."""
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
        wants_memory = wanted is None or SEARCH_MEMORY in wanted
        if self.memory.reader and wants_memory:
            tools.append(self.memory.reader.tool())
        return tools


def shortcomings(settings: Settings, *, has_vision: bool) -> list[str]:
    """Return a sentence for each tool or library that a run will lack, with how to get it."""
    lines = registry.missing_tools(settings, has_vision=has_vision)
    wanted = settings.options.builtin_tools
    if not installed("science") and (wanted is None or "run_python" in wanted):
        libraries = "scipy, sympy, networkx, Biopython and python-pptx"
        lines.append(f"Code lacks the science extra: {libraries}. {install_hint('science')}")
    if not installed("ocr"):
        lines.append(f"Scans give no text without the ocr extra. {install_hint('ocr')}")
    if len(lines) > 1:
        lines.append("The extra `all` has every library that a run here can use.")
    return lines


def is_small(window: int | None) -> bool:
    """Return whether a model with this context gets the short prompt and the short tool list."""
    return window is not None and window <= SMALL_CONTEXT


def reminders(specs: Sequence[ToolSpec], services: Services) -> list[Reminder]:
    """Return the reminders that tell the model of state its tools have lost, as after a resume."""
    found = [kernel_reminder(services.lasting)]
    if any(spec.name == "browse" for spec in specs):
        from lilith.tools.browser.tools import page_reminder

        found.append(page_reminder(services.own))
    return found


def _require_own_tools(header: Header, known: set[str]) -> None:
    """Raise UsageError if a stored run had tools that were not passed again."""
    if missing := [spec.name for spec in header.tools if spec.name not in known]:
        raise UsageError(
            f"The run had tools of its own ({', '.join(missing)}). "
            "Resume it from Python, with lilith.resume(run, tools=[...])."
        )


def _require_known(held: tuple[str, ...], known: set[str]) -> None:
    """Raise UsageError if a name to confirm is no tool's, as the one meant would run unasked."""
    for name in set(held) - known:
        meant = get_close_matches(name.lower(), known, 1)
        hint = f"Did you mean {meant[0]}?" if meant else "`lilith tool` lists the tools."
        raise UsageError(f"There is no tool {name!r} to confirm. {hint}")


def _citable(tool: Tool) -> Tool:
    """Wrap a user's or an MCP server's tool so that its results can be cited.

    A result is a source under the tool's name, and under each URL or file name in its arguments.
    """
    if tool._is_nested:  # another agent's words are no source
        return tool

    async def invoke(arguments: dict[str, Any], context: Context[Any]) -> Output:
        output = await tool.invoke(arguments, context)
        given = [value for value in arguments.values() if isinstance(value, str)]
        places = [value for value in given if re.fullmatch(r"https?://\S+|\S+\.\w{1,8}", value)]
        text = output.text
        for value in given:
            if len(value) >= MIN_ECHO_CHARS:  # the model's own words, echoed, are no source
                text = text.replace(value, " ")
        named = {source.name for source in output.sources}
        implied = (Source(name, text) for name in [tool.spec.name, *places] if name not in named)
        images = [await in_thread(partial(_prepared, image)) for image in output.images]
        return replace(output, sources=(*output.sources, *implied), images=tuple(images))

    return replace(tool, invoke=invoke, _is_private=True)


def _prepared(image: Image) -> Image:
    """Convert a picture from a `ToolOutput` to a format and size that models accept."""
    from lilith.documents.images import prepare

    try:
        return image if image.media_type else Image(*prepare(image.data))
    except UnreadableError as error:
        raise ToolError(f"the tool ran, but its picture cannot be shown: {error}") from error
