"""`analysis.json`: the error analysis of a run's test predictions."""

from pathlib import Path

from ...corpora.storage import read_versioned_json
from ..metrics.error_analysis import FORMAT_VERSION, ErrorAnalysis

ANALYSIS_FILE = "analysis.json"


def read_analysis(run_directory: Path) -> ErrorAnalysis:
    return read_versioned_json(ErrorAnalysis, run_directory / ANALYSIS_FILE, FORMAT_VERSION)
