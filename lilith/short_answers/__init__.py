"""Short answers, as batches and votes need them: finding one, and checking its shape."""
