"""The loop and its journal. Knows no provider, no tool by name, and nothing of GAIA."""
