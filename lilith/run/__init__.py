"""The run engine: from an agent's configuration and a question to a journal and a result."""
