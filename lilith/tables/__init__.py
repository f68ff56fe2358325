"""`lilith table`: the same questions of every document in a folder, as a batch of runs."""
