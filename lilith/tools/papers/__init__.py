"""Tools for scholarly papers."""
