"""Count the CPU cores that this process may use."""

import os

import psutil


def count_usable_cores() -> int:
    """Return the count of physical cores, limited by the CPU affinity that a scheduler may have set."""
    return min(psutil.cpu_count(logical=False) or 1, count_usable_cpus())


def count_usable_cpus() -> int:
    """Return the count of logical CPUs in this process's affinity."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
