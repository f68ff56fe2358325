"""What outlasts a run: threads, facts and episodes."""
