"""Strategies around the one loop: plan, team, review and vote. Each is or wraps a solver."""
