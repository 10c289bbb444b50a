"""Encoders, heads, the CRF, checkpoints and `Tagger`. Independent of Accelerate and of stored results."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .crf.layer import CRF
    from .tagger import Tagger

__all__ = ["CRF", "Tagger"]

_LAZY_MODULES = {"CRF": ".crf.layer", "Tagger": ".tagger"}


def __getattr__(name: str) -> type:
    # Imported on first use, so that reading a recipe does not import torch.
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY_MODULES[name], __name__), name)
