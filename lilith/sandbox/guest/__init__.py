"""The code that runs in the sandbox's own processes. It imports nothing from the rest of Lilith."""
