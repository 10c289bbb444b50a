"""`Recipe`, the hyperparameters that determine what a run learns. Imports no torch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    field_validator,
)

from ..corpora.errors import InputError, build_unknown_name_error
from .architectures import ARCHITECTURES as ARCHITECTURES
from .architectures import CUSTOM, Value, get_architecture, list_class_names, normalize_model_name
from .architectures import MODELS as MODELS

_PositiveInt = Annotated[int, Field(ge=1)]
_PositiveFloat = Annotated[float, Field(gt=0)]
_NonNegativeFloat = Annotated[float, Field(ge=0)]
_Fraction = Annotated[float, Field(ge=0, lt=1)]
# The keys with this prefix are arguments of a custom encoder's constructor or, after `head.`, of a custom head's.
_CUSTOM_KEY_PREFIX = "own."
_HEAD_ARGUMENT_PREFIX = "head."
DILATIONS = {"idcnn": (1, 1, 2), "idcnn5": (1, 1, 2, 4, 1)}
# The embeddings' initial standard deviation. Far below torch's default of 1, so that updates soon outweigh the noise.
INITIAL_SCALE = 0.1

STUDENT_KEYS = ("teacher_int8", "transfer_text", "transfer_characters", "generated_share", "gold_repeats")
# The keys that apply only to models with this layer or head, or with a teacher. Every other key applies to all.
_COMPONENT_KEYS = {
    "characters": {
        "embedding_size",
        "min_count",
        "vectors",
        "embeddings_from",
        "bigrams",
        "bigram_size",
        "bigram_min_count",
    },
    "pretrained": {"encoder", "encoder_lr", "layer_decay", "freeze_encoder"},
    "bilstm": {"hidden_size", "lstm_layers"},
    "attention": {"attention_heads"},
    "idcnn": {"hidden_size", "iterations"},
    "idcnn5": {"hidden_size", "iterations"},
    CUSTOM: {"source"},
    "student": {*STUDENT_KEYS, "teacher_digest", "transfer_text_digest"},
    "crf": {"scheme", "crf_lr", "miss_cost", "outside_bias"},
    "softmax": {"scheme", "decoding", "miss_cost", "outside_bias"},
    "span": {"span_size", "max_span_width", "boundary_smoothing", "span_threshold", "miss_cost"},
}
# The keys that name a Hugging Face model, on the Hub or in a directory.
HUB_KEYS = ("encoder", "embeddings_from")
# The keys that name initial weights. An `init_from` checkpoint replaces them.
PRETRAINED_KEYS = (*HUB_KEYS, "vectors")
# The keys whose content `teacher_digest` and `transfer_text_digest` identify.
DISTILLATION_PATH_KEYS = ("teacher", "transfer_text")
PATH_KEYS = (*PRETRAINED_KEYS, "lexicon", "init_from", *DISTILLATION_PATH_KEYS)
# The digests in a recipe, which planning computes and no user sets.
COMPUTED_KEYS = ("source", "teacher_digest", "transfer_text_digest")
# The keys that give a model data that its name does not imply.
EXTRA_DATA_KEYS = ("vectors", "embeddings_from", "lexicon")
# The keys that a run inherits from its `init_from` checkpoint, because the weights depend on them.
SHAPE_KEYS = (
    "embedding_size",
    "bigrams",
    "bigram_size",
    "hidden_size",
    "lstm_layers",
    "attention_heads",
    "iterations",
    "span_size",
    *PRETRAINED_KEYS,
)
# `--set KEY=absent` recreates a recipe that predates KEY: KEY takes its off value, and is not recorded or digested.
ABSENT = "absent"


@dataclass(frozen=True, slots=True)
class Off:
    """Field metadata: the `value` at which a key has no effect, so that a run behaves as before the key existed.

    Every new key declares one, whatever its default: `Annotated[_Fraction, Off(0.0)]`. That value is omitted from the
    digest, so finished runs keep their digests, and it is assumed where a stored recipe lacks the key.

    `is_digested` is only for `swap_rate`, whose off value is part of released digests.
    """

    value: Value
    is_digested: bool = False


def _define_key[Default](default: Default, description: str) -> Default:
    return Field(default=default, description=description)  # pyright: ignore[reportReturnType]


class Recipe(BaseModel):
    """The hyperparameters of a run. The fields that have a description are the keys that `--set` accepts."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: str
    scheme: Literal["BIO", "BIOES"] = _define_key("BIOES", "the tag scheme inside the model: BIO or BIOES")
    decoding: Literal["constrained", "argmax"] = _define_key(
        "constrained", "constrained, or argmax: each position's best tag, where an invalid tag sequence is no entity"
    )
    window: Annotated[int, Field(ge=8)] = _define_key(500, "the maximum number of characters encoded at once")

    embedding_size: _PositiveInt = _define_key(128, "the size of a character embedding")
    min_count: _PositiveInt = _define_key(1, "a character with fewer training occurrences is unknown")
    vectors: str = _define_key("", "a word2vec text file, in UTF-8, that initializes the character embeddings")
    embeddings_from: Annotated[str, Off("")] = _define_key(
        "", "a pretrained encoder whose input embeddings initialize the character embeddings"
    )
    lexicon: Annotated[str, Off("")] = _define_key("", "a word list, optionally with types, whose matches are features")
    bigrams: bool = _define_key(False, "also embed the bigram that each character starts")
    bigram_size: _PositiveInt = _define_key(50, "the size of a bigram embedding")
    bigram_min_count: _PositiveInt = _define_key(3, "a bigram with fewer training occurrences is unknown")
    hidden_size: _PositiveInt = _define_key(128, "the LSTM's size per direction, or the convolutions' channel count")
    lstm_layers: _PositiveInt = _define_key(1, "the number of stacked bidirectional LSTM layers")
    attention_heads: _PositiveInt = _define_key(4, "the number of attention heads; must divide twice hidden_size")
    iterations: _PositiveInt = _define_key(3, "the number of times that the IDCNN's block is applied")
    span_size: Annotated[_PositiveInt, Off(64)] = _define_key(64, "the size of a span's start and end vectors")
    max_span_width: Annotated[int, Field(ge=0), Off(0)] = _define_key(
        0, "the widest entity that can be predicted, in characters; 0 infers it from the training split"
    )
    span_threshold: Annotated[float, Field(gt=0, lt=1), Off(0.25)] = _define_key(
        0.25, "the probability above which a span is predicted"
    )
    encoder: str = _define_key("google-bert/bert-base-chinese", "a Hugging Face Hub model name, or a directory")
    freeze_encoder: bool = _define_key(False, "train only the layers above the pretrained encoder")
    init_from: str = _define_key("", "a run or checkpoint that provides the initial weights")
    # The constructor arguments of the custom classes, and the digest of their source code.
    own: dict[str, Value] = {}
    source: str = ""

    epochs: _PositiveInt = _define_key(12, "the maximum number of passes over the training split")
    batch_size: _PositiveInt = _define_key(32, "sentences per update, over all processes and accumulation steps")
    lr: _PositiveFloat = _define_key(6e-3, "AdamW's peak learning rate, where encoder_lr and crf_lr do not apply")
    encoder_lr: _PositiveFloat = _define_key(5e-5, "the peak learning rate of the pretrained encoder")
    layer_decay: Annotated[float, Field(gt=0, le=1), Off(1.0)] = _define_key(
        1.0, "the ratio of a pretrained layer's learning rate to that of the layer above it"
    )
    crf_lr: _PositiveFloat = _define_key(1e-2, "the peak learning rate of the CRF's transitions")
    weight_decay: _NonNegativeFloat = _define_key(0.01, "AdamW's weight decay, on matrices other than the CRF's")
    schedule: Literal["linear", "plateau"] = _define_key(
        "linear", "linear decays the learning rates to 0; plateau halves them after each epoch with no new best"
    )
    warmup: _Fraction = _define_key(0.05, "the fraction of all updates over which the learning rates rise")
    averaging: Annotated[float, Field(ge=0, le=1), Off(0.0)] = _define_key(
        0.0, "evaluate and save a moving average of the weights, over about this fraction of the updates so far"
    )
    clip: _PositiveFloat = _define_key(5.0, "the maximum gradient norm")
    patience: _PositiveInt = _define_key(5, "stop early after this many epochs with no better dev score")
    dropout: _Fraction = _define_key(0.35, "the dropout rate on the layers' inputs and outputs")
    unknown_rate: _Fraction = _define_key(0.04, "the fraction of training characters replaced by the unknown token")
    swap_rate: Annotated[_Fraction, Off(0.0, is_digested=True)] = _define_key(
        0.3, "the fraction of training entities replaced by another of the same type and length"
    )
    fgm_epsilon: Annotated[_NonNegativeFloat, Off(0.0)] = _define_key(
        1.0, "in adversarial training (FGM), the norm of the perturbation of each sentence's embeddings"
    )
    miss_cost: _NonNegativeFloat = _define_key(0.0, "in training, the margin by which O must lose on entity characters")
    outside_bias: Annotated[_NonNegativeFloat, Off(0.0)] = _define_key(0.0, "added to the initial bias of the tag O")
    boundary_smoothing: Annotated[_Fraction, Off(0.1)] = _define_key(
        0.1, "the fraction of an entity's target that goes to the spans that differ by one character"
    )

    teacher: Annotated[str, Off("")] = _define_key("", "a run or ensemble that labels more text for this model")
    teacher_int8: Annotated[bool, Off(False)] = _define_key(False, "label on the CPU with the teacher's int8 export")
    transfer_text: Annotated[str, Off("")] = _define_key(
        "", "raw text for the teacher: a file, a directory, a corpus or cmrc2018, or several joined by +"
    )
    transfer_characters: Annotated[int, Field(ge=0), Off(2_000_000)] = _define_key(
        2_000_000, "the maximum number of characters that the teacher labels"
    )
    generated_share: Annotated[float, Field(ge=0, le=1), Off(0.3)] = _define_key(
        0.3, "the fraction of the teacher's text that is generated, while other text remains; 0 generates none"
    )
    gold_repeats: Annotated[int, Field(ge=1, le=100), Off(1)] = _define_key(
        1, "the number of times that each gold sentence occurs in an epoch with a teacher"
    )
    teacher_digest: Annotated[str, Off("")] = ""
    transfer_text_digest: Annotated[str, Off("")] = ""

    # The keys that were set to `ABSENT`.
    absent_keys: frozenset[str] = Field(default=frozenset(), exclude=True)

    @field_validator("model")
    @classmethod
    def _validate_model(cls, model: str) -> str:
        return normalize_model_name(model)

    @property
    def custom_classes(self) -> list[str]:
        """The `package.module:Class` of the custom encoder and of the custom head, if the model has them."""
        return list_class_names(self.model)

    @property
    def encoder_class(self) -> str:
        """The `package.module:Class` of a custom encoder, or an empty string for a built-in one."""
        return "".join(list_class_names(self.architecture))

    @property
    def head_class(self) -> str:
        """The `package.module:Class` of a custom head, or an empty string for a built-in one."""
        return "".join(list_class_names(self.head))

    @property
    def architecture(self) -> str:
        return self.model.rpartition("-")[0]

    @property
    def head(self) -> str:
        return self.model.rpartition("-")[2]

    @property
    def layers(self) -> tuple[str, ...]:
        return get_architecture(self.architecture).layers

    @property
    def is_pretrained(self) -> bool:
        return "pretrained" in self.layers

    def get_applicable_values(self) -> dict[str, Value]:
        """Return the keys that apply to this model, with their values. This is what a record stores."""
        component_keys = set[str]().union(*_COMPONENT_KEYS.values())
        components = (*self.layers, CUSTOM if self.head_class else self.head)
        components += ("student",) if self.teacher else ()
        used_keys = set[str]().union(*(_COMPONENT_KEYS[component] for component in components))
        values = self.model_dump(exclude={"own", *self.absent_keys, *(component_keys - used_keys)})
        return values | {_CUSTOM_KEY_PREFIX + key: value for key, value in self.own.items()}

    def get_custom_arguments(self, for_head: bool) -> dict[str, Value]:
        """Return the keyword arguments of the custom head's constructor, or else of the custom encoder's."""
        return {
            key.removeprefix(_HEAD_ARGUMENT_PREFIX): value
            for key, value in self.own.items()
            if key.startswith(_HEAD_ARGUMENT_PREFIX) == for_head
        }

    def is_applicable(self, key: str) -> bool:
        """Return whether setting `key` has an effect on this model."""
        return key in self.absent_keys or key in self.get_applicable_values()


KEYS = [key for key, definition in Recipe.model_fields.items() if definition.description]
OFF_VALUES = {
    key: marker
    for key, definition in Recipe.model_fields.items()
    for marker in definition.metadata
    if isinstance(marker, Off)
}


def is_custom_key(key: str) -> bool:
    """Return whether `key` is an argument of a custom class's constructor."""
    return key.startswith(_CUSTOM_KEY_PREFIX)


def accepts_path(key: str) -> bool:
    return key in PATH_KEYS or is_custom_key(key)


def omit_off_values(values: Mapping[str, Value]) -> dict[str, Value]:
    """Return `values` without the keys that are at an off value that digests omit."""
    omitted_keys = {key for key, off in OFF_VALUES.items() if not off.is_digested and values.get(key) == off.value}
    return {key: value for key, value in values.items() if key not in omitted_keys}


def fill_off_values(values: Mapping[str, Value]) -> dict[str, Value]:
    """Return a record's recipe `values`, with the off value of each applicable key that the record predates."""
    try:
        recipe = resolve_recipe(str(values.get("model")), {"teacher": values.get("teacher", "")})
        defaults = recipe.get_applicable_values()
    except InputError:  # A record from a newer version may name a model that this version lacks.
        return dict(values)
    return {**values} | {key: off.value for key, off in OFF_VALUES.items() if key in defaults and key not in values}


def _complete_stored_recipe(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    values = {key: off.value for key, off in OFF_VALUES.items()} | stored
    if missing_keys := [key for key in KEYS if key not in values]:
        raise ValueError(f"the key {missing_keys[0]} is missing")
    return values


# A recipe in a checkpoint. It never takes a current default: an absent key has its off value, or else is an error.
# Off values are not written, so a checkpoint that uses no new key stays readable by older versions.
StoredRecipe = Annotated[
    Recipe,
    BeforeValidator(_complete_stored_recipe),
    PlainSerializer(lambda recipe: omit_off_values(recipe.model_dump())),
]


def resolve_recipe(model: str, settings: Mapping[str, Value] | None = None) -> Recipe:
    """Return the default recipe of `model`, overridden by `settings`, whose values may be command-line strings."""
    base = Recipe(model=normalize_model_name(model))
    values = dict(get_architecture(base.architecture).defaults)
    custom_arguments, absent_keys = {}, set()
    for key, value in (settings or {}).items():
        if key in OFF_VALUES and value == ABSENT:
            values[key] = OFF_VALUES[key].value
            absent_keys.add(key)
        elif key in KEYS:
            values[key] = value
        elif not is_custom_key(key):
            raise build_unknown_name_error("recipe key", key, KEYS)
        elif base.head_class if key.startswith(_CUSTOM_KEY_PREFIX + _HEAD_ARGUMENT_PREFIX) else base.encoder_class:
            custom_arguments[key.removeprefix(_CUSTOM_KEY_PREFIX)] = _parse_scalar(value)
    try:
        recipe = Recipe.model_validate({"model": model, **values, "own": custom_arguments, "absent_keys": absent_keys})
    except ValidationError as error:
        detail = error.errors()[0]
        raise InputError(f"{detail['loc'][0]}={detail['input']}: {detail['msg']}") from None
    if "attention" in recipe.layers and 2 * recipe.hidden_size % recipe.attention_heads:
        raise InputError(
            f"attention_heads={recipe.attention_heads} must divide 2 * hidden_size={2 * recipe.hidden_size}"
        )
    if recipe.is_applicable("vectors") and recipe.vectors and recipe.embeddings_from:
        raise InputError("vectors and embeddings_from both initialize the character embeddings: set only one")
    if recipe.is_applicable("max_span_width") and recipe.max_span_width > recipe.window:
        raise InputError(f"max_span_width={recipe.max_span_width} must not exceed window={recipe.window}")
    return recipe


def _parse_scalar(value: Value) -> Value:
    """Return the number or boolean that a string spells, and any other `value` unchanged."""
    if not isinstance(value, str):
        return value
    try:
        parsed = json.loads(value.lower())
    except ValueError:
        return value
    return parsed if isinstance(parsed, Value) else value
