"""Plan a suite of runs and execute it."""
