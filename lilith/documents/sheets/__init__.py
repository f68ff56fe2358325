"""Spreadsheets and delimited text: a reader for each format, one model and one renderer."""
