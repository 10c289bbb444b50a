"""The definition of the recipe keys, and how settings resolve to a recipe."""

import pytest

from zhner.corpora import InputError
from zhner.models.recipes import COMPUTED_KEYS, KEYS, MODELS, OFF_VALUES, Recipe, resolve_recipe

# The keys of the first release, which every released digest covers. Never add to this set.
RELEASED_KEYS = {
    *("scheme", "decoding", "window", "embedding_size", "min_count", "vectors", "bigrams", "bigram_size"),
    *("bigram_min_count", "hidden_size", "lstm_layers", "attention_heads", "iterations", "encoder", "freeze_encoder"),
    *("init_from", "epochs", "batch_size", "lr", "encoder_lr", "crf_lr", "weight_decay", "schedule", "warmup", "clip"),
    *("patience", "dropout", "unknown_rate", "swap_rate", "miss_cost"),
}
INTERNAL_FIELDS = {"model", "own", "source", "absent_keys"}


def test_recipe_declares_an_off_value_for_exactly_the_new_keys():
    new_keys = set(Recipe.model_fields) - RELEASED_KEYS - INTERNAL_FIELDS
    omitted_keys = {key for key, off in OFF_VALUES.items() if not off.is_digested}
    assert omitted_keys == new_keys, "annotate each new field with Off(value), or every finished run changes its digest"


def test_recipe_describes_every_key():
    assert set(KEYS) == set(Recipe.model_fields) - INTERNAL_FIELDS - set(COMPUTED_KEYS) >= RELEASED_KEYS


@pytest.mark.parametrize("key", [key for key in OFF_VALUES if key not in COMPUTED_KEYS])
def test_off_value_is_valid_and_needs_no_conversion(key):
    off_value = OFF_VALUES[key].value
    for model in MODELS:
        assert repr(getattr(resolve_recipe(model, {key: off_value}), key)) == repr(off_value)


def test_resolve_recipe_turns_off_an_absent_key_and_does_not_record_it():
    recipe = resolve_recipe("bilstm-crf", {"swap_rate": "absent"})
    assert recipe.swap_rate == 0 and recipe.is_applicable("swap_rate")
    assert "swap_rate" not in recipe.get_applicable_values()


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("bilstm-crf", {"dropout": "absent"}, "dropout=absent"),
        ("bilstm-crf", {"absent_keys": "lr"}, "unknown recipe key"),
        ("bilstm-attn-crf", {"attention_heads": "3"}, "attention_heads=3 must divide"),
        ("gated:", {}, "package.module:Class"),
    ],
)
def test_resolve_recipe_rejects_invalid_input(model, settings, message):
    with pytest.raises(InputError, match=message):
        resolve_recipe(model, settings)
