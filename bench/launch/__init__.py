"""Start, coordinate and supervise the worker processes of a run."""
