"""Checking a text, or a stored answer, against documents, with no model."""
