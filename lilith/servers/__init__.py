"""Lilith as a service: the web app and the MCP server."""
