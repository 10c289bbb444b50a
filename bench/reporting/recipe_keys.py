"""List the recipe keys with their defaults and descriptions. Reads no file and imports no encoder."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...models.recipes import KEYS, MODELS, STUDENT_KEYS, Recipe, Value, resolve_recipe
from .leaderboard import format_recipe_value

_CUSTOM_ARGUMENT_DESCRIPTION = "an argument of a custom class's constructor"


@dataclass(frozen=True, slots=True)
class KeyDefaults:
    """A key, with its default for each built-in model to which it applies."""

    key: str
    defaults: Mapping[str, Value]
    description: str

    def format_defaults(self) -> str:
        """Return the general default and then the exceptions, such as "128; 160 for idcnn5"."""
        general_default = Recipe.model_fields[self.key].default
        exceptions: dict[Value, list[str]] = {}
        for model, default in self.defaults.items():
            if default != general_default:
                exceptions.setdefault(default, []).append(model)
        texts = [format_recipe_value(self.key, general_default)]
        for default, models in exceptions.items():
            texts.append(f"{format_recipe_value(self.key, default)} for {_format_models(models)}")
        return "; ".join(texts)

    def format_models(self) -> str:
        return _format_models(list(self.defaults))


@dataclass(frozen=True, slots=True)
class KeyValue:
    """A key of one recipe. `default` is None for a custom class's argument."""

    key: str
    value: Value
    default: Value | None
    description: str


def list_key_defaults() -> list[KeyDefaults]:
    """Return every key, in the order of `Recipe`'s fields."""
    recipes = {model: _get_default_values(model) for model in MODELS}
    return [
        KeyDefaults(key, {model: values[key] for model, values in recipes.items() if key in values}, _describe_key(key))
        for key in KEYS
    ]


def list_key_values(recipe: Recipe) -> list[KeyValue]:
    """Return the settable keys that apply to the model of `recipe`."""
    defaults = _get_default_values(recipe.model)
    return [
        KeyValue(key, value, defaults.get(key), _describe_key(key))
        for key, value in recipe.get_applicable_values().items()
        if key in KEYS or key not in Recipe.model_fields
    ]


def _get_default_values(model: str) -> dict[str, Value]:
    """Return the defaults of `model`, including those of the keys that apply only with a teacher."""
    recipe = resolve_recipe(model)
    return recipe.get_applicable_values() | recipe.model_dump(include=set(STUDENT_KEYS))


def _describe_key(key: str) -> str:
    return str(Recipe.model_fields[key].description) if key in KEYS else _CUSTOM_ARGUMENT_DESCRIPTION


def _format_models(models: list[str]) -> str:
    """Return the shortest of "all", the models' heads, their architectures and their full names that is exact."""
    if models == MODELS:
        return "all"
    recipes = [Recipe(model=model) for model in MODELS]
    selected = [recipe for recipe in recipes if recipe.model in models]
    heads = list(dict.fromkeys(recipe.head for recipe in selected))
    if selected == [recipe for recipe in recipes if recipe.head in heads]:
        return ", ".join(f"*-{head}" for head in heads)
    architectures = list(dict.fromkeys(recipe.architecture for recipe in selected))
    if selected == [recipe for recipe in recipes if recipe.architecture in architectures]:
        return ", ".join(architectures)
    return ", ".join(models)
