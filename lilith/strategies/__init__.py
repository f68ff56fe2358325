"""Ordinary code around the one loop: each takes a solver and returns a better one."""
