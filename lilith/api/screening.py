"""Keeping copies of the benchmark from a batch's agents. `answers.leaks` recognises them."""

from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from lilith.core.concurrency import in_thread
from lilith.core.records import Header
from lilith.core.tool import Context, Output, Source, Tool


class _Leak(Source):
    """A result that has been judged already."""


def is_withheld(header: Header, source: Source) -> bool:
    """A workspace file is never withheld: it was attached, or screened as it was downloaded."""
    from lilith.answers.leaks import is_leak

    if source.name.lower().startswith(("http://", "https://")):
        return is_leak(header.question, source.name, source.text or "")
    return isinstance(source, _Leak)


def screening(header: Header, tool: Tool) -> Tool:
    """A user's or an MCP tool may search, and its hits cannot be told apart: all go, or none."""
    from lilith.answers.leaks import holds_leak

    async def invoke(arguments: dict[str, Any], context: Context[Any]) -> Output:
        output = await tool.invoke(arguments, context)
        name, given = tool.spec.name, [v for v in arguments.values() if isinstance(v, str)]
        is_outside = any(source.name == name for source in output.sources)
        if not is_outside or any(PurePosixPath(value).name in header.files for value in given):
            return output
        if await in_thread(partial(holds_leak, header.question, output.text, given)):
            return replace(output, sources=(_Leak(name, None),))
        return output

    return replace(tool, invoke=invoke)
