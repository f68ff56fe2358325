"""The models and tools of a live run."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lilith.api.setup import Setup
from lilith.core.errors import UsageError
from lilith.core.extras import require
from lilith.core.tool import Context, Output, Source, Tool
from lilith.memory.location import own_memory
from lilith.providers.registry import Models
from lilith.tools.belt import builtin_tools

if TYPE_CHECKING:
    from lilith.memory.recall import Reader

MIN_ECHO_CHARS = 20
SEARCH_MEMORY = "search_memory"


@dataclass(frozen=True)
class Equipment:
    models: Models
    tools: dict[str, Tool]
    recall_from: "Reader | None" = None
    remember_in: Path | None = None


@asynccontextmanager
async def equip(setup: Setup) -> AsyncIterator[Equipment]:
    settings = setup.settings
    models = Models(settings, main=setup.model)
    models.main()  # a missing key is wrong usage, and is reported before anything is stored
    reader, remember_in = _memory(setup)
    tools = {tool.spec.name: tool for tool in _built_in(setup, models, reader)}
    for tool in setup.tools:
        if tool.spec.name in tools:
            raise UsageError(
                f"There are two tools called {tool.spec.name}. Rename yours, or leave the "
                "built-in one out of builtin_tools."
            )
        tools[tool.spec.name] = _quotable(tool)
    async with AsyncExitStack() as stack:
        if config := settings.options.mcp_config:
            require("mcp", "--mcp-config")
            from lilith.tools.mcp import connect

            for tool in await stack.enter_async_context(connect(config, taken=set(tools))):
                tools[tool.spec.name] = _quotable(tool)
        yield Equipment(models, tools, reader, remember_in)


def _memory(setup: Setup) -> tuple["Reader | None", Path | None]:
    """The memory to recall from, if there is one, and the file to store in."""
    options = setup.settings.options
    if not options.memory:
        return None, None
    apart = setup.lent_memory or setup.task_id is not None  # a batch never meets the user's own
    own = None if apart else own_memory(setup.settings.home)
    path, remember_in = setup.lent_memory or own, own if options.remember else None
    if not path or not os.path.exists(path):
        return None, remember_in
    from lilith.memory.recall import Reader

    return Reader(path, setup.task_id), remember_in


def _built_in(setup: Setup, models: Models, reader: "Reader | None") -> list[Tool]:
    settings, wanted = setup.settings, setup.settings.options.builtin_tools
    if wanted is not None:
        others = tuple(name for name in wanted if name != SEARCH_MEMORY)
        settings = settings.with_options(builtin_tools=others)
    tools = builtin_tools(settings, has_vision=bool(models.vision()))
    replaced = any(tool.spec.name == SEARCH_MEMORY for tool in setup.tools)
    if reader and not replaced and (wanted is None or SEARCH_MEMORY in wanted):
        tools.append(reader.tool())
    return tools


def _quotable(tool: Tool) -> Tool:
    """An outside tool's result may be cited under the tool's name, or an address it was given."""

    async def invoke(arguments: dict[str, Any], context: Context[Any]) -> Output:
        output = await tool.invoke(arguments, context)
        given = [value for value in arguments.values() if isinstance(value, str)]
        places = [value for value in given if re.fullmatch(r"https?://\S+|\S+\.\w{1,8}", value)]
        text = output.text
        for echo in (value for value in given if len(value) >= MIN_ECHO_CHARS):
            text = text.replace(echo, " ")  # the model's own words are no source
        return replace(output, sources=tuple(Source(n, text) for n in [tool.spec.name, *places]))

    return replace(tool, invoke=invoke)
