"""Training under Accelerate, scoring, result records, tables and the command line."""

from .metrics.scoring import score

__all__ = ["score"]
