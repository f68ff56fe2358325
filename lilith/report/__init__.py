"""Readings of a journal: a trace in text, an HTML report, OpenTelemetry spans."""
