"""Run code of the dashboard package, which `bench` may not import, in a child process."""

import subprocess
import sys
from collections.abc import Sequence


def run_dashboard_module(module_name: str, arguments: Sequence[str]) -> int:
    """Run `module_name` as a script, and return its exit status. An interrupt kills it, and is raised again."""
    # -P keeps modules in the working directory from shadowing a library.
    return subprocess.call([sys.executable, "-P", "-m", module_name, *arguments])
