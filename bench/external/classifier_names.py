"""Recognize a Hugging Face model among a command's arguments, without importing any Hugging Face library."""

from pathlib import Path

from ...corpora.sources import is_hub_id


def is_classifier_name(name: str) -> bool:
    """Return whether `name` is a Hugging Face model's directory, or has the form of a Hub name and is no path."""
    return (Path(name).expanduser() / "config.json").is_file() or is_hub_id(name)
