"""The agent loop and its journal, independent of any provider, named tool or benchmark."""
