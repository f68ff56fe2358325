"""Readers that turn the bytes of a file into text. Nothing here depends on the agent."""
