"""Lilith, a research agent. Only the names here and in `lilith.gaia` are public."""

import sys
from typing import TYPE_CHECKING

if sys.platform == "win32":
    from pathlib import PureWindowsPath

    _NEEDS_WSL = (
        "Lilith does not run on Windows itself: it needs WSL 2. "
        "Run `wsl --install`, then install Lilith in that Linux."
    )
    # The command imports this package before any code of its own runs, so it is ended from here.
    _program = PureWindowsPath(sys.argv[0]).stem.lower()
    if _program == "lilith" or (_program == "-m" and "lilith" in sys.orig_argv):
        raise SystemExit(_NEEDS_WSL)
    raise RuntimeError(_NEEDS_WSL)

if TYPE_CHECKING:
    from lilith import gaia
    from lilith.agent import Agent, approve, ask, ask_async, reject, replay, resume
    from lilith.checked import Checked
    from lilith.checking.text import check
    from lilith.core.errors import LilithError, ModelError, ToolError, UsageError
    from lilith.core.guards import CallLog, Deny, Guard, Reuse
    from lilith.core.messages import Image, Message, Text, Thinking, ToolCall, ToolResult
    from lilith.core.model import Model, Reply, Request, ScriptedModel
    from lilith.core.records import Citation, Finding
    from lilith.core.tool import Tool, ToolOutput, tool
    from lilith.core.usage import Usage
    from lilith.memory.store import ephemeral_memory
    from lilith.result import Result
    from lilith.stream import Stream, StreamEvent
    from lilith.tables.records import Cell, Row
    from lilith.tables.result import Table
    from lilith.tables.running import table

# Each is imported on first use, so that `lilith --help` and worker processes start quickly.
_NAMES_BY_MODULE = {
    "agent": "Agent approve ask ask_async reject replay resume",
    "checked": "Checked",
    "checking.text": "check",
    "result": "Result",
    "stream": "Stream StreamEvent",
    "tables.records": "Cell Row",
    "tables.result": "Table",
    "tables.running": "table",
    "core.errors": "LilithError ModelError ToolError UsageError",
    "core.guards": "CallLog Deny Guard Reuse",
    "core.messages": "Image Message Text Thinking ToolCall ToolResult",
    "core.model": "Model Reply Request ScriptedModel",
    "core.records": "Citation Finding",
    "core.tool": "Tool ToolOutput tool",
    "core.usage": "Usage",
    "memory.store": "ephemeral_memory",
}

__all__ = [
    "Agent",
    "CallLog",
    "Cell",
    "Checked",
    "Citation",
    "Deny",
    "Finding",
    "Guard",
    "Image",
    "LilithError",
    "Message",
    "Model",
    "ModelError",
    "Reply",
    "Request",
    "Result",
    "Reuse",
    "Row",
    "ScriptedModel",
    "Stream",
    "StreamEvent",
    "Table",
    "Text",
    "Thinking",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolOutput",
    "ToolResult",
    "Usage",
    "UsageError",
    "approve",
    "ask",
    "ask_async",
    "check",
    "ephemeral_memory",
    "gaia",
    "reject",
    "replay",
    "resume",
    "table",
    "tool",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "gaia":
            return import_module("lilith.gaia")
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                return getattr(import_module(f"lilith.{module}"), name)
        raise AttributeError(f"module 'lilith' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
