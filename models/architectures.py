"""The model registry, and the grammar of model names. Imports no torch.

A name is `ARCHITECTURE-HEAD`. A user's class, `package.module:Class`, can be either part, or follow a built-in
architecture after `+`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..corpora.errors import InputError, build_unknown_name_error

Value = bool | int | float | str


@dataclass(frozen=True, slots=True)
class Architecture:
    """A model without its head: its layers from input to output, and the defaults that override `Recipe`'s."""

    layers: tuple[str, ...]
    defaults: Mapping[str, Value] = field(default_factory=dict)


_FINE_TUNING_DEFAULTS = {
    "epochs": 3,
    "lr": 1e-3,
    "dropout": 0.1,
    "unknown_rate": 0.0,
    "swap_rate": 0.0,
    "warmup": 0.1,
    "clip": 1.0,
    "fgm_epsilon": 0.0,
}
ARCHITECTURES = {
    "bilstm": Architecture(("characters", "bilstm")),
    "bilstm-attn": Architecture(("characters", "bilstm", "attention")),
    "idcnn": Architecture(("characters", "idcnn"), {"lr": 4e-3}),
    # After a short warm-up, or with FGM, this deeper block can plateau at predicting only O where entities are rare.
    "idcnn5": Architecture(
        ("characters", "idcnn5"), {"lr": 4e-3, "warmup": 0.3, "hidden_size": 160, "iterations": 2, "fgm_epsilon": 0.0}
    ),
    "bert": Architecture(("pretrained",), _FINE_TUNING_DEFAULTS),
    "bert-bilstm": Architecture(("pretrained", "bilstm"), _FINE_TUNING_DEFAULTS),
}
# The keys of `heads.HEADS`, which cannot be imported without torch.
HEAD_NAMES = ("crf", "softmax", "span")
MODELS = [f"{architecture}-{head}" for head in HEAD_NAMES for architecture in ARCHITECTURES]
# The component name of a user's layer or head.
CUSTOM = "own"

# What a custom encoder follows if its name has no `+`.
_EMBEDDINGS = Architecture(("characters",), {"lr": 3e-3})
_CLASS = r"[^\W\d][\w.]*:[^\W\d]\w*"
_BUILT_IN = "|".join(ARCHITECTURES)
_MODEL_PATTERN = re.compile(rf"({_BUILT_IN}|(({_BUILT_IN})\+)?{_CLASS})(?P<head>-({'|'.join(HEAD_NAMES)}|{_CLASS}))?")


def normalize_model_name(model: str) -> str:
    """Validate `model` and return it with its head, which defaults to the CRF for a custom encoder."""
    if model in MODELS:
        return model
    if ":" not in model:
        raise build_unknown_name_error("model", model, MODELS)
    if not (match := _MODEL_PATTERN.fullmatch(model)):
        raise InputError(
            f"invalid model {model!r}: name a custom encoder as package.module:Class, a layer over a built-in encoder "
            "as bert+package.module:Class, and a custom head as bilstm-package.module:Class"
        )
    return model if match["head"] else f"{model}-crf"


def get_architecture(name: str) -> Architecture:
    """Return the architecture of a valid model `name` without its head."""
    if name in ARCHITECTURES:
        return ARCHITECTURES[name]
    base = ARCHITECTURES.get(name.rpartition("+")[0], _EMBEDDINGS)
    return Architecture((*base.layers, CUSTOM), base.defaults)


def list_class_names(model: str) -> list[str]:
    """Return each `package.module:Class` in `model`, a model's name or a part of one."""
    return re.findall(_CLASS, model)
