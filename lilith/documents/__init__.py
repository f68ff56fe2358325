"""Bytes of a format in, text out. Nothing here knows of agents."""
