"""The models and tools of a live run."""

import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from lilith.api.setup import Setup
from lilith.core.errors import UsageError
from lilith.core.extras import require
from lilith.core.tool import Context, Output, Source, Tool
from lilith.providers.registry import Models
from lilith.tools.belt import builtin_tools

MIN_ECHO_CHARS = 20


@dataclass(frozen=True)
class Equipment:
    models: Models
    tools: dict[str, Tool]


@asynccontextmanager
async def equip(setup: Setup) -> AsyncIterator[Equipment]:
    settings = setup.settings
    models = Models(settings, main=setup.model)
    models.main()  # a missing key is wrong usage, and is reported before anything is stored
    tools = {t.spec.name: t for t in builtin_tools(settings, has_vision=bool(models.vision()))}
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
        yield Equipment(models, tools)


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
