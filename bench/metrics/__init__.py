"""Scores, confidence intervals and error analysis, computed from entities and count arrays."""
