"""The one entry that the library, the command line, batches and servers all call."""
