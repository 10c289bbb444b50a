"""Text and labels: spans, tag schemes, file formats, the built-in corpora and audits. Imports no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError
from .spans import Sentence, Span

if TYPE_CHECKING:
    from .loading import load, read

__all__ = ["InputError", "Sentence", "Span", "load", "read"]


def __getattr__(name: str) -> Any:
    # Import the readers lazily, so that commands that read no corpus start faster.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".loading", __name__), name)
