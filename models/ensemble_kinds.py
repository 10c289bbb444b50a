"""Which models can form an ensemble. Imports no torch, so that a plan is checked before any training."""

from collections.abc import Sequence

from ..corpora.errors import InputError
from .recipes import Recipe

# What each built-in head's probabilities are over. The values are the keys of `ensemble.ENSEMBLES`.
_KINDS_BY_HEAD = {"crf": "tags", "softmax": "tags", "span": "spans"}


def get_ensemble_kind(recipes: Sequence[Recipe]) -> str:
    """Return the kind that the members' `recipes` share. Raises `InputError` if they cannot form an ensemble."""
    models_by_kind = {}
    for recipe in recipes:
        if recipe.head not in _KINDS_BY_HEAD:
            raise InputError(f"{recipe.model} has a custom head, so it cannot be a member of an ensemble")
        models_by_kind.setdefault(_KINDS_BY_HEAD[recipe.head], recipe.model)
    if len(models_by_kind) > 1:
        outputs = " and ".join(f"{model} predicts {kind}" for kind, model in models_by_kind.items())
        raise InputError(
            f"{outputs}, so an ensemble cannot average them. Use only -span models, or only -crf and -softmax models."
        )
    return next(iter(models_by_kind))
