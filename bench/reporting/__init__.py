"""Leaderboards and comparisons, aggregated from stored records."""
