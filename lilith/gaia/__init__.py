"""Batches of GAIA questions, and their scores."""

from lilith.gaia.scorer import is_correct

__all__ = ["is_correct"]
