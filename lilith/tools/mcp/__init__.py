"""The tools of MCP servers."""

from lilith.tools.mcp.tools import connect

__all__ = ["connect"]
