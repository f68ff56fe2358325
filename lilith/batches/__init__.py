"""The batch runner: many questions in one folder, with their scores."""
