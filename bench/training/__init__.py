"""The training loop of one rank, and its components."""
